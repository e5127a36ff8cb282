//! Decides whose rows a relation of the stream holds, and notes in the ledger how it differs from
//! that table's form. A change that was undone before the catalog was read shows only here.

use tjnl_model::scope::Scope;
use tjnl_model::{Fault, Guard, Treatment};

use crate::catalog::{CatalogColumn, CatalogTable};
use crate::catalog_watch::CatalogWatch;
use crate::compare::{has_no_foreign_branch, is_pristine};
use crate::form::{FormColumn, Member, Name, reads_alike};
use crate::ledger::{Account, Arrival, Discrepancy, Ledger, Sighting, Vacated};
use crate::lsn::Lsn;
use crate::pgoutput::{Attribute, Relation};
use crate::position::PostgresPosition;
use crate::review::renamed_to;
use crate::xid::Xid;
use crate::{check, exclusions};

const OTHER_COLUMNS: &str = "rows were written under other columns";

/// The transaction that is being read, and what it can ask and alter.
pub(crate) struct Reading<'a> {
    pub(crate) xid: Xid,
    pub(crate) commit: Lsn,
    pub(crate) position: &'a mut PostgresPosition,
    pub(crate) watch: &'a mut CatalogWatch,
}

/// A relation as its changes are delivered.
pub(crate) struct Admitted {
    pub(crate) top: u32,
    /// Under the name of the table at the top, with the columns in its order.
    pub(crate) shape: Relation,
    /// For each of those columns, its index in the stream's rows. `None` if they are in order.
    pub(crate) order: Option<Vec<usize>>,
    /// Its identity is a key that does not name one row of the whole table.
    pub(crate) is_keyed_otherwise: bool,
    /// The names of the columns that are excluded.
    pub(crate) hidden: Vec<String>,
}

