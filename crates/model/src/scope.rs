//! Which tables, columns and checkpoints are wanted.
//!
//! In a pattern `*` stands for any run of characters, and the case of ASCII letters does not count.
//! A table pattern is tried against `name` and, if it has a dot, against `schema.name`. A column
//! pattern is tried against `column` and, if it has a dot, against `name.column` and
//! `schema.name.column`. A pattern in double quotes is literal and its case counts.

use std::fmt;

use crate::rules::Rules;
use crate::{Checkpoint, Fault, FaultKind, OnTableChange, Response, Table};

/// One capture definition: what a queue that names it receives.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Definition {
    /// Patterns of the tables to capture.
    pub tables: Vec<String>,
    /// Patterns of the columns to leave out.
    pub exclude_columns: Vec<String>,
    /// Checkpoint names, each of which may end in `*`. Their case counts.
    pub checkpoints: Vec<String>,
    /// Whether a queue wants the whole old row of every update, as `delete-insert` does.
    pub old_rows: bool,
    /// What it wants when a table changes without row events.
    pub on_table_change: OnTableChange,
    /// Its column lists, masks and row filters.
    pub rules: Rules,
}

/// Sources store this text to notice a changed scope, so it is as it always was where there are no rules.
impl fmt::Debug for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tables, exclude_columns, checkpoints, old_rows, on_table_change, rules } = self;
        let mut fields = f.debug_struct("Definition");
        fields.field("tables", tables).field("exclude_columns", exclude_columns);
        fields.field("checkpoints", checkpoints).field("old_rows", old_rows);
        fields.field("on_table_change", on_table_change);
        if !rules.is_empty() {
            fields.field("rules", rules);
        }
        fields.finish()
    }
}

impl Definition {
    /// A definition of these tables, with no checkpoints.
    pub fn new<S: Into<String>>(tables: impl IntoIterator<Item = S>) -> Self {
        Self { tables: strings(tables), ..Self::default() }
    }

    /// Every table and every checkpoint.
    pub fn everything() -> Self {
        Self::new(["*"]).checkpoints(["*"])
    }

    /// Sets the columns to leave out.
    #[must_use]
    pub fn exclude_columns<S: Into<String>>(self, patterns: impl IntoIterator<Item = S>) -> Self {
        Self { exclude_columns: strings(patterns), ..self }
    }

    /// Sets the checkpoints to pass on.
    #[must_use]
    pub fn checkpoints<S: Into<String>>(self, names: impl IntoIterator<Item = S>) -> Self {
        Self { checkpoints: strings(names), ..self }
    }

    /// Sets whether whole old rows are wanted.
    #[must_use]
    pub fn old_rows(self, old_rows: bool) -> Self {
        Self { old_rows, ..self }
    }

    /// Sets what it wants when a table changes without row events.
    #[must_use]
    pub fn on_table_change(self, on_table_change: OnTableChange) -> Self {
        Self { on_table_change, ..self }
    }

    /// Sets the column lists, masks and row filters.
    #[must_use]
    pub fn rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// Whether it takes this table.
    pub fn has_table(&self, schema: Option<&str>, name: &str) -> bool {
        self.tables.iter().any(|pattern| table_matches(pattern, schema, name))
    }

    /// Whether it takes this table, and this column of it.
    pub fn has_column(&self, schema: Option<&str>, table: &str, column: &str) -> bool {
        let excludes = |pattern: &String| column_matches(pattern, schema, table, column);
        self.has_table(schema, table)
            && !self.exclude_columns.iter().any(excludes)
            && self.rules.lists_for(schema, table).all(|list| list.has(column))
    }

    /// Whether a source must deliver this column for it: it takes the column, or filters by it.
    pub fn reads_column(&self, schema: Option<&str>, table: &str, column: &str) -> bool {
        self.has_column(schema, table, column)
            || self.rules.filters_on((schema, table, column)) && self.has_table(schema, table)
    }

    /// Whether it passes this checkpoint on.
    pub fn has_checkpoint(&self, checkpoint: &Checkpoint) -> bool {
        self.checkpoints.iter().any(|listed| match listed.strip_suffix('*') {
            Some(prefix) => checkpoint.name().starts_with(prefix),
            None => checkpoint.name() == listed,
        })
    }
}

