//! XA transactions, whose rows are logged when they are prepared, and their outcome in a later group.
//!
//! The rows wait in the sink, which forgets them when capture stops. So the position keeps where they are,
//! and each opening reads them again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tjnl_model::source::Sink;
use tjnl_model::{Fault, FaultKind};
use tjnl_mysql_binlog::Xid;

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
    /// What the search of earlier files has found, and the files that it has been through.
    found: BTreeMap<Xid, PreparedRows>,
    searched: Vec<String>,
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

    pub(super) fn roll_back_prepared(
        &mut self,
        xid: &Xid,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        self.position.progress.prepared.retain(|prepared| prepared.xid != *xid);
        self.xa.prepared.remove(xid).map_or(Ok(()), |prepared| sink.rollback(prepared.key))
    }

    pub(super) fn commit_prepared(&mut self, xid: Xid, sink: &mut dyn Sink) -> Result<(), Fault> {
        if !self.xa.prepared.contains_key(&xid) {
            self.read_from_before_capture(&xid, sink)?;
        }
        self.position.progress.prepared.retain(|prepared| prepared.xid != xid);
        let transaction = self.xa.prepared.remove(&xid);
        self.xa.recent.truncate(RECENT_XIDS - 1);
        self.xa.recent.push_front(xid);
        transaction.map_or(Ok(()), |transaction| self.commit(transaction, sink))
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

    /// Without its rows, it could have changed any table.
    fn read_from_before_capture(&mut self, xid: &Xid, sink: &mut dyn Sink) -> Result<(), Fault> {
        let read = self.search(xid).and_then(|rows| {
            self.read_rows(&Prepared { xid: xid.clone(), rows: Some(rows) }, sink)
        });
        match read {
            Err(fault) if fault.kind() == FaultKind::Gap => self.roll_back_prepared(xid, sink)?,
            read => return read,
        }
        self.owe_all("an XA transaction that was prepared before capture began has committed");
        Ok(())
    }

    /// Looks for the rows of the transaction whose commit has just been read, from the newest file back.
    fn search(&mut self, xid: &Xid) -> Result<PreparedRows, Fault> {
        let commit = self.log.cursor.spot().clone();
        let mut files = server::files(&mut self.sql)?;
        files.retain(|end| {
            (*end <= commit || end.file == commit.file) && !self.xa.searched.contains(&end.file)
        });
        while !self.xa.found.contains_key(xid) && self.xa.searched.len() < MAX_SEARCHED_FILES {
            let Some(end) = files.pop() else { break };
            let spot = Some(Spot { file: end.file.clone(), offset: Spot::FIRST_OFFSET.into() });
            let start = Place { spot, anchor: None, last: None, ..self.log.cursor.place().clone() };
            let mut open = prepared_before(
                Log::open_to_end(&self.site, &self.naming, &start)?,
                (&end).min(&commit),
            )?;
            open.append(&mut self.xa.found);
            self.xa.found = open;
            self.xa.searched.push(end.file);
        }
        self.xa.found.remove(xid).ok_or_else(PreparedRows::lost)
    }
}

/// The transactions that a log prepares, and gives no outcome before `end`.
fn prepared_before(mut log: Log, end: &Spot) -> Result<BTreeMap<Xid, PreparedRows>, Fault> {
    let mut open = BTreeMap::new();
    while log.cursor.spot() < end {
        let ending = match log.next()?.0 {
            Item::End(ending) => ending,
            item if item.ends_group() => Ending::Commit,
            _ => continue,
        };
        match ending {
            Ending::Prepare(xid) => open.extend([(xid, PreparedRows::of_open_group(&log))]),
            Ending::CommitPrepared(xid) | Ending::RollbackPrepared(xid)
                if log.cursor.spot() < end =>
            {
                open.remove(&xid);
            }
            _ => {}
        }
        log.cursor.pass_group();
    }
    Ok(open)
}
