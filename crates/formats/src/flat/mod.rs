//! What CSV and Parquet share: a file for each form of a table, whose rows have our columns around the
//! table's own, and the rule for a value that its column cannot hold.

mod fit;
mod notes;

use std::fmt::Write;

pub(crate) use fit::{Fidelity, fit, kind};
pub(crate) use notes::Notes;
use tjnl_codec::Layout;
use tjnl_model::encode::Row;
use tjnl_model::{Column, ColumnType, Table, TableId, Value};

use crate::names::Names;

/// Our columns before the table's.
pub(crate) const LEADING: [(&str, ColumnType); 6] = [
    ("op", ColumnType::Text),
    ("seq", ColumnType::BigInt),
    ("system", ColumnType::Text),
    ("tx", ColumnType::BigInt),
    ("time", ColumnType::TimestampTz),
    ("merged", ColumnType::Boolean),
];

/// Our columns after the table's, which hold the [`Notes`] as JSON.
pub(crate) const TRAILING: [&str; 4] = ["unchanged", "not_supplied", "damaged", "exact"];

/// PostgreSQL cuts a longer name.
pub(crate) const MAX_SQL_NAME_BYTES: usize = 63;

/// Leaves room in a file name of 255 bytes for the id and the extensions.
const MAX_STEM_BYTES: usize = 200;

/// The values of [`LEADING`].
pub(crate) fn leading<'a>(row: &Row<'a>) -> [Value<'a>; 6] {
    [
        Value::Text(row.operation.letter()),
        Value::Int(row.seq as i64),
        Value::Text(row.origin),
        Value::Int(row.transaction_id as i64),
        Value::TimestampTz(row.time, 0),
        Value::Bool(row.merged),
    ]
}

/// A sheet's table, and whether it has the columns of the old row.
pub(crate) type SheetId = (TableId, bool);

/// The name and the columns of the file that one form of a table has in a batch.
#[derive(Debug)]
pub(crate) struct Sheet {
    /// The file's name without its extension.
    pub(crate) stem: String,
    /// [`LEADING`], the table's columns, those of the old row if it has them, and [`TRAILING`].
    pub(crate) columns: Vec<(String, ColumnType)>,
}

/// What a row gives one of the columns between ours.
#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    pub(crate) name: &'a str,
    pub(crate) column_type: ColumnType,
    pub(crate) value: &'a Value<'a>,
    pub(crate) is_damaged: bool,
}

impl Sheet {
    pub(crate) fn new(table: &Table, has_old_rows: bool) -> Self {
        let prefix = prefix(table.columns());
        let ours = |name: &str, column_type| (format!("{prefix}{name}"), column_type);
        let own = table.columns().iter().map(|column| (column.name.clone(), column.column_type));
        let mut columns = Vec::from(LEADING.map(|(name, column_type)| ours(name, column_type)));
        columns.extend(own.clone());
        let mut stem = file_stem(table);
        if has_old_rows {
            columns.extend(own.map(|(name, kind)| ours(&format!("old_{name}"), kind)));
            stem += "-old";
        }
        columns.extend(TRAILING.map(|name| ours(name, ColumnType::Json)));
        Self { stem, columns }
    }

    pub(crate) fn of(layout: &Layout) -> Self {
        Self::new(layout.table(), layout.has_old_rows())
    }

    /// The columns between ours.
    pub(crate) fn own_columns(&self) -> &[(String, ColumnType)] {
        &self.columns[LEADING.len()..self.columns.len() - TRAILING.len()]
    }

    /// A cell for each of those. Where the row has no values, as a truncate has none, they are NULL.
    #[inline]
    pub(crate) fn cells<'a>(&'a self, row: &'a Row<'a>) -> impl Iterator<Item = Cell<'a>> {
        let width = row.table.columns().len();
        self.own_columns().iter().enumerate().map(move |(index, (name, column_type))| {
            let (values, damaged, index) = match index.checked_sub(width) {
                None => (row.values, row.damaged, index),
                Some(index) => (row.before.unwrap_or_default(), row.damaged_before, index),
            };
            let value = values.get(index).unwrap_or(&Value::Null);
            Cell { name, column_type: *column_type, value, is_damaged: damaged.contains(&index) }
        })
    }

    /// The columns' names in a CSV file's header. PostgreSQL matches a header with names of at most
    /// 63 bytes, so a longer one is cut, and numbered if another column has what is left.
    pub(crate) fn header(&self) -> Vec<String> {
        let is_short = |name: &String| name.len() <= MAX_SQL_NAME_BYTES;
        let mut names = Names::new(MAX_SQL_NAME_BYTES, '_');
        names.reserve(self.columns.iter().map(|(name, _)| name.clone()).filter(is_short));
        let shown = |((name, _), number): (&(String, _), _)| match is_short(name) {
            true => name.clone(),
            false => names.distinct(name, number),
        };
        self.columns.iter().zip(1..).map(shown).collect()
    }
}

/// What our columns start with: `tjnl_`, after one more underscore than any of these names has
/// before that, in any letter case.
pub(crate) fn prefix<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    let underscores = columns.into_iter().filter_map(|column| {
        let rest = column.name.trim_start_matches('_');
        rest.get(..5)?.eq_ignore_ascii_case("tjnl_").then_some(column.name.len() - rest.len())
    });
    "_".repeat(underscores.max().unwrap_or(0) + 1) + "tjnl_"
}

/// The name of a table's file without its extension: `schema.table-ID`. The id keeps apart the forms of
/// one table, and names that are cut short or differ only in case.
fn file_stem(table: &Table) -> String {
    let mut stem = String::new();
    for part in table.schema().into_iter().chain([table.name()]) {
        if !stem.is_empty() {
            stem.push('.');
        }
        for character in part.chars() {
            // Spark and Arrow pass over a file whose name starts with an underscore.
            if character.is_alphanumeric() || character == '_' && !stem.is_empty() {
                stem.push(character);
            } else {
                let mut bytes = [0; 4];
                let bytes = character.encode_utf8(&mut bytes).bytes();
                bytes.for_each(|byte| _ = write!(stem, "%{byte:02X}"));
            }
        }
    }
    stem.truncate(stem.floor_char_boundary(MAX_STEM_BYTES));
    format!("{}-{:016x}", if stem.is_empty() { "%" } else { &stem }, table.id().0)
}
