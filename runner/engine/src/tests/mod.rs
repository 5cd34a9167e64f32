//! The engine against trivial models, at every kind of setting, with every task serialised and run twice.

mod groups;
mod rejects;
mod rig;
mod rows;
