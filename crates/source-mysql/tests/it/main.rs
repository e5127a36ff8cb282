//! The MySQL source against real servers of both kinds, as a role with only the rights that it needs.

mod cascades;
mod contract;
mod failovers;
mod gaps;
mod hidden;
mod joins;
mod migrations;
mod needs;
mod requests;
mod setup;
mod snapshots;
mod support;
mod transactions;
