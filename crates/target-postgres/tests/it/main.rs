//! The target against a real server.

mod adopted;
mod contract;
mod fixture;
mod plans;
mod stored;
mod tables;
mod values;
