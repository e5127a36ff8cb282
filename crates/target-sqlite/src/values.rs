//! How values are stored, and read back.

use rusqlite::types::ValueRef;
use tjnl_apply::Origin;
use tjnl_codec::convert;
use tjnl_model::time::Timestamp;
use tjnl_model::{Column, ColumnType, Table, Value};

/// 2⁶³. SQLite makes an integer of a whole float that lies strictly within this.
const INTEGER_BOUND: f64 = 9_223_372_036_854_775_808.0;

/// What a column converts its values to, where it can.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Affinity {
    None,
    Text,
    Numeric,
    Real,
    /// The column is the table's rowid, which takes only integers and makes one up for NULL.
    RowId,
}

impl Affinity {
    pub(crate) fn of(declared: &str, is_strict: bool) -> Self {
        let declared = declared.to_ascii_uppercase();
        let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
        match declared.as_str() {
            _ if has(&["INT"]) => Self::Numeric,
            _ if has(&["CHAR", "CLOB", "TEXT"]) => Self::Text,
            "" => Self::None,
            "ANY" if is_strict => Self::None,
            _ if has(&["BLOB"]) => Self::None,
            _ if has(&["REAL", "FLOA", "DOUB"]) => Self::Real,
            _ => Self::Numeric,
        }
    }

    /// A declared type that has it.
    pub(crate) fn type_name(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Text => "TEXT",
            Self::Numeric | Self::RowId => "NUMERIC",
            Self::Real => "REAL",
        }
    }
}

fn is_from_sqlite(table: &Table, column: &Column) -> bool {
    Origin::of(table, column).0 == Origin::Sqlite
}

/// A lone INTEGER key would be the copy's rowid, which takes only integers. In the source it may be an
/// ordinary column, as in a table WITHOUT ROWID.
pub(crate) fn must_not_be_rowid(table: &Table, column: &Column) -> bool {
    column.key
        && is_from_sqlite(table, column)
        && column.source_type.eq_ignore_ascii_case("INTEGER")
        && table.columns().iter().filter(|column| column.key).count() == 1
}

/// The type that a column is made with, which may be none.
pub(crate) fn declared_type<'a>(table: &Table, column: &'a Column) -> &'a str {
    match column.column_type {
        // Outside a STRICT table, ANY would convert text to numbers.
        _ if column.source_type.eq_ignore_ascii_case("ANY") => "",
        _ if must_not_be_rowid(table, column) => "INT",
        _ if is_from_sqlite(table, column) => &column.source_type,
        ColumnType::Boolean => "BOOLEAN",
        ColumnType::SmallInt | ColumnType::Integer | ColumnType::BigInt => "INTEGER",
        // REAL would turn -0 into 0.
        ColumnType::Real | ColumnType::Double | ColumnType::Any | ColumnType::Json => "",
        ColumnType::Binary(_) | ColumnType::Blob => "BLOB",
        _ => "TEXT",
    }
}

/// Just what a column of this affinity holds for `value`, or why that would be another value.
/// `text` is room for the text of a date, say.
pub(crate) fn stored<'a>(
    value: &Value<'a>,
    affinity: Affinity,
    text: &'a mut Vec<u8>,
) -> Result<ValueRef<'a>, &'static str> {
    let is_numeric = !matches!(affinity, Affinity::None | Affinity::Text);
    let plain = match *value {
        Value::Null | Value::Unchanged | Value::NotSupplied => ValueRef::Null,
        Value::Bool(flag) => integer(flag.into(), affinity)?,
        Value::Int(number) => integer(number, affinity)?,
        Value::Real(number) => float(number.into(), affinity)?,
        Value::Double(number) => float(number, affinity)?,
        Value::Decimal(text) if is_numeric && is_number(text.as_bytes()) => {
            decimal(text, affinity).ok_or("the column would round it")?
        }
        Value::Decimal(text) | Value::Text(text) | Value::Json(text) => {
            ValueRef::Text(text.as_bytes())
        }
        Value::InvalidText(bytes) => ValueRef::Text(bytes),
        Value::Binary(bytes) => ValueRef::Blob(bytes),
        Value::Date(_)
        | Value::Time(_)
        | Value::Timestamp(_)
        | Value::TimestampTz(..)
        | Value::Uuid(_) => {
            text.clear();
            convert::write_text(text, value);
            ValueRef::Text(text)
        }
    };
    match plain {
        ValueRef::Integer(_) => Ok(plain),
        _ if affinity == Affinity::RowId => Err("an INTEGER PRIMARY KEY takes only integers"),
        ValueRef::Text(text) if is_numeric && is_number(text) => {
            Err("it is text, which the column would turn into a number")
        }
        _ => Ok(plain),
    }
}

fn integer(number: i64, affinity: Affinity) -> Result<ValueRef<'static>, &'static str> {
    match affinity {
        Affinity::Text => Err("it is a number, which the column would turn into text"),
        Affinity::Real if number as f64 as i128 != i128::from(number) => {
            Err("the column would round it")
        }
        Affinity::Real => Ok(ValueRef::Real(number as f64)),
        _ => Ok(ValueRef::Integer(number)),
    }
}

