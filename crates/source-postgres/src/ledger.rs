//! What the stream has accounted for: for each table, by oid, the form under which a replay gives
//! its rows, and what is owed where it does not.
//!
//! It is stored with the position, a line for each table. A transaction's edits reach the stored
//! form only when it is sealed, so a position never holds a part of one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use tjnl_model::scope::Scope;
use tjnl_model::{Response, TableChange};

use crate::exclusions::Departed;
use crate::form::{Form, FormColumn, Member, Name, reads_alike};
use crate::xid::Xid;

/// More reasons than this tell a reader nothing new.
const MAX_REASONS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ledger {
    accounts: BTreeMap<u32, Account>,
    vacated: BTreeMap<Name, Vacated>,
    departed: BTreeMap<u32, Departed>,
    /// For each table and each partition, the table at the top.
    tops: HashMap<u32, u32>,
    /// The table under whose account each name was last entered.
    holders: BTreeMap<Name, u32>,
    owing: BTreeSet<u32>,
    lines: BTreeMap<Key, Vec<u8>>,
    edited: BTreeSet<Key>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Account {
    pub(crate) form: Form,
    /// The members that are known to hold no row.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) empty: BTreeSet<u32>,
    /// The members that the stream has brought since the form was last checked.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) newcomers: BTreeMap<u32, Arrival>,
    /// The partitions that the stream has truncated since then, and in which transaction.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) truncated: BTreeMap<u32, Xid>,
    /// What rows have held since then that the form lacks, and the first transaction to hold it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) sightings: Vec<(Sighting, Xid)>,
    #[serde(rename = "debt", default, skip_serializing_if = "Option::is_none")]
    pub(crate) discrepancy: Option<Discrepancy>,
    /// The operator has accepted how it differs from its form.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_accepted: bool,
    /// A new table has taken its name, with a truncate, so a replay has none of its rows there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_lost_name: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Arrival {
    pub(crate) xid: Xid,
    /// See [`CatalogTable::attached_at`](crate::catalog::CatalogTable::attached_at).
    pub(crate) attached_at: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sighting {
    Column { name: String, type_oid: u32 },
    Label { type_oid: u32, label: String },
}

/// Why a replay of the stream would not give the rows that a table has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Discrepancy {
    pub(crate) reasons: Vec<String>,
    pub(crate) changes_missed: bool,
    /// It is sent to every queue, whatever `on_table_change` says.
    pub(crate) is_unconditional: bool,
    /// It has never been sent, so its changes are passed over.
    pub(crate) is_unsent: bool,
    /// A snapshot could not read it, so the next truncate in the stream will do as well.
    pub(crate) eludes_snapshots: bool,
}

/// A name under which a replay has rows of a table that is no longer there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Vacated {
    pub(crate) columns: Vec<FormColumn>,
    pub(crate) reason: String,
    pub(crate) is_accepted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Table(u32),
    Vacated(Name),
    Departed(u32),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line<A, V, D> {
    Table(u32, A),
    Vacated(Name, V),
    Departed(u32, D),
}

impl Ledger {
    pub(crate) fn decode<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let mut ledger = Self::default();
        for line in lines {
            match serde_json::from_slice(line).ok()? {
                Line::Table(oid, account) => ledger.insert(oid, account),
                Line::Vacated(name, vacated) => ledger.vacate(name, vacated),
                Line::Departed(oid, departed) => ledger.set_departed(oid, Some(departed)),
            }
        }
        ledger.seal();
        Some(ledger)
    }

    /// Appends the lines as of the last [`seal`](Self::seal).
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.reserve(self.lines.values().map(Vec::len).sum());
        self.lines.values().for_each(|line| out.extend(line));
    }

    pub(crate) fn has_edits(&self) -> bool {
        !self.edited.is_empty()
    }

    /// Makes the edits so far part of the stored form.
    pub(crate) fn seal(&mut self) {
        for key in std::mem::take(&mut self.edited) {
            let line = match &key {
                Key::Table(oid) => {
                    let account = self.accounts.get(oid);
                    match account.is_some_and(|account| account.discrepancy.is_some()) {
                        true => self.owing.insert(*oid),
                        false => self.owing.remove(oid),
                    };
                    account.map(|account| Line::Table(*oid, account))
                }
                Key::Departed(oid) => self.departed.get(oid).map(|d| Line::Departed(*oid, d)),
                Key::Vacated(name) => {
                    self.vacated.get(name).map(|v| Line::Vacated(name.clone(), v))
                }
            };
            match line.map(|line| serde_json::to_vec(&line).expect("it is plain data")) {
                Some(json) => self.lines.insert(key, [json, vec![b'\n']].concat()),
                None => self.lines.remove(&key),
            };
        }
    }

    pub(crate) fn get(&self, oid: u32) -> Option<&Account> {
        self.accounts.get(&oid)
    }

    /// For anything but its name and its members.
    pub(crate) fn edit(&mut self, oid: u32) -> Option<&mut Account> {
        let account = self.accounts.get_mut(&oid)?;
        self.edited.insert(Key::Table(oid));
        Some(account)
    }

    pub(crate) fn accounts(&self) -> impl Iterator<Item = (u32, &Account)> {
        self.accounts.iter().map(|(&oid, account)| (oid, account))
    }

    /// The table whose rows this table or partition holds.
    pub(crate) fn top_of(&self, oid: u32) -> Option<u32> {
        self.tops.get(&oid).copied()
    }

    pub(crate) fn holder_of(&self, name: &Name) -> Option<u32> {
        self.holders.get(name).copied()
    }

    pub(crate) fn insert(&mut self, oid: u32, account: Account) {
        self.remove(oid);
        // A table that has just been attached has its own account until the next look.
        self.tops.entry(oid).or_insert(oid);
        let partitions = account.form.members.keys().filter(|member| **member != oid);
        self.tops.extend(partitions.map(|&partition| (partition, oid)));
        if !account.has_lost_name {
            self.holders.insert(account.form.name.clone(), oid);
        }
        self.accounts.insert(oid, account);
        self.edited.insert(Key::Table(oid));
    }

    pub(crate) fn remove(&mut self, oid: u32) -> Option<Account> {
        let account = self.accounts.remove(&oid)?;
        for member in account.form.members.keys() {
            if self.tops.get(member) == Some(&oid) {
                self.tops.remove(member);
            }
        }
        if self.holders.get(&account.form.name) == Some(&oid) {
            self.holders.remove(&account.form.name);
        }
        self.edited.insert(Key::Table(oid));
        Some(account)
    }

    /// Enters a partition that the stream has brought, and that held no row before.
    pub(crate) fn add_member(&mut self, top: u32, oid: u32, member: Member, at: Arrival) {
        let Some(account) = self.edit(top) else { return };
        account.form.members.insert(oid, member);
        account.newcomers.insert(oid, at);
        account.empty.insert(oid);
        self.tops.insert(oid, top);
    }

    /// Notes that a table's rows are not, or no longer, under the name of its account.
    pub(crate) fn vacate_name_of(&mut self, account: &Account, scope: &Scope, reason: String) {
        if account.occupies_name(scope) {
            let (columns, is_accepted) = (account.form.columns.clone(), account.is_accepted);
            self.vacate(account.form.name.clone(), Vacated { columns, reason, is_accepted });
        }
    }

    pub(crate) fn vacate(&mut self, name: Name, vacated: Vacated) {
        self.edited.insert(Key::Vacated(name.clone()));
        self.vacated.insert(name, vacated);
    }

    pub(crate) fn vacated(&self) -> &BTreeMap<Name, Vacated> {
        &self.vacated
    }

    /// Takes a name off the vacated ones, since it is being truncated or only reported.
    pub(crate) fn clear_name(&mut self, name: &Name) -> Option<Vacated> {
        let vacated = self.vacated.remove(name)?;
        self.edited.insert(Key::Vacated(name.clone()));
        Some(vacated)
    }

    pub(crate) fn departed(&self, oid: u32) -> Option<&Departed> {
        self.departed.get(&oid)
    }

    pub(crate) fn departed_oids(&self) -> Vec<u32> {
        self.departed.keys().copied().collect()
    }

    pub(crate) fn set_departed(&mut self, oid: u32, departed: Option<Departed>) {
        match departed {
            Some(departed) => self.departed.insert(oid, departed),
            None => self.departed.remove(&oid),
        };
        self.edited.insert(Key::Departed(oid));
    }

    pub(crate) fn owe(&mut self, oid: u32, discrepancy: Discrepancy) {
        let Some(account) = self.accounts.get(&oid) else { return };
        let mut sum = account.discrepancy.clone().unwrap_or_default();
        sum.add(discrepancy);
        if account.discrepancy.as_ref() != Some(&sum)
            && let Some(account) = self.edit(oid)
        {
            account.discrepancy = Some(sum);
        }
    }

    /// The operator accepts how these tables differ, and every name that has gone.
    pub(crate) fn accept(&mut self, tables: Vec<u32>) {
        for oid in tables {
            if let Some(account) = self.edit(oid) {
                account.is_accepted = true;
            }
        }
        self.edited.extend(self.vacated.keys().cloned().map(Key::Vacated));
        self.vacated.values_mut().for_each(|vacated| vacated.is_accepted = true);
    }

    /// The accounts that owed something when it was last sealed, and still do.
    pub(crate) fn discrepancies(&self) -> impl Iterator<Item = (u32, &Account, &Discrepancy)> {
        self.owing.iter().filter_map(|&oid| {
            let account = self.accounts.get(&oid)?;
            Some((oid, account, account.discrepancy.as_ref()?))
        })
    }

    pub(crate) fn owes_anything(&self) -> bool {
        !self.owing.is_empty() || !self.vacated.is_empty()
    }
}

