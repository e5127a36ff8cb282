//! Values in the server's binary form. A value that would not come back as it is gets none.

use std::ops::Range;

use tjnl_model::Value;
use tjnl_model::time::{Date, Timestamp};

use crate::client::Parameter;
use crate::kind::{Kind, Resolution};
use crate::pairing::PairedColumn;
use crate::{numeric, tagged};

/// The server counts from 2000-01-01.
pub(crate) const EPOCH_DAYS: i32 = 10_957;
pub(crate) const EPOCH_SECONDS: i64 = EPOCH_DAYS as i64 * 86_400;
/// From 4714 BC to the years 5874897 and 294276.
const DAYS: Range<i32> = -2_451_545..2_145_031_949;
const MICROS: Range<i64> = -211_813_488_000_000_000..9_223_371_331_200_000_000;
const JSONB_VERSION: u8 = 1;

pub(crate) const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub(crate) const COPY_TRAILER: &[u8] = b"\xff\xff";

/// Rows as binary COPY takes them. An array has the same fields, so it is cut from these.
pub(crate) struct EncodedRows {
    bytes: Vec<u8>,
    /// Where each row starts, and then where the last one ends.
    starts: Vec<usize>,
}

/// Where a value is that its column cannot hold, among those given.
pub(crate) struct Unfit {
    pub(crate) row: usize,
    pub(crate) place: usize,
}

impl EncodedRows {
    pub(crate) fn new<'a>(
        columns: &[&PairedColumn],
        rows: impl Iterator<Item = &'a [Value<'a>]>,
    ) -> Result<Self, Unfit> {
        let (mut bytes, mut starts) = (Vec::new(), vec![0]);
        for (row, values) in rows.enumerate() {
            bytes.extend_from_slice(&(columns.len() as u16).to_be_bytes());
            for (place, (column, &value)) in columns.iter().zip(values).enumerate() {
                write_field(column, value, &mut bytes).ok_or(Unfit { row, place })?;
            }
            starts.push(bytes.len());
        }
        Ok(Self { bytes, starts })
    }

    pub(crate) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub(crate) fn for_copy(&self, rows: Range<usize>) -> &[u8] {
        &self.bytes[self.starts[rows.start]..self.starts[rows.end]]
    }

    pub(crate) fn fields(&self, row: usize) -> impl Iterator<Item = Parameter<'_>> {
        let mut rest = &self.for_copy(row..row + 1)[2..];
        std::iter::from_fn(move || {
            let (length, after) = rest.split_first_chunk()?;
            let length = usize::try_from(i32::from_be_bytes(*length)).ok();
            let field;
            (field, rest) = after.split_at(length.unwrap_or(0));
            Some(length.map(|_| field))
        })
    }

    /// One array for each column.
    pub(crate) fn arrays(&self, columns: &[&PairedColumn], rows: Range<usize>) -> Vec<Vec<u8>> {
        // One dimension, perhaps with NULLs, the element's type, the length and the first index.
        let header = |column: &&PairedColumn| {
            [1, 1, column.kind.carrier().0, rows.len() as u32, 1].map(u32::to_be_bytes).concat()
        };
        let mut arrays: Vec<_> = columns.iter().map(header).collect();
        for row in rows.clone() {
            for (array, field) in arrays.iter_mut().zip(self.fields(row)) {
                array
                    .extend_from_slice(&field.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
                array.extend_from_slice(field.unwrap_or_default());
            }
        }
        arrays
    }
}

/// Whether a column that is otherwise the same would hold the value if it were of this kind.
pub(crate) fn would_fit(column: &PairedColumn, kind: Kind, value: Value<'_>) -> bool {
    write_field(&PairedColumn { kind, ..column.clone() }, value, &mut Vec::new()).is_some()
}

fn write_field(column: &PairedColumn, value: Value<'_>, out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    out.extend_from_slice(&(-1_i32).to_be_bytes());
    if !matches!(value, Value::Null) {
        write_value(column, value, out)?;
        let length = i32::try_from(out.len() - start - 4).ok()?;
        out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    }
    Some(())
}

