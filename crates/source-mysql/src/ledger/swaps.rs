//! Notices that a hidden column may have taken another column's name, where no statement has told of that.
//!
//! MySQL gives a column no identity but its name, so only its place and its type can show a swap. Neither
//! proves one, so capture is held, and the operator says which column has the hidden values.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tjnl_model::scope::Scope;
use tjnl_model::{Column, Fault, printable};

use super::Ledger;
use super::guards::{Guarded, is_same};

/// What shows a swap in one table, and what has been seen. Columns are named in lower case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Swaps {
    /// Whether a statement has moved or retyped columns since the server last listed them.
    pub(super) is_rearranged: bool,
    /// Each column's type as the server last listed it, if the table hides something.
    types: BTreeMap<String, String>,
    /// For a column that may be another one, the guards of that other.
    suspects: BTreeMap<String, BTreeSet<String>>,
}

impl Swaps {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Takes over what `earlier` had of a column that has been renamed.
    pub(super) fn carry(&mut self, earlier: &mut Self, old: &str, new: &str) {
        let (old, new) = (old.to_lowercase(), new.to_lowercase());
        self.types.extend(earlier.types.remove(&old).map(|it| (new.clone(), it)));
        self.suspects.extend(earlier.suspects.remove(&old).map(|it| (new, it)));
    }

    /// Takes the suspicions of the columns of the same names in `original`.
    pub(super) fn inherit(&mut self, original: &Self) {
        for (name, guards) in &original.suspects {
            self.suspects.entry(name.clone()).or_default().extend(guards.iter().cloned());
        }
    }

    /// A guard that the operator has taken out, or has written anew, ends the suspicions that it raised.
    pub(super) fn forget_removed(&mut self, scope: &Scope) {
        self.suspects.retain(|_, guards| {
            guards.retain(|text| scope.guards().any(|guard| guard.text() == *text));
            !guards.is_empty()
        });
    }

    /// Holds capture if this column may be a hidden one, and is not hidden in the same way.
    pub(super) fn refuse(&self, scope: &Scope, table: &str, column: &str) -> Result<(), Fault> {
        let Some(guards) = self.suspects.get(&column.to_lowercase()) else { return Ok(()) };
        let guards: Vec<_> = guards.iter().cloned().collect();
        scope.refuse_unguarded((None, table, column), &guards).map_err(|hold| {
            Fault::hold(format_args!(
                "columns of {} may have swapped names, so {}. If you know which column has the hidden \
                 values now, write the rule for that column in place of the old one; if that is the \
                 same rule, change its letter case",
                printable(table),
                hold.why_held().unwrap_or_default()
            ))
        })
    }
}

impl Guarded {
    /// Any column may be any other, after a statement that renames some and could not be read.
    pub(super) fn suspect_all(&mut self) {
        let names = self.names.clone();
        let hidden: Vec<_> = names.iter().filter(|name| !self.of(name).is_empty()).collect();
        for old in hidden {
            names.iter().for_each(|new| self.suspect(old, new));
        }
    }

    /// Lays the columns beside those that the server lists now. `columns` is empty if some cannot be read.
    pub(super) fn look_for_swaps(&mut self, names: &[String], columns: &[Column]) {
        let is_explained = std::mem::take(&mut self.swaps.is_rearranged);
        let types = columns.iter().filter(|_| self.has_guards());
        let types = types.map(|it| (it.name.to_lowercase(), it.source_type.clone())).collect();
        let earlier_types = std::mem::replace(&mut self.swaps.types, types);
        if is_explained || !self.has_guards() {
            return;
        }
        let mut pairs = self.pair_by_place(names);
        pairs.extend(pair_by_type(&earlier_types, &self.swaps.types));
        pairs.iter().for_each(|(old, new)| self.suspect(old, new));
    }

    /// Each earlier name, with an earlier name that has its place now.
    fn pair_by_place(&self, names: &[String]) -> Vec<(String, String)> {
        let stayed = self.names.iter().filter(|old| names.iter().any(|new| is_same(old, new)));
        let among_those = stayed.zip(names.iter().filter(|new| self.has(new)));
        // A chain of renames also brings a new name, and leaves the number of columns as it was.
        let among_all = self.names.iter().zip(names);
        let among_all =
            among_all.filter(|(_, new)| names.len() == self.names.len() && self.has(new));
        among_those.chain(among_all).map(|(old, new)| (old.clone(), new.clone())).collect()
    }

    fn suspect(&mut self, old: &str, new: &str) {
        let guards = self.of(old).to_vec();
        if !guards.is_empty() && !is_same(old, new) {
            self.swaps.suspects.entry(new.to_lowercase()).or_default().extend(guards);
        }
    }
}

/// Each name that has lost its type, with each earlier name that has gained that type.
fn pair_by_type(
    before: &BTreeMap<String, String>,
    now: &BTreeMap<String, String>,
) -> Vec<(String, String)> {
    let changed: Vec<_> =
        before.iter().filter(|(name, was)| now.get(*name) != Some(*was)).collect();
    let mut pairs = Vec::new();
    for &(old, was) in &changed {
        let heirs = changed.iter().filter(|(name, _)| now.get(*name) == Some(was));
        pairs.extend(heirs.map(|&(new, _)| (old.clone(), new.clone())));
    }
    pairs
}

impl Ledger {
    /// After a gap, an earlier statement no longer explains a column that is out of its place.
    pub(crate) fn note_gap(&mut self) {
        self.edit().tables.values_mut().for_each(|entry| entry.columns.swaps.is_rearranged = false);
    }
}
