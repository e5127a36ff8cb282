//! The tables that a system keeps in the user's database.

use rusqlite::{Connection, OptionalExtension};

use crate::error::{Error, Result};
use crate::log::{self, Op, RowId};
use crate::sql::{self, ident};

/// The version of these tables, of the log's rows and of the position.
pub(crate) const FORMAT: u8 = 1;

const PREFIX: &str = "_tjnl_";
const TABLES: [&str; 6] = ["state", "log", "held", "layouts", "tables", "requests"];
/// The view that an application inserts checkpoints into.
pub(crate) const VIEW: &str = "checkpoint";

/// The names of one system's objects. None of them needs quotes.
#[derive(Clone, Debug)]
pub(crate) struct Names {
    pub(crate) system: String,
    pub(crate) prefix: String,
    pub(crate) state: String,
    pub(crate) log: String,
    pub(crate) held: String,
    pub(crate) layouts: String,
    pub(crate) tables: String,
    pub(crate) requests: String,
}

impl Names {
    pub(crate) fn new(system: &str) -> Result<Self> {
        if !is_system(system) {
            return Err(Error::Config(format!(
                "{system:?} is not a system name; use a letter, then up to 7 letters or digits"
            )));
        }
        let prefix = format!("{PREFIX}{}_", system.to_ascii_lowercase());
        let [state, log, held, layouts, tables, requests] = TABLES.map(|t| format!("{prefix}{t}"));
        Ok(Self { system: system.to_owned(), prefix, state, log, held, layouts, tables, requests })
    }

    /// Whether this system made the object of this name.
    pub(crate) fn owns(&self, name: &str) -> bool {
        name.starts_with(&self.prefix) && belongs_to_tjnl(name)
    }
}

