//! A database as a destination: a batch and the position after it are one transaction.

use serde::{Deserialize, Serialize};
use tjnl_extractor::{Batch, Destination, Fate, Intent, Progress, Receiver};
use tjnl_model::encode::Row;
use tjnl_model::time::Timestamp;
use tjnl_model::{Checkpoint, Fault, FaultKind, Operation, Remedy, some_of};

use crate::bookkeeping::{CATALOG_TABLE, POSITION_TABLE, home_schema};
use crate::cascades;
use crate::catalog::{Records, TableRecord};
use crate::position::{AwaitedTable, Position};
use crate::resends::Resends;
use crate::schema::Schema;
use crate::settings::Settings;
use crate::target::{Access, Session, TableName};
use crate::transaction::Transaction;

/// Writes batches of whole transactions to a target. It connects when it is first used.
pub struct Database {
    pub(crate) settings: Settings,
    connection: Option<Connection>,
    /// Tables to pass over from the next batch on, beside those that the position names.
    pub(crate) awaited: Vec<AwaitedTable>,
    /// Whether a target that is out of step is about to be started afresh.
    pub(crate) is_restarting: bool,
    /// The copy's position, if the last check failed because the queue has gone on from there.
    pub(crate) behind: Option<Position>,
}

/// Dropping it undoes whatever it has not committed.
struct Connection {
    session: Box<dyn Session>,
    is_source: bool,
    /// The schema of the applier's own tables.
    home: Option<String>,
    /// The copy's tables as of the batch with this number. Only a batch changes them.
    records: Option<(u64, Records)>,
    batch: Option<OpenBatch>,
}

struct OpenBatch {
    position: Position,
    is_first: bool,
    rows: Transaction,
    last_time: Option<Timestamp>,
}

/// What tells whether an intent was committed.
#[derive(Serialize, Deserialize)]
struct Details {
    queue_id: String,
    next_message: u64,
}

impl Database {
    /// Its [kind](Destination::kind).
    pub const KIND: &str = "database";

    /// The copy that these settings describe.
    pub fn new(settings: Settings) -> Self {
        Self { settings, connection: None, awaited: Vec::new(), is_restarting: false, behind: None }
    }

    /// The copy's position, if it has one. Fails if the target may not or cannot be written.
    pub fn position(&mut self) -> Result<Option<Position>, Fault> {
        let (connection, position) = self.begin_transaction()?;
        connection.session.commit()?;
        Ok(position)
    }

    /// Fails unless the copy holds just what the queue has delivered.
    pub(crate) fn check(&mut self, progress: &Progress<'_>) -> Result<Option<Position>, Fault> {
        let position = self.position()?;
        self.check_in_step(position.as_ref(), progress)?;
        Ok(position)
    }

    /// Has the copy go on from the queue's progress, whatever it holds. Each of its tables must be sent
    /// anew further on, unless it is empty or gone.
    pub(crate) fn restart(
        &mut self,
        progress: &Progress<'_>,
        resends: Resends,
    ) -> Result<(), Fault> {
        let id = self.settings.id.clone();
        let (Connection { session, home, records, .. }, stored) = self.begin_transaction()?;
        *records = None;
        let mut left_out = Vec::new();
        for record in TableRecord::read_all(&mut **session, home.as_deref())? {
            let is_resent = resends.0.contains_key(&record.source);
            if record.is_written_by(&id) && !is_resent && record.has_rows(&mut **session)? {
                left_out.push(record.table.name);
            }
        }
        if !left_out.is_empty() {
            let text = format!(
                "the copy cannot start afresh, since the queue does not hold these tables anew: {}. \
                 Have their source send them; if it no longer has them, empty or drop them in the target",
                some_of(&left_out, left_out.len() as u64)
            );
            return Err(Fault::new(FaultKind::Failed, text));
        }
        let mut position = Position::at(progress);
        position.awaited =
            resends.0.into_iter().map(|(table, seq)| AwaitedTable { table, seq }).collect();
        position.stale_tables = position.awaited.iter().map(|it| it.table.qualified()).collect();
        position.write(&mut **session, home.as_deref(), &id, stored.is_none())?;
        session.commit()
    }

    /// Starts a transaction that keeps other appliers out, and reads the position.
    fn begin_transaction(&mut self) -> Result<(&mut Connection, Option<Position>), Fault> {
        let settings = &self.settings;
        let mut connection = match self.connection.take() {
            Some(connection) if connection.batch.is_none() => connection,
            unfinished => {
                drop(unfinished);
                Connection::open(settings)?
            }
        };
        let chosen = settings.id.schema.as_deref();
        connection.session.begin(chosen)?;
        if connection.home.is_none() {
            connection.home = home_schema(&mut *connection.session, chosen)?;
        }
        let Connection { session, home, is_source, .. } = &mut connection;
        let schema = Schema {
            session: &mut **session,
            settings,
            home: home.as_deref(),
            is_source: *is_source,
        };
        for name in [POSITION_TABLE, CATALOG_TABLE] {
            schema.refuse_feedback(&TableName { schema: home.clone(), name: name.to_owned() })?;
        }
        let position = Position::read(&mut **session, home.as_deref(), &settings.id)?;
        Ok((self.connection.insert(connection), position))
    }

