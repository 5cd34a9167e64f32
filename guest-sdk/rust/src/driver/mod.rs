//! Runs one task of a plugin: the same code inside a component and in a native test.

mod map;
mod progress;

pub(crate) use progress::{Emitter, Progress};

use crate::batches::HELD_BYTES;
use crate::bytes::Window;
use crate::output::PendingOutput;
use crate::shuffle::{PairWriter, PendingPairs};
use crate::{Description, Group, Job, Map, MapReduce, Record, Result, Row, Value, fail, manifest, report};
use map::{MapTask, Mapper};

#[derive(Clone, Copy)]
pub enum Phase {
    Map,
    Combine,
    Reduce,
}

/// Any type that implements [`Map`] or [`MapReduce`]. `Kind` says which, and is always inferred.
pub trait Plugin<Kind>: Sized {
    #[doc(hidden)]
    fn manifest() -> manifest::Description;

    #[doc(hidden)]
    fn run(phase: Phase, job: &Job) -> Result;

    /// Starts a unit test of the plugin.
    #[cfg(not(target_arch = "wasm32"))]
    fn test() -> crate::testing::Test {
        crate::testing::Test::new(Self::manifest(), run_task::<Self, Kind>)
    }
}

pub(crate) fn run_task<P: Plugin<Kind>, Kind>(phase: Phase, job: &Job) -> std::result::Result<(), String> {
    let outcome = P::run(phase, job);
    report::push_counters();
    outcome.map_err(|error| error.message().to_owned())
}

pub enum WithoutShuffle {}

impl<P: Map> Plugin<WithoutShuffle> for P {
    fn manifest() -> manifest::Description {
        P::describe().manifest
    }

    fn run(phase: Phase, job: &Job) -> Result {
        let Phase::Map = phase else { fail!("the plugin only maps") };
        let progress = Progress::default();
        let mut mapper = (P::default(), PendingOutput::new(&progress));
        mapper.0.setup(job)?;
        MapTask::run(&mut mapper, &P::describe(), job, &progress)?;
        progress.finish(&mut mapper.1, |pending| mapper.0.finish(&mut pending.output(Window::default())))
    }
}

impl<P: Map> Mapper for (P, PendingOutput) {
    fn emitter(&mut self) -> &mut impl Emitter {
        &mut self.1
    }

    #[inline(always)]
    fn map(&mut self, record: &Record, input: Window) -> Result {
        self.0.map(record, &mut self.1.output(input))
    }

    #[inline(always)]
    fn map_row(&mut self, row: &Row, input: Window) -> Result {
        self.0.map_row(row, &mut self.1.output(input))
    }
}

pub enum WithShuffle {}

impl<P: MapReduce> Plugin<WithShuffle> for P {
    fn manifest() -> manifest::Description {
        let Description { manifest, .. } = P::describe();
        manifest::Description { combines: P::COMBINE.is_some(), reduces: true, ..manifest }
    }

    fn run(phase: Phase, job: &Job) -> Result {
        let progress = Progress::default();
        match phase {
            Phase::Map => map_to_pairs::<P>(job, &progress),
            Phase::Combine => combine::<P>(&progress),
            Phase::Reduce => reduce::<P>(job, &progress),
        }
    }
}

impl<P: MapReduce> Mapper for (P, PendingPairs<P>) {
    fn emitter(&mut self) -> &mut impl Emitter {
        &mut self.1
    }

    #[inline(always)]
    fn map(&mut self, record: &Record, input: Window) -> Result {
        self.0.map(record, &mut self.1.pairs(input))
    }

    #[inline(always)]
    fn map_row(&mut self, row: &Row, input: Window) -> Result {
        self.0.map_row(row, &mut self.1.pairs(input))
    }
}

fn map_to_pairs<P: MapReduce>(job: &Job, progress: &Progress) -> Result {
    let mut mapper = (P::default(), PendingPairs::new(progress, job.memory));
    mapper.0.setup(job)?;
    MapTask::run(&mut mapper, &P::describe(), job, progress)?;
    progress.finish(&mut mapper.1, |pending| mapper.0.finish_map(&mut pending.pairs(Window::default())))?;
    mapper.1.finish();
    Ok(())
}

fn combine<P: MapReduce>(progress: &Progress) -> Result {
    let Some(combine) = P::COMBINE else { fail!("the plugin does not combine") };
    Group::<P::Value>::for_each_of_task(progress, &mut PairWriter::new(progress), |key, values, writer| {
        while let Some(mut total) = values.next() {
            // A value that grows, such as a list, is cut into several before it outgrows a batch.
            while total.heap_bytes() < HELD_BYTES
                && let Some(value) = values.next()
            {
                combine(&mut total, value);
            }
            writer.emit_combined(key, &total, Window::default());
        }
        Ok(())
    })
}

fn reduce<P: MapReduce>(job: &Job, progress: &Progress) -> Result {
    let (mut plugin, mut pending) = (P::default(), PendingOutput::new(progress));
    plugin.setup(job)?;
    Group::for_each_of_task(progress, &mut pending, |key, values, pending| {
        plugin.reduce(key, values, &mut pending.output(Window::default()))
    })?;
    progress.finish(&mut pending, |pending| plugin.finish_reduce(&mut pending.output(Window::default())))
}
