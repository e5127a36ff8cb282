//! Capture from real SQLite databases. The application is the `sqlite3` shell where it can be.

mod admin;
mod boundaries;
mod contract;
mod differential;
mod gaps;
mod group;
mod migrate;
mod replace;
mod secrets;
mod snapshots;
mod stored;
mod support;
mod table_changes;
mod tables;
mod tools;
mod upkeep;
