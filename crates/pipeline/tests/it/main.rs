//! Ordering, retry and shutdown, with stages that pass tokens through counters.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use tjnl_model::stage::{Stage, Step};
use tjnl_model::{Fault, FaultKind};
use tjnl_pipeline::{Ending, Pipeline, Role, State, Stop};

type Store = Arc<AtomicU32>;

struct Steps<F>(F);

impl<F: FnMut() -> Result<Step, Fault> + Send> Stage for Steps<F> {
    fn step(&mut self) -> Result<Step, Fault> {
        (self.0)()
    }
}

fn store(tokens: u32) -> Store {
    Arc::new(AtomicU32::new(tokens))
}

/// Adds a stage that moves a token a step, while `to` holds fewer than `cap`.
fn mover(pipeline: &mut Pipeline<'_>, role: Role, from: &Store, to: &Store, cap: u32) {
    let (from, to) = (from.clone(), to.clone());
    let step = move || {
        Ok(match from.load(SeqCst) {
            0 => Step::Idle,
            _ if to.load(SeqCst) >= cap => Step::Blocked,
            _ => {
                from.fetch_sub(1, SeqCst);
                to.fetch_add(1, SeqCst);
                Step::Progress
            }
        })
    };
    pipeline.add(role, format!("{role:?} to {cap}"), move || Ok(Box::new(Steps(step.clone()))));
}

/// Adds a stage whose first `times` steps fail, and gives the count of its openings.
fn failing(pipeline: &mut Pipeline<'_>, role: Role, kind: FaultKind, times: u32) -> Store {
    let opened = store(0);
    let count = opened.clone();
    pipeline.add(role, "failing", move || {
        let fails = count.fetch_add(1, SeqCst) < times;
        Ok(Box::new(Steps(
            move || if fails { Err(Fault::new(kind, "no")) } else { Ok(Step::Idle) },
        )))
    });
    opened
}

#[test]
fn one_run_carries_everything_through_a_small_queue_and_past_a_full_one() {
    let [source, journal, queue, files, other, full] = [100, 0, 0, 0, 5, 0].map(store);
    let mut pipeline = Pipeline::new(Stop::default());
    mover(&mut pipeline, Role::Extract, &queue, &files, u32::MAX);
    mover(&mut pipeline, Role::Distribute, &other, &full, 2);
    mover(&mut pipeline, Role::Distribute, &journal, &queue, 3);
    mover(&mut pipeline, Role::Capture, &source, &journal, u32::MAX);
    let blocked = vec![(Role::Distribute, "Distribute to 2".to_owned())];
    assert_eq!(pipeline.run_once().unwrap(), Ending::Blocked(blocked));
    assert_eq!([files.load(SeqCst), full.load(SeqCst)], [100, 2]);
}

#[test]
fn a_transient_fault_reopens_the_stage() {
    let mut pipeline = Pipeline::new(Stop::default());
    let opened = failing(&mut pipeline, Role::Capture, FaultKind::Transient, 3);
    assert_eq!(pipeline.run_once().unwrap(), Ending::CaughtUp);
    assert_eq!(opened.load(SeqCst), 4);
}

#[test]
fn one_run_gives_up_on_a_fault_that_returns_after_each_reopening() {
    let mut pipeline = Pipeline::new(Stop::default());
    pipeline.add(Role::Capture, "relapsing", || {
        let mut steps =
            [Ok(Step::Progress), Err(Fault::new(FaultKind::Transient, "full"))].into_iter();
        Ok(Box::new(Steps(move || steps.next().unwrap())))
    });
    assert_eq!(pipeline.run_once().unwrap_err().to_string(), "relapsing: full");
}

/// A stage that is behind until it is `mended`, and fails slowly until then.
struct Held {
    opened: Instant,
    mended: bool,
}

impl Stage for Held {
    fn step(&mut self) -> Result<Step, Fault> {
        match self.opened.elapsed().as_millis() {
            _ if self.mended => Ok(Step::Idle),
            ..1200 => Ok(Step::Idle),
            1200..1300 => Ok(Step::Progress),
            _ => Err(Fault::new(FaultKind::Transient, "held")),
        }
    }

    fn caught_up(&self) -> Option<bool> {
        Some(self.mended)
    }
}

