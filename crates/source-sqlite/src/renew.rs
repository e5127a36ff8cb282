//! Brings the triggers into line with a survey.

use rusqlite::Connection;

use crate::catalog::{self, SeenTable};
use crate::error::Result;
use crate::objects;
use crate::schema::Schema;
use crate::survey::Survey;
use crate::trigger_edits::TriggerEdits;
use crate::triggers::{self, Trigger};

/// Renews the triggers that need it. The caller holds the write lock that it took the survey under,
/// and ends its commit with a mark.
pub(crate) fn renew(db: &Connection, survey: &Survey<'_>) -> Result<()> {
    let names = &survey.setup.names;
    objects::upgrade(db, names)?;
    let identity_columns = survey.wanted.iter().map(|w| w.shape.identity.len()).max().unwrap_or(1);
    db.execute_batch(&format!("DROP TABLE IF EXISTS {}", names.held))?;
    db.execute_batch(&triggers::held_table(names, identity_columns))?;

    let mut work = Vec::new();
    for entry in survey.schema.user_tables() {
        let wanted = survey.wanted_on(&entry.table.name).map_or(&[][..], |wanted| &wanted.triggers);
        let in_order = wanted.is_empty() || survey.is_in_order(entry);
        if !in_order || !survey.has_exactly(&entry.table.name, wanted) {
            work.push((entry, wanted));
        }
    }
    let cap = survey.setup.max_log_rows.map(|rows| triggers::cap(names, rows));
    work.extend(survey.schema.table(&names.log).map(|entry| (entry, cap.as_slice())));

    // A renamed table has taken its triggers' names along, so it matters that all drops come first.
    let mut edits = TriggerEdits::default();
    for (entry, wanted) in work {
        let table = &entry.table.name;
        survey.ours(entry).for_each(|trigger| edits.drop(&trigger.name));
        wanted.iter().for_each(|Trigger { sql, .. }| edits.create(table, sql));
        // The newest trigger runs first, and ours must see what these have done to the table.
        for trigger in entry.app_triggers(true).filter(|_| !wanted.is_empty()) {
            edits.drop(&trigger.name);
            edits.create(table, &trigger.sql);
        }
    }
    edits.apply(db)?;

    for wanted in survey.wanted.iter().filter(|w| !survey.catalog.layouts.contains_key(&w.layout)) {
        catalog::add_layout(db, names, wanted.layout, &wanted.table)?;
    }
    db.execute(&format!("DELETE FROM {}", names.tables), [])?;
    for entry in Schema::read(db)?.user_tables() {
        let layout = survey.wanted_on(&entry.table.name).map(|wanted| wanted.layout);
        catalog::remember(db, names, &entry.table.name, &SeenTable::new(names, entry, layout))?;
    }
    Ok(())
}
