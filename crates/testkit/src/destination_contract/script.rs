//! Tables and transactions in a few words each.

use tjnl_model::{Column, Operation, Table, Value};

use super::queue::TestQueue;

impl TestQueue {
    /// Puts a transaction. Each text has changes to its table, with semicolons between them. A change is an
    /// operation's letter and its values: integers, words, `-` for NULL, `=` for unchanged and `?` for not
    /// supplied.
    pub fn script(&mut self, changes: &[(&Table, &str)]) {
        let each = changes
            .iter()
            .flat_map(|&(table, text)| text.split(';').map(move |it| (table, parse(it))));
        let rows: Vec<_> = each.collect();
        let changes =
            rows.iter().map(|(table, (operation, values))| (*table, *operation, &values[..]));
        self.commit(&changes.collect::<Vec<_>>());
    }
}

/// A table of a database with schemas. Its columns are like `id* bigint, note text`, where `*` marks the
/// key.
pub fn table(name: &str, columns: &str) -> Table {
    let column = |text: &str| {
        let (name, kind) = text.trim().split_once(' ').unwrap();
        let column = Column::new(name.trim_end_matches('*'), kind.parse().unwrap());
        column.key(name.ends_with('*')).source_type(kind)
    };
    let (schema, name) = name.split_once('.').unwrap_or(("public", name));
    Table::new(Some(schema), name, columns.split(", ").map(column).collect()).unwrap()
}

/// As [`table`], as the feed describes one.
pub fn fed_table(name: &str, columns: &str) -> Table {
    let columns =
        table(name, columns).columns().iter().map(|it| it.clone().source_type("")).collect();
    Table::new(None, name, columns).unwrap()
}

/// As [`table`], as MySQL describes one.
pub fn mysql_table(name: &str, columns: &str) -> Table {
    let own = |it: &Column| it.clone().source_type(format!("mysql {}", it.source_type));
    Table::new(None, name, table(name, columns).columns().iter().map(own).collect()).unwrap()
}

fn parse(change: &str) -> (Operation, Vec<Value<'_>>) {
    use Operation::*;
    let mut words = change.split_whitespace();
    let letter = words.next().unwrap();
    let operation =
        [Insert, Update, Delete, Truncate, Snapshot].into_iter().find(|it| it.letter() == letter);
    let values = words.map(|word| match word {
        "-" => Value::Null,
        "=" => Value::Unchanged,
        "?" => Value::NotSupplied,
        _ => word.parse().map_or(Value::Text(word), Value::Int),
    });
    (operation.unwrap(), values.collect())
}
