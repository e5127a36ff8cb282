//! The `[mssql]` table.

use serde::Deserialize;
use tjnl_model::Fault;
use toml::Spanned;

use super::Text;

#[cfg(feature = "mssql")]
pub(crate) use tjnl_source_mssql::Settings;

/// Without the source there is nothing to set, but the table is still read.
#[cfg(not(feature = "mssql"))]
pub(crate) struct Settings;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "mssql"), expect(dead_code))]
pub(super) struct Section {
    error_number: Option<Spanned<u64>>,
    max_pending_changes: Option<Spanned<u64>>,
}

impl Section {
    #[cfg(feature = "mssql")]
    pub(super) fn check(self, text: &Text) -> Result<Settings, Fault> {
        let mut settings = Settings::default();
        if let Some(number) = self.error_number {
            let set = settings.error_number(*number.get_ref());
            settings = set.map_err(|error| text.error(number.span(), error))?;
        }
        if let Some(changes) = self.max_pending_changes {
            let set = settings.max_pending_changes(*changes.get_ref());
            settings = set.map_err(|error| text.error(changes.span(), error))?;
        }
        Ok(settings)
    }

    #[cfg(not(feature = "mssql"))]
    pub(super) fn check(self, _: &Text) -> Result<Settings, Fault> {
        Ok(Settings)
    }
}
