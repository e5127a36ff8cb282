//! Reads groups from the log, and enters what each has done in the position.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use tjnl_model::admin::Severity;
use tjnl_model::source::{Commit, Sink, TxKey};
use tjnl_model::{Fault, FaultKind};
use tjnl_mysql_connect::Connection;
use tjnl_mysql_rows::Dialect;

use super::definitions::Surveys;
use super::rows::Route;
use super::transaction::{Context, Transaction};
use super::xa::Xa;
use crate::ledger::{Debt, Ledger};
use crate::log::{Ending, Item, Log, Maps, Naming, Spot, Stop, continuity, gap, server};
use crate::objects::{self, Registration};
use crate::position::Position;
use crate::site::{Site, dialect};
use crate::{catalog, check};

/// A batch ends with the first group after this much of the log, or inside one at twice this.
const BATCH_BYTES: usize = 2 << 20;
/// How long a batch waits for events that are known to be on their way. Each batch costs a sync.
const LINGER: Duration = Duration::from_millis(20);
const DOUBT_EVERY: Duration = Duration::from_secs(5);

/// The stream's connections and all that it knows.
pub(crate) struct Flow {
    pub(crate) site: Site,
    pub(crate) naming: Naming,
    pub(crate) sql: Connection,
    pub(crate) log: Log,
    /// Its place is that of the last position that was given. The log's cursor has the present one.
    pub(crate) position: Position,
    pub(crate) xa: Xa,
    pub(super) end_at_opening: Spot,
    /// While a group with DDL is open: the ledger as it was before, which belongs to the cursor's place.
    pub(super) frozen: Option<Ledger>,
    pub(super) surveys: Surveys,
    /// Whether the server does so now.
    pub(super) logs_cascades: bool,
    pub(super) maps: Maps<Route>,
    pub(super) open: Transaction,
    pub(super) dialect: Dialect,
    last_key: u64,
    /// When the log was last asked about, and where the cursor stood if there was more to read.
    doubted: (Instant, Option<Spot>),
}

impl Flow {
    pub(super) fn open(site: Site, position: &[u8]) -> Result<(Self, Registration), Fault> {
        let mut position = Position::decode(position)?;
        let (naming, mut sql) = (position.naming(&site), site.connect()?);
        let findings = check::server(&mut sql, &site)?;
        let last_server = position.progress.place.server.clone();
        let registration = continuity::rejoin(&mut sql, &site, &mut position)?;
        let progress = &mut position.progress;
        if progress.place.server != last_server {
            tracing::warn!(
                "another server answers, and has all that capture has read, so capture goes on \
                 there. Only a comparison can prove that the two servers held the same rows"
            );
        }
        if let Some(lack) = findings.iter().find(|finding| finding.severity == Severity::Lack) {
            return Err(Fault::hold(format_args!(
                "{}; {}",
                lack.message,
                lack.remedy.as_deref().unwrap_or_default()
            )));
        }
        let all_read_before = server::end(&mut sql)?;
        if progress.place.spot.is_none() {
            // The server passes over what we have in silence, so only a new group shows where it has got to.
            objects::touch(&mut sql, &site)?;
        }
        let (surveys, end_at_opening) = Surveys::of_all(&mut sql, &site, &naming)?;
        let mut log = Log::open(&site, &naming, &progress.place)?;
        log.cursor.settles_at = Some(all_read_before);
        let logs_cascades = catalog::logs_cascades(&mut sql)?;
        progress.logs_cascades &= logs_cascades;
        let flow = Self {
            logs_cascades,
            dialect: dialect(sql.server()),
            xa: Xa::default(),
            frozen: None,
            maps: Maps::default(),
            open: Transaction::new(TxKey(0)),
            last_key: 0,
            doubted: (Instant::now(), None),
            site,
            naming,
            sql,
            log,
            position,
            end_at_opening,
            surveys,
        };
        Ok((flow, registration))
    }

    /// Announces the tables, and gives the sink the rows of the transactions that are prepared.
    pub(super) fn begin(&mut self, sink: &mut dyn Sink) -> Result<(), Fault> {
        self.announce_all(sink)?;
        self.read_prepared(None, sink)
    }

    /// Reads until the batch is full, a checkpoint has come, it has reached `stop`, or nothing more has come.
    /// Says whether it is the last. What lies before `awaited` is known to be on its way.
    pub(super) fn follow(
        &mut self,
        awaited: Option<&Spot>,
        stop: Option<&Spot>,
        sink: &mut dyn Sink,
    ) -> Result<bool, Fault> {
        let (mut bytes, waiting) = (0, self.position.progress.waiting.len());
        loop {
            let cursor = &self.log.cursor;
            let is_between = cursor.is_between_groups();
            if bytes >= 2 * BATCH_BYTES
                || stop.is_some_and(|spot| cursor.has_reached(spot))
                || is_between
                    && (bytes >= BATCH_BYTES || self.position.progress.waiting.len() > waiting)
            {
                return Ok(false);
            }
            if !self.log.wait(Duration::ZERO)? {
                let is_on_its_way =
                    !is_between || awaited.is_some_and(|spot| !self.log.cursor.has_reached(spot));
                if !is_on_its_way || !self.log.wait(LINGER)? {
                    return Ok(true);
                }
            }
            bytes += self.take_event(sink)?;
        }
    }

    /// A key that no open transaction has.
    pub(crate) fn new_key(&mut self) -> TxKey {
        self.last_key += 1;
        TxKey(self.last_key)
    }

