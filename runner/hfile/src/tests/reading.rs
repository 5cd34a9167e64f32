use std::sync::{Arc, Mutex};

use cells::{Bloom, Compression, Cursor, Family};
use fastrand::Rng;
use storage::ReadAt;

use super::sample::{Sample, assert_holds, families, samples, tiny_blocks, write};
use super::{family, numbered, open};
use crate::{Options, Reader, ZstdFraming, is_hfile};

#[test]
fn every_combination_reads_back_and_seeks_like_a_list() {
    for (seed, family) in (0..).zip(families()) {
        let mut random = Rng::with_seed(seed);
        let family = Family { block_size: [1, 100, 1000, 65536][random.usize(..4)], ..family };
        let zstd_framing = if random.bool() { ZstdFraming::Bare } else { ZstdFraming::Blocks };
        let samples = samples(&mut random, 100);
        println!("seed {seed}: {family:?}");
        let reader = open(write(&family, Options { zstd_framing, ..tiny_blocks() }, &samples));
        assert_holds(&reader, &samples, &mut random);
        let info = reader.info();
        assert_eq!((info.compression, info.encoding, info.bloom), (family.compression, family.encoding, family.bloom));
        assert_eq!((&info.first_row, &info.last_row), (&samples[0].row, &samples[samples.len() - 1].row));
    }
}

#[test]
fn an_index_of_any_depth_finds_its_blocks() {
    for (blocks, levels) in [(0, 1), (1, 1), (15, 1), (16, 2), (17, 2), (240, 2), (241, 3), (257, 3), (4100, 4)] {
        let samples = numbered(blocks);
        let reader = open(write(&Family { block_size: 1, ..family() }, tiny_blocks(), &samples));
        assert!(reader.describe().contains(&format!("index levels    {levels}\n")), "{}", reader.describe());
        assert_holds(&reader, &samples, &mut Rng::with_seed(1));
    }
}

#[test]
fn the_longest_keys_and_values_beyond_a_codec_buffer_survive() {
    let mut random = Rng::with_seed(2);
    let mut samples = numbered(3);
    samples[1].row.resize(cells::limits::KEY_BYTES, b'x');
    samples[1].qualifier = vec![b'q'; 70_000];
    samples[1].value = (0..200_000).map(|_| random.u8(..)).collect();
    // Each codec and each encoding once.
    for family in families().into_iter().step_by(24) {
        let reader = open(write(&family, Options { zstd_framing: ZstdFraming::Blocks, ..Options::new(0) }, &samples));
        reader.verify().unwrap();
        let mut scanner = reader.scanner();
        assert!(samples.iter().all(|sample| scanner.advance().unwrap() && scanner.cell() == sample.cell()));
    }
}

#[test]
fn a_file_without_cells_is_empty_in_every_codec() {
    for &compression in Compression::ALL {
        let reader = open(write(&Family { compression, ..family() }, Options::new(0), &[]));
        assert_holds(&reader, &[], &mut Rng::with_seed(3));
        assert_eq!((reader.info().cells, reader.info().time_range), (0, None));
        assert!(reader.split_points(1).unwrap().is_empty() && !reader.may_contain_row(b"").unwrap());
    }
}

#[test]
fn a_bloom_filter_turns_most_missing_rows_away() {
    // The prefix tells every row apart, and the filter's chunks are full.
    let present: Vec<Sample> = numbered(20_000).into_iter().step_by(2).collect();
    for bloom in [Bloom::Row, Bloom::RowPrefix] {
        let options = Options { bloom_chunk_size: 1024, ..Options::new(0) };
        let reader = open(write(&Family { bloom, bloom_prefix: 10, ..family() }, options, &present));
        let passed = numbered(20_000).iter().filter(|sample| reader.may_contain_row(&sample.row).unwrap()).count();
        assert!((10_000..10_130).contains(&passed), "{passed}");
    }
}

#[test]
fn split_points_ascend_and_cover_the_data() {
    let samples = samples(&mut Rng::with_seed(4), 500);
    let reader = open(write(&Family { block_size: 100, ..family() }, tiny_blocks(), &samples));
    let whole = reader.split_points(u64::MAX).unwrap();
    assert!(whole.len() == 1 && whole[0].bytes > reader.info().bytes / 2);
    for size in [0, 20_000] {
        let points = reader.split_points(size).unwrap();
        assert_eq!(points[0].row, samples[0].row);
        assert!(points.len() > 5 && points.windows(2).all(|pair| pair[0].row < pair[1].row && pair[0].bytes >= size));
        assert_eq!(points.iter().map(|point| point.bytes).sum::<u64>(), whole[0].bytes);
    }
}

/// Notes the size of each read.
struct Watched(Vec<u8>, Mutex<Vec<usize>>);

impl ReadAt for Watched {
    fn name(&self) -> &str {
        "watched"
    }

    fn size(&self) -> u64 {
        self.0.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> anyhow::Result<()> {
        self.1.lock().unwrap().push(buffer.len());
        self.0.read_at(offset, buffer)
    }

    fn read_ahead(&self) -> usize {
        256 << 10
    }
}

#[test]
fn a_get_reads_one_block_and_a_scan_reads_ahead() {
    let samples = numbered(20_000);
    let file = write(&Family { block_size: 4096, ..family() }, Options::new(0), &samples);
    let file = Arc::new(Watched(file, Mutex::default()));
    let reads = || std::mem::take(&mut *file.1.lock().unwrap());
    let mut scanner = Reader::open(file.clone()).unwrap().scanner();
    assert_eq!(reads().len(), 2);
    for sample in &samples[5000..5005] {
        scanner.seek(&sample.row).unwrap();
        assert!(scanner.advance().unwrap() && scanner.advance().unwrap());
    }
    assert!(matches!(reads()[..], [..4300]));
    while scanner.advance().unwrap() {}
    let reads = reads();
    assert!(reads[0] < 10_000 && reads.len() < 15 && reads.iter().all(|&size| size <= 256 << 10), "{reads:?}");
}

#[test]
fn an_hfile_is_told_by_its_end() {
    let file = write(&family(), Options::new(0), &numbered(1));
    assert!(is_hfile(&file).unwrap());
    for other in [&[][..], b"\0asm\x03\0\0\x03", &file[..file.len() - 1], &file[file.len() - 100..]] {
        assert!(!is_hfile(&other.to_vec()).unwrap());
    }
}
