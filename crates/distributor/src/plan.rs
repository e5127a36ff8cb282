//! What one queue receives of each table, and the layouts that it must be given for that.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tjnl_codec::change::StoredChange;
use tjnl_codec::fixed::LayoutSet;
use tjnl_codec::{Layout, LayoutId, item};
use tjnl_model::journal::JournalRead;
use tjnl_model::{Fault, Operation, Table, TableId, Value};

use crate::Options;
use crate::error::Error;

/// What the queue receives of one table.
pub(crate) struct Plan {
    pub(crate) layout: Layout,
    /// Which of a change's values the queue gets, unless that is all of them.
    keep: Option<Vec<bool>>,
}

pub(crate) struct Plans {
    pub(crate) options: Options,
    /// Attachments that records now use, and that the queue has yet to be given.
    pub(crate) new_attachments: Vec<(String, Vec<u8>)>,
    origin: String,
    plans: BTreeMap<TableId, Option<Plan>>,
    attached: BTreeSet<LayoutId>,
    /// The fixed layouts in force, and the journal's tables as they were last entered in it.
    set: Option<LayoutSet>,
    entered: Vec<TableId>,
}

impl Plans {
    pub(crate) fn new(origin: &str, options: Options) -> Self {
        let (new_attachments, plans, attached, set, entered) = Default::default();
        Self { options, new_attachments, origin: origin.to_owned(), plans, attached, set, entered }
    }

    /// The same plans with other options.
    pub(crate) fn under(&self, options: Options) -> Self {
        Self::new(&self.origin, options)
    }

    /// `None` if the queue does not take the table.
    pub(crate) fn get(
        &mut self,
        journal: &dyn JournalRead,
        id: TableId,
    ) -> Result<Option<&Plan>, Fault> {
        use std::collections::btree_map::Entry;
        let plan = match self.plans.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let table = journal.table(id).ok_or(Error::Missing("a table that it names"))?;
                let plan = self.options.render(&table)?.map(|rendering| {
                    let layout = self.options.layout(&self.origin, rendering.table().clone())?;
                    // A change that has to be altered loses the other columns as it is.
                    let keep = rendering.kept_columns().filter(|_| !rendering.alters_rows());
                    Ok::<_, Error>(Plan { layout, keep })
                });
                unknown.insert(plan.transpose()?)
            }
        };
        Ok(plan.as_ref())
    }

    /// Readies the plan of a table that the queue takes, for a record that is about to be written.
    pub(crate) fn prepare(
        &mut self,
        journal: &dyn JournalRead,
        id: TableId,
        first_of_transaction: bool,
    ) -> Result<(), Fault> {
        let layout = &self.get(journal, id)?.ok_or(Error::Missing("a table"))?.layout;
        let (layout_id, fixed) = (layout.id(), layout.form().is_some());
        let known = match &self.set {
            _ if !fixed => self.attached.contains(&layout_id),
            // Where each record holds every table's items, a table counts before it has a record.
            Some(set) if first_of_transaction && !set.omit_invalid() => {
                let tables = journal.tables().iter().map(Table::id);
                set.contains(layout_id) && tables.eq(self.entered.iter().copied())
            }
            Some(set) => set.contains(layout_id),
            None => false,
        };
        if !known {
            let layout = self.prepared(id).layout.clone();
            if fixed {
                self.renew_set(journal, layout)?;
            } else {
                self.attach(&layout);
            }
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn prepared(&self, id: TableId) -> &Plan {
        self.plans.get(&id).and_then(Option::as_ref).expect("the plan was prepared")
    }

    /// The set that the last prepared plan belongs to, if the layout is fixed.
    #[inline]
    pub(crate) fn set(&self) -> Option<&LayoutSet> {
        self.set.as_ref()
    }

    /// Makes a set of `own`, the tables that the journal has gained or altered, and the rest as they are.
    fn renew_set(&mut self, journal: &dyn JournalRead, own: Layout) -> Result<(), Fault> {
        let name = |table: &Table| (table.schema().map(str::to_owned), table.name().to_owned());
        let old = self.set.iter().flat_map(LayoutSet::layouts);
        let mut kept: HashMap<_, _> = old.map(|(l, _)| (name(l.table()), l.clone())).collect();
        let (own_name, mut own) = (name(own.table()), Some(own));
        let mut layouts = Vec::new();
        for (index, table) in journal.tables().iter().enumerate() {
            layouts.extend(match name(table) {
                name if name == own_name => own.take(),
                name if self.entered.get(index) == Some(&table.id()) => kept.remove(&name),
                _ => self.get(journal, table.id())?.map(|plan| plan.layout.clone()),
            });
        }
        layouts.extend(own);
        let set = LayoutSet::new(layouts, self.options.omit_invalid).map_err(Error::Layout)?;
        set.layouts().for_each(|(layout, _)| self.attach(layout));
        if self.attached.insert(set.id()) {
            let name = LayoutSet::attachment_name(set.id());
            self.new_attachments.push((name, set.as_bytes().to_vec()));
        }
        self.entered = journal.tables().iter().map(Table::id).collect();
        self.set = Some(set);
        Ok(())
    }

    fn attach(&mut self, layout: &Layout) {
        if self.attached.insert(layout.id()) {
            self.new_attachments.push((layout.id().attachment_name(), layout.as_bytes().to_vec()));
        }
    }
}

impl Plan {
    /// The items of the record, if they are the change's own as they are.
    #[inline]
    pub(crate) fn stored_items<'a>(
        &self,
        change: &StoredChange<'a>,
        operation: Operation,
    ) -> Option<&'a [u8]> {
        match (operation, change.operation) {
            (Operation::Truncate, _) => Some(&[]),
            _ if self.keep.is_some() => None,
            (Operation::Update, _) if self.layout.has_old_rows() => None,
            (Operation::Delete, Operation::Update) => None,
            (Operation::Delete, _) => Some(change.old),
            _ => Some(change.new),
        }
    }

    /// The values of the record.
    pub(crate) fn values<'a>(
        &self,
        change: &StoredChange<'a>,
        operation: Operation,
    ) -> tjnl_codec::Result<Vec<Value<'a>>> {
        match (operation, change.operation) {
            (Operation::Truncate, _) => Ok(Vec::new()),
            (Operation::Delete, Operation::Update) => {
                // The key did not change, so the new row has it even where the old is not known.
                let (old, new) = (self.kept(change.old)?, self.kept(change.new)?);
                let columns = self.layout.table().columns().iter().zip(new).enumerate();
                Ok(columns
                    .map(|(index, (column, new))| match old.get(index) {
                        Some(old) if old.is_known() => *old,
                        _ if column.key => new,
                        _ => Value::NotSupplied,
                    })
                    .collect())
            }
            (Operation::Delete, _) => self.kept(change.old),
            _ => self.kept(change.new),
        }
    }

    fn kept<'a>(&self, items: &'a [u8]) -> tjnl_codec::Result<Vec<Value<'a>>> {
        let kept = |index| self.keep.as_ref().is_none_or(|keep| keep.get(index) != Some(&false));
        item::values(items).enumerate().filter(|(index, _)| kept(*index)).map(|(_, v)| v).collect()
    }
}