impl Account {
    pub(crate) fn new(form: Form) -> Self {
        Self {
            form,
            empty: BTreeSet::new(),
            newcomers: BTreeMap::new(),
            truncated: BTreeMap::new(),
            sightings: Vec::new(),
            discrepancy: None,
            is_accepted: false,
            has_lost_name: false,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.form.leaves().all(|leaf| self.empty.contains(&leaf))
    }

    pub(crate) fn is_unsent(&self) -> bool {
        self.discrepancy.as_ref().is_some_and(|discrepancy| discrepancy.is_unsent)
    }

    /// Whether the files may have brought anything of it under its name.
    pub(crate) fn occupies_name(&self, scope: &Scope) -> bool {
        let is_newborn = self.newcomers.len() == self.form.members.len() && self.is_empty();
        self.form.name.is_in(scope) && !self.has_lost_name && !self.is_unsent() && !is_newborn
    }

    /// What is to be done about `discrepancy`, which is its own or is about to be.
    pub(crate) fn response(&self, discrepancy: &Discrepancy, scope: &Scope) -> Response {
        match discrepancy.is_unconditional {
            true => Response::Resend,
            false => self.form.name.response(scope, self.is_accepted),
        }
    }
}

impl Sighting {
    pub(crate) fn is_in(&self, form: &Form) -> bool {
        match self {
            Self::Column { name, type_oid } => {
                form.columns.iter().any(|c| c.name == *name && reads_alike(c.type_oid, *type_oid))
            }
            Self::Label { type_oid, label } => {
                form.types.iter().any(|t| t.oid == *type_oid && t.labels.contains_key(label))
            }
        }
    }
}

impl Discrepancy {
    pub(crate) fn because(reason: impl Into<String>) -> Self {
        Self { reasons: vec![reason.into()], ..Self::default() }
    }

    pub(crate) fn missed(reason: impl Into<String>) -> Self {
        Self { changes_missed: true, ..Self::because(reason) }
    }

    pub(crate) fn of_new_table() -> Self {
        Self {
            is_unconditional: true,
            is_unsent: true,
            ..Self::missed("it has joined the capture")
        }
    }

    pub(crate) fn is_nothing(&self) -> bool {
        self.reasons.is_empty()
    }

    pub(crate) fn add(&mut self, other: Self) {
        for reason in other.reasons {
            if self.reasons.len() < MAX_REASONS && !self.reasons.contains(&reason) {
                self.reasons.push(reason);
            }
        }
        self.changes_missed |= other.changes_missed;
        self.is_unconditional |= other.is_unconditional;
        self.is_unsent |= other.is_unsent;
        self.eludes_snapshots |= other.eludes_snapshots;
    }

    pub(crate) fn report(&self, name: &Name) -> TableChange {
        let mut change = name.change(self.reasons.join("; "));
        change.changes_missed = self.changes_missed;
        change.by_policy = !self.is_unconditional;
        change
    }
}
