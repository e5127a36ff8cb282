//! The server's binary log as a run of transactions, and our place in it.
//!
//! The server calls the events of one transaction, or of one DDL statement, a *group*.

pub(crate) mod continuity;
pub(crate) mod server;

mod cursor;
mod maps;
mod naming;
mod place;

use std::time::Duration;

use tjnl_model::{Fault, FaultKind};
use tjnl_mysql_binlog::{Body, Event, EventReader};
use tjnl_mysql_connect::{Connection, Dump, DumpFrom, Flavor};

pub(crate) use self::cursor::{Cursor, Ending, Item};
pub(crate) use self::maps::Maps;
pub(crate) use self::naming::{Naming, Side};
pub(crate) use self::place::{LastGroup, Place, Spot, as_text, fingerprint};
use crate::site::Site;

/// The server's codes for a log that it cannot send from where it was asked to, and for a missing file.
const CANNOT_SEND: [u16; 2] = [1236, 29];

type StartDump = fn(Connection, DumpFrom<'_>) -> Result<Dump, tjnl_mysql_connect::Error>;

/// A connection that reads the log.
pub(crate) struct Log {
    events: EventReader<Dump>,
    pub(crate) cursor: Cursor,
}

impl Log {
    /// Reads on from `place`, which has been [found](continuity::locate) on this server.
    pub(crate) fn open(site: &Site, naming: &Naming, place: &Place) -> Result<Self, Fault> {
        Self::open_with(Connection::dump, site, naming, place)
    }

    /// The same, for a short reading. It does not wait at the log's end, so no thread lingers on the server.
    pub(crate) fn open_to_end(site: &Site, naming: &Naming, place: &Place) -> Result<Self, Fault> {
        Self::open_with(Connection::dump_to_end, site, naming, place)
    }

    fn open_with(
        dump: StartDump,
        site: &Site,
        naming: &Naming,
        place: &Place,
    ) -> Result<Self, Fault> {
        let connection = server::connect_to(site, &place.server)?;
        let flavor = connection.server().flavor;
        let at = |dump, place| Self {
            events: EventReader::new(dump),
            cursor: Cursor::new(flavor, naming, place),
        };
        let Some(spot) = &place.spot else {
            let dump = match flavor {
                Flavor::MySql => {
                    dump(connection, DumpFrom::MySqlGtids(&place.gtids().to_mysql_wire()))
                }
                Flavor::MariaDb => {
                    dump(connection, DumpFrom::MariaDbGtids(&place.gtids().to_mariadb_state()))
                }
            };
            return Ok(at(dump?, place.clone()));
        };
        // A dump cannot start beyond 4 GiB, which a huge transaction can make a file outgrow.
        let offset = spot.offset.try_into().unwrap_or(Spot::FIRST_OFFSET);
        let start =
            Place { spot: Some(Spot { offset: offset.into(), ..spot.clone() }), ..place.clone() };
        let mut log = at(dump(connection, DumpFrom::Offset { file: &spot.file, offset })?, start);
        while !log.cursor.has_reached(spot) {
            if log.next()?.0.ends_group() {
                log.cursor.pass_group();
            }
        }
        Ok(Self { cursor: Cursor::new(flavor, naming, place.clone()), ..log })
    }

    /// Goes back to the start of the open group.
    pub(crate) fn go_back(&mut self, site: &Site, naming: &Naming) -> Result<(), Fault> {
        let mut again = Self::open(site, naming, self.cursor.place())?;
        again.cursor.settles_at = self.cursor.settles_at.take();
        *self = again;
        Ok(())
    }

    /// Whether an event has come, or does within this time.
    pub(crate) fn wait(&mut self, at_most: Duration) -> Result<bool, Fault> {
        Ok(self.events.is_inside_payload() || self.events.input().wait(at_most)?)
    }

    /// The next event, and its length.
    pub(crate) fn next(&mut self) -> Result<(Item<'_>, usize), Stop> {
        let event = next_event(&mut self.events)?;
        let length = match &event.body {
            Body::Rows(rows) => rows.images.len().max(event.bytes.len()),
            _ => event.bytes.len(),
        };
        Ok((self.cursor.take(event), length))
    }
}

/// When a file of the log was begun, in seconds since 1970.
pub(crate) fn file_began(site: &Site, file: &str) -> Result<u32, Fault> {
    let mut events = probe(site.connect()?, file, Spot::FIRST_OFFSET)?;
    loop {
        let event = next_event(&mut events)?;
        if let Body::Format = event.body {
            return Ok(event.seconds);
        }
    }
}

/// Reads a few events, and leaves no thread waiting on the server.
fn probe(connection: Connection, file: &str, offset: u32) -> Result<EventReader<Dump>, Fault> {
    Ok(EventReader::new(connection.dump_to_end(DumpFrom::Offset { file, offset })?))
}

fn next_event(events: &mut EventReader<Dump>) -> Result<Event<'_>, Stop> {
    if events.has_ended()? { Err(Stop::Ended) } else { Ok(events.next_event()?) }
}

/// Why there is no next event.
pub(crate) enum Stop {
    /// A dump that does not wait has reached the end.
    Ended,
    Refused(tjnl_mysql_connect::Error),
    Lost(tjnl_mysql_connect::Error),
    Garbled(tjnl_mysql_binlog::Error),
}

impl From<tjnl_mysql_binlog::Error> for Stop {
    fn from(error: tjnl_mysql_binlog::Error) -> Self {
        match error {
            tjnl_mysql_binlog::Error::Input(error) => {
                match tjnl_mysql_connect::Error::from(error) {
                    error if error.code().is_some_and(|code| CANNOT_SEND.contains(&code)) => {
                        Self::Refused(error)
                    }
                    error => Self::Lost(error),
                }
            }
            error => Self::Garbled(error),
        }
    }
}

impl From<Stop> for Fault {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Ended => {
                Self::new(FaultKind::Transient, "the server stopped sending its binary log")
            }
            Stop::Refused(error) => Self::new(FaultKind::Transient, error),
            Stop::Lost(error) => error.into(),
            Stop::Garbled(error) => gap(format!("the binary log cannot be read: {error}")),
        }
    }
}

/// A gap that only a restart closes.
pub(crate) fn gap(cause: impl Into<String>) -> Fault {
    Fault::new(FaultKind::Gap, cause.into()).advise_restart()
}
