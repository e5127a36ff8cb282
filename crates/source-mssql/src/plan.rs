//! What must change for the triggers to match the tables and the scope. No I/O.

use tjnl_model::scope::Scope;

use crate::catalog::UserTable;
use crate::discrepancies::Discrepancy;
use crate::error::{Error, Result};
use crate::layout::{Field, Layout};
use crate::review::Review;
use crate::sql::{Schema, Script, capture, install};

#[cfg(test)]
mod tests;

/// A row of our table of layouts. Ids are never used twice.
#[derive(Clone, Debug)]
pub(crate) struct RecordedLayout {
    pub(crate) id: i64,
    /// Whether it should have a trigger.
    pub(crate) is_current: bool,
    pub(crate) trigger_date: Option<String>,
    pub(crate) layout: Layout,
}

#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(crate) script: Script,
    pub(crate) renews_triggers: bool,
    /// What to tell the operator once the script has run.
    pub(crate) news: Vec<String>,
    /// The layouts that are current afterwards.
    pub(crate) current: Vec<(i64, Layout)>,
    /// What is owed afterwards.
    pub(crate) discrepancies: Vec<Discrepancy>,
    next_id: i64,
}

/// Says whether any of these columns of a table holds a value.
pub(crate) type Probe<'a> = &'a mut dyn FnMut(&Layout, &[&Field]) -> Result<bool>;

/// Gives every table in scope a new trigger, whatever became of its old one.
pub(crate) fn afresh(schema: &Schema, scope: &Scope, review: &Review) -> Plan {
    let (mut plan, tables) = (Plan::after(scope, review), &review.tables);
    for old in review.layouts.iter().filter(|old| old.is_current) {
        plan.stop(schema, old, owner(schema, tables, old));
        if !tables.iter().any(|table| table.layout.has_name_of(&old.layout)) {
            plan.vacate(scope, old, "it was dropped or renamed".into());
        }
    }
    for table in tables.iter().filter(|table| is_wanted(table)) {
        plan.start(schema, table, &table.layout);
    }
    plan
}

/// Follows changes to tables and to the scope, or reports the gap that they have left. While capture
/// `is_held` for an excluded column, it only renews the triggers that fail the application's writes.
pub(crate) fn follow(
    schema: &Schema,
    scope: &Scope,
    review: &Review,
    is_held: bool,
    probe: Probe<'_>,
) -> Result<Plan> {
    let (mut plan, tables) = (Plan::after(scope, review), &review.tables);
    let mut new: Vec<_> = tables.iter().filter(|table| is_wanted(table) && !is_held).collect();
    for old in review.layouts.iter().filter(|old| old.is_current) {
        let title = old.layout.title();
        let Some(table) = owner(schema, tables, old) else {
            let is_same = |now: &Layout| match old.layout.identity {
                Some(_) => now.identity == old.layout.identity,
                None => now.has_name_of(&old.layout),
            };
            if tables.iter().any(|table| table.in_scope && is_same(&table.layout)) {
                return Err(Error::gap(format!("capture's trigger on {title} has been dropped")));
            }
            plan.stop(schema, old, None);
            plan.vacate(scope, old, "it was dropped".into());
            continue;
        };
        new.retain(|other| !std::ptr::eq(*other, table));
        if !table.in_scope {
            plan.stop(schema, old, Some(table));
            plan.vacate(scope, old, format!("it was renamed to {}", table.layout.title()));
            plan.news.push(format!("{title} no longer matches `tables`, and is not captured"));
            continue;
        }
        check_trigger(schema, table, old)?;
        let mut layout = table.layout.clone();
        if is_held {
            layout.fields.retain(|field| old.layout.former(field).is_some());
            if !table.breaks_trigger_of(&old.layout) || layout.fields.is_empty() {
                plan.current.push((old.id, old.layout.clone()));
                continue;
            }
        }
        plan.renew(schema, scope, (old, &layout), table, probe)?;
    }
    for table in new {
        let id = plan.start(schema, table, &table.layout);
        plan.add_discrepancy(Discrepancy::of_joining(id, &table.layout));
    }
    Ok(plan)
}

fn is_wanted(table: &UserTable) -> bool {
    table.in_scope && table.obstacles.is_empty()
}

/// The table that has a layout's trigger, under whatever name.
pub(crate) fn owner<'a>(
    schema: &Schema,
    tables: &'a [UserTable],
    recorded: &RecordedLayout,
) -> Option<&'a UserTable> {
    let name = schema.trigger(recorded.id);
    tables.iter().find(|table| table.trigger(&name).is_some())
}