impl Reading<'_> {
    /// Whether the ledger's forms are older than this transaction.
    pub(crate) fn is_accounted(&self) -> bool {
        self.commit >= self.position.accounted_from
    }

    /// The table under which a relation's changes come, once it has been admitted.
    pub(crate) fn owner(&self, oid: u32) -> u32 {
        let later = || self.watch.latest.top_of(oid).map(|table| table.oid);
        let top = || self.position.ledger.top_of(oid).or_else(later);
        (self.commit >= self.position.upgraded_at).then(top).flatten().unwrap_or(oid)
    }

    /// `None` if its changes are passed over.
    pub(crate) fn admit(&mut self, relation: &Relation) -> Result<Option<Admitted>, Fault> {
        let (oid, shape) = (relation.oid, relation.clone());
        let mut admitted = Admitted {
            top: oid,
            shape,
            order: None,
            is_keyed_otherwise: false,
            hidden: Vec::new(),
        };
        if self.commit >= self.position.upgraded_at {
            let Some(top) = self.top_of(relation)? else { return Ok(None) };
            if top != oid {
                admitted = self.as_partition(top, relation)?;
                // Its columns are put in order by name, which hides a swap of names.
                let form = self.position.ledger.get(top).map(|account| &account.form);
                let member = form.filter(|_| self.is_accounted()).and_then(|f| f.members.get(&oid));
                if member.is_some_and(|member| !member.begins(relation)) {
                    let changes_missed = form.is_some_and(|form| !form.exclusions.is_empty());
                    self.position.ledger.owe(
                        top,
                        Discrepancy { changes_missed, ..Discrepancy::because(OTHER_COLUMNS) },
                    );
                    if changes_missed {
                        return Ok(None);
                    }
                }
            }
        } else if check::is_work_table(
            &self.watch.installation.scope,
            &relation.schema,
            &relation.name,
        ) {
            return Ok(None);
        }
        let (top, name) = (admitted.top, Name::of_relation(&admitted.shape));
        if !name.is_in(&self.watch.installation.scope) {
            let discrepancy =
                Discrepancy::missed(format!("rows were written while it was named {name}"));
            self.position.ledger.owe(top, discrepancy);
            return Ok(None);
        }
        let Some(hidden) = self.hidden_columns(top, &admitted.shape)? else {
            let discrepancy =
                Discrepancy::missed("an excluded column could not be told from the others");
            self.position.ledger.owe(top, discrepancy);
            return Ok(None);
        };
        admitted.hidden = hidden;
        if self.is_accounted() {
            note_name(&mut self.position.ledger, top, &name, &self.watch.installation.scope);
            note_columns(&mut self.position.ledger, &admitted, self.xid);
        } else if self.commit < self.position.upgraded_at {
            self.note_change_before_upgrade(&admitted.shape);
        }
        Ok((!self.position.ledger.get(top).is_some_and(Account::is_unsent)).then_some(admitted))
    }

    /// The ledger starts after the backlog of an upgrade, which may yet show what was changed in it.
    fn note_change_before_upgrade(&mut self, shape: &Relation) {
        let (ledger, name) = (&mut self.position.ledger, Name::of_relation(shape));
        let reason = "it was altered before the upgrade";
        let form = ledger.get(shape.oid).map(|account| account.form.clone());
        if form.as_ref().is_none_or(|form| form.name != name) {
            let columns = shape.attributes.iter().map(FormColumn::unnumbered).collect();
            ledger.vacate(
                name.clone(),
                Vacated { columns, reason: reason.to_owned(), is_accepted: false },
            );
        }
        let (Some(form), Some(now)) = (form, self.watch.latest.table(shape.oid)) else { return };
        let mut later = form.columns.iter();
        let is_same = |a: &Attribute| {
            later.next().is_some_and(|c| c.name == a.name && reads_alike(c.type_oid, a.type_oid))
        };
        let is_start = shape.attributes.iter().all(is_same);
        let mut filled = now.leaves().flat_map(|leaf| &leaf.columns).filter(|c| c.fills_old_rows);
        let has_new_default = filled.any(|c| shape.attributes.iter().all(|a| a.name != c.name));
        if form.name != name || !is_start || has_new_default {
            ledger.owe(shape.oid, Discrepancy::because(reason));
        }
    }

    /// `None` if a column of `shape` may be an excluded one, and that cannot be known.
    fn hidden_columns(&mut self, top: u32, shape: &Relation) -> Result<Option<Vec<String>>, Fault> {
        let (name, scope) = (Name::of_relation(shape), &self.watch.installation.scope);
        let names = || shape.attributes.iter().map(|attribute| &attribute.name);
        let Some(Account { form, .. }) = self.position.ledger.get(top) else {
            return Ok(Some(Vec::new()));
        };
        let mut exclusions = form.exclusions_under(scope, &self.watch.latest);
        // A pattern may name the column as it will be called further on in the stream.
        if let Some(now) = self.watch.latest.table(top) {
            let table = Name::of(now);
            let is_guarded = |c: &&CatalogColumn| {
                scope.treatment(table.column(&c.name), &[]) == Treatment::Excluded
                    || scope
                        .exclusions_of(table.column(&c.name), &[])
                        .iter()
                        .any(|it| Guard::is_of_rule(it))
            };
            for column in now.columns.iter().filter(is_guarded) {
                exclusions.learn(scope, &table, column.number, &column.name);
            }
        }
        if exclusions.is_empty()
            && names().all(|n| scope.exclusions_of(name.column(n), &[]).is_empty())
        {
            return Ok(Some(Vec::new()));
        }
        let (catalog, scope) = (self.watch.after(self.xid)?, &self.watch.installation.scope);
        let numbers = match self.is_accounted() {
            true => exclusions::numbers(shape, form, catalog.table(top)),
            false => {
                names().map(|n| Some(form.columns.iter().find(|c| c.name == *n)?.number)).collect()
            }
        };
        let Some(numbers) = numbers else { return Ok(None) };
        let (mut hidden, mut known) = (Vec::new(), form.exclusions.clone());
        for (column, number) in names().zip(numbers) {
            if number != 0 {
                known.learn_earlier_name((scope, &catalog), &name, number, column);
            }
            if exclusions.is_outdated(scope, (&name, number, column), catalog.table(top)) {
                return Ok(None);
            }
            hidden.extend(exclusions.hides(scope, &name, number, column)?.then(|| column.clone()));
        }
        if known != form.exclusions
            && let Some(account) = self.position.ledger.edit(top)
        {
            account.form.exclusions = known;
        }
        Ok(Some(hidden))
    }

    /// `None` for a table that has no account. It starts with a snapshot once a look finds it.
    fn top_of(&mut self, relation: &Relation) -> Result<Option<u32>, Fault> {
        if let Some(top) = self.position.ledger.top_of(relation.oid) {
            return Ok(Some(top));
        }
        let (catalog, ledger) = (self.watch.after(self.xid)?, &mut self.position.ledger);
        let known = |oid| Some((catalog.top_of(oid)?, ledger.get(catalog.top_of(oid)?.oid)?));
        let Some((table, account)) = known(relation.oid) else {
            if !catalog.top_of(relation.oid).is_some_and(|top| has_always_held(top, relation.oid)) {
                note_stray(ledger, relation);
            }
            return Ok(None);
        };
        match table.member(relation.oid) {
            Some(leaf) if is_pristine(leaf) && has_no_foreign_branch(table, &account.form) => {
                let arrival = Arrival { xid: self.xid, attached_at: leaf.attached_at };
                ledger.add_member(table.oid, leaf.oid, Member::of(leaf), arrival);
            }
            _ => {
                let name = Name::of_relation(relation);
                ledger.owe(
                    table.oid,
                    Discrepancy::missed(format!("the partition {name} came with rows")),
                );
            }
        }
        Ok(Some(table.oid))
    }

    fn as_partition(&mut self, top: u32, relation: &Relation) -> Result<Admitted, Fault> {
        let form = &self.position.ledger.get(top).expect("a top has an account").form;
        let attributes = &relation.attributes;
        let rank = |index: &usize| {
            let place = form.columns.iter().position(|c| c.name == attributes[*index].name);
            place.unwrap_or(usize::MAX)
        };
        let mut order: Vec<_> = (0..attributes.len()).collect();
        // A column that was renamed has no rank, and would move in a partition that is in order.
        if !order.iter().map(rank).filter(|rank| *rank != usize::MAX).is_sorted() {
            order.sort_by_key(rank);
        }
        let mut shape = Relation {
            schema: form.name.schema.clone(),
            name: form.name.table.clone(),
            attributes: order.iter().map(|&index| attributes[index].clone()).collect(),
            ..relation.clone()
        };
        let (mut is_keyed_otherwise, key) = (false, key_of(&shape.attributes));
        if !relation.identity_is_full && !form.key().eq(key.iter().map(String::as_str)) {
            let now = self.watch.after(self.xid)?.table(top).map(|table| table.relation());
            is_keyed_otherwise = now.is_none_or(|now| key_of(&now.attributes) != key);
        }
        for attribute in shape.attributes.iter_mut().filter(|_| is_keyed_otherwise) {
            attribute.key = form.key().any(|name| name == attribute.name);
        }
        Ok(Admitted {
            top,
            shape,
            order: (!order.is_sorted()).then_some(order),
            is_keyed_otherwise,
            hidden: Vec::new(),
        })
    }
}

