//! Packets over a transport, with a watch over every wait.
//!
//! A packet is sent in parts. Each has three bytes of length and one of sequence, and all but the
//! last are of the greatest length.

use std::ops::Range;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustls::ClientConnection;
use socket2::Socket;
use tjnl_net::{Locks, Watch};

use crate::Error;
use crate::transport::Transport;

/// The first bytes of the packets that are no data.
pub(crate) const OK: u8 = 0x00;
pub(crate) const EOF: u8 = 0xFE;
pub(crate) const ERROR: u8 = 0xFF;

pub(crate) const FULL_PART_BYTES: usize = 0xFF_FFFF;
const HEADER_BYTES: usize = 4;
const BUFFER_BYTES: usize = 256 << 10;
/// The buffer keeps this much after a long packet, so that a run of long rows does not allocate.
const KEPT_BYTES: usize = 4 << 20;
/// A server's `max_allowed_packet` is at most 1 GiB, but it bounds each value and not a whole row.
const MAX_PACKET_BYTES: usize = 2 << 30;
const QUIT: [u8; 5] = [1, 0, 0, 0, 1];

pub(crate) struct Wire {
    transport: Transport,
    watch: Watch,
    /// What a silence is said to hold up.
    awaited: String,
    buffer: Vec<u8>,
    unread: Range<usize>,
    outgoing: Vec<u8>,
    sequence: u8,
    /// After it the two sides are out of step, so every later call repeats it.
    failure: Option<Error>,
}

impl Wire {
    /// Every answer is due within the limit, until there is [a better watch](Self::set_watch).
    pub(crate) fn new(socket: Socket, limit: Duration) -> Result<Self, Error> {
        Ok(Self {
            transport: Transport::new(socket)?,
            watch: Watch::deadline(limit),
            awaited: "the login".to_owned(),
            buffer: vec![0; BUFFER_BYTES],
            unread: 0..0,
            outgoing: Vec::new(),
            sequence: 0,
            failure: None,
        })
    }

    pub(crate) fn transport(&self) -> &Transport {
        &self.transport
    }

    pub(crate) fn set_watch(&mut self, watch: Watch) {
        self.watch = watch;
    }

    /// Gives the connection up for this reason.
    pub(crate) fn fail(&mut self, error: Error) -> Error {
        self.unread = 0..0;
        self.failure.get_or_insert(error).clone()
    }

    pub(crate) fn start_tls(&mut self, session: ClientConnection) -> Result<(), Error> {
        // What came before the handshake must not pass for protected data.
        if !self.unread.is_empty() {
            return Err(Error::garbled("more than a greeting"));
        }
        self.transport.encrypt(session);
        loop {
            self.write(&[])?;
            if !self.transport.is_handshaking() {
                return Ok(());
            }
            self.pause(PollFlags::IN, Duration::MAX)?;
            self.unread.end += self.transport.read(&mut self.buffer[self.unread.end..])?;
        }
    }

    /// Begins an exchange. `awaited` holds no value of the user's, since it may be logged.
    pub(crate) fn command(&mut self, code: u8, body: &[u8], awaited: &[&str]) -> Result<(), Error> {
        self.sequence = 0;
        self.awaited.clear();
        self.awaited.extend(awaited.iter().copied());
        self.send_joined(&[code], body)
    }

    /// Sends the next packet of an exchange.
    pub(crate) fn send(&mut self, packet: &[u8]) -> Result<(), Error> {
        self.send_joined(&[], packet)
    }

    fn send_joined(&mut self, head: &[u8], body: &[u8]) -> Result<(), Error> {
        self.check_usable()?;
        self.watch.restart();
        let mut outgoing = std::mem::take(&mut self.outgoing);
        let sent = self.send_parts(&mut outgoing, head, body);
        self.outgoing = outgoing;
        sent.map_err(|error| self.fail(error))
    }

    fn send_parts(
        &mut self,
        outgoing: &mut Vec<u8>,
        mut head: &[u8],
        mut body: &[u8],
    ) -> Result<(), Error> {
        loop {
            let length = (head.len() + body.len()).min(FULL_PART_BYTES);
            let (part, rest) = body.split_at(length - head.len());
            // A short packet goes in one write, and a long one is not copied.
            let (copied, uncopied) = part.split_at(part.len().min(BUFFER_BYTES));
            let [low, middle, high, ..] = length.to_le_bytes();
            outgoing.clear();
            outgoing.extend([low, middle, high, self.sequence]);
            outgoing.extend_from_slice(head);
            outgoing.extend_from_slice(copied);
            self.sequence = self.sequence.wrapping_add(1);
            self.write(outgoing)?;
            self.write(uncopied)?;
            if length < FULL_PART_BYTES {
                return Ok(());
            }
            (head, body) = (&[], rest);
        }
    }

    fn write(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        while !bytes.is_empty() {
            match self.transport.write(bytes)? {
                0 => self.pause(PollFlags::OUT, Duration::MAX)?,
                count => {
                    bytes = &bytes[count..];
                    self.watch.restart();
                }
            }
        }
        while !self.transport.flush()? {
            self.pause(PollFlags::OUT, Duration::MAX)?;
        }
        Ok(())
    }

