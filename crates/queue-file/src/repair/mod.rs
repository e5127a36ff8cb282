//! Finding damage to a store, and rebuilding what is damaged from what can be read.
//!
//! A rebuilt queue keeps its numbers, so what is lost is a gap to its consumer. Whatever cannot be
//! shown to be undelivered is given up, and never delivered again.

mod catalog;
mod rebuild;
mod survey;

use std::path::PathBuf;

use tjnl_log::salvage::{self, Damage};
use tjnl_queue::{Name, Queue};

use crate::FileStore;
use crate::dir::{QueueDir, Result};
use survey::Survey;

/// The condition of a queue, or of the store's catalog.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Condition {
    /// `None` for the catalog.
    pub queue: Option<Name>,
    /// Where its files are damaged.
    pub damage: Vec<Damage>,
    /// What a repair gives up.
    pub losses: Vec<Loss>,
    /// Why a queue whose files are sound stops its consumer, until the gap is accepted.
    pub gaps: Vec<String>,
    /// How many messages wait, and can be read.
    pub messages: u64,
    /// The name and the position of each sender whose position can be read.
    pub senders: Vec<(String, Vec<u8>)>,
    /// After a repair, where the damaged files are.
    pub kept: Vec<PathBuf>,
}

/// Something that a repair gives up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// What it is, in words.
    pub lost: String,
    /// If it is messages, the first and the last number that they may have had.
    pub messages: Option<(u64, u64)>,
}

impl Loss {
    fn of(lost: impl Into<String>) -> Self {
        Self { lost: lost.into(), messages: None }
    }
}

impl FileStore {
    /// Reads every byte of the store, takes no lock and writes nothing. The catalog comes first. In a
    /// store that is in use it may find what a second look does not.
    pub fn verify(&self) -> tjnl_queue::Result<Vec<Condition>> {
        self.run(|| {
            let (catalog, condition) = catalog::survey(self)?;
            let stored = catalog.queues.values().filter(|queue| queue.kind.is_stored());
            let queues = stored
                .map(|queue| Survey::of(&self.queue_dir(queue), queue).map(|it| it.condition));
            [Ok(condition)].into_iter().chain(queues).collect()
        })
    }

    /// Rebuilds whatever is damaged, and tells `done` of each. Fails as busy if that is in use.
    ///
    /// A sender whose position is lost gets a [lost one](tjnl_queue::store::lost_position) instead.
    /// `senders` names, as queue and sender, those that must even if no trace of them is left.
    pub fn repair(
        &self,
        senders: &[(Name, String)],
        done: &mut dyn FnMut(Condition),
    ) -> tjnl_queue::Result<()> {
        // All is read before anything is written, so that a newer store is refused untouched.
        if self.verify()?.iter().all(|condition| condition.damage.is_empty()) {
            return Ok(());
        }
        self.run(|| {
            let _no_new_roles = self.lock()?;
            for queue in catalog::repair(self, done)?.queues.values() {
                if queue.kind.is_stored() {
                    let own = senders.iter().filter(|sender| sender.0 == queue.name);
                    let own: Vec<_> = own.map(|sender| sender.1.to_ascii_uppercase()).collect();
                    self.repair_queue(queue, &own)?.into_iter().for_each(&mut *done);
                }
            }
            Ok(())
        })
    }

    fn repair_queue(&self, queue: &Queue, senders: &[String]) -> Result<Option<Condition>> {
        let dir = self.queue_dir(queue);
        salvage::finish_replacement(&*self.fs, &dir.path)?;
        if Survey::of(&dir, queue)?.condition.damage.is_empty() {
            return Ok(None);
        }
        let _unused = survey::exclude(&dir)?;
        let (survey, mut queue) = (Survey::of(&dir, queue)?, queue.clone());
        if survey.condition.damage.is_empty() {
            return Ok(None);
        }
        if survey.plan.is_none() {
            // Its numbers start again, so it must not be taken for the same queue.
            queue.id.0 = self.fs.random_id()?;
            catalog::set(self, &queue)?;
        }
        let kept = salvage::replace(&*self.fs, &dir.path, |path| {
            rebuild::queue(&survey, &QueueDir { path: path.into(), ..dir.clone() }, &queue, senders)
        })?;
        Ok(Some(Condition { kept: kept.into_iter().collect(), ..survey.condition }))
    }
}
