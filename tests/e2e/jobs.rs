//! What every job does, whatever its plugin: options, failures, reports, dry runs, printing and memory.

mod command_line;
mod dry_run;
mod memory;
mod printing;
mod results;

use crate::support::{DATE, Outcome, TIMESTAMP, Workspace, plugin};

/// A bill line for each number, all at this cost.
fn bills(numbers: impl IntoIterator<Item = u64>, cost: &str) -> String {
    let line = |number| {
        format!(
            "{number},135{number:08},2014-02-06,03:12:30,{},被叫,18023318475,成都,本地,{cost},,0.00,无\n",
            number % 3600
        )
    };
    numbers.into_iter().map(line).collect()
}

fn run_bill(workspace: &Workspace, options: &[&str]) -> Outcome {
    let (bill, date) = (plugin("bill"), format!("date={DATE}"));
    workspace.runner(&[&["run", &bill, "--param", &date, "--timestamp", TIMESTAMP], options].concat())
}
