//! A SQL Server database as a system's source.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use tjnl_endpoint::{ExposeSecret, SecretUrl};
use tjnl_model::Fault;
use tjnl_model::admin::{Admin, Owner};
use tjnl_model::connector::{Connector, Database, Intake, Upstream};

use crate::admin::MssqlAdmin;
use crate::settings::Settings;

/// Finds the sources `mssql://USER@HOST/DATABASE`.
#[derive(Clone, Copy, Debug, Default)]
pub struct MssqlConnector {
    settings: Settings,
}

struct MssqlDatabase {
    url: SecretUrl,
    settings: Settings,
}

impl MssqlConnector {
    /// Gives each database that it finds these settings.
    #[must_use]
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings }
    }
}

impl Connector for MssqlConnector {
    fn schemes(&self) -> &[&str] {
        &["mssql"]
    }

    fn url_form(&self) -> &str {
        "mssql://USER@HOST/DATABASE"
    }

    fn locate(&self, rest: &str, _: &Path) -> Result<Arc<dyn Upstream>, Fault> {
        let url = SecretUrl::new(format!("mssql:{rest}"));
        Ok(Arc::new(MssqlDatabase { url, settings: self.settings }))
    }
}

impl MssqlDatabase {
    fn mssql_admin(&self, owner: Owner) -> Result<MssqlAdmin, Fault> {
        Ok(MssqlAdmin::new(self.url.expose_secret(), owner)?.settings(self.settings))
    }
}

impl fmt::Display for MssqlDatabase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

impl Upstream for MssqlDatabase {
    fn intake(&self) -> Intake<'_> {
        Intake::Database(self)
    }

    fn password_advice(&self) -> Option<&str> {
        Some("set SQLCMDPASSWORD")
    }
}

impl Database for MssqlDatabase {
    fn admin(&self, owner: Owner) -> Result<Box<dyn Admin>, Fault> {
        Ok(Box::new(self.mssql_admin(owner)?))
    }

    fn install_script(&self, owner: Owner) -> Result<Option<String>, Fault> {
        self.mssql_admin(owner)?.install_script().map(Some)
    }
}
