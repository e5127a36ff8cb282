//! Which of a queue's delivered messages stay. Their size is what they take of the log.

use tjnl_log::{Log, Reader};
use tjnl_queue::store::{Boundary, Retained, Terms};

use crate::dir::{QueueDir, Result};
use crate::format::{Consumed, decode_message};
use crate::receipts;

/// To spare reading a segment, up to one part in this many of the retained size is not counted on.
const ROUNDING: u64 = 16;

/// The offset in the log of messages before which nothing need stay.
pub(crate) fn floor(consumed: &Consumed, terms: Terms, receipt_bytes: u64) -> u64 {
    let cursor = consumed.cursor();
    let by_size = cursor.offset.saturating_sub(terms.message_bytes(receipt_bytes));
    by_size.max(consumed.deliveries.unexpired(cursor, terms).offset).min(cursor.offset)
}

pub(crate) fn retained(dir: &QueueDir, consumed: &Consumed, terms: Terms) -> Result<Retained> {
    let (log, cursor) = (dir.messages()?, consumed.cursor());
    let floor = floor(consumed, terms, receipts::stored_bytes(dir)?);
    let (unexpired, bases) = (consumed.deliveries.unexpired(cursor, terms), log.segments()?);
    if floor == cursor.offset {
        return Ok(Retained::between(cursor, cursor));
    }
    let after = bases.partition_point(|&base| base <= floor);
    if floor == unexpired.offset && after > 0 {
        return Ok(Retained::between(unexpired, cursor));
    }
    let is_near = |&next: &u64| next - floor < terms.retention.bytes / ROUNDING;
    let first = if bases.get(after).is_some_and(is_near) { after } else { after.saturating_sub(1) };
    let mut reader = log.reader_at_end()?;
    for &base in bases[first..].iter().take_while(|&&base| base < cursor.offset) {
        match first_message(&log, &mut reader, base, floor) {
            Ok(first) => return Ok(Retained::between(first.unwrap_or(cursor), cursor)),
            Err(failure) if failure.is_loss() => {}
            Err(failure) => return Err(failure),
        }
    }
    Ok(Retained::between(cursor, cursor))
}

/// The first message that begins neither before the segment at `base` nor before `floor`.
fn first_message(
    log: &Log,
    reader: &mut Reader,
    base: u64,
    floor: u64,
) -> Result<Option<Boundary>> {
    reader.seek(log.segment_start(base)?)?;
    while let Some(frame) = reader.next_frame()? {
        let number = decode_message(frame)?.0.number;
        let offset = reader.frame_start().offset();
        if offset >= floor {
            return Ok(Some(Boundary { number, offset }));
        }
    }
    Ok(None)
}
