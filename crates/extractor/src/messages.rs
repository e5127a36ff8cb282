//! Where messages are read from: a consumer, or a reader that holds no role.

use std::ops::{ControlFlow, Range};

use tjnl_codec::message::{self, CheckpointRecord};
use tjnl_model::Checkpoint;
use tjnl_queue::{Consumer, Header};

use crate::error::Result;

pub(crate) type Visit<'a> = dyn FnMut(Header, &[u8]) -> ControlFlow<()> + 'a;

pub(crate) trait Messages {
    /// Visits these messages until `visit` breaks. A missing one is an error.
    fn visit(&mut self, numbers: Range<u64>, visit: &mut Visit<'_>) -> Result<()>;

    fn attached(&mut self, name: &str) -> Result<Option<Vec<u8>>>;
}

impl Messages for Box<dyn Consumer> {
    fn visit(&mut self, numbers: Range<u64>, visit: &mut Visit<'_>) -> Result<()> {
        Ok(self.read(numbers, visit)?)
    }

    fn attached(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.attachment(name)?)
    }
}

/// Whether the payload of a message that is tagged as a checkpoint is this one.
pub(crate) fn is_checkpoint(payload: &[u8], wanted: &Checkpoint) -> bool {
    let record = message::Header::parse(payload).and_then(|(_, it)| CheckpointRecord::parse(it));
    record.is_ok_and(|record| record.checkpoint == *wanted)
}
