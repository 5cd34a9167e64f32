//! Compression of a block's payload.
//!
//! GZ is one gzip member. SNAPPY and LZ4 are in Hadoop's block framing: groups of `u32 plain size` and then
//! `u32 stored size, bytes` until that much has come out. ZSTD is either a bare frame or in that framing.

use anyhow::{Context, Result, ensure};
use cells::Compression;
use flate2::{FlushCompress, FlushDecompress, Status};

use crate::buffer::Buffer;
use crate::input::Input;

/// Hadoop's decompressors take at most 256 KiB at once, stored or plain.
const GROUP_SIZE: usize = 128 << 10;
const GZIP_WINDOW_BITS: u8 = 15;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];

/// HBase has two ZSTD formats, and a cluster reads only the one of the codec that it is set up with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ZstdFraming {
    /// For Hadoop's `ZStandardCodec`, HBase's default.
    #[default]
    Bare,
    /// For the `ZstdCodec` classes of HBase's own compression modules.
    Blocks,
}

pub enum Compressor {
    None,
    Snappy(Box<snap::raw::Encoder>),
    Lz4,
    Gz(flate2::Compress),
    Zstd(zstd::bulk::Compressor<'static>, ZstdFraming),
}

impl Compressor {
    pub fn new(compression: Compression, framing: ZstdFraming) -> Result<Self> {
        Ok(match compression {
            Compression::None => Self::None,
            Compression::Snappy => Self::Snappy(Box::new(snap::raw::Encoder::new())),
            Compression::Lz4 => Self::Lz4,
            Compression::Gz => Self::Gz(flate2::Compress::new_gzip(flate2::Compression::default(), GZIP_WINDOW_BITS)),
            Compression::Zstd => Self::Zstd(zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?, framing),
        })
    }

    /// Appends the stored form of `plain`.
    pub fn compress(&mut self, plain: &[u8], out: &mut Buffer) -> Result<()> {
        if matches!(self, Self::None | Self::Gz(_) | Self::Zstd(_, ZstdFraming::Bare)) {
            return self.compress_piece(plain, out);
        }
        if plain.is_empty() {
            out.push(&0u32.to_be_bytes());
        }
        for group in plain.chunks(GROUP_SIZE) {
            out.push(&(group.len() as u32).to_be_bytes());
            out.push(&0u32.to_be_bytes());
            let start = out.len();
            self.compress_piece(group, out)?;
            out.overwrite(start - 4, &((out.len() - start) as u32).to_be_bytes());
        }
        Ok(())
    }

    fn compress_piece(&mut self, plain: &[u8], out: &mut Buffer) -> Result<()> {
        // More than the worst case of each codec, of which Snappy's is the largest at a sixth.
        let space = out.spare(plain.len() + plain.len() / 5 + 128);
        let size = match self {
            Self::None => {
                space[..plain.len()].copy_from_slice(plain);
                plain.len()
            }
            Self::Snappy(encoder) => encoder.compress(plain, space)?,
            Self::Lz4 => lz4_flex::block::compress_into(plain, space)?,
            Self::Gz(stream) => {
                stream.reset();
                ensure!(stream.compress(plain, space, FlushCompress::Finish)? == Status::StreamEnd, "gzip did not end");
                stream.total_out() as usize
            }
            Self::Zstd(context, _) => context.compress_to_buffer(plain, space)?,
        };
        out.keep(size);
        Ok(())
    }
}

pub struct Decompressor {
    pub compression: Compression,
    /// Made when first needed, as it is large.
    zstd: Option<zstd::bulk::Decompressor<'static>>,
}

impl Decompressor {
    pub fn new(compression: Compression) -> Self {
        Self { compression, zstd: None }
    }

    /// Replaces the content of `out` with the `size` bytes that `stored` holds.
    pub fn decompress(&mut self, stored: &[u8], size: usize, out: &mut Buffer) -> Result<()> {
        let best_ratio = match self.compression {
            Compression::None => 1,
            Compression::Snappy => 22,
            Compression::Lz4 => 255,
            Compression::Gz => 1032,
            Compression::Zstd => 32 << 10,
        };
        ensure!(size <= stored.len() * best_ratio, "{} bytes cannot hold the {size} that it claims", stored.len());
        out.truncate(0);
        let space = &mut out.spare(size)[..size];
        let filled = match self.compression {
            // Hadoop's stream codecs may store nothing for nothing.
            _ if size == 0 => 0,
            Compression::Gz => self.decompress_piece(stored, space)?,
            Compression::Zstd if stored.starts_with(&ZSTD_MAGIC) => self.decompress_piece(stored, space)?,
            _ => self.decompress_groups(Input(stored), space)?,
        };
        ensure!(filled == size, "it holds {filled} bytes, not the {size} that it claims");
        out.keep(size);
        Ok(())
    }

    fn decompress_groups(&mut self, mut input: Input, space: &mut [u8]) -> Result<usize> {
        const MALFORMED: &str = "its framing is malformed";
        let mut filled = 0;
        while !input.0.is_empty() {
            let group_end = filled + input.u32().context(MALFORMED)?;
            while filled < group_end {
                let piece = input.u32().and_then(|size| input.bytes(size)).context(MALFORMED)?;
                filled += self.decompress_piece(piece, space.get_mut(filled..group_end).context(MALFORMED)?)?;
            }
        }
        Ok(filled)
    }

    fn decompress_piece(&mut self, stored: &[u8], space: &mut [u8]) -> Result<usize> {
        Ok(match self.compression {
            Compression::None => unreachable!("plain blocks are read in place"),
            Compression::Snappy => snap::raw::Decoder::new().decompress(stored, space)?,
            Compression::Lz4 => lz4_flex::block::decompress_into(stored, space)?,
            Compression::Gz => {
                let mut stream = flate2::Decompress::new_gzip(GZIP_WINDOW_BITS);
                let status = stream.decompress(stored, space, FlushDecompress::Finish)?;
                ensure!(status == Status::StreamEnd, "its gzip stream does not end");
                stream.total_out() as usize
            }
            Compression::Zstd => self.zstd.get_or_insert_default().decompress_to_buffer(stored, space)?,
        })
    }
}
