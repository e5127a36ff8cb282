//! A session whose table changes seem to be part of its transaction.

use std::collections::{BTreeMap, BTreeSet};

use tjnl_model::admin::Owner;
use tjnl_model::{Column, Fault, FaultKind, Table, printable};

use super::host::{Change, Host};
use super::note::{Note, Spare};
use crate::target::{
    Access, Action, Alteration, CopiedTable, Description, ForeignKey, Rows, Session, TableName,
    Visit, WriteError,
};

/// Makes a [`Host`] keep all that a [`Session`] promises.
pub struct Remodeler<H> {
    host: H,
    access: Access,
    /// Makes tables while the host's transaction stays open.
    aside: Option<H>,
    /// As this transaction has left them so far.
    notes: BTreeMap<TableName, Note>,
    /// The last layout of each table with a note that this transaction has used.
    used: BTreeMap<TableName, Table>,
    changes: BTreeMap<TableName, Vec<Change>>,
    /// The tables that lack room. With the first of them, the transaction becomes a rehearsal.
    cramped: BTreeSet<TableName>,
}

/// The batch was a rehearsal, and can now be applied.
#[derive(Debug, thiserror::Error)]
#[error("tables of the target were widened for the batch, which must be applied again")]
pub(crate) struct RoomWasMade;

impl<H: Host> Remodeler<H> {
    /// `access` is what the host was opened for.
    pub fn new(host: H, access: Access) -> Self {
        let (notes, used, changes, cramped) = Default::default();
        Self { host, access, aside: None, notes, used, changes, cramped }
    }

    fn aside(&mut self) -> Result<&mut H, Fault> {
        let aside = self.aside.take().map_or_else(|| self.host.aside(), Ok)?;
        Ok(self.aside.insert(aside))
    }

    fn read_notes(&mut self) -> Result<(), Fault> {
        self.used.clear();
        self.changes.clear();
        self.cramped.clear();
        self.notes = Note::read_all(&mut self.host)?.into_iter().collect();
        Ok(())
    }

    /// Finishes the tables whose rows are committed, and says whether there were any.
    fn finish_due(&mut self) -> Result<bool, Fault> {
        let mut has_finished = false;
        for (name, note) in &self.notes {
            let Some(table) = note.due(name) else { continue };
            if self.host.describe(name)?.is_some() {
                let spare: Vec<_> = note.spare.iter().map(|it| it.name.clone()).collect();
                let finished = self.host.finish(&table, &spare, &note.retyped);
                finished.map_err(|error| obstacle(name, error))?;
            }
            note.remove(&mut self.host, name)?;
            has_finished = true;
        }
        Ok(has_finished)
    }

    /// Whether the rows of this table are to be written and read, and not just rehearsed.
    fn is_in_earnest(&mut self, table: &CopiedTable) -> bool {
        if self.notes.contains_key(&table.name) {
            self.used.entry(table.name.clone()).or_insert_with(|| table.source.clone());
        }
        self.cramped.is_empty() || table.name.is_bookkeeping()
    }

    fn position_in(&self, names: &[String], name: &str) -> Option<usize> {
        let name = self.host.comparable_name(name);
        names.iter().position(|it| self.host.comparable_name(it) == name)
    }

    fn take_spare(&self, note: &mut Note, name: &str) -> Option<Spare> {
        let name = self.host.comparable_name(name);
        let at = note.spare.iter().position(|it| self.host.comparable_name(&it.name) == name)?;
        Some(note.spare.remove(at))
    }

