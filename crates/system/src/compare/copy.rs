//! A copy as of one moment.

use std::ops::Range;

use tjnl_apply::CopyState;
use tjnl_apply::target::{Access, CopiedTable, Session};
use tjnl_extractor::RangeReader;
use tjnl_model::{Column, Fault, Remedy, Table, printable, some_of};

use crate::config::Application;
use crate::faults::failed;
use crate::system::System;

pub(super) struct OpenCopy {
    pub(super) session: Box<dyn Session>,
    pub(super) state: CopyState,
}

/// What a target has of one table.
#[derive(Default)]
pub(super) struct CopyOfTable {
    /// With the columns that there are to compare. `None` if there are no rows to read.
    pub(super) readable: Option<CopiedTable>,
    /// Those of its columns that the source has too, but that the applier has never written.
    pub(super) own_columns: Vec<String>,
    /// What someone has removed from it, as a clause.
    pub(super) loss: Option<String>,
}

impl OpenCopy {
    /// Starts a transaction. Fails if the target holds no copy of the queue.
    pub(super) fn open(
        system: &System,
        application: &Application,
        access: Access,
    ) -> Result<Self, Fault> {
        let Application { queue, target, schema, .. } = application;
        let mut session = target.connect(access)?;
        session.begin(schema.as_deref())?;
        let Some(state) = CopyState::read(&mut *session, &system.copy_id(application))? else {
            let apply = Remedy::Apply { queue: queue.to_string() };
            return Err(failed(format!("{target} holds no copy of queue {queue}"))
                .advise(apply, |apply| format!("; if it is the right target, {apply} makes one")));
        };
        Ok(Self { session, state })
    }

    /// The messages that it lacks. `consumed_to` is where the queue's cursor was before it was opened.
    pub(super) fn lacks(
        &self,
        Application { queue, target, .. }: &Application,
        reader: &mut RangeReader,
        consumed_to: u64,
    ) -> Result<Range<u64>, Fault> {
        let (position, end) = (&self.state.position, reader.end()?);
        let is_same_queue = position.queue_id == reader.queue_id().to_string();
        if is_same_queue && (consumed_to..=end).contains(&position.next_message) {
            return Ok(position.next_message..end);
        }
        let cause = format!(
            "{target} does not stand where queue {queue} does: one of them was restored or replaced"
        );
        Err(failed(cause).advise(Remedy::RestartCopy { queue: queue.to_string() }, |restart| {
            format!(". If it is the right target, {restart} fills it anew")
        }))
    }

    pub(super) fn table(&mut self, origin: &str, source: &Table) -> Result<CopyOfTable, Fault> {
        let Some(record) = self.state.table(origin, source.schema(), source.name()) else {
            return Ok(CopyOfTable::default());
        };
        let CopiedTable { name, source: followed } = &record.table;
        let Some(description) = self.session.describe(name)? else {
            return Ok(CopyOfTable {
                loss: Some(format!("the target has no table {name}")),
                ..CopyOfTable::default()
            });
        };
        let comparable = |name: &str| self.session.comparable_name(name);
        let present: Vec<_> = description.columns.iter().map(|name| comparable(name)).collect();
        let is_compared =
            |column: &&Column| source.columns().iter().any(|it| it.name == column.name);
        let (mut kept, lost): (Vec<_>, Vec<_>) =
            (followed.columns().iter().filter(is_compared).cloned())
                .partition(|column| present.contains(&comparable(&column.name)));
        let loss = (!lost.is_empty()).then(|| {
            let names = lost.iter().map(|column| printable(&column.name));
            format!("{name} in the target has no column {}", some_of(names, lost.len() as u64))
        });
        let is_own = |column: &&Column| {
            let name = comparable(&column.name);
            present.contains(&name)
                && followed.columns().iter().all(|it| comparable(&it.name) != name)
        };
        let own = source.columns().iter().filter(is_own);
        let own_columns = own.clone().map(|column| column.name.clone()).collect();
        kept.extend(own.cloned());
        let has_columns = !kept.is_empty();
        let source = Table::new(followed.schema(), followed.name(), kept)?;
        Ok(CopyOfTable {
            readable: has_columns.then(|| CopiedTable { name: name.clone(), source }),
            own_columns,
            loss,
        })
    }
}