/// What a system captures: whatever any of its definitions takes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    definitions: Vec<Definition>,
}

/// The part of a table that a [`Scope`] takes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Projection {
    /// The table with only the wanted columns.
    pub table: Table,
    /// For each column of the whole table, whether it is wanted. `None` if all are.
    pub keep: Option<Vec<bool>>,
}

impl Projection {
    /// Whether the column at this index of the whole table is wanted.
    pub fn keeps(&self, index: usize) -> bool {
        self.keep.as_ref().is_none_or(|keep| keep.get(index) != Some(&false))
    }

    /// Of one item for each column of the whole table, those of the wanted columns.
    pub fn select<T>(&self, row: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        row.into_iter().enumerate().filter(|(index, _)| self.keeps(*index)).map(|(_, item)| item)
    }
}

impl Scope {
    /// The union of these definitions.
    pub fn new(definitions: impl IntoIterator<Item = Definition>) -> Self {
        Self { definitions: definitions.into_iter().collect() }
    }

    /// Every table.
    pub fn everything() -> Self {
        Self::new([Definition::everything()])
    }

    /// The definitions that it unites.
    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.definitions.iter()
    }

    /// The table patterns of all definitions.
    pub fn table_patterns(&self) -> impl Iterator<Item = &str> {
        self.definitions.iter().flat_map(|d| &d.tables).map(String::as_str)
    }

    /// Whether this table is captured.
    pub fn has_table(&self, schema: Option<&str>, name: &str) -> bool {
        self.definitions.iter().any(|d| d.has_table(schema, name))
    }

    /// Whether a pattern with no wildcard asks for this table. A source refuses such a table if it
    /// cannot capture it, where it would pass over another with a note.
    pub fn names_table(&self, schema: Option<&str>, name: &str) -> bool {
        self.table_patterns().any(|p| is_literal(p) && table_matches(p, schema, name))
    }

    /// Whether some definition has a column list, a mask or a row filter.
    pub fn has_rules(&self) -> bool {
        self.definitions.iter().any(|d| !d.rules.is_empty())
    }

    /// Whether this column is captured, if only to be masked or to filter by.
    pub fn has_column(&self, schema: Option<&str>, table: &str, column: &str) -> bool {
        self.definitions.iter().any(|d| d.reads_column(schema, table, column))
    }

    /// Whether some queue wants the whole old row of this table's updates. A filter does, to tell
    /// which rows cross it.
    pub fn wants_old_rows(&self, schema: Option<&str>, name: &str) -> bool {
        let wants =
            |d: &Definition| d.old_rows || d.rules.conditions_for(schema, name).next().is_some();
        self.definitions.iter().any(|d| wants(d) && d.has_table(schema, name))
    }

    /// What to do about a change to this table: the most that any definition which takes it wants.
    /// `is_accepted` says that the operator has accepted the change.
    pub fn response(&self, schema: Option<&str>, name: &str, is_accepted: bool) -> Response {
        let definitions = self.definitions.iter().filter(|d| d.has_table(schema, name));
        let responses = definitions.map(|d| d.on_table_change.response(is_accepted));
        responses.max().unwrap_or(Response::Report)
    }

    /// Whether every definition that takes this table wants it sent anew after a change.
    pub fn resends_to_all(&self, schema: Option<&str>, name: &str) -> bool {
        let mut definitions = self.definitions.iter().filter(|d| d.has_table(schema, name));
        definitions.all(|d| d.on_table_change == OnTableChange::Resend)
    }

    /// Whether a change to some table would hold capture.
    pub fn may_hold(&self) -> bool {
        self.definitions.iter().any(|d| d.on_table_change == OnTableChange::Stop)
    }

    /// The patterns of the tables for which some queue wants whole old rows.
    pub fn old_row_patterns(&self) -> impl Iterator<Item = &str> {
        let whole = self.definitions.iter().filter(|d| d.old_rows).flat_map(|d| &d.tables);
        let filtered = self.definitions.iter().flat_map(|d| &d.rules.rows).map(|it| &it.table);
        whole.chain(filtered).map(String::as_str)
    }

    /// What is captured of `table`, if anything. Fails if a key column is excluded.
    pub fn project(&self, table: &Table) -> Result<Option<Projection>, Fault> {
        self.project_without(table, &[])
    }

    /// As [`project`](Self::project), and without the `hidden` columns, whose exclusions have followed
    /// them to these names.
    pub fn project_without(
        &self,
        table: &Table,
        hidden: &[String],
    ) -> Result<Option<Projection>, Fault> {
        let (schema, name) = (table.schema(), table.name());
        if !self.has_table(schema, name) {
            return Ok(None);
        }
        let columns = table.columns();
        let is_kept =
            |column: &String| self.has_column(schema, name, column) && !hidden.contains(column);
        let keep: Vec<_> = columns.iter().map(|column| is_kept(&column.name)).collect();
        if !keep.contains(&false) {
            return Ok(Some(Projection { table: table.clone(), keep: None }));
        }
        if let Some((column, _)) = columns.iter().zip(&keep).find(|(c, kept)| c.key && !**kept) {
            let message = self.key_left_out(schema, name, &column.name);
            return Err(Fault::new(FaultKind::Config, message));
        }
        let kept = columns.iter().zip(&keep).filter(|(_, kept)| **kept).map(|(c, _)| c.clone());
        Ok(Some(Projection { table: Table::new(schema, name, kept.collect())?, keep: Some(keep) }))
    }

    /// Says that a column of a table's key is not taken, by which rule, and what to do.
    pub fn key_left_out(&self, schema: Option<&str>, table: &str, column: &str) -> String {
        let takers = self.definitions.iter().filter(|d| d.has_table(schema, table));
        let list = takers.flat_map(|d| d.rules.lists_for(schema, table)).find(|it| !it.has(column));
        let table = crate::printable(&schema.map_or(table.to_owned(), |s| format!("{s}.{table}")));
        let why = format!(
            "{column:?}, which is part of the key of {table}, so its rows could not be told apart"
        );
        match list {
            Some(list) => list.origin.says(format_args!(
                "`columns` leaves out {why}; list it, and mask it with \"hash\" if it must be hidden"
            )),
            None => {
                format!("exclude_columns matches {why}; narrow the pattern, or leave the table out")
            }
        }
    }
}

