//! What the user's schema holds.

use std::collections::{BTreeMap, HashMap, HashSet};

use rusqlite::{Connection, Row};
use tjnl_model::Column;

use crate::error::Result;
use crate::objects::belongs_to_tjnl;
use crate::sql::{self, ident, literal};
use crate::types::{Affinity, column_type};

const ROWID_NAMES: [&str; 3] = ["rowid", "_rowid_", "oid"];

/// A row of `sqlite_schema`. Later objects have a higher rank, which VACUUM keeps within a kind.
#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub(crate) rank: i64,
    pub(crate) name: String,
    pub(crate) sql: String,
}

/// An ordinary table, with its triggers from oldest to newest.
#[derive(Debug)]
pub(crate) struct SchemaTable {
    pub(crate) table: Object,
    has_rowid: bool,
    pub(crate) unique_indexes: Vec<Object>,
    pub(crate) triggers: Vec<Object>,
}

/// The objects of a database.
#[derive(Debug, Default)]
pub(crate) struct Schema {
    /// By name in lower case, as SQLite compares names.
    tables: BTreeMap<String, SchemaTable>,
    /// Views, virtual tables and their storage, with what each is.
    pub(crate) others: Vec<(String, &'static str)>,
}

impl Schema {
    pub(crate) fn read(db: &Connection) -> Result<Self> {
        let tables_where = |condition: &str| -> Result<HashSet<String>> {
            let query =
                format!("SELECT name FROM pragma_table_list WHERE schema = 'main' AND {condition}");
            Ok(db.prepare(&query)?.query_map([], |row| text(row, 0))?.collect::<Result<_, _>>()?)
        };
        let (shadows, without_rowid) = (tables_where("type = 'shadow'")?, tables_where("wr")?);
        let mut query = db.prepare(
            "SELECT rowid, name, sql, type, tbl_name FROM main.sqlite_schema \
             WHERE sql IS NOT NULL AND (type = 'table') = ? ORDER BY rowid",
        )?;
        let mut schema = Self::default();
        // Tables come first. To sort for that would send the text of every trigger through a file.
        for are_tables in [true, false] {
            let mut rows = query.query([are_tables])?;
            while let Some(row) = rows.next()? {
                let object = Object { rank: row.get(0)?, name: text(row, 1)?, sql: text(row, 2)? };
                let (kind, key) = (text(row, 3)?, text(row, 4)?.to_ascii_lowercase());
                let second_word_is =
                    |word| sql::tokens(&object.sql).nth(1).is_some_and(|t| t.is(word));
                match (kind.as_str(), schema.tables.get_mut(&key)) {
                    ("view", _) if belongs_to_tjnl(&object.name) => {}
                    ("view", _) => schema.others.push((object.name, "a view")),
                    ("table", _) if second_word_is("VIRTUAL") => {
                        schema.others.push((object.name, "a virtual table"));
                    }
                    ("table", _) if shadows.contains(&object.name) => {
                        schema.others.push((object.name, "the storage of a virtual table"));
                    }
                    ("table", _) => {
                        let has_rowid = !without_rowid.contains(&object.name);
                        let entry = SchemaTable {
                            table: object,
                            has_rowid,
                            unique_indexes: vec![],
                            triggers: vec![],
                        };
                        schema.tables.insert(key, entry);
                    }
                    ("index", Some(on)) if second_word_is("UNIQUE") => {
                        on.unique_indexes.push(object)
                    }
                    ("trigger", Some(on)) => on.triggers.push(object),
                    _ => {}
                }
            }
        }
        Ok(schema)
    }

    pub(crate) fn table(&self, name: &str) -> Option<&SchemaTable> {
        self.tables.get(&name.to_ascii_lowercase())
    }

    /// The tables that are neither SQLite's nor ours.
    pub(crate) fn user_tables(&self) -> impl Iterator<Item = &SchemaTable> + Clone {
        let is_users = |name: &str| !name.starts_with("sqlite_") && !belongs_to_tjnl(name);
        self.tables.iter().filter(move |(name, _)| is_users(name)).map(|(_, entry)| entry)
    }
}

/// SQLite takes any bytes for text, as in a comment that was saved in Latin-1.
pub(crate) fn text(row: &Row<'_>, column: usize) -> rusqlite::Result<String> {
    Ok(String::from_utf8_lossy(row.get_ref(column)?.as_bytes()?).into_owned())
}

impl SchemaTable {
    /// Whether the SQL that our triggers may have to repeat is all UTF-8, and so was read intact.
    pub(crate) fn is_legible(&self) -> bool {
        let is_intact = |text: &str| !text.contains(char::REPLACEMENT_CHARACTER);
        let mut definitions = self.unique_indexes.iter().chain([&self.table]);
        definitions.all(|object| sql::tokens(&object.sql).all(|token| is_intact(token.text)))
            && self.app_triggers(true).all(|trigger| is_intact(&trigger.sql))
    }

