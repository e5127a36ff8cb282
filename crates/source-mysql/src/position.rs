//! What the journal keeps for the stream: the place in the log, the ledger, and what is under way there.
//!
//! After its envelope it is lines of JSON: the ledger's, which seldom change, and then the [`Progress`].

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tjnl_model::admin::SnapshotRequest;
use tjnl_model::position::{Envelope, Unreadable};
use tjnl_model::{Fault, FaultKind, Remedy, Table, TableChange, some_of};
use tjnl_mysql_binlog::Xid;
use tjnl_mysql_rows::RowReader;

use crate::catalog::Described;
use crate::ledger::Ledger;
use crate::log::{LastGroup, Log, Naming, Place, Stop, as_text, gap};
use crate::site::Site;

const ENVELOPE: Envelope = Envelope::new(b"mysql", 1);

/// A position of the stream.
#[derive(Clone, Debug)]
pub(crate) struct Position {
    pub(crate) ledger: Ledger,
    pub(crate) progress: Progress,
}

/// The part of a position that moves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) installation: String,
    /// The server's `lower_case_table_names`, which cannot change.
    pub(crate) folds_case: bool,
    pub(crate) place: Place,
    /// Counts the transactions and checkpoints that have been delivered.
    pub(crate) deliveries: u64,
    /// The count of them that the server is known to have stored.
    pub(crate) told: u64,
    /// The number of the last request that has been read.
    pub(crate) last_request: u64,
    /// Nothing is delivered before the snapshot that was asked for at the start.
    pub(crate) awaits_first_snapshot: bool,
    /// Whether the server logged cascades at the place. A backlog may be from before an upgrade.
    pub(crate) logs_cascades: bool,
    /// Whether cascades were ignored when the stream was last opened.
    pub(crate) ignores_cascades: bool,
    /// The XA transactions that have no outcome yet.
    pub(crate) prepared: Vec<Prepared>,
    pub(crate) snapshots: Vec<AskedSnapshot>,
    /// The last few requests for a snapshot that were withdrawn.
    pub(crate) withdrawn: Vec<u64>,
    pub(crate) waiting: Vec<Waiting>,
    /// Whether sending the tables that are owed has been given up, for now.
    pub(crate) is_stuck: bool,
    /// The text of the fault that holds capture.
    pub(crate) held: Option<String>,
    /// Why the application's last checkpoint was not taken for one.
    pub(crate) ignored_checkpoint: Option<String>,
}

/// An XA transaction, whose rows are read again at each opening.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Prepared {
    #[serde(with = "as_text")]
    pub(crate) xid: Xid,
    /// `None` if it writes only other databases.
    pub(crate) rows: Option<PreparedRows>,
}

/// Where a prepared transaction's group is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PreparedRows {
    /// Just before it.
    pub(crate) place: Place,
    /// In another server's log, other groups may come between the place and this one.
    pub(crate) group: Option<LastGroup>,
}

/// A request for a snapshot that has been read, and is not yet met.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct AskedSnapshot {
    pub(crate) number: u64,
    /// The names that it has yet to get.
    pub(crate) tables: BTreeSet<String>,
    pub(crate) only_queue: Option<String>,
    /// Nobody waits for it any longer.
    pub(crate) is_stuck: bool,
}

/// A checkpoint or a barrier that waits for tables to be sent anew.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Waiting {
    /// Its name and id. A barrier has none.
    pub(crate) checkpoint: Option<(String, Option<String>)>,
    /// The application's has no number, and must keep its place.
    pub(crate) request: Option<u64>,
}

impl PreparedRows {
    pub(crate) fn of_open_group(log: &Log) -> Self {
        Self { place: log.cursor.place().clone(), group: log.cursor.open_group() }
    }

    /// Opens the log inside the group.
    pub(crate) fn open(&self, site: &Site, naming: &Naming) -> Result<Log, Fault> {
        let mut log = Log::open_to_end(site, naming, &self.place)?;
        while log.cursor.is_between_groups() || log.cursor.open_group() != self.group {
            match log.next().map(|(item, _)| item.ends_group()) {
                Ok(true) => log.cursor.pass_group(),
                Ok(false) => {}
                Err(Stop::Ended) if self.place.spot.is_none() => return Err(Self::lost()),
                Err(stop) => return Err(stop.into()),
            }
        }
        Ok(log)
    }

