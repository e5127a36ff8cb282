//! Reading a whole journal without changing it.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tjnl_fs::Fs;
use tjnl_log::salvage::{Damage, Piece, Salvage};
use tjnl_log::{DEFAULT_SEGMENT_BYTES, Log, Position};
use tjnl_model::Fault;

use super::unchecked;
use crate::acknowledged;
use crate::catalog::POSITION_BASE;
use crate::error::{Error, Result};
use crate::format::{Frame, LOST_POSITION, ReaderPosition, State};
use crate::long_position::BaseReader;

/// The condition of a journal.
pub struct Survey {
    fs: Arc<dyn Fs>,
    dir: PathBuf,
    pub(super) entries: Salvage,
    /// `None` if the last commit is lost.
    pub(super) state: Option<State>,
    pub(super) damage: Vec<Damage>,
    pub(super) catalog_damaged: bool,
    /// The offsets of each hole, widened to the start of a transaction that it breaks.
    pub(super) holes: Vec<Range<u64>>,
    /// The first place after the last hole, if anything follows that.
    pub(super) resume: Option<Position>,
    pub(super) last_id: u64,
    /// Whether anything that is left of it needs version 2.
    pub(super) is_extended: bool,
    first: Position,
    transactions: u64,
}

/// The journal's record of how far a reader has come.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Acknowledged {
    /// There is none.
    Never,
    /// The position that it last acknowledged.
    At(Vec<u8>),
    /// The record cannot be read.
    Damaged(Damage),
}

/// Where a reader that cannot read on is to go.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResumePoint {
    /// Its new position.
    pub position: Vec<u8>,
    /// What it misses by going there, if anything.
    pub loss: Option<Loss>,
}

/// What a reader misses by going on from a later place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// No transaction with a lower id is among them. `None` if that is not known.
    pub first_transaction: Option<u64>,
    /// Nor one with a higher id than this.
    pub last_transaction: Option<u64>,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.first_transaction, self.last_transaction) {
            (Some(a), Some(b)) if a > b => write!(f, "any checkpoint after transaction {b}"),
            (Some(a), Some(b)) if a == b => write!(f, "transaction {a}"),
            (Some(a), Some(b)) => write!(f, "transactions {a} to {b}"),
            (Some(a), None) => write!(f, "any transactions from {a} on"),
            (None, Some(b)) => write!(f, "any transactions up to {b} that it had not received"),
            (None, None) => write!(f, "any transactions that it had not received"),
        }
    }
}

impl Survey {
    /// Reads all of the journal in `dir`, if there is one. It takes no lock and writes nothing.
    ///
    /// `segment_bytes` is the size at which its writer begins a new file. Once the high-water mark is
    /// lost, only that tells whether the newest file can have had a successor.
    pub fn of(
        fs: Arc<dyn Fs>,
        dir: &Path,
        segment_bytes: u64,
    ) -> std::result::Result<Option<Self>, Fault> {
        Ok(Self::take(fs, dir, segment_bytes)?)
    }

    /// Where its logs are damaged.
    pub fn damage(&self) -> &[Damage] {
        &self.damage
    }

    /// Whether some of that is in the catalog of tables and checkpoints.
    pub fn has_damaged_catalog(&self) -> bool {
        self.catalog_damaged
    }

    /// How many whole transactions it holds.
    pub fn transactions(&self) -> u64 {
        self.transactions
    }

    /// Whether it no longer knows how far the source has been captured.
    pub fn lost_source_position(&self) -> bool {
        self.state.as_ref().is_none_or(|state| state.source_position == LOST_POSITION)
    }

    /// The position of a reader that has read nothing: the start of the oldest file, even if that
    /// cannot be read.
    pub fn first(&self) -> Vec<u8> {
        ReaderPosition::at(self.first).encode(self.entries.id())
    }

