//! The tables as a comparison reads them: in one read-only transaction, with no slot.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tjnl_model::view::{Barrier, View, Visit};
use tjnl_model::{Fault, FaultKind, Table, TableChange, Value};
use tjnl_pg_connect::{Frame, Wire};

use crate::catalog::{Catalog, CatalogTable, Description};
use crate::form::{self, Form};
use crate::installation::{Installation, Sql, fault, is_refusal, stop_when_we_die};
use crate::layout::{Layout, Layouts};
use crate::lsn::Lsn;
use crate::pgoutput::{Field, Tuple};
use crate::position::PostgresPosition;
use crate::publication::names;
use crate::review::{Review, Timing};
use crate::row::Scratch;
use crate::snapshot::{query_for_rows, reading, reads_alike};
use crate::sql::oid_array;
use crate::xid::Visibility;
use crate::{check, copy_text, discrepancies};

/// A commit is in the log, and so may be in the journal, a moment before other sessions see it.
const VISIBLE_WITHIN: Duration = Duration::from_millis(500);
/// Or until a synchronous standby has confirmed it.
const CONFIRMED_WITHIN: Duration = Duration::from_secs(30);

pub(crate) struct PostgresView {
    installation: Installation,
    /// Holds the transaction.
    frozen: Wire,
    /// Sees the catalog as it is now.
    current: Wire,
    tables: Vec<(Table, CatalogTable)>,
    table_changes: Vec<TableChange>,
    role: String,
}

/// A message of ours that says nothing.
pub(crate) struct PostgresBarrier(pub(crate) Lsn);

impl PostgresView {
    pub(crate) fn open(
        installation: &Installation,
        position: &PostgresPosition,
    ) -> Result<Self, Fault> {
        let (mut frozen, mut current, scope) =
            (installation.client()?, installation.client()?, &installation.scope);
        stop_when_we_die(&mut frozen)?;
        await_journaled_commits(&mut current, position)?;
        frozen.rows("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")?;
        let (catalog, ledger) = (Catalog::read(&mut frozen, installation)?, &position.ledger);
        crate::likeness::refuse_in_catalog(&mut frozen, scope, ledger, &catalog)?;
        let (mut tables, mut layouts) = (Vec::new(), Layouts::default());
        for entry in catalog.tables.iter().filter(|table| check::is_candidate(scope, table)) {
            let exclusions = match ledger.get(entry.oid) {
                Some(account) => account.form.exclusions_under(scope, &catalog),
                None => {
                    ledger.departed(entry.oid).map(|d| d.exclusions_in(entry)).unwrap_or_default()
                }
            };
            let form = Form::of(entry, scope, exclusions);
            form.check_exclusions(scope)?;
            let hidden = form::hidden(&form.columns);
            let layout = layouts.in_scope(&mut frozen, scope, &entry.relation(), &hidden)?;
            tables.extend(layout.map(|layout| (layout.table, entry.clone())));
        }
        let review = Review::new(&mut current, scope, position, &catalog, Timing::Loose)?;
        let found = review.changes(ledger, scope).into_iter().map(|(_, change)| change);
        let owed = discrepancies::owed(ledger).map(|(change, _)| change);
        let table_changes = discrepancies::once_each(owed.chain(found));
        let role =
            frozen.row("SAVEPOINT unlocked; SELECT quote_ident(current_user)")?.text(0).to_owned();
        Ok(Self {
            installation: installation.clone(),
            frozen,
            current,
            tables,
            table_changes,
            role,
        })
    }

    fn entry(&self, table: &Table) -> Option<&CatalogTable> {
        let is_it = |own: &Table| (own.schema(), own.name()) == (table.schema(), table.name());
        self.tables.iter().find(|(own, _)| is_it(own)).map(|(_, entry)| entry)
    }

