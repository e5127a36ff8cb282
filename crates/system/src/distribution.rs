//! The distribution stages of a system.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tjnl_distributor::{Distributor, SenderPosition};
use tjnl_journal::Journal;
use tjnl_model::journal::JournalRead;
use tjnl_model::{Fault, FaultKind, Remedy};
use tjnl_queue::Producer;

use crate::config::Distribution;
use crate::faults::usage;
use crate::host::{Backlog, BacklogProbe};
use crate::names::QueueName;
use crate::replaced_queues::between_transactions;
use crate::stage::Opener;
use crate::stage_id::StageId;
use crate::stores::is_shared;
use crate::system::System;

impl System {
    /// A stage for each distribution. They share one handle of the journal, which so learns what all of
    /// them have acknowledged, and may delete that.
    pub(crate) fn distribution_stages(&self) -> Result<Vec<Opener>, Fault> {
        let (distributions, journal) = (&self.config.distributions, self.journal()?);
        if let Some(journal) = &journal {
            self.retention_warnings(journal)?.iter().for_each(|text| tracing::warn!("{text}"));
        }
        if distributions.is_empty() {
            return Ok(Vec::new());
        }
        let journal = journal.map_or_else(|| self.started_journal(), Ok)?;
        let journal = journal.kept_for(distributions.iter().map(|d| d.queue.as_str()));
        let stage = |distribution: Distribution| {
            let id = StageId::distribute(distribution.queue.as_str());
            let unread_bytes = Arc::new(AtomicU64::new(0));
            let seen = unread_bytes.clone();
            let backlog = BacklogProbe::local(move || Some(Backlog::Bytes(seen.load(Relaxed))));
            let (system, journal) = (self.clone(), journal.clone());
            let open = move || {
                let stage =
                    system.open_distributor(&journal, &distribution, unread_bytes.clone())?;
                Ok(Box::new(stage) as _)
            };
            Opener::new(id, open).backlog(backlog)
        };
        Ok(distributions.iter().cloned().map(stage).collect())
    }

    /// Makes the missing queues of all distributions together, which in a directory costs far less than
    /// making each. Whoever opens a queue still makes sure of it, and so reports what is wrong with it.
    pub(crate) fn create_distributed_queues(&self) {
        let names = self.config.distributions.iter().map(|it| it.queue.as_str());
        if self.config.store_dir().is_some()
            && self.config.distributions.len() > 1
            && let Err(error) = self.queues.create_missing(names)
        {
            tracing::debug!("the queues are made one at a time: {error}");
        }
    }

    /// Whether the journal has something for this queue, and nothing is distributing it.
    pub(crate) fn waits_undistributed(&self, queue: &QueueName) -> bool {
        let look = || {
            self.config.distribution(queue)?;
            let status = self.queues.status(queue.as_str()).ok()?;
            let (journal, position) = (self.journal().ok()??, self.position_in(&status).ok()?);
            let bytes =
                journal.backlog_bytes(position.as_ref().map(SenderPosition::journal)).ok()?;
            Some(bytes > 0 && !status.has_producer)
        };
        look().unwrap_or(false)
    }

    fn open_distributor(
        &self,
        journal: &Journal,
        Distribution { queue, options }: &Distribution,
        unread_bytes: Arc<AtomicU64>,
    ) -> Result<Distributor, Fault> {
        let queue = queue.as_str();
        self.queues.ensure_local(queue)?;
        let mut producer = self.queues.producer(queue, self.name())?;
        check_messages_fit(queue, &*producer, options.max_message_bytes)?;
        self.resume_replaced_queue(journal, queue, &mut *producer)?;
        let reader =
            journal.reader(queue)?.observe(move |bytes| unread_bytes.store(bytes, Relaxed));
        match producer.position().map(SenderPosition::parse).transpose()? {
            // The journal learns of a queue from its first position, which must come before any message.
            None => producer.commit(&SenderPosition::new(reader.position()).to_bytes())?,
            // It may have come from the journal's own record, or from a distributor that had begun a
            // transaction and sent none of it.
            Some(stored) if !stored.inside_transaction() => {
                let position = between_transactions(journal, &stored);
                if position != stored {
                    producer.commit(&position.to_bytes())?;
                }
            }
            Some(_) => {}
        }
        let distributor =
            Distributor::new(self.name(), queue, options.clone(), Box::new(reader), producer)
                .map_err(|fault| self.add_other_causes_of_gap(journal, queue, fault))?;
        // A source that is not known here is named with a password, as only a database is.
        let is_feed =
            matches!(self.config.source(), Ok(None)) || matches!(self.database(), Ok(None));
        let distributor = distributor.has_snapshots(!is_feed);
        let step_bytes = self.config.tuning.distribution_step_bytes;
        Ok(step_bytes.into_iter().fold(distributor, Distributor::step_bytes))
    }

    /// A queue whose position the journal does not hold may need less than a restart of capture.
    fn add_other_causes_of_gap(&self, journal: &Journal, queue: &str, mut fault: Fault) -> Fault {
        let system = self.name();
        if fault.kind() != FaultKind::Gap {
            return fault;
        }
        if journal.has_left_behind(queue).unwrap_or(false) {
            let forget =
                Remedy::ForgetSender { queue: queue.to_owned(), sender: system.to_owned() };
            fault = fault.advise(forget, |forget| {
                format!(
                    ". If the queue only lacked its [[distribute]] for a time, {forget} lets it go on \
                     after a gap, and leaves the other queues alone"
                )
            });
        }
        // Going on past another system's position would only pass the trouble back to that one.
        match is_shared(&self.queues, queue) {
            Ok(true) => fault.context(format!(
                "if another system named {system} sends to this shared queue, give each its own name. \
                 Otherwise"
            )),
            Ok(false) => fault,
            // The next try meets the gap again, and can then give the right advice.
            Err(passing) => passing,
        }
    }
}

/// Refuses a distribution at its start, rather than in the middle of some later transaction.
fn check_messages_fit(
    queue: &str,
    producer: &dyn Producer,
    max_message_bytes: usize,
) -> Result<(), Fault> {
    let limit = producer.max_message_bytes();
    if limit >= max_message_bytes {
        return Ok(());
    }
    let cause = format!(
        "queue {queue} takes messages of up to {limit} bytes, and its max_message is \
         {max_message_bytes}"
    );
    Err(usage(cause).advise(Remedy::MessageLengthOption, |length| {
        format!("; lower that, or create the shared-receive queue anew with a greater {length}")
    }))
}
