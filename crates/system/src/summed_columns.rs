//! Telling an extractor which columns to sum, and which columns there are.

use tjnl_codec::{Layout, LayoutId};
use tjnl_extractor::{Extractor, KnownTables};
use tjnl_model::Fault;

use crate::names::QueueName;
use crate::system::System;

impl System {
    /// Gives `extractor` the patterns of the queue's extraction, if it has one.
    pub(crate) fn with_totals(&self, extractor: Extractor, queue: &QueueName) -> Extractor {
        let (system, name) = (self.clone(), queue.clone());
        let extractor = extractor.known_tables(move || system.known_tables(&name));
        match self.config.extraction(queue) {
            Some(extraction) => extractor.totals(&extraction.totals),
            None => extractor,
        }
    }

    fn known_tables(&self, queue: &QueueName) -> Result<KnownTables, Fault> {
        let attachments = self.queues.attachments(&self.find_queue(queue)?)?;
        let layouts = attachments
            .iter()
            .filter(|(name, bytes)| *name == LayoutId::of(bytes).attachment_name())
            .filter_map(|(_, bytes)| Layout::parse(bytes).ok());
        // Whatever keeps these from being told is for distribution to report.
        let next = self.config.distribution(queue).and_then(|it| self.next_layouts(it).ok());
        let next = next.unwrap_or_default();
        // A database announces all its tables as capture starts.
        let are_all = !next.is_empty() && self.database().is_ok_and(|it| it.is_some());
        let tables = layouts.chain(next).map(|layout| layout.table().clone()).collect();
        Ok(KnownTables { tables, are_all })
    }
}