#[test]
fn a_held_stage_is_retrying_until_it_catches_up_whoever_takes_its_role_meanwhile() {
    let (stop, mut tries, mut told) = (Stop::default(), 0, Vec::new());
    let mut pipeline = Pipeline::new(stop.clone());
    let open = || {
        tries += 1;
        match tries {
            1 => Err(Fault::new(FaultKind::Transient, "down")),
            2 | 4 => Err(Fault::new(FaultKind::Busy, "taken")),
            _ => Ok(Box::new(Held { opened: Instant::now(), mended: tries > 4 }) as Box<dyn Stage>),
        }
    };
    pipeline.add_observed(Role::Capture, "capture", open, |state| match state {
        State::Retrying(fault) => told.push(fault.to_string()),
        state => {
            told.push(format!("{state:?}"));
            stop.request();
        }
    });
    let start = Instant::now();
    assert_eq!(pipeline.run().unwrap(), Ending::Stopped);
    assert_eq!(told, ["down", "taken", "held", "taken", "Idle", "Stopped"]);
    assert!(start.elapsed() < Duration::from_secs(30));
}

#[test]
fn a_gap_in_capture_ends_the_run_after_the_other_stages_have_drained() {
    let [journal, queue] = [50, 0].map(store);
    let mut pipeline = Pipeline::new(Stop::default());
    let opened = failing(&mut pipeline, Role::Capture, FaultKind::Gap, u32::MAX);
    mover(&mut pipeline, Role::Distribute, &journal, &queue, u32::MAX);
    assert_eq!(pipeline.run().unwrap_err().fault.kind(), FaultKind::Gap);
    assert_eq!([opened.load(SeqCst), queue.load(SeqCst)], [1, 50]);
}

#[test]
fn one_queue_that_fails_does_not_stop_a_run() {
    let ([journal, queue], stop) = ([0, 0].map(store), Stop::default());
    let mut pipeline = Pipeline::new(stop.clone());
    let opened = failing(&mut pipeline, Role::Distribute, FaultKind::Failed, u32::MAX);
    mover(&mut pipeline, Role::Distribute, &journal, &queue, u32::MAX);
    std::thread::scope(|scope| {
        let run = scope.spawn(|| pipeline.run());
        let wait_for = |store: &Store, count| {
            while store.load(SeqCst) < count && !run.is_finished() {
                std::thread::yield_now();
            }
        };
        wait_for(&opened, 1);
        journal.store(7, SeqCst);
        wait_for(&queue, 7);
        stop.request();
        assert_eq!(run.join().unwrap().unwrap(), Ending::Stopped);
    });
    assert_eq!(queue.load(SeqCst), 7);
}

#[test]
fn a_role_that_is_taken_at_the_start_stops_every_stage() {
    let mut pipeline = Pipeline::new(Stop::default());
    pipeline.add(Role::Capture, "endless", || Ok(Box::new(Steps(|| Ok(Step::Progress)))));
    pipeline.add(Role::Extract, "second", || Err(Fault::new(FaultKind::Busy, "taken")));
    assert_eq!(pipeline.run().unwrap_err().to_string(), "second: taken");
}

/// Adds a stage that never has anything to do, and gives the count of its steps.
fn idler(pipeline: &mut Pipeline<'_>, role: Role, queue: &str) -> Store {
    let steps = store(0);
    let count = steps.clone();
    let step = move || {
        count.fetch_add(1, SeqCst);
        Ok(Step::Idle)
    };
    let open = move || Ok(Box::new(Steps(step.clone())) as _);
    pipeline.add_for_queue(role, queue, Some(queue), open, |_| ());
    steps
}

#[test]
fn in_a_crowd_a_stage_is_woken_only_for_its_own_queue_and_looks_less_often() {
    let (stop, start) = (Stop::default(), Instant::now());
    let mut pipeline = Pipeline::new(stop.clone());
    let idlers: Vec<_> =
        (0..100).map(|number| idler(&mut pipeline, Role::Extract, &format!("Q{number}"))).collect();
    // Polls alone would take minutes to get this far.
    let own = idlers[1].clone();
    let step = move || {
        if own.load(SeqCst) > 1000 && start.elapsed().as_millis() > 500 {
            stop.request();
        }
        std::thread::yield_now();
        Ok(Step::Progress)
    };
    let open = move || Ok(Box::new(Steps(step.clone())) as _);
    pipeline.add_for_queue(Role::Distribute, "busy", Some("q1"), open, |_| ());
    assert_eq!(pipeline.run().unwrap(), Ending::Stopped);
    let polls = start.elapsed().as_millis() as u32 / 200 + 1;
    assert!(idlers[2..].iter().all(|steps| steps.load(SeqCst) <= polls));
}
