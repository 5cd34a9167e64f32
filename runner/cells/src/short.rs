//! Keys and names are mostly short, and calling `memcmp` for one costs more than comparing it.

/// The first and the last `N` bytes, which are all of them for a length up to twice that.
#[inline(always)]
pub fn ends<const N: usize>(bytes: &[u8]) -> Option<([u8; N], [u8; N])> {
    Some((*bytes.first_chunk()?, *bytes.last_chunk()?))
}

#[inline(always)]
pub fn same(left: &[u8], right: &[u8]) -> bool {
    left.len() == right.len()
        && match left.len() {
            0 => true,
            length @ 1..4 => [0, length / 2, length - 1].into_iter().all(|at| left[at] == right[at]),
            4..8 => ends::<4>(left) == ends::<4>(right),
            8..16 => ends::<8>(left) == ends::<8>(right),
            16..=32 => ends::<16>(left) == ends::<16>(right),
            _ => left == right,
        }
}

/// How many bytes at their start the two have in common.
#[inline(always)]
pub fn common_prefix(left: &[u8], right: &[u8]) -> usize {
    let length = left.len().min(right.len());
    let (left, right) = (&left[..length], &right[..length]);
    let mut at = 0;
    while let (Some(left), Some(right)) = (left[at..].first_chunk(), right[at..].first_chunk()) {
        let difference = u64::from_le_bytes(*left) ^ u64::from_le_bytes(*right);
        if difference != 0 {
            return at + difference.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while at < length && left[at] == right[at] {
        at += 1;
    }
    at
}
