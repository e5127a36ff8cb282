//! A changed key, mask, column list or filter is a table change, whatever the source.
//!
//! The journal's current form of each table says what each queue's rules were. Before capture starts, they
//! are laid beside the configuration. The snapshot is asked for first and the new rules are stored last,
//! so a crash can repeat a snapshot and never lose one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tjnl_assembler::{Exceptions, QueueTable};
use tjnl_journal::{Journal, JournalWriter};
use tjnl_mask::{Difference, Recipient};
use tjnl_model::admin::{Admin, SnapshotRequest};
use tjnl_model::journal::JournalWrite;
use tjnl_model::scope::Definition;
use tjnl_model::source::Commit;
use tjnl_model::{Fault, FaultKind, OnTableChange, Remedy, Table, TableChange};

use crate::announcement::present_tables;
use crate::config::Distribution;
use crate::outcome::SNAPSHOT_FOLLOWS;
use crate::rule_notes::RuleNotes;
use crate::system::{System, started};

/// A source takes a request of limited length.
const REQUEST_BYTES: usize = 32 << 10;

/// Stands for a definition that no queue names, whose changes are journaled all the same.
const NO_QUEUE: &str = "";

/// A table for which one queue's rules are not those that capture last had.
struct RuleChange<'a> {
    name: QueueTable,
    head: Table,
    difference: Difference,
    definition: &'a Definition,
    policy: OnTableChange,
    /// The table as the database has it now, if it does.
    now: Option<Table>,
    is_resent: bool,
}

impl System {
    /// Acts on each change of rules, and gives what capture must know of them. A feed has no `admin`.
    pub(crate) fn follow_rules(
        &self,
        journal: &Journal,
        writer: &mut JournalWriter,
        mut admin: Option<&mut dyn Admin>,
    ) -> Result<Exceptions, Fault> {
        let (mut changes, notes) = (self.rule_changes(journal)?, self.rule_notes()?);
        let has_new_masks = admin.is_some() && self.has_masks_new_to(journal)?;
        let is_quiet = changes.is_empty() && notes.barred.is_empty() && notes.missed.is_empty();
        let mut present = Vec::new();
        if let Some(admin) = admin.as_mut().filter(|_| has_new_masks || !is_quiet) {
            present = present_tables(&mut **admin, writer)?;
            if has_new_masks {
                self.add_masked_renames(journal, &present, &mut changes)?;
            }
        }
        if !changes.is_empty() {
            if let Some(admin) = &mut admin {
                present.iter().try_for_each(|table| self.check_rules_fit(table))?;
                decide(&mut changes, &present, &self.rule_notes()?)?;
                let resent = changes.iter().filter(|change| change.is_resent);
                request_snapshots(&mut **admin, &resent.map(|it| it.name.clone()).collect())?;
                self.edit_rule_notes(|notes| changes.iter().for_each(|it| it.enter_in(notes)))?;
            } else if !self.rule_notes()?.is_accepted {
                changes.iter().try_for_each(RuleChange::refuse_in_feed)?;
            }
            self.journal_rule_changes(writer, &changes)?;
        }
        // No snapshot will come of a table that is gone, or that its queue no longer takes.
        let names: BTreeSet<_> = present.iter().map(|it| (it.schema(), it.name())).collect();
        let may_come = |(queue, schema, table): &QueueTable| {
            let takes_it = |it: &Distribution| {
                it.queue.as_str().eq_ignore_ascii_case(queue)
                    && it.options.definition.has_table(schema.as_deref(), table)
            };
            names.contains(&(schema.as_deref(), table))
                && self.config.distributions.iter().any(takes_it)
        };
        self.edit_rule_notes(|notes| {
            notes.is_accepted = false;
            notes.missed.retain(|it| notes.awaited.contains(it) && may_come(it));
        })?;
        let mut exceptions = self.rule_notes()?.into_exceptions();
        exceptions.present = present.iter().map(Table::id).collect();
        Ok(exceptions)
    }

    /// Whether capture has yet to act on a change of rules.
    pub(crate) fn has_rule_changes(&self, journal: &Journal) -> Result<bool, Fault> {
        Ok(!self.rule_changes(journal)?.is_empty())
    }

    /// The tables of a snapshot that rules bear on, each with a queue that gets it.
    pub(crate) fn awaited_of(
        &self,
        journal: &Journal,
        admin: &mut dyn Admin,
        request: &SnapshotRequest,
    ) -> Result<BTreeSet<QueueTable>, Fault> {
        let mut tables = journal.tables()?;
        if self.scope.has_rules() {
            // The journal does not know a table at whose first change capture was held.
            let view = admin.view(started(journal.status()?.source_position.as_deref())?);
            tables.extend(view.iter().flat_map(|view| view.tables()));
        }
        tables.retain(|table| request.has_table(table.schema(), table.name()));
        let mut awaited = BTreeSet::new();
        for Distribution { queue, options } in &self.config.distributions {
            let (queue, definition) = (queue.as_str(), &options.definition);
            let is_its = |table: &&Table| {
                request.only_queue.as_ref().is_none_or(|only| only.eq_ignore_ascii_case(queue))
                    && definition.has_table(table.schema(), table.name())
                    && !(definition.rules.is_empty() && table.tag().is_empty())
            };
            awaited.extend(tables.iter().filter(is_its).map(|table| queue_table(queue, table)));
        }
        Ok(awaited)
    }

