//! The tables that a system keeps in the user's database.

use rusqlite::{Connection, OptionalExtension};

use crate::connection;
use crate::error::{Error, Result};
use crate::log::{self, Op, RowId};
use crate::schema::text;
use crate::sql::{self, ident};
use crate::trigger_edits::TriggerEdits;

/// The version of these tables and of the log's rows. Format 1 lacks the last two tables.
const FORMAT: i64 = 2;

const PREFIX: &str = "_tjnl_";
const TABLES: [&str; 8] =
    ["state", "log", "held", "layouts", "tables", "requests", "changes", "notes"];
const TABLES_IN_FORMAT_1: usize = 6;
const WITNESS: &str = "0_secret";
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
    pub(crate) changes: String,
    pub(crate) notes: String,
}

impl Names {
    pub(crate) fn new(system: &str) -> Result<Self> {
        if !is_system(system) {
            return Err(Error::Config(format!(
                "{system:?} is not a system name; use a letter, then up to 7 letters or digits"
            )));
        }
        let prefix = format!("{PREFIX}{}_", system.to_ascii_lowercase());
        let [state, log, held, layouts, tables, requests, changes, notes] =
            TABLES.map(|t| format!("{prefix}{t}"));
        Ok(Self {
            system: system.to_owned(),
            prefix,
            state,
            log,
            held,
            layouts,
            tables,
            requests,
            changes,
            notes,
        })
    }

    /// Whether this system made the object of this name.
    pub(crate) fn owns(&self, name: &str) -> bool {
        name.starts_with(&self.prefix) && belongs_to_tjnl(name)
    }

    /// The name of a trigger that follows an excluded column.
    pub(crate) fn witness(&self, number: usize) -> String {
        format!("{}{WITNESS}{number}", self.prefix)
    }

    pub(crate) fn is_witness(&self, name: &str) -> bool {
        name.strip_prefix(&self.prefix).is_some_and(|rest| rest.starts_with(WITNESS))
    }

    /// Whether this is a trigger of the system that writes to its tables.
    pub(crate) fn captures_with(&self, trigger: &str) -> bool {
        self.owns(trigger) && !self.is_witness(trigger)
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
    format: i64,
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
            Some(1..=FORMAT) => Self::read_known(db, names).map(Some),
            Some(format) => Err(Error::Failed(format!(
                "its capture tables have format {format}, and this tjnl knows formats up \
                 to {FORMAT}; upgrade tjnl"
            ))),
        }
    }

    /// Reads it where it is known to exist.
    pub(crate) fn read_known(db: &Connection, names: &Names) -> Result<Self> {
        let query = format!("SELECT * FROM {}", names.state);
        Ok(db.prepare_cached(&query)?.query_row([], |row| {
            Ok(Self {
                format: row.get(0)?,
                journal_id: row.get(1)?,
                install_id: row.get(2)?,
                drained: RowId { seq: row.get(3)?, stamp: row.get(4)? },
                anchor: RowId { seq: row.get(5)?, stamp: row.get(6)? },
            })
        })?)
    }

    /// Reads it, and checks that nothing else is missing.
    pub(crate) fn read_whole(db: &Connection, names: &Names) -> Result<Self> {
        let state = Self::read(db, names)?;
        if let Some(table) = dropped_table(db, names, state.as_ref())? {
            let effect = match triggers_on_tables(db, names)?.is_empty() {
                true => "",
                false => ". The triggers that are left can make the application's writes fail",
            };
            return Err(Error::capture_dropped(format!(
                "table {table} was dropped, as migration tools do to tables that they do not know\
                 {effect}"
            )));
        }
        state.ok_or_else(|| {
            Error::other_database(format!(
                "system {} is not installed in it, so it was detached, replaced, or restored from \
                 a backup",
                names.system
            ))
        })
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
    upgrade(db, names)?;
    let drained = log::mark(db, names)?;
    db.execute(
        &format!("INSERT INTO {state} VALUES (?1, ?2, ?3, ?4, ?5, ?4, ?5)"),
        (FORMAT, journal_id, install_id, drained.seq, drained.stamp),
    )?;
    Ok(State {
        format: FORMAT,
        journal_id: journal_id.to_owned(),
        install_id,
        drained,
        anchor: drained,
    })
}

