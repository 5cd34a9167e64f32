use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use cells::{Compression, Cursor, Encoding, Family, Kind};
use fastrand::Rng;

use super::sample::{Sample, bytes, families, samples, tiny_blocks, write};
use super::{assert_fails, family, numbered, open};
use crate::block::{BlockKind, HEADER_SIZE, Header};
use crate::buffer::Buffer;
use crate::encoding::tag;
use crate::trailer::{self, Tail, Trailer};
use crate::{Options, Reader};

fn scan(file: Vec<u8>) -> Result<Vec<String>> {
    let (mut scanner, mut lines) = (Reader::open(Arc::new(file))?.scanner(), Vec::new());
    while scanner.advance()? {
        lines.push(scanner.cell().to_string());
    }
    Ok(lines)
}

fn blocks(file: &[u8]) -> Vec<(BlockKind, Range<usize>)> {
    let (mut blocks, mut at) = (Vec::new(), 0);
    while let Ok(header) = Header::parse(&file[at..]) {
        blocks.push((header.kind, at..at + header.size));
        at += header.size;
    }
    blocks
}

/// Gives a changed block the checksums that go with it, if its header still makes sense.
fn repair(block: &mut [u8]) {
    let Ok(header) = Header::parse(block) else { return };
    if header.size == block.len() {
        let mut sealed = Buffer::default();
        sealed.push(&block[..header.payload_end]);
        header.seal(&mut sealed, 0);
        block.copy_from_slice(&sealed);
    }
}

/// Replaces the first `old` in a block of this kind, with the checksums to match.
fn patched(file: &[u8], kind: BlockKind, old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut of_kind = blocks(file).into_iter().filter(|block| block.0 == kind).map(|block| block.1);
    let find = |block: Range<usize>| Some((file[block.clone()].windows(old.len()).position(|at| at == old)?, block));
    let (at, block) = of_kind.find_map(find).unwrap();
    let mut file = file.to_vec();
    file[block.start + at..][..new.len()].copy_from_slice(new);
    repair(&mut file[block]);
    file
}

fn with_trailer(file: &[u8], change: impl FnOnce(&mut Trailer)) -> Vec<u8> {
    let mut trailer = Tail::find(&file.to_vec()).unwrap().unwrap().parse().unwrap();
    change(&mut trailer);
    [&file[..file.len() - trailer::SIZE], &trailer.to_vec()].concat()
}

#[test]
fn no_flipped_bit_changes_a_cell_unnoticed() {
    let file = write(&Family { block_size: 1, ..family() }, tiny_blocks(), &numbered(17));
    let (cells, trailer) = (scan(file.clone()).unwrap(), file.len() - trailer::SIZE);
    let blocks = blocks(&file);
    let in_blocks = (0..trailer).map(|at| (at, at % 8));
    let in_trailer =
        (trailer..trailer + 100).chain(file.len() - 4..file.len()).flat_map(|at| (0..8).map(move |bit| (at, bit)));
    for (at, bit) in in_blocks.chain(in_trailer) {
        let mut damaged = file.clone();
        damaged[at] ^= 1 << bit;
        match (blocks.iter().find(|block| block.1.contains(&at)), scan(damaged)) {
            (Some((_, block)), result) => assert_fails(result, &format!("memory: damaged at offset {}:", block.start)),
            (None, Ok(read)) => assert_eq!(read, cells),
            (None, Err(error)) => assert!(format!("{error:#}").starts_with("memory")),
        }
    }
}

#[test]
fn a_file_that_was_cut_short_is_refused() {
    let file = write(&family(), Options::new(0), &numbered(5));
    for length in [0, 3, 200, file.len() - 1] {
        assert_fails(scan(file[..length].to_vec()), &format!("cut short: it ends at offset {length}"));
    }
}

#[test]
fn turning_the_checksum_type_to_none_is_noticed() {
    let mut file = write(&family(), Options::new(0), &numbered(5));
    file[24] = 0;
    assert_fails(scan(file), "offset 0: the block's checksum is wrong");
}

