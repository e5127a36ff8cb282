//! One look at the tables and at what is installed, and the script that brings the two into line.
//!
//! Capture does this, and so do the commands that must not act on outdated triggers.

use tjnl_model::admin::{Finding, Severity};
use tjnl_model::{Fault, Response, TableChange};

use crate::catalog::{self, UserTable};
use crate::database::Database;
use crate::discrepancies::Discrepancy;
use crate::error::{Error, Result};
use crate::exclusions::Exclusions;
use crate::findings::one_line;
use crate::layout::{Field, Layout};
use crate::ledger::Ledger;
use crate::plan::{self, Plan, Probe, RecordedLayout};
use crate::sql::{Schema, Script, capture, install};

#[derive(Default)]
pub(crate) struct Review {
    pub(crate) ledger: Ledger,
    pub(crate) layouts: Vec<RecordedLayout>,
    pub(crate) tables: Vec<UserTable>,
    /// The patterns of `exclude_columns` that have never matched.
    pub(crate) idle_exclusions: Vec<Finding>,
    exclusions: Exclusions,
}

impl Database {
    /// Nothing need be installed.
    pub(crate) fn review(&mut self) -> Result<Review> {
        let (ledger, layouts) = match self.any_control()? {
            Some(_) => (self.ledger()?, self.layouts()?),
            None => Default::default(),
        };
        let (scope, known) = (&self.owner.scope, ledger.exclusions.clone().unwrap_or_default());
        let tables = catalog::survey(&mut self.connection, scope, &known)?;
        let (exclusions, idle_exclusions) = known.renewed(&tables, scope);
        Ok(Review { ledger, layouts, tables, idle_exclusions, exclusions })
    }

    /// Looks, and plans how to follow what has changed. Unless it `reads_rows`, it takes an added
    /// column for empty, and the plan is only good for telling the operator.
    pub(crate) fn follow(&mut self, reads_rows: bool) -> Result<(Review, Plan)> {
        // A review is several queries, and a table that is dropped among them, or whose trigger
        // another process renews, seems to lack its trigger.
        let mut doubted = None;
        loop {
            let review = self.review()?;
            let (schema, connection) = (&self.schema, &mut self.connection);
            let probe: Probe<'_> = &mut |layout: &Layout, added: &[&Field]| {
                Ok(reads_rows && connection.row(&capture::has_values(layout, added))?.flag(0)?)
            };
            let is_held = review.secrecy_hold(schema).is_some();
            match plan::follow(schema, &self.owner.scope, &review, is_held, probe) {
                Err(Error::Gap(_) | Error::Refused(_))
                    if doubted != Some(self.ledger()?.revision) =>
                {
                    doubted = Some(review.ledger.revision);
                }
                outcome => return outcome.map(|plan| (review, plan)),
            }
        }
    }

    /// Whether the triggers were made under another configuration, which a running capture may
    /// still have. Only whoever holds the capture lock may then change them.
    pub(crate) fn has_other_scope(&self, review: &Review) -> bool {
        review.ledger.revision > 0 && review.ledger.scope != self.scope_text()
    }

    fn scope_text(&self) -> String {
        format!("{:?}", self.owner.scope)
    }

    /// The ledger as it is once a plan has been carried out.
    pub(crate) fn ledger_after(&self, review: &Review, plan: &Plan) -> Ledger {
        let mut ledger = review.ledger.clone();
        (ledger.scope, ledger.discrepancies) = (self.scope_text(), plan.discrepancies.clone());
        if review.secrecy_hold(&self.schema).is_none() {
            ledger.exclusions = Some(review.exclusions.clone());
        }
        ledger
    }

    /// A plan's script, behind the ledger that goes with it. It is empty if there is nothing to do.
    pub(crate) fn script(&mut self, review: &Review, plan: &Plan) -> Result<Script> {
        let mut ledger = self.ledger_after(review, plan);
        let renews_procedure = !ledger.has_new_procedure && self.server()?.is_db_owner;
        ledger.has_new_procedure |= renews_procedure;
        let mut script = Script::default();
        if ledger != review.ledger || plan.renews_triggers {
            script.0.push(install::write_ledger(&self.schema, &ledger));
        }
        script.0.extend(renews_procedure.then(|| install::renew_procedure(&self.schema)));
        script.0.extend(plan.script.0.iter().cloned());
        Ok(script)
    }

    /// Why capture must wait for an answer to a table change, if it must.
    pub(crate) fn table_hold(&self, discrepancies: &[Discrepancy]) -> Option<Fault> {
        let holds = |discrepancy: &&Discrepancy| {
            discrepancy.response(&self.owner.scope, false) == Response::Hold
        };
        let mut held = discrepancies.iter().filter(holds);
        let first = held.next()?.change();
        let more = match held.count() {
            0 => String::new(),
            count => format!(" (and {count} more)"),
        };
        let why = format_args!("{first}{more}, and on_table_change is \"stop\"");
        Some(Fault::hold_for_table_change(why))
    }
}

