//! Accepting connections, with a bound on their number, their memory and their time.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;
use std::{io, thread};

use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinHandle};

use crate::address::Address;
use crate::readings::{Pace, Reading, Readings};
use crate::replies::reply;

/// One more ends the oldest. Turning the new one away would let idle clients lock a health check out.
const MAX_CONNECTIONS: usize = 64;
/// For the request and the reply together.
const CONNECTION_TIME: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 16 << 10;
/// A failure to accept, as for lack of descriptors, would otherwise come again at once.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// A port that has been taken, and is not yet served.
#[derive(Debug)]
pub struct Listener {
    socket: std::net::TcpListener,
    address: SocketAddr,
}

/// Serves until it is dropped. Dropping it waits for nothing, since a reading may hang.
#[derive(Debug)]
#[must_use]
pub struct Serving(AbortHandle);

impl Listener {
    /// Fails if the port is taken, or the host is not this machine.
    pub fn bind(address: &Address) -> io::Result<Self> {
        let socket = std::net::TcpListener::bind(&address.0)?;
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?, socket })
    }

    /// Where it listens, with the port that the system chose for port 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Starts to answer. `look` is called at once, then after each rest of 2 to 10 seconds: the shorter if
    /// it is quick and clients are asking. A request waits half a second at most for it, and gets 503 if
    /// it has not returned for 40 seconds. Until the first healthy reading, and for 50 readings at most,
    /// the rest is as short as a tenth of a second and each request waits for a new reading.
    pub fn serve(self, look: impl FnMut() -> Reading + Send + 'static) -> io::Result<Serving> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let socket = {
            let _inside = runtime.enter();
            TcpListener::from_std(self.socket)?
        };
        let task = runtime.spawn(accept(socket, Readings::start(Pace::default(), look)?));
        let serving = Serving(task.abort_handle());
        thread::Builder::new().name("listener".to_owned()).spawn(move || runtime.block_on(task))?;
        Ok(serving)
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn accept(socket: TcpListener, readings: Readings) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = socket.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        if open.len() == MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
            // Its descriptor is closed only once its task has been dropped.
            let _ = oldest.await;
        }
        open.push_back(tokio::spawn(answer(stream, readings.clone())));
        // A request that has arrived is answered before a burst of connections can push it out.
        tokio::task::yield_now().await;
    }
}

/// Answers one request. What goes wrong is the client's concern, and must not be able to fill a log.
async fn answer(stream: TcpStream, readings: Readings) {
    let service = service_fn(|request: Request<Incoming>| {
        let readings = readings.clone();
        async move { Ok::<_, Infallible>(reply(request.method(), request.uri().path(), readings).await) }
    });
    let mut builder = http1::Builder::new();
    builder.keep_alive(false).half_close(true).max_buf_size(MAX_HEAD_BYTES);
    let connection = builder.serve_connection(TokioIo::new(stream), service);
    let _ = tokio::time::timeout(CONNECTION_TIME, connection).await;
}
