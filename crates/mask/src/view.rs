//! A database's tables as one definition shows them, for a comparison.

use std::collections::HashMap;

use tjnl_model::scope::{Definition, Scope};
use tjnl_model::source::Change;
use tjnl_model::view::{View, Visit};
use tjnl_model::{Fault, FaultKind, Table, TableChange, TableId};

use crate::Rendering;

/// Gives a view's rows as a queue gets them. Its tables can only be read whole.
pub struct RenderedView {
    view: Box<dyn View>,
    tables: Vec<Table>,
    /// For each of those, what must be read of the source's table, and what becomes of that.
    inputs: HashMap<TableId, (Table, Rendering)>,
}

impl RenderedView {
    /// Shows those tables of `view` that the definition takes and that are wanted.
    pub fn new(
        view: Box<dyn View>,
        definition: &Definition,
        is_wanted: impl Fn(&Table) -> bool,
    ) -> Result<Self, Fault> {
        let (scope, mut tables, mut inputs) =
            (Scope::new([definition.clone()]), Vec::new(), HashMap::new());
        for table in view.tables().iter().filter(|table| is_wanted(table)) {
            let Some(input) = scope.project(table)?.map(|read| read.table) else { continue };
            let rendering = Rendering::new(definition, &input)?;
            rendering.check()?;
            tables.push(rendering.table().clone());
            inputs.insert(rendering.table().id(), (input, rendering));
        }
        Ok(Self { view, tables, inputs })
    }
}

impl View for RenderedView {
    fn tables(&self) -> Vec<Table> {
        self.tables.clone()
    }

    fn table_changes(&self) -> Vec<TableChange> {
        self.view.table_changes()
    }

    fn is_frozen(&self) -> bool {
        self.view.is_frozen()
    }

    fn estimated_rows(&mut self, table: &Table) -> Option<u64> {
        self.view.estimated_rows(&self.inputs.get(&table.id())?.0)
    }

    fn read(&mut self, table: &Table, visit: &mut Visit<'_>) -> Result<(), Fault> {
        let (input, rendering) = self.inputs.get(&table.id()).ok_or_else(|| {
            Fault::new(FaultKind::Failed, format!("the view has no such table as {table}"))
        })?;
        if !rendering.alters_rows() {
            return self.view.read(input, visit);
        }
        let mut text = String::new();
        self.view.read(input, &mut |row| {
            let visited = rendering.apply(Change::Snapshot { row }, &mut text, |it| match it {
                Change::Snapshot { row } => visit(row),
                _ => unreachable!("a row of a snapshot stays one"),
            });
            visited?.unwrap_or(Ok(()))
        })
    }
}
