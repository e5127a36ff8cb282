//! The commands, run as a user runs them.

mod again;
mod basics;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod compare;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod containers;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod copies;
mod damage;
mod faults;
mod feed;
mod formats;
#[cfg(feature = "sqlite")]
mod guide;
mod harness;
mod hooks;
mod limits;
mod masks;
#[cfg(feature = "mssql")]
mod mssql;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod on_gap;
mod operations;
#[cfg(feature = "sqlite")]
mod pages;
#[cfg(feature = "postgres")]
mod postgres;
mod queues;
mod readers;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod readme;
#[cfg(any(feature = "mysql", feature = "postgres"))]
mod replay;
mod retention;
#[cfg(feature = "s3")]
mod s3;
#[cfg(feature = "sqlite")]
mod sqlite;
mod stored;
#[cfg(feature = "postgres")]
mod stored_gap;
mod successors;
mod table_changes;
mod totals;
