//! Tells the sink of the ledger's discrepancies: as table changes, and with the checkpoints that they
//! make stale.

use std::collections::BTreeMap;
use std::sync::Arc;

use tjnl_model::scope::Scope;
use tjnl_model::source::{Commit, Sink, TxKey};
use tjnl_model::{Checkpoint, Fault, Response, TableChange};

use crate::catalog::Catalog;
use crate::catalog_watch::CatalogWatch;
use crate::ledger::{Discrepancy, Ledger};
use crate::position::PostgresPosition;
use crate::review::{Review, Timing};

const REPORTS: TxKey = TxKey(2);

/// Each change that is entered and not made good, and whether the operator has accepted it.
pub(crate) fn owed(ledger: &Ledger) -> impl Iterator<Item = (TableChange, bool)> {
    let tables = ledger
        .discrepancies()
        .map(|(_, a, discrepancy)| (discrepancy.report(&a.form.name), a.is_accepted));
    tables.chain(ledger.vacated().iter().map(|(name, v)| (name.change(&v.reason), v.is_accepted)))
}

/// The names whose rows a replay has wrong, by the ledger or by these catalogs, once each.
pub(crate) fn stale(
    position: &PostgresPosition,
    catalogs: &[Arc<Catalog>],
    timing: Timing,
    watch: &mut CatalogWatch,
) -> Result<Vec<TableChange>, Fault> {
    let (ledger, scope) = (&position.ledger, &watch.installation.scope);
    let mut changes: Vec<_> = owed(ledger).collect();
    for catalog in catalogs {
        let review = Review::new(&mut watch.sql, scope, position, catalog, timing)?;
        let is_accepted = |oid| ledger.get(oid).is_some_and(|account| account.is_accepted);
        changes.extend(review.changes(ledger, scope).into_iter().map(|(o, c)| (c, is_accepted(o))));
    }
    let is_excused = |(change, is_accepted): &(TableChange, bool)| {
        let response = scope.response(change.schema.as_deref(), &change.table, true);
        *is_accepted && change.by_policy && response == Response::Report
    };
    Ok(once_each(changes.into_iter().filter(|change| !is_excused(change)).map(|(c, _)| c)))
}

/// Merges the changes of each name.
pub(crate) fn once_each(changes: impl IntoIterator<Item = TableChange>) -> Vec<TableChange> {
    let mut merged = BTreeMap::<_, TableChange>::new();
    for change in changes {
        let sum =
            merged.entry((change.schema.clone(), change.table.clone())).or_insert(change.clone());
        if !sum.what.contains(&change.what) {
            sum.what = format!("{}; {}", sum.what, change.what);
        }
        sum.changes_missed |= change.changes_missed;
        sum.by_policy &= change.by_policy;
    }
    merged.into_values().collect()
}

pub(crate) fn release_checkpoints(
    position: &mut PostgresPosition,
    stale: &[TableChange],
    sink: &mut dyn Sink,
) -> Result<(), Fault> {
    for (name, id) in std::mem::take(&mut position.waiting_checkpoints) {
        sink.stale_checkpoint(&Checkpoint::new(&name, id.as_deref())?, stale)?;
    }
    Ok(())
}

/// Reports the changes that need nothing more, and takes them off the ledger. Says whether there were any.
pub(crate) fn report(
    ledger: &mut Ledger,
    scope: &Scope,
    sink: &mut dyn Sink,
) -> Result<bool, Fault> {
    let tables = ledger
        .discrepancies()
        .filter(|(_, a, discrepancy)| a.response(discrepancy, scope) == Response::Report);
    let tables: Vec<_> = tables.map(|(oid, ..)| oid).collect();
    let names = ledger.vacated().iter();
    let names = names.filter(|(name, v)| name.response(scope, v.is_accepted) == Response::Report);
    let names: Vec<_> = names.map(|(name, _)| name.clone()).collect();
    let mut changes = Vec::new();
    for oid in tables {
        let account = ledger.edit(oid).expect("it was found there");
        changes.extend(
            account
                .discrepancy
                .take()
                .map(|discrepancy: Discrepancy| discrepancy.report(&account.form.name)),
        );
        account.is_accepted = false;
    }
    for name in names {
        changes.extend(ledger.clear_name(&name).map(|vacated| name.change(vacated.reason)));
    }
    if changes.is_empty() {
        return Ok(false);
    }
    ledger.seal();
    let mut commit = Commit::default();
    commit.table_changes = once_each(changes);
    commit.table_changes.iter().for_each(|change| tracing::info!("{change}; it is not sent anew"));
    sink.commit(REPORTS, commit)?;
    Ok(true)
}
