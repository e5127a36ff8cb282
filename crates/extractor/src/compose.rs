//! Handing one batch to a destination, for the first time or again.

use std::ops::Range;

use tjnl_model::Fault;

use crate::decode::{Decoded, Decoder};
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

/// A batch that a destination has begun, and may have had the first messages of.
pub(crate) struct Draft {
    summary: Summary,
    /// Those that it has had.
    messages: Range<u64>,
    decoded: Decoded,
}

/// Has `to` begin and take the batch.
pub(crate) fn hand_over(
    outline: Outline,
    progress: &Progress<'_>,
    supply: Supply<'_>,
    to: &mut dyn Destination,
) -> Result<Batch, Fault> {
    Draft::begin(&outline, progress, to)?.finish(outline, progress, supply, to)
}

impl Draft {
    /// Where the batch ends may still change.
    pub(crate) fn begin(
        outline: &Outline,
        progress: &Progress<'_>,
        to: &mut dyn Destination,
    ) -> Result<Self, Fault> {
        to.begin(progress)?;
        let Outline { summary, messages, lineage } = outline;
        let decoded = Decoded::summing(&lineage.totals);
        Ok(Self { summary: summary.clone(), messages: messages.start..messages.start, decoded })
    }

    /// Whether it has had the start of these messages, and nothing else.
    pub(crate) fn begins(&self, messages: &Range<u64>) -> bool {
        self.messages.start == messages.start && self.messages.end <= messages.end
    }

    /// Hands `to` the messages before `end` that it has yet to have. Says whether there were any.
    pub(crate) fn extend(
        &mut self,
        end: u64,
        supply: &mut Supply<'_>,
        to: &mut dyn Destination,
    ) -> Result<bool, Fault> {
        let new = std::mem::replace(&mut self.messages.end, end)..end;
        let so_far = std::mem::take(&mut self.decoded);
        let mut decoder = Decoder::new(to, &mut self.summary, supply.layouts).after(so_far);
        decoder.read(supply.queue, new.clone(), supply.observer)?;
        self.decoded = decoder.pause();
        Ok(!new.is_empty())
    }

    /// Hands `to` the rest of the batch as it has been cut.
    pub(crate) fn finish(
        mut self,
        outline: Outline,
        progress: &Progress<'_>,
        mut supply: Supply<'_>,
        to: &mut dyn Destination,
    ) -> Result<Batch, Fault> {
        let Outline { summary: cut, messages, lineage } = outline;
        self.extend(messages.end, &mut supply, to)?;
        let Summary { bytes, stop, continues, .. } = cut;
        let mut summary =
            Summary { messages: cut.messages, bytes, stop, continues, ..self.summary };
        let decoder = Decoder::new(to, &mut summary, supply.layouts).after(self.decoded);
        let (used, tally) = decoder.finish(supply.queue, messages.end)?;
        Ok(Batch { summary, messages, used, tally, identity: progress.identity(), lineage })
    }
}
