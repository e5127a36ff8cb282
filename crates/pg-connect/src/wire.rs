//! The messages of one connection, read in place from one buffer.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Shutdown};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use rustls::{ClientConnection, Stream};
use socket2::Socket;
use tjnl_net::{Locks, Watch};

use crate::Error;
use crate::error::Class;

const BUFFER_BYTES: usize = 256 << 10;
const HEADER_BYTES: usize = 5;
const GATHER: Duration = Duration::from_micros(500);
const QUOTED_CHARS: usize = 60;

/// A connection at the level of protocol messages, as replication needs.
///
/// It reads only when told to, and holds 256 KiB or one message, whichever is more, so a slow
/// reader slows the server down.
///
/// No call waits for ever. After the target's [patience](crate::Target::patience) with neither an
/// answer nor proof that the server works on one, it fails with a transient error. The connection
/// is then closed, and its process on the server is ended as soon as the server can be reached.
pub struct Wire {
    socket: Socket,
    tls: Option<ClientConnection>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    watch: Watch,
    last_received: Instant,
    /// What the last statement is called in an error.
    request: String,
    /// The ReadyForQuery messages that are still to come.
    unfinished: u32,
    /// The error after which nothing more can be sent or received.
    fatal: Option<Error>,
}

/// A message from the server.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Frame<'a> {
    /// Its type, such as `d` for CopyData.
    pub tag: u8,
    /// What follows its length.
    pub body: &'a [u8],
}

impl Wire {
    pub(crate) fn new(socket: Socket, tls: Option<ClientConnection>, watch: Watch) -> Self {
        Self {
            socket,
            tls,
            buffer: vec![0; BUFFER_BYTES],
            start: 0,
            end: 0,
            watch,
            last_received: Instant::now(),
            request: String::new(),
            unfinished: 0,
            fatal: None,
        }
    }

    /// Runs statements to their end, and returns their rows as text. The connection stays usable
    /// after an error that the server's session survives. A wait for a lock is no proof of work.
    pub fn query(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>, Error> {
        self.send_query(sql)?;
        let mut rows = Vec::new();
        loop {
            match self.await_frame() {
                Ok(Frame { tag: b'Z', .. }) => return Ok(rows),
                Ok(frame @ Frame { tag: b'D', .. }) => {
                    let text = |field: &[u8]| String::from_utf8_lossy(field).into_owned();
                    rows.push(frame.fields().map(|field| field.map(text)).collect());
                }
                Ok(_) => {}
                Err(error) => return self.finish_query().and(Err(error)),
            }
        }
    }

    /// Sends statements, and leaves their answers to [`next_frame`](Self::next_frame).
    pub fn send_query(&mut self, sql: &str) -> Result<(), Error> {
        self.send_request(sql, |out| frontend::query(sql, out))
    }

    /// Sends the messages that `write` gives, which must lead to one ReadyForQuery, as those of the
    /// extended protocol up to a Sync do. An error quotes the first words of `sql`.
    pub fn send_request(
        &mut self,
        sql: &str,
        write: impl FnOnce(&mut BytesMut) -> io::Result<()>,
    ) -> Result<(), Error> {
        // Up to the first string, which may hold a value of the user's.
        let start = sql.trim_start().chars().take_while(|&c| c != '\'').take(QUOTED_CHARS);
        self.request.clear();
        self.request.extend(start);
        self.watch.restart();
        self.send(write)?;
        self.unfinished += 1;
        Ok(())
    }

    /// Passes over what is left of the answer, so that the connection can be used again after
    /// [`next_frame`](Self::next_frame) gave an error. It fails if the connection is lost.
    pub fn finish_query(&mut self) -> Result<(), Error> {
        while self.unfinished > 0 && self.fatal.is_none() {
            // An error that matters here is kept as the fatal one.
            let _ = self.await_frame();
        }
        self.fatal.clone().map_or(Ok(()), Err)
    }

    /// Waits for the next message, as [`query`](Self::query) does.
    pub fn await_frame(&mut self) -> Result<Frame<'_>, Error> {
        while !self.has_frame() {
            if !self.receive(self.watch.tick())? {
                let words: Vec<_> = self.request.split_whitespace().collect();
                self.check(&format!("the statement `{} ...`", words.join(" ")), Locks::AreSilence)?;
            }
        }
        self.next_frame()?.ok_or_else(malformed)
    }

