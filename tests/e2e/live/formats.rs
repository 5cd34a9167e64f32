//! Files that we write for a live table, and files that a live table wrote.

use super::proxy::{Fault, Proxy};
use super::{create, emit, hdfs, put, rows, step, url};
use crate::support::{Outcome, Workspace, assert_same_lines, unique};

#[test]
fn every_codec_and_encoding_goes_both_ways() {
    let (mut specs, mut formats) = (Vec::new(), Vec::new());
    let mut blooms = ["ROW", "ROWCOL", "ROWPREFIX_FIXED_LENGTH,RowPrefixBloomFilter.prefix_length=4"].iter().cycle();
    for codec in ["GZ", "LZ4", "NONE", "SNAPPY"] {
        for encoding in ["DIFF", "FAST_DIFF", "NONE", "PREFIX", "ROW_INDEX_V1"] {
            let (family, bloom) = (format!("f{:02}", specs.len()), blooms.next().unwrap());
            specs.push(format!(
                "{family},COMPRESSION={codec},DATA_BLOCK_ENCODING={encoding},BLOCKSIZE=1024,BLOOMFILTER={bloom}"
            ));
            formats.push(format!("{family} {codec} {encoding}\n"));
        }
    }
    let mut cells = String::new();
    for row in 0..200 {
        // The last bytes of a key are where HBase's hash differs from the usual one.
        let key = format!("\\xE5{row:03}{}", r"\xFE".repeat(row % 4));
        for family in 0..specs.len() {
            cells += &format!("{key}\tf{family:02}:\t{row}\t\n{key}\tf{family:02}:\\xE5\t7\t{}\n", row * family);
        }
    }
    let workspace = Workspace::new();
    let (theirs, ours) = (create(&specs.iter().map(String::as_str).collect::<Vec<_>>()), unique("live"));
    put(&theirs, &cells);
    step(&["snapshot", &theirs, &theirs]);
    assert_eq!(step(&["formats", &theirs]), formats.concat());
    let snapshot = format!("snapshot:{}#{theirs}", hdfs("/hbase"));
    assert_same_lines(&workspace.cells(&snapshot), &cells);

    let families = specs.iter().flat_map(|spec| ["--family", spec]);
    Outcome::of(workspace.command(&["table", "create", &url(&ours)]).args(families)).ok();
    workspace.runner(&["copy", &snapshot, &url(&ours)]).ok();
    assert_eq!(step(&["formats", &ours]), formats.concat());
    assert_same_lines(&step(&["get-each", &ours]), &cells);
    step(&["compact", &ours]);
    assert_same_lines(&step(&["scan", &ours]), &cells);
}

#[test]
fn files_that_hbase_wrote_are_loaded_across_regions_and_kept() {
    let workspace = Workspace::new();
    let source = create(&["a,COMPRESSION=GZ,VERSIONS=2", "b,DATA_BLOCK_ENCODING=PREFIX"]);
    for cells in [rows(0..2000, 1), rows(500..900, 2) + "r00007\ta:\t5\t\tDeleteFamily\nr00008\ta:x\t1\tlater\n"] {
        put(&source, &cells);
        step(&["flush", &source]);
    }
    let region = step(&["list", &hdfs(&format!("/hbase/data/default/{source}"))]);
    let region = region.split_whitespace().find(|name| name.len() == 32).unwrap();
    let folder = hdfs(&format!("/{}", unique("files")));
    for family in ["a", "b"] {
        step(&[
            "copy",
            &hdfs(&format!("/hbase/data/default/{source}/{region}/{family}")),
            &format!("{folder}/{family}"),
        ]);
    }
    let listed = step(&["list", &format!("{folder}/a")]);

    for route in ["--bulk", "--puts"] {
        let target = create(&["a,VERSIONS=2", "b", "@r00600", "@r00601", "@r01500"]);
        workspace.runner(&["load", &folder, &url(&target), route]).ok();
        assert_same_lines(&step(&["scan", &target, "2"]), &step(&["scan", &source, "2"]));
    }
    assert_eq!(step(&["list", &format!("{folder}/a")]), listed);

    let target = create(&["a", "b", "@r01000"]);
    step(&["copy", &folder, &format!("file://{}", workspace.path("local").display())]);
    let files = workspace.path("local/b").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let largest = files.max_by_key(|file| file.metadata().unwrap().len()).unwrap();
    let mut bytes = std::fs::read(&largest).unwrap();
    bytes[20_000] ^= 1;
    std::fs::write(&largest, bytes).unwrap();
    workspace.runner(&["load", "local", &url(&target)]).fails(&[largest.file_name().unwrap().to_str().unwrap()]);
    assert_eq!(step(&["scan", &target]), "");
}

#[test]
fn a_region_gets_at_most_32_files_of_a_family() {
    let workspace = Workspace::new();
    let table = create(&["a", "b", "@r30000", "+COMPACTION_ENABLED=false"]);
    let cells: String = (0..60_000).map(|n| format!("r{n:05}\ta:q\t1\t{n:0>999}\n")).collect();
    let (name, first) = (table.clone(), std::sync::Once::new());
    let proxy = Proxy::start(move |call| {
        if call.is("BulkLoadHFile") {
            first.call_once(|| drop(step(&["merge", &name])));
        }
        Fault::None
    });
    emit(&workspace, &cells, &proxy.url(&table), &["--threads", "24", "--memory", "4G"]).ok();
    assert_eq!(step(&["formats", &table]).lines().count(), 1, "the files for two regions became one");
    // A region of this size is read as several ranges.
    assert_same_lines(&workspace.cells(&url(&table)), &cells);
}