#[test]
fn a_size_that_the_stored_bytes_cannot_hold_is_not_allocated() {
    for &compression in &Compression::ALL[1..] {
        let file = write(&Family { compression, ..family() }, Options::new(0), &numbered(5));
        for (size, words) in [(200u32 << 20, "cannot hold the 209715200"), (u32::MAX, "claims 4294967295 bytes")] {
            assert_fails(
                scan(patched(&file, BlockKind::Data, &file[..16], &[&file[..12], &size.to_be_bytes()].concat())),
                words,
            );
        }
    }
}

#[test]
fn going_on_after_an_error_skips_no_block() {
    let file = write(&Family { block_size: 1, ..family() }, Options::new(0), &numbered(3));
    let mut scanner = open(patched(&file, BlockKind::Data, b"row0000001\x04info", b"row0000001\x04into")).scanner();
    assert!(scanner.advance().unwrap());
    (0..3).for_each(|_| assert_fails(scanner.advance(), "not of family info"));
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    let file = write(&Family { encoding: Encoding::RowIndexV1, ..family() }, Options::new(0), &numbered(1));
    let in_version =
        |version: [u8; 4], size: usize| [&file[..file.len() - trailer::SIZE + size - 4], &version].concat();
    let meta_order = Some("org.apache.hadoop.hbase.KeyValue$MetaComparator".to_owned());
    for (file, words) in [
        (with_trailer(&file, |trailer| trailer.codec = Some(0)), "memory: compression LZO is not supported"),
        (with_trailer(&file, |trailer| trailer.codec = Some(5)), "compression BZIP2 is not supported"),
        (with_trailer(&file, |trailer| trailer.codec = Some(9)), "unknown compression 9"),
        (with_trailer(&file, |trailer| trailer.encryption_key = Some(Vec::new())), "it is encrypted"),
        (with_trailer(&file, |trailer| trailer.comparator = meta_order), "MetaComparator"),
        (
            patched(&file, BlockKind::FileInfo, b"ROW_INDEX_V1", b"PREFIX_TREE2"),
            "encoding PREFIX_TREE2 is not supported",
        ),
        (in_version([1, 0, 0, 2], 212), "HBase 0.94"),
        (in_version([0, 0, 0, 4], trailer::SIZE), "version 4"),
    ] {
        assert_fails(scan(file), words);
    }
}

#[test]
fn a_tag_that_a_cell_cannot_carry_stops_a_scan() {
    let file = write(&family(), Options::new(0), &[Sample { row: b"a".into(), ttl: Some(1), ..Sample::default() }]);
    let with_tag = |tag: u8| patched(&file, BlockKind::Data, &[0, 9, tag::TTL], &[0, 9, tag]);
    for tag in [tag::ACL, tag::VISIBILITY, tag::VISIBILITY_TEXT] {
        assert_fails(scan(with_tag(tag)), "row a, column info: has a visibility label or an access list");
        open(with_tag(tag)).verify().unwrap();
    }
    assert_fails(scan(with_tag(tag::MOB_REFERENCE)), "MOB file");
    assert_fails(open(with_tag(tag::MOB_REFERENCE)).verify(), "MOB file");
    assert_eq!(scan(with_tag(70)).unwrap().len(), 1);
}

#[test]
fn verify_finds_what_a_faulty_writer_got_wrong() {
    use BlockKind::{BloomChunk, Data, FileInfo, RootIndex};
    let mut samples = numbered(100);
    (samples[0].kind, samples[0].ttl) = (Kind::DeleteFamily, Some(1));
    let file = write(&Family { block_size: 200, ..family() }, tiny_blocks(), &samples);
    let chunks: Vec<_> = blocks(&file).into_iter().filter(|block| block.0 == BloomChunk).collect();
    let cleared = |chunk: usize| {
        let bits = &file[chunks[chunk].1.start + HEADER_SIZE..chunks[chunk].1.end - 4];
        patched(&file, BloomChunk, bits, &vec![0; bits.len()])
    };
    for (file, words) in [
        (
            patched(&file, Data, b"row0000003", b"row0000000"),
            "row row0000000, column info:, timestamp 0 is out of order",
        ),
        (patched(&file, Data, b"1\x04info\0", b"1\x04info\x01"), "outside the file's time range"),
        (patched(&file, Data, &[0xFF; 8], &[0; 8]), "does not name the one before it"),
        (patched(&file, RootIndex, b"row0000047", b"row0000040"), "key in the index is wrong"),
        (patched(&file, RootIndex, b"row0000047", b"row0000060"), "key in the index is wrong"),
        (patched(&file, BlockKind::LeafIndex, b"row0000005", b"row0000004"), "key in the index is wrong"),
        (cleared(0), "row0000000, column info:, timestamp 0 is missing from a bloom filter"),
        (cleared(chunks.len() - 1), "row0000000, column info:, timestamp 0 is missing from a bloom filter"),
        (patched(&file, FileInfo, b"row0000099\x04", b"row0000098\x04"), "last key is wrong"),
        (patched(&file, FileInfo, &1u64.to_be_bytes(), &[0; 8]), "count of family markers is wrong"),
        (patched(&file, FileInfo, b"LEN\x12\x04\0\0\0\x0B", b"LEN\x12\x04\0\0\0\0"), "has tags, though"),
        (with_trailer(&file, |trailer| trailer.cells += 1), "count of cells is wrong"),
        (with_trailer(&file, |trailer| trailer.last_data_offset = 0), "first or last data block is wrong"),
    ] {
        assert_fails(open(file).verify(), words);
    }
}

