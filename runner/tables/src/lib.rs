//! The embedded store, and folders of HFiles.
