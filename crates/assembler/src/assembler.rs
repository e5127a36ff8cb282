//! What becomes of a source's events: which changes are captured, and in what form.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tjnl_mask::{Audience, Family};
use tjnl_model::journal::JournalWrite;
use tjnl_model::scope::{Projection, Scope};
use tjnl_model::source::{Change, Commit, Sink, TxKey};
use tjnl_model::stage::Clock;
use tjnl_model::{Checkpoint, Fault, Remedy, Table, TableChange, TableId};

use crate::error::Error;
use crate::exceptions::{Allowance, Exceptions};
use crate::pending::{Committed, Open, Pending};
use crate::spill::Spill;
use crate::{Progress, edit};

pub(crate) type ReadScope = Box<dyn FnMut() -> Result<Scope, Fault> + Send>;

pub(crate) struct Assembler {
    pub(crate) journal: Box<dyn JournalWrite>,
    pub(crate) scope: Scope,
    /// For whom the scope's rules are applied. By default it is the scope's definitions alone.
    pub(crate) audience: Option<Audience>,
    pub(crate) allowance: Allowance,
    /// Gives the scope as it is configured now.
    pub(crate) read_scope: Option<ReadScope>,
    /// The tables outside the scope whose changes this batch has brought.
    passed_over: BTreeSet<TableId>,
    pub(crate) pending: Pending,
    /// Counts what has been handed to the journal, committed there or not.
    pub(crate) progress: Progress,
    pub(crate) clock: Arc<dyn Clock>,
    tables: BTreeMap<TableId, Option<Route>>,
    /// Where there are rules, the current form of each name that the source has announced.
    announced: BTreeMap<(Option<String>, String), Table>,
    /// Room for one change's masked values.
    masked_text: String,
}

/// How a table's changes are journaled.
enum Route {
    /// Once, since no mask, column list or filter bears on the table.
    Plain(Projection),
    /// Once for each member.
    Family(Family),
}

impl Assembler {
    pub(crate) fn new(journal: Box<dyn JournalWrite>, spill: Spill, clock: Arc<dyn Clock>) -> Self {
        Self {
            journal,
            scope: Scope::everything(),
            audience: None,
            allowance: Allowance::default(),
            read_scope: None,
            passed_over: BTreeSet::new(),
            pending: Pending::new(spill),
            progress: Progress::default(),
            clock,
            tables: BTreeMap::new(),
            announced: BTreeMap::new(),
            masked_text: String::new(),
        }
    }

    /// Discards the open transactions, which a source that is opened again sends from their start.
    pub(crate) fn forget_open(&mut self) -> Result<(), Fault> {
        self.pending.forget(&mut *self.journal)
    }

    /// Commits what the journal has been given, without any open transaction.
    pub(crate) fn store(&mut self, position: &[u8]) -> Result<(), Fault> {
        self.pending.clear_journal(&mut *self.journal)?;
        self.journal.commit(position)
    }

    /// Returns whether there were any.
    pub(crate) fn lift_bars(&mut self) -> bool {
        let had_bars = !std::mem::take(&mut self.allowance.exceptions.barred).is_empty();
        if had_bars {
            self.tables.clear();
        }
        had_bars
    }

    pub(crate) fn begin_batch(&mut self) -> Result<(), Fault> {
        self.passed_over.clear();
        // Under an exception any change may lead to a report, which is a transaction of its own.
        let Exceptions { barred, awaited, .. } = &self.allowance.exceptions;
        if !barred.is_empty() || !awaited.is_empty() {
            return Ok(());
        }
        self.pending.move_to_journal(&mut *self.journal, || self.clock.now())
    }

    /// Lets a change to a table outside the scope go, unless the table has been added since.
    fn pass_over(&mut self, table: &Table) -> Result<(), Fault> {
        if let Some(read_scope) = &mut self.read_scope
            && self.passed_over.insert(table.id())
            && read_scope()?.has_table(table.schema(), table.name())
        {
            return Err(Error::OlderScope(table.clone()).into());
        }
        Ok(())
    }

    /// Learns what is captured of a table that a change brings.
    fn meet(&mut self, table: &Table) -> Result<(), Fault> {
        let route = self.route(table)?;
        match &route {
            Some(Route::Plain(projection)) => self.journal.table(&projection.table)?,
            // An old shape that waited in the source makes a new family under new rules.
            Some(Route::Family(family)) => {
                family.make_known(&mut *self.journal, self.announced.get(&name_of(table)))?;
            }
            None => tracing::warn!(
                "changes to {table} are not captured, since no capture definition lists the table"
            ),
        }
        self.tables.insert(table.id(), route);
        Ok(())
    }

