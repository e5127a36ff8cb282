//! The stage: put a bounded run of messages, commit them with the position, then acknowledge.

use tjnl_codec::message::{CheckpointRecord, Tag};
use tjnl_codec::{LayoutId, write_table_changes};
use tjnl_mask::Recipient;
use tjnl_model::journal::{Entry, JournalRead, Transaction};
use tjnl_model::stage::{Stage, Step};
use tjnl_model::time::Timestamp;
use tjnl_model::{Checkpoint, Fault, Remedy};
use tjnl_queue::{Message, Producer};

use crate::editor::{Editor, RecordSlot};
use crate::error::Error;
use crate::intake::Intake;
use crate::packer::Packer;
use crate::position::{PartSent, Selection};
use crate::{Options, SenderPosition};

/// What reading an entry counts for, so that a step ends even if nothing is for this queue.
const LOOK_BYTES: usize = 256;

/// Sends a journal's transactions and checkpoints to one queue.
pub struct Distributor {
    origin: String,
    queue: String,
    options: Options,
    recipient: Recipient,
    journal: Box<dyn JournalRead>,
    producer: Box<dyn Producer>,
    editor: Editor,
    packer: Packer,
    step_bytes: usize,
    /// An entry that has been read and that the queue had no room for. Nothing is committed while
    /// it waits, since the journal's position may be past it.
    waiting: Option<Entry>,
    sending: Option<Sending>,
    record: Vec<u8>,
}

/// The transaction that is being sent.
struct Sending {
    transaction: Transaction,
    /// Records that have gone to the packer, or that an earlier run sent.
    records: u64,
    /// Records that an earlier run sent.
    sent_before: u64,
    /// `Distributor::record` holds the next record.
    record_ready: bool,
}

impl Distributor {
    /// Goes on from the position that the queue holds for this producer, or else from where `journal`
    /// is. `origin` is the capturing system's name.
    pub fn new(
        origin: &str,
        queue: &str,
        options: Options,
        mut journal: Box<dyn JournalRead>,
        producer: Box<dyn Producer>,
    ) -> Result<Self, Fault> {
        options.check()?;
        if options.fixed.is_some() {
            options.layouts(origin, journal.tables())?;
        }
        let recipient = Recipient::new(queue, &options.definition)?;
        let (mut sending, mut in_force) = (None, options.clone());
        let mut intake = Intake::new(recipient.clone());
        if let Some(position) = producer.position().map(SenderPosition::parse).transpose()? {
            journal.seek(position.journal())?;
            journal.acknowledge()?;
            intake.unsettled = position.unsettled;
            if let Some(PartSent { transaction_id, records, options, selection }) =
                position.part_sent
            {
                let transaction = match journal.next_entry()? {
                    Some(Entry::Transaction(next)) if next.id == transaction_id => next,
                    _ => return Err(rest_is_missing(origin, queue)),
                };
                options.check()?;
                // The same changes become records as before, and none shows what the masks now hide.
                let mut rules = in_force.definition.rules;
                rules.rows = selection.as_ref().map(Selection::conditions).unwrap_or_default();
                intake
                    .become_of(Recipient::with_digest(queue, selection.map_or(0, |it| it.digest)));
                (sending, in_force) = (Some(Sending::new(transaction, records)), options);
                in_force.definition.rules = rules;
            }
        }
        let (packer, mut editor) = (Packer::new(&in_force), Editor::new(origin, in_force, intake));
        if let Some(Sending { transaction, .. }) = &sending {
            editor.begin(transaction);
        }
        Ok(Self {
            origin: origin.to_owned(),
            queue: queue.to_owned(),
            options,
            recipient,
            journal,
            producer,
            packer,
            editor,
            step_bytes: 8 << 20,
            waiting: None,
            sending,
            record: Vec::new(),
        })
    }

    /// Sets about how much one step sends before it commits. The default is 8 MiB.
    #[must_use]
    pub fn step_bytes(self, step_bytes: usize) -> Self {
        Self { step_bytes: step_bytes.max(1), ..self }
    }

