//! The SQLite source, and its settings.

use std::num::NonZeroU64;
use std::path::Path;

use serde::Deserialize;
use tjnl_model::Fault;
use tjnl_model::admin::{Admin, Owner};
#[cfg(feature = "sqlite")]
use tjnl_source_sqlite::SqliteAdmin;

use crate::config::Config;

/// The `[sqlite]` table of the configuration.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    #[cfg_attr(not(feature = "sqlite"), expect(dead_code))]
    max_log_rows: Option<NonZeroU64>,
}

#[cfg(feature = "sqlite")]
pub(crate) fn configured(path: &Path, config: &Config, owner: Owner) -> SqliteAdmin {
    SqliteAdmin::new(path, owner).max_log_rows(config.sqlite.max_log_rows)
}

#[cfg(feature = "sqlite")]
pub(super) fn admin(path: &Path, config: &Config, owner: Owner) -> Result<Box<dyn Admin>, Fault> {
    Ok(Box::new(configured(path, config, owner)))
}

#[cfg(not(feature = "sqlite"))]
pub(super) fn admin(_: &Path, _: &Config, _: Owner) -> Result<Box<dyn Admin>, Fault> {
    Err(crate::exit::not_built("sqlite"))
}
