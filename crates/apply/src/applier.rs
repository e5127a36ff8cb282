//! Applying a queue, as a stage of a run or as a job.

use std::time::Duration;

use tjnl_extractor::cut::Limits;
use tjnl_extractor::{Deliverer, Destination, Summary};
use tjnl_model::stage::{Stage, Step, Wait};
use tjnl_model::time::Timestamp;
use tjnl_model::{Checkpoint, Fault, FaultKind, count, some_of};

use crate::catch_up;
use crate::database::Database;
use crate::position::{AwaitedTable, Position};
use crate::remodel::RoomWasMade;
use crate::resends::Resends;
use crate::settings::Settings;
use crate::stop::TableStop;

/// The most of a queue that goes into one commit, unless one transaction is larger.
const BATCH_BYTES: u64 = 128 << 20;
/// How often an idle applier makes sure that its target is still in step.
const CHECK_EVERY: Duration = Duration::from_secs(10);

/// Applies a queue's whole transactions as they come, as many in one commit as have arrived.
///
/// When a table's changes cannot be applied, it looks ahead. If the queue holds that table anew further
/// on, it passes over the table's changes up to there. Otherwise it fails.
pub struct Applier {
    deliverer: Deliverer,
    database: Database,
    goal: Option<Checkpoint>,
    has_reached_goal: bool,
    has_mended_copy: bool,
    /// The batch of an earlier process that this one has found committed.
    settled: Option<Summary>,
    last_check: Timestamp,
    is_idle: bool,
    patience: Patience,
    observer: Box<dyn FnMut(&Summary) + Send>,
}

/// What is done about a table that cannot be applied, and is not in the queue anew.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Patience {
    Fail,
    WaitForLastInput,
    Waiting,
}

impl Applier {
    /// Settles an interrupted batch, and fails unless the target then holds just what the queue has
    /// delivered, or can be brought to that from what the queue retains.
    pub fn open(deliverer: Deliverer, settings: Settings) -> Result<Self, Fault> {
        let mut applier = Self::settled(deliverer, settings)?;
        applier.check()?;
        Ok(applier)
    }

    /// As [`open`](Self::open) and then [`until`](Self::until), but a copy that is behind its queue
    /// catches up no further than the goal.
    pub fn open_until(
        deliverer: Deliverer,
        settings: Settings,
        goal: Checkpoint,
    ) -> Result<Self, Fault> {
        let mut applier = Self::settled(deliverer, settings)?;
        let Self { database, deliverer, .. } = &mut applier;
        if deliverer.has_passed(&goal)
            && let Err(fault) = database.check(&deliverer.progress())
        {
            catch_up::overcome(fault, database, deliverer, Some(&goal))?;
            refuse_inexact(database.position()?.as_ref(), &goal)?;
            return Ok(Self { goal: Some(goal), has_reached_goal: true, ..applier });
        }
        applier.check()?;
        applier.until(goal)
    }

    fn settled(mut deliverer: Deliverer, settings: Settings) -> Result<Self, Fault> {
        let last_check = settings.clock.now();
        let mut database = Database::new(settings);
        deliverer.set_limits(limits(BATCH_BYTES));
        let settled = deliverer.settle(&mut database)?;
        Ok(Self {
            deliverer,
            database,
            goal: None,
            has_reached_goal: false,
            has_mended_copy: false,
            settled,
            last_check,
            is_idle: false,
            patience: Patience::Fail,
            observer: Box::new(|_| ()),
        })
    }

    /// Whether it has found the copy behind the queue, and has brought it up from what is retained.
    pub fn has_mended_copy(&self) -> bool {
        self.has_mended_copy
    }

