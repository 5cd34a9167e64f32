//! The WIT's `task` interface: the real host inside a component, and the test harness natively.

#[cfg(target_arch = "wasm32")]
pub mod component;

#[cfg(target_arch = "wasm32")]
pub(crate) use component::{
    bindings::runner::plugin::task::{count, pull, push_cells, push_lines, push_pairs, read_side, reject},
    log,
};

#[cfg(not(target_arch = "wasm32"))]
pub(crate) use crate::testing::host::{count, log, pull, push_cells, push_lines, push_pairs, read_side, reject};

/// The size of the instance's memory, which never shrinks. Natively it counts as nothing.
pub(crate) fn memory_in_use() -> usize {
    #[cfg(target_arch = "wasm32")]
    return std::arch::wasm32::memory_size::<0>().saturating_mul(64 << 10);
    #[cfg(not(target_arch = "wasm32"))]
    0
}

/// Makes a type that implements [`Map`](crate::Map) or [`MapReduce`](crate::MapReduce) the component's plugin.
#[macro_export]
macro_rules! export {
    ($plugin:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            use $crate::component::{Manifest, Phase, bindings, run};

            struct Component;

            impl bindings::Guest for Component {
                fn describe() -> Manifest {
                    $crate::component::describe::<$plugin, _>()
                }

                fn map(job: bindings::Job) -> ::std::result::Result<(), String> {
                    run::<$plugin, _>(Phase::Map, job)
                }

                fn combine(job: bindings::Job) -> ::std::result::Result<(), String> {
                    run::<$plugin, _>(Phase::Combine, job)
                }

                fn reduce(job: bindings::Job) -> ::std::result::Result<(), String> {
                    run::<$plugin, _>(Phase::Reduce, job)
                }
            }

    bindings::export_component!(Component with_types_in bindings);
        };

        // Natively nothing is exported, but the plugin still counts as used.
        #[cfg(not(target_arch = "wasm32"))]
        const _: fn() = || drop(<$plugin as $crate::Plugin<_>>::manifest());
    };
}
