//! Works out a file's layout from its first lines.
//!
//! A line is passed over only if it is surely no record. Where the lines allow two readings, the message names the
//! option that settles it.

use anyhow::{Context, Result, bail, ensure};
use engine::InputShape;
use memchr::memmem;

use crate::TextOptions;
use crate::dialect::{Dialect, shown};
use crate::header::Names;
use crate::layout::{Kind, Layout};
use crate::lines::{first_line, without_line_end};
use crate::options::check_separator;
use crate::sample::{Reading, Row, Sample, fit};

/// How many lines of each file are looked at.
pub(crate) const SAMPLE_LINES: usize = 64;

/// The last is Hive's.
const SEPARATORS: [&str; 5] = [",", "\t", ";", "|", "\x01"];

pub(crate) struct Detector {
    /// None for lines.
    names: Option<Names>,
    options: TextOptions,
}

pub(crate) struct Detected {
    pub layout: Layout,
    /// The length of what stands above the records.
    pub preamble: usize,
    /// See [`crate::layout::Piece::doubt`].
    pub doubt: Option<String>,
    pub notes: Vec<String>,
}

impl Detected {
    pub fn plain(layout: Layout, preamble: usize) -> Self {
        Self { layout, preamble, doubt: None, notes: Vec::new() }
    }
}

impl Detector {
    pub fn new(shape: &InputShape, options: &TextOptions) -> Result<Self> {
        let names = match shape {
            InputShape::Lines => None,
            InputShape::Fields(names) => Some(Names::new(names)),
            InputShape::Rows { .. } => bail!("the plugin reads rows of a table, not text"),
        };
        if let Some(separator) = &options.separator {
            check_separator(separator, !options.no_quotes && !options.verbatim)?;
        }
        Ok(Self { names, options: options.clone() })
    }

    /// `text` is up to [`SAMPLE_LINES`] lines, of which the first has the number `line`.
    pub fn detect(&self, text: &[u8], line: u64) -> Result<Detected> {
        let header = if self.options.header == Some(true) { first_line(text) } else { 0 };
        match &self.names {
            None => Ok(Detected::plain(Layout::lines(), header)),
            Some(_) if self.options.verbatim => {
                let separator = self.options.separator.as_deref().unwrap_or("\t");
                Ok(Detected::plain(Layout::unquoted(Kind::Verbatim, separator), header))
            }
            Some(names) => self.detect_fields(names, &Sample { text, first_line: line }),
        }
    }

    fn detect_fields(&self, names: &Names, sample: &Sample) -> Result<Detected> {
        let readings = self.readings(sample.text);
        let (reading, header) = match self.named_header(names, &readings, sample)? {
            Some((reading, row, order)) => (reading, Some((row, Some(order)))),
            None => {
                let reading = best_reading(names.len(), &readings)?;
                let has_header = self.options.header == Some(true) && !reading.rows.is_empty();
                (reading, has_header.then_some((0, None)))
            }
        };
        let records = &reading.rows[header.as_ref().map_or(0, |(row, _)| row + 1)..];
        let mut found = Detected::plain(Layout::new(Kind::Fields, reading.dialect.clone()), sample.text.len());
        found.layout.columns = Some(names.len()).filter(|&count| count > 0);
        if let Some(first) = records.first() {
            found.preamble = first.start;
        }
        if self.options.separator.is_none() && reading.dialect.separator != "," {
            found.notes.push(format!("fields are separated by {}", shown(&reading.dialect.separator)));
        }
        found.layout.dialect.spaced &=
            records.iter().all(|row| row.unspaced == 0) && records.iter().map(|row| row.spaced).sum::<usize>() >= 2;
        if found.layout.dialect.spaced {
            found.notes.push("the space after each separator was left out; --separator keeps it".to_owned());
        }
        if let Some((row, order)) = &header {
            take_header(&mut found, sample, &reading.rows[..=*row], order.as_deref());
        }
        if let Some(columns) = found.layout.columns {
            found.layout.padding = fit(records, columns).1;
            if header.is_none() && self.options.header.is_none() {
                found.doubt = doubt(names, sample, records, columns + found.layout.padding);
            }
        }
        Ok(found)
    }

