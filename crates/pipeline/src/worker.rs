//! One stage's thread.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use tjnl_model::stage::{Stage, Step, Wait};
use tjnl_model::{Fault, FaultKind};

use crate::recovery::Recovery;
use crate::retry::{Decision, Situation, decide};
use crate::{DOZE_AFTER, DOZING_POLL, Failure, POLL, Role, STEADY, State, Stop};

pub(crate) type Open<'a> = Box<dyn FnMut() -> Result<Box<dyn Stage>, Fault> + Send + 'a>;

/// A stage, and how its last run ended.
pub(crate) struct Worker<'a> {
    pub(crate) role: Role,
    pub(crate) name: String,
    pub(crate) open: Open<'a>,
    pub(crate) observer: Box<dyn FnMut(State<'_>) + Send + 'a>,
    pub(crate) blocked: bool,
    pub(crate) progressed: bool,
}

/// What the threads of one run share.
pub(crate) struct Crew<'a> {
    pub(crate) stop: &'a Stop,
    pub(crate) aborted: AtomicBool,
    pub(crate) finishing: AtomicBool,
    pub(crate) peers: Vec<Peer>,
    pub(crate) failure: Mutex<Option<Failure>>,
}

pub(crate) struct Peer {
    pub(crate) role: Role,
    pub(crate) wake: Sender<()>,
    pub(crate) done: AtomicBool,
}

/// One thread's place in the crew. When it goes, even by a panic, the others learn of it.
pub(crate) struct Seat<'a> {
    pub(crate) crew: &'a Crew<'a>,
    pub(crate) me: &'a Peer,
    pub(crate) woken: Receiver<()>,
}

/// A stage's faults since it last worked.
#[derive(Default)]
struct Trouble {
    had_opened: bool,
    faults: u32,
    recoveries: u32,
    last_message: String,
    recovery: Recovery,
}

impl Worker<'_> {
    pub(crate) fn run(&mut self, seat: &Seat<'_>) {
        (self.blocked, self.progressed) = (false, false);
        let mut trouble = Trouble::default();
        while let Err(fault) = self.work(seat, &mut trouble) {
            trouble.faults += 1;
            let decision = decide(Situation {
                kind: fault.kind(),
                faults: trouble.faults,
                had_opened: trouble.had_opened,
                finishing: seat.crew.finishing.load(SeqCst),
                essential: seat.is_essential(),
            });
            let Decision::ReopenAfter(pause) = decision else {
                (self.observer)(State::Failed(&fault));
                let failure = Failure { stage: self.name.clone(), fault };
                return seat.give_up(failure, decision == Decision::StopAll);
            };
            (self.observer)(State::Retrying(&fault));
            let message = format!("{}: {fault} (trying again)", self.name);
            match fault.kind() {
                _ if message == trouble.last_message => {}
                FaultKind::Transient => tracing::warn!("{message}"),
                _ => tracing::error!("{message}"),
            }
            trouble.last_message = message;
            if !seat.pause(pause) {
                break;
            }
        }
        (self.observer)(State::Stopped);
    }

    fn work(&mut self, seat: &Seat<'_>, trouble: &mut Trouble) -> Result<(), Fault> {
        let mut stage = (self.open)()?;
        trouble.had_opened = true;
        trouble.recovery.opened();
        tracing::debug!("{}: open", self.name);
        let (opened, mut blocked_since, mut stuck) = (Instant::now(), None, false);
        let mut last_progress = opened;
        while !seat.must_stop() {
            // Read before the step, so that a step that then finds nothing has seen everything.
            let last_input = seat.upstream_done();
            if last_input {
                stage.flush();
            }
            let step = stage.step()?;
            let is_sound = trouble.recovery.stepped(opened.elapsed(), step, stage.caught_up());
            if is_sound && !trouble.last_message.is_empty() {
                trouble.last_message.clear();
                trouble.recoveries += 1;
                // A run that is to end must not relapse for ever.
                trouble.faults =
                    if seat.crew.finishing.load(SeqCst) { trouble.recoveries } else { 0 };
                tracing::info!("{}: going on", self.name);
            }
            self.blocked = step == Step::Blocked;
            blocked_since = self.blocked.then(|| blocked_since.unwrap_or_else(Instant::now));
            let was_stuck = stuck;
            stuck = blocked_since.is_some_and(|since| since.elapsed() >= STEADY);
            if stuck && !was_stuck && !seat.crew.finishing.load(SeqCst) {
                tracing::warn!("{}: {}; waiting", self.name, self.role.obstacle());
            }
            match step {
                _ if !trouble.last_message.is_empty() => {}
                _ if stuck => (self.observer)(State::Blocked),
                Step::Idle => (self.observer)(State::Idle),
                _ => (self.observer)(State::Working),
            }
            if step == Step::Progress {
                (self.progressed, last_progress) = (true, Instant::now());
                seat.wake_downstream();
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
                let _ = seat.woken.recv_timeout(pause.min(poll));
            }
        }
        Ok(())
    }
}

impl Seat<'_> {
    fn must_stop(&self) -> bool {
        self.crew.stop.is_requested() || self.crew.aborted.load(SeqCst)
    }

    fn upstream_done(&self) -> bool {
        let mut upstream = self.crew.peers.iter().filter(|peer| peer.role < self.me.role);
        self.crew.finishing.load(SeqCst) && upstream.all(|peer| peer.done.load(SeqCst))
    }

    fn is_essential(&self) -> bool {
        let alike = self.crew.peers.iter().filter(|peer| peer.role == self.me.role).count();
        self.crew.peers.len() == 1 || self.me.role <= Role::Distribute && alike == 1
    }

    fn wake_downstream(&self) {
        for peer in self.crew.peers.iter().filter(|peer| peer.role > self.me.role) {
            let _ = peer.wake.try_send(());
        }
    }

    /// Returns false if the run is to stop.
    fn pause(&self, pause: Duration) -> bool {
        let (end, finishing) = (Instant::now() + pause, self.crew.finishing.load(SeqCst));
        while !self.must_stop() && self.crew.finishing.load(SeqCst) == finishing {
            match end.checked_duration_since(Instant::now()) {
                Some(left) => std::thread::sleep(left.min(POLL)),
                None => break,
            }
        }
        !self.must_stop()
    }

    fn give_up(&self, failure: Failure, abort: bool) {
        self.crew.finishing.store(true, SeqCst);
        let aborted_before = self.crew.aborted.fetch_or(abort, SeqCst);
        match &mut *self.crew.failure.lock() {
            first @ None => *first = Some(failure),
            Some(_) if aborted_before => {}
            Some(_) => tracing::error!("{failure}"),
        }
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.crew.aborted.fetch_or(std::thread::panicking(), SeqCst);
        self.me.done.store(true, SeqCst);
        self.wake_downstream();
    }
}
