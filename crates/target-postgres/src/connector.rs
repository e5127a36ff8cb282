//! A PostgreSQL database, by its URL.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use tjnl_apply::target::{Access, Connector, Session, Target};
use tjnl_endpoint::{ExposeSecret, SecretUrl};
use tjnl_model::Fault;

use crate::client::Client;
use crate::session::PostgresSession;

/// Finds the targets `postgres://USER@HOST/DATABASE`.
#[derive(Clone, Copy, Debug, Default)]
pub struct PostgresConnector;

struct PostgresTarget {
    url: SecretUrl,
}

impl Connector for PostgresConnector {
    fn schemes(&self) -> &[&str] {
        &["postgres", "postgresql"]
    }

    fn url_form(&self) -> &str {
        "postgres://USER@HOST/DATABASE"
    }

    fn locate(&self, rest: &str, _: &Path) -> Result<Arc<dyn Target>, Fault> {
        Ok(Arc::new(PostgresTarget { url: SecretUrl::new(format!("postgres:{rest}")) }))
    }
}

impl fmt::Display for PostgresTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

impl Target for PostgresTarget {
    fn connect(&self, access: Access) -> Result<Box<dyn Session>, Fault> {
        Ok(Box::new(PostgresSession::new(Client::connect(self.url.expose_secret())?, access)))
    }

    fn has_schemas(&self) -> bool {
        true
    }

    fn password_advice(&self) -> Option<&str> {
        Some("set PGPASSWORD, use a password file")
    }
}
