//! The kinds of target that this program knows.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use tjnl_apply::target::{Access, Session, Target};
use tjnl_model::Fault;
use tjnl_system::Targets;

use crate::exit::usage;

/// The target that `url` names. A relative path is taken from `base`.
pub(crate) fn locate_target(url: &str, base: &Path) -> Result<Arc<dyn Target>, Fault> {
    let targets = Targets::default();
    #[cfg(feature = "postgres")]
    let targets = targets.register(tjnl_target_postgres::PostgresConnector);
    #[cfg(feature = "mysql")]
    let targets = targets.register(tjnl_target_mysql::MysqlConnector);
    #[cfg(feature = "sqlite")]
    let targets = targets.register(tjnl_target_sqlite::SqliteConnector);
    let scheme = url.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase());
    let missing_feature = match scheme.as_deref() {
        Some("sqlite") if cfg!(not(feature = "sqlite")) => Some("sqlite"),
        Some("postgres" | "postgresql") if cfg!(not(feature = "postgres")) => Some("postgres"),
        Some("mysql" | "mariadb") if cfg!(not(feature = "mysql")) => Some("mysql"),
        _ => None,
    };
    match missing_feature {
        Some(feature) => Ok(unavailable(&crate::exit::not_built(feature))),
        None => targets.locate(url, base),
    }
}

/// A target that cannot be used here. Only what needs it fails, so that the other commands need neither
/// its driver nor the variables in its URL.
pub(super) fn unavailable(why: &Fault) -> Arc<dyn Target> {
    Arc::new(Unavailable(why.to_string()))
}

struct Unavailable(String);

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(not available here)")
    }
}

impl Target for Unavailable {
    fn connect(&self, _: Access) -> Result<Box<dyn Session>, Fault> {
        Err(usage(&self.0))
    }

    fn has_schemas(&self) -> bool {
        true
    }
}