    /// What a reader last acknowledged.
    pub fn acknowledged(&self, reader: &str) -> std::result::Result<Acknowledged, Fault> {
        match acknowledged::read(&*self.fs, &acknowledged::path(&self.dir, reader)) {
            Err(Error::Log(tjnl_log::Error::Damaged { file, offset, problem })) => {
                Ok(Acknowledged::Damaged(Damage::new(file, offset, problem)))
            }
            Ok(Some(position)) => match ReaderPosition::decode(&position, self.entries.id()) {
                Err(newer @ Error::Newer(_)) => Err(newer.into()),
                _ => Ok(Acknowledged::At(position)),
            },
            Ok(None) => Ok(Acknowledged::Never),
            Err(other) => Err(other.into()),
        }
    }

    /// Whether a reader at `position` cannot read on to the end. Fails with a gap if the position is
    /// not this journal's.
    pub fn is_stranded(&self, position: &[u8]) -> std::result::Result<bool, Fault> {
        let start = self.place(position)?.start.offset();
        Ok(self.resume.is_none_or(|resume| start < resume.offset()))
    }

    /// What a reader at `position` will miss, if anything, once it has read what it can.
    pub fn forecast(&self, position: &[u8]) -> std::result::Result<Option<Loss>, Fault> {
        if !self.is_stranded(position)? {
            return Ok(None);
        }
        let resume_at = self.past_holes(self.place(position)?).map_or(u64::MAX, Position::offset);
        Ok(self.loss(self.readable_until(position)?..resume_at)?)
    }

    /// What a reader whose position is lost misses by going to the end.
    pub fn loss_to_end(&self, reader: &str) -> std::result::Result<Option<Loss>, Fault> {
        let place = match self.acknowledged(reader)? {
            Acknowledged::At(position) => ReaderPosition::decode(&position, self.entries.id()).ok(),
            _ => None,
        };
        Ok(self.loss(place.map_or(0, |place| place.start.offset())..u64::MAX)?)
    }

    pub(super) fn take(fs: Arc<dyn Fs>, dir: &Path, segment_bytes: u64) -> Result<Option<Self>> {
        if let Err(tjnl_log::Error::NotFound(_)) = Log::open(fs.clone(), &dir.join("entries")) {
            return Ok(None);
        }
        let entries = Salvage::open(fs.clone(), &dir.join("entries"), segment_bytes)?;
        let mut state = entries.state().map(State::decode).transpose()?;
        let (mut holes, mut first, mut resume) = (Vec::<Range<u64>>::new(), None, None);
        let (mut begun, mut transactions, mut last_id) = (None, 0, 0);
        let mut is_extended = false;
        let mut damage = entries.walk(&mut |piece| {
            let (at, frame) = match piece {
                Piece::Hole(offset) => {
                    holes.push(begun.take().unwrap_or(offset)..u64::MAX);
                    resume = None;
                    return Ok::<_, Error>(());
                }
                Piece::Commit(at, _) => (at, None),
                Piece::Frame(at, frame) => (at, Some(Frame::decode(frame)?)),
            };
            is_extended |= frame.as_ref().is_some_and(Frame::has_table_changes);
            if resume.is_none() {
                let open = holes.iter_mut().rev().take_while(|hole| hole.end == u64::MAX);
                open.for_each(|hole| hole.end = at.offset());
                (first, resume) = (first.or(Some(at)), Some(at));
            }
            if let Some(Frame::First { transaction, .. }) = &frame {
                (begun, last_id) = (Some(at.offset()), transaction.id);
            }
            if let Some(Frame::First { last: true, .. } | Frame::Next { last: true, .. }) = frame {
                transactions += u64::from(begun.take().is_some());
            }
            Ok(())
        })?;
        let catalog = CatalogSurvey::take(&fs, &dir.join("catalog"), state.as_ref())?;
        if let Some(state) = state.as_mut().filter(|_| catalog.lacks_base) {
            state.position_head = None;
            state.source_position = LOST_POSITION.to_vec();
        }
        is_extended |= catalog.has_bases;
        let catalog_damaged = !catalog.damage.is_empty();
        damage.extend(catalog.damage);
        let (dir, start) = (dir.to_owned(), entries.start());
        let first = first.filter(|first| first.offset() == start).unwrap_or(unchecked(start));
        Ok(Some(Self {
            fs,
            dir,
            entries,
            state,
            damage,
            catalog_damaged,
            holes,
            resume,
            last_id,
            is_extended,
            first,
            transactions,
        }))
    }

