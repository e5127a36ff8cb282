//! Sends tables as they were at the stream's place, with no lock on the application's writes.
//!
//! A read view shows a later moment than that place, and MySQL does not say exactly which. So a second
//! reader of the log, the scout, collects the changes in between. A row that one of them touched is sent as
//! it was before the first, and every other row as the view shows it. That is right whichever of those
//! changes the view has. Only a table with no key needs the view's exact moment.

mod job;
mod moment;
mod reading;
mod scout;
mod undo;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use tjnl_model::Fault;
use tjnl_model::source::{Commit, Sink, SnapshotProgress, TxKey};

pub(crate) use self::job::Job;
pub(crate) use self::moment::View;
pub(crate) use self::reading::Attempt;
use self::reading::{Found, Reading};
use crate::requests::{self, Request};
use crate::stream::{Catalog, Flow, read_catalog};

const BATCH_BYTES: usize = 4 << 20;
/// A batch of many small tables ends after this long, so that a stop is heeded.
const BATCH_TIME: Duration = Duration::from_millis(500);

/// A snapshot that is under way.
pub(crate) struct Snapshot {
    pub(crate) progress: SnapshotProgress,
    job: Job,
    key: TxKey,
    /// `None` once no table remains that can be read.
    reading: Option<Reading>,
    catalog: Catalog,
    sent: BTreeSet<String>,
    /// The tables that were sent with a cascade which comes later in the log.
    inexact: BTreeSet<String>,
    is_withdrawn: bool,
    began: Instant,
    asked_at: Instant,
}

/// What a snapshot has done.
pub(crate) struct Outcome {
    pub(crate) took: Duration,
    /// How many of its tables are left for another.
    pub(crate) left: usize,
}

impl Snapshot {
    /// Gives `None` if too little can be sent as of this place.
    pub(crate) fn begin(
        flow: &mut Flow,
        job: Job,
        attempt: Attempt<'_>,
    ) -> Result<Option<Self>, Fault> {
        let (began, mut reading, mut catalog) = (Instant::now(), None, Catalog::new());
        if !job.tables.is_empty() {
            // The other tables' changes wait for the first snapshot, so that goes even with nothing in it.
            let is_enough = |it: &Reading| !it.tables.is_empty() || job.is_first;
            let Some(opened) = Reading::open(flow, &job.tables, attempt)?.filter(is_enough) else {
                return Ok(None);
            };
            catalog =
                read_catalog(&mut flow.sql, (&flow.site, &flow.naming), Some(&opened.tables))?;
            reading = Some(opened);
        }
        let mut progress = SnapshotProgress::default();
        progress.estimated_rows = Some(catalog.values().map(|table| table.estimated_rows).sum());
        let (key, (sent, inexact, is_withdrawn)) = (flow.new_key(), Default::default());
        Ok(Some(Self {
            progress,
            job,
            key,
            reading,
            catalog,
            sent,
            inexact,
            is_withdrawn,
            began,
            asked_at: began,
        }))
    }

    /// Delivers one batch of rows. Says whether it has ended.
    pub(crate) fn go_on(&mut self, flow: &mut Flow, sink: &mut dyn Sink) -> Result<bool, Fault> {
        let (started, mut bytes) = (Instant::now(), 0);
        // Any other may report table changes, which are known only at its end.
        if flow.position.progress.awaits_first_snapshot {
            sink.foretell(self.key, &Commit::default());
        }
        while let Some(reading) =
            self.reading.as_mut().filter(|_| bytes < BATCH_BYTES && started.elapsed() < BATCH_TIME)
        {
            match reading.is_inside_table() {
                true => bytes += reading.deliver_rows(self.key, &mut self.progress.rows, sink)?,
                false => self.take_next_table(flow, sink)?,
            }
        }
        let has_ended = self.reading.is_none();
        if self.job.request.is_some() && (has_ended || self.asked_at.elapsed() >= BATCH_TIME) {
            let unread = requests::after(&mut flow.sql, &flow.site, flow.position.last_request())?;
            self.is_withdrawn =
                unread.iter().any(|(_, request)| matches!(request, Request::Withdraw));
            self.asked_at = Instant::now();
        }
        Ok(has_ended || self.is_withdrawn)
    }

    /// Commits it, and enters it in the position.
    pub(crate) fn finish(self, flow: &mut Flow, sink: &mut dyn Sink) -> Result<Outcome, Fault> {
        let mut outcome = Outcome { took: self.began.elapsed(), left: self.job.tables.len() };
        if self.is_withdrawn {
            sink.rollback(self.key)?;
        } else {
            outcome.left -= self.sent.len();
            self.job.finish(flow, self.key, (self.sent, &self.inexact), sink)?;
        }
        Ok(outcome)
    }

    fn take_next_table(&mut self, flow: &mut Flow, sink: &mut dyn Sink) -> Result<(), Fault> {
        let Some(mut reading) = self.reading.take() else { return Ok(()) };
        let Some(name) = reading.tables.first().cloned() else { return Ok(()) };
        if reading.must_end_before(self.catalog.get(&name)) {
            let rest = std::mem::take(&mut reading.tables);
            drop(reading);
            let attempt = Attempt {
                view: None,
                round: 0,
                is_lenient: true,
                blocked_until: &mut BTreeMap::new(),
            };
            self.reading = Reading::open(flow, &rest, attempt)?;
            return Ok(());
        }
        reading.tables.remove(&name);
        match reading.begin_table(flow, (&name, self.catalog.remove(&name)), self.key, sink)? {
            Found::Rows => {
                self.inexact.extend(reading.inexact.take(&name));
                self.sent.insert(name);
            }
            Found::NoTable => self.job.vacated.extend(self.job.tables.take(&name)),
            Found::NotNow => {}
        }
        self.reading = Some(reading);
        Ok(())
    }
}
