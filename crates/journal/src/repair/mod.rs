//! Finding damage to a journal, and going on from it.
//!
//! A repair keeps the journal's id and its positions. It closes the log with a sound commit, lets the
//! caller move each reader past the last hole, and only then drops what lies before that. So the
//! evidence of a loss stays until every reader has been told, whenever a crash comes.

mod survey;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tjnl_fs::Fs;
use tjnl_log::salvage::{self, Piece, Salvage};
use tjnl_log::{DEFAULT_SEGMENT_BYTES, Log, Position, Writer};
use tjnl_model::Fault;

pub use survey::{Acknowledged, Loss, ResumePoint, Survey};

use crate::error::{Error, Result, fault};
use crate::format::{LOST_POSITION, ReaderPosition, State};
use crate::{Journal, JournalReader, acknowledged};

/// A repair under way. It holds the capture role.
pub struct Repair {
    fs: Arc<dyn Fs>,
    dir: PathBuf,
    journal: Journal,
    survey: Survey,
    kept: Vec<PathBuf>,
    capture: Writer,
}

impl Repair {
    /// Makes the journal in `dir`, if there is one, open again. Its holes stay until
    /// [`finish`](Self::finish). `segment_bytes` is as for a [survey](Survey::of).
    pub fn begin(
        fs: Arc<dyn Fs>,
        dir: &Path,
        segment_bytes: u64,
    ) -> std::result::Result<Option<Self>, Fault> {
        let kept = close(&fs, dir, segment_bytes)?;
        let Some(journal) = Journal::open(fs.clone(), dir)? else { return Ok(None) };
        let capture = journal.entries.writer().map_err(fault)?;
        let survey = Survey::of(fs.clone(), dir, segment_bytes)?.ok_or(Error::Catalog)?;
        Ok(Some(Self { fs, dir: dir.to_owned(), journal, survey, kept, capture }))
    }

    /// The journal as it is now.
    pub fn survey(&self) -> &Survey {
        &self.survey
    }

    /// Where the damaged files have been put.
    pub fn kept(&self) -> &[PathBuf] {
        &self.kept
    }

    /// A reader that stops before the first hole after `position`, and before a transaction that
    /// this breaks.
    pub fn reader(&self, name: &str, position: &[u8]) -> std::result::Result<JournalReader, Fault> {
        let mut reader = self.journal.reader(name)?;
        reader.stop_at(self.survey.readable_until(position)?);
        Ok(reader)
    }

    /// Records a reader's position, in place of a record that is damaged or out of date. Returns
    /// where a damaged one has been put.
    pub fn remember(
        &self,
        name: &str,
        position: &[u8],
    ) -> std::result::Result<Option<PathBuf>, Fault> {
        let path = acknowledged::path(&self.dir, name);
        let damaged = matches!(self.survey.acknowledged(name)?, Acknowledged::Damaged(_));
        let aside =
            if damaged { salvage::set_aside(&*self.fs, &path).map_err(fault)? } else { None };
        let file = acknowledged::open(&*self.fs, &path);
        file.and_then(|file| acknowledged::write(&*file, position).and_then(|()| file.sync()))
            .map_err(|error| fault(error.into()))?;
        Ok(aside)
    }

    /// The way past the last hole for a reader at `position`, if it is [stranded](Survey::is_stranded).
    pub fn resume_past_holes(
        &self,
        position: &[u8],
    ) -> std::result::Result<Option<ResumePoint>, Fault> {
        let (place, is_stranded) =
            (self.survey.place(position)?, self.survey.is_stranded(position)?);
        let Some(next) = self.survey.past_holes(place).filter(|_| is_stranded) else {
            return Ok(None);
        };
        let loss = self.survey.loss(place.start.offset()..next.offset())?;
        Ok(Some(ResumePoint { position: ReaderPosition::at(next).encode(self.journal.id()), loss }))
    }

    /// The way past all that the journal holds, for a reader whose position is lost.
    pub fn resume_at_end(&self, name: &str) -> std::result::Result<ResumePoint, Fault> {
        let position = ReaderPosition::at(self.capture.position()).encode(self.journal.id());
        Ok(ResumePoint { position, loss: self.survey.loss_to_end(name)? })
    }

    /// Drops the holes and all before them. Every reader must have been moved past them.
    pub fn finish(self) -> std::result::Result<(), Fault> {
        match self.survey.resume.filter(|_| !self.survey.holes.is_empty()) {
            Some(resume) => self.survey.entries.drop_before(resume).map_err(fault),
            None => Ok(()),
        }
    }
}

/// A position that is good only for comparing offsets, since the checksum there is not known.
fn unchecked(offset: u64) -> Position {
    let mut bytes = [0; Position::BYTES];
    bytes[..8].copy_from_slice(&offset.to_le_bytes());
    Position::from_bytes(bytes)
}

/// Closes damaged entries, and rebuilds a damaged catalog. Returns where the old files are.
fn close(fs: &Arc<dyn Fs>, dir: &Path, segment_bytes: u64) -> Result<Vec<PathBuf>> {
    let catalog_dir = dir.join("catalog");
    let _capture = salvage::exclude(&**fs, &dir.join("entries"))?;
    salvage::finish_replacement(&**fs, &catalog_dir)?;
    let survey = Survey::take(fs.clone(), dir, segment_bytes)?;
    let Some(survey) = survey.filter(|found| !found.damage.is_empty()) else {
        return Ok(Vec::new());
    };
    let mut kept = vec![survey.entries.copy_aside()?];
    let state = survey.state.unwrap_or_else(|| State {
        is_extended: survey.is_extended,
        catalog_end: Some(unchecked(0)),
        last_transaction_id: survey.last_id,
        // Whatever is left may be out of order, and whoever has read it may still have missed some.
        disorder_end: u64::MAX,
        entries_end: u64::MAX,
        source_position: LOST_POSITION.to_vec(),
        ..State::default()
    });
    let catalog_end = match survey.catalog_damaged {
        true => state.catalog_end.map(|_| unchecked(0)),
        false => state.catalog_end,
    };
    // Entries may name tables that the catalog has lost, so no reader may stay among them.
    let leap = survey.catalog_damaged;
    survey.entries.close(leap, |start| {
        let [disorder_end, entries_end] =
            [state.disorder_end, state.entries_end].map(|end| end.min(start));
        let state = State { disorder_end, entries_end, ..state };
        catalog_end.map_or_else(Vec::new, |end| state.encode(end))
    })?;
    if survey.catalog_damaged {
        let old = Salvage::open(fs.clone(), &catalog_dir, DEFAULT_SEGMENT_BYTES)?;
        kept.extend(salvage::replace(&**fs, &catalog_dir, |new| {
            let mut writer = Log::create(fs.clone(), new)?.writer()?;
            old.walk(&mut |piece| match piece {
                Piece::Frame(_, frame) => writer.append(&[frame]),
                _ => Ok(()),
            })?;
            writer.commit(&[])
        })?);
    }
    Ok(kept)
}
