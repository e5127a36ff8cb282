//! One value of a row image.

use tjnl_model::Value;

use crate::kind::{Kind, Size};
use crate::parse::{Parsed, big, bytes, little, signed};
use crate::row::{Form, Row};
use crate::shape::Field;
use crate::temporal::{self, Clock, Day, Moment, fraction_bytes};
use crate::{compressed, decimal, json};

/// How the end of a value is found.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Frame {
    /// It has this many bytes.
    Fixed(usize),
    /// It follows its length, which has this many bytes.
    Counted(usize),
}

impl Frame {
    pub(crate) fn of(kind: &Kind) -> Self {
        match *kind {
            Kind::Integer { bytes, .. } => Self::Fixed(bytes.into()),
            Kind::Decimal { precision, scale } => {
                Self::Fixed(decimal::stored_bytes(precision, scale))
            }
            Kind::Float => Self::Fixed(4),
            Kind::Double => Self::Fixed(8),
            Kind::Bit(bits) => Self::Fixed(bits.div_ceil(8).into()),
            Kind::Year => Self::Fixed(1),
            Kind::Date => Self::Fixed(3),
            Kind::Time(digits) => Self::Fixed(3 + fraction_bytes(digits)),
            Kind::DateTime(digits) => Self::Fixed(5 + fraction_bytes(digits)),
            Kind::Timestamp(digits) => Self::Fixed(4 + fraction_bytes(digits)),
            Kind::String { size: Size::Blob(bytes), .. } => Self::Counted(bytes.into()),
            Kind::String { size: Size::Fixed(n) | Size::Varying(n), charset, is_compressed } => {
                let longest = n * u32::from(charset.max_bytes) + u32::from(is_compressed);
                Self::Counted(if longest > 255 { 2 } else { 1 })
            }
            Kind::Enum(ref labels) | Kind::Set(ref labels) => {
                Self::Fixed(labels.value_bytes.into())
            }
            Kind::Json | Kind::Geometry(_) | Kind::Vector(_) => Self::Counted(4),
        }
    }

    #[inline]
    pub(crate) fn take(self, input: &[u8]) -> Parsed<'_, &[u8]> {
        match self {
            Self::Fixed(length) => bytes(input, length),
            Self::Counted(width) => {
                let (input, length) = bytes(input, width)?;
                bytes(input, little(length) as usize)
            }
        }
    }
}

/// Adds the value that the field's [`Frame`] took.
#[inline]
pub(crate) fn push<'a>(row: &mut Row<'a>, field: &'a Field, stored: &'a [u8]) -> Option<()> {
    match field.kind {
        Kind::Integer { is_unsigned: false, .. } => row.push(Value::Int(signed(stored))),
        Kind::Integer { bytes: 8, .. } => row.push_wide(little(stored)),
        Kind::Integer { .. } => row.push(Value::Int(little(stored) as i64)),
        Kind::Decimal { precision, scale } => {
            row.try_make(Form::Decimal, |out| decimal::write(stored, precision, scale, out))?;
        }
        Kind::Float => row.push(Value::Real(f32::from_bits(little(stored) as u32))),
        Kind::Double => row.push(Value::Double(f64::from_bits(little(stored)))),
        Kind::Bit(width) => row.push_bits(width, big(stored)),
        Kind::Year => row.push(Value::Int(match little(stored) {
            0 => 0,
            since => 1900 + since as i64,
        })),
        Kind::Date => Day::logged(stored).push_to(row),
        Kind::Time(digits) => {
            let clock = Clock::logged(stored)?;
            row.make(Form::Text, |out| clock.write(digits, out));
        }
        Kind::DateTime(digits) => Moment::logged(stored)?.push_to(row, digits, Value::Timestamp),
        Kind::Timestamp(digits) => temporal::push_timestamp(row, stored, digits)?,
        Kind::String { charset, is_compressed: true, .. } => {
            row.make_string(charset, |out| compressed::expand(stored, out))?;
        }
        Kind::String { size: Size::Fixed(length), charset, .. } if charset.is_binary() => {
            row.push_padded(field.guise, length as usize, stored)?;
        }
        Kind::String { charset, .. } => row.push_string(charset, stored),
        Kind::Enum(ref labels) => match little(stored) {
            index if labels.is_twin_index(index) => row.push_wide(index),
            index => row.push_string(labels.charset, labels.label(index)?),
        },
        Kind::Set(ref labels) => match little(stored) {
            mask if labels.is_twin_mask(mask) => row.push_wide(mask),
            mask => row.make_string(labels.charset, |out| labels.write_members(mask, out))?,
        },
        Kind::Json => row.try_make(Form::Text, |out| json::write(stored, out))?,
        Kind::Geometry(_) | Kind::Vector(_) => row.push(Value::Binary(stored)),
    }
    Some(())
}
