//! Batches that break the WIT's rules.

use crate::runner::plugin::batches::{CellBatch, PairBatch};
use crate::runner::plugin::task;

/// Two rows of a cell each.
fn sound_cells() -> CellBatch {
    CellBatch {
        names: b"aq".to_vec(),
        name_ends: vec![1, 2],
        bytes: b"k1v1k2v2".to_vec(),
        key_lengths: vec![2, 2],
        cell_counts: vec![1, 1],
        columns: vec![0, 0],
        value_lengths: vec![2, 2],
        timestamps: vec![5, 5],
        kinds: vec![4, 4],
        ttls: vec![0, 0],
    }
}

/// Two keys of a value each.
fn sound_pairs() -> PairBatch {
    PairBatch {
        bytes: b"k1ov1k2ov2".to_vec(),
        key_lengths: vec![2, 2],
        value_counts: vec![1, 1],
        order_lengths: vec![1, 1],
        value_lengths: vec![2, 2],
    }
}

pub fn push_damaged(damage: &str) {
    let (mut cells, mut records) = (sound_cells(), vec![0, 0]);
    match damage {
        "none" => {}
        "lengths" => cells.value_lengths[0] = u32::MAX,
        "column" => cells.columns[1] = 7,
        "kind" => cells.kinds[0] = 5,
        "family" => cells.names[0] = b'z',
        "record" => records[1] = 1_000_000,
        "records" => records.clear(),
        "pairs" => return task::push_pairs(&sound_pairs(), &records),
        "lines" => return task::push_lines(b"text\n", 0, 0),
        other => panic!("no damage is called {other}"),
    }
    task::push_cells(&cells, &records);
}

/// Pushes a batch of the form that `variant` names, sound but for a few random changes.
pub fn push_random(seed: u64, variant: &str) {
    let mut random = Random(seed);
    let (mut cells, mut pairs, mut text, mut records) = (sound_cells(), sound_pairs(), b"a\nb\n".to_vec(), vec![0, 0]);
    for _ in 0..=random.below(2) {
        match (variant, random.below(12)) {
            (_, 0) => random.change(&mut records),
            ("lines", 1..6) => random.change(&mut records),
            ("lines", _) => random.change(&mut text),
            ("pairs", 1..3) => random.change(&mut pairs.bytes),
            ("pairs", 3..5) => random.change(&mut pairs.key_lengths),
            ("pairs", 5..7) => random.change(&mut pairs.value_counts),
            ("pairs", 7..9) => random.change(&mut pairs.order_lengths),
            ("pairs", 9..11) => random.change(&mut pairs.value_lengths),
            // Changes that keep the totals get past the first checks.
            ("pairs", _) => random.shift([&mut pairs.key_lengths, &mut pairs.value_counts, &mut pairs.value_lengths]),
            (_, 1) => random.change(&mut cells.names),
            (_, 2) => random.change(&mut cells.name_ends),
            (_, 3) => random.change(&mut cells.bytes),
            (_, 4) => random.change(&mut cells.key_lengths),
            (_, 5) => random.change(&mut cells.cell_counts),
            (_, 6) => random.change(&mut cells.columns),
            (_, 7) => random.change(&mut cells.value_lengths),
            (_, 8) => random.change(&mut cells.timestamps),
            (_, 9) => random.change(&mut cells.kinds),
            (_, 10) => random.change(&mut cells.ttls),
            _ => random.shift([&mut cells.key_lengths, &mut cells.cell_counts, &mut cells.value_lengths]),
        }
    }
    match variant {
        "lines" => task::push_lines(&text, *records.first().unwrap_or(&0), *records.last().unwrap_or(&0)),
        "pairs" => task::push_pairs(&pairs, &records),
        _ => task::push_cells(&cells, &records),
    }
    if random.below(4) == 0 {
        task::reject(random.edge(), "at random");
    }
}

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = (self.0 ^ (self.0 >> 29)).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (self.0 >> 33) as usize % limit
    }

    /// A number at which checks go wrong.
    fn edge<T: TryFrom<i64>>(&mut self) -> T {
        const EDGES: [i64; 13] = [0, 1, 2, 8, 10, 12, 14, 255, 1 << 31, u32::MAX as i64, -1, i64::MIN, i64::MAX];
        std::iter::repeat_with(|| EDGES[self.below(EDGES.len())]).find_map(|edge| edge.try_into().ok()).unwrap()
    }

    fn change<T: TryFrom<i64>>(&mut self, list: &mut Vec<T>) {
        match self.below(6) {
            0 => list.clear(),
            1 => drop(list.pop()),
            choice if choice == 2 || list.is_empty() => list.push(self.edge()),
            _ => {
                let place = self.below(list.len());
                list[place] = self.edge();
            }
        }
    }

    /// Gives the second entry of one of the lists all that the first had.
    fn shift(&mut self, lists: [&mut Vec<u32>; 3]) {
        if let [first, second] = &mut lists[self.below(3)][..] {
            *second = second.wrapping_add(std::mem::take(first));
        }
    }
}
