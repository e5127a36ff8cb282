//! A system to simulate: its workload, its queues, and all their options.

use std::time::Duration;

use fastrand::Rng;
use tjnl_queue::Retention;

use super::script::{Event, Script};
use super::upheaval::Upheaval;

/// The scenarios whose every file operation is swept.
pub(super) const SWEPT: [&str; 4] = ["chain", "oversized", "early", "shared"];
/// The lowest hard limit there is. The soft limit is then one message.
const FEWEST_MESSAGES: u64 = 193;
/// More than any scenario sends, for longer than any lasts.
pub(super) const AMPLE: Retention =
    Retention { time: Duration::from_secs(1 << 40), bytes: 1 << 40 };

#[derive(Clone, Debug)]
pub(super) struct Scenario {
    pub(super) script: Script,
    pub(super) routes: Vec<Route>,
    pub(super) segment_bytes: u64,
    pub(super) range_transactions: u32,
    pub(super) memory_bytes: usize,
    pub(super) max_journal_bytes: Option<u64>,
    /// Whether faults strike while the queues are made, which would otherwise take most of them.
    pub(super) troubled_setup: bool,
    /// Whether faults are aimed at the start of capture, which few of the others would strike.
    pub(super) interrupted_start: bool,
    /// Whether a monitor sweeps and asks for the status meanwhile.
    pub(super) monitored: bool,
    pub(super) retention: Retention,
    /// Whether batches are taken again meanwhile.
    pub(super) takes_again: bool,
    /// How many times an operator makes, uses and deletes a queue.
    pub(super) deletions: u32,
    /// Whether stages are stopped now and then, and come back with other options.
    pub(super) fickle: bool,
    /// Whether some stages run far more often than others, so that backlogs build up.
    pub(super) uneven: bool,
    /// One file operation in this many is held up while other stages run.
    pub(super) preempt_every: Option<u32>,
    pub(super) upheavals: Vec<Upheaval>,
}

/// One distribution, and the extraction at its end.
#[derive(Clone, Copy, Debug)]
pub(super) struct Route {
    pub(super) way: Way,
    pub(super) split_updates: bool,
    pub(super) max_queued_messages: Option<u64>,
    /// `-f`, and not `--dir`.
    pub(super) named: bool,
    /// A batch is a directory with a file for each table.
    pub(super) parts: bool,
    pub(super) whole: bool,
    /// A watcher moves batches away.
    pub(super) moved: bool,
    pub(super) tuning: Tuning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    Local,
    /// Through a transmit queue to the second machine.
    Transmit,
    /// Straight into a shared queue on the second machine.
    Shared,
}

/// The options that may change between runs, and leave the records as they are.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tuning {
    pub(super) pack: bool,
    pub(super) omit_invalid: bool,
    pub(super) max_message_bytes: usize,
    pub(super) step_bytes: usize,
    pub(super) max_batch_messages: u64,
    /// A batch that is not full waits for its time.
    pub(super) patient: bool,
}

impl Scenario {
    pub(super) fn random(rng: &mut Rng) -> Self {
        let script = Script::random(rng);
        let scale = if script.events.len() > 200 { 8 } else { 1 };
        // Drawn aside, so that a seed which a test names keeps its workload.
        let aside = &mut rng.clone().fork();
        let scenario = Self {
            script,
            routes: (0..rng.usize(1..=3)).map(|_| Route::random(rng)).collect(),
            segment_bytes: [150, 400, 1000, 4000][rng.usize(..4)] * scale,
            range_transactions: rng.u32(1..8),
            memory_bytes: [0, 400, 1 << 20][rng.usize(..3)],
            max_journal_bytes: (rng.u8(..4) == 0).then(|| rng.u64(300..3000)),
            troubled_setup: rng.u8(..4) == 0,
            interrupted_start: rng.bool(),
            monitored: rng.u8(..3) == 0,
            retention: random_retention(aside),
            takes_again: aside.u8(..3) == 0,
            deletions: rng.u32(..12).saturating_sub(9),
            fickle: rng.u8(..3) == 0,
            uneven: rng.bool(),
            preempt_every: [None, Some(10), Some(60)][rng.usize(..3)],
            upheavals: Vec::new(),
        };
        if rng.u8(..4) == 0 { scenario.with_upheavals(rng) } else { scenario }
    }

    /// They are met with local queues and directories. No monitor runs, since one that finds a gap makes
    /// capture wait for it in real time.
    fn with_upheavals(self, rng: &mut Rng) -> Self {
        let script = self.script.plain();
        let local = |route: &Route| Route { way: Way::Local, named: false, whole: true, ..*route };
        Self {
            upheavals: Upheaval::random(rng, script.events.len(), self.routes.len()),
            routes: self.routes.iter().map(local).collect(),
            monitored: false,
            takes_again: false,
            script,
            ..self
        }
    }