impl Review {
    /// As it would be once the installation is removed, but for what is known of excluded columns.
    pub(crate) fn forget_installation(&mut self, schema: &Schema) {
        (self.ledger, self.layouts) = Default::default();
        for table in &mut self.tables {
            table.triggers.retain(|trigger| !schema.owns_trigger(&trigger.name));
        }
    }

    /// Why capture must wait for `exclude_columns` to be mended, if it must.
    pub(crate) fn secrecy_hold(&self, schema: &Schema) -> Option<Fault> {
        let unmatched = self.idle_exclusions.iter().find(|f| f.severity == Severity::Lack);
        unmatched.map(|finding| Fault::hold(one_line(finding))).or_else(|| self.exposure(schema))
    }

    /// The hold for a column that is, or may be, an excluded one under a new name.
    pub(crate) fn exposure(&self, schema: &Schema) -> Option<Fault> {
        let exposed = |UserTable { layout, exposure, .. }: &UserTable| {
            let (column, pattern) = exposure.as_ref()?;
            Some(Fault::exposure((Some(&layout.schema), &layout.name, column), pattern))
        };
        self.tables.iter().find_map(exposed).or_else(|| self.unknown_column(schema))
    }

    /// Format 1 did not record which columns it left out.
    fn unknown_column(&self, schema: &Schema) -> Option<Fault> {
        let excludes = self.exclusions.has_matches() || !self.idle_exclusions.is_empty();
        if self.ledger.exclusions.is_some() || !excludes {
            return None;
        }
        self.layouts.iter().filter(|old| old.is_current).find_map(|old| {
            let now = &plan::owner(schema, &self.tables, old)?.layout;
            let new = now.fields.iter().find(|field| old.layout.field(&field.name).is_none())?;
            Some(Fault::hold(format_args!(
                "the column {:?} of {} was not captured before tjnl was upgraded, and may be an \
                 excluded one under a new name. Add it to exclude_columns and start tjnl again; if \
                 it is no secret, take it out again afterwards",
                new.name,
                now.title()
            )))
        })
    }

    /// The tables in scope that cannot be captured.
    pub(crate) fn uncaptured(&self) -> Vec<TableChange> {
        let change = |UserTable { layout, obstacles, .. }: &UserTable| {
            let what = format!("it cannot be captured: {}", obstacles.first()?.reason);
            let mut change = TableChange::new(Some(&layout.schema), &layout.name, what);
            (change.changes_missed, change.by_policy) = (true, false);
            Some(change)
        };
        self.tables.iter().filter(|table| table.in_scope).filter_map(change).collect()
    }
}

/// Says what a failure to renew the triggers means.
pub(crate) fn explain(error: Error, layouts: &[RecordedLayout]) -> Error {
    let Error::Server { number, message } = error else { return error };
    let is_meant =
        |old: &&RecordedLayout| message == format!("{} {}", capture::NOT_DRAINED, old.id);
    match layouts.iter().find(is_meant) {
        Some(old) => Error::gap(format!(
            "a column's type, its masking or the key of {} changed, or an excluded column took \
             another's name, while changes to it were waiting, and the old trigger may have \
             rounded or mismatched some of them",
            old.layout.title()
        )),
        None => {
            let message = format!(
                "{message} That happened while capture was renewing the triggers of changed \
                 tables"
            );
            Error::Server { number, message }
        }
    }
}
