//! Table changes: what altered a table's rows and left nothing in the log.
//!
//! They are found when the triggers are renewed, and stored in that commit with a request, which
//! [`crate::pending_work`] serves.

use rusqlite::Connection;
use tjnl_model::{Table, TableChange};

use crate::catalog::digest;
use crate::error::Result;
use crate::objects::Names;
use crate::survey::{Survey, WantedTable};
use crate::{log, sql, tool_run};

/// A change that has yet to be reported.
#[derive(Clone, Debug)]
pub(crate) struct StoredChange {
    /// The number of its request.
    pub(crate) seq: i64,
    /// The last log row that is known to come before it.
    pub(crate) since: i64,
    pub(crate) change: TableChange,
    pub(crate) is_accepted: bool,
}

/// What has become of the tables since the triggers were renewed, if all was well at log row `since`.
pub(crate) fn find(db: &Connection, survey: &Survey<'_>, since: i64) -> Result<Vec<TableChange>> {
    let mut changes = Vec::new();
    for wanted in &survey.wanted {
        changes.extend(change_to(db, survey, wanted, since)?);
    }
    changes.extend(gone(survey, survey.catalog.all_captured()));
    Ok(changes)
}

fn change_to(
    db: &Connection,
    survey: &Survey<'_>,
    wanted: &WantedTable,
    since: i64,
) -> Result<Option<TableChange>> {
    let name = wanted.table.name();
    let for_all = |what: &str, changes_missed| {
        let mut change = TableChange::new(None, name, what);
        (change.by_policy, change.changes_missed) = (false, changes_missed);
        change
    };
    if !survey.catalog.tables.contains_key(name) {
        let has_rows = db.prepare(&format!("SELECT 1 FROM {}", sql::rows_of(name)))?.exists([])?;
        return Ok(has_rows.then(|| for_all("it is new or renamed, and has rows", true)));
    }
    let Some((layout, before)) = survey.catalog.captured(name) else {
        return Ok(Some(for_all("it has joined the captured tables", false)));
    };
    if survey.migration.is_some()
        && let Some(what) = tool_run::disturbance(db, survey, name, layout)?
    {
        return Ok(Some(for_all(what, true)));
    }
    let mut change = if layout != wanted.layout {
        altered(before, &wanted.table)
    } else if may_compute_otherwise(survey, wanted) {
        TableChange::new(None, name, "its definition has changed, and it has a generated column")
    } else {
        return Ok(None);
    };
    change.changes_missed = log::has_changes(db, &survey.setup.names, layout, since)?;
    Ok(Some(change))
}

/// Whether a captured column is generated, and may have another expression than it had.
fn may_compute_otherwise(
    survey: &Survey<'_>,
    WantedTable { shape, table, .. }: &WantedTable,
) -> bool {
    let mut generated = shape.fields.iter().filter(|field| field.generated.is_some());
    let both = survey.catalog.tables.get(&shape.name).zip(survey.schema.table(&shape.name));
    generated.any(|field| table.columns().iter().any(|it| it.name == field.column.name))
        && both.is_some_and(|(seen, now)| seen.definition != digest(&now.table.sql))
}

/// The change of a table whose columns differ.
pub(crate) fn altered(before: &Table, now: &Table) -> TableChange {
    let beyond = |one: &Table, other: &Table| {
        let names = one.columns().iter().map(|column| &column.name);
        let names = names.filter(|name| other.columns().iter().all(|it| it.name != **name));
        sql::join(names, ", ", |name| format!("{name:?}"))
    };
    let what = match (&*beyond(now, before), &*beyond(before, now)) {
        ("", "") => "its columns have changed".to_owned(),
        (new, "") => format!("it has gained {new}"),
        ("", old) => format!("it has lost {old}"),
        (new, old) => format!("it has gained {new} and lost {old}"),
    };
    TableChange::new(None, now.name(), what)
}

/// The changes of those of `tables` whose name has gone.
pub(crate) fn gone<'t>(
    survey: &Survey<'_>,
    tables: impl Iterator<Item = &'t Table>,
) -> Vec<TableChange> {
    let names = tables.map(Table::name).filter(|name| !survey.has_table(name));
    names.map(|name| TableChange::new(None, name, "it was dropped or renamed")).collect()
}

/// Stores the changes, and ends the commit with a mark.
pub(crate) fn store(
    db: &Connection,
    names: &Names,
    found: &[TableChange],
    since: i64,
) -> Result<()> {
    let Names { changes, requests, .. } = names;
    db.execute(
        &format!("DELETE FROM {changes} WHERE seq NOT IN (SELECT seq FROM {requests})"),
        [],
    )?;
    let seq = log::mark(db, names)?.seq;
    if !found.is_empty() {
        db.execute(&format!("INSERT INTO {requests} VALUES (?, '', NULL, 0)"), [seq])?;
    }
    let mut insert = db.prepare(&format!("INSERT INTO {changes} VALUES (?,?,?,?,?,?,0)"))?;
    for TableChange { table, what, changes_missed, by_policy, .. } in found {
        insert.execute((seq, since, table, what, changes_missed, by_policy))?;
    }
    Ok(())
}

/// Those of the requests after `served`, oldest first. Format 1 has none.
pub(crate) fn read(db: &Connection, names: &Names, served: i64) -> Result<Vec<StoredChange>> {
    let Names { changes, requests, .. } = names;
    if !db.table_exists(Some("main"), changes.as_str())? {
        return Ok(Vec::new());
    }
    let mut query = db.prepare_cached(&format!(
        "SELECT seq, since, table_name, what, missed, by_policy, accepted FROM {changes} \
         WHERE seq > ? AND seq IN (SELECT seq FROM {requests}) ORDER BY rowid"
    ))?;
    let stored = query.query_map([served], |row| {
        let (table, what): (String, String) = (row.get(2)?, row.get(3)?);
        let mut change = TableChange::new(None, &table, what);
        (change.changes_missed, change.by_policy) = (row.get(4)?, row.get(5)?);
        Ok(StoredChange { seq: row.get(0)?, since: row.get(1)?, change, is_accepted: row.get(6)? })
    })?;
    Ok(stored.collect::<Result<_, _>>()?)
}

pub(crate) fn accept(db: &Connection, names: &Names) -> Result<()> {
    Ok(db.execute_batch(&format!("UPDATE {} SET accepted = 1", names.changes))?)
}
