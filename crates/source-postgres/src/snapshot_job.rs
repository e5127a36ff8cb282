//! Which tables one snapshot sends, and what that settles.

use std::collections::{BTreeMap, BTreeSet};

use tjnl_model::scope::Scope;
use tjnl_model::source::{Change, Commit, Sink, TxKey};
use tjnl_model::{Fault, Response};

use crate::catalog::{Catalog, CatalogTable};
use crate::catalog_watch::CatalogWatch;
use crate::discrepancies;
use crate::form::{self, Name};
use crate::layout::Layouts;
use crate::ledger::{Account, Discrepancy};
use crate::position::{PostgresPosition, Request};

pub(crate) const SNAPSHOT: TxKey = TxKey(1);

/// What one snapshot is to send.
pub(crate) struct SnapshotJob {
    /// Those that can be read, as far as the catalog tells.
    pub(crate) tables: BTreeSet<u32>,
    /// The names that are truncated, since no table has them now.
    names: Vec<Name>,
    pub(crate) request: Option<Request>,
}

/// For each table that a snapshot has sent, the leaves that had no row.
pub(crate) type Sent = BTreeMap<u32, BTreeSet<u32>>;

impl SnapshotJob {
    /// What is owed and can be done, if anything.
    pub(crate) fn next(
        position: &PostgresPosition,
        catalog: &Catalog,
        scope: &Scope,
    ) -> Option<Self> {
        let ledger = &position.ledger;
        let can_send = |oid: &u32| catalog.table(*oid).is_some_and(can_be_sent);
        let mut job = Self { tables: BTreeSet::new(), names: Vec::new(), request: None };
        for (oid, account, discrepancy) in ledger.discrepancies() {
            job.tables
                .extend((account.response(discrepancy, scope) == Response::Resend).then_some(oid));
        }
        if position.first_snapshot {
            job.tables.extend(ledger.accounts().map(|(oid, _)| oid));
        }
        job.tables.retain(can_send);
        let is_asked = position.requests.iter().any(|request| request.only_queue.is_none());
        for (name, vacated) in ledger.vacated() {
            if is_asked || name.response(scope, vacated.is_accepted) == Response::Resend {
                match ledger.holder_of(name) {
                    Some(holder) => job.tables.extend(Some(holder).filter(can_send)),
                    None => job.names.push(name.clone()),
                }
            }
        }
        let is_busy = position.first_snapshot || !job.tables.is_empty() || !job.names.is_empty();
        for request in position.requests.iter().filter(|r| !is_busy || r.only_queue.is_none()) {
            let wanted = wanted_by(request, position);
            if wanted.is_empty() || wanted.iter().any(can_send) {
                job.tables.extend(wanted.into_iter().filter(can_send));
                job.request = Some(request.clone());
                break;
            }
        }
        (is_busy || job.request.is_some()).then_some(job)
    }

    pub(crate) fn serves(&self, request: &Request) -> bool {
        self.request
            .as_ref()
            .is_some_and(|own| (own.lsn, &own.tables) == (request.lsn, &request.tables))
    }

    /// Tells the sink how it will commit, unless it may report table changes.
    pub(crate) fn foretell(&self, position: &PostgresPosition, sink: &mut dyn Sink) {
        let is_owed =
            |oid: &u32| position.ledger.get(*oid).is_some_and(|a| a.discrepancy.is_some());
        let reports =
            !self.names.is_empty() || !position.first_snapshot && self.tables.iter().any(is_owed);
        if !reports {
            sink.foretell(SNAPSHOT, &self.plain_commit());
        }
    }

    fn plain_commit(&self) -> Commit {
        let mut commit = Commit::default();
        commit.only_queue = self.request.as_ref().and_then(|request| request.only_queue.clone());
        commit
    }

    /// Truncates the names that have gone, commits the snapshot, and enters it in the position.
    pub(crate) fn finish(
        self,
        sent: &Sent,
        position: &mut PostgresPosition,
        (watch, layouts): (&mut CatalogWatch, &mut Layouts),
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        let mut commit = self.plain_commit();
        let asked = self.request.as_ref().map(|r| wanted_by(r, position)).unwrap_or_default();
        if commit.only_queue.is_none() {
            let mut changes = self.settle_tables(sent, &asked, position);
            for name in &self.names {
                let Some(vacated) = position.ledger.clear_name(name) else { continue };
                let relation = name.relation(&vacated.columns);
                if let Some(layout) =
                    layouts.of(watch, &relation, &form::hidden(&vacated.columns))?
                {
                    sink.change(SNAPSHOT, &layout.table, Change::Truncate)?;
                    let mut change = name.change(vacated.reason);
                    change.by_policy = !self.request.as_ref().is_some_and(|r| r.names(name))
                        && name.response(&watch.installation.scope, vacated.is_accepted)
                            != Response::Hold;
                    changes.push(change);
                }
            }
            commit.table_changes = discrepancies::once_each(changes);
            for change in &mut commit.table_changes {
                change.resent = true;
                tracing::info!("{change}; it is sent anew");
            }
        }
        if let Some(index) = position.requests.iter().position(|r| self.serves(r)) {
            let left: BTreeSet<_> = asked.into_iter().filter(|o| !sent.contains_key(o)).collect();
            match left.is_empty() {
                true => drop(position.requests.remove(index)),
                false => position.requests[index].left = Some(left),
            }
        }
        position.first_snapshot = false;
        position.ledger.seal();
        sink.commit(SNAPSHOT, commit)
    }

    fn settle_tables(
        &self,
        sent: &Sent,
        asked: &BTreeSet<u32>,
        position: &mut PostgresPosition,
    ) -> Vec<tjnl_model::TableChange> {
        let (ledger, mut changes) = (&mut position.ledger, Vec::new());
        let unread = ledger.accounts().map(|(oid, _)| oid).filter(|oid| !sent.contains_key(oid));
        for oid in unread.collect::<Vec<_>>() {
            if position.first_snapshot {
                ledger.owe(oid, Discrepancy::of_new_table());
            }
            if self.tables.contains(&oid)
                && ledger.get(oid).is_some_and(|a| a.discrepancy.is_some())
            {
                ledger.owe(oid, Discrepancy { eludes_snapshots: true, ..Discrepancy::default() });
            }
        }
        for (&oid, empty) in sent {
            let Some(Account { form, discrepancy, .. }) = ledger.remove(oid) else { continue };
            let vacated = ledger.clear_name(&form.name).map(|v| form.name.change(v.reason));
            let reports = discrepancy
                .map(|discrepancy| discrepancy.report(&form.name))
                .into_iter()
                .chain(vacated);
            for mut change in reports.filter(|_| !position.first_snapshot) {
                change.by_policy &= !asked.contains(&oid);
                changes.push(change);
            }
            ledger.insert(oid, Account { empty: empty.clone(), ..Account::new(form) });
        }
        changes
    }
}

/// The tables that a request has yet to get.
pub(crate) fn wanted_by(request: &Request, position: &PostgresPosition) -> BTreeSet<u32> {
    let accounts = position.ledger.accounts();
    accounts.filter(|(oid, a)| request.wants(*oid, &a.form.name)).map(|(oid, _)| oid).collect()
}

/// Whether its rows can be read, and the stream goes on from them.
fn can_be_sent(table: &CatalogTable) -> bool {
    table.is_published() && table.is_readable && !table.hides_rows && !table.is_unsafe_to_read()
}
