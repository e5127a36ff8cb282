//! What the tests of several crates share. It is never published, and reports failure by panicking.

#[cfg(feature = "destination")]
pub mod destination_contract;
#[cfg(feature = "mssql")]
pub mod mssql;
#[cfg(feature = "mysql")]
pub mod mysql;
#[cfg(feature = "nats")]
pub mod nats;
#[cfg(feature = "queue")]
pub mod queue_contract;
#[cfg(feature = "s3")]
pub mod s3;
#[cfg(feature = "simulation")]
pub mod simulation;
pub mod source_contract;
#[cfg(feature = "sqlite")]
pub mod sqlite;

mod owned;
mod proxy;
mod recorder;
mod replay;
#[cfg(any(feature = "mysql", feature = "nats", feature = "postgres", feature = "s3"))]
mod run;

pub use owned::{OwnedChange, OwnedValue};
pub use proxy::Proxy;
pub use recorder::{Counter, Recorded, Recorder};
pub use replay::{ReplayError, Replayer, Row};

#[cfg(feature = "postgres")]
pub mod postgres;
