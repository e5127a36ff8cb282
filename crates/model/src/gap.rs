//! A gap in a source, as plain data that can be stored.

use std::fmt;

use crate::{Fault, FaultKind, Remedy};

/// Says that changes may have been missed, and what may be done about that.
///
/// | Remedy | A source adds it if |
/// |---|---|
/// | [`Remedy::Restart`] | always |
/// | [`Remedy::Recheck`] | a source that opens again at the position disproves the gap |
/// | [`Remedy::Snapshot`] | the gap is confined to some tables, so that sending them anew closes it |
/// | [`Remedy::Detach`] | nothing is left that could be captured |
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// What happened.
    pub cause: String,
    /// The words that follow the cause, with their leading punctuation.
    pub advice: String,
    /// What the advice names. A restart closes any gap, listed or not.
    pub remedies: Vec<Remedy>,
}

impl Gap {
    /// Whether this remedy may close it.
    pub fn allows(&self, remedy: &Remedy) -> bool {
        self.remedies.contains(remedy)
    }
}

impl Fault {
    /// Adds to a gap that a restart closes it.
    #[must_use]
    pub fn advise_restart(self) -> Self {
        self.advise(Remedy::Restart, |restart| format!("; run {restart}"))
    }

    /// Adds to a gap that it is void if the source opens again at the same position. That is so of one
    /// which says only that the database is not the one that the position is of.
    #[must_use]
    pub fn offer_recheck(self) -> Self {
        self.advise(Remedy::Recheck, |recheck| {
            format!(". If that was the wrong database, put the right one back and run {recheck}")
        })
    }
}

impl From<&Fault> for Gap {
    fn from(fault: &Fault) -> Self {
        let remedies = fault.remedies().to_vec();
        Self { cause: fault.cause(), advice: fault.advice().to_owned(), remedies }
    }
}

impl From<Gap> for Fault {
    fn from(gap: Gap) -> Self {
        let fault = Self::new(FaultKind::Gap, gap.cause).with_advice(&gap.advice);
        fault.with_remedies(gap.remedies)
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.cause, self.advice)
    }
}
