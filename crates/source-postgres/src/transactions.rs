//! Turns `pgoutput`'s messages into transactions and a position, whatever transport brought them.

use tjnl_model::source::{Commit, Sink};
use tjnl_model::time::Timestamp;
use tjnl_model::{Checkpoint, Fault};

use crate::marker::Marker;
use crate::pgoutput::{self, Message};
use crate::position::{CommitId, Lsn, Position, Request};
use crate::relations::{Relations, STREAMED};
use crate::site::{Site, Sql, unexpected};
use crate::{catalog, check, continuity, publication};

const MICROS_FROM_1970_TO_2000: i64 = 946_684_800_000_000;

/// With the limit on one request, this keeps a position under the journal's 1 MiB.
const MAX_WAITING_REQUEST_BYTES: usize = 512 << 10;

pub(crate) struct Transactions {
    /// Covers exactly what has been committed to the sink.
    pub(crate) position: Position,
    /// The position holds more than an idle advance, so the journal must have it.
    pub(crate) has_news: bool,
    pub(crate) relations: Relations,
    open: Option<Open>,
    /// The journal's last commit, which the server is to send again as proof of the same past.
    expected: Option<CommitId>,
    /// Those that came before the first snapshot, and follow it.
    held_checkpoints: Vec<Checkpoint>,
    /// The relations of the last two messages, if they described any, the latest last.
    just_described: [Option<u32>; 2],
}

struct Open {
    commit: CommitId,
    xid: u32,
    is_repeat: bool,
    has_changes: bool,
    markers: Vec<Result<Marker, String>>,
}

impl Transactions {
    pub(crate) fn new(position: Position, expected: Option<CommitId>) -> Self {
        Self {
            position,
            has_news: false,
            relations: Relations::default(),
            open: None,
            expected,
            held_checkpoints: Vec::new(),
            just_described: [None; 2],
        }
    }

    pub(crate) fn is_between(&self) -> bool {
        self.open.is_none() && self.is_verified()
    }

    pub(crate) fn is_verified(&self) -> bool {
        self.expected.is_none()
    }

    /// Where a stream must start, between two transactions.
    pub(crate) fn resumes_at(&self) -> Lsn {
        self.expected.map_or(self.position.lsn, |commit| commit.lsn)
    }

    /// Whether every transaction that committed before `lsn` has been dealt with.
    pub(crate) fn has_reached(&self, lsn: Lsn) -> bool {
        self.is_verified() && self.open.as_ref().map_or(self.position.lsn, |o| o.commit.lsn) >= lsn
    }

    /// The server has nothing more for us that committed before `lsn`.
    pub(crate) fn advance(&mut self, lsn: Lsn) -> Result<(), Fault> {
        if self.expected.is_some_and(|expected| lsn > expected.lsn) {
            return Err(continuity::restored(self.position.lsn));
        }
        if self.open.is_none() {
            self.position.lsn = self.position.lsn.max(lsn);
        }
        Ok(())
    }

    /// The first snapshot has been committed to the sink.
    pub(crate) fn release_checkpoints(&mut self, sink: &mut dyn Sink) -> Result<(), Fault> {
        self.position.first_snapshot = false;
        self.held_checkpoints.drain(..).try_for_each(|checkpoint| sink.checkpoint(&checkpoint))
    }

    pub(crate) fn take(
        &mut self,
        bytes: &[u8],
        site: &Site,
        sql: &mut dyn Sql,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        let message = pgoutput::parse(bytes).ok_or_else(|| unexpected("a malformed change"))?;
        let described = std::mem::take(&mut self.just_described);
        match message {
            Message::Begin { commit, xid } => self.begin(commit, xid)?,
            Message::Commit { end } => self.commit(end, sink)?,
            Message::Relation(relation) => {
                self.just_described = [described[1], Some(relation.oid)];
                self.relations.describe(relation, sink)?;
            }
            Message::Change { oid, is_insert, old, new } => {
                // A partition is described after its parent, under whose name its change comes.
                if let [Some(parent), Some(partition)] = described
                    && parent == oid
                {
                    self.relations.note_partition(parent, partition);
                }
                if self.admits(oid, site, sql, sink)? {
                    self.relations.change(oid, is_insert, (old, new), sink)?;
                }
            }
            Message::Truncate(tables) => {
                for oid in tables {
                    if self.admits(oid, site, sql, sink)? {
                        self.relations.truncate(oid, sink)?;
                    }
                }
            }
            Message::Logical { transactional, lsn, prefix, content } => {
                match (Marker::read(&site.name, prefix, content, transactional), &mut self.open) {
                    (Some(marker), Some(open)) => open.markers.push(marker),
                    (Some(marker), None) if lsn > self.position.lsn => {
                        self.advance(lsn)?;
                        self.obey(marker, sink)?;
                    }
                    _ => {}
                }
            }
            Message::Other => self.just_described = described,
        }
        Ok(())
    }

