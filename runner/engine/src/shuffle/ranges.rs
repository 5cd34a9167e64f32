//! Cuts the keys of sorted runs into ranges of about equal size, one for each task.

use cells::{KeyRange, Schema};

use super::Run;

/// Below this, a range is not worth a task and a file of its own.
const SMALLEST_RANGE_BYTES: u64 = 1 << 20;

/// A bulk load takes no more files for one family of one region, and each range may write one.
const MOST_RANGES_IN_A_REGION: usize = 32;

/// Up to `wanted` ranges, each with about how many bytes it holds.
pub(crate) fn cut_ranges(runs: &[Run], wanted: usize, regions: &Schema) -> Vec<(KeyRange, u64)> {
    let total: u64 = runs.iter().map(Run::size).sum();
    let wanted = wanted.min(MOST_RANGES_IN_A_REGION * (regions.splits.len() + 1)) as u64;
    let share = total.div_ceil(wanted.min(total / SMALLEST_RANGE_BYTES).max(1));
    let mut blocks: Vec<_> = runs.iter().flat_map(|run| &run.blocks).collect();
    blocks.sort_unstable_by_key(|block| &block.first_key);

    let (mut cuts, mut sizes, mut passed) = (Vec::<Vec<u8>>::new(), vec![0], 0);
    for block in blocks {
        let key = &*block.first_key;
        let has_room = || {
            let crowding = cuts.iter().rev().nth(MOST_RANGES_IN_A_REGION - 2);
            crowding.is_none_or(|cut| regions.region(cut) != regions.region(key))
        };
        if passed >= share * sizes.len() as u64 && key > cuts.last().map_or(&[][..], Vec::as_slice) && has_room() {
            cuts.push(key.to_vec());
            sizes.push(0);
        }
        passed += block.length as u64;
        sizes[cuts.len()] += block.length as u64;
    }
    KeyRange::between(&cuts).into_iter().zip(sizes).collect()
}
