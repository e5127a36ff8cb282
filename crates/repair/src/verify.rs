//! Checking the stores, each by itself and against each other.

use std::collections::BTreeMap;

use tjnl_distributor::SenderPosition;
use tjnl_journal::repair::{Acknowledged, Survey};
use tjnl_model::{Fault, FaultKind};
use tjnl_queue::Name;
use tjnl_queue::store::lost_at;

use crate::{Loss, Problem, Remedy, Report, Stores};

/// Each queue that holds its messages here, and the system's position in it if it has one.
type Positions = BTreeMap<Name, Option<Vec<u8>>>;

impl Stores {
    /// Reads every byte of the stores. It takes no lock and writes nothing, so it is safe while they
    /// are in use. It fails if they cannot be read at all, or are newer than this program.
    pub fn verify(&self) -> Result<Report, Fault> {
        let mut report = self.look()?;
        // Files come and go under a running system, but never in the same place twice.
        for _ in 0..2 {
            if !report.problems.is_empty() {
                let earlier = std::mem::replace(&mut report, self.look()?);
                report.problems.retain(|problem| earlier.problems.contains(problem));
            }
        }
        if report.problems.iter().all(|problem| problem.remedy != Remedy::Repair) {
            report.losses.clear();
        }
        Ok(report)
    }

    fn look(&self) -> Result<Report, Fault> {
        let mut report = Report::default();
        let journal = Survey::of(self.fs.clone(), &self.journal_dir, self.journal_segment_bytes)?;
        if let Some(journal) = &journal {
            report.transactions = Some(journal.transactions());
            report.problems.extend(journal.damage().iter().map(|it| Problem::damage(None, it)));
            report.losses.extend(journal.has_damaged_catalog().then(Loss::of_catalog));
            match (journal.lost_source_position(), journal.damage()) {
                (true, []) => {
                    let problem = "the journal does not know how far the source was captured";
                    report.problems.push(Problem::new(None, problem, Remedy::Restart));
                }
                (lost, _) => report.losses.extend(lost.then(Loss::of_source_position)),
            }
        }
        let positions = self.look_at_queues(&mut report)?;
        for (queue, _) in &self.distributions {
            match &journal {
                Some(journal) => look_at_distribution(journal, queue, &positions, &mut report)?,
                None if positions.get(queue).is_some_and(Option::is_some) => {
                    let problem = "it was filled from a capture journal that is gone";
                    report.problems.push(Problem::new(Some(queue), problem, Remedy::Restart));
                }
                None => {}
            }
        }
        Ok(report)
    }

    fn look_at_queues(&self, report: &mut Report) -> Result<Positions, Fault> {
        let mut positions = Positions::new();
        let mut add =
            |queue: &Name, messages: u64, gaps: Vec<String>, senders: Vec<(String, Vec<u8>)>| {
                let ours = senders.into_iter().find(|sender| sender.0 == self.system);
                positions.insert(queue.clone(), ours.map(|sender| sender.1));
                (report.queues, report.messages) = (report.queues + 1, report.messages + messages);
                let problem = format!("it has a gap: {}", gaps.join("; "));
                (!gaps.is_empty()).then(|| Problem::new(Some(queue), problem, Remedy::AcceptGap))
            };
        let (mut problems, mut losses) = (Vec::new(), Vec::new());
        if let Some(files) = &self.files {
            for found in files.verify()? {
                let queue = found.queue.as_ref();
                problems.extend(found.damage.iter().map(|damage| Problem::damage(queue, damage)));
                losses.extend(Loss::in_queues(&found));
                problems
                    .extend(queue.and_then(|q| add(q, found.messages, found.gaps, found.senders)));
            }
        } else {
            let queues = self.queues.queues()?;
            for queue in queues.iter().filter(|queue| queue.kind.is_stored()) {
                let status = self.queues.status(queue.name.as_str())?;
                let gap = self.queues.gap(queue.name.as_str())?;
                let senders = status.senders.into_iter().map(|it| (it.name, it.position)).collect();
                let gaps = gap.map(|gap| gap.causes).unwrap_or_default();
                problems.extend(add(&queue.name, status.messages, gaps, senders));
            }
        }
        report.problems.extend(problems);
        report.losses.extend(losses);
        Ok(positions)
    }
}

fn look_at_distribution(
    journal: &Survey,
    queue: &Name,
    positions: &Positions,
    report: &mut Report,
) -> Result<(), Fault> {
    let acknowledged = journal.acknowledged(queue.as_str())?;
    if let Acknowledged::Damaged(damage) = &acknowledged {
        report.problems.push(Problem::damage(Some(queue), damage));
    }
    let mut problem = |text: &dyn ToString, remedy| {
        report.problems.push(Problem::new(Some(queue), text.to_string(), remedy));
    };
    let is_damaged = |loss: &Loss| loss.queue.as_ref() == Some(queue);
    let to_end = || journal.loss_to_end(queue.as_str());
    let loss = match (positions.get(queue).and_then(Option::as_deref), acknowledged) {
        (Some(position), _) if lost_at(position).is_some() => {
            problem(&"it has lost this system's position", Remedy::Repair);
            to_end()?
        }
        (Some(position), _) => {
            let position = SenderPosition::parse(position)?;
            match journal.is_stranded(position.journal()) {
                Err(fault) if fault.kind() == FaultKind::Gap => {
                    problem(&fault, Remedy::Restart);
                    None
                }
                stranded => {
                    if stranded? && journal.damage().is_empty() {
                        problem(&"the journal no longer holds what it needs next", Remedy::Repair);
                    }
                    journal.forecast(position.journal())?
                }
            }
        }
        (None, Acknowledged::Damaged(_)) => to_end()?,
        (None, _) if report.losses.iter().any(is_damaged) => to_end()?,
        (None, _) if journal.damage().is_empty() => None,
        (None, Acknowledged::Never) => journal.forecast(&journal.first())?,
        // A shared queue has the position at another system, which is not asked.
        (None, Acknowledged::At(position)) if !positions.contains_key(queue) => {
            match journal.forecast(&position) {
                Err(fault) if fault.kind() == FaultKind::Gap => None,
                loss => loss?,
            }
        }
        (None, _) => to_end()?,
    };
    report.losses.extend(loss.map(|loss| Loss::in_journal(queue, loss)));
    Ok(())
}
