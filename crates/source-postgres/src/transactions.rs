//! Turns `pgoutput`'s messages into transactions and a position, whatever transport brought them.

use std::collections::{BTreeMap, BTreeSet};

use tjnl_model::source::{Commit, Sink};
use tjnl_model::time::Timestamp;
use tjnl_model::{Fault, TableChange};

use crate::admission::Reading;
use crate::catalog::Catalog;
use crate::catalog_watch::CatalogWatch;
use crate::installation::unexpected;
use crate::ledger::Discrepancy;
use crate::lsn::Lsn;
use crate::marker::Marker;
use crate::pgoutput::{self, Message};
use crate::position::{CommitId, PostgresPosition};
use crate::relations::{Relations, STREAMED};
use crate::review::{Finding, Review, Timing};
use crate::xid::Xid;
use crate::{continuity, hold, marker_actions};

const MICROS_FROM_1970_TO_2000: i64 = 946_684_800_000_000;
/// The sink is told of a commit beforehand once its changes are this long.
const FORETOLD_BYTES: usize = 1 << 20;

pub(crate) struct Transactions {
    /// Covers exactly what has been committed to the sink.
    pub(crate) position: PostgresPosition,
    /// The position holds more than an idle advance, so the journal must have it.
    pub(crate) has_news: bool,
    pub(crate) relations: Relations,
    open: Option<Open>,
    /// The server reads its log again from where the slot is confirmed. Up to the position, it must
    /// find what it found before: that proves the same past, for an idle advance too.
    is_proving: bool,
    /// The journal's last commit, if the server is to send that again.
    expected: Option<CommitId>,
    /// The relations of the last two messages, if they described any, the latest last.
    just_described: [Option<u32>; 2],
}

pub(crate) struct Open {
    commit: CommitId,
    pub(crate) xid: Xid,
    is_repeat: bool,
    /// Nothing of it has been read but its beginning.
    is_untouched: bool,
    pub(crate) has_changes: bool,
    /// The length of its changes so far.
    bytes: usize,
    has_described: bool,
    /// Each with its end in the log.
    pub(crate) markers: Vec<(Result<Marker, String>, Lsn)>,
    pub(crate) table_changes: Vec<TableChange>,
    truncated: Vec<u32>,
}

impl Open {
    fn for_sink(&self) -> Commit {
        let mut commit = Commit::default();
        let micros = self.commit.time_micros.saturating_add(MICROS_FROM_1970_TO_2000);
        commit.time = Some(Timestamp::from_micros(micros));
        commit.table_changes.clone_from(&self.table_changes);
        commit
    }
}

impl Transactions {
    /// `confirmed` is the slot's place. It falls back in a crash, and when the server is restored.
    pub(crate) fn new(position: PostgresPosition, confirmed: Lsn) -> Self {
        Self {
            is_proving: confirmed < position.lsn,
            expected: position.last_commit.filter(|commit| confirmed <= commit.lsn),
            position,
            has_news: false,
            relations: Relations::default(),
            open: None,
            just_described: [None; 2],
        }
    }

    pub(crate) fn is_between(&self) -> bool {
        self.open.is_none() && self.is_verified()
    }

    /// Whether another transaction may go to the sink now.
    pub(crate) fn is_at_boundary(&self) -> bool {
        !self.is_inside() && self.is_verified()
    }

    /// Whether a part of a transaction has been read.
    pub(crate) fn is_inside(&self) -> bool {
        self.open.as_ref().is_some_and(|open| !open.is_untouched)
    }

    pub(crate) fn is_verified(&self) -> bool {
        !self.is_proving
    }

    /// Where a stream must start, between two transactions.
    pub(crate) fn resumes_at(&self) -> Lsn {
        match (self.is_proving, self.expected) {
            (false, _) => self.position.lsn,
            (true, Some(expected)) => expected.lsn,
            (true, None) => Lsn(0),
        }
    }

    /// Whether every transaction that committed before `lsn` has been dealt with.
    pub(crate) fn has_reached(&self, lsn: Lsn) -> bool {
        self.is_verified() && self.open.as_ref().map_or(self.position.lsn, |o| o.commit.lsn) >= lsn
    }

