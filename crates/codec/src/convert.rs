//! Values as text and as scaled integers, for formats whose columns have one type each.

use tjnl_model::Value;

/// The most digits of a scaled integer, which is also the most that COBOL and Parquet readers take.
pub const MAX_DIGITS: u8 = 38;

const HEX: &[u8; 16] = b"0123456789abcdef";

/// Appends a value's text in UTF-8: numbers with the fewest digits that give them back, dates and times
/// in ISO 8601, and bytes as `\x` and hex. NULL and values that are not known have none.
#[inline]
pub fn write_text(out: &mut Vec<u8>, value: &Value<'_>) {
    let mut put = |text: &str| out.extend_from_slice(text.as_bytes());
    match *value {
        Value::Null | Value::Unchanged | Value::NotSupplied => {}
        Value::Bool(flag) => put(if flag { "true" } else { "false" }),
        Value::Int(number) => put(itoa::Buffer::new().format(number)),
        Value::Real(number) if number.is_finite() => put(ryu::Buffer::new().format_finite(number)),
        Value::Double(number) if number.is_finite() => {
            put(ryu::Buffer::new().format_finite(number));
        }
        Value::Real(number) => put(non_finite(number.into())),
        Value::Double(number) => put(non_finite(number)),
        Value::Decimal(text) | Value::Text(text) | Value::Json(text) => put(text),
        Value::InvalidText(bytes) | Value::Binary(bytes) => {
            put("\\x");
            write_hex(out, bytes);
        }
        Value::Date(date) => date.write_iso(out),
        Value::Time(time) => time.write_iso(out),
        Value::Timestamp(time) => time.write_iso(out),
        Value::TimestampTz(time, offset) => time.write_iso_zoned(offset, out),
        Value::Uuid(bytes) => {
            for group in [0..4, 4..6, 6..8, 8..10] {
                write_hex(out, &bytes[group]);
                out.push(b'-');
            }
            write_hex(out, &bytes[10..]);
        }
    }
}

/// A number as a count of units of its last decimal place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scaled {
    /// The count, rounded half away from zero.
    pub units: i128,
    /// Whether nothing was rounded.
    pub exact: bool,
}

/// The precision and scale that hold every value of `decimal(precision, scale)`, where the scale is
/// neither negative nor above the precision. `None` if that takes more than [`MAX_DIGITS`].
pub fn plain_decimal(precision: u16, scale: i16) -> Option<(u8, u8)> {
    let (precision, scale) = (i32::from(precision), i32::from(scale));
    let digits = (precision - scale.min(0)).max(scale).max(1);
    (digits <= MAX_DIGITS.into()).then_some((digits as u8, scale.max(0) as u8))
}

/// A number with `scale` decimal places, if it has at most `precision` digits then. A float counts as
/// the shortest decimal that gives it back, so that 0.99 is exact.
#[inline]
pub fn scaled(value: &Value<'_>, precision: u8, scale: u8) -> Option<Scaled> {
    let found = match *value {
        Value::Int(number) => {
            Scaled { units: power(scale.into())?.checked_mul(number.into())?, exact: true }
        }
        Value::Decimal(text) => scale_text(text, scale)?,
        Value::Real(number) => scale_text(ryu::Buffer::new().format(number), scale)?,
        Value::Double(number) => scale_text(ryu::Buffer::new().format(number), scale)?,
        _ => return None,
    };
    (found.units.abs() < power(precision.into())?).then_some(found)
}

/// The 64-bit float that is this number, or that prints as it.
pub fn double(value: &Value<'_>) -> Option<f64> {
    match *value {
        Value::Double(number) => Some(number),
        Value::Real(number) => Some(number.into()),
        Value::Int(number) => (number as f64 as i128 == number.into()).then_some(number as f64),
        Value::Decimal(text) => {
            let number: f64 = text.parse().ok()?;
            let same = match number.is_finite() {
                true => significant(ryu::Buffer::new().format_finite(number)) == significant(text),
                false => non_finite(number) == text,
            };
            same.then_some(number)
        }
        _ => None,
    }
}

/// Reads `[-]digits[.digits][e[-]digits]`.
fn scale_text(text: &str, scale: u8) -> Option<Scaled> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
        None => (text, 0),
    };
    let (sign, unsigned) = mantissa.strip_prefix('-').map_or((1, mantissa), |rest| (-1, rest));
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    // How many of the digits lie before the point once it has moved.
    let mut kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let (mut units, mut exact) = (0i128, true);
    for digit in whole.bytes().chain(fraction.bytes()) {
        let digit = char::from(digit).to_digit(10)?;
        match kept {
            1.. => units = units.checked_mul(10)?.checked_add(digit.into())?,
            0 => units = units.checked_add((digit >= 5).into())?,
            _ => {}
        }
        exact &= kept > 0 || digit == 0;
        kept -= 1;
    }
    if kept > 0 && units != 0 {
        units = units.checked_mul(power(kept.try_into().ok()?)?)?;
    }
    Some(Scaled { units: sign * units, exact })
}

fn significant(number: &str) -> String {
    let mantissa = number.chars().take_while(|c| !matches!(c, 'e' | 'E'));
    mantissa.filter(char::is_ascii_digit).collect::<String>().trim_matches('0').to_owned()
}

fn power(exponent: u32) -> Option<i128> {
    10i128.checked_pow(exponent)
}

fn non_finite(number: f64) -> &'static str {
    match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}

fn write_hex(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend(bytes.iter().flat_map(|b| [HEX[usize::from(b >> 4)], HEX[usize::from(b & 15)]]));
}
