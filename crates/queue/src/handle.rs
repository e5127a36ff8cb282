//! A queue, with all that is needed to work on it.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::store::{Contents, Retained, Store, Terms, missing};
use crate::{Attributes, Kind, Queue, QueueId, QueueStatus, Result, Retention};

/// What a manager's queues retain unless they say otherwise, and the clock that ends it.
#[derive(Clone)]
pub(crate) struct Policy {
    pub(crate) retention: Retention,
    pub(crate) clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
}

impl Policy {
    pub(crate) fn terms(&self, kind: &Kind, attributes: &Attributes) -> Terms {
        let now = (self.clock)().duration_since(UNIX_EPOCH).unwrap_or_default();
        let retention = self.retention.for_queue(kind, attributes);
        Terms { retention, now_micros: now.as_micros() as i64 }
    }
}

/// A queue with the store that keeps its messages, which need not be the one that defines it.
pub(crate) struct Handle {
    pub(crate) keeper: Arc<dyn Store>,
    /// The queue as `keeper` knows it.
    pub(crate) kept: Queue,
    pub(crate) catalog: Arc<dyn Store>,
    pub(crate) defined_id: QueueId,
    pub(crate) policy: Policy,
}

impl Handle {
    /// The attributes as they are now.
    pub(crate) fn attributes(&self) -> Result<Attributes> {
        let queue = self.catalog.queue(&self.kept.name)?.filter(|q| q.id == self.defined_id);
        Ok(queue.ok_or_else(|| missing(&self.kept.name))?.attributes)
    }

    pub(crate) fn terms(&self, attributes: &Attributes) -> Terms {
        self.policy.terms(&self.kept.kind, attributes)
    }

    pub(crate) fn status(self) -> Result<QueueStatus> {
        let (terms, kept) = (self.terms(&self.kept.attributes), self.kept);
        let contents = match kept.kind {
            Kind::SharedSend { .. } => Contents::default(),
            _ => self.keeper.contents(&kept)?,
        };
        let retained = match terms.retention.is_none() {
            true => Retained { from: contents.bookmark.cursor, bytes: 0 },
            false => self.keeper.retained(&kept, terms)?,
        };
        let queue = Queue { id: self.defined_id, ..kept };
        Ok(QueueStatus::new(queue, contents, terms.retention, retained))
    }
}
