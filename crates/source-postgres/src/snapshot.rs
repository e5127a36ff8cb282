//! Reads tables exactly as they were at one point of the stream.
//!
//! Creating a temporary slot gives a transaction that sees every commit before the slot's point
//! and none after. The stream is delivered up to that point, then the rows, then the rest.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use tjnl_model::scope::table_matches;
use tjnl_model::source::{Change, Commit, Sink, SnapshotProgress, TxKey};
use tjnl_model::{Fault, FaultKind, Table, Value};
use tjnl_pg_connect::{Error, Frame, Wire, identifier};

use crate::catalog::{self, Entry};
use crate::check;
use crate::layout::{Layout, Layouts};
use crate::pgoutput::Field;
use crate::position::{Lsn, Position};
use crate::publication::BRIEF_LOCKS;
use crate::row::Scratch;
use crate::site::{Site, Sql, code, fault, unexpected};

const SNAPSHOT: TxKey = TxKey(1);
const WARN_AFTER: Duration = Duration::from_secs(5);

/// The snapshot that a position owes next.
pub(crate) struct Job {
    pub(crate) oids: Vec<u32>,
    /// The new tables that it settles, among them those that turned out not to be captured.
    settles: Vec<u32>,
    is_request: bool,
    only_queue: Option<String>,
}

impl Job {
    pub(crate) fn next(position: &Position, captured: &[Entry]) -> Self {
        let is_for_new_tables = position.first_snapshot || !position.new_tables.is_empty();
        let request = position.requests.first().filter(|_| !is_for_new_tables);
        let is_wanted = |table: &&Entry| match request {
            Some(request) => {
                let matches = |p: &String| table_matches(p, Some(&table.schema), &table.name);
                request.tables.is_empty() || request.tables.iter().any(matches)
            }
            None => position.first_snapshot || position.new_tables.contains(&table.oid),
        };
        let oids: Vec<_> = captured.iter().filter(is_wanted).map(|table| table.oid).collect();
        let only_queue = request.and_then(|request| request.only_queue.clone());
        let seen_by_all = oids.iter().filter(|_| only_queue.is_none());
        let settles = position.new_tables.iter().chain(seen_by_all).copied().collect();
        Self { oids, settles, is_request: request.is_some(), only_queue }
    }

    pub(crate) fn settle(&self, position: &mut Position) {
        for oid in &self.settles {
            position.new_tables.remove(oid);
        }
        if self.is_request {
            position.requests.remove(0);
        }
    }
}

pub(crate) struct Snapshot {
    pub(crate) job: Job,
    pub(crate) progress: SnapshotProgress,
    wire: Wire,
    point: Option<Lsn>,
    is_ready: bool,
    warn_at: Option<Instant>,
    /// Each table still to be read, with its query.
    tables: VecDeque<(Layout, String)>,
    is_querying: bool,
    scratch: Scratch,
}

/// How far [`Snapshot::prepare`] has come.
pub(crate) enum Readiness {
    /// The server waits for the transactions that were open to end.
    Waiting,
    At(Lsn),
    /// A table changed its form before we could lock it.
    Spoiled,
}

/// What [`Snapshot::deliver`] came to.
#[derive(PartialEq, Eq)]
pub(crate) enum Delivery {
    More,
    Starved,
    Done,
}

impl Snapshot {
    pub(crate) fn begin(site: &Site, job: Job) -> Result<Self, Fault> {
        let mut wire = site.wire()?;
        // If we die, the server is to stop waiting and give the slot back.
        let pid =
            wire.row("SET client_connection_check_interval = '1s'; SELECT pg_backend_pid()")?;
        let slot = format!("{}_{}", site.name, pid.parse::<u32>(0)?);
        wire.rows("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")?;
        let create =
            format!("CREATE_REPLICATION_SLOT {slot} TEMPORARY LOGICAL pgoutput USE_SNAPSHOT");
        wire.send_query(&create).map_err(fault)?;
        Ok(Self {
            job,
            progress: SnapshotProgress::default(),
            wire,
            point: None,
            is_ready: false,
            warn_at: Some(Instant::now() + WARN_AFTER),
            tables: VecDeque::new(),
            is_querying: false,
            scratch: Scratch::default(),
        })
    }

    pub(crate) fn prepare(
        &mut self,
        site: &Site,
        sql: &mut dyn Sql,
        layouts: &mut Layouts,
    ) -> Result<Readiness, Fault> {
        while !self.is_ready {
            match self.wire.next_frame().map_err(fault)? {
                Some(frame @ Frame { tag: b'D', .. }) => {
                    let text = frame.fields().nth(1).flatten().unwrap_or_default();
                    self.point = String::from_utf8_lossy(text).parse().ok();
                }
                Some(Frame { tag: b'Z', .. }) => match self.lock(site, sql)? {
                    Some(tables) => self.plan(site, sql, layouts, &tables)?,
                    None => return Ok(Readiness::Spoiled),
                },
                Some(_) => {}
                None => {
                    if self.wait(Duration::ZERO)? {
                        continue;
                    }
                    if self.warn_at.take_if(|at| *at < Instant::now()).is_some() {
                        tracing::warn!(
                            "a snapshot waits, and capture with it, for the transactions that were \
                             open to end; see pg_stat_activity and pg_prepared_xacts"
                        );
                    }
                    return Ok(Readiness::Waiting);
                }
            }
        }
        self.point.map(Readiness::At).ok_or_else(|| unexpected("a slot with no starting point"))
    }

