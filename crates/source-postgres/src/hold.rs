//! Holds capture for the operator: where `on_table_change` says so, and where an excluded column
//! would get out under another name.

use tjnl_model::scope::Scope;
use tjnl_model::{Fault, FaultKind, Response, TableChange};

use crate::catalog::Catalog;
use crate::debts;
use crate::form::Name;
use crate::position::Position;
use crate::review::{Finding, Review, Timing};
use crate::site::Sql;
use crate::watch::Watch;

/// Fails if capture must wait. It is tried again, so that a running one goes on once it may.
pub(crate) fn check(watch: &mut Watch, position: &Position) -> Result<(), Fault> {
    if !watch.site.scope.may_hold() {
        return Ok(());
    }
    let (catalog, scope) = (watch.latest.clone(), &watch.site.scope);
    let review = Review::new(&mut watch.sql, scope, position, &catalog, Timing::Loose)?;
    by_policy(&review, position, &catalog, scope)
}

/// Why capture would be held with the catalog as it is, for `status`.
pub(crate) fn reason(
    sql: &mut dyn Sql,
    scope: &Scope,
    position: &Position,
    catalog: &Catalog,
) -> Result<Option<String>, Fault> {
    let review = Review::new(sql, scope, position, catalog, Timing::Loose)?;
    let held = by_policy(&review, position, catalog, scope);
    let is_answered = position.lsn < catalog.heading.answered;
    let exposed = guard_exclusions(&review, position).err().filter(|_| !is_answered);
    Ok(held.err().or(exposed).map(|fault| fault.to_string()))
}

/// Fails if a rename has taken a column out of `exclude_columns`.
pub(crate) fn guard_exclusions(review: &Review<'_>, position: &Position) -> Result<(), Fault> {
    for finding in &review.findings {
        let Finding::Altered { table, form, .. } = finding else { continue };
        let Some(account) = position.ledger.get(table.oid).filter(|a| !a.is_accepted) else {
            continue;
        };
        for then in account.form.columns.iter().filter(|column| column.is_excluded) {
            let Some(now) = form.column(then.number).filter(|now| !now.is_excluded) else {
                continue;
            };
            if now.name != then.name || form.name != account.form.name {
                return Err(held(format!(
                    "the excluded column {:?} is now {:?} of {table}, which `exclude_columns` does not \
                     match; add a pattern for it and start tjnl again, or run `tjnl accept` to let \
                     its values out",
                    then.name, now.name
                )));
            }
        }
    }
    Ok(())
}

fn by_policy(
    review: &Review<'_>,
    position: &Position,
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
    let Some((change, _)) = found.chain(debts::owed(ledger)).find(holds) else { return Ok(()) };
    Err(held(format!(
        "{change}. on_table_change is \"stop\", so run `tjnl snapshot` to send the tables anew, or \
         `tjnl accept` to go on without that"
    )))
}

fn held(why: String) -> Fault {
    Fault::new(FaultKind::Transient, format!("capture is held: {why}"))
}
