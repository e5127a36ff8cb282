//! What a table in the target is like.

use rusqlite::{Connection, OptionalExtension, Result};
use tjnl_apply::target::Description;
use tjnl_model::{Column, Table};

use crate::referrers::Referrer;
use crate::values::Affinity;

/// What is in the definition of a table that the applier has made.
pub(crate) const MARK: &str = "/* tjnl_copy */";

/// A table or a view, as the catalog has it.
pub(crate) struct Shape {
    /// Its name for a statement, which no temporary table can hide.
    pub(crate) sql_name: String,
    pub(crate) fields: Vec<Field>,
    pub(crate) description: Description,
    pub(crate) referrers: Vec<Referrer>,
    /// What overrides an ON CONFLICT in its definition, which would hide a drift. It is empty where
    /// there is none, since it would override those in triggers too.
    pub(crate) on_conflict: &'static str,
}

pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) declared: String,
    pub(crate) affinity: Affinity,
}

impl Shape {
    pub(crate) fn read(db: &Connection, name: &str) -> Result<Option<Self>> {
        let mut entry = db.prepare_cached(
            "SELECT s.name, l.strict, s.sql LIKE '%CONFLICT%', instr(s.sql, ?2) > 0
             FROM main.sqlite_schema s, pragma_table_list(s.name) l
             WHERE s.name = ?1 COLLATE NOCASE AND s.type IN ('table', 'view') AND l.schema = 'main'",
        )?;
        let entry =
            entry.query_row([name, MARK], |row| <(String, bool, bool, bool)>::try_from(row));
        let Some((name, is_strict, has_conflict_clause, is_marked)) = entry.optional()? else {
            return Ok(None);
        };
        let mut description = constraints(db, &name)?;
        description.is_marked = is_marked;
        let mut fields = Vec::new();
        let mut columns =
            db.prepare_cached("SELECT name, type, pk FROM pragma_table_xinfo(?1, 'main')")?;
        for column in columns.query_map([&name], |row| <(String, String, bool)>::try_from(row))? {
            let (name, declared, is_key) = column?;
            description.columns.push(name.clone());
            description.key.extend(is_key.then(|| name.clone()));
            fields.push(Field { affinity: Affinity::of(&declared, is_strict), name, declared });
        }
        let key_index = "SELECT 1 FROM pragma_index_list(?1, 'main') WHERE origin = 'pk'";
        if let [key] = description.key.as_slice()
            && !db.prepare_cached(key_index)?.exists([&name])?
        {
            fields
                .iter_mut()
                .filter(|it| it.name == *key)
                .for_each(|it| it.affinity = Affinity::RowId);
        }
        let on_conflict = if has_conflict_clause { "OR ABORT" } else { "" };
        Ok(Some(Self {
            sql_name: format!("main.{}", quoted(&name)),
            referrers: Referrer::read_all(db, &name)?,
            fields,
            description,
            on_conflict,
        }))
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name.eq_ignore_ascii_case(name))
    }

    pub(crate) fn affinity(&self, column: &Column) -> Affinity {
        self.field(&column.name).map_or(Affinity::None, |field| field.affinity)
    }

    /// A name of the rowid that no column hides.
    pub(crate) fn rowid(&self) -> Option<&'static str> {
        ["rowid", "_rowid_", "oid"].into_iter().find(|name| self.field(name).is_none())
    }
}

fn constraints(db: &Connection, name: &str) -> Result<Description> {
    let has = |query: &str| db.prepare_cached(query)?.exists([name]);
    let mut found = Description::default();
    found.has_unique_index =
        has("SELECT 1 FROM pragma_index_list(?1, 'main') WHERE \"unique\" AND origin <> 'pk'")?;
    found.has_triggers = has(
        "SELECT 1 FROM main.sqlite_schema WHERE type = 'trigger' AND tbl_name = ?1 COLLATE NOCASE",
    )?;
    found.has_foreign_keys =
        has("SELECT 1 FROM main.sqlite_schema s, pragma_foreign_key_list(s.name, 'main') f
         WHERE s.type = 'table' AND s.sql LIKE '%REFERENCES%'
           AND (s.name = ?1 OR f.\"table\" = ?1 COLLATE NOCASE)")?;
    Ok(found)
}

/// A name in SQL. SQLite takes an unknown name in double quotes for a string, and never one in these.
pub(crate) fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// The parts that `part` makes of each column's quoted name and place among `columns`, joined.
pub(crate) fn list<'a>(
    columns: impl IntoIterator<Item = &'a Column>,
    separator: &str,
    part: impl Fn(&str, usize) -> String,
) -> String {
    let parts = columns.into_iter().enumerate().map(|(at, it)| part(&quoted(&it.name), at));
    parts.collect::<Vec<_>>().join(separator)
}

/// The quoted names of these columns, with commas.
pub(crate) fn names<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    list(columns, ", ", |name, _| name.to_owned())
}

pub(crate) fn key_of(table: &Table) -> impl Iterator<Item = &Column> {
    table.columns().iter().filter(|column| column.key)
}
