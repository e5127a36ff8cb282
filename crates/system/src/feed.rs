//! Capturing what a program hands over.

use std::sync::Arc;
use std::time::Duration;

use tjnl_journal::{Journal, JournalWriter};
use tjnl_model::connector::Intake;
use tjnl_model::source::Source;
use tjnl_model::{Fault, Remedy};
use tjnl_pipeline::{Ending, Role, State};
use tjnl_queue::ErrorKind;

use crate::faults::{failed, require_caught_up, usage};
use crate::stage_id::StageId;
use crate::system::System;
use crate::totals::{Captured, Totals};
use crate::vitals::Recorder;

/// How long a feed waits for room in the journal before it says so.
const PATIENCE: Duration = Duration::from_secs(1);

/// An input for [`System::feed`], open at the journal's position.
#[non_exhaustive]
pub struct FeedInput {
    /// What delivers its changes.
    pub source: Box<dyn Source>,
    /// Whether what has been read of it could not be read again, as with a pipe. While the journal is
    /// full a stream waits, and any other input waits only if something is distributing.
    pub is_stream: bool,
    /// Whether the same input, fed again, adds only what is new.
    pub is_remembered: bool,
}

impl FeedInput {
    /// An input that can be fed again.
    pub fn new(source: impl Source + 'static) -> Self {
        Self { source: Box::new(source), is_stream: false, is_remembered: true }
    }
}

impl System {
    /// Captures an input to its end. `open` is given the journal's position, if that has one.
    pub fn feed(
        &self,
        open: impl FnOnce(Option<&[u8]>) -> Result<FeedInput, Fault>,
    ) -> Result<Captured, Fault> {
        let source = self.source()?;
        let Intake::Feed(feed) = source.intake() else {
            let problem =
                format!("this system captures {source}; feeding needs source = \"feed:\"");
            return Err(usage(problem));
        };
        let totals = Arc::<Totals>::default();
        let mut recorder = Recorder::new(&StageId::capture(), self);
        let fault = self.capture_input(open, &totals, &mut recorder).err();
        // The stage's last error is stored, and so must not quote an excluded value.
        let excludes = self.scope.guards().next().is_some();
        let without_values =
            fault.as_ref().filter(|_| excludes).and_then(|it| feed.without_values(it));
        recorder.conclude(without_values.as_ref().or(fault.as_ref()));
        let captured = totals.captured();
        if fault.is_some() && captured != Captured::default() {
            tracing::info!("{captured} before this, which are kept");
        }
        fault.map_or(Ok(captured), Err)
    }

    /// Takes the capture role of a system whose source is a feed.
    pub(crate) fn feed_writer(&self, journal: &Journal) -> Result<JournalWriter, Fault> {
        let writer = journal.writer()?;
        self.check_journal_against_queues(journal)?;
        Ok(writer)
    }

    fn capture_input(
        &self,
        open: impl FnOnce(Option<&[u8]>) -> Result<FeedInput, Fault>,
        totals: &Arc<Totals>,
        recorder: &mut Recorder,
    ) -> Result<(), Fault> {
        let journal = self.create_journal()?;
        let mut writer = self.feed_writer(&journal)?;
        let exceptions = self.follow_rules(&journal, &mut writer, None)?;
        let FeedInput { source, is_stream, is_remembered } = open(writer.source_position())?;
        let mut capture = self.with_rules(self.capture(source, writer, totals), exceptions)?;
        let (stop, timeout) =
            (self.host.heed_stop(), self.config.max_journal_bytes.map(|_| PATIENCE));
        let mut was_stuck = false;
        loop {
            let before = capture.progress();
            match tjnl_pipeline::drive(&mut capture, &stop, timeout)? {
                Ending::TimedOut => {}
                Ending::Stopped if !is_remembered => return Err(stream_was_stopped()),
                ending => return require_caught_up(ending),
            }
            let is_stuck = capture.progress() == before && journal.status()?.full;
            if is_stuck && !is_stream && !self.is_distributing() {
                let cause =
                    "the journal is at its max_journal_size, and nothing is distributing it";
                return Err(failed(cause).advise(Remedy::RunOnce, |run| {
                    format!("; run {run}, then feed the file again, which adds only the rest")
                }));
            }
            if is_stuck && !was_stuck {
                tracing::warn!("capture: {}; waiting", Role::Capture.obstacle());
            }
            recorder.observe(if is_stuck { State::Blocked } else { State::Working });
            was_stuck = is_stuck;
        }
    }

    fn is_distributing(&self) -> bool {
        let queues = self.config.distributions.iter();
        queues.flat_map(|d| self.queues.target_status(d.queue.as_str())).any(|q| q.has_producer)
    }

    /// A database knows how far it has been read, and so notices a journal that was lost or restored. For
    /// a feed only the queues know. A store that cannot be reached must not hold capture up, so it is
    /// tried once, and not for each queue.
    fn check_journal_against_queues(&self, journal: &Journal) -> Result<(), Fault> {
        let is_down = || self.queues.queues().is_err_and(|e| e.kind() == ErrorKind::Transient);
        if self.config.distributions.is_empty() || is_down() {
            return Ok(());
        }
        self.config.distributions.iter().map(|d| d.queue.as_str()).try_for_each(|queue| {
            let in_queue = self.queues.status(queue).map_or(Ok(None), |q| self.position_in(&q))?;
            let position =
                in_queue.map_or_else(|| self.removed_position(queue), |at| Ok(Some(at)))?;
            position.map_or(Ok(()), |position| journal.check_reached(position.journal()))
        })
    }
}

fn stream_was_stopped() -> Fault {
    failed("stopped before the end").advise(Remedy::InputIdOption, |id| {
        format!(
            "; what was captured is kept, and a stream without {id} is not remembered, so send only \
             the transactions that follow"
        )
    })
}
