//! How values cross the shuffle.

/// The value of a pair. Numbers, `bool`, `String`, and options, vectors and tuples of values are values. For a struct
/// of your own, encode its fields one after another, and decode them in the same order.
pub trait Value: Default {
    fn encode(&self, out: &mut Vec<u8>);

    /// Takes one value off the front of `bytes`.
    fn decode(bytes: &mut &[u8]) -> Option<Self>;

    /// The memory that it holds beside its own size, so that combining stays within the task's memory.
    fn heap_bytes(&self) -> usize {
        0
    }
}

/// Seven bits a byte, lowest first; the top bit says that more follow.
macro_rules! unsigned {
    ($($type:ty),+) => {$(
        impl Value for $type {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                let mut rest = *self;
                while rest >= 0x80 {
                    out.push(rest as u8 | 0x80);
                    rest >>= 7;
                }
                out.push(rest as u8);
            }

            #[inline]
            fn decode(bytes: &mut &[u8]) -> Option<Self> {
                let mut number = 0;
                for shift in (0..Self::BITS).step_by(7) {
                    let byte = *bytes.split_off_first()?;
                    number |= Self::from(byte & 0x7F) << shift;
                    if byte < 0x80 {
                        return Some(number);
                    }
                }
                None
            }
        }
    )+};
}
unsigned!(u8, u16, u32, u64, u128, usize);

/// Types that cross as an unsigned number.
macro_rules! converted {
    ($($type:ty as $unsigned:ty: $to:expr, $from:expr;)+) => {$(
        impl Value for $type {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                <$unsigned>::encode(&$to(*self), out);
            }

            #[inline]
            fn decode(bytes: &mut &[u8]) -> Option<Self> {
                <$unsigned>::decode(bytes).map($from)
            }
        }
    )+};
}
converted! {
    bool as u8: u8::from, |byte| byte != 0;
    i32 as u32: i32::cast_unsigned, u32::cast_signed;
    i64 as u64: i64::cast_unsigned, u64::cast_signed;
    i128 as u128: i128::cast_unsigned, u128::cast_signed;
    f32 as u32: f32::to_bits, f32::from_bits;
    f64 as u64: f64::to_bits, f64::from_bits;
}

impl Value for () {
    fn encode(&self, _: &mut Vec<u8>) {}

    fn decode(_: &mut &[u8]) -> Option<Self> {
        Some(())
    }
}

impl Value for String {
    fn encode(&self, out: &mut Vec<u8>) {
        self.len().encode(out);
        out.extend_from_slice(self.as_bytes());
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let length = usize::decode(bytes)?;
        Self::from_utf8(bytes.split_off(..length)?.to_vec()).ok()
    }

    fn heap_bytes(&self) -> usize {
        self.capacity()
    }
}

impl<T: Value> Value for Vec<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        self.len().encode(out);
        self.iter().for_each(|item| item.encode(out));
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        (0..usize::decode(bytes)?).map(|_| T::decode(bytes)).collect()
    }

    /// Judges all items by the last, so that a growing vector is not walked at each step.
    fn heap_bytes(&self) -> usize {
        self.capacity() * size_of::<T>() + self.len().saturating_mul(self.last().map_or(0, T::heap_bytes))
    }
}

impl<T: Value> Value for Option<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        self.is_some().encode(out);
        self.iter().for_each(|value| value.encode(out));
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        if bool::decode(bytes)? { T::decode(bytes).map(Some) } else { Some(None) }
    }

    fn heap_bytes(&self) -> usize {
        self.as_ref().map_or(0, T::heap_bytes)
    }
}

macro_rules! tuples {
    ($(($($part:ident $place:tt),+))+) => {$(
        impl<$($part: Value),+> Value for ($($part),+) {
            fn encode(&self, out: &mut Vec<u8>) {
                $(self.$place.encode(out);)+
            }

            fn decode(bytes: &mut &[u8]) -> Option<Self> {
                Some(($($part::decode(bytes)?),+))
            }

            fn heap_bytes(&self) -> usize {
                0 $(+ self.$place.heap_bytes())+
            }
        }
    )+};
}
tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));
