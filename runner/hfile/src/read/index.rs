//! Finds data blocks through the index.

use std::sync::Arc;

use anyhow::Result;

use super::blocks::BlockFile;
use super::cache::Cache;
use crate::block::{BlockKind, Place};
use crate::index::{Entries, MIDDLE_SIZE};
use crate::input::Input;
use crate::key::Key;
use crate::trailer::Trailer;

/// HBase's own limit.
const MOST_LEVELS: u32 = 16;

pub struct Index {
    pub root: Arc<Entries>,
    levels: usize,
    blocks: Cache<Entries>,
}

fn has_cell_keys(entries: &Entries) -> bool {
    entries.iter().all(|(_, key)| Key::parse(key).is_some())
}

impl Index {
    pub fn parse(root: &[u8], trailer: &Trailer) -> Option<Self> {
        let mut input = Input(root);
        let root = Entries::parse_root(&mut input, trailer.root_entries as usize).filter(has_cell_keys)?;
        let is_whole = input.0.is_empty() || (trailer.index_levels > 1 && input.0.len() == MIDDLE_SIZE);
        (is_whole && (1..=MOST_LEVELS).contains(&trailer.index_levels) && root.is_empty() == (trailer.cells == 0))
            .then(|| Self { root: Arc::new(root), levels: trailer.index_levels as usize, blocks: Cache::new() })
    }

    /// The index block at `place`, which is `depth` levels below the root.
    fn inner(&self, source: &BlockFile, place: Place, depth: usize) -> Result<Arc<Entries>> {
        let kind = if depth + 1 == self.levels { BlockKind::LeafIndex } else { BlockKind::IntermediateIndex };
        let parse = |payload: &[u8]| Entries::parse_inner(payload).filter(has_cell_keys);
        self.blocks.get(place.offset, || source.blocks(place).parse(kind, parse))
    }

    /// The last data block before which all rows are less than `row`, if the file has a block.
    /// `bound` becomes the row of the next block's key, or empty.
    pub fn find(&self, source: &BlockFile, row: &[u8], bound: &mut Vec<u8>) -> Result<Option<Place>> {
        let target = Some(Key::before(row, &[], &[]));
        let (mut entries, mut depth) = (self.root.clone(), 0);
        bound.clear();
        loop {
            let number = entries.find(|key| Key::parse(key) <= target).unwrap_or(0);
            if let Some(next) = entries.get(number + 1).and_then(|(_, key)| Key::parse(key)) {
                next.row.clone_into(bound);
            }
            depth += 1;
            match entries.get(number) {
                Some((place, _)) if depth < self.levels => entries = self.inner(source, place, depth)?,
                found => return Ok(found.map(|(place, _)| place)),
            }
        }
    }

    /// Calls `visit` with the place and key of each data block, in order.
    pub fn walk(&self, source: &BlockFile, mut visit: impl FnMut(Place, Key) -> Result<()>) -> Result<()> {
        let mut path = vec![(self.root.clone(), 0)];
        let mut free_from = 0;
        while let Some((entries, number)) = path.pop() {
            let Some((place, Some(key))) = entries.get(number).map(|(place, key)| (place, Key::parse(key))) else {
                continue;
            };
            path.push((entries.clone(), number + 1));
            if path.len() < self.levels {
                path.push((self.inner(source, place, path.len())?, 0));
                continue;
            }
            // This also ends the walk of an index whose blocks name each other over and over.
            if !(free_from..source.end).contains(&place.offset) {
                return Err(source.damage(place.offset, "the index names a data block out of order"));
            }
            free_from = place.offset + place.size.max(1) as u64;
            visit(place, key)?;
        }
        Ok(())
    }
}