    /// For a caller that polls with [`receive`](Self::receive) while an answer is due. It fails,
    /// naming `awaited`, once the patience has passed since the last statement sent, byte received
    /// or proof of work. A wait for a lock counts as work. It does not wait for the server.
    ///
    /// CopyData that is sent proves nothing. On a replication stream, ask for a reply when the
    /// [`silence`](Self::silence) reaches a third of the patience.
    pub fn check_alive(&mut self, awaited: &str) -> Result<(), Error> {
        if !self.watch.is_uneasy() || self.receive(Duration::ZERO)? {
            return Ok(());
        }
        self.check(awaited, Locks::AreWork)
    }

    /// The time since the last byte was received.
    pub fn silence(&self) -> Duration {
        self.last_received.elapsed()
    }

    /// Sends one CopyData message.
    pub fn send_copy_data(&mut self, data: &[u8]) -> Result<(), Error> {
        self.send(|out| frontend::CopyData::new(data).map(|message| message.write(out)))
    }

    /// Says that no more CopyData will be sent.
    pub fn send_copy_done(&mut self) -> Result<(), Error> {
        self.send(|out| {
            frontend::copy_done(out);
            Ok(())
        })
    }

    /// Whether [`next_frame`](Self::next_frame) has a message to give.
    #[inline]
    pub fn has_frame(&self) -> bool {
        self.frame_bytes().is_some_and(|bytes| bytes <= self.end - self.start)
    }

