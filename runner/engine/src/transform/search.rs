//! Finds the records that crash a plugin, by halving the batch in which it crashed. Output is thrown away.

use std::rc::Rc;

use anyhow::Result;
use cells::Batch;

use super::{Assignment, Excluded, Feed};
use crate::{Fault, Level, PairBatch, Position, Records, Task};

/// Searches the rest of the split too, so that one more attempt is enough. Says whether it found any.
pub(super) fn exclude_crashing_records(task: Assignment, from: Position, excluded: &mut Excluded) -> Result<bool> {
    let plan = task.ticket.stage.context.plan;
    let mut search = Search { task, feed: task.feed(excluded)?, pulls: 0 };
    search.feed.search_from = Some(from);
    let mut found = 0;
    while found <= task.allowance() {
        (search.pulls, search.feed.in_hand) = (0, None);
        let Err(error) = plan.plugin.run(task.phase, &plan.job, &mut search) else { break };
        let fault = error.downcast::<Fault>()?;
        let feed = &mut search.feed;
        let Some(stretch) = feed.in_hand.take().filter(|_| fault.repeatable) else { break };
        if stretch.len() > 1 {
            let middle = stretch.start + stretch.len() / 2;
            feed.queue.push_front(middle..stretch.end);
            feed.queue.push_front(stretch.start..middle);
        } else if search.pulls == 1 || feed.spans_batches(stretch.start) {
            feed.excluded.extend([feed.exclusion(stretch.start, fault.to_string())]);
            found += 1;
        } else {
            // It is to blame only if it also crashes an instance that has seen nothing else.
            feed.queue.push_front(stretch);
        }
    }
    Ok(found > 0)
}

struct Search<'a> {
    task: Assignment<'a>,
    feed: Feed<'a>,
    /// By the present instance.
    pulls: usize,
}

impl Task for Search<'_> {
    fn pull(&mut self) -> Result<Option<Rc<Records>>> {
        self.pulls += 1;
        while self.feed.queue.is_empty() && self.feed.refill()? {
            self.feed.passed.rejects.clear();
            self.check_in()?;
        }
        Ok(self.feed.hand_out())
    }

    fn push_cells(&mut self, _: &Batch, _: &[u32]) -> Result<()> {
        self.check_in()
    }

    fn push_pairs(&mut self, _: &PairBatch, _: &[u32]) -> Result<()> {
        self.check_in()
    }

    fn push_lines(&mut self, _: &[u8], _: u32, _: u32) -> Result<()> {
        self.check_in()
    }

    fn reject(&mut self, _: u32, _: &str) -> Result<()> {
        Ok(())
    }

    fn count(&mut self, _: &str, _: i64) -> Result<()> {
        Ok(())
    }

    fn log(&mut self, _: Level, _: &str) {}

    fn side_input(&self, name: &str) -> Option<&[u8]> {
        self.task.side_input(name)
    }

    fn check_in(&mut self) -> Result<()> {
        self.task.ticket.check_in(0, 0)
    }
}
