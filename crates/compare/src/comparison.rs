//! Reads both sides of a table, and has the keys that need it judged.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use tjnl_fs::Fs;
use tjnl_model::view::Visit;
use tjnl_model::{Fault, FaultKind, Operation, Table, Value};

use crate::cells;
use crate::changes::{Changes, Fact, Timing};
use crate::judge::{Judge, Rules, Verdict};
use crate::report::{Difference, Mismatch, TableReport};
use crate::shape::{Mapping, Shape, ShapedRow};
use crate::sorter::Sorter;
use crate::spool::{ListId, Scratch, Spool};
use crate::sums::{KeyHash, Sums};

const SPOOL_BYTES: usize = 1 << 20;
const SORT_BYTES: usize = 8 << 20;

/// Visits every row of a table, in any order. It may be called twice, and gives the same rows then.
pub type Scan<'a> = dyn FnMut(&mut Visit<'_>) -> Result<(), Fault> + 'a;

/// One side of a table.
pub struct Rows<'a> {
    table: &'a Table,
    scan: Option<&'a mut Scan<'a>>,
    own_columns: &'a [String],
}

/// Holds the changes that a copy lacks, and then compares its tables one by one.
pub struct Comparison {
    scratch: Scratch,
    spool: Spool,
    /// By the table's name and then its schema, since a name is looked up for each change.
    changes: BTreeMap<String, Vec<(Option<String>, Changes)>>,
    no_changes: Changes,
    /// The rows of a source that cannot be read twice, as cells.
    kept: Vec<(Table, ListId)>,
}

/// A side as it is read.
struct Side<'a> {
    fact: Fact,
    mapping: Mapping,
    scan: Option<&'a mut Scan<'a>>,
    kept: Option<ListId>,
}

impl<'a> Rows<'a> {
    /// Rows with a value for each column of `table`.
    pub fn new(table: &'a Table, scan: &'a mut Scan<'a>) -> Self {
        Self { table, scan: Some(scan), own_columns: &[] }
    }

    /// For a source, the rows that have been [kept](Comparison::keep_source). Otherwise there are none.
    pub fn unscanned(table: &'a Table) -> Self {
        Self { table, scan: None, own_columns: &[] }
    }

    /// For a copy, names the columns that no change gave it. A change that lacks one does not drop it.
    #[must_use]
    pub fn with_own_columns(self, own_columns: &'a [String]) -> Self {
        Self { own_columns, ..self }
    }
}

impl Comparison {
    /// Its files are made in `dir`, and have no names.
    pub fn new(fs: Arc<dyn Fs>, dir: impl Into<PathBuf>) -> Self {
        let scratch = Scratch { fs, dir: dir.into() };
        let mut spool = Spool::new(scratch.clone(), SPOOL_BYTES);
        let no_changes = Changes::new(&mut spool);
        Self { scratch, spool, changes: BTreeMap::new(), no_changes, kept: Vec::new() }
    }

    /// Reads a table of a source that shows no one moment, and keeps its rows in a file. All that commits
    /// until this ends is [during](Timing::During) the reading.
    pub fn keep_source(&mut self, table: &Table, scan: &mut Scan<'_>) -> Result<(), Fault> {
        let (list, mut row) = (self.spool.new_list(), Vec::new());
        scan(&mut |values| {
            row.clear();
            values.iter().for_each(|value| cells::write(&mut row, value));
            self.spool.push(list, &[&row])
        })?;
        self.kept.push((table.clone(), list));
        Ok(())
    }

