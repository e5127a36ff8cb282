//! Statements and their answers.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use crate::row::{is_row, split_number};
use crate::wire::{EOF, ERROR, OK, Wire};
use crate::{Cells, Error, Flavor, Row, Server};

const QUERY: u8 = 0x03;
const FILE_REQUEST: u8 = 0xFB;
const MORE_RESULTS: u16 = 0x0008;
/// A row that starts with the byte of [`EOF`] has eight bytes of length after it.
const LONGEST_EOF: usize = 8;

/// A session that has logged in.
///
/// Whatever the server's defaults are, it has utf8mb4, the time zone `+00:00`, autocommit, and the
/// `sql_mode` `STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION`. The SQL of one call may be several
/// statements, with semicolons between them. The first that fails ends the call.
///
/// After an error that has a [code](Error::code), the connection goes on if its session does.
pub struct Connection {
    /// A dump takes it away.
    wire: Option<Wire>,
    pub(crate) facts: Facts,
    answer: Answer,
    affected: u64,
    warnings: u64,
}

/// What is learnt at login.
#[derive(Clone, Copy)]
pub(crate) struct Facts {
    pub(crate) server: Server,
    pub(crate) id: u64,
    pub(crate) max_statement_bytes: usize,
    pub(crate) patience: Duration,
}

/// What the server has yet to send.
#[derive(Clone, Copy)]
enum Answer {
    Nothing,
    Result,
    Rows { width: usize },
}

impl Connection {
    /// Its facts are stand-ins until the login has asked for them.
    pub(crate) fn new(wire: Wire, patience: Duration) -> Self {
        let server = Server { flavor: Flavor::MySql, version: (0, 0, 0) };
        let facts = Facts { server, id: 0, max_statement_bytes: usize::MAX, patience };
        Self { wire: Some(wire), facts, answer: Answer::Nothing, affected: 0, warnings: 0 }
    }

    /// The server's family and version.
    pub fn server(&self) -> Server {
        self.facts.server
    }

    /// The session's number in the server's process list.
    pub fn id(&self) -> u64 {
        self.facts.id
    }

    /// The longest SQL that the server takes in one call. Longer SQL is refused before it is sent.
    pub fn max_statement_bytes(&self) -> usize {
        self.facts.max_statement_bytes
    }

    /// How many warnings and notes the statements of the last call have raised.
    pub fn warnings(&self) -> u64 {
        self.warnings
    }

    /// Runs SQL, and counts the rows that it changed.
    pub fn execute(&mut self, sql: &str) -> Result<u64, Error> {
        self.execute_bytes(sql.as_bytes())
    }

    /// As [`execute`](Self::execute), for SQL that has binary strings in it.
    pub fn execute_bytes(&mut self, sql: &[u8]) -> Result<u64, Error> {
        self.send(sql)?;
        self.finish()?;
        Ok(self.affected)
    }

    /// Runs SQL, and gives all its rows.
    pub fn query(&mut self, sql: &str) -> Result<Vec<Row>, Error> {
        self.start_rows(sql)?;
        let mut rows = Vec::new();
        while let Some(cells) = self.next_row()? {
            rows.push(cells.into());
        }
        Ok(rows)
    }

    /// Runs SQL that must give exactly one row.
    pub fn one(&mut self, sql: &str) -> Result<Row, Error> {
        let [row] = self.query(sql)?.try_into().map_err(|rows: Vec<_>| {
            let (count, verb) = (rows.len(), verb(sql.as_bytes()));
            Error::other(format!("the server's answer to {verb} has {count} rows, and not one"))
        })?;
        Ok(row)
    }

    /// Runs SQL whose rows [`next_row`](Self::next_row) gives. Rows that are left unread are passed
    /// over by the next statement, so drop the connection to be rid of very many.
    pub fn start_rows(&mut self, sql: &str) -> Result<(), Error> {
        self.send(sql.as_bytes())?;
        self.read_result()
    }

