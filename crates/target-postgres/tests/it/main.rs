//! The target against a real server.

mod adopted;
mod contract;
mod fixture;
mod tables;
mod values;