    /// The application's triggers that run before a change, or else those that run after it.
    pub(crate) fn app_triggers(&self, before: bool) -> impl Iterator<Item = &Object> {
        // SQLite stores `CREATE TRIGGER name`, then the time, which is BEFORE if left out.
        let is_before = |sql| !sql::tokens(sql).nth(3).is_some_and(|word| word.is("AFTER"));
        let triggers = self.triggers.iter();
        triggers.filter(move |t| !belongs_to_tjnl(&t.name) && is_before(&t.sql) == before)
    }
}

/// All that the triggers of a table depend on.
#[derive(Debug)]
pub(crate) struct Shape {
    pub(crate) name: String,
    pub(crate) fields: Vec<Field>,
    /// The names by which SQL can reach the rowid. None if the table has no rowid.
    pub(crate) rowid_names: Vec<String>,
    /// What tells its rows apart: the rowid, or else the primary key. Empty if columns hide the rowid.
    pub(crate) identity: Vec<Term>,
    pub(crate) unique_indexes: Vec<Unique>,
    /// Whether the action of a foreign key, or a trigger that one sets off, can change its rows in
    /// the middle of a write to it.
    pub(crate) is_reentrant: bool,
    /// Its columns whose change sets off the action of a foreign key.
    pub(crate) cascading: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Field {
    pub(crate) column: Column,
    pub(crate) affinity: Affinity,
    pub(crate) collation: String,
    /// Its expression, if it is a generated column.
    pub(crate) generated: Option<String>,
    /// What REPLACE stores in place of NULL, if the column is NOT NULL and has a default.
    pub(crate) instead_of_null: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Unique {
    pub(crate) terms: Vec<Term>,
    pub(crate) condition: Option<String>,
}

/// A column or an expression of an index.
#[derive(Clone, Debug)]
pub(crate) struct Term {
    pub(crate) sql: String,
    /// Its place among the fields, if it is a column.
    pub(crate) field: Option<usize>,
    pub(crate) collation: String,
}

impl Shape {
    pub(crate) fn read(db: &Connection, entry: &SchemaTable, actions: &Actions) -> Result<Self> {
        let name = entry.table.name.clone();
        let fields = read_fields(db, &entry.table)?;
        let (primary, unique_indexes) = read_unique_indexes(db, entry)?;
        let has_rowid = entry.has_rowid;

        let keys = || fields.iter().map(|field| &field.column).filter(|column| column.key);
        let is_free =
            |name: &&str| !fields.iter().any(|f| f.column.name.eq_ignore_ascii_case(name));
        // A primary key with no index of its own is the rowid.
        let alias = keys().filter(|_| primary.is_none()).map(|column| ident(&column.name));
        let rowid_names: Vec<_> = alias
            .chain(ROWID_NAMES.into_iter().filter(is_free).map(str::to_owned))
            .filter(|_| has_rowid)
            .collect();
        let identity = match (rowid_names.first(), primary) {
            (Some(sql), _) => {
                vec![Term { sql: sql.clone(), field: None, collation: "BINARY".into() }]
            }
            (None, Some(at)) if !has_rowid => unique_indexes[at].terms.clone(),
            (None, _) => Vec::new(),
        };

        let mut cascading = Vec::new();
        let actions = actions.0.get(&name.to_ascii_lowercase());
        for action in actions.into_iter().flatten().filter(|action| action.on_update) {
            let referenced = |column: &&Column| match &action.parent_column {
                Some(name) => column.name.eq_ignore_ascii_case(name),
                None => column.key,
            };
            let columns = fields.iter().map(|field| &field.column).filter(referenced);
            cascading.extend(columns.map(|column| ident(&column.name)));
        }
        cascading.sort();
        cascading.dedup();
        let is_reentrant = actions.is_some();
        Ok(Self { name, fields, rowid_names, identity, unique_indexes, is_reentrant, cascading })
    }
}

fn read_fields(db: &Connection, table: &Object) -> Result<Vec<Field>> {
    let mut query = db.prepare_cached(
        "SELECT name, type, pk, hidden, CASE WHEN \"notnull\" THEN dflt_value END \
         FROM pragma_table_xinfo(?, 'main') ORDER BY cid",
    )?;
    let mut definitions = sql::list(&table.sql).0.into_iter();
    let fields = query.query_map([&table.name], |row| {
        let (name, declared): (String, String) = (row.get(0)?, row.get(1)?);
        let (_, collation, ..) = db.column_metadata(Some("main"), &*table.name, &*name)?;
        let (definition, is_generated) = (definitions.next().unwrap_or_default(), row.get(3)?);
        let generated = sql::tokens(&definition).find(|word| is_generated && word.is("AS"));
        Ok(Field {
            affinity: Affinity::of(&declared),
            collation: collation.map_or("BINARY".into(), |name| name.to_string_lossy().into()),
            generated: generated.and_then(|word| sql::list(&definition[word.end()..]).0.pop()),
            instead_of_null: row.get::<_, Option<String>>(4)?.as_deref().map(default_expression),
            column: Column::new(name, column_type(&declared))
                .key(row.get(2)?)
                .source_type(declared),
        })
    })?;
    Ok(fields.collect::<Result<_, _>>()?)
}

/// After DEFAULT, SQLite takes a lone name for a string.
fn default_expression(text: &str) -> String {
    let keywords = ["NULL", "TRUE", "FALSE", "CURRENT_TIME", "CURRENT_DATE", "CURRENT_TIMESTAMP"];
    match sql::tokens(text).collect::<Vec<_>>()[..] {
        [only] if only.is_name() && !only.is_any(&keywords) => literal(&only.unquoted()),
        [.., last] => format!("({})", &text[..last.end()]),
        [] => "NULL".to_owned(),
    }
}

/// The unique indexes, and which of them is the primary key's.
fn read_unique_indexes(
    db: &Connection,
    entry: &SchemaTable,
) -> Result<(Option<usize>, Vec<Unique>)> {
    let mut list = db.prepare_cached(
        "SELECT name, origin = 'pk' FROM pragma_index_list(?, 'main') WHERE \"unique\" ORDER BY name",
    )?;
    let mut info = db.prepare_cached(
        "SELECT seqno, cid, name, coll FROM pragma_index_xinfo(?, 'main') WHERE key ORDER BY seqno",
    )?;
    let (mut primary, mut indexes) = (None, Vec::new());
    let mut rows = list.query([&entry.table.name])?;
    while let Some(row) = rows.next()? {
        let name: String = row.get(0)?;
        if row.get(1)? {
            primary = Some(indexes.len());
        }
        let created = entry.unique_indexes.iter().find(|index| index.name == name);
        let (written, condition) = created.map(|i| sql::list(&i.sql)).unwrap_or_default();
        let terms = info.query_map([&name], |row| {
            let sql = match row.get::<_, Option<String>>(2)? {
                Some(column) => ident(&column),
                None => {
                    format!("({})", written.get(row.get::<_, u32>(0)? as usize).map_or("", |t| t))
                }
            };
            Ok(Term { sql, field: row.get::<_, i64>(1)?.try_into().ok(), collation: row.get(3)? })
        })?;
        indexes.push(Unique { terms: terms.collect::<Result<_, _>>()?, condition });
    }
    Ok((primary, indexes))
}

/// One column of a foreign key whose action changes the child.
#[derive(Debug)]
struct Action {
    parent_column: Option<String>,
    on_update: bool,
}

/// By name in lower case, each table at either end of such a key, with the actions that it sets off.
#[derive(Debug, Default)]
pub(crate) struct Actions(HashMap<String, Vec<Action>>);

pub(crate) fn read_actions(db: &Connection, schema: &Schema) -> Result<Actions> {
    let mut query = db.prepare(
        "SELECT \"table\", \"to\", on_update NOT IN ('NO ACTION', 'RESTRICT') AS acts \
         FROM pragma_foreign_key_list(?, 'main') WHERE acts OR on_delete NOT IN ('NO ACTION', 'RESTRICT')",
    )?;
    let mut actions = Actions::default();
    for child in schema.user_tables().map(|entry| &entry.table.name) {
        let mut rows = query.query([child])?;
        while let Some(row) = rows.next()? {
            let action = Action { parent_column: text(row, 1).ok(), on_update: row.get(2)? };
            actions.0.entry(child.to_ascii_lowercase()).or_default();
            actions.0.entry(text(row, 0)?.to_ascii_lowercase()).or_default().push(action);
        }
    }
    Ok(actions)
}
