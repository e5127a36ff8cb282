//! Administering capture in a database.

use std::path::PathBuf;
use std::time::Duration;

use crate::scope::{Scope, table_matches, unmatched};
use crate::source::Source;
use crate::view::{Barrier, View};
use crate::{Checkpoint, Fault, FaultKind, Gap, Remedy};

/// The system that a source captures for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Owner {
    /// The system's name, in upper case: a letter, then up to 7 letters or digits.
    pub system: String,
    /// The random id of its journal, which tells it from every other system of that name.
    pub journal_id: u128,
    /// What it captures.
    pub scope: Scope,
    /// Where its source may keep files that have no name. By default it is the system's directory for
    /// temporary files.
    pub scratch_dir: PathBuf,
}

impl Owner {
    /// Describes a system.
    pub fn new(system: &str, journal_id: u128, scope: Scope) -> Self {
        let scratch_dir = std::env::temp_dir();
        Self { system: system.to_ascii_uppercase(), journal_id, scope, scratch_dir }
    }
}

/// Sets capture up in a database, asks things of it, and takes it down.
///
/// `position` is always the last one that the journal holds. Only `install`, `open` and `detach`
/// run under the capture lock: the others must work while another process captures.
pub trait Admin: Send {
    /// Looks at all that `install` needs, and changes nothing.
    fn check(&mut self) -> Result<Vec<Finding>, Fault>;

    /// As [`check`](Self::check), before a restart. The last position may know what the database does not,
    /// such as a pattern that still hides a column under its new name.
    fn check_restart(&mut self, _previous_position: &[u8]) -> Result<Vec<Finding>, Fault> {
        self.check()
    }

    /// What other journals have installed under this system's name, whether or not they still run. It
    /// changes nothing. Until this value is dropped, two that were told of none cannot both install.
    fn namesakes(&mut self) -> Result<Vec<Finding>, Fault> {
        Err(Fault::new(FaultKind::Config, "this source cannot tell whether it is captured already"))
    }

    /// Starts capture, whole or not at all, and returns the position to open it at. Running it
    /// again for the same [`Owner`] is safe: the position may not have reached the journal.
    fn install(&mut self, options: &Install) -> Result<Installed, Fault>;

    /// Opens the stream, and brings what is installed into line with the scope. Fails with
    /// [`FaultKind::Gap`] if changes after `position` may be missing.
    fn open(&mut self, position: &[u8]) -> Result<Box<dyn Source>, Fault>;

    /// Removes all that `install` put in the database, and says what that was.
    fn detach(&mut self) -> Result<Vec<String>, Fault>;

    /// Issues a checkpoint through the database, after all that has committed.
    fn checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault>;

    /// Asks for a snapshot through the database. Whichever process captures takes it when the
    /// stream reaches the request, and takes it anew if it is interrupted.
    fn snapshot(&mut self, request: &SnapshotRequest) -> Result<(), Fault>;

    /// Whether the last checkpoint that was issued through this value has yet to take its place at
    /// `position`. It has none until capture has looked for tables that must be sent anew before it.
    fn checkpoint_is_pending(&mut self, _position: &[u8]) -> Result<bool, Fault> {
        Ok(false)
    }

    /// Why the last snapshot that was asked for through this value is not whole in the journal, if it
    /// is not: it was withdrawn, or a table could not be sent. It is asked once no snapshot is
    /// [pending](Lag::snapshot_pending) at `position`. The text names the cause and the remedy.
    fn snapshot_failure(&mut self, _position: &[u8]) -> Result<Option<String>, Fault> {
        Ok(None)
    }

    /// Withdraws every snapshot that has been asked for and has not reached the journal. Returns
    /// false if this source cannot.
    fn withdraw_snapshots(&mut self) -> Result<bool, Fault> {
        Ok(false)
    }

    /// Accepts the table changes so far, so that those which hold capture are only reported. Returns
    /// false if this source finds no table changes.
    fn accept_table_changes(&mut self) -> Result<bool, Fault> {
        Ok(false)
    }

    /// How far capture is behind the database.
    fn lag(&mut self, position: &[u8]) -> Result<Lag, Fault>;

    /// Opens a view of the tables, which shows at least all that `position` covers.
    fn view(&mut self, _position: &[u8]) -> Result<Box<dyn View>, Fault> {
        Err(cannot_be_compared())
    }

