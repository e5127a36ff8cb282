//! The source: follows the log, and pauses between transactions for the snapshots that are owed.

mod definitions;
mod flow;
mod hand_over;
mod policy;
mod rows;
mod schedule;
mod start;
mod transaction;
mod xa;

use std::time::{Duration, Instant};

use tjnl_model::source::{Batch, Sink, Source};
use tjnl_model::stage::Wait;
use tjnl_model::{Fault, FaultKind};

pub(crate) use self::definitions::{Catalog, read_catalog};
pub(crate) use self::flow::Flow;
use self::hand_over::HandOver;
use self::schedule::{Schedule, Turn};
pub(crate) use self::start::{can_go_on, start};
pub(crate) use self::transaction::Transaction;
use crate::log::{Place, Spot, fingerprint, server};
use crate::position::Progress;
use crate::site::Site;
use crate::snapshot::Snapshot;

/// A position that has only moved past what is not captured is given no more often than this.
const IDLE_ADVANCE: Duration = Duration::from_secs(2);
/// The longest wait for the log while something else is to be done at a set time.
const SHORT_WAIT: Duration = Duration::from_millis(20);
/// What our own note of a hand-over, and a little beside it, may take in the log.
const NOTE_BYTES: u64 = 64 << 10;

/// Opens the stream at a position.
pub(crate) fn open(site: Site, position: &[u8]) -> Result<Box<dyn Source>, Fault> {
    let (flow, registration) = Flow::open(site, position)?;
    let given = Given {
        progress: Progress::decode(position)?,
        ledger: fingerprint(flow.position.ledger.lines()),
        at: Instant::now(),
    };
    Ok(Box::new(Stream {
        goal: Goal::Reach { spot: flow.end_at_opening.clone(), is_last: false },
        hand_over: HandOver::new(&registration, &flow.position.progress),
        schedule: Schedule::new(),
        snapshot: None,
        has_begun: false,
        stopped: None,
        given,
        flow,
    }))
}

struct Stream {
    flow: Flow,
    schedule: Schedule,
    snapshot: Option<Snapshot>,
    hand_over: HandOver,
    goal: Goal,
    has_begun: bool,
    /// A gap or a hold that waits until what came before it has been journaled.
    stopped: Option<Fault>,
    given: Given,
}

/// The way to having caught up.
#[derive(PartialEq)]
enum Goal {
    Reach {
        spot: Spot,
        is_last: bool,
    },
    /// The database is told what it has handed over. That is logged too, and is read at once: otherwise a
    /// purge of the file would be a gap, though nobody else has written.
    HandOver,
    Met,
}

/// What the last position that was given held.
struct Given {
    progress: Progress,
    ledger: u64,
    at: Instant,
}

