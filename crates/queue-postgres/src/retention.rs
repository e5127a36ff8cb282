//! What a queue keeps of its deliveries: their times, the messages and the receipts.
//!
//! The times and the receipts are rows of the queue's table of staged units, under names that no
//! sender can have. So a store that an earlier release made needs no new table, which a role that
//! only consumes could neither make nor use, and senders of that release go on as before. The payload
//! of such a row is `version u8 | content | CRC-32C of both u32`.

use std::ops::Range;

use tjnl_queue::store::{Boundary, Deliveries, Retained, Terms};
use tjnl_queue::{Error, ErrorKind, RECEIPT_BYTES_KEPT, RECEIPTS_KEPT};

use crate::catalog;
use crate::client::Client;
use crate::reader::unsigned;
use crate::session::Result;
use crate::tables::{BODY, System, Tables, bytes};

const VERSION: u8 = 1;
/// Its one row has JSON for content.
const DELIVERIES: &str = "'#deliveries'";
/// The content of each row is `the cursor when it was kept u64, big-endian | bytes`.
const RECEIPTS: &str = "'#receipts'";
const SWEEP_ROWS: u64 = 4096;
const PAGE_RECEIPTS: u64 = 1024;
const PAGE_BYTES: u64 = 2 << 20;

fn seal(parts: &[&[u8]]) -> Vec<u8> {
    let mut sealed = vec![VERSION];
    sealed.extend(parts.iter().copied().flatten());
    sealed.extend(crc_fast::crc32_iscsi(&sealed).to_le_bytes());
    sealed
}

/// The content, or `None` if it fails its checksum.
fn unseal<'a>(sealed: &'a [u8], tables: &Tables) -> Result<Option<&'a [u8]>> {
    let intact = (sealed.split_last_chunk())
        .filter(|(body, checksum)| crc_fast::crc32_iscsi(body).to_le_bytes() == **checksum);
    match intact.and_then(|(body, _)| body.split_first()) {
        None => Ok(None),
        Some((&VERSION, content)) => Ok(Some(content)),
        Some((version, _)) => {
            let text = format!(
                "a row of {} has format version {version}, which is newer than this program; \
                 upgrade the program",
                tables.staged
            );
            Err(Error::new(ErrorKind::Failed, text).into())
        }
    }
}

/// The cursor, and the times of delivery. If those are damaged, nothing is retained.
pub(crate) fn consumed(client: &mut Client, tables: &Tables) -> Result<(Boundary, Deliveries)> {
    let Tables { read, staged, own, .. } = tables;
    let sql = format!(
        "SELECT read_number, read_bytes,
            coalesce((SELECT payload FROM {staged} WHERE group_name = {DELIVERIES} LIMIT 1), '')
         FROM {read} WHERE {own}"
    );
    let row = client.query_one(&sql, &[])?;
    let deliveries =
        unseal(row.get(2)?, tables)?.and_then(|json| serde_json::from_slice(json).ok());
    let cursor = Boundary { number: unsigned(&row, 0)?, offset: unsigned(&row, 1)? };
    Ok((cursor, deliveries.unwrap_or_default()))
}

/// A statement that stores the times of delivery.
pub(crate) fn save_deliveries(Tables { staged, .. }: &Tables, deliveries: &Deliveries) -> String {
    let json = serde_json::to_vec(deliveries).expect("they are only numbers");
    format!(
        "INSERT INTO {staged} ({BODY}) VALUES ({DELIVERIES}, 0, 0, 0, 0, 0, now(), {})
         ON CONFLICT (group_name, group_message_number) DO UPDATE SET payload = excluded.payload",
        bytes(&seal(&[&json]))
    )
}

pub(crate) fn keep_receipt(
    client: &mut Client,
    Tables { staged, .. }: &Tables,
    number: u64,
    cursor: u64,
    receipt: &[u8],
) -> Result<()> {
    let payload = seal(&[&cursor.to_be_bytes(), receipt]);
    client.batch_execute(&format!(
        "DELETE FROM {staged} WHERE group_name = {RECEIPTS} AND group_message_number >= {number};
         INSERT INTO {staged} ({BODY}) VALUES ({RECEIPTS}, {number}, coalesce(
             (SELECT bytes_before + payload_bytes FROM {staged} WHERE group_name = {RECEIPTS}
              ORDER BY group_message_number DESC LIMIT 1), 0), {}, 0, 0, now(), {})",
        payload.len(),
        bytes(&payload)
    ))
}

/// The first few of these receipts.
pub(crate) fn receipts(
    client: &mut Client,
    tables: &Tables,
    numbers: &Range<u64>,
) -> Result<Vec<(u64, Vec<u8>)>> {
    let [start, end] = [numbers.start, numbers.end].map(|number| number.min(i64::MAX as u64));
    let page = format!(
        "FROM {} WHERE group_name = {RECEIPTS} AND group_message_number >= {start}
         AND group_message_number < {end} ORDER BY group_message_number",
        tables.staged
    );
    let sql = format!(
        "SELECT group_message_number, payload FROM (SELECT * {page} LIMIT {PAGE_RECEIPTS}) page
         WHERE bytes_before < {PAGE_BYTES} + (SELECT bytes_before {page} LIMIT 1) ORDER BY 1"
    );
    let mut receipts = Vec::new();
    for row in client.query(&sql, &[])? {
        let number = unsigned(&row, 0)?;
        let Some(receipt) = unseal(row.get(1)?, tables)?.and_then(|content| content.get(8..))
        else {
            let text = format!(
                "receipt {number} of queue {} fails its checksum; to go on without it, delete the \
                 row of {} with the group_name {RECEIPTS} and that number",
                tables.queue.name, tables.staged
            );
            return Err(Error::new(ErrorKind::Failed, text).into());
        };
        receipts.push((number, receipt.to_vec()));
    }
    Ok(receipts)
}

