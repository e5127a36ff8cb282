//! Which of the journal's changes a queue takes, and what must still be done to them.
//!
//! Capture has masked and filtered a change already, unless the queue's rules have changed since.

use std::collections::{BTreeMap, BTreeSet};

use tjnl_codec::change::{self, StoredChange};
use tjnl_codec::item;
use tjnl_mask::{Recipient, Rendering, Share};
use tjnl_model::journal::{JournalRead, Transaction};
use tjnl_model::scope::Definition;
use tjnl_model::source::Change;
use tjnl_model::{Fault, OnTableChange, Operation, Table, TableChange, TableId};

use crate::Options;
use crate::error::Error;

/// A schema and a table's name.
pub(crate) type Name = (Option<String>, String);

pub(crate) struct Intake {
    pub(crate) recipient: Recipient,
    /// The queue under the configured rules. It is another while a part-sent transaction is finished.
    configured: Recipient,
    /// The tables that a replay has wrong because the rules have changed, until their next truncate.
    pub(crate) unsettled: BTreeSet<Name>,
    /// Whether capture sends a table anew when its rules change, as it cannot from a feed.
    pub(crate) has_snapshots: bool,
    routes: BTreeMap<TableId, Route>,
    /// The tables that this transaction sends anew, and whose policy keeps that from the queue.
    withheld: BTreeSet<Name>,
    text: String,
}

enum Route {
    Nowhere,
    Straight(Name),
    Detour(Box<Detour>),
}

/// The way of changes that were captured under other rules.
struct Detour {
    table: Table,
    /// `None` if only truncates can be sent.
    rendering: Option<Box<Rendering>>,
    is_continuous: bool,
    /// Whether the queue would have had the rows, had its rules stayed as they were.
    is_owed: bool,
    /// It is known that changes may be passed over.
    is_excused: bool,
}

impl Intake {
    pub(crate) fn new(recipient: Recipient) -> Self {
        let (unsettled, routes, withheld, text) = Default::default();
        Self {
            configured: recipient.clone(),
            recipient,
            unsettled,
            has_snapshots: false,
            routes,
            withheld,
            text,
        }
    }

    /// Forgets what it has learnt under other options.
    pub(crate) fn become_of(&mut self, recipient: Recipient) {
        self.recipient = recipient;
        self.routes.clear();
    }

    pub(crate) fn begin(&mut self, options: &Options, transaction: &Transaction) {
        let table_changes = &transaction.table_changes;
        if table_changes.is_empty() && self.withheld.is_empty() {
            return;
        }
        let name = |change: &TableChange| (change.schema.clone(), change.table.clone());
        self.withheld = table_changes.iter().filter(|it| options.withholds(it)).map(name).collect();
        self.routes.clear();
        // Only a report of changed rules is addressed to one queue.
        for change in
            table_changes.iter().filter(|it| transaction.only_queue.is_some() && !it.resent)
        {
            match change.by_policy {
                true => self.unsettled.remove(&name(change)),
                false => {
                    self.expects_resend(&options.definition) && self.unsettled.insert(name(change))
                }
            };
        }
    }

    /// Adds the unsettled tables to those that are stale at a checkpoint.
    pub(crate) fn add_unsettled(&self, options: &Options, stale: &mut Vec<TableChange>) {
        let listed: BTreeSet<_> =
            stale.iter().map(|it| (it.schema.clone(), it.table.clone())).collect();
        let change = |(schema, table): &Name| {
            let what = "its masks, their key, its column list or its filter have changed";
            TableChange::new(schema.as_deref(), table, what)
        };
        stale.extend(
            options.stale(&self.unsettled.difference(&listed).map(change).collect::<Vec<_>>()),
        );
    }

