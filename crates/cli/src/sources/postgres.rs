//! The PostgreSQL source.

use tjnl_model::Fault;
use tjnl_model::admin::{Admin, Owner};

#[cfg(feature = "postgres")]
pub(super) fn admin(url: &str, owner: Owner) -> Result<Box<dyn Admin>, Fault> {
    Ok(Box::new(tjnl_source_postgres::PostgresAdmin::new(url, owner)?))
}

#[cfg(not(feature = "postgres"))]
pub(super) fn admin(_: &str, _: Owner) -> Result<Box<dyn Admin>, Fault> {
    Err(super::not_built("postgres"))
}
