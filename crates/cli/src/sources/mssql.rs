//! The SQL Server source.

use tjnl_model::Fault;
use tjnl_model::admin::{Admin, Owner};
#[cfg(feature = "mssql")]
use tjnl_source_mssql::MssqlAdmin;

use crate::config::Config;

#[cfg(feature = "mssql")]
pub(super) fn admin(url: &str, config: &Config, owner: Owner) -> Result<Box<dyn Admin>, Fault> {
    Ok(Box::new(MssqlAdmin::new(url, owner)?.settings(config.mssql)))
}

/// The script that installs capture. It belongs to no journal until `init` takes it over.
#[cfg(feature = "mssql")]
pub(crate) fn install_script(url: &str, config: &Config) -> Result<String, Fault> {
    let owner = Owner::new(config.system.as_str(), 0, config.scope.clone());
    MssqlAdmin::new(url, owner)?.settings(config.mssql).install_script()
}

#[cfg(not(feature = "mssql"))]
pub(super) fn admin(_: &str, _: &Config, _: Owner) -> Result<Box<dyn Admin>, Fault> {
    Err(crate::exit::not_built("mssql"))
}

#[cfg(not(feature = "mssql"))]
pub(crate) fn install_script(_: &str, _: &Config) -> Result<String, Fault> {
    Err(crate::exit::not_built("mssql"))
}
