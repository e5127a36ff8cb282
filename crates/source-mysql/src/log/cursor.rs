//! Finds where groups begin and end, and keeps the place after the last one that was passed.

use tjnl_model::printable;
use tjnl_model::time::Timestamp;
use tjnl_mysql_binlog::{Body, Event, Gtid, Query, Rows, Statement, TableMap, Xid};
use tjnl_mysql_connect::Flavor;

use super::Naming;
use super::place::{Anchor, LastGroup, Place, Spot, fingerprint};

/// The server's own tables have no triggers of the user's, so a write to them goes no further.
const SERVERS_DATABASE: &str = "mysql";

/// What an event means.
pub(crate) enum Item<'a> {
    Begin,
    Map(TableMap<'a>),
    Rows(Rows<'a>),
    Savepoint(String),
    RollbackTo(String),
    /// DDL. Where it is the whole group, no [`Item::End`] follows.
    Definition {
        statement: Statement,
        may_be_of_temporary: bool,
        is_whole_group: bool,
    },
    /// The caller deals with it, and then [passes the group](Cursor::pass_group).
    End(Ending),
    /// Rows may have changed in a way that the log does not tell. The text says how.
    Unlogged(String),
    /// The log goes on in another file.
    NextFile,
    /// The same, where the server died and did not close the last. A group that is open never committed.
    Crash,
    Nothing,
}

impl Item<'_> {
    pub(crate) fn ends_group(&self) -> bool {
        matches!(self, Self::End(_) | Self::Definition { is_whole_group: true, .. })
    }
}

/// How a group ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Commit,
    Rollback,
    /// Its rows wait for the outcome, which is a later group.
    Prepare(Xid),
    CommitPrepared(Xid),
    RollbackPrepared(Xid),
}

/// Follows the events of one connection.
pub(crate) struct Cursor {
    flavor: Flavor,
    naming: Naming,
    place: Place,
    /// After the last event that was taken.
    at: Spot,
    /// While the place has no spot: where no group that was read on another server can follow.
    pub(crate) settles_at: Option<Spot>,
    group: Option<OpenGroup>,
    /// Whether the server has ended this file by shutting down.
    is_closed: bool,
}

struct OpenGroup {
    gtid: Option<Gtid>,
    /// By its first event.
    micros: i64,
    /// By its latest.
    committed_micros: i64,
    is_transaction: bool,
    lacks_xid: bool,
    /// Its event that is least likely to recur.
    anchor: Option<Anchor>,
}

impl Cursor {
    pub(crate) fn new(flavor: Flavor, naming: &Naming, place: Place) -> Self {
        let at = place.spot.clone().unwrap_or_default();
        Self {
            flavor,
            naming: naming.clone(),
            place,
            at,
            settles_at: None,
            group: None,
            is_closed: false,
        }
    }

    /// The place after the last group that was passed.
    pub(crate) fn place(&self) -> &Place {
        &self.place
    }

    /// After the last event.
    pub(crate) fn spot(&self) -> &Spot {
        &self.at
    }

    pub(crate) fn is_between_groups(&self) -> bool {
        self.group.is_none()
    }

    pub(crate) fn has_reached(&self, spot: &Spot) -> bool {
        self.is_between_groups() && self.at >= *spot
    }

    /// The open group's GTID, and what a replica's log says of it too.
    pub(crate) fn open_group(&self) -> Option<LastGroup> {
        let group = self.group.as_ref()?;
        Some(LastGroup { gtid: group.gtid.clone()?, micros: group.micros })
    }

    /// When the group that has just ended committed.
    pub(crate) fn commit_time(&self) -> Option<Timestamp> {
        self.group.as_ref().map(|group| Timestamp::from_micros(group.committed_micros))
    }

    /// Whether the group that has just ended was committed by no engine that has transactions.
    pub(crate) fn lacks_xid(&self) -> bool {
        self.group.as_ref().is_some_and(|group| group.lacks_xid)
    }

