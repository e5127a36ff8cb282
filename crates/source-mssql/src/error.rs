//! What can go wrong, and what each means for the caller.

use std::fmt::Display;

use tjnl_model::{Fault, FaultKind, Remedy};

use crate::sql::OUTDATED;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

const DEADLOCK_VICTIM: u32 = 1205;
const LOCK_TIMEOUT: u32 = 1222;
/// A scan that met moving data, a lack of memory, locks or space, a shutdown, a database that is
/// starting, being upgraded or failing over, and Azure's moves and limits.
const PASSING: [u32; 27] = [
    596, 601, 615, 701, 921, 922, 927, 976, 983, 1101, 1105, 1204, 3906, 4221, 6005, 9001, 9002,
    10928, 10929, 18401, 40143, 40197, 40501, 40613, 49918, 49919, 49920,
];
const CANNOT_OPEN_DATABASE: u32 = 4060;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Config(String),
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Gap(Fault),
    #[error("the connection to SQL Server at {0} failed: {1}")]
    Connection(String, String),
    #[error("TLS with SQL Server at {0} failed: {1}; {TLS_ADVICE}")]
    Tls(String, String),
    #[error("SQL Server says: {message} (error {number})")]
    Server { number: u32, message: String },
    #[error(
        "capture's own tables hold something unexpected ({0}); if they were edited, run {restart}",
        restart = Remedy::Restart
    )]
    Damaged(String),
    #[error(
        "tables and the configuration have changed since capture last looked; run {} or start \
         capture again, then repeat the request",
        Remedy::RunOnce
    )]
    Unfollowed,
    #[error("{0} was written by a newer tjnl; upgrade this one")]
    Newer(&'static str),
    #[error(
        "transactions on the captured tables stayed open, and nothing was changed; try again when \
         they have ended"
    )]
    Locked,
    #[error("{0}")]
    Held(Fault),
}

const TLS_ADVICE: &str = "?ca_file=FILE in the source must hold the server's own certificate, or \
    that of its issuer if the certificate lists this host among its alternative names; \
    ?trust_server_certificate=true accepts any certificate, and ?encrypt=false does without TLS";

fn missed(cause: impl Display) -> Fault {
    Fault::new(FaultKind::Gap, format!("{cause}, so changes may be missing")).advise_restart()
}

impl Error {
    /// A gap that only a restart closes.
    pub(crate) fn gap(cause: impl Display) -> Self {
        Self::Gap(missed(cause))
    }

    /// A gap that is void if the database proves to be the wrong one.
    pub(crate) fn other_database(cause: impl Display) -> Self {
        Self::Gap(missed(cause).offer_recheck())
    }

    /// Whether it gave way to another session's locks.
    pub(crate) fn is_contention(&self) -> bool {
        matches!(self, Self::Server { number: DEADLOCK_VICTIM | LOCK_TIMEOUT, .. })
    }

    /// Whether a script found that the database had changed since it was planned.
    pub(crate) fn is_outdated(&self) -> bool {
        matches!(self, Self::Server { message, .. } if message.starts_with(OUTDATED))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        if let Error::Held(fault) | Error::Gap(fault) = error {
            return fault;
        }
        let kind = match &error {
            _ if error.is_outdated() => FaultKind::Transient,
            Error::Config(_) => FaultKind::Config,
            Error::Connection(..) | Error::Locked => FaultKind::Transient,
            // A server that is still recovering a database answers as if it were missing.
            Error::Server { number: CANNOT_OPEN_DATABASE, .. } => FaultKind::Transient,
            Error::Server { number, .. } if error.is_contention() || PASSING.contains(number) => {
                FaultKind::Transient
            }
            _ => FaultKind::Failed,
        };
        let remedy = match &error {
            Error::Damaged(_) => Some(Remedy::Restart),
            Error::Unfollowed => Some(Remedy::RunOnce),
            _ => None,
        };
        Self::new(kind, error).with_remedies(remedy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upgrade_a_failover_and_throttling_pass_and_a_wrong_password_does_not() {
        let kind = |number| Fault::from(Error::Server { number, message: String::new() }).kind();
        assert_eq!([18401, 9001, 40197, 40501].map(kind), [FaultKind::Transient; 4]);
        assert_eq!(kind(18456), FaultKind::Failed);
    }
}