    /// Reads a whole packet, and says where it is until the next read.
    #[inline]
    pub(crate) fn packet(&mut self) -> Result<Range<usize>, Error> {
        let mut length = self.first_part()?;
        self.need(length)?;
        if length == FULL_PART_BYTES {
            length = self.join_parts()?;
        }
        let start = self.unread.start;
        self.unread.start += length;
        Ok(start..start + length)
    }

    #[inline]
    pub(crate) fn bytes(&self, packet: Range<usize>) -> &[u8] {
        &self.buffer[packet]
    }

    /// Takes the headers out from between a full part and those after it.
    #[cold]
    fn join_parts(&mut self) -> Result<usize, Error> {
        let mut total = FULL_PART_BYTES;
        loop {
            self.need(total + HEADER_BYTES)?;
            let at = self.unread.start + total;
            let length = self.header_at(at)?;
            self.buffer.copy_within(at + HEADER_BYTES..self.unread.end, at);
            self.unread.end -= HEADER_BYTES;
            total += length;
            if total > MAX_PACKET_BYTES {
                let message = "a row is longer than 2 GiB; exclude its longest columns";
                return Err(self.fail(Error::other(message)));
            }
            self.need(total)?;
            if length < FULL_PART_BYTES {
                return Ok(total);
            }
        }
    }

    /// Consumes the header that begins a packet, and gives the length of its part.
    #[inline]
    pub(crate) fn first_part(&mut self) -> Result<usize, Error> {
        self.need(HEADER_BYTES)?;
        let sequence = self.unread()[HEADER_BYTES - 1];
        if sequence != self.sequence {
            // A server that ends a session says why out of turn.
            self.need(HEADER_BYTES + 1)?;
            if self.unread()[HEADER_BYTES] == ERROR {
                self.sequence = sequence;
            }
        }
        self.next_part()
    }

    /// Consumes a header, and gives the length of its part.
    #[inline]
    pub(crate) fn next_part(&mut self) -> Result<usize, Error> {
        self.need(HEADER_BYTES)?;
        let length = self.header_at(self.unread.start)?;
        self.consume(HEADER_BYTES);
        Ok(length)
    }

    #[inline]
    fn header_at(&mut self, at: usize) -> Result<usize, Error> {
        let header = &self.buffer[at..at + HEADER_BYTES];
        if header[3] != self.sequence {
            return Err(self.fail(Error::garbled("a packet out of order")));
        }
        self.sequence = self.sequence.wrapping_add(1);
        Ok(u32::from_le_bytes([header[0], header[1], header[2], 0]) as usize)
    }

    #[inline]
    pub(crate) fn unread(&self) -> &[u8] {
        &self.buffer[self.unread.clone()]
    }

    #[inline]
    pub(crate) fn consume(&mut self, count: usize) {
        self.unread.start += count;
    }

    /// Waits until this many bytes are unread.
    #[inline]
    pub(crate) fn need(&mut self, count: usize) -> Result<(), Error> {
        if self.unread.len() < count {
            self.receive(count, Duration::MAX)?;
        }
        Ok(())
    }

    /// Waits for at most this long until this many bytes are unread, and says whether they are.
    pub(crate) fn receive(&mut self, count: usize, at_most: Duration) -> Result<bool, Error> {
        self.check_usable()?;
        self.make_room(count);
        self.fill(count, at_most).map_err(|error| self.fail(error))
    }

    fn fill(&mut self, count: usize, at_most: Duration) -> Result<bool, Error> {
        let began = Instant::now();
        while self.unread.len() < count {
            let arrived = self.transport.read(&mut self.buffer[self.unread.end..])?;
            if arrived > 0 {
                self.unread.end += arrived;
                self.watch.restart();
                continue;
            }
            let left = at_most.saturating_sub(began.elapsed());
            self.pause(PollFlags::IN, left)?;
            if left.is_zero() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// What is moved is less than one packet, and the read that follows has half the buffer at least.
    fn make_room(&mut self, count: usize) {
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        let wanted = BUFFER_BYTES.max(count.max(self.unread.end) + BUFFER_BYTES / 2);
        if wanted > self.buffer.len() {
            // Fresh zeros take no memory until they are written, so doubling wastes none.
            let mut longer = vec![0; wanted.max(2 * self.buffer.len())];
            longer[self.unread.clone()].copy_from_slice(self.unread());
            self.buffer = longer;
        } else if wanted <= KEPT_BYTES && self.buffer.len() > KEPT_BYTES {
            self.buffer.truncate(wanted);
            self.buffer.shrink_to_fit();
        }
    }

    /// One step of a wait.
    fn pause(&mut self, ready: PollFlags, at_most: Duration) -> Result<(), Error> {
        self.watch.check(&self.awaited, Locks::AreSilence)?;
        if at_most.is_zero() {
            return Ok(());
        }
        self.transport.wait(ready, at_most.min(self.watch.tick()))
    }

    fn check_usable(&self) -> Result<(), Error> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Says farewell, so that the server logs no aborted connection, and sees to it that the session
    /// ends. It does not wait.
    pub(crate) fn quit(&mut self) {
        if self.failure.is_none() {
            let _ = self.transport.write(&QUIT).and_then(|_| self.transport.flush());
        }
        let _ = self.watch.see_off(self.transport.socket());
    }
}
