//! Seeing a request that was made through the database into the journal: by capturing, or by waiting
//! for the process that does.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tjnl_journal::Journal;
use tjnl_model::{Fault, FaultKind, Remedy};
use tjnl_pipeline::Ending;

use crate::capture::Turn;
use crate::faults::{failed, of_stage};
use crate::stage_id::StageId;
use crate::system::{System, started};
use crate::vitals::{Condition, Vitals};

/// A running capture that is in trouble tries again at least every ten seconds, and the request may be
/// what it needs. So its trouble counts once it has lasted this long.
const TROUBLE_PATIENCE: Duration = Duration::from_secs(13);
const TROUBLE_FORGOTTEN_AFTER: Duration = Duration::from_secs(120);
/// Keeps a caller that finds nobody capturing, and yet cannot itself, from spinning.
const LEAST_PAUSE: Duration = Duration::from_millis(10);
/// A source that has caught up has dealt with every request, so a second capture is already a spare.
const MAX_CAPTURES: u32 = 2;

type IsPending<'a> = dyn FnMut(&[u8]) -> Result<bool, Fault> + Send + 'a;

/// Something that is on its way from the database to the journal.
pub(crate) struct Request<'a> {
    pub(crate) system: &'a System,
    pub(crate) journal: &'a Journal,
    /// Whether it has yet to reach a journal with this position.
    pub(crate) is_pending: &'a mut IsPending<'a>,
    /// How often that may be asked.
    pub(crate) look_every: Duration,
    /// How long to wait for a running capture whose journal is full.
    pub(crate) patience_when_full: Duration,
}

/// What became of a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Journaled,
    /// It waits in the database for room.
    JournalFull,
}

impl Request<'_> {
    /// Fails, with the reason, if capture does.
    pub(crate) fn see_through(mut self) -> Result<Outcome, Fault> {
        let mut captures = 0;
        while !self.is_journaled()? {
            if captures == MAX_CAPTURES {
                return Err(failed(
                    "capture has caught up, but what this command waits for has not reached the \
                     journal",
                )
                .advise(Remedy::Status, |status| format!("; {status} may tell why")));
            }
            match self.capture() {
                Ok(Some(Ending::CaughtUp)) => captures += 1,
                Ok(None) => {
                    if let Some(outcome) = self.watch()? {
                        return Ok(outcome);
                    }
                }
                // What came after the request is not this caller's concern.
                _ if self.is_journaled().unwrap_or(false) => break,
                Ok(Some(Ending::Blocked(_))) => return Ok(Outcome::JournalFull),
                Ok(Some(_)) => return Err(failed("stopped")),
                Err(error) => return Err(error),
            }
        }
        Ok(Outcome::Journaled)
    }

    fn is_journaled(&mut self) -> Result<bool, Fault> {
        let position = self.journal.status()?.source_position;
        Ok(!(self.is_pending)(started(position.as_deref())?)?)
    }

    /// Captures until it has caught up. Gives `None` if that is another process's to do, which it is
    /// also while that one has let go of the role to try again.
    fn capture(&self) -> Result<Option<Ending>, Fault> {
        if !Vitals::of(&StageId::capture(), self.system, false).state.has_ended() {
            return Ok(None);
        }
        let Some(_turn) = self.system.try_turn()? else { return Ok(None) };
        let ending = self.system.run_capture(Turn::Taken, &Arc::default());
        match ending.and_then(|ending| ending.map_err(of_stage)) {
            Err(fault) if fault.kind() == FaultKind::Busy => Ok(None),
            ending => ending.map(Some),
        }
    }

    /// Waits while another process captures. Gives `None` once none does.
    fn watch(&mut self) -> Result<Option<Outcome>, Fault> {
        let (start, mut looked) = (Instant::now(), Instant::now());
        let (mut outcome, mut had_room, mut is_told) = (None, start, false);
        let (system, mut trouble) = (self.system, Trouble::default());
        let mut look = || {
            if looked.elapsed() < self.look_every.max(LEAST_PAUSE) {
                return Ok(false);
            }
            let is_capturing = self.journal.status()?.capturing;
            let vitals = Vitals::of(&StageId::capture(), self.system, is_capturing);
            if self.is_journaled()? {
                outcome = Some(Outcome::Journaled);
                return Ok(true);
            }
            looked = Instant::now();
            if !is_told && start.elapsed() >= Duration::from_secs(1) {
                tracing::info!("waiting for the running capture");
                is_told = true;
            }
            if vitals.state != Condition::Blocked {
                had_room = looked;
            }
            match vitals.state {
                state if state.has_ended() => return Ok(true),
                Condition::Blocked if had_room.elapsed() >= self.patience_when_full => {
                    outcome = Some(Outcome::JournalFull);
                }
                Condition::Running | Condition::Blocked => {}
                // It is in the middle of a try, which may be a long snapshot.
                Condition::Retrying if is_capturing => {}
                _ if trouble.has_lasted(looked) => {
                    let error = vitals.last_error.map(|(_, text)| text).unwrap_or_default();
                    return Err(failed(format!("the running capture cannot go on: {error}")));
                }
                _ => {}
            }
            Ok(outcome.is_some())
        };
        match system.poll(None, &mut look)? {
            Ending::Stopped => Err(failed("stopped")),
            _ => Ok(outcome),
        }
    }
}

/// When a running capture was first and last seen to have failed. One that works for a moment between
/// its failures is still in the same trouble.
#[derive(Default)]
struct Trouble(Option<(Instant, Instant)>);

impl Trouble {
    /// Notes that it is seen `now`.
    fn has_lasted(&mut self, now: Instant) -> bool {
        let ongoing = self.0.filter(|(_, last)| now - *last < TROUBLE_FORGOTTEN_AFTER);
        let first = ongoing.map_or(now, |(first, _)| first);
        self.0 = Some((first, now));
        now - first >= TROUBLE_PATIENCE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trouble_lasts_through_short_recoveries_and_not_through_a_long_one() {
        let (start, mut trouble) = (Instant::now(), Trouble::default());
        let seen = [0, 10, 20, 1000, 1012, 1013];
        let verdicts = seen.map(|second| trouble.has_lasted(start + Duration::from_secs(second)));
        assert_eq!(verdicts, [false, false, true, false, false, true]);
    }
}
