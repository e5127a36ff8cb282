//! A loopback proxy that can fall silent without closing anything.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

/// Forwards a port of its own to another on 127.0.0.1, until it is dropped.
pub struct Proxy {
    port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    accepted: AtomicUsize,
    /// Connections are numbered from 0, and those below this number are stalled.
    stalled_below: AtomicUsize,
    closed: AtomicBool,
}

impl Proxy {
    /// Starts to forward to this port.
    pub fn start(server_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = proxy.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.closed.load(SeqCst)) {
                let number = state.accepted.fetch_add(1, SeqCst);
                let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port)) else {
                    continue;
                };
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let state = state.clone();
                    thread::spawn(move || state.forward(number, from, to));
                }
            }
        });
        proxy
    }

    /// The port to connect to.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.state.accepted.load(SeqCst)
    }

    /// Stops forwarding the connections made so far, even their closing. Later ones work.
    pub fn stall_existing(&self) {
        self.state.stalled_below.store(self.connections(), SeqCst);
    }

    /// Stops forwarding every connection. It still accepts new ones.
    pub fn stall_all(&self) {
        self.state.stalled_below.store(usize::MAX, SeqCst);
    }

    /// Forwards everything again, with what was held back.
    pub fn resume(&self) {
        self.state.stalled_below.store(0, SeqCst);
    }
}

impl State {
    fn forward(&self, number: usize, mut from: TcpStream, mut to: TcpStream) {
        let _ = to.set_nodelay(true);
        let mut buffer = vec![0; 64 << 10];
        loop {
            let count = from.read(&mut buffer).unwrap_or(0);
            while number < self.stalled_below.load(SeqCst) && !self.closed.load(SeqCst) {
                thread::sleep(Duration::from_millis(10));
            }
            if count == 0 || self.closed.load(SeqCst) || to.write_all(&buffer[..count]).is_err() {
                let _ = to.shutdown(Shutdown::Both);
                return;
            }
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.closed.store(true, SeqCst);
        // This wakes the thread that accepts.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}
