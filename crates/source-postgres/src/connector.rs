//! A PostgreSQL database as a system's source.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use tjnl_endpoint::{ExposeSecret, SecretUrl};
use tjnl_model::Fault;
use tjnl_model::admin::{Admin, Owner};
use tjnl_model::connector::{Connector, Database, Intake, Upstream};

use crate::admin::PostgresAdmin;

/// Finds the sources `postgres://USER@HOST/DATABASE`.
#[derive(Clone, Copy, Debug, Default)]
pub struct PostgresConnector {
    backlog_step_bytes: Option<u64>,
}

struct PostgresDatabase {
    url: SecretUrl,
    backlog_step_bytes: Option<u64>,
}

impl PostgresConnector {
    /// Sets [`PostgresAdmin::backlog_step_bytes`] for each database that it finds.
    #[must_use]
    pub fn backlog_step_bytes(self, backlog_step_bytes: Option<u64>) -> Self {
        Self { backlog_step_bytes }
    }
}

impl Connector for PostgresConnector {
    fn schemes(&self) -> &[&str] {
        &["postgres", "postgresql"]
    }

    fn url_form(&self) -> &str {
        "postgres://USER@HOST/DATABASE"
    }

    fn locate(&self, rest: &str, _: &Path) -> Result<Arc<dyn Upstream>, Fault> {
        let url = SecretUrl::new(format!("postgres:{rest}"));
        Ok(Arc::new(PostgresDatabase { url, backlog_step_bytes: self.backlog_step_bytes }))
    }
}

impl fmt::Display for PostgresDatabase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

impl Upstream for PostgresDatabase {
    fn intake(&self) -> Intake<'_> {
        Intake::Database(self)
    }

    fn password_advice(&self) -> Option<&str> {
        Some("set PGPASSWORD, use a password file")
    }
}

impl Database for PostgresDatabase {
    fn admin(&self, owner: Owner) -> Result<Box<dyn Admin>, Fault> {
        let admin = PostgresAdmin::new(self.url.expose_secret(), owner)?;
        Ok(Box::new(
            self.backlog_step_bytes.into_iter().fold(admin, PostgresAdmin::backlog_step_bytes),
        ))
    }

    fn restart_discards_backlog(&self) -> bool {
        true
    }
}
