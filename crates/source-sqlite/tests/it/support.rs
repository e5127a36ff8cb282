//! A database with an application and a system, and an oracle for what the system delivers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use tempfile::TempDir;
use tjnl_model::admin::{Admin, Finding, Install, Owner, Severity};
use tjnl_model::scope::Scope;
use tjnl_model::source::Source;
use tjnl_model::{Fault, FaultKind, Remedy, Table, Value};
use tjnl_source_sqlite::{Migrated, SqliteAdmin};
use tjnl_testkit::sqlite::Shell;
use tjnl_testkit::{OwnedChange, OwnedValue, Recorded, Recorder};

pub(crate) const WAL: &str = "PRAGMA journal_mode = WAL;";
/// What to put before a schema for each journal mode.
pub(crate) const MODES: [&str; 2] = [WAL, ""];

/// One system on one database, to which the `sqlite3` shell writes.
pub(crate) struct Rig {
    source: Option<Box<dyn Source>>,
    pub(crate) app: Shell,
    pub(crate) admin: SqliteAdmin,
    pub(crate) journal: Recorder,
    pub(crate) replica: Tables,
    pub(crate) path: PathBuf,
    pub(crate) dir: TempDir,
}

pub(crate) fn admin(path: &Path, system: &str, journal_id: u128) -> SqliteAdmin {
    SqliteAdmin::new(path, Owner::new(system, journal_id, Scope::everything()))
}

impl Rig {
    /// A database with this schema, and capture not started.
    pub(crate) fn bare(schema: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("shop.db");
        let mut app = Shell::open(&path);
        app.run(&format!("{schema};"));
        let (admin, journal) = (admin(&path, "TRM001", 1), Recorder::default());
        Self { source: None, app, admin, journal, replica: Tables::default(), path, dir }
    }

    /// As `bare`, with capture started and the rows so far in the replica.
    pub(crate) fn new(schema: &str) -> Self {
        let mut rig = Self::bare(schema);
        rig.install(&Install::default());
        rig.replica = Tables::read(&rig.connect());
        rig
    }

    pub(crate) fn install(&mut self, options: &Install) {
        self.stop();
        self.journal.position = Some(self.admin.install(options).unwrap().position);
    }

    pub(crate) fn scope(&mut self, scope: Scope) {
        self.stop();
        self.admin = SqliteAdmin::new(&self.path, Owner::new("TRM001", 1, scope));
    }

    pub(crate) fn connect(&self) -> Connection {
        Connection::open(&self.path).unwrap()
    }

    pub(crate) fn position(&self) -> Vec<u8> {
        self.journal.position.clone().unwrap()
    }

    pub(crate) fn stop(&mut self) {
        self.source = None;
        self.journal.forget_uncommitted();
    }

    /// Opens the source unless it is open, reads until it is idle, and returns what came.
    pub(crate) fn try_drain(&mut self) -> Result<Vec<Recorded>, Fault> {
        let mut source = match self.source.take() {
            Some(source) => source,
            None => self.admin.open(&self.position())?,
        };
        self.journal.read_until(&mut *source, |_, batch| batch.idle && batch.caught_up)?;
        self.source = Some(source);
        Ok(std::mem::take(&mut self.journal.entries))
    }

    /// Drains into the replica, which must then equal the tables. Returns the entries as text.
    #[track_caller]
    pub(crate) fn drain(&mut self) -> Vec<String> {
        let entries = self.try_drain().unwrap();
        entries.iter().for_each(|entry| self.replica.apply(entry).unwrap());
        assert_eq!(self.replica, Tables::read(&self.connect()));
        entries.iter().map(show).collect()
    }

    /// Drains without the replica.
    pub(crate) fn entries(&mut self) -> Vec<String> {
        self.try_drain().unwrap().iter().map(show).collect()
    }

