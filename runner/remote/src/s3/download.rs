//! Reads one version of an object, over several connections at once and straight into the caller's buffer.

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::{GetOptions, ObjectMeta, ObjectStore};
use storage::{ReadAt, ensure_within};

use super::errors::explain;
use crate::wait;

const PIECE: usize = 2 << 20;
const CONNECTIONS: usize = 8;
const READ_AHEAD: usize = 4 * PIECE;

pub(super) struct Download {
    store: AmazonS3,
    object: ObjectMeta,
    name: String,
}

impl Download {
    pub fn new(store: AmazonS3, object: ObjectMeta, name: String) -> Self {
        Self { store, object, name }
    }

    async fn fill(&self, offset: u64, mut buffer: &mut [u8]) -> Result<()> {
        // By its tag, since asking for a version takes a right that readers often lack.
        let if_match = self.object.e_tag.clone();
        let range = Some((offset..offset + buffer.len() as u64).into());
        let options = GetOptions { if_match, range, ..Default::default() };
        let answer = self.store.get_opts(&self.object.location, options).await.map_err(explain)?;
        ensure!(answer.meta.e_tag == self.object.e_tag, "it changed while it was read");
        let mut body = answer.into_stream();
        while let Some(bytes) = body.try_next().await.map_err(explain)? {
            buffer.split_off_mut(..bytes.len()).context("the server sent too much")?.copy_from_slice(&bytes);
        }
        ensure!(buffer.is_empty(), "the server sent too little");
        Ok(())
    }
}

impl ReadAt for Download {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> u64 {
        self.object.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        ensure_within(self, offset, buffer.len())?;
        let pieces = stream::iter((offset..).step_by(PIECE).zip(buffer.chunks_mut(PIECE)));
        wait(pieces.map(Ok).try_for_each_concurrent(CONNECTIONS, |(offset, piece)| self.fill(offset, piece)))
            .with_context(|| format!("cannot read {} at offset {offset}", self.name))
    }

    fn read_ahead(&self) -> usize {
        READ_AHEAD
    }
}
