//! A queue in memory, and a file to apply it to.

use std::path::PathBuf;

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use tempfile::TempDir;
use tjnl_apply::target::Connector;
use tjnl_apply::{Applier, CopyId, Settings};
use tjnl_model::{Column, Fault, Operation, Table, Value};
use tjnl_target_sqlite::SqliteConnector;
use tjnl_testkit::destination_contract::TestQueue;

pub(crate) struct Rig {
    pub(crate) queue: TestQueue,
    pub(crate) settings: Settings,
    dir: TempDir,
}

impl Rig {
    pub(crate) fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let target = SqliteConnector.locate("copy.db", dir.path()).unwrap();
        let id = CopyId { system: "SYS".into(), queue: "Q".into(), schema: None };
        Self { queue: TestQueue::default(), settings: Settings::new(target, id), dir }
    }

    /// A rig that may adopt the tables which `sql` makes.
    pub(crate) fn adopting(sql: &str) -> Self {
        let mut rig = Self::new();
        rig.execute(sql);
        rig.settings.adopt = true;
        rig
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.dir.path().join("copy.db")
    }

    /// Puts a transaction. Each change is an operation's letter and its values: integers, words, `-` for
    /// NULL, `=` for unchanged and `?` for not supplied.
    pub(crate) fn commit(&mut self, changes: &[(&Table, &str)]) {
        let rows: Vec<_> = changes.iter().map(|(table, text)| (*table, parse(text))).collect();
        let changes =
            rows.iter().map(|(table, (operation, values))| (*table, *operation, &values[..]));
        self.queue.commit(&changes.collect::<Vec<_>>());
    }

    /// Puts a transaction on one table, with semicolons between its changes.
    pub(crate) fn send(&mut self, table: &Table, changes: &str) {
        self.commit(&changes.split(';').map(|change| (table, change)).collect::<Vec<_>>());
    }

    pub(crate) fn applier(&self) -> Result<Applier, Fault> {
        Applier::open(self.queue.deliverer(), self.settings.clone())
    }

    pub(crate) fn try_apply(&self) -> Result<(), Fault> {
        let mut applier = self.applier()?;
        while applier.apply_batch()?.is_some() {}
        Ok(())
    }

    #[track_caller]
    pub(crate) fn apply(&self) {
        if let Err(fault) = self.try_apply() {
            panic!("{fault}");
        }
    }

    /// Asserts that applying fails with these words, and consumes nothing.
    #[track_caller]
    pub(crate) fn stops(&self, words: &str) -> Fault {
        let depth = self.queue.depth();
        let fault = self.try_apply().expect_err("it did not stop");
        assert!(fault.to_string().contains(words), "{words:?} is not in: {fault}");
        assert_eq!(self.queue.depth(), depth);
        fault
    }

    pub(crate) fn execute(&self, sql: &str) {
        Connection::open(self.path()).unwrap().execute_batch(sql).unwrap();
    }

    /// The rows of a query, written as [`commit`](Self::commit) takes values, with semicolons between.
    pub(crate) fn query(&self, sql: &str) -> String {
        let db = Connection::open(self.path()).unwrap();
        let mut statement = db.prepare(sql).unwrap();
        let width = statement.column_count();
        let rows = statement.query_map([], |row| {
            let cells = (0..width).map(|at| match row.get_ref_unwrap(at) {
                ValueRef::Null => "-".to_owned(),
                ValueRef::Integer(number) => number.to_string(),
                ValueRef::Real(number) => format!("{number:?}"),
                ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                    String::from_utf8_lossy(bytes).into()
                }
            });
            Ok(cells.collect::<Vec<_>>().join(" "))
        });
        rows.unwrap().map(Result::unwrap).collect::<Vec<_>>().join("; ")
    }

    pub(crate) fn rows(&self, table: &str) -> String {
        self.query(&format!("SELECT * FROM {table} ORDER BY 1, 2"))
    }
}

/// A table of a database with schemas. Its columns are like `id* bigint, note text`, where `*` marks the
/// key.
pub(crate) fn table(name: &str, columns: &str) -> Table {
    let column = |text: &str| {
        let (name, kind) = text.trim().split_once(' ').unwrap();
        let column = Column::new(name.trim_end_matches('*'), kind.parse().unwrap());
        column.key(name.ends_with('*')).source_type(kind)
    };
    let (schema, name) = name.split_once('.').unwrap_or(("public", name));
    Table::new(Some(schema), name, columns.split(", ").map(column).collect()).unwrap()
}

/// As [`table`], as the feed describes one.
pub(crate) fn fed_table(name: &str, columns: &str) -> Table {
    let columns =
        table(name, columns).columns().iter().map(|it| it.clone().source_type("")).collect();
    Table::new(None, name, columns).unwrap()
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
