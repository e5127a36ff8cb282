//! Handing one batch to a destination, for the first time or again.

use std::ops::Range;

use tjnl_model::Fault;

use crate::decode::Decoder;
use crate::destination::{Batch, Destination, Progress};
use crate::layouts::Layouts;
use crate::lineage::Lineage;
use crate::manifest::Summary;
use crate::messages::Messages;

/// All that is settled about a batch before its records are read.
pub(crate) struct Outline {
    /// What the cut decides. The rest is counted.
    pub(crate) summary: Summary,
    pub(crate) messages: Range<u64>,
    pub(crate) lineage: Lineage,
}

/// Where a batch's messages come from.
pub(crate) struct Supply<'a> {
    pub(crate) queue: &'a mut dyn Messages,
    pub(crate) layouts: &'a mut Layouts,
    /// Is told the number of each message.
    pub(crate) observer: &'a mut dyn FnMut(u64),
}

/// Has `to` begin and take the batch.
pub(crate) fn hand_over(
    outline: Outline,
    progress: &Progress<'_>,
    supply: Supply<'_>,
    to: &mut dyn Destination,
) -> Result<Batch, Fault> {
    let Outline { mut summary, messages, lineage } = outline;
    to.begin(progress)?;
    let mut decoder = Decoder::new(to, &mut summary, supply.layouts).summing(&lineage.totals);
    decoder.read(supply.queue, messages.clone(), supply.observer)?;
    let (used, tally) = decoder.finish(supply.queue, messages.end)?;
    Ok(Batch { summary, messages, used, tally, identity: progress.identity(), lineage })
}
