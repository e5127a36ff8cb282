//! The totals of batches that follow each other, and the short form in which a queue stores them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Amount, ColumnSums, Counts, Listing, Reason, Sum, TableTotals, Tables};

/// The totals of batches that follow each other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub(crate) struct Stretch {
    pub(crate) first_batch: u64,
    pub(crate) first_seq: u64,
    pub(crate) counts: Counts,
    pub(crate) listing: Listing,
    /// What batches said of tables without sums. It is kept apart so that it can be given up first.
    plain: Tables,
    summed: Tables,
}

impl Stretch {
    /// One batch.
    pub(crate) fn of(batch: u64, first_seq: u64, tables: &[TableTotals]) -> Self {
        let (counts, plain, summed) = Default::default();
        let listing = Listing::All;
        let mut stretch = Self { first_batch: batch, first_seq, counts, listing, plain, summed };
        for table in tables {
            stretch.counts.add(&table.counts);
            stretch.list(table);
        }
        stretch
    }

    /// Adds the batches that follow.
    pub(crate) fn add(&mut self, later: &Self) {
        self.counts.add(&later.counts);
        later.plain.0.values().chain(later.summed.0.values()).for_each(|table| self.list(table));
        self.list_only(later.listing);
    }

    /// Gives up the tables that such a listing lacks.
    pub(crate) fn list_only(&mut self, listing: Listing) {
        self.listing = self.listing.min(listing);
        if self.listing < Listing::All {
            self.plain.0.clear();
        }
        if self.listing < Listing::Summed {
            self.summed.0.clear();
        }
    }

    pub(crate) fn tables(&self) -> Vec<TableTotals> {
        let mut tables = self.plain.clone();
        self.summed.0.values().for_each(|table| tables.add(table));
        tables.into_vec()
    }

    pub(super) fn plain_tables(&self) -> usize {
        self.plain.0.len()
    }

    pub(super) fn summed_columns(&self) -> usize {
        self.summed.0.values().map(|table| table.sums.len()).sum()
    }

    fn list(&mut self, table: &TableTotals) {
        if table.sums.is_empty() { self.plain.add(table) } else { self.summed.add(table) }
    }
}

/// The first batch and `seq`, the counts, the listing, and the tables.
#[derive(Serialize, Deserialize)]
struct Stored(u64, u64, [u64; 5], Listing, Vec<StoredTable>);

/// The schema and the name, the counts, the first and last `seq`, and the sums by column.
#[derive(Serialize, Deserialize)]
struct StoredTable(Option<String>, String, [u64; 5], u64, u64, BTreeMap<String, StoredSums>);

/// In the order of [`ColumnSums::named`]. A sum over no rows is null.
type StoredSums = [Option<(Amount, u64, u64, BTreeMap<Reason, u64>)>; 5];

impl From<Stretch> for Stored {
    fn from(stretch: Stretch) -> Self {
        let Stretch { first_batch, first_seq, counts, listing, plain, summed } = stretch;
        let tables = plain.0.into_values().chain(summed.0.into_values()).map(StoredTable::from);
        Self(first_batch, first_seq, counts.to_array(), listing, tables.collect())
    }
}

impl From<Stored> for Stretch {
    fn from(Stored(first_batch, first_seq, counts, listing, tables): Stored) -> Self {
        let tables: Vec<_> = tables.into_iter().map(TableTotals::from).collect();
        let counts = Counts::from_array(counts);
        Self { counts, listing, ..Self::of(first_batch, first_seq, &tables) }
    }
}

impl From<TableTotals> for StoredTable {
    fn from(totals: TableTotals) -> Self {
        let TableTotals { schema, table, counts, first_seq, last_seq, sums } = totals;
        let short = |(_, sum): (&str, &Sum)| {
            (sum.rows() > 0).then(|| (sum.sum.clone(), sum.values, sum.nulls, sum.reasons.clone()))
        };
        let sums = sums.into_iter().map(|(column, sums)| (column, sums.named().map(short)));
        Self(schema, table, counts.to_array(), first_seq, last_seq, sums.collect())
    }
}

impl From<StoredTable> for TableTotals {
    fn from(StoredTable(schema, table, counts, first_seq, last_seq, sums): StoredTable) -> Self {
        let whole = |stored: StoredSums| {
            let mut sums = ColumnSums::default();
            for (own, stored) in sums.each_mut().into_iter().zip(stored) {
                let (sum, values, nulls, reasons) = stored.unwrap_or_default();
                own.add(&Sum { sum, values, nulls, left_out: 0, reasons });
            }
            sums
        };
        let sums = sums.into_iter().map(|(column, stored)| (column, whole(stored))).collect();
        Self { schema, table, counts: Counts::from_array(counts), first_seq, last_seq, sums }
    }
}
