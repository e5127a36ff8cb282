//! What the rows of a batch come to, beside what its manifest says.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use tjnl_extractor::{Counts, Manifest, Part, Sum, TableTotals};
use tjnl_model::{Operation, count};

use crate::error::{Error, Result};
use crate::forms::{Form, Summed};
use crate::number::{Cell, Total};

/// Which of a row's values are meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    /// The old ones of a delete, and the new ones of any other row.
    Own,
    /// The old ones of an update.
    Before,
}

pub(crate) struct Sheet<'a> {
    manifest: &'a Manifest,
    /// The format has no line for some truncates, and has null for a value that is not known.
    is_abridged: bool,
    tables: Vec<FoundTable>,
    file: Span,
    rows: u64,
    /// Tells whether each `seq` of the batch came once, with no memory of which have.
    fingerprint: u64,
    differences: Vec<String>,
}

#[derive(Default)]
struct FoundTable {
    counts: Counts,
    span: Span,
    /// In the order of the manifest's columns, and of each one's sums.
    sums: Vec<[FoundSum; 5]>,
}

#[derive(Clone, Default)]
struct FoundSum {
    total: Total,
    values: u64,
    nulls: u64,
}

/// Some rows, with their lowest and highest `seq`.
#[derive(Default)]
struct Span {
    rows: u64,
    seqs: Option<(u64, u64)>,
}

impl<'a> Sheet<'a> {
    pub(crate) fn new(manifest: &'a Manifest, is_abridged: bool) -> Self {
        let blank = |table: &TableTotals| FoundTable {
            sums: vec![Default::default(); table.sums.len()],
            ..FoundTable::default()
        };
        let tables = manifest.tables.iter().flatten().map(blank).collect();
        let (file, rows, fingerprint, differences) = Default::default();
        Self { manifest, is_abridged, tables, file, rows, fingerprint, differences }
    }

    /// Enters a row. `cell` is asked for the values that are summed.
    pub(crate) fn add(
        &mut self,
        form: Option<&Form>,
        (operation, seq): (Operation, u64),
        mut cell: impl FnMut(&Summed, Side) -> Result<Cell>,
    ) -> Result<()> {
        let first_seq = self.manifest.summary.first_seq;
        if seq.checked_sub(first_seq).is_none_or(|place| place >= self.manifest.summary.records) {
            return Err(Error::Malformed("its seq is not one of the batch's"));
        }
        if self.file.seqs.is_some_and(|(_, last)| seq <= last) {
            return Err(Error::Malformed("its seq is not above that of the row before"));
        }
        if let Some(form) = form {
            let FoundTable { counts, span, sums } = &mut self.tables[form.table];
            *match operation {
                Operation::Insert => &mut counts.inserts,
                Operation::Update => &mut counts.updates,
                Operation::Delete => &mut counts.deletes,
                Operation::Snapshot => &mut counts.snapshot_rows,
                Operation::Truncate => &mut counts.truncates,
            } += 1;
            span.add(seq);
            for summed in &form.summed {
                let [inserts, updates, updates_before, deletes, snapshot_rows] =
                    &mut sums[summed.place];
                match operation {
                    Operation::Insert => inserts.add(cell(summed, Side::Own)?),
                    Operation::Update => {
                        let (old, new) =
                            match (cell(summed, Side::Before)?, cell(summed, Side::Own)?) {
                                (old, Cell::Unchanged | Cell::NotSupplied) => (old.clone(), old),
                                (Cell::Unchanged, new) => (new.clone(), new),
                                both => both,
                            };
                        updates_before.add(old);
                        updates.add(new);
                    }
                    Operation::Delete => deletes.add(cell(summed, Side::Own)?),
                    Operation::Snapshot => snapshot_rows.add(cell(summed, Side::Own)?),
                    Operation::Truncate => {}
                }
            }
        }
        self.file.add(seq);
        self.rows += 1;
        self.fingerprint = self.fingerprint.wrapping_add(scatter(seq));
        Ok(())
    }

    pub(crate) fn rows_in_file(&self) -> u64 {
        self.file.rows
    }

    pub(crate) fn end_file(&mut self, part: &Part) {
        let found = std::mem::take(&mut self.file);
        let stated = part.rows.map(|rows| Span { rows, seqs: part.first_seq.zip(part.last_seq) });
        // The one file of an abridged format is judged by its tables.
        if let Some(stated) = stated.filter(|_| !self.is_abridged) {
            self.differences.extend(found.difference(&stated, &format!("{:?}", part.name)));
        }
    }

