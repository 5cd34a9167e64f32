//! Checks all that a reader relies on. HBase's bulk load checks next to none of it.

use anyhow::Result;
use cells::{Bloom, Cell, Cursor};

use super::{OpenFile, Reader, Scanner};
use crate::block::{BlockKind, Place};
use crate::file_info as names;
use crate::key::Key;

impl Reader {
    /// Reads every block, and checks the checksums, the order of cells, the index, the bloom filters and the totals.
    /// Cells with visibility labels or access lists pass; references to MOB files do not.
    pub fn verify(&self) -> Result<()> {
        let file = &*self.0;
        let mut check = Check {
            file,
            scanner: self.scanner(),
            latest_key: Vec::new(),
            column_key: Vec::new(),
            data_offsets: None,
            cells: 0,
            family_markers: 0,
        };
        file.index.walk(&file.source, |place, key| check.block(place, key))?;
        check.totals()
    }
}

struct Check<'a> {
    file: &'a OpenFile,
    scanner: Scanner,
    latest_key: Vec<u8>,
    column_key: Vec<u8>,
    /// Of the first and the latest data block.
    data_offsets: Option<(u64, u64)>,
    cells: u64,
    family_markers: u64,
}

fn key_of<'a>(cell: &Cell<'a>) -> Key<'a> {
    Key::new(cell.row, cell.family, cell.qualifier, cell.timestamp, cell.kind as u8)
}

impl Check<'_> {
    fn require(&self, condition: bool, offset: u64, otherwise: &str) -> Result<()> {
        if condition { Ok(()) } else { Err(self.file.source.damage(offset, otherwise)) }
    }

    /// Reads up to the next data block, and starts on it.
    fn next_data_block(&mut self) -> Result<Option<Place>> {
        while let Some(block) = self.scanner.blocks.next()? {
            let (offset, kind) = (block.offset, block.header.kind);
            if kind.is_data() {
                let previous = self.data_offsets.map(|(_, latest)| latest);
                self.require(block.header.previous == previous, offset, "the block does not name the one before it")?;
                self.data_offsets.get_or_insert((offset, offset)).1 = offset;
                self.scanner.enter(&block)?;
                return Ok(Some(Place { offset, size: block.header.size }));
            }
            use BlockKind::{BloomChunk, IntermediateIndex, LeafIndex, Meta};
            let belongs = matches!(kind, LeafIndex | BloomChunk | Meta | IntermediateIndex);
            self.require(belongs, offset, "the block does not belong among the data")?;
            self.scanner.blocks.unpack(&block)?;
        }
        Ok(None)
    }

    /// Checks the next data block against its entry in the index.
    fn block(&mut self, place: Place, index_key: Key) -> Result<()> {
        let found = self.next_data_block()?;
        self.require(found == Some(place), place.offset, "the index and the data blocks disagree")?;
        self.scanner.decode()?;
        let first = key_of(&self.scanner.cell());
        let is_between = match Key::parse(&self.latest_key) {
            Some(latest) => latest <= index_key && index_key <= first && self.index_leads_to(first, place)?,
            None => index_key <= first && first.row == self.file.info.first_row,
        };
        self.require(is_between, place.offset, "the block's key in the index is wrong")?;
        self.cell()?;
        while !self.scanner.decoder.is_at_end() {
            self.scanner.decode()?;
            self.cell()?;
        }
        Ok(())
    }

    /// Whether the upper levels of the index let a seek get to a block's first row, and past the block before it.
    fn index_leads_to(&self, first: Key, place: Place) -> Result<bool> {
        let find = |row: &[u8]| self.file.index.find(&self.file.source, row, &mut Vec::new());
        let latest_row = Key::parse(&self.latest_key).map_or(first.row, |latest| latest.row);
        Ok(find(latest_row)?.is_some_and(|found| found.offset < place.offset)
            && find(&[first.row, &[0]].concat())?.is_some_and(|found| found.offset >= place.offset))
    }

    fn cell(&mut self) -> Result<()> {
        let OpenFile { info, source, bloom, delete_bloom, .. } = self.file;
        let (cell, tags) = (self.scanner.cell(), self.scanner.decoder.tags);
        let key = key_of(&cell);
        let fault = |what: &str| Err(source.damage(self.scanner.offset, format_args!("the cell at {key} {what}")));
        if tags.is_mob_reference {
            return Err(self.scanner.refusal());
        }
        if Key::parse(&self.latest_key) > Some(key) {
            return fault("is out of order");
        }
        if info.time_range.is_some_and(|(from, to)| !(from..=to).contains(&cell.timestamp)) {
            return fault("is outside the file's time range");
        }
        if tags.are_present && !info.may_have_tags {
            return fault("has tags, though the file info says that none has");
        }
        let bloom_key = match info.bloom {
            Bloom::RowCol => {
                Key::before(cell.row, &[], cell.qualifier).store_in(&mut self.column_key);
                Some(self.column_key.as_slice())
            }
            _ if !self.scanner.starts_row() => None,
            Bloom::RowPrefix => Some(&cell.row[..cell.row.len().min(info.bloom_prefix.into())]),
            Bloom::Row | Bloom::None => Some(cell.row),
        };
        for (filter, key) in [(bloom, bloom_key), (delete_bloom, cell.kind.covers_family().then_some(cell.row))] {
            if let (Some(filter), Some(key)) = (filter, key)
                && !filter.may_contain(source, key)?
            {
                return fault("is missing from a bloom filter");
            }
        }
        self.cells += 1;
        self.family_markers += u64::from(cell.kind.covers_family());
        key.store_in(&mut self.latest_key);
        Ok(())
    }

    fn totals(mut self) -> Result<()> {
        let OpenFile { info, trailer, source, values, .. } = self.file;
        if let Some(place) = self.next_data_block()? {
            return Err(source.damage(place.offset, "the data block is not in the index"));
        }
        self.require(self.cells == trailer.cells, source.end, "the trailer's count of cells is wrong")?;
        let stated = (trailer.first_data_offset, trailer.last_data_offset);
        let agree = self.data_offsets.is_none_or(|offsets| offsets == stated);
        self.require(agree, source.end, "the trailer's first or last data block is wrong")?;
        let offset = trailer.file_info_offset;
        let last_key = values.get(names::LAST_KEY).unwrap_or_default();
        self.require(last_key == self.latest_key, offset, "the file info's last key is wrong")?;
        let agree = info.family_markers.is_none_or(|count| count == self.family_markers);
        self.require(agree, offset, "the file info's count of family markers is wrong")
    }
}
