//! One stage's thread.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tjnl_model::stage::{Stage, Step, Wait};
use tjnl_model::{Fault, FaultKind};

use crate::recovery::Recovery;
use crate::retry::{Decision, Situation, decide};
use crate::{
    CROWD, DOZE_AFTER, DOZING_POLL, Failure, LONGEST_POLL, POLL, Role, STEADY, State, Stop,
};

pub(crate) type Open<'a> = Box<dyn FnMut() -> Result<Box<dyn Stage>, Fault> + Send + 'a>;

/// A stage, and how its last run ended.
pub(crate) struct Worker<'a> {
    pub(crate) role: Role,
    pub(crate) name: String,
    pub(crate) queue: Option<String>,
    pub(crate) open: Open<'a>,
    pub(crate) observer: Box<dyn FnMut(State<'_>) + Send + 'a>,
    pub(crate) blocked: bool,
    pub(crate) progressed: bool,
}

/// What the threads of one run share.
pub(crate) struct SharedRun<'a> {
    pub(crate) stop: &'a Stop,
    pub(crate) aborted: AtomicBool,
    pub(crate) finishing: AtomicBool,
    pub(crate) stages: Vec<StageHandle>,
    pub(crate) failure: Mutex<Option<Failure>>,
}

/// What one thread shows the others of its stage.
pub(crate) struct StageHandle {
    pub(crate) role: Role,
    pub(crate) queue: Option<String>,
    pub(crate) wake: SyncSender<()>,
    pub(crate) done: AtomicBool,
}

/// One thread's view of the run. When it is dropped, even by a panic, the others learn that the
/// stage has ended.
pub(crate) struct ThreadContext<'a> {
    pub(crate) shared: &'a SharedRun<'a>,
    pub(crate) own: &'a StageHandle,
    pub(crate) woken: Receiver<()>,
}

/// A stage's faults since it last worked.
#[derive(Default)]
struct FaultHistory {
    had_opened: bool,
    faults: u32,
    recoveries: u32,
    last_message: String,
    recovery: Recovery,
}

impl Worker<'_> {
    pub(crate) fn run(&mut self, context: &ThreadContext<'_>) {
        self.blocked = false;
        self.progressed = false;
        let mut history = FaultHistory::default();
        while let Err(fault) = self.work(context, &mut history) {
            history.faults += 1;
            let decision = decide(Situation {
                kind: fault.kind(),
                faults: history.faults,
                had_opened: history.had_opened,
                finishing: context.shared.finishing.load(SeqCst),
                essential: context.is_essential(),
            });
            let Decision::ReopenAfter(pause) = decision else {
                (self.observer)(State::Failed(&fault));
                let failure = Failure { stage: self.name.clone(), fault };
                return context.give_up(failure, decision == Decision::StopAll);
            };
            (self.observer)(State::Retrying(&fault));
            let message = format!("{}: {fault} (trying again)", self.name);
            match fault.kind() {
                _ if message == history.last_message => {}
                FaultKind::Transient => tracing::warn!("{message}"),
                _ => tracing::error!("{message}"),
            }
            history.last_message = message;
            if !context.pause(pause) {
                break;
            }
        }
        (self.observer)(State::Stopped);
    }

    fn work(
        &mut self,
        context: &ThreadContext<'_>,
        history: &mut FaultHistory,
    ) -> Result<(), Fault> {
        let mut stage = (self.open)()?;
        history.had_opened = true;
        history.recovery.opened();
        tracing::debug!("{}: open", self.name);
        let (opened, mut blocked_since, mut stuck) = (Instant::now(), None, false);
        let mut last_progress = opened;
        while !context.must_stop() {
            // Read before the step, so that a step that then finds nothing has seen everything.
            let last_input = context.upstream_done();
            if last_input {
                stage.flush();
            }
            let step = stage.step()?;
            let is_sound = history.recovery.stepped(opened.elapsed(), step, stage.caught_up());
            if is_sound && !history.last_message.is_empty() {
                history.last_message.clear();
                history.recoveries += 1;
                // A run that is to end must not relapse for ever.
                history.faults =
                    if context.shared.finishing.load(SeqCst) { history.recoveries } else { 0 };
                tracing::info!("{}: going on", self.name);
            }
            self.blocked = step == Step::Blocked;
            blocked_since = self.blocked.then(|| blocked_since.unwrap_or_else(Instant::now));
            let was_stuck = stuck;
            stuck = blocked_since.is_some_and(|since| since.elapsed() >= STEADY);
            if stuck && !was_stuck && !context.shared.finishing.load(SeqCst) {
                tracing::warn!("{}: {}; waiting", self.name, self.role.obstacle());
            }
            match step {
                _ if !history.last_message.is_empty() => {}
                _ if stuck => (self.observer)(State::Blocked),
                Step::Idle => (self.observer)(State::Idle),
                _ => (self.observer)(State::Working),
            }
            if step == Step::Progress {
                (self.progressed, last_progress) = (true, Instant::now());
                context.wake_after_progress();
            }
            // The distributors are still at work, and a source is costly to open for another round.
            let yields = if self.role == Role::Capture { stuck } else { self.blocked };
            if last_input && (yields || stage.caught_up().unwrap_or(step == Step::Idle)) {
                break;
            }
            let poll = if last_progress.elapsed() < DOZE_AFTER { POLL } else { DOZING_POLL };
            if step != Step::Progress
                && let Wait::PollAfter(pause) = stage.wait(poll)?
            {
                let is_at_ease =
                    step == Step::Idle && pause >= poll && history.last_message.is_empty();
                let pause = if is_at_ease { context.in_crowd(poll) } else { pause.min(poll) };
                let _ = context.woken.recv_timeout(pause);
            }
        }
        Ok(())
    }
}

