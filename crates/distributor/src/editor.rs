//! Editing a transaction's changes into one queue's records.

use std::borrow::Cow;
use std::collections::BTreeSet;

use tjnl_codec::change::{self, StoredChange};
use tjnl_codec::fixed::Framing;
use tjnl_codec::{RecordHead, item, write_record_items};
use tjnl_model::journal::{JournalRead, Transaction};
use tjnl_model::{Fault, Operation, Table, TableId};

use crate::error::Error;
use crate::intake::Intake;
use crate::plan::Plans;
use crate::{Options, UpdateMode};

/// Gives the records of the journal's current transaction, one at a time. After a failure to write a
/// record, that record is still the next.
pub(crate) struct Editor {
    pub(crate) plans: Plans,
    pub(crate) intake: Intake,
    /// Tables that have been warned of, for an insert that lacked values.
    warned: BTreeSet<TableId>,
    chunk: Vec<u8>,
    /// Room for a change that was captured under other rules.
    altered: Vec<u8>,
    chunk_offset: usize,
    /// The change at the offset is an update whose delete has been given, and whose insert has not.
    insert_pending: bool,
}

/// Where a record goes, and which it is.
pub(crate) struct RecordSlot<'a> {
    pub(crate) transaction: &'a Transaction,
    pub(crate) place: u64,
    /// `None` passes over the record.
    pub(crate) record: Option<&'a mut Vec<u8>>,
}

impl Editor {
    pub(crate) fn new(origin: &str, options: Options, intake: Intake) -> Self {
        let (warned, chunk, altered, chunk_offset, insert_pending) = Default::default();
        let plans = Plans::new(origin, options);
        Self { plans, intake, warned, chunk, altered, chunk_offset, insert_pending }
    }

    pub(crate) fn begin(&mut self, transaction: &Transaction) {
        self.intake.begin(&self.plans.options, transaction);
    }

    /// Fills `slot` with the next record. Returns false at the transaction's end.
    pub(crate) fn next(
        &mut self,
        journal: &mut dyn JournalRead,
        mut slot: RecordSlot<'_>,
    ) -> Result<bool, Fault> {
        loop {
            let (chunk, mut altered) =
                (std::mem::take(&mut self.chunk), std::mem::take(&mut self.altered));
            let found = self.next_in((&chunk, &mut altered), journal, &mut slot);
            (self.chunk, self.altered) = (chunk, altered);
            if found? {
                return Ok(true);
            }
            self.chunk.clear();
            self.chunk_offset = 0;
            if !journal.next_chunk(&mut self.chunk)? {
                return Ok(false);
            }
        }
    }

    fn next_in(
        &mut self,
        (chunk, altered): (&[u8], &mut Vec<u8>),
        journal: &dyn JournalRead,
        slot: &mut RecordSlot<'_>,
    ) -> Result<bool, Fault> {
        while self.chunk_offset < chunk.len() {
            let (rest, change) = change::parse(&chunk[self.chunk_offset..])?;
            let definition = &self.plans.options.definition;
            let Some(change) = self.intake.take(change, (journal, definition), altered)? else {
                self.chunk_offset = chunk.len() - rest.len();
                continue;
            };
            let splits = change.operation == Operation::Update
                && self.plans.options.update == UpdateMode::DeleteInsert;
            let operation = match (splits, self.insert_pending) {
                (true, false) => Operation::Delete,
                (true, true) => Operation::Insert,
                (false, _) => change.operation,
            };
            if let Some(record) = &mut slot.record {
                self.plans.prepare(journal, change.table, slot.place == 1)?;
                let layout = self.plans.prepared(change.table).layout.id();
                let mut head = RecordHead::new(layout, operation);
                (head.time, head.transaction_id) = (slot.transaction.time, slot.transaction.id);
                (head.place, head.merged) = (slot.place, slot.transaction.merged);
                record.clear();
                self.write(journal, &change, &head, record)?;
                if self.insert_pending {
                    self.warn_if_partial(&change)?;
                }
            }
            self.insert_pending = splits && !self.insert_pending;
            if !self.insert_pending {
                self.chunk_offset = chunk.len() - rest.len();
            }
            return Ok(true);
        }
        Ok(false)
    }

    fn warn_if_partial(&mut self, update: &StoredChange<'_>) -> Result<(), Fault> {
        let plan = self.plans.prepared(update.table);
        let partial = plan.values(update, Operation::Insert)?.iter().any(|value| !value.is_known());
        if partial && self.warned.insert(update.table) {
            tracing::warn!(
                "an update of {} lacks some values, so with `delete-insert` its insert lacks them \
                 too; have the source send whole rows, or use update = \"update\"",
                plan.layout.table()
            );
        }
        Ok(())
    }

    fn write(
        &mut self,
        journal: &dyn JournalRead,
        change: &StoredChange<'_>,
        head: &RecordHead,
        record: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let (plan, options) = (self.plans.prepared(change.table), &self.plans.options);
        let (table, checkpoint_item) = (plan.layout.table(), options.checkpoint_item());
        let has_old_row = head.operation == Operation::Update && plan.layout.has_old_rows();
        if let (Some(set), Some(fixed)) = (self.plans.set(), &options.fixed) {
            let values = plan.values(change, head.operation)?;
            let damage = match has_old_row {
                true => set.write_update(
                    record,
                    head,
                    &plan.values(change, Operation::Delete)?,
                    &values,
                )?,
                false => set.write_record(record, head, &values)?,
            };
            if checkpoint_item {
                set.encoding().framing.append_checkpoint_item(record);
            }
            return match damage.filter(|_| fixed.strict) {
                Some(damage) => Err(Error::strict(&plan.layout, head, damage).into()),
                None => Ok(()),
            };
        }
        let items = match plan.stored_items(change, head.operation) {
            Some(stored) => Cow::Borrowed(stored),
            None => {
                let mut items = Vec::new();
                item::write_row(&mut items, table, &plan.values(change, head.operation)?)?;
                if has_old_row {
                    item::write_row(&mut items, table, &plan.values(change, Operation::Delete)?)?;
                }
                Cow::Owned(items)
            }
        };
        let valid = plan.layout.valid_columns(head.operation);
        if options.omit_invalid {
            return Ok(write_record_items(record, head, valid, &[&items])?);
        }
        let table = table.clone();
        let [before, after] = self.invalid_items(journal, &table, valid == 0)?;
        write_record_items(record, head, valid, &[&before, &items, &after])?;
        if checkpoint_item {
            Framing::default().append_checkpoint_item(record);
        }
        Ok(())
    }

    /// The invalid items of the definition's tables that come before `own`, and of those after it.
    fn invalid_items(
        &mut self,
        journal: &dyn JournalRead,
        own: &Table,
        own_is_invalid: bool,
    ) -> Result<[Vec<u8>; 2], Fault> {
        let (mut items, mut side) = ([Vec::new(), Vec::new()], 0);
        for table in journal.tables() {
            if (table.schema(), table.name()) == (own.schema(), own.name()) {
                side = 1;
                if own_is_invalid {
                    item::write_invalid_row(&mut items[side], own);
                }
            } else if let Some(plan) = self.plans.get(journal, table.id())? {
                item::write_invalid_row(&mut items[side], plan.layout.table());
            }
        }
        Ok(items)
    }
}
