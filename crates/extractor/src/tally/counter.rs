//! Counting a batch's records as they pass, and summing the columns that are asked for.

use std::collections::{BTreeMap, HashMap};

use tjnl_codec::convert::write_text;
use tjnl_codec::{Layout, LayoutId};
use tjnl_model::encode::Row;
use tjnl_model::{Fault, Operation, TableId, Value, count};

use super::amount::{Accumulator, Number};
use super::money::{is_money, money_as_decimal};
use super::patterns::summed_columns;
use super::{Amount, ColumnSums, Counts, Reason, Sum, TableTotals, Tables};

/// Counts one batch. The default sums nothing.
#[derive(Debug, Default)]
pub(crate) struct Counter {
    patterns: Vec<String>,
    slots: Vec<Slot>,
    by_layout: BTreeMap<LayoutId, usize>,
    /// Spares a search for each record, as most have the layout of the one before.
    last: Option<(LayoutId, usize)>,
    /// For each system's table, its place in `current`.
    by_table: HashMap<(String, Option<String>, String), usize>,
    /// The slot of each table's last record.
    current: Vec<Option<usize>>,
}

/// The records of one layout.
#[derive(Debug)]
pub(crate) struct Slot {
    layout: Layout,
    /// Its table's place in [`Counter::current`].
    table: usize,
    counts: Counts,
    /// The `seq` of each record with which its table takes this layout.
    starts: Vec<u64>,
    last_seq: u64,
    columns: Vec<SummedColumn>,
    text: Vec<u8>,
}

#[derive(Debug)]
struct SummedColumn {
    index: usize,
    is_money: bool,
    /// In the order of [`ColumnSums::named`].
    sums: [(Accumulator, Sum); 5],
}

/// What a batch's records came to.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    /// By schema and name.
    pub(crate) tables: Vec<TableTotals>,
    /// For each layout, the `seq` of each record with which its table takes it.
    pub(crate) starts: BTreeMap<LayoutId, Vec<u64>>,
    /// By the table's id, and by whether updates have old rows. Each has a file in a directory.
    forms: BTreeMap<(TableId, bool), Extent>,
}

/// The records of one form of a table.
#[derive(Debug)]
pub(crate) struct Extent {
    /// That of the first. Alike tables of other systems have the same columns under other ids.
    pub(crate) layout: Layout,
    pub(crate) rows: u64,
    pub(crate) first_seq: u64,
    pub(crate) last_seq: u64,
}

impl Counter {
    pub(crate) fn new(patterns: &[String]) -> Self {
        Self { patterns: patterns.to_vec(), ..Self::default() }
    }

    /// Counts a record. If the slot [has sums](Slot::has_sums), it must be given the row too.
    #[inline]
    pub(crate) fn count(
        &mut self,
        layout: &Layout,
        operation: Operation,
        seq: u64,
    ) -> Result<&mut Slot, Fault> {
        let index = match self.last {
            Some((id, index)) if id == layout.id() => index,
            _ => self.turn_to(layout, seq)?,
        };
        let slot = &mut self.slots[index];
        slot.last_seq = seq;
        *match operation {
            Operation::Insert => &mut slot.counts.inserts,
            Operation::Update => &mut slot.counts.updates,
            Operation::Delete => &mut slot.counts.deletes,
            Operation::Truncate => &mut slot.counts.truncates,
            Operation::Snapshot => &mut slot.counts.snapshot_rows,
        } += 1;
        Ok(slot)
    }

    /// The layouts that it has met.
    pub(crate) fn layouts(&self) -> impl Iterator<Item = &Layout> {
        self.slots.iter().map(|slot| &slot.layout)
    }

