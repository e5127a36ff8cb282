//! The high-water mark: the last commit that is known to be synced.
//!
//! It tells readers how far they may read, and recovery what it may never cut off. The file has two
//! slots. A writer overwrites one after each commit without syncing it, and turns to the other only
//! once it has synced, so a power loss can tear at most one. A mark that is behind loses nothing,
//! since recovery goes on from it through the commit frames. It can fall behind with no loss of power
//! too, when a slot whose sync has failed leaves the cache.

use std::path::{Path, PathBuf};

use tjnl_fs::{Access, File, Fs, Open};

use crate::frame::field;
use crate::segment::{seal, sealed_bytes, unseal};
use crate::{Error, Position, Result};

pub(crate) const FILE_NAME: &str = "mark";
const MAGIC: &[u8; 8] = b"TJNLMRK\n";
const SLOT_BYTES: usize = sealed_bytes(8 + 2 * Position::BYTES);
/// A sector apart, so that writing one slot cannot tear the other.
const SLOT_SPACING: usize = 512;

/// The two ends of a commit frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark {
    pub(crate) commit: Position,
    pub(crate) end: Position,
}

/// What one slot says.
#[derive(Clone, Copy)]
struct Slot {
    log_id: u128,
    /// Counts the writer's turns from one slot to the other.
    turn: u64,
    mark: Mark,
}

/// What the file says.
pub(crate) struct Slots {
    pub(crate) log_id: u128,
    pub(crate) newest: Mark,
    /// The earliest that recovery could start from after a power loss.
    pub(crate) oldest: Mark,
    /// The last writer's turn. Its slot is the only one that may be unsynced.
    turn: u64,
    both_intact: bool,
}

pub(crate) struct MarkFile {
    file: Box<dyn File>,
    path: PathBuf,
}

impl MarkFile {
    /// Makes the file, which is what makes the log exist.
    pub(crate) fn create(fs: &dyn Fs, dir: &Path, log_id: u128, mark: Mark) -> Result<()> {
        let [first, second] = [0, 1].map(|turn| Slot { log_id, turn, mark }.encode());
        let content = [&first[..], &[0; SLOT_SPACING - SLOT_BYTES], &second].concat();
        let temporary = dir.join("mark.new");
        fs.write(&temporary, &content, Access::Private)?;
        fs.rename(&temporary, &dir.join(FILE_NAME))?;
        Ok(fs.sync_dir(dir)?)
    }

    pub(crate) fn open(fs: &dyn Fs, dir: &Path, how: Open) -> Result<Self> {
        let path = dir.join(FILE_NAME);
        Ok(Self { file: fs.open(&path, how)?, path })
    }

    pub(crate) fn read(&self) -> Result<Slots> {
        let mut content = self.content()?;
        loop {
            let first = self.decode(&content[..SLOT_BYTES])?;
            let second = self.decode(&content[SLOT_SPACING..])?;
            if first.is_none() || second.is_none() {
                // A write in progress can be read in part. Only a slot that stays bad is torn.
                let again = self.content()?;
                if std::mem::replace(&mut content, again) != again {
                    continue;
                }
            }
            return match (first, second) {
                (Some(a), Some(b)) => Ok(Slots {
                    log_id: a.log_id,
                    newest: a.mark.max(b.mark),
                    oldest: a.mark.min(b.mark),
                    turn: a.turn.max(b.turn),
                    both_intact: true,
                }),
                (Some(Slot { log_id, turn, mark }), None)
                | (None, Some(Slot { log_id, turn, mark })) => Ok(Slots {
                    log_id,
                    newest: mark,
                    oldest: mark,
                    turn: turn + 1,
                    both_intact: false,
                }),
                (None, None) => Err(Error::Damaged {
                    file: self.path.clone(),
                    offset: 0,
                    problem: "both copies of the high-water mark fail their checksums",
                }),
            };
        }
    }

    fn content(&self) -> Result<[u8; SLOT_SPACING + SLOT_BYTES]> {
        let mut content = [0; SLOT_SPACING + SLOT_BYTES];
        self.file.read_at(0, &mut content)?;
        Ok(content)
    }

    fn decode(&self, slot: &[u8]) -> Result<Option<Slot>> {
        let slot = unseal(MAGIC, slot, &self.path)?.map(|(log_id, body)| {
            let [commit, end] = [8, 20].map(|at| Position::from_bytes(field(body, at)));
            Slot { log_id, turn: u64::from_le_bytes(field(body, 0)), mark: Mark { commit, end } }
        });
        // No writer comes near such numbers, and adding to them could wrap round.
        let can_count_on = |Slot { turn, mark, .. }: &Slot| {
            [*turn, mark.commit.offset, mark.end.offset].iter().all(|&n| i64::try_from(n).is_ok())
        };
        Ok(slot.filter(can_count_on))
    }
}

/// The writer's hold on the file.
pub(crate) struct MarkWriter {
    file: MarkFile,
    log_id: u128,
    turn: u64,
}

impl MarkWriter {
    /// Takes the file over, and sets it durably to `mark`.
    pub(crate) fn resume(file: MarkFile, slots: &Slots, mark: Mark) -> Result<Self> {
        let mut writer = Self { file, log_id: slots.log_id, turn: slots.turn };
        // If both slots hold it, so does the synced one. A log that is only opened then keeps its
        // bytes, which matters when its owner goes on to refuse what it holds.
        if slots.both_intact && slots.oldest == mark {
            return Ok(writer);
        }
        // The last writer's slot may be unsynced. Or it may be the only good one, if a power loss has
        // put the other back to a segment that is gone. So it is first synced with the bytes it has.
        writer.settle(slots.newest)?;
        if mark != slots.newest {
            writer.settle(mark)?;
        }
        Ok(writer)
    }

    /// Shows `mark` to readers.
    pub(crate) fn publish(&mut self, mark: Mark) -> Result<()> {
        let offset = self.turn % 2 * SLOT_SPACING as u64;
        let slot = Slot { log_id: self.log_id, turn: self.turn, mark };
        Ok(self.file.file.write_at(offset, &slot.encode())?)
    }

    /// Makes `mark` durable, and the oldest that the file holds.
    pub(crate) fn settle(&mut self, mark: Mark) -> Result<()> {
        self.publish(mark)?;
        self.file.file.sync()?;
        self.turn += 1;
        self.publish(mark)
    }
}

impl Slot {
    fn encode(self) -> Vec<u8> {
        let Mark { commit, end } = self.mark;
        let body = [&self.turn.to_le_bytes()[..], &commit.to_bytes(), &end.to_bytes()].concat();
        seal(MAGIC, self.log_id, &body)
    }
}
