//! The foreign keys whose actions change a child table.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use tjnl_model::Fault;
use tjnl_mysql_binlog::{Name, Reference};
use tjnl_mysql_connect::{Connection, Flavor, quote_name, quote_text};

use crate::catalog::{and_named, cell, grouped};
use crate::site::Site;

const UNKNOWN_TABLE: u16 = 1146;

/// For each table that has been looked at, the keys whose actions change it.
#[derive(Default)]
pub(crate) struct CascadeGraph(BTreeMap<String, Vec<Key>>);

struct Key {
    columns: Vec<String>,
    reference: Reference,
    actions: Actions,
}

/// What a foreign key does to the child on a delete, and on an update, if it changes it.
type Actions = (Option<&'static str>, Option<&'static str>);

impl CascadeGraph {
    /// The keys of these tables and of all their ancestors in the database, or of every table.
    pub(crate) fn read(
        sql: &mut Connection,
        site: &Site,
        names: Option<&[String]>,
    ) -> Result<Self, Fault> {
        let Some(names) = names else { return Ok(Self(keys_of(sql, site, None)?)) };
        let (mut graph, mut next) = (BTreeMap::new(), names.to_vec());
        while !next.is_empty() {
            let found = keys_of(sql, site, Some(&next))?;
            let parents = found.values().flatten().map(|key| &key.reference.parent);
            let parents = parents.filter(|parent| parent.database == site.database());
            let parents: BTreeSet<_> = parents.map(|parent| parent.table.clone()).collect();
            graph.extend(next.into_iter().map(|name| (name, Vec::new())));
            graph.extend(found);
            next = parents.into_iter().filter(|name| !graph.contains_key(name)).collect();
        }
        Ok(Self(graph))
    }

    pub(crate) fn reaching(&self, table: &str) -> impl Iterator<Item = &Reference> {
        self.0.get(table).into_iter().flatten().map(|key| &key.reference)
    }

    /// What follows a column's type in a child's layout, so that a copy can tell which keys its target
    /// needs. It is empty for a table with none.
    pub(crate) fn note_for_copies(&self, table: &str) -> String {
        let Some(keys) = self.0.get(table).filter(|keys| !keys.is_empty()) else {
            return String::new();
        };
        let described = |Key { columns, reference, actions }: &Key| {
            json!({
                "columns": columns,
                "parent": reference.parent.table,
                "parent_columns": reference.parent_columns,
                "on_delete": actions.0,
                "on_update": actions.1,
            })
        };
        let list = serde_json::Value::from_iter(keys.iter().map(described)).to_string();
        // Those who read a type end its name at a bracket, and look for "var" in all of it.
        let list = list.replace('(', "\\u0028").replace('v', "\\u0076").replace('V', "\\u0056");
        format!("(cascades {list})")
    }

    /// A table of another database from which a chain of cascades leads to this one.
    pub(crate) fn outside_ancestor(&self, database: &str, table: &str) -> Option<&Name> {
        let (mut seen, mut keys) = (BTreeSet::new(), Vec::from_iter(self.reaching(table)));
        while let Some(Reference { parent, .. }) = keys.pop() {
            if parent.database != database {
                return Some(parent);
            }
            if seen.insert(&parent.table) {
                keys.extend(self.reaching(&parent.table));
            }
        }
        None
    }
}

