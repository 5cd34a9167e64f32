//! The list of columns. The end-to-end tests check the cells, against HBase's own ImportTsv.

use engine::{InputShape, Plugin};

use super::assert_has;
use crate::{Import, ImportMode};

#[test]
fn columns_declare_fields_and_families() {
    let import = Import::new("z:a, HBASE_ROW_KEY,,-,b,z:c:d", ImportMode::Forgiving).unwrap();
    let names = ["z:a", "HBASE_ROW_KEY", "-", "-", "b", "z:c:d"].map(str::to_owned);
    assert_eq!(import.description().inputs[0].shape, InputShape::Fields(names.to_vec()));
    assert_eq!(import.families(), ["b", "z"]);
}

#[test]
fn columns_that_cannot_work_are_refused() {
    for (columns, words) in [
        ("f:a,f:b", "need one HBASE_ROW_KEY"),
        ("HBASE_ROW_KEY,HBASE_TS_KEY", "at least one"),
        ("HBASE_ROW_KEY,f:a,HBASE_ROW_KEY", "twice"),
        ("HBASE_ROW_KEY,f,f:", "twice"),
        ("HBASE_ROW_KEY,f:a,HBASE_CELL_VISIBILITY", "not supported"),
        ("HBASE_ROW_KEY,f:a,hbase_ts_key", "no special column"),
        ("HBASE_ROW_KEY,:a", "no family name"),
    ] {
        assert_has(&Import::new(columns, ImportMode::Forgiving).err().unwrap().to_string(), &[words]);
    }
}
