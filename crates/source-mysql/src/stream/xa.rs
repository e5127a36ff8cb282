//! XA transactions, whose rows are logged when they are prepared, and their outcome in a later group.
//!
//! The rows wait in the sink, which forgets them when capture stops. So the position keeps where they are,
//! and each opening reads them again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tjnl_model::source::Sink;
use tjnl_model::{Fault, FaultKind};
use tjnl_mysql_binlog::Xid;
use tjnl_mysql_connect::Flavor;

use super::Flow;
use super::transaction::{Context, Transaction};
use crate::log::{Ending, Item, Log, Maps, Place, Spot, server};
use crate::position::{Prepared, PreparedRows};

const RECENT_XIDS: usize = 1024;
/// How many files are searched for a transaction that was prepared before capture began.
const MAX_SEARCHED_FILES: usize = 4;

#[derive(Default)]
pub(crate) struct Xa {
    pub(crate) prepared: BTreeMap<Xid, Transaction>,
    /// The last that committed.
    pub(crate) recent: VecDeque<Xid>,
    search: Search,
}

/// What has been found in earlier files, which are read from the newest back.
#[derive(Default)]
struct Search {
    files: usize,
    /// The transactions that have had no outcome.
    open: BTreeMap<Xid, PreparedRows>,
    /// Those whose outcome is in one of the files, and whose rows are in an earlier one.
    ended: BTreeSet<Xid>,
}

impl Flow {
    /// Keeps the transaction whose group has just ended.
    pub(super) fn prepare(
        &mut self,
        xid: Xid,
        transaction: Transaction,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        // One that still has this id has ended with no trace, which only a rollback does.
        self.roll_back_prepared(&xid, sink)?;
        let rows = transaction.concerns_us.then(|| PreparedRows::of_open_group(&self.log));
        self.position.progress.prepared.push(Prepared { xid: xid.clone(), rows });
        self.xa.prepared.insert(xid, transaction);
        Ok(())
    }

    fn roll_back_prepared(&mut self, xid: &Xid, sink: &mut dyn Sink) -> Result<(), Fault> {
        self.position.progress.prepared.retain(|prepared| prepared.xid != *xid);
        self.xa.prepared.remove(xid).map_or(Ok(()), |prepared| sink.rollback(prepared.key))
    }

    /// Takes a group that gives a transaction its outcome.
    pub(super) fn end_prepared(
        &mut self,
        xid: Xid,
        commits: bool,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        if !self.xa.prepared.contains_key(&xid) {
            self.read_unknown(&xid, sink)?;
        }
        self.xa.search.open.remove(&xid);
        if !commits {
            return self.roll_back_prepared(&xid, sink);
        }
        self.position.progress.prepared.retain(|prepared| prepared.xid != xid);
        let transaction = self.xa.prepared.remove(&xid);
        self.xa.recent.truncate(RECENT_XIDS - 1);
        self.xa.recent.push_front(xid);
        transaction.map_or(Ok(()), |transaction| self.commit(transaction, sink))
    }

    /// MariaDB logs a prepare before InnoDB has made it, so a crash can end a transaction with no trace. Its
    /// file would be needed for ever. One that is let go here and commits after all is searched for.
    pub(super) fn forget_prepared_that_crashed(
        &mut self,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        if self.xa.prepared.is_empty() || self.sql.server().flavor != Flavor::MariaDb {
            return Ok(());
        }
        let live = server::prepared(&mut self.sql)?;
        let ended: Vec<_> =
            self.xa.prepared.keys().filter(|xid| !live.contains(xid)).cloned().collect();
        self.xa.search = Search::default();
        ended.iter().try_for_each(|xid| self.roll_back_prepared(xid, sink))
    }

    /// Gives the sink the rows of the prepared transactions anew: of all, or of those that write these tables.
    pub(crate) fn read_prepared(
        &mut self,
        tables: Option<&BTreeSet<String>>,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        for prepared in self.position.progress.prepared.clone() {
            let known = self.xa.prepared.get(&prepared.xid).zip(tables);
            if known.is_none_or(|(transaction, tables)| !transaction.tables.is_disjoint(tables)) {
                self.read_rows(&prepared, sink)?;
            }
        }
        Ok(())
    }

