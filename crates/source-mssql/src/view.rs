//! The tables as a comparison reads them.
//!
//! One moment of a table could be had only by holding its writers off, so the view is not frozen.

use std::collections::BTreeSet;

use tjnl_model::view::{Barrier, View, Visit};
use tjnl_model::{Fault, Table, TableChange};

use crate::database::Database;
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::position::MssqlPosition;
use crate::sql::{read, view};
use crate::values;

pub(crate) struct MssqlView {
    database: Database,
    tables: Vec<(Table, Layout)>,
    table_changes: Vec<TableChange>,
}

/// The id of the last statement that had been made.
pub(crate) struct MssqlBarrier {
    database: Database,
    through: i64,
}

impl MssqlView {
    pub(crate) fn open(mut database: Database) -> Result<Self> {
        let (review, plan) = database.follow(true)?;
        if let Some(hold) = review.secrecy_hold(&database.schema) {
            return Err(Error::Held(hold));
        }
        database.connection.execute(view::PATIENCE)?;
        let table_changes = plan.discrepancies.iter().map(|found| found.change()).collect();
        let tables = plan.current.into_iter().map(|(_, layout)| Ok((layout.table()?, layout)));
        Ok(Self { database, tables: tables.collect::<Result<_>>()?, table_changes })
    }

    fn layout(&self, table: &Table) -> Result<Layout> {
        let is_it = |own: &Table| (own.schema(), own.name()) == (table.schema(), table.name());
        let found = self.tables.iter().find(|(own, _)| is_it(own));
        found
            .map(|(_, layout)| layout.clone())
            .ok_or_else(|| Error::Refused(format!("{table} is not captured")))
    }
}

impl View for MssqlView {
    fn tables(&self) -> Vec<Table> {
        self.tables.iter().map(|(table, _)| table.clone()).collect()
    }

    fn table_changes(&self) -> Vec<TableChange> {
        self.table_changes.clone()
    }

    fn is_frozen(&self) -> bool {
        false
    }

    fn estimated_rows(&mut self, table: &Table) -> Option<u64> {
        let query = view::estimated_rows(&self.layout(table).ok()?);
        self.database.connection.row(&query).ok()?.int(0).ok()?.try_into().ok()
    }

    fn read(&mut self, table: &Table, visit: &mut Visit<'_>) -> Result<(), Fault> {
        let layout = self.layout(table)?;
        let fields: Vec<_> = table.columns().iter().filter_map(|c| layout.field(&c.name)).collect();
        let Database { connection, text_form, .. } = &mut self.database;
        connection.execute(&view::require_whole_view(&layout))?;
        connection.stream(&view::rows(&layout, &fields, *text_form), |mut row| {
            for (cell, field) in row.0.iter_mut().zip(&fields) {
                values::transcode(cell, field.storage);
            }
            let cells = row.0.iter().zip(&fields);
            let row = cells.map(|(cell, field)| values::value(cell, field.storage));
            visit(&row.collect::<Result<Vec<_>>>()?)
        })
    }
}

impl MssqlBarrier {
    pub(crate) fn set(mut database: Database) -> Result<Self> {
        let highest = database.connection.row(&read::highest(&database.schema))?.optional_int(0)?;
        Ok(Self { database, through: highest.unwrap_or(0) })
    }
}

impl Barrier for MssqlBarrier {
    /// What is in the capture tables is unread, except what the position lists.
    fn is_pending(&mut self, position: &[u8]) -> Result<bool, Fault> {
        let entries = MssqlPosition::parse(position)?.entries;
        let listed: BTreeSet<_> =
            entries.iter().map(|entry| (entry.tx.boot, entry.tx.id)).collect();
        let query =
            view::waiting_transactions(&self.database.schema, self.through, listed.len() + 1);
        for row in self.database.connection.query(&query)? {
            if !listed.contains(&(row.int(0)?, row.int(1)?)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
