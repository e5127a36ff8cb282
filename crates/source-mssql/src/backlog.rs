//! The capture tables: finding what has committed, and deleting what has been journaled.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

use tjnl_model::position::Standing;
use tjnl_model::time::Timestamp;
use tjnl_model::{TableChange, Value};

use crate::connection::Row;
use crate::database::{Control, Database};
use crate::error::{Error, Result};
use crate::layout::{Layout, Storage};
use crate::position::{JournaledTx, MssqlPosition};
use crate::select::{Backlog, Extent, Tx, UnlockedStatement};
use crate::sql::read;
use crate::values::{transcode, value};

/// The most statements in one scan or listing, and so the most ids in a query.
pub(crate) const PAGE: usize = 500;
/// The most changes that one DELETE removes, which bounds its locks.
const DELETE_CHANGES: i64 = 20_000;

/// A row of the capture table.
pub(crate) struct Statement {
    pub(crate) tx: Tx,
    pub(crate) id: i64,
    pub(crate) kind: Kind,
    pub(crate) layout: i64,
    /// Its rows have the ordinals from 1 to this.
    pub(crate) changes: i64,
    pub(crate) bytes: i64,
    pub(crate) made_at: Timestamp,
    /// A checkpoint's name, a snapshot's queue, or a report's text.
    pub(crate) label: Option<String>,
    /// A checkpoint's id, or a report's flags.
    pub(crate) detail: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Write,
    Snapshot,
    Checkpoint,
    /// The report of a table change.
    Report,
    /// Every table change had been settled when its transaction's checkpoint was issued.
    Voucher,
}

fn tx(row: &Row) -> Result<Tx> {
    Ok(Tx { boot: row.int(0)?, id: row.int(1)? })
}

impl Statement {
    fn parse(row: &Row) -> Result<Self> {
        let damaged = || Error::Damaged("a statement".into());
        let [.., made_at, _, detail] = row.0.as_slice() else { return Err(damaged()) };
        let Value::Timestamp(made_at) = value(made_at, Storage::DateTime2)? else {
            return Err(damaged());
        };
        let kind = match row.int(3)? {
            0 => Kind::Write,
            1 => Kind::Snapshot,
            2 => Kind::Checkpoint,
            3 => Kind::Report,
            4 => Kind::Voucher,
            _ => return Err(damaged()),
        };
        let mut detail = detail.clone();
        transcode(&mut detail, Storage::Text);
        let detail = match value(&detail, Storage::Text)? {
            Value::Text(text) => Some(text.into()),
            Value::InvalidText(text) => {
                Some(String::from_utf8_lossy(text).replace('\u{FFFD}', "?"))
            }
            _ => None,
        };
        Ok(Self {
            tx: tx(row)?,
            id: row.int(2)?,
            kind,
            layout: row.int(4)?,
            changes: row.int(5)?,
            bytes: row.int(6)?,
            made_at,
            label: row.optional_text(8)?.map(str::to_owned),
            detail,
        })
    }

    /// What a report says of the table that has this layout's name.
    pub(crate) fn table_change(&self, layout: &Layout) -> Result<TableChange> {
        let flags = self.detail.as_deref().map(str::as_bytes);
        let (Some(what), Some(&[resent, missed, by_policy])) = (&self.label, flags) else {
            return Err(Error::Damaged("a report".into()));
        };
        let mut change = TableChange::new(Some(&layout.schema), &layout.name, what);
        [change.resent, change.changes_missed, change.by_policy] =
            [resent, missed, by_policy].map(|flag| flag == b'1');
        Ok(change)
    }
}

impl Backlog for Database {
    fn highest(&mut self) -> Result<Option<i64>> {
        self.connection.row(&read::highest(&self.schema))?.optional_int(0)
    }

    fn scan(&mut self, after: i64, through: i64, limit: usize) -> Result<Vec<UnlockedStatement>> {
        let seen = |row: &Row| {
            Ok(UnlockedStatement { tx: tx(row)?, id: row.int(2)?, stamp: row.optional_int(3)? })
        };
        let rows = self.connection.query(&read::scan(&self.schema, after, through, limit))?;
        rows.iter().map(seen).collect()
    }

    fn extents(&mut self, txs: &[Tx]) -> Result<Vec<Extent>> {
        let extent = |row: &Row| {
            Ok(Extent { tx: tx(row)?, last: row.int(2)?, statements: row.int(3)? as usize })
        };
        self.connection.query(&read::extents(&self.schema, txs))?.iter().map(extent).collect()
    }

    fn next_checkpoint(&mut self, after: i64) -> Result<Option<Tx>> {
        let rows = self.connection.query(&read::next_checkpoint(&self.schema, after))?;
        rows.first().map(tx).transpose()
    }
}

impl Database {
    /// The next page of the statements of committed transactions.
    pub(crate) fn statements(&mut self, txs: &[Tx], after: i64) -> Result<Vec<Statement>> {
        let rows = self.connection.query(&read::statements(
            &self.schema,
            txs,
            after,
            PAGE,
            self.text_form,
        ))?;
        rows.iter().map(Statement::parse).collect()
    }

    /// The reports that have yet to be deleted.
    pub(crate) fn reports(&mut self) -> Result<Vec<Statement>> {
        let rows = self.connection.query(&read::reports(&self.schema, self.text_form))?;
        rows.iter().map(Statement::parse).collect()
    }

