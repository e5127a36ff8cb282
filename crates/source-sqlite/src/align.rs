//! Catching up with a schema or a scope that has changed.

use rusqlite::{Connection, Transaction};
use tjnl_model::TableChange;

use crate::error::Result;
use crate::log::{self, Op};
use crate::notes::{self, Kind, note};
use crate::objects::State;
use crate::renew::renew;
use crate::survey::{self, Setup, Survey, WantedTable};
use crate::{connection, table_changes, tool_run};

/// Takes the write lock, having done the slow part of ending a migration whose tool has gone.
pub(crate) fn lock<'db>(db: &'db Connection, setup: &Setup) -> Result<Transaction<'db>> {
    let names = &setup.names;
    if tool_run::begun_at(db, names)?.is_some()
        && tool_run::running(db, setup)?.is_none()
        && State::read_whole(db, names).is_ok()
    {
        tool_run::compare_last_columns(db, names)?;
    }
    connection::write(db)
}

/// Whether the triggers are known to fit the schema and the setup.
pub(crate) fn is_aligned(db: &Connection, setup: &Setup) -> bool {
    let _read = db.unchecked_transaction();
    Survey::take(db, setup).is_ok_and(|survey| !survey.has_drifted() && !survey.is_outdated())
}

/// Renews the triggers if they need it, unless rows after log row `sound_through` may have been missed
/// or a migration tool is running. The caller holds the write lock.
pub(crate) fn align(db: &Connection, setup: &Setup, sound_through: i64) -> Result<()> {
    if tool_run::running(db, setup)?.is_some() {
        return Ok(());
    }
    let survey = Survey::take(db, setup)?;
    if survey.has_drifted() || survey.is_outdated() {
        survey::refuse_missed(&survey.missed(db, sound_through)?)?;
        pick_up(db, &survey, sound_through)?;
    }
    Ok(())
}

/// Renews the triggers, and stores and returns the table changes since log row `sound_through`.
pub(crate) fn pick_up(
    db: &Connection,
    survey: &Survey<'_>,
    sound_through: i64,
) -> Result<Vec<TableChange>> {
    survey.exclusions.refuse_doubt()?;
    let (names, catalog) = (&survey.setup.names, &survey.catalog);
    let since = survey.migration.unwrap_or(sound_through);
    let found = table_changes::find(db, survey, since)?;
    log::append(db, names, Op::Begin, None, &[])?;
    settle(db, survey)?;
    for WantedTable { table, layout, .. } in &survey.wanted {
        let name = table.name();
        if !catalog.tables.contains_key(name) && found.iter().all(|change| change.table != name) {
            tracing::info!("the new table {name:?} is captured from its first row");
            // Readers may still hold the rows of a table that had this name.
            if catalog.last_layout_of(name).is_some() {
                log::append(db, names, Op::Truncate, Some(*layout), &[])?;
            }
        }
    }
    table_changes::store(db, names, &found, since)?;
    Ok(found)
}

/// Renews the triggers, and makes the schema as surveyed the one that later ones are compared with.
pub(crate) fn settle(db: &Connection, survey: &Survey<'_>) -> Result<()> {
    let setup = survey.setup;
    renew(db, survey)?;
    survey.exclusions.store(db, &setup.names)?;
    notes::write(db, &setup.names, Kind::Scope, [note(&[&setup.scope_digest()])])?;
    survey.migration.map_or(Ok(()), |_| tool_run::end(db, setup))
}
