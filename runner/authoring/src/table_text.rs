//! Small tables as text, for samples: the `cells` format, but with printable characters left as they are.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use cells::{Cell, Cursor, Family, Kind, unescape};

/// Bytes with `\xNN` for the backslash, for control characters and for what is not UTF-8.
pub fn readable(bytes: &[u8]) -> String {
    bytes.split(|&byte| byte == b'\\').map(|part| cells::readable(part, "")).collect::<Vec<_>>().join(r"\x5C")
}

struct OwnedCell {
    /// The row, the family, the qualifier and the value.
    parts: [Vec<u8>; 4],
    timestamp: i64,
    kind: Kind,
    ttl: Option<i64>,
}

impl OwnedCell {
    fn parse(line: &str) -> Result<Self> {
        let fields: Vec<_> = line.split('\t').collect();
        // Editors trim the tab before an empty value.
        let ([row, column, timestamp], [] | [_]) = fields.split_at(fields.len().min(3)) else {
            bail!("expected ROW, FAMILY:QUALIFIER, TIMESTAMP and VALUE, with a tab between them")
        };
        let (family, qualifier) = column.split_once(':').context("a column is FAMILY:QUALIFIER")?;
        let timestamp = timestamp.parse().with_context(|| format!("the timestamp {timestamp:?} is no number"))?;
        let value = fields.get(3).unwrap_or(&"");
        let parts = [unescape(row)?, unescape(family)?, unescape(qualifier)?, unescape(value)?];
        Ok(Self { parts, timestamp, kind: Kind::Put, ttl: None })
    }

    fn view(&self) -> Cell<'_> {
        let [row, family, qualifier, value] = &self.parts;
        Cell { row, family, qualifier, value, timestamp: self.timestamp, kind: self.kind, ttl: self.ttl }
    }

    fn line(&self) -> String {
        let [row, family, qualifier, value] = self.parts.each_ref().map(|part| readable(part));
        let marker = if self.kind == Kind::Put { String::new() } else { format!("\t{:?}", self.kind) };
        let ttl = self.ttl.map(|ttl| format!("\tttl={ttl}")).unwrap_or_default();
        format!("{row}\t{family}:{qualifier}\t{}\t{value}{marker}{ttl}\n", self.timestamp)
    }
}

/// Writes cells that are given in any order as a folder of families.
pub fn write_hfiles(text: &str, folder: &Path) -> Result<()> {
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let cells = lines.map(|(line, number)| OwnedCell::parse(line).with_context(|| format!("line {number}")));
    let cells = cells.collect::<Result<Vec<_>>>()?;
    ensure!(!cells.is_empty(), "there is no cell");
    let mut cells: Vec<_> = cells.iter().map(OwnedCell::view).collect();
    cells.sort_by(|one, other| one.family.cmp(other.family).then_with(|| one.order(other)));
    for cells in cells.chunk_by(|one, other| one.family == other.family) {
        let name = str::from_utf8(cells[0].family).context("a family's name is not text")?;
        let family = Family::new(name)?;
        fs::create_dir_all(folder.join(name))?;
        let file = File::create(folder.join(name).join("cells"))?;
        let mut writer = hfile::Writer::new(file, &family, hfile::Options::new(0))?;
        cells.iter().try_for_each(|cell| writer.append_cell(cell))?;
        writer.finish()?;
    }
    Ok(())
}

/// Every cell of the files, delete markers too, in HBase's order.
pub fn read_hfiles(files: &[PathBuf]) -> Result<String> {
    let mut cells = Vec::new();
    for file in files {
        let mut scanner = hfile::Reader::open(Arc::new(fs::read(file)?))?.scanner();
        while scanner.advance()? {
            let Cell { row, family, qualifier, value, timestamp, kind, ttl } = scanner.cell();
            cells.push(OwnedCell { parts: [row, family, qualifier, value].map(Vec::from), timestamp, kind, ttl });
        }
    }
    cells.sort_by(|one, other| one.view().order(&other.view()));
    Ok(cells.iter().map(OwnedCell::line).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_come_back_in_order_and_readable() {
        let folder = tempfile::tempdir().unwrap();
        write_hfiles("b\tf:q\t1\t\\xE6\\x88\\x90\\xFF\\x09\r\n\r\na\tg:\t2\nb\tf:q\t3\t都\\x5C\n", folder.path())
            .unwrap();
        let text = read_hfiles(&["f/cells", "g/cells"].map(|file| folder.path().join(file))).unwrap();
        assert_eq!(text, "a\tg:\t2\t\nb\tf:q\t3\t都\\x5C\nb\tf:q\t1\t成\\xFF\\x09\n");
    }

    #[test]
    fn a_bad_line_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let error = write_hfiles("a\tf:q\t1\tv\na f:q 1 v\n", folder.path()).unwrap_err();
        assert!(format!("{error:#}").starts_with("line 2: expected ROW"), "{error:#}");
    }
}