/// Changes a few bytes, and repairs the checksums so that the change reaches the parsers.
fn mutate(file: &mut [u8], blocks: &[(BlockKind, Range<usize>)], random: &mut Rng) {
    let trailer = file.len() - trailer::SIZE;
    for _ in 0..random.u8(1..4) {
        // By kind first, or the few blocks at the end would hardly ever be chosen.
        let kind = BlockKind::MAGICS[random.usize(..BlockKind::MAGICS.len())].0;
        let of_kind: Vec<_> =
            blocks.iter().filter(|block| block.0 == kind || block.0.is_data() && kind == BlockKind::Meta).collect();
        let range = random.choice(of_kind).map_or(trailer..trailer + 50, |block| block.1.clone());
        let block = &mut file[range];
        let at = random.usize(..block.len());
        match random.u8(..4) {
            0 => block[at] = random.u8(..),
            1 => block[at] ^= 1 << random.u8(..8),
            2 => block[at] = block[at].wrapping_add([1, u8::MAX][random.usize(..2)]),
            _ => block[at..].iter_mut().take(random.usize(1..9)).for_each(|byte| *byte = [0, 0xFF][at % 2]),
        }
        repair(block);
    }
}

/// Uses a file in every way. Whatever it holds, nothing may panic or hang, and what `verify` passes must be readable.
fn exercise(file: Vec<u8>, random: &mut Rng) -> Result<()> {
    let reader = Reader::open(Arc::new(file))?;
    let mut scanner = reader.scanner();
    let mut results = vec![reader.split_points(100).map(drop)];
    for row in [reader.info().first_row.clone(), bytes(random), bytes(random), reader.info().last_row.clone()] {
        results.extend([reader.may_contain_row(&row).map(drop), scanner.seek(&row)]);
        if let Ok(true) = scanner.advance() {
            assert!(scanner.cell().row >= row.as_slice() || results.iter().any(Result::is_err));
        }
    }
    assert!(reader.describe().is_ascii());
    reader.verify()?;
    results.into_iter().for_each(Result::unwrap);
    Ok(())
}

fn fuzz(seeds: Range<u64>) {
    let families = families();
    for seed in seeds {
        let mut random = Rng::with_seed(seed);
        let mut family = families[random.usize(..families.len())].clone();
        family.block_size = [1, 300][random.usize(..2)];
        if random.u8(..4) > 0 {
            family.compression = Compression::None;
        }
        let file = write(&family, tiny_blocks(), &samples(&mut random, 12));
        let blocks = blocks(&file);
        println!("seed {seed}");
        for _ in 0..50 {
            let mut damaged = file.clone();
            mutate(&mut damaged, &blocks, &mut random);
            if let Err(error) = exercise(damaged, &mut random) {
                assert!(format!("{error:#}").starts_with("memory"), "{error:#}");
            }
        }
    }
}

#[test]
fn no_mutation_makes_the_reader_panic() {
    fuzz(0..100);
}

#[test]
#[ignore = "takes minutes; run it after a change to the reader"]
fn no_mutation_makes_the_reader_panic_in_a_long_run() {
    fuzz(100..20_000);
}
