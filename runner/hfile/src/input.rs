//! Takes numbers and bytes off the front of untrusted data. `None` means that the data is malformed.

pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    #[inline(always)]
    pub fn bytes(&mut self, size: usize) -> Option<&'a [u8]> {
        let taken;
        (taken, self.0) = self.0.split_at_checked(size)?;
        Some(taken)
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let taken;
        (taken, self.0) = self.0.split_first_chunk()?;
        Some(*taken)
    }

    #[inline(always)]
    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline(always)]
    pub fn u16(&mut self) -> Option<usize> {
        self.array().map(|bytes| u16::from_be_bytes(bytes).into())
    }

    #[inline(always)]
    pub fn u32(&mut self) -> Option<usize> {
        self.array().map(|bytes| u32::from_be_bytes(bytes) as usize)
    }

    #[inline(always)]
    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }

    #[inline(always)]
    pub fn i64(&mut self) -> Option<i64> {
        self.array().map(i64::from_be_bytes)
    }

    /// Shifts `size` big-endian bytes into `high`.
    #[inline(always)]
    pub fn number_after(&mut self, high: u64, size: usize) -> Option<u64> {
        Some(self.bytes(size)?.iter().fold(high, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Protobuf's base-128 number, of at most five bytes.
    #[inline(always)]
    pub fn varint(&mut self) -> Option<usize> {
        let mut byte = self.u8()?;
        let mut number = usize::from(byte);
        let mut shift = 0;
        while byte >= 0x80 {
            shift += 7;
            byte = self.u8().filter(|_| shift < 32)?;
            number = number & !(1 << shift) | usize::from(byte) << shift;
        }
        Some(number)
    }

    /// Hadoop's variable-length number: itself if below 128, else `0x90` less a count, and that many bytes.
    /// HBase stores no negative one.
    #[inline(always)]
    pub fn vlong(&mut self) -> Option<u64> {
        match self.u8()? {
            small @ ..0x80 => Some(small.into()),
            marker @ 0x88..0x90 => self.number_after(0, usize::from(0x90 - marker)),
            _ => None,
        }
    }

    /// Bytes that follow their length as a [`Self::vlong`].
    pub fn sized_bytes(&mut self) -> Option<&'a [u8]> {
        let size = self.vlong()?;
        self.bytes(size.try_into().ok()?)
    }
}

/// The inverse of [`Input::sized_bytes`].
pub fn push_sized_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    let length = bytes.len() as u64;
    let size = significant_bytes(length);
    if length >= 0x80 {
        out.push(0x90 - size as u8);
    }
    out.extend_from_slice(&length.to_be_bytes()[8 - size..]);
    out.extend_from_slice(bytes);
}

/// How many bytes a number needs: at least one.
#[inline(always)]
pub fn significant_bytes(number: u64) -> usize {
    8 - (number | 1).leading_zeros() as usize / 8
}
