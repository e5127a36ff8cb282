//! The errors that cross the traits between stages.

use std::error::Error;
use std::fmt;

/// A name, type or value that breaks a rule of the model. Its text states the rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub(crate) String);

/// What a caller can do about a [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// It may pass by itself, as a lost connection or a full disk does: reopen and try again.
    Transient,
    /// Another process holds the role.
    Busy,
    /// Changes may have been missed. Only an operator may decide how to go on.
    Gap,
    /// The configuration or the command is wrong.
    Config,
    /// Anything else that trying again will not mend: bad input, damage, a lack of rights.
    Failed,
}

/// A stage's own error, classed so that one place can decide on retry.
///
/// Its text is complete: what happened, where, and what to do. It never holds a password.
/// After a fault, the object that returned it must be dropped and opened anew.
#[derive(Debug)]
pub struct Fault {
    kind: FaultKind,
    error: Box<dyn Error + Send + Sync>,
}

impl Fault {
    /// Classes `error`, which may be a plain string.
    pub fn new(kind: FaultKind, error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self { kind, error: error.into() }
    }

    /// What can be done about it.
    pub fn kind(&self) -> FaultKind {
        self.kind
    }

    /// The typed error inside, if it is an `E`.
    pub fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        self.error.downcast_ref()
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl Error for Fault {}

impl From<Invalid> for Fault {
    fn from(error: Invalid) -> Self {
        Self::new(FaultKind::Failed, error)
    }
}
