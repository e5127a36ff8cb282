//! What [`System::status`](crate::System::status) tells. It serializes as `tjnl status --json` prints it.

mod gather;
mod health;
mod report;
mod words;

pub use crate::vitals::Condition;
pub use health::HealthLimits;
pub use report::{Capture, Disk, Queue, Report, Stage, Target, Time};
pub use words::{pauses, size, span};
