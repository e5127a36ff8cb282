//! The order of a repair: the journal and the queues open again, then each distribution between them
//! is moved past what is lost.

use tjnl_distributor::{Distributor, Options, SenderPosition};
use tjnl_journal::repair::{Acknowledged, Repair, ResumePoint};
use tjnl_model::stage::{Stage, Step};
use tjnl_model::{Fault, FaultKind};
use tjnl_queue::store::lost_at;
use tjnl_queue::{ErrorKind, Name, Producer};

use crate::{Loss, Repaired, Stores};

impl Stores {
    /// Makes the stores usable again, and tells `done` of each step. It fails as busy if capture, a
    /// distribution or a damaged queue is in use. If it is interrupted, run it again.
    pub fn repair(&self, done: &mut dyn FnMut(Repaired)) -> Result<(), Fault> {
        // Whatever is newer than this program is refused here, before anything is written.
        let before = self.verify()?;
        for (queue, _) in &self.distributions {
            match self.queues.producer(queue.as_str(), &self.system) {
                Err(error) if error.kind() == ErrorKind::Busy => return Err(error.into()),
                _ => {}
            }
        }
        let journal =
            Repair::begin(self.fs.clone(), &self.journal_dir, self.journal_segment_bytes)?;
        if let Some(journal) = journal.as_ref().filter(|journal| !journal.kept().is_empty()) {
            let losses = before
                .losses
                .into_iter()
                .filter(|loss| [Loss::of_catalog(), Loss::of_source_position()].contains(loss));
            let (losses, kept) = (losses.collect(), journal.kept().to_vec());
            done(Repaired { repaired: "the capture journal".into(), losses, kept });
        }
        if let Some(files) = &self.files {
            let ours = |(queue, _): &(Name, _)| (queue.clone(), self.system.clone());
            let senders: Vec<_> = self.distributions.iter().map(ours).collect();
            let repaired = files.repair(&senders, &mut |found| {
                let name = found.queue.as_ref().map(|name| format!("queue {name}"));
                let repaired = name.unwrap_or("the catalog of the queues".into());
                done(Repaired { repaired, losses: Loss::in_queues(&found), kept: found.kept });
            });
            repaired?;
        }
        let Some(journal) = journal else { return Ok(()) };
        for (queue, options) in &self.distributions {
            Distribution { stores: self, journal: &journal, queue, options }.repair(done)?;
        }
        journal.finish()
    }
}

struct Distribution<'a> {
    stores: &'a Stores,
    journal: &'a Repair,
    queue: &'a Name,
    options: &'a Options,
}

impl Distribution<'_> {
    fn repair(&self, done: &mut dyn FnMut(Repaired)) -> Result<(), Fault> {
        let (survey, name) = (self.journal.survey(), self.queue.as_str());
        let acknowledged = survey.acknowledged(name)?;
        let stored = self.producer()?.position().map(<[u8]>::to_vec);
        let is_replaced = stored.is_none() && acknowledged != Acknowledged::Never;
        let position = match (stored, &acknowledged) {
            (Some(stored), _) if lost_at(&stored).is_some() => None,
            (Some(stored), _) => Some(SenderPosition::parse(&stored)?.journal().to_vec()),
            (None, Acknowledged::Damaged(_)) => None,
            (None, _) if survey.damage().is_empty() => return Ok(()),
            (None, Acknowledged::Never) => Some(survey.first()),
            (None, _) => None,
        };
        let resume_at = match &position {
            // Nothing tells what the queue has had, so it gets none of what is here.
            None => Some(self.journal.resume_at_end(name)?),
            Some(position) => match survey.is_stranded(position) {
                // It is another journal's, which only a restart of capture may accept.
                Err(fault) if fault.kind() == FaultKind::Gap => return Ok(()),
                Err(fault) => return Err(fault),
                Ok(true) => self.journal.resume_past_holes(&self.send_readable(position)?)?,
                Ok(false) => None,
            },
        };
        let mut losses = Vec::new();
        if let Some(ResumePoint { position, loss, .. }) = &resume_at {
            let mut producer = self.producer()?;
            // A queue that has taken another's place needs a gap in any case.
            if let Some(loss) = loss.or(is_replaced.then(Default::default)) {
                let system = &self.stores.system;
                let note = format!("after damage, system {system} could not send it {loss}");
                producer.note_gap(&note)?;
                losses.push(Loss::in_journal(self.queue, loss));
            }
            producer.commit(&SenderPosition::new(position.clone()).to_bytes())?;
        }
        if resume_at.is_some() || matches!(acknowledged, Acknowledged::Damaged(_)) {
            let position = self.position()?.unwrap_or_default();
            let kept = self.journal.remember(name, &position)?.into_iter().collect();
            done(Repaired { repaired: format!("the distribution to {name}"), losses, kept });
        }
        Ok(())
    }

    /// Distributes the whole transactions before the next hole. Returns the position after that.
    fn send_readable(&self, from: &[u8]) -> Result<Vec<u8>, Fault> {
        // A step that fails commits nothing, so small ones go on to the very place of the failure.
        for step_bytes in [4 << 20, 1] {
            match self.send(from, step_bytes) {
                Ok(()) => break,
                Err(fault) if matches!(fault.kind(), FaultKind::Failed | FaultKind::Gap) => {}
                Err(fault) => return Err(fault),
            }
        }
        Ok(self.position()?.unwrap_or_else(|| from.to_vec()))
    }

    fn send(&self, from: &[u8], step_bytes: usize) -> Result<(), Fault> {
        let (system, name) = (&self.stores.system, self.queue.as_str());
        let reader = Box::new(self.journal.reader(name, from)?);
        let mut stage =
            Distributor::new(system, name, self.options.clone(), reader, self.producer()?)?
                .step_bytes(step_bytes);
        loop {
            match stage.step()? {
                Step::Progress => {}
                Step::Idle => return Ok(()),
                Step::Blocked => {
                    let make_room = tjnl_model::Remedy::AlterOrResumeQueue;
                    let text = format!(
                        "queue {name} is full or paused, and cannot take what can be saved from the \
                         journal; extract from it, or use {make_room}, then repair again"
                    );
                    return Err(Fault::new(FaultKind::Busy, text).remedy(make_room));
                }
            }
        }
    }

    fn position(&self) -> Result<Option<Vec<u8>>, Fault> {
        let stored = self.producer()?.position().map(SenderPosition::parse).transpose()?;
        Ok(stored.map(|position| position.journal().to_vec()))
    }

    fn producer(&self) -> Result<Box<dyn Producer>, Fault> {
        let Stores { queues, system, .. } = self.stores;
        queues.ensure_local(self.queue.as_str())?;
        queues.producer(self.queue.as_str(), system).map_err(Fault::from)
    }
}
