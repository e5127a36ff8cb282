//! A journal's directory, and who is still to read it.

mod registration;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tjnl_fs::{File, Fs};
use tjnl_log::{Log, Position};
use tjnl_model::{Fault, Gap, Table};

use crate::catalog::Catalog;
use crate::error::{Error, Result, fault};
use crate::format::{LOST_POSITION, ReaderPosition, State};
use crate::long_position::Base;
use crate::{JournalReader, JournalWriter, acknowledged, gap};

/// At 24 bytes each, this keeps a reader's sort to 6 MiB.
const DEFAULT_RANGE_TRANSACTIONS: u32 = 1 << 18;
/// Four files of the usual size.
const SMALL_CAP_BYTES: u64 = 4 * tjnl_log::DEFAULT_SEGMENT_BYTES;

/// A handle on a capture journal. It holds no lock, and is cheap to clone.
#[derive(Clone, Debug)]
pub struct Journal {
    pub(crate) fs: Arc<dyn Fs>,
    pub(crate) dir: PathBuf,
    pub(crate) entries: Log,
    pub(crate) catalog: Log,
    pub(crate) range_transactions: u32,
    pub(crate) max_bytes: Option<u64>,
    /// For each reader that the journal is kept for, what it has acknowledged in this process.
    floors: Arc<Mutex<BTreeMap<String, Option<Position>>>>,
    /// Spares one who watches a long position the reading of the catalog at each look.
    last_base: Arc<Mutex<Base>>,
}

/// A journal as of its last commit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The source's position. `None` until capture has been started.
    pub source_position: Option<Vec<u8>>,
    /// The id of the last transaction, or 0.
    pub last_transaction_id: u64,
    /// The bytes that its entries take on disk.
    pub stored_bytes: u64,
    /// Whether a process has it open for capture.
    pub capturing: bool,
    /// Whether it is at its cap, and waits for its readers.
    pub full: bool,
}

impl Journal {
    /// Opens the journal in `dir`, if there is one.
    pub fn open(fs: Arc<dyn Fs>, dir: &Path) -> std::result::Result<Option<Self>, Fault> {
        let entries = match Log::open(fs.clone(), &dir.join("entries")) {
            Err(tjnl_log::Error::NotFound(_)) => return Ok(None),
            opened => opened.map_err(fault)?,
        };
        match Log::open(fs.clone(), &dir.join("catalog")) {
            Err(tjnl_log::Error::NotFound(_)) => Err(Error::Catalog.into()),
            opened => Ok(Some(Self::of(fs, dir, entries, opened.map_err(fault)?))),
        }
    }

    /// Opens the journal in `dir`, first making it, private to this user, if there is none.
    pub fn create(fs: Arc<dyn Fs>, dir: &Path) -> std::result::Result<Self, Fault> {
        // Entries that have lost their catalog must not be given a new one.
        Self::open(fs.clone(), dir)?;
        let create = |name| {
            let log = Log::create(fs.clone(), &dir.join(name))?;
            // Whoever made it may have died before its name was synced.
            fs.sync_dir(&dir.join(name))?;
            Ok(log)
        };
        let catalog = create("catalog").map_err(fault)?;
        let entries = create("entries").map_err(fault)?;
        Ok(Self::of(fs, dir, entries, catalog))
    }

    /// Names every reader that the journal is kept for. Without this nothing is ever deleted; with
    /// it, whatever all of them have acknowledged through this handle and its clones is.
    #[must_use]
    pub fn kept_for<S: Into<String>>(self, readers: impl IntoIterator<Item = S>) -> Self {
        let floors = readers.into_iter().map(|name| (name.into(), None)).collect();
        Self { floors: Arc::new(Mutex::new(floors)), ..self }
    }

    /// Sets the size of the files that are deleted whole. The default is 32 MiB.
    #[must_use]
    pub fn segment_bytes(self, bytes: u64) -> Self {
        Self { entries: self.entries.segment_bytes(bytes), ..self }
    }

    /// Caps it: from this size on its writer has no room, until readers let a file be deleted. Where
    /// they cannot, as the newest file always stays, it has room whatever its size. A small cap also
    /// makes the files smaller.
    #[must_use]
    pub fn max_bytes(self, bytes: u64) -> Self {
        let capped = Self { max_bytes: Some(bytes), ..self };
        if bytes < SMALL_CAP_BYTES {
            capped.segment_bytes(Self::segment_bytes_under(bytes))
        } else {
            capped
        }
    }

