//! What a target says of a copy, for a reader.

use tjnl_model::Fault;

use crate::bookkeeping::home_schema;
use crate::catalog::TableRecord;
use crate::names::CopyId;
use crate::position::Position;
use crate::target::Session;

/// A copy as of one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CopyState {
    /// How far it has got.
    pub position: Position,
    /// Its tables.
    pub tables: Vec<TableRecord>,
}

impl CopyState {
    /// Reads it in the session's open transaction. `None` if the target has no such copy.
    pub fn read(session: &mut dyn Session, id: &CopyId) -> Result<Option<Self>, Fault> {
        let home = home_schema(session, id.schema.as_deref())?;
        let Some(position) = Position::read(session, home.as_deref(), id)? else { return Ok(None) };
        let mut tables = TableRecord::read_all(session, home.as_deref())?;
        tables.retain(|record| record.is_written_by(id));
        Ok(Some(Self { position, tables }))
    }

    /// The copy of the table that the system `origin` captures under this name.
    pub fn table(&self, origin: &str, schema: Option<&str>, name: &str) -> Option<&TableRecord> {
        self.tables.iter().find(|TableRecord { source, .. }| {
            (&*source.origin, source.schema.as_deref(), &*source.name) == (origin, schema, name)
        })
    }
}
