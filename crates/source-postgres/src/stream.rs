//! The replication protocol around `pgoutput`'s messages.

use std::time::{Duration, Instant};

use tjnl_model::Fault;
use tjnl_pg_connect::{Error, Wire};

use crate::installation::{Installation, fault, gap, unexpected};
use crate::lsn::Lsn;

const STATUS_EVERY: Duration = Duration::from_secs(5);

/// Whether the server would take this session for a synchronous standby, if it said that it had
/// flushed anything.
pub(crate) const COULD_BE_SYNCHRONOUS: &str = "(
    SELECT strpos(names, '*') > 0 OR names <> '' AND strpos(names, own) > 0
    FROM lower(current_setting('synchronous_standby_names')) names,
         lower(replace(current_setting('application_name'), '\"', '\"\"')) own)";

pub(crate) enum Event<'a> {
    /// A message of `pgoutput`.
    Data(&'a [u8]),
    /// The server has sent every transaction that committed before `lsn`.
    Reached { lsn: Lsn, wants_reply: bool },
    /// The stream is to take over from a peek, which has come this far unless it was given up.
    BacklogEnded(Option<Lsn>),
    /// So many bytes that call for nothing now.
    Other(usize),
}

pub(crate) struct Stream {
    wire: Wire,
    /// How far the journal has come. A server that shuts down waits to hear that.
    received: Lsn,
    last_status: Instant,
}

impl Stream {
    /// Asks for the transactions whose commit records start at `from` or later.
    pub(crate) fn start(
        mut wire: Wire,
        installation: &Installation,
        slot: &str,
        from: Lsn,
    ) -> Result<Self, Fault> {
        let command = format!(
            "START_REPLICATION SLOT {slot} LOGICAL {from} \
             (proto_version '1', publication_names '{}', messages 'true')",
            installation.name
        );
        wire.send_query(&command).map_err(fault)?;
        let mut stream = Self { wire, received: Lsn(0), last_status: Instant::now() };
        stream.pass_over_all_until(b'W')?;
        Ok(stream)
    }

    /// `None` if nothing more has arrived.
    pub(crate) fn next(&mut self) -> Result<Option<Event<'_>>, Fault> {
        if !has_frame(&mut self.wire)? {
            self.wire.check_alive("the replication stream").map_err(fault)?;
            return Ok(None);
        }
        let Some(frame) = self.wire.next_frame().map_err(stream_fault)? else {
            return Ok(None);
        };
        Ok(Some(match (frame.tag, frame.body) {
            // Two places in the log and a time come first.
            (b'd', [b'w', rest @ ..]) if let Some(data) = rest.get(24..) => Event::Data(data),
            (b'd', [b'k', rest @ .., reply]) if let Some(lsn) = rest.first_chunk() => {
                Event::Reached { lsn: Lsn(u64::from_be_bytes(*lsn)), wants_reply: *reply != 0 }
            }
            (b'd', _) => return Err(unexpected("an unknown replication message")),
            // After the end of the stream, as at a shutdown, the connection closes.
            _ => Event::Other(0),
        }))
    }

    pub(crate) fn wait(&mut self, at_most: Duration) -> Result<(), Fault> {
        self.wire.receive(at_most).map(drop).map_err(fault)
    }

    /// Says how far the journal has come, which does not move the slot.
    pub(crate) fn note(&mut self, lsn: Lsn) -> Result<(), Fault> {
        self.received = self.received.max(lsn);
        self.send_status()
    }

    /// Lets the server forget what lies before `lsn`. It must not be called while we
    /// [could be synchronous](COULD_BE_SYNCHRONOUS). The server chooses among the standbys that have
    /// flushed something, so the word is taken back at once, in case the setting changes.
    pub(crate) fn confirm(&mut self, lsn: Lsn) -> Result<(), Fault> {
        self.received = self.received.max(lsn);
        self.send(lsn)?;
        self.send_status()
    }

    /// Ends the stream. The server has then taken every confirmation, and let go of the slot.
    pub(crate) fn finish(&mut self) -> Result<(), Fault> {
        self.wire.send_copy_done().map_err(fault)?;
        self.pass_over_all_until(b'Z')
    }

    pub(crate) fn into_wire(self) -> Wire {
        self.wire
    }

    fn pass_over_all_until(&mut self, tag: u8) -> Result<(), Fault> {
        while self.wire.await_frame().map_err(stream_fault)?.tag != tag {}
        Ok(())
    }

    pub(crate) fn keep_alive(&mut self) -> Result<(), Fault> {
        if self.last_status.elapsed() < STATUS_EVERY { Ok(()) } else { self.send_status() }
    }

    pub(crate) fn send_status(&mut self) -> Result<(), Fault> {
        self.send(Lsn(0))
    }

    fn send(&mut self, flushed: Lsn) -> Result<(), Fault> {
        // Written, flushed and applied; then a time, which stays zero, and a wish for a reply.
        let mut status = [0; 34];
        status[0] = b'r';
        status[1..9].copy_from_slice(&self.received.0.to_be_bytes());
        status[9..17].copy_from_slice(&flushed.0.to_be_bytes());
        status[33] = u8::from(self.wire.silence() >= STATUS_EVERY);
        self.last_status = Instant::now();
        self.wire.send_copy_data(&status).map_err(fault)
    }
}

/// Whether a whole message has arrived, without waiting for one.
#[inline]
pub(crate) fn has_frame(wire: &mut Wire) -> Result<bool, Fault> {
    while !wire.has_frame() {
        if !wire.receive(Duration::ZERO).map_err(fault)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn stream_fault(error: Error) -> Fault {
    match error.code() {
        // A slot, publication or WAL segment that is gone, and a slot that is invalid.
        Some("42704" | "58P01" | "55000") => gap(format_args!("PostgreSQL says: {error}")),
        // The server fails on that change however often it is asked.
        Some("22P05" | "22021") => gap(format_args!(
            "a change holds text that PostgreSQL cannot convert to UTF-8 ({error}), which must be \
             corrected in its table; capture cannot get past that change"
        )),
        _ => fault(error),
    }
}
