//! DuckDB views over a directory of CSV or Parquet batches.
//!
//! Each table gets three. A hidden one joins the files of its forms, and stops a query that it could not
//! answer rightly. The view of its changes gives those rows their names, and the view of its present rows
//! replays them.

mod files;
mod history;
mod rows;
mod syntax;
mod types;

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value};
use tjnl_codec::{CodeSet, Layout};
use tjnl_model::Fault;

use self::history::History;
use self::syntax::{Identifiers, list};
use super::sql::plain_names;
use super::{commented, table_title};
use crate::CsvOptions;
use crate::error::Error;
use crate::flat::{LEADING, TRAILING};

/// What the manifests in a directory say of one queue's batches. Start from the default and set the fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Batches {
    /// The directory as DuckDB finds it: a full path, or a URL.
    pub dir: String,
    /// The queue, as the batches' names spell it.
    pub queue: String,
    /// Its random id.
    pub queue_id: String,
    /// The format of them all, which is also their extension.
    pub format: String,
    /// Its options, as the manifests give them.
    pub format_options: Map<String, Value>,
    /// The same as a dialect, if the format is CSV.
    pub csv: Option<CsvOptions>,
    /// The layouts that have rows there, in the order of their last rows.
    pub layouts: Vec<Layout>,
    /// The schemas and names of the tables that the batches report table changes of.
    pub altered: HashSet<(Option<String>, String)>,
}

/// Statements that make the views `NAME_changes` and `NAME` for each table. Fails on a code set that
/// DuckDB cannot read.
pub fn duckdb_views(batches: &Batches) -> Result<String, Fault> {
    if let Some(csv) = batches.csv.as_ref().filter(|csv| csv.code_set != CodeSet::Utf8) {
        return Err(Error::DuckdbCodeSet(csv.code_set).into());
    }
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for layout in &batches.layouts {
        let table = layout.table();
        let name = (table.schema().map(str::to_owned), table.name().to_owned());
        by_name.entry(name).or_default().push(layout);
    }
    let history = |(name, layouts)| History::new(layouts, batches.altered.contains(&name));
    let histories: Vec<_> = by_name.into_iter().map(history).collect();
    let tables: Vec<_> = histories.iter().map(History::table).collect();

    // The tables' own names are given out first, so that `a_changes` is a table if there is one.
    let mut names = Identifiers::default();
    let plain = plain_names(&tables);
    let own: Vec<_> = plain.iter().map(|name| names.distinct(name)).collect();
    let mut text = String::new();
    for ((history, name), rows) in histories.iter().zip(&plain).zip(own) {
        let changes = names.distinct(&format!("{name}_changes"));
        let files = names.distinct(&format!("_tjnl_{name}"));
        text += &format!(
            "-- {}, from queue {}\nCREATE OR REPLACE VIEW {files} AS\n{};\n\n\
             CREATE OR REPLACE VIEW {changes} AS\n{};\n\nCREATE OR REPLACE VIEW {rows} AS\n{};\n\n",
            table_title(history.table()),
            commented(&batches.queue),
            files::query(batches, history),
            changes_query(history, &files),
            rows::query(history, &files),
        );
    }
    text.pop();
    Ok(text)
}

fn changes_query(history: &History<'_>, files: &str) -> String {
    let ours = |name: &str| format!("\"{name}\" AS \"{}{name}\"", history.prefix);
    let mut selected: Vec<_> = LEADING.iter().map(|(name, _)| ours(name)).collect();
    let mut names = Identifiers::default();
    let own: Vec<_> = history.columns.iter().enumerate().collect();
    selected.extend(own.iter().map(|(n, it)| format!("c{n} AS {}", names.distinct(it.name))));
    for (n, column) in own.iter().filter(|_| history.has_old_rows()) {
        let name = format!("{}old_{}", history.prefix, column.name);
        selected.push(format!("o{n} AS {}", names.distinct(&name)));
    }
    selected.extend(TRAILING.map(ours));
    format!("SELECT {}\nFROM {files}", list(selected))
}
