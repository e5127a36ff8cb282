//! The note in a state directory that its system is configured by the environment.
//!
//! Variables come and go more easily than a file's lines, and two such slips would do lasting harm. If a
//! file that refers to `${TJNL_SOURCE}` is not mounted, the variable alone would capture the columns that
//! the file hides. And the variables that are set decide which queue feeds the copy, so one more or one
//! less would hand its changes to another reader, or start a copy that lacks the existing rows.

use std::path::PathBuf;

use tjnl_fs::{Access, Fs, RealFs, parent_dir};
use tjnl_model::connector::Intake;
use tjnl_model::{Fault, FaultKind};
use tjnl_system::{Config, Host, System};

use crate::exit::usage;

const FILE_NAME: &str = "environment";
/// Each note, and the variables that it stands for. A note is its version, and the copy's queue or `-`.
const NOTES: [(&str, &str); 3] = [
    ("1 -\n", "without TJNL_TO"),
    ("1 QUE01\n", "with TJNL_TO, and without TJNL_DIR or TJNL_FORMAT"),
    ("1 QUE02\n", "with TJNL_TO, and with TJNL_DIR or TJNL_FORMAT"),
];

/// Where a configuration came from, as its state directory is to remember it.
pub(crate) struct Note {
    path: PathBuf,
    /// A configuration from a file has none.
    text: Option<String>,
}

impl Note {
    pub(crate) fn of(config: &Config) -> Self {
        let copy = config.applications.first().map_or("-", |it| it.queue.as_str());
        let text = config.file.is_none().then(|| format!("1 {copy}\n"));
        Self { path: config.state_dir.join(FILE_NAME), text }
    }

    /// Writes the note, or for a file removes one that is there.
    pub(crate) fn record(&self) -> Result<(), Fault> {
        let (Self { path, text }, dir) = (self, parent_dir(&self.path));
        let record = || match text {
            _ if self.stored()? == *text => Ok(()),
            Some(text) => {
                RealFs.create_dirs(dir, Access::Private)?;
                RealFs.write(path, text.as_bytes(), Access::Private)?;
                RealFs.sync_dir(dir)
            }
            None => RealFs.remove(path).and_then(|()| RealFs.sync_dir(dir)),
        };
        record().map_err(failed)
    }

    /// Fails if the system that the environment describes was started as something else.
    pub(super) fn check(&self, config: &Config) -> Result<(), Fault> {
        let stored = self.stored().map_err(failed)?;
        if stored == self.text {
            return Ok(());
        }
        if !System::new(config.clone(), Host::real())?.has_started()? {
            // A feed has no start at which to write it.
            let source = config.source().ok().flatten();
            let is_fed = source.is_some_and(|source| matches!(source.intake(), Intake::Feed(_)));
            return if is_fed { self.record() } else { Ok(()) };
        }
        // Another process may have started it since the first look.
        let (stored, dir) = (self.stored().map_err(failed)?, &config.state_dir);
        let known = NOTES.iter().find(|(note, _)| Some(*note) == stored.as_deref());
        Err(usage(match (&stored, known) {
            _ if stored == self.text => return Ok(()),
            (None, _) => format!(
                "the system in {dir:?} is configured by a file, and TJNL_SOURCE cannot stand in for \
                 that; mount the file, or name it with TJNL_CONFIG"
            ),
            (_, Some((_, variables))) => format!(
                "the system in {dir:?} was started {variables}, which decides what each queue feeds; \
                 set the variables as they were, or describe the change in a tjnl.toml"
            ),
            (Some(_), None) => format!(
                "{:?} is damaged, or is of a newer version than this program; upgrade tjnl, or \
                 describe the system in a tjnl.toml",
                self.path
            ),
        }))
    }

    fn stored(&self) -> tjnl_fs::Result<Option<String>> {
        let read = |_| Ok(String::from_utf8_lossy(&RealFs.read(&self.path)?).into_owned());
        RealFs.kind(&self.path)?.map(read).transpose()
    }
}

fn failed(error: tjnl_fs::Error) -> Fault {
    Fault::new(FaultKind::Failed, error)
}
