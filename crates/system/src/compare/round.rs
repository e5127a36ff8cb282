//! One look at the copy, the source and the queue, in that order.
//!
//! The copy is then at or before the source, and the queue reaches from the one to beyond the other.

use std::collections::{BTreeMap, BTreeSet};

use tjnl_apply::target::Access;
use tjnl_compare::{Comparison, Rows, TableReport, Timing};
use tjnl_extractor::{RangeReader, Receiver};
use tjnl_mask::RenderedView;
use tjnl_model::encode::Row;
use tjnl_model::scope::table_matches;
use tjnl_model::view::View;
use tjnl_model::{Fault, Table};

use super::copy::{CopyOfTable, OpenCopy};
use super::meter::Meter;
use super::sender::Sender;
use crate::config::Application;
use crate::stage_id::StageId;
use crate::system::System;
use crate::vitals::{Condition, Vitals};

type Name = (Option<String>, String);

pub(super) struct Round<'a> {
    pub(super) system: &'a System,
    pub(super) application: &'a Application,
    pub(super) sender: &'a Sender<'a>,
    pub(super) patterns: &'a [String],
    /// No round follows, so a table that is being altered gets a verdict all the same.
    pub(super) is_last: bool,
}

/// What the rounds so far have settled.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) reports: BTreeMap<Name, TableReport>,
    pub(super) gone: Vec<Name>,
    pub(super) other_systems: BTreeSet<String>,
    pub(super) applier_error: Option<String>,
}

/// The three things that are compared.
struct Sides {
    source: RenderedView,
    copy: OpenCopy,
    comparison: Comparison,
    meter: Meter,
}

/// Takes the queue's records of the tables that are compared.
struct Waiting<'a> {
    origin: &'a str,
    is_wanted: &'a dyn Fn(&Table) -> bool,
    /// Whether each table that has come so far is wanted. Matching patterns takes too long for each record.
    known: BTreeMap<tjnl_model::TableId, bool>,
    last_shown_transaction: u64,
    comparison: &'a mut Comparison,
}

