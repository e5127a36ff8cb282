//! The PostgreSQL source against real servers, as a role that is no superuser.

mod backlog;
mod changes;
mod checkpoints;
mod contract;
mod exclusions;
mod fixture;
mod gaps;
mod large;
mod setup;
mod snapshots;
mod triggers;
mod undone;
mod upgrade;
mod values;
