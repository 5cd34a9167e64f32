//! Turns a job's spec into a plan, and locations into sources and sinks.
