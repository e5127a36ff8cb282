//! The bytes of the journal's frames, of its commit state, and of a reader's position.
//!
//! All are little-endian. A short text is `length u8 | UTF-8`, and an empty one stands for none.
//! A list of table changes is `length u32 | the codec's form`.

use bytes::{Buf, BufMut};
use tjnl_log::Position;
use tjnl_model::journal::Transaction;
use tjnl_model::time::Timestamp;
use tjnl_model::{Checkpoint, TableChange};

use crate::error::{Error, Result};
use crate::long_position::{BaseId, Head};

const VERSION: u8 = 1;
/// The state's version once the journal has held table changes or a long position.
const EXTENDED_VERSION: u8 = 2;
/// Stands for the source's position once a repair has found it lost. No source's starts with 0.
pub(crate) const LOST_POSITION: &[u8] = b"\0lost";

const FIRST_CHUNK: u8 = 1;
const NEXT_CHUNK: u8 = 2;
const CHECKPOINT: u8 = 3;
/// As the first chunk and the checkpoint, with a list of table changes after their other fields.
const REPORTING_CHUNK: u8 = 4;
const STALE_CHECKPOINT: u8 = 5;
const LAST: u8 = 1;
const MERGED: u8 = 2;

/// A frame of the entries log: `kind u8 | flags u8 | fields | changes`.
pub(crate) enum Frame<'a> {
    /// Its fields are `id u64 | time i64 | order key u64 | only queue`.
    First {
        transaction: Transaction,
        order_key: u64,
        changes: &'a [u8],
        last: bool,
    },
    Next {
        changes: &'a [u8],
        last: bool,
    },
    /// Its fields are `time i64 | name | id`. The list is of its stale tables.
    Checkpoint(Checkpoint, Timestamp, Vec<TableChange>),
}

impl<'a> Frame<'a> {
    /// Writes all but the changes to `head`, and returns those, so that they are copied only once.
    pub(crate) fn encode(&self, head: &mut Vec<u8>) -> &'a [u8] {
        head.clear();
        match *self {
            Self::First { ref transaction, order_key, changes, last } => {
                let flags = u8::from(last) * LAST + u8::from(transaction.merged) * MERGED;
                let reports = &transaction.table_changes;
                let kind = if reports.is_empty() { FIRST_CHUNK } else { REPORTING_CHUNK };
                head.put_slice(&[kind, flags]);
                head.put_u64_le(transaction.id);
                head.put_i64_le(transaction.time.micros());
                head.put_u64_le(order_key);
                put_text(head, transaction.only_queue.as_deref());
                put_table_changes(head, reports);
                changes
            }
            Self::Next { changes, last } => {
                head.put_slice(&[NEXT_CHUNK, u8::from(last) * LAST]);
                changes
            }
            Self::Checkpoint(ref checkpoint, time, ref stale) => {
                head.put_slice(&[if stale.is_empty() { CHECKPOINT } else { STALE_CHECKPOINT }, 0]);
                head.put_i64_le(time.micros());
                put_checkpoint(head, checkpoint);
                put_table_changes(head, stale);
                &[]
            }
        }
    }

    pub(crate) fn has_table_changes(&self) -> bool {
        match self {
            Self::First { transaction, .. } => !transaction.table_changes.is_empty(),
            Self::Next { .. } => false,
            Self::Checkpoint(_, _, stale) => !stale.is_empty(),
        }
    }

    pub(crate) fn decode(mut input: &'a [u8]) -> Result<Self> {
        let mut decode = || {
            let [kind, flags] = get_array(&mut input)?;
            let last = flags & LAST != 0;
            match kind {
                FIRST_CHUNK | REPORTING_CHUNK => {
                    let mut transaction = Transaction::default();
                    transaction.id = input.try_get_u64_le().ok()?;
                    transaction.time = get_time(&mut input)?;
                    transaction.merged = flags & MERGED != 0;
                    let order_key = input.try_get_u64_le().ok()?;
                    transaction.only_queue = get_text(&mut input)?.map(str::to_owned);
                    if kind == REPORTING_CHUNK {
                        transaction.table_changes = get_table_changes(&mut input)?;
                    }
                    Some(Self::First { transaction, order_key, changes: input, last })
                }
                NEXT_CHUNK => Some(Self::Next { changes: input, last }),
                CHECKPOINT | STALE_CHECKPOINT => {
                    let time = get_time(&mut input)?;
                    let checkpoint = get_checkpoint(&mut input)?;
                    let stale = match kind {
                        STALE_CHECKPOINT => get_table_changes(&mut input)?,
                        _ => Vec::new(),
                    };
                    Some(Self::Checkpoint(checkpoint, time, stale))
                }
                _ => None,
            }
        };
        decode().ok_or(Error::Malformed("entry"))
    }
}