    /// Reads the first of `part`. TRUNCATE and rewrites ignore the transaction's view, and would show it
    /// an empty table: a lock keeps them off, and the catalog tells whether one came before the lock.
    fn read_part(
        &mut self,
        part: &[&CatalogTable],
        layout: &Layout,
        visit: &mut Visit<'_>,
    ) -> Result<(), Fault> {
        let lock =
            format!("SET LOCAL lock_timeout = '5s'; LOCK {} IN ACCESS SHARE MODE", names(part));
        let is_locked = match self.frozen.rows(&lock) {
            Err(fault) if is_refusal(&fault) => false,
            locked => locked.map(|_| true)?,
        };
        let filter = format!("c.oid = ANY ({})", oid_array(part.iter().map(|entry| entry.oid)));
        let now = Description::read(&mut self.current, &self.installation, &filter)?.into_entries();
        let now: HashMap<_, _> = now.iter().map(|entry| (entry.oid, entry)).collect();
        let is_sound =
            |then: &&CatalogTable| now.get(&then.oid).is_some_and(|now| reads_alike(then, now));
        if !is_locked || !part.iter().all(is_sound) {
            let message = format!(
                "{} was locked, truncated or altered while the source's tables were being read",
                layout.table
            );
            return Err(Fault::new(FaultKind::Transient, message));
        }
        let entries: Vec<_> = part.iter().copied().cloned().collect();
        let query = format!("{}; ROLLBACK TO unlocked", query_for_rows(&layout.table, &entries));
        self.frozen.send_query(&query).map_err(fault)?;
        let mut scratch = Scratch::default();
        loop {
            match self.frozen.await_frame().map_err(|error| reading(&layout.table, error))? {
                frame @ Frame { tag: b'D', .. } => {
                    let fields = frame.fields().map(|field| field.map_or(Field::Null, Field::Text));
                    scratch.with_row(layout, fields, Value::Null, &mut *visit)?;
                }
                Frame { tag: b'd', body, .. } => {
                    let tuple = copy_text::tuple(body, layout.columns.len());
                    scratch.with_row(layout, Tuple(&tuple), Value::Null, &mut *visit)?;
                }
                Frame { tag: b'Z', .. } => return Ok(()),
                _ => {}
            }
        }
    }
}

impl View for PostgresView {
    fn tables(&self) -> Vec<Table> {
        self.tables.iter().map(|(table, _)| table.clone()).collect()
    }

    fn table_changes(&self) -> Vec<TableChange> {
        self.table_changes.clone()
    }

    fn is_frozen(&self) -> bool {
        true
    }

    fn estimated_rows(&mut self, table: &Table) -> Option<u64> {
        let query = format!(
            "SELECT sum(greatest(reltuples::int8, pg_stat_get_live_tuples(oid)))
             FROM pg_class WHERE oid = ANY ({})",
            oid_array(self.entry(table)?.leaves().map(|leaf| leaf.oid))
        );
        self.current.row(&query).ok()?.parse(0).ok()
    }

    fn read(&mut self, table: &Table, visit: &mut Visit<'_>) -> Result<(), Fault> {
        let unknown = || Fault::new(FaultKind::Failed, format!("{table} is not captured"));
        let entry = self.entry(table).ok_or_else(unknown)?.clone();
        if let Some(lack) = check::unreadable(&self.role, &entry) {
            return Err(Fault::new(FaultKind::Failed, check::describe(&lack)));
        }
        let layout = Layout::of_all_columns(table.clone());
        // Reading through the parent locks every partition and index at once.
        if entry.has_readable_leaves() {
            entry.leaves().try_for_each(|leaf| self.read_part(&[leaf], &layout, visit))
        } else {
            self.read_part(&entry.family().collect::<Vec<_>>(), &layout, visit)
        }
    }
}

impl Barrier for PostgresBarrier {
    fn is_pending(&mut self, position: &[u8]) -> Result<bool, Fault> {
        Ok(!PostgresPosition::decode_without_ledger(position)?.has_read(self.0))
    }
}

/// Waits until a new transaction sees all that the journal holds. The position names only the last
/// commit, so the writers that are at work are given a moment to end, and longer if they await a standby.
fn await_journaled_commits(sql: &mut Wire, position: &PostgresPosition) -> Result<(), Fault> {
    let writers =
        "FROM pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL
                   AND state IS DISTINCT FROM 'idle in transaction'";
    let at_first = sql.row(&format!("SELECT string_agg(backend_xid::text, ',') {writers}"))?;
    let query = format!(
        "SELECT pg_current_snapshot(), count(*) > 0, bool_or(wait_event = 'SyncRep') {writers}
         AND backend_xid = ANY ('{{{}}}'::xid[])",
        at_first.text(0)
    );
    let start = Instant::now();
    loop {
        let row = sql.row(&query)?;
        let now: Visibility = row.parse(0)?;
        let is_unseen = row.flag(2) || position.last_xid.is_some_and(|xid| !now.sees(xid));
        if !is_unseen && (!row.flag(1) || start.elapsed() > VISIBLE_WITHIN) {
            return Ok(());
        }
        if start.elapsed() > CONFIRMED_WITHIN {
            let message = "a transaction has been waiting to end for 30 s since it committed; see \
                           whether a synchronous standby is down";
            return Err(Fault::new(FaultKind::Failed, message));
        }
        std::thread::sleep(start.elapsed().min(Duration::from_millis(50)));
    }
}
