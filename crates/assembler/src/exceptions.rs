//! The changes that capture may keep from a queue, because a table is being sent to it anew.

use std::collections::BTreeSet;

use tjnl_model::journal::JournalWrite;
use tjnl_model::source::Commit;
use tjnl_model::time::Timestamp;
use tjnl_model::{Fault, Table, TableChange, TableId};

/// A queue's name in upper case, a schema and a table's name.
pub type QueueTable = (String, Option<String>, String);

/// What a source may still deliver from before a queue's rules were changed. By default there is nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exceptions {
    /// Tables of which a snapshot has been asked for. Until it comes, a change that the queue's filter
    /// cannot judge is passed over, where it would otherwise hold capture for good.
    pub awaited: BTreeSet<QueueTable>,
    /// The awaited tables of which changes have been passed over, so that a replay does not give them.
    pub missed: BTreeSet<QueueTable>,
    /// Tables, or columns of them, that were hidden under a name which neither the source nor a rule has
    /// now. Rows that still bear the name are passed over, until capture has caught up.
    pub barred: BTreeSet<(QueueTable, Option<String>)>,
    /// The tables as the source has them now, to which no bar applies. What a source announces does not
    /// tell, since that may be each shape of its backlog in turn.
    pub present: BTreeSet<TableId>,
}

/// What has come of an exception.
#[derive(Clone, Copy, Debug)]
pub enum Settlement<'a> {
    /// Changes to these awaited tables have been passed over.
    Missed(&'a [QueueTable]),
    /// These awaited tables have come.
    Arrived(&'a [QueueTable]),
    /// The source has no more rows from before the bars.
    BarsExpired,
}

/// The exceptions, and what has come of them.
#[derive(Default)]
pub(crate) struct Allowance {
    pub(crate) exceptions: Exceptions,
    /// What each queue has been told that it misses, and has not been sent anew since.
    reported: BTreeSet<QueueTable>,
    /// Those that this batch has added to [`Exceptions::missed`].
    pub(crate) newly_missed: Vec<QueueTable>,
    /// Those that were awaited, and that the journal has been given.
    pub(crate) arrived: Vec<QueueTable>,
}

impl Allowance {
    pub(crate) fn is_barred(&self, queue: &str, table: &Table) -> bool {
        let own = of(queue, table);
        let bars = self.exceptions.barred.range((own.clone(), None)..);
        let has = |name: &String| table.columns().iter().any(|column| column.name == *name);
        !self.exceptions.present.contains(&table.id())
            && bars
                .take_while(|(it, _)| *it == own)
                .any(|(_, column)| column.as_ref().is_none_or(has))
    }

    /// Whether all these queues await the table. A definition with no queue goes with any that does.
    pub(crate) fn is_awaited(&self, queues: &[String], table: &Table) -> bool {
        let awaited = &self.exceptions.awaited;
        match queues {
            [] => awaited.iter().any(|(queue, ..)| awaited.contains(&of(queue, table))),
            _ => queues.iter().all(|queue| awaited.contains(&of(queue, table))),
        }
    }

    /// Whether a truncate could settle anything.
    pub(crate) fn is_waiting(&self) -> bool {
        !self.exceptions.awaited.is_empty() || !self.reported.is_empty()
    }

    /// Tells each of these queues, once, that it misses changes to a table.
    pub(crate) fn report_missed(
        &mut self,
        queues: &[String],
        table: &Table,
        (journal, now): (&mut dyn JournalWrite, Timestamp),
    ) -> Result<(), Fault> {
        for queue in queues {
            let name = of(queue, table);
            if !self.reported.insert(name.clone()) {
                continue;
            }
            let change = passed_over(&name);
            tracing::warn!("for queue {queue}, {change}");
            let mut commit = Commit::default();
            (commit.time, commit.only_queue) = (Some(now), Some(queue.clone()));
            commit.table_changes = vec![change];
            journal.begin(&commit)?;
            journal.chunk(&[], true)?;
            if self.exceptions.awaited.contains(&name)
                && self.exceptions.missed.insert(name.clone())
            {
                self.newly_missed.push(name);
            }
        }
        Ok(())
    }

    /// Notes that a transaction for this queue, or for all, has truncated these tables.
    pub(crate) fn note_truncated(&mut self, tables: &[Table], only_queue: Option<&str>) {
        let names: BTreeSet<_> =
            tables.iter().map(|table| (table.schema(), table.name())).collect();
        let is_it = |(queue, schema, table): &QueueTable| {
            only_queue.is_none_or(|only| only.eq_ignore_ascii_case(queue))
                && names.contains(&(schema.as_deref(), table))
        };
        self.arrived.extend(self.exceptions.awaited.extract_if(.., is_it));
        self.exceptions.missed.retain(|name| !is_it(name));
        self.reported.retain(|name| !is_it(name));
    }
}

impl Exceptions {
    /// What is wrong with each of the [`missed`](Self::missed) tables.
    pub fn stale_tables(&self) -> impl Iterator<Item = TableChange> {
        self.missed.intersection(&self.awaited).map(passed_over)
    }
}

fn passed_over((_, schema, table): &QueueTable) -> TableChange {
    let what =
        "changes were passed over, since its masks or its filter could not be applied to them";
    let mut change = TableChange::new(schema.as_deref(), table, what);
    (change.changes_missed, change.by_policy) = (true, false);
    change
}

fn of(queue: &str, table: &Table) -> QueueTable {
    (queue.to_owned(), table.schema().map(str::to_owned), table.name().to_owned())
}