    pub(crate) fn finish(self) -> Tally {
        let (mut tables, mut tally) = (Tables::default(), Tally::default());
        for slot in self.slots {
            let totals = slot.totals();
            tables.add(&totals);
            let Slot { layout, starts, last_seq, .. } = slot;
            tally.starts.insert(layout.id(), starts);
            let form = tally.forms.entry((layout.table().id(), layout.has_old_rows()));
            let first_seq = totals.first_seq;
            let extent = form.or_insert(Extent { layout, rows: 0, first_seq, last_seq });
            extent.rows += totals.counts.records();
            extent.last_seq = extent.last_seq.max(last_seq);
        }
        Tally { tables: tables.into_vec(), ..tally }
    }

    fn turn_to(&mut self, layout: &Layout, seq: u64) -> Result<usize, Fault> {
        let index = match self.by_layout.get(&layout.id()) {
            Some(&index) => index,
            None => self.add_slot(layout)?,
        };
        let slot = &mut self.slots[index];
        if self.current[slot.table].replace(index) != Some(index) {
            slot.starts.push(seq);
        }
        self.last = Some((layout.id(), index));
        Ok(index)
    }

    #[cold]
    fn add_slot(&mut self, layout: &Layout) -> Result<usize, Fault> {
        let (index, table) = (self.slots.len(), layout.table());
        let summed = |index: usize| {
            let is_money = is_money(&table.columns()[index]);
            SummedColumn { index, is_money, sums: Default::default() }
        };
        let columns = summed_columns(&self.patterns, table)?.into_iter().map(summed).collect();
        let name = (layout.origin().into(), table.schema().map(Into::into), table.name().into());
        let table = *self.by_table.entry(name).or_insert(self.current.len());
        self.current.resize(self.by_table.len(), None);
        let (counts, starts, last_seq, text) = Default::default();
        let layout = layout.clone();
        self.by_layout.insert(layout.id(), index);
        self.slots.push(Slot { layout, table, counts, starts, last_seq, columns, text });
        Ok(index)
    }
}

impl Slot {
    #[inline]
    pub(crate) fn has_sums(&self) -> bool {
        !self.columns.is_empty()
    }

    /// Adds the values of the record that was just counted.
    #[inline]
    pub(crate) fn sum(&mut self, row: &Row<'_>) {
        if self.has_sums() {
            self.sum_columns(row);
        }
    }

    fn sum_columns(&mut self, row: &Row<'_>) {
        for SummedColumn { index, is_money, sums } in &mut self.columns {
            let mut add = |(accumulator, sum): &mut (Accumulator, Sum), item| {
                let added = match item {
                    Err(reason) => Err(reason),
                    Ok(Value::Null) => return sum.nulls += 1,
                    Ok(value) => add_value(accumulator, &value, *is_money, &mut self.text),
                };
                match added {
                    Ok(()) => sum.values += 1,
                    Err(reason) => sum.leave_out(reason, 1),
                }
            };
            let [inserts, updates, updates_before, deletes, snapshot_rows] = sums;
            let own = item(row.values, row.damaged, *index);
            match row.operation {
                Operation::Insert => add(inserts, own),
                Operation::Update => {
                    let old = item(row.before.unwrap_or_default(), row.damaged_before, *index);
                    // An update that gives no value leaves the old one, as it does in a replay.
                    let is_unknown = matches!(own, Err(Reason::Unchanged | Reason::NotSupplied));
                    add(updates, if is_unknown && old.is_ok() { old } else { own });
                    add(
                        updates_before,
                        if old == Err(Reason::Unchanged) { own.or(old) } else { old },
                    );
                }
                Operation::Delete => add(deletes, own),
                Operation::Snapshot => add(snapshot_rows, own),
                Operation::Truncate => {}
            }
        }
    }

    fn totals(&self) -> TableTotals {
        let table = self.layout.table();
        let finished = |column: &SummedColumn| {
            let mut sums = ColumnSums::default();
            for (own, (accumulator, sum)) in sums.each_mut().into_iter().zip(&column.sums) {
                *own = Sum { sum: accumulator.amount(), ..sum.clone() };
            }
            (table.columns()[column.index].name.clone(), sums)
        };
        TableTotals {
            schema: table.schema().map(str::to_owned),
            table: table.name().to_owned(),
            counts: self.counts,
            first_seq: self.starts.first().copied().unwrap_or(self.last_seq),
            last_seq: self.last_seq,
            sums: self.columns.iter().map(finished).collect(),
        }
    }
}