    /// Takes the steps in the note. Gives those that need room, and those that the rows must undergo.
    fn follow(
        &self,
        note: &mut Note,
        (table, steps): (&Table, &[Alteration]),
        present: &[String],
    ) -> (Vec<Alteration>, Vec<Alteration>) {
        let (mut needing_room, mut on_rows) = (Vec::new(), Vec::new());
        for step in steps {
            match step {
                Alteration::Drop(name) => {
                    note.spare.push(Spare { name: name.clone(), made_for: None });
                    continue;
                }
                Alteration::Add(column) => {
                    let is_present = self.position_in(present, &column.name).is_some();
                    match self.take_spare(note, &column.name).map(|spare| spare.made_for) {
                        // A type that the user has given it since then stays.
                        Some(Some(it)) if is_present && it == column.into() => continue,
                        Some(None) => on_rows.push(step.clone()),
                        _ => {}
                    }
                    note.retyped.push(column.name.clone());
                }
                Alteration::Retype(column) => {
                    note.retyped.push(column.name.clone());
                    on_rows.push(step.clone());
                }
                Alteration::Key => {
                    // A column's type may depend on whether it is in the key.
                    let is_moved =
                        |it: &&Column| it.key || self.position_in(&note.key, &it.name).is_some();
                    let moved: Vec<_> = table.columns().iter().filter(is_moved).cloned().collect();
                    note.retyped.extend(moved.iter().map(|it| it.name.clone()));
                    needing_room.extend(moved.into_iter().map(Alteration::Retype));
                    note.key = key_of(table);
                    on_rows.push(step.clone());
                }
            }
            needing_room.push(step.clone());
        }
        (needing_room, on_rows)
    }

    /// Ends a rehearsal.
    fn make_room(&mut self) -> Result<(), Fault> {
        let cramped = std::mem::take(&mut self.cramped);
        let mut changes = std::mem::take(&mut self.changes);
        self.host.roll_back()?;
        self.read_notes()?;
        for name in cramped {
            let changes = changes.remove(&name).unwrap_or_default();
            let Some(found) = self.host.describe(&name)? else { continue };
            let mut note = self.notes.remove(&name).unwrap_or_else(|| Note::with_key(found.key));
            for step in changes.iter().flat_map(|change| &change.steps).rev() {
                if let Alteration::Add(column) = step
                    && self.position_in(&found.columns, &column.name).is_none()
                {
                    self.take_spare(&mut note, &column.name);
                    note.spare.push(Spare::made_for(column));
                }
            }
            note.is_widened = true;
            note.write(self, &name)?;
            self.host.make_room(&changes).map_err(|error| obstacle(&name, error))?;
            for change in &changes {
                if !self.host.has_room(change)? {
                    let why = "it was altered, and still cannot take the rows".to_owned();
                    return Err(obstacle(&name, WriteError::Rejected { row: None, why }));
                }
            }
        }
        self.host.commit()
    }
}

impl<H: Host> Session for Remodeler<H> {
    fn begin(&mut self, schema: Option<&str>) -> Result<(), Fault> {
        loop {
            self.host.begin(schema)?;
            self.read_notes()?;
            if self.access == Access::Read || !self.finish_due()? {
                return Ok(());
            }
            self.host.commit()?;
        }
    }

    fn prepare_commit(&mut self) -> Result<(), Fault> {
        if self.cramped.is_empty() {
            return Ok(());
        }
        self.make_room()?;
        Err(Fault::new(FaultKind::Transient, RoomWasMade))
    }

    fn commit(&mut self) -> Result<(), Fault> {
        self.prepare_commit()?;
        let mut is_any_due = false;
        for (name, source) in std::mem::take(&mut self.used) {
            let Some(mut note) = self.notes.remove(&name) else { continue };
            if note.fall_due(&source) {
                note.write(self, &name)?;
                is_any_due = true;
            } else {
                note.remove(self, &name)?;
            }
        }
        self.host.commit()?;
        self.aside = None;
        if is_any_due {
            self.begin(None)?;
            self.host.commit()?;
        }
        Ok(())
    }

    fn is_source_of(&mut self, owner: &Owner) -> Result<bool, Fault> {
        self.host.is_source_of(owner)
    }

    fn default_schema(&mut self) -> Result<Option<String>, Fault> {
        Ok(None)
    }

    fn comparable_name(&self, name: &str) -> String {
        self.host.comparable_name(name)
    }