/// The numbers of the receipts, and the offsets at which they begin and end.
fn receipt_extent(
    client: &mut Client,
    Tables { staged, .. }: &Tables,
) -> Result<(Range<u64>, Range<u64>)> {
    let rows = format!("FROM {staged} WHERE group_name = {RECEIPTS} ORDER BY group_message_number");
    let sql = format!(
        "SELECT * FROM (SELECT group_message_number, bytes_before {rows} LIMIT 1) oldest,
            (SELECT group_message_number, bytes_before + payload_bytes {rows} DESC LIMIT 1) newest"
    );
    let Some(row) = client.query(&sql, &[])?.pop() else { return Ok((0..0, 0..0)) };
    Ok((unsigned(&row, 0)?..unsigned(&row, 2)? + 1, unsigned(&row, 1)?..unsigned(&row, 3)?))
}

/// The first message from `from` on that is there, or the cursor if none lies before that.
fn first_from(
    client: &mut Client,
    tables: &Tables,
    from: u64,
    cursor: Boundary,
) -> Result<Boundary> {
    let Tables { messages, number, own, .. } = tables;
    let sql = format!(
        "SELECT {number}, bytes_before FROM {messages}
         WHERE {own} AND {number} >= {from} AND {number} < {} ORDER BY {number} LIMIT 1",
        cursor.number
    );
    let Some(row) = client.query(&sql, &[])?.pop() else { return Ok(cursor) };
    Ok(Boundary { number: unsigned(&row, 0)?, offset: unsigned(&row, 1)? })
}

pub(crate) fn retained(client: &mut Client, tables: &Tables, terms: Terms) -> Result<Retained> {
    let (cursor, deliveries) = consumed(client, tables)?;
    let (_, receipts) = receipt_extent(client, tables)?;
    let room = terms.message_bytes(receipts.end.saturating_sub(receipts.start));
    let floor = cursor.offset.saturating_sub(room);
    let mut first = first_from(client, tables, deliveries.unexpired(cursor, terms).number, cursor)?;
    if first.offset < floor {
        // No index has the offsets, but they grow with the numbers.
        let (mut low, mut high) = (first.number + 1, cursor.number);
        first = cursor;
        while low < high {
            let middle = low.midpoint(high);
            match first_from(client, tables, middle, cursor)? {
                found if found.offset < floor => low = found.number + 1,
                found => (high, first) = (middle, found),
            }
        }
    }
    Ok(Retained::between(first, cursor))
}

/// Says whether it removed anything.
pub(crate) fn sweep(client: &mut Client, tables: &Tables, terms: Terms) -> Result<bool> {
    let from = retained(client, tables, terms)?.from;
    let removed = remove_messages(client, tables, from)?;
    let (numbers, offsets) = receipt_extent(client, tables)?;
    let sql = format!(
        "DELETE FROM {} WHERE group_name = {RECEIPTS} AND group_message_number < {}
            AND (group_message_number < {} OR bytes_before + payload_bytes <= {})
            AND substring(payload FROM 2 FOR 8) < {}",
        tables.staged,
        numbers.start.saturating_add(SWEEP_ROWS),
        numbers.end.saturating_sub(RECEIPTS_KEPT),
        offsets.end.saturating_sub(RECEIPT_BYTES_KEPT),
        bytes(&from.to_be_bytes())
    );
    Ok(client.execute(&sql, &[])? > 0 || removed)
}

/// Removes all delivered messages of a system, and lets the server use their space again.
pub(crate) fn give_up(client: &mut Client, system: &System) -> Result<()> {
    for queue in catalog::queues(client, system, None)?.iter().filter(|it| it.kind.is_stored()) {
        // A queue that is damaged must not stop the others.
        let _ = catalog::tables(client, system, queue).and_then(|tables| {
            let (cursor, _) = consumed(client, &tables)?;
            while remove_messages(client, &tables, cursor.number)? {}
            client.batch_execute(&format!("VACUUM (SKIP_LOCKED) {}", tables.messages))
        });
    }
    Ok(())
}

/// Removes some of the messages before `end`, and says whether there were any.
fn remove_messages(client: &mut Client, tables: &Tables, end: u64) -> Result<bool> {
    let Tables { messages, number, own, .. } = tables;
    let sql = format!(
        "DELETE FROM {messages} WHERE {own} AND {number} < least({end},
            (SELECT min({number}) FROM {messages} WHERE {own}) + {SWEEP_ROWS})"
    );
    Ok(client.execute(&sql, &[])? > 0)
}
