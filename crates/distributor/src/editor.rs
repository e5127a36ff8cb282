//! Editing a transaction's changes into one queue's records.

use std::collections::BTreeMap;

use tjnl_codec::change::{self, StoredChange};
use tjnl_codec::message::append_checkpoint_item;
use tjnl_codec::{Layout, RecordHead, item, write_record_items};
use tjnl_model::journal::{JournalRead, Transaction};
use tjnl_model::scope::Scope;
use tjnl_model::{Fault, Operation, Table, TableId, Value};

use crate::error::Error;
use crate::{Options, UpdateMode};

/// Gives the records of the journal's current transaction, one at a time.
pub(crate) struct Editor {
    pub(crate) options: Options,
    /// Layouts that records now use, and that the queue has yet to be given.
    pub(crate) new_layouts: Vec<Layout>,
    origin: String,
    plans: BTreeMap<TableId, Option<Plan>>,
    chunk: Vec<u8>,
    chunk_offset: usize,
    /// The change at the offset is an update whose delete has been given, and whose insert has not.
    insert_pending: bool,
}

/// What the queue receives of one table.
struct Plan {
    layout: Layout,
    keep: Option<Vec<bool>>,
    used: bool,
}

impl Editor {
    pub(crate) fn new(origin: &str, options: Options) -> Self {
        Self {
            options,
            new_layouts: Vec::new(),
            origin: origin.to_owned(),
            plans: BTreeMap::new(),
            chunk: Vec::new(),
            chunk_offset: 0,
            insert_pending: false,
        }
    }

    /// Replaces `record` with the next, which has this `place` in `transaction`. Returns false at
    /// the transaction's end.
    pub(crate) fn next(
        &mut self,
        journal: &mut dyn JournalRead,
        transaction: &Transaction,
        place: u64,
        record: &mut Vec<u8>,
    ) -> Result<bool, Fault> {
        let mut chunk = std::mem::take(&mut self.chunk);
        let mut more = true;
        while more && !self.next_in(&chunk, journal, transaction, place, record)? {
            chunk.clear();
            self.chunk_offset = 0;
            more = journal.next_chunk(&mut chunk)?;
        }
        self.chunk = chunk;
        Ok(more)
    }

    fn next_in(
        &mut self,
        chunk: &[u8],
        journal: &dyn JournalRead,
        transaction: &Transaction,
        place: u64,
        record: &mut Vec<u8>,
    ) -> Result<bool, Fault> {
        while self.chunk_offset < chunk.len() {
            let (rest, change) = change::parse(&chunk[self.chunk_offset..])?;
            let splits = change.operation == Operation::Update
                && self.options.update == UpdateMode::DeleteInsert;
            let wanted = self.plan(journal, change.table)?.is_some();
            let operation = match (splits, self.insert_pending) {
                (true, false) => Operation::Delete,
                (true, true) => Operation::Insert,
                (false, _) => change.operation,
            };
            self.insert_pending = wanted && splits && !self.insert_pending;
            if !self.insert_pending {
                self.chunk_offset = chunk.len() - rest.len();
            }
            if wanted {
                self.write(journal, &change, operation, (transaction, place), record)?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn write(
        &mut self,
        journal: &dyn JournalRead,
        change: &StoredChange<'_>,
        operation: Operation,
        (transaction, place): (&Transaction, u64),
        record: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let Some(Some(plan)) = self.plans.get_mut(&change.table) else {
            return Err(Error::Missing("a table").into());
        };
        if !std::mem::replace(&mut plan.used, true) {
            self.new_layouts.push(plan.layout.clone());
        }
        let mut head = RecordHead::new(plan.layout.id(), operation);
        (head.time, head.transaction_id) = (transaction.time, transaction.id);
        (head.place, head.merged) = (place, transaction.merged);

        let rewritten = plan.rewrite(change, operation)?;
        let stored = if operation == Operation::Delete { change.old } else { change.new };
        let items = rewritten.as_deref().unwrap_or(stored);
        let table = plan.layout.table();
        let valid = if operation == Operation::Truncate { 0 } else { table.columns().len() };
        record.clear();
        if self.options.omit_invalid {
            return Ok(write_record_items(record, &head, valid, &[items])?);
        }
        let table = table.clone();
        let [before, after] = self.invalid_items(journal, &table, valid == 0)?;
        write_record_items(record, &head, valid, &[&before, items, &after])?;
        if self.options.checkpoint_item() {
            append_checkpoint_item(record);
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
            } else if let Some(plan) = self.plan(journal, table.id())? {
                item::write_invalid_row(&mut items[side], plan.layout.table());
            }
        }
        Ok(items)
    }

    fn plan(&mut self, journal: &dyn JournalRead, id: TableId) -> Result<Option<&Plan>, Fault> {
        use std::collections::btree_map::Entry;
        let plan = match self.plans.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let table = journal.table(id).ok_or(Error::Missing("a table that it names"))?;
                unknown.insert(
                    match Scope::new([self.options.definition.clone()]).project(&table)? {
                        Some(projection) => {
                            let layout = Layout::new(&self.origin, projection.table)?;
                            Some(Plan { layout, keep: projection.keep, used: false })
                        }
                        None => None,
                    },
                )
            }
        };
        Ok(plan.as_ref())
    }
}

impl Plan {
    /// The record's items, where they cannot be copied from the change as they are.
    fn rewrite(
        &self,
        change: &StoredChange<'_>,
        operation: Operation,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let table = self.layout.table();
        let half_of_update =
            operation == Operation::Delete && change.operation == Operation::Update;
        let values = match operation {
            Operation::Truncate => return Ok(None),
            _ if self.keep.is_none() && !half_of_update => return Ok(None),
            Operation::Delete if half_of_update => {
                // The key did not change, so the new row has it even where the old is not known.
                let (old, new) = (self.values(change.old)?, self.values(change.new)?);
                let columns = table.columns().iter().zip(new).enumerate();
                columns
                    .map(|(index, (column, new))| match old.get(index) {
                        Some(old) if old.is_known() => *old,
                        _ if column.key => new,
                        _ => Value::NotSupplied,
                    })
                    .collect()
            }
            Operation::Delete => self.values(change.old)?,
            _ => self.values(change.new)?,
        };
        let mut items = Vec::new();
        item::write_row(&mut items, table, &values)?;
        Ok(Some(items))
    }

    fn values<'a>(&self, items: &'a [u8]) -> tjnl_codec::Result<Vec<Value<'a>>> {
        let kept = |index| self.keep.as_ref().is_none_or(|keep| keep.get(index) != Some(&false));
        item::values(items).enumerate().filter(|(index, _)| kept(*index)).map(|(_, v)| v).collect()
    }
}
