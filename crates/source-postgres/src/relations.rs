//! The tables that the stream has described, and the changes to them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tjnl_model::scope::Scope;
use tjnl_model::source::{Change, Sink, TxKey};
use tjnl_model::{Fault, Table, Value};

use crate::catalog;
use crate::held::{Held, MAX_HELD_BYTES};
use crate::layout::{Layout, Layouts};
use crate::pgoutput::{Field, Old, Relation, Tuple};
use crate::row::Scratch;
use crate::site::{Sql, gap, unexpected};

/// The stream brings one transaction at a time.
pub(crate) const STREAMED: TxKey = TxKey(0);

/// The old and the new row of a change.
pub(crate) type Rows<'a> = (Option<Old<'a>>, Option<Tuple<'a>>);

#[derive(Default)]
pub(crate) struct Relations {
    pub(crate) layouts: Layouts,
    known: HashMap<u32, Known>,
    held: BTreeMap<u32, Held>,
    /// The tables whose held rows had to go early in this transaction.
    overflowed: BTreeSet<u32>,
    /// Those of them in which an older row then changed, perhaps under the same key.
    disordered: BTreeSet<u32>,
    scratch: [Scratch; 2],
}

struct Known {
    relation: Relation,
    /// Made at its first change, because partitions are described too and never named again.
    layout: Option<Layout>,
    is_prepared: bool,
    key_is_deferrable: bool,
    /// A partition logs only its key, which the stream passes off as a whole row.
    pads_whole_rows: bool,
    has_warned: bool,
}

impl Relations {
    /// `follows` is the relation that the previous message described, as a partition's parent is.
    pub(crate) fn describe(
        &mut self,
        relation: Relation,
        follows: Option<u32>,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        if let Some(parent) = follows.and_then(|oid| self.known.get_mut(&oid)) {
            parent.pads_whole_rows |= !relation.identity_is_full;
        }
        match self.known.get_mut(&relation.oid) {
            // What the message does not say, such as the key under FULL, may have changed.
            Some(known) if known.relation == relation => known.is_prepared = false,
            before => {
                let pads_whole_rows = before.is_some_and(|known| known.pads_whole_rows);
                self.release(relation.oid, sink)?;
                let known = Known {
                    relation,
                    layout: None,
                    is_prepared: false,
                    key_is_deferrable: false,
                    pads_whole_rows,
                    has_warned: false,
                };
                self.known.insert(known.relation.oid, known);
            }
        }
        Ok(())
    }

    /// Whether the table is in scope under its present name. Call this before delivering.
    pub(crate) fn prepare(
        &mut self,
        oid: u32,
        sql: &mut dyn Sql,
        scope: &Scope,
        sink: &mut dyn Sink,
    ) -> Result<bool, Fault> {
        let known = self.known.get_mut(&oid);
        let known = known.ok_or_else(|| unexpected("a change to a table it has not described"))?;
        // Held rows keep the layout that they were held under.
        if !known.is_prepared && !self.held.contains_key(&oid) {
            let mut relation = known.relation.clone();
            known.key_is_deferrable = relation.identity_is_full && find_key(sql, &mut relation)?;
            known.layout = self.layouts.of(sql, scope, &relation)?;
            known.layout.iter().try_for_each(|layout| sink.table(&layout.table))?;
            known.is_prepared = true;
        }
        Ok(known.layout.is_some())
    }

    pub(crate) fn truncate(&mut self, oid: u32, sink: &mut dyn Sink) -> Result<(), Fault> {
        self.release(oid, sink)?;
        self.table(oid).map_or(Ok(()), |table| sink.change(STREAMED, table, Change::Truncate))
    }

