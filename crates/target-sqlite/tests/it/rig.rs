//! A queue in memory, and a file to apply it to.

use std::path::PathBuf;

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use tempfile::TempDir;
use tjnl_apply::target::Connector;
use tjnl_apply::{Applier, CopyId, Settings};
use tjnl_model::{Fault, Table};
use tjnl_target_sqlite::SqliteConnector;
use tjnl_testkit::destination_contract::TestQueue;
pub(crate) use tjnl_testkit::destination_contract::{fed_table, table};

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

    pub(crate) fn commit(&mut self, changes: &[(&Table, &str)]) {
        self.queue.script(changes);
    }

    pub(crate) fn send(&mut self, table: &Table, changes: &str) {
        self.queue.script(&[(table, changes)]);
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

    /// The rows of a query, written as [`TestQueue::script`] takes values, with semicolons between.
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