    /// A reading for each separator that the file may have. The first is there in any case.
    fn readings<'a>(&self, text: &'a [u8]) -> Vec<Reading<'a>> {
        // Excel's way to name the separator.
        let first = &text[..first_line(text)];
        let named =
            SEPARATORS.into_iter().find(|one| without_line_end(first).strip_prefix(b"sep=") == Some(one.as_bytes()));
        let start = named.map_or(0, |_| first.len());
        let separators = match self.options.separator.as_deref().or(named) {
            Some(separator) => vec![separator],
            None => SEPARATORS
                .into_iter()
                .filter(|&one| one == "," || memmem::find(text, one.as_bytes()).is_some())
                .collect(),
        };
        let quotes = !self.options.no_quotes;
        let may_be_spaced = |one| self.options.separator.is_none() && [",", ";"].contains(&one);
        let dialects =
            separators.into_iter().map(|one| Dialect { separator: one.to_owned(), quotes, spaced: may_be_spaced(one) });
        dialects.map(|dialect| Reading::new(text, start, dialect)).collect()
    }

    /// The first row that surely names the fields: its reading, its number there, and the column of each field.
    fn named_header<'a, 'b>(
        &self,
        names: &Names,
        readings: &'a [Reading<'b>],
        sample: &Sample,
    ) -> Result<Option<(&'a Reading<'b>, usize, Vec<usize>)>> {
        if self.options.header == Some(false) || names.len() == 0 {
            return Ok(None);
        }
        let is_announced = self.options.header == Some(true);
        for reading in readings {
            for (number, row) in reading.rows.iter().enumerate() {
                let cells = &row.cells[..row.used()];
                let matched = names.compare(cells);
                let order = names.order(cells, &matched);
                let is_first = is_announced && number == 0;
                if order.is_none() && !matched.is_strong() && (!is_first || matched.is_in_place()) {
                    continue;
                }
                let (line, skip) = (sample.line_at(row.start), sample.skip_to(row.start));
                if let Some(above) = reading.rows[..number].iter().find(|above| !above.is_title(cells.len())) {
                    // A record may happen to hold some of the names.
                    if order.is_none() {
                        break;
                    }
                    bail!(
                        "line {line} is a header, but line {} above it may be a record: pass {skip} if all above the \
                         header is a title, or --no-header if every line is a record",
                        sample.line_at(above.start)
                    );
                }
                let by_place = (is_announced && matched.is_in_place()).then(|| (0..names.len()).collect());
                let order = order.or(by_place.filter(|_| cells.len() >= names.len())).with_context(|| {
                    format!(
                        "line {line} is a header, but {}: correct it, or pass {} to take the columns in their order",
                        names.fault(&matched),
                        sample.skip_to(row.end)
                    )
                })?;
                return Ok(Some((reading, number, order)));
            }
        }
        Ok(None)
    }
}

/// The reading in which most lines have the declared number of `fields`, or more than one where that is 0.
fn best_reading<'a, 'b>(fields: usize, readings: &'a [Reading<'b>]) -> Result<&'a Reading<'b>> {
    let score = |reading: &Reading| match fields {
        0 => reading.rows.iter().filter(|row| row.cells.len() > 1).map(|row| row.lines).sum(),
        1 => 0,
        _ => fit(&reading.rows, fields).0,
    };
    // Where none fits, the one that divides most gives the most helpful rejects.
    let cells = |reading: &Reading| reading.rows.iter().map(|row| row.cells.len()).sum::<usize>();
    let mut ranked: Vec<_> = readings.iter().map(|reading| (score(reading), reading)).collect();
    ranked.sort_by_key(|&(score, reading)| std::cmp::Reverse((score, cells(reading))));
    if let [(best, one), (second, other), ..] = ranked[..] {
        let (one, other) = (shown(&one.dialect.separator), shown(&other.dialect.separator));
        ensure!(
            best == 0 || 4 * second < 3 * best,
            "its separator may be {one} or {other}: say which with --separator"
        );
    }
    Ok(ranked[0].1)
}

/// `rows` is the header and what stands above it.
fn take_header(found: &mut Detected, sample: &Sample, rows: &[Row], order: Option<&[usize]>) {
    let [above @ .., header] = rows else { return };
    let text = without_line_end(&sample.text[header.start..header.end]);
    found.layout.header = Some(String::from_utf8_lossy(text).into_owned());
    let title = if above.is_empty() { "" } else { ", with the title above it" };
    found.notes.push(format!("the header on line {} was passed over{title}", sample.line_at(header.start)));

    let Some(order) = order else { return };
    let columns = header.used();
    found.layout.columns = Some(columns);
    found.layout.order = (!order.iter().copied().eq(0..columns)).then(|| order.to_vec());
    if !order.is_sorted() {
        found.notes.push("columns were put in order by their names".to_owned());
    }
    let mut is_unread = vec![true; columns];
    order.iter().for_each(|&column| is_unread[column] = false);
    let unread = header.cells.iter().zip(is_unread).filter(|&(_, is_unread)| is_unread);
    let unread: Vec<_> = unread.map(|(name, _)| format!("{:?}", String::from_utf8_lossy(name))).collect();
    if !unread.is_empty() {
        found.notes.push(format!("columns that the job does not know were left out: {:.500}", unread.join(", ")));
    }
}

/// Why the first of `rows`, which have no header that names the fields, may be no record.
fn doubt(names: &Names, sample: &Sample, rows: &[Row], width: usize) -> Option<String> {
    let is_title = |row: &&Row| {
        row.is_title(width) && (row.cells.len() < width || row.used() == 1 && row.cells[0].contains(&b' '))
    };
    let (titles, rest) = rows.split_at(rows.iter().take_while(is_title).count());
    let (first, others) = rest.split_first()?;
    let others = others.iter().map(|row| row.cells.as_slice());
    let is_header = first.cells.len() >= names.len() && names.may_be_header(&first.cells[..names.len()], others);
    match (titles.first(), is_header) {
        (None, false) => None,
        (None, true) => Some(
            "it looks like a header, though it does not name the fields: pass --header to pass over it, or \
             --no-header if it is a record"
                .to_owned(),
        ),
        (Some(title), _) => Some(format!(
            "it fills {} of {width} fields: if it is a title, pass {}{}",
            title.used(),
            sample.skip_to(if is_header { first.end } else { first.start }),
            if title.cells.len() == width { ", and if it is a record, --no-header" } else { "" }
        )),
    }
}