    /// The next message among those received, if it is whole. A server's error is returned as one,
    /// after which the connection needs [`finish_query`](Self::finish_query).
    #[inline]
    pub fn next_frame(&mut self) -> Result<Option<Frame<'_>>, Error> {
        let Some(bytes) = self.frame_bytes().filter(|&bytes| bytes <= self.end - self.start) else {
            return Ok(None);
        };
        let message = &self.buffer[self.start..][..bytes];
        self.start += bytes;
        match (message[0], message.get(HEADER_BYTES..)) {
            (_, None) => Err(self.fatal.insert(malformed()).clone()),
            (b'E', Some(body)) => {
                let (error, is_fatal) = server_error(body);
                if is_fatal {
                    self.fatal = Some(error.clone());
                }
                Err(error)
            }
            (tag, Some(body)) => {
                self.unfinished = self.unfinished.saturating_sub((tag == b'Z').into());
                Ok(Some(Frame { tag, body }))
            }
        }
    }

    /// Unless a whole message is at hand, waits up to `timeout` for more bytes. Returns false if
    /// the time ran out.
    pub fn receive(&mut self, timeout: Duration) -> Result<bool, Error> {
        if self.has_frame() {
            return Ok(true);
        }
        self.unless_lost(|wire| wire.read(timeout))
    }

    /// As [`receive`](Self::receive), while a long answer is arriving. It first lets some of that gather,
    /// since to wake us for each small piece costs the server more than to send it.
    pub fn receive_in_bulk(&mut self, timeout: Duration) -> Result<bool, Error> {
        std::thread::sleep(GATHER.min(timeout));
        self.receive(timeout)
    }

    /// Ends the connection at once, if an answer is still due.
    pub fn close(&mut self) {
        if self.unfinished > 0 {
            let _ = self.unless_lost::<()>(|_| {
                Err(Error::new(Class::Network, "the connection has been closed"))
            });
        }
    }

    pub(crate) fn send(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> io::Result<()>,
    ) -> Result<(), Error> {
        let mut out = BytesMut::new();
        write(&mut out).map_err(|error| Error::new(Class::Other, error.to_string()))?;
        self.unless_lost(|wire| wire.write_all(&out))
    }

    pub(crate) fn set_watch(&mut self, watch: Watch) {
        self.watch = watch;
    }

    pub(crate) fn peer_address(&self) -> Option<IpAddr> {
        Some(self.socket.peer_addr().ok()?.as_socket()?.ip())
    }

    fn check(&mut self, awaited: &str, locks: Locks) -> Result<(), Error> {
        self.unless_lost(|wire| Ok(wire.watch.check(awaited, locks)?))
    }

    /// A failure of `work` is the end of the connection.
    fn unless_lost<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if let Some(error) = &self.fatal {
            return Err(error.clone());
        }
        work(self).inspect_err(|error| {
            self.fatal = Some(error.clone());
            let _ = self.socket.shutdown(Shutdown::Both);
        })
    }

    fn read(&mut self, timeout: Duration) -> Result<bool, Error> {
        self.make_room();
        self.socket.set_nonblocking(timeout.is_zero())?;
        if !timeout.is_zero() {
            self.socket.set_read_timeout(Some(timeout.max(Duration::from_millis(1))))?;
        }
        let room = &mut self.buffer[self.end..];
        let result = match &mut self.tls {
            Some(tls) => Stream::new(tls, &mut self.socket).read(room),
            None => self.socket.read(room),
        };
        match result.as_ref().map_err(io::Error::kind) {
            Ok(0) | Err(ErrorKind::UnexpectedEof) => {
                Err(Error::new(Class::Network, "the server closed the connection"))
            }
            Err(ErrorKind::WouldBlock) => Ok(false),
            Err(ErrorKind::Interrupted) => Ok(true),
            _ => {
                self.end += result?;
                self.last_received = Instant::now();
                self.watch.restart();
                Ok(true)
            }
        }
    }

    fn write_all(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        self.socket.set_nonblocking(false)?;
        self.socket.set_write_timeout(Some(self.watch.tick()))?;
        while !bytes.is_empty() || self.tls.as_ref().is_some_and(|tls| tls.wants_write()) {
            match self.write_some(bytes) {
                // A short message fits in the socket's buffer even if nobody reads it.
                Ok(count) if count == bytes.len() => bytes = &[],
                Ok(count) => {
                    bytes = &bytes[count..];
                    self.watch.restart();
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.watch.check("the server to take what is sent", Locks::AreSilence)?;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn write_some(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.tls {
            Some(tls) if tls.wants_write() => tls.write_tls(&mut self.socket).map(|_| 0),
            Some(tls) => tls.writer().write(bytes),
            None => self.socket.write(bytes),
        }
    }

    #[inline]
    fn frame_bytes(&self) -> Option<usize> {
        let &[_, a, b, c, d] = self.buffer[self.start..self.end].first_chunk()?;
        Some(u32::from_be_bytes([a, b, c, d]) as usize + 1)
    }

    /// The buffer grows with the bytes that really come, so a forged length allocates nothing.
    fn make_room(&mut self) {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end == self.buffer.len() {
            let bytes = self.frame_bytes().unwrap_or(usize::MAX).min(self.end * 2);
            self.buffer.resize(bytes, 0);
        } else if self.end < BUFFER_BYTES && self.buffer.len() > 16 * BUFFER_BYTES {
            self.buffer.truncate(BUFFER_BYTES);
            self.buffer.shrink_to_fit();
        }
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        // A farewell keeps a complaint out of the server's log, and is not worth waiting for.
        if self.fatal.is_none() && self.socket.set_nonblocking(true).is_ok() {
            let mut farewell = BytesMut::new();
            frontend::terminate(&mut farewell);
            let _ = self.write_some(&farewell).and_then(|_| self.write_some(&[]));
            let _ = self.watch.see_off(&self.socket);
        }
    }
}

impl<'a> Frame<'a> {
    /// The fields of a DataRow message, where `None` is NULL. A malformed row ends early.
    #[inline]
    pub fn fields(self) -> impl Iterator<Item = Option<&'a [u8]>> + Clone {
        let mut rest = self.body.get(2..).unwrap_or_default();
        std::iter::from_fn(move || {
            let (length, after) = rest.split_first_chunk()?;
            let length = usize::try_from(i32::from_be_bytes(*length)).ok();
            let field;
            (field, rest) = after.split_at_checked(length.unwrap_or(0))?;
            Some(length.map(|_| field))
        })
    }
}

fn malformed() -> Error {
    Error::new(Class::Other, "the server sent a malformed message")
}

/// The error, and whether it ends the session.
fn server_error(body: &[u8]) -> (Error, bool) {
    let text = String::from_utf8_lossy(body);
    let field = |kind| text.split('\0').find_map(|field: &str| field.strip_prefix(kind));
    let (code, message) = (field('C').unwrap_or(""), field('M').unwrap_or(""));
    (Error::server(code, message, field('D'), field('H')), field('V') != Some("ERROR"))
}
