//! Opens a read view, and finds between which spots of the log its moment lies.

use std::collections::BTreeSet;

use tjnl_model::Fault;
use tjnl_mysql_binlog::Xid;
use tjnl_mysql_connect::{Connection, Flavor, Server};

use crate::log::{Spot, server};
use crate::objects;
use crate::stream::Flow;
use crate::view::prepare_for_view;

const LOCK_WAIT_TIMEOUT: u16 = 1205;
pub(super) const NO_SUCH_TABLE: u16 = 1146;

/// Earlier versions can show an XA transaction before they have logged its commit.
const LOGS_XA_FIRST: (u16, u16, u16) = (8, 0, 30);

/// What a view shows of the log.
pub(super) struct Moment {
    /// It shows every transaction before this, unless that is one of `committing`.
    shows: Spot,
    /// It shows none after this.
    pub(super) hides: Spot,
    /// MariaDB tells where the moment is, but commits XA transactions outside the order of the log.
    exactly: Option<Spot>,
    /// The XA transactions that MariaDB had yet to end just before the moment.
    committing: BTreeSet<Xid>,
    /// A table whose writers were kept out meanwhile.
    locked: Option<String>,
    server: Server,
}

/// A read view that no table has been read from.
pub(crate) struct View {
    pub(super) session: Connection,
    pub(super) moment: Moment,
}

impl View {
    pub(crate) fn open(flow: &mut Flow, to_lock: Option<&str>) -> Result<Self, Fault> {
        let mut session = server::connect_to(&flow.site, &flow.log.cursor.place().server)?;
        prepare_for_view(&mut session)?;
        // If we are frozen between two statements, the server ends the session, and its locks go.
        session.execute("SET SESSION character_set_results = binary, wait_timeout = 600")?;
        let moment = Moment::open(flow, &mut session, to_lock)?;
        Ok(Self { session, moment })
    }

    /// The latest place as of which it can give tables, and the one that leaves the least to undo.
    pub(crate) fn latest(&self) -> &Spot {
        &self.moment.shows
    }
}

impl Moment {
    fn open(flow: &mut Flow, view: &mut Connection, to_lock: Option<&str>) -> Result<Self, Fault> {
        // A transaction is logged before it can be seen. They commit in the log's order, so all before this
        // spot can be seen once a later write of ours has returned.
        let (server, mut shows) = (view.server(), server::end(&mut flow.sql)?);
        objects::touch(&mut flow.sql, &flow.site)?;
        let lock = to_lock.map(|table| lock(flow, table)).transpose()?.flatten();
        let mut committing = BTreeSet::new();
        if server.flavor == Flavor::MariaDb {
            shows = server::end(&mut flow.sql)?;
            committing = server::prepared(&mut flow.sql)?;
        }
        view.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")?;
        let hides = server::end(&mut flow.sql)?;
        // If the session has ended, the lock may have gone too early.
        let has_held = lock.is_some_and(|mut session| session.execute("UNLOCK TABLES").is_ok());
        let exactly = (server.flavor == Flavor::MariaDb).then(|| exact_spot(view)).transpose()?;
        let locked = to_lock.filter(|_| has_held).map(str::to_owned);
        Ok(Self { shows, hides, exactly, committing, locked, server })
    }

    /// Whether the view surely shows every transaction that the stream has read.
    pub(super) fn covers(&self, flow: &Flow) -> bool {
        let is_unsure =
            |xid: &Xid| self.committing.contains(xid) && !flow.xa.prepared.contains_key(xid);
        *flow.log.cursor.spot() <= self.shows && !flow.xa.recent.iter().any(is_unsure)
    }

    /// Whether the view surely shows nothing that was written by a group which ends at `spot`.
    pub(super) fn is_before(&self, spot: &Spot) -> bool {
        self.exactly.as_ref().is_some_and(|exactly| spot > exactly)
    }

    /// Whether the view shows a table's changes by a commit that ends at `spot`, if that can be told.
    pub(super) fn shows(&self, table: &str, spot: &Spot, xid: Option<&Xid>) -> Option<bool> {
        match (&self.exactly, xid) {
            (Some(exactly), None) => Some(spot <= exactly),
            (Some(_), Some(xid)) => {
                (*spot <= self.shows && !self.committing.contains(xid)).then_some(true)
            }
            (None, _) => {
                (*spot <= self.shows || self.locked.as_deref() == Some(table)).then_some(true)
            }
        }
    }

    /// Whether the server is known to have had this transaction prepared just before the moment.
    pub(super) fn has_prepared(&self, xid: &Xid) -> bool {
        self.committing.contains(xid)
    }

    /// Whether the view hides a prepared transaction whose commit is not logged before `hides`.
    pub(super) fn hides_prepared(&self) -> bool {
        self.server.version >= LOGS_XA_FIRST
    }
}

fn exact_spot(view: &mut Connection) -> Result<Spot, Fault> {
    let status =
        "SELECT VARIABLE_VALUE FROM information_schema.SESSION_STATUS WHERE VARIABLE_NAME =";
    let row = view.one(&format!(
        "SELECT ({status} 'BINLOG_SNAPSHOT_FILE'), ({status} 'BINLOG_SNAPSHOT_POSITION')"
    ))?;
    Ok(Spot { file: row.text(0)?.to_owned(), offset: row.parse(1)? })
}

/// Keeps one table's writers out, unless they keep it busy for a second. They do not wait while this does.
fn lock(flow: &Flow, table: &str) -> Result<Option<Connection>, Fault> {
    let mut session = server::connect_to(&flow.site, &flow.log.cursor.place().server)?;
    // Should we stall with the lock, the server ends the session.
    session.execute("SET SESSION lock_wait_timeout = 1, wait_timeout = 1")?;
    match session.execute(&format!("LOCK TABLES {} READ", flow.site.quoted(table))) {
        Ok(_) => Ok(Some(session)),
        Err(error) if matches!(error.code(), Some(LOCK_WAIT_TIMEOUT | NO_SUCH_TABLE)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
