//! Why a column cannot hold a value, and the statement after which it would.

use tjnl_model::Value;
use tjnl_pg_connect::identifier;

use crate::catalog::StoredTable;
use crate::encode::would_fit;
use crate::kind::Kind;
use crate::pairing::PairedColumn;
use crate::statements::list;
use crate::tagged::{BYTES, DECIMAL, FLOAT};

/// The clause for a value that has no exact form in its column.
pub(crate) fn reason(column: &PairedColumn, value: Value<'_>) -> String {
    let what = match value {
        Value::Null | Value::Unchanged | Value::NotSupplied => {
            return "it is NULL, and in the primary key".to_owned();
        }
        Value::Bool(_) => "a boolean".to_owned(),
        Value::Int(_) => "an integer".to_owned(),
        Value::Real(_) | Value::Double(_) => "a float".to_owned(),
        Value::Decimal(_) => "a decimal".to_owned(),
        Value::Text(text) if text.contains('\0') => "text with a NUL character".to_owned(),
        Value::Text(text) => format!("text of length {}", text.chars().count()),
        Value::InvalidText(_) => "text that is not UTF-8".to_owned(),
        Value::Binary(_) => "bytes".to_owned(),
        Value::Date(_) => "a date".to_owned(),
        Value::Time(_) => "a time".to_owned(),
        Value::Timestamp(_) | Value::TimestampTz(_, 0) => "a timestamp".to_owned(),
        Value::TimestampTz(..) => "a timestamp with an offset".to_owned(),
        Value::Uuid(_) => "a UUID".to_owned(),
        Value::Json(_) => "JSON".to_owned(),
    };
    format!("it is {what} that a column of type {} would change or refuse", column.stored.full_type)
}

/// The statement for a value that `column` refused. `table` is as other sessions see it, and so may
/// lack the column, or have it with an earlier type.
pub(crate) fn statement(
    table: &StoredTable,
    column: &PairedColumn,
    value: Value<'_>,
) -> Option<String> {
    if value == Value::Null {
        return admitting_null(table);
    }
    let (name, plain) = (&column.quoted_name, Kind::nearest(column.source.column_type));
    let new = match column.stored.kind {
        Kind::Json => return None,
        // Only `json` takes a document with `\u0000`, or with a number of any size.
        Kind::Jsonb => Kind::Json,
        kind if kind != plain && would_fit(column, plain, value) => plain,
        _ => Kind::Jsonb,
    };
    let (start, new_type) = (format!("ALTER TABLE {}", table.quoted_name), new.name());
    let Some(old) = table.column(&column.source.name) else {
        return Some(format!("{start} ADD COLUMN {name} {new_type}"));
    };
    let conversion = match old.kind {
        Kind::Boolean if column.holds_integers() => match new {
            Kind::Jsonb => format!("to_jsonb({name}::integer)"),
            _ => format!("{name}::integer"),
        },
        _ if new == Kind::Jsonb && column.kind == Kind::Cast => to_jsonb(name, Kind::Cast),
        kind if new == Kind::Jsonb => to_jsonb(name, kind),
        // A cast to text drops the padding.
        Kind::Padded(_) => format!("nullif(concat({name}), '')"),
        _ => format!("{name}::{new_type}"),
    };
    Some(format!("{start} ALTER {name} TYPE {new_type} USING {conversion}"))
}

/// An expression for what [`tagged::json`](crate::tagged::json) makes of the values in a column.
pub(crate) fn to_jsonb(name: &str, kind: Kind) -> String {
    let unless_special = |tag: &str, number: &str| {
        format!(
            "CASE WHEN {name}::text IN ('NaN', 'Infinity', '-Infinity', '-0') \
             THEN jsonb_build_object('{tag}', {name}::text) ELSE to_jsonb({number}) END"
        )
    };
    match kind {
        Kind::Real | Kind::Double => unless_special(FLOAT, &format!("{name}::text::numeric + 0.0")),
        Kind::Numeric(_) => unless_special(DECIMAL, name),
        Kind::Bytes => format!(
            "nullif(jsonb_strip_nulls(jsonb_build_object('{BYTES}', encode({name}, 'hex'))), '{{}}')"
        ),
        Kind::TimestampTz(_) => format!(
            "to_jsonb(replace(to_jsonb({name} AT TIME ZONE 'UTC') #>> '{{}}' || 'Z', 'yZ', 'y'))"
        ),
        Kind::Cast => format!("to_jsonb({name}::text)"),
        _ => format!("to_jsonb({name})"),
    }
}

/// Turns the primary key into a constraint that admits NULL, as SQLite's keys do.
fn admitting_null(table: &StoredTable) -> Option<String> {
    let key = || table.description.key.iter().map(|name| identifier(name));
    Some(format!(
        "ALTER TABLE {} DROP CONSTRAINT {}, {}, ADD CONSTRAINT tjnl_key_{} UNIQUE ({})",
        table.quoted_name,
        identifier(table.key_constraint.as_ref()?),
        list(key(), |name| format!("ALTER {name} DROP NOT NULL")),
        table.oid,
        list(key(), |name| name),
    ))
}
