//! Reads tables exactly as they were at one point of the stream.
//!
//! Creating a temporary slot gives a transaction that sees every commit before the slot's point
//! and none after. The stream is delivered up to that point, then the rows, then the rest.
//!
//! TRUNCATE and table rewrites ignore that transaction's view, and would show it an empty table. A lock
//! keeps them off, and the catalog tells whether one came before the lock. Such a table is left for the
//! next snapshot. Locking first would deadlock: the slot waits for a transaction that waits for the lock.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use tjnl_model::source::{Change, Sink, SnapshotProgress};
use tjnl_model::{Fault, FaultKind, Remedy, Table, Value};
use tjnl_pg_connect::{Error, Frame, Wire, identifier};

use crate::catalog::{Catalog, CatalogTable, Description};
use crate::catalog_watch::CatalogWatch;
use crate::copy_text;
use crate::form::{self, Form};
use crate::install::MAX_LOCKS;
use crate::installation::{Installation, Sql, fault, is_refusal, stop_when_we_die, unexpected};
use crate::layout::{Layout, Layouts};
use crate::lsn::Lsn;
use crate::pgoutput::{Field, Tuple};
use crate::publication::names;
use crate::row::Scratch;
use crate::snapshot_job::{SNAPSHOT, Sent};
use crate::sql::oid_array;

/// After so many rows of a table, many more are likely.
const MANY_ROWS: u64 = 1000;

pub(crate) struct Snapshot {
    pub(crate) progress: SnapshotProgress,
    pub(crate) sent: Sent,
    /// Of the server's process.
    pub(crate) pid: u32,
    wire: Wire,
    point: Option<Lsn>,
    has_slot: bool,
    /// What is still to be read. The first `locked` of them are locked, and as they were at the point.
    parts: VecDeque<Part>,
    locked: usize,
    /// So many of the first parts are to be locked a table at a time, as one of them is busy.
    to_lock_singly: usize,
    /// The rows of the first part so far, once it has been asked for.
    rows: Option<u64>,
    scratch: Scratch,
}

/// A table, or one of its partitions.
struct Part {
    table: u32,
    layout: Layout,
    /// What is read, and then whatever else must be unchanged.
    entries: Vec<CatalogTable>,
}

/// What [`Snapshot::deliver`] came to.
#[derive(PartialEq, Eq)]
pub(crate) enum Delivery {
    More,
    Starved,
    Done,
    /// A table changed after some of its partitions were delivered.
    Spoiled,
}

impl Snapshot {
    pub(crate) fn begin(installation: &Installation) -> Result<Self, Fault> {
        let mut wire = installation.wire()?;
        stop_when_we_die(&mut wire)?;
        let pid = wire.row("SELECT pg_backend_pid()")?.parse(0)?;
        wire.rows("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")?;
        let create = format!(
            "CREATE_REPLICATION_SLOT {}_{pid} TEMPORARY LOGICAL pgoutput USE_SNAPSHOT",
            installation.name
        );
        wire.send_query(&create).map_err(fault)?;
        Ok(Self {
            progress: SnapshotProgress::default(),
            sent: Sent::new(),
            pid,
            wire,
            point: None,
            has_slot: false,
            parts: VecDeque::new(),
            locked: 0,
            to_lock_singly: 0,
            rows: None,
            scratch: Scratch::default(),
        })
    }

    /// `None` while the server waits for the transactions that were open to end.
    pub(crate) fn point(&mut self) -> Result<Option<Lsn>, Fault> {
        while !self.has_slot {
            match self.wire.next_frame().map_err(fault)? {
                Some(frame @ Frame { tag: b'D', .. }) => {
                    let text = frame.fields().nth(1).flatten().unwrap_or_default();
                    self.point = String::from_utf8_lossy(text).parse().ok();
                }
                Some(frame) => self.has_slot = frame.tag == b'Z',
                None => {
                    if !self.has_more("the slot of a snapshot")? {
                        return Ok(None);
                    }
                }
            }
        }
        self.point.map(Some).ok_or_else(|| unexpected("a slot with no starting point"))
    }

    /// The catalog at the point.
    pub(crate) fn catalog(&mut self, installation: &Installation) -> Result<Catalog, Fault> {
        Catalog::read(&mut self.wire, installation)
    }