fn float(number: f64, affinity: Affinity) -> Result<ValueRef<'static>, &'static str> {
    let is_whole = number.fract() == 0.0 && number.abs() < INTEGER_BOUND;
    match affinity {
        // SQLite would store NULL.
        _ if number.is_nan() => Ok(ValueRef::Text(b"NaN")),
        Affinity::None => Ok(ValueRef::Real(number)),
        Affinity::Text => Err("it is a number, which the column would turn into text"),
        _ if number == 0.0 && number.is_sign_negative() => Err("the column would turn -0 into 0"),
        // SQLite's versions differ on whether this one stays a float.
        Affinity::Numeric if number == -INTEGER_BOUND => {
            Err("the column may turn it into an integer")
        }
        Affinity::Numeric | Affinity::RowId if is_whole => Ok(ValueRef::Integer(number as i64)),
        _ => Ok(ValueRef::Real(number)),
    }
}

/// The integer that a decimal is, or the float that prints as it.
fn decimal(text: &str, affinity: Affinity) -> Option<ValueRef<'static>> {
    let digits =
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text };
    match digits.parse() {
        Ok(number) => integer(number, affinity).ok(),
        Err(_) => {
            let number: f64 = digits.parse().ok()?;
            float(number, affinity).ok().filter(|_| number.to_string() == digits)
        }
    }
}

/// Whether a numeric column would convert this text.
fn is_number(text: &[u8]) -> bool {
    let is_space = |byte: &u8| matches!(byte, b' ' | 9..=13);
    let start = text.iter().take_while(|byte| is_space(byte)).count();
    let length = text[start..].iter().rposition(|byte| !is_space(byte)).map_or(0, |last| last + 1);
    let text = &text[start..start + length];
    text.iter().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte))
        && str::from_utf8(text).is_ok_and(|text| text.parse::<f64>().is_ok())
}

/// Whether a number in this column stands for a decimal, whose text [`read`] must be given.
pub(crate) fn holds_decimals(table: &Table, column: &Column) -> bool {
    matches!(column.column_type, ColumnType::Decimal(..) | ColumnType::Numeric)
        && !is_from_sqlite(table, column)
}

/// The value that was stored as `found`. One that is not of the column's kind comes as it is.
pub(crate) fn read<'a>(table: &Table, column: &Column, found: ValueRef<'a>) -> Value<'a> {
    let plain = match found {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Int(number),
        ValueRef::Real(number) => Value::Double(number),
        ValueRef::Text(bytes) => Value::from_text_bytes(bytes),
        ValueRef::Blob(bytes) => Value::Binary(bytes),
    };
    if is_from_sqlite(table, column) {
        return plain;
    }
    let number = || match plain {
        Value::Text("NaN") => Some(f64::NAN),
        Value::Double(number) => Some(number),
        Value::Int(number) => Some(number as f64).filter(|&it| it as i128 == number.into()),
        _ => None,
    };
    let typed = match (column.column_type, plain) {
        (ColumnType::Boolean, Value::Int(flag @ (0 | 1))) => Some(Value::Bool(flag == 1)),
        (ColumnType::Double, _) => number().map(Value::Double),
        (ColumnType::Real, _) => {
            let narrow = number().filter(|&it| it.is_nan() || f64::from(it as f32) == it);
            narrow.map(|it| Value::Real(it as f32))
        }
        (ColumnType::SmallInt | ColumnType::Integer | ColumnType::BigInt, Value::Double(it)) => {
            (it.fract() == 0.0 && it.abs() < INTEGER_BOUND).then_some(Value::Int(it as i64))
        }
        (ColumnType::Decimal(..) | ColumnType::Numeric, Value::Text(text)) => {
            let is_plain = is_number(text.as_bytes()) && !text.contains(['e', 'E', '+', ' ']);
            let is_special = ["NaN", "Infinity", "-Infinity"].contains(&text);
            (is_plain || is_special).then_some(Value::Decimal(text))
        }
        (ColumnType::Date, Value::Text(text)) => text.parse().ok().map(Value::Date),
        (ColumnType::Time, Value::Text(text)) => text.parse().ok().map(Value::Time),
        (ColumnType::Timestamp, Value::Text(text)) => text.parse().ok().map(Value::Timestamp),
        (ColumnType::TimestampTz, Value::Text(text)) => {
            Timestamp::parse_zoned(text).ok().map(|(time, offset)| Value::TimestampTz(time, offset))
        }
        (ColumnType::Uuid, Value::Text(text)) => uuid(text).map(Value::Uuid),
        _ => None,
    };
    typed.unwrap_or(plain)
}

fn uuid(text: &str) -> Option<[u8; 16]> {
    let bytes = u128::from_str_radix(&text.replace('-', ""), 16).ok()?.to_be_bytes();
    let mut written = Vec::new();
    convert::write_text(&mut written, &Value::Uuid(bytes));
    (written == text.as_bytes()).then_some(bytes)
}
