//! A load into a cluster that was cut short must be finished before its table takes any other.

use anyhow::Result;
use engine::{Lender, Outcome, Provenance, Stage};

use crate::{Environment, Finished};

/// Finishes the table's pending load if `job` is the one that began it. None if there is none.
pub(crate) fn finish(
    url: &str,
    job: &Provenance,
    fingerprint: &dyn Fn() -> Result<Option<String>>,
    environment: &Environment,
    lender: &dyn Lender,
) -> Result<Option<Finished>> {
    let check_in = || lender.check_in(0, 0);
    let (cluster, table) = environment.cluster(url)?;
    let Some(pending) = cluster.pending(&table, &check_in)? else { return Ok(None) };
    let first = &pending.provenance;
    // A file's name says nothing: tonight's bill.txt is not last night's.
    let has_same_input = || match first.fingerprint {
        Some(_) => anyhow::Ok(fingerprint()? == first.fingerprint),
        None => Ok(first.inputs == job.inputs),
    };
    // Its columns are to an import what its code is to a plugin.
    let is_same_program = (&first.job, &first.plugin_hash) == (&job.job, &job.plugin_hash)
        && (job.plugin_hash.is_some() || first.parameters == job.parameters);
    if !is_same_program || !has_same_input()? {
        return Err(cluster.refusal(&table, &pending));
    }
    lender.begin(Stage::Commit, None);
    cluster.finish_load(&table, &check_in)?;
    let note = "finished the load that an earlier run began, with that run's parameters and timestamp";
    let outcome = Outcome { provenance: pending.provenance, ..Outcome::default() };
    Ok(Some(Finished { outcome, rejects: None, notes: vec![note.to_owned()] }))
}
