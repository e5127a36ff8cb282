//! From values to fixed items.

use std::fmt;

use tjnl_model::{ColumnType, Table, Value};

use super::{ByteOrder, Encoding, Form, ItemType, validity};
use crate::CodeSet;
use crate::convert::{self, scaled};
use crate::item::is_decimal;

/// An item that does not hold its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The index of its column.
    pub column: usize,
    /// What is wrong with the value.
    pub cause: Cause,
}

/// Why an item does not hold its value. It prints to follow "the value".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// It is too long. The item holds its start.
    TooLong,
    /// It has a character that the code set lacks, or bytes that are none. `_` stands for each.
    Character(char),
    /// Its end cannot be told from the item's padding.
    Padding,
    /// It is out of range, has too many decimal places, or is of another kind. The item is blank.
    Unconvertible,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::TooLong => f.write_str("is too long"),
            Self::Character(c) => write!(f, "has U+{:04X}, which cannot be written", u32::from(c)),
            Self::Padding => f.write_str("cannot be told from its padding"),
            Self::Unconvertible => f.write_str("cannot be converted exactly"),
        }
    }
}

type Written = Result<(), Cause>;

pub(super) fn write_items(
    out: &mut Vec<u8>,
    table: &Table,
    form: &Form,
    values: &[Value<'_>],
) -> Option<Damage> {
    let (encoding, mut damage) = (form.encoding, None);
    for (column, (&item, value)) in form.items.iter().zip(values).enumerate() {
        if let Some(validity) = validity_without_data(item, value) {
            write_blank(out, encoding, item, validity);
            continue;
        }
        let start = out.len();
        encoding.framing.write_prefix(out, item, validity::VALID);
        let column_type = table.columns()[column].column_type;
        if let Err(cause) = write_data(out, encoding, item, column_type, value) {
            let data = out.split_off(start + encoding.framing.prefix_bytes());
            out.truncate(start);
            if cause == Cause::Unconvertible {
                write_blank(out, encoding, item, validity::DAMAGED);
            } else {
                encoding.framing.write_prefix(out, item, validity::DAMAGED);
                out.extend_from_slice(&data);
            }
            damage = damage.or(Some(Damage { column, cause }));
        }
    }
    damage
}

/// Appends an item whose data is spaces or zero, which a program can read without a fault.
pub(super) fn write_blank(out: &mut Vec<u8>, encoding: Encoding, item: ItemType, validity: u8) {
    encoding.framing.write_prefix(out, item, validity);
    match item {
        ItemType::Zoned(..) | ItemType::Packed(..) => write_decimal(out, item, 0),
        _ if item.is_text() => _ = write_text(out, encoding, item, ""),
        _ => out.resize(out.len() + item.data_bytes(), 0),
    }
}

fn validity_without_data(item: ItemType, value: &Value<'_>) -> Option<u8> {
    let number = match *value {
        Value::Null => return Some(validity::NULL),
        Value::Unchanged => return Some(validity::UNCHANGED),
        Value::NotSupplied => return Some(validity::NOT_SUPPLIED),
        _ if !matches!(item, ItemType::Zoned(..) | ItemType::Packed(..)) => return None,
        Value::Decimal("NaN" | "Infinity" | "-Infinity") | Value::Real(_) | Value::Double(_) => {
            convert::double(value)?
        }
        _ => return None,
    };
    match number {
        f64::INFINITY => Some(validity::INFINITY),
        f64::NEG_INFINITY => Some(validity::NEG_INFINITY),
        _ => number.is_nan().then_some(validity::NAN),
    }
}

fn write_data(
    out: &mut Vec<u8>,
    encoding: Encoding,
    item: ItemType,
    column: ColumnType,
    value: &Value<'_>,
) -> Written {
    let order = encoding.framing.byte_order;
    match (item, *value) {
        (ItemType::Binary(_) | ItemType::VarBinary(_), value) => match value {
            Value::Binary(bytes) | Value::InvalidText(bytes) => {
                write_bytes(out, order, item, bytes)
            }
            Value::Text(text) => write_bytes(out, order, item, text.as_bytes()),
            Value::Uuid(bytes) => write_bytes(out, order, item, &bytes),
            _ => Err(Cause::Unconvertible),
        },
        (_, value) if !item.is_text() => {
            write_number(out, order, item, value).ok_or(Cause::Unconvertible)
        }
        (_, Value::Binary(_)) => Err(Cause::Unconvertible),
        (_, Value::InvalidText(bytes)) => {
            let text = String::from_utf8_lossy(bytes).replace(char::REPLACEMENT_CHARACTER, "_");
            write_text(out, encoding, item, &text)?;
            Err(Cause::Character(char::REPLACEMENT_CHARACTER))
        }
        (_, Value::Text(text) | Value::Json(text)) => {
            let kept = if item.is_varying() { text } else { text.trim_end_matches(' ') };
            write_text(out, encoding, item, kept)?;
            let padded = matches!(column, ColumnType::Char(_) | ColumnType::NChar(_));
            if padded || kept.len() == text.len() { Ok(()) } else { Err(Cause::Padding) }
        }
        (_, value) => {
            let mut text = Vec::new();
            convert::write_text(&mut text, &value);
            let text = String::from_utf8_lossy(&text);
            // The start of a number or a date is another number or date.
            write_text(out, encoding, item, &text).map_err(|_| Cause::Unconvertible)
        }
    }
}

fn write_number(
    out: &mut Vec<u8>,
    order: ByteOrder,
    item: ItemType,
    value: Value<'_>,
) -> Option<()> {
    let value = match value {
        Value::Bool(flag) => Value::Int(flag.into()),
        Value::Text(text) if is_plain_number(text) => Value::Decimal(text),
        Value::Json(text) => Value::Decimal(text),
        other => other,
    };
    let exact = |precision, scale| scaled(&value, precision, scale).filter(|n| n.exact);
    let whole = || exact(19, 0).map(|number| number.units);
    match item {
        ItemType::SmallInt => {
            out.extend(order.arrange(i16::try_from(whole()?).ok()?.to_le_bytes()))
        }
        ItemType::Integer => out.extend(order.arrange(i32::try_from(whole()?).ok()?.to_le_bytes())),
        ItemType::BigInt => out.extend(order.arrange(i64::try_from(whole()?).ok()?.to_le_bytes())),
        ItemType::Double => out.extend(order.arrange(convert::double(&value)?.to_le_bytes())),
        ItemType::Real => {
            let wide = convert::double(&value)?;
            let narrow =
                (f64::from(wide as f32) == wide || wide.is_nan()).then_some(wide as f32)?;
            out.extend(order.arrange(narrow.to_le_bytes()));
        }
        ItemType::Zoned(precision, scale) | ItemType::Packed(precision, scale) => {
            write_decimal(out, item, exact(precision, scale)?.units);
        }
        _ => return None,
    }
    Some(())
}

/// Text such as `007` says more than its number does.
fn is_plain_number(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    is_decimal(text.as_bytes()) && !matches!(digits, [b'0', b'0'..=b'9', ..] | [b'N' | b'I', ..])
}

fn write_decimal(out: &mut Vec<u8>, item: ItemType, units: i128) {
    let mut buffer = itoa::Buffer::new();
    let mut digits = buffer.format(units.unsigned_abs()).bytes().rev().map(|digit| digit - b'0');
    let mut next = || digits.next().unwrap_or(0);
    let start = out.len();
    out.resize(start + item.data_bytes(), 0);
    let data = &mut out[start..];
    if let ItemType::Zoned(..) = item {
        data.iter_mut().rev().for_each(|byte| *byte = b'0' + next());
        data[0] = if units < 0 { b'-' } else { b'+' };
    } else {
        let mut sign = Some(if units < 0 { 0xD } else { 0xC });
        for byte in data.iter_mut().rev() {
            let low = sign.take().unwrap_or_else(&mut next);
            *byte = next() << 4 | low;
        }
    }
}

fn write_text(out: &mut Vec<u8>, encoding: Encoding, item: ItemType, text: &str) -> Written {
    let order = encoding.framing.byte_order;
    if item.is_national() && encoding.code_set == CodeSet::Utf8 {
        return write_padded(out, order, item, &order.arrange([b' ', 0]), |out, room| {
            let (end, mut units) = (out.len() + room, [0; 2]);
            for character in text.chars() {
                if out.len() + 2 * character.len_utf16() > end {
                    return Err(Cause::TooLong);
                }
                let units = character.encode_utf16(&mut units).iter();
                out.extend(units.flat_map(|unit| order.arrange(unit.to_le_bytes())));
            }
            Ok(())
        });
    }
    write_padded(out, order, item, b" ", |out, room| {
        match encoding.code_set.encode(text, room, out) {
            loss if loss.cut => Err(Cause::TooLong),
            loss => loss.lacking.map_or(Ok(()), |character| Err(Cause::Character(character))),
        }
    })
}

fn write_bytes(out: &mut Vec<u8>, order: ByteOrder, item: ItemType, bytes: &[u8]) -> Written {
    write_padded(out, order, item, &[0], |out, room| {
        out.extend_from_slice(&bytes[..bytes.len().min(room)]);
        match bytes.len() {
            length if length > room => Err(Cause::TooLong),
            length if length < room && !item.is_varying() => Err(Cause::Padding),
            _ => Ok(()),
        }
    })
}

/// Has `fill` append up to the room that it is told of, then pads that and counts it.
fn write_padded(
    out: &mut Vec<u8>,
    order: ByteOrder,
    item: ItemType,
    padding: &[u8],
    fill: impl FnOnce(&mut Vec<u8>, usize) -> Written,
) -> Written {
    let (start, end) = (out.len(), out.len() + item.data_bytes());
    if item.is_varying() {
        out.extend_from_slice(&[0; 2]);
    }
    let written = fill(out, end - out.len());
    if item.is_varying() {
        let count = order.arrange(((out.len() - start - 2) as u16).to_le_bytes());
        out[start..start + 2].copy_from_slice(&count);
    }
    match *padding {
        [byte] => out.resize(end, byte),
        _ => out.extend(padding.iter().cycle().take(end - out.len())),
    }
    written
}
