//! Holds capture for the operator: where `on_table_change` says so, and where `exclude_columns` may
//! not do what it was meant to.

use std::sync::Arc;

use tjnl_model::admin::Severity;
use tjnl_model::scope::Scope;
use tjnl_model::{Fault, Remedy, Response, TableChange};

use crate::catalog::Catalog;
use crate::catalog_watch::CatalogWatch;
use crate::form::Name;
use crate::installation::Sql;
use crate::position::PostgresPosition;
use crate::review::{Finding, Review, Timing};
use crate::{check, discrepancies, likeness};

/// Fails if capture must wait. It is tried again, so that a running one goes on once it may.
pub(crate) fn check(watch: &mut CatalogWatch, position: &PostgresPosition) -> Result<(), Fault> {
    let (catalog, scope) = (watch.latest.clone(), &watch.installation.scope);
    // Any change to inheritance has the catalog read anew.
    if !watch.checked_for_heirs.ptr_eq(&Arc::downgrade(&catalog)) {
        likeness::refuse_heirs(&mut watch.sql, scope, &catalog)?;
        watch.checked_for_heirs = Arc::downgrade(&catalog);
    }
    likeness::refuse_copies(scope, &position.ledger, &catalog)?;
    if !scope.may_hold() {
        return Ok(());
    }
    let review = Review::new(&mut watch.sql, scope, position, &catalog, Timing::Loose)?;
    by_policy(&review, position, &catalog, scope)
}

/// Why capture would be held with the catalog as it is, for `status`.
pub(crate) fn reason(
    sql: &mut dyn Sql,
    scope: &Scope,
    position: &PostgresPosition,
    catalog: &Catalog,
) -> Result<Option<String>, Fault> {
    let review = Review::new(sql, scope, position, catalog, Timing::Loose)?;
    let exposed = review.findings.iter().try_for_each(|finding| match finding {
        Finding::Altered { form, .. } => form.check_exclusions(scope),
        _ => Ok(()),
    });
    let exposed = match likeness::refuse_in_catalog(sql, scope, &position.ledger, catalog) {
        Err(fault) if fault.why_held().is_none() => return Err(fault),
        alike => exposed.and(alike),
    };
    Ok(exposed.and(by_policy(&review, position, catalog, scope)).err().map(|why| why.to_string()))
}

/// Fails on a pattern of `exclude_columns` that has no `*` and has never matched a column. Says whether
/// the position has learnt anything.
pub(crate) fn check_patterns(
    scope: &Scope,
    position: &mut PostgresPosition,
    catalog: &Catalog,
) -> Result<bool, Fault> {
    let before = position.matched_exclusions.clone();
    let findings = check::exclusions(scope, &catalog.tables, &mut position.matched_exclusions);
    match findings.iter().find(|finding| finding.severity == Severity::Lack) {
        Some(lack) => Err(Fault::hold(check::describe(lack))),
        None => Ok(position.matched_exclusions != before),
    }
}

fn by_policy(
    review: &Review<'_>,
    position: &PostgresPosition,
    catalog: &Catalog,
    scope: &Scope,
) -> Result<(), Fault> {
    // The operator's answer lies ahead in the stream.
    if position.first_snapshot || position.lsn < catalog.heading.answered {
        return Ok(());
    }
    let ledger = &position.ledger;
    let is_accepted = |oid| ledger.get(oid).is_some_and(|account| account.is_accepted);
    let found = review.changes(ledger, scope).into_iter().map(|(oid, c)| (c, is_accepted(oid)));
    let holds = |(change, is_accepted): &(TableChange, bool)| {
        let schema = change.schema.clone().unwrap_or_default();
        let name = Name { schema, table: change.table.clone() };
        let has_gone = || !catalog.tables.iter().any(|table| Name::of(table) == name);
        let mut requests = position.requests.iter().filter(|request| request.only_queue.is_none());
        change.by_policy
            && name.response(scope, *is_accepted) == Response::Hold
            && !requests.any(|request| request.names(&name) || has_gone())
    };
    let Some((change, _)) = found.chain(discrepancies::owed(ledger)).find(holds) else {
        return Ok(());
    };
    let (resend, accept) = (Remedy::Snapshot, Remedy::AcceptTableChanges);
    let why = format!(
        "{change}. on_table_change is \"stop\", so run {resend} to send the tables anew, or \
         {accept} to go on without that"
    );
    Err(Fault::hold(why).with_remedies([resend, accept]))
}
