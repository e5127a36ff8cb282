//! Applies JSON Lines output to tables in memory, refusing whatever a lost or doubled row causes.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// A row by column name. A value that its line's `types` names is `{"type":…,"value":…}`.
pub type Row = BTreeMap<String, Value>;

/// Why a line could not be applied.
#[derive(Debug, thiserror::Error)]
#[error("line {number}: {cause}: {line}")]
pub struct ReplayError {
    number: usize,
    cause: &'static str,
    line: String,
}

/// Tables that follow a queue's JSON Lines.
#[derive(Clone, Debug, Default)]
pub struct Replayer {
    tables: BTreeMap<String, Replica>,
    last_seq: Option<u64>,
}

#[derive(Clone, Debug)]
struct Replica {
    key: Vec<String>,
    /// By the text of the key, or of the whole row where there is none, and then rows may repeat.
    rows: BTreeMap<String, Vec<Row>>,
}

impl Replayer {
    /// Adds an empty table with these key columns, if any. Its name is `schema.table`, or just
    /// `table` to match in any schema.
    #[must_use]
    pub fn table(mut self, name: &str, key: &[&str]) -> Self {
        let key = key.iter().map(|&column| column.to_owned()).collect();
        self.tables.insert(name.to_owned(), Replica { key, rows: BTreeMap::new() });
        self
    }

    /// Adds a row, as a JSON object, that was there before capture began.
    ///
    /// # Panics
    /// If the table is unknown, or has that key already.
    pub fn seed(&mut self, table: &str, row: &Value) {
        let row = typed_row(row, &Value::Null).expect("a row is an object");
        self.tables.get_mut(table).expect("a declared table").insert(row).expect("a new row");
    }

    /// Applies a file. Files must come in order, since `seq` must rise.
    pub fn apply(&mut self, lines: &str) -> Result<(), ReplayError> {
        for (number, line) in (1..).zip(lines.lines()) {
            self.apply_line(line).map_err(|cause| ReplayError {
                number,
                cause,
                line: line.chars().take(500).collect(),
            })?;
        }
        Ok(())
    }

    /// A table's rows, in an order that depends on their content alone.
    ///
    /// # Panics
    /// If the table is unknown.
    pub fn rows(&self, table: &str) -> Vec<Row> {
        self.tables[table].rows.values().flatten().cloned().collect()
    }

    fn apply_line(&mut self, line: &str) -> Result<(), &'static str> {
        let line: Value = serde_json::from_str(line).map_err(|_| "not JSON")?;
        let source = &line["source"];
        let seq = source["seq"].as_u64().ok_or("no seq")?;
        if self.last_seq.replace(seq).is_some_and(|last| last >= seq) {
            return Err("seq does not rise");
        }
        let bare = source["table"].as_str().ok_or("no table")?;
        let qualified = source["schema"].as_str().map(|schema| format!("{schema}.{bare}"));
        let name = qualified.as_deref().filter(|&name| self.tables.contains_key(name));
        let table = self.tables.get_mut(name.unwrap_or(bare)).ok_or("unknown table")?;
        let row = |side: &str| typed_row(&line[side], &line["types"]).ok_or("no row");
        match line["op"].as_str() {
            Some("c" | "r") => table.insert(row("after")?),
            Some("d") => table.remove(&row("before")?).map(drop),
            Some("u") if table.key.is_empty() => Err("update of a table with no key"),
            Some("u") => {
                let after = row("after")?;
                let same_key = |(column, _): &(String, Value)| table.key.contains(column);
                let mut stored =
                    table.remove(&after.clone().into_iter().filter(same_key).collect())?;
                stored.extend(after);
                table.insert(stored)
            }
            Some("t") => {
                table.rows.clear();
                Ok(())
            }
            _ => Err("unknown op"),
        }
    }
}

impl Replica {
    fn identity(&self, row: &Row) -> Result<String, &'static str> {
        if self.key.is_empty() {
            return Ok(json!(row).to_string());
        }
        let key: Option<Vec<_>> = self.key.iter().map(|column| row.get(column)).collect();
        Ok(json!(key.ok_or("a key column is missing")?).to_string())
    }

    fn insert(&mut self, row: Row) -> Result<(), &'static str> {
        let same = self.rows.entry(self.identity(&row)?).or_default();
        if !self.key.is_empty() && !same.is_empty() {
            return Err("insert of a key that exists");
        }
        same.push(row);
        Ok(())
    }

    fn remove(&mut self, old: &Row) -> Result<Row, &'static str> {
        let identity = self.identity(old)?;
        let stored = self.rows.get_mut(&identity).and_then(Vec::pop).ok_or("no such row")?;
        // A column that was added after the row was stored has nothing to differ from.
        let differs = |(column, value)| stored.get(column).is_some_and(|held| held != value);
        if old.iter().any(differs) {
            return Err("the old row differs from the stored one");
        }
        Ok(stored)
    }
}

fn typed_row(row: &Value, types: &Value) -> Option<Row> {
    let cell = |(column, value): (&String, &Value)| match types.get(column) {
        Some(kind) => (column.clone(), json!({"type": kind, "value": value})),
        None => (column.clone(), value.clone()),
    };
    Some(row.as_object()?.iter().map(cell).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replay(key: &[&str], changes: &[(&str, Value)]) -> Result<Value, &'static str> {
        let mut replayer = Replayer::default().table("t", key);
        for (seq, (op, row)) in changes.iter().enumerate() {
            let side = if *op == "d" { "before" } else { "after" };
            let line = json!({"op": op, side: row, "source": {"table": "t", "seq": seq}});
            replayer.apply(&line.to_string()).map_err(|error| error.cause)?;
        }
        Ok(json!(replayer.rows("t")))
    }

    #[test]
    fn an_update_keeps_the_columns_that_it_leaves_out() {
        let changes = [("c", json!({"id": 1, "a": 1, "b": 1})), ("u", json!({"id": 1, "b": null}))];
        assert_eq!(replay(&["id"], &changes), Ok(json!([{"id": 1, "a": 1, "b": null}])));
    }

    #[test]
    fn a_table_without_a_key_counts_equal_rows() {
        let changes = ["c", "t", "r", "c", "c", "d"].map(|op| (op, json!({"a": 1})));
        assert_eq!(replay(&[], &changes), Ok(json!([{"a": 1}, {"a": 1}])));
    }

    #[test]
    fn lost_doubled_and_altered_rows_are_refused() {
        let after_one = |op, row| replay(&["id"], &[("c", json!({"id": 1, "a": 1})), (op, row)]);
        assert_eq!(after_one("c", json!({"id": 1})), Err("insert of a key that exists"));
        assert_eq!(after_one("d", json!({"id": 2})), Err("no such row"));
        assert_eq!(after_one("u", json!({"id": 2})), Err("no such row"));
        let altered = after_one("d", json!({"id": 1, "a": 1.0}));
        assert_eq!(altered, Err("the old row differs from the stored one"));
    }

    #[test]
    fn a_file_applied_twice_is_refused() {
        let mut replayer = Replayer::default().table("t", &[]);
        let file = r#"{"op":"c","after":{"a":1},"source":{"table":"t","seq":1}}"#;
        replayer.apply(file).unwrap();
        assert_eq!(replayer.apply(file).unwrap_err().cause, "seq does not rise");
    }
}