    /// One of [`SWEPT`].
    pub(super) fn swept(name: &str) -> Option<Self> {
        use Event::*;
        let tuning = Tuning {
            pack: true,
            omit_invalid: true,
            max_message_bytes: 256,
            step_bytes: 4096,
            max_batch_messages: 400,
            patient: true,
        };
        let plain = Route {
            way: Way::Local,
            split_updates: false,
            max_queued_messages: None,
            named: false,
            parts: false,
            whole: false,
            moved: true,
            tuning,
        };
        let loose = Tuning { pack: false, omit_invalid: false, ..tuning };
        let scenario = |events: &[Event], batch_events, segment_bytes, routes: &[Route]| Self {
            script: Script { events: events.into(), keyed: true, batch_events },
            routes: routes.to_vec(),
            segment_bytes,
            range_transactions: 4,
            memory_bytes: 200,
            max_journal_bytes: None,
            troubled_setup: true,
            interrupted_start: false,
            monitored: false,
            retention: Retention::NONE,
            takes_again: false,
            deletions: 0,
            fickle: false,
            uneven: false,
            preempt_every: None,
            upheavals: Vec::new(),
        };
        Some(match name {
            "chain" => {
                let first = [Insert(1, 300), Update(2, 0), Delete(3), Commit(2), Commit(1)];
                let second = [Checkpoint(1), Rollback(3), Checkpoint(1), Insert(4, 9), Commit(4)];
                let routes = [
                    plain,
                    Route { split_updates: true, moved: false, tuning: loose, ..plain },
                    Route { way: Way::Transmit, ..plain },
                ];
                scenario(&[first, second].concat(), 6, 600, &routes)
            }
            "oversized" => {
                let events = [&[Update(1, 0); 100][..], &[Commit(1), Checkpoint(1)]].concat();
                let tuning = Tuning { max_batch_messages: FEWEST_MESSAGES, ..loose };
                let route = Route { split_updates: true, named: true, tuning, ..plain };
                Self { memory_bytes: 2000, ..scenario(&events, 60, 12_000, &[route]) }
            }
            "early" => {
                // The first goes straight to the journal, and the second is taken back from there.
                let events =
                    [&[Update(1, 0); 6][..], &[Commit(1)], &[Insert(3, 60); 7], &[Rollback(3)]];
                let events = [&events.concat()[..], &[Insert(4, 9), Commit(4)]].concat();
                let tuning =
                    Tuning { max_batch_messages: FEWEST_MESSAGES, step_bytes: 300, ..loose };
                Self {
                    memory_bytes: 0,
                    ..scenario(&events, 2, 300, &[Route { whole: true, tuning, ..plain }])
                }
            }
            "shared" => {
                let events = [Insert(1, 300), Delete(1), Commit(1), Update(2, 0), Commit(2)];
                let tuning = Tuning { step_bytes: 300, ..loose };
                let route = Route { way: Way::Shared, parts: true, tuning, ..plain };
                let retention = Retention { bytes: 1500, ..AMPLE };
                Self {
                    deletions: 1,
                    retention,
                    takes_again: true,
                    ..scenario(&events, 3, 300, &[route])
                }
            }
            _ => return None,
        })
    }
}

fn random_retention(rng: &mut Rng) -> Retention {
    match rng.u8(..6) {
        0 | 1 => Retention::NONE,
        2 => AMPLE,
        3 => Retention { time: Duration::from_secs(rng.u64(1..2000)), ..AMPLE },
        _ => Retention { bytes: rng.u64(1..5000), ..AMPLE },
    }
}

impl Route {
    fn random(rng: &mut Rng) -> Self {
        Self {
            way: [Way::Local, Way::Local, Way::Local, Way::Transmit, Way::Transmit, Way::Shared]
                [rng.usize(..6)],
            split_updates: rng.bool(),
            max_queued_messages: (rng.u8(..5) == 0).then(|| rng.u64(1..6)),
            named: rng.u8(..3) == 0,
            parts: rng.u8(..3) == 0,
            whole: rng.u8(..3) == 0,
            moved: rng.bool(),
            tuning: Tuning::random(rng),
        }
    }

    /// The machine that it is extracted on.
    pub(super) fn machine(&self) -> usize {
        usize::from(self.way != Way::Local)
    }
}

impl Tuning {
    pub(super) fn random(rng: &mut Rng) -> Self {
        Self {
            pack: rng.bool(),
            omit_invalid: rng.bool(),
            max_message_bytes: [256, 300, 2000][rng.usize(..3)],
            step_bytes: [300, 900, 4000, 1 << 20][rng.usize(..4)],
            max_batch_messages: FEWEST_MESSAGES + rng.u64(..12),
            patient: rng.bool(),
        }
    }
}