    fn rule_changes(&self, journal: &Journal) -> Result<Vec<RuleChange<'_>>, Fault> {
        let (heads, mut changes) = (journal.tables()?, Vec::new());
        if !self.scope.has_rules() && heads.iter().all(|head| head.tag().is_empty()) {
            return Ok(changes);
        }
        let distributions = self.config.distributions.iter();
        let mut readers: Vec<_> =
            distributions.map(|it| (it.queue.as_str(), &it.options.definition)).collect();
        for definition in &self.config.definitions {
            if readers.iter().all(|(_, other)| *other != definition) {
                readers.push((NO_QUEUE, definition));
            }
        }
        for (queue, definition) in readers {
            let recipient = Recipient::new(queue, definition)?;
            for head in heads.iter().filter(|it| definition.has_table(it.schema(), it.name())) {
                let (difference, policy) = match queue {
                    NO_QUEUE => {
                        (recipient.difference_from_all(definition, head)?, OnTableChange::Notify)
                    }
                    _ => (recipient.difference(definition, head)?, definition.on_table_change),
                };
                changes.extend(difference.map(|difference| RuleChange {
                    name: queue_table(queue, head),
                    head: head.clone(),
                    difference,
                    definition,
                    policy,
                    now: None,
                    is_resent: false,
                }));
            }
        }
        Ok(changes)
    }

    /// Whether some queue has masks, and rules that no table of the journal was made for.
    fn has_masks_new_to(&self, journal: &Journal) -> Result<bool, Fault> {
        for Distribution { queue, options } in &self.config.distributions {
            if !options.definition.rules.masks.is_empty() {
                let recipient = Recipient::new(queue.as_str(), &options.definition)?;
                if !journal.tables()?.iter().any(|head| recipient.is_known_to(head)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// A first mask may name a column as it is called now, while its rows wait under an earlier name.
    fn add_masked_renames<'a>(
        &'a self,
        journal: &Journal,
        present: &[Table],
        changes: &mut Vec<RuleChange<'a>>,
    ) -> Result<(), Fault> {
        let present: HashMap<_, _> =
            present.iter().map(|it| ((it.schema(), it.name()), it)).collect();
        let known: BTreeSet<_> = changes.iter().map(|change| change.name.clone()).collect();
        for head in journal.tables()? {
            let Some(now) = present.get(&(head.schema(), head.name())) else { continue };
            for Distribution { queue, options } in &self.config.distributions {
                let (name, definition) = (queue_table(queue.as_str(), &head), &options.definition);
                if definition.has_table(head.schema(), head.name())
                    && !known.contains(&name)
                    && !maybe_masked_now(definition, &head, now).is_empty()
                {
                    changes.push(RuleChange {
                        name,
                        head: head.clone(),
                        difference: Difference::default(),
                        definition,
                        policy: definition.on_table_change,
                        now: None,
                        is_resent: false,
                    });
                }
            }
        }
        Ok(())
    }

    /// Tells each queue, and then stores the rules as they are now.
    fn journal_rule_changes(
        &self,
        writer: &mut JournalWriter,
        changes: &[RuleChange<'_>],
    ) -> Result<(), Fault> {
        let position = writer.source_position().unwrap_or_default().to_vec();
        for (queue, changes) in by_queue(changes.iter().filter(|it| it.name.0 != NO_QUEUE)) {
            let mut commit = Commit::default();
            (commit.time, commit.only_queue) =
                (Some(self.host.clock.now()), Some(queue.to_owned()));
            commit.table_changes = changes.iter().map(|change| change.report()).collect();
            commit.table_changes.iter().for_each(|it| tracing::info!("for queue {queue}, {it}"));
            writer.begin(&commit)?;
            writer.chunk(&[], true)?;
        }
        writer.commit(&position)?;
        let audience = self.audience()?;
        for RuleChange { head, now, .. } in changes {
            let table = now.clone().unwrap_or_else(|| head.with_tag(Vec::new()));
            match self.make_current(writer, &audience, &table) {
                // The rules need not fit a form that the table no longer has.
                Err(fault) if now.is_none() && fault.kind() == FaultKind::Config => {}
                outcome => outcome?,
            }
        }
        writer.commit(&position)
    }
}

impl RuleChange<'_> {
    /// Only the program behind a feed can send a table anew, so the operator must know of the need.
    fn refuse_in_feed(&self) -> Result<(), Fault> {
        if self.policy == OnTableChange::Notify || self.difference.is_new_queue {
            return Ok(());
        }
        let why = format!(
            "the masks, their key, the column list or the filter of {} have changed for queue {}, and \
             a feed cannot be sent anew",
            self.head, self.name.0
        );
        Err(Fault::hold(why).advise(Remedy::AcceptTableChanges, |accept| {
            format!(". Run {accept}, and then feed the table as a truncate and its rows")
        }))
    }

    fn report(&self) -> TableChange {
        let cause = match self.difference.is_new_queue {
            true => "the queue is new to its masks, column list or filter",
            false => "its masks, their key, its column list or its filter have changed",
        };
        let outcome = if self.is_resent { SNAPSHOT_FOLLOWS } else { "it is not sent anew" };
        let what = format!("{cause}, and {outcome}");
        let mut change = TableChange::new(self.head.schema(), self.head.name(), what);
        change.by_policy = !self.is_resent;
        change.changes_missed = self.difference.misses_changes;
        change
    }

    /// A rule may have been moved to a new name while the source still holds rows under the old.
    fn enter_in(&self, notes: &mut RuleNotes) {
        notes.awaited.extend(self.is_resent.then(|| self.name.clone()));
        notes.owed.extend(self.is_resent.then(|| self.name.clone()));
        let is_gone = |name: &&String| {
            self.now.as_ref().is_none_or(|now| now.columns().iter().all(|it| it.name != **name))
        };
        let now = self.now.as_ref().filter(|_| self.is_resent);
        let renamed =
            now.map(|now| maybe_masked_now(self.definition, &self.head, now)).unwrap_or_default();
        let columns =
            self.difference.unmasked.iter().chain(renamed).filter(is_gone).cloned().map(Some);
        let whole = (self.difference.is_unfiltered && self.now.is_none()).then_some(None);
        notes.barred.extend(columns.chain(whole).map(|column| (self.name.clone(), column)));
    }
}

/// The columns of `head` that have no mask and are gone, if the table has a masked one under a new name.
fn maybe_masked_now<'a>(definition: &Definition, head: &'a Table, now: &Table) -> Vec<&'a String> {
    let is_masked =
        |name: &str| definition.rules.mask_of((head.schema(), head.name(), name)).is_some();
    let lacks = |table: &Table, name: &str| table.columns().iter().all(|it| it.name != name);
    if !now.columns().iter().any(|it| lacks(head, &it.name) && is_masked(&it.name)) {
        return Vec::new();
    }
    head.columns().iter().map(|it| &it.name).filter(|it| lacks(now, it) && !is_masked(it)).collect()
}