    pub(crate) fn wait(&mut self, at_most: Duration) -> Result<bool, Fault> {
        self.wire.receive(at_most).map_err(fault)
    }

    /// Delivers about `budget` bytes of rows at most, and commits after the last.
    pub(crate) fn deliver(
        &mut self,
        mut budget: usize,
        sink: &mut dyn Sink,
    ) -> Result<Delivery, Fault> {
        while let Some((layout, query)) = self.tables.front() {
            if budget == 0 {
                return Ok(Delivery::More);
            }
            if !self.is_querying {
                self.wire.send_query(query).map_err(fault)?;
                self.is_querying = true;
                sink.table(&layout.table)?;
                sink.change(SNAPSHOT, &layout.table, Change::Truncate)?;
            }
            match self.wire.next_frame().map_err(|error| reading(&layout.table, error))? {
                Some(frame @ Frame { tag: b'D', .. }) => {
                    budget = budget.saturating_sub(frame.body.len());
                    self.progress.rows += 1;
                    let fields = frame.fields().map(|field| field.map_or(Field::Null, Field::Text));
                    self.scratch.with_row(layout, fields, Value::Null, |row| {
                        sink.change(SNAPSHOT, &layout.table, Change::Snapshot { row })
                    })?;
                }
                Some(Frame { tag: b'Z', .. }) => {
                    self.tables.pop_front();
                    self.is_querying = false;
                }
                Some(_) => {}
                None => {
                    if !self.wire.receive(Duration::ZERO).map_err(fault)? {
                        return Ok(Delivery::Starved);
                    }
                }
            }
        }
        let mut commit = Commit::default();
        commit.only_queue = self.job.only_queue.clone();
        sink.commit(SNAPSHOT, commit)?;
        Ok(Delivery::Done)
    }

    /// TRUNCATE and table rewrites ignore our transaction's view, and would show it an empty table.
    /// A lock keeps them off from now on, and the catalog tells whether one came in between.
    /// Locking first would deadlock: the slot waits for a transaction that waits for the lock.
    fn lock(&mut self, site: &Site, sql: &mut dyn Sql) -> Result<Option<Vec<Entry>>, Fault> {
        let ours = |mut tables: Vec<Entry>| {
            tables.retain(|table| self.job.oids.contains(&table.oid));
            tables
        };
        let then = ours(catalog::tables(&mut self.wire, site)?);
        if then.len() != self.job.oids.len() {
            return Ok(None);
        }
        if then.iter().any(|table| !table.is_readable || table.hides_rows) {
            let role = check::server(sql, site)?.role;
            let lacks: Vec<_> = then.iter().filter_map(|t| check::unreadable(&role, t)).collect();
            check::refuse(&lacks)?;
        }
        let names = then.iter().map(Entry::rows_in_sql).collect::<Vec<_>>().join(", ");
        match self.wire.rows(&format!("{BRIEF_LOCKS}; LOCK TABLE {names} IN ACCESS SHARE MODE")) {
            // A table or a schema has gone, or we lost a deadlock.
            Err(fault) if matches!(code(&fault), Some("42P01" | "3F000" | "40P01")) => Ok(None),
            Err(fault) if code(&fault) == Some("55P03") => Err(Fault::new(
                FaultKind::Transient,
                "a snapshot cannot start while one of its tables is locked; see pg_locks",
            )),
            Err(fault) => Err(fault),
            Ok(_) => Ok((ours(catalog::tables(sql, site)?) == then).then_some(then)),
        }
    }

    fn plan(
        &mut self,
        site: &Site,
        sql: &mut dyn Sql,
        layouts: &mut Layouts,
        tables: &[Entry],
    ) -> Result<(), Fault> {
        for table in tables {
            if let Some(mut layout) = layouts.of(sql, &site.scope, &table.relation())? {
                layout.columns.retain(Option::is_some);
                let names = layout.table.columns().iter().map(|column| identifier(&column.name));
                let names = names.collect::<Vec<_>>().join(", ");
                self.tables
                    .push_back((layout, format!("SELECT {names} FROM {}", table.rows_in_sql())));
            }
        }
        let family = tables.iter().flat_map(|table| table.leaves.iter().chain([table]));
        let oids = family.map(|table| table.oid.to_string()).collect::<Vec<_>>().join(", ");
        let estimate = sql.row(&format!(
            "SELECT nullif(sum(greatest(reltuples::int8, pg_stat_get_live_tuples(oid))), 0)
             FROM pg_class WHERE oid IN ({oids}) AND relkind = 'r'"
        ))?;
        self.progress.estimated_rows = estimate.parse(0).ok();
        self.is_ready = true;
        Ok(())
    }
}

fn reading(table: &Table, error: Error) -> Fault {
    match error.code() {
        Some("22P05" | "22021") => Fault::new(
            FaultKind::Failed,
            format!("a row of {table} cannot be read: {error}; correct it, then run `tjnl run`"),
        ),
        _ => fault(error),
    }
}
