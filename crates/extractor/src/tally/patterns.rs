//! Which columns are summed, and what becomes of a pattern that finds none.

use std::collections::BTreeSet;

use tjnl_model::scope::{column_matches, is_literal, table_matches};
use tjnl_model::{Column, ColumnType, Fault, FaultKind, Table, TableId};

/// The tables that a queue has had records of, or is known to get them of, in all their forms.
#[derive(Clone, Debug, Default)]
pub struct KnownTables {
    /// The tables.
    pub tables: Vec<Table>,
    /// Whether the source has no others. A feed, or another system, may name more at any time.
    pub are_all: bool,
}

type Lookup = Box<dyn Fn() -> Result<KnownTables, Fault> + Send>;

/// The patterns in force, and what is known of them.
pub(crate) struct Patterns {
    /// Sorted, and each once.
    all: Vec<String>,
    /// Those that no column is known to match.
    idle: BTreeSet<String>,
    /// The tables that have been tried, by id. `None` until the known ones have been looked up.
    tried: Option<BTreeSet<TableId>>,
    /// The unmatched patterns that have been warned of.
    reported: BTreeSet<String>,
    lookup: Lookup,
}

impl Default for Patterns {
    fn default() -> Self {
        let (all, idle, tried, reported) = Default::default();
        Self { all, idle, tried, reported, lookup: Box::new(|| Ok(KnownTables::default())) }
    }
}

impl Patterns {
    pub(crate) fn replace(&mut self, patterns: impl IntoIterator<Item = String>) {
        self.idle = patterns.into_iter().collect();
        (self.all, self.tried) = (self.idle.iter().cloned().collect(), None);
    }

    pub(crate) fn set_lookup(&mut self, lookup: Lookup) {
        (self.lookup, self.tried) = (lookup, None);
    }

    pub(crate) fn all(&self) -> &[String] {
        &self.all
    }

    /// Fails on a pattern that is certainly wrong. The known tables are looked up at first, and again
    /// only if a pattern is still idle and `tables`, which are those of a batch, show something new.
    pub(crate) fn check(&mut self, tables: &[&Table]) -> Result<(), Fault> {
        let is_tried = |tried: &BTreeSet<_>| tables.iter().all(|table| tried.contains(&table.id()));
        if self.idle.is_empty() || self.tried.as_ref().is_some_and(is_tried) {
            return Ok(());
        }
        let KnownTables { tables: mut known, are_all } = (self.lookup)()?;
        let are_all = are_all && !known.is_empty();
        known.extend(tables.iter().map(|&table| table.clone()));
        for pattern in self.idle.clone() {
            let mut matches = known.iter().flat_map(|table| {
                matching(&pattern, table).map(move |(_, column)| (table, column))
            });
            // One whose type has changed is refused only in a batch that has it so.
            match matches.clone().any(|(_, column)| can_be_summed(column)) {
                true => _ = self.idle.remove(&pattern),
                false => {
                    matches.try_for_each(|(table, it)| Err(unsummable(&pattern, table, it)))?
                }
            }
        }
        let is_wrong = |pattern: &&String| {
            is_literal(pattern) && (are_all || known.iter().any(|table| names(pattern, table)))
        };
        if let Some(pattern) = self.idle.iter().find(is_wrong) {
            let problem = format!(
                "{pattern:?} in totals matches no column; correct it or take it out. For a column \
                 that is yet to come, put a * in it. Nothing was consumed"
            );
            return Err(Fault::new(FaultKind::Config, problem));
        }
        self.tried = Some(known.iter().map(Table::id).collect());
        Ok(())
    }

    /// The patterns that have never matched, and those that name one of a batch's tables and match
    /// nothing in the batch, as after their column was renamed. It warns of each once.
    pub(crate) fn unmatched(&mut self, tables: &[&Table]) -> Vec<String> {
        let has_lost_column = |pattern: &str| {
            is_literal(pattern)
                && tables.iter().any(|table| names(pattern, table))
                && !tables.iter().any(|table| matching(pattern, table).next().is_some())
        };
        let is_unmatched = |it: &&String| self.idle.contains(*it) || has_lost_column(it);
        let unmatched: Vec<_> = self.all.iter().filter(is_unmatched).cloned().collect();
        for pattern in unmatched.iter().filter(|it| self.reported.insert((*it).clone())) {
            tracing::warn!(
                "{pattern:?} in totals matches no column now, so nothing is summed for it"
            );
        }
        unmatched
    }
}

/// The indexes of the columns that any pattern matches. Fails if one cannot hold a number.
pub(super) fn summed_columns(patterns: &[String], table: &Table) -> Result<BTreeSet<usize>, Fault> {
    let mut indexes = BTreeSet::new();
    for pattern in patterns {
        for (index, column) in matching(pattern, table) {
            if !can_be_summed(column) {
                return Err(unsummable(pattern, table, column));
            }
            indexes.insert(index);
        }
    }
    Ok(indexes)
}

fn matching<'a>(
    pattern: &'a str,
    table: &'a Table,
) -> impl Iterator<Item = (usize, &'a Column)> + Clone {
    let matches = move |(_, column): &(usize, &Column)| {
        column_matches(pattern, table.schema(), table.name(), &column.name)
    };
    table.columns().iter().enumerate().filter(matches)
}

/// Whether what a pattern has before its column is this table.
fn names(pattern: &str, table: &Table) -> bool {
    pattern.rsplit_once('.').is_some_and(|(start, _)| {
        let closing_quote = if start.starts_with('"') { "\"" } else { "" };
        table_matches(&format!("{start}{closing_quote}"), table.schema(), table.name())
    })
}

/// Text can, since SQLite has no other way to keep a decimal exact, and `money` travels as text.
fn can_be_summed(column: &Column) -> bool {
    use ColumnType::*;
    let is_number = |it| matches!(it, SmallInt | Integer | BigInt | Real | Double | Decimal(..));
    let is_text = |it| matches!(it, Text | Char(_) | VarChar(_) | NChar(_) | NVarChar(_));
    let it = column.column_type;
    is_number(it) || is_text(it) || matches!(it, Numeric | Any)
}

fn unsummable(pattern: &str, table: &Table, column: &Column) -> Fault {
    let problem = format!(
        "{pattern:?} in totals matches the column {:?} of {table}, whose type {} cannot be summed; \
         narrow the pattern or take it out. Nothing was consumed",
        column.name, column.column_type
    );
    Fault::new(FaultKind::Config, problem)
}
