//! A job whose input is a repaired rejects file: it completes the job that wrote that file, and must not spoil it.

use anyhow::Result;
use engine::Description;
use tables::Replace;
use text::FirstRun;

use crate::inputs::Routes;
use crate::{Location, Request, usage};

/// The job that the request completes, if any. `first_runs` has an entry for each of the `routes`.
pub(crate) fn first_run<'a>(
    first_runs: &'a [Option<FirstRun>],
    routes: &Routes,
    plugin: &Description,
    request: &Request,
    output: &Location,
) -> Result<Option<&'a FirstRun>> {
    let Some(first) = first_runs.iter().flatten().next() else { return Ok(None) };
    if first_runs.iter().flatten().any(|other| other != first) {
        return Err(usage!(
            "these rejects come from jobs with different parameters or timestamps; run each on its own"
        ));
    }
    check_repeats(first, plugin, request)?;

    let inputs = || routes.iter().map(|&(input, _)| input).zip(first_runs);
    let has_other_source = |input| inputs().any(|(other, run)| other == input && run.is_none());
    let mut repaired = inputs().filter_map(|(input, run)| run.as_ref().map(|_| input));
    if plugin.reduces {
        if matches!(output, Location::Table(_) | Location::Live(_)) && !repaired.all(has_other_source) {
            return Err(usage!(
                "{} reduces, so the results of the rejects alone would overwrite those of all records in {output}: \
                 give the first input again beside them, with --max-rejects",
                plugin.name
            ));
        }
    } else if repaired.any(has_other_source) {
        return Err(usage!(
            "rejects run under the parameters and timestamp of the job that wrote them, so the other input would \
             too: run the rejects on their own"
        ));
    } else if request.out.replace != Replace::Nothing {
        return Err(usage!(
            "the input holds an earlier job's rejects, and replacing would remove what that job wrote: leave out \
             --replace and --replace-prefix"
        ));
    }
    Ok(Some(first))
}

/// Repaired records must get the keys that they would have had.
fn check_repeats(first: &FirstRun, plugin: &Description, request: &Request) -> Result<()> {
    if first.job != plugin.name {
        return Err(usage!(
            "the input holds the rejects of {}, so give it to that and not to {}",
            first.job,
            plugin.name
        ));
    }
    let changed = request.parameters.iter().find(|&(name, value)| first.parameters.get(name) != Some(value));
    let had = match changed {
        Some((name, _)) => first.parameters.get(name).map_or(format!("no {name}"), |value| format!("{name}={value}")),
        None if request.timestamp.is_some_and(|timestamp| timestamp != first.timestamp) => {
            format!("--timestamp {}", first.timestamp)
        }
        None => return Ok(()),
    };
    Err(usage!("rejects run under the parameters and timestamp of the job that wrote them, and that job had {had}"))
}

#[cfg(test)]
mod tests {
    use engine::{InputShape, OutputShape};

    use super::*;

    #[test]
    fn rejects_are_not_reduced_into_a_table_without_the_other_records() {
        let plugin = Description::simple("sum", InputShape::Lines, OutputShape::Cells(Default::default()));
        let plugin = Description { reduces: true, ..plugin };
        let rejects = Some(FirstRun { job: "sum".to_owned(), ..FirstRun::default() });
        let is_allowed = |runs: &[Option<FirstRun>], output: &str| {
            let routes = vec![(0, Location::Standard); runs.len()];
            first_run(runs, &routes, &plugin, &Request::default(), &output.parse().unwrap()).is_ok()
        };
        let both = [rejects, None];
        assert!(!is_allowed(&both[..1], "table:t") && !is_allowed(&both[..1], "hbase:///t"));
        assert!(is_allowed(&both, "table:t") && is_allowed(&both[..1], "-"));
    }
}
