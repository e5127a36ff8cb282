//! Lays a catalog beside the ledger, and enters what differs.

use std::collections::BTreeSet;

use tjnl_model::scope::Scope;
use tjnl_model::{Fault, TableChange};

use crate::catalog::{Catalog, CatalogTable};
use crate::compare::Comparison;
use crate::exclusions::Departed;
use crate::form::{Form, Name};
use crate::installation::Sql;
use crate::ledger::{Account, Discrepancy, Ledger};
use crate::position::PostgresPosition;
use crate::sql::oid_array;
use crate::xid::Xid;
use crate::{check, evidence, likeness};

/// How a catalog differs from the ledger.
pub(crate) struct Review<'a> {
    catalog: &'a Catalog,
    timing: Timing,
    pub(crate) findings: Vec<Finding<'a>>,
}

/// How a catalog lies to the stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timing {
    /// It is as of the very point that the stream has reached.
    Exact,
    /// The stream may have brought transactions that it does not show.
    Loose,
    /// As `Loose`, and the tables may have gone on changing for a long time since.
    Past,
}

pub(crate) enum Finding<'a> {
    /// It has another form, and the discrepancy is nothing if its rows are the same.
    Altered { table: &'a CatalogTable, form: Form, discrepancy: Discrepancy },
    /// There is no reason to give for an empty table that has become a partition.
    Left { oid: u32, reason: Option<String> },
    /// It is in scope, and has no account.
    New(&'a CatalogTable),
}

impl<'a> Review<'a> {
    pub(crate) fn new(
        sql: &mut dyn Sql,
        scope: &Scope,
        position: &PostgresPosition,
        catalog: &'a Catalog,
        timing: Timing,
    ) -> Result<Self, Fault> {
        let mut review = Self { catalog, timing, findings: Vec::new() };
        let triggers = catalog.heading.triggers;
        for (oid, account) in position.ledger.accounts() {
            if account.newcomers.get(&oid).is_some_and(|arrival| !review.sees(arrival.xid)) {
                continue;
            }
            let Some(table) = catalog.table(oid).filter(|t| check::is_candidate(scope, t)) else {
                let is_partition = catalog.top_of(oid).is_some_and(|top| top.oid != oid);
                let reason =
                    (!is_partition || !account.is_empty()).then(|| why_it_left(catalog, oid));
                review.findings.push(Finding::Left { oid, reason });
                continue;
            };
            let form = Form::of(table, scope, account.form.exclusions_under(scope, catalog));
            let has_notes = !account.newcomers.is_empty()
                || !account.truncated.is_empty()
                || !account.sightings.is_empty();
            if form != account.form || has_notes || !table.is_published() {
                let comparison = Comparison {
                    account,
                    table,
                    now: &form,
                    visibility: (timing != Timing::Exact).then_some(&catalog.heading.snapshot),
                    is_past: timing == Timing::Past,
                    horizon: position.horizon,
                    was_watched: triggers.is_some() && triggers == position.triggers,
                };
                let discrepancy = comparison.discrepancy(sql)?;
                review.findings.push(Finding::Altered { table, form, discrepancy });
            }
        }
        let is_new = |table: &&CatalogTable| position.ledger.get(table.oid).is_none();
        let new = catalog.tables.iter().filter(is_new).filter(|t| check::is_candidate(scope, t));
        review.findings.extend(new.map(Finding::New));
        Ok(review)
    }

    /// The names whose rows a replay would have wrong by these findings, each after its table's oid.
    pub(crate) fn changes(&self, ledger: &Ledger, scope: &Scope) -> Vec<(u32, TableChange)> {
        let mut changes = Vec::new();
        let old_name = |oid: u32, reason: &str| {
            let account = ledger.get(oid).filter(|account| account.occupies_name(scope))?;
            Some((oid, account.form.name.change(reason)))
        };
        for finding in &self.findings {
            match finding {
                Finding::Altered { discrepancy, .. } if discrepancy.is_nothing() => {}
                Finding::Altered { table, form, discrepancy } => {
                    changes.push((table.oid, discrepancy.report(&form.name)));
                    if ledger.get(table.oid).is_some_and(|old| old.form.name != form.name) {
                        changes.extend(old_name(table.oid, &renamed_to(&form.name)));
                    }
                }
                Finding::Left { oid, reason } => {
                    changes.extend(reason.as_ref().and_then(|reason| old_name(*oid, reason)))
                }
                Finding::New(table) => {
                    changes.push((table.oid, Discrepancy::of_new_table().report(&Name::of(table))));
                }
            }
        }
        changes
    }

    /// Brings the ledger up to the catalog, which the stream must have reached.
    pub(crate) fn enter(
        mut self,
        sql: &mut dyn Sql,
        scope: &Scope,
        position: &mut PostgresPosition,
    ) -> Result<(), Fault> {
        let (ledger, mut unseen_leaves) = (&mut position.ledger, Vec::new());
        // Before the forms of the tables that have left are gone.
        for finding in &self.findings {
            if let Finding::New(table) = finding {
                likeness::refuse_copy(scope, ledger, table)?;
            }
        }
        // Names are given up before they are taken, which the order of the findings sees to.
        for finding in std::mem::take(&mut self.findings) {
            match finding {
                Finding::Left { oid, reason } => {
                    let account = ledger.remove(oid).expect("the review found it there");
                    note_departures(ledger, oid, &account.form, None);
                    if let Some(reason) = reason {
                        ledger.vacate_name_of(&account, scope, reason);
                    }
                }
                Finding::Altered { table, form, discrepancy } => {
                    let old = ledger.remove(table.oid).expect("the review found it there");
                    form.check_exclusions(scope)?;
                    note_departures(ledger, table.oid, &old.form, Some(&form));
                    if old.form.name != form.name {
                        ledger.vacate_name_of(&old, scope, renamed_to(&form.name));
                    }
                    let unseen = form.leaves().filter(|leaf| !old.form.members.contains_key(leaf));
                    unseen_leaves.extend(unseen.map(|leaf| (table.oid, leaf)));
                    ledger.insert(table.oid, self.carried_over(old, form, discrepancy));
                }
                Finding::New(table) if table.is_published() => {
                    let exclusions =
                        ledger.departed(table.oid).map(|known| known.exclusions_in(table));
                    let form = Form::of(table, scope, exclusions.unwrap_or_default());
                    form.check_exclusions(scope)?;
                    ledger.set_departed(table.oid, None);
                    let account = Account {
                        discrepancy: Some(Discrepancy::of_new_table()),
                        ..Account::new(form)
                    };
                    ledger.insert(table.oid, account);
                }
                Finding::New(_) => {}
            }
        }
        note_empty_leaves(sql, ledger, &unseen_leaves)?;
        forget_the_dropped(sql, ledger)?;
        position.note_look(&self.catalog.heading);
        Ok(())
    }

    fn sees(&self, xid: Xid) -> bool {
        self.timing == Timing::Exact || self.catalog.heading.snapshot.sees(xid)
    }

    /// The account under its new form, with the notes that are newer than the catalog.
    fn carried_over(
        &self,
        mut account: Account,
        mut form: Form,
        discrepancy: Discrepancy,
    ) -> Account {
        account.newcomers.retain(|_, arrival| !self.sees(arrival.xid));
        account.truncated.retain(|_, xid| !self.sees(*xid));
        account.sightings.retain(|(sighting, xid)| !self.sees(*xid) && !sighting.is_in(&form));
        let newcomers = account.newcomers.keys();
        form.members
            .extend(newcomers.filter_map(|oid| Some((*oid, *account.form.members.get(oid)?))));
        account.empty.retain(|oid| discrepancy.is_nothing() && form.members.contains_key(oid));
        account.has_lost_name &= account.form.name == form.name;
        if !discrepancy.is_nothing() {
            account.discrepancy.get_or_insert_default().add(discrepancy);
        }
        account.is_accepted &= account.discrepancy.is_some();
        Account { form, ..account }
    }
}

/// Keeps the exclusions of each member that a table no longer has, which may join as a table of its own.
fn note_departures(ledger: &mut Ledger, top: u32, then: &Form, now: Option<&Form>) {
    for &oid in
        then.members.keys().filter(|oid| now.is_none_or(|now| !now.members.contains_key(oid)))
    {
        if let Some(departed) = Departed::of(then, oid != top) {
            ledger.set_departed(oid, Some(departed));
        }
    }
}

fn forget_the_dropped(sql: &mut dyn Sql, ledger: &mut Ledger) -> Result<(), Fault> {
    let departed = ledger.departed_oids();
    if !departed.is_empty() {
        let query =
            format!("SELECT unnest({}) EXCEPT SELECT oid FROM pg_class", oid_array(departed));
        for row in sql.rows(&query)? {
            ledger.set_departed(row.parse(0)?, None);
        }
    }
    Ok(())
}

/// Asks which of these leaves, each given after its table, hold no row.
pub(crate) fn note_empty_leaves(
    sql: &mut dyn Sql,
    ledger: &mut Ledger,
    leaves: &[(u32, u32)],
) -> Result<(), Fault> {
    let with_file =
        |&(top, leaf): &(u32, u32)| Some((leaf, ledger.get(top)?.form.members.get(&leaf)?.file));
    let empty = match leaves {
        [] => BTreeSet::new(),
        _ => evidence::empty_leaves(sql, leaves.iter().filter_map(with_file))?,
    };
    for (table, leaf) in leaves.iter().filter(|(_, leaf)| empty.contains(leaf)) {
        ledger.edit(*table).map(|account| account.empty.insert(*leaf));
    }
    Ok(())
}

pub(crate) fn renamed_to(name: &Name) -> String {
    format!("it was renamed to {name}")
}

fn why_it_left(catalog: &Catalog, oid: u32) -> String {
    match catalog.top_of(oid) {
        None => "it was dropped, or is no longer in `tables`".to_owned(),
        Some(top) if top.oid != oid => format!("it has become a partition of {top}"),
        Some(table) if !table.is_logged => "it has become unlogged".to_owned(),
        Some(table) => format!("it is now {table}, which is not captured"),
    }
}
