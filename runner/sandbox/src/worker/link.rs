//! A worker's end of the conversation. Reports wait in shared memory for the next pull, so a batch costs one round trip.

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use cells::limits::BATCH_BYTES;
use engine::Level;

use crate::protocol::{LINE_BYTES, Order, Outcome, Report, TICK, cut};
use crate::shared::{Shared, USUAL_BYTES, too_large};

/// This many lines of a call's log do not wait, or those that lead up to an endless loop would never be seen.
const PROMPT_LINES: usize = 100;

/// There is one thread, but WASI's streams need a handle of their own that can be sent.
#[derive(Clone)]
pub struct Link(Arc<Mutex<Channel>>);

impl Link {
    pub fn new(shared: Shared, from_host: PipeReader, to_host: PipeWriter) -> Self {
        let turn_started = Instant::now();
        Self(Arc::new(Mutex::new(Channel { shared, from_host, to_host, turn_started, in_task: false, logged: 0 })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Channel> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Channel {
    shared: Shared,
    from_host: PipeReader,
    to_host: PipeWriter,
    turn_started: Instant,
    in_task: bool,
    logged: usize,
}

impl Channel {
    /// Waits for the host's next order.
    pub fn start_call(&mut self) -> Result<Order> {
        self.await_turn()?;
        let order: Order = self.shared.read_head()?;
        self.shared.start_writing();
        (self.in_task, self.logged) = (order.task.is_some(), 0);
        Ok(order)
    }

    pub fn finish(&mut self, outcome: Outcome) -> Result<()> {
        self.shared.write_head(&Report::Done(outcome))?;
        self.pass_turn()
    }

    /// Queues a report that needs no answer.
    pub fn tell(&mut self, report: &Report, lists: &[&[u8]]) -> Result<()> {
        self.check_in_task()?;
        let size: usize = lists.iter().map(|list| list.len()).sum();
        ensure!(size <= BATCH_BYTES, too_large());
        if self.shared.written() + size > USUAL_BYTES {
            self.pause()?;
        }
        self.shared.write_head(report)?;
        lists.iter().try_for_each(|list| self.shared.write_list(list))?;
        // The host must hear of slow progress before its timeout.
        if self.turn_started.elapsed() > TICK { self.pause() } else { Ok(()) }
    }

    /// What `describe` logs is dropped, since there is no job yet.
    pub fn log(&mut self, level: Level, message: &str) -> Result<()> {
        if !self.in_task {
            return Ok(());
        }
        self.tell(&Report::Log { level, message: cut(message, LINE_BYTES) }, &[])?;
        self.logged += 1;
        if self.logged <= PROMPT_LINES { self.pause() } else { Ok(()) }
    }

    /// Sends `question` after all that is queued, and reads the host's answer.
    pub fn ask<T>(&mut self, question: &Report, read: impl FnOnce(&mut Shared) -> Result<T>) -> Result<T> {
        self.check_in_task()?;
        self.shared.write_head(question)?;
        self.pass_turn()?;
        self.await_turn()?;
        let answer = read(&mut self.shared);
        self.shared.start_writing();
        answer
    }

    fn pause(&mut self) -> Result<()> {
        if self.shared.written() == 0 { Ok(()) } else { self.ask(&Report::Pause, |_| Ok(())) }
    }

    fn check_in_task(&self) -> Result<()> {
        ensure!(self.in_task, "only map, combine and reduce may use the task interface");
        Ok(())
    }

    fn pass_turn(&mut self) -> Result<()> {
        self.to_host.write_all(&(self.shared.written() as u32).to_ne_bytes()).context("the host has gone")
    }

    fn await_turn(&mut self) -> Result<()> {
        let mut length = [0; 4];
        self.from_host.read_exact(&mut length).context("the host has gone")?;
        self.turn_started = Instant::now();
        self.shared.start_reading(u32::from_ne_bytes(length) as usize)
    }
}
