//! The one form of a value that is hashed and compared, whatever its source and its declared width.
//!
//! Stored hashes are joined with new ones for years, so no form here may ever change.

use std::io::Write;

use tjnl_model::{ColumnType, Value};

/// An exponent beyond this is left as it is written, since its zeros would fill the memory.
const MAX_EXPONENT: i32 = 20_000;

/// What sort of value a form stands for. A filter tells 7 from '7' by it, and a hash does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sort {
    Number,
    Text,
    Bytes,
}

/// Gives a value's form, which is in `spare` unless the value holds it already. NULL has none, and nor
/// has a value that is not known.
#[inline]
pub(crate) fn form<'a>(
    value: &Value<'a>,
    column: ColumnType,
    spare: &'a mut Vec<u8>,
) -> Option<(Sort, &'a [u8])> {
    spare.clear();
    let mut sort = Sort::Text;
    match *value {
        Value::Null | Value::Unchanged | Value::NotSupplied => return None,
        Value::Text(text) => return Some((sort, unpadded(text.as_bytes(), column))),
        Value::InvalidText(bytes) => return Some((sort, unpadded(bytes, column))),
        Value::Binary(bytes) => return Some((Sort::Bytes, bytes)),
        Value::Bool(flag) => return Some((Sort::Number, if flag { b"1" } else { b"0" })),
        Value::Int(number) => {
            spare.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
            sort = Sort::Number;
        }
        Value::Real(number) => sort = write_float(spare, number, number.into()),
        Value::Double(number) => sort = write_float(spare, number, number),
        Value::Decimal(digits) if write_number(spare, digits) => sort = Sort::Number,
        Value::Decimal(special) => return Some((Sort::Number, special.as_bytes())),
        // A feed gives an undeclared column's fractions and large numbers as JSON.
        Value::Json(json) if column != ColumnType::Json && write_number(spare, json) => {
            sort = Sort::Number;
        }
        Value::Json(json) => return Some((sort, json.as_bytes())),
        Value::Date(date) => date.write_iso(spare),
        Value::Time(time) => time.write_iso(spare),
        Value::Timestamp(time) => time.write_iso(spare),
        Value::TimestampTz(instant, _) => instant.write_iso_zoned(0, spare),
        Value::Uuid(bytes) => {
            let groups = [&bytes[..4], &bytes[4..6], &bytes[6..8], &bytes[8..10], &bytes[10..]];
            spare.extend_from_slice(groups.map(hex::encode).join("-").as_bytes());
        }
    }
    Some((sort, spare))
}

fn unpadded(text: &[u8], column: ColumnType) -> &[u8] {
    match column {
        ColumnType::Char(_) | ColumnType::NChar(_) => {
            &text[..text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)]
        }
        _ => text,
    }
}

/// Rust prints the fewest digits that read back as the same float, and no exponent.
fn write_float(out: &mut Vec<u8>, shown: impl std::fmt::Display, value: f64) -> Sort {
    match value {
        f64::INFINITY => out.extend_from_slice(b"Infinity"),
        f64::NEG_INFINITY => out.extend_from_slice(b"-Infinity"),
        0.0 => out.push(b'0'),
        _ => write!(out, "{shown}").expect("memory takes any write"),
    }
    Sort::Number
}

/// Appends a decimal number with no exponent, no plus sign and no zero that could be left out. Appends
/// nothing, and returns false, if the text is not one.
pub(crate) fn write_number(out: &mut Vec<u8>, text: &str) -> bool {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole.as_bytes(), fraction.as_bytes()].concat();
    let exponent = exponent.parse().ok().filter(|it| (-MAX_EXPONENT..=MAX_EXPONENT).contains(it));
    let is_number = !digits.is_empty() && digits.iter().all(u8::is_ascii_digit);
    let Some(exponent) = exponent.filter(|_| is_number) else { return false };
    let is_significant = |digit: &u8| *digit != b'0';
    let ends = digits.iter().position(is_significant).zip(digits.iter().rposition(is_significant));
    let Some((first, last)) = ends else {
        out.push(b'0');
        return true;
    };
    out.extend(text.starts_with('-').then_some(b'-'));
    let point = whole.len() as i64 + i64::from(exponent);
    for place in (first as i64).min(point - 1)..(last as i64 + 1).max(point) {
        out.extend((place == point).then_some(b'.'));
        out.push(usize::try_from(place).ok().and_then(|at| digits.get(at)).map_or(b'0', |it| *it));
    }
    true
}

#[cfg(test)]
mod tests {
    use tjnl_model::time::Timestamp;

    use super::*;

    #[test]
    fn equal_values_have_the_documented_form() {
        let (instant, offset) = Timestamp::parse_zoned("2026-02-01 08:59:00.250+09").unwrap();
        let uuid = 0xA0EE_BC99_9C0B_4EF8_BB6D_6BB9_BD38_0A11_u128.to_be_bytes();
        for (value, column, expected) in [
            (Value::Int(7), "integer", "7"),
            (Value::Decimal("7.00"), "decimal(5,2)", "7"),
            (Value::Decimal("-0.00"), "numeric", "0"),
            (Value::Decimal("-0.050"), "numeric", "-0.05"),
            (Value::Decimal("700"), "numeric", "700"),
            (Value::Decimal("NaN"), "numeric", "NaN"),
            (Value::Double(7.0), "double", "7"),
            (Value::Double(-0.0), "double", "0"),
            (Value::Double(1e21), "double", "1000000000000000000000"),
            (Value::Double(f64::NAN), "double", "NaN"),
            (Value::Real(0.1), "real", "0.1"),
            (Value::Real(f32::NEG_INFINITY), "real", "-Infinity"),
            (Value::Json("1.250e2"), "any", "125"),
            (Value::Json("25E-3"), "any", "0.025"),
            (Value::Json("1e99999"), "any", "1e99999"),
            (Value::Json("7.0"), "json", "7.0"),
            (Value::Bool(true), "boolean", "1"),
            (Value::Text("ab  "), "char(4)", "ab"),
            (Value::Text("ab  "), "varchar(4)", "ab  "),
            (Value::Binary(b"ab"), "blob", "ab"),
            (Value::Uuid(uuid), "uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
            (Value::Timestamp(instant), "timestamp", "2026-01-31T23:59:00.25"),
            (Value::TimestampTz(instant, offset), "timestamptz", "2026-01-31T23:59:00.25Z"),
        ] {
            let mut spare = Vec::new();
            let (_, found) = form(&value, column.parse().unwrap(), &mut spare).unwrap();
            assert_eq!(String::from_utf8_lossy(found), expected, "{value:?}");
        }
    }
}
