//! One who takes a route's batches again, now and then, and what must come of that.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use tjnl_extractor::Target;
use tjnl_fs::{Fs, SimFs};
use tjnl_model::{Fault, FaultKind};
use tjnl_system::{AgainFormat, Format, QueueName, Selection, System};

use super::batch::Batch;
use super::counts::{Count, Counts};
use super::violation;

/// Each takes as many file operations as an extraction, and so as many of the faults.
const MAX_REQUESTS: u64 = 8;

pub(super) struct Requester {
    disk: SimFs,
    dir: PathBuf,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    /// The batches that it has been given, which must outlast a power loss.
    given: BTreeMap<u64, PathBuf>,
    counts: Counts,
}

/// A queue, as a requester needs to know it.
pub(super) struct Request<'a> {
    pub(super) system: &'a System,
    pub(super) queue: &'a QueueName,
    pub(super) format: &'a Format,
    /// Whether every batch must be retained, or none may be, if that follows from the scenario alone.
    pub(super) must_retain: &'a dyn Fn() -> Option<bool>,
}

impl Request<'_> {
    /// What the list of batches says of each, which must have every batch that was delivered.
    fn retained(&self) -> Result<Vec<bool>, Fault> {
        let mut listed = Vec::new();
        let delivered = self.system.batches(self.queue, |record| {
            listed.push(record.retained == Some(true));
            Ok(())
        })?;
        if listed.len() as u64 != delivered {
            return Err(violation(format!("{} of {delivered} batches are listed", listed.len())));
        }
        if !listed.is_sorted() || (self.must_retain)().is_some_and(|all| listed.contains(&!all)) {
            return Err(violation(format!("the wrong batches are retained: {listed:?}")));
        }
        Ok(listed)
    }
}

impl Requester {
    pub(super) fn new(disk: &SimFs, route: usize) -> Self {
        let dir = PathBuf::from(format!("/again{route}/batches"));
        Self { disk: disk.clone(), dir, record: Mutex::default() }
    }

    /// Asks for one batch, unless it has asked often enough for those that there are.
    pub(super) fn ask(&self, request: &Request<'_>, rng: &mut Rng) -> Result<(), Fault> {
        let counts = self.counts();
        let asked = counts.get(Count::TakenAgain) + counts.get(Count::NotRetained);
        let before = if asked < MAX_REQUESTS { request.retained()? } else { Vec::new() };
        if asked >= 2 * before.len() as u64 {
            return Ok(());
        }
        let batch = (before.len() - rng.usize(..before.len().min(4))) as u64;
        if rng.bool() {
            self.lose_a_part(batch).map_err(violation)?;
        }
        let (format, mut path) = (request.format.clone(), None);
        let outcome = request.system.extract_again(
            request.queue,
            &Selection::Batches(batch..=batch),
            &Target::Dir(self.dir.clone()),
            &AgainFormat::Own(Arc::new(move |_| Ok(format.clone()))),
            |summary| {
                path = Some(summary.path);
                Ok(())
            },
        );
        let index = batch as usize - 1;
        match (outcome, path) {
            (Ok(()), Some(path)) if before[index] => {
                let record = &mut *self.record.lock();
                record.given.insert(batch, path);
                record.counts.add(Count::TakenAgain, 1);
            }
            (Ok(()), _) => {
                return Err(violation(format!("batch {batch} came, or did not, wrongly")));
            }
            (Err(fault), _) if is_not_retained(&fault) && !request.retained()?[index] => {
                self.record.lock().counts.add(Count::NotRetained, 1);
            }
            (Err(fault), _) => return Err(fault),
        }
        Ok(())
    }

    /// Removes one file of a batch that is a directory, for good.
    fn lose_a_part(&self, batch: u64) -> tjnl_fs::Result<()> {
        let given = &mut self.record.lock().given;
        let Some(dir) = given.get(&batch) else { return Ok(()) };
        let Some(name) = self.disk.list(dir).unwrap_or_default().pop() else { return Ok(()) };
        self.disk.remove(&dir.join(name))?;
        self.disk.sync_dir(dir)?;
        given.remove(&batch);
        Ok(())
    }

    /// Fails unless each batch that it was given is on the disk, with the bytes that it first had.
    pub(super) fn judge(&self, originals: &[Batch]) -> Result<(), Fault> {
        for (&number, path) in &self.record.lock().given {
            let again = Batch::read(&self.disk, path, &self.dir)?;
            if originals.get(number as usize - 1) != Some(&again) {
                return Err(violation(format!("{path:?} is not batch {number} as it first was")));
            }
        }
        Ok(())
    }

    pub(super) fn counts(&self) -> Counts {
        self.record.lock().counts.clone()
    }
}

fn is_not_retained(fault: &Fault) -> bool {
    fault.kind() != FaultKind::Transient && fault.to_string().contains("no longer retain")
}
