//! Why a column cannot hold a value, and the statement after which it would.

use tjnl_model::Value;

use crate::catalog::StoredTable;
use crate::definition::{Keys, Reshaping};
use crate::encode::literal;
use crate::field::Field;
use crate::kind::{Kind, Size};
use crate::widening::{join, next_towards};
use crate::{names, proof};

const MAX_PACKET_BYTES: usize = 1 << 30;

/// A clause that says why, and the statement if there is one.
pub(crate) fn for_value(
    table: &StoredTable,
    field: &Field,
    value: Value<'_>,
) -> (String, Option<String>) {
    let why = format!(
        "it is {} that a column of type {} would change or refuse",
        described(value),
        field.stored.full_type
    );
    if field.stored.is_generated {
        return ("the column is generated, and gets another value".to_owned(), None);
    }
    if value == Value::Null {
        let is_in_key = names::has(&table.primary_key, &field.stored.name);
        let admitting = Reshaping::new(table, Keys::Indexed(table.primary_key.clone()));
        let statement = admitting.statement(field.server.flavor).filter(|_| is_in_key);
        return ("it is NULL, which the column refuses".to_owned(), statement);
    }
    let loose = |size| Kind::Loose { size, is_binary: false };
    let fits = |kind: &Kind| {
        kind != field.kind()
            && !proof::is_needed(kind)
            && literal(&field.as_kind(kind.clone()), value).is_some()
    };
    let plain = match field.kind() {
        _ if !field.has_text() && !field.has_bytes() => field.declared.clone(),
        kind if kind.has_bytes() => Kind::Bytes(Size::LARGEST),
        _ => Kind::unicode(Size::LARGEST),
    };
    let candidates = [field.declared.clone(), plain, loose(Size::Varying(1)), loose(Size::LARGEST)];
    let kind = candidates.iter().map(|kind| join(field.kind(), kind)).find(fits);
    (why, kind.map(|kind| retyping(table, field, &kind)))
}

/// For a key column that takes two of the source's keys for one.
pub(crate) fn for_collation(table: &StoredTable, field: &Field) -> (String, Option<String>) {
    let kind = match *field.kind() {
        Kind::Text { size: size @ (Size::Fixed(_) | Size::Varying(_)), .. } => Kind::unicode(size),
        Kind::Text { .. } => Kind::unicode(Size::LARGEST),
        ref other => other.clone(),
    };
    let why = "the column's collation takes it for the key of another row".to_owned();
    (why, Some(retyping(table, field, &kind)))
}

/// For a row whose statement has so many bytes.
pub(crate) fn for_length(bytes: usize) -> (String, Option<String>) {
    let why = format!("its row needs a statement of {bytes} bytes, more than max_allowed_packet");
    let setting = (bytes + 1024).next_power_of_two();
    let statement = format!("SET GLOBAL max_allowed_packet = {setting}");
    (why, (setting <= MAX_PACKET_BYTES).then_some(statement))
}

fn retyping(table: &StoredTable, field: &Field, kind: &Kind) -> String {
    let (mut statements, mut now) = (Vec::new(), field.kind().clone());
    loop {
        now = next_towards(&now, kind, field.server.flavor);
        let mut reshaping = Reshaping::new(table, Keys::of(table));
        reshaping.retype(&field.stored.name, now.clone());
        statements.extend(reshaping.statement(field.server.flavor));
        if now == *kind {
            break;
        }
    }
    // CHAR has dropped the spaces that the source's values end in.
    let is_fixed = |kind: &Kind| matches!(kind, Kind::Text { size: Size::Fixed(_), .. });
    if let Some(length) =
        field.padded_length().filter(|_| is_fixed(field.kind()) && !is_fixed(kind))
    {
        let (table, name) = (&table.quoted_name, &field.quoted_name);
        statements.push(format!("UPDATE {table} SET {name} = RPAD({name}, {length}, ' ')"));
    }
    statements.join("; ")
}

fn described(value: Value<'_>) -> String {
    match value {
        Value::Null | Value::Unchanged | Value::NotSupplied => "NULL",
        Value::Bool(_) => "a boolean",
        Value::Int(_) => "an integer",
        Value::Real(_) | Value::Double(_) => "a float",
        Value::Decimal(_) => "a decimal",
        Value::Text(text) => return format!("text of length {}", text.chars().count()),
        Value::InvalidText(_) => "text that is not valid in its character set",
        Value::Binary(bytes) => return format!("a string of {} bytes", bytes.len()),
        Value::Date(_) => "a date",
        Value::Time(_) => "a time",
        Value::Timestamp(_) | Value::TimestampTz(..) => "a timestamp",
        Value::Uuid(_) => "a UUID",
        Value::Json(_) => "JSON",
    }
    .to_owned()
}