/// Brings the tables to the present format.
pub(crate) fn upgrade(db: &Connection, names: &Names) -> Result<()> {
    let Names { state, changes, notes, .. } = names;
    Ok(db.execute_batch(&format!(
        "CREATE TABLE IF NOT EXISTS {changes} (seq INTEGER, since INTEGER, table_name TEXT, what TEXT,
  missed INTEGER, by_policy INTEGER, accepted INTEGER);
CREATE TABLE IF NOT EXISTS {notes} (kind INTEGER, a TEXT, b TEXT, c TEXT);
UPDATE {state} SET format = {FORMAT} WHERE format < {FORMAT}"
    ))?)
}

/// A table that is missing, though other objects of the system are there.
fn dropped_table(db: &Connection, names: &Names, state: Option<&State>) -> Result<Option<String>> {
    let is_old = state.is_some_and(|state| state.format == 1);
    for table in &TABLES[..if is_old { TABLES_IN_FORMAT_1 } else { TABLES.len() }] {
        let table = format!("{}{table}", names.prefix);
        if !db.table_exists(Some("main"), table.as_str())? {
            return Ok((!objects(db, names)?.is_empty()).then_some(table));
        }
    }
    Ok(None)
}

fn triggers_on_tables(db: &Connection, names: &Names) -> Result<Vec<String>> {
    let on_view = format!("{}0_{VIEW}", names.prefix);
    let triggers = objects(db, names)?.into_iter().filter(|(kind, _)| kind == "trigger");
    let triggers = triggers.map(|(_, name)| name);
    Ok(triggers.filter(|name| names.captures_with(name) && *name != on_view).collect())
}

/// Drops the capture triggers if a table of ours has been dropped: they would fail each write.
pub(crate) fn free_application(db: &Connection, names: &Names) -> Result<()> {
    let orphans = || match dropped_table(db, names, State::read(db, names)?.as_ref())? {
        Some(_) => triggers_on_tables(db, names),
        None => Ok(Vec::new()),
    };
    if !orphans()?.is_empty() {
        let write = connection::write(db)?;
        TriggerEdits::dropping(&orphans()?).apply(db)?;
        write.commit()?;
        tracing::warn!(
            "a table of tjnl's was dropped, so tjnl has removed its triggers, and the \
             application's writes can go on"
        );
    }
    Ok(())
}

/// The kind and name of all that the system has made, triggers first.
fn objects(db: &Connection, names: &Names) -> Result<Vec<(String, String)>> {
    let query = "SELECT type, name FROM sqlite_schema WHERE type <> 'index' \
                 ORDER BY type <> 'trigger', rowid";
    let mut all: Vec<(String, String)> = db
        .prepare(query)?
        .query_map([], |row| Ok((row.get(0)?, text(row, 1)?)))?
        .collect::<Result<_, _>>()?;
    all.retain(|(_, name)| names.owns(name));
    Ok(all)
}

/// Drops all that the system has made, and says what that was.
pub(crate) fn drop_all(db: &Connection, names: &Names) -> Result<Vec<String>> {
    drop_objects(db, &objects(db, names)?)
}

/// The same, but for what is known of the excluded columns.
pub(crate) fn drop_capture(db: &Connection, names: &Names) -> Result<Vec<String>> {
    let mut all = objects(db, names)?;
    all.retain(|(_, name)| *name != names.notes && !names.is_witness(name));
    drop_objects(db, &all)
}

fn drop_objects(db: &Connection, all: &[(String, String)]) -> Result<Vec<String>> {
    let (triggers, others): (Vec<_>, Vec<_>) = all.iter().partition(|(kind, _)| kind == "trigger");
    TriggerEdits::dropping(triggers.iter().map(|(_, name)| name)).apply(db)?;
    db.execute_batch(&sql::join(&others, ";", |(kind, name)| {
        format!("DROP {kind} {}", ident(name))
    }))?;

    let mut dropped: Vec<_> = others.iter().map(|(kind, name)| format!("{kind} {name}")).collect();
    if !triggers.is_empty() {
        dropped.push(format!("{} triggers", triggers.len()));
    }
    Ok(dropped)
}
