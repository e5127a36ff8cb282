//! What can go wrong with a feed.

use std::io;

use tjnl_model::{Fault, FaultKind, Invalid, Remedy};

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
    /// A line may hold the value of an excluded column. `cause` quotes no value.
    #[error("{input}, line {line}: capture is held: {cause}. What committed before this line is kept; {}", after_hold(*.remembered))]
    #[non_exhaustive]
    Held { input: String, line: u64, cause: String, remembered: bool },
    /// The input is known, and does not start with all that was fed of it.
    #[error(
        "{input} does not start with the {} fed under its name or id, so nothing of it is fed. If \
         all of it is new, feed it with {new_id}. If it is the same input, \
         edited or reformatted, add {skip} to feed only what follows that part, and append \
         any correction as a new change. Blank lines and \"table\" lines are not counted",
        count(*.lines),
        new_id = Remedy::NewInputId,
        skip = Remedy::SkipLines { lines: *.lines }
    )]
    #[non_exhaustive]
    Different { input: String, lines: u64 },
    /// The file has no id, and starts with all that was fed of another input.
    #[error(
        "{input} starts with the {} fed of another input, so nothing of it is fed. If all of it is \
         new, feed it with {new_id}. If it is a copy of that input, add \
         {skip} to feed only what follows that part",
        count(*.lines),
        new_id = Remedy::NewInputId,
        skip = Remedy::SkipLines { lines: *.lines }
    )]
    #[non_exhaustive]
    Copy { input: String, lines: u64 },
    /// The id is new, but the file was fed without one, and still starts with what was fed.
    #[error(
        "{input} starts with the {} fed of it without an id, so nothing of it is fed. Add {skip} to \
         feed only what follows that part, or {skip_none} if all of it is new",
        count(*.lines),
        skip = Remedy::SkipLines { lines: *.lines },
        skip_none = Remedy::SkipLines { lines: 0 }
    )]
    #[non_exhaustive]
    FedWithoutId { input: String, lines: u64 },
    /// The lines to skip are not the fed part of an input that this one may be.
    #[error(
        "{skip} does not fit {input}, so nothing of it is fed. Give it only as the error that \
         refused the input advises, with {same_id} if there was one, and with no line added to \
         the part that was fed or taken out of it",
        skip = Remedy::SkipLines { lines: *.lines },
        same_id = Remedy::SameInputId
    )]
    #[non_exhaustive]
    Skip { input: String, lines: u64 },
    /// The input may be one that the journal no longer remembers.
    #[error(
        "{input} may have been fed before the last {} inputs, which are all that the journal \
         remembers. Feed only what is new in it, with {}",
        crate::position::MAX_INPUTS,
        Remedy::NewInputId
    )]
    #[non_exhaustive]
    TooOld { input: String },
    /// The file was rewritten under the reader.
    #[error("{input} was rewritten while it was being read; feed it again")]
    #[non_exhaustive]
    Rewritten { input: String },
    /// The position is not one that this release of the feed can read or store.
    #[error("the journal's position {cause}")]
    #[non_exhaustive]
    Position { cause: &'static str },
}

fn count(lines: u64) -> String {
    match lines {
        1 => "1 line that was".to_owned(),
        _ => format!("{lines} lines that were"),
    }
}

fn next_step(remembered: bool) -> &'static str {
    if remembered {
        "mend the line, leave those before it as they are, and feed the input again"
    } else {
        "send only the transactions that had not committed by then, each after a \"rollback\" line for it"
    }
}

fn after_hold(remembered: bool) -> &'static str {
    if remembered { "feed the input again when that is mended" } else { next_step(false) }
}

impl From<FeedError> for Fault {
    fn from(error: FeedError) -> Self {
        let remedies = match error {
            FeedError::Different { lines, .. } | FeedError::Copy { lines, .. } => {
                vec![Remedy::NewInputId, Remedy::SkipLines { lines }]
            }
            FeedError::FedWithoutId { lines, .. } => vec![Remedy::SkipLines { lines }],
            FeedError::TooOld { .. } => vec![Remedy::NewInputId],
            _ => Vec::new(),
        };
        Self::new(FaultKind::Failed, error).with_remedies(remedies)
    }
}

/// Why one line was not taken.
#[derive(Debug)]
pub(crate) enum Refusal {
    /// It stops in the middle of its JSON, as a line that is still being written does.
    Cut,
    /// The cause and its remedy.
    Bad(String),
    /// The cause and its remedy in words that quote a value of the line, and then in words that do not.
    Quoting(String, String),
    /// Why it may hold an excluded value, and the remedy.
    Held(String),
    /// It ends the part that was fed before, and that part is not the same.
    Mismatch,
    /// The line is not at fault, and the batch is void.
    Fault(Box<Fault>),
}

impl Refusal {
    /// Gives a cause that quotes a value other words, for where values must not be shown.
    pub(crate) fn or_unquoted(self, bare: impl Into<String>) -> Self {
        match self {
            Self::Bad(cause) => Self::Quoting(cause, bare.into()),
            other => other,
        }
    }

    /// Says where in the line the cause lies.
    pub(crate) fn within(self, place: impl std::fmt::Display) -> Self {
        match self {
            Self::Bad(cause) => Self::Bad(format!("{place}: {cause}")),
            Self::Quoting(cause, bare) => {
                Self::Quoting(format!("{place}: {cause}"), format!("{place}: {bare}"))
            }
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
        match fault.why_held() {
            Some(why) => Self::Held(why.to_owned()),
            None => Self::Fault(Box::new(fault)),
        }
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
