//! The PostgreSQL source against real servers, as a role that is no superuser.

mod backlog;
mod changes;
mod contract;
mod exclusions;
mod fixture;
mod gaps;
mod setup;
mod snapshots;
mod undone;
mod upgrade;
mod values;