    /// Opens it on a target that may be out of step. The queue must hold each of the copy's tables anew.
    pub fn restart(mut deliverer: Deliverer, settings: Settings) -> Result<Self, Fault> {
        let mut database = Database::new(settings.clone());
        database.is_restarting = true;
        deliverer.settle(&mut database)?;
        let resends = Resends::find(&mut deliverer)?;
        database.restart(&deliverer.progress(), resends)?;
        drop(database);
        let mut applier = Self::open(deliverer, settings)?;
        applier.take_all_that_waits_at_once();
        Ok(applier)
    }

    /// Has it stop exactly at a checkpoint, and be caught up then. A goal without an id is the next of
    /// that name. Fails if the copy is past the goal.
    pub fn until(mut self, goal: Checkpoint) -> Result<Self, Fault> {
        let has_just_passed = self.settled.as_ref().is_some_and(|batch| ends_at(batch, &goal));
        let has_passed = has_just_passed || self.deliverer.has_passed(&goal);
        self.goal = Some(goal);
        if has_passed {
            self.reach_goal()?;
        }
        Ok(self)
    }

    /// For a run that ends: a table that cannot be applied is no fault until all input has arrived,
    /// since that may hold the table anew.
    #[must_use]
    pub fn patient(self) -> Self {
        Self { patience: Patience::WaitForLastInput, ..self }
    }

    /// Has `observer` called with each batch that is committed.
    #[must_use]
    pub fn observe(self, observer: impl FnMut(&Summary) + Send + 'static) -> Self {
        Self { observer: Box::new(observer), ..self }
    }

    /// Commits the next batch. `None` if there is none.
    pub fn apply_batch(&mut self) -> Result<Option<Summary>, Fault> {
        let mut overcome = Vec::new();
        loop {
            match self.deliverer.deliver(&mut self.database) {
                Ok(None) => return Ok(None),
                Ok(Some(batch)) => {
                    for cause in overcome {
                        tracing::warn!(
                            "{cause}; the queue holds a later snapshot of the table, so its \
                             changes before that snapshot are skipped"
                        );
                    }
                    self.deliverer.set_limits(limits(BATCH_BYTES));
                    self.last_check = self.database.settings.clock.now();
                    return Ok(Some(batch));
                }
                Err(fault) if fault.downcast_ref::<RoomWasMade>().is_some() => {}
                Err(fault) if self.database.behind.is_some() => self.mend_copy(fault)?,
                Err(fault) => overcome.push(self.await_resend(fault)?),
            }
        }
    }

    /// Makes sure that the copy holds just what the queue has delivered.
    fn check(&mut self) -> Result<Option<Position>, Fault> {
        self.database.check(&self.deliverer.progress()).or_else(|fault| {
            self.mend_copy(fault)?;
            self.database.check(&self.deliverer.progress())
        })
    }

    fn mend_copy(&mut self, fault: Fault) -> Result<(), Fault> {
        catch_up::overcome(fault, &mut self.database, &mut self.deliverer, None)?;
        self.has_mended_copy = true;
        Ok(())
    }

    /// Gives the fault back, unless it is about a table that the queue holds anew: then just its cause.
    fn await_resend(&mut self, fault: Fault) -> Result<String, Fault> {
        self.database.abort();
        let Some(TableStop { table, .. }) = fault.downcast_ref() else { return Err(fault) };
        let resends = Resends::find(&mut self.deliverer)?;
        let is_awaited = self.database.awaited.iter().any(|awaited| awaited.table == *table);
        let Some(&seq) = resends.0.get(table).filter(|_| !is_awaited) else { return Err(fault) };
        self.database.awaited.push(AwaitedTable { table: table.clone(), seq });
        self.take_all_that_waits_at_once();
        Ok(fault.cause())
    }

    /// So that no reader sees transactions without the changes that are passed over. Only a checkpoint
    /// can then come between.
    fn take_all_that_waits_at_once(&mut self) {
        self.deliverer.set_limits(limits(u64::MAX));
    }

    fn reach_goal(&mut self) -> Result<(), Fault> {
        let position = self.check()?;
        let Some(goal) = &self.goal else { return Ok(()) };
        refuse_inexact(position.as_ref(), goal)?;
        self.has_reached_goal = true;
        Ok(())
    }

