//! What can go wrong, and what each means for the caller.

use tjnl_model::{Fault, FaultKind};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

const DEADLOCK_VICTIM: u32 = 1205;
const LOCK_TIMEOUT: u32 = 1222;
/// A scan that met moving data, a lack of memory, locks or space, a shutdown, and a database that
/// is starting or failing over.
const PASSING: [u32; 14] =
    [596, 601, 701, 922, 927, 976, 983, 1101, 1105, 1204, 3906, 6005, 9002, 40613];
const CANNOT_OPEN_DATABASE: u32 = 4060;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Config(String),
    #[error("{0}")]
    Refused(String),
    #[error("{0}, so changes may be missing; run `tjnl init --restart --snapshot`")]
    Gap(String),
    #[error("the connection to SQL Server at {0} failed: {1}")]
    Connection(String, String),
    #[error("TLS with SQL Server at {0} failed: {1}; {TLS_ADVICE}")]
    Tls(String, String),
    #[error("SQL Server says: {message} (error {number})")]
    Server { number: u32, message: String },
    #[error(
        "capture's own tables hold something unexpected ({0}); if they were edited, run `tjnl init \
         --restart --snapshot`"
    )]
    Damaged(String),
    #[error("{0} was written by a newer tjnl; upgrade this one")]
    Newer(&'static str),
}

const TLS_ADVICE: &str = "name the certificate's issuer with ?ca_file=FILE in the source, accept \
    any certificate with ?trust_server_certificate=true, or do without TLS with ?encrypt=false";

impl Error {
    /// Whether it gave way to another session's locks.
    pub(crate) fn is_contention(&self) -> bool {
        matches!(self, Self::Server { number: DEADLOCK_VICTIM | LOCK_TIMEOUT, .. })
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let kind = match &error {
            Error::Config(_) => FaultKind::Config,
            Error::Gap(_) => FaultKind::Gap,
            Error::Connection(..) => FaultKind::Transient,
            // A server that is still recovering a database answers as if it were missing.
            Error::Server { number: CANNOT_OPEN_DATABASE, .. } => FaultKind::Transient,
            Error::Server { number, .. } if error.is_contention() || PASSING.contains(number) => {
                FaultKind::Transient
            }
            _ => FaultKind::Failed,
        };
        Self::new(kind, error)
    }
}
