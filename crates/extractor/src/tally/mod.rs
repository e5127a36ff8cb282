//! Control totals: what a manifest says of each table's rows in its batch, and in its period.
//!
//! Every row of an operation is in exactly one of a [`Sum`]'s `values`, `nulls` and `left_out`. So a
//! sum always says whether it is all there is.

mod amount;
mod counter;
mod money;
mod patterns;
mod running;
mod stretch;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tjnl_model::printable;

pub use amount::Amount;
pub(crate) use counter::{Counter, Tally};
pub use money::{is_money, money_as_decimal};
pub use patterns::KnownTables;
pub(crate) use patterns::Patterns;
pub(crate) use running::{Counted, CountedPeriod, Running};
pub(crate) use stretch::Stretch;

/// How many records there are of each operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// New rows.
    pub inserts: u64,
    /// Changed rows.
    pub updates: u64,
    /// Rows that are gone.
    pub deletes: u64,
    /// Times that a table was emptied, as it also is before a snapshot.
    pub truncates: u64,
    /// Rows of snapshots.
    pub snapshot_rows: u64,
}

/// One table's records, under all its layouts and from all systems.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TableTotals {
    /// Its schema, where the source has schemas.
    pub schema: Option<String>,
    /// Its name.
    pub table: String,
    /// Its records.
    #[serde(flatten)]
    pub counts: Counts,
    /// The `seq` of the first.
    pub first_seq: u64,
    /// The `seq` of the last.
    pub last_seq: u64,
    /// The columns that were summed, by name.
    pub sums: BTreeMap<String, ColumnSums>,
}

/// One column's sums.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ColumnSums {
    /// Of the inserted rows.
    pub inserts: Sum,
    /// Of the new values of updates.
    pub updates: Sum,
    /// Of their old values, which only a queue of before-after updates has.
    pub updates_before: Sum,
    /// Of the deleted rows.
    pub deletes: Sum,
    /// Of the rows of snapshots.
    pub snapshot_rows: Sum,
}

/// One column's values in the rows of one operation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sum {
    /// The exact sum of the numbers.
    pub sum: Amount,
    /// How many numbers those are.
    pub values: u64,
    /// How many values are NULL.
    pub nulls: u64,
    /// How many rows have neither a number nor NULL to give.
    pub left_out: u64,
    /// Why they have not.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reasons: BTreeMap<Reason, u64>,
}

/// Why a row is left out of a sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The record does not hold the value, as a delete that has only the key does not.
    NotSupplied,
    /// An update left the value as it was, and the source did not repeat it.
    Unchanged,
    /// It is NaN or an infinity.
    NotFinite,
    /// It is of another kind, or text that is no number.
    NotANumber,
    /// It is past [`Amount::MAX_VALUE_BYTES`] or [`Amount::MAX_EXPONENT`].
    TooLong,
    /// Its fixed item holds only part of it, or nothing.
    Damaged,
    /// The table had no such column then, or the column was not being summed.
    NotCovered,
}

/// The batches since the last checkpoint of one name, up to the batch that ends at the next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PeriodTotals {
    /// The first batch.
    pub first_batch: u64,
    /// The last, which is the checkpoint's.
    pub last_batch: u64,
    /// Whether all the batches were counted under the same patterns, and every summed table is listed.
    pub complete: bool,
    /// The first batch that the members below cover. Those before it were delivered uncounted.
    pub counted_from_batch: u64,
    /// The first batch of the period from which on the patterns were those of the last.
    pub totals_from_batch: u64,
    /// The `seq` of the first record that was counted. The others follow without a hole.
    pub first_seq: u64,
    /// How many were counted.
    pub records: u64,
    /// Those of all tables, listed or not.
    #[serde(flatten)]
    pub counts: Counts,
    /// Which tables are listed.
    pub tables_listed: Listing,
    /// Their totals, by schema and name.
    pub tables: Vec<TableTotals>,
}

/// Which tables a period lists. A queue keeps running totals for only so many.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Listing {
    /// No table.
    None,
    /// Each table, over the batches in which it has sums.
    Summed,
    /// Every table that has records.
    All,
}

