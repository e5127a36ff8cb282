//! Decides when to take the snapshots that are owed, and when the checkpoints that wait for them go.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tjnl_model::Fault;
use tjnl_model::source::Sink;

use super::Flow;
use crate::ledger::{Answer, Urgency};
use crate::log::{Spot, server};
use crate::snapshot::{Attempt, Job, Outcome, Snapshot, View};

/// A migration is many statements, so a table waits until none has come for this long.
const QUIET: Duration = Duration::from_secs(3);
/// It waits no longer than this, however many come.
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// The child of a cascade waits for a checkpoint this long by default, or ten times as long as a snapshot took.
const CASCADE_DELAY: Duration = Duration::from_secs(60);
/// After so many tries in a row have left something owed, nothing waits for the next.
const MAX_ROUNDS: u32 = 9;
/// From this try on, a snapshot takes the tables that it can get, and leaves the others owed.
const LENIENT_FROM_ROUND: u32 = 3;
/// After so many failures at checkpoints in a row, such tries get a fifth of the time at most. Frequent
/// checkpoints would otherwise keep the stream from the end of the log, where a snapshot can succeed.
const FREE_TRIES_IN_PLACE: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A view keeps the server from purging old rows, so the stream first reads a backlog that is longer than this.
const NEAR_BYTES: u64 = 1 << 20;

/// What the stream is to do next.
pub(super) enum Turn {
    /// Nothing more can be done for now.
    Done,
    /// Something is owed, and its time has not come.
    Later,
    Take(Box<Snapshot>),
}

pub(super) struct Schedule {
    /// Counts the tries since anything was asked for, or nothing was owed.
    rounds: u32,
    /// The fewest tables that one of those tries has left.
    fewest_left: Option<usize>,
    retry_at: Option<Instant>,
    owed_since: Option<Instant>,
    cascaded_since: Option<Instant>,
    last_took: Duration,
    /// The log's end when that was too far off for a view.
    chase: Option<Spot>,
    /// The view of the next snapshot, which the stream is on its way to.
    view: Option<View>,
    /// How many checkpoints, and how many snapshots, somebody waited for at the last turn.
    awaited: (usize, usize),
    /// Where the log has what keeps a table from being read as of any earlier place.
    blocked_until: BTreeMap<String, Spot>,
    /// How many tries at checkpoints have failed in a row, and when the next may come if they are many.
    in_place: (u32, Instant),
    is_pressing: bool,
}

impl Schedule {
    pub(super) fn new() -> Self {
        Self {
            rounds: 0,
            fewest_left: None,
            retry_at: None,
            owed_since: None,
            cascaded_since: None,
            last_took: Duration::ZERO,
            chase: None,
            view: None,
            awaited: (0, 0),
            blocked_until: BTreeMap::new(),
            in_place: (0, Instant::now()),
            is_pressing: false,
        }
    }

    /// Where the stream must get to before the next snapshot.
    pub(super) fn awaited(&self) -> Option<&Spot> {
        self.stop().or(self.chase.as_ref())
    }

    /// Where it must not read on before the next turn.
    pub(super) fn stop(&self) -> Option<&Spot> {
        self.view.as_ref().map(View::latest)
    }

    /// Whether somebody waits for its next turn.
    pub(super) fn is_pressing(&self) -> bool {
        self.is_pressing
    }

    /// Does what is due between two transactions. `is_needed` says that a run waits to end.
    pub(super) fn settle(
        &mut self,
        flow: &mut Flow,
        is_needed: bool,
        sink: &mut dyn Sink,
    ) -> Result<Turn, Fault> {
        flow.heed_policy(None, sink)?;
        let progress = &flow.position.progress;
        let is_first = progress.awaits_first_snapshot;
        let awaited =
            (progress.waiting.len(), progress.snapshots.iter().filter(|it| !it.is_stuck).count());
        let has_new_checkpoint = awaited.0 > self.awaited.0;
        let must_keep_place = progress.waiting.iter().any(|it| it.request.is_none());
        if has_new_checkpoint && !must_keep_place || awaited.1 > self.awaited.1 {
            self.start_afresh();
        }
        self.awaited = awaited;
        let urgency = self.least_urgency(flow, is_needed || awaited.0 > 0);
        let Some(job) = Job::next(&flow.position, &flow.site, urgency) else {
            let is_answer_ahead =
                flow.position.ledger.debts().values().any(|it| it.answer == Answer::Asked);
            if is_answer_ahead && !must_keep_place {
                self.view = None;
                return Ok(Turn::Later);
            }
            self.start_afresh();
            (self.owed_since, self.chase, self.view) = (None, None, None);
            self.stop_waiting(flow, false, sink)?;
            return Ok(if is_answer_ahead { Turn::Later } else { Turn::Done });
        };
        if has_new_checkpoint && let Some(turn) = self.take_in_place(flow, job.clone())? {
            return Ok(turn);
        }
        let has_given_up = self.rounds >= MAX_ROUNDS && !is_first;
        if has_given_up {
            self.stop_waiting(flow, true, sink)?;
        } else if must_keep_place {
            flow.release_checkpoints(sink)?;
            self.awaited.0 = 0;
        }
        self.is_pressing = !has_given_up && (is_needed || is_first || self.awaited != (0, 0));
        let owed_for = self.owed_since.get_or_insert_with(Instant::now).elapsed();
        let is_quiet = flow.surveys.changed_at.is_none_or(|at| at.elapsed() >= QUIET)
            || owed_for >= LONGEST_DELAY;
        let is_time =
            (self.is_pressing || is_quiet) && self.retry_at.is_none_or(|at| at <= Instant::now());
        if has_given_up && is_needed {
            self.view = None;
            return Ok(Turn::Done);
        }
        if (is_time || self.view.is_some())
            && (job.tables.is_empty() || self.has_come_to_view(flow)?)
        {
            let (view, round, blocked_until) =
                (self.view.take(), self.rounds, &mut self.blocked_until);
            let is_lenient = round >= LENIENT_FROM_ROUND;
            match Snapshot::begin(flow, job, Attempt { view, round, is_lenient, blocked_until })? {
                Some(snapshot) => return Ok(Turn::Take(Box::new(snapshot))),
                None => self.end_round(),
            }
        }
        Ok(Turn::Later)
    }