impl Stream {
    fn work(&mut self, batch: &mut Batch, sink: &mut dyn Sink) -> Result<(), Fault> {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.flow.begin(sink)?;
            // A checkpoint that waited at the position may still be given its own place.
            self.settle(batch, sink)?;
        }
        if let Some(snapshot) = &mut self.snapshot {
            let has_ended = snapshot.go_on(&mut self.flow, sink)?;
            batch.snapshot = Some(snapshot.progress);
            let Some(snapshot) = self.snapshot.take_if(|_| has_ended) else { return Ok(()) };
            self.schedule.note_outcome(snapshot.finish(&mut self.flow, sink)?);
        } else if self.goal == Goal::HandOver {
            return self.read_own_note();
        } else {
            let goal = match &self.goal {
                Goal::Reach { spot, .. } => Some(spot),
                _ => None,
            };
            batch.idle =
                self.flow.follow(goal.max(self.schedule.awaited()), self.schedule.stop(), sink)?;
        }
        self.settle(batch, sink)
    }

    /// Does what is due between two transactions.
    fn settle(&mut self, batch: &mut Batch, sink: &mut dyn Sink) -> Result<(), Fault> {
        let flow = &mut self.flow;
        if !flow.log.cursor.is_between_groups() {
            return Ok(());
        }
        flow.survey(batch.idle)?;
        let is_at_goal =
            matches!(&self.goal, Goal::Reach { spot, .. } if flow.log.cursor.has_reached(spot));
        match self.schedule.settle(flow, is_at_goal, sink)? {
            Turn::Take(snapshot) => (self.snapshot, batch.idle) = (Some(*snapshot), false),
            Turn::Done if is_at_goal => {
                let is_last = matches!(self.goal, Goal::Reach { is_last: true, .. });
                let is_told = is_last || self.hand_over.has_told(&flow.position.progress);
                self.goal = if is_told { Goal::Met } else { Goal::HandOver };
                batch.idle &= is_told;
                flow.position.progress.held = None;
            }
            Turn::Done | Turn::Later => {}
        }
        Ok(())
    }

    fn read_own_note(&mut self) -> Result<(), Fault> {
        let flow = &mut self.flow;
        self.hand_over.tell(&mut flow.sql, &flow.site)?;
        let spot = server::end(&mut flow.sql)?;
        self.goal = match flow.log.cursor.spot().is_within(NOTE_BYTES, &spot) {
            true => Goal::Reach { spot, is_last: true },
            false => Goal::Met,
        };
        Ok(())
    }

    /// The position, if it says anything new. `is_wanted` gives one that has only moved, too.
    fn position(&mut self, is_wanted: bool) -> Option<Vec<u8>> {
        let (flow, given) = (&mut self.flow, &mut self.given);
        flow.position.progress.told = self.hand_over.told();
        let (ledger, progress) =
            (flow.frozen.as_ref().unwrap_or(&flow.position.ledger), &mut flow.position.progress);
        // A snapshot edits the ledger for each table, and nothing needs that before its end.
        if self.snapshot.is_some() && self.stopped.is_none() && *progress == given.progress {
            return None;
        }
        let place = flow.log.cursor.place();
        let file = |place: &Place| place.spot.as_ref().map(|spot| spot.file.clone());
        let may_move = is_wanted
            || given.at.elapsed() >= IDLE_ADVANCE
            || file(place) != file(&given.progress.place);
        let lines = if ledger.is_edited() { fingerprint(ledger.lines()) } else { given.ledger };
        let is_news = *progress != given.progress || lines != given.ledger;
        if !is_news && (!may_move || *place == progress.place) {
            return None;
        }
        progress.place.clone_from(place);
        *given = Given { progress: progress.clone(), ledger: lines, at: Instant::now() };
        Some(progress.encode_after(ledger))
    }
}

impl Source for Stream {
    fn read(&mut self, sink: &mut dyn Sink) -> Result<Batch, Fault> {
        if let Some(fault) = self.stopped.take() {
            return Err(fault);
        }
        let (mut batch, was_met) = (Batch::default(), self.goal == Goal::Met);
        match self.work(&mut batch, sink) {
            Ok(()) => {}
            Err(fault) if fault.kind() == FaultKind::Gap || fault.why_held().is_some() => {
                self.flow.position.progress.held = fault.why_held().map(|_| fault.to_string());
                (self.stopped, batch) = (Some(fault), Batch::default());
                batch.position = self.position(false);
                return self.stopped.take_if(|_| batch.position.is_none()).map_or(Ok(batch), Err);
            }
            Err(fault) => return Err(fault),
        }
        batch.caught_up = self.goal == Goal::Met;
        batch.position = self.position(batch.caught_up && !was_met);
        if batch.caught_up {
            batch.stale_tables = self.flow.position.stale_tables();
        }
        Ok(batch)
    }

    fn acknowledge(&mut self, position: &[u8]) -> Result<(), Fault> {
        self.hand_over.note(&Progress::decode(position)?);
        self.hand_over.tell_if_due(&mut self.flow.sql, &self.flow.site)
    }

    fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        let at_most = if self.schedule.is_pressing() { at_most.min(SHORT_WAIT) } else { at_most };
        if !self.flow.log.wait(at_most)? {
            self.hand_over.tell_if_due(&mut self.flow.sql, &self.flow.site)?;
            self.flow.doubt_silence()?;
        }
        Ok(Wait::Done)
    }
}
