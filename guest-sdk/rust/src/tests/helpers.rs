use super::random;
use crate::bytes::Window;
use crate::hbase::*;
use crate::{Buffer, Bytes, words};

fn written(value: impl Bytes, input: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    Buffer::append(&mut bytes, Window(input), value);
    bytes
}

#[test]
fn strings_of_any_length_are_copied_exactly_from_inside_and_outside_the_input() {
    let input: Vec<u8> = (0..50).collect();
    for (start, end) in (0..=50).flat_map(|start| (start..=50).map(move |end| (start, end))) {
        let part = &input[start..end];
        assert_eq!(written((part, '_', part.to_vec()), &input), [part, b"_", part].concat());
    }
}

#[test]
fn words_are_what_a_plain_split_gives() {
    let mut random = random(3);
    let pieces =
        [" ", "\t", "\x0b", "\r\n", "\x0c", "\x08", "\x0e", "a", "bc", "成\u{a0}", "a-long-word-of-many-bytes"];
    for _ in 0..5000 {
        let text: String = (0..random(50)).map(|_| pieces[random(pieces.len())]).collect();
        assert!(words(&text).eq(text.split_ascii_whitespace()), "{text:?}");
    }
}

#[test]
fn encodings_are_those_of_hbase() {
    assert_eq!(to_bytes(-2i32), [0xFF, 0xFF, 0xFF, 0xFE]);
    assert_eq!(to_bytes(1.5f32), [0x3F, 0xC0, 0, 0]);
    assert_eq!(to_bytes(true), [0xFF]);
    assert_eq!(from_bytes::<i64>(&[0, 0, 0, 0, 0, 0, 1, 2]).unwrap(), 258);
    assert_eq!(from_bytes::<i64>(b"258").unwrap_err().message(), "a value of 3 bytes is no i64, which has 8");
    for (unscaled, digits) in [(0, &[0][..]), (127, &[127]), (128, &[0, 128]), (-128, &[128]), (-129, &[255, 127])] {
        let bytes = [&[0, 0, 0, 2], digits].concat();
        assert_eq!(decimal_to_bytes(unscaled, 2), bytes);
        assert_eq!(decimal_from_bytes(&bytes).unwrap(), (unscaled, 2));
    }
}

#[test]
fn key_helpers_spread_and_order_keys() {
    assert_eq!(written(reversed("a成b0123456789abcdef"), &[]), "fedcba9876543210b成a".as_bytes());
    assert_eq!(salt("ab", 100), [((31 * 31 + 31 * 97 + 98) % 100) as u8]);
    assert!([i64::MIN, -1, 0, 1, i64::MAX].map(ascending).is_sorted());
    assert!([i64::MAX, 1, 0].map(newest_first).is_sorted());
}
