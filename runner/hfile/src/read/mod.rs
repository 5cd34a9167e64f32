//! Reads a file of version 2 or 3. Nothing in it is trusted: each size is checked before it is used.

mod blocks;
mod bloom;
mod cache;
mod column;
mod decoder;
mod describe;
mod index;
mod info;
mod scanner;
mod tags;
mod verify;

use std::sync::Arc;

use anyhow::{Context, Result};
use cells::Bloom;
use storage::ReadAt;

use self::blocks::BlockFile;
use self::bloom::BloomReader;
use self::decoder::Layout;
use self::index::Index;
pub use self::info::Info;
pub use self::scanner::Scanner;
use crate::block::{BlockKind, Place};
use crate::bloom::BloomMeta;
use crate::file_info::FileInfo;
use crate::key::Key;
use crate::trailer::{Tail, Trailer};

/// An open file. Clones share it, and many threads can use it at once. Every error names the file.
#[derive(Clone)]
pub struct Reader(Arc<OpenFile>);

struct OpenFile {
    source: BlockFile,
    version: (u8, u8),
    trailer: Trailer,
    values: FileInfo,
    info: Info,
    layout: Layout,
    index: Index,
    bloom: Option<BloomReader>,
    delete_bloom: Option<BloomReader>,
}

/// Where a piece of a file starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SplitPoint {
    /// A key to seek to, which need not be a row of the file.
    pub row: Vec<u8>,
    /// The size in the file of the data blocks from here to the next point.
    pub bytes: u64,
}

impl Reader {
    /// Reads the trailer and the small blocks before it, usually in two requests.
    pub fn open(file: Arc<dyn ReadAt>) -> Result<Self> {
        let name = || file.name().to_owned();
        let tail = Tail::find(&*file)?.with_context(|| {
            format!("{} is no HFile, or was cut short: it ends at offset {} without a trailer", name(), file.size())
        })?;
        let trailer = tail.parse().with_context(name)?;
        let compression = trailer.check_supported().with_context(name)?;
        let source = BlockFile { file: file.clone(), compression, end: tail.offset };

        let mut blocks = source.blocks(Place { offset: trailer.root_offset, size: usize::MAX });
        let index = blocks.parse(BlockKind::RootIndex, |root| Index::parse(root, &trailer))?;
        // The index of meta blocks, in which HBase itself keeps nothing.
        blocks.parse(BlockKind::RootIndex, |_| Some(()))?;
        let values = blocks.parse(BlockKind::FileInfo, FileInfo::parse)?;
        let encoding = info::encoding(&values).with_context(name)?;
        let first_key = index.root.get(0).and_then(|(_, key)| Key::parse(key));
        let (info, layout) = Info::parse(&values, (trailer.cells, file.size()), (compression, encoding), first_key)
            .map_err(|error| source.damage(trailer.file_info_offset, error))?;

        let (mut bloom, mut delete_bloom) = (None, None);
        while let Some(block) = blocks.next()? {
            let (filter, has_cell_keys) = match block.header.kind {
                BlockKind::BloomMeta if info.bloom != Bloom::None => (&mut bloom, info.bloom == Bloom::RowCol),
                BlockKind::DeleteBloomMeta => (&mut delete_bloom, false),
                _ => continue,
            };
            *filter =
                Some(BloomReader::new(blocks.parse_latest(&block, |meta| BloomMeta::parse(meta, has_cell_keys))?));
        }
        let version = (tail.major_version, tail.minor_version);
        Ok(Self(Arc::new(OpenFile { source, version, trailer, values, info, layout, index, bloom, delete_bloom })))
    }

    /// The file's path or URL.
    pub fn name(&self) -> &str {
        self.0.source.file.name()
    }

    #[inline]
    pub fn info(&self) -> &Info {
        &self.0.info
    }

    /// A cursor before the first cell. It reads nothing until it moves.
    pub fn scanner(&self) -> Scanner {
        Scanner::new(self.clone())
    }

    /// False only if the file has no cell of this row, going by its first and last row and its bloom filter.
    pub fn may_contain_row(&self, row: &[u8]) -> Result<bool> {
        let OpenFile { info, bloom, source, .. } = &*self.0;
        if info.cells == 0 || row < info.first_row.as_slice() || row > info.last_row.as_slice() {
            return Ok(false);
        }
        match (bloom, info.bloom) {
            (Some(bloom), Bloom::Row) => bloom.may_contain(source, row),
            (Some(bloom), Bloom::RowPrefix) => {
                bloom.may_contain(source, &row[..row.len().min(info.bloom_prefix.into())])
            }
            _ => Ok(true),
        }
    }

    /// Cuts the file into pieces of about this size, going by its index alone. The rows ascend from the file's first.
    pub fn split_points(&self, about_bytes: u64) -> Result<Vec<SplitPoint>> {
        let mut points: Vec<SplitPoint> = Vec::new();
        self.0.index.walk(&self.0.source, |place, key| {
            match points.last_mut() {
                Some(last) if last.bytes < about_bytes || key.row <= last.row.as_slice() => {
                    last.bytes += place.size as u64
                }
                _ => points.push(SplitPoint { row: key.row.to_vec(), bytes: place.size as u64 }),
            }
            Ok(())
        })?;
        Ok(points)
    }
}
