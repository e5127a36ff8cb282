//! `tjnl feed`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use tjnl_distributor::SenderPosition;
use tjnl_journal::Journal;
use tjnl_model::Fault;
use tjnl_source_feed::FeedSource;

use crate::args::Global;
use crate::exit::{Done, completed, usage};
use crate::signals;
use crate::sources::SourceUrl;
use crate::stages::Totals;
use crate::system::System;

#[derive(Args)]
pub(crate) struct Feed {
    /// A file of JSON Lines, or - for standard input. A file that is fed again adds only what has
    /// committed since
    file: PathBuf,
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
        let fed = feed(&system, &totals, |position| match self.file == Path::new("-") {
            true => FeedSource::stdin(position),
            false => FeedSource::file(&self.file, position),
        });
        if fed.is_err() && !totals.is_empty() {
            tracing::info!("{} before this, which are kept", totals.describe());
        }
        fed?;
        global.output().result(&totals.describe(), &*totals)?;
        Ok(Done::Ok)
    }
}

/// Captures from a feed that `open` opens at the journal's position, to its end.
pub(crate) fn feed(
    system: &System,
    totals: &Arc<Totals>,
    open: impl FnOnce(Option<&[u8]>) -> Result<FeedSource, Fault>,
) -> Result<()> {
    let journal = system.create_journal()?;
    let writer = journal.writer()?;
    check_not_replaced(system, &journal)?;
    let source = Box::new(open(writer.source_position())?);
    let mut capture = system.capture(source, writer, totals);
    completed(tjnl_pipeline::drive(&mut capture, &signals::stop(), None)?)
}

/// A database knows how far it has been read, and so notices a journal that was lost or restored. For a
/// feed only the queues know. One that cannot be reached must not hold capture up.
fn check_not_replaced(system: &System, journal: &Journal) -> Result<(), Fault> {
    let queues = system.config.distributions.iter();
    let senders =
        queues.flat_map(|d| system.queues.status(d.queue.as_str())).flat_map(|q| q.senders);
    senders.filter(|sender| sender.name == system.config.system.as_str()).try_for_each(|ours| {
        journal.check_reached(SenderPosition::parse(&ours.position)?.journal())
    })
}
