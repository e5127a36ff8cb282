//! Where a system's queues are kept.

use std::sync::Arc;

use tjnl_fs::RealFs;
use tjnl_model::{Fault, FaultKind};
use tjnl_queue::{ErrorKind, Manager};
use tjnl_queue_file::FileStore;

use crate::config::Config;

/// The system's queue manager. Nothing is made or connected to until it is used.
pub(crate) fn manager(config: &Config) -> Result<Manager, Fault> {
    Ok(Manager::new(FileStore::new(Arc::new(RealFs), config.state_dir.join("queues"))))
}

pub(crate) fn fault(error: tjnl_queue::Error) -> Fault {
    Fault::new(fault_kind(&error), error)
}

pub(crate) fn fault_kind(error: &tjnl_queue::Error) -> FaultKind {
    match error.kind() {
        ErrorKind::Transient => FaultKind::Transient,
        ErrorKind::Busy => FaultKind::Busy,
        ErrorKind::Gap => FaultKind::Gap,
        ErrorKind::NotFound | ErrorKind::Invalid => FaultKind::Config,
        _ => FaultKind::Failed,
    }
}