/// Settles which tables are sent anew. Fails with a hold if that is for the operator to say.
fn decide(
    changes: &mut [RuleChange<'_>],
    present: &[Table],
    notes: &RuleNotes,
) -> Result<(), Fault> {
    let present: HashMap<_, _> = present.iter().map(|it| ((it.schema(), it.name()), it)).collect();
    for change in changes {
        let now = present.get(&(change.head.schema(), change.head.name())).copied().cloned();
        change.is_resent = match change.policy {
            _ if now.is_none() => false,
            OnTableChange::Notify => false,
            OnTableChange::Stop
                if !change.difference.is_new_queue && !notes.awaited.contains(&change.name) =>
            {
                if !notes.is_accepted {
                    return Err(Fault::hold_for_table_change(format_args!(
                        "on_table_change is \"stop\", and the masks, their key, the column list or the \
                         filter of {} have changed for queue {}",
                        change.head, change.name.0
                    )));
                }
                false
            }
            _ => true,
        };
        change.now = now;
    }
    Ok(())
}

/// Asks for a snapshot of each table, for its queue alone.
pub(crate) fn request_snapshots(
    admin: &mut dyn Admin,
    tables: &BTreeSet<QueueTable>,
) -> Result<(), Fault> {
    let mut tables = tables.iter().peekable();
    while let Some((queue, ..)) = tables.peek().copied() {
        let (mut request, mut bytes) = (SnapshotRequest::default(), 0);
        request.only_queue = Some(queue.clone());
        while let Some((_, schema, table)) =
            tables.next_if(|it| it.0 == *queue && bytes < REQUEST_BYTES)
        {
            let name = TableChange::new(schema.as_deref(), table, "").qualified_name();
            bytes += name.len() + 5;
            request.tables.push(format!("\"{name}\""));
        }
        admin.snapshot(&request).map_err(|fault| {
            fault.context(format!(
                "the masks, column lists or filters of queue {queue} have changed, which needs a \
                 snapshot"
            ))
        })?;
    }
    Ok(())
}

fn by_queue<'a>(
    changes: impl Iterator<Item = &'a RuleChange<'a>>,
) -> BTreeMap<&'a str, Vec<&'a RuleChange<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    changes.for_each(|change| groups.entry(change.name.0.as_str()).or_default().push(change));
    groups
}

fn queue_table(queue: &str, table: &Table) -> QueueTable {
    (queue.to_ascii_uppercase(), table.schema().map(str::to_owned), table.name().to_owned())
}
