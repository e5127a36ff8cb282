//! The target against a real server.

mod adopted;
mod contract;
mod fixture;
mod stored;
mod tables;
mod values;
