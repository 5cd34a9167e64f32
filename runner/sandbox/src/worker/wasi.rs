//! WASI 0.2 with every capability shut, and with clocks and random numbers that are the same on every try of a task.

use std::time::Duration;

use sha2::{Digest, Sha256};
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime::{Result, ensure};
use wasmtime_wasi::p2::bindings::clocks::{monotonic_clock, wall_clock};
use wasmtime_wasi::p2::bindings::random::{insecure, insecure_seed, random};
use wasmtime_wasi::p2::{DynPollable, Pollable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::instance::State;
use super::prints::Prints;

/// Each look at a clock moves it on by this, so that a loop that waits for a time ends.
const STEP_NANOSECONDS: u32 = 1000;

const RANDOM_BYTES: u64 = 1 << 20;

pub fn add_to_linker(linker: &mut Linker<State>) -> Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    // Replaced whole: with only a clock of ours in its context, wasmtime-wasi would still sleep in real time.
    linker.allow_shadowing(true);
    monotonic_clock::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    wall_clock::add_to_linker::<_, HasSelf<_>>(linker, |state| &mut state.clock)?;
    random::add_to_linker::<_, HasSelf<_>>(linker, |state| &mut state.random)?;
    insecure::add_to_linker::<_, HasSelf<_>>(linker, |state| &mut state.random)?;
    insecure_seed::add_to_linker::<_, HasSelf<_>>(linker, |state| &mut state.random)
}

/// It has no folders, environment, arguments or standard input, since none are added.
pub fn context(stdout: &Prints, stderr: &Prints) -> WasiCtx {
    let mut builder = WasiCtx::builder();
    builder.stdout(stdout.clone()).stderr(stderr.clone());
    builder.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false).build()
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.resources }
    }
}

/// Starts at the job's start. A sleep moves it on, and takes no time.
pub struct Clock {
    started: Duration,
    nanoseconds: u64,
}

impl Clock {
    pub fn new(started_milliseconds: i64) -> Self {
        Self { started: Duration::from_millis(started_milliseconds.try_into().unwrap_or(0)), nanoseconds: 0 }
    }

    fn read(&mut self) -> u64 {
        self.nanoseconds = self.nanoseconds.saturating_add(STEP_NANOSECONDS.into());
        self.nanoseconds
    }
}

impl wall_clock::Host for Clock {
    fn now(&mut self) -> Result<wall_clock::Datetime> {
        let now = Duration::from_nanos(self.read()) + self.started;
        Ok(wall_clock::Datetime { seconds: now.as_secs(), nanoseconds: now.subsec_nanos() })
    }

    fn resolution(&mut self) -> Result<wall_clock::Datetime> {
        Ok(wall_clock::Datetime { seconds: 0, nanoseconds: STEP_NANOSECONDS })
    }
}

impl monotonic_clock::Host for State {
    fn now(&mut self) -> Result<u64> {
        Ok(self.clock.read())
    }

    fn resolution(&mut self) -> Result<u64> {
        Ok(STEP_NANOSECONDS.into())
    }

    fn subscribe_instant(&mut self, when: u64) -> Result<Resource<DynPollable>> {
        self.clock.nanoseconds = self.clock.nanoseconds.max(when);
        let timer = self.resources.push(Expired)?;
        wasmtime_wasi::p2::subscribe(&mut self.resources, timer)
    }

    fn subscribe_duration(&mut self, duration: u64) -> Result<Resource<DynPollable>> {
        self.subscribe_instant(self.clock.nanoseconds.saturating_add(duration))
    }
}

struct Expired;

#[wasmtime_wasi::async_trait]
impl Pollable for Expired {
    async fn ready(&mut self) {}
}

/// Not secret: it follows from the job's start and the input so far. The input keeps tasks from drawing the same
/// numbers, which would repeat a UUID.
pub struct Random([u8; 32]);

impl Random {
    pub fn new(seed: i64) -> Self {
        Self(Sha256::digest(seed.to_le_bytes()).into())
    }

    pub fn stir(&mut self, parts: &[&[u8]]) {
        self.0 = parts.iter().fold(Sha256::new_with_prefix(self.0), Digest::chain_update).finalize().into();
    }

    fn number(&mut self) -> u64 {
        self.stir(&[]);
        u64::from_le_bytes(std::array::from_fn(|index| self.0[index]))
    }

    fn bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        ensure!(length <= RANDOM_BYTES, "it asked for more than {RANDOM_BYTES} random bytes at once");
        Ok(std::iter::repeat_with(|| self.number().to_le_bytes()).flatten().take(length as usize).collect())
    }
}

impl random::Host for Random {
    fn get_random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        self.bytes(length)
    }

    fn get_random_u64(&mut self) -> Result<u64> {
        Ok(self.number())
    }
}

impl insecure::Host for Random {
    fn get_insecure_random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        self.bytes(length)
    }

    fn get_insecure_random_u64(&mut self) -> Result<u64> {
        Ok(self.number())
    }
}

impl insecure_seed::Host for Random {
    fn insecure_seed(&mut self) -> Result<(u64, u64)> {
        Ok((self.number(), self.number()))
    }
}
