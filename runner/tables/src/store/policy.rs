//! Which files are worth merging.
//!
//! Files that overlap form a stack of layers, oldest at the bottom. The top layers are merged with the one below once
//! they are half its size. So a stack is about log3 of its commits deep, and holds at most 1.5 times its bottom layer.
//! A large file that overlaps nothing is never rewritten.

use std::collections::BTreeMap;

use cells::{Family, KeyRange};

use super::version::{TableFile, Version, hull};

/// Neighbours below this size are stacked as if they overlapped, since each file costs a scan some time.
const SMALL_BYTES: u64 = 4 << 20;
/// Up to so many layers are left alone...
const CHEAP_DEPTH: usize = 4;
/// ...while those above the bottom are no larger than this.
const CHEAP_BYTES: u64 = 256 << 10;
/// A stack that can only be merged whole is, at this depth.
const MOST_DEPTH: usize = 12;

/// Files of one family to be rewritten together: within their rows, all from some commit on.
pub(super) struct Merge {
    pub files: Vec<TableFile>,
    /// No older file lies under them.
    pub is_whole: bool,
}

/// One merge for each family.
pub(super) fn everything(version: &Version) -> Vec<Merge> {
    let merge = |family| Merge { files: files_of(version, family).cloned().collect(), is_whole: true };
    version.schema.families.iter().map(merge).filter(|merge| !merge.files.is_empty()).collect()
}

pub(super) fn due(version: &Version, now: i64) -> Vec<Merge> {
    let of_family =
        |family| stacks(version, family).into_iter().filter_map(move |stack| due_in(&stack.files, family, now));
    version.schema.families.iter().flat_map(of_family).collect()
}

fn files_of<'a>(version: &'a Version, family: &'a Family) -> impl Iterator<Item = &'a TableFile> {
    version.files.iter().filter(|file| file.family == family.name)
}

fn bytes(files: &[&TableFile]) -> u64 {
    files.iter().map(|file| file.bytes).sum()
}

struct Stack<'a> {
    rows: KeyRange,
    files: Vec<&'a TableFile>,
    is_small: bool,
}

/// In key order. No two share a row.
fn stacks<'a>(version: &'a Version, family: &'a Family) -> Vec<Stack<'a>> {
    let alone = |file: &'a TableFile| Stack { rows: file.rows.clone(), files: vec![file], is_small: false };
    let mut stacks: Vec<_> = files_of(version, family).map(alone).collect();
    stacks.sort_by(|left, right| left.rows.start.cmp(&right.rows.start));
    join(&mut stacks, |last, next| !last.rows.ends_before(&next.rows.start));
    stacks.iter_mut().for_each(|stack| stack.is_small = bytes(&stack.files) < SMALL_BYTES);
    let region = |stack: &Stack| version.schema.region(&stack.rows.start);
    join(&mut stacks, |last, next| last.is_small && next.is_small && region(last) == region(next));
    stacks
}

fn join(stacks: &mut Vec<Stack>, belong_together: impl Fn(&Stack, &Stack) -> bool) {
    stacks.dedup_by(|next, last| {
        let joins = belong_together(last, next);
        if joins {
            last.rows = hull(&last.rows, &next.rows);
            last.files.append(&mut next.files);
        }
        joins
    });
}

/// Oldest first. A large commit shares the layer of those before it if it overlaps none of them.
fn layers<'a>(files: &[&'a TableFile]) -> Vec<Vec<&'a TableFile>> {
    let mut commits = BTreeMap::<_, Vec<_>>::new();
    files.iter().for_each(|&file| commits.entry(file.arrival).or_default().push(file));
    let mut layers: Vec<Vec<&TableFile>> = Vec::new();
    for commit in commits.into_values() {
        let is_apart = |layer: &[&TableFile]| !layer.iter().any(|old| commit.iter().any(|new| old.overlaps(new)));
        match layers.last_mut() {
            Some(layer) if bytes(layer).min(bytes(&commit)) >= SMALL_BYTES && is_apart(layer) => layer.extend(commit),
            _ => layers.push(commit),
        }
    }
    layers
}

fn due_in(stack: &[&TableFile], family: &Family, now: i64) -> Option<Merge> {
    let layers = layers(stack);
    let merge_from = |bottom: usize| {
        let files = layers[bottom..].iter().flatten().map(|&file| file.clone()).collect();
        Merge { files, is_whole: bottom == 0 }
    };
    let has_expired = |file: &&TableFile| {
        file.contents.newest < family.oldest_unexpired(now) && file.contents.newest_marker.is_none()
    };
    let bottom_has_expired = family.min_versions == 0 && layers[0].iter().all(has_expired);
    if bottom_has_expired || layers.len() > MOST_DEPTH {
        return Some(merge_from(0));
    }
    let above = |layer: usize| layers[layer + 1..].iter().map(|layer| bytes(layer)).sum::<u64>();
    if layers.len() <= CHEAP_DEPTH && above(0) <= CHEAP_BYTES {
        return None;
    }
    // Whether a version is pushed out can hang on when a marker or TTL ended a newer one, and a merge forgets that.
    let can_merge_alone = |bottom: usize| {
        !stack.iter().any(|file| file.contents.has_ttls)
            && !layers[bottom..].iter().flatten().any(|file| file.contents.has_version_markers)
    };
    let is_due =
        |&bottom: &usize| 2 * above(bottom) >= bytes(&layers[bottom]) && (bottom == 0 || can_merge_alone(bottom));
    (0..layers.len() - 1).find(is_due).map(merge_from)
}