/// Whether a table pattern matches this table.
pub fn table_matches(pattern: &str, schema: Option<&str>, name: &str) -> bool {
    // Without the dot, `p*` would take every table of the schema `public`.
    let in_schema =
        |schema| pattern.contains('.') && name_matches(pattern, &format!("{schema}.{name}"));
    name_matches(pattern, name) || schema.is_some_and(in_schema)
}

/// The table patterns that match none of these tables, each of which is a schema and a name.
pub fn unmatched<'p, 't>(
    patterns: impl IntoIterator<Item = &'p str>,
    tables: impl Iterator<Item = (Option<&'t str>, &'t str)> + Clone,
) -> impl Iterator<Item = &'p str> {
    let is_unmatched = move |pattern: &&str| {
        !tables.clone().any(|(schema, name)| table_matches(pattern, schema, name))
    };
    patterns.into_iter().filter(is_unmatched)
}

/// Whether a pattern has no wildcard, and so names a table that ought to exist.
pub fn is_literal(pattern: &str) -> bool {
    unquote(pattern).is_some() || !pattern.contains('*')
}

/// Whether a column pattern matches this column.
pub fn column_matches(pattern: &str, schema: Option<&str>, table: &str, column: &str) -> bool {
    // Without the dot, `tmp*` would exclude every column of a table named `tmp_orders`.
    name_matches(pattern, column)
        || pattern.contains('.') && table_matches(pattern, schema, &format!("{table}.{column}"))
}

pub(crate) fn unquote(pattern: &str) -> Option<&str> {
    pattern.strip_prefix('"')?.strip_suffix('"')
}

pub(crate) fn name_matches(pattern: &str, text: &str) -> bool {
    if let Some(literal) = unquote(pattern) {
        return literal == text;
    }
    let (pattern, text) = (pattern.to_ascii_lowercase(), text.to_ascii_lowercase());
    let mut parts = pattern.split('*');
    let Some(rest) = parts.next().and_then(|first| text.strip_prefix(first)) else {
        return false;
    };
    let Some(last) = parts.next_back() else {
        return rest.is_empty();
    };
    parts
        .try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))
        .is_some_and(|rest| rest.ends_with(last))
}

fn strings<S: Into<String>>(items: impl IntoIterator<Item = S>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}
