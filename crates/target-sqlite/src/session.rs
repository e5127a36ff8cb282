//! A connection to the file.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use tjnl_apply::target::{
    Access, Action, Alteration, CopiedTable, Description, ForeignKey, Rows, Session, TableName,
    Visit, WriteError,
};
use tjnl_model::{Fault, FaultKind};

use crate::ddl;
use crate::error::{fault, refusal};
use crate::shape::{Shape, names};
use crate::staging::{Staging, refuse_referred};
use crate::values::{holds_decimals, read};
use crate::write::Write;

const LOCK_PATIENCE: Duration = Duration::from_secs(10);
const CACHED_STATEMENTS: usize = 256;

pub(crate) struct SqliteSession {
    db: Connection,
    access: Access,
    path: PathBuf,
    /// The device and the inode that were opened.
    file: Option<(u64, u64)>,
    /// The tables that have been looked at since the schema had this version.
    shapes: HashMap<String, Arc<Shape>>,
    schema_version: i64,
    staging: Staging,
}

impl SqliteSession {
    pub(crate) fn open(path: &Path, access: Access) -> Result<Self, Fault> {
        // An absolute path is never taken for a URI.
        let path =
            std::path::absolute(path).map_err(|error| Fault::new(FaultKind::Config, error))?;
        let db = connect(&path, access).map_err(fault)?;
        let encoding: String =
            db.pragma_query_value(None, "encoding", |row| row.get(0)).map_err(fault)?;
        if encoding != "UTF-8" {
            let text =
                format!("it is in {encoding}, which cannot hold all text exactly; use a new file");
            return Err(Fault::new(FaultKind::Config, text));
        }
        let (shapes, staging) = Default::default();
        Ok(Self { db, access, file: identity(&path), path, shapes, schema_version: 0, staging })
    }

    /// SQLite would go on writing to a file that has been removed or replaced.
    fn check_file(&self) -> Result<(), Fault> {
        if self.access == Access::Read || identity(&self.path) == self.file {
            return Ok(());
        }
        let text = format!("{:?} was removed or replaced while it was open", self.path);
        Err(Fault::new(FaultKind::Transient, text))
    }

    fn find_shape(&mut self, name: &TableName) -> Result<Option<Arc<Shape>>, Fault> {
        if !self.shapes.contains_key(&name.name) {
            let shape = Shape::read(&self.db, &name.name).map_err(fault)?;
            self.shapes.extend(shape.map(|shape| (name.name.clone(), Arc::new(shape))));
        }
        Ok(self.shapes.get(&name.name).cloned())
    }

    fn shape(&mut self, name: &TableName) -> Result<Arc<Shape>, Fault> {
        let missing = || Fault::new(FaultKind::Failed, format!("the target has no table {name}"));
        self.find_shape(name)?.ok_or_else(missing)
    }
}

