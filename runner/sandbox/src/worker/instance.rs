//! Makes one call of a plugin in a fresh instance.

use anyhow::{Context, Result};
use engine::{Level, Phase};
use wasmtime::Store;
use wasmtime::component::{Component, Linker, ResourceTable};
use wasmtime_wasi::WasiCtx;

use super::imports::Refused;
use super::limiter::Limiter;
use super::link::Link;
use super::prints::Prints;
use super::wasi::{Clock, Random};
use super::world::{Job, PluginPre};
use super::{imports, plain, trap, wasi, world};
use crate::protocol::{MESSAGE_BYTES, Order, Outcome, cut};

/// The most streams and other WASI resources that an instance may hold.
const HANDLES: usize = 1000;

/// All that the imports of one instance work on.
pub struct State {
    pub link: Link,
    /// From `explain-trap`.
    pub explanation: Option<String>,
    pub stderr: Prints,
    pub clock: Clock,
    pub random: Random,
    pub wasi: WasiCtx,
    pub resources: ResourceTable,
    limiter: Limiter,
}

/// A component that is linked and fits the WIT.
pub struct Program(PluginPre<State>);

impl Program {
    pub fn new(component: &Component) -> Result<Self> {
        world::check_fit(component)?;
        let mut linker = Linker::new(component.engine());
        imports::add_to_linker(&mut linker).and_then(|()| wasi::add_to_linker(&mut linker)).map_err(plain)?;
        let linked = linker.instantiate_pre(component).and_then(PluginPre::new).map_err(plain);
        Ok(Self(linked.context("it does not match this runner's WIT; rebuild it on the SDK that `runner new` writes")?))
    }

    pub fn call(&self, order: Order, link: &Link) -> Outcome {
        let (stdout, stderr) = (Prints::new(link, Level::Info), Prints::new(link, Level::Warning));
        let started = order.task.as_ref().map_or(0, |(_, job)| job.started);
        let mut state = State {
            link: link.clone(),
            explanation: None,
            stderr: stderr.clone(),
            clock: Clock::new(started),
            random: Random::new(started),
            wasi: wasi::context(&stdout, &stderr),
            resources: ResourceTable::new(),
            limiter: Limiter::new(order.memory),
        };
        state.resources.set_max_capacity(HANDLES);
        let mut store = Store::new(self.0.engine(), state);
        store.limiter(|state| &mut state.limiter);
        store.set_max_component_handles(HANDLES);

        let result = self.instantiate_and_call(&mut store, order);
        if let Err(error) = stdout.end_line().and_then(|()| stderr.end_line()) {
            return Outcome::Failed(format!("{error:#}"));
        }
        result.unwrap_or_else(|error| match error.downcast_ref::<Refused>() {
            Some(refused) => Outcome::Failed(refused.to_string()),
            None => Outcome::Crashed(trap::fault(&error, store.into_data().explanation, &stderr.tail())),
        })
    }

    fn instantiate_and_call(&self, store: &mut Store<State>, order: Order) -> wasmtime::Result<Outcome> {
        let plugin = self.0.instantiate(&mut *store)?;
        let Some((phase, job)) = order.task else {
            return Ok(Outcome::Described(Box::new(plugin.call_describe(store)?.into())));
        };
        let job = Job::new(job, order.memory);
        let result = match phase {
            Phase::Map => plugin.call_map(store, &job),
            Phase::Combine => plugin.call_combine(store, &job),
            Phase::Reduce => plugin.call_reduce(store, &job),
        };
        Ok(result?.map_or_else(|message| Outcome::Failed(cut(&message, MESSAGE_BYTES)), |()| Outcome::Succeeded))
    }
}