    /// The offset up to which a reader at `position` meets whole transactions only.
    pub(super) fn readable_until(&self, position: &[u8]) -> Result<u64> {
        let start = self.place(position)?.start.offset();
        let hole = self.holes.iter().find(|hole| hole.end > start || hole.start == start);
        Ok(hole.filter(|_| start >= self.entries.start()).map_or(start, |it| it.start.max(start)))
    }

    pub(super) fn place(&self, position: &[u8]) -> Result<ReaderPosition> {
        let place = ReaderPosition::decode(position, self.entries.id())?;
        match self.entries.last_commit() {
            Some(last) if place.end.offset() > last.end => {
                let (dir, position) = (self.dir.join("entries"), place.end.offset());
                Err(tjnl_log::Error::Diverged { dir, position }.into())
            }
            _ => Ok(place),
        }
    }

    /// Where a stranded reader goes on. Any part of a sorted range may have been sent, so it goes whole.
    pub(super) fn past_holes(&self, place: ReaderPosition) -> Option<Position> {
        self.resume.map(|resume| resume.max(place.end))
    }

    /// Ids rise with offsets, so those on either side bound the ones that cannot be read.
    pub(super) fn loss(&self, offsets: Range<u64>) -> Result<Option<Loss>> {
        let known = self.state.as_ref().filter(|_| !self.lost_source_position());
        if known.is_some_and(|state| offsets.start >= state.entries_end) {
            return Ok(None);
        }
        let (mut before, mut after) = ((self.entries.start() == 0).then_some(0), None);
        let (mut inside, mut unbroken) = (None, offsets.start >= self.entries.start());
        self.entries.walk(&mut |piece| {
            match piece {
                Piece::Hole(_) => unbroken = false,
                Piece::Frame(at, frame) => {
                    if let Frame::First { transaction, .. } = Frame::decode(frame)? {
                        let id = Some(transaction.id);
                        match at.offset() {
                            at if at < offsets.start => before = id,
                            at if at < offsets.end => inside = inside.or(id.filter(|_| unbroken)),
                            _ => after = after.or(id),
                        }
                    }
                }
                Piece::Commit(at, state) if at.offset() <= offsets.start => {
                    before = Some(State::decode(state)?.last_transaction_id);
                }
                Piece::Commit(..) => {}
            }
            Ok::<_, Error>(())
        })?;
        let at_end = known.map(|state| state.last_transaction_id);
        Ok(Some(Loss {
            first_transaction: inside.or(before.map(|id| id + 1)),
            last_transaction: after.map(|id| id - 1).or(at_end),
        }))
    }
}

struct CatalogSurvey {
    damage: Vec<Damage>,
    /// Whether it has ever been given the base of a long position.
    has_bases: bool,
    /// Whether it cannot give the one that the last commit names.
    lacks_base: bool,
}

impl CatalogSurvey {
    fn take(fs: &Arc<dyn Fs>, dir: &Path, state: Option<&State>) -> Result<Self> {
        let catalog = Salvage::open(fs.clone(), dir, DEFAULT_SEGMENT_BYTES)?;
        let head = state.and_then(|state| state.position_head.as_ref());
        let mut base = BaseReader::new(head.map(|head| head.base).unwrap_or_default());
        let mut has_bases = false;
        let mut damage = catalog.walk(&mut |piece| {
            if let Piece::Frame(_, frame @ [POSITION_BASE, ..]) = piece {
                has_bases = true;
                base.add(frame);
            }
            Ok::<_, Error>(())
        })?;
        let lacks_base = base.finish().is_none();
        let end = catalog.last_commit().map_or(0, |last| last.end);
        let need = state.and_then(|state| state.catalog_end);
        let is_short = catalog.start() > 0 || need.is_some_and(|need| need.offset() > end);
        if damage.is_empty() && (is_short || lacks_base) {
            damage.push(Damage::new(dir, 0, "it lacks part of what the journal's entries need"));
        }
        Ok(Self { damage, has_bases, lacks_base })
    }
}
