//! Values and changes that outlive the batch they came in.

use tjnl_model::source::Change;
use tjnl_model::{Operation, Value};

/// A [`Value`] that owns its bytes. It compares and prints as the value does.
#[derive(Clone)]
pub struct OwnedValue(Held);

#[derive(Clone)]
enum Held {
    Plain(Value<'static>),
    Decimal(String),
    Text(String),
    Json(String),
    InvalidText(Vec<u8>),
    Binary(Vec<u8>),
}

impl OwnedValue {
    /// Borrows it.
    pub fn value(&self) -> Value<'_> {
        match &self.0 {
            Held::Plain(value) => *value,
            Held::Decimal(text) => Value::Decimal(text),
            Held::Text(text) => Value::Text(text),
            Held::Json(text) => Value::Json(text),
            Held::InvalidText(bytes) => Value::InvalidText(bytes),
            Held::Binary(bytes) => Value::Binary(bytes),
        }
    }
}

impl From<Value<'_>> for OwnedValue {
    fn from(value: Value<'_>) -> Self {
        Self(match value {
            Value::Decimal(text) => Held::Decimal(text.to_owned()),
            Value::Text(text) => Held::Text(text.to_owned()),
            Value::Json(text) => Held::Json(text.to_owned()),
            Value::InvalidText(bytes) => Held::InvalidText(bytes.to_owned()),
            Value::Binary(bytes) => Held::Binary(bytes.to_owned()),
            Value::Null => Held::Plain(Value::Null),
            Value::Unchanged => Held::Plain(Value::Unchanged),
            Value::NotSupplied => Held::Plain(Value::NotSupplied),
            Value::Bool(flag) => Held::Plain(Value::Bool(flag)),
            Value::Int(number) => Held::Plain(Value::Int(number)),
            Value::Real(number) => Held::Plain(Value::Real(number)),
            Value::Double(number) => Held::Plain(Value::Double(number)),
            Value::Date(date) => Held::Plain(Value::Date(date)),
            Value::Time(time) => Held::Plain(Value::Time(time)),
            Value::Timestamp(time) => Held::Plain(Value::Timestamp(time)),
            Value::TimestampTz(time, offset) => Held::Plain(Value::TimestampTz(time, offset)),
            Value::Uuid(bytes) => Held::Plain(Value::Uuid(bytes)),
        })
    }
}

impl std::fmt::Debug for OwnedValue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.value().fmt(f)
    }
}

impl PartialEq for OwnedValue {
    fn eq(&self, other: &Self) -> bool {
        self.value() == other.value()
    }
}

impl Eq for OwnedValue {}

impl PartialEq<Value<'_>> for OwnedValue {
    fn eq(&self, other: &Value<'_>) -> bool {
        self.value() == *other
    }
}

/// A [`Change`] that owns its rows. It can be compared with a borrowed one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants are those of `Change`")]
pub enum OwnedChange {
    Insert { new: Vec<OwnedValue> },
    Update { old: Option<Vec<OwnedValue>>, new: Vec<OwnedValue> },
    Delete { old: Vec<OwnedValue> },
    Truncate,
    Snapshot { row: Vec<OwnedValue> },
}

impl OwnedChange {
    /// Its kind.
    pub fn operation(&self) -> Operation {
        match self {
            Self::Insert { .. } => Operation::Insert,
            Self::Update { .. } => Operation::Update,
            Self::Delete { .. } => Operation::Delete,
            Self::Truncate => Operation::Truncate,
            Self::Snapshot { .. } => Operation::Snapshot,
        }
    }

    /// The row as it is after the change, if there is one.
    pub fn new_row(&self) -> Option<&[OwnedValue]> {
        match self {
            Self::Insert { new } | Self::Update { new, .. } | Self::Snapshot { row: new } => {
                Some(new)
            }
            Self::Delete { .. } | Self::Truncate => None,
        }
    }

    /// What is known of the row as it was before.
    pub fn old_row(&self) -> Option<&[OwnedValue]> {
        match self {
            Self::Update { old, .. } => old.as_deref(),
            Self::Delete { old } => Some(old),
            Self::Insert { .. } | Self::Snapshot { .. } | Self::Truncate => None,
        }
    }
}

impl From<Change<'_>> for OwnedChange {
    fn from(change: Change<'_>) -> Self {
        let own = |row: &[Value<'_>]| row.iter().map(|&value| value.into()).collect();
        match change {
            Change::Insert { new } => Self::Insert { new: own(new) },
            Change::Update { old, new } => Self::Update { old: old.map(own), new: own(new) },
            Change::Delete { old } => Self::Delete { old: own(old) },
            Change::Truncate => Self::Truncate,
            Change::Snapshot { row } => Self::Snapshot { row: own(row) },
        }
    }
}

impl PartialEq<Change<'_>> for OwnedChange {
    fn eq(&self, other: &Change<'_>) -> bool {
        self.eq(&Self::from(*other))
    }
}
