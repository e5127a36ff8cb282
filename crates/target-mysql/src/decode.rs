//! From what a column holds back to the value that the source gave.

use tjnl_model::{ColumnType, Fault, Value};

use crate::client::Client;
use crate::field::{Field, told_labels};
use crate::kind::{Kind, Size};
use crate::loose;
use crate::spelling::{whole_number, with_fraction};

/// Sees the values of a row, and the cell that follows them if there is one.
pub(crate) type Visit<'a> = dyn FnMut(&[Value<'_>], Option<&[u8]>) -> Result<(), Fault> + 'a;

/// Runs a query that starts with the [selection](Field::selection) of each field, in flat memory.
pub(crate) fn each_row(
    client: &mut Client,
    sql: &str,
    fields: &[&Field],
    visit: &mut Visit<'_>,
) -> Result<(), Fault> {
    let mut rooms = vec![Room::default(); fields.len()];
    client.connection.start_rows(sql)?;
    while let Some(mut cells) = client.connection.next_row()? {
        let row = fields.iter().zip(&mut rooms).zip(&mut cells);
        let row =
            row.map(|((field, room), cell)| cell.map_or(Value::Null, |it| value(field, it, room)));
        let values: Vec<_> = row.collect();
        visit(&values, cells.next().flatten())?;
    }
    Ok(())
}

/// Holds what a value borrows beside its cell.
#[derive(Clone, Default)]
struct Room {
    text: String,
    bytes: Vec<u8>,
}

/// What no write of ours would have left there comes as text, and so differs from the source's value.
fn value<'a>(field: &Field, cell: &'a [u8], room: &'a mut Room) -> Value<'a> {
    match (field.kind(), field.charset) {
        (Kind::Loose { .. }, _) => return loose::read(field, cell, &mut room.bytes),
        (Kind::Bytes(_), _) if field.has_text() => return Value::from_text_bytes(cell),
        (Kind::Bytes(_) | Kind::Opaque(_), _) => {
            return match cell.try_into() {
                Ok(bytes) if field.source.column_type == ColumnType::Uuid => Value::Uuid(bytes),
                _ => Value::Binary(cell),
            };
        }
        (Kind::Text { size, .. }, Some(charset)) => {
            return match charset.decode(cell, &mut room.bytes) {
                Value::Text(text) => from_text(field, *size, text, &mut room.text),
                raw => raw,
            };
        }
        _ => {}
    }
    let Ok(text) = str::from_utf8(cell) else { return Value::InvalidText(cell) };
    let typed = match field.kind() {
        Kind::Text { size, .. } => return from_text(field, *size, text, &mut room.text),
        Kind::Labels { is_set, .. } => {
            told_labels(field.kind()).and_then(|it| label(it, *is_set, text, &mut room.text))
        }
        Kind::Float { .. } if field.source.column_type != ColumnType::Real => {
            text.parse().ok().map(Value::Double)
        }
        Kind::Float { .. } | Kind::Integer { .. } | Kind::Bit(_) | Kind::Year => {
            loose::number(field, text)
        }
        Kind::Decimal { .. } if field.has_decimals() || whole_number(text).is_none() => {
            loose::number(field, text)
        }
        Kind::Decimal { .. } => text.split('.').next().and_then(|it| loose::number(field, it)),
        Kind::Date | Kind::DateTime(_) | Kind::Timestamp(_) | Kind::Time(_) => {
            loose::typed(field, text).or_else(|| {
                room.text = with_fraction(text, source_digits(field)?)?;
                Some(Value::Text(&room.text))
            })
        }
        Kind::Uuid => loose::typed(field, text),
        _ => None,
    };
    typed.unwrap_or(Value::Text(text))
}

/// The digits of a second's fraction in the times that the source gives as text.
pub(crate) fn source_digits(field: &Field) -> Option<u8> {
    let own = field.declared.fraction_digits().filter(|_| field.is_from_mysql());
    own.or(field.kind().fraction_digits())
}

fn from_text<'a>(field: &Field, size: Size, text: &'a str, room: &'a mut String) -> Value<'a> {
    match (size, field.padded_length()) {
        (Size::Fixed(_), Some(length)) => {
            *room = text.to_owned() + &" ".repeat(length.saturating_sub(text.chars().count()));
            Value::Text(room)
        }
        _ if field.source.column_type == ColumnType::Uuid => {
            loose::typed(field, text).unwrap_or(Value::Text(text))
        }
        _ => Value::Text(text),
    }
}

/// The text of an ENUM's index or a SET's mask, or the number if that text would name another value.
pub(crate) fn label<'a>(
    labels: &[String],
    is_set: bool,
    digits: &'a str,
    room: &'a mut String,
) -> Option<Value<'a>> {
    let number: u64 = digits.parse().ok()?;
    let places: Vec<usize> = match is_set {
        true => (0..64).filter(|place| number >> place & 1 == 1).collect(),
        false => number.checked_sub(1).map(|place| place as usize).into_iter().collect(),
    };
    let members = places.iter().map(|&place| labels.get(place).map(String::as_str));
    let members = members.collect::<Option<Vec<_>>>()?;
    let is_repeated = |&place: &usize| labels[..place].contains(&labels[place]);
    let is_ambiguous = match is_set {
        true => members.contains(&""),
        false => number == 0 && labels.iter().any(String::is_empty),
    };
    if is_ambiguous || places.iter().any(is_repeated) {
        return Some(Value::Decimal(digits));
    }
    *room = members.join(",");
    Some(Value::Text(room))
}
