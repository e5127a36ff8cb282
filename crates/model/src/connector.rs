//! Finding a source by its URL.

use std::any::Any;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::admin::{Admin, Owner};
use crate::source::Source;
use crate::{Checkpoint, Fault};

/// A kind of source, which a system registers under its URL schemes.
pub trait Connector: Send + Sync {
    /// Its schemes, in lower case, with the usual one first.
    fn schemes(&self) -> &[&str];

    /// What its URLs look like, for a message that lists the kinds: `sqlite:FILE`.
    fn url_form(&self) -> &str;

    /// The source that `rest`, the part of a URL after the scheme's colon, names. A relative path is
    /// taken from `base`. It connects to nothing, and its error does not repeat `rest`.
    fn locate(&self, rest: &str, base: &Path) -> Result<Arc<dyn Upstream>, Fault>;
}

/// The source of one system. It prints as its URL, without a password.
pub trait Upstream: Any + fmt::Display + Send + Sync {
    /// How changes come from it.
    fn intake(&self) -> Intake<'_>;

    /// The file that it is, if it is one. Two URLs that lead to one file name the same source.
    fn file(&self) -> Option<&Path> {
        None
    }

    /// Where a program finds the password that a stored URL leaves out: `set PGPASSWORD`.
    fn password_advice(&self) -> Option<&str> {
        None
    }
}

/// The two ways in which changes reach a system.
#[derive(Clone, Copy)]
pub enum Intake<'a> {
    /// A system fetches them.
    Database(&'a dyn Database),
    /// A program hands them over.
    Feed(&'a dyn Feed),
}

/// A database in which capture can be installed.
pub trait Database: Send + Sync {
    /// Administers capture there for this system. Nothing is connected to until it is used.
    fn admin(&self, owner: Owner) -> Result<Box<dyn Admin>, Fault>;

    /// The script that installs capture, where a DBA can run one ahead of [`Admin::install`].
    fn install_script(&self, _owner: Owner) -> Result<Option<String>, Fault> {
        Ok(None)
    }

    /// Whether its tables are in schemas.
    fn has_schemas(&self) -> bool {
        true
    }

    /// Whether each value keeps to the type that its column declares.
    fn enforces_types(&self) -> bool {
        true
    }

    /// Whether a restart with a snapshot discards the changes that wait there. A system then captures
    /// what it still can beforehand.
    fn restart_discards_backlog(&self) -> bool {
        false
    }
}

/// A source with no database behind it.
pub trait Feed: Send + Sync {
    /// A source that delivers just this checkpoint, after the journal's `position`.
    fn checkpoint(
        &self,
        checkpoint: &Checkpoint,
        position: Option<&[u8]>,
    ) -> Result<Box<dyn Source>, Fault>;

    /// What may be stored in place of one of its faults, if that can quote a value of the input.
    fn without_values(&self, fault: &Fault) -> Option<Fault>;
}