    /// Has the changes to these tables flow, now that a snapshot has sent them.
    pub(crate) fn admit(
        &mut self,
        tables: &BTreeSet<String>,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        self.maps.forget();
        self.read_prepared(Some(tables), sink)
    }

    /// Fails if the server has written what it does not send. A reader that waits outlasts a reset of the log.
    pub(super) fn doubt_silence(&mut self) -> Result<(), Fault> {
        if self.doubted.0.elapsed() < DOUBT_EVERY {
            return Ok(());
        }
        let (end, spot) = (server::end(&mut self.sql)?, self.log.cursor.spot());
        if end < *spot
            || self.doubted.1.as_ref() == Some(spot) && self.log.cursor.place().spot.is_some()
        {
            let text =
                format!("the server's binary log ends at {end}, and it sends nothing after {spot}");
            return Err(Fault::new(FaultKind::Transient, text));
        }
        self.doubted = (
            Instant::now(),
            (end > *spot && self.log.cursor.is_between_groups()).then(|| spot.clone()),
        );
        Ok(())
    }

    fn take_event(&mut self, sink: &mut dyn Sink) -> Result<usize, Fault> {
        let Self { site, naming, dialect, position, maps, log, open, .. } = self;
        let (item, length) = match log.next() {
            Err(Stop::Refused(error)) => return Err(self.explain_refusal(error)),
            next => next?,
        };
        let context =
            Context { site, naming, dialect: *dialect, ledger: &mut position.ledger, maps };
        match open.take(item, context, sink)? {
            Some(Item::End(ending)) => self.end_group(ending, sink)?,
            Some(Item::Definition { statement, may_be_of_temporary, is_whole_group }) => {
                if !is_whole_group && self.frozen.is_none() {
                    self.frozen = Some(self.position.ledger.clone());
                }
                let named = self.define(&statement, may_be_of_temporary, sink)?;
                if is_whole_group {
                    self.end_group(Ending::Commit, sink)?;
                    self.heed_policy(Some(&named), sink)?;
                }
            }
            Some(Item::Unlogged(cause)) => return Err(gap(cause)),
            Some(Item::NextFile) => {
                continuity::confirm(&mut self.sql, &self.site, self.log.cursor.place())?
            }
            Some(Item::Crash) => {
                continuity::confirm(&mut self.sql, &self.site, self.log.cursor.place())?;
                self.end_group(Ending::Rollback, sink)?;
                self.forget_prepared_that_crashed(sink)?;
                if !server::is_durable(&mut self.sql)? {
                    self.owe_all("the server crashed, and does not sync both its log and its tables at each commit");
                }
            }
            _ => {}
        }
        Ok(length)
    }

    /// A refusal that comes again at the same spot is of a file that is torn or missing.
    fn explain_refusal(&mut self, error: tjnl_mysql_connect::Error) -> Fault {
        let (place, spot) = (self.log.cursor.place(), self.log.cursor.spot());
        match continuity::check_way_on(&mut self.sql, (&self.site, &self.naming), place, spot) {
            Ok(()) => Stop::Refused(error).into(),
            Err(fault) => fault,
        }
    }

    /// Has every table sent anew, since any may have changed unseen.
    pub(super) fn owe_all(&mut self, reason: &str) {
        let ledger = &mut self.position.ledger;
        for name in ledger.names().filter(|name| self.site.takes(name)).cloned().collect::<Vec<_>>()
        {
            ledger.owe(&name, Debt::missed(reason));
        }
    }

    fn end_group(&mut self, ending: Ending, sink: &mut dyn Sink) -> Result<(), Fault> {
        if self.open.must_be_read_again() && ending != Ending::Rollback {
            self.log.go_back(&self.site, &self.naming)?;
            return self.open.start_again(sink);
        }
        let next = Transaction::new(self.new_key());
        let ended = std::mem::replace(&mut self.open, next);
        match ending {
            Ending::Commit => self.commit(ended, sink)?,
            Ending::Rollback => sink.rollback(ended.key)?,
            Ending::Prepare(xid) => self.prepare(xid, ended, sink)?,
            Ending::CommitPrepared(xid) => self.end_prepared(xid, true, sink)?,
            Ending::RollbackPrepared(xid) => self.end_prepared(xid, false, sink)?,
        }
        self.log.cursor.pass_group();
        self.position.progress.held = None;
        self.frozen.take().map_or(Ok(()), |_| self.heed_policy(None, sink))
    }

    pub(super) fn commit(
        &mut self,
        transaction: Transaction,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        let Transaction { key, effects, reports, tables, is_in_doubt, .. } = transaction;
        if effects.has_changes || !reports.is_empty() {
            let mut commit = Commit::default();
            (commit.time, commit.table_changes) = (self.log.cursor.commit_time(), reports);
            sink.commit(key, commit)?;
            self.position.progress.deliveries += 1;
        }
        let ledger = &mut self.position.ledger;
        for child in
            effects.reached.iter().filter(|child| ledger.has_table(child)).collect::<Vec<_>>()
        {
            ledger.owe(child, Debt::of_cascade());
        }
        for name in tables.iter().filter(|_| is_in_doubt) {
            ledger.owe(
                name,
                Debt::missed("the log does not tell which savepoint a transaction went back to"),
            );
        }
        for name in tables.iter().filter(|_| self.log.cursor.lacks_xid()) {
            ledger.owe(name, Debt::for_all("it was written under another engine than InnoDB"));
        }
        effects.heard.into_iter().for_each(|heard| self.hear(heard));
        Ok(())
    }
}