    fn read_rows(&mut self, prepared: &Prepared, sink: &mut dyn Sink) -> Result<(), Fault> {
        let (fresh, Self { site, naming, dialect, position, xa, .. }) =
            (Transaction::new(self.new_key()), self);
        xa.prepared
            .insert(prepared.xid.clone(), fresh)
            .map_or(Ok(()), |earlier| sink.rollback(earlier.key))?;
        let transaction = xa.prepared.get_mut(&prepared.xid).expect("it was put there");
        let Some(rows) = &prepared.rows else { return Ok(()) };
        loop {
            let (mut log, maps) = (rows.open(site, naming)?, &mut Maps::default());
            loop {
                let context =
                    Context { site, naming, dialect: *dialect, ledger: &mut position.ledger, maps };
                match transaction.take(log.next()?.0, context, sink)? {
                    Some(Item::End(Ending::Prepare(xid))) if xid == prepared.xid => break,
                    Some(_) => return Err(PreparedRows::lost()),
                    None => {}
                }
            }
            if !transaction.must_be_read_again() {
                return Ok(());
            }
            transaction.start_again(sink)?;
        }
    }

    /// Reads a transaction that was prepared before capture began. If it is not found, or has had an outcome
    /// that a crash of MariaDB then undid, any table may differ from what the log says.
    fn read_unknown(&mut self, xid: &Xid, sink: &mut dyn Sink) -> Result<(), Fault> {
        let read = self.search(xid).and_then(|rows| {
            self.read_rows(&Prepared { xid: xid.clone(), rows: Some(rows) }, sink)
        });
        match read {
            Err(fault) if fault.kind() == FaultKind::Gap => self.roll_back_prepared(xid, sink)?,
            read => return read,
        }
        self.owe_all("an XA transaction has ended whose rows the log does not give");
        Ok(())
    }

    /// Looks for the rows of the transaction whose commit has just been read, from the newest file back.
    fn search(&mut self, xid: &Xid) -> Result<PreparedRows, Fault> {
        let (outcome, search) = (self.log.cursor.spot().clone(), &mut self.xa.search);
        // What the stream has read since the last search is not in it.
        if !search.open.contains_key(xid) {
            *search = Search::default();
        }
        let mut files = server::files(&mut self.sql)?;
        files.retain(|end| *end <= outcome || end.file == outcome.file);
        while !search.open.contains_key(xid) && search.files < MAX_SEARCHED_FILES {
            let Some(end) = files.pop() else { break };
            let spot = Some(Spot { file: end.file.clone(), offset: Spot::FIRST_OFFSET.into() });
            let start = Place { spot, anchor: None, last: None, ..self.log.cursor.place().clone() };
            let log = Log::open_to_end(&self.site, &self.naming, &start)?;
            search.read(log, (&end).min(&outcome))?;
            search.files += 1;
        }
        search.open.remove(xid).ok_or_else(PreparedRows::lost)
    }
}

impl Search {
    /// Reads one file up to `end`. An outcome that ends just there is the one that is being dealt with.
    fn read(&mut self, mut log: Log, end: &Spot) -> Result<(), Fault> {
        let (mut open, mut ended) = (BTreeMap::new(), BTreeSet::new());
        while log.cursor.spot() < end {
            let ending = match log.next()?.0 {
                Item::End(ending) => ending,
                item if item.ends_group() => Ending::Commit,
                _ => continue,
            };
            let is_earlier = log.cursor.spot() < end || self.files > 0;
            match ending {
                Ending::Prepare(xid) => open.extend([(xid, PreparedRows::of_open_group(&log))]),
                Ending::CommitPrepared(xid) | Ending::RollbackPrepared(xid) if is_earlier => {
                    ended.extend(open.remove(&xid).is_none().then_some(xid));
                }
                _ => {}
            }
            log.cursor.pass_group();
        }
        open.retain(|xid, _| !self.ended.contains(xid));
        open.append(&mut self.open);
        self.open = open;
        self.ended.append(&mut ended);
        Ok(())
    }
}
