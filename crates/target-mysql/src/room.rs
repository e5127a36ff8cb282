//! Widening a table before a transaction, and narrowing it afterwards.
//!
//! Each statement here is atomic and keeps every value, so the work can stop after any of them.

use tjnl_apply::Origin;
use tjnl_apply::remodel::Change;
use tjnl_apply::target::{Alteration, CopiedTable, TableName, WriteError};
use tjnl_model::{Column, ColumnType, Fault, FaultKind, Table, Value, printable};
use tjnl_mysql_connect::{Error, Server};

use crate::catalog::StoredTable;
use crate::client::{Client, failure, is_about_rows};
use crate::declaration::kind_for;
use crate::decode::each_row;
use crate::definition::{Keys, Reshaping, key_of};
use crate::field::Field;
use crate::kind::Kind;
use crate::loose::are_same as are_same_values;
use crate::names::{self, are_same, comparable, joined, quoted};
use crate::search::digest;
use crate::spelling::is_date;
use crate::widening::{holds, join, next_towards};

const TRIAL: &str = "tjnl_trial";

pub(crate) fn has_room(stored: &StoredTable, change: &Change, server: Server) -> bool {
    let source = &change.table.source;
    change.steps.iter().all(|step| match step {
        Alteration::Drop(_) => true,
        Alteration::Add(column) | Alteration::Retype(column) => stored
            .column(&column.name)
            .is_some_and(|it| holds(&it.kind, &kind_for(source, column, server))),
        Alteration::Key => {
            let key = key_of(source);
            let is_indexed = stored.own_indexes.iter().any(|it| are_same(&it.columns, &key));
            are_same(&stored.primary_key, &key) || stored.primary_key.is_empty() && is_indexed
        }
    })
}

pub(crate) fn make_room(client: &mut Client, changes: &[Change]) -> Result<(), WriteError> {
    let Some(name) = changes.first().map(|change| &change.table.name) else { return Ok(()) };
    let (stored, server) = (read(client, name)?, client.server());
    let mut kinds: Vec<(String, Kind)> = Vec::new();
    let mut keys = match Keys::of(&stored) {
        Keys::Primary(key) | Keys::Indexed(key) => vec![key],
        Keys::Passing(keys) => keys,
    };
    let mut is_rekeyed = false;
    for (source, step) in
        changes.iter().flat_map(|it| it.steps.iter().map(|step| (&it.table.source, step)))
    {
        match step {
            Alteration::Drop(_) => {}
            Alteration::Add(column) | Alteration::Retype(column) => {
                let (wanted, name) = (kind_for(source, column, server), comparable(&column.name));
                match (kinds.iter_mut().find(|it| comparable(&it.0) == name), stored.column(&name))
                {
                    (Some((_, kind)), _) => *kind = join(kind, &wanted),
                    (None, Some(old)) => kinds.push((old.name.clone(), join(&old.kind, &wanted))),
                    (None, None) => kinds.push((column.name.clone(), wanted)),
                }
            }
            Alteration::Key => {
                let key = key_of(source);
                keys.extend((!keys.iter().any(|it| are_same(it, &key))).then_some(key));
                is_rekeyed = true;
            }
        }
    }
    keys.retain(|key| !key.is_empty());
    loop {
        let stored = read(client, name)?;
        let keys = if is_rekeyed { Keys::Passing(keys.clone()) } else { Keys::of(&stored) };
        let mut reshaping = Reshaping::new(&stored, keys);
        let mut is_last = true;
        for (name, kind) in &kinds {
            let old = stored.column(name).map(|it| &it.kind);
            if old != Some(kind) {
                let next = old.map_or(kind.clone(), |old| next_towards(old, kind, server.flavor));
                is_last &= next == *kind;
                reshaping.retype(name, next);
            }
        }
        reshape(client, &reshaping)?;
        if is_last {
            return Ok(());
        }
    }
}

/// Does to the rows what a step does beside changing the table's definition.
pub(crate) fn alter_rows(
    client: &mut Client,
    stored: &StoredTable,
    source: &Table,
    step: &Alteration,
) -> Result<(), WriteError> {
    let (table, server) = (&stored.quoted_name, client.server());
    let field =
        |it: &Column| Some(Field::new(source, it, stored.column(&it.name)?.clone(), server));
    let rejected = |why: String| Err(WriteError::Rejected { row: None, why });
    match step {
        Alteration::Drop(_) => {}
        Alteration::Add(column) => {
            let name = quoted(&column.name);
            let sql = format!("UPDATE {table} SET {name} = NULL WHERE {name} IS NOT NULL");
            client.connection.execute(&sql).map_err(refusal)?;
        }
        Alteration::Retype(column) => {
            let (Some(field), mut is_kept) = (field(column), true) else { return Ok(()) };
            let sql = format!("SELECT {} FROM {table}", field.selection(""));
            each_row(client, &sql, &[&field], &mut |values, _| {
                is_kept &= suits(&field, values[0]);
                Ok(())
            })?;
            if !is_kept {
                let (name, new) = (printable(&column.name), column.column_type);
                return rejected(format!("some values of column {name} are not of the type {new}"));
            }
        }
        Alteration::Key if source.has_key() => {
            let key: Vec<_> =
                source.columns().iter().filter(|it| it.key).filter_map(field).collect();
            let has_null = joined(&key, " OR ", |it| format!("{} IS NULL", it.quoted_name));
            let digest = digest(&key.iter().collect::<Vec<_>>());
            let sql = format!(
                "SELECT 1 FROM {table} GROUP BY {digest} HAVING COUNT(*) > 1 OR MAX({has_null})"
            );
            if client.finds(&sql).map_err(failure)? {
                return rejected("some rows have the same key, or NULL in it".to_owned());
            }
        }
        Alteration::Key => {}
    }
    Ok(())
}

