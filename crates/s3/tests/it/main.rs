//! Publishing into a real MinIO. No test gives the client any address but one on loopback.

mod contract;
mod crashes;
mod credentials;
mod faults;
mod guards;
mod rig;
mod sizes;
