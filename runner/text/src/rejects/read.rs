//! Reads a rejects file back. Each record keeps the file and line that it first had, as a plugin may use them in keys.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use engine::Input;

use super::{FirstRun, INPUT, LAYOUT, SIGNATURE};
use crate::TextOptions;
use crate::cut::{Buffer, Cutter};
use crate::layout::{Layout, Piece};
use crate::limits::{RECORD_BYTES, too_long};
use crate::stream::Stream;

/// Gives a piece for each entry, so that a quote left open in one cannot reach into the next.
pub(crate) struct RejectsCutter {
    stream: Stream,
    run: FirstRun,
    input: Input,
    options: TextOptions,
    /// Whether the entries that follow belong to `input`.
    is_ours: bool,
    layout: Option<Arc<Layout>>,
    /// Where the next record came from.
    file: String,
    part: u32,
    line: u64,
    /// How many lines of other inputs were passed over.
    foreign: u64,
}

impl RejectsCutter {
    pub fn new(stream: Stream, run: FirstRun, input: &Input, options: &TextOptions) -> Self {
        let (file, input, options) = (stream.name.clone(), input.clone(), options.clone());
        Self { stream, run, input, options, is_ours: true, layout: None, file, part: 0, line: 1, foreign: 0 }
    }

    fn is_at_note(&mut self) -> Result<bool> {
        let next = self.stream.peek(2)?;
        Ok(next.starts_with(b"#") && next != b"##")
    }

    fn take_note(&mut self, note: &str) -> Result<()> {
        if let Some(run) = note.strip_prefix(SIGNATURE) {
            let is_same = serde_json::from_str::<FirstRun>(run)? == self.run;
            ensure!(is_same, "the rejects of another run start here: give each run's as an input of its own");
        } else if let Some(name) = note.strip_prefix(INPUT) {
            self.is_ours = serde_json::from_str::<String>(name)? == self.input.name;
        } else if let Some(layout) = note.strip_prefix(LAYOUT) {
            let mut layout: Layout = serde_json::from_str(layout)?;
            layout.dialect.quotes &= !self.options.no_quotes;
            self.layout = Some(Arc::new(layout));
        } else if let Some((file, line)) = first_place(note) {
            // Positions must ascend.
            self.part += u32::from(file != self.file || line < self.line);
            (self.file, self.line) = (file, line);
        }
        Ok(())
    }
}

/// The file and line in a note such as `# "bill.txt" line 7: reason`.
fn first_place(note: &str) -> Option<(String, u64)> {
    let note = note.strip_prefix("# ")?;
    let mut values = serde_json::Deserializer::from_str(note).into_iter();
    let file = values.next()?.ok()?;
    let (line, _) = note[values.byte_offset()..].strip_prefix(" line ")?.split_once(':')?;
    Some((file, line.parse::<i64>().ok()?.try_into().ok()?))
}

impl Cutter for RejectsCutter {
    fn cut(&mut self, buffer: &mut Buffer, _wanted: usize) -> Result<Option<Piece>> {
        while self.is_at_note()? {
            let note = self.stream.peek_lines(1)?.to_vec();
            let taken = self.take_note(&String::from_utf8_lossy(&note));
            taken.with_context(|| format!("cannot follow {} line {}", self.stream.name, self.stream.line))?;
            self.stream.skip(note.len());
        }
        let (start, first) = (buffer.filled, self.stream.line);
        while !self.is_at_note()? && !self.stream.is_done() {
            let line = self.stream.peek_lines(1)?;
            let (length, text) = (line.len(), line.strip_prefix(b"#").unwrap_or(line));
            buffer.room(text.len()).copy_from_slice(text);
            buffer.filled += text.len();
            self.stream.skip(length);
            ensure!(buffer.filled - start <= RECORD_BYTES, too_long(&self.stream.name, first));
        }
        let lines = self.stream.line - first;
        if lines == 0 {
            return Ok(None);
        }
        let layout = self
            .layout
            .clone()
            .filter(|layout| !self.is_ours || layout.gives(&self.input.shape, self.options.verbatim));
        let layout = layout.with_context(|| {
            format!(
                "{} line {first} has no note above it of a layout with the fields that this job reads",
                self.stream.name
            )
        })?;
        let skipped = if self.is_ours { 0 } else { lines };
        if !self.is_ours {
            buffer.filled = start;
        }
        let (file, part, line, range) = (self.file.clone(), self.part, self.line, start..buffer.filled);
        self.line += lines;
        self.foreign += skipped;
        Ok(Some(Piece { file, part, line, range, offset: None, layout, encoding: None, skipped, doubt: None }))
    }

    fn stream(&self) -> &Stream {
        &self.stream
    }

    fn notes(&self) -> Vec<String> {
        let note =
            format!("{} lines that belong to other inputs than {} were passed over", self.foreign, self.input.name);
        (self.foreign > 0).then_some(note).into_iter().collect()
    }
}
