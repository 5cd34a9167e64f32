//! Runs plugins in worker processes.