pub(crate) fn finish(
    client: &mut Client,
    table: &CopiedTable,
    spare: &[String],
    retyped: &[String],
) -> Result<(), WriteError> {
    let mut is_narrowing = true;
    loop {
        let stored = read(client, &table.name)?;
        let keys = final_keys(client, &stored, &table.source).map_err(failure)?;
        let mut reshaping = Reshaping::new(&stored, keys);
        spare.iter().for_each(|name| reshaping.drop_column(name));
        let (mut is_last, mut has_narrowed) = (true, false);
        let columns = table.source.columns().iter();
        for column in columns.filter(|it| is_narrowing && names::has(retyped, &it.name)) {
            let Some(old) = stored.column(&column.name) else { continue };
            let field = Field::new(&table.source, column, old.clone(), client.server());
            let next = next_towards(field.kind(), &field.declared, field.server.flavor);
            let is_renamed = old.name != names::stored(&column.name);
            let is_retyped = field.declared != old.kind;
            if is_retyped && keeps_values(client, &stored, &field, &next)? {
                is_last &= next == field.declared;
                reshaping.retype(&column.name, next);
                has_narrowed = true;
            } else if is_renamed && stored.description.is_marked {
                reshaping.retype(&column.name, old.kind.clone());
            }
        }
        match reshape(client, &reshaping) {
            // The wider types hold the values as well.
            Err(WriteError::Rejected { .. }) if has_narrowed => is_narrowing = false,
            Ok(()) if !is_last => {}
            outcome => return outcome,
        }
    }
}

/// An adopted table has the source's key already, or one of its own where the source has none.
fn final_keys(client: &mut Client, stored: &StoredTable, source: &Table) -> Result<Keys, Error> {
    let key = key_of(source);
    if stored.own_indexes.is_empty() && !stored.primary_key.is_empty() || key.is_empty() {
        return Ok(Keys::Primary(stored.primary_key.clone()));
    }
    let has_null = joined(&key, " OR ", |name| format!("{} IS NULL", quoted(name)));
    let is_chosen = !stored.has_passing_indexes() && !stored.description.is_marked;
    match is_chosen
        || client.finds(&format!("SELECT 1 FROM {} WHERE {has_null}", stored.quoted_name))?
    {
        true => Ok(Keys::Indexed(key)),
        false => Ok(Keys::Primary(key)),
    }
}

/// Tries the very alteration on a copy of the column, and compares each value with what it was.
fn keeps_values(
    client: &mut Client,
    stored: &StoredTable,
    field: &Field,
    kind: &Kind,
) -> Result<bool, WriteError> {
    let (name, table) = (&field.quoted_name, &stored.quoted_name);
    let tried = client.connection.execute(&format!(
        "DROP TEMPORARY TABLE IF EXISTS {TRIAL};
         CREATE TEMPORARY TABLE {TRIAL} (n SERIAL PRIMARY KEY) ENGINE = InnoDB
             SELECT {name} AS was, {name} AS becomes FROM {table} WHERE {name} IS NOT NULL;
         ALTER TABLE {TRIAL} MODIFY becomes {} NULL",
        kind.sql(field.server.flavor)
    ));
    let mut is_kept = match tried {
        Err(error) if !is_about_rows(&error) => return Err(refusal(error)),
        tried => tried.is_ok(),
    };
    if is_kept {
        let was = Field { quoted_name: "was".to_owned(), ..field.clone() };
        let becomes = Field { quoted_name: "becomes".to_owned(), ..field.as_kind(kind.clone()) };
        let sql = format!("SELECT {}, {} FROM {TRIAL}", was.selection(""), becomes.selection(""));
        each_row(client, &sql, &[&was, &becomes], &mut |values, _| {
            is_kept &= are_same_values(values[0], values[1]);
            Ok(())
        })?;
    }
    client
        .connection
        .execute(&format!("DROP TEMPORARY TABLE IF EXISTS {TRIAL}"))
        .map_err(failure)?;
    Ok(is_kept)
}

/// Whether the source can have this value in such a column.
fn suits(field: &Field, value: Value<'_>) -> bool {
    use ColumnType::*;
    match (field.source.column_type, value) {
        _ if field.origin == Origin::Sqlite => true,
        (Any, _) | (_, Value::Null) => true,
        (Date | Timestamp | TimestampTz, Value::Text(text)) => {
            field.is_from_mysql() && text.get(..10).is_some_and(is_date)
        }
        (_, Value::Text(_) | Value::InvalidText(_)) => field.has_text(),
        (_, Value::Binary(_)) => field.has_bytes(),
        (Boolean, _) => matches!(value, Value::Bool(_)),
        (SmallInt | Integer | BigInt, _) => matches!(value, Value::Int(_)),
        _ => true,
    }
}

fn reshape(client: &mut Client, reshaping: &Reshaping<'_>) -> Result<(), WriteError> {
    let Some(sql) = reshaping.statement(client.server().flavor) else { return Ok(()) };
    // Without the checks, the server would let a foreign key's columns be altered under it.
    client.check_foreign_keys(true).map_err(failure)?;
    client.connection.execute(&sql).map(drop).map_err(refusal)
}

fn read(client: &mut Client, name: &TableName) -> Result<StoredTable, Fault> {
    let gone = || {
        Fault::new(
            FaultKind::Transient,
            format!("table {name} has just been dropped in the target"),
        )
    };
    StoredTable::read(client, name)?.ok_or_else(gone)
}

fn refusal(error: Error) -> WriteError {
    match error.code().is_some() && !error.is_transient() {
        true => WriteError::Rejected { row: None, why: error.to_string() },
        false => failure(error),
    }
}
