//! The cut rule, and publishing under crashes.

mod crashes;
mod cut_limits;
mod cut_model;
mod destinations;
mod drafts;
mod ledger;
mod periods;
mod publishing;
mod rig;
mod vectors;