    /// Says that capture has a table sent anew when its masks, column list or filter change. A checkpoint
    /// before that then names the table as stale, and changes that the new filter cannot be applied to are
    /// passed over. By default they stop distribution.
    #[must_use]
    pub fn has_snapshots(mut self, has_snapshots: bool) -> Self {
        self.editor.intake.has_snapshots = has_snapshots;
        self
    }

    fn look_ahead(&mut self) -> Result<(), Fault> {
        if self.waiting.is_none() {
            self.waiting = self.journal.next_entry()?;
        }
        Ok(())
    }

    fn begin(&mut self, entry: Entry) -> Result<(), Fault> {
        match entry {
            Entry::Checkpoint(checkpoint, time) => {
                if self.options.definition.has_checkpoint(&checkpoint) {
                    self.send_checkpoint(checkpoint, time)?;
                }
            }
            Entry::Transaction(transaction) => match &transaction.only_queue {
                Some(other) if !other.eq_ignore_ascii_case(&self.queue) => {
                    while self.journal.next_chunk(&mut self.record)? {}
                }
                _ => {
                    self.editor.begin(&transaction);
                    self.packer.report(&self.options.reported(&transaction.table_changes));
                    self.sending = Some(Sending::new(transaction, 0));
                }
            },
        }
        Ok(())
    }

    /// Its stale tables are an attachment, so that it stays one short message however many they are.
    fn send_checkpoint(&mut self, checkpoint: Checkpoint, time: Timestamp) -> Result<(), Fault> {
        let (mut stale, mut list_id) = (self.options.stale(self.journal.stale_tables()), None);
        self.editor.intake.add_unsettled(&self.options, &mut stale);
        if !stale.is_empty() {
            let mut list = Vec::new();
            write_table_changes(&mut list, &stale);
            let id = *list_id.insert(LayoutId::of(&list));
            self.producer.attach(&CheckpointRecord::attachment_name(id), &list)?;
        }
        let record = CheckpointRecord::new(&self.origin, time, checkpoint);
        let message = record.to_message_with(list_id)?;
        Ok(self.producer.put(Message::new(&message).tag(Tag::Checkpoint as u8))?)
    }

    /// Sends the transaction to its end, or until the budget is spent and the packer holds nothing,
    /// so that the queue ends exactly after `sending.records`.
    fn send(&mut self, mut sending: Sending, budget: &mut usize) -> Result<(), Fault> {
        loop {
            if !sending.record_ready {
                match self.edit(&sending) {
                    Ok(true) => {}
                    Ok(false) => return self.end(&sending),
                    Err(fault) if Error::is_of_layout(&fault) => {
                        self.stop_before_next_record(sending)?;
                        return Err(fault);
                    }
                    Err(fault) => return Err(fault),
                }
            }
            for (name, content) in self.editor.plans.new_attachments.drain(..) {
                self.producer.attach(&name, &content)?;
            }
            sending.record_ready = false;
            if sending.records >= sending.sent_before {
                let put = &mut |message: Message<'_>| self.producer.put(message);
                let set = self.editor.plans.set();
                if self.packer.make_room(self.record.len(), set, put)? && *budget == 0 {
                    self.sending = Some(Sending { record_ready: true, ..sending });
                    return Ok(());
                }
                let (place, merged) = (sending.records + 1, sending.transaction.merged);
                self.packer.add(&self.record, place, merged, put)?;
                *budget = budget.saturating_sub(self.record.len());
            }
            sending.records += 1;
        }
    }

