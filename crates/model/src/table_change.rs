//! What alters a table's rows without row events, and what a system does about it.
//!
//! A source finds such changes. The policy is here, so that every source follows the same one.

use std::fmt;

use crate::{Checkpoint, Fault, FaultKind, printable};

/// Something that altered the values, the names or the membership of a table's rows, and of which the
/// database sent no row events: a new column with a default, say, or a dropped partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableChange {
    /// The table's schema, where the source has schemas.
    pub schema: Option<String>,
    /// The table's name.
    pub table: String,
    /// What happened, as a clause for people.
    pub what: String,
    /// Whether the transaction that reports it sends the table anew: a truncate, then any rows.
    pub resent: bool,
    /// Whether single inserts, updates or deletes may be missing from what came before.
    pub changes_missed: bool,
    /// Whether `on_table_change` decides which queues get the table anew. If not, all of them do, as
    /// with a table that has just joined or one that the operator asked for.
    pub by_policy: bool,
}

/// What a capture definition wants after a [`TableChange`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnTableChange {
    /// Send the table anew, and a truncate for a name that has gone.
    #[default]
    Resend,
    /// Hold capture until the operator asks for a snapshot, or accepts the change.
    Stop,
    /// Only report it.
    Notify,
}

/// What a source must do about a [`TableChange`], given all the definitions that take the table.
/// The set is closed, so that a source cannot overlook one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Response {
    /// Report it, in a commit with no changes.
    Report,
    /// Send the table anew, and report it in that commit.
    Resend,
    /// Deliver nothing more until the operator has answered.
    Hold,
}

impl TableChange {
    /// A change that follows the policy, has missed nothing, and has not been made good.
    pub fn new(schema: Option<&str>, table: &str, what: impl Into<String>) -> Self {
        Self {
            schema: schema.map(str::to_owned),
            table: table.to_owned(),
            what: what.into(),
            resent: false,
            changes_missed: false,
            by_policy: true,
        }
    }

    /// `schema.table`, or the table's name alone where there are no schemas. Nothing is escaped.
    pub fn qualified_name(&self) -> String {
        match &self.schema {
            Some(schema) => format!("{schema}.{}", self.table),
            None => self.table.clone(),
        }
    }

    /// Whether a queue with this policy gets the rows that are sent anew.
    pub fn is_resent_under(&self, policy: OnTableChange) -> bool {
        self.resent && (!self.by_policy || policy == OnTableChange::Resend)
    }

    /// Whether it makes a checkpoint incomplete for a queue with this policy, while it is not made good.
    pub fn is_stale_under(&self, policy: OnTableChange) -> bool {
        !self.by_policy || policy != OnTableChange::Notify
    }

    /// The fault of whatever cannot pass on that `checkpoint` comes before this is made good.
    pub(crate) fn refusal_of(&self, checkpoint: &Checkpoint) -> Fault {
        let message = format!("checkpoint {checkpoint} comes before a table is sent anew ({self})");
        Fault::new(FaultKind::Failed, message)
    }
}

/// Prints `schema.table: what` for people, with control characters escaped.
impl fmt::Display for TableChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write!(f, "{}.", printable(schema))?;
        }
        write!(f, "{}: {}", printable(&self.table), printable(&self.what))
    }
}

impl OnTableChange {
    /// `is_accepted` says that the operator has accepted the change.
    pub(crate) fn response(self, is_accepted: bool) -> Response {
        match self {
            Self::Resend => Response::Resend,
            Self::Stop if !is_accepted => Response::Hold,
            Self::Stop | Self::Notify => Response::Report,
        }
    }
}