fn check_trigger(schema: &Schema, table: &UserTable, old: &RecordedLayout) -> Result<()> {
    let (title, trigger) = (table.layout.title(), table.trigger(&schema.trigger(old.id)));
    let problem = if trigger.is_some_and(|trigger| trigger.is_disabled) {
        "is disabled"
    } else if trigger.is_some_and(|trigger| trigger.date != old.trigger_date) {
        "has been altered, or was disabled for a time"
    } else if let Some(obstacle) = table.obstacles.first() {
        return Err(Error::Refused(format!(
            "{title} can no longer be captured: {}",
            obstacle.reason
        )));
    } else {
        return Ok(());
    };
    Err(Error::gap(format!("capture's trigger on {title} {problem}")))
}

/// A trigger copies by name. These are the fields whose names an excluded column has since taken.
fn tainted(old: &Layout, table: &UserTable) -> Vec<usize> {
    let is_tainted = |field: &Field| {
        let column = table.column(&field.name);
        column.is_some_and(|c| field.id.is_some_and(|id| id != c.id) && !c.patterns.is_empty())
    };
    (0..old.fields.len()).filter(|&index| is_tainted(&old.fields[index])).collect()
}

impl Plan {
    fn after(scope: &Scope, review: &Review) -> Self {
        let next_id = review.layouts.iter().map(|old| old.id).max().unwrap_or(0) + 1;
        let mut discrepancies = review.ledger.discrepancies.clone();
        discrepancies
            .retain(|discrepancy| scope.has_table(Some(&discrepancy.schema), &discrepancy.table));
        Self { next_id, discrepancies, ..Self::default() }
    }

    fn start(&mut self, schema: &Schema, table: &UserTable, layout: &Layout) -> i64 {
        let id = self.next_id;
        self.next_id += 1;
        let go_first = table.triggers.iter().all(|t| !t.is_first || schema.owns_trigger(&t.name));
        self.script.0.extend(capture::start(schema, id, layout, go_first));
        self.current.push((id, layout.clone()));
        self.renews_triggers = true;
        id
    }

    fn stop(&mut self, schema: &Schema, old: &RecordedLayout, table: Option<&UserTable>) {
        if let Some(table) = table {
            let trigger = schema.trigger(old.id);
            self.script.0.push(install::drop_trigger(&table.layout.schema, &trigger));
            let blank = |index| capture::blank(schema, old.id, index);
            self.script.0.extend(tainted(&old.layout, table).into_iter().map(blank));
        }
        self.script.0.push(capture::retire(schema, old.id));
        self.renews_triggers = true;
    }

    /// Notes that no table has a layout's name any more, if a queue still takes that name.
    fn vacate(&mut self, scope: &Scope, old: &RecordedLayout, what: String) {
        if scope.has_table(Some(&old.layout.schema), &old.layout.name) {
            self.add_discrepancy(Discrepancy::new(old.id, &old.layout, what));
        }
    }

    fn renew(
        &mut self,
        schema: &Schema,
        scope: &Scope,
        (old, new): (&RecordedLayout, &Layout),
        table: &UserTable,
        probe: Probe<'_>,
    ) -> Result<()> {
        if old.layout == *new || old.layout == new.without_ids() {
            if old.layout != *new {
                self.script.0.push(capture::restate(schema, old.id, new));
            }
            self.current.push((old.id, new.clone()));
            return Ok(());
        }
        self.stop(schema, old, Some(table));
        // Nothing says which of the waiting rows the old trigger copied after the table changed.
        if !old.layout.is_faithful_to(new) || !tainted(&old.layout, table).is_empty() {
            self.script.0.push(capture::require_drained(schema, old.id));
        }
        let id = self.start(schema, table, new);
        let mut causes = old.layout.alterations(new);
        if !old.layout.has_name_of(new) {
            self.vacate(scope, old, format!("it was renamed to {}", new.title()));
            causes.insert(0, format!("it was renamed from {}", old.layout.title()));
        }
        let added: Vec<_> = new.fields.iter().filter(|f| old.layout.former(f).is_none()).collect();
        if causes.is_empty() && !added.is_empty() {
            if probe(new, &added)? {
                let names: Vec<_> = added.iter().map(|field| format!("{:?}", field.name)).collect();
                causes.push(format!("it has values in a new column ({})", names.join(", ")));
            } else {
                self.script.0.push(capture::require_no_values(schema, old.id, new, &added));
            }
        }
        match causes.is_empty() {
            true => self.news.push(format!("{} is captured in its new shape", new.title())),
            false => self.add_discrepancy(Discrepancy::new(id, new, causes.join("; "))),
        }
        Ok(())
    }
}