    pub(crate) fn lost() -> Fault {
        gap("the binary log no longer has the rows of a prepared XA transaction")
    }
}

impl AskedSnapshot {
    pub(crate) fn new(
        number: u64,
        request: &SnapshotRequest,
        ledger: &Ledger,
        site: &Site,
    ) -> Self {
        let names = ledger.names().filter(|name| site.takes(name) && request.has_table(None, name));
        let (tables, only_queue) = (names.cloned().collect(), request.only_queue.clone());
        Self { number, tables, only_queue, is_stuck: false }
    }
}

impl Progress {
    /// The position that it makes with this ledger.
    pub(crate) fn encode_after(&self, ledger: &Ledger) -> Vec<u8> {
        let mut position = ENVELOPE.begin();
        position.push(b'\n');
        position.extend_from_slice(ledger.lines());
        serde_json::to_writer(&mut position, self).expect("it is plain data");
        position
    }

    /// Reads no more than this part of a position.
    pub(crate) fn decode(position: &[u8]) -> Result<Self, Fault> {
        serde_json::from_slice(split(position)?.1).map_err(damaged)
    }
}

impl Position {
    pub(crate) fn encode(&self) -> Vec<u8> {
        self.progress.encode_after(&self.ledger)
    }

    pub(crate) fn decode(position: &[u8]) -> Result<Self, Fault> {
        let ledger = Ledger::from_lines(split(position)?.0).map_err(damaged)?;
        Ok(Self { ledger, progress: Progress::decode(position)? })
    }

    pub(crate) fn naming(&self, site: &Site) -> Naming {
        Naming::new(site, self.progress.folds_case)
    }

    /// Where the log is needed from: the stream's own place, and then those of prepared transactions.
    pub(crate) fn places(&self) -> impl Iterator<Item = &Place> {
        let rows = self.progress.prepared.iter().filter_map(|prepared| prepared.rows.as_ref());
        [&self.progress.place].into_iter().chain(rows.map(|rows| &rows.place))
    }

    pub(crate) fn installation(&self) -> &str {
        &self.progress.installation
    }

    pub(crate) fn deliveries(&self) -> u64 {
        self.progress.deliveries
    }

    pub(crate) fn last_request(&self) -> u64 {
        self.progress.last_request
    }

    pub(crate) fn held(&self) -> Option<&str> {
        self.progress.held.as_deref()
    }

    pub(crate) fn ignored_checkpoint(&self) -> Option<&str> {
        self.progress.ignored_checkpoint.as_deref()
    }

    /// Whether this request has been read, and nothing more is about to be done for it.
    pub(crate) fn has_answered(&self, request: u64) -> bool {
        let Progress { last_request, waiting, snapshots, .. } = &self.progress;
        request <= *last_request
            && waiting.iter().all(|it| it.request != Some(request))
            && snapshots.iter().all(|it| it.number != request || it.is_stuck)
    }

    pub(crate) fn snapshot_is_pending(&self) -> bool {
        self.progress.awaits_first_snapshot || self.progress.snapshots.iter().any(|it| !it.is_stuck)
    }

    /// Why this request has not got all its tables, if it has not.
    pub(crate) fn snapshot_failure(&self, request: u64) -> Option<String> {
        if self.progress.withdrawn.contains(&request) {
            return Some("the snapshot was withdrawn".to_owned());
        }
        let asked = self.progress.snapshots.iter().find(|it| it.number == request)?;
        let unsent = asked.tables.iter().map(|name| self.unsent(name));
        Some(format!(
            "the snapshot lacks {}. The request stands, and {} takes it when it can",
            some_of(unsent, asked.tables.len() as u64),
            Remedy::Run
        ))
    }

