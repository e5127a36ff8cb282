//! Replacing a table's rows through a temporary table, so that those which stay are not deleted.

use std::collections::HashMap;

use rusqlite::{Connection, Result};
use tjnl_apply::target::{CopiedTable, WriteError};

use crate::error::refusal;
use crate::referrers::Referrer;
use crate::shape::{Shape, key_of, list, names};

/// The temporary tables of one transaction, by the table that each is for.
#[derive(Default)]
pub(crate) struct Staging {
    tables: HashMap<String, String>,
    made: u64,
}

impl Staging {
    /// The name of the temporary table for `table`, which is made if need be.
    pub(crate) fn table_for(
        &mut self,
        db: &Connection,
        shape: &Shape,
        table: &CopiedTable,
    ) -> Result<String> {
        if let Some(staged) = self.tables.get(&shape.sql_name) {
            return Ok(staged.clone());
        }
        self.made += 1;
        let (staged, columns) = (format!("temp.tjnl_staged_{}", self.made), table.source.columns());
        let typed = |name: &str, at| format!("{name} {}", shape.affinity(&columns[at]).type_name());
        let (columns, key) = (list(columns, ", ", typed), names(key_of(&table.source)));
        db.execute(&format!("CREATE TABLE {staged} ({columns}, UNIQUE ({key}))"), [])?;
        self.tables.insert(shape.sql_name.clone(), staged.clone());
        Ok(staged)
    }

    pub(crate) fn replace(
        &mut self,
        db: &Connection,
        shape: &Shape,
        table: &CopiedTable,
    ) -> Result<(), WriteError> {
        let staged = self.table_for(db, shape, table).map_err(refusal)?;
        refuse_actions(db, shape, table, &staged)?;
        self.tables.remove(&shape.sql_name);
        let Shape { sql_name: target, on_conflict, .. } = shape;
        let columns = table.source.columns();
        // A comparison has the collation of its left side, which must be that of the index in use.
        let in_staged =
            list(key_of(&table.source), " AND ", |name, _| format!("s.{name} = t.{name}"));
        let in_target =
            list(key_of(&table.source), " AND ", |name, _| format!("t.{name} = s.{name}"));
        let differs = list(columns, ", ", |name, _| format!("s.{name}, typeof(s.{name})"));
        let from = list(columns, ", ", |name, _| format!("t.{name}, typeof(t.{name})"));
        let others = columns.iter().filter(|column| !column.key);
        let changes = list(others, ", ", |name, _| format!("{name} = s.{name}"));
        let all = names(columns);

        let delete = format!(
            "DELETE FROM {target} AS t WHERE NOT EXISTS (SELECT 1 FROM {staged} s WHERE {in_staged})"
        );
        let update = format!(
            "UPDATE {on_conflict} {target} AS t SET {changes} FROM {staged} s
             WHERE {in_staged} AND ({differs}) IS NOT ({from})"
        );
        let insert = format!(
            "INSERT {on_conflict} INTO {target} ({all}) SELECT {all} FROM {staged} s
             WHERE NOT EXISTS (SELECT 1 FROM {target} t WHERE {in_target})"
        );
        let run = |sql: &str| db.execute(sql, []).map(drop).map_err(refusal);
        run(&delete)?;
        if !changes.is_empty() {
            run(&update)?;
        }
        run(&insert)?;
        run(&format!("DROP TABLE {staged}"))
    }
}

/// Fails if a replacement would set off the action of a foreign key on a row that stays.
fn refuse_actions(
    db: &Connection,
    shape: &Shape,
    table: &CopiedTable,
    staged: &str,
) -> Result<(), WriteError> {
    let staged_as = |row: &str| {
        let same =
            list(key_of(&table.source), " AND ", |name, _| format!("s.{name} = {row}.{name}"));
        format!("SELECT 1 FROM {staged} s WHERE {same}")
    };
    for key in &shape.referrers {
        if key.acts_on_delete {
            let stays = if key.is_own { staged_as("r") } else { "SELECT 1".to_owned() };
            let condition = format!("NOT EXISTS ({}) AND EXISTS ({stays})", staged_as("t"));
            refuse_referred(db, shape, key, &condition)?;
        }
        let columns = table.source.columns().iter();
        let watched =
            columns.filter(|it| !it.key && (key.is_on_generated || key.refers_to(&it.name)));
        let differs = list(watched, " OR ", |name, _| format!("t.{name} IS NOT s.{name}"));
        if key.acts_on_update && !differs.is_empty() {
            refuse_referred(
                db,
                shape,
                key,
                &format!("EXISTS ({} AND ({differs}))", staged_as("t")),
            )?;
        }
    }
    Ok(())
}

/// Fails if the key's [query](Referrer::query) finds a row under this condition.
pub(crate) fn refuse_referred(
    db: &Connection,
    shape: &Shape,
    key: &Referrer,
    condition: &str,
) -> Result<(), WriteError> {
    let found = db.prepare(&key.query(&shape.sql_name, condition)).and_then(|mut it| it.exists([]));
    if found.map_err(refusal)? { Err(key.refusal(None)) } else { Ok(()) }
}