    /// The server has nothing more for us that committed before `lsn`.
    pub(crate) fn advance(&mut self, lsn: Lsn) -> Result<(), Fault> {
        if self.expected.is_some_and(|expected| lsn > expected.lsn) {
            return Err(continuity::restored(self.position.lsn));
        }
        if self.open.is_none() {
            self.is_proving &= lsn < self.position.lsn;
            self.position.lsn = self.position.lsn.max(lsn);
        }
        Ok(())
    }

    /// Brings the ledger up to a catalog that the stream has reached.
    pub(crate) fn enter(
        &mut self,
        watch: &mut CatalogWatch,
        catalog: &Catalog,
        timing: Timing,
    ) -> Result<(), Fault> {
        let (position, scope) = (&mut self.position, &watch.installation.scope);
        let review = Review::new(&mut watch.sql, scope, position, catalog, timing)?;
        for finding in &review.findings {
            if let Finding::Altered { table, .. } = finding
                && let Some(account) = position.ledger.get(table.oid)
            {
                self.relations.rename_schema(table.oid, &account.form.name.schema, &table.schema);
            }
        }
        review.enter(&mut watch.sql, scope, position)?;
        position.ledger.seal();
        self.relations.forget_routes();
        self.has_news = true;
        Ok(())
    }

    pub(crate) fn take(
        &mut self,
        bytes: &[u8],
        watch: &mut CatalogWatch,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        let message = pgoutput::parse(bytes).ok_or_else(|| unexpected("a malformed change"))?;
        let described = std::mem::take(&mut self.just_described);
        self.open.iter_mut().for_each(|open| open.is_untouched = false);
        match message {
            Message::Begin { commit, xid } => self.begin(commit, Xid(xid))?,
            Message::Commit { end } => self.commit(end, watch, sink)?,
            Message::Relation(relation) => {
                self.just_described = [described[1], Some(relation.oid)];
                self.open.iter_mut().for_each(|open| open.has_described = true);
                self.relations.describe(relation, sink)?;
            }
            Message::Change { oid, is_insert, old, new } => {
                // A partition is described after its parent, if its change comes under that name.
                if let [Some(parent), Some(partition)] = described
                    && parent == oid
                {
                    self.relations.note_partition(parent, partition);
                }
                if let Some((open, relations, reading)) = &mut self.reading(watch)? {
                    open.has_changes |=
                        relations.change(oid, is_insert, (old, new), reading, sink)?;
                    let before = open.bytes;
                    open.bytes += bytes.len();
                    if before < FORETOLD_BYTES && open.bytes >= FORETOLD_BYTES {
                        sink.foretell(STREAMED, &open.for_sink());
                    }
                }
            }
            Message::Truncate(oids) => {
                if let Some((open, relations, reading)) = &mut self.reading(watch)? {
                    truncate(&oids, open, relations, reading, sink)?;
                }
            }
            Message::Logical { transactional, lsn, prefix, content } => {
                marker_actions::message(self, (prefix, content, transactional), lsn, watch, sink)?;
            }
            Message::Type { oid, built_in } => {
                self.just_described = described;
                self.relations.layouts.note_base_type(oid, built_in);
            }
            Message::Other => self.just_described = described,
        }
        Ok(())
    }

    /// The open transaction, unless the journal has it already.
    pub(crate) fn unread(&mut self) -> Result<Option<(&mut Open, Lsn)>, Fault> {
        let open =
            self.open.as_mut().ok_or_else(|| unexpected("a change outside a transaction"))?;
        let commit = open.commit.lsn;
        if open.is_repeat && !self.position.has_read(commit) {
            return Err(continuity::restored(self.position.lsn));
        }
        Ok((!open.is_repeat).then_some((open, commit)))
    }

