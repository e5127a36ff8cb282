//! How the changes of one relation reach the sink.

use tjnl_model::source::{Change, Sink};
use tjnl_model::{Fault, Value};

use crate::admission::{Admitted, Reading};
use crate::labels::Labels;
use crate::large_values;
use crate::layout::{Layout, Layouts};
use crate::ledger::Discrepancy;
use crate::pgoutput::{Field, Relation, Tuple};
use crate::relations::{Rows, STREAMED};
use crate::row::Scratch;

/// [`Admitted`] says what its first fields are.
pub(crate) struct Route {
    pub(crate) top: u32,
    pub(crate) order: Option<Vec<usize>>,
    shape: Relation,
    is_keyed_otherwise: bool,
    pub(crate) layout: Layout,
    pub(crate) key_is_deferrable: bool,
    is_accounted: bool,
    /// The ledger knows that the relation has rows.
    has_rows: bool,
    labels: Labels,
}

impl Route {
    /// `None` if the relation's changes are passed over.
    pub(crate) fn find(
        relation: &Relation,
        reading: &mut Reading<'_>,
        layouts: &mut Layouts,
    ) -> Result<Option<Self>, Fault> {
        let Some(Admitted { top, mut shape, order, is_keyed_otherwise, hidden }) =
            reading.admit(relation)?
        else {
            return Ok(None);
        };
        let key_is_deferrable = shape.identity_is_full && find_key(top, &mut shape, reading)?;
        let (is_accounted, watch) = (reading.is_accounted(), &mut *reading.watch);
        let Some(layout) = layouts.of(watch, &shape, &hidden)? else {
            return Ok(None);
        };
        let is_captured = |index: usize| layout.columns[index].is_some();
        let labels = match reading.position.ledger.get(top).filter(|_| is_accounted) {
            Some(account) => Labels::of(&mut watch.sql, &shape, &account.form, is_captured)?,
            None => Labels::default(),
        };
        Ok(Some(Self {
            top,
            order,
            shape,
            is_keyed_otherwise,
            layout,
            key_is_deferrable,
            is_accounted,
            has_rows: false,
            labels,
        }))
    }

    /// Whether it is still right for this transaction.
    pub(crate) fn holds(&self, reading: &Reading<'_>) -> bool {
        self.is_accounted == reading.is_accounted()
    }

    /// Notes in the ledger what a change shows, and says whether it names a row.
    pub(crate) fn admits(
        &mut self,
        oid: u32,
        is_insert: bool,
        (old, new): Rows<'_>,
        reading: &mut Reading<'_>,
    ) -> bool {
        let (ledger, top) = (&mut reading.position.ledger, self.top);
        if !std::mem::replace(&mut self.has_rows, true) {
            // Before the upgrade, a change does not say which partition it is of.
            let is_filled = |member: &u32| *member == oid || oid == top;
            if ledger.get(top).is_some_and(|account| account.empty.iter().any(is_filled))
                && let Some(account) = ledger.edit(top)
            {
                account.empty.retain(|member| !is_filled(member));
            }
        }
        if let Some(new) = new {
            self.labels.inspect(new, &mut |sighting| {
                let is_new = |all: &&mut Vec<(_, _)>| all.iter().all(|(seen, _)| *seen != sighting);
                if let Some(all) = ledger.edit(top).map(|a| &mut a.sightings).filter(is_new) {
                    all.push((sighting, reading.xid));
                }
            });
        }
        let has_key = self.layout.table.has_key() && !self.is_keyed_otherwise;
        let names_row = is_insert
            || old.is_some_and(|old| old.is_whole)
            || has_key && old.is_none_or(|old| self.holds_key(old.tuple));
        if !names_row {
            let reason = "a row was changed under a replica identity that does not tell which";
            ledger.owe(top, Discrepancy::missed(reason));
        }
        names_row
    }

