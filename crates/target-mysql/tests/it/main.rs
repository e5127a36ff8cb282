//! Copies in MySQL and in MariaDB. Each test runs on both.

mod adopted;
mod contract;
mod crashes;
mod foreign_keys;
mod rig;
mod stored;
mod tables;
mod values;