    /// The change as the queue takes it, if it does. One that had to be altered is in `room`, and has only
    /// the queue's columns.
    #[inline]
    pub(crate) fn take<'a>(
        &mut self,
        change: StoredChange<'a>,
        (journal, definition): (&dyn JournalRead, &Definition),
        room: &'a mut Vec<u8>,
    ) -> Result<Option<StoredChange<'a>>, Fault> {
        let expects_resend = self.expects_resend(definition);
        let route = match self.routes.get_mut(&change.table) {
            Some(route) => route,
            None => {
                let route = self.route(journal, definition, change.table)?;
                self.routes.entry(change.table).or_insert(route)
            }
        };
        let detour = match route {
            Route::Nowhere => return Ok(None),
            Route::Straight(name) => {
                if change.operation == Operation::Truncate {
                    self.unsettled.remove(name);
                }
                return Ok(Some(change));
            }
            Route::Detour(detour) => detour,
        };
        if change.operation == Operation::Truncate {
            self.unsettled.remove(&name_of(&detour.table));
            return Ok(Some(change));
        }
        if expects_resend && !detour.is_continuous {
            self.unsettled.insert(name_of(&detour.table));
        }
        let why = match &detour.rendering {
            Some(rendering) if !rendering.alters_rows() => return Ok(Some(change)),
            Some(rendering) => {
                match rendered(change, (&detour.table, rendering), &mut self.text, room)? {
                    Ok(rendered) => return Ok(rendered),
                    Err(why) => Some(why),
                }
            }
            None => None,
        };
        if !detour.is_excused {
            detour.excuse(&self.recipient, (journal, definition), expects_resend, why)?;
        }
        Ok(None)
    }

    fn expects_resend(&self, definition: &Definition) -> bool {
        self.has_snapshots && definition.on_table_change != OnTableChange::Notify
    }

    fn route(
        &self,
        journal: &dyn JournalRead,
        definition: &Definition,
        id: TableId,
    ) -> Result<Route, Fault> {
        let table = journal.table(id).ok_or(Error::Missing("a table that it names"))?;
        let name = name_of(&table);
        if !definition.has_table(table.schema(), table.name()) || self.withheld.contains(&name) {
            return Ok(Route::Nowhere);
        }
        let (rendering, is_continuous, is_owed) = match self.recipient.share(definition, &table)? {
            Share::Nothing => return Ok(Route::Nowhere),
            Share::Rows { rendering, is_continuous: true } if !rendering.alters_rows() => {
                return Ok(Route::Straight(name));
            }
            Share::Rows { rendering, is_continuous } => {
                let counts_on_resend = !is_continuous && self.expects_resend(definition);
                if counts_on_resend && self.recipient == self.configured {
                    refuse_ahead_of_capture(&self.recipient, (journal, definition), &table)?;
                }
                (Some(rendering), is_continuous, true)
            }
            Share::Missed { is_owed } => (None, false, is_owed),
        };
        let detour = Detour { table, rendering, is_continuous, is_owed, is_excused: false };
        Ok(Route::Detour(Box::new(detour)))
    }
}

impl Detour {
    /// Fails unless the table's changes may be passed over: the queue is new, or capture has seen its
    /// present rules, and so has had the table sent anew.
    fn excuse(
        &mut self,
        recipient: &Recipient,
        (journal, definition): (&dyn JournalRead, &Definition),
        expects_resend: bool,
        why: Option<Fault>,
    ) -> Result<(), Fault> {
        let table = &self.table;
        if self.is_owed && !expects_resend {
            let why = why.as_ref().map(|why| why.why_held().map_or(why.to_string(), str::to_owned));
            return Err(Error::OtherFilter { table: table.clone(), why }.into());
        }
        if self.is_owed {
            refuse_ahead_of_capture(recipient, (journal, definition), table)?;
        }
        tracing::warn!(
            "changes to {table} that were captured under other masks or filters are passed over"
        );
        self.is_excused = true;
        Ok(())
    }
}

/// Fails unless capture has seen the queue's present rules for this table. If they were taken back before it
/// did, nothing would send the table anew.
fn refuse_ahead_of_capture(
    recipient: &Recipient,
    (journal, definition): (&dyn JournalRead, &Definition),
    table: &Table,
) -> Result<(), Fault> {
    let head = journal.tables().iter().find(|head| name_of(head) == name_of(table));
    match head.map(|head| recipient.difference(definition, head)).transpose()?.flatten() {
        Some(_) => Err(Error::AheadOfCapture(table.clone()).into()),
        None => Ok(()),
    }
}

/// The inner fault says that the filter cannot judge the change.
fn rendered<'a>(
    stored: StoredChange<'_>,
    (table, rendering): (&Table, &Rendering),
    text: &mut String,
    room: &'a mut Vec<u8>,
) -> Result<Result<Option<StoredChange<'a>>, Fault>, Fault> {
    let [old, new] =
        [stored.old, stored.new].map(|it| item::values(it).collect::<Result<Vec<_>, _>>());
    let (old, new) = (&old?[..], &new?[..]);
    let change = match stored.operation {
        Operation::Insert => Change::Insert { new },
        Operation::Update => Change::Update { old: Some(old).filter(|old| !old.is_empty()), new },
        Operation::Delete => Change::Delete { old },
        Operation::Truncate => Change::Truncate,
        Operation::Snapshot => Change::Snapshot { row: new },
    };
    if !change.fits(table) {
        return Err(Error::Missing("a value for each column of a change").into());
    }
    room.clear();
    match rendering.apply(change, text, |it| change::write(room, rendering.table(), it)) {
        Ok(Some(written)) => written?,
        Ok(None) => return Ok(Ok(None)),
        Err(why) => return Ok(Err(why)),
    }
    let (_, mut rendered) = change::parse(room)?;
    rendered.table = stored.table;
    Ok(Ok(Some(rendered)))
}

fn name_of(table: &Table) -> Name {
    (table.schema().map(str::to_owned), table.name().to_owned())
}
