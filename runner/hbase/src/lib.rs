//! A live HBase cluster and its snapshots.