    /// Sets a barrier after all that has committed.
    fn barrier(&mut self) -> Result<Box<dyn Barrier>, Fault> {
        Err(cannot_be_compared())
    }
}

fn cannot_be_compared() -> Fault {
    Fault::new(FaultKind::Config, "this source cannot read its tables for a comparison")
}

/// Something that the operator should know.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// What it is.
    pub message: String,
    /// The exact statement or command that mends it.
    pub remedy: Option<String>,
    /// The operation that `remedy` names, if it is one of the program's.
    pub operation: Option<Remedy>,
    /// The gap, if changes may have been missed. Whoever asks for the lag stores it.
    pub gap: Option<Gap>,
}

/// How much a [`Finding`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Severity {
    /// A fact, such as a view that was passed over.
    Note,
    /// Capture works, with a limit.
    Warning,
    /// Capture cannot start, unless [`Install::mend`] lets `install` run the remedy.
    Mendable,
    /// Capture cannot start.
    Lack,
}

impl Finding {
    /// A finding with no remedy.
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self { severity, message: message.into(), remedy: None, operation: None, gap: None }
    }

    /// A gap, in the words of its fault.
    pub fn gap(fault: &Fault) -> Self {
        Self { gap: Some(fault.into()), ..Self::new(Severity::Lack, fault.to_string()) }
    }

    /// Sets the statement or command that mends it.
    #[must_use]
    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), operation: None, ..self }
    }

    /// Sets the operation that mends it, in the program's words.
    #[must_use]
    pub fn operation(self, operation: Remedy) -> Self {
        Self { remedy: Some(operation.unquoted()), operation: Some(operation), ..self }
    }
}

/// How to install. Start from the default and set the fields that apply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Install {
    /// The stream starts with a snapshot of every captured table.
    pub snapshot: bool,
    /// Run the remedies of [`Severity::Mendable`] findings.
    pub mend: bool,
    /// The operator accepts a gap: start afresh, whatever this system had installed.
    pub restart: bool,
    /// With `restart`, the journal's last position, so that what is still readable can be kept.
    pub previous_position: Option<Vec<u8>>,
    /// With `restart`, a gap is known to follow that position, however sound the database looks now.
    pub has_gap: bool,
}

/// What [`Admin::install`] did. Start from the default and set the fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Installed {
    /// Where the stream starts.
    pub position: Vec<u8>,
    /// The names of the captured tables.
    pub tables: Vec<String>,
}

/// A snapshot to take. Start from the default and set the fields that apply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SnapshotRequest {
    /// Table patterns. An empty list means every captured table.
    pub tables: Vec<String>,
    /// The only queue that receives it.
    pub only_queue: Option<String>,
}

impl SnapshotRequest {
    /// Whether it asks for this table, provided that the table is captured.
    pub fn has_table(&self, schema: Option<&str>, name: &str) -> bool {
        self.tables.is_empty() || self.tables.iter().any(|p| table_matches(p, schema, name))
    }

    /// Its first pattern that matches none of these tables, each of which is a schema and a name. A
    /// source refuses such a request, since a misspelt name would otherwise send nothing.
    pub fn unmatched<'t>(
        &self,
        tables: impl Iterator<Item = (Option<&'t str>, &'t str)> + Clone,
    ) -> Option<&str> {
        unmatched(self.tables.iter().map(String::as_str), tables).next()
    }
}

/// How far capture is behind. Start from the default and set the fields that apply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lag {
    /// Changes that wait in the database.
    pub pending_changes: Option<u64>,
    /// Bytes of the database's log that capture has yet to read.
    pub pending_bytes: Option<u64>,
    /// Bytes that the database keeps for our sake.
    pub retained_bytes: Option<u64>,
    /// How long remains until the database may delete log that capture still needs.
    pub log_expires_in: Option<Duration>,
    /// Whether a requested snapshot has yet to reach the journal.
    pub snapshot_pending: bool,
    /// Whether the database has handed over changes that lie past the position. Unless capture has moved
    /// on since that was read, the journal is an older copy.
    pub is_past_position: bool,
    /// Anything else that `status` should say, a [gap](Finding::gap) included.
    pub findings: Vec<Finding>,
}