    /// Runs `sql` as one transaction, and returns its changes as text.
    #[track_caller]
    pub(crate) fn changes(&mut self, sql: &str) -> String {
        let printed = self.app.try_run(&format!("BEGIN IMMEDIATE;\n{sql};\nCOMMIT;"));
        assert!(
            printed.is_empty() || sql.contains("FAIL") || printed.contains("refused"),
            "{printed}"
        );
        self.drain().join(" | ").replace("merged: ", "")
    }

    /// Asserts that capture stops with a gap that has this cause and the remedy, now and later.
    #[track_caller]
    pub(crate) fn assert_gap(&mut self, cause: &str) {
        for _ in 0..2 {
            let fault = self.try_drain().unwrap_err();
            assert_fault(&fault, FaultKind::Gap, cause);
            assert!(fault.advice().contains(&format!("run {}", Remedy::Restart)), "{fault}");
            assert!(fault.remedies().contains(&Remedy::Restart), "{fault:?}");
        }
        let findings = self.admin.lag(&self.position()).unwrap().findings;
        assert!(findings.iter().any(|f| f.message.contains(cause)), "{findings:?}");
    }

    /// Asserts that capture is held for this cause, now and later, and that `status` would say so.
    #[track_caller]
    pub(crate) fn assert_held(&mut self, cause: &str) {
        for _ in 0..2 {
            assert_fault(&self.try_drain().unwrap_err(), FaultKind::Transient, cause);
        }
        let findings = self.admin.lag(&self.position()).unwrap().findings;
        let holds = |f: &Finding| f.severity == Severity::Lack && f.message.contains(cause);
        assert!(findings.iter().any(holds), "{findings:?}");
    }

    /// Runs `sql` as a migration tool would.
    #[track_caller]
    pub(crate) fn tool(&mut self, sql: &str) -> Result<Migrated, Fault> {
        let lock = self.admin.begin_migration().unwrap();
        self.app.run(&format!("SELECT count(*) FROM sqlite_schema; {sql};"));
        self.admin.end_migration(lock)
    }

    /// Follows a gap's remedy, after which the replica must equal the tables.
    #[track_caller]
    pub(crate) fn restart(&mut self) -> Vec<String> {
        let mut options = Install::default();
        (options.restart, options.snapshot) = (true, true);
        options.previous_position = Some(self.position());
        self.install(&options);
        // A statement that fails on the old schema does not make the shell read the new one.
        self.app.run("SELECT count(*) FROM sqlite_schema;");
        let entries = self.try_drain().unwrap();
        self.replica = Tables::default();
        self.replica.apply(entries.last().unwrap()).unwrap();
        assert_eq!(self.replica, Tables::read(&self.connect()));
        entries.iter().map(show).collect()
    }
}

#[track_caller]
pub(crate) fn assert_fault(fault: &Fault, kind: FaultKind, text: &str) {
    assert!(fault.kind() == kind && fault.to_string().contains(text), "{fault:?}");
}

/// An entry as text, such as `merged: c t(1,'a'); u t(1,'b')` or `checkpoint DAYEND`.
pub(crate) fn show(entry: &Recorded) -> String {
    let (changes, commit) = match entry {
        Recorded::Checkpoint(checkpoint) => return format!("checkpoint {checkpoint}"),
        Recorded::Transaction(changes, commit) => (changes, commit),
    };
    let changes = changes.iter().map(|(table, change)| {
        let letter = change.operation().letter();
        let row =
            change.new_row().or(change.old_row()).map(|row| format!("({})", text(row).join(",")));
        format!("{letter} {}{}", table.name(), row.unwrap_or_default())
    });
    let reported = commit.table_changes.iter().filter(|change| !change.resent);
    let changes = changes.chain(reported.map(|change| format!("({change})")));
    let merged = if commit.merged { "merged: " } else { "" };
    format!("{merged}{}", changes.collect::<Vec<_>>().join("; "))
}

fn text(row: &[OwnedValue]) -> Vec<String> {
    row.iter().map(|value| cell(value.value())).collect()
}

