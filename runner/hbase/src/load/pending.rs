//! Takes a load from the journal to its end.

use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use cells::TableName;
use engine::{OutputFile, Provenance};
use hfile::ZstdFraming;
use tables::CheckIn;

use super::bulk::{BulkLoad, discard_tokens};
use super::journal::{Hold, PendingLoad};
use super::puts::Puts;
use super::staging::Staging;
use crate::Cluster;
use crate::rpc::retry;

/// How long a job that has done no work yet waits for another's load to end.
pub(super) const BRIEFLY: Duration = Duration::from_secs(5);

/// A load that a failed or killed job left half done.
#[derive(Clone, Debug)]
pub struct Pending {
    pub provenance: Provenance,
    /// The command that began it.
    pub command: String,
}

impl Cluster {
    /// Fails if another process is loading the table, and does not end within seconds.
    pub fn pending(&self, table: &TableName, check_in: CheckIn) -> Result<Option<Pending>> {
        let load = self.unless_void(table, self.recorded_load(table, BRIEFLY, check_in)?)?;
        Ok(load.map(|PendingLoad { provenance, command, .. }| Pending { provenance, command }))
    }

    /// What to tell a job that cannot run because of `pending`.
    pub fn refusal(&self, table: &TableName, pending: &Pending) -> Error {
        anyhow!("{} holds part of an earlier load; {}", self.url(table), self.ways_out(table, &pending.command))
    }

    /// Loads the rest of the pending load from its staged files. None if there is none.
    pub fn finish_load(&self, table: &TableName, check_in: CheckIn) -> Result<Option<Provenance>> {
        if !self.has_journal()? {
            return Ok(None);
        }
        let hold = Hold::take(self, table, BRIEFLY, check_in)?;
        let Some(load) = self.unless_void(table, hold.found.clone())? else { return Ok(None) };
        let staging = self.access().place(&load.staging).and_then(Staging::reopen).with_context(|| {
            format!(
                "cannot finish the load of {0} \
                 (to give it up, run `runner table finish {0} --abandon` and then the job again)",
                self.url(table)
            )
        })?;
        self.complete(table, &load, &staging, &hold, None, check_in)?;
        Ok(Some(load.provenance))
    }

    /// Forgets the pending load, and removes its files. What it loaded stays in the table. None if there is none.
    pub fn abandon_load(&self, table: &TableName, check_in: CheckIn) -> Result<Option<Provenance>> {
        if self.recorded_load(table, BRIEFLY, check_in)?.is_none() {
            return Ok(None);
        }
        let hold = Hold::take(self, table, BRIEFLY, check_in)?;
        hold.record(None)?;
        let Some(load) = hold.found.clone() else { return Ok(None) };
        // Files that are out of our reach are cleared by the next job that stages beside them.
        if let Ok(staging) = self.access().place(&load.staging).and_then(Staging::reopen) {
            discard_tokens(self, self.descriptor(table)?.map(|_| table), &staging.folder);
            staging.set_pending(false);
        }
        Ok(Some(load.provenance))
    }

    /// Loads what `staging` holds of a recorded load, and clears the record. `fresh` lists it at the first try.
    pub(super) fn complete(
        &self,
        table: &TableName,
        load: &PendingLoad,
        staging: &Staging,
        hold: &Hold,
        fresh: Option<Vec<OutputFile>>,
        check_in: CheckIn,
    ) -> Result<()> {
        let mut may_have_loaded = fresh.is_none();
        let outcome = self.existing(table).and_then(|descriptor| {
            if load.by_puts {
                let puts = Puts { cluster: self, table, staging, hold, may_have_loaded: may_have_loaded.into() };
                let outcome = puts.run(fresh.map_or_else(|| staging.list(), Ok)?, check_in);
                may_have_loaded = puts.may_have_loaded.into_inner();
                return outcome;
            }
            let zstd_framing = if load.frames_zstd { ZstdFraming::Blocks } else { ZstdFraming::Bare };
            let options = hfile::Options { zstd_framing, ..hfile::Options::new(load.provenance.timestamp) };
            let mut bulk =
                BulkLoad { cluster: self, table, descriptor: &descriptor, options, staging, hold, may_have_loaded };
            let outcome = bulk.run(fresh, check_in);
            may_have_loaded = bulk.may_have_loaded;
            outcome
        });
        let stopped =
            || format!("the load of {} stopped part way; {}", self.url(table), self.ways_out(table, &load.command));
        if may_have_loaded && let Err(error) = outcome {
            return Err(anyhow!("{error:#}\n{}", stopped()));
        }
        hold.record(None).map_err(|error| anyhow!("{error:#}\n{}", stopped()))?;
        discard_tokens(self, Some(table), &staging.folder);
        staging.set_pending(false);
        outcome.with_context(|| format!("nothing was loaded into {}", self.url(table)))
    }

    /// What tells this table from a later one of the same name: when it was enabled, and its regions' ids.
    pub(super) fn birthmarks(&self, table: &TableName) -> Result<(i64, Vec<u64>)> {
        Ok((retry(|| self.enabled_since(table))?, self.regions(table)?.iter().map(|region| region.id).collect()))
    }

    /// A load is void once its table has been dropped or truncated: finishing it would load only a part.
    pub(super) fn unless_void(&self, table: &TableName, load: Option<PendingLoad>) -> Result<Option<PendingLoad>> {
        let Some(load) = load else { return Ok(None) };
        if self.descriptor(table)?.is_none() {
            return Ok(None);
        }
        let (enabled_since, regions) = self.birthmarks(table)?;
        Ok((enabled_since == load.enabled_since || regions.iter().any(|&id| id <= load.newest_region)).then_some(load))
    }

    fn ways_out(&self, table: &TableName, command: &str) -> String {
        format!(
            "finish it by running its command again:\n  {command}\n\
             or, without its input:\n  runner table finish {}\n\
             Add --abandon to that to give it up, and keep only the part that is loaded",
            self.url(table)
        )
    }
}
