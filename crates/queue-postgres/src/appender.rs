//! A sender. Messages go by binary `COPY`, in a transaction that the commit ends.
//!
//! A commit is one request, which the server runs to its end with no further word from us. So the
//! row of the write cursor, which orders the senders, is never held by one that has stalled.

use tjnl_queue::store::{Appender, Depth, Mode, Resume, Role, Stamp};

use crate::client::value;
use crate::reader::depth;
use crate::session::Session;
use crate::tables::{BODY, Tables, bytes};

const BUFFER_BYTES: usize = 1 << 20;
const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
/// From 1970 to PostgreSQL's epoch.
const EPOCH_MICROS: i64 = 946_684_800_000_000;

/// A place in a run of messages: the next one's number, and the bytes of payload before it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Count {
    number: i64,
    bytes: i64,
}

impl Count {
    fn add(&mut self, payload: &[u8]) {
        self.number += 1;
        self.bytes += payload.len() as i64;
    }
}

pub(crate) struct PgAppender {
    session: Session,
    tables: Tables,
    sender: String,
    mode: Mode,
    copy: String,
    rows: Vec<u8>,
    in_transaction: bool,
    /// The end of the queue, which only a direct sender knows.
    tail: Count,
    /// In the sender's own numbers: the end of what it has put, of what its next commit will show,
    /// and of what the queue has.
    put: Count,
    ready: Count,
    shown: Count,
    mid_unit: bool,
    discarded: bool,
}

impl PgAppender {
    pub(crate) fn lock(
        session: &mut Session,
        tables: &Tables,
        sender: &str,
        mode: Mode,
    ) -> tjnl_queue::Result<()> {
        let key = tables.producer_key();
        if mode == Mode::Direct {
            return session.lock(&format!("pg_advisory_lock({key})"), Role::Producer);
        }
        session.lock(&format!("pg_advisory_lock_shared({key})"), Role::Producer)?;
        let own = format!("pg_advisory_lock(hashtextextended('{sender}', {key}))");
        session.lock(&own, Role::Sender(sender))
    }

    pub(crate) fn open(
        mut session: Session,
        tables: Tables,
        sender: &str,
        mode: Mode,
    ) -> tjnl_queue::Result<(Box<dyn Appender>, Resume)> {
        let Tables { messages, number, write, fifos, staged, own, queue, .. } = &tables;
        let into = match mode {
            Mode::Direct => format!("{messages} (fifo_id, {number}, {BODY})"),
            Mode::Staged => format!("{staged} ({BODY})"),
        };
        let copy = format!("COPY {into} FROM STDIN BINARY");
        let (tail, put, shown, resume) = session.run(|client| {
            let sql = format!(
                "SELECT w.next_number, w.total_bytes,
                    coalesce(s.next_number, 1), coalesce(s.total_bytes, 0),
                    coalesce(s.read_number, 1), coalesce(s.read_bytes, 0),
                    s.state, s.mid_unit IS TRUE,
                    (SELECT min(group_name) FROM {fifos}
                     WHERE queue_name = $1 AND mid_unit AND NOT staged)
                 FROM {write} w LEFT JOIN {fifos} s ON s.queue_name = $1 AND s.group_name = $2
                 WHERE w.{own}"
            );
            let row = client.query_one(&sql, &[value(&queue.name), value(sender)])?;
            let count =
                |at| row.get(at).and_then(|number| Ok(Count { number, bytes: row.get(at + 1)? }));
            let resume =
                Resume { position: row.get(6)?, mid_unit: row.get(7)?, open_unit: row.get(8)? };
            Ok((count(0)?, count(2)?, count(4)?, resume))
        })?;
        let this = Self {
            session,
            tables,
            sender: sender.to_owned(),
            mode,
            copy,
            rows: Vec::new(),
            in_transaction: false,
            tail,
            put,
            ready: shown,
            shown,
            mid_unit: resume.mid_unit,
            discarded: false,
        };
        Ok((Box::new(this), resume))
    }

    fn field(&mut self, value: &[u8]) {
        self.rows.extend_from_slice(&(value.len() as i32).to_be_bytes());
        self.rows.extend_from_slice(value);
    }

    fn send_rows(&mut self) -> tjnl_queue::Result<()> {
        self.session.run(|client| {
            if !std::mem::replace(&mut self.in_transaction, true) {
                client.batch_execute("BEGIN")?;
            }
            if !self.rows.is_empty() {
                client.copy_in(&self.copy, &[COPY_HEADER, &self.rows, &(-1i16).to_be_bytes()])?;
            }
            Ok(())
        })?;
        self.rows.clear();
        self.rows.shrink_to(2 * BUFFER_BYTES);
        Ok(())
    }

