//! A block: a header, the payload as the file's codec stores it, and a `u32` checksum for each piece of those two.
//!
//! The header is `magic, u32 size after the header, u32 size of the payload once decompressed, i64 offset of the
//! previous block of this kind, u8 checksum type, u32 bytes per checksum, u32 size of header and stored payload`.

use anyhow::{Context, Result, bail, ensure};

use crate::buffer::Buffer;
use crate::input::Input;

pub const HEADER_SIZE: usize = 33;

/// The largest block, stored or decompressed: many times the largest cell.
pub const MAX_SIZE: usize = 256 << 20;

const CHECKSUM_SIZE: usize = 4;
const BYTES_PER_CHECKSUM: usize = 16 << 10;
const NO_CHECKSUM: u8 = 0;
const CRC32: u8 = 1;
const CRC32C: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    Data,
    EncodedData,
    LeafIndex,
    BloomChunk,
    Meta,
    IntermediateIndex,
    RootIndex,
    FileInfo,
    BloomMeta,
    DeleteBloomMeta,
}

impl BlockKind {
    /// In the order of the variants.
    pub const MAGICS: [(Self, &[u8; 8]); 10] = [
        (Self::Data, b"DATABLK*"),
        (Self::EncodedData, b"DATABLKE"),
        (Self::LeafIndex, b"IDXLEAF2"),
        (Self::BloomChunk, b"BLMFBLK2"),
        (Self::Meta, b"METABLKc"),
        (Self::IntermediateIndex, b"IDXINTE2"),
        (Self::RootIndex, b"IDXROOT2"),
        (Self::FileInfo, b"FILEINF2"),
        (Self::BloomMeta, b"BLMFMET2"),
        (Self::DeleteBloomMeta, b"DFBLMET2"),
    ];

    pub fn is_data(self) -> bool {
        matches!(self, Self::Data | Self::EncodedData)
    }
}

/// Where a block is, with its header and checksums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub offset: u64,
    pub size: usize,
}

impl Place {
    pub const STORED_SIZE: usize = 12;

    pub fn parse(input: &mut Input) -> Option<Self> {
        Some(Self { offset: input.u64()?, size: input.u32()? })
    }

    pub fn push_to(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.offset.to_be_bytes());
        out.extend_from_slice(&(self.size as u32).to_be_bytes());
    }
}

pub struct Header {
    pub kind: BlockKind,
    /// Of the whole block.
    pub size: usize,
    pub plain_size: usize,
    pub previous: Option<u64>,
    /// Where in the block the stored payload ends and the checksums start.
    pub payload_end: usize,
    checksum_type: u8,
    bytes_per_checksum: usize,
}

impl Header {
    pub fn new(kind: BlockKind, plain_size: usize, stored_size: usize, previous: Option<u64>) -> Self {
        let payload_end = HEADER_SIZE + stored_size;
        let size = payload_end + CHECKSUM_SIZE * payload_end.div_ceil(BYTES_PER_CHECKSUM);
        Self {
            kind,
            size,
            plain_size,
            previous,
            payload_end,
            checksum_type: CRC32C,
            bytes_per_checksum: BYTES_PER_CHECKSUM,
        }
    }

    /// Checks the sizes against each other, since they are needed before the checksums can be found.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let header = Self::parse_fields(&mut Input(bytes)).context("no block starts there")?;
        let checksums = header.payload_end.div_ceil(header.bytes_per_checksum.max(1));
        ensure!(
            header.bytes_per_checksum > 0
                && header.payload_end >= HEADER_SIZE
                && header.size == header.payload_end + CHECKSUM_SIZE * checksums,
            "the sizes in the block's header disagree"
        );
        let size = header.size.max(header.plain_size);
        ensure!(size <= MAX_SIZE, "the block claims {size} bytes, and the limit is {MAX_SIZE}");
        Ok(header)
    }

    fn parse_fields(input: &mut Input) -> Option<Self> {
        let magic = input.array()?;
        Some(Self {
            kind: BlockKind::MAGICS.iter().find(|known| *known.1 == magic)?.0,
            size: HEADER_SIZE + input.u32()?,
            plain_size: input.u32()?,
            previous: Some(input.u64()?).filter(|&offset| offset != u64::MAX),
            checksum_type: input.u8()?,
            bytes_per_checksum: input.u32()?,
            payload_end: input.u32()?,
        })
    }

    /// Completes the block that is at the end of `out`, from `start` on: space for a header, and the stored payload.
    pub fn seal(&self, out: &mut Buffer, start: usize) {
        let number = |number: usize| (number as u32).to_be_bytes();
        let fields: [&[u8]; 7] = [
            BlockKind::MAGICS[self.kind as usize].1,
            &number(self.size - HEADER_SIZE),
            &number(self.plain_size),
            &self.previous.unwrap_or(u64::MAX).to_be_bytes(),
            &[self.checksum_type],
            &number(self.bytes_per_checksum),
            &number(self.payload_end),
        ];
        out.overwrite(start, &fields.concat());
        let end = start + self.payload_end;
        for at in (start..end).step_by(self.bytes_per_checksum) {
            let checksum = crc_fast::crc32_iscsi(&out[at..end.min(at + self.bytes_per_checksum)]);
            out.push(&checksum.to_be_bytes());
        }
    }

    /// Checks the checksums of the whole block that this header starts.
    pub fn check(&self, block: &[u8]) -> Result<()> {
        let checksum: fn(&[u8]) -> u32 = match self.checksum_type {
            // HBase leaves their space zero. Insisting on that keeps one damaged byte from turning the check off.
            NO_CHECKSUM => |_| 0,
            CRC32 => crc_fast::crc32_iso_hdlc,
            CRC32C => crc_fast::crc32_iscsi,
            other => bail!("the block has the unknown checksum type {other}"),
        };
        let (covered, checksums) = block.split_at(self.payload_end);
        let mut pieces = covered.chunks(self.bytes_per_checksum).zip(checksums.chunks(CHECKSUM_SIZE));
        ensure!(pieces.all(|(piece, stored)| checksum(piece).to_be_bytes() == stored), "the block's checksum is wrong");
        Ok(())
    }
}