    fn is_check_due(&self) -> bool {
        let now = self.database.settings.clock.now();
        u128::from(now.micros().abs_diff(self.last_check.micros())) >= CHECK_EVERY.as_micros()
    }

    fn is_batch_due(&mut self) -> Result<bool, Fault> {
        // What is not full may lie past a goal that was never issued. An interrupted batch cannot fill.
        Ok(self.goal.is_none()
            || self.deliverer.plan(&mut self.database)?.is_full()
            || self.deliverer.is_redoing())
    }
}

impl Stage for Applier {
    fn step(&mut self) -> Result<Step, Fault> {
        let is_quiet = self.is_idle && self.deliverer.is_quiet() && !self.is_check_due();
        if is_quiet || self.has_reached_goal || self.patience == Patience::Waiting {
            return Ok(Step::Idle);
        }
        let applied = if self.is_batch_due()? { self.apply_batch() } else { Ok(None) };
        self.is_idle = matches!(applied, Ok(None));
        match applied {
            Ok(Some(batch)) => {
                (self.observer)(&batch);
                if self.goal.as_ref().is_some_and(|goal| ends_at(&batch, goal)) {
                    self.reach_goal()?;
                }
                return Ok(Step::Progress);
            }
            Ok(None) if self.is_check_due() => {
                self.last_check = self.database.settings.clock.now();
                self.check()?;
            }
            Ok(None) => {}
            Err(fault) if fault.downcast_ref::<TableStop>().is_none() => return Err(fault),
            Err(fault) if self.patience == Patience::Fail => return Err(fault),
            Err(_) => self.patience = Patience::Waiting,
        }
        Ok(Step::Idle)
    }

    fn caught_up(&self) -> Option<bool> {
        self.goal.as_ref().map(|_| self.has_reached_goal)
    }

    fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        match self.patience {
            Patience::Waiting => Ok(Wait::PollAfter(at_most)),
            _ => self.deliverer.wait(at_most),
        }
    }

    fn flush(&mut self) {
        self.is_idle = false;
        if std::mem::replace(&mut self.patience, Patience::Fail) == Patience::Waiting {
            self.database.awaited.clear();
            self.deliverer.set_limits(limits(BATCH_BYTES));
        }
    }
}

fn limits(max_bytes: u64) -> Limits {
    let limits = Limits::default().whole(true).max_messages(u64::MAX);
    limits.and_then(|it| it.max_bytes(max_bytes)).expect("the bounds are above the least")
}

fn ends_at(batch: &Summary, goal: &Checkpoint) -> bool {
    batch.checkpoint.as_deref() == Some(goal.name())
        && goal.id().is_none_or(|id| batch.checkpoint_id.as_deref() == Some(id))
}

/// Fails unless a copy that has passed `goal` shows every table as of that.
fn refuse_inexact(position: Option<&Position>, goal: &Checkpoint) -> Result<(), Fault> {
    let is_goal =
        |it: &Checkpoint| it.name() == goal.name() && goal.id().is_none_or(|_| it == goal);
    let at_goal = position.filter(|it| it.is_at_checkpoint && it.checkpoint.iter().any(is_goal));
    let text = match at_goal.map(|position| position.stale_tables.as_slice()) {
        Some([]) => return Ok(()),
        Some(stale) => format!(
            "the copy stands at checkpoint {goal}, but with {} stale: {}. The snapshot of a stale \
             table comes after the checkpoint; apply the queue further",
            count(stale.len() as u64, "table"),
            some_of(stale, stale.len() as u64)
        ),
        None => format!(
            "the copy is past checkpoint {goal}, and cannot go back. To stop at each checkpoint, \
             apply the queue only with jobs that name a checkpoint"
        ),
    };
    Err(Fault::new(FaultKind::Failed, text))
}
