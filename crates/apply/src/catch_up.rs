//! Bringing a copy that is behind its queue up to it, from what the queue retains.
//!
//! All that the copy lacks goes in one transaction, which ends at the queue's own position or at a
//! job's checkpoint. So a crash leaves the copy as it was, and nothing is committed before the count of records has proved that
//! the copy and the queue share one history.

use tjnl_extractor::{Deliverer, Destination, Progress, RangeReader, Receiver};
use tjnl_model::encode::Row;
use tjnl_model::{Checkpoint, Fault, FaultKind, count};

use crate::database::Database;
use crate::position::{AwaitedTable, Position};
use crate::remodel::RoomWasMade;
use crate::resends::Resends;
use crate::stop::TableStop;

/// If `fault` says that the copy is behind its queue, mends that. Otherwise it gives the fault back.
/// With a goal that the queue has passed, the copy goes only as far as that, or stays if it is not before it.
pub(crate) fn overcome(
    fault: Fault,
    database: &mut Database,
    deliverer: &mut Deliverer,
    goal: Option<&Checkpoint>,
) -> Result<(), Fault> {
    let (Some(behind), Some(open)) = (database.behind.take(), database.settings.retained.clone())
    else {
        return Err(fault);
    };
    database.abort();
    let (mut reader, lacking) = (open()?, behind.next_message..deliverer.progress().cursor);
    if lacking.start < reader.retained_from()? {
        let why = "the queue no longer retains all that the copy lacks";
        return Err(database.cannot_catch_up(&behind, &deliverer.progress(), why));
    }
    let end = match goal {
        None => lacking.end,
        Some(goal) => match reader.find_checkpoint(lacking.clone(), goal)? {
            Some(message) => message + 1,
            None => return Ok(()),
        },
    };
    let later_records = reader.read(end..lacking.end, 1, &mut Resends::default())?;
    tracing::warn!(
        "{} is {} behind queue {}, as after a restore from a backup; it catches up from what the \
         queue retains",
        database.settings.target,
        count(deliverer.progress().records - behind.seq, "record"),
        database.settings.id.queue,
    );
    while let Err(fault) =
        replay(database, &mut reader, &behind, &up_to(deliverer, &behind, end, later_records))
    {
        database.abort();
        if fault.downcast_ref::<RoomWasMade>().is_some() {
            continue;
        }
        // The changes of a table may have given way to its rows sent anew the first time too.
        let Some(TableStop { table, .. }) = fault.downcast_ref() else { return Err(fault) };
        let mut resends = Resends::default();
        reader.read(lacking.clone(), behind.seq + 1, &mut resends)?;
        resends.0.extend(Resends::find(deliverer)?.0);
        let is_awaited = database.awaited.iter().any(|awaited| awaited.table == *table);
        let Some(&seq) = resends.0.get(table).filter(|_| !is_awaited) else { return Err(fault) };
        database.awaited.push(AwaitedTable { table: table.clone(), seq });
    }
    Ok(())
}

/// The queue's progress as it was before message `end`, after which it has delivered `later_records`.
fn up_to<'a>(
    deliverer: &'a Deliverer,
    behind: &Position,
    end: u64,
    later_records: u64,
) -> Progress<'a> {
    let mut progress = deliverer.progress();
    if end < progress.cursor {
        // The queue does not say which batch that was. Any number below its own shows the copy as behind.
        progress.batches = behind.batch + 1;
        progress.records = progress.records.saturating_sub(later_records);
        progress.cursor = end;
    }
    progress
}

fn replay(
    database: &mut Database,
    reader: &mut RangeReader,
    behind: &Position,
    progress: &Progress<'_>,
) -> Result<(), Fault> {
    let mut earlier = *progress;
    earlier.batches = behind.batch;
    earlier.records = behind.seq;
    earlier.cursor = behind.next_message;
    database.begin(&earlier)?;
    let mut watch = Watch { database, last: Event::TransactionEnd, has_failed: false };
    let read = reader.batch(&earlier, progress.cursor, &mut watch);
    let Watch { last, has_failed, .. } = watch;
    let mut batch = match read {
        Err(fault) if !has_failed && fault.kind() != FaultKind::Transient => {
            let why = format!("what the copy lacks cannot be read again: {}", fault.cause());
            return Err(database.cannot_catch_up(behind, progress, &why));
        }
        batch => batch?,
    };
    if last == Event::Row || behind.seq + batch.summary.records != progress.records {
        let why = "what the queue retains does not lead from the copy's position to the queue's";
        return Err(database.cannot_catch_up(behind, progress, why));
    }
    batch.summary.batch = progress.batches;
    if last != Event::Checkpoint {
        // A batch's checkpoint is one that it ends at.
        batch.summary.checkpoint = None;
        batch.summary.stale_tables.clear();
    }
    let intent = database.prepare(&batch)?;
    database.commit(&intent)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Event {
    Row,
    TransactionEnd,
    Checkpoint,
}

/// Passes all on, and notes what came last and whether a fault was the target's.
struct Watch<'a> {
    database: &'a mut Database,
    last: Event,
    has_failed: bool,
}

impl Watch<'_> {
    fn pass(
        &mut self,
        event: Event,
        on: impl FnOnce(&mut Database) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.last = event;
        on(self.database).inspect_err(|_| self.has_failed = true)
    }
}

impl Receiver for Watch<'_> {
    fn row(&mut self, row: &Row<'_>) -> Result<(), Fault> {
        self.pass(Event::Row, |database| database.row(row))
    }

    fn end_transaction(&mut self) -> Result<(), Fault> {
        // A transaction without records leaves a copy at its checkpoint.
        let event = if self.last == Event::Row { Event::TransactionEnd } else { self.last };
        self.pass(event, Database::end_transaction)
    }

    fn checkpoint(&mut self, origin: &str, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.pass(Event::Checkpoint, |database| database.checkpoint(origin, checkpoint))
    }
}
