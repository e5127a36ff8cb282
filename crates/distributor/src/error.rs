//! What can go wrong in distribution.

use tjnl_codec::fixed::{Cause, Damage, ItemType};
use tjnl_codec::message::{MAX_BYTES, MIN_BYTES};
use tjnl_codec::{Layout, RecordHead};
use tjnl_model::{Fault, FaultKind, Remedy, Table};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("max_message is {0} bytes; it must be from {MIN_BYTES} to {MAX_BYTES}")]
    MessageSize(usize),
    #[error(
        "the position that the queue holds for this system was not written by distribution, or is \
         newer than this program; upgrade this program, or use another queue"
    )]
    Position,
    #[error(
        "the queue was damaged, and has lost this system's position; run {} for this system",
        Remedy::Repair
    )]
    PositionLost,
    #[error("the journal does not hold {0}; {verify} checks it for damage", verify = Remedy::Verify)]
    Missing(&'static str),
    #[error(
        "the fixed layout needs a width for {}; in the queue's [[distribute]], add \
         widths = {{ {:?} = 100 }} and so on, or widths = {{ \"*\" = 100 }} for all. Nothing is lost \
         meanwhile",
        listed(.0), .0[0]
    )]
    Widths(Vec<String>),
    #[error(
        "the table name {name:?} {problem}, so a fixed record cannot hold it; in the queue's \
         [[distribute]], add aliases = {{ {table:?} = \"SHORT_NAME\" }}. Nothing is lost meanwhile"
    )]
    Name { table: String, name: String, problem: String },
    #[error(
        "the value of {column:?} in record {place} of transaction {transaction} {cause} in its item, \
         {item}, and the queue is strict; {}, or set strict = false to give up the value and mark it \
         damaged. Nothing is lost meanwhile",
        way_to_fit(*.cause)
    )]
    Strict { column: String, item: ItemType, transaction: u64, place: u64, cause: Cause },
    #[error(
        "the journal holds changes to {table} that were captured under another `rows` filter, and the \
         present one cannot be applied to them{}. No snapshot will replace them, so put the filter back \
         as it was until they have been distributed. Nothing is lost meanwhile",
        .why.as_ref().map_or(String::new(), |why| format!(" ({why})"))
    )]
    OtherFilter { table: Table, why: Option<String> },
    #[error(
        "the journal holds changes to {0} that were captured under other masks, lists or filters; they wait \
         until capture has started with the present ones, and has had the table sent anew"
    )]
    AheadOfCapture(Table),
    #[error(transparent)]
    Layout(tjnl_codec::Error),
}

fn way_to_fit(cause: Cause) -> &'static str {
    match cause {
        Cause::Character(_) => "change the `code_set`, or the column in `widths`",
        Cause::Unconvertible => {
            "change the column in `widths` (a float such as 0.1 + 0.2 needs 17 decimal places)"
        }
        _ => "change the column in `widths`",
    }
}

impl Error {
    pub(crate) fn strict(layout: &Layout, head: &RecordHead, damage: Damage) -> Self {
        let (table, form) = (layout.table(), layout.form().expect("only fixed items are damaged"));
        Self::Strict {
            column: format!("{}.{}", table.name(), table.columns()[damage.column].name),
            item: form.items[damage.column],
            transaction: head.transaction_id,
            place: head.place,
            cause: damage.cause,
        }
    }

    /// Whether `fault` says that a record cannot be written under the layout's options.
    pub(crate) fn is_of_layout(fault: &Fault) -> bool {
        matches!(
            fault.downcast_ref(),
            Some(Self::Widths(_) | Self::Name { .. } | Self::Strict { .. } | Self::Layout(_))
        )
    }
}

fn listed(names: &[String]) -> String {
    const SHOWN: usize = 20;
    let shown: Vec<_> = names.iter().take(SHOWN).map(|name| format!("{name:?}")).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let kind = match &error {
            Error::MessageSize(_) | Error::Widths(_) | Error::Name { .. } | Error::Layout(_) => {
                FaultKind::Config
            }
            Error::PositionLost => FaultKind::Gap,
            Error::AheadOfCapture(_) => FaultKind::Transient,
            Error::Position
            | Error::Missing(_)
            | Error::Strict { .. }
            | Error::OtherFilter { .. } => FaultKind::Failed,
        };
        let remedy = match &error {
            Error::PositionLost => Some(Remedy::Repair),
            Error::Missing(_) => Some(Remedy::Verify),
            _ => None,
        };
        Self::new(kind, error).with_remedies(remedy)
    }
}