    /// The size of the files of a journal with this [cap](Self::max_bytes), unless another is set.
    pub fn segment_bytes_under(max_bytes: u64) -> u64 {
        max_bytes.min(SMALL_CAP_BYTES) / 4
    }

    /// Sets how many transactions a reader sorts at a time. The default is 262,144.
    #[must_use]
    pub fn range_transactions(self, transactions: u32) -> Self {
        Self { range_transactions: transactions.max(1), ..self }
    }

    /// Its random id, which a rebuilt journal does not share.
    pub fn id(&self) -> u128 {
        self.entries.id()
    }

    /// Takes the capture role, or fails with [`FaultKind::Busy`](tjnl_model::FaultKind::Busy). While a
    /// [gap](Self::gap) is stored, it fails with that.
    pub fn writer(&self) -> std::result::Result<JournalWriter, Fault> {
        let writer = JournalWriter::open(self)?;
        if writer.has_lost_position() {
            return Err(Error::PositionLost.into());
        }
        self.gap()?.map_or(Ok(writer), |gap| Err(gap.into()))
    }

    /// As [`writer`](Self::writer), for capture that starts afresh. It takes a journal whose
    /// [repair](crate::repair) found the source's position lost, as one that has none, and one with a
    /// stored gap, which it can [close](JournalWriter::close_gap).
    pub fn restarting_writer(&self) -> std::result::Result<JournalWriter, Fault> {
        Ok(JournalWriter::open(self)?)
    }

    /// The gap in the source that capture has [met](tjnl_model::journal::JournalWrite::note_gap), and
    /// that has not been closed.
    pub fn gap(&self) -> std::result::Result<Option<Gap>, Fault> {
        Ok(gap::read(&*self.fs, &self.dir)?)
    }

    /// Opens a reader at the first transaction that is still kept.
    pub fn reader(&self, name: &str) -> std::result::Result<JournalReader, Fault> {
        Ok(JournalReader::open(self, name)?)
    }

    /// Looks at the journal without taking a role.
    pub fn status(&self) -> std::result::Result<Status, Fault> {
        let state = self.state()?;
        let position = self.last_base.lock().position(&self.catalog, &state)?;
        Ok(Status {
            full: self.room_bytes(state.entries_end)?.is_none(),
            source_position: state.catalog_end.map(|_| position).filter(|at| at != LOST_POSITION),
            last_transaction_id: state.last_transaction_id,
            stored_bytes: self.entries.stored_bytes().map_err(fault)?,
            capturing: self.entries.has_writer().map_err(fault)?,
        })
    }

    /// The current form of every table that capture has announced, oldest name first.
    pub fn tables(&self) -> std::result::Result<Vec<Table>, Fault> {
        let mut catalog = Catalog::default();
        catalog.catch_up(&mut self.catalog.reader().map_err(fault)?, None)?;
        Ok(catalog.current)
    }

    /// About how many bytes of entries lie after a reader's position, or after none. It is 0 only if
    /// no entry does.
    pub fn backlog_bytes(&self, position: Option<&[u8]>) -> std::result::Result<u64, Fault> {
        let from = self.reader_start(position)?;
        Ok(self.end()?.saturating_sub(from))
    }

    /// A number that stands for all the entries so far.
    pub fn end(&self) -> std::result::Result<u64, Fault> {
        Ok(self.state()?.entries_end)
    }

    /// Whether a reader at this position, or at none, has read every entry before an [`end`](Self::end).
    pub fn has_passed(
        &self,
        position: Option<&[u8]>,
        end: u64,
    ) -> std::result::Result<bool, Fault> {
        Ok(self.reader_start(position)? >= end)
    }

    fn reader_start(&self, position: Option<&[u8]>) -> std::result::Result<u64, Fault> {
        Ok(match position {
            Some(position) => ReaderPosition::decode(position, self.id())?.start.offset(),
            None => self.entries.reader().map_err(fault)?.position().offset(),
        })
    }

    /// Fails with [`FaultKind::Gap`](tjnl_model::FaultKind::Gap) if a reader's position is one that
    /// this journal has never reached, since it was rebuilt or restored.
    pub fn check_reached(&self, position: &[u8]) -> std::result::Result<(), Fault> {
        let end = ReaderPosition::decode(position, self.id())?.end;
        self.entries.reader().and_then(|mut reader| reader.seek_checked(end)).or_else(|error| {
            match error {
                tjnl_log::Error::Released { .. } => Ok(()),
                other => Err(fault(other)),
            }
        })
    }

