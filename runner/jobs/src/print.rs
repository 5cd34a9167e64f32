//! Prints a job's cells in the `cells` format.

use anyhow::Result;
use cells::{Schema, limits};
use engine::{CellSink, CellWriter, LineSink, LineWriter, OutputFile, PackedCells, Provenance};

pub(crate) struct CellPrinter {
    pub schema: Schema,
    pub lines: text::PrintSink,
}

impl CellSink for CellPrinter {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn writer(&self) -> Result<Box<dyn CellWriter + '_>> {
        Ok(Box::new(Writer { schema: &self.schema, lines: self.lines.writer()?, text: Vec::new(), cells: 0 }))
    }

    fn commit(&self, files: &[OutputFile], _: &Provenance, _: &dyn Fn() -> Result<()>) -> Result<()> {
        self.lines.commit(files)
    }
}

struct Writer<'a> {
    schema: &'a Schema,
    lines: Box<dyn LineWriter + 'a>,
    text: Vec<u8>,
    cells: u64,
}

impl CellWriter for Writer<'_> {
    fn write(&mut self, row: &[u8], cells: PackedCells) -> Result<()> {
        for cell in cells {
            cell.in_row(row, self.schema).format_into(&mut self.text);
            self.text.push(b'\n');
            self.cells += 1;
            if self.text.len() >= limits::BATCH_TARGET_BYTES {
                self.lines.write(&self.text)?;
                self.text.clear();
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<OutputFile>> {
        self.lines.write(&self.text)?;
        let mut files = self.lines.finish()?;
        files.iter_mut().take(1).for_each(|file| file.cells = self.cells);
        Ok(files)
    }
}
