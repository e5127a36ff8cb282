//! What can go wrong with a queue, in any store.

use tjnl_remedy::Remedy;

/// The result of an operation on a queue.
pub type Result<T> = std::result::Result<T, Error>;

/// What a caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// It may pass by itself, as a lost connection or a full disk does: reopen and try again.
    Transient,
    /// Another process holds the role.
    Busy,
    /// Messages that were never consumed are gone.
    Gap,
    /// There is no such queue.
    NotFound,
    /// The request is wrong for this queue, or in itself.
    Invalid,
    /// Anything else that trying again will not mend.
    Failed,
}

/// A failed operation. Its text says what happened, where, and what to do, and holds no password.
/// After one, a producer or consumer must be dropped and opened anew.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub struct Error {
    kind: ErrorKind,
    error: Box<dyn std::error::Error + Send + Sync>,
    remedies: Vec<Remedy>,
}

impl Error {
    /// Classes `error`, which may be a plain string.
    pub fn new(
        kind: ErrorKind,
        error: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        Self { kind, error: error.into(), remedies: Vec::new() }
    }

    /// Adds remedies that its text names.
    #[must_use]
    pub fn with_remedies(mut self, remedies: impl IntoIterator<Item = Remedy>) -> Self {
        self.remedies.extend(remedies);
        self
    }

    pub(crate) fn invalid(text: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, text.into())
    }

    /// Says that it happened at another system.
    pub(crate) fn at(self, address: &crate::Name) -> Self {
        Self::new(self.kind, format!("at address {address}: {self}")).with_remedies(self.remedies)
    }

    /// What can be done about it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The remedies that its text names.
    pub fn remedies(&self) -> &[Remedy] {
        &self.remedies
    }
}
