//! The encodings of HBase's `Bytes` class, and the usual ways to spread and order row keys.

use crate::{Buffer, Bytes, OrReject, Result, reject};

/// A type that `Bytes.toBytes` encodes in a fixed number of bytes: Java's `short`, `int`, `long`, `float`, `double`
/// and `boolean`.
pub trait Primitive: Sized {
    type Encoded: Bytes + AsRef<[u8]> + for<'a> TryFrom<&'a [u8]>;

    fn encode(self) -> Self::Encoded;

    fn decode(bytes: Self::Encoded) -> Self;
}

macro_rules! big_endian {
    ($($type:ty),+) => {$(
        impl Primitive for $type {
            type Encoded = [u8; size_of::<$type>()];

            fn encode(self) -> Self::Encoded {
                self.to_be_bytes()
            }

            fn decode(bytes: Self::Encoded) -> Self {
                Self::from_be_bytes(bytes)
            }
        }
    )+};
}
big_endian!(i16, i32, i64, f32, f64);

impl Primitive for bool {
    type Encoded = [u8; 1];

    fn encode(self) -> [u8; 1] {
        [if self { 0xFF } else { 0 }]
    }

    fn decode([byte]: [u8; 1]) -> Self {
        byte != 0
    }
}

/// `Bytes.toBytes`.
pub fn to_bytes<T: Primitive>(value: T) -> T::Encoded {
    value.encode()
}

/// `Bytes.toLong` and its kin. Bytes of any other length reject the record.
pub fn from_bytes<T: Primitive>(bytes: &[u8]) -> Result<T> {
    let Ok(encoded) = bytes.try_into() else {
        let (length, name) = (size_of::<T::Encoded>(), std::any::type_name::<T>());
        reject!("a value of {} bytes is no {name}, which has {length}", bytes.len())
    };
    Ok(T::decode(encoded))
}

/// `Bytes.toBytes(BigDecimal)` of `unscaled` divided by 10 to the power of `scale`.
pub fn decimal_to_bytes(unscaled: i128, scale: i32) -> Vec<u8> {
    let sign_bits = (unscaled ^ unscaled >> 127).leading_zeros() as usize;
    [&scale.to_be_bytes(), &unscaled.to_be_bytes()[(sign_bits - 1) / 8..]].concat()
}

/// `Bytes.toBigDecimal`, as the unscaled number and the scale.
pub fn decimal_from_bytes(bytes: &[u8]) -> Result<(i128, i32)> {
    let parts = bytes.split_first_chunk().filter(|(_, digits)| (1..=16).contains(&digits.len()));
    let (scale, digits) = parts.or_reject(format_args!("a value of {} bytes is no decimal", bytes.len()))?;
    let sign = i128::from(digits[0] as i8 >> 7);
    Ok((digits.iter().fold(sign, |number, &byte| number << 8 | i128::from(byte)), i32::from_be_bytes(*scale)))
}

/// Eight bytes that sort as the numbers do. With [`to_bytes`], negative numbers sort last.
pub fn ascending(number: i64) -> [u8; 8] {
    (number ^ i64::MIN).to_be_bytes()
}

/// `Long.MAX_VALUE - timestamp`, which sorts the newest first.
pub fn newest_first(timestamp: i64) -> [u8; 8] {
    i64::MAX.wrapping_sub(timestamp).to_be_bytes()
}

/// The bucket of a key, to put before it: `Math.abs(Bytes.hashCode(key) % buckets)`. Panics on 0 buckets.
pub fn salt(key: impl AsRef<[u8]>, buckets: u8) -> [u8; 1] {
    let hash = key.as_ref().iter().fold(1i32, |hash, &byte| hash.wrapping_mul(31).wrapping_add((byte as i8).into()));
    [(hash % i32::from(buckets)).unsigned_abs() as u8]
}

/// `text` with its characters in reverse order, which spreads keys that count up.
pub fn reversed(text: &str) -> impl Bytes {
    struct Reversed<'a>(&'a str);

    impl Bytes for Reversed<'_> {
        #[inline]
        fn write_to(&self, buffer: &mut Buffer) {
            if self.0.bytes().all(|byte| byte.is_ascii()) {
                buffer.write_each(self.0.bytes().rev());
            } else {
                self.0.chars().rev().for_each(|character| character.write_to(buffer));
            }
        }
    }
    Reversed(text)
}
