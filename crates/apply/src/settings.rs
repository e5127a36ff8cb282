//! What a copy is, and what it may touch.

use std::sync::Arc;

use tjnl_extractor::RangeReader;
use tjnl_model::Fault;
use tjnl_model::admin::Owner;
use tjnl_model::stage::{Clock, SystemClock};

use crate::names::CopyId;
use crate::target::Target;

type OpenReader = dyn Fn() -> Result<RangeReader, Fault> + Send + Sync;

/// One copy. Start from [`Settings::new`] and set the fields that apply.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// The database that holds it.
    pub target: Arc<dyn Target>,
    /// Which copy it is there.
    pub id: CopyId,
    /// Whether a table that the target has already may be written.
    pub adopt: bool,
    /// Whether a MySQL source leaves out the rows that its foreign keys' actions change, so that the
    /// target's must change them.
    pub cascades: bool,
    /// The capture that must not see what is written, if the system has one.
    pub capture: Option<Owner>,
    /// Opens a reader of the queue. With it, a copy that is behind catches up from what is retained.
    pub retained: Option<Arc<OpenReader>>,
    /// Gives the time that is stored with the position.
    pub clock: Arc<dyn Clock>,
    /// About how much memory the changes that wait to be written may take.
    pub buffer_bytes: usize,
}

impl Settings {
    /// A copy that makes its own tables.
    pub fn new(target: Arc<dyn Target>, id: CopyId) -> Self {
        let clock = Arc::new(SystemClock);
        Self {
            target,
            id,
            adopt: false,
            cascades: false,
            capture: None,
            retained: None,
            clock,
            buffer_bytes: 8 << 20,
        }
    }
}
