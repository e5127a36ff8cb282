//! Turns version 2 of `pgoutput`'s protocol into version 1.
//!
//! Under version 1 the server writes a large transaction to its own disk, a change at a time, and reads
//! it back at the commit. Under version 2 it sends blocks of changes before it knows their fate. They wait
//! here, and are replayed at the commit.
//!
//! A transaction that has rolled back a subtransaction is never replayed. While the server sends a block,
//! it may notice that rollback and drop the rest of the block, and with it what it has learnt of other
//! sessions' DDL. It then decodes the rest of the transaction under an old catalog.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::{Path, PathBuf};

use crate::spool::{Spool, Stored};
use crate::xid::Xid;

/// So much of a block is stored at a time.
const CHUNK_BYTES: usize = 256 << 10;

pub(crate) struct Unfinished {
    dir: PathBuf,
    /// There is one while any transaction has something in it.
    spool: Option<Spool>,
    open: BTreeMap<u32, Transaction>,
    /// The transaction whose block is arriving.
    block: Option<(u32, Transaction)>,
    replay: Option<Replay>,
    /// A chunk of that block, or of the replay. It has each message after its length.
    chunk: Vec<u8>,
}

#[derive(Default)]
struct Transaction {
    chunks: VecDeque<Stored>,
    has_rolled_back: bool,
}

struct Replay {
    chunks: VecDeque<Stored>,
    /// Where the next message is in the chunk.
    offset: usize,
    commit: Vec<u8>,
}

/// What has become of a message.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Taken {
    /// It is the same in version 1, and the caller's to use.
    Ordinary,
    Kept,
    /// This transaction has committed, and its replay has begun. The server has reported no rollback of a
    /// subtransaction.
    Committed(Xid),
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

    /// The next message of the replay. It is empty if there is no replay.
    #[inline]
    pub(crate) fn replayed(&mut self) -> io::Result<&[u8]> {
        let Some(replay) = &mut self.replay else { return Ok(&[]) };
        if replay.offset == self.chunk.len() {
            let Some((stored, spool)) = replay.chunks.pop_front().zip(self.spool.as_ref()) else {
                self.chunk = std::mem::take(&mut replay.commit);
                self.replay = None;
                self.spool.take_if(|_| self.open.is_empty());
                return Ok(&self.chunk);
            };
            spool.get(&stored, &mut self.chunk)?;
            replay.offset = 0;
        }
        let (length, rest) =
            self.chunk[replay.offset..].split_first_chunk().expect("a chunk is whole");
        let message = &rest[..u32::from_le_bytes(*length) as usize];
        replay.offset += length.len() + message.len();
        Ok(message)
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
            (b'A', subtransaction) if subtransaction == xid.to_be_bytes() => {
                self.open.remove(&xid);
                self.spool.take_if(|_| self.open.is_empty());
            }
            (b'A', [_, _, _, _]) => {
                self.open.entry(xid).and_modify(|open| open.has_rolled_back = true);
            }
            // Flags, where the commit starts and ends in the log, and its time.
            (b'c', [_, places @ ..]) if places.len() == 3 * 8 => {
                let Some(Transaction { chunks, has_rolled_back: false }) = self.open.remove(&xid)
                else {
                    return Err(Obstacle::Unclear("it may have rolled back to a savepoint"));
                };
                let is_empty = chunks.is_empty();
                push(
                    &mut self.chunk,
                    b'B',
                    &[&places[..8], &places[16..], &xid.to_be_bytes()].concat(),
                );
                // Version 1 says nothing of a transaction with no changes, and a later start expects the same.
                self.replay = (!is_empty).then(|| Replay {
                    chunks,
                    offset: 0,
                    commit: [b"C", rest].concat(),
                });
                return Ok(Taken::Committed(Xid(xid)));
            }
            _ => return Err(MALFORMED),
        }
        Ok(Taken::Kept)
    }

    fn take_from_block(&mut self, message: &[u8]) -> Result<(), Obstacle> {
        let Some((_, transaction)) = &mut self.block else { return Ok(()) };
        let has_ended = message == b"E";
        // The name of an origin bears no id, and we do not need it.
        if !has_ended && !message.starts_with(b"O") {
            let (tag, _subtransaction, rest) = split(message)?;
            if !b"RYIUDTM".contains(&tag) {
                return Err(MALFORMED);
            }
            push(&mut self.chunk, tag, rest);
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

fn push(chunk: &mut Vec<u8>, tag: u8, rest: &[u8]) {
    chunk.extend_from_slice(&(1 + rest.len() as u32).to_le_bytes());
    chunk.push(tag);
    chunk.extend_from_slice(rest);
}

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
