//! The names whose rows a replay has wrong, and what is to be done about each.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tjnl_model::scope::Scope;
use tjnl_model::{Fault, Response, Table, TableChange};

use super::entry::Layout;
use super::{Book, Ledger};

const MAX_REASONS: usize = 5;

/// Why a name must be sent anew.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Debt {
    reasons: Vec<String>,
    changes_missed: bool,
    /// Whether `on_table_change` has no say.
    is_unconditional: bool,
    pub(crate) urgency: Urgency,
    pub(crate) answer: Answer,
    /// Why the table cannot be captured as it is, and what mends that.
    obstacle: Option<String>,
    /// The layout of the table that has lost this name.
    pub(super) vacated: Option<Layout>,
    /// Whether only the catalog can tell that the table has really lost it.
    pub(crate) may_have_table: bool,
}

/// How soon a table is sent anew.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Urgency {
    /// It is owed again and again, so it waits for somebody to need it.
    ByCheckpoint,
    /// Once the migration seems to be over.
    #[default]
    Soon,
}

/// What the operator has said of a change that holds capture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    #[default]
    None,
    Accepted,
    /// The snapshot that was asked for will make it good.
    Asked,
}

impl Debt {
    /// DDL has changed the table's rows.
    pub(crate) fn because(reason: impl Into<String>) -> Self {
        Self { reasons: vec![reason.into()], ..Self::default() }
    }

    /// Every queue must get the table, whatever its policy.
    pub(crate) fn for_all(reason: impl Into<String>) -> Self {
        Self { is_unconditional: true, ..Self::because(reason) }
    }

    /// Single changes to the table have not been delivered.
    pub(crate) fn missed(reason: impl Into<String>) -> Self {
        Self { changes_missed: true, ..Self::for_all(reason) }
    }

    pub(crate) fn of_cascade() -> Self {
        let reason = "a foreign key may have cascaded to its rows, which the server does not log";
        Self { urgency: Urgency::ByCheckpoint, ..Self::missed(reason) }
    }

    pub(super) fn of_ignored_keys() -> Self {
        Self::missed("the foreign keys whose cascades to it are ignored have changed")
    }

    pub(super) fn of_joining() -> Self {
        Self::missed("it has joined the capture")
    }

    pub(super) fn vacating(self, layout: Option<Layout>) -> Self {
        Self { vacated: layout, ..self }
    }

    pub(crate) fn response(&self, scope: &Scope, name: &str) -> Response {
        match self.is_unconditional {
            true => Response::Resend,
            false => scope.response(None, name, self.answer == Answer::Accepted),
        }
    }

    pub(crate) fn report(&self, name: &str) -> TableChange {
        let what = self.obstacle.clone().unwrap_or_else(|| self.reasons.join("; "));
        let mut change = TableChange::new(None, name, what);
        (change.changes_missed, change.by_policy) = (self.changes_missed, !self.is_unconditional);
        change
    }

    pub(super) fn add(&mut self, other: Self) {
        for reason in other.reasons {
            if self.reasons.len() < MAX_REASONS && !self.reasons.contains(&reason) {
                self.reasons.push(reason);
            }
        }
        self.changes_missed |= other.changes_missed;
        self.is_unconditional |= other.is_unconditional;
        self.urgency = self.urgency.max(other.urgency);
        // An answer was to the changes so far.
        self.answer = Answer::None;
        self.vacated = other.vacated.or(self.vacated.take());
    }
}

impl Book {
    pub(super) fn owe(&mut self, name: &str, debt: Debt) {
        match self.debts.get_mut(name) {
            Some(earlier) => earlier.add(debt),
            None => drop(self.debts.insert(name.to_owned(), debt)),
        }
    }

    pub(super) fn obstruct(&mut self, name: &str, obstacle: Option<String>) {
        if obstacle.is_some() && !self.debts.contains_key(name) {
            self.owe(name, Debt::missed("it could not be captured for a time"));
        }
        if let Some(debt) = self.debts.get_mut(name) {
            debt.is_unconditional |= obstacle.is_some();
            debt.changes_missed |= obstacle.is_some();
            debt.obstacle = obstacle;
        }
    }
}

impl Ledger {
    pub(crate) fn debts(&self) -> &BTreeMap<String, Debt> {
        &self.book.debts
    }

    pub(crate) fn is_obstructed(&self, name: &str) -> bool {
        self.book.debts.get(name).is_some_and(|debt| debt.obstacle.is_some())
    }

    pub(crate) fn owe(&mut self, name: &str, debt: Debt) {
        // A cascade may come with every transaction.
        let is_known = |earlier: &Debt| {
            earlier.is_unconditional && debt.reasons.iter().all(|it| earlier.reasons.contains(it))
        };
        if !self.book.debts.get(name).is_some_and(is_known) {
            self.edit().owe(name, debt);
        }
    }

    /// Takes a name off the debts, and gives the report of why it was there.
    pub(crate) fn settle(&mut self, name: &str) -> Option<TableChange> {
        let book = self.edit();
        let debt = book.debts.remove(name)?;
        if let Some(entry) = book.tables.get_mut(name).filter(|entry| entry.given.is_none()) {
            entry.given.clone_from(&debt.vacated);
        }
        Some(debt.report(name))
    }

    /// Enters a table that a snapshot has sent to every queue. Its changes flow from here on.
    pub(crate) fn note_sent(&mut self, name: &str) -> Option<TableChange> {
        self.set_captured(name, true);
        self.settle(name)
    }

    /// Gives each debt the answer that `choose` makes of its name and its answer so far.
    pub(crate) fn answer(&mut self, choose: impl Fn(&str, Answer) -> Answer) {
        if self.book.debts.iter().any(|(name, debt)| choose(name, debt.answer) != debt.answer) {
            self.edit()
                .debts
                .iter_mut()
                .for_each(|(name, debt)| debt.answer = choose(name, debt.answer));
        }
    }

    /// The table by which to truncate a name, unless nothing has ever been delivered under it.
    pub(crate) fn last_given(&self, name: &str) -> Result<Option<Table>, Fault> {
        let own = self.book.tables.get(name).and_then(|entry| entry.given.as_ref());
        let layout = own.or(self.book.debts.get(name).and_then(|debt| debt.vacated.as_ref()));
        layout.map(|layout| layout.table(name)).transpose()
    }
}
