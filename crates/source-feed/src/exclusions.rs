//! Holds the feed at a line that may bring an excluded value past `exclude_columns`, because a
//! pattern is misspelt or its column has been renamed. Capture leaves out what the patterns match.
//! Masks, column lists and filters are guarded in the same way.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;

use tjnl_model::scope::{Definition, Scope, table_matches};
use tjnl_model::{ColumnName, Guard, Table, Treatment};

use crate::error::{Refusal, excerpt};
use crate::input::{Input, Scan};
use crate::line::{Key, Line, Op, Parser};
use crate::lineage::{Columns, Lineage, Origin};
use crate::position::FeedPosition;
use crate::tables::{Shape, TableName, declared_columns, name_of};

pub(crate) struct Exclusions {
    scope: Scope,
    matched: BTreeSet<String>,
    lineage: Lineage,
    /// The columns that have been excluded, by their name in lower case and then by pattern.
    excluded: HashMap<String, BTreeMap<String, BTreeSet<Origin>>>,
    /// The tables of the latest unbroken run of `table` lines, and the counted line that it follows.
    run: BTreeMap<TableName, Table>,
    run_follows: u64,
    /// The tables of that run that have a column in doubt.
    doubted: BTreeSet<TableName>,
    /// Whether the position may be out of date.
    is_touched: bool,
}

impl Exclusions {
    /// `None` if no definition hides anything.
    pub(crate) fn new(scope: Scope, position: &FeedPosition) -> Option<Self> {
        scope.guards().next()?;
        let mut tables = position.lineage.tables.clone();
        for table in position.tables() {
            let columns =
                table.columns().iter().map(|column| (column.name.clone(), BTreeSet::new()));
            tables.entry(name_of(&table)).or_insert_with(|| columns.collect());
        }
        let mut exclusions = Self {
            scope,
            matched: position.matched.clone(),
            lineage: Lineage::default(),
            excluded: HashMap::new(),
            run: BTreeMap::new(),
            run_follows: 0,
            doubted: BTreeSet::new(),
            is_touched: true,
        };
        for (table, columns) in tables {
            exclusions.keep(table, columns);
        }
        Some(exclusions)
    }

    /// Whether a message must quote no value, since any might be a masked one.
    pub(crate) fn forbids_quoting(&self) -> bool {
        self.scope.has_rules()
    }

    /// Searches a stored input for the columns of patterns that have matched none yet, so that one
    /// which comes late in a file does not hold its first lines.
    pub(crate) fn look_ahead(&mut self, input: &mut Input) -> io::Result<()> {
        let unmatched = unmatched(&self.scope, &self.matched);
        let mut sought: Vec<_> = unmatched.map(|(_, guard)| (guard.pattern(), guard)).collect();
        if sought.is_empty() {
            return Ok(());
        }
        let (mut parser, mut spare) = (Parser::default(), <[String; 3]>::default());
        input.scan(|line, _| {
            let Ok(line) = parser.parse(line) else { return Scan::More };
            let [schema, table, column] = &mut spare;
            let schema = line.get(Key::Schema, schema).filter(|schema| !schema.is_empty());
            let table = line.get(Key::Table, table).unwrap_or_default();
            let mut see = |column: &str| {
                // The pattern's end is the quicker test.
                let is_it = |(pattern, guard): &mut (Cow<'_, str>, Guard<'_>)| {
                    ends_with(pattern, column) && guard.matches((schema, table, column))
                };
                self.matched
                    .extend(sought.extract_if(.., is_it).map(|(_, it)| it.text().into_owned()));
            };
            if line.op == Op::Table {
                declared_columns(&line).iter().flatten().for_each(|column| see(&column.name));
            }
            for (name, _) in line.row.iter().chain(line.old.unwrap_or_default()) {
                see(name.text(line.text, column));
            }
            if sought.is_empty() { Scan::Enough } else { Scan::More }
        })
    }

    /// Takes a `table` line that is in force for rows to come.
    pub(crate) fn declare(&mut self, table: &Table) -> Result<(), Refusal> {
        self.meet(table, true);
        self.check_patterns(table, |pattern| names_table(pattern, table))
    }

    /// Takes any `table` line, which follows this counted line. Columns that are declared together
    /// are not one another.
    pub(crate) fn tell_apart(&mut self, table: &Table, follows: u64) {
        if std::mem::replace(&mut self.run_follows, follows) != follows {
            self.run.clear();
            self.doubted.clear();
        }
        self.run.insert(name_of(table), table.clone());
        self.doubted.insert(name_of(table));
        let is_declared = |table: &TableName, name: &str| {
            self.run.get(table).is_some_and(|it| it.columns().iter().any(|it| it.name == name))
        };
        for table in &self.doubted {
            self.lineage.clear(table, |column, origin| {
                is_declared(&origin.table, &origin.column) && is_declared(table, column)
            });
        }
        self.doubted.retain(|table| self.lineage.doubts(table).next().is_some());
        self.is_touched = true;
    }