    fn begin(&mut self, commit: CommitId, xid: u32) -> Result<(), Fault> {
        let expected = self.expected.take_if(|expected| expected.lsn <= commit.lsn);
        if expected.is_some_and(|expected| expected != commit) {
            return Err(continuity::restored(self.position.lsn));
        }
        let is_repeat = commit.lsn < self.position.lsn;
        match self.open.replace(Open {
            commit,
            xid,
            is_repeat,
            has_changes: false,
            markers: Vec::new(),
        }) {
            Some(_) => Err(unexpected("a transaction inside another")),
            None => Ok(()),
        }
    }

    /// Whether a change to this table is to be delivered.
    fn admits(
        &mut self,
        oid: u32,
        site: &Site,
        sql: &mut dyn Sql,
        sink: &mut dyn Sink,
    ) -> Result<bool, Fault> {
        let open =
            self.open.as_mut().ok_or_else(|| unexpected("a change outside a transaction"))?;
        if open.is_repeat || self.position.first_snapshot || self.position.new_tables.contains(&oid)
        {
            return Ok(false);
        }
        if self.relations.prepare(oid, open.xid, sql, &site.scope, sink)? {
            open.has_changes = true;
            return Ok(true);
        }
        // It has left the scope, perhaps by a rename. Should it come back, it needs a snapshot.
        let marker = Ok(Marker::NewTable(oid));
        if !open.markers.contains(&marker) {
            let table = self.relations.name(oid);
            let vanished = check::vanished(&site.scope, &catalog::tables(sql, site)?);
            publication::refuse_to_leave(&table, &vanished)?;
            tracing::warn!(
                "`tables` does not match {table}, so its changes are passed over. If it comes back \
                 under a name that matches, they are until it has had a snapshot, and no \
                 checkpoint before that covers it"
            );
            open.markers.push(marker);
        }
        Ok(false)
    }

    fn commit(&mut self, end: Lsn, sink: &mut dyn Sink) -> Result<(), Fault> {
        let mut open = self.open.take().ok_or_else(|| unexpected("a commit with no beginning"))?;
        if open.is_repeat {
            return Ok(());
        }
        for table in self.relations.end_transaction(sink)? {
            tracing::warn!(
                "a transaction wrote so much to {table}, whose key is deferrable, that some of its \
                 inserts precede deletes that may name the same key; a snapshot of it follows"
            );
            let pattern = format!("\"{}.{}\"", table.schema().unwrap_or_default(), table.name());
            let request = Request { tables: vec![pattern], only_queue: None };
            open.markers.push(Ok(Marker::Snapshot(request)));
        }
        if open.has_changes {
            let mut commit = Commit::default();
            let micros = open.commit.time_micros.saturating_add(MICROS_FROM_1970_TO_2000);
            commit.time = Some(Timestamp::from_micros(micros));
            sink.commit(STREAMED, commit)?;
            self.has_news = true;
        }
        self.position.lsn = end;
        self.position.last_commit = Some(open.commit);
        open.markers.into_iter().try_for_each(|marker| self.obey(marker, sink))
    }

    fn obey(&mut self, marker: Result<Marker, String>, sink: &mut dyn Sink) -> Result<(), Fault> {
        let position = &mut self.position;
        self.has_news = true;
        match marker {
            Ok(Marker::Checkpoint(checkpoint)) => {
                position.refused = None;
                match position.first_snapshot {
                    true => self.held_checkpoints.push(checkpoint),
                    false => sink.checkpoint(&checkpoint)?,
                }
            }
            Ok(Marker::Snapshot(_)) if position.encode().len() > MAX_WAITING_REQUEST_BYTES => {
                let why = "a snapshot request was ignored, because too many wait; ask again";
                return self.obey(Err(why.to_owned()), sink);
            }
            Ok(Marker::Snapshot(request)) => position.requests.push(request),
            Ok(Marker::NewTable(oid)) => drop(position.new_tables.insert(oid)),
            Ok(Marker::Flush) => {}
            // Nobody can take a message out of the log, so stopping here would be for ever.
            Err(why) => {
                tracing::error!("{why}");
                position.refused = Some(why);
            }
        }
        Ok(())
    }
}