    /// Makes the next record. A transaction that began under options which cannot write it goes on under
    /// the present layout, or mending the configuration would never free the queue.
    fn edit(&mut self, sending: &Sending) -> Result<bool, Fault> {
        loop {
            let (transaction, place) = (&sending.transaction, sending.records + 1);
            let record = (place > sending.sent_before).then_some(&mut self.record);
            let edited =
                self.editor.next(&mut *self.journal, RecordSlot { transaction, place, record });
            let plans = &mut self.editor.plans;
            if !edited.as_ref().is_err_and(Error::is_of_layout)
                || plans.options.fixed == self.options.fixed
            {
                return edited;
            }
            *plans =
                plans.under(Options { fixed: self.options.fixed.clone(), ..plans.options.clone() });
        }
    }

    /// Commits what came before a record that cannot be written, so that earlier transactions and
    /// checkpoints do not wait for the operator too.
    fn stop_before_next_record(&mut self, sending: Sending) -> Result<(), Fault> {
        // A transaction that has yet to reach the queue stays free to take any new configuration.
        if !self.packer.holds_start() {
            self.packer.send(false, &mut |message| self.producer.put(message))?;
            self.sending = Some(sending);
        }
        self.commit().map(drop)
    }

    fn end(&mut self, sending: &Sending) -> Result<(), Fault> {
        let resumed = sending.sent_before > 0;
        if resumed && sending.records <= sending.sent_before {
            return Err(Error::Missing("the rest of the transaction that was being sent").into());
        }
        self.packer.send(true, &mut |message| self.producer.put(message))?;
        if resumed {
            self.packer = Packer::new(&self.options);
            self.editor.plans = self.editor.plans.under(self.options.clone());
            self.editor.intake.become_of(self.recipient.clone());
        }
        Ok(())
    }

    /// Returns whether there was anything to commit.
    fn commit(&mut self) -> Result<bool, Fault> {
        let mut position = SenderPosition::new(self.journal.position());
        let Editor { intake, plans, .. } = &self.editor;
        position.unsettled.clone_from(&intake.unsettled);
        position.part_sent =
            self.sending.as_ref().filter(|sending| sending.records > 0).map(|sending| PartSent {
                transaction_id: sending.transaction.id,
                records: sending.records,
                options: plans.options.clone(),
                selection: Selection::new(
                    intake.recipient.digest(),
                    &plans.options.definition.rules.rows,
                ),
            });
        let position = position.to_bytes();
        if self.producer.position() == Some(&position) {
            return Ok(false);
        }
        self.producer.commit(&position)?;
        self.journal.acknowledge()?;
        Ok(true)
    }
}

fn rest_is_missing(origin: &str, queue: &str) -> Fault {
    let forget = Remedy::ForgetSender { queue: queue.to_owned(), sender: origin.to_owned() };
    Fault::from(Error::Missing("the transaction that was being sent")).advise(forget, |forget| {
        format!(". If the journal was restored from a backup, {forget} marks that as a gap")
    })
}

impl Stage for Distributor {
    fn step(&mut self) -> Result<Step, Fault> {
        // All is committed here, so it is safe to look first, and an idle step asks the queue nothing.
        if self.sending.is_none() {
            self.look_ahead()?;
        }
        let is_idle = self.sending.is_none() && self.waiting.is_none();
        let mut budget = if is_idle { 0 } else { self.step_bytes };
        while budget > 0 {
            if let Some(sending) = self.sending.take() {
                self.send(sending, &mut budget)?;
            } else if self.producer.has_room()? {
                self.look_ahead()?;
                let Some(entry) = self.waiting.take() else { break };
                self.begin(entry)?;
                budget = budget.saturating_sub(LOOK_BYTES).max(self.sending.is_some().into());
            } else if self.waiting.is_none() && self.commit()? {
                return Ok(Step::Progress);
            } else {
                self.look_ahead()?;
                return Ok(if self.waiting.is_some() { Step::Blocked } else { Step::Idle });
            }
        }
        Ok(if self.commit()? { Step::Progress } else { Step::Idle })
    }
}

impl Sending {
    fn new(transaction: Transaction, sent_before: u64) -> Self {
        Self { transaction, records: 0, sent_before, record_ready: false }
    }
}