/// Tells every value and storage class from every other.
fn cell(value: Value<'_>) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Int(number) => number.to_string(),
        Value::Double(number) => format!("{number:?}"),
        Value::Text(text) => format!("'{}'", text.escape_debug()),
        Value::InvalidText(bytes) => format!("text'{}'", hex::encode(bytes)),
        Value::Binary(bytes) => format!("x'{}'", hex::encode(bytes)),
        other => panic!("{other:?} is not a storage class"),
    }
}

/// The rows of each table that has any, and how often each occurs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tables(BTreeMap<String, BTreeMap<Vec<String>, usize>>);

impl Tables {
    pub(crate) fn read(db: &Connection) -> Self {
        let mut names = db
            .prepare(
                "SELECT name FROM pragma_table_list \
                 WHERE type = 'table' AND name NOT GLOB '_tjnl_*_*' AND name NOT GLOB 'sqlite_*'",
            )
            .unwrap();
        let mut tables = Self::default();
        for name in names.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap)
        {
            let query = format!("SELECT * FROM \"{}\"", name.replace('"', "\"\""));
            let mut query = db.prepare(&query).unwrap();
            let width = query.column_count();
            let mut rows = query.raw_query();
            while let Some(row) = rows.next().unwrap() {
                let cells = (0..width).map(|at| match row.get_ref_unwrap(at) {
                    ValueRef::Null => Value::Null,
                    ValueRef::Integer(number) => Value::Int(number),
                    ValueRef::Real(number) => Value::Double(number),
                    ValueRef::Text(bytes) => Value::from_text_bytes(bytes),
                    ValueRef::Blob(bytes) => Value::Binary(bytes),
                });
                tables.add(&name, cells.map(cell).collect());
            }
        }
        tables
    }

    /// Applies an entry. Every old row must be there exactly, and no key may come twice.
    pub(crate) fn apply(&mut self, entry: &Recorded) -> Result<(), String> {
        let Recorded::Transaction(changes, _) = entry else { return Ok(()) };
        for (table, change) in changes {
            let name = table.name();
            if *change == OwnedChange::Truncate {
                self.0.remove(name);
            }
            if let Some(old) = change.old_row().map(text) {
                let rows = self.0.entry(name.to_owned()).or_default();
                match rows.get_mut(&old) {
                    None => return Err(format!("{name} has no {old:?} in {}", show(entry))),
                    Some(1) => drop(rows.remove(&old)),
                    Some(count) => *count -= 1,
                }
            }
            if let Some(new) = change.new_row().map(text) {
                if self.has_key_of(table, &new) {
                    return Err(format!("{name} has the key of {new:?} in {}", show(entry)));
                }
                self.add(name, new);
            }
        }
        self.0.retain(|_, rows| !rows.is_empty());
        Ok(())
    }

    /// The rows that `self` has more often than `other`.
    pub(crate) fn beyond(&self, other: &Self) -> Vec<String> {
        let rows = self.0.iter().flat_map(|(name, rows)| rows.iter().map(move |row| (name, row)));
        rows.filter(|(name, (row, count))| {
            other.0.get(*name).and_then(|r| r.get(*row)) < Some(count)
        })
        .map(|(name, (row, _))| format!("{name}({})", row.join(",")))
        .collect()
    }

    fn add(&mut self, table: &str, row: Vec<String>) {
        *self.0.entry(table.to_owned()).or_default().entry(row).or_default() += 1;
    }

    fn has_key_of(&self, table: &Table, row: &[String]) -> bool {
        let Some(rows) = self.0.get(table.name()).filter(|_| table.has_key()) else { return false };
        let key = || (0..row.len()).filter(|&at| table.columns()[at].key);
        // Rows are sorted, so those that share a leading key lie together.
        let lead = &row[..usize::from(table.columns()[0].key)];
        let near = rows.range(lead.to_vec()..).take_while(|(other, _)| other.starts_with(lead));
        near.into_iter().any(|(other, _)| key().all(|at| row[at] != "NULL" && other[at] == row[at]))
    }
}