    fn route(&mut self, table: &Table) -> Result<Option<Route>, Fault> {
        let Some(projection) = self.scope.project(table)? else { return Ok(None) };
        let audience = match &mut self.audience {
            Some(audience) => audience,
            none => none.insert(Audience::new(&self.scope, [])?),
        };
        let is_barred = |queue: &str| self.allowance.is_barred(queue, table);
        let family = audience.family(table, &projection.table, is_barred)?;
        Ok(Some(family.map_or(Route::Plain(projection), Route::Family)))
    }
}

fn name_of(table: &Table) -> (Option<String>, String) {
    (table.schema().map(str::to_owned), table.name().to_owned())
}

/// A source cannot give a change again in another form, so mending the cause may not be enough.
fn with_way_past(fault: Fault) -> Fault {
    fault.advise(Remedy::SnapshotOfTable, |snapshot| {
        format!(
            ". If changes that the filter cannot judge still wait then, {snapshot} replaces them"
        )
    })
}

impl Sink for Assembler {
    fn table(&mut self, table: &Table) -> Result<(), Fault> {
        let family = match self.route(table)? {
            // An old shape, which must not become the current one.
            Some(Route::Family(family)) if family.members.iter().any(|it| it.is_barred) => {
                return Ok(());
            }
            Some(Route::Plain(projection)) => {
                if self.scope.has_rules() || !self.allowance.exceptions.barred.is_empty() {
                    self.announced.insert(name_of(table), projection.table.clone());
                }
                return self.journal.current_table(&projection.table);
            }
            Some(Route::Family(family)) => family,
            None => return Ok(()),
        };
        for member in &family.members {
            // A feed's table has no columns until a row brings some.
            if !table.columns().is_empty() && !self.allowance.is_awaited(&member.queues, table) {
                member.rendering.check().map_err(with_way_past)?;
            }
        }
        self.announced.insert(name_of(table), family.head.clone());
        family.make_current(&mut *self.journal)
    }

    fn change(&mut self, tx: TxKey, table: &Table, change: Change<'_>) -> Result<(), Fault> {
        if !change.fits(table) {
            return Err(Error::Arity(table.clone()).into());
        }
        if !self.tables.contains_key(&table.id()) {
            self.meet(table)?;
        }
        let Some(Some(route)) = self.tables.get(&table.id()) else {
            return self.pass_over(table);
        };
        let Self { pending, journal, allowance, masked_text, clock, .. } = self;
        pending.add(tx, &mut **journal, |Open { tail, truncated, .. }, journal| {
            if matches!(change, Change::Truncate) && allowance.is_waiting() {
                truncated.push(table.clone());
            }
            let family = match route {
                Route::Plain(projection) => return Ok(edit::write(tail, projection, change)?),
                Route::Family(family) => family,
            };
            family.members.iter().try_for_each(|member| {
                let write = |change: Change<'_>| edit::write_projected(tail, &member.table, change);
                if !member.is_barred || change == Change::Truncate {
                    match member.rendering.apply(change, masked_text, write) {
                        Ok(written) => return Ok(written.unwrap_or(Ok(()))?),
                        // To pass over a snapshot's rows would empty the table that it is to make good.
                        Err(fault) if matches!(change, Change::Snapshot { .. }) => {
                            return Err(fault);
                        }
                        Err(_) if allowance.is_awaited(&member.queues, table) => {}
                        Err(fault) => return Err(with_way_past(fault)),
                    }
                }
                allowance.report_missed(&member.queues, table, (&mut *journal, clock.now()))
            })
        })
    }

    fn foretell(&mut self, tx: TxKey, commit: &Commit) {
        self.pending.foretell(tx, commit);
    }

    fn commit(&mut self, tx: TxKey, commit: Commit) -> Result<(), Fault> {
        let (only_queue, reports) = (commit.only_queue.clone(), commit.table_changes.len());
        let committed =
            self.pending.commit((tx, commit), &mut *self.journal, || self.clock.now())?;
        let Some(Committed { changes, truncated }) = committed else { return Ok(()) };
        if !truncated.is_empty() {
            self.allowance.note_truncated(&truncated, only_queue.as_deref());
        }
        self.progress.transactions += u64::from(changes > 0);
        self.progress.table_changes += reports as u64;
        self.progress.changes += changes;
        Ok(())
    }

    fn rollback(&mut self, tx: TxKey) -> Result<(), Fault> {
        self.pending.rollback(tx, &mut *self.journal)
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.stale_checkpoint(checkpoint, &[])
    }

    fn stale_checkpoint(
        &mut self,
        checkpoint: &Checkpoint,
        stale: &[TableChange],
    ) -> Result<(), Fault> {
        self.pending.clear_journal(&mut *self.journal)?;
        if self.journal.stale_checkpoint(checkpoint, self.clock.now(), stale)? {
            self.progress.checkpoints += 1;
        } else {
            tracing::info!("checkpoint {checkpoint} was issued before, and is ignored");
        }
        Ok(())
    }
}