/// What each commit of the entries log stores, after a version byte, in this order.
#[derive(Clone, Debug, Default)]
pub(crate) struct State {
    /// Whether it has version 2. That is for good, since the entries and the catalog have no version.
    pub(crate) is_extended: bool,
    /// How much of the catalog the entries rely on. `None` until the first commit.
    pub(crate) catalog_end: Option<Position>,
    pub(crate) last_transaction_id: u64,
    pub(crate) highest_key: u64,
    /// From this offset on, transactions are in key order already.
    pub(crate) disorder_end: u64,
    pub(crate) entries_end: u64,
    /// The checkpoints with an id in this commit, as a count u32 and each. They go to the catalog
    /// afterwards: before, a crash would leave one known as seen that was never stored.
    pub(crate) new_checkpoints: Vec<Checkpoint>,
    /// Only in version 2: the start of a long position, as `delta length u32 | delta | base number u64 |
    /// base CRC-32C u32`, or a length of 0 alone.
    pub(crate) position_head: Option<Head>,
    /// The source's position, or what follows its head.
    pub(crate) source_position: Vec<u8>,
}

impl State {
    pub(crate) fn encode(&self, catalog_end: Position) -> Vec<u8> {
        let mut out = vec![if self.is_extended { EXTENDED_VERSION } else { VERSION }];
        out.put_slice(&catalog_end.to_bytes());
        for n in [self.last_transaction_id, self.highest_key, self.disorder_end, self.entries_end] {
            out.put_u64_le(n);
        }
        out.put_u32_le(self.new_checkpoints.len() as u32);
        for checkpoint in &self.new_checkpoints {
            put_checkpoint(&mut out, checkpoint);
        }
        match &self.position_head {
            Some(Head { base, delta }) => {
                out.put_u32_le(delta.len() as u32);
                out.put_slice(delta);
                out.put_u64_le(base.number);
                out.put_u32_le(base.checksum);
            }
            None if self.is_extended => out.put_u32_le(0),
            None => {}
        }
        out.put_slice(&self.source_position);
        out
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let (is_extended, mut input) = match bytes {
            [EXTENDED_VERSION, rest @ ..] => (true, rest),
            _ => (false, after_version(bytes)?),
        };
        let mut decode = || {
            Some(Self {
                is_extended,
                catalog_end: Some(Position::from_bytes(get_array(&mut input)?)),
                // No journal comes near such an id, and the next could wrap round.
                last_transaction_id: input.try_get_u64_le().ok().filter(|id| *id < 1 << 63)?,
                highest_key: input.try_get_u64_le().ok()?,
                disorder_end: input.try_get_u64_le().ok()?,
                entries_end: input.try_get_u64_le().ok()?,
                new_checkpoints: (0..input.try_get_u32_le().ok()?)
                    .map(|_| get_checkpoint(&mut input))
                    .collect::<Option<_>>()?,
                position_head: if is_extended { get_head(&mut input)? } else { None },
                source_position: input.to_vec(),
            })
        };
        decode().ok_or(Error::Malformed("commit"))
    }
}

/// A reader's position, after a version byte and the journal's id: a range of the log that is read in
/// key order, and how many of its transactions are done. Outside such a range, `start` is `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ReaderPosition {
    pub(crate) start: Position,
    pub(crate) end: Position,
    pub(crate) rank: u32,
    /// The transaction at `start` was begun outside a range. It comes next, even if one with a lower
    /// key has been added since, for the start of it may have been sent.
    pub(crate) begun: bool,
}