    /// Checks a table whose columns are new to this input, before the row of `line` is delivered.
    pub(crate) fn vet(&mut self, shape: &Shape, line: &Line<'_>) -> Result<(), Refusal> {
        let (table, name) = (&shape.table, name_of(&shape.table));
        let added = self.meet(table, shape.declared);
        if !shape.declared {
            self.compare_rows(&name, &added, line);
        }
        self.check_patterns(table, |pattern| {
            let has_namesake =
                table.columns().iter().any(|column| ends_with(pattern, &column.name));
            !pattern.contains('.') || names_table(pattern, table) || has_namesake
        })?;
        let mut doubts = self.lineage.doubts(&name).filter(|(it, _)| shape.index(it, 0).is_some());
        doubts.try_for_each(|(column, origin)| self.check_origin(table, column, origin))
    }

    /// Brings the position up to date, and says whether it changed.
    pub(crate) fn store(&mut self, position: &mut FeedPosition) -> bool {
        let changed = std::mem::take(&mut self.is_touched)
            && (position.matched != self.matched || position.lineage != self.lineage);
        if changed {
            position.matched.clone_from(&self.matched);
            position.lineage.clone_from(&self.lineage);
        }
        changed
    }

    /// Columns that come in one row are not one another. But an update may itself be the rename.
    fn compare_rows(&mut self, table: &TableName, added: &[&str], line: &Line<'_>) {
        let mut spare = String::new();
        let [new, old] = [line.row, line.old.unwrap_or_default()].map(|members| {
            let names = members.iter().map(|(name, _)| name.text(line.text, &mut spare).to_owned());
            names.collect::<HashSet<_>>()
        });
        for column in old.difference(&new) {
            let origin = Origin { table: table.clone(), column: column.clone() };
            if self.is_excluded(&origin) {
                let gained = added.iter().filter(|&&it| new.contains(it) && !old.contains(it));
                gained.for_each(|column| self.lineage.doubt(table, column, origin.clone()));
            }
        }
        self.lineage.clear(table, |column, origin| {
            let has_both = |row: &HashSet<_>| row.contains(column) && row.contains(&origin.column);
            origin.table == *table && (has_both(&new) || has_both(&old))
        });
    }

    fn is_excluded(&self, column: &Origin) -> bool {
        !self.guards_of(column.name()).is_empty()
    }

    /// That a column is listed makes no other suspect: most tables have an `id`.
    fn guards_of(&self, column: ColumnName<'_>) -> BTreeSet<String> {
        let guards = self.scope.guards().filter(|guard| !matches!(guard, Guard::Listed(..)));
        guards
            .filter(|guard| guard.matches(column))
            .map(|guard| guard.text().into_owned())
            .collect()
    }

