//! What CSV and Parquet share: a file for each form of a table, whose rows have our columns around the
//! table's own, and the rule for a value that its column cannot hold.

mod fit;
mod notes;

use std::fmt::Write;

pub(crate) use fit::{Fidelity, fit, kind};
pub(crate) use notes::Notes;
use tjnl_model::encode::Row;
use tjnl_model::{ColumnType, Table, Value};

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

/// The table's values in a row. A truncate has none, and gets NULLs.
pub(crate) fn values<'a>(row: &Row<'a>) -> impl Iterator<Item = (ColumnType, Value<'a>)> {
    let values = row.values.iter().copied().chain(std::iter::repeat(Value::Null));
    row.table.columns().iter().map(|column| column.column_type).zip(values)
}

/// The name and type of each column of a table's file.
pub(crate) fn columns(table: &Table) -> Vec<(String, ColumnType)> {
    // One more underscore than any of the table's names has before `tjnl_`, in any letter case.
    let underscores = table.columns().iter().filter_map(|column| {
        let rest = column.name.trim_start_matches('_');
        rest.get(..5)?.eq_ignore_ascii_case("tjnl_").then_some(column.name.len() - rest.len())
    });
    let prefix = "_".repeat(underscores.max().unwrap_or(0) + 1);
    let ours = |name, column_type| (format!("{prefix}tjnl_{name}"), column_type);
    let own = table.columns().iter().map(|column| (column.name.clone(), column.column_type));
    let leading = LEADING.into_iter().map(|(name, column_type)| ours(name, column_type));
    leading.chain(own).chain(TRAILING.map(|name| ours(name, ColumnType::Json))).collect()
}

/// The name of a table's file without its extension: `schema.table-ID`. The id keeps apart the forms of
/// one table, and names that are cut short or differ only in case.
pub(crate) fn file_stem(table: &Table) -> String {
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