    /// The next row, or `None` after the last.
    pub fn next_row(&mut self) -> Result<Option<Cells<'_>>, Error> {
        let packet = self.next_row_packet()?;
        Ok(packet.map(|packet| Cells::new(self.wire().bytes(packet))))
    }

    pub(crate) fn wire(&mut self) -> &mut Wire {
        self.wire.as_mut().expect("only `into_wire` takes the wire")
    }

    pub(crate) fn into_wire(mut self) -> Wire {
        self.wire.take().expect("only this takes the wire")
    }

    fn send(&mut self, sql: &[u8]) -> Result<(), Error> {
        self.finish()?;
        // The server would hang up in mid-send, and that would look like a passing fault.
        if sql.len() > self.facts.max_statement_bytes {
            return Err(Error::other(format!(
                "a statement of {} bytes is longer than the {} that the server takes; raise its \
                 max_allowed_packet",
                sql.len(),
                self.facts.max_statement_bytes
            )));
        }
        (self.affected, self.warnings) = (0, 0);
        self.wire().command(QUERY, sql, &["the answer to ", verb(sql)])?;
        self.answer = Answer::Result;
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Error> {
        while self.next_row_packet()?.is_some() {}
        Ok(())
    }

    fn next_row_packet(&mut self) -> Result<Option<Range<usize>>, Error> {
        loop {
            match self.answer {
                Answer::Nothing => return Ok(None),
                Answer::Result => self.read_result()?,
                Answer::Rows { width } => {
                    let packet = self.packet()?;
                    match *self.wire().bytes(packet.clone()) {
                        [EOF, a, b, c, d, ..] if packet.len() <= LONGEST_EOF => {
                            self.end_result([c, d], [a, b]);
                        }
                        ref row if is_row(row, width) => return Ok(Some(packet)),
                        _ => return Err(self.garbled("a row that does not fit its columns")),
                    }
                }
            }
        }
    }

    /// Reads the outcome of a statement, or all that comes before its rows.
    fn read_result(&mut self) -> Result<(), Error> {
        let packet = self.packet()?;
        match self.wire().bytes(packet) {
            [OK, rest @ ..] => {
                let Some((affected, [a, b, c, d])) = split_outcome(rest) else {
                    return Err(self.garbled("an incomplete OK packet"));
                };
                self.affected = self.affected.saturating_add(affected);
                self.end_result([a, b], [c, d]);
                Ok(())
            }
            // We never offer files at login, so no honest server asks.
            [FILE_REQUEST, ..] => Err(self.wire().fail(Error::other(
                "the server asked for a local file, and none is ever sent; check that it is the \
                 right server",
            ))),
            bytes => match split_number(bytes) {
                Some((width @ 1..=0xFFFF, [])) => self.pass_over_columns(width as usize),
                _ => Err(self.garbled("no count of columns")),
            },
        }
    }

    fn pass_over_columns(&mut self, width: usize) -> Result<(), Error> {
        for _ in 0..width {
            self.packet()?;
        }
        let end = self.packet()?;
        if self.wire().bytes(end).first() != Some(&EOF) {
            return Err(self.garbled("too many columns"));
        }
        self.answer = Answer::Rows { width };
        Ok(())
    }

    fn end_result(&mut self, status: [u8; 2], warnings: [u8; 2]) {
        let has_more = u16::from_le_bytes(status) & MORE_RESULTS != 0;
        self.answer = if has_more { Answer::Result } else { Answer::Nothing };
        self.warnings += u64::from(u16::from_le_bytes(warnings));
    }

    /// The next packet, unless it is an error. That ends the whole answer.
    #[inline]
    fn packet(&mut self) -> Result<Range<usize>, Error> {
        let packet = self.wire().packet()?;
        if let bytes @ [ERROR, ..] = self.wire().bytes(packet.clone()) {
            let error = Error::from_packet(bytes);
            self.answer = Answer::Nothing;
            return Err(error);
        }
        Ok(packet)
    }

    fn garbled(&mut self, what: &str) -> Error {
        self.wire().fail(Error::garbled(what))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(wire) = &mut self.wire {
            wire.quit();
        }
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Connection({}, session {})", self.facts.server, self.facts.id)
    }
}

/// The count of changed rows in an OK packet, and the bytes of its status and its warnings.
fn split_outcome(bytes: &[u8]) -> Option<(u64, [u8; 4])> {
    let (affected, rest) = split_number(bytes)?;
    let (_last_insert_id, rest) = split_number(rest)?;
    Some((affected, *rest.first_chunk()?))
}

/// The first word of a statement. No more of it may be shown, since it may hold the user's values.
fn verb(sql: &[u8]) -> &str {
    let sql = sql.trim_ascii_start();
    let length = sql.iter().take(16).take_while(|byte| byte.is_ascii_alphabetic()).count();
    str::from_utf8(&sql[..length]).ok().filter(|word| !word.is_empty()).unwrap_or("a statement")
}