    fn check_in_step(
        &mut self,
        stored: Option<&Position>,
        progress: &Progress<'_>,
    ) -> Result<(), Fault> {
        self.behind = stored.filter(|stored| stored.is_behind(progress)).cloned();
        let Progress { queue, batches, records, .. } = *progress;
        let problem = match stored {
            None if batches == 0 => return Ok(()),
            None => format!(
                "it has had nothing of queue {queue}, which has delivered up to seq {records}. \
                 Either it is another database or schema than before, or the queue was delivered \
                 elsewhere until now"
            ),
            Some(stored) if stored.queue_id != progress.queue_id.to_string() => format!(
                "it follows another queue named {queue}: an earlier one, or that of another system \
                 with the same name"
            ),
            Some(stored) if (stored.batch, stored.seq) == (batches, records) => {
                if stored.next_message == progress.cursor {
                    return Ok(());
                }
                format!(
                    "queue {queue} has gone on past a gap after seq {records}, and the copy lacks the \
                     changes that were lost there"
                )
            }
            Some(stored) => distance(stored, progress),
        };
        Err(self.out_of_step(&problem))
    }

    pub(crate) fn cannot_catch_up(
        &self,
        stored: &Position,
        progress: &Progress<'_>,
        why: &str,
    ) -> Fault {
        self.out_of_step(&format!(
            "{}. It cannot catch up, since {why}",
            distance(stored, progress)
        ))
    }

    fn out_of_step(&self, problem: &str) -> Fault {
        let text = format!("nothing was written to {}, because {problem}", self.settings.target);
        let restart = Remedy::RestartCopy { queue: self.settings.id.queue.clone() };
        Fault::new(FaultKind::Failed, text).advise(restart, |restart| {
            format!(". If it is the right target, {restart} fills it anew")
        })
    }

    fn open_batch(&mut self) -> Result<(Schema<'_>, &mut Records, &mut OpenBatch), Fault> {
        let Some(Connection {
            session,
            is_source,
            home,
            records: Some((_, records)),
            batch: Some(batch),
        }) = &mut self.connection
        else {
            return Err(Fault::new(
                FaultKind::Failed,
                "a target was used before a batch was begun",
            ));
        };
        let (settings, home) = (&self.settings, home.as_deref());
        Ok((
            Schema { session: &mut **session, settings, home, is_source: *is_source },
            records,
            batch,
        ))
    }
}

impl Connection {
    fn open(settings: &Settings) -> Result<Self, Fault> {
        let mut session = settings.target.connect(Access::Write)?;
        let is_source =
            settings.capture.as_ref().map_or(Ok(false), |it| session.is_source_of(it))?;
        Ok(Self { session, is_source, home: None, records: None, batch: None })
    }
}

impl Receiver for Database {
    fn row(&mut self, row: &Row<'_>) -> Result<(), Fault> {
        let (mut schema, records, batch) = self.open_batch()?;
        batch.last_time = Some(row.time);
        let awaited = &mut batch.position.awaited;
        if let Some(at) = awaited.iter().position(|it| it.table.is_of(row)) {
            if row.operation != Operation::Truncate || row.seq < awaited[at].seq {
                return Ok(());
            }
            awaited.remove(at);
        }
        batch.rows.take(&mut schema, records, row)
    }

    fn end_transaction(&mut self) -> Result<(), Fault> {
        let (schema, _, batch) = self.open_batch()?;
        batch.rows.end_source_transaction(schema.session)
    }

    fn checkpoint(&mut self, origin: &str, checkpoint: &Checkpoint) -> Result<(), Fault> {
        let position = &mut self.open_batch()?.2.position;
        position.checkpoint = Some(checkpoint.clone());
        position.checkpoint_system = Some(origin.to_owned());
        Ok(())
    }
}

impl Destination for Database {
    fn kind(&self) -> &str {
        Self::KIND
    }

