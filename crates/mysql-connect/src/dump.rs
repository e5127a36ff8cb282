//! The binary log, as a server sends it to a replica.

use std::fmt;
use std::io::{self, BufRead, Read};
use std::time::Duration;

use crate::wire::{EOF, ERROR, FULL_PART_BYTES, OK, Wire};
use crate::{Connection, Error, Flavor, quote_text};

const DUMP: u8 = 0x12;
const DUMP_BY_GTID: u8 = 0x1E;
const STOP_AT_END: u16 = 1;
/// Without it MariaDB leaves out the events that annotate rows, and offsets would not add up.
const MARIADB_SEND_ANNOTATIONS: u16 = 2;
const FIRST_OFFSET: u32 = 4;
const HEARTBEATS_IN_PATIENCE: u32 = 15;

/// Where a dump begins.
#[derive(Clone, Copy, Debug)]
pub enum DumpFrom<'a> {
    /// At an event in a log file.
    Offset {
        /// The file's name. If it is empty, the oldest file is meant.
        file: &'a str,
        /// Where the event starts. The first starts at 4.
        offset: u32,
    },
    /// With what is not in this set of MySQL's GTIDs, in the protocol's own encoding.
    MySqlGtids(&'a [u8]),
    /// After these of MariaDB's GTIDs, one for each domain, with commas between them.
    MariaDbGtids(&'a str),
}

/// The events of the binary log end to end, as in a log file after its magic bytes.
///
/// Its memory is flat however long an event is. The rotation with which the server
/// opens it has a checksum. An idle server sends a heartbeat every 2 s. The [`io::Error`] of a read
/// wraps an [`Error`], which `Error::from` gives back.
pub struct Dump {
    wire: Wire,
    /// The bytes of the present part that are not yet consumed.
    left: usize,
    /// Whether another part of the same event follows.
    continues: bool,
    end: End,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Never,
    Expected,
    Reached,
}

impl Connection {
    /// Asks for the binary log. The server's refusal shows at the first read.
    pub fn dump(self, from: DumpFrom<'_>) -> Result<Dump, Error> {
        self.start_dump(from, End::Never)
    }

    /// As [`dump`](Self::dump), but it ends where the log does now, and the server then lets go of it.
    /// A server may also end it early in the same way, when it is killed or shut down.
    pub fn dump_to_end(self, from: DumpFrom<'_>) -> Result<Dump, Error> {
        self.start_dump(from, End::Expected)
    }

    fn start_dump(mut self, from: DumpFrom<'_>, end: End) -> Result<Dump, Error> {
        let flavor = self.server().flavor;
        let mut flags = if end == End::Never { 0 } else { STOP_AT_END };
        if flavor == Flavor::MariaDb {
            flags |= MARIADB_SEND_ANNOTATIONS;
        }
        let period = (self.facts.patience / HEARTBEATS_IN_PATIENCE).as_nanos();
        // MySQL has renamed these variables. MariaDB's capability 4 is to understand its GTIDs.
        self.execute(&format!(
            "SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32',
                @master_heartbeat_period = {period}, @source_heartbeat_period = {period},
                @mariadb_slave_capability = 4"
        ))?;
        let (code, request) = match (from, flavor) {
            (DumpFrom::Offset { file, offset }, _) => (DUMP, by_offset(flags, file, offset)?),
            (DumpFrom::MySqlGtids(gtids), Flavor::MySql) => (DUMP_BY_GTID, by_gtids(flags, gtids)?),
            (DumpFrom::MariaDbGtids(gtids), Flavor::MariaDb) => {
                // In strict mode a GTID that the log lacks is refused, and not stepped over.
                self.execute(&format!(
                    "SET @slave_connect_state = {}, @slave_gtid_strict_mode = 1",
                    quote_text(gtids)
                ))?;
                (DUMP, by_offset(flags, "", FIRST_OFFSET)?)
            }
            _ => {
                return Err(Error::other(format!(
                    "the server is {flavor}, and the GTIDs to go on from are not of that kind; \
                     check that it is the right server"
                )));
            }
        };
        let mut wire = self.into_wire();
        wire.command(code, &request, &["the binary log"])?;
        Ok(Dump { wire, left: 0, continues: false, end })
    }
}

impl Dump {
    /// Between events, waits for at most this long, and says whether the next, or the end, has
    /// begun to arrive.
    /// It makes no system call if that is known already. The silence of all calls adds up.
    pub fn wait(&mut self, at_most: Duration) -> Result<bool, Error> {
        // An event that fills its last part is ended by an empty one.
        if self.left == 0 && self.continues {
            self.begin_part()?;
        }
        let is_known = self.end == End::Reached || !self.wire.unread().is_empty();
        Ok(is_known || self.wire.receive(1, at_most)?)
    }

    #[inline]
    fn fill(&mut self) -> Result<(), Error> {
        while self.left == 0 {
            if self.end == End::Reached {
                return Ok(());
            }
            self.begin_part()?;
        }
        self.wire.need(1)
    }

    fn begin_part(&mut self) -> Result<(), Error> {
        if self.continues {
            self.left = self.wire.next_part()?;
            self.continues = self.left == FULL_PART_BYTES;
            return Ok(());
        }
        let length = self.wire.first_part()?;
        self.wire.need(length.min(1))?;
        if length == 0 || self.wire.unread()[0] != OK {
            return self.read_ending(length);
        }
        self.wire.consume(1);
        self.left = length - 1;
        self.continues = length == FULL_PART_BYTES;
        Ok(())
    }

    /// Reads a packet that is no event.
    #[cold]
    fn read_ending(&mut self, length: usize) -> Result<(), Error> {
        let error = match self.wire.need(length).map(|()| &self.wire.unread()[..length]) {
            Ok(packet @ [ERROR, ..]) => Error::from_packet(packet),
            Ok([EOF, ..]) if self.end == End::Expected => {
                self.end = End::Reached;
                return Ok(());
            }
            Ok([EOF, ..]) => Error::network("the server has stopped sending its binary log"),
            Ok(_) => Error::garbled("something else in place of an event"),
            Err(error) => error,
        };
        Err(self.wire.fail(error))
    }
}

impl BufRead for Dump {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.fill().map_err(io::Error::other)?;
        let unread = self.wire.unread();
        Ok(&unread[..unread.len().min(self.left)])
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        let count = count.min(self.left).min(self.wire.unread().len());
        self.wire.consume(count);
        self.left -= count;
    }
}

