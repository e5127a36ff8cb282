//! Finding the target `sqlite:FILE`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tjnl_apply::target::{Access, Connector, Session, Target};
use tjnl_model::{Fault, FaultKind, printable};

use crate::session::SqliteSession;

/// Finds the targets `sqlite:FILE`.
#[derive(Clone, Copy, Debug, Default)]
pub struct SqliteConnector;

struct SqliteTarget(PathBuf);

impl Connector for SqliteConnector {
    fn schemes(&self) -> &[&str] {
        &["sqlite"]
    }

    fn url_form(&self) -> &str {
        "sqlite:FILE"
    }

    fn locate(&self, rest: &str, base: &Path) -> Result<Arc<dyn Target>, Fault> {
        let file = rest.strip_prefix("//").unwrap_or(rest);
        if file.is_empty() || file == ":memory:" {
            let problem = "the target names no file; write it as sqlite:copy.db";
            return Err(Fault::new(FaultKind::Config, problem));
        }
        Ok(Arc::new(SqliteTarget(base.join(file))))
    }
}

impl fmt::Display for SqliteTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sqlite:{}", printable(&self.0.to_string_lossy()))
    }
}

impl Target for SqliteTarget {
    fn connect(&self, access: Access) -> Result<Box<dyn Session>, Fault> {
        let session = SqliteSession::open(&self.0, access);
        Ok(Box::new(session.map_err(|fault| fault.context(self))?))
    }

    fn has_schemas(&self) -> bool {
        false
    }

    fn file(&self) -> Option<&Path> {
        Some(&self.0)
    }
}