    pub(crate) fn plan<'a>(
        &mut self,
        tables: impl Iterator<Item = (&'a CatalogTable, &'a Form)>,
        watch: &mut CatalogWatch,
        layouts: &mut Layouts,
    ) -> Result<(), Fault> {
        let mut leaves = Vec::new();
        for (table, form) in tables {
            let layout = layouts.of(watch, &table.relation(), &form::hidden(&form.columns))?;
            let Some(mut layout) = layout else { continue };
            layout.columns.retain(Option::is_some);
            let part = |entries| Part { table: table.oid, layout: layout.clone(), entries };
            // Reading through the parent locks every partition and index at once.
            if table.has_readable_leaves() {
                self.parts.extend(table.leaves().map(|leaf| part(vec![leaf.clone()])));
            } else {
                self.parts.push_back(part(table.family().cloned().collect()));
            }
            leaves.extend(table.leaves().map(|leaf| leaf.oid));
        }
        let estimate = watch.sql.row(&format!(
            "SELECT nullif(sum(greatest(reltuples::int8, pg_stat_get_live_tuples(oid))), 0)
             FROM pg_class WHERE oid = ANY ({})",
            oid_array(leaves)
        ))?;
        self.progress.estimated_rows = estimate.parse(0).ok();
        self.wire.rows("SAVEPOINT locks").map(drop)
    }

    pub(crate) fn wait(&mut self, at_most: Duration) -> Result<bool, Fault> {
        match self.rows {
            Some(MANY_ROWS..) => self.wire.receive_in_bulk(at_most).map_err(fault),
            _ => self.wire.receive(at_most).map_err(fault),
        }
    }

    /// Delivers about `budget` bytes of rows at most, and does not commit.
    pub(crate) fn deliver(
        &mut self,
        mut budget: usize,
        watch: &mut CatalogWatch,
        sink: &mut dyn Sink,
    ) -> Result<Delivery, Fault> {
        while let Some(part) = self.parts.front() {
            if budget == 0 {
                return Ok(Delivery::More);
            }
            if self.locked == 0 {
                return self.lock_next(watch);
            }
            let (layout, table) = (&part.layout, &part.layout.table);
            if self.rows.is_none() {
                // The rollback frees the locks on its indexes.
                let query = format!(
                    "SAVEPOINT part; {}; ROLLBACK TO part; RELEASE part",
                    query_for_rows(table, &part.entries)
                );
                self.wire.send_query(&query).map_err(fault)?;
                self.rows = Some(0);
                if let std::collections::btree_map::Entry::Vacant(first) =
                    self.sent.entry(part.table)
                {
                    first.insert(BTreeSet::new());
                    sink.table(table)?;
                    sink.change(SNAPSHOT, table, Change::Truncate)?;
                }
            }
            match self.wire.next_frame().map_err(|error| reading(table, error))? {
                Some(frame @ Frame { tag: b'D' | b'd', .. }) => {
                    budget = budget.saturating_sub(frame.body.len());
                    self.progress.rows += 1;
                    self.rows = self.rows.map(|rows| rows + 1);
                    let send =
                        |row: &[Value<'_>]| sink.change(SNAPSHOT, table, Change::Snapshot { row });
                    if frame.tag == b'd' {
                        let tuple = copy_text::tuple(frame.body, layout.columns.len());
                        self.scratch.with_row(layout, Tuple(&tuple), Value::Null, send)?;
                    } else {
                        let fields =
                            frame.fields().map(|field| field.map_or(Field::Null, Field::Text));
                        self.scratch.with_row(layout, fields, Value::Null, send)?;
                    }
                }
                Some(Frame { tag: b'Z', .. }) => {
                    if self.rows.take() == Some(0) {
                        let leaves = part.entries.iter().filter(|entry| !entry.is_partitioned());
                        self.sent
                            .entry(part.table)
                            .or_default()
                            .extend(leaves.map(|leaf| leaf.oid));
                    }
                    self.parts.pop_front();
                    self.locked -= 1;
                }
                Some(_) => {}
                None => {
                    if !self.has_more("the rows of a snapshot")? {
                        return Ok(Delivery::Starved);
                    }
                }
            }
        }
        Ok(Delivery::Done)
    }

    fn has_more(&mut self, awaited: &str) -> Result<bool, Fault> {
        let has_more = self.wait(Duration::ZERO)?;
        if !has_more {
            self.wire.check_alive(awaited).map_err(fault)?;
        }
        Ok(has_more)
    }

    /// Frees the locks, locks the next parts, and leaves out the tables that are not as they were.
    fn lock_next(&mut self, watch: &mut CatalogWatch) -> Result<Delivery, Fault> {
        let (count, is_single) = self.next_group();
        let entries: Vec<_> = self.parts.range(..count).flat_map(|part| &part.entries).collect();
        // To wait for one table while holding another could make the application lose a deadlock.
        let wait = if is_single { "" } else { "NOWAIT" };
        let is_locked = match self.wire.rows(&format!(
            "ROLLBACK TO locks; SET LOCAL lock_timeout = '500ms';
             LOCK {} IN ACCESS SHARE MODE {wait}",
            names(&entries)
        )) {
            Err(fault) if is_refusal(&fault) => false,
            locked => locked.map(|_| true)?,
        };
        if !is_locked && !is_single {
            self.to_lock_singly = count;
            return Ok(Delivery::More);
        }
        self.to_lock_singly = self.to_lock_singly.saturating_sub(count);
        let filter = format!("c.oid = ANY ({})", oid_array(entries.iter().map(|entry| entry.oid)));
        let now = Description::read(&mut watch.sql, &watch.installation, &filter)?.into_entries();
        let now: HashMap<_, _> = now.iter().map(|entry| (entry.oid, entry)).collect();
        let is_sound =
            |then: &CatalogTable| now.get(&then.oid).is_some_and(|now| reads_alike(then, now));
        let spoiled =
            self.parts.range(..count).filter(|p| !is_locked || !p.entries.iter().all(is_sound));
        let spoiled: BTreeSet<_> = spoiled.map(|part| part.table).collect();
        if spoiled.iter().any(|table| self.sent.contains_key(table)) {
            return Ok(Delivery::Spoiled);
        }
        self.locked = self.parts.range(..count).filter(|p| !spoiled.contains(&p.table)).count();
        self.parts.retain(|part| !spoiled.contains(&part.table));
        Ok(Delivery::More)
    }

    /// How many parts to lock at once, and whether they are all of one table. A table is divided only
    /// if it alone has too many.
    fn next_group(&self) -> (usize, bool) {
        let is_first = |part: &&Part| part.table == self.parts[0].table;
        let of_first = self.parts.iter().take(MAX_LOCKS).take_while(is_first).count();
        let mut count = self.parts.len().min(MAX_LOCKS);
        while self.parts.get(count).is_some_and(|next| next.table == self.parts[count - 1].table)
            && count > of_first
        {
            count -= 1;
        }
        match self.to_lock_singly > 0 || count == of_first {
            true => (of_first, true),
            false => (count, false),
        }
    }
}

