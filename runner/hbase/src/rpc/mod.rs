//! HBase's RPC protocol. Knows servers and calls, but nothing of tables or regions.

pub mod cell_block;
pub mod connection;
mod failure;
pub mod messages;

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
pub use connection::Connection;
pub use failure::{Backoff, Failure, Patience, poll, retry};
use prost::Message;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// Says where the master and `hbase:meta` are.
    Registry,
    Master,
    Client,
    Admin,
}

impl Service {
    fn name(self) -> &'static str {
        ["ClientMetaService", "MasterService", "ClientService", "AdminService"][self as usize]
    }

    /// How long a reply usually may take. A registry answers from memory.
    pub fn timeout(self) -> Duration {
        Duration::from_secs(if self == Self::Registry { 8 } else { 30 })
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lends out connections.
pub struct Pool {
    /// Who we say that we are.
    pub user: String,
    /// Has an entry for each server that ever answered.
    idle: Mutex<HashMap<String, Vec<Connection>>>,
}

impl Pool {
    pub fn new(user: String) -> Self {
        Self { user, idle: Mutex::default() }
    }

    pub fn take(&self, server: &str, service: Service) -> Result<Connection> {
        let mut patience = Patience::Short;
        if let Some(idle) = lock(&self.idle).get_mut(server) {
            if let Some(found) = idle.iter().rposition(|connection| connection.service == service) {
                return Ok(idle.remove(found));
            }
            // The regions of a server that died will come up elsewhere. If no registry answers, nothing will.
            if service != Service::Registry {
                patience = Patience::Long;
            }
        }
        Connection::open(server, service, &self.user, patience)
    }

    /// Takes back a connection whose last call succeeded.
    pub fn give_back(&self, connection: Connection) {
        lock(&self.idle).entry(connection.server.clone()).or_default().push(connection);
    }

    pub fn call<R: Message + Default>(
        &self,
        server: &str,
        service: Service,
        method: &str,
        request: &impl Message,
    ) -> Result<R> {
        Ok(self.exchange(server, service, method, request, &[], service.timeout())?.0)
    }

    /// A call with a cell block each way.
    pub fn exchange<R: Message + Default>(
        &self,
        server: &str,
        service: Service,
        method: &str,
        request: &impl Message,
        cells: &[u8],
        timeout: Duration,
    ) -> Result<(R, Vec<u8>)> {
        let (mut connection, mut received) = (self.take(server, service)?, Vec::new());
        connection.send(method, request, cells, timeout)?;
        let reply = connection.receive(&mut received)?;
        self.give_back(connection);
        Ok((reply, received))
    }
}
