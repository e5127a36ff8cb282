//! What a stretch of a queue held.

use serde_json::Value;

use super::copy::name_of;

/// Some batches in a row.
#[derive(Default)]
pub(crate) struct Period {
    pub(crate) manifests: Vec<Value>,
    pub(crate) lines: Vec<Value>,
    /// Where the copy was wrong, at a checkpoint or at the end.
    pub(crate) differences: Vec<String>,
}

impl Period {
    /// Asserts that the copy was right wherever it was compared.
    #[track_caller]
    pub(crate) fn is_true(&self) -> &Self {
        let first: Vec<_> = self.differences.iter().take(8).map(String::as_str).collect();
        assert!(first.is_empty(), "{}", first.join("\n"));
        self
    }

    /// The table of each truncate, sorted.
    pub(crate) fn truncated(&self) -> Vec<String> {
        let truncates = self.lines.iter().filter(|line| line["op"] == "t");
        let mut names: Vec<_> = truncates.map(|line| name_of(&line["source"])).collect();
        names.sort();
        names
    }

    /// Each line, as `c t 1`: its operation, its table and any `id`.
    pub(crate) fn outline(&self) -> Vec<String> {
        let outline = |line: &Value| {
            let [op, table] = [&line["op"], &line["source"]["table"]].map(|v| v.as_str().unwrap());
            match &line[if op == "d" { "before" } else { "after" }]["id"] {
                Value::Null => format!("{op} {table}"),
                id => format!("{op} {table} {id}"),
            }
        };
        self.lines.iter().map(outline).collect()
    }

    pub(crate) fn table_changes(&self) -> Vec<&Value> {
        self.manifests.iter().filter_map(|m| m["table_changes"].as_array()).flatten().collect()
    }

    /// The tables with a change whose member `flag` has this value, sorted, once each.
    pub(crate) fn reported(&self, flag: &str, value: bool) -> Vec<String> {
        let changes = self.table_changes().into_iter().filter(|change| change[flag] == value);
        let mut names: Vec<_> = changes.map(name_of).collect();
        names.sort();
        names.dedup();
        names
    }

    /// The manifest of the batch that ends at a checkpoint.
    pub(crate) fn at_checkpoint(&self, id: usize) -> Option<&Value> {
        let id = id.to_string();
        self.manifests.iter().find(|manifest| manifest["checkpoint_id"] == id)
    }

    pub(super) fn append(&mut self, next: Self) {
        self.manifests.extend(next.manifests);
        self.lines.extend(next.lines);
        self.differences.extend(next.differences);
    }
}
