//! The relations that the stream has described, and the changes to them.

use std::collections::{BTreeMap, BTreeSet};

use tjnl_model::source::{Change, Sink, TxKey};
use tjnl_model::{Fault, Table};

use crate::admission::Reading;
use crate::deferred_rows::{DeferredRows, MAX_DEFERRED_BYTES};
use crate::installation::unexpected;
use crate::layout::Layouts;
use crate::ledger::Discrepancy;
use crate::pgoutput::{Old, Relation, Tuple};
use crate::route::Route;
use crate::row::Scratch;

/// The stream brings one transaction at a time.
pub(crate) const STREAMED: TxKey = TxKey(0);

/// The old and the new row of a change.
pub(crate) type Rows<'a> = (Option<Old<'a>>, Option<Tuple<'a>>);

#[derive(Default)]
pub(crate) struct Relations {
    pub(crate) layouts: Layouts,
    known: BTreeMap<u32, KnownRelation>,
    deferred: BTreeMap<u32, DeferredRows>,
    /// The relations whose deferred rows had to go early in this transaction.
    overflowed: BTreeSet<u32>,
    scratch: [Scratch; 2],
}

struct KnownRelation {
    relation: Relation,
    /// Found at its first change. `None` if its changes are passed over.
    route: Option<Route>,
    is_routed: bool,
    /// The key of each partition that logs only that. Where changes bear the name of the table at the
    /// top, as before the upgrade, the stream passes such a key off as a whole row.
    partition_keys: BTreeMap<u32, Vec<String>>,
}

impl Relations {
    pub(crate) fn describe(
        &mut self,
        relation: Relation,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        match self.known.get_mut(&relation.oid) {
            // What the message does not say, such as the key under FULL, may have changed.
            Some(known) if known.relation == relation => known.is_routed = false,
            before => {
                let partition_keys = before.map(|k| k.partition_keys.clone()).unwrap_or_default();
                self.release(relation.oid, sink)?;
                let known =
                    KnownRelation { relation, route: None, is_routed: false, partition_keys };
                self.known.insert(known.relation.oid, known);
            }
        }
        Ok(())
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

    /// The ledger has changed, so each relation is laid beside it again at its next change.
    pub(crate) fn forget_routes(&mut self) {
        self.known.values_mut().for_each(|known| known.is_routed = false);
        self.layouts.forget_user_types();
    }

    pub(crate) fn forget_route(&mut self, oid: u32) {
        self.known.entry(oid).and_modify(|known| known.is_routed = false);
    }

    /// Older servers do not describe a table again when its schema is renamed.
    pub(crate) fn rename_schema(&mut self, oid: u32, from: &str, to: &str) {
        if let Some(known) = self.known.get_mut(&oid).filter(|k| k.relation.schema == from) {
            to.clone_into(&mut known.relation.schema);
        }
    }

    /// The table under which a relation's changes are delivered, if they are.
    pub(crate) fn table(
        &mut self,
        oid: u32,
        reading: &mut Reading<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Option<&Table>, Fault> {
        let known = self.known.get_mut(&oid);
        let known = known.ok_or_else(|| unexpected("a change to a table it has not described"))?;
        let is_current = known.is_routed && known.route.as_ref().is_none_or(|r| r.holds(reading));
        // Deferred rows keep the layout that they came with.
        if !is_current && !self.deferred.contains_key(&oid) {
            known.route = Route::find(&known.relation, reading, &mut self.layouts)?;
            known.route.iter().try_for_each(|route| sink.table(&route.layout.table))?;
            known.is_routed = known.route.is_some() || reading.is_accounted();
        }
        Ok(known.route.as_ref().map(|route| &route.layout.table))
    }

    /// Delivers a truncate of the table that this relation's changes come under. Says whether it did.
    pub(crate) fn truncate(
        &mut self,
        oid: u32,
        reading: &mut Reading<'_>,
        sink: &mut dyn Sink,
    ) -> Result<bool, Fault> {
        let Some(table) = self.table(oid, reading, sink)? else { return Ok(false) };
        sink.change(STREAMED, table, Change::Truncate)?;
        Ok(true)
    }

    /// Delivers a change, unless its relation is passed over. Says whether it did.
    pub(crate) fn change(
        &mut self,
        oid: u32,
        is_insert: bool,
        (old, new): Rows<'_>,
        reading: &mut Reading<'_>,
        sink: &mut dyn Sink,
    ) -> Result<bool, Fault> {
        self.table(oid, reading, sink)?;
        let Some(KnownRelation { route: Some(route), partition_keys, .. }) =
            self.known.get_mut(&oid)
        else {
            return Ok(false);
        };
        let ordered = route.order.as_ref().map(|order| {
            [old.map(|old| old.tuple), new].map(|row| row.map(|row| row.in_order(order)))
        });
        let (mut old, mut new) = match &ordered {
            None => (old, new),
            Some([old_row, new_row]) => {
                let old = old.zip(old_row.as_deref());
                (
                    old.map(|(old, row)| Old { tuple: Tuple(row), ..old }),
                    new_row.as_deref().map(Tuple),
                )
            }
        };
        if let Some(old) = &mut old {
            old.is_whole &= !partition_keys.values().any(|key| route.is_padded(old.tuple, key));
        }
        if !route.admits(oid, is_insert, (old, new), reading) {
            return Ok(false);
        }
        if !route.key_is_deferrable {
            let whole = route.made_whole(oid, (old, new), reading)?;
            let new = whole.as_deref().map(Tuple).or(new);
            return route.deliver(is_insert, (old, new), &mut self.scratch, sink).map(|()| true);
        }
        let (deferred, before) = (self.deferred.entry(oid).or_default(), old.map(|old| old.tuple));
        old = old.filter(|old| !deferred.cancel(old.tuple));
        if let Some(new) = new.take_if(|new| !old.is_some_and(|o| route.keeps_key(o.tuple, *new))) {
            deferred.add(new.filled_from(before));
        }
        if old.is_some() && self.overflowed.contains(&oid) {
            let reason = "a transaction wrote so much to it, under a deferrable key, that some of its \
                          inserts precede deletes that may name the same key";
            let discrepancy =
                Discrepancy { is_unconditional: true, ..Discrepancy::because(reason) };
            reading.position.ledger.owe(route.top, discrepancy);
        }
        if old.is_some() {
            route.deliver(false, (old, new), &mut self.scratch, sink)?;
        }
        if self.deferred.values().map(|deferred| deferred.bytes).sum::<usize>() > MAX_DEFERRED_BYTES
        {
            self.overflowed.extend(self.deferred.keys());
            self.release_all(sink)?;
        }
        Ok(true)
    }

    /// Delivers the deferred rows.
    pub(crate) fn end_transaction(&mut self, sink: &mut dyn Sink) -> Result<(), Fault> {
        self.overflowed.clear();
        self.release_all(sink)
    }

    pub(crate) fn release_all(&mut self, sink: &mut dyn Sink) -> Result<(), Fault> {
        while let Some(&oid) = self.deferred.keys().next() {
            self.release(oid, sink)?;
        }
        Ok(())
    }

    pub(crate) fn release(&mut self, oid: u32, sink: &mut dyn Sink) -> Result<(), Fault> {
        let route = self.known.get(&oid).and_then(|known| known.route.as_ref());
        let (Some(deferred), Some(route)) = (self.deferred.remove(&oid), route) else {
            return Ok(());
        };
        deferred
            .rows()
            .try_for_each(|row| route.deliver(true, (None, Some(row)), &mut self.scratch, sink))
    }
}