    fn begin(&mut self, progress: &Progress<'_>) -> Result<(), Fault> {
        let (id, awaited) = (self.settings.id.clone(), self.awaited.clone());
        let (connection, stored) = self.begin_transaction()?;
        if connection.records.as_ref().is_none_or(|(batch, _)| *batch != progress.batches) {
            let all = TableRecord::read_all(&mut *connection.session, connection.home.as_deref())?;
            let ours = all.into_iter().filter(|record| record.is_written_by(&id));
            let records = ours.map(|record| (record.source.clone(), record)).collect();
            connection.records = Some((progress.batches, records));
        }
        let mut position = stored.clone().unwrap_or_else(|| Position::at(progress));
        position.awaited.retain(|old| awaited.iter().all(|new| new.table != old.table));
        position.awaited.extend(awaited);
        let (is_first, rows) = (stored.is_none(), Transaction::default());
        connection.batch = Some(OpenBatch { position, is_first, rows, last_time: None });
        self.check_in_step(stored.as_ref(), progress)
    }

    fn prepare(&mut self, batch: &Batch) -> Result<Intent, Fault> {
        refuse_unsuitable(batch, &self.settings.id.queue)?;
        let Batch { summary, messages, .. } = batch;
        let (Schema { session, settings, home, .. }, records, batch) = self.open_batch()?;
        batch.rows.flush(session)?;
        cascades::check(session, records, batch.rows.tables_from_mysql(), &batch.position.awaited)?;
        let position = &mut batch.position;
        position.batch = summary.batch;
        position.next_message = messages.end;
        position.seq = summary.first_seq + summary.records - 1;
        let stays_at_checkpoint = position.is_at_checkpoint && summary.records == 0;
        position.is_at_checkpoint = summary.checkpoint.is_some() || stays_at_checkpoint;
        if summary.checkpoint.is_some() || !stays_at_checkpoint {
            position.stale_tables.clone_from(&summary.stale_tables);
            position.stale_tables.extend(position.awaited.iter().map(|it| it.table.qualified()));
            position.stale_tables.sort();
            position.stale_tables.dedup();
        }
        position.source_time = batch.last_time.or(position.source_time);
        position.applied_time = Some(settings.clock.now());
        position.write(session, home, &settings.id, batch.is_first)?;
        session.prepare_commit()?;

        let details = Details { queue_id: position.queue_id.clone(), next_message: messages.end };
        let mut summary = summary.clone();
        summary.path = settings.target.to_string().into();
        Intent::new(Self::KIND, summary, &details)
    }

    fn abort(&mut self) {
        self.connection = None;
    }

    fn commit(&mut self, intent: &Intent) -> Result<(), Fault> {
        self.open_batch()?.0.session.commit()?;
        self.awaited.clear();
        if let Some(Connection { batch, records: Some((as_of, _)), .. }) = &mut self.connection {
            *batch = None;
            *as_of = intent.summary.batch;
        }
        Ok(())
    }

    /// A batch that a deferred constraint has refused may pass together with what follows it.
    fn needs_same_batch_again(&self) -> bool {
        false
    }

    fn fate(&mut self, intent: &Intent) -> Result<Fate, Fault> {
        let (details, batch) = (intent.details::<Details>()?, intent.summary.batch);
        let stored = self.position()?;
        let is_ours = stored.as_ref().is_none_or(|stored| stored.queue_id == details.queue_id);
        match stored.map_or((0, 0), |stored| (stored.batch, stored.next_message)) {
            found if is_ours && found == (batch, details.next_message) => Ok(Fate::Delivered),
            // It was restored meanwhile, and will catch up.
            (last @ 1.., _) if is_ours && last < batch => Ok(Fate::NotDelivered),
            (last, _) if is_ours && last + 1 == batch || self.is_restarting => Ok(Fate::NotDelivered),
            _ => Err(self.out_of_step(&format!(
                "batch {batch} was interrupted on its way to {:?}, and this database stands neither \
                 just before nor just after that batch",
                intent.summary.path
            ))),
        }
    }
}

fn distance(Position { batch, seq, .. }: &Position, progress: &Progress<'_>) -> String {
    let Progress { queue, batches, records, .. } = *progress;
    let cause = match *batch < batches {
        true => "It was restored from a backup, or the queue was delivered elsewhere meanwhile",
        false => {
            "The queue was restored from a backup, or a duplicate of the queue has written to \
             this database"
        }
    };
    format!(
        "it stands at batch {batch} and seq {seq}, and queue {queue} at batch {batches} and seq \
         {records}. {cause}"
    )
}

fn refuse_unsuitable(batch: &Batch, queue: &str) -> Result<(), Fault> {
    let problem = match batch.summary.continues {
        true => "an interrupted batch that ends inside a transaction; extract that as a file",
        false if batch.has_fixed_records() => {
            "records in the fixed layout, which does not keep every value as it is; apply a queue that \
             has the variable layout"
        }
        false => return Ok(()),
    };
    Err(Fault::new(FaultKind::Failed, format!("queue {queue} has {problem}")))
}
