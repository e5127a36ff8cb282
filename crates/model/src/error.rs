//! The errors that cross the traits between stages.

use std::error::Error;
use std::fmt;

use tjnl_remedy::Remedy;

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
    /// What its text says before and after the error's own.
    context: String,
    advice: String,
    remedies: Vec<Remedy>,
}

impl Fault {
    /// Classes `error`, which may be a plain string.
    pub fn new(kind: FaultKind, error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        let (context, advice, remedies) = Default::default();
        Self { kind, error: error.into(), context, advice, remedies }
    }

    /// Adds a remedy, and the words that `advice` makes of it, which bring their own punctuation.
    ///
    /// ```
    /// use tjnl_model::{Fault, FaultKind, Remedy};
    ///
    /// let fault = Fault::new(FaultKind::Failed, "the catalog is missing")
    ///     .advise(Remedy::Repair, |repair| format!("; run {repair}"));
    /// assert_eq!(fault.to_string(), "the catalog is missing; run a repair");
    /// assert_eq!(fault.remedies(), [Remedy::Repair]);
    /// ```
    #[must_use]
    pub fn advise(self, remedy: Remedy, advice: impl FnOnce(&Remedy) -> String) -> Self {
        self.with_advice(&advice(&remedy)).remedy(remedy)
    }

    /// Adds words to its end that are no part of its [cause](Self::cause).
    #[must_use]
    pub fn with_advice(mut self, advice: &str) -> Self {
        self.advice += advice;
        self
    }

    /// Adds a remedy that its text names already.
    #[must_use]
    pub fn remedy(mut self, remedy: Remedy) -> Self {
        if !self.remedies.contains(&remedy) {
            self.remedies.push(remedy);
        }
        self
    }

    /// Adds several remedies that its text names already.
    #[must_use]
    pub fn with_remedies(self, remedies: impl IntoIterator<Item = Remedy>) -> Self {
        remedies.into_iter().fold(self, Self::remedy)
    }

    /// Puts `context` and a colon before its text.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.context = format!("{context}: {}", self.context);
        self
    }

    /// Classes it anew.
    #[must_use]
    pub fn with_kind(self, kind: FaultKind) -> Self {
        Self { kind, ..self }
    }

    /// The remedies that its text names.
    pub fn remedies(&self) -> &[Remedy] {
        &self.remedies
    }

    /// What happened, without the advice.
    pub fn cause(&self) -> String {
        format!("{}{}", self.context, self.error)
    }

    /// The words that follow its cause.
    pub fn advice(&self) -> &str {
        &self.advice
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
        write!(f, "{}{}{}", self.context, self.error, self.advice)
    }
}

impl Error for Fault {}

impl From<Invalid> for Fault {
    fn from(error: Invalid) -> Self {
        Self::new(FaultKind::Failed, error)
    }
}
