//! What can go wrong with a feed.

use std::io;

use tjnl_model::{Fault, FaultKind, Invalid};

/// Why a feed stopped. It is found in a [`Fault`] by [`Fault::downcast_ref`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`input` is always the input's name, fit to print")]
pub enum FeedError {
    /// The input could not be opened or read.
    #[error("cannot read {input}: {error}")]
    #[non_exhaustive]
    Io { input: String, error: io::Error },
    /// A line broke a rule. Lines count from 1.
    #[error("{input}, line {line}: {cause}. What committed before this line is kept; {}", next_step(*.remembered))]
    #[non_exhaustive]
    Line { input: String, line: u64, cause: String, remembered: bool },
    /// Feeding the file would repeat most of what was fed under its name.
    #[error(
        "{input} looks like the file that was last fed under this name, edited in the part that \
         is already journaled, so feeding it would double rows. Undo the edit and append the \
         correction as a new change; or, if all of it is new, feed it under another name"
    )]
    #[non_exhaustive]
    Edited { input: String },
    /// The file is the start of what was fed under its name.
    #[error(
        "{input} looks like a file that was fed under this name, cut short, so feeding it would \
         double rows. Feed it when it is whole again; or, if all of it is new, feed it under \
         another name"
    )]
    #[non_exhaustive]
    CutShort { input: String },
    /// The file is as old as one that the journal no longer remembers.
    #[error(
        "{input} is older than the last {} files fed, which are all that the journal remembers, \
         so it may have been fed before. Copy the lines that are new to a new file, and feed that",
        crate::position::MAX_FILES
    )]
    #[non_exhaustive]
    TooOld { input: String },
    /// The file was rewritten under the reader.
    #[error("{input} was rewritten while it was being read; feed it again")]
    #[non_exhaustive]
    Rewritten { input: String },
    /// The position is not one that this release of the feed wrote.
    #[error("the journal's position {cause}")]
    #[non_exhaustive]
    Position { cause: &'static str },
}

fn next_step(remembered: bool) -> &'static str {
    if remembered {
        "mend the line and feed the file again"
    } else {
        "send only the transactions that had not committed by then"
    }
}

impl From<FeedError> for Fault {
    fn from(error: FeedError) -> Self {
        Self::new(FaultKind::Failed, error)
    }
}

/// Why one line was not taken.
#[derive(Debug)]
pub(crate) enum Refusal {
    /// It stops in the middle of its JSON, as a line that is still being written does.
    Cut,
    /// The cause and its remedy.
    Bad(String),
    /// The line is not at fault, and the batch is void.
    Fault(Box<Fault>),
}

impl Refusal {
    /// Says where in the line the cause lies.
    pub(crate) fn within(self, place: impl std::fmt::Display) -> Self {
        match self {
            Self::Bad(cause) => Self::Bad(format!("{place}: {cause}")),
            other => other,
        }
    }
}

impl From<Invalid> for Refusal {
    fn from(error: Invalid) -> Self {
        Self::Bad(error.to_string())
    }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Self::Fault(Box::new(fault))
    }
}

/// Returns a [`Refusal::Bad`] with this message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::error::Refusal::Bad(format!($($message)*)))
    };
}
pub(crate) use refuse;

/// The start of a piece of a line. What cannot be seen is spelt out, since a no-break space or the
/// like may be the very reason why the line is refused.
pub(crate) fn excerpt(text: &str) -> String {
    let (mut shown, mut characters) = (String::new(), text.chars());
    for character in characters.by_ref().take(60) {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown.extend(characters.next().map(|_| '…'));
    shown
}