fn keys_of(
    sql: &mut Connection,
    site: &Site,
    names: Option<&[String]>,
) -> Result<BTreeMap<String, Vec<Key>>, Fault> {
    let query = format!(
        "SELECT table_name, constraint_name, referenced_table_schema, referenced_table_name,
                referenced_column_name, column_name
         FROM information_schema.key_column_usage
         WHERE table_schema = {}{} AND referenced_table_name IS NOT NULL ORDER BY ordinal_position",
        quote_text(site.database()),
        and_named(names)
    );
    let columns = grouped(sql, &query)?;
    let listed = match sql.server().flavor {
        Flavor::MySql if !columns.is_empty() => Some(listed_actions(sql, site, names)?),
        _ => None,
    };
    let mut tables = BTreeMap::new();
    for (table, rows) in columns {
        let definition =
            if listed.is_none() { definition(sql, site, &table)? } else { String::new() };
        let mut keys: BTreeMap<&str, Key> = BTreeMap::new();
        for row in &rows {
            let name = cell(row, 1);
            let key = keys.entry(name).or_insert_with(|| {
                let actions = match &listed {
                    Some(listed) => listed.get(&(table.clone(), name.to_owned())).copied(),
                    None => defined_actions(&definition, name),
                };
                // A key whose actions cannot be found is taken to have both.
                let actions = actions.unwrap_or((Some("CASCADE"), Some("CASCADE")));
                let (on_delete, on_update) = (actions.0.is_some(), actions.1.is_some());
                let parent = Name { database: cell(row, 2).into(), table: cell(row, 3).into() };
                let reference =
                    Reference { parent, parent_columns: Vec::new(), on_delete, on_update };
                Key { columns: Vec::new(), reference, actions }
            });
            key.reference.parent_columns.push(cell(row, 4).to_owned());
            key.columns.push(cell(row, 5).to_owned());
        }
        let keys = keys.into_values().filter(|key| key.actions != (None, None));
        tables.insert(table, keys.collect());
    }
    Ok(tables)
}

/// By each key's table and name.
fn listed_actions(
    sql: &mut Connection,
    site: &Site,
    names: Option<&[String]>,
) -> Result<BTreeMap<(String, String), Actions>, Fault> {
    let query = format!(
        "SELECT table_name, constraint_name, delete_rule, update_rule
         FROM information_schema.referential_constraints WHERE constraint_schema = {}{}",
        quote_text(site.database()),
        and_named(names)
    );
    let entry = |row: Vec<_>| {
        let key = (cell(&row, 0).to_owned(), cell(&row, 1).to_owned());
        (key, (change_to_child(cell(&row, 2)), change_to_child(cell(&row, 3))))
    };
    Ok(grouped(sql, &query)?.into_values().flatten().map(entry).collect())
}

/// MariaDB shows `referential_constraints` only to an account that may change the table. To ours that view
/// is empty, so the actions are read from the table's definition.
fn definition(sql: &mut Connection, site: &Site, table: &str) -> Result<String, Fault> {
    match sql.one(&format!("SHOW CREATE TABLE {}", site.quoted(table))) {
        Err(error) if error.code() == Some(UNKNOWN_TABLE) => Ok(String::new()),
        row => Ok(String::from_utf8_lossy(row?.bytes(1).unwrap_or_default()).into_owned()),
    }
}

fn defined_actions(definition: &str, key: &str) -> Option<Actions> {
    let start = format!("\n  CONSTRAINT {} FOREIGN KEY ", quote_name(key));
    let (_, rest) = definition.split_once(&start)?;
    // Every second piece is inside a quoted name, which may hold any words and line ends.
    let keywords: String = rest.split('`').step_by(2).collect();
    let line = keywords.lines().next()?;
    let acts = |event| line.split_once(event).and_then(|(_, action)| change_to_child(action));
    Some((acts(" ON DELETE "), acts(" ON UPDATE ")))
}

/// The action with which a text starts, unless that leaves the child as it is.
fn change_to_child(text: &str) -> Option<&'static str> {
    ["CASCADE", "SET NULL", "SET DEFAULT"].into_iter().find(|action| text.starts_with(action))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn actions_are_read_from_keywords_and_never_from_names() {
        let definition = "CREATE TABLE `c` (\n  `p` int,\n  \
            CONSTRAINT `a` FOREIGN KEY (`p`) REFERENCES `x ON DELETE CASCADE` (`id`),\n  \
            CONSTRAINT `b``` FOREIGN KEY (`p`) REFERENCES `x\n``y` (`id`) ON DELETE SET NULL,\n  \
            CONSTRAINT `c` FOREIGN KEY (`p`) REFERENCES `x` (`id`) ON DELETE NO ACTION ON UPDATE CASCADE\n)";
        let found = ["a", "b`", "c", "d"].map(|key| defined_actions(definition, key));
        let (nulls, cascades) = ((Some("SET NULL"), None), (None, Some("CASCADE")));
        assert_eq!(found, [Some((None, None)), Some(nulls), Some(cascades), None]);
    }
}