fn is_system(name: &str) -> bool {
    name.len() <= 8
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Whether any system made the object of this name. Triggers are numbered; 0 is not a table's.
pub(crate) fn belongs_to_tjnl(name: &str) -> bool {
    name.strip_prefix(PREFIX).and_then(|rest| rest.split_once('_')).is_some_and(|(system, rest)| {
        let numbered = rest.split_once('_').is_some_and(|(n, _)| n.parse::<u32>().is_ok());
        is_system(system) && (numbered || rest == VIEW || TABLES.contains(&rest))
    })
}

/// The one row of the state table.
#[derive(Clone, Debug)]
pub(crate) struct State {
    pub(crate) journal_id: String,
    /// Random, and new each time that capture starts afresh.
    pub(crate) install_id: i64,
    /// The last row that the journal is known to hold. Rows up to it may be gone from the log.
    pub(crate) drained: RowId,
    /// A row that the log must hold: were it emptied, its numbers would start again.
    pub(crate) anchor: RowId,
}

impl State {
    /// Reads it, if the system is installed.
    pub(crate) fn read(db: &Connection, names: &Names) -> Result<Option<Self>> {
        if !db.table_exists(Some("main"), names.state.as_str())? {
            return Ok(None);
        }
        let query = format!("SELECT format FROM {}", names.state);
        let format: Option<i64> = db.query_row(&query, [], |row| row.get(0)).optional()?;
        match format {
            None => Ok(None),
            Some(format) if format == i64::from(FORMAT) => Self::read_known(db, names).map(Some),
            Some(format) => Err(Error::Failed(format!(
                "its capture tables have format {format}, and this tjnl knows only format \
                 {FORMAT}; upgrade tjnl"
            ))),
        }
    }

    /// Reads it where it is known to exist.
    pub(crate) fn read_known(db: &Connection, names: &Names) -> Result<Self> {
        let query = format!("SELECT * FROM {}", names.state);
        Ok(db.prepare_cached(&query)?.query_row([], |row| {
            Ok(Self {
                journal_id: row.get(1)?,
                install_id: row.get(2)?,
                drained: RowId { seq: row.get(3)?, stamp: row.get(4)? },
                anchor: RowId { seq: row.get(5)?, stamp: row.get(6)? },
            })
        })?)
    }

    /// Reads it, and checks that nothing else is missing.
    pub(crate) fn read_whole(db: &Connection, names: &Names) -> Result<Self> {
        let Some(state) = Self::read(db, names)? else {
            return Err(Error::Gap(format!(
                "system {} is not installed in it, so it was detached, replaced, or restored from \
                 a backup",
                names.system
            )));
        };
        for table in TABLES.map(|table| format!("{}{table}", names.prefix)) {
            if !db.table_exists(Some("main"), table.as_str())? {
                return Err(Error::Gap(format!("table {table} was dropped")));
            }
        }
        Ok(state)
    }

    /// The low bits of every stamp in this log.
    pub(crate) fn tag(&self) -> u16 {
        self.install_id as u16
    }
}

/// Creates the tables, but for `held`, which comes with the triggers.
pub(crate) fn create(db: &Connection, names: &Names, journal_id: &str) -> Result<State> {
    let Names { prefix, state, log, layouts, tables, requests, .. } = names;
    let install_id: i64 = db.query_row("SELECT random()", [], |row| row.get(0))?;
    let (tag, values, op) = (install_id as u16, log::value_columns(log::WIDTH), Op::Checkpoint);
    db.execute_batch(&format!(
        "CREATE TABLE {state} (format INTEGER, journal TEXT, install INTEGER, drained_seq,
  drained_stamp, anchor_seq, anchor_stamp);
CREATE TABLE {log} (seq INTEGER PRIMARY KEY, stamp DEFAULT (random() << 16 | {tag}),
  at DEFAULT (julianday('now')), op, layout, subject, {values});
CREATE TABLE {layouts} (layout INTEGER, place INTEGER, table_name TEXT, name TEXT, declared TEXT,
  type TEXT, in_key INTEGER, PRIMARY KEY (layout, place)) WITHOUT ROWID;
CREATE TABLE {tables} (name TEXT PRIMARY KEY, layout INTEGER, definition TEXT, indexes TEXT,
  triggers INTEGER, bodies TEXT) WITHOUT ROWID;
CREATE TABLE {requests} (seq INTEGER, pattern TEXT, queue TEXT, is_first INTEGER);
CREATE VIEW {prefix}{VIEW} AS SELECT NULL AS name, NULL AS id WHERE 0;
CREATE TRIGGER {prefix}0_{VIEW} INSTEAD OF INSERT ON {prefix}{VIEW} BEGIN
  SELECT RAISE(ABORT, 'An error occurred in TJNL: a checkpoint name is 1 to 32 letters, digits, @ or _')
    WHERE typeof(new.name) <> 'text' OR length(new.name) NOT BETWEEN 1 AND 32
      OR new.name GLOB '*[^A-Za-z0-9@_]*' OR instr(new.name, char(0));
  SELECT RAISE(ABORT, 'An error occurred in TJNL: a checkpoint id is 1 to 128 bytes of text without control characters')
    WHERE typeof(new.id) = 'blob' OR instr(new.id, char(0))
      OR length(CAST(new.id AS BLOB)) NOT BETWEEN 1 AND 128 * length(CAST('a' AS BLOB))
      OR new.id GLOB '*[' || char(1, 45, 31, 127, 45, 159) || ']*';
  INSERT INTO {log} (op, v1, v2) VALUES ({op}, new.name, CAST(new.id AS TEXT));
END"
    ))?;
    let drained = log::mark(db, names)?;
    db.execute(
        &format!("INSERT INTO {state} VALUES (?1, ?2, ?3, ?4, ?5, ?4, ?5)"),
        (FORMAT, journal_id, install_id, drained.seq, drained.stamp),
    )?;
    Ok(State { journal_id: journal_id.to_owned(), install_id, drained, anchor: drained })
}

/// Drops all that the system has made, and says what that was.
pub(crate) fn drop_all(db: &Connection, names: &Names) -> Result<Vec<String>> {
    let query = "SELECT type, name FROM sqlite_schema WHERE type <> 'index' \
                 ORDER BY type <> 'trigger', rowid";
    let mut all: Vec<(String, String)> = db
        .prepare(query)?
        .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?
        .collect::<Result<_, _>>()?;
    all.retain(|(_, name)| names.owns(name));
    db.execute_batch(&sql::join(&all, ";", |(kind, name)| format!("DROP {kind} {}", ident(name))))?;

    let (triggers, others): (Vec<_>, Vec<_>) = all.iter().partition(|(kind, _)| kind == "trigger");
    let mut dropped: Vec<_> = others.iter().map(|(kind, name)| format!("{kind} {name}")).collect();
    if !triggers.is_empty() {
        dropped.push(format!("{} triggers", triggers.len()));
    }
    Ok(dropped)
}
