//! What the operator may tune.

use tjnl_model::Fault;

use crate::error::Error;

/// How capture behaves inside the application's transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub(crate) error_number: i32,
    pub(crate) max_pending_changes: i64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { error_number: 50_001, max_pending_changes: 10_000_000 }
    }
}

impl Settings {
    /// Sets the number of the error that the application gets when capture fails. The default is
    /// 50001.
    pub fn error_number(self, number: u64) -> Result<Self, Fault> {
        let allowed = i32::try_from(number).ok().filter(|&number| number >= 50_000);
        let rule = "error_number must be from 50000 to 2147483647";
        Ok(Self { error_number: allowed.ok_or(Error::Config(rule.into()))?, ..self })
    }

    /// Sets how many changes may wait in the database before new transactions are refused. The
    /// default is ten million.
    pub fn max_pending_changes(self, changes: u64) -> Result<Self, Fault> {
        let allowed = i64::try_from(changes).ok().filter(|&changes| changes > 0);
        let rule = "max_pending_changes must be from 1 to 9223372036854775807";
        Ok(Self { max_pending_changes: allowed.ok_or(Error::Config(rule.into()))?, ..self })
    }
}
