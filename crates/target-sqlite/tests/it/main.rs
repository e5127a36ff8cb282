//! The applier, on a SQLite file.

mod actions;
mod adopted;
mod changes;
mod columns;
mod drift;
mod ownership;
mod positions;
mod restores;
mod rig;
mod values;
