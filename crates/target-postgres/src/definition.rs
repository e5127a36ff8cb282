//! Makes tables, and alters them.

use std::collections::BTreeSet;

use tjnl_apply::target::{Access, Alteration, CopiedTable, WriteError};
use tjnl_model::{Column, Fault, FaultKind, Table};
use tjnl_pg_connect::{Error, identifier, literal};

use crate::catalog::{MARK, PLACEHOLDER, StoredColumn, StoredTable, quoted, shortened};
use crate::client::{Client, fault};
use crate::declaration::{keeps_own_type, type_for};
use crate::kind::Kind;
use crate::statements::list;
use crate::widening::to_jsonb;
use crate::write::rejection;

const UNIQUE_VIOLATION: &str = "23505";
const CANNOT_CAST: &str = "42846";

fn create(client: &mut Client, table: &CopiedTable) -> Result<(), Fault> {
    let CopiedTable { name, source } = table;
    let mut parts: Vec<_> = source.columns().iter().map(|c| declaration(source, c)).collect();
    parts.extend(primary_key(source));
    parts.push(MARK.to_owned());
    let sql = format!("CREATE TABLE {} ({})", quoted(name), parts.join(", "));
    let made = name.schema.iter().try_for_each(|schema| create_schema(client, schema));
    made.and_then(|()| client.run(&sql)).map(drop).map_err(|error| {
        // The catalog's own index says so when another session makes the same thing at the same time.
        let is_race = error.code() == Some(UNIQUE_VIOLATION);
        let fault = if is_race { Fault::new(FaultKind::Transient, error) } else { fault(error) };
        fault.context(format_args!("cannot make {name} in the target"))
    })
}

/// Makes the table, or brings its placeholder to these columns and this key. The types that the
/// placeholder has been given stay. The table is then a placeholder or not, as asked.
pub(crate) fn provide(
    client: &mut Client,
    table: &CopiedTable,
    as_placeholder: bool,
) -> Result<(), Fault> {
    match StoredTable::read(client, &table.name, Access::Write)? {
        Some(old) if old.is_placeholder => {
            let columns = table.source.columns().iter();
            let key = columns.clone().filter(|it| it.key).map(|it| shortened(&it.name));
            let is_same_key = key.collect::<BTreeSet<_>>()
                == old.description.key.iter().map(String::as_str).collect();
            let missing = columns.filter(|it| old.column(&it.name).is_none());
            let mut clauses: Vec<_> = missing.map(|it| addition(&table.source, it)).collect();
            if !is_same_key {
                clauses.extend(rekeying(&old, &table.source));
            }
            run_clauses(client, &old, &clauses).map_err(fault)?;
        }
        _ => create(client, table)?,
    }
    let comment = literal(if as_placeholder { PLACEHOLDER } else { "" });
    client.run(&format!("COMMENT ON TABLE {} IS {comment}", quoted(&table.name))).map_err(fault)?;
    Ok(())
}

/// `IF NOT EXISTS` would need the right to make one, even where it exists.
fn create_schema(client: &mut Client, name: &str) -> Result<(), Error> {
    let find = format!("SELECT FROM pg_namespace WHERE nspname = {}::name", literal(name));
    if client.run(&find)?.count == 0 {
        client.run(&format!("CREATE SCHEMA {}", identifier(name)))?;
    }
    Ok(())
}

pub(crate) fn alter(
    client: &mut Client,
    stored: &StoredTable,
    source: &Table,
    step: &Alteration,
) -> Result<(), WriteError> {
    let clauses = match step {
        Alteration::Drop(name) => vec![format!("DROP COLUMN {}", identifier(name))],
        Alteration::Add(column) => vec![addition(source, column)],
        Alteration::Retype(column) => match stored.column(&column.name) {
            // It holds every value, and may have been chosen for one that no other type does.
            Some(old) if old.kind == Kind::Jsonb && !keeps_own_type(source, column) => Vec::new(),
            Some(old) => Vec::from_iter(retyping(client, stored, old, type_for(source, column))?),
            None => vec![addition(source, column)],
        },
        Alteration::Key => rekeying(stored, source),
    };
    run_clauses(client, stored, &clauses).map_err(refusal)
}

fn run_clauses(client: &mut Client, table: &StoredTable, clauses: &[String]) -> Result<(), Error> {
    let run = |clause| client.run(&format!("ALTER TABLE {} {clause}", table.quoted_name)).map(drop);
    clauses.iter().try_for_each(run)
}

fn addition(table: &Table, column: &Column) -> String {
    format!("ADD COLUMN {}", declaration(table, column))
}

fn rekeying(stored: &StoredTable, source: &Table) -> Vec<String> {
    let old = stored.key_constraint.iter().map(|name| identifier(name));
    let columns = stored.description.key.iter().map(|name| identifier(name));
    old.map(|name| format!("DROP CONSTRAINT {name}"))
        .chain(columns.map(|name| format!("ALTER {name} DROP NOT NULL")))
        .chain(primary_key(source).map(|key| format!("ADD {key}")))
        .collect()
}

/// The clause that gives a column a new type, once it is sure that no value changes.
fn retyping(
    client: &mut Client,
    table: &StoredTable,
    old: &StoredColumn,
    new_type: &str,
) -> Result<Option<String>, WriteError> {
    let (name, old_type) = (identifier(&old.name), &old.full_type);
    if old_type == new_type {
        return Ok(None);
    }
    let mut any_row = |condition: String| {
        let sql = format!("SELECT FROM {} WHERE {condition} LIMIT 1", table.own_rows);
        client.run(&sql).map(|answer| answer.count > 0).map_err(refusal)
    };
    let conversion = match old.kind {
        _ if !any_row(format!("{name} IS DISTINCT FROM NULL"))? => format!("NULL::{new_type}"),
        Kind::Jsonb => return Ok(None),
        kind if new_type == "jsonb" => to_jsonb(&name, kind),
        _ if any_row(format!("concat({name}::{new_type}::{old_type}) <> concat({name})"))? => {
            let why = format!("a value of {:?} would change if it became {new_type}", old.name);
            return Err(WriteError::Rejected { row: None, why });
        }
        _ => format!("{name}::{new_type}"),
    };
    Ok(Some(format!("ALTER {name} TYPE {new_type} USING {conversion}")))
}

fn refusal(error: Error) -> WriteError {
    match error.code() {
        Some(CANNOT_CAST) => WriteError::Rejected { row: None, why: error.to_string() },
        _ => rejection(error, None),
    }
}

fn declaration(table: &Table, column: &Column) -> String {
    format!("{} {}", identifier(&column.name), type_for(table, column))
}

fn primary_key(table: &Table) -> Option<String> {
    let key = table.columns().iter().filter(|column| column.key);
    table.has_key().then(|| format!("PRIMARY KEY ({})", list(key, |c| identifier(&c.name))))
}
