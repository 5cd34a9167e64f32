//! A plugin's standard output or error: lines for the job's log, and a tail to explain a crash.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use bytes::Bytes;
use engine::Level;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use super::link::Link;
use crate::protocol::{LINE_BYTES, MESSAGE_BYTES};

/// What one stream may add to the log in a task. Later writes succeed, and are dropped.
const LOGGED_BYTES: usize = 1 << 20;

/// Leaves room in a message for what comes before the tail.
const TAIL_BYTES: usize = MESSAGE_BYTES / 2;

#[derive(Clone)]
pub struct Prints(Arc<Mutex<Stream>>);

struct Stream {
    link: Link,
    level: Level,
    line: Vec<u8>,
    tail: VecDeque<u8>,
    logged: usize,
}

impl Prints {
    pub fn new(link: &Link, level: Level) -> Self {
        let stream = Stream { link: link.clone(), level, line: Vec::new(), tail: VecDeque::new(), logged: 0 };
        Self(Arc::new(Mutex::new(stream)))
    }

    /// Logs a last line that has no ending.
    pub fn end_line(&self) -> Result<()> {
        self.lock().end_line()
    }

    pub fn tail(&self) -> String {
        String::from_utf8_lossy(self.lock().tail.make_contiguous()).into_owned()
    }

    pub fn forget_tail(&self) {
        self.lock().tail.clear();
    }

    fn lock(&self) -> MutexGuard<'_, Stream> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Stream {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.tail.extend(bytes);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.logged >= LOGGED_BYTES {
                break;
            }
            // The rest of a long line would be cut anyway.
            if self.line.len() <= LINE_BYTES {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                self.end_line()?;
            }
        }
        Ok(())
    }

    fn end_line(&mut self) -> Result<()> {
        if self.line.is_empty() {
            return Ok(());
        }
        let mut link = self.link.lock();
        link.log(self.level, String::from_utf8_lossy(&self.line).trim_end())?;
        self.logged += self.line.len();
        self.line.clear();
        if self.logged >= LOGGED_BYTES {
            link.log(Level::Warning, "the plugin prints too much; the rest of this task's prints are dropped")?;
        }
        Ok(())
    }
}

impl IsTerminal for Prints {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Prints {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 would use this.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

impl OutputStream for Prints {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.lock().write(&bytes).map_err(|error| StreamError::trap(&format!("{error:#}")))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    /// Small, since a plugin can make the worker allocate this much.
    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Prints {
    async fn ready(&mut self) {}
}
