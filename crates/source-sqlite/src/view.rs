//! The tables as a comparison reads them.

use std::path::PathBuf;

use rusqlite::Connection;
use tjnl_model::view::{Barrier, View, Visit};
use tjnl_model::{Fault, Table, TableChange};

use crate::error::{Error, Result};
use crate::image::Image;
use crate::log::Op;
use crate::position::SqlitePosition;
use crate::snapshot::{Request, check_readable};
use crate::sql::{ident, join, rows_of};
use crate::survey::{Setup, Survey};
use crate::{connection, table_changes, tool_run};

/// In WAL mode it is one read transaction. Otherwise a reader keeps writers out, so each table is read
/// in a transaction of its own.
pub(crate) struct SqliteView {
    db: Connection,
    path: PathBuf,
    tables: Vec<Table>,
    table_changes: Vec<TableChange>,
    is_frozen: bool,
    schema_version: i64,
}

/// The last change in the log, and the last request for a snapshot.
pub(crate) struct SqliteBarrier {
    path: PathBuf,
    change: i64,
    request: i64,
}

impl SqliteView {
    pub(crate) fn open(setup: &Setup, position: SqlitePosition) -> Result<Self> {
        let db = connection::open(&setup.database)?;
        db.execute_batch("BEGIN")?;
        tool_run::refuse_running(&db, setup)?;
        let survey = Survey::take(&db, setup)?;
        survey.exclusions.refuse_doubt()?;
        let tables: Vec<_> = survey.wanted.iter().map(|wanted| wanted.table.clone()).collect();
        let stored = table_changes::read(&db, &setup.names, position.served)?;
        let mut table_changes: Vec<_> = stored.into_iter().map(|stored| stored.change).collect();
        if survey.has_drifted() {
            let names = tables.iter().chain(survey.catalog.all_captured()).map(Table::name);
            table_changes
                .extend(names.map(|name| TableChange::new(None, name, "the schema has changed")));
        }
        let (is_frozen, schema_version) = (connection::is_wal(&db)?, schema_version(&db)?);
        if !is_frozen {
            db.execute_batch("COMMIT")?;
        }
        let path = setup.database.clone();
        Ok(Self { db, path, tables, table_changes, is_frozen, schema_version })
    }

    fn read_rows(&self, table: &Table, visit: &mut Visit<'_>) -> Result<()> {
        let _read = (!self.is_frozen).then(|| self.db.unchecked_transaction()).transpose()?;
        if schema_version(&self.db)? != self.schema_version {
            return Err(Error::Transient("its schema changed while it was being read".into()));
        }
        check_readable(&self.db, table)?;
        let columns = join(table.columns(), ", ", |column| ident(&column.name));
        let mut query =
            self.db.prepare(&format!("SELECT {columns} FROM {}", rows_of(table.name())))?;
        let (mut rows, mut image) = (query.query([])?, Image::default());
        while let Some(row) = rows.next()? {
            image.clear();
            image.extend(table, row, 0..table.columns().len())?;
            visit(&image.values())?;
        }
        Ok(())
    }
}

impl View for SqliteView {
    fn tables(&self) -> Vec<Table> {
        self.tables.clone()
    }

    fn table_changes(&self) -> Vec<TableChange> {
        self.table_changes.clone()
    }

    fn is_frozen(&self) -> bool {
        self.is_frozen
    }

    fn estimated_rows(&mut self, table: &Table) -> Option<u64> {
        let query = format!("SELECT count(*) FROM {}", rows_of(table.name()));
        connection::integer(&self.db, &query).ok().map(i64::unsigned_abs)
    }

    fn read(&mut self, table: &Table, visit: &mut Visit<'_>) -> Result<(), Fault> {
        self.read_rows(table, visit).map_err(|error| error.into_fault(&self.path))
    }
}

impl SqliteBarrier {
    pub(crate) fn set(db: &Connection, setup: &Setup) -> Result<Self> {
        let _read = db.unchecked_transaction()?;
        let requests = Request::pending(db, &setup.names, 0)?;
        // A position does not move over the rows of our own that follow a change.
        let last_change = format!(
            "SELECT coalesce((SELECT seq FROM {} WHERE op >= {} ORDER BY seq DESC LIMIT 1), 0)",
            setup.names.log,
            Op::Insert
        );
        Ok(Self {
            path: setup.database.clone(),
            change: connection::integer(db, &last_change)?,
            request: requests.last().map_or(0, |request| request.seq),
        })
    }
}

impl Barrier for SqliteBarrier {
    fn is_pending(&mut self, position: &[u8]) -> Result<bool, Fault> {
        let position =
            SqlitePosition::decode(position).map_err(|error| error.into_fault(&self.path))?;
        Ok(position.row.seq < self.change || position.served < self.request)
    }
}

fn schema_version(db: &Connection) -> Result<i64> {
    connection::integer(db, "PRAGMA main.schema_version")
}
