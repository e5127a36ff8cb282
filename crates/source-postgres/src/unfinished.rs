//! Turns version 2 of `pgoutput`'s protocol into version 1.
//!
//! Under version 1 the server writes a large transaction to its own disk, a change at a time, and reads
//! it back at the commit. Under version 2 it sends blocks of changes before it knows their fate. They wait
//! here, and are replayed at the commit without the subtransactions that were rolled back.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};

use crate::spool::{Spool, Stored};

/// So much of a block is stored at a time.
const CHUNK_BYTES: usize = 256 << 10;
/// The most rolled-back subtransactions that are remembered for one transaction.
const MAX_ROLLED_BACK: usize = 100_000;
/// Each message is stored after the id of its subtransaction and its length.
const HEADER_BYTES: usize = 4 + 4;

pub(crate) struct Unfinished {
    dir: PathBuf,
    /// There is one while any transaction has something in it.
    spool: Option<Spool>,
    open: BTreeMap<u32, Transaction>,
    /// The transaction whose block is arriving.
    block: Option<(u32, Transaction)>,
    replay: Option<Replay>,
    /// A chunk of that block, or of the replay.
    chunk: Vec<u8>,
}

#[derive(Default)]
struct Transaction {
    chunks: VecDeque<Stored>,
    rolled_back: BTreeSet<u32>,
    has_subtransactions: bool,
    has_logical_messages: bool,
}

struct Replay {
    transaction: Transaction,
    /// Where the next message is in the chunk.
    offset: usize,
    has_begun: bool,
    begin: Vec<u8>,
    commit: Vec<u8>,
}

/// What has become of a message.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Taken {
    /// It is the same in version 1, and the caller's to use.
    Ordinary,
    Kept,
    /// A transaction has committed, and its replay has begun. If `needs_no_spill`, that is right only if
    /// the server has kept all of it in memory: it does not report the rollback of a subtransaction that
    /// it has read back from its disk.
    Committed {
        needs_no_spill: bool,
    },
}

/// Why the rest must be read under version 1.
#[derive(Debug)]
pub(crate) enum Obstacle {
    Spool(io::Error),
    Unclear(&'static str),
}

impl Unfinished {
    pub(crate) fn new(dir: &Path) -> Self {
        let (spool, open, block, replay, chunk) = Default::default();
        Self { dir: dir.to_owned(), spool, open, block, replay, chunk }
    }

    pub(crate) fn has_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub(crate) fn is_replaying(&self) -> bool {
        self.replay.is_some()
    }

    /// Takes the server's next message. No replay may be under way.
    #[inline]
    pub(crate) fn take(&mut self, message: &[u8]) -> Result<Taken, Obstacle> {
        match message {
            _ if self.block.is_some() => self.take_from_block(message).map(|()| Taken::Kept),
            [b'S' | b'A' | b'c', ..] => self.take_between_blocks(message),
            _ => Ok(Taken::Ordinary),
        }
    }

    /// The next message of the replay, or `None` if it has only moved on.
    pub(crate) fn replayed(&mut self) -> io::Result<Option<&[u8]>> {
        let Some(replay) = &mut self.replay else { return Ok(None) };
        if let Some((&[a, b, c, d, e, f, g, h], _)) =
            self.chunk[replay.offset..].split_first_chunk()
        {
            let start = replay.offset + HEADER_BYTES;
            let end = start + u32::from_be_bytes([e, f, g, h]) as usize;
            if replay.transaction.rolled_back.contains(&u32::from_be_bytes([a, b, c, d])) {
                replay.offset = end;
                return Ok(None);
            }
            if std::mem::replace(&mut replay.has_begun, true) {
                replay.offset = end;
                return Ok(Some(&self.chunk[start..end]));
            }
            return Ok(self.replay.as_ref().map(|replay| &replay.begin[..]));
        }
        if let Some((stored, spool)) =
            replay.transaction.chunks.pop_front().zip(self.spool.as_ref())
        {
            replay.offset = 0;
            return spool.get(&stored, &mut self.chunk).map(|()| None);
        }
        // Version 1 says nothing of a transaction with no changes, and a later start expects the same.
        let has_begun = replay.has_begun;
        self.chunk = std::mem::take(&mut replay.commit);
        self.replay = None;
        self.spool.take_if(|_| self.open.is_empty());
        Ok(has_begun.then_some(&self.chunk))
    }

