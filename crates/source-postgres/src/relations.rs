//! The tables that the stream has described, and the changes to them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tjnl_model::scope::Scope;
use tjnl_model::source::{Change, Sink, TxKey};
use tjnl_model::{Fault, Table, Value, printable};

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
    known: BTreeMap<u32, Known>,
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
    /// The transaction that made its key, while we are reading earlier ones.
    key_comes_with: Option<u32>,
    /// The key of each partition that logs only that, which the stream passes off as a whole row.
    partition_keys: HashMap<u32, Vec<String>>,
    has_warned: bool,
}

impl Relations {
    pub(crate) fn describe(
        &mut self,
        relation: Relation,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        match self.known.get_mut(&relation.oid) {
            // What the message does not say, such as the key under FULL, may have changed.
            Some(known) if known.relation == relation => known.is_prepared = false,
            before => {
                if let Some(old) = before.as_ref().filter(|known| known.layout.is_some())
                    && let [old, new] = [&old.relation, &relation].map(full_name)
                    && old != new
                {
                    tracing::warn!(
                        "{old} is now {new}; only a snapshot sends its old rows under that name"
                    );
                }
                let partition_keys = before.map(|known| known.partition_keys.clone());
                self.release(relation.oid, sink)?;
                let known = Known {
                    relation,
                    layout: None,
                    is_prepared: false,
                    key_is_deferrable: false,
                    key_comes_with: None,
                    partition_keys: partition_keys.unwrap_or_default(),
                    has_warned: false,
                };
                self.known.insert(known.relation.oid, known);
            }
        }
        Ok(())
    }

    /// As the stream last gave it.
    pub(crate) fn name(&self, oid: u32) -> String {
        self.known.get(&oid).map(|known| full_name(&known.relation)).unwrap_or_default()
    }

    pub(crate) fn note_partition(&mut self, parent: u32, partition: u32) {
        let relation = self.known.get(&partition).map(|known| &known.relation);
        let attributes =
            relation.filter(|r| !r.identity_is_full).into_iter().flat_map(|r| &r.attributes);
        let key: Vec<_> = attributes.filter(|a| a.key).map(|a| a.name.clone()).collect();
        if let Some(parent) = self.known.get_mut(&parent) {
            parent.partition_keys.insert(partition, key);
            parent.partition_keys.retain(|_, key| !key.is_empty());
        }
    }

    /// Whether the table is in scope under its present name. Call this before delivering.
    pub(crate) fn prepare(
        &mut self,
        oid: u32,
        xid: u32,
        sql: &mut dyn Sql,
        scope: &Scope,
        sink: &mut dyn Sink,
    ) -> Result<bool, Fault> {
        let known = self.known.get_mut(&oid);
        let known = known.ok_or_else(|| unexpected("a change to a table it has not described"))?;
        if known.key_comes_with.is_some_and(|maker| xid.wrapping_sub(maker) as i32 > 0) {
            known.is_prepared = false;
        }
        // Held rows keep the layout that they were held under.
        if !known.is_prepared && !self.held.contains_key(&oid) {
            let mut relation = known.relation.clone();
            (known.key_is_deferrable, known.key_comes_with) = match relation.identity_is_full {
                true => find_key(sql, &mut relation, xid)?,
                false => (false, None),
            };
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
        let is_whole = old.is_some_and(|old| old.is_whole && !self.may_be_padded(old.tuple));
        let names_row = table.has_key() && old.is_none_or(|old| holds_key(layout, old.tuple));
        if !is_insert && !is_whole && !names_row {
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

    fn may_be_padded(&self, old: Tuple<'_>) -> bool {
        self.partition_keys.values().any(|key| {
            let fields = || old.zip(&self.relation.attributes);
            fields().any(|(field, _)| field == Field::Null)
                && fields().all(|(field, a)| (field != Field::Null) == key.contains(&a.name))
        })
    }
}

fn holds_key(layout: &Layout, tuple: Tuple<'_>) -> bool {
    let mut fields = tuple.zip(&layout.columns);
    fields.all(|(field, column)| field != Field::Null || !column.is_some_and(|c| c.key))
}

fn has_same_key(layout: &Layout, old: Tuple<'_>, new: Tuple<'_>) -> bool {
    let mut fields = old.zip(new).zip(&layout.columns);
    fields.all(|((a, b), column)| a == b || b == Field::Unchanged || !column.is_some_and(|c| c.key))
}

/// Under FULL the stream calls every column a key, so we ask the catalog. If the key there is
/// newer than the transaction `xid`, or does not fit this form of the table, the table goes
/// without one, which whole old rows make safe. Returns whether the key is deferrable, and the
/// transaction that made it if that is still to come.
fn find_key(
    sql: &mut dyn Sql,
    relation: &mut Relation,
    xid: u32,
) -> Result<(bool, Option<u32>), Fault> {
    let columns = catalog::columns(sql, [relation.oid].into_iter())?.remove(&relation.oid);
    let columns = columns.unwrap_or_default();
    let newer = sql.rows(&format!(
        "SELECT xmin FROM pg_constraint WHERE conrelid = {} AND contype = 'p'
         AND age(xmin) BETWEEN 0 AND age('{xid}'::xid)",
        relation.oid
    ))?;
    let maker = newer.first().map(|row| row.parse(0)).transpose()?;
    let key = columns.key();
    let fits = maker.is_none()
        && key.iter().all(|name| relation.attributes.iter().any(|a| a.name == *name));
    for attribute in &mut relation.attributes {
        attribute.key = fits && key.contains(&attribute.name.as_str());
    }
    Ok((fits && !key.is_empty() && columns.key_is_deferrable, maker))
}

fn full_name(relation: &Relation) -> String {
    printable(&format!("{}.{}", relation.schema, relation.name)).to_string()
}
