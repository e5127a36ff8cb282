//! A MySQL or MariaDB database as a system's source.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tjnl_endpoint::SecretUrl;
use tjnl_model::Fault;
use tjnl_model::admin::{Admin, Owner};
use tjnl_model::connector::{Connector, Database, Intake, Upstream};

use crate::admin::MysqlAdmin;
use crate::home;
use crate::settings::Settings;
use crate::site::Site;

/// Finds the sources `mysql://USER@HOST/DATABASE`. The scheme `mariadb` means the same, since the server
/// says which it is.
#[derive(Clone, Copy, Debug, Default)]
pub struct MysqlConnector {
    settings: Settings,
}

struct MysqlDatabase {
    url: SecretUrl,
    base: PathBuf,
    settings: Settings,
}

impl MysqlConnector {
    /// Sets the choices for each database that it finds.
    #[must_use]
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings }
    }
}

impl Connector for MysqlConnector {
    fn schemes(&self) -> &[&str] {
        &["mysql", "mariadb"]
    }

    fn url_form(&self) -> &str {
        "mysql://USER@HOST/DATABASE"
    }

    fn locate(&self, rest: &str, base: &Path) -> Result<Arc<dyn Upstream>, Fault> {
        let url = SecretUrl::new(format!("mysql:{rest}"));
        Ok(Arc::new(MysqlDatabase { url, base: base.to_owned(), settings: self.settings }))
    }
}

impl MysqlDatabase {
    /// The option files are read only now, so that a job which only extracts does not need them.
    fn site(&self, owner: Owner) -> Result<Site, Fault> {
        Site::new(&self.url, &self.base, owner, self.settings)
    }
}

impl fmt::Display for MysqlDatabase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

impl Upstream for MysqlDatabase {
    fn intake(&self) -> Intake<'_> {
        Intake::Database(self)
    }

    fn password_advice(&self) -> Option<&str> {
        Some("put it under [client] in ~/.my.cnf, set MYSQL_PWD")
    }
}

impl Database for MysqlDatabase {
    fn admin(&self, owner: Owner) -> Result<Box<dyn Admin>, Fault> {
        Ok(Box::new(MysqlAdmin::at(self.site(owner)?)))
    }

    fn install_script(&self, owner: Owner) -> Result<Option<String>, Fault> {
        Ok(Some(home::script(&self.site(owner)?)))
    }

    fn has_schemas(&self) -> bool {
        false
    }
}