fn write_value(column: &PairedColumn, value: Value<'_>, out: &mut Vec<u8>) -> Option<()> {
    let mut put = |bytes: &[u8]| out.extend_from_slice(bytes);
    match (column.kind, value) {
        (Kind::Boolean, Value::Bool(flag)) => put(&[flag.into()]),
        (Kind::Boolean, Value::Int(n @ (0 | 1))) if column.holds_integers() => put(&[n as u8]),
        (Kind::SmallInt, Value::Int(n)) => put(&i16::try_from(n).ok()?.to_be_bytes()),
        (Kind::Integer, Value::Int(n)) => put(&i32::try_from(n).ok()?.to_be_bytes()),
        (Kind::BigInt, Value::Int(n)) => put(&n.to_be_bytes()),
        (Kind::Real, Value::Real(n)) => put(&n.to_be_bytes()),
        (Kind::Real, Value::Double(n)) if f64::from(n as f32).to_bits() == n.to_bits() => {
            put(&(n as f32).to_be_bytes());
        }
        (Kind::Double, Value::Real(n)) => put(&f64::from(n).to_be_bytes()),
        (Kind::Double, Value::Double(n)) => put(&n.to_be_bytes()),
        (Kind::Numeric(limit), Value::Decimal(text)) => numeric::write(text, limit, out)?,
        (Kind::Numeric(limit), Value::Int(n)) => numeric::write(&n.to_string(), limit, out)?,
        (Kind::Numeric(limit), Value::Double(n)) => {
            numeric::write(&tagged::digits_of(n)?, limit, out)?;
        }
        (Kind::Text(_) | Kind::Padded(_) | Kind::Cast, Value::Text(text) | Value::Json(text)) => {
            put(holds_text(column.kind, text).then_some(text.as_bytes())?);
        }
        (Kind::Cast, Value::Int(n)) if column.holds_integers() => put(n.to_string().as_bytes()),
        (Kind::Bytes, Value::Binary(bytes)) => put(bytes),
        (Kind::Date, Value::Date(date)) => put(&days(date)?.to_be_bytes()),
        (Kind::Time(step), Value::Time(time)) if time.nanos().is_multiple_of(step.nanos) => {
            put(&(time.nanos() / 1000).to_be_bytes());
        }
        (Kind::Timestamp(step), Value::Timestamp(time)) => put(&micros(time, step)?.to_be_bytes()),
        // Elsewhere an offset is only how an instant was written. In this type it is part of the value.
        (Kind::TimestampTz(step), Value::TimestampTz(utc, offset))
            if offset == 0 || !column.source.source_type.starts_with("datetimeoffset") =>
        {
            put(&micros(utc, step)?.to_be_bytes());
        }
        (Kind::Uuid, Value::Uuid(bytes)) => put(&bytes),
        (Kind::Json | Kind::Jsonb, _) => {
            put(if column.kind == Kind::Jsonb { &[JSONB_VERSION] } else { &[] });
            match value {
                Value::Text(document) if column.holds_documents() => put(document.as_bytes()),
                _ => put(tagged::json(value).as_bytes()),
            }
        }
        _ => return None,
    }
    Some(())
}

/// The server would drop spaces beyond a limit, and add them up to a padded length.
fn holds_text(kind: Kind, text: &str) -> bool {
    !text.contains('\0')
        && match kind {
            Kind::Text(Some(limit)) => text.len() <= limit || text.chars().count() <= limit,
            Kind::Padded(length) => text.chars().count() == length,
            _ => true,
        }
}

fn days(date: Date) -> Option<i32> {
    // The infinities are the same numbers on both sides.
    if !date.is_finite() {
        return Some(date.0);
    }
    date.0.checked_sub(EPOCH_DAYS).filter(|days| DAYS.contains(days))
}

fn micros(time: Timestamp, step: Resolution) -> Option<i64> {
    match time {
        Timestamp::INFINITY => Some(i64::MAX),
        Timestamp::NEG_INFINITY => Some(i64::MIN),
        _ if !u64::from(time.nanos()).is_multiple_of(step.nanos) => None,
        _ => {
            let whole = time.seconds().checked_sub(EPOCH_SECONDS)?.checked_mul(1_000_000)?;
            whole.checked_add((time.nanos() / 1000).into()).filter(|all| MICROS.contains(all))
        }
    }
}
