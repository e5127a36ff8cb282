//! A SQLite file as a system's source.

use std::fmt;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tjnl_model::admin::{Admin, Owner};
use tjnl_model::connector::{Connector, Database, Intake, Upstream};
use tjnl_model::{Fault, FaultKind, printable};

use crate::admin::SqliteAdmin;

/// Finds the sources `sqlite:FILE`.
#[derive(Clone, Copy, Debug, Default)]
pub struct SqliteConnector {
    max_log_rows: Option<NonZeroU64>,
}

/// What a [`SqliteConnector`] finds. Downcast a system's source to it for a migration.
#[derive(Debug)]
pub struct SqliteDatabase {
    path: PathBuf,
    max_log_rows: Option<NonZeroU64>,
}

impl SqliteConnector {
    /// Sets [`SqliteAdmin::max_log_rows`] for each database that it finds.
    #[must_use]
    pub fn max_log_rows(self, max_log_rows: Option<NonZeroU64>) -> Self {
        Self { max_log_rows }
    }
}

impl Connector for SqliteConnector {
    fn schemes(&self) -> &[&str] {
        &["sqlite"]
    }

    fn url_form(&self) -> &str {
        "sqlite:FILE"
    }

    fn locate(&self, rest: &str, base: &Path) -> Result<Arc<dyn Upstream>, Fault> {
        let file = rest.strip_prefix("//").unwrap_or(rest);
        if file.is_empty() {
            let problem = "the source names no file; write it as sqlite:shop.db";
            return Err(Fault::new(FaultKind::Config, problem));
        }
        Ok(Arc::new(SqliteDatabase { path: base.join(file), max_log_rows: self.max_log_rows }))
    }
}

impl SqliteDatabase {
    /// Its administrator, with the operations that only SQLite has.
    pub fn sqlite_admin(&self, owner: Owner) -> SqliteAdmin {
        SqliteAdmin::new(&self.path, owner).max_log_rows(self.max_log_rows)
    }
}

impl fmt::Display for SqliteDatabase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sqlite:{}", printable(&self.path.to_string_lossy()))
    }
}

impl Upstream for SqliteDatabase {
    fn intake(&self) -> Intake<'_> {
        Intake::Database(self)
    }

    fn file(&self) -> Option<&Path> {
        Some(&self.path)
    }
}

impl Database for SqliteDatabase {
    fn admin(&self, owner: Owner) -> Result<Box<dyn Admin>, Fault> {
        Ok(Box::new(self.sqlite_admin(owner)))
    }

    fn has_schemas(&self) -> bool {
        false
    }

    fn enforces_types(&self) -> bool {
        false
    }
}
