//! Telling a system's stages apart.

use serde::Serialize;
use tjnl_pipeline::Role;

use crate::config::Reception;

/// One of a system's stages.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StageId {
    /// Its kind, such as `capture` or `distribute`.
    pub stage: &'static str,
    /// The queue that it fills or takes from.
    pub queue: Option<String>,
    /// The logical address at its far end.
    pub address: Option<String>,
    /// The queue at that address.
    pub remote_queue: Option<String>,
    /// Its place in the flow.
    #[serde(skip)]
    pub role: Role,
    /// What messages call it.
    #[serde(skip)]
    pub title: String,
}

impl StageId {
    pub(crate) fn capture() -> Self {
        Self::new("capture", Role::Capture, None, "capture".to_owned())
    }

    pub(crate) fn distribute(queue: &str) -> Self {
        Self::new("distribute", Role::Distribute, Some(queue), format!("distribution to {queue}"))
    }

    pub(crate) fn transmit(queue: &str, to: &tjnl_queue::Destination) -> Self {
        let title = format!("transmission of {queue} to {}", to.address);
        Self::new("transmit", Role::Transmit, Some(queue), title).far(&to.address, &to.queue)
    }

    pub(crate) fn receive(Reception { queue, address, remote_queue, .. }: &Reception) -> Self {
        let title = format!("receiving of {remote_queue} from {address}");
        Self::new("receive", Role::Transmit, Some(queue.as_str()), title).far(address, remote_queue)
    }

    pub(crate) fn extract(queue: &str) -> Self {
        Self::new("extract", Role::Extract, Some(queue), format!("extraction of {queue}"))
    }

    pub(crate) fn apply(queue: &str) -> Self {
        Self::new("apply", Role::Apply, Some(queue), format!("applying of {queue}"))
    }

    pub(crate) fn sweep() -> Self {
        Self::new("sweep", Role::Sweep, None, "sweeper".to_owned())
    }

    /// What stands for the transmit queues of a store that is down.
    pub(crate) fn queue_store() -> Self {
        Self::new("transmit", Role::Transmit, None, "queue store".to_owned())
    }

    fn new(stage: &'static str, role: Role, queue: Option<&str>, title: String) -> Self {
        let queue = queue.map(str::to_owned);
        Self { stage, queue, address: None, remote_queue: None, role, title }
    }

    fn far(self, address: &impl ToString, queue: &impl ToString) -> Self {
        Self { address: Some(address.to_string()), remote_queue: Some(queue.to_string()), ..self }
    }
}
