//! From fixed records back to rows.

use std::fmt::Write;
use std::ops::Range;

use tjnl_model::encode::Row;
use tjnl_model::time::Timestamp;
use tjnl_model::{ColumnType, Operation, Value};

use super::{Encoding, Head, ItemType, LayoutSet, Slot, validity};
use crate::item::{at, is_decimal};
use crate::record::row_of;
use crate::{CodeSet, Error, Result};

/// What a row has that a fixed record does not hold. A journal header or a manifest gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// Its place among all the records extracted from its queue.
    pub seq: u64,
    /// Its place in its transaction, from 1.
    pub in_transaction: u64,
    /// Whether its transaction may be several commits.
    pub merged: bool,
}

/// Room for decoding fixed records.
#[derive(Debug, Default)]
pub struct FixedBuffer {
    cells: Vec<Cell>,
    text: String,
    bytes: Vec<u8>,
    /// The damaged columns of the record's row, and of an update's old row.
    damaged: [Vec<usize>; 2],
}

#[derive(Debug)]
enum Cell {
    Plain(Value<'static>),
    Text(Range<usize>),
    Decimal(Range<usize>),
    Binary(Range<usize>),
}

impl FixedBuffer {
    /// Decodes a record of `set`, and lends it to `visit`. A damaged item gives what it holds, or
    /// [`Value::NotSupplied`] if it is blank.
    pub fn decode<T>(
        &mut self,
        record: &[u8],
        set: &LayoutSet,
        place: Place,
        visit: impl FnOnce(&Row<'_>) -> T,
    ) -> Result<T> {
        let (head, slot) = set.find(record)?;
        self.decode_in(record, &head, slot, place, visit)
    }

    pub(crate) fn decode_in<T>(
        &mut self,
        record: &[u8],
        head: &Head,
        slot: &Slot,
        place: Place,
        visit: impl FnOnce(&Row<'_>) -> T,
    ) -> Result<T> {
        self.read_items(record, head, slot)
            .ok_or_else(|| Error::damaged(0, "the record there does not match its layout"))?;
        let value = |cell: &Cell| match cell {
            Cell::Plain(value) => *value,
            Cell::Text(range) => Value::Text(&self.text[range.clone()]),
            Cell::Decimal(range) => Value::Decimal(&self.text[range.clone()]),
            Cell::Binary(range) => Value::Binary(&self.bytes[range.clone()]),
        };
        let values: Vec<_> = self.cells.iter().map(value).collect();
        let mut row = row_of(&slot.layout, head.operation, &values);
        (row.damaged, row.damaged_before) = (&self.damaged[0], &self.damaged[1]);
        (row.transaction_id, row.time) = (head.transaction_id, head.time(slot.form().encoding));
        (row.seq, row.place, row.merged) = (place.seq, place.in_transaction, place.merged);
        Ok(visit(&row))
    }

    /// Fills the cells, if the record is one of this slot.
    pub(crate) fn read_items(&mut self, record: &[u8], head: &Head, slot: &Slot) -> Option<()> {
        self.cells.clear();
        self.text.clear();
        self.bytes.clear();
        self.damaged.iter_mut().for_each(Vec::clear);
        let (form, body) = (slot.form(), &record[Head::bytes(head.framing)..]);
        let own_bytes = if head.operation == Operation::Truncate { 0 } else { slot.items.len() };
        if head.framing != form.encoding.framing
            || head.framing.length(record)? != record.len()
            || head.valid_columns != slot.layout.valid_columns(head.operation)
            || body.len() != slot.shared_bytes.unwrap_or(own_bytes)
        {
            return None;
        }
        let mut rest = &body[slot.items.start..];
        let items = form.items.iter().zip(slot.layout.table().columns()).enumerate();
        for (index, (&item, column)) in items.cycle().take(head.valid_columns) {
            let (validity, data) = head.framing.take_item(&mut rest, item)?;
            let cell = match validity {
                validity::VALID => self.read(form.encoding, item, column.column_type, data)?,
                validity::DAMAGED => {
                    self.damaged[self.cells.len() / form.items.len()].push(index);
                    match self.read(form.encoding, item, ColumnType::Text, data)? {
                        Cell::Text(range) if !range.is_empty() => Cell::Text(range),
                        Cell::Binary(range) if !range.is_empty() => Cell::Binary(range),
                        _ => Cell::Plain(Value::NotSupplied),
                    }
                }
                validity::NULL => Cell::Plain(Value::Null),
                validity::UNCHANGED => Cell::Plain(Value::Unchanged),
                validity::NOT_SUPPLIED => Cell::Plain(Value::NotSupplied),
                validity::NAN => Cell::Plain(Value::Decimal("NaN")),
                validity::INFINITY => Cell::Plain(Value::Decimal("Infinity")),
                validity::NEG_INFINITY => Cell::Plain(Value::Decimal("-Infinity")),
                _ => return None,
            };
            self.cells.push(cell);
        }
        Some(())
    }

    fn read(
        &mut self,
        encoding: Encoding,
        item: ItemType,
        column: ColumnType,
        mut data: &[u8],
    ) -> Option<Cell> {
        let order = encoding.framing.byte_order;
        if item.is_varying() {
            data = data[2..].get(..u16::from_le_bytes(order.arrange(at(data, 0))).into())?;
        }
        let integer = |number: i64| match (column, number) {
            (ColumnType::Boolean, 0 | 1) => Value::Bool(number == 1),
            _ => Value::Int(number),
        };
        Some(Cell::Plain(match item {
            ItemType::SmallInt => integer(i16::from_le_bytes(order.arrange(at(data, 0))).into()),
            ItemType::Integer => integer(i32::from_le_bytes(order.arrange(at(data, 0))).into()),
            ItemType::BigInt => integer(i64::from_le_bytes(order.arrange(at(data, 0)))),
            ItemType::Real => Value::Real(f32::from_le_bytes(order.arrange(at(data, 0)))),
            ItemType::Double => Value::Double(f64::from_le_bytes(order.arrange(at(data, 0)))),
            ItemType::Zoned(precision, scale) | ItemType::Packed(precision, scale) => {
                let range = self.read_decimal(item, data, precision, scale)?;
                match typed(&self.text[range.clone()], column) {
                    Some(value) => value,
                    None => return Some(Cell::Decimal(range)),
                }
            }
            ItemType::Binary(_) | ItemType::VarBinary(_) => {
                self.bytes.extend_from_slice(data);
                return Some(Cell::Binary(self.bytes.len() - data.len()..self.bytes.len()));
            }
            _ => return self.read_text(encoding, item, column, data),
        }))
    }

    fn read_text(
        &mut self,
        encoding: Encoding,
        item: ItemType,
        column: ColumnType,
        data: &[u8],
    ) -> Option<Cell> {
        let start = self.text.len();
        if item.is_national() && encoding.code_set == CodeSet::Utf8 {
            let (units, []) = data.as_chunks() else { return None };
            let unit =
                |bytes: &[u8; 2]| u16::from_le_bytes(encoding.framing.byte_order.arrange(*bytes));
            for character in char::decode_utf16(units.iter().map(unit)) {
                self.text.push(character.ok()?);
            }
        } else {
            encoding.code_set.decode(data, &mut self.text)?;
        }
        let text = &self.text[start..];
        let text = if item.is_varying() { text } else { text.trim_end_matches(' ') };
        let range = start..start + text.len();
        Some(match column {
            ColumnType::Decimal(..) | ColumnType::Numeric if is_decimal(text.as_bytes()) => {
                Cell::Decimal(range)
            }
            _ => typed(text, column).map_or(Cell::Text(range), Cell::Plain),
        })
    }

    fn read_decimal(
        &mut self,
        item: ItemType,
        data: &[u8],
        precision: u8,
        scale: u8,
    ) -> Option<Range<usize>> {
        let push = |units: u128, digit: u8| {
            units.checked_mul(10)?.checked_add((digit < 10).then_some(digit)?.into())
        };
        let (negative, units) = if let ItemType::Zoned(..) = item {
            let mut digits = data[1..].iter().map(|digit| digit.wrapping_sub(b'0'));
            (b"+-".contains(&data[0]).then_some(data[0] == b'-')?, digits.try_fold(0, push)?)
        } else {
            let mut halves = data.iter().flat_map(|byte| [byte >> 4, byte & 15]);
            let sign = halves.next_back().filter(|sign| matches!(sign, 0xC | 0xD))?;
            (sign == 0xD, halves.try_fold(0, push)?)
        };
        if units >= 10u128.pow(precision.into()) {
            return None;
        }
        let (start, places) = (self.text.len(), usize::from(scale));
        let sign = if negative { "-" } else { "" };
        write!(self.text, "{sign}{units:0width$}", width = places + 1).ok()?;
        if places > 0 {
            self.text.insert(self.text.len() - places, '.');
        }
        Some(start..self.text.len())
    }
}

/// The value of the column's own kind that has this text, for kinds that borrow nothing.
fn typed(text: &str, column: ColumnType) -> Option<Value<'static>> {
    Some(match column {
        ColumnType::Boolean => Value::Bool(text.parse().ok()?),
        ColumnType::SmallInt | ColumnType::Integer | ColumnType::BigInt => {
            Value::Int(text.parse().ok()?)
        }
        ColumnType::Real => Value::Real(text.parse().ok()?),
        ColumnType::Double => Value::Double(text.parse().ok()?),
        ColumnType::Date => Value::Date(text.parse().ok()?),
        ColumnType::Time => Value::Time(text.parse().ok()?),
        ColumnType::Timestamp => Value::Timestamp(text.parse().ok()?),
        ColumnType::TimestampTz => {
            let (time, offset) = Timestamp::parse_zoned(text).ok()?;
            Value::TimestampTz(time, offset)
        }
        ColumnType::Uuid if text.len() == 36 => {
            Value::Uuid(u128::from_str_radix(&text.replace('-', ""), 16).ok()?.to_be_bytes())
        }
        _ => return None,
    })
}
