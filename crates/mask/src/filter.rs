//! A definition's conditions, read under one table's types.

use tjnl_model::rules::{Condition, Literal, Rules};
use tjnl_model::time::Timestamp;
use tjnl_model::{ColumnType, Fault, FaultKind, Table, Value};

use crate::canonical::{self, Sort};

/// The conditions for one table. With none, every row passes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filter(Vec<Test>);

#[derive(Clone, Debug)]
struct Test {
    index: usize,
    column_type: ColumnType,
    /// Sorted.
    forms: Vec<(Sort, Vec<u8>)>,
    /// Those of them that are whole numbers, sorted, since most filters are on such a column.
    integers: Vec<i64>,
}

/// Why a table cannot be filtered, as a message.
#[derive(Clone, Debug)]
pub(crate) enum Unfit {
    NoColumn(String),
    BadValue(String),
}

impl Filter {
    pub(crate) fn new(rules: &Rules, table: &Table) -> Result<Self, Unfit> {
        let conditions = rules.conditions_for(table.schema(), table.name());
        conditions.map(|condition| Test::new(condition, table)).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the row with these values passes, or the index of an unknown value that would decide.
    #[inline]
    pub(crate) fn passes<'a>(&self, value: impl Fn(usize) -> Value<'a>) -> Result<bool, usize> {
        let mut verdict = Ok(true);
        for test in &self.0 {
            match value(test.index) {
                Value::Unchanged | Value::NotSupplied => verdict = Err(test.index),
                value if test.admits(&value) => {}
                _ => return Ok(false),
            }
        }
        verdict
    }
}

impl Test {
    fn new(condition: &Condition, table: &Table) -> Result<Self, Unfit> {
        let (Condition { column: name, origin, .. }, columns) = (condition, table.columns());
        let exact = columns.iter().position(|column| column.name == *name);
        let Some(index) = exact.or_else(|| columns.iter().position(|it| condition.reads(&it.name)))
        else {
            return Err(Unfit::NoColumn(origin.says(format_args!(
                "`rows` filters {table} by {name:?}, and it has no such column. Correct the filter or \
                 take it out, and start tjnl again"
            ))));
        };
        let column_type = columns[index].column_type;
        let read = |(number, literal): (usize, &Literal)| {
            form_of(literal, column_type).ok_or_else(|| {
                Unfit::BadValue(origin.says(format_args!(
                    "`rows` filters {table} by {name:?}, which is {column_type} and cannot equal value \
                     {} of that filter; {}",
                    number + 1,
                    advice(column_type)
                )))
            })
        };
        let mut forms =
            condition.values.iter().enumerate().map(read).collect::<Result<Vec<_>, _>>()?;
        forms.sort();
        let numbers = forms.iter().filter(|(sort, _)| *sort == Sort::Number);
        let mut integers: Vec<_> =
            numbers.filter_map(|(_, form)| str::from_utf8(form).ok()?.parse().ok()).collect();
        integers.sort_unstable();
        Ok(Self { index, column_type, forms, integers })
    }

    #[inline]
    fn admits(&self, value: &Value<'_>) -> bool {
        if let Value::Int(number) = value {
            return self.integers.binary_search(number).is_ok();
        }
        canonical::form(value, self.column_type, &mut Vec::new()).is_some_and(|found| {
            self.forms.binary_search_by(|(sort, form)| (*sort, &form[..]).cmp(&found)).is_ok()
        })
    }
}

impl From<&Unfit> for Fault {
    fn from(unfit: &Unfit) -> Self {
        match unfit {
            Unfit::NoColumn(text) => Self::hold(text),
            Unfit::BadValue(text) => Self::new(FaultKind::Config, text.clone()),
        }
    }
}

/// The form of the value that a literal stands for in a column of this type, if it can be one.
fn form_of(literal: &Literal, column: ColumnType) -> Option<(Sort, Vec<u8>)> {
    use ColumnType as Type;
    let text = match literal {
        Literal::Bool(flag) => ["0", "1"][usize::from(*flag)],
        Literal::Number(text) | Literal::Text(text) => text,
    };
    let mut digits = Vec::new();
    let number =
        canonical::write_number(&mut digits, text).then(|| String::from_utf8_lossy(&digits));
    let bytes;
    let value = match (column, literal) {
        (Type::Json, _) => return None,
        (Type::Any, Literal::Text(_)) => Value::Text(text),
        (Type::Boolean, _) => Value::Bool(match text.to_ascii_lowercase().as_str() {
            "1" | "true" => true,
            "0" | "false" => false,
            _ => return None,
        }),
        (Type::SmallInt | Type::Integer | Type::BigInt, _) => Value::Int(number?.parse().ok()?),
        (Type::Real, _) => Value::Real(text.parse().ok()?),
        (Type::Double, _) => Value::Double(text.parse().ok()?),
        (Type::Any | Type::Decimal(..) | Type::Numeric, _) => Value::Decimal(number.as_deref()?),
        (_, Literal::Bool(_)) => return None,
        (Type::Date, _) => Value::Date(text.parse().ok()?),
        (Type::Time, _) => Value::Time(text.parse().ok()?),
        (Type::Timestamp, _) => Value::Timestamp(text.parse().ok()?),
        (Type::TimestampTz, _) => Value::TimestampTz(Timestamp::parse_zoned(text).ok()?.0, 0),
        (Type::Uuid, _) => Value::Uuid(hex::decode(text.replace('-', "")).ok()?.try_into().ok()?),
        (Type::Binary(_) | Type::Blob, _) => {
            bytes = hex::decode(text.strip_prefix("\\x").unwrap_or(text)).ok()?;
            Value::Binary(&bytes)
        }
        _ => Value::Text(text),
    };
    canonical::form(&value, column, &mut Vec::new()).map(|(sort, form)| (sort, form.to_vec()))
}

fn advice(column: ColumnType) -> &'static str {
    use ColumnType as Type;
    match column {
        Type::Json => "filter by another column",
        Type::Boolean => "give true or false",
        Type::SmallInt | Type::Integer | Type::BigInt => "give a whole number",
        Type::Real | Type::Double | Type::Decimal(..) | Type::Numeric | Type::Any => {
            "give a number"
        }
        Type::Date => "give a date like 2026-01-31",
        Type::Time => "give a time like 23:59:00",
        Type::Timestamp => "give a time with no zone, like 2026-01-31T23:59:00",
        Type::TimestampTz => "give a time with a zone, like 2026-01-31T23:59:00Z",
        Type::Uuid | Type::Binary(_) | Type::Blob => "give its hexadecimal digits, in quotes",
        _ => "give text in quotes",
    }
}