impl Counts {
    /// Those of all operations.
    pub fn records(&self) -> u64 {
        self.to_array().into_iter().fold(0, u64::saturating_add)
    }

    fn add(&mut self, other: &Self) {
        let (own, other) = (self.to_array(), other.to_array());
        *self = Self::from_array(std::array::from_fn(|at| own[at].saturating_add(other[at])));
    }

    fn to_array(self) -> [u64; 5] {
        [self.inserts, self.updates, self.deletes, self.truncates, self.snapshot_rows]
    }

    fn from_array([inserts, updates, deletes, truncates, snapshot_rows]: [u64; 5]) -> Self {
        Self { inserts, updates, deletes, truncates, snapshot_rows }
    }

    /// How many rows each of [`ColumnSums::named`] is over.
    fn of_each_sum(&self) -> [u64; 5] {
        [self.inserts, self.updates, self.updates, self.deletes, self.snapshot_rows]
    }
}

impl TableTotals {
    /// `schema.table` for people, with control characters escaped.
    pub fn name(&self) -> String {
        let schema = self.schema.as_ref().map(|schema| format!("{schema}."));
        printable(&(schema.unwrap_or_default() + &self.table))
    }

    /// Whether each sum accounts for just the rows of its operation.
    pub(crate) fn adds_up(&self) -> bool {
        let adds_up = |sums: &ColumnSums| {
            sums.named().map(|(_, sum)| sum.rows()) == self.counts.of_each_sum()
        };
        self.sums.values().all(adds_up)
    }

    /// Adds other records of the same table.
    fn add(&mut self, other: &Self) {
        self.counts.add(&other.counts);
        self.first_seq = self.first_seq.min(other.first_seq);
        self.last_seq = self.last_seq.max(other.last_seq);
        for (column, sums) in &other.sums {
            let own = self.sums.entry(column.clone()).or_default().each_mut();
            own.into_iter().zip(sums.named()).for_each(|(own, (_, other))| own.add(other));
        }
        // Either side may have rows for which a column of the other was not summed.
        for sums in self.sums.values_mut() {
            for (sum, rows) in sums.each_mut().into_iter().zip(self.counts.of_each_sum()) {
                sum.leave_out(Reason::NotCovered, rows.saturating_sub(sum.rows()));
            }
        }
    }
}

impl ColumnSums {
    /// Each sum, with its name in a manifest.
    pub fn named(&self) -> [(&'static str, &Sum); 5] {
        [
            ("inserts", &self.inserts),
            ("updates", &self.updates),
            ("updates_before", &self.updates_before),
            ("deletes", &self.deletes),
            ("snapshot_rows", &self.snapshot_rows),
        ]
    }

    fn each_mut(&mut self) -> [&mut Sum; 5] {
        let Self { inserts, updates, updates_before, deletes, snapshot_rows } = self;
        [inserts, updates, updates_before, deletes, snapshot_rows]
    }
}

impl Sum {
    /// How many rows it is over.
    pub fn rows(&self) -> u64 {
        self.values.saturating_add(self.nulls).saturating_add(self.left_out)
    }

    fn add(&mut self, other: &Self) {
        if other.values > 0 {
            self.sum.add(&other.sum);
        }
        self.values = self.values.saturating_add(other.values);
        self.nulls = self.nulls.saturating_add(other.nulls);
        other.reasons.iter().for_each(|(&reason, &rows)| self.leave_out(reason, rows));
    }

    fn leave_out(&mut self, reason: Reason, rows: u64) {
        if rows > 0 {
            self.left_out = self.left_out.saturating_add(rows);
            let so_far = self.reasons.entry(reason).or_default();
            *so_far = so_far.saturating_add(rows);
        }
    }
}

/// Totals by schema and name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Tables(BTreeMap<(Option<String>, String), TableTotals>);

impl Tables {
    fn add(&mut self, table: &TableTotals) {
        let entry = self.0.entry((table.schema.clone(), table.table.clone()));
        entry.and_modify(|own| own.add(table)).or_insert_with(|| table.clone());
    }

    fn into_vec(self) -> Vec<TableTotals> {
        self.0.into_values().collect()
    }
}
