//! One socket to one service of one server, with one call at a time.
//!
//! ```text
//! greeting = "HBas", version (0), authentication (80: simple), length (u32), ConnectionHeader
//! frame    = length (u32), header and message (each behind a varint length), cell block
//! ```

use std::io::{self, ErrorKind};
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::messages::{CellBlockMeta, ConnectionHeader, RequestHeader, ResponseHeader, UserInformation, VersionInfo};
use super::{Failure, Patience, Service, cell_block};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// HBase's own limit on a request. Replies to ours are far smaller.
const FRAME_BYTES: usize = 256 << 20;
const MESSAGE_BYTES: usize = 32 << 20;
/// The call number of a failure that concerns the whole connection.
const NO_CALL: u32 = u32::MAX;

pub struct Connection {
    pub server: String,
    pub service: Service,
    stream: BufReader<TcpStream>,
    /// What goes out with the next request. At first that is the greeting.
    outgoing: Vec<u8>,
    call_id: u32,
    timeout: Duration,
    /// What a broken socket deserves.
    patience: Patience,
}

fn within<T>(timeout: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = || io::Error::new(ErrorKind::TimedOut, format!("no answer in {} s", timeout.as_secs()));
    remote::wait(async { tokio::time::timeout(timeout, work).await.map_err(|_| late())? })
}

impl Connection {
    pub fn open(server: &str, service: Service, user: &str, patience: Patience) -> Result<Self> {
        let stream = within(CONNECT_TIMEOUT, TcpStream::connect(server))
            .and_then(|stream| stream.set_nodelay(true).map(|()| stream))
            .map_err(|error| Failure::error(patience, format!("cannot reach HBase at {server}: {error}")))?;
        let header = ConnectionHeader {
            user_info: UserInformation { effective_user: user.to_owned() },
            service_name: service.name().to_owned(),
            cell_block_codec_class: cell_block::CODEC.to_owned(),
            // Servers give clients without a version the exceptions of HBase 0.x.
            version_info: VersionInfo { version: "2.6.0".into(), version_major: 2, version_minor: 6, ..<_>::default() },
        };
        let outgoing = [&b"HBas\0\x50"[..], &(header.encoded_len() as u32).to_be_bytes(), &header.encode_to_vec()];
        Ok(Self {
            server: server.to_owned(),
            service,
            stream: BufReader::new(stream),
            outgoing: outgoing.concat(),
            call_id: 0,
            timeout: service.timeout(),
            patience,
        })
    }

    /// Whether the server runs on this machine.
    pub fn is_local(&self) -> bool {
        let socket = self.stream.get_ref();
        socket
            .peer_addr()
            .is_ok_and(|its| its.ip().is_loopback() || socket.local_addr().is_ok_and(|ours| ours.ip() == its.ip()))
    }

    /// Starts a call. The server works on it until [`Connection::receive`] fetches the reply.
    pub fn send(&mut self, method: &str, request: &impl Message, cells: &[u8], timeout: Duration) -> Result<()> {
        (self.call_id, self.timeout) = (self.call_id % i32::MAX as u32 + 1, timeout);
        let header = RequestHeader {
            call_id: self.call_id,
            method_name: method.to_owned(),
            request_param: true,
            cell_block_meta: (!cells.is_empty()).then_some(CellBlockMeta { length: cells.len() as u32 }),
            timeout: timeout.as_millis().min(i32::MAX as u128) as u32,
        };
        let messages = [header.encode_length_delimited_to_vec(), request.encode_length_delimited_to_vec()].concat();
        let mut outgoing = std::mem::take(&mut self.outgoing);
        outgoing.extend_from_slice(&((messages.len() + cells.len()) as u32).to_be_bytes());
        outgoing.extend_from_slice(&messages);
        let sent = within(timeout, async {
            self.stream.write_all(&outgoing).await?;
            self.stream.write_all(cells).await
        });
        sent.map_err(|error| self.broken(error))
    }

    /// The reply to the last call. Its cell block is appended to `cells`. After an error, drop the connection.
    pub fn receive<R: Message + Default>(&mut self, cells: &mut Vec<u8>) -> Result<R> {
        let frame = within(self.timeout, read_frame(&mut self.stream, cells));
        let (header, reply) = frame.map_err(|error| self.broken(error))?;
        self.patience = Patience::Long;
        match header.exception {
            Some(thrown) => {
                let is_final = thrown.do_not_retry || header.call_id == NO_CALL;
                Err(Failure::thrown(&self.server, &thrown.exception_class_name, &thrown.stack_trace, is_final))
            }
            None if header.call_id == self.call_id => Ok(reply),
            None => Err(self.broken(invalid("the reply is to another call"))),
        }
    }

    fn broken(&self, error: io::Error) -> Error {
        let (server, patience) = (&self.server, self.patience);
        let cause = match error.kind() {
            ErrorKind::InvalidData => return anyhow!("{server} does not answer as HBase 2 does: {error}"),
            ErrorKind::TimedOut => return Failure::error(patience, format!("HBase at {server} gave {error}")),
            ErrorKind::UnexpectedEof => "it was closed".to_owned(),
            _ => error.to_string(),
        };
        let hint = match patience {
            Patience::Long => "",
            _ => "; check that this is HBase's RPC port, and that it wants neither TLS nor Kerberos",
        };
        Failure::error(patience, format!("lost the connection to HBase at {server}: {cause}{hint}"))
    }
}

fn invalid(reason: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, reason.to_string())
}

pub(crate) async fn read_frame<R: Message + Default>(
    stream: &mut (impl AsyncRead + Unpin),
    cells: &mut Vec<u8>,
) -> io::Result<(ResponseHeader, R)> {
    let mut left = stream.read_u32().await? as usize;
    if left > FRAME_BYTES {
        return Err(invalid(format!("it announces a reply of {left} bytes")));
    }
    let header: ResponseHeader = read_message(stream, &mut left).await?;
    let reply = if header.exception.is_some() { R::default() } else { read_message(stream, &mut left).await? };
    if left != header.cell_block_meta.as_ref().map_or(0, |block| block.length as usize) {
        return Err(invalid("the lengths in its reply do not add up"));
    }
    append(stream, left, cells).await?;
    Ok((header, reply))
}

/// Reads a message out of the `left` bytes of a frame.
async fn read_message<M: Message + Default>(stream: &mut (impl AsyncRead + Unpin), left: &mut usize) -> io::Result<M> {
    let mut bytes = Vec::new();
    while bytes.len() < (*left).min(5) && bytes.last().is_none_or(|&byte| byte >= 0x80) {
        bytes.push(stream.read_u8().await?);
    }
    let length = prost::decode_length_delimiter(bytes.as_slice()).map_err(invalid)?;
    let rest = left.checked_sub(bytes.len() + length).filter(|_| length <= MESSAGE_BYTES);
    *left = rest.ok_or_else(|| invalid("a message is too long"))?;
    bytes.clear();
    append(stream, length, &mut bytes).await?;
    M::decode(bytes.as_slice()).map_err(invalid)
}

/// Memory grows with the bytes that arrive, not with the length that the server claims.
async fn append(stream: &mut (impl AsyncRead + Unpin), length: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
    let mut stream = stream.take(length as u64);
    while stream.limit() > 0 {
        buffer.reserve((stream.limit() as usize).min(1 << 20));
        if stream.read_buf(buffer).await? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(())
}
