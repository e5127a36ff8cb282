//! Table changes that have yet to be made good or reported, and how each is settled. No I/O.

use serde::{Deserialize, Serialize};
use tjnl_model::admin::SnapshotRequest;
use tjnl_model::scope::Scope;
use tjnl_model::{Response, TableChange};

use crate::layout::Layout;
use crate::plan::Plan;
use crate::sql::{Schema, capture};

/// A report's text is stored in `nvarchar(255)`.
const MAX_WHAT_UNITS: usize = 255;

/// A name under which a replay does not give the rows that the database has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Discrepancy {
    /// A layout that has this name.
    layout: i64,
    pub(crate) schema: String,
    pub(crate) table: String,
    what: String,
    changes_missed: bool,
    by_policy: bool,
}

/// What the operator has said about the discrepancies.
#[derive(Clone, Copy)]
pub(crate) enum OperatorAnswer<'a> {
    None,
    Accept,
    /// Send these tables to every queue, whether or not they are owed.
    Snapshot(&'a SnapshotRequest),
}

impl Discrepancy {
    pub(crate) fn new(id: i64, layout: &Layout, what: String) -> Self {
        let (schema, table) = (layout.schema.clone(), layout.name.clone());
        Self { layout: id, schema, table, what, changes_missed: false, by_policy: true }
    }

    pub(crate) fn of_joining(id: i64, layout: &Layout) -> Self {
        let discrepancy = Self::new(id, layout, "it has joined the capture".into());
        Self { changes_missed: true, by_policy: false, ..discrepancy }
    }

    pub(crate) fn change(&self) -> TableChange {
        let mut units = 0;
        let fits = |character: &char| {
            units += character.len_utf16();
            units <= MAX_WHAT_UNITS
        };
        let what: String = self.what.chars().take_while(fits).collect();
        let mut change = TableChange::new(Some(&self.schema), &self.table, what);
        (change.changes_missed, change.by_policy) = (self.changes_missed, self.by_policy);
        change
    }

    pub(crate) fn response(&self, scope: &Scope, is_accepted: bool) -> Response {
        match self.by_policy {
            true => scope.response(Some(&self.schema), &self.table, is_accepted),
            false => Response::Resend,
        }
    }

    fn names(&self, layout: &Layout) -> bool {
        self.schema == layout.schema && self.table == layout.name
    }
}

impl Plan {
    /// A name has one discrepancy. So a table that joins in the place of another is a change to that one.
    pub(crate) fn add_discrepancy(&mut self, discrepancy: Discrepancy) {
        let same = |old: &&mut Discrepancy| {
            old.schema == discrepancy.schema && old.table == discrepancy.table
        };
        match self.discrepancies.iter_mut().find(same) {
            Some(old) => {
                old.what = format!("{}; {}", old.what, discrepancy.what);
                old.changes_missed |= discrepancy.changes_missed;
            }
            None => self.discrepancies.push(discrepancy),
        }
    }

    /// Adds the reports and snapshots to the script, and leaves only the discrepancies that hold capture.
    pub(crate) fn settle(&mut self, schema: &Schema, scope: &Scope, answer: OperatorAnswer<'_>) {
        let is_asked = |schema: &str, name: &str| match answer {
            OperatorAnswer::Snapshot(request) => request.has_table(Some(schema), name),
            OperatorAnswer::None | OperatorAnswer::Accept => false,
        };
        let mut resent = Vec::new();
        for discrepancy in std::mem::take(&mut self.discrepancies) {
            let mut change = discrepancy.change();
            change.by_policy &= !is_asked(&discrepancy.schema, &discrepancy.table);
            match discrepancy.response(scope, matches!(answer, OperatorAnswer::Accept)) {
                Response::Hold if change.by_policy => {
                    self.discrepancies.push(discrepancy);
                    continue;
                }
                response => change.resent = !change.by_policy || response == Response::Resend,
            }
            self.script.0.push(capture::report(schema, discrepancy.layout, &change));
            let outcome = if change.resent { "is sent anew" } else { "is not sent anew" };
            self.news.push(format!("{change}; it {outcome}"));
            resent.extend(change.resent.then_some(discrepancy));
        }
        for discrepancy in &resent {
            if !self.current.iter().any(|(_, layout)| discrepancy.names(layout)) {
                self.script.0.push(capture::truncate(schema, discrepancy.layout));
            }
        }
        for (id, layout) in &self.current {
            if is_asked(&layout.schema, &layout.name) || resent.iter().any(|d| d.names(layout)) {
                self.script.0.push(capture::snapshot(schema, *id, layout, None));
            }
        }
    }
}