impl Tally {
    /// Warns once if columns that are summed have values which cannot be.
    pub(crate) fn warn_of_odd_values(&self, batch: u64) {
        let odd_values = |sums: &ColumnSums| {
            let reasons = sums.named().into_iter().flat_map(|(_, sum)| &sum.reasons);
            let is_odd =
                |it| !matches!(it, Reason::NotSupplied | Reason::Unchanged | Reason::NotCovered);
            reasons.filter(|(reason, _)| is_odd(**reason)).map(|(_, rows)| rows).sum::<u64>()
        };
        let columns = self.tables.iter().flat_map(|table| {
            table.sums.iter().map(move |(column, sums)| (table, column, odd_values(sums)))
        });
        let mut odd = columns.filter(|(.., values)| *values > 0);
        if let Some((table, column, values)) = odd.next() {
            let values = count(values + odd.map(|(.., values)| values).sum::<u64>(), "value");
            tracing::warn!(
                "batch {batch} has {values} that its totals cannot sum, the first in column \
                 {column:?} of {}; its manifest counts them as left out",
                table.name()
            );
        }
    }

    /// The records of the part of this name, if they are those of one form of one table. In a directory
    /// such a part is named `TABLE-ID.EXTENSION`, with `-old` after the id if updates have old rows.
    pub(crate) fn extent_of(&self, part: &str) -> Option<&Extent> {
        if part.is_empty() {
            return self.forms.values().next().filter(|_| self.forms.len() == 1);
        }
        let (id, rest) = part.split_once('-')?.1.split_at_checked(16)?;
        self.forms.get(&(TableId(u64::from_str_radix(id, 16).ok()?), rest.starts_with("-old")))
    }
}

/// A column's value, if the row has all of it.
fn item<'a>(values: &[Value<'a>], damaged: &[usize], index: usize) -> Result<Value<'a>, Reason> {
    match values.get(index) {
        _ if damaged.contains(&index) => Err(Reason::Damaged),
        None | Some(Value::NotSupplied) => Err(Reason::NotSupplied),
        Some(Value::Unchanged) => Err(Reason::Unchanged),
        Some(&value) => Ok(value),
    }
}

/// `room` is for the text of a float.
fn add_value(
    sum: &mut Accumulator,
    value: &Value<'_>,
    is_money: bool,
    room: &mut Vec<u8>,
) -> Result<(), Reason> {
    match *value {
        Value::Int(number) => sum.add_integer(number),
        Value::Decimal("NaN" | "Infinity" | "-Infinity") => return Err(Reason::NotFinite),
        Value::Real(number) if !number.is_finite() => return Err(Reason::NotFinite),
        Value::Double(number) if !number.is_finite() => return Err(Reason::NotFinite),
        // A float counts as what the text formats show: the shortest decimal that gives it back.
        Value::Real(_) | Value::Double(_) => {
            room.clear();
            write_text(room, value);
            add_text(sum, &String::from_utf8_lossy(room))?;
        }
        Value::Decimal(text) | Value::Text(text) | Value::Json(text) => match add_text(sum, text) {
            Err(Reason::NotANumber) if is_money => {
                add_text(sum, &money_as_decimal(text).ok_or(Reason::NotANumber)?)?;
            }
            added => added?,
        },
        _ => return Err(Reason::NotANumber),
    }
    Ok(())
}

fn add_text(sum: &mut Accumulator, text: &str) -> Result<(), Reason> {
    // A `char(n)` is padded.
    let text = text.trim_matches(' ');
    let number = Number::parse(text).ok_or(Reason::NotANumber)?;
    if text.len() > Amount::MAX_VALUE_BYTES || number.exponent.unsigned_abs() > Amount::MAX_EXPONENT
    {
        return Err(Reason::TooLong);
    }
    sum.add(&number);
    Ok(())
}