    fn take_between_blocks(&mut self, message: &[u8]) -> Result<Taken, Obstacle> {
        let (tag, xid, rest) = split(message)?;
        self.chunk.clear();
        match (tag, rest) {
            (b'S', &[is_first]) => {
                let known = self.open.remove(&xid);
                if known.is_some() == (is_first == 1) {
                    return Err(Obstacle::Unclear("a block of a transaction is out of place"));
                }
                self.block = Some((xid, known.unwrap_or_default()));
            }
            (b'A', &[a, b, c, d]) => self.roll_back(xid, u32::from_be_bytes([a, b, c, d]))?,
            // Flags, where the commit starts and ends in the log, and its time.
            (b'c', [_, places @ ..]) if places.len() == 3 * 8 => {
                let transaction = self.open.remove(&xid);
                let transaction =
                    transaction.ok_or(Obstacle::Unclear("a commit has no changes"))?;
                let Transaction { has_subtransactions, has_logical_messages, .. } = transaction;
                // The server does not say in which subtransaction a logical message was written.
                if has_logical_messages && !transaction.rolled_back.is_empty() {
                    return Err(Obstacle::Unclear("a logical message may have been rolled back"));
                }
                let begin = [b"B", &places[..8], &places[16..], &xid.to_be_bytes()].concat();
                let commit = [b"C", rest].concat();
                self.replay =
                    Some(Replay { transaction, offset: 0, has_begun: false, begin, commit });
                let needs_no_spill = has_subtransactions || has_logical_messages;
                return Ok(Taken::Committed { needs_no_spill });
            }
            _ => return Err(MALFORMED),
        }
        Ok(Taken::Kept)
    }

    fn roll_back(&mut self, xid: u32, subtransaction: u32) -> Result<(), Obstacle> {
        if xid == subtransaction {
            self.open.remove(&xid);
            self.spool.take_if(|_| self.open.is_empty());
        } else if let Some(Transaction { rolled_back, .. }) = self.open.get_mut(&xid) {
            rolled_back.insert(subtransaction);
            if rolled_back.len() > MAX_ROLLED_BACK {
                return Err(Obstacle::Unclear("too many subtransactions were rolled back"));
            }
        }
        Ok(())
    }

    fn take_from_block(&mut self, message: &[u8]) -> Result<(), Obstacle> {
        let Some((xid, transaction)) = &mut self.block else { return Ok(()) };
        let has_ended = message == b"E";
        // The name of an origin bears no id, and we do not need it.
        if !has_ended && !message.starts_with(b"O") {
            let (tag, subtransaction, rest) = split(message)?;
            if !b"RYIUDTM".contains(&tag) {
                return Err(MALFORMED);
            }
            transaction.has_subtransactions |= subtransaction != *xid;
            transaction.has_logical_messages |= tag == b'M';
            self.chunk.extend_from_slice(&subtransaction.to_be_bytes());
            self.chunk.extend_from_slice(&(1 + rest.len() as u32).to_be_bytes());
            self.chunk.push(tag);
            self.chunk.extend_from_slice(rest);
        }
        if self.chunk.len() >= CHUNK_BYTES || has_ended && !self.chunk.is_empty() {
            let spool = match &mut self.spool {
                Some(spool) => spool,
                none => none.insert(Spool::create(&self.dir).map_err(Obstacle::Spool)?),
            };
            transaction.chunks.push_back(spool.put(&mut self.chunk).map_err(Obstacle::Spool)?);
        }
        if has_ended {
            self.open.extend(self.block.take());
        }
        Ok(())
    }
}

const MALFORMED: Obstacle = Obstacle::Unclear("a message is malformed");

/// A message's kind, the id that follows that, and the rest.
fn split(message: &[u8]) -> Result<(u8, u32, &[u8]), Obstacle> {
    let (&[tag, a, b, c, d], rest) = message.split_first_chunk().ok_or(MALFORMED)?;
    Ok((tag, u32::from_be_bytes([a, b, c, d]), rest))
}

impl std::fmt::Display for Obstacle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Spool(error) => write!(f, "a temporary file cannot be written: {error}"),
            Self::Unclear(why) => f.write_str(why),
        }
    }
}