impl ReaderPosition {
    pub(crate) fn at(position: Position) -> Self {
        Self { start: position, end: position, rank: 0, begun: false }
    }

    pub(crate) fn encode(self, journal_id: u128) -> Vec<u8> {
        let mut out = vec![VERSION];
        out.put_u128_le(journal_id);
        out.put_slice(&self.start.to_bytes());
        out.put_slice(&self.end.to_bytes());
        out.put_u32_le(self.rank);
        out.put_u8(self.begun.into());
        out
    }

    pub(crate) fn decode(bytes: &[u8], journal_id: u128) -> Result<Self> {
        let mut input = after_version(bytes)?;
        if input.try_get_u128_le() != Ok(journal_id) {
            return Err(Error::Foreign);
        }
        let mut decode = || {
            Some(Self {
                start: Position::from_bytes(get_array(&mut input)?),
                end: Position::from_bytes(get_array(&mut input)?),
                rank: input.try_get_u32_le().ok()?,
                begun: input.try_get_u8().ok()? != 0,
            })
        };
        decode().ok_or(Error::Malformed("position"))
    }
}

pub(crate) fn put_checkpoint(out: &mut Vec<u8>, checkpoint: &Checkpoint) {
    put_text(out, Some(checkpoint.name()));
    put_text(out, checkpoint.id());
}

pub(crate) fn get_checkpoint(input: &mut &[u8]) -> Option<Checkpoint> {
    Checkpoint::new(get_text(input)??, get_text(input)?).ok()
}

fn after_version(bytes: &[u8]) -> Result<&[u8]> {
    match bytes {
        [VERSION, rest @ ..] => Ok(rest),
        [version, ..] if *version > VERSION => Err(Error::Newer(*version)),
        _ => Err(Error::Malformed("version")),
    }
}

fn get_head(input: &mut &[u8]) -> Option<Option<Head>> {
    let delta = get_bytes(input)?.to_vec();
    if delta.is_empty() {
        return Some(None);
    }
    let (number, checksum) = (input.try_get_u64_le().ok()?, input.try_get_u32_le().ok()?);
    Some(Some(Head { base: BaseId { number, checksum }, delta }))
}

/// An empty list takes no bytes: the frame's kind tells that there is none.
fn put_table_changes(out: &mut Vec<u8>, changes: &[TableChange]) {
    if !changes.is_empty() {
        let mut list = Vec::new();
        tjnl_codec::write_table_changes(&mut list, changes);
        out.put_u32_le(list.len() as u32);
        out.put_slice(&list);
    }
}

fn get_table_changes(input: &mut &[u8]) -> Option<Vec<TableChange>> {
    tjnl_codec::parse_table_changes(get_bytes(input)?).ok()
}

fn get_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = input.try_get_u32_le().ok()? as usize;
    input.split_off(..length)
}

fn put_text(out: &mut Vec<u8>, text: Option<&str>) {
    let text = text.unwrap_or("");
    out.put_u8(text.len() as u8);
    out.put_slice(text.as_bytes());
}

fn get_text<'a>(input: &mut &'a [u8]) -> Option<Option<&'a str>> {
    let length = usize::from(input.try_get_u8().ok()?);
    let text = str::from_utf8(input.split_off(..length)?).ok()?;
    Some(Some(text).filter(|text| !text.is_empty()))
}

fn get_time(input: &mut &[u8]) -> Option<Timestamp> {
    input.try_get_i64_le().ok().map(Timestamp::from_micros)
}

fn get_array<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transaction_id_that_would_wrap_round_is_refused() {
        for (last_transaction_id, is_read) in [(1 << 62, true), (u64::MAX, false)] {
            let state = State { last_transaction_id, ..State::default() };
            let stored = state.encode(Position::from_bytes([0; Position::BYTES]));
            assert_eq!(State::decode(&stored).is_ok(), is_read);
        }
    }
}