impl Session for SqliteSession {
    fn begin(&mut self, _schema: Option<&str>) -> Result<(), Fault> {
        self.check_file()?;
        let begin = match self.access {
            Access::Read => "BEGIN",
            Access::Write => "BEGIN IMMEDIATE; PRAGMA defer_foreign_keys = ON",
        };
        self.db.execute_batch(begin).map_err(fault)?;
        // This read also fixes a reader's view.
        let version = self.db.pragma_query_value(None, "schema_version", |row| row.get(0));
        let version = version.map_err(fault)?;
        if std::mem::replace(&mut self.schema_version, version) != version {
            self.shapes.clear();
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Fault> {
        self.db.execute_batch("COMMIT").map_err(fault)?;
        self.check_file()
    }

    fn default_schema(&mut self) -> Result<Option<String>, Fault> {
        Ok(None)
    }

    fn comparable_name(&self, name: &str) -> String {
        name.to_ascii_lowercase()
    }

    fn describe(&mut self, name: &TableName) -> Result<Option<Description>, Fault> {
        Ok(self.find_shape(name)?.map(|shape| shape.description.clone()))
    }

    fn foreign_keys(&mut self, table: &TableName) -> Result<Vec<ForeignKey>, Fault> {
        crate::referrers::keys_of(&self.db, &table.name).map_err(fault)
    }

    fn create_table(&mut self, table: &CopiedTable) -> Result<(), Fault> {
        let made = ddl::create(&self.db, table);
        made.map_err(|error| fault(error).context(format!("table {} cannot be made", table.name)))
    }

    fn alter_table(&mut self, table: &CopiedTable, steps: &[Alteration]) -> Result<(), WriteError> {
        let shape = self.shape(&table.name)?;
        self.shapes.remove(&table.name.name);
        ddl::alter(&self.db, &shape, table, steps)
    }

    fn clear(&mut self, table: &CopiedTable) -> Result<(), WriteError> {
        let shape = self.shape(&table.name)?;
        for key in shape.referrers.iter().filter(|key| key.acts_on_delete && !key.is_own) {
            refuse_referred(&self.db, &shape, key, "1")?;
        }
        self.db.execute(&format!("DELETE FROM {}", shape.sql_name), []).map(drop).map_err(refusal)
    }

    fn write(
        &mut self,
        table: &CopiedTable,
        action: Action,
        rows: Rows<'_>,
    ) -> Result<(), WriteError> {
        let shape = self.shape(&table.name)?;
        let write = Write::new(&self.db, &shape, table, rows);
        match action {
            Action::Insert => write.insert(&shape.sql_name),
            Action::Update => write.update(),
            Action::Delete => write.delete(),
            Action::ExpectAbsent => write.expect_absent(),
            Action::Stage => {
                write.insert(&self.staging.table_for(&self.db, &shape, table).map_err(refusal)?)
            }
        }
    }

    fn replace_with_staged(&mut self, table: &CopiedTable) -> Result<(), WriteError> {
        let shape = self.shape(&table.name)?;
        self.staging.replace(&self.db, &shape, table)
    }

    fn scan(&mut self, table: &CopiedTable, visit: &mut Visit<'_>) -> Result<(), Fault> {
        let (shape, source) = (self.shape(&table.name)?, &table.source);
        let sql = format!("SELECT {} FROM {}", names(source.columns()), shape.sql_name);
        let mut statement = self.db.prepare_cached(&sql).map_err(fault)?;
        let mut rows = statement.raw_query();
        let mut digits = vec![String::new(); source.columns().len()];
        while let Some(row) = rows.next().map_err(fault)? {
            let mut values = Vec::with_capacity(digits.len());
            for (at, (column, digits)) in source.columns().iter().zip(&mut digits).enumerate() {
                let mut found = row.get_ref(at).map_err(fault)?;
                let number = match found {
                    ValueRef::Integer(it) if holds_decimals(source, column) => Some(it.to_string()),
                    ValueRef::Real(it) if holds_decimals(source, column) => Some(it.to_string()),
                    _ => None,
                };
                if let Some(number) = number {
                    *digits = number;
                    found = ValueRef::Text(digits.as_bytes());
                }
                values.push(read(source, column, found));
            }
            visit(&values)?;
        }
        Ok(())
    }
}

fn connect(path: &Path, access: Access) -> rusqlite::Result<Connection> {
    let db = match access {
        // A file that is yet to be made has no tables.
        Access::Read if path.try_exists().is_ok_and(|exists| !exists) => {
            Connection::open_in_memory()?
        }
        Access::Read => Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?,
        Access::Write => Connection::open(path)?,
    };
    db.busy_timeout(LOCK_PATIENCE)?;
    db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    if access == Access::Write {
        // With a write-ahead log, readers and the applier do not wait for each other. A database that
        // has tables is the user's, and keeps its mode.
        if !db.prepare("SELECT 1 FROM sqlite_schema")?.exists([])? {
            db.pragma_update(None, "journal_mode", "WAL")?;
        }
        db.execute_batch(
            "PRAGMA synchronous = EXTRA; PRAGMA foreign_keys = ON; PRAGMA cache_size = -8192;
             PRAGMA journal_size_limit = 67108864",
        )?;
    }
    Ok(db)
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}
