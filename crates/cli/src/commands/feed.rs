//! `tjnl feed`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use tjnl_assembler::Capture;
use tjnl_journal::Journal;
use tjnl_model::Fault;
use tjnl_pipeline::{Ending, Role, State};
use tjnl_queue::ErrorKind;
use tjnl_source_feed::{FeedError, FeedOptions, FeedSource};

use crate::args::Global;
use crate::exit::{Done, completed, usage};
use crate::signals;
use crate::sources::SourceUrl;
use crate::stages::Totals;
use crate::system::System;
use crate::vitals::{Recorder, StageId};

/// How long a feed waits for room in the journal before it says so.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Args)]
pub(crate) struct Feed {
    /// A file of JSON Lines, or - for standard input. A file that is fed again adds only what has
    /// committed since
    file: PathBuf,
    /// Know the input by this id, such as a date, instead of its path. With one, a pipe is safe to
    /// feed again too
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// After a refusal that advises it: take this many lines to be those that were fed before
    #[arg(long, value_name = "LINES", value_parser = clap::value_parser!(u64).range(1..))]
    skip: Option<u64>,
}

impl Feed {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let system = System::open(global)?;
        let source = system.source()?;
        if source != SourceUrl::Feed {
            let problem =
                format!("this system captures {source}; feeding needs source = \"feed:\"");
            return Err(usage(problem).into());
        }
        let totals = Arc::<Totals>::default();
        let mut recorder = Recorder::new(&StageId::capture(), &system.config);
        let fed = self.feed(&system, &totals, &mut recorder);
        match fed.as_ref().err().and_then(|error| without_values(error, &system)) {
            Some(error) => recorder.conclude::<()>(&Err(error)),
            None => recorder.conclude(&fed),
        }
        if fed.is_err() && !totals.is_empty() {
            tracing::info!("{} before this, which are kept", totals.describe());
        }
        fed?;
        global.output().result(&totals.describe(), &*totals)?;
        Ok(Done::Ok)
    }

    /// Captures to the end of the input. While the journal is full a stream waits, since what was read
    /// of it could not be read again. A file waits only if something is distributing.
    fn feed(&self, system: &System, totals: &Arc<Totals>, recorder: &mut Recorder) -> Result<()> {
        let (journal, is_stdin) = (system.create_journal()?, self.file == Path::new("-"));
        let mut is_remembered = false;
        let mut capture = open(system, &journal, totals, |position| {
            let source = match is_stdin {
                true => self.options(system).stdin(position),
                false => self.options(system).file(&self.file, position),
            };
            source.inspect(|source| is_remembered = source.is_remembered())
        })?;
        let (timeout, mut was_stuck) = (system.config.max_journal_bytes.map(|_| PATIENCE), false);
        let is_stream = is_stdin || !self.file.is_file();
        loop {
            let before = capture.progress();
            match tjnl_pipeline::drive(&mut capture, &signals::stop(), timeout)? {
                Ending::TimedOut => {}
                Ending::Stopped if !is_remembered => bail!(
                    "stopped before the end; what was captured is kept, and a stream without --id \
                     is not remembered, so send only the transactions that follow"
                ),
                ending => return completed(ending),
            }
            let stuck = capture.progress() == before && journal.status()?.full;
            if stuck && !is_stream && !is_distributing(system) {
                bail!(
                    "the journal is at its max_journal_size, and nothing is distributing it; run `tjnl \
                     run --once`, then feed the file again, which adds only the rest"
                );
            }
            if stuck && !was_stuck {
                tracing::warn!("capture: {}; waiting", Role::Capture.obstacle());
            }
            recorder.observe(if stuck { State::Blocked } else { State::Working });
            was_stuck = stuck;
        }
    }

    fn options(&self, system: &System) -> FeedOptions {
        let mut options = FeedOptions::default().scope(system.config.scope.clone());
        if let Some(id) = &self.id {
            options = options.id(id);
        }
        if let Some(lines) = self.skip {
            options = options.skip(lines);
        }
        options
    }
}

/// What `status` may store in place of this error, if that may quote an excluded value.
fn without_values(error: &anyhow::Error, system: &System) -> Option<anyhow::Error> {
    let FeedError::Line { input, line, .. } = error.downcast_ref::<Fault>()?.downcast_ref()? else {
        return None;
    };
    let excludes = system.config.scope.definitions().any(|it| !it.exclude_columns.is_empty());
    excludes.then(|| anyhow!("{input}, line {line} was refused; `tjnl feed` has printed why"))
}

/// The capture stage for a feed that `open` opens at the journal's position.
pub(super) fn open(
    system: &System,
    journal: &Journal,
    totals: &Arc<Totals>,
    open: impl FnOnce(Option<&[u8]>) -> Result<FeedSource, Fault>,
) -> Result<Capture> {
    let writer = journal.writer()?;
    check_not_replaced(system, journal)?;
    let source = Box::new(open(writer.source_position())?);
    Ok(system.capture(source, writer, totals))
}

fn is_distributing(system: &System) -> bool {
    let queues = system.config.distributions.iter();
    queues.flat_map(|d| system.queues.target_status(d.queue.as_str())).any(|q| q.has_producer)
}

/// A database knows how far it has been read, and so notices a journal that was lost or restored. For a
/// feed only the queues know. A store that cannot be reached must not hold capture up, so it is tried
/// once, and not for each queue.
fn check_not_replaced(system: &System, journal: &Journal) -> Result<(), Fault> {
    let is_down = || system.queues.queues().is_err_and(|e| e.kind() == ErrorKind::Transient);
    if system.config.distributions.is_empty() || is_down() {
        return Ok(());
    }
    system.config.distributions.iter().map(|d| d.queue.as_str()).try_for_each(|queue| {
        let held = system.queues.status(queue).map_or(Ok(None), |q| system.position_in(&q))?;
        let position = held.map_or_else(|| system.removed_position(queue), |at| Ok(Some(at)))?;
        position.map_or(Ok(()), |position| journal.check_reached(position.journal()))
    })
}