impl Read for Dump {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if into.is_empty() {
            return Ok(0);
        }
        let count = self.fill_buf()?.read(into)?;
        self.consume(count);
        Ok(count)
    }
}

impl fmt::Debug for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dump").finish_non_exhaustive()
    }
}

fn by_offset(flags: u16, file: &str, offset: u32) -> Result<Vec<u8>, Error> {
    Ok([&offset.to_le_bytes()[..], &flags.to_le_bytes(), &server_id()?, file.as_bytes()].concat())
}

fn by_gtids(flags: u16, gtids: &[u8]) -> Result<Vec<u8>, Error> {
    let (flags, file_name_length) = (flags.to_le_bytes(), 0u32.to_le_bytes());
    let offset = u64::from(FIRST_OFFSET).to_le_bytes();
    let length = u32::try_from(gtids.len()).map_err(|_| {
        Error::other("the set of GTIDs to go on from is too large to send to the server")
    })?;
    let length = length.to_le_bytes();
    Ok([&flags[..], &server_id()?, &file_name_length, &offset, &length, gtids].concat())
}

/// A server ends the dump of a replica when another comes with the same id. People choose low ones.
fn server_id() -> Result<[u8; 4], Error> {
    let random = getrandom::u32();
    let random = random.map_err(|error| {
        Error::other(format!("the operating system gives no random numbers: {error}"))
    })?;
    Ok((random | 1 << 31).to_le_bytes())
}
