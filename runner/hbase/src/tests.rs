//! What a server or a file sends us is parsed without a panic, and without memory that it only claims to need.

use std::path::Path;

use cells::{Cell, Family, Kind, Schema};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use prost::Message;
use storage::Place;

use crate::address::parse_znode;
use crate::descriptor::{Descriptor, describe};
use crate::rpc::cell_block;
use crate::rpc::connection::read_frame;
use crate::rpc::messages::{
    CellBlockMeta, FamilyFiles, Reference, RegionInfo, ResponseHeader, ScanResponse, Server, ServerName,
    SnapshotDataManifest, SnapshotRegionManifest, StoreFile,
};
use crate::snapshot::list_files;

const CELLS: [Cell; 2] = [
    Cell { row: b"r", family: b"f", qualifier: b"", timestamp: 7, kind: Kind::DeleteFamily, value: b"", ttl: None },
    Cell { row: b"s", family: b"f", qualifier: b"q", timestamp: 8, kind: Kind::Put, value: b"v", ttl: Some(9) },
];

fn scan_reply() -> Vec<u8> {
    let (mut block, mut tagged) = (Vec::new(), Vec::new());
    cell_block::append(&mut block, &CELLS[0]);
    cell_block::append(&mut tagged, &CELLS[1]);
    tagged.extend(b"\0\x0B\0\x09\x08\0\0\0\0\0\0\0\x09");
    tagged[3] += 13;
    block.extend(tagged);
    let cell_block_meta = Some(CellBlockMeta { length: block.len() as u32 });
    let header = ResponseHeader { call_id: 1, exception: None, cell_block_meta };
    let reply = ScanResponse { partial_flag_per_result: vec![false, true], ..ScanResponse::default() };
    let frame = [header.encode_length_delimited_to_vec(), reply.encode_length_delimited_to_vec(), block].concat();
    [&(frame.len() as u32).to_be_bytes()[..], &frame].concat()
}

fn read_block(mut frame: &[u8]) -> Option<Vec<u8>> {
    let mut block = Vec::new();
    let read = remote::wait(read_frame::<ScanResponse>(&mut frame, &mut block));
    assert!(block.capacity() <= 1 << 20);
    read.ok().map(|_| block)
}

fn manifest() -> Vec<u8> {
    let table = "ns:t".parse().unwrap();
    let reference = Some(Reference { splitkey: b"\0\x01m".to_vec(), range: 1 });
    let region = |start: &[u8], end: &[u8]| SnapshotRegionManifest {
        region_info: RegionInfo { region_id: 5, start_key: start.into(), end_key: end.into(), ..RegionInfo::default() },
        family_files: vec![FamilyFiles {
            family_name: "f".to_owned(),
            store_files: vec![StoreFile {
                name: "ns=u=ab-cd.ef".to_owned(),
                reference: reference.clone(),
                file_size: 9,
            }],
        }],
    };
    let table_schema = describe(&table, &Schema::new(vec![Family::new("f").unwrap()], Vec::new()).unwrap());
    SnapshotDataManifest { table_schema, region_manifests: vec![region(b"", b"m"), region(b"m", b"")] }.encode_to_vec()
}

fn count_files(manifest: &[u8]) -> anyhow::Result<usize> {
    let manifest = SnapshotDataManifest::decode(manifest)?;
    let schema = Descriptor::parse(&manifest.table_schema)?.schema;
    Ok(list_files(&Place::local(Path::new("root")), &manifest, schema)?.1.len())
}

fn znode() -> Vec<u8> {
    let server = Server { name: Some(ServerName { host_name: "h".to_owned(), port: 1 }) };
    [&b"\xFF\0\0\0\x02idPBUF"[..], &server.encode_to_vec()].concat()
}

#[test]
fn sound_input_is_read() {
    assert_eq!(cell_block::parse_all(&read_block(&scan_reply()).unwrap()).unwrap(), CELLS);
    assert_eq!(count_files(&manifest()).unwrap(), 2);
    assert_eq!(parse_znode(&znode()).unwrap().name.unwrap().address(), "h:1");
}

#[test]
fn input_that_is_cut_short_is_refused() {
    let (reply, manifest) = (scan_reply(), manifest());
    assert!((0..reply.len()).all(|length| read_block(&reply[..length]).is_none()));
    assert!((0..manifest.len()).all(|length| count_files(&manifest[..length]).is_err()));
}

#[test]
fn a_huge_claim_takes_no_memory() {
    let header =
        ResponseHeader { call_id: 1, exception: None, cell_block_meta: Some(CellBlockMeta { length: 200 << 20 }) };
    let messages = [header.encode_length_delimited_to_vec(), vec![0]].concat();
    assert_eq!(read_block(&[&((200 << 20) + messages.len() as u32).to_be_bytes()[..], &messages].concat()), None);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damage_causes_no_panic(damage in prop::collection::vec(any::<(Index, u8)>(), 1..4)) {
        let damaged = |mut bytes: Vec<u8>| {
            damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
            bytes
        };
        if let Some(block) = read_block(&damaged(scan_reply())) {
            prop_assert!(cell_block::parse_all(&block).map_or(0, |cells| cells.len()) <= CELLS.len());
        }
        prop_assert!(count_files(&damaged(manifest())).unwrap_or(0) <= 2);
        let _ = parse_znode(&damaged(znode()));
    }
}
