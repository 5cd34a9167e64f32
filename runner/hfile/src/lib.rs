//! HBase's store-file format.
