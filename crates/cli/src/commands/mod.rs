//! The commands, a file each.

pub(crate) mod accept;
pub(crate) mod address;
pub(crate) mod apply;
pub(crate) mod batches;
pub(crate) mod cat;
pub(crate) mod checkpoint;
pub(crate) mod compare;
#[cfg(feature = "sqlite")]
pub(crate) mod demo;
pub(crate) mod detach;
pub(crate) mod extract;
pub(crate) mod feed;
pub(crate) mod init;
pub(crate) mod layout;
pub(crate) mod manual;
#[cfg(feature = "sqlite")]
pub(crate) mod migrate;
pub(crate) mod queue;
pub(crate) mod repair;
pub(crate) mod run;
pub(crate) mod snapshot;
pub(crate) mod status;
#[cfg(feature = "postgres")]
pub(crate) mod store;
pub(crate) mod verify;
