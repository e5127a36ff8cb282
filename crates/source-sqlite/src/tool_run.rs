//! Lets a migration tool change the schema, with no gap.
//!
//! The capture triggers name columns, and so block `DROP COLUMN`. While the tool runs they give way to
//! *watchers*, which name none, and only note in `held` that their table was written to. A table that
//! was written to or has lost its watchers is sent anew afterwards.
//!
//! All of that is in the database, so whoever next finds the lock file free can end the migration.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::PathBuf;

use rusqlite::Connection;
use tjnl_model::{Fault, FaultKind, Remedy, Table};

use crate::catalog::{Catalog, digest};
use crate::connection;
use crate::error::{Error, Result};
use crate::file_group;
use crate::log;
use crate::notes::{self, Kind, note};
use crate::objects::Names;
use crate::sql::ident;
use crate::survey::{Setup, Survey};
use crate::trigger_edits::TriggerEdits;

const EVENTS: [&str; 3] = ["insert", "update", "delete"];

/// The log row at which a migration began that has not been ended.
pub(crate) fn begun_at(db: &Connection, names: &Names) -> Result<Option<i64>> {
    Ok(notes::read_one(db, names, Kind::Migration)?.map(|seq| seq.parse().unwrap_or(0)))
}

/// The same, if its tool may still be running.
pub(crate) fn running(db: &Connection, setup: &Setup) -> Result<Option<i64>> {
    let Some(seq) = begun_at(db, &setup.names)? else { return Ok(None) };
    let file = match File::open(lock_path(setup)?) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    match file.try_lock_shared() {
        Ok(()) => Ok(None),
        Err(TryLockError::WouldBlock) => Ok(Some(seq)),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

pub(crate) fn refuse_running(db: &Connection, setup: &Setup) -> Result<()> {
    let message =
        format!("{} is running a migration tool; try again when that has ended", Remedy::Migrate);
    running(db, setup)?.map_or(Ok(()), |_| Err(Fault::new(FaultKind::Busy, message).into()))
}

/// Puts watchers in the place of triggers that are in order, and returns the lock that keeps them
/// there. The caller holds the write lock.
pub(crate) fn begin(db: &Connection, setup: &Setup) -> Result<File> {
    let (names, survey) = (&setup.names, Survey::take(db, setup)?);
    let Names { held, prefix, .. } = names;
    db.execute_batch(&format!("DELETE FROM {held}"))?;
    let mut edits = TriggerEdits::default();
    for entry in survey.schema.user_tables() {
        let Some((layout, _)) = survey.catalog.captured(&entry.table.name) else { continue };
        survey.ours(entry).for_each(|trigger| edits.drop(&trigger.name));
        // No trigger of the application can keep a BEFORE trigger from running and the row too.
        for event in EVENTS {
            let sql = format!(
                "CREATE TRIGGER {prefix}{layout}_watch_{event} BEFORE {event} ON {} \
                 WHEN NOT EXISTS (SELECT 1 FROM {held} WHERE layout = {layout}) \
                 BEGIN INSERT INTO {held} (layout) VALUES ({layout}); END",
                ident(&entry.table.name)
            );
            edits.create(&entry.table.name, sql);
        }
    }
    edits.apply(db)?;
    // A running capture looks at the notes only when the schema has changed.
    db.execute_batch(&format!("CREATE INDEX {prefix}0_watched ON {held} (layout)"))?;
    let seq = log::mark(db, names)?.seq;
    notes::write(db, names, Kind::Migration, [note(&[&seq.to_string()])])?;

    // A new file, since a program that an earlier tool left running may still have the old one.
    remove_lock(setup)?;
    let lock = File::create_new(lock_path(setup)?)?;
    file_group::share_file(&lock, &connection::resolve(&setup.database)?)?;
    lock.lock()?;
    Ok(lock)
}

/// Forgets the migration. The caller holds the write lock, and has renewed the triggers.
pub(crate) fn end(db: &Connection, setup: &Setup) -> Result<()> {
    notes::write(db, &setup.names, Kind::Migration, [])?;
    notes::write(db, &setup.names, Kind::LastColumns, [])?;
    remove_lock(setup)
}

/// What the migration did to a captured table that the log does not show, other than to its columns.
pub(crate) fn disturbance(
    db: &Connection,
    survey: &Survey<'_>,
    table: &str,
    layout: i64,
) -> Result<Option<&'static str>> {
    let Names { held, prefix, .. } = &survey.setup.names;
    let watchers = EVENTS.map(|event| format!("{prefix}{layout}_watch_{event}"));
    let is_watched = survey.schema.table(table).is_some_and(|entry| {
        !survey.is_younger_than_triggers(entry) && survey.ours(entry).map(|t| &t.name).eq(&watchers)
    });
    if !is_watched {
        return Ok(Some("a migration rebuilt it"));
    }
    let was_written =
        db.prepare(&format!("SELECT 1 FROM {held} WHERE layout = ?"))?.exists([layout]);
    Ok(was_written?.then_some("it was written to during a migration"))
}

/// Notes what the last columns of each table hold. One that is dropped and added again loses its values,
/// and leaves both the schema and the watchers as they were. It reads without the write lock.
pub(crate) fn note_last_columns(db: &Connection, names: &Names) -> Result<()> {
    let mut found = Vec::new();
    for table in Catalog::read(db, names)?.all_captured() {
        found.extend(last_columns(db, table)?.map(|digest| note(&[table.name(), &digest])));
    }
    let write = connection::write(db)?;
    notes::write(db, names, Kind::LastColumns, found)?;
    Ok(write.commit()?)
}

/// Takes the tables whose last columns have changed for written to. It reads without the write lock.
pub(crate) fn compare_last_columns(db: &Connection, names: &Names) -> Result<()> {
    let catalog = Catalog::read(db, names)?;
    for [name, before, _] in notes::read(db, names, Kind::LastColumns)? {
        if let Some((layout, table)) = catalog.captured(&name)
            && last_columns(db, table)?.is_some_and(|now| now != before)
        {
            let Names { held, notes, .. } = names;
            let insert =
                format!("INSERT INTO {held} (layout) SELECT ? FROM {notes} WHERE kind = ?");
            db.execute(&insert, [layout, Kind::Migration as i64])?;
        }
    }
    Ok(())
}

/// A digest of the last columns that have one value in all rows, as added ones do. `None` if the table
/// no longer has them, or only the application can read them.
fn last_columns(db: &Connection, table: &Table) -> Result<Option<String>> {
    let (from, mut values) = (format!("main.{} AS t NOT INDEXED", ident(table.name())), Vec::new());
    for column in table.columns().iter().rev().map(|column| ident(&column.name)) {
        let first = format!("(SELECT t.{column} FROM {from} LIMIT 1)");
        let query = format!(
            "SELECT typeof({first}) || hex({first}) WHERE NOT EXISTS \
             (SELECT 1 FROM {from} WHERE t.{column} IS NOT {first} COLLATE BINARY)"
        );
        let mut query = match db.prepare(&query).map_err(Error::from) {
            Err(error) if !error.is_busy() => return Ok(None),
            query => query?,
        };
        match query.query([])?.next()? {
            Some(row) => values.push(row.get::<_, String>(0)?),
            None => break,
        }
    }
    Ok(Some(digest(&values.join(","))))
}

pub(crate) fn remove_lock(setup: &Setup) -> Result<()> {
    match fs::remove_file(lock_path(setup)?) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

fn lock_path(setup: &Setup) -> Result<PathBuf> {
    let mut path = connection::resolve(&setup.database)?.into_os_string();
    path.push(format!("-{}migration", &setup.names.prefix[1..]));
    Ok(path.into())
}
