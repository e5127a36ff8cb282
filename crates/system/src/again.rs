//! Listing the batches that a queue has delivered, and publishing them again.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use tjnl_extractor::{Archive, Likeness, RecordedFormat, StaleTables, Summary, Target};
use tjnl_model::{Checkpoint, Fault, Remedy};
use tjnl_pipeline::Ending;

use crate::batch_record::BatchRecord;
use crate::config::Format;
use crate::faults::{require_caught_up, usage};
use crate::names::QueueName;
use crate::period::refuse_stale;
use crate::system::System;

type MakeFormat = dyn Fn(&RecordedFormat) -> Result<Format, Fault> + Send + Sync;

/// Which of a queue's delivered batches.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Selection {
    /// Those with these numbers.
    Batches(RangeInclusive<u64>),
    /// The period that this checkpoint ended.
    Period(Checkpoint),
}

/// The format of batches that are published again.
#[derive(Clone)]
#[non_exhaustive]
pub enum AgainFormat {
    /// The one that each had, which this function makes from its record. They have the same bytes.
    Own(Arc<MakeFormat>),
    /// This one.
    Given(Format),
}

impl System {
    /// Visits the batches of files that are on record in a queue, in order. Gives how many batches of
    /// any kind it has delivered. It takes no role.
    pub fn batches(
        &self,
        queue: &QueueName,
        mut visit: impl FnMut(BatchRecord) -> Result<(), Fault>,
    ) -> Result<u64, Fault> {
        let name = self.find_queue(queue)?;
        let archive = Archive::open(&self.queues, &name)?;
        archive.each(1..u64::MAX, &mut |receipt| {
            let retained = Some(archive.retains(&receipt));
            visit(BatchRecord { retained, ..BatchRecord::new(&name, &receipt) })
        })?;
        Ok(archive.batches())
    }

    /// Publishes delivered batches again, with their numbers and `seq`, and tells `report` of each. It
    /// takes no role, consumes nothing and runs no hook. If one is not retained, it publishes none.
    pub fn extract_again(
        &self,
        queue: &QueueName,
        selection: &Selection,
        target: &Target,
        format: &AgainFormat,
        mut report: impl FnMut(Summary) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut publisher = self.host.storage(target.path())?.publisher();
        let mut archive = Archive::open(&self.queues, &self.find_queue(queue)?)?;
        let batches = selection.numbers(&archive)?;
        archive.require(batches.clone())?;
        if matches!(target, Target::File(_)) && batches.end - batches.start > 1 {
            let cause = format!("these are {} batches, and a file holds one", batches.count());
            return Err(usage(cause).advise(Remedy::DirectoryOption, |dir| format!("; use {dir}")));
        }
        let (stop, mut stale) = (self.host.heed_stop(), None);
        for batch in batches {
            if stop.is_requested() {
                require_caught_up(Ending::Stopped)?;
            }
            let receipt = archive.receipt(batch)?;
            let (format, likeness) = match (format, receipt.format()) {
                (AgainFormat::Given(format), _) => (format.clone(), Likeness::SameRecords),
                (AgainFormat::Own(make), own) => {
                    (own.map(&**make).transpose()?.unwrap_or_default(), Likeness::SameBytes)
                }
            };
            publisher.writer().set_encoder(format.encoder());
            let summary = archive.publish(&receipt, &mut *publisher, target, likeness)?;
            stale = StaleTables::of(&summary.stale_tables);
            report(summary)?;
        }
        match selection {
            Selection::Period(goal) => refuse_stale(goal, stale.as_ref()),
            Selection::Batches(_) => Ok(()),
        }
    }
}

impl Selection {
    fn numbers(&self, archive: &Archive) -> Result<Range<u64>, Fault> {
        match self {
            Self::Batches(it) if it.is_empty() => Err(usage("the range of batches is empty")),
            Self::Batches(it) if *it.start() == u64::MAX => Err(usage("no batch has that number")),
            Self::Batches(it) => Ok(*it.start()..it.end().saturating_add(1)),
            Self::Period(goal) => archive.period(goal),
        }
    }
}
