//! Writing a batch where no reader sees it, perhaps before all of it is in the queue.

use tjnl_model::Fault;

use super::Deliverer;
use crate::compose::{Draft, Outline, Supply};
use crate::cut::{Cut, Stop};
use crate::destination::{Batch, Destination, Intent, Progress};
use crate::lineage::Lineage;
use crate::manifest::Summary;
use crate::tally::Counted;

impl Deliverer {
    /// If the last [`plan`](Self::plan) found the start of a transaction that will fill a batch alone,
    /// hands `to` what there is of that. Says whether any was new. Whoever drops a draft must have `to`
    /// abort it.
    pub(crate) fn draft(
        &mut self,
        draft: &mut Option<Draft>,
        to: &mut dyn Destination,
    ) -> Result<bool, Fault> {
        let scan = self.scan.as_ref().filter(|scan| scan.decided.is_none() && !self.is_redoing());
        let Some(scan) = scan.filter(|scan| scan.cutter.awaits_end_of_batch()) else {
            return Ok(false);
        };
        let (end, mut outline) = (scan.next, self.outline(scan.cutter.so_far()));
        outline.messages.end = end;
        let mut extend = || {
            let mut begun = self.resume(draft.take(), &outline, to)?;
            let has_grown = begun.extend(end, &mut self.supply().1, to)?;
            *draft = Some(begun);
            Ok(has_grown)
        };
        extend().inspect_err(|_| to.abort())
    }

    pub(super) fn prepare(
        &mut self,
        cut: Cut,
        draft: Option<Draft>,
        to: &mut dyn Destination,
    ) -> Result<(Intent, Counted), Fault> {
        let outline = self.outline(cut);
        let draft = self.resume(draft, &outline, to)?;
        let (progress, supply) = self.supply();
        let mut batch = draft.finish(outline, &progress, supply, to)?;
        let counted = self.reckon(&mut batch)?;
        Ok((to.prepare(&batch)?, counted))
    }

    /// The draft if it is of this batch, and otherwise a new one.
    fn resume(
        &mut self,
        draft: Option<Draft>,
        outline: &Outline,
        to: &mut dyn Destination,
    ) -> Result<Draft, Fault> {
        match draft {
            Some(draft) if draft.begins(&outline.messages) => return Ok(draft),
            Some(_) => to.abort(),
            None => {}
        }
        self.totals.check(&[])?;
        Draft::begin(outline, &self.progress(), to)
    }

    fn outline(&self, cut: Cut) -> Outline {
        let cursor = self.cursor();
        let summary = Summary {
            batch: self.state.batches + 1,
            messages: cut.messages,
            bytes: cut.bytes,
            stop: cut.stop,
            continued: self.state.continues,
            continues: cut.stop == Stop::Oversized,
            after_gap: self.state.skips_to(cursor),
            ..Summary::starting_at(self.state.records + 1)
        };
        let lineage = Lineage {
            previous_sha256: self.state.last_sha256.clone(),
            totals: self.totals.all().to_vec(),
            ..Lineage::default()
        };
        Outline { summary, messages: cursor..cursor + cut.consumed(), lineage }
    }

    fn supply(&mut self) -> (Progress<'_>, Supply<'_>) {
        let cursor = self.cursor();
        let Self { system, queue, state, consumer, layouts, observer, .. } = self;
        let progress = state.progress(system, queue, consumer.queue_id(), cursor);
        (progress, Supply { queue: consumer, layouts, observer })
    }

    /// Completes a batch's lineage with what only its records could tell.
    fn reckon(&mut self, batch: &mut Batch) -> Result<Counted, Fault> {
        let Batch { summary, used, tally, lineage, .. } = batch;
        let tables: Vec<_> = used.layouts.values().map(|layout| layout.table()).collect();
        self.totals.check(&tables)?;
        lineage.unmatched_totals = self.totals.unmatched(&tables);
        tally.warn_of_odd_values(summary.batch);
        used.warn_of_altered_tables(summary.batch);
        let counted = Counted::new(summary, &lineage.totals, &tally.tables);
        let first_batch = summary.checkpoint.as_ref().map(|name| self.state.period_start(name));
        lineage.period = first_batch.map(|first| self.state.running.period(first, &counted));
        Ok(counted)
    }
}