    pub(crate) fn change(
        &mut self,
        oid: u32,
        is_insert: bool,
        mut rows: Rows<'_>,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        let Some(known) = self.known.get_mut(&oid) else {
            return Ok(());
        };
        let Some(layout) = known.layout.as_ref().filter(|_| known.key_is_deferrable) else {
            return known.deliver(is_insert, rows, &mut self.scratch, sink);
        };
        let held = self.held.entry(oid).or_default();
        let old = rows.0.map(|old| old.tuple);
        rows.0 = rows.0.filter(|old| !held.cancel(old.tuple));
        let stays = |new| rows.0.is_some_and(|old| has_same_key(layout, old.tuple, new));
        if let Some(new) = rows.1.take_if(|new| !stays(*new)) {
            held.add(new.filled_from(old));
        }
        if rows.0.is_some() && self.overflowed.contains(&oid) {
            self.disordered.insert(oid);
        }
        if rows.0.is_some() {
            known.deliver(false, rows, &mut self.scratch, sink)?;
        }
        if self.held.values().map(|held| held.bytes).sum::<usize>() > MAX_HELD_BYTES {
            self.overflowed.extend(self.held.keys());
            self.release_all(sink)?;
        }
        Ok(())
    }

    /// Delivers what was held, and returns the tables whose records may have shared a key.
    pub(crate) fn end_transaction(&mut self, sink: &mut dyn Sink) -> Result<Vec<Table>, Fault> {
        self.release_all(sink)?;
        self.overflowed.clear();
        let disordered = std::mem::take(&mut self.disordered);
        Ok(disordered.into_iter().filter_map(|oid| self.table(oid).cloned()).collect())
    }

    fn table(&self, oid: u32) -> Option<&Table> {
        Some(&self.known.get(&oid)?.layout.as_ref()?.table)
    }

    fn release_all(&mut self, sink: &mut dyn Sink) -> Result<(), Fault> {
        while let Some(&oid) = self.held.keys().next() {
            self.release(oid, sink)?;
        }
        Ok(())
    }

    fn release(&mut self, oid: u32, sink: &mut dyn Sink) -> Result<(), Fault> {
        let (Some(held), Some(known)) = (self.held.remove(&oid), self.known.get_mut(&oid)) else {
            return Ok(());
        };
        held.rows()
            .try_for_each(|row| known.deliver(true, (None, Some(row)), &mut self.scratch, sink))
    }
}

impl Known {
    fn deliver(
        &mut self,
        is_insert: bool,
        (old, new): Rows<'_>,
        [old_scratch, new_scratch]: &mut [Scratch; 2],
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        let Some(layout @ Layout { table, .. }) = &self.layout else {
            return Ok(());
        };
        let is_whole = old.is_some_and(|old| {
            old.is_whole && !(self.pads_whole_rows && holds_only_key(layout, old.tuple))
        });
        if !is_insert && !is_whole && !table.has_key() {
            return Err(gap(format_args!(
                "a row of {table} was changed under a replica identity that does not tell which"
            )));
        }
        let padding = if is_whole { Value::Null } else { Value::NotSupplied };
        let mut deliver = |change: Change<'_>| sink.change(STREAMED, table, change);
        match (old, new) {
            (None, Some(new)) => {
                new_scratch.with_row(layout, new, Value::Null, |new| match is_insert {
                    true => deliver(Change::Insert { new }),
                    false => deliver(Change::Update { old: None, new }),
                })
            }
            (Some(old), new) => old_scratch.with_row(layout, old.tuple, padding, |old| {
                let Some(new) = new else {
                    return deliver(Change::Delete { old });
                };
                new_scratch.with_row(layout, new, Value::Null, |new| {
                    let unknown = (&Value::NotSupplied, &Value::Unchanged);
                    if !self.has_warned && old.iter().zip(new).any(|pair| pair == unknown) {
                        self.has_warned = true;
                        tracing::warn!(
                            "a row of {table} changed its key, and PostgreSQL did not repeat a \
                             large value, so the insert lists that column as unchanged; \
                             REPLICA IDENTITY FULL makes it send the value"
                        );
                    }
                    deliver(Change::Update { old: Some(old), new })
                })
            }),
            (None, None) => Ok(()),
        }
    }
}

fn holds_only_key(layout: &Layout, tuple: Tuple<'_>) -> bool {
    let mut fields = tuple.zip(&layout.columns);
    layout.table.has_key()
        && fields.all(|(field, column)| field == Field::Null || column.is_some_and(|c| c.key))
}

fn has_same_key(layout: &Layout, old: Tuple<'_>, new: Tuple<'_>) -> bool {
    let mut fields = old.zip(new).zip(&layout.columns);
    fields.all(|((a, b), column)| a == b || b == Field::Unchanged || !column.is_some_and(|c| c.key))
}

/// Under FULL the stream calls every column a key, so we ask the catalog. If the key there does
/// not fit this older form of the table, it goes without one, which whole old rows make safe.
/// Returns whether the key is deferrable.
fn find_key(sql: &mut dyn Sql, relation: &mut Relation) -> Result<bool, Fault> {
    let columns = catalog::columns(sql, [relation.oid].into_iter())?.remove(&relation.oid);
    let columns = columns.unwrap_or_default();
    let key = columns.key();
    let fits = key.iter().all(|name| relation.attributes.iter().any(|a| a.name == *name));
    for attribute in &mut relation.attributes {
        attribute.key = fits && key.contains(&attribute.name.as_str());
    }
    Ok(fits && !key.is_empty() && columns.key_is_deferrable)
}