    /// What it takes to deliver a change, unless changes are passed over just now.
    pub(crate) fn reading<'a>(
        &'a mut self,
        watch: &'a mut CatalogWatch,
    ) -> Result<Option<(&'a mut Open, &'a mut Relations, Reading<'a>)>, Fault> {
        if self.unread()?.is_none() || self.position.first_snapshot {
            return Ok(None);
        }
        let (position, relations) = (&mut self.position, &mut self.relations);
        Ok(self.open.as_mut().map(|open| {
            let reading = Reading { xid: open.xid, commit: open.commit.lsn, position, watch };
            (open, relations, reading)
        }))
    }

    fn begin(&mut self, commit: CommitId, xid: Xid) -> Result<(), Fault> {
        let expected = self.expected.take_if(|expected| expected.lsn <= commit.lsn);
        if expected.is_some_and(|expected| expected != commit) {
            return Err(continuity::restored(self.position.lsn));
        }
        let is_repeat = commit.lsn < self.position.lsn;
        self.is_proving &= is_repeat;
        let open = Open {
            commit,
            xid,
            is_repeat,
            is_untouched: true,
            has_changes: false,
            bytes: 0,
            has_described: false,
            markers: Vec::new(),
            table_changes: Vec::new(),
            truncated: Vec::new(),
        };
        match self.open.replace(open) {
            Some(_) => Err(unexpected("a transaction inside another")),
            None => Ok(()),
        }
    }

    fn commit(
        &mut self,
        end: Lsn,
        watch: &mut CatalogWatch,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        let open = self.open.take().ok_or_else(|| unexpected("a commit with no beginning"))?;
        if open.is_repeat {
            return Ok(());
        }
        self.relations.end_transaction(sink)?;
        let position = &mut self.position;
        let has_edits = position.ledger.has_edits();
        position.ledger.seal();
        if (has_edits || open.has_described) && watch.installation.scope.may_hold() {
            let known = watch.latest.clone();
            // A relation is described after any DDL, which a look may not have found yet.
            if !std::sync::Arc::ptr_eq(&known, &watch.after(open.xid)?) || has_edits {
                hold::check(watch, position)?;
            }
        }
        if open.has_changes || !open.table_changes.is_empty() {
            sink.commit(STREAMED, open.for_sink())?;
            self.has_news = true;
        }
        for left in position.requests.iter_mut().filter_map(|request| request.left.as_mut()) {
            left.retain(|oid| !open.truncated.contains(oid));
        }
        self.has_news |= has_edits;
        (position.lsn, position.last_commit) = (end, Some(open.commit));
        let previous = position.last_xid.replace(open.xid);
        if let Some(catalog) = watch.reached(open.commit.lsn) {
            self.enter(watch, &catalog, Timing::Loose)?;
            hold::check(watch, &self.position)?;
        }
        for (marker, marker_end) in open.markers {
            let at = marker_actions::MarkerCommit {
                xid: open.xid,
                previous,
                lsn: open.commit.lsn,
                marker_end,
            };
            marker_actions::marker(self, marker, at, watch, sink)?;
        }
        Ok(())
    }
}

/// The stream names the partitions that were truncated. That is a truncate of their table only if
/// they are all of it.
fn truncate(
    oids: &[u32],
    open: &mut Open,
    relations: &mut Relations,
    reading: &mut Reading<'_>,
    sink: &mut dyn Sink,
) -> Result<(), Fault> {
    let (mut tops, mut members) = (Vec::new(), BTreeMap::<u32, Vec<u32>>::new());
    for &oid in oids {
        relations.table(oid, reading, sink)?;
        let top = reading.owner(oid);
        tops.extend((!members.contains_key(&top)).then_some(top));
        members.entry(top).or_default().push(oid);
    }
    for top in tops {
        let (oids, ledger) = (&members[&top], &mut reading.position.ledger);
        let named: BTreeSet<_> = oids.iter().copied().collect();
        let is_named = |leaf: &u32| named.contains(leaf) || named.contains(&top);
        let mut is_whole = true;
        if let Some(account) = ledger.edit(top) {
            let leaves: Vec<_> = account.form.leaves().collect();
            is_whole = leaves.iter().all(is_named);
            let had_rows = oids.iter().any(|oid| !account.empty.contains(oid));
            for leaf in leaves.into_iter().filter(is_named) {
                account.empty.insert(leaf);
                account.truncated.extend((leaf != top).then_some((leaf, open.xid)));
            }
            if let Some(discrepancy) =
                account.discrepancy.take_if(|discrepancy| is_whole && discrepancy.eludes_snapshots)
            {
                let mut change = discrepancy.report(&account.form.name);
                (change.resent, change.by_policy) = (true, false);
                open.table_changes.push(change);
            } else if !is_whole && had_rows {
                ledger.owe(top, Discrepancy::because("a partition was truncated"));
            }
        }
        oids.iter().try_for_each(|oid| relations.release(*oid, sink))?;
        oids.iter().for_each(|oid| relations.forget_route(*oid));
        if is_whole && relations.truncate(oids[0], reading, sink)? {
            open.has_changes = true;
            open.truncated.push(top);
        }
    }
    Ok(())
}
