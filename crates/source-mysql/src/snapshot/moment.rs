//! Opens a read view, and finds between which spots of the log its moment lies.

use tjnl_model::Fault;
use tjnl_mysql_binlog::Xid;
use tjnl_mysql_connect::{Connection, Flavor};

use crate::log::{Spot, server};
use crate::objects;
use crate::stream::Flow;
use crate::view::prepare_for_view;

const LOCK_WAIT_TIMEOUT: u16 = 1205;

/// What a view shows of the log.
pub(super) struct Moment {
    /// It shows every transaction before this.
    pub(super) shows: Spot,
    /// It shows none after this.
    pub(super) hides: Spot,
    /// Whether it hides all after `shows` too, as MariaDB's does, save for XA transactions.
    pub(super) is_exact: bool,
    /// A table of which it shows all before `hides`, since its writers were kept out meanwhile.
    pub(super) locked: Option<String>,
}

/// A session for a view.
pub(super) fn connect(flow: &Flow) -> Result<Connection, Fault> {
    let mut view = server::connect_to(&flow.site, &flow.log.cursor.place().server)?;
    prepare_for_view(&mut view)?;
    view.execute("SET SESSION character_set_results = binary")?;
    Ok(view)
}

impl Moment {
    /// Gives `None` if the view may lack a transaction that the stream has read.
    pub(super) fn open(
        flow: &mut Flow,
        view: &mut Connection,
        to_lock: Option<&str>,
    ) -> Result<Option<Self>, Fault> {
        // A transaction is logged before it can be seen. They commit in the log's order, so all before this
        // spot can be seen once a later write of ours has returned.
        let mut shows = server::end(&mut flow.sql)?;
        objects::touch(&mut flow.sql, &flow.site)?;
        let is_exact = view.server().flavor == Flavor::MariaDb;
        if is_exact && is_committing_xa(flow)? {
            return Ok(None);
        }
        let mut lock = to_lock.map(|table| lock(flow, table)).transpose()?.flatten();
        view.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")?;
        let hides = server::end(lock.as_mut().unwrap_or(&mut flow.sql))?;
        // If the session has ended, the lock may have gone too early.
        let has_held = lock.is_some_and(|mut session| session.execute("UNLOCK TABLES").is_ok());
        if is_exact {
            let status = "SELECT VARIABLE_VALUE FROM information_schema.SESSION_STATUS WHERE VARIABLE_NAME =";
            let row = view.one(&format!(
                "SELECT ({status} 'BINLOG_SNAPSHOT_FILE'), ({status} 'BINLOG_SNAPSHOT_POSITION')"
            ))?;
            shows = Spot { file: row.text(0)?.to_owned(), offset: row.parse(1)? };
        }
        Ok(Some(Self {
            shows,
            hides,
            is_exact,
            locked: to_lock.filter(|_| has_held).map(str::to_owned),
        }))
    }
}

/// Keeps one table's writers out, unless they keep it busy for a second. They do not wait while this does.
fn lock(flow: &Flow, table: &str) -> Result<Option<Connection>, Fault> {
    let mut session = server::connect_to(&flow.site, &flow.log.cursor.place().server)?;
    // Should we stall with the lock, the server ends the session.
    session.execute("SET SESSION lock_wait_timeout = 1, wait_timeout = 1")?;
    match session.execute(&format!("LOCK TABLES {} READ", flow.site.quoted(table))) {
        Ok(_) => Ok(Some(session)),
        Err(error) if matches!(error.code(), Some(LOCK_WAIT_TIMEOUT | super::NO_SUCH_TABLE)) => {
            Ok(None)
        }
        Err(error) => Err(error.into()),
    }
}

/// MariaDB commits an XA transaction outside the log's order, so one that we have read may not show yet.
fn is_committing_xa(flow: &mut Flow) -> Result<bool, Fault> {
    if flow.recent_xids.is_empty() {
        return Ok(false);
    }
    for row in flow.sql.query("XA RECOVER")? {
        let xid =
            Xid::from_recovered(row.parse(0)?, row.parse(1)?, row.bytes(3).unwrap_or_default());
        if flow.recent_xids.contains(&xid) && !flow.prepared.contains_key(&xid) {
            return Ok(true);
        }
    }
    Ok(false)
}