    /// Checks that the database and the journal are each where the other left it.
    pub(crate) fn verify(&mut self, control: &Control, position: &MssqlPosition) -> Result<()> {
        match position.standing(control) {
            Standing::HoldsAll => {}
            Standing::OtherInstallation => {
                return Err(Error::other_database(
                    "capture was installed anew after the journal's position; the database or the \
                     state directory may have been restored",
                ));
            }
            Standing::Behind => {
                return Err(Error::gap(
                    "the database has handed over changes that this journal lacks; the state \
                     directory may have been restored or copied",
                ));
            }
        }
        // Each position after the acknowledged one listed a transaction, which must still be there.
        let mut waiting = position.entries.clone();
        waiting.retain(|entry| entry.number > control.acknowledged);
        let numbers: HashSet<_> = waiting.iter().map(|entry| entry.number).collect();
        let mut is_whole = numbers.len() as i64 == position.number - control.acknowledged;
        for entries in waiting.chunks(PAGE) {
            let found = self.extents(&entries.iter().map(|entry| entry.tx).collect::<Vec<_>>())?;
            let found: HashSet<_> = found.iter().map(|extent| (extent.tx, extent.last)).collect();
            is_whole &= entries.iter().all(|entry| found.contains(&(entry.tx, entry.last)));
        }
        if !is_whole {
            return Err(Error::gap(
                "the journal holds changes that the database lacks; the database may have been restored",
            ));
        }
        Ok(())
    }

    /// Records that the journal holds `position`, and then deletes the transactions that it lists.
    pub(crate) fn acknowledge(
        &mut self,
        from: RangeInclusive<i64>,
        position: &MssqlPosition,
    ) -> Result<()> {
        let sql = read::acknowledge(&self.schema, position.epoch, from, position.number);
        if !self.connection.row(&sql)?.flag(0)? {
            let what = "another reader has taken changes from the database, or it was restored";
            return Err(Error::gap(what));
        }
        for entries in position.entries.chunks(PAGE) {
            self.delete(entries)?;
        }
        Ok(())
    }

    fn delete(&mut self, entries: &[JournaledTx]) -> Result<()> {
        let txs: Vec<_> = entries.iter().map(|entry| entry.tx).collect();
        let mut after = 0;
        loop {
            let statements = self.statements(&txs, after)?;
            let Some(last) = statements.last() else { return Ok(()) };
            after = last.id;
            for (layout, condition) in deletions(&statements) {
                self.connection.execute(&read::delete_rows(&self.schema, layout, &condition))?;
            }
            let ids = |wanted: fn(&&Statement) -> bool| -> Vec<_> {
                statements.iter().filter(wanted).map(|statement| statement.id).collect()
            };
            let checkpoints = ids(|statement| statement.kind == Kind::Checkpoint);
            // The writes that follow a checkpoint in its transaction stamp too.
            let checkpoint = statements.iter().rfind(|s| s.kind == Kind::Checkpoint);
            if let Some(entry) = checkpoint.and_then(|s| entries.iter().find(|e| e.tx == s.tx)) {
                self.connection.execute(&read::delete_stamps(&self.schema, entry.last))?;
            }
            let sql = read::delete_statements(&self.schema, &ids(|_| true), &checkpoints);
            self.connection.execute(&sql)?;
            if statements.len() < PAGE {
                return Ok(());
            }
        }
    }
}

/// Conditions that cover these statements' rows, each with its layout and of a bounded size.
fn deletions(statements: &[Statement]) -> Vec<(i64, String)> {
    let mut conditions = Vec::new();
    let mut small = BTreeMap::<i64, (Vec<i64>, i64)>::new();
    for &Statement { id, layout, changes, .. } in statements.iter().filter(|s| s.changes > 0) {
        if changes > DELETE_CHANGES {
            let starts = (0..changes).step_by(DELETE_CHANGES as usize);
            conditions
                .extend(starts.map(|at| (layout, read::part_of(id, at, at + DELETE_CHANGES))));
            continue;
        }
        let (ids, total) = small.entry(layout).or_default();
        if *total + changes > DELETE_CHANGES {
            conditions.push((layout, read::all_of(&std::mem::take(ids))));
            *total = 0;
        }
        ids.push(id);
        *total += changes;
    }
    conditions.extend(small.iter().map(|(&layout, (ids, _))| (layout, read::all_of(ids))));
    conditions
}

#[cfg(test)]
mod tests {
    use tiberius::ColumnData;
    use tiberius::time::{Date, DateTime2, Time};

    use super::*;
    use crate::layout::tests::layout;

    #[test]
    fn a_stored_report_is_read_with_each_of_its_flags() {
        let midnight = DateTime2::new(Date::new(739_646), Time::new(0, 7));
        for (detail, flags) in [
            ("100", [true, false, false]),
            ("010", [false, true, false]),
            ("001", [false, false, true]),
        ] {
            let mut cells = Vec::from([1, 2, 9, 3, 5, 0, 0].map(|it| ColumnData::I64(Some(it))));
            cells.push(ColumnData::DateTime2(Some(midnight)));
            cells.extend(["it was renamed", detail].map(|it| ColumnData::String(Some(it.into()))));
            let statement = Statement::parse(&Row(cells)).unwrap();
            assert!(statement.kind == Kind::Report);
            let change = statement.table_change(&layout("t", &[("id", "int", 0)])).unwrap();
            assert_eq!(change.what, "it was renamed");
            assert_eq!([change.resent, change.changes_missed, change.by_policy], flags);
        }
    }
}
