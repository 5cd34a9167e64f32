//! `--dry-run`: the real job on a sample of its input, into a sink that writes nothing.

mod gauge;
mod sample;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use cells::short::common_prefix;
use cells::{Escaped, Schema};
use engine::{Lender, Outcome, Plan, Reject, Resources, Source, Target};

use self::gauge::Gauge;
use self::sample::Sample;

const SAMPLING_TIME: Duration = Duration::from_millis(700);
const MOST_REJECTS: usize = 5;
const MOST_SHARES: usize = 12;

pub struct Preview {
    /// Of the sample.
    pub outcome: Outcome,
    /// How many times larger the input is than the sample, where that is known.
    pub scale: Option<f64>,
    /// Whether the sample is spread over all of the input, or only over its start.
    pub spans_input: bool,
    /// The first cells or lines.
    pub examples: Vec<String>,
    /// The first ones.
    pub rejects: Vec<Reject>,
    /// The fullest regions, or else starts of keys, each with its rows.
    pub spread: Vec<(String, usize)>,
    pub notes: Vec<String>,
}

pub(crate) fn preview(plan: Plan, resources: &Resources, lender: &dyn Lender) -> Result<Preview> {
    let patience = SAMPLING_TIME / plan.sources.len() as u32;
    let samples = plan.sources.iter().map(|(_, source)| Sample::take(*source, patience)).collect::<Result<Vec<_>>>()?;
    let whole = |(&(_, source), sample): (&(u32, &dyn Source), &Sample)| {
        if sample.has_reached_end { Some(sample.reached) } else { source.size() }
    };
    let input_size: Option<u64> = plan.sources.iter().zip(&samples).map(whole).sum();

    let gauge =
        Gauge::new(if let Target::Cells(sink) = plan.target { sink.schema().clone() } else { Schema::default() });
    let rejects = Mutex::new(Vec::new());
    let keep_rejects = |all: &mut dyn Iterator<Item = Result<Reject>>| {
        *rejects.lock().unwrap_or_else(PoisonError::into_inner) = all.take(MOST_REJECTS).collect::<Result<_>>()?;
        Ok(())
    };
    let plan = Plan {
        sources: plan
            .sources
            .iter()
            .zip(&samples)
            .map(|(&(input, _), sample)| (input, sample as &dyn Source))
            .collect(),
        target: if matches!(plan.target, Target::Cells(_)) { Target::Cells(&gauge) } else { Target::Lines(&gauge) },
        max_rejects: u64::MAX,
        save_rejects: Some(&keep_rejects),
        ..plan
    };
    let outcome = engine::run(&plan, resources, lender)?;

    let read: u64 = samples.iter().map(|sample| sample.read.load(Relaxed)).sum();
    let seen = gauge.committed.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(Preview {
        outcome,
        scale: input_size.map(|size| size.max(1) as f64 / read.max(1) as f64),
        spans_input: samples.iter().all(|sample| sample.has_reached_end),
        examples: seen.examples,
        rejects: rejects.into_inner().unwrap_or_else(PoisonError::into_inner),
        spread: spread(&seen.keys, &gauge.schema),
        notes: Vec::new(),
    })
}

/// `keys` ascend. Without regions, they are grouped by the first byte in which they differ.
fn spread(keys: &[Vec<u8>], schema: &Schema) -> Vec<(String, usize)> {
    let (Some(first), Some(last)) = (keys.first(), keys.last()) else { return Vec::new() };
    let telling = 1 + common_prefix(first, last);
    let name = |key: &[u8]| match schema.region(key) {
        _ if schema.splits.is_empty() => format!("keys that start with {}", Escaped(&key[..telling.min(key.len())])),
        0 => format!("the region before {:.60}", Escaped(&schema.splits[0])),
        region => format!("the region from {:.60}", Escaped(&schema.splits[region - 1])),
    };
    let names: Vec<_> = keys.iter().map(|key| name(key)).collect();
    let mut shares: Vec<_> = names.chunk_by(String::eq).map(|equal| (equal[0].clone(), equal.len())).collect();
    shares.sort_by_key(|&(_, rows)| std::cmp::Reverse(rows));
    shares.truncate(MOST_SHARES);
    shares
}