    /// The tables that cannot be captured, and those that could not be sent.
    pub(crate) fn stale_tables(&self) -> Vec<TableChange> {
        let is_stale = |name: &&String| self.progress.is_stuck || self.ledger.is_obstructed(name);
        let asked =
            self.progress.snapshots.iter().filter(|it| it.is_stuck).flat_map(|it| &it.tables);
        let names: BTreeSet<_> = self.ledger.debts().keys().filter(is_stale).chain(asked).collect();
        names.into_iter().map(|name| self.unsent(name)).collect()
    }

    /// Every table that a replay up to here does not give.
    pub(crate) fn owed_tables(&self) -> Vec<TableChange> {
        self.ledger.debts().iter().map(|(name, debt)| debt.report(name)).collect()
    }

    /// What is captured of a table as the catalog has it now, if anything.
    pub(crate) fn project(
        &self,
        site: &Site,
        described: &Described,
    ) -> Result<Option<(Table, RowReader)>, Fault> {
        let name = self.naming(site).fold(&described.name).into_owned();
        let Some(shape) = described.shape.as_ref().filter(|_| site.takes(&name)) else {
            return Ok(None);
        };
        let projection = self.ledger.preview(site, &name, shape)?;
        Ok(Some((projection.table, RowReader::new(shape, &projection.keep))))
    }

    fn unsent(&self, name: &str) -> TableChange {
        let debt = self.ledger.debts().get(name);
        let mut change = match debt {
            Some(debt) => debt.report(name),
            None => TableChange::new(None, name, "its snapshot was asked for"),
        };
        if !self.ledger.is_obstructed(name) {
            change.what += ". It could not be sent yet: it stays locked or keeps changing, cascades never pause, or it is written \
                            all the time and needs a primary key";
        }
        change
    }
}

/// The ledger's lines, and the last line.
fn split(position: &[u8]) -> Result<(&[u8], &[u8]), Fault> {
    let (_, lines) = ENVELOPE.open(position).map_err(|why| match why {
        Unreadable::Newer => Fault::new(
            FaultKind::Failed,
            "a newer tjnl wrote the journal's position; upgrade this one",
        ),
        Unreadable::Foreign => Fault::new(
            FaultKind::Config,
            "the journal's position is not of MySQL or MariaDB; put `source` back as it was",
        ),
        Unreadable::Damaged => damaged("it has no version"),
    })?;
    Ok(lines.split_at(lines.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1)))
}

fn damaged(why: impl std::fmt::Display) -> Fault {
    Fault::new(FaultKind::Failed, format!("the journal's position is damaged ({why})"))
        .advise_restart()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As version 1 stored it. Every release must read these bytes, so they never change.
    const STORED_1: &[u8] = include_bytes!("position_1.fixture");

    #[test]
    fn a_position_of_version_1_is_read_whole() {
        let position = Position::decode(STORED_1).unwrap();
        assert_eq!(String::from_utf8(position.encode()).unwrap().as_bytes(), STORED_1);
        let spots: Vec<_> = position.places().map(|it| it.spot.as_ref().unwrap().offset).collect();
        assert_eq!(spots, [5_000_000_000, 900]);
        assert_eq!(position.ledger.last_given("gone").unwrap().unwrap().columns()[0].name, "id");
        assert_eq!(
            [3, 4, 5, 6, 7].map(|it| position.has_answered(it)),
            [true, false, false, true, false]
        );
        assert_eq!(position.stale_tables()[0].what, "it uses MyISAM");
    }

    /// A member that is not understood takes its default, and would then be missing when it is written.
    #[test]
    fn the_members_that_version_1_may_leave_out_are_read() {
        let stored = include_str!("position_1_optional.fixture");
        let position = Position::decode(stored.as_bytes()).unwrap();
        assert_eq!(String::from_utf8(position.encode()).unwrap(), stored);
    }

    #[test]
    fn another_kind_of_position_is_refused_by_name() {
        let newer = [b"mysql\x02", &STORED_1[6..]].concat();
        for (bytes, words) in
            [(&newer[..], "newer"), (b"\x02{}", "not of MySQL"), (&STORED_1[..99], "damaged")]
        {
            assert!(Position::decode(bytes).unwrap_err().to_string().contains(words));
        }
    }
}
