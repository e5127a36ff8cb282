//! The copy that a reader of the files would hold, and how it differs from the tables.
//!
//! Between a table change and its re-send, single changes need not fit the copy. So one that does
//! not fit counts only if no truncate of its table comes before the next comparison.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

/// It holds no NULLs, so a column that it lacks is the same as one that is NULL.
type Row = Map<String, Value>;

/// The rows of each table, by the name that [`name_of`] gives it.
pub(crate) type Tables = BTreeMap<String, Vec<Row>>;

/// The `schema.table`, or just the table, of a line's source, a layout or a table change.
pub(super) fn name_of(object: &Value) -> String {
    let table = object["table"].as_str().unwrap();
    object["schema"].as_str().map_or(table.to_owned(), |schema| format!("{schema}.{table}"))
}

#[derive(Default)]
pub(super) struct Replica {
    tables: Tables,
    /// For each table, the first change since its last truncate that did not fit.
    misfits: BTreeMap<String, String>,
}

impl Replica {
    /// Applies one line of the batch that has this manifest.
    pub(super) fn apply(&mut self, manifest: &Value, line: &Value) {
        let name = name_of(&line["source"]);
        let rows = self.tables.entry(name.clone()).or_default();
        let fits = match line["op"].as_str().unwrap() {
            "t" => {
                rows.clear();
                self.misfits.remove(&name);
                true
            }
            "c" | "r" => insert(rows, &line["after"], &possible_keys(manifest, line)),
            "u" => update(rows, line, &possible_keys(manifest, line)),
            "d" => delete(rows, &line["before"]),
            other => panic!("{other:?} is no operation"),
        };
        if !fits {
            self.misfits.entry(name).or_insert_with(|| line.to_string());
        }
    }

    /// A sentence for each table that differs, which starts with the table's name.
    pub(super) fn differences(&self, expected: &Tables, skipped: &[String]) -> Vec<String> {
        let names: BTreeSet<_> = self.tables.keys().chain(expected.keys()).collect();
        let difference = |name: &String| {
            let [copied, real] = [&self.tables, expected].map(|tables| tables.get(name));
            let (extra, missing) = (surplus(copied, real), surplus(real, copied));
            if !extra.is_empty() || !missing.is_empty() {
                let (extra, missing) = (extra.join(" "), missing.join(" "));
                return Some(format!(
                    "{name}: only the copy has [{extra:.500}], only the table [{missing:.500}]"
                ));
            }
            self.misfits.get(name).map(|line| format!("{name}: this did not fit: {line:.500}"))
        };
        names.into_iter().filter(|name| !skipped.contains(name)).filter_map(difference).collect()
    }
}

/// A line does not name its layout, so these are the keys of all the layouts that have its columns.
fn possible_keys<'a>(manifest: &'a Value, line: &Value) -> Vec<Vec<&'a str>> {
    let table = name_of(&line["source"]);
    let key_of = |layout: &'a Value| {
        let columns = layout["columns"].as_array().unwrap();
        let has = |name: &String| columns.iter().any(|column| column["name"] == *name);
        let key = columns.iter().filter(|column| column["key"] == true);
        (name_of(layout) == table && line["after"].as_object().unwrap().keys().all(has))
            .then(|| key.map(|column| column["name"].as_str().unwrap()).collect())
    };
    let keys: Vec<_> = manifest["layouts"].as_array().unwrap().iter().filter_map(key_of).collect();
    assert!(!keys.is_empty(), "the manifest has no layout for {line}");
    keys
}

fn insert(rows: &mut Vec<Row>, new: &Value, keys: &[Vec<&str>]) -> bool {
    let is_taken = |key: &Vec<&str>| !key.is_empty() && rows.iter().any(|row| agree(row, new, key));
    let fits = !keys.iter().all(is_taken);
    rows.push(without_nulls(new));
    fits
}

fn update(rows: &mut [Row], line: &Value, keys: &[Vec<&str>]) -> bool {
    let new = &line["after"];
    let only_match = |key: &Vec<&str>| {
        let mut found = (0..rows.len()).filter(|&index| agree(&rows[index], new, key));
        found.next().filter(|_| !key.is_empty() && found.next().is_none())
    };
    let likeness =
        |&index: &usize| rows[index].iter().filter(|(name, old)| new[name] == **old).count();
    let Some(index) = keys.iter().filter_map(only_match).max_by_key(likeness) else {
        return false;
    };
    let unchanged = strings(&line["unchanged"]);
    rows[index].retain(|name, _| unchanged.contains(name));
    rows[index].extend(without_nulls(new));
    true
}

/// `old` is the key, or the whole row.
fn delete(rows: &mut Vec<Row>, old: &Value) -> bool {
    let columns: Vec<_> = old.as_object().unwrap().keys().map(String::as_str).collect();
    let index = rows.iter().position(|row| agree(row, old, &columns));
    index.map(|index| rows.swap_remove(index)).is_some()
}

fn agree(row: &Row, other: &Value, columns: &[&str]) -> bool {
    columns.iter().all(|&name| *row.get(name).unwrap_or(&Value::Null) == other[name])
}

fn without_nulls(row: &Value) -> Row {
    let mut row = row.as_object().unwrap().clone();
    row.retain(|_, value| !value.is_null());
    row
}

/// The rows of `these` that are left when each of `those` has cancelled one, with long values cut.
fn surplus(these: Option<&Vec<Row>>, those: Option<&Vec<Row>>) -> Vec<String> {
    let mut left: Vec<_> = these.into_iter().flatten().collect();
    for row in those.into_iter().flatten() {
        if let Some(index) = left.iter().position(|other| *other == row) {
            left.swap_remove(index);
        }
    }
    let show = |row: &Row| {
        let values = row.iter().map(|(name, value)| format!("{name}={:.40}", value.to_string()));
        format!("({})", values.collect::<Vec<_>>().join(", "))
    };
    left.into_iter().map(show).collect()
}

/// The strings of a list that may be absent.
pub(crate) fn strings(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().map(|item| item.as_str().unwrap().to_owned()).collect()
}