    /// Each completes "the batch …".
    pub(crate) fn differences(mut self) -> Vec<String> {
        let mut omitted = 0u64;
        for (found, stated) in self.tables.iter_mut().zip(self.manifest.tables.iter().flatten()) {
            if self.is_abridged && found.counts.truncates < stated.counts.truncates {
                omitted = omitted.saturating_add(stated.counts.truncates - found.counts.truncates);
                found.counts.truncates = stated.counts.truncates;
                found.span = Span::of(stated);
            }
            self.differences.extend(found.differences(stated, self.is_abridged));
        }
        let (first, records) = (self.manifest.summary.first_seq, self.manifest.summary.records);
        let expected = || (0..records).map(|at| scatter(first.wrapping_add(at)));
        if self.rows.saturating_add(omitted) != records {
            let rows = count(self.rows, "row");
            self.differences.push(format!("has {rows}, and its manifest says {records}"));
        } else if omitted == 0 && expected().fold(0, u64::wrapping_add) != self.fingerprint {
            self.differences.push("has one seq in two of its files, and lacks another".to_owned());
        }
        self.differences
    }
}

impl FoundTable {
    fn differences(&self, stated: &TableTotals, is_abridged: bool) -> Vec<String> {
        let (name, mut all) = (stated.name(), Vec::new());
        let (own, other) = (self.counts, stated.counts);
        for (what, found, stated) in [
            ("insert", own.inserts, other.inserts),
            ("update", own.updates, other.updates),
            ("delete", own.deletes, other.deletes),
            ("truncate", own.truncates, other.truncates),
            ("snapshot row", own.snapshot_rows, other.snapshot_rows),
        ] {
            if found != stated {
                all.push(format!(
                    "has {} of {name}, and its manifest says {stated}",
                    count(found, what)
                ));
            }
        }
        if all.is_empty() {
            all.extend(self.span.difference(&Span::of(stated), &name));
        }
        for (found, (column, stated)) in self.sums.iter().zip(&stated.sums) {
            for (found, (which, stated)) in found.iter().zip(stated.named()) {
                let difference = found.difference(stated, is_abridged);
                all.extend(difference.map(|(found, stated)| {
                    format!("has {found} in {column:?} for the {which} of {name}, and its manifest says {stated}")
                }));
            }
        }
        all
    }
}

impl FoundSum {
    fn add(&mut self, cell: Cell) {
        match cell {
            Cell::Null => self.nulls += 1,
            Cell::Number(number) => {
                self.values += 1;
                self.total.add(number);
            }
            Cell::Unchanged | Cell::NotSupplied | Cell::LeftOut => {}
        }
    }

    /// What was found, and what is stated. The rows that are left out follow from the rest.
    fn difference(&self, stated: &Sum, is_abridged: bool) -> Option<(String, String)> {
        if !self.total.is(&stated.sum) {
            Some((format!("a sum of {}", self.total), stated.sum.to_string()))
        } else if self.values != stated.values {
            Some((count(self.values, "number"), stated.values.to_string()))
        } else if self.nulls < stated.nulls || self.nulls > stated.nulls && !is_abridged {
            Some((count(self.nulls, "null"), stated.nulls.to_string()))
        } else {
            None
        }
    }
}

impl Span {
    fn of(table: &TableTotals) -> Self {
        Self { rows: table.counts.records(), seqs: Some((table.first_seq, table.last_seq)) }
    }

    fn add(&mut self, seq: u64) {
        let (first, last) = self.seqs.unwrap_or((seq, seq));
        (self.rows, self.seqs) = (self.rows + 1, Some((first.min(seq), last.max(seq))));
    }

    fn difference(&self, stated: &Self, place: &str) -> Option<String> {
        let words = |span: &Self| {
            let seqs = span.seqs.map(|(first, last)| format!(" from seq {first} to {last}"));
            count(span.rows, "row") + &seqs.unwrap_or_default()
        };
        ((self.rows, self.seqs) != (stated.rows, stated.seqs)).then(|| {
            format!("has {} in {place}, and its manifest says {}", words(self), words(stated))
        })
    }
}

/// Spreads numbers over all 64 bits, so that the sums of two sets of them agree only by rare chance.
fn scatter(seq: u64) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(seq)
}

/// The operation that a format's letter stands for.
pub(crate) fn operation(letter: &str) -> Result<Operation> {
    use Operation::*;
    let found =
        [Insert, Update, Delete, Truncate, Snapshot].into_iter().find(|it| it.letter() == letter);
    found.ok_or(Error::Malformed("it has no operation"))
}
