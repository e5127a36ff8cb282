//! Reading a queue a page at a time, and consuming it.

use std::ops::Range;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use tjnl_queue::SenderStatus;
use tjnl_queue::store::{
    Bookmark, Boundary, Claim, Contents, Deliveries, Depth, Entry, Mode, Reader, Stamp, Terms,
    Visit, Want,
};

use crate::client::{Client, Row, Statement, value};
use crate::retention;
use crate::session::{Failure, Result, Session};
use crate::tables::{Tables, bytes};

/// Pages start small, since many reads stop early, and grow while the read goes on.
const PAGE_MESSAGES: Range<i64> = 128..8192;
const PAGE_BYTES: i64 = 2 << 20;
/// A waiting consumer still looks this often, to notice a pause or a connection that has died.
const LOOK_EVERY: Duration = Duration::from_secs(2);
const ENTRY: &str = "payload_bytes, tag, flags, put_at";

pub(crate) struct PgReader {
    session: Session,
    tables: Tables,
    end: Statement,
    headers: Statement,
    payloads: Statement,
    /// When the end was last asked for, and whether a wait has run out since, with no notification.
    asked: Instant,
    quiet: bool,
    /// The consumer's cursor, and the times of its deliveries.
    consumed: (Boundary, Deliveries),
}

impl PgReader {
    pub(crate) fn open(mut session: Session, tables: Tables) -> tjnl_queue::Result<Self> {
        let Tables { messages, number, write, own, .. } = &tables;
        let page = format!(
            "FROM {messages} WHERE {own} AND {number} >= $1 AND {number} < $2 ORDER BY {number}"
        );
        let (end, headers, payloads) = session.run(|client| {
            Ok((
                client.prepare(format!("SELECT next_number FROM {write} WHERE {own}"))?,
                client.prepare(format!("SELECT {number}, {ENTRY} {page} LIMIT $3"))?,
                client.prepare(format!(
                    "SELECT {number}, {ENTRY}, payload FROM (SELECT * {page} LIMIT $3) page
                     WHERE bytes_before < {PAGE_BYTES} + (SELECT bytes_before {page} LIMIT 1)
                     ORDER BY {number}"
                ))?,
            ))
        })?;
        let consumed = (Boundary { number: 1, offset: 0 }, Deliveries::default());
        let asked = Instant::now();
        Ok(Self { session, tables, end, headers, payloads, asked, quiet: false, consumed })
    }

    pub(crate) fn listen(&mut self) -> tjnl_queue::Result<Bookmark> {
        self.session.run(|client| {
            client.batch_execute(&format!("LISTEN {}", self.tables.channel()))?;
            self.consumed = retention::consumed(client, &self.tables)?;
            bookmark(client, &self.tables)
        })
    }
}

impl Reader for PgReader {
    fn end(&mut self) -> tjnl_queue::Result<u64> {
        (self.asked, self.quiet) = (Instant::now(), false);
        self.session.run(|client| {
            // The answer covers these, and they would pile up for a consumer that never waits.
            client.clear_notifications()?;
            let row = client.query_prepared(&self.end, &[])?.pop().ok_or(Failure::NoRow)?;
            Ok(row.get::<i64>(0)? as u64)
        })
    }

    fn read(
        &mut self,
        numbers: Range<u64>,
        want: Want,
        visit: &mut Visit<'_>,
    ) -> tjnl_queue::Result<()> {
        let statement = if want != Want::Payloads { &self.headers } else { &self.payloads };
        let (mut next, end, mut limit) =
            (numbers.start as i64, numbers.end as i64, PAGE_MESSAGES.start);
        self.session.run(|client| {
            while next < end {
                let rows = client.query_prepared(statement, &[next, end, limit].map(value))?;
                let Some(last) = rows.last() else { break };
                next = last.get::<i64>(0)? + 1;
                limit = (2 * rows.len() as i64).clamp(PAGE_MESSAGES.start, PAGE_MESSAGES.end);
                for row in &rows {
                    let payload = if want != Want::Payloads { &[] } else { row.get::<&[u8]>(5)? };
                    if visit(entry(row)?, payload).is_break() {
                        return Ok(());
                    }
                }
            }
            Ok(())
        })
    }
}

impl Claim for PgReader {
    fn save(
        &mut self,
        Bookmark { cursor, skip, taken_from, state }: &Bookmark,
        terms: Terms,
    ) -> tjnl_queue::Result<()> {
        let Tables { messages, number, write, read, own, .. } = &self.tables;
        let (from, deliveries) = &mut self.consumed;
        // Only the times are used here: the rows themselves say how many bytes lie before them.
        let to = Boundary { number: *cursor, offset: 0 };
        deliveries.note(std::mem::replace(from, to), to, terms);
        let note = retention::save_deliveries(&self.tables, deliveries);
        let sql = format!(
            "WITH noted AS ({note})
             UPDATE {read} SET read_number = {cursor}, skip_from = {}, skip_to = {}, state = {},
                taken_from = $1, read_bytes = coalesce(
                    (SELECT bytes_before FROM {messages}
                     WHERE {own} AND {number} >= {cursor} ORDER BY {number} LIMIT 1),
                    (SELECT total_bytes FROM {write} WHERE {own}))
             WHERE {own}",
            skip.start,
            skip.end,
            bytes(state)
        );
        self.session.run(|client| {
            match client.execute(&sql, &[taken_from.and_then(|number| value(number as i64))])? {
                0 => Err(Failure::NoRow),
                _ => Ok(()),
            }
        })
    }