impl ThreadContext<'_> {
    fn must_stop(&self) -> bool {
        self.shared.stop.is_requested() || self.shared.aborted.load(SeqCst)
    }

    fn upstream_done(&self) -> bool {
        let mut upstream = self.shared.stages.iter().filter(|stage| stage.role < self.own.role);
        self.shared.finishing.load(SeqCst) && upstream.all(|stage| stage.done.load(SeqCst))
    }

    fn is_essential(&self) -> bool {
        let alike = self.shared.stages.iter().filter(|stage| stage.role == self.own.role).count();
        // A sweeper is no reason to go on.
        let mut others = self.shared.stages.iter().filter(|stage| !std::ptr::eq(*stage, self.own));
        others.all(|stage| stage.role == Role::Sweep)
            || self.own.role <= Role::Distribute && alike == 1
    }

    /// Whether it is the first of its role, which watches for input and for a stop on behalf of the rest.
    fn is_lookout(&self) -> bool {
        let first = self.shared.stages.iter().find(|stage| stage.role == self.own.role);
        first.is_some_and(|first| std::ptr::eq(first, self.own))
    }

    /// How long to wait where a stage in a small run would wait for `poll`.
    fn in_crowd(&self, poll: Duration) -> Duration {
        match self.shared.stages.len() {
            stages if stages <= CROWD || self.is_lookout() => poll,
            stages => poll.mul_f64(stages as f64 / CROWD as f64).min(LONGEST_POLL),
        }
    }

    fn wake_after_progress(&self) {
        let StageHandle { role, queue, .. } = self.own;
        // All distributors read one journal, which another process may be writing.
        let has_news_for_peers =
            *role == Role::Distribute && self.shared.stages.len() > CROWD && self.is_lookout();
        self.wake(|other| {
            let is_apart = queue.is_some() && other.queue.is_some() && other.queue != *queue;
            other.role > *role && !is_apart || other.role == *role && has_news_for_peers
        });
    }

    fn wake(&self, is_concerned: impl Fn(&StageHandle) -> bool) {
        let others = self.shared.stages.iter().filter(|stage| !std::ptr::eq(*stage, self.own));
        for stage in others.filter(|stage| is_concerned(stage)) {
            let _ = stage.wake.try_send(());
        }
    }

    /// Returns false if the run is to stop.
    fn pause(&self, pause: Duration) -> bool {
        let (end, finishing) = (Instant::now() + pause, self.shared.finishing.load(SeqCst));
        while !self.must_stop() && self.shared.finishing.load(SeqCst) == finishing {
            match end.checked_duration_since(Instant::now()) {
                Some(left) => std::thread::sleep(left.min(POLL)),
                None => break,
            }
        }
        !self.must_stop()
    }

    fn give_up(&self, failure: Failure, abort: bool) {
        self.shared.finishing.store(true, SeqCst);
        let aborted_before = self.shared.aborted.fetch_or(abort, SeqCst);
        match &mut *self.shared.failure.lock() {
            first @ None => *first = Some(failure),
            Some(_) if aborted_before => {}
            Some(_) => tracing::error!("{failure}"),
        }
        self.wake(|_| true);
    }
}

impl Drop for ThreadContext<'_> {
    fn drop(&mut self) {
        self.shared.aborted.fetch_or(std::thread::panicking(), SeqCst);
        self.own.done.store(true, SeqCst);
        let at_work = self.shared.stages.iter().filter(|stage| !stage.done.load(SeqCst));
        // Only the earliest role that is still at work can end now, unless all must.
        let next = at_work.map(|stage| stage.role).min().filter(|&next| next > self.own.role);
        self.wake(|stage| self.must_stop() || Some(stage.role) == next);
    }
}
