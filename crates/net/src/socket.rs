//! Opens sockets within a limit of time.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

/// How a TCP connection notices that its peer has vanished. By default that takes about a minute.
#[derive(Clone, Copy, Debug)]
pub struct Tcp {
    /// How an idle connection is probed, if it is.
    pub keepalive: Option<Keepalive>,
    /// How long what was sent may stay unacknowledged. Zero leaves that to the system.
    pub unacknowledged: Duration,
}

/// The probes of an idle connection.
#[derive(Clone, Copy, Debug)]
pub struct Keepalive {
    /// The time before the first.
    pub idle: Duration,
    /// The time between two.
    pub interval: Duration,
    /// How many may go unanswered.
    pub count: u32,
}

impl Default for Tcp {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        let keepalive = Keepalive { idle: seconds(30), interval: seconds(10), count: 3 };
        Self { keepalive: Some(keepalive), unacknowledged: seconds(60) }
    }
}

impl Tcp {
    /// Connects to the first address that answers. They share the limit, so that a silent one
    /// leaves time for the next.
    pub fn open(&self, addresses: &[SocketAddr], limit: Duration) -> io::Result<Socket> {
        let limit = limit / addresses.len().clamp(1, 6) as u32;
        let mut result = Err(io::Error::other("the host has no address"));
        for &address in addresses {
            result = result.or_else(|_| self.open_one(address, limit));
        }
        result
    }

    fn open_one(&self, address: SocketAddr, limit: Duration) -> io::Result<Socket> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.connect_timeout(&address.into(), limit)?;
        socket.set_tcp_nodelay(true)?;
        socket.set_tcp_user_timeout(Some(self.unacknowledged))?;
        if let Some(Keepalive { idle, interval, count }) = self.keepalive {
            let keepalive = TcpKeepalive::new().with_time(idle).with_interval(interval);
            socket.set_tcp_keepalive(&keepalive.with_retries(count))?;
        }
        Ok(socket)
    }
}

/// Connects to a Unix socket. The limit counts if the server's backlog is full.
pub fn open_unix(path: &Path, limit: Duration) -> io::Result<Socket> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.set_write_timeout(Some(limit))?;
    socket.connect(&SockAddr::unix(path)?)?;
    Ok(socket)
}