    pub(super) fn note_outcome(&mut self, outcome: Outcome) {
        (self.last_took, self.cascaded_since) = (outcome.took, None);
        // Busy tables take turns, so a try that leaves fewer than any before it is no failure.
        match self.fewest_left.is_none_or(|fewest| outcome.left < fewest) {
            true => (self.fewest_left, self.retry_at) = (Some(outcome.left), None),
            false => self.end_round(),
        }
    }

    /// Which debts are due: those of cascades only if they are needed, or have waited long.
    fn least_urgency(&mut self, flow: &Flow, is_needed: bool) -> Urgency {
        let ledger = &flow.position.ledger;
        let has_cascades =
            ledger.debts().values().any(|debt| debt.urgency == Urgency::ByCheckpoint);
        self.cascaded_since =
            has_cascades.then(|| self.cascaded_since.unwrap_or_else(Instant::now));
        let delay =
            flow.site.settings.cascade_delay.unwrap_or(CASCADE_DELAY).max(10 * self.last_took);
        let is_overdue = self.cascaded_since.is_some_and(|at| at.elapsed() >= delay);
        if is_needed || is_overdue { Urgency::ByCheckpoint } else { Urgency::Soon }
    }

    /// Tries to send what is owed as it was at a checkpoint, before the stream reads on.
    fn take_in_place(&mut self, flow: &mut Flow, mut job: Job) -> Result<Option<Turn>, Fault> {
        self.blocked_until.retain(|_, spot| !flow.log.cursor.has_reached(spot));
        let all = job.tables.len();
        job.tables.retain(|name| !self.blocked_until.contains_key(name));
        let is_lenient = !job.is_first;
        if job.tables.len() < all
            && (!is_lenient || job.tables.is_empty() && job.vacated.is_empty())
        {
            return Ok(None);
        }
        let (failures, resume_at) = self.in_place;
        if failures >= FREE_TRIES_IN_PLACE && Instant::now() < resume_at {
            return Ok(None);
        }
        let began = Instant::now();
        let attempt =
            Attempt { view: None, round: 0, is_lenient, blocked_until: &mut self.blocked_until };
        let snapshot = Snapshot::begin(flow, job, attempt)?;
        let failures = if snapshot.is_some() { 0 } else { failures.saturating_add(1) };
        self.in_place = (failures, Instant::now() + 4 * began.elapsed());
        Ok(snapshot.map(|snapshot| Turn::Take(Box::new(snapshot))))
    }

    /// Lets go all that waits. What a request still lacks is sent when it can be.
    fn stop_waiting(
        &mut self,
        flow: &mut Flow,
        is_stuck: bool,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        let progress = &mut flow.position.progress;
        progress.is_stuck = is_stuck;
        progress.snapshots.iter_mut().for_each(|asked| asked.is_stuck = true);
        (self.awaited, self.is_pressing) = ((0, 0), false);
        flow.release_checkpoints(sink)
    }

    /// Opens a view once the stream is near the log's end, and says whether the stream has read up to it.
    fn has_come_to_view(&mut self, flow: &mut Flow) -> Result<bool, Fault> {
        let cursor = &flow.log.cursor;
        if cursor.place().spot.is_none()
            || self.awaited().is_some_and(|spot| !cursor.has_reached(spot))
        {
            return Ok(false);
        }
        if self.view.is_none() {
            let end = server::end(&mut flow.sql)?;
            if self.chase.take().is_none() && !cursor.spot().is_within(NEAR_BYTES, &end) {
                self.chase = Some(end);
                return Ok(false);
            }
            self.view = Some(View::open(flow, None)?);
        }
        Ok(self.stop().is_some_and(|spot| flow.log.cursor.has_reached(spot)))
    }

    fn start_afresh(&mut self) {
        (self.rounds, self.fewest_left, self.retry_at) = (0, None, None);
    }

    fn end_round(&mut self) {
        let pause = (FIRST_PAUSE * (1 << self.rounds.min(10))).min(LONGEST_PAUSE);
        self.retry_at = Some(Instant::now() + pause);
        (self.rounds, self.owed_since) = (self.rounds.saturating_add(1), None);
    }
}
