//! Making and altering tables.

use rusqlite::Connection;
use tjnl_apply::target::{Alteration, CopiedTable, WriteError};
use tjnl_model::{Column, Table};

use crate::error::refusal;
use crate::shape::{MARK, Shape, key_of, names, quoted};
use crate::values::{Affinity, declared_type, must_not_be_rowid};

const REBUILT: &str = "tjnl_rebuilt";

pub(crate) fn create(db: &Connection, table: &CopiedTable) -> rusqlite::Result<()> {
    let columns = table.source.columns().iter().map(|column| definition(&table.source, column));
    db.execute(&create_statement(&table.name.name, columns.collect(), &table.source), []).map(drop)
}

pub(crate) fn alter(
    db: &Connection,
    shape: &Shape,
    table: &CopiedTable,
    steps: &[Alteration],
) -> Result<(), WriteError> {
    let is_retyped = |column: &Column| {
        let wanted = declared_type(&table.source, column);
        shape.field(&column.name).is_some_and(|field| !field.declared.eq_ignore_ascii_case(wanted))
    };
    let drops = steps.iter().filter(|step| matches!(step, Alteration::Drop(_))).count();
    let needs_rebuild = drops == shape.fields.len()
        || steps.iter().any(|step| match step {
            Alteration::Key => true,
            Alteration::Retype(column) => is_retyped(column),
            Alteration::Drop(name) => shape.description.key.contains(name),
            Alteration::Add(_) => false,
        });
    if needs_rebuild {
        return rebuild(db, shape, table, steps);
    }
    for step in steps {
        let change = match step {
            Alteration::Drop(name) => format!("DROP COLUMN {}", quoted(name)),
            Alteration::Add(column) => format!("ADD COLUMN {}", definition(&table.source, column)),
            Alteration::Retype(_) | Alteration::Key => continue,
        };
        db.execute(&format!("ALTER TABLE {} {change}", shape.sql_name), []).map_err(refusal)?;
    }
    Ok(())
}

/// SQLite changes a type or a key only by copying the table. Its indexes and triggers are made again.
fn rebuild(
    db: &Connection,
    shape: &Shape,
    table: &CopiedTable,
    steps: &[Alteration],
) -> Result<(), WriteError> {
    let (source, old) = (&table.source, &shape.sql_name);
    let is_known = |name: &String| {
        source.columns().iter().any(|column| column.name.eq_ignore_ascii_case(name))
            || steps.contains(&Alteration::Drop(name.clone()))
    };
    if shape.description.has_foreign_keys || !shape.description.columns.iter().all(is_known) {
        let why = "it would have to be rebuilt, and has columns or foreign keys that are not the source's";
        return Err(WriteError::Rejected { row: None, why: why.to_owned() });
    }
    let (mut definitions, mut values) = (Vec::new(), Vec::new());
    for column in source.columns() {
        let field =
            shape.field(&column.name).filter(|_| !steps.contains(&Alteration::Add(column.clone())));
        let is_retyped = steps.contains(&Alteration::Retype(column.clone()));
        let declared = match field {
            Some(field) if !is_retyped && !must_not_be_rowid(source, column) => &field.declared,
            _ => declared_type(source, column),
        };
        let value = field.map_or("NULL".to_owned(), |field| quoted(&field.name));
        let is_rowid =
            column.key && key_of(source).count() == 1 && declared.eq_ignore_ascii_case("INTEGER");
        if (is_retyped || is_rowid)
            && would_change(db, old, &value, declared, is_rowid).map_err(refusal)?
        {
            let why = format!("some values of column {} would change", column.name);
            return Err(WriteError::Rejected { row: None, why });
        }
        definitions.push(typed(&column.name, declared));
        values.push(value);
    }
    let dependents = dependents(db, &table.name.name).map_err(refusal)?;
    let statements = [
        create_statement(REBUILT, definitions, source),
        format!("INSERT INTO main.{REBUILT} SELECT {} FROM {old}", values.join(", ")),
        format!("DROP TABLE {old}"),
        // Otherwise a view of the table, which lacks it just now, would fail the rename.
        "PRAGMA legacy_alter_table = ON".to_owned(),
        format!("ALTER TABLE main.{REBUILT} RENAME TO {}", quoted(&table.name.name)),
        "PRAGMA legacy_alter_table = OFF".to_owned(),
    ];
    statements.iter().chain(&dependents).try_for_each(|it| db.execute_batch(it)).map_err(refusal)
}

/// Whether a column of the type `declared` would hold any row's `value` as another number or text.
fn would_change(
    db: &Connection,
    table: &str,
    value: &str,
    declared: &str,
    is_rowid: bool,
) -> rusqlite::Result<bool> {
    let affinity = Affinity::of(declared, false).type_name();
    db.execute(&format!("CREATE TEMP TABLE tjnl_trial (was, now {affinity})"), [])?;
    db.execute(&format!("INSERT INTO temp.tjnl_trial SELECT {value}, {value} FROM {table}"), [])?;
    let changed = "SELECT 1 FROM temp.tjnl_trial
         WHERE +was IS NOT +now AND (typeof(was) = 'real' OR CAST(was AS TEXT) <> CAST(now AS TEXT))
            OR ?1 AND typeof(now) <> 'integer'";
    let would_change = db.prepare(changed)?.exists([is_rowid])?;
    db.execute("DROP TABLE temp.tjnl_trial", [])?;
    Ok(would_change)
}

/// The statements that made a table's indexes and triggers.
fn dependents(db: &Connection, table: &str) -> rusqlite::Result<Vec<String>> {
    let mut query = db.prepare(
        "SELECT sql FROM main.sqlite_schema
         WHERE tbl_name = ?1 COLLATE NOCASE AND type IN ('index', 'trigger') AND sql IS NOT NULL",
    )?;
    query.query_map([table], |row| row.get(0))?.collect()
}

fn create_statement(name: &str, mut definitions: Vec<String>, source: &Table) -> String {
    definitions
        .extend(source.has_key().then(|| format!("PRIMARY KEY ({})", names(key_of(source)))));
    format!("CREATE TABLE main.{} ({MARK} {})", quoted(name), definitions.join(", "))
}

fn definition(table: &Table, column: &Column) -> String {
    typed(&column.name, declared_type(table, column))
}

/// A declared type is the user's text, so any but ours is quoted like a name.
fn typed(name: &str, declared: &str) -> String {
    match declared {
        "" => quoted(name),
        "INTEGER" | "TEXT" | "BLOB" | "REAL" | "BOOLEAN" => format!("{} {declared}", quoted(name)),
        _ => format!("{} {}", quoted(name), quoted(declared)),
    }
}