    /// Adds the next change that the copy lacks. `values` are the old ones for a delete.
    pub fn add_change(
        &mut self,
        table: &Table,
        operation: Operation,
        values: &[Value<'_>],
        timing: Timing,
    ) -> Result<(), Fault> {
        let namesakes = match self.changes.get_mut(table.name()) {
            Some(namesakes) => namesakes,
            None => self.changes.entry(table.name().to_owned()).or_default(),
        };
        let place = namesakes.iter().position(|(schema, _)| schema.as_deref() == table.schema());
        let place = place.unwrap_or_else(|| {
            namesakes.push((table.schema().map(str::to_owned), Changes::new(&mut self.spool)));
            namesakes.len() - 1
        });
        namesakes[place].1.add(&mut self.spool, (table, operation, values), timing)
    }

    /// The last form of each table that has changes.
    pub fn changed_tables(&self) -> impl Iterator<Item = &Table> {
        self.changes.values().flatten().filter_map(|(_, changes)| changes.forms.last())
    }

    /// Whether a truncate that is on its way makes the rows in this table's copy void.
    pub fn is_sent_anew(&self, table: &Table) -> bool {
        self.changes_of(table).replace_the_copy
    }

    /// Whether the table was truncated or altered during the reading. A difference may then be a passing one.
    pub fn was_reshaped(&self, table: &Table) -> bool {
        self.changes_of(table).reshape(table)
    }

    /// Compares a table, by the source's columns and key. A column that the copy lacks counts as NULL.
    /// The fault is transient if the copy has yet to follow a change of key.
    pub fn compare(&self, source: Rows<'_>, copy: Rows<'_>) -> Result<TableReport, Fault> {
        let (table, shape) = (source.table, Shape::of(source.table));
        let changes = self.changes_of(table);
        if !changes.forms.iter().all(|form| shape.has_key_of(form)) {
            let message = format!(
                "the key of {table} has changed, and changes from before that have yet to be \
                 applied; apply them, and compare again"
            );
            return Err(Fault::new(FaultKind::Transient, message));
        }
        let kept = self.kept.iter().find(|(own, _)| own == table).map(|(_, list)| *list);
        let mut source = Side {
            fact: Fact::SourceRow,
            mapping: shape.mapping(table, &[], &[]),
            scan: source.scan,
            kept,
        };
        let mut copy = Side {
            fact: Fact::CopyRow,
            mapping: shape.mapping(copy.table, &changes.forms, copy.own_columns),
            scan: copy.scan.filter(|_| !changes.replace_the_copy),
            kept: None,
        };
        let (mut sums, mut sorter) = (Sums::new(), Sorter::new(self.scratch.clone(), SORT_BYTES));
        changes.replay(&self.spool, &shape, |fact, row| {
            sums.set_aside(KeyHash::of(row));
            sort(&mut sorter, fact, row)
        })?;
        let mut report = TableReport::new(table.schema(), table.name());
        report.waiting_changes = changes.count;
        let mut sum = |fact, row: &ShapedRow| {
            let key = KeyHash::of(row);
            if sums.is_set_aside(key) {
                return sort(&mut sorter, fact, row);
            }
            sums.add(key, row, fact == Fact::SourceRow);
            Ok(())
        };
        report.source_rows = source.read(&self.spool, &mut sum)?;
        report.copy_rows = copy.read(&self.spool, &mut sum)?;
        let is_truncated = !changes.truncates.is_empty();
        if !sums.are_even() || is_truncated {
            let mut pick = |fact, row: &ShapedRow| {
                let key = KeyHash::of(row);
                let is_picked = sums.is_suspect(key) || is_truncated && !sums.is_set_aside(key);
                if is_picked { sort(&mut sorter, fact, row) } else { Ok(()) }
            };
            source.read(&self.spool, &mut pick)?;
            copy.read(&self.spool, &mut pick)?;
        }
        let rules = Rules {
            has_key: shape.has_key,
            source_moved: kept.is_some(),
            truncates: &changes.truncates,
        };
        judge_all(sorter, &shape, rules, &mut report)?;
        Ok(report)
    }

    fn changes_of(&self, table: &Table) -> &Changes {
        let mut namesakes = self.changes.get(table.name()).into_iter().flatten();
        let found = namesakes.find(|(schema, _)| schema.as_deref() == table.schema());
        found.map_or(&self.no_changes, |(_, changes)| changes)
    }
}

impl Side<'_> {
    /// Gives each row, and counts them.
    fn read(
        &mut self,
        spool: &Spool,
        each: &mut impl FnMut(Fact, &ShapedRow) -> Result<(), Fault>,
    ) -> Result<u64, Fault> {
        let (mut row, mut count) = (ShapedRow::default(), 0);
        if let Some(scan) = &mut self.scan {
            scan(&mut |values| {
                count += 1;
                self.mapping.shape_values(values, &mut row);
                each(self.fact, &row)
            })?;
        } else if let Some(list) = self.kept {
            let mut cursor = spool.cursor(list);
            while cursor.advance()? {
                count += 1;
                self.mapping.shape_cells(cursor.entry(), &mut row);
                each(self.fact, &row)?;
            }
        }
        Ok(count)
    }
}

/// No key's cells are the start of another's, so the facts of a key sort together.
fn sort(sorter: &mut Sorter, fact: Fact, row: &ShapedRow) -> Result<(), Fault> {
    sorter.push(&[row.key(), &fact.to_bytes(), row.others()])
}

fn judge_all(
    sorter: Sorter,
    shape: &Shape,
    mut rules: Rules<'_>,
    report: &mut TableReport,
) -> Result<(), Fault> {
    let (mut key, mut judge) = (Vec::new(), Judge::default());
    sorter.finish(&mut |entry| {
        let (next_key, has_key) = shape.identity(entry);
        if next_key != key {
            record(std::mem::take(&mut judge).verdict(rules), &key, shape, report);
            next_key.clone_into(&mut key);
        }
        rules.has_key = has_key;
        let rest = &entry[key.len()..];
        let (fact, row) = Fact::split_off(rest);
        judge.take(rules, fact, row);
        Ok(())
    })?;
    record(judge.verdict(rules), &key, shape, report);
    Ok(())
}

fn record(verdict: Verdict, key: &[u8], shape: &Shape, report: &mut TableReport) {
    report.source_rows = report.source_rows.saturating_add_signed(verdict.source_growth);
    report.copy_rows = report.copy_rows.saturating_add_signed(verdict.copy_growth);
    report.repeated_rows_in_flux += u64::from(verdict.is_in_flux);
    let Some((mismatch, rows)) = verdict.mismatch else { return };
    match mismatch {
        Mismatch::Missing => report.missing += rows,
        Mismatch::Extra => report.extra += rows,
        Mismatch::Altered => report.altered += rows,
    }
    if report.differences.len() < TableReport::MAX_DIFFERENCES {
        let others = &shape.names[shape.key_columns..];
        report.differences.push(Difference {
            mismatch,
            key: shape.names.iter().cloned().zip(cells::split(key).map(cells::show)).collect(),
            columns: verdict.columns.iter().map(|&index| others[index].clone()).collect(),
        });
    }
}
