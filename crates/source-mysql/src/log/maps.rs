//! Ties each rows event to what was made of the table map before it.

use std::collections::HashMap;

use tjnl_model::Fault;
use tjnl_mysql_binlog::{Rows, TableMap};

use super::{Naming, Side, gap};

/// Every statement repeats the maps of its tables, so each is read only when it differs from the last.
pub(crate) struct Maps<T> {
    /// Each table's latest map, and what was made of it.
    known: Vec<(Vec<u8>, T)>,
    /// Indexes into `known`, for each [`Side`].
    by_name: [HashMap<String, usize>; 2],
    /// The table ids of the present statement. Those of other databases have no index.
    ids: Vec<(u64, Option<usize>)>,
    has_statement_ended: bool,
}

impl<T> Default for Maps<T> {
    fn default() -> Self {
        Self {
            known: Vec::new(),
            by_name: Default::default(),
            ids: Vec::new(),
            has_statement_ended: false,
        }
    }
}

impl<T> Maps<T> {
    /// Takes a map. `read` is given the table's side and name, unless the map is as it was.
    pub(crate) fn enter(
        &mut self,
        naming: &Naming,
        map: &TableMap<'_>,
        read: impl FnOnce(Side, &str) -> Result<T, Fault>,
    ) -> Result<(), Fault> {
        if std::mem::take(&mut self.has_statement_ended) {
            self.ids.clear();
        }
        let Some(side) = naming.side(map.database) else {
            self.ids.push((map.id, None));
            return Ok(());
        };
        let (name, names) = (naming.fold(map.table), &mut self.by_name[side as usize]);
        let index = match names.get(&*name) {
            Some(&index) if self.known[index].0 == map.columns => index,
            Some(&index) => {
                self.known[index] = (map.columns.to_vec(), read(side, &name)?);
                index
            }
            None => {
                self.known.push((map.columns.to_vec(), read(side, &name)?));
                *names.entry(name.into_owned()).or_insert(self.known.len() - 1)
            }
        };
        self.ids.push((map.id, Some(index)));
        Ok(())
    }

    /// What was made of the table of these rows, unless that is in another database.
    pub(crate) fn of(&mut self, rows: &Rows<'_>) -> Result<Option<&mut T>, Fault> {
        self.has_statement_ended = rows.ends_statement;
        match self.ids.iter().rfind(|(id, _)| *id == rows.table_id) {
            Some((_, index)) => Ok(index.map(|index| &mut self.known[index].1)),
            // The server ends some statements with an event that has no table and no rows.
            None if rows.images.is_empty() => Ok(None),
            None => Err(gap(
                "the binary log has rows with no table map event to say what table they are in",
            )),
        }
    }

    /// Has every map read again. It is called between statements.
    pub(crate) fn forget(&mut self) {
        *self = Self::default();
    }
}
