//! `servers` needs the HDFS and the S3 server that `scripts/test` starts.

mod servers;
mod settings;

use anyhow::Result;

use crate::Access;

fn access(variables: &[(&str, &str)]) -> Access {
    Access::new("/home/me".into(), variables.iter().map(|&(name, value)| (name.into(), value.into())).collect())
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, words: &str) {
    let message = format!("{:#}", outcome.err().expect("it succeeded"));
    assert!(message.contains(words), "{message}");
}
