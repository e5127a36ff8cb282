//! The PostgreSQL source, and its settings.

use serde::Deserialize;
use tjnl_model::Fault;
use tjnl_model::admin::{Admin, Owner};

use crate::config::{Config, Size};

/// The `[postgres]` table of the configuration.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    backlog_step: Option<Size>,
}

#[cfg(feature = "postgres")]
pub(super) fn admin(url: &str, config: &Config, owner: Owner) -> Result<Box<dyn Admin>, Fault> {
    let admin = tjnl_source_postgres::PostgresAdmin::new(url, owner)?;
    Ok(Box::new(match config.postgres.backlog_step {
        Some(Size(bytes)) => admin.backlog_step_bytes(bytes),
        None => admin,
    }))
}

#[cfg(not(feature = "postgres"))]
pub(super) fn admin(_: &str, _: &Config, _: Owner) -> Result<Box<dyn Admin>, Fault> {
    Err(crate::exit::not_built("postgres"))
}