    /// The new row of a key change, with the large values that the stream left out. If they cannot
    /// be had, the table owes a snapshot.
    pub(crate) fn made_whole(
        &self,
        leaf: u32,
        rows: Rows<'_>,
        reading: &mut Reading<'_>,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let (Some(old), Some(new)) = rows else { return Ok(None) };
        let lacks_any = |row| large_values::lacks_any(&self.layout, row);
        if old.is_whole || !lacks_any(new) || self.keeps_key(old.tuple, new) {
            return Ok(None);
        }
        let (row, xid) = (new.filled_from(Some(old.tuple)), reading.xid);
        if !lacks_any(Tuple(&row)) {
            return Ok(Some(row));
        }
        let catalog = reading.watch.after(xid)?;
        let (sql, table) = (&mut reading.watch.sql, (&self.shape, &self.layout));
        let whole = match catalog.top_of(leaf).and_then(|top| top.member(leaf)) {
            Some(leaf) => large_values::fetch(sql, leaf, table, Tuple(&row), xid)?,
            None => None,
        };
        if whole.is_none() {
            let reason = "a row changed its key, and PostgreSQL did not repeat a large value of it";
            reading.position.ledger.owe(self.top, Discrepancy::because(reason));
        }
        Ok(whole)
    }

    pub(crate) fn deliver(
        &self,
        is_insert: bool,
        (old, new): Rows<'_>,
        [old_scratch, new_scratch]: &mut [Scratch; 2],
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        let layout = &self.layout;
        let mut deliver = |change: Change<'_>| sink.change(STREAMED, &layout.table, change);
        match (old, new) {
            (None, Some(new)) => {
                new_scratch.with_row(layout, new, Value::Null, |new| match is_insert {
                    true => deliver(Change::Insert { new }),
                    false => deliver(Change::Update { old: None, new }),
                })
            }
            (Some(old), new) => {
                let padding = if old.is_whole { Value::Null } else { Value::NotSupplied };
                old_scratch.with_row(layout, old.tuple, padding, |old| match new {
                    None => deliver(Change::Delete { old }),
                    Some(new) => new_scratch.with_row(layout, new, Value::Null, |new| {
                        deliver(Change::Update { old: Some(old), new })
                    }),
                })
            }
            (None, None) => Ok(()),
        }
    }

    /// Whether an old row has a value in just these columns, and is NULL in some other.
    pub(crate) fn is_padded(&self, old: Tuple<'_>, key: &[String]) -> bool {
        let fields = || old.zip(&self.shape.attributes);
        fields().any(|(field, _)| field == Field::Null)
            && fields().all(|(field, a)| (field != Field::Null) == key.contains(&a.name))
    }

    pub(crate) fn keeps_key(&self, old: Tuple<'_>, new: Tuple<'_>) -> bool {
        let mut fields = old.zip(new).zip(&self.layout.columns);
        fields.all(|((a, b), c)| a == b || b == Field::Unchanged || !c.is_some_and(|c| c.key))
    }

    fn holds_key(&self, tuple: Tuple<'_>) -> bool {
        let mut fields = tuple.zip(&self.layout.columns);
        fields.all(|(field, column)| field != Field::Null || !column.is_some_and(|c| c.key))
    }
}

/// Under FULL the stream calls every column a key, so we ask the catalog. If the key there may be
/// newer than this transaction, or does not fit this form of the table, the table goes without one,
/// which whole old rows make safe. Returns whether the key is deferrable.
fn find_key(top: u32, shape: &mut Relation, reading: &mut Reading<'_>) -> Result<bool, Fault> {
    let (xid, catalog) = (reading.xid, reading.watch.after(reading.xid)?);
    let (table, account) = (catalog.table(top), reading.position.ledger.get(top));
    let maker = table.and_then(|table| table.key_made_by);
    let is_older = match account.filter(|_| reading.is_accounted()) {
        Some(account) => account.form.key_made_by == maker,
        None => maker.is_none_or(|by| by.precedes(xid) || !catalog.heading.snapshot.sees(by)),
    };
    let key = table.map(|table| table.key()).unwrap_or_default();
    let fits = is_older && key.iter().all(|n| shape.attributes.iter().any(|a| a.name == *n));
    for attribute in &mut shape.attributes {
        attribute.key = fits && key.contains(&attribute.name);
    }
    Ok(fits && !key.is_empty() && table.is_some_and(|table| table.key_is_deferrable))
}
