//! End-to-end tests: they drive the release binary, real components and real servers. `scripts/test` sets those up.

mod import;
mod remote;
mod sandbox;
mod support;
mod text_input;