    /// Moves the place past the group that has just ended.
    pub(crate) fn pass_group(&mut self) {
        let Some(OpenGroup { gtid, micros, anchor, .. }) = self.group.take() else { return };
        if let Some(before) = self.place.last.take() {
            self.place.earlier.add(&before.gtid);
        }
        self.place.last = gtid.map(|gtid| LastGroup { gtid, micros });
        self.move_place(anchor);
    }

    pub(super) fn take<'a>(&mut self, event: Event<'a>) -> Item<'a> {
        self.move_past(&event);
        let (seconds, bytes) = (event.seconds, event.bytes);
        let start = self.at.offset.checked_sub(event.length.into()).filter(|_| event.end.is_some());
        let anchor =
            || Some(Anchor { offset: start?.try_into().ok()?, fingerprint: fingerprint(bytes) });
        let item = match event.body {
            Body::Rows(rows) => return Item::Rows(rows),
            Body::TableMap(map) => return Item::Map(map),
            Body::Rotate { file, offset } => return self.rotate(file, offset, event.end.is_some()),
            // The place stays before it, so that the next reader sees it too.
            Body::Stop => {
                self.is_closed = true;
                return Item::Nothing;
            }
            Body::Begin(group) => {
                let micros = group.committed_micros.unwrap_or(i64::from(seconds) * 1_000_000);
                let on_mysql = self.flavor == Flavor::MySql;
                // MySQL's first event has the microsecond of the commit, and its last may be huge.
                let anchor = on_mysql.then(anchor).flatten();
                let is_transaction = !on_mysql && !group.is_standalone;
                let (gtid, committed_micros) = (group.gtid, micros);
                let group = OpenGroup {
                    gtid,
                    micros,
                    committed_micros,
                    is_transaction,
                    lacks_xid: false,
                    anchor,
                };
                return match self.group.replace(group) {
                    Some(_) => Item::Unlogged("a transaction in the binary log has no end".into()),
                    None => Item::Begin,
                };
            }
            Body::Query(query) => self.statement(&query),
            Body::Commit | Body::XaPrepare { is_one_phase: true, .. } => Item::End(Ending::Commit),
            Body::XaPrepare { xid, .. } => Item::End(Ending::Prepare(xid)),
            Body::Incident(why) => Item::Unlogged(format!(
                "the server has noted that its binary log lacks changes ({})",
                printable(&why)
            )),
            Body::Earlier(_) if self.group.is_none() => {
                self.move_place(anchor());
                Item::Nothing
            }
            Body::StatementData => {
                Item::Unlogged(as_text(&format!("a LOAD DATA, just before {},", self.at)))
            }
            _ => {
                if self.group.is_none() && event.end.is_some() {
                    self.move_place(None);
                }
                Item::Nothing
            }
        };
        if let (Some(group), Flavor::MariaDb) = (&mut self.group, self.flavor) {
            group.committed_micros = i64::from(seconds) * 1_000_000;
            group.anchor = anchor();
        }
        item
    }

    /// An event gives only the low 32 bits of its end, and MariaDB 11.4 not even those inside a group.
    fn move_past(&mut self, event: &Event<'_>) {
        match (event.end, &event.body) {
            (_, Body::Heartbeat | Body::Rotate { .. }) => {}
            (Some(_), Body::Format) if self.at.offset > Spot::FIRST_OFFSET.into() => {}
            (Some(end), _) => {
                self.at.offset += u64::from(end.wrapping_sub(self.at.offset as u32));
            }
            (None, _) if self.flavor == Flavor::MariaDb && self.group.is_some() => {
                self.at.offset += u64::from(event.length);
            }
            (None, _) => {}
        }
    }

    /// A rotation that `is_logged` closes its file. The server makes up another at the start of each.
    fn rotate(&mut self, file: &str, offset: u64, is_logged: bool) -> Item<'static> {
        if self.at.file == file {
            return Item::Nothing;
        }
        let is_first = self.at.file.is_empty();
        let is_closed = std::mem::take(&mut self.is_closed) || is_logged;
        self.at = Spot { file: file.to_owned(), offset };
        match self.group.take() {
            None if is_first => Item::Nothing,
            None if is_closed => Item::NextFile,
            _ => Item::Crash,
        }
    }

    /// The place enters a file only with an anchor there.
    fn move_place(&mut self, anchor: Option<Anchor>) {
        let Self { place, at, settles_at, .. } = self;
        let is_settled =
            place.spot.is_some() || settles_at.as_ref().is_some_and(|spot| *at >= *spot);
        match &mut place.spot {
            Some(spot) if spot.file == at.file => spot.offset = at.offset,
            spot if is_settled && anchor.is_some() => *spot = Some(at.clone()),
            _ => return,
        }
        place.anchor = anchor.or(place.anchor);
    }

    fn statement(&mut self, query: &Query<'_>) -> Item<'static> {
        let statement = query.statement();
        let opens = match &statement {
            Statement::Begin | Statement::XaStart(_) => true,
            Statement::Create(creation) => creation.holds_open,
            _ => false,
        };
        let is_whole_group = self.group.as_mut().is_none_or(|group| {
            group.is_transaction |= opens;
            !group.is_transaction
        });
        match statement {
            Statement::Commit => {
                self.group.iter_mut().for_each(|group| group.lacks_xid = true);
                Item::End(Ending::Commit)
            }
            Statement::Rollback => Item::End(Ending::Rollback),
            Statement::XaCommit(xid) => Item::End(Ending::CommitPrepared(xid)),
            Statement::XaRollback(xid) => Item::End(Ending::RollbackPrepared(xid)),
            Statement::Savepoint(name) => Item::Savepoint(name),
            Statement::RollbackTo(name) => Item::RollbackTo(name),
            Statement::Writes { names } if self.may_write_ours(query, &names) => {
                let table = names
                    .first()
                    .map(|name| printable(&format!("{}.{}", name.database, name.table)));
                let what =
                    table.map_or("a statement".into(), |table| format!("a write to {table}"));
                Item::Unlogged(as_text(&format!("{what}, just before {},", self.at)))
            }
            Statement::Begin
            | Statement::XaStart(_)
            | Statement::XaEnd
            | Statement::Harmless
            | Statement::Writes { .. } => match is_whole_group {
                true => Item::End(Ending::Commit),
                false => Item::Nothing,
            },
            Statement::Unclear { names, .. }
                if names.is_empty() && !self.may_write_ours(query, &names) =>
            {
                if is_whole_group {
                    Item::End(Ending::Commit)
                } else {
                    Item::Nothing
                }
            }
            statement => {
                let may_be_of_temporary = query.may_name_temporary_table();
                Item::Definition { statement, may_be_of_temporary, is_whole_group }
            }
        }
    }

    /// Through a trigger, a view or a function, a statement can write tables that it does not name. MySQL
    /// lists the databases that it wrote, and MariaDB does not.
    fn may_write_ours(&self, query: &Query<'_>, names: &[tjnl_mysql_binlog::Name]) -> bool {
        let is_ours = |database: &str| self.naming.side(database).is_some();
        if names.iter().any(|name| is_ours(&name.database)) {
            return true;
        }
        match query.updated_databases().filter(|databases| !databases.is_empty()) {
            Some(databases) => databases.into_iter().any(is_ours),
            None => names.is_empty() || names.iter().any(|name| name.database != SERVERS_DATABASE),
        }
    }
}

fn as_text(what: &str) -> String {
    format!(
        "the binary log has {what} as SQL text, and not the rows that it changed. A session had a \
         binlog_format other than ROW: change that, or end the session if it is older than the setting"
    )
}