/// The statement that reads the first of `entries`, which are a leaf or a whole family.
pub(crate) fn query_for_rows(table: &Table, entries: &[CatalogTable]) -> String {
    let columns = table.columns().iter().map(|column| identifier(&column.name));
    let (columns, from) = (columns.collect::<Vec<_>>().join(", "), entries[0].quoted());
    // COPY plans nothing, and so runs no function of an index.
    if entries[0].has_owners_code {
        let list = if columns.is_empty() { columns } else { format!("({columns})") };
        return format!("COPY {from} {list} TO STDOUT");
    }
    if !entries[0].is_partitioned() {
        return format!("SELECT {columns} FROM ONLY {from}");
    }
    // A partition can be attached while its table is locked.
    let members = oid_array(entries.iter().map(|entry| entry.oid));
    format!("SELECT {columns} FROM {from} WHERE tableoid = ANY ({members})")
}

/// Whether a query gives the rows that the relation had then.
pub(crate) fn reads_alike(then: &CatalogTable, now: &CatalogTable) -> bool {
    (&then.schema, &then.name, then.file) == (&now.schema, &now.name, now.file)
        && (then.attached_by, &then.types) == (now.attached_by, &now.types)
        && now.columns.starts_with(&then.columns)
        && (then.is_readable, then.hides_rows) == (now.is_readable, now.hides_rows)
        && then.has_owners_code == now.has_owners_code
}

pub(crate) fn reading(table: &Table, error: Error) -> Fault {
    match error.code() {
        Some("22P05" | "22021") => Fault::new(
            FaultKind::Failed,
            format!("a row of {table} cannot be read: {error}; correct it"),
        )
        .advise(Remedy::Run, |run| format!(", then run {run}")),
        // A schema can be renamed, and a right revoked, while its table is locked.
        Some("42P01" | "3F000" | "42501") => Fault::new(FaultKind::Transient, error),
        _ => fault(error),
    }
}
