//! The foreign keys whose actions a write to a table would set off, and those that a table has itself.

use rusqlite::{Connection, Result};
use tjnl_apply::target::{ForeignKey, TableName, WriteError};

/// One row for each key. Its columns come as SQL, in which `t` is referred to and `r` refers.
const KEYS: &str = "
    WITH part AS (
        SELECT s.name AS owner, f.id, f.on_delete, f.on_update, c.name, c.hidden,
               '`' || replace(c.name, '`', '``') || '`' AS theirs,
               '`' || replace(f.\"from\", '`', '``') || '`' AS ours
        FROM main.sqlite_schema s, pragma_foreign_key_list(s.name, 'main') f,
             pragma_table_xinfo(?1, 'main') c
        WHERE s.type = 'table' AND s.sql LIKE '%REFERENCES%' AND f.\"table\" = ?1 COLLATE NOCASE
          AND iif(f.\"to\" IS NULL, c.pk = f.seq + 1, c.name = f.\"to\" COLLATE NOCASE))
    SELECT owner, on_delete NOT IN ('NO ACTION', 'RESTRICT'), on_update NOT IN ('NO ACTION', 'RESTRICT'),
           max(hidden) > 1, group_concat(name, char(0)),
           group_concat('t.' || theirs || ' = r.' || ours, ' AND '),
           group_concat('t.' || theirs || ' IS NOT r.' || theirs, ' OR ')
    FROM part GROUP BY owner, id";

/// One row for each key that a table has. One that names no columns refers to the parent's primary key.
const OWN_KEYS: &str = "
    SELECT f.\"table\", f.on_delete, f.on_update, group_concat(f.\"from\", char(0)),
           group_concat(coalesce(f.\"to\", (SELECT name FROM pragma_table_xinfo(f.\"table\", 'main')
                                            WHERE pk = f.seq + 1), ''), char(0))
    FROM pragma_foreign_key_list(?1, 'main') f GROUP BY f.id";

/// A foreign key that refers to a table.
pub(crate) struct Referrer {
    /// The table that has the key.
    table: String,
    pub(crate) acts_on_delete: bool,
    pub(crate) acts_on_update: bool,
    /// Whether it refers to a generated column, which any update may change.
    pub(crate) is_on_generated: bool,
    /// Whether it refers to its own table.
    pub(crate) is_own: bool,
    /// The columns that it refers to.
    columns: Vec<String>,
    /// The condition that row `r` refers to row `t`.
    link: String,
    /// The condition that `r` is another row than `t`, where the key is the table's own.
    pub(crate) is_other_row: String,
}

impl Referrer {
    /// Those that refer to the table which the catalog has under this very name.
    pub(crate) fn read_all(db: &Connection, name: &str) -> Result<Vec<Self>> {
        let mut keys = db.prepare_cached(KEYS)?;
        let keys = keys.query_map([name], |row| {
            let table: String = row.get(0)?;
            Ok(Self {
                is_own: table == name,
                table,
                acts_on_delete: row.get(1)?,
                acts_on_update: row.get(2)?,
                is_on_generated: row.get(3)?,
                columns: row.get::<_, String>(4)?.split('\0').map(str::to_owned).collect(),
                link: row.get(5)?,
                is_other_row: row.get(6)?,
            })
        })?;
        keys.collect()
    }

    pub(crate) fn refers_to(&self, column: &str) -> bool {
        self.columns.iter().any(|name| name.eq_ignore_ascii_case(column))
    }

    /// Finds a row `r` that refers to a row `t` of `table`, where the two meet the condition.
    pub(crate) fn query(&self, table: &str, condition: &str) -> String {
        let (owner, link) = (self.table.replace('`', "``"), &self.link);
        format!("SELECT 1 FROM {table} t, main.`{owner}` r WHERE {link} AND {condition} LIMIT 1")
    }

    pub(crate) fn refusal(&self, row: Option<usize>) -> WriteError {
        WriteError::Referred { row, by: TableName { schema: None, name: self.table.clone() } }
    }
}

/// The foreign keys that a table has.
pub(crate) fn keys_of(db: &Connection, table: &str) -> Result<Vec<ForeignKey>> {
    let mut keys = db.prepare_cached(OWN_KEYS)?;
    let names = |list: String| list.split('\0').map(str::to_owned).collect();
    let keys = keys.query_map([table], |row| {
        Ok(ForeignKey {
            parent: TableName { schema: None, name: row.get(0)? },
            on_delete: row.get(1)?,
            on_update: row.get(2)?,
            columns: names(row.get(3)?),
            parent_columns: names(row.get(4)?),
        })
    })?;
    keys.collect()
}