    fn keep_receipt(&mut self, number: u64, cursor: u64, bytes: &[u8]) -> tjnl_queue::Result<()> {
        self.session
            .run(|client| retention::keep_receipt(client, &self.tables, number, cursor, bytes))
    }

    fn wait(&mut self, at_most: Duration) -> tjnl_queue::Result<bool> {
        self.session.run(|client| {
            self.quiet = !client.notified_within(at_most)?;
            Ok(true)
        })
    }

    fn is_quiet(&self) -> bool {
        self.quiet && self.asked.elapsed() < LOOK_EVERY
    }
}

fn entry(row: &Row) -> Result<Entry> {
    let since_1970 = row.get::<SystemTime>(4)?.duration_since(UNIX_EPOCH);
    let stamp = Stamp {
        tag: row.get::<i16>(2)? as u8,
        flags: row.get::<i16>(3)? as u8,
        put_micros: since_1970.unwrap_or_default().as_micros() as i64,
    };
    Ok(Entry { number: unsigned(row, 0)?, payload_bytes: row.get::<i32>(1)? as u32, stamp })
}

pub(crate) fn unsigned(row: &Row, column: usize) -> Result<u64> {
    Ok(row.get::<i64>(column)?.max(0) as u64)
}

fn bookmark(client: &mut Client, Tables { read, own, .. }: &Tables) -> Result<Bookmark> {
    let sql = format!(
        "SELECT read_number, skip_from, skip_to, state, taken_from FROM {read} WHERE {own}"
    );
    let row = client.query_one(&sql, &[])?;
    let taken_from = row.get::<Option<i64>>(4)?.map(|number| number as u64);
    let skip = unsigned(&row, 1)?..unsigned(&row, 2)?;
    Ok(Bookmark { cursor: unsigned(&row, 0)?, skip, taken_from, state: row.get(3)? })
}

pub(crate) fn depth(
    client: &mut Client,
    Tables { write, read, own, .. }: &Tables,
) -> Result<Depth> {
    let sql = format!(
        "SELECT w.next_number - r.read_number, w.total_bytes - r.read_bytes
         FROM {write} w, {read} r WHERE w.{own} AND r.{own}"
    );
    let row = client.query_one(&sql, &[])?;
    Ok(Depth { messages: unsigned(&row, 0)?, bytes: unsigned(&row, 1)? })
}

pub(crate) fn contents(client: &mut Client, tables: &Tables) -> Result<Contents> {
    let Tables { messages, number, fifos, own, queue, .. } = tables;
    client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")?;
    let (depth, bookmark) = (depth(client, tables)?, bookmark(client, tables)?);
    let oldest = format!(
        "SELECT {number}, {ENTRY} FROM {messages}
         WHERE {own} AND {number} >= {} ORDER BY {number} LIMIT 1",
        bookmark.cursor
    );
    let oldest = client.query(&oldest, &[])?.first().map(entry).transpose()?;
    let senders = format!(
        "SELECT group_name, staged, state, mid_unit FROM {fifos}
         WHERE queue_name = $1 AND group_name <> ''"
    );
    let sender = |row: &Row| {
        let mode = if row.get(1)? { Mode::Staged } else { Mode::Direct };
        Ok(SenderStatus::new(row.get(0)?, mode, row.get(2)?, row.get(3)?))
    };
    let senders = client.query(&senders, &[value(&queue.name)])?;
    let senders = senders.iter().map(sender).collect::<Result<_>>()?;
    let held = client.query_one(
        "SELECT bool_or(key = $1) IS TRUE, bool_or(key = $2) IS TRUE
         FROM pg_locks, LATERAL (SELECT classid::bigint << 32 | objid::bigint) AS joined (key)
         WHERE locktype = 'advisory' AND objsubid = 1 AND granted
           AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
        &[tables.producer_key(), tables.consumer_key()].map(value),
    )?;
    client.batch_execute("COMMIT")?;
    let mut contents = Contents::default();
    (contents.depth, contents.bookmark, contents.senders) = (depth, bookmark, senders);
    (contents.has_producer, contents.has_consumer) = (held.get(0)?, held.get(1)?);
    contents.oldest = oldest.map(|entry| entry.stamp);
    Ok(contents)
}