    /// Gives the table's new columns their origins, and returns them. `is_whole` says that the table
    /// has no other columns than these.
    fn meet<'a>(&mut self, table: &'a Table, is_whole: bool) -> Vec<&'a str> {
        let name = name_of(table);
        let mut before = self.lineage.tables.remove(&name).unwrap_or_default();
        let is_new = |column: &&str| !before.contains_key(*column);
        let all = || table.columns().iter().map(|column| column.name.as_str());
        let added: Vec<_> = all().filter(is_new).collect();
        let mut columns: Columns = match is_whole {
            true => all().filter_map(|column| before.remove_entry(column)).collect(),
            false => before.clone(),
        };
        let mut missing = BTreeSet::new();
        for (column, mut origins) in before {
            missing.append(&mut origins);
            let origin = Origin { table: name.clone(), column };
            if self.is_excluded(&origin) {
                missing.insert(origin);
            }
        }
        for &column in &added {
            let namesakes = self.namesakes((table.schema(), table.name(), column));
            let origins = missing.iter().chain(namesakes).cloned().collect();
            columns.insert(column.to_owned(), origins);
        }
        self.keep(name, columns);
        added
    }

    /// The columns of its name in other tables, where a pattern that misses it excludes them.
    fn namesakes<'a>(
        &'a self,
        (schema, table, column): ColumnName<'a>,
    ) -> impl Iterator<Item = &'a Origin> {
        let by_pattern = self.excluded.get(&column.to_lowercase()).into_iter().flatten();
        let own = self.guards_of((schema, table, column));
        let missed = by_pattern.filter(move |(pattern, _)| !own.contains(*pattern));
        missed.flat_map(|(_, origins)| origins).filter(|origin| self.lineage.has(origin))
    }

    fn keep(&mut self, table: TableName, columns: Columns) {
        for column in columns.keys() {
            let name = (table.0.as_deref(), table.1.as_str(), column.as_str());
            self.matched.extend(self.scope.exclusions_of(name, &[]));
            for pattern in self.guards_of(name) {
                let origin = Origin { table: table.clone(), column: column.clone() };
                let by_pattern = self.excluded.entry(column.to_lowercase()).or_default();
                by_pattern.entry(pattern).or_default().insert(origin);
            }
        }
        self.lineage.tables.insert(table, columns);
        self.is_touched = true;
    }

    /// Holds the feed if a pattern that `may_mean` this table has never matched.
    fn check_patterns(
        &self,
        table: &Table,
        may_mean: impl Fn(&str) -> bool,
    ) -> Result<(), Refusal> {
        let (schema, name) = (table.schema(), table.name());
        let may_be_meant = |(definition, guard): &(&Definition, Guard<'_>)| match *guard {
            _ if !definition.has_table(schema, name) => false,
            // A listed column may be yet to come, so only the table's name is in doubt.
            Guard::Listed(list, _) => {
                let has =
                    |listed: &String| table.columns().iter().any(|it| ends_with(listed, &it.name));
                let is_idle =
                    |it: &String| !self.matched.contains(&*Guard::Listed(list, it).text());
                definition.rules.lists_for(schema, name).next().is_none()
                    && list.names.iter().all(|listed| has(listed) && is_idle(listed))
            }
            _ => may_mean(&guard.pattern()),
        };
        let Some((_, guard)) = unmatched(&self.scope, &self.matched).find(may_be_meant) else {
            return Ok(());
        };
        Err(Refusal::Held(format!(
            "{}, and may be meant for one of {table}. Correct the pattern or take it out. For a column \
             that is yet to come, declare it first in a \"table\" line, or put a * in the pattern",
            guard.matches_nothing()
        )))
    }

    /// Holds the feed if a definition that excludes `origin` would take `column`.
    fn check_origin(&self, table: &Table, column: &str, origin: &Origin) -> Result<(), Refusal> {
        let (schema, name) = (table.schema(), table.name());
        let is_outrun = |pattern: &String| {
            let treatment =
                self.scope.treatment((schema, name, column), std::slice::from_ref(pattern));
            match treatment {
                Treatment::Captured => false,
                Treatment::Excluded => self.scope.has_column(schema, name, column),
                Treatment::Exposed(_) => true,
            }
        };
        let patterns = self.guards_of(origin.name());
        let Some(pattern) = patterns.into_iter().find(is_outrun) else { return Ok(()) };
        let (column, old) = (excerpt(column), excerpt(&origin.column));
        if Guard::is_of_rule(&pattern) {
            return Err(Refusal::Held(format!(
                "column \"{column}\" of {table} may be \"{old}\" of {}, {}. If they are two columns, \
                 declare both, in one \"table\" line or in adjacent ones",
                excerpt(&origin.table.1),
                Guard::explain(&pattern)
            )));
        }
        Err(Refusal::Held(format!(
            "column \"{column}\" of {table} may be \"{old}\" of {}, which {pattern:?} in \
             exclude_columns matches, after a rename. Add a pattern for its new name, or take that \
             one out to let the values through. If they are two columns, declare both, in one \
             \"table\" line or in adjacent ones",
            excerpt(&origin.table.1)
        )))
    }
}

/// The guards without a `*` that have never matched, each with its definition.
fn unmatched<'a>(
    scope: &'a Scope,
    matched: &BTreeSet<String>,
) -> impl Iterator<Item = (&'a Definition, Guard<'a>)> {
    let guards = scope.definitions().flat_map(|it| it.guards().map(move |guard| (it, guard)));
    guards.filter(|(_, guard)| guard.is_literal() && !matched.contains(&*guard.text()))
}

/// A pattern without the double quotes that make it literal.
fn bare(pattern: &str) -> &str {
    pattern.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(pattern)
}

/// Whether what comes before one of the pattern's dots is this table.
fn names_table(pattern: &str, table: &Table) -> bool {
    let pattern = bare(pattern);
    let mut starts = pattern.match_indices('.').map(|(dot, _)| &pattern[..dot]);
    starts.any(|start| table_matches(start, table.schema(), table.name()))
}

/// Whether the pattern is this name, or has it after a dot, in any letter case.
fn ends_with(pattern: &str, name: &str) -> bool {
    let pattern = bare(pattern).as_bytes();
    pattern.len().checked_sub(name.len()).is_some_and(|at| {
        pattern[at..].eq_ignore_ascii_case(name.as_bytes()) && (at == 0 || pattern[at - 1] == b'.')
    })
}