    /// Gives the messages that are ready their places in the queue.
    fn show(&self) -> String {
        let Tables { messages, number, write, staged, own, .. } = &self.tables;
        let Self { sender, ready, shown, .. } = self;
        let mut sql = format!(
            "UPDATE {write} SET next_number = next_number + {}, total_bytes = total_bytes + {}
             WHERE {own}; NOTIFY {};",
            ready.number - shown.number,
            ready.bytes - shown.bytes,
            self.tables.channel()
        );
        if self.mode == Mode::Staged {
            let place = format!("bytes_before + total_bytes - {}", ready.bytes);
            sql += &format!(
                "INSERT INTO {messages} (fifo_id, {number}, {BODY})
                 SELECT fifo_id, group_message_number + next_number - {end}, {}
                 FROM {staged}, (SELECT fifo_id, next_number, total_bytes FROM {write} WHERE {own}) w
                 WHERE group_name = '{sender}'
                   AND group_message_number >= {} AND group_message_number < {end};",
                BODY.replace("bytes_before", &place),
                shown.number,
                end = ready.number,
            );
        }
        sql
    }

    fn record(&self, position: Option<&[u8]>) -> String {
        let (Tables { fifos, queue, .. }, Self { sender, put, ready, mid_unit, .. }) =
            (&self.tables, self);
        let (name, staged) = (&queue.name, self.mode == Mode::Staged);
        let row = format!("queue_name = '{name}' AND group_name = '{sender}'");
        let Some(position) = position else { return format!("DELETE FROM {fifos} WHERE {row};") };
        // Not an upsert, which would use up a FIFO_ID at each commit.
        format!(
            "INSERT INTO {fifos} (queue_name, group_name) SELECT '{name}', '{sender}'
             WHERE NOT EXISTS (SELECT FROM {fifos} WHERE {row});
             UPDATE {fifos} SET next_number = {}, total_bytes = {}, read_number = {},
                read_bytes = {}, staged = {staged}, mid_unit = {mid_unit}, state = {} WHERE {row};",
            put.number,
            put.bytes,
            ready.number,
            ready.bytes,
            bytes(position)
        )
    }
}

impl Appender for PgAppender {
    fn put(&mut self, stamp: Stamp, payload: &[u8]) -> tjnl_queue::Result<()> {
        let direct = self.mode == Mode::Direct;
        self.rows.extend_from_slice(&if direct { 10i16 } else { 8 }.to_be_bytes());
        if direct {
            self.field(&self.tables.fifo_id.to_be_bytes());
            self.field(&self.tail.number.to_be_bytes());
        }
        self.rows.extend_from_slice(&(self.sender.len() as i32).to_be_bytes());
        self.rows.extend_from_slice(self.sender.as_bytes());
        self.field(&self.put.number.to_be_bytes());
        self.field(&if direct { self.tail.bytes } else { self.put.bytes }.to_be_bytes());
        self.field(&(payload.len() as i32).to_be_bytes());
        self.field(&i16::from(stamp.tag).to_be_bytes());
        self.field(&i16::from(stamp.flags).to_be_bytes());
        self.field(&(stamp.put_micros.max(0) - EPOCH_MICROS).to_be_bytes());
        self.field(payload);
        self.tail.add(payload);
        self.put.add(payload);
        self.mid_unit = !stamp.is_last();
        if direct || stamp.is_last() {
            self.ready = self.put;
        }
        if self.rows.len() >= BUFFER_BYTES { self.send_rows() } else { Ok(()) }
    }

    fn discard(&mut self) -> tjnl_queue::Result<()> {
        (self.shown, self.ready, self.mid_unit, self.discarded) = (self.put, self.put, false, true);
        Ok(())
    }

    fn commit(&mut self, position: Option<&[u8]>) -> tjnl_queue::Result<()> {
        self.send_rows()?;
        let shows = self.ready != self.shown;
        let mut sql = self.record(position) + &if shows { self.show() } else { String::new() };
        if self.mode == Mode::Staged && (shows || self.discarded) {
            // From the last commit's end, or each would walk over all the dead rows before it.
            let from = if self.discarded { 0 } else { self.shown.number };
            sql += &format!(
                "DELETE FROM {} WHERE group_name = '{}'
                   AND group_message_number >= {from} AND group_message_number < {};",
                self.tables.staged, self.sender, self.ready.number
            );
        }
        self.session.run(|client| client.batch_execute(&(sql + "COMMIT")))?;
        (self.shown, self.in_transaction, self.discarded) = (self.ready, false, false);
        Ok(())
    }

    fn depth(&mut self) -> tjnl_queue::Result<Depth> {
        self.session.run(|client| depth(client, &self.tables))
    }
}
