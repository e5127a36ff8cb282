//! The SQLite source.

use std::path::Path;

use tjnl_model::Fault;
use tjnl_model::admin::{Admin, Owner};

use crate::config::Config;

#[cfg(feature = "sqlite")]
pub(super) fn admin(path: &Path, _: &Config, owner: Owner) -> Result<Box<dyn Admin>, Fault> {
    Ok(Box::new(tjnl_source_sqlite::SqliteAdmin::new(path, owner)))
}

#[cfg(not(feature = "sqlite"))]
pub(super) fn admin(_: &Path, _: &Config, _: Owner) -> Result<Box<dyn Admin>, Fault> {
    Err(super::not_built("sqlite"))
}
