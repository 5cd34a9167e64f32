//! Made-up cells, and files of them. The end-to-end tests give the same ones to HBase.

use cells::{Bloom, Cell, Compression, Cursor, Encoding, Family, Kind};
use fastrand::Rng;

use super::{Options, Reader, Writer};

pub const FAMILY: &str = "info";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    pub row: Vec<u8>,
    pub qualifier: Vec<u8>,
    pub timestamp: i64,
    pub kind: Kind,
    pub ttl: Option<i64>,
    pub value: Vec<u8>,
}

impl Sample {
    pub fn cell(&self) -> Cell<'_> {
        let Self { row, qualifier, timestamp, kind, ttl, value } = self;
        Cell { row, family: FAMILY.as_bytes(), qualifier, timestamp: *timestamp, kind: *kind, value, ttl: *ttl }
    }
}

/// Few different bytes make shared prefixes and repeats common. The lengths straddle those at which a stored length
/// takes another byte.
pub fn bytes(random: &mut Rng) -> Vec<u8> {
    let length = match random.u8(..20) {
        0 => random.usize(100..300),
        1..5 => random.usize(..40),
        _ => random.usize(..5),
    };
    let odd_from = length.saturating_sub(3);
    (0..length).map(|at| if at < odd_from { b'k' } else { [0, b'a', b'k', 0x80, 0xFF][random.usize(..5)] }).collect()
}

/// The cells of at most this many rows, in order and with no key twice.
pub fn samples(random: &mut Rng, rows: usize) -> Vec<Sample> {
    const MARKERS: [Kind; 4] = [Kind::Delete, Kind::DeleteColumn, Kind::DeleteFamily, Kind::DeleteFamilyVersion];
    let mut samples = Vec::new();
    for _ in 0..rows {
        let row = [bytes(random), vec![random.u8(..)]].concat();
        for _ in 0..if random.u8(..30) == 0 { 40 } else { random.u8(1..6) } {
            let kind = MARKERS.get(random.usize(..24)).copied().unwrap_or(Kind::Put);
            samples.push(Sample {
                row: row.clone(),
                qualifier: if kind.covers_family() { Vec::new() } else { bytes(random) },
                timestamp: match random.u8(..4) {
                    0 => random.i64(0..i64::MAX) >> random.u8(..64),
                    1 => 1_396_310_400_000 + random.i64(0..300),
                    _ => 1_396_310_400_000,
                },
                kind,
                ttl: (kind == Kind::Put && random.u8(..4) == 0).then(|| random.i64(1..400)),
                value: if kind == Kind::Put { bytes(random) } else { Vec::new() },
            });
        }
    }
    samples.sort_by(|left, right| left.cell().order(&right.cell()));
    samples.dedup_by(|left, right| left.cell().order(&right.cell()).is_eq());
    samples
}

/// A family for each combination of codec, encoding and bloom filter.
pub fn families() -> Vec<Family> {
    let mut families = Vec::new();
    for &compression in Compression::ALL {
        for &encoding in Encoding::ALL {
            for &bloom in Bloom::ALL {
                families.push(Family { compression, encoding, bloom, bloom_prefix: 3, ..Family::new(FAMILY).unwrap() });
            }
        }
    }
    families
}

/// Gives a small file a deep index and many bloom chunks.
pub fn tiny_blocks() -> Options {
    Options { index_block_size: 1, bloom_chunk_size: 32, ..Options::new(7) }
}

pub fn write(family: &Family, options: Options, samples: &[Sample]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), family, options).unwrap();
    samples.iter().for_each(|sample| writer.append_cell(&sample.cell()).unwrap());
    writer.finish().unwrap().0
}

/// Checks a scan of the whole file, and then random seeks and steps, against the list of its cells.
pub fn assert_holds(reader: &Reader, samples: &[Sample], random: &mut Rng) {
    reader.verify().unwrap();
    let (mut scanner, mut next) = (reader.scanner(), 0);
    let mut steps = samples.len() + 2;
    for _ in 0..100 {
        for _ in 0..steps {
            assert_eq!(scanner.advance().unwrap(), next < samples.len());
            if let Some(sample) = samples.get(next) {
                assert_eq!(scanner.cell(), sample.cell());
                assert_eq!(scanner.starts_row(), next == 0 || samples[next - 1].row != sample.row);
                assert!(!scanner.starts_row() || reader.may_contain_row(&sample.row).unwrap());
                next += 1;
            }
        }
        let near = if random.u8(..4) == 0 {
            random.usize(..=samples.len())
        } else {
            (next + random.usize(..12)).saturating_sub(4)
        };
        let mut row = samples.get(near).map_or_else(|| bytes(random), |sample| sample.row.clone());
        match random.u8(..4) {
            0 => row.push(0),
            1 => row.truncate(row.len().saturating_sub(1)),
            _ => {}
        }
        scanner.seek(&row).unwrap();
        (next, steps) = (samples.partition_point(|sample| sample.row < row), random.usize(..5));
    }
}
