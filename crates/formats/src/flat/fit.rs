//! What a column's cell holds of a value, whose kind need not be the column's.

use tjnl_codec::convert;
use tjnl_model::{ColumnType, Value};

/// How much of a value its cell tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fidelity {
    /// All of it.
    Exact,
    /// All but its kind.
    WithoutKind,
    /// Something near it, or nothing.
    Inexact,
}

/// The cell for a value. In a column of text or of no type, the cell is the text of what is given.
#[inline]
pub(crate) fn fit(value: Value<'_>, column: ColumnType) -> (Value<'_>, Fidelity) {
    use {ColumnType as C, Value as V};
    let own = match (column, value) {
        (_, V::Null | V::Unchanged | V::NotSupplied) => return (V::Null, Fidelity::Exact),
        (C::SmallInt, V::Int(number)) => i16::try_from(number).is_ok(),
        (C::Integer, V::Int(number)) => i32::try_from(number).is_ok(),
        (C::Decimal(..) | C::Numeric, V::Int(_) | V::Real(_) | V::Double(_) | V::Decimal(_))
        | (C::BigInt, V::Int(_))
        | (C::Boolean, V::Bool(_))
        | (C::Real, V::Real(_))
        | (C::Double, V::Double(_))
        | (C::Binary(_) | C::Blob, V::Binary(_))
        | (C::Date, V::Date(_))
        | (C::Time, V::Time(_))
        | (C::Timestamp, V::Timestamp(_))
        | (C::TimestampTz, V::TimestampTz(..))
        | (C::Uuid, V::Uuid(_))
        | (C::Json, V::Json(_) | V::Text(_)) => true,
        (C::Double, other) => match convert::double(&other) {
            Some(number) => return (V::Double(number), Fidelity::Exact),
            None => false,
        },
        (C::Binary(_) | C::Blob, V::Text(text)) => {
            return (V::Binary(text.as_bytes()), Fidelity::WithoutKind);
        }
        (C::Any, _) => return (value, fidelity(shows_its_kind(value))),
        (C::Text | C::Json | C::Char(_) | C::VarChar(_) | C::NChar(_) | C::NVarChar(_), _) => {
            return (value, fidelity(matches!(value, V::Text(_))));
        }
        _ => false,
    };
    if own { (value, Fidelity::Exact) } else { (V::Null, Fidelity::Inexact) }
}

/// What notes call the kind of a value.
pub(crate) fn kind(value: &Value<'_>) -> &'static str {
    match value {
        Value::Null | Value::Unchanged | Value::NotSupplied => "null",
        Value::Bool(_) => "boolean",
        Value::Int(_) => "integer",
        Value::Real(_) => "real",
        Value::Double(_) => "double",
        Value::Decimal(_) => "decimal",
        Value::Text(_) => "text",
        Value::InvalidText(_) => "invalid-text",
        Value::Binary(_) => "binary",
        Value::Date(_) => "date",
        Value::Time(_) => "time",
        Value::Timestamp(_) => "timestamp",
        Value::TimestampTz(..) => "timestamptz",
        Value::Uuid(_) => "uuid",
        Value::Json(_) => "json",
    }
}

fn fidelity(with_kind: bool) -> Fidelity {
    if with_kind { Fidelity::Exact } else { Fidelity::WithoutKind }
}

/// In a column of no type, a cell is a number or a boolean if JSON would take it for one, else text.
fn shows_its_kind(value: Value<'_>) -> bool {
    let is_number = |text: &str| {
        text.starts_with(|first: char| first == '-' || first.is_ascii_digit())
            && text.ends_with(|last: char| last.is_ascii_digit())
            && serde_json::from_str::<&serde_json::value::RawValue>(text).is_ok()
    };
    match value {
        Value::Bool(_) | Value::Int(_) => true,
        Value::Double(number) => number.is_finite(),
        Value::Decimal(text) | Value::Json(text) => is_number(text),
        Value::Text(text) => !matches!(text, "true" | "false") && !is_number(text),
        _ => false,
    }
}
