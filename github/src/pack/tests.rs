use std::io::Write;

use flate2::write::ZlibEncoder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sandbox_common::secrets::Scanner;
use sandbox_policies::call::{Body, Reason, Refusal};
use sha1::{Digest, Sha1};

use super::object::Id;
use super::*;

fn entry(kind: u8, size: u64, base: &[u8], data: &[u8]) -> Vec<u8> {
    let header = [&[0x80 | kind << 4 | size as u8 & 15], &number(size >> 4)[..], base].concat();
    let mut encoder = ZlibEncoder::new(header, flate2::Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn number(value: u64) -> Vec<u8> {
    if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], number(value >> 7)].concat() }
}

fn blob(content: &[u8]) -> Vec<u8> {
    entry(3, content.len() as u64, &[], content)
}

fn id(content: &[u8]) -> Id {
    Id(Sha1::digest([format!("blob {}\0", content.len()).as_bytes(), content].concat()).into())
}

/// A delta that keeps the last four bytes of `base` and adds `more`.
fn delta(base: &[u8], more: &[u8]) -> Vec<u8> {
    let copy = [&[0x9f], &(base.len() as u32 - 4).to_le_bytes()[..], &[4]].concat();
    let sizes = [number(base.len() as u64), number(4 + more.len() as u64)].concat();
    let data = [&sizes, &copy, &[more.len() as u8][..], more].concat();
    entry(7, data.len() as u64, &id(base).0, &data)
}

fn pack(entries: &[Vec<u8>]) -> Vec<u8> {
    [&b"PACK\0\0\0\x02"[..], &(entries.len() as u32).to_be_bytes(), &entries.concat(), &[0; 20]].concat()
}

fn read(bytes: Vec<u8>) -> Result<Pack, Refusal> {
    unpack(&Body::Bytes(bytes.into()), 0, &Scanner::default(), &Unpacker::new(std::env::temp_dir()))
}

const TAIL: &[u8] = b"q7Rk2ZpL9wXe4TbNq7Rk2ZpL9wXe4TbNq7Rk";

#[test]
fn a_key_that_only_deltas_put_together_is_found() {
    for padding in [0, 5 << 20] {
        let base = [vec![b'.'; padding], b"start".to_vec()].concat();
        let entries = [delta(b"tart ghp_", TAIL), delta(&base, b"!"), delta(&base, b" ghp_"), blob(&base)];
        let pack = read(pack(&entries)).unwrap();
        let found: Vec<_> = pack.with_hits().map(|(id, ..)| id).collect();
        assert_eq!(found, [id(&[b"ghp_", TAIL].concat())]);
    }
}

#[test]
fn what_was_not_read_in_full_is_refused() {
    let thin = pack(&[delta(b"elsewhere", b"!")]);
    let trailing = [pack(&[]), b"more".to_vec()].concat();
    for bytes in [thin, trailing, pack(&[entry(3, 2, &[], b"longer")]), pack(&[entry(3, 9, &[], b"short")])] {
        assert_eq!(read(bytes).err().unwrap().reason, Reason::Malformed);
    }
}

#[test]
fn a_bomb_is_refused_before_it_is_unpacked() {
    let promise = [number(4), number(1 << 40)].concat();
    for bytes in [
        pack(&[entry(3, 1 << 30, &[], b"")]),
        pack(&[entry(2, 17 << 20, &[], b"")]),
        pack(&[blob(b"base"), entry(7, promise.len() as u64, &id(b"base").0, &promise)]),
        b"PACK\0\0\0\x02\xff\xff\xff\xff".to_vec(),
    ] {
        assert_eq!(read(bytes).err().unwrap().reason, Reason::TooLarge);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_delta_is_applied_or_refused(instructions: Vec<u8>, size in 0..40u64) {
        let data = [number(TAIL.len() as u64), number(size), instructions].concat();
        if let Err(refusal) = read(pack(&[blob(TAIL), entry(7, data.len() as u64, &id(TAIL).0, &data)])) {
            prop_assert_eq!(refusal.reason, Reason::Malformed);
        }
    }
}
