//! `on_gap = "resend"`: a run closes a gap by itself, as `init --restart --snapshot` would.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tjnl_journal::{Journal, JournalWriter};
use tjnl_model::journal::JournalWrite;
use tjnl_model::source::Commit;
use tjnl_model::{FaultKind, TableChange};
use tjnl_pipeline::Failure;

use super::Init;
use crate::config::OnGap;
use crate::sources::SourceUrl;
use crate::system::{System, started};
use crate::{gap, signals};

/// So many gaps, each so soon after the last, have a cause that a restart does not remove.
const MAX_IN_A_ROW: u32 = 5;
const IN_A_ROW: Duration = Duration::from_secs(60);

/// The gaps that one run has closed.
#[derive(Default)]
pub(crate) struct Resends {
    last: Option<Instant>,
    in_a_row: u32,
}

impl Resends {
    /// Starts capture afresh if `failure` is a gap in the source that may be closed, and else fails.
    pub(crate) fn recover(&mut self, system: &System, failure: Failure) -> Result<()> {
        let applies = system.config.on_gap == OnGap::Resend
            && failure.fault.kind() == FaultKind::Gap
            && !signals::was_received();
        let journal = if applies { system.journal()? } else { None };
        let gap = journal.as_ref().map(Journal::gap).transpose()?.flatten();
        let Some((journal, gap)) = journal.zip(gap) else { return Err(failure.into()) };
        self.close(system, &journal, gap)
            .with_context(|| format!("{failure}. on_gap = \"resend\" has not closed this gap"))
    }

    fn close(&mut self, system: &System, journal: &Journal, gap: String) -> Result<()> {
        let is_soon = self.last.is_some_and(|last| last.elapsed() < IN_A_ROW);
        self.in_a_row = if is_soon { self.in_a_row + 1 } else { 1 };
        if self.in_a_row > MAX_IN_A_ROW {
            bail!(
                "it has closed {MAX_IN_A_ROW} in a row, and they keep coming; remove their cause"
            );
        }
        // The source may have been pointed elsewhere since the gap was stored.
        let mut admin = system.admin(journal)?.context("a feed cannot be sent anew")?;
        let position = journal.status()?.source_position;
        let present = gap::found_in(&admin.lag(started(position.as_deref())?)?);
        if let Some(doubt) = present.iter().chain([&gap]).find(|gap| system.can_disprove(gap)) {
            bail!(
                "the source may be the wrong database, which would replace the copy ({}); if it is the \
                 right one, run `tjnl init --restart --snapshot`",
                cause_in(doubt)
            );
        }
        let cause = cause_in(&gap).to_owned();
        let init =
            Init { restart: true, snapshot: true, reported_gap: Some(cause), ..Init::default() };
        init.install(system, || Ok(()))?;
        tracing::warn!("{}; every table is sent anew, as on_gap says", cause_in(&gap));
        self.last = Some(Instant::now());
        Ok(())
    }
}

/// Adds to the restart's commit a transaction that says of each table that changes were missed.
/// `captured` names the tables that the snapshot will hold.
pub(super) fn report(
    system: &System,
    journal: &Journal,
    writer: &mut JournalWriter,
    cause: &str,
    captured: &[String],
) -> Result<()> {
    let missed = |schema: Option<&str>, table: &str| {
        let mut change = TableChange::new(schema, table, "");
        (change.changes_missed, change.by_policy) = (true, false);
        change
    };
    let mut changes: Vec<_> =
        journal.tables()?.iter().map(|table| missed(table.schema(), table.name())).collect();
    let known: BTreeSet<_> = changes.iter().map(TableChange::qualified_name).collect();
    let has_schemas = !matches!(system.source()?, SourceUrl::Sqlite(_));
    for name in captured.iter().filter(|name| !known.contains(*name)) {
        changes.push(match name.split_once('.').filter(|_| has_schemas) {
            Some((schema, table)) => missed(Some(schema), table),
            None => missed(None, name),
        });
    }
    let captured: BTreeSet<_> = captured.iter().collect();
    for change in &mut changes {
        let outcome = match captured.contains(&change.qualified_name()) {
            true => "a snapshot follows",
            false => "the table is no longer captured",
        };
        change.what = format!("capture started afresh after a gap, and {outcome} ({cause})");
    }
    if !changes.is_empty() {
        let mut commit = Commit::default();
        commit.table_changes = changes;
        writer.begin(&commit)?;
        writer.chunk(&[], true)?;
    }
    Ok(())
}

/// A gap's words without the remedies, which name a command.
fn cause_in(gap: &str) -> &str {
    let Some((before, _)) = gap.split_once("`tjnl ") else { return gap };
    let end = ["; ", ". ", " ("].iter().filter_map(|stop| before.rfind(stop)).max();
    &before[..end.unwrap_or(before.len())]
}