    /// Where a reader of this name, in any letter case, is to go on if whoever stored its position has
    /// lost it: what it last acknowledged, or the nearest place that is kept. `None` if there has been
    /// no such reader. It is not synced, so after a power loss it may be a little behind.
    pub fn last_acknowledged(&self, reader: &str) -> std::result::Result<Option<Vec<u8>>, Fault> {
        let Some(stored) = self.read_reader_file(reader)? else {
            return Ok(None);
        };
        let reader = self.reader(reader)?;
        Ok(Some(reader.position_past_gap(&stored)?.unwrap_or(stored)))
    }

    /// A reader's position, for one who holds no part of the transaction there. A position can promise
    /// that the transaction which was begun comes next, and a restored journal may not have that one.
    pub fn before_any_part(&self, position: &[u8]) -> Vec<u8> {
        match ReaderPosition::decode(position, self.id()) {
            Ok(place) => ReaderPosition { begun: false, ..place }.encode(self.id()),
            // Whoever seeks it is told what is wrong with it.
            Err(_) => position.to_vec(),
        }
    }

    /// The names, in upper case, of all readers that have ever acknowledged anything.
    pub fn readers(&self) -> std::result::Result<Vec<String>, Fault> {
        let files = self.fs.list(&self.dir).map_err(|error| fault(error.into()))?;
        let names = files.iter().filter_map(|file| file.to_str()?.strip_suffix(".reader"));
        let mut names: Vec<_> = names.map(str::to_owned).collect();
        names.sort();
        Ok(names)
    }

    /// Whether it has deleted more than this reader had acknowledged, as it does while it is not
    /// [kept for](Self::kept_for) that reader.
    pub fn has_left_behind(&self, reader: &str) -> std::result::Result<bool, Fault> {
        let Some(stored) = self.read_reader_file(reader)? else {
            return Ok(false);
        };
        let reached =
            ReaderPosition::decode(&stored, self.id()).map_or(0, |place| place.start.offset());
        Ok(reached < self.entries.reader().map_err(fault)?.position().offset())
    }

    /// Whether its oldest entries have been deleted.
    pub fn is_trimmed(&self) -> std::result::Result<bool, Fault> {
        Ok(self.entries.reader().map_err(fault)?.position().offset() > 0)
    }

    pub(crate) fn acknowledge(&self, reader: &str, position: Position) -> Result<()> {
        if let Some(floor) = self.floors.lock().get_mut(reader) {
            *floor = Some(position);
        }
        Ok(self.floor().map_or(Ok(()), |floor| self.entries.release(floor))?)
    }

    /// Deletes what all readers have acknowledged, and says whether some of that has had to stay. The
    /// log keeps what its synced mark has not left, which takes a writer.
    pub(crate) fn release_again(&self) -> Result<bool> {
        let Some(floor) = self.floor() else { return Ok(false) };
        self.entries.release(floor)?;
        Ok(self.entries.has_segment_before(floor.offset())?)
    }

    fn floor(&self) -> Option<Position> {
        // `None` sorts first, so a reader that has yet to report keeps everything.
        self.floors.lock().values().copied().min().flatten()
    }

    /// Opens the file that holds what a reader last acknowledged.
    pub(crate) fn open_reader_file(&self, reader: &str) -> tjnl_fs::Result<Box<dyn File>> {
        acknowledged::open(&*self.fs, &acknowledged::path(&self.dir, reader))
    }

    /// How much can be added before the cap need be looked at again. `None` if it is full.
    pub(crate) fn room_bytes(&self, entries_end: u64) -> Result<Option<u64>> {
        let Some(cap) = self.max_bytes else {
            return Ok(Some(u64::MAX));
        };
        let room = cap.saturating_sub(self.entries.stored_bytes()?);
        // Readers come as far as the last entry. If that would free nothing, waiting would never end.
        Ok((room > 0 || !self.entries.has_segment_before(entries_end)?).then_some(room))
    }

    fn read_reader_file(&self, reader: &str) -> Result<Option<Vec<u8>>> {
        acknowledged::read(&*self.fs, &acknowledged::path(&self.dir, reader))
    }

    fn state(&self) -> Result<State> {
        State::decode(&self.entries.reader()?.state()?)
    }

    fn of(fs: Arc<dyn Fs>, dir: &Path, entries: Log, catalog: Log) -> Self {
        let range_transactions = DEFAULT_RANGE_TRANSACTIONS;
        Self {
            fs,
            dir: dir.to_owned(),
            entries,
            catalog,
            range_transactions,
            max_bytes: None,
            floors: Arc::default(),
            last_base: Arc::default(),
        }
    }
}
