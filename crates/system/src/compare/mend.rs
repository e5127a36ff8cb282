//! Bringing the tables that differ back in step.

use tjnl_apply::target::{Access, WriteError};
use tjnl_compare::TableReport;
use tjnl_extractor::RangeReader;
use tjnl_model::{Fault, FaultKind, Remedy};

use super::copy::OpenCopy;
use super::job::{CompareOptions, Compared};
use super::sender::Sender;
use crate::application::ApplyOptions;
use crate::config::Application;
use crate::faults::failed;
use crate::system::System;

impl System {
    /// Sends the tables that differ anew to the copy's queue, and those at which the applier stops. Applies
    /// that or waits while a run does, and compares again. A table that the source no longer has is emptied.
    /// `found` is what [`compare`](Self::compare) gave for the same arguments.
    pub fn mend(
        &self,
        application: &Application,
        options: &CompareOptions,
        found: &Compared,
    ) -> Result<Compared, Fault> {
        if found.is_equal() {
            return Ok(found.clone());
        }
        let sender = Sender::find(self, application, options.sender.as_ref())?;
        let is_gone =
            |it: &&TableReport| found.gone.contains(&(it.schema.clone(), it.table.clone()));
        let (mut gone, present): (Vec<_>, Vec<_>) = found.tables.iter().partition(is_gone);
        gone.retain(|report| !report.is_equal());
        let (mut sent, mut unsent): (Vec<_>, Vec<_>) =
            present.into_iter().partition(|report| !report.is_equal());
        send_anew(&sender, &sent)?;
        // The applier names one table at a time, and may stop at another once it is past that.
        let applier_error = loop {
            let fault = match self.apply_or_wait(application) {
                Ok(()) => break None,
                Err(fault) if fault.kind() != FaultKind::Failed => return Err(fault),
                Err(fault) if self.host.stop.is_requested() => return Err(fault),
                Err(fault) => fault,
            };
            let next: Vec<_> = unsent.extract_if(.., |it| may_concern(&fault, it)).collect();
            if next.is_empty() {
                break Some(fault.to_string());
            }
            send_anew(&sender, &next)?;
            sent.extend(next);
        };
        if applier_error.is_none() {
            self.empty_tables(application, sender.system.name(), &gone)?;
            sent.extend(gone);
        }

        // All of them, since a trigger or a foreign key in the target may have reached any.
        let mut mended = self.compare(application, options)?;
        mended.applier_error = applier_error;
        let was_sent = |it: &&TableReport| sent.iter().any(|other| is_same_table(it, other));
        mended.sent_anew = found.tables.iter().filter(was_sent).cloned().collect();
        if mended.applier_error.is_none() && !mended.is_equal() {
            self.name_likely_causes(application, sender.system.name(), &mut mended)?;
        }
        Ok(mended)
    }

    /// Says of each table that differs after mending why that may be.
    fn name_likely_causes(
        &self,
        application: &Application,
        origin: &str,
        mended: &mut Compared,
    ) -> Result<(), Fault> {
        let OpenCopy { mut session, state } = OpenCopy::open(self, application, Access::Read)?;
        for report in mended.tables.iter_mut().filter(|it| !it.is_equal() && it.problem.is_none()) {
            let record = state.table(origin, report.schema.as_deref(), &report.table);
            let description = record.map(|it| session.describe(&it.table.name)).transpose()?;
            let what = match mended.sent_anew.iter().any(|it| is_same_table(it, report)) {
                true => "it differs although it was sent anew",
                false => "it was in step before the mending",
            };
            let cause = match description.flatten() {
                Some(it) if it.has_triggers => "a trigger on it in the target that alters rows",
                _ => "a trigger on another table in the target, or another writer there",
            };
            report.problem = Some(format!("{what}; the likely cause is {cause}"));
        }
        Ok(())
    }

    /// Returns once the copy has all that the queue holds now. A run whose applier has failed lets go of
    /// the role between its tries, so that failure is met here too.
    fn apply_or_wait(&self, application: &Application) -> Result<(), Fault> {
        let queue = self.find_queue(&application.queue)?;
        let end = RangeReader::open(&self.queues, &queue)?.end()?;
        let mut look = || {
            let status = self.queues.status(&queue)?;
            if status.cursor >= end || status.has_consumer {
                return Ok(status.cursor >= end);
            }
            match self.apply(application, &ApplyOptions::default(), |_| ()) {
                Err(fault) if fault.kind() == FaultKind::Busy => Ok(false),
                applied => applied.map(|_| true),
            }
        };
        self.await_until(&mut look)
    }

    fn empty_tables(
        &self,
        application: &Application,
        origin: &str,
        tables: &[&TableReport],
    ) -> Result<(), Fault> {
        if tables.is_empty() {
            return Ok(());
        }
        let OpenCopy { mut session, state } = OpenCopy::open(self, application, Access::Write)?;
        let records =
            tables.iter().filter_map(|it| state.table(origin, it.schema.as_deref(), &it.table));
        for table in records.map(|record| &record.table) {
            if session.describe(&table.name)?.is_none() {
                continue;
            }
            session.clear(table).map_err(|error| match error {
                WriteError::Fault(fault) => fault,
                WriteError::Rejected { why, .. } => {
                    failed(format!("{} cannot be emptied: {why}", table.name))
                }
                WriteError::Referred { by, .. } => {
                    let why = tjnl_apply::target::explain_referrer(&by);
                    failed(format!("{} cannot be emptied: {why}", table.name))
                }
                _ => failed(format!("{} cannot be emptied", table.name)),
            })?;
        }
        session.commit()
    }
}

fn send_anew(sender: &Sender<'_>, tables: &[&TableReport]) -> Result<(), Fault> {
    if tables.is_empty() {
        return Ok(());
    }
    let patterns: Vec<_> = tables.iter().copied().map(pattern).collect();
    sender.system.snapshot(&patterns, Some(&sender.distribution.queue))?;
    sender.pass_on()
}

/// Whether the applier's fault names this table, or none.
fn may_concern(fault: &Fault, report: &TableReport) -> bool {
    let named = fault.remedies().iter().find_map(|remedy| match remedy {
        Remedy::ResendTable { table, .. } => Some(table),
        _ => None,
    });
    named.is_none_or(|table| *table == report.qualified_name())
}

fn is_same_table(one: &TableReport, other: &TableReport) -> bool {
    (&one.schema, &one.table) == (&other.schema, &other.table)
}

/// The pattern that matches just this table.
fn pattern(report: &TableReport) -> String {
    format!("\"{}\"", report.qualified_name())
}
