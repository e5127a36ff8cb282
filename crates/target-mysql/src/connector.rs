//! A MySQL or MariaDB database, by its URL.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tjnl_apply::remodel::Remodeler;
use tjnl_apply::target::{Access, Connector, Session, Target};
use tjnl_endpoint::{Endpoint, ExposeSecret, SecretUrl};
use tjnl_model::Fault;

use crate::session::MysqlSession;

const SCHEMES: &[&str] = &["mysql", "mariadb"];
const DEFAULT_PORT: u16 = 3306;

/// Finds the targets `mysql://USER@HOST/DATABASE`. Either scheme serves for either server.
#[derive(Clone, Copy, Debug, Default)]
pub struct MysqlConnector;

struct MysqlTarget {
    url: SecretUrl,
    base: PathBuf,
}

impl Connector for MysqlConnector {
    fn schemes(&self) -> &[&str] {
        SCHEMES
    }

    fn url_form(&self) -> &str {
        "mysql://USER@HOST/DATABASE"
    }

    fn locate(&self, rest: &str, base: &Path) -> Result<Arc<dyn Target>, Fault> {
        let url = SecretUrl::new(format!("mysql:{rest}"));
        Ok(Arc::new(MysqlTarget { url, base: base.to_owned() }))
    }
}

impl fmt::Display for MysqlTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

impl Target for MysqlTarget {
    fn connect(&self, access: Access) -> Result<Box<dyn Session>, Fault> {
        let target = tjnl_mysql_connect::Target::parse(&self.url, &self.base)?;
        Ok(Box::new(Remodeler::new(MysqlSession::open(target, access)?, access)))
    }

    fn has_schemas(&self) -> bool {
        false
    }

    fn is_named_by(&self, url: &str) -> bool {
        place(url).is_some_and(|other| Some(other) == place(self.url.expose_secret()))
    }

    fn password_advice(&self) -> Option<&str> {
        Some("put it in ~/.my.cnf")
    }
}

/// The host, the port and the database. `None` where a socket or an option file may choose the server.
fn place(url: &str) -> Option<(String, u16, String)> {
    let endpoint = Endpoint::parse(url, SCHEMES).ok()?;
    let [server] = &endpoint.servers[..] else { return None };
    let host = match server.host.to_ascii_lowercase().as_str() {
        "localhost" | "::1" => "127.0.0.1".to_owned(),
        host => host.to_owned(),
    };
    let has_socket = endpoint.parameters.iter().any(|(name, _)| name == "socket");
    let port = server.port.unwrap_or(DEFAULT_PORT);
    (!host.is_empty() && !has_socket).then_some((host, port, endpoint.path))
}