fn has_always_held(table: &CatalogTable, oid: u32) -> bool {
    table.member(oid).is_some_and(|member| member.has_never_moved)
}

fn key_of(attributes: &[Attribute]) -> Vec<String> {
    attributes.iter().filter(|attribute| attribute.key).map(|a| a.name.clone()).collect()
}

/// A relation that is no partition now may have been one, made and taken away between two looks.
/// The stream does not say whose, so each table that it fits may have missed changes.
fn note_stray(ledger: &mut Ledger, relation: &Relation) {
    let has = |name: &str| relation.attributes.iter().any(|attribute| attribute.name == name);
    let fits = |(oid, account): &(u32, &Account)| {
        let is_whole = account.form.members.get(oid).is_some_and(|m| m.file == 0 && m.place != 0);
        is_whole && account.form.columns.iter().all(|column| has(&column.name))
    };
    let tables: Vec<_> = ledger.accounts().filter(fits).map(|(oid, _)| oid).collect();
    let reason = format!("{} may have been a partition of it", Name::of_relation(relation));
    tables.into_iter().for_each(|oid| ledger.owe(oid, Discrepancy::missed(reason.clone())));
}

fn note_name(ledger: &mut Ledger, top: u32, name: &Name, scope: &Scope) {
    if ledger.get(top).is_some_and(|account| account.form.name != *name)
        && let Some(mut account) = ledger.remove(top)
    {
        ledger.vacate_name_of(&account, scope, renamed_to(name));
        let old = std::mem::replace(&mut account.form.name, name.clone());
        ledger.insert(top, Account { has_lost_name: false, ..account });
        ledger.owe(top, Discrepancy::because(format!("it was renamed from {old}")));
    }
}

/// A row may have more columns than the form, at its end. Those are checked at the next look.
fn note_columns(ledger: &mut Ledger, admitted: &Admitted, xid: Xid) {
    let &Admitted { top, ref shape, ref hidden, .. } = admitted;
    let Some(Account { form, sightings, .. }) = ledger.get(top) else { return };
    let captured = form.columns.iter().filter(|column| !column.is_excluded);
    let sighted = sightings.iter().filter_map(|(sighting, _)| match sighting {
        Sighting::Column { name, type_oid } => Some((name, *type_oid)),
        Sighting::Label { .. } => None,
    });
    let mut brought = shape.attributes.iter().filter(|a| !hidden.contains(&a.name));
    let is_same = captured.map(|c| (&c.name, c.type_oid)).chain(sighted).all(|(name, type_oid)| {
        brought.next().is_some_and(|a| a.name == *name && reads_alike(a.type_oid, type_oid))
    });
    let sighting = |a: &Attribute| Sighting::Column { name: a.name.clone(), type_oid: a.type_oid };
    let new: Vec<_> = brought.map(|attribute| (sighting(attribute), xid)).collect();
    if !is_same {
        ledger.owe(top, Discrepancy::because(OTHER_COLUMNS));
    } else if !new.is_empty()
        && let Some(account) = ledger.edit(top)
    {
        account.sightings.extend(new);
    }
}