impl Round<'_> {
    /// Compares the tables that have no verdict yet, and says whether all have one now.
    pub(super) fn run(&self, findings: &mut Findings) -> Result<bool, Fault> {
        let is_wanted = |table: &Table| {
            self.is_wanted(table) && !findings.reports.contains_key(&name_of(table))
        };
        let (mut sides, tables) = self.open(&is_wanted)?;
        let records = sides.copy.state.tables.iter();
        let (own, others): (Vec<_>, Vec<_>) =
            records.partition(|it| it.source.origin == self.origin());
        findings.other_systems.extend(others.iter().map(|record| record.source.origin.clone()));
        let copied =
            own.iter().map(|record| &record.table.source).chain(sides.comparison.changed_tables());
        let mut gone: BTreeMap<_, _> =
            copied.filter(|it| is_wanted(it)).map(|it| (name_of(it), it.clone())).collect();
        tables.iter().for_each(|table| drop(gone.remove(&name_of(table))));

        let (changes, mut is_complete) = (sides.source.table_changes(), true);
        let present = tables.iter().map(|table| (table, true));
        for (table, is_in_source) in present.chain(gone.values().map(|table| (table, false))) {
            let mut report = self.compare(&mut sides, table, is_in_source)?;
            let change = changes
                .iter()
                .find(|it| (it.schema.as_deref(), &*it.table) == (table.schema(), table.name()));
            let is_altered = change.is_some() || sides.comparison.was_reshaped(table);
            if !report.is_equal() && is_altered && !self.is_last {
                is_complete = false;
                continue;
            }
            if let Some(change) = change.filter(|_| !report.is_equal()) {
                report
                    .problem
                    .get_or_insert(format!("it has yet to be sent anew: {}", change.what));
            }
            findings.gone.extend((!is_in_source).then(|| name_of(table)));
            findings.reports.insert(name_of(table), report);
        }
        findings.applier_error = self.applier_error(&sides.copy);
        Ok(is_complete)
    }

    /// The error that the queue's applier is not known to have got past.
    fn applier_error(&self, copy: &OpenCopy) -> Option<String> {
        let stage = StageId::apply(self.application.queue.as_str());
        let Vitals { state, last_error, .. } = Vitals::of(&stage, self.system, false);
        let (time, error) = last_error?;
        let stands = match state {
            Condition::Failed | Condition::Retrying => true,
            // A run may have been ended while it was retrying.
            Condition::Stopped => {
                copy.state.position.applied_time.is_none_or(|it| it.seconds() < time)
            }
            Condition::Running | Condition::Blocked => false,
        };
        stands.then_some(error)
    }

    /// Gives the source's tables too, as the queue receives them.
    fn open(&self, is_wanted: &dyn Fn(&Table) -> bool) -> Result<(Sides, Vec<Table>), Fault> {
        let Self { system, application, sender, .. } = *self;
        // The less that arrives during the reading, the less the source's rows may vary.
        sender.catch_up(true)?;
        let _pin = system.pin_queue(&application.queue)?;
        let queue = system.find_queue(&application.queue)?;
        let consumed_to = system.queues.status(&queue)?.cursor;
        let copy = OpenCopy::open(system, application, Access::Read)?;

        let (source, last_shown_transaction) = sender.view()?;
        let mut source =
            RenderedView::new(source, &sender.distribution.options.definition, is_wanted)?;
        let tables = source.tables();
        if source.is_frozen() {
            sender.catch_up(false)?;
        }
        let estimate: u64 = tables.iter().filter_map(|table| source.estimated_rows(table)).sum();
        let meter = Meter::new(&system.host, 2 * estimate);
        let mut comparison = Comparison::new(system.host.fs.clone(), &system.config.state_dir);
        if !source.is_frozen() {
            for table in &tables {
                comparison
                    .keep_source(table, &mut meter.counted(|visit| source.read(table, visit)))?;
            }
            sender.catch_up(false)?;
        }

        let mut reader = RangeReader::open(&system.queues, &queue)?;
        let messages = copy.lacks(application, &mut reader, consumed_to)?;
        let (origin, known) = (self.origin(), BTreeMap::new());
        let mut waiting = Waiting {
            origin,
            is_wanted,
            known,
            last_shown_transaction,
            comparison: &mut comparison,
        };
        reader.read(messages, copy.state.position.seq + 1, &mut waiting)?;
        Ok((Sides { source, copy, comparison, meter }, tables))
    }

    fn compare(
        &self,
        sides: &mut Sides,
        table: &Table,
        is_in_source: bool,
    ) -> Result<TableReport, Fault> {
        let Sides { source, copy, comparison, meter } = sides;
        let CopyOfTable { readable, own_columns, loss } = match comparison.is_sent_anew(table) {
            true => CopyOfTable::default(),
            false => copy.table(self.origin(), table)?,
        };
        let scans_source = is_in_source && source.is_frozen();
        let mut scan_source = meter.counted(|visit| source.read(table, visit));
        let mut scan_copy = meter.counted(|visit| match &readable {
            Some(readable) => copy.session.scan(readable, visit),
            None => Ok(()),
        });
        let mut report = comparison.compare(
            if scans_source { Rows::new(table, &mut scan_source) } else { Rows::unscanned(table) },
            Rows::new(readable.as_ref().map_or(table, |readable| &readable.source), &mut scan_copy)
                .with_own_columns(&own_columns),
        )?;
        report.problem = match is_in_source {
            true => loss,
            false => (!report.is_equal()).then(|| "the source no longer has it".to_owned()),
        };
        Ok(report)
    }

    fn is_wanted(&self, table: &Table) -> bool {
        let (schema, name) = (table.schema(), table.name());
        let is_named = self.patterns.iter().any(|pattern| table_matches(pattern, schema, name));
        self.sender.distribution.options.definition.has_table(schema, name)
            && (is_named || self.patterns.is_empty())
    }

    fn origin(&self) -> &str {
        self.sender.system.name()
    }
}

impl Receiver for Waiting<'_> {
    fn row(&mut self, row: &Row<'_>) -> Result<(), Fault> {
        let is_wanted =
            *self.known.entry(row.table.id()).or_insert_with(|| (self.is_wanted)(row.table));
        if row.origin != self.origin || !is_wanted {
            return Ok(());
        }
        let is_shown = row.transaction_id <= self.last_shown_transaction;
        let timing = if is_shown { Timing::Before } else { Timing::During };
        self.comparison.add_change(row.table, row.operation, row.values, timing)
    }
}

fn name_of(table: &Table) -> Name {
    (table.schema().map(str::to_owned), table.name().to_owned())
}