    fn describe(&mut self, name: &TableName) -> Result<Option<Description>, Fault> {
        let Some(mut found) = self.host.describe(name)? else { return Ok(None) };
        let Some(note) = self.notes.get_mut(name) else { return Ok(Some(found)) };
        match (note.is_placeholder, found.is_marked) {
            (true, true) => return Ok(None),
            // The user has put a table of their own in its place.
            (true, false) => {
                let is_stored = note.is_stored;
                *note = Note::default();
                note.is_stored = is_stored;
            }
            (false, true) => found.key.clone_from(&note.key),
            (false, false) => {}
        }
        let spare: Vec<_> = note.spare.iter().map(|it| it.name.clone()).collect();
        found.columns.retain(|column| self.position_in(&spare, column).is_none());
        if let Some(source) = self.used.get(name).filter(|_| self.cramped.contains(name)) {
            for Column { name, .. } in source.columns() {
                if self.position_in(&found.columns, name).is_none() {
                    found.columns.push(name.clone());
                }
            }
        }
        Ok(Some(found))
    }

    fn foreign_keys(&mut self, table: &TableName) -> Result<Vec<ForeignKey>, Fault> {
        self.host.foreign_keys(table)
    }

    fn create_table(&mut self, table: &CopiedTable) -> Result<(), Fault> {
        let CopiedTable { name, source } = table;
        if name.is_bookkeeping() {
            return self.aside()?.create_table(table);
        }
        let mut note = self.notes.remove(name).unwrap_or_default();
        if self.host.describe(name)?.is_none() {
            let is_stored = note.is_stored;
            note = Note::with_key(key_of(source));
            note.is_stored = is_stored;
            note.is_placeholder = true;
            note.spare = source.columns().iter().map(Spare::made_for).collect();
            note.write(self.aside()?, name)?;
            self.aside()?.create_table(table)?;
        }
        let mut steps: Vec<_> = source.columns().iter().cloned().map(Alteration::Add).collect();
        steps.extend((note.key != key_of(source)).then_some(Alteration::Key));
        note.is_placeholder = false;
        self.notes.insert(name.clone(), note);
        self.alter_table(table, &steps).map_err(|error| obstacle(name, error))
    }

    fn alter_table(&mut self, table: &CopiedTable, steps: &[Alteration]) -> Result<(), WriteError> {
        let name = &table.name;
        let found = self.host.describe(name)?.unwrap_or_default();
        let mut note = self.notes.remove(name).unwrap_or_else(|| Note::with_key(found.key));
        let (steps, on_rows) = self.follow(&mut note, (&table.source, steps), &found.columns);
        self.notes.insert(name.clone(), note);
        self.used.insert(name.clone(), table.source.clone());
        let change = Change { table: table.clone(), steps };
        if !self.host.has_room(&change)? {
            self.cramped.insert(name.clone());
        }
        self.changes.entry(name.clone()).or_default().push(change);
        if self.cramped.is_empty() { self.host.alter_table(table, &on_rows) } else { Ok(()) }
    }

    fn clear(&mut self, table: &CopiedTable) -> Result<(), WriteError> {
        if self.is_in_earnest(table) { self.host.clear(table) } else { Ok(()) }
    }

    fn write(
        &mut self,
        table: &CopiedTable,
        action: Action,
        rows: Rows<'_>,
    ) -> Result<(), WriteError> {
        if self.is_in_earnest(table) { self.host.write(table, action, rows) } else { Ok(()) }
    }

    fn replace_with_staged(&mut self, table: &CopiedTable) -> Result<(), WriteError> {
        if self.is_in_earnest(table) { self.host.replace_with_staged(table) } else { Ok(()) }
    }

    fn scan(&mut self, table: &CopiedTable, visit: &mut Visit<'_>) -> Result<(), Fault> {
        match self.cramped.is_empty() || table.name.is_bookkeeping() {
            true => self.host.scan(table, visit),
            false => Ok(()),
        }
    }
}

fn key_of(table: &Table) -> Vec<String> {
    table.columns().iter().filter(|it| it.key).map(|it| it.name.clone()).collect()
}

fn obstacle(name: &TableName, error: WriteError) -> Fault {
    let why = match error {
        WriteError::Fault(fault) => return fault,
        WriteError::Rejected { why, .. } | WriteError::Inexact { why, .. } => printable(&why),
        _ => "its rows do not suit the change".to_owned(),
    };
    let text = format!(
        "table {name} in the target cannot follow the source's columns or key: {why}. Remove the \
         obstacle in the target"
    );
    Fault::new(FaultKind::Failed, text)
}
