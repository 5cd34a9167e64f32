//! Writes an object: a small one in one request, a large one in parts that are sent while the next is filled.

use std::io::{self, Write};
use std::mem;

use anyhow::Result;
use object_store::aws::AmazonS3;
use object_store::path::Path as Key;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutMode, PutPayloadMut};
use storage::NewFile;
use tokio::task::JoinSet;

use super::call;
use super::errors::explain;
use crate::{FIRST_CONTACT, runtime, wait};

const FIRST_PART_SIZE: usize = 8 << 20;
/// S3 takes 10,000 parts. Doubling their size this often makes room for 2 TB.
const PARTS_OF_ONE_SIZE: usize = 1250;
const PARTS_IN_FLIGHT: usize = 2;
/// A part is gathered in blocks, so that a small file takes little memory.
const BLOCK: usize = 64 << 10;

pub(super) struct Upload {
    store: AmazonS3,
    key: Key,
    part: PutPayloadMut,
    parts_sent: usize,
    in_flight: JoinSet<object_store::Result<()>>,
    /// From the first full part until the upload is complete.
    multipart: Option<Box<dyn MultipartUpload>>,
}

impl Upload {
    pub fn new(store: AmazonS3, key: Key) -> Self {
        Self { store, key, part: empty_part(), parts_sent: 0, in_flight: JoinSet::new(), multipart: None }
    }

    fn room(&self) -> usize {
        (FIRST_PART_SIZE << (self.parts_sent / PARTS_OF_ONE_SIZE)) - self.part.content_length()
    }

    fn send_part(&mut self) -> Result<()> {
        self.wait_until_in_flight(PARTS_IN_FLIGHT - 1)?;
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            none => none.insert(call(self.store.put_multipart(&self.key))?),
        };
        let request = multipart.put_part(mem::replace(&mut self.part, empty_part()).freeze());
        self.in_flight.spawn_on(request, runtime().handle());
        self.parts_sent += 1;
        Ok(())
    }

    fn wait_until_in_flight(&mut self, parts: usize) -> Result<()> {
        while self.in_flight.len() > parts {
            wait(self.in_flight.join_next()).transpose()?.transpose().map_err(explain)?;
        }
        Ok(())
    }
}

fn empty_part() -> PutPayloadMut {
    PutPayloadMut::new().with_block_size(BLOCK)
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.room() == 0 {
            self.send_part().map_err(io::Error::other)?;
        }
        let count = bytes.len().min(self.room());
        self.part.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for Upload {
    fn finish(mut self: Box<Self>) -> Result<()> {
        if self.multipart.is_none() {
            let whole = mem::take(&mut self.part).freeze();
            return call(self.store.put_opts(&self.key, whole, PutMode::Create.into())).map(drop);
        }
        self.send_part()?;
        self.wait_until_in_flight(0)?;
        if let Some(multipart) = &mut self.multipart {
            call(multipart.complete())?;
        }
        self.multipart = None;
        Ok(())
    }
}

impl Drop for Upload {
    /// The parts of an unfinished upload are invisible, and paid for until it is aborted.
    fn drop(&mut self) {
        if let Some(mut multipart) = self.multipart.take() {
            wait(self.in_flight.shutdown());
            let _ = wait(async { tokio::time::timeout(FIRST_CONTACT, multipart.abort()).await });
        }
    }
}
