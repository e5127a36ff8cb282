//! The server's process behind a connection, as a second connection sees it.

use std::thread;
use std::time::Duration;

use tjnl_net::{Finding, Session};

use crate::handshake::{self, Kind};
use crate::target::Attempt;
use crate::{Error, Wire, literal};

/// A process that only now and then finds work looks busy in one sample, and seldom in all.
const SAMPLES: u32 = 5;
const BETWEEN_SAMPLES: Duration = Duration::from_millis(10);
const TOO_MANY_CONNECTIONS: &str = "53300";
const AWAITS_STANDBY: &str = "its commit waits for a synchronous standby; start the standby, or \
                              change synchronous_standby_names";
const SUSPENDED: &str = "the server's process is suspended; let it continue";

/// Who answers on a connection. A pooler makes up the process id that it gives at login.
pub(crate) const IDENTITY: &str = "pg_catalog.pg_backend_pid(),
    extract(epoch FROM pg_catalog.clock_timestamp()),
    extract(epoch FROM pg_catalog.pg_postmaster_start_time())";

pub(crate) struct Backend {
    attempt: Attempt,
    pid: String,
    /// Picks its row of `pg_stat_activity`, and no later process that is given the same id.
    filter: String,
}

impl Backend {
    /// Takes the three values of [`IDENTITY`].
    pub(crate) fn new(attempt: Attempt, [pid, seen, server_start]: [&str; 3]) -> Self {
        let filter = format!(
            "pid = {} AND usename = session_user AND extract(epoch FROM backend_start) <= {}
             AND extract(epoch FROM pg_postmaster_start_time()) = {}",
            literal(pid),
            literal(seen),
            literal(server_start)
        );
        Self { attempt, pid: pid.to_owned(), filter }
    }

    /// Ends the process, which may hold a slot or locks, or a place in the line for one. One that
    /// waits for a standby is spared, since its commit would show without being safe there.
    fn end(&self) -> Result<(), Error> {
        let sql = format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
             WHERE {} AND wait_event IS DISTINCT FROM 'SyncRep'",
            self.filter
        );
        self.visit()?.query(&sql).map(drop)
    }

    fn visit(&self) -> Result<Wire, Error> {
        let mut wire = match handshake::log_in(&self.attempt, Kind::Queries) {
            // Replication has an allowance of connections of its own.
            Err(full) if full.code() == Some(TOO_MANY_CONNECTIONS) => {
                handshake::log_in(&self.attempt, Kind::Replication).map_err(|_| full)
            }
            result => result,
        }?;
        wire.query("SET ROLE NONE; SET search_path = pg_catalog")?;
        Ok(wire)
    }

    fn observe(&self, wire: &mut Wire) -> Result<Finding, Error> {
        let sql = format!(
            "SELECT state, wait_event_type, wait_event,
                CASE wait_event_type WHEN 'Lock' THEN array_to_string(pg_blocking_pids(pid), ', ') END
             FROM pg_stat_activity WHERE {}",
            self.filter
        );
        let mut activity = Finding::Working;
        for _ in 0..SAMPLES {
            let Some(row) = wire.query(&sql)?.pop() else { return Ok(Finding::Gone) };
            let text = |index: usize| row.get(index).and_then(Option::as_deref).unwrap_or("");
            activity = match (text(1), text(2)) {
                ("Client" | "Activity", _) => return Ok(Finding::Idle),
                _ if text(0).starts_with("idle") => return Ok(Finding::Idle),
                ("Lock", _) => locked_behind(text(3)),
                (_, "SyncRep") => Finding::Stuck(AWAITS_STANDBY.to_owned()),
                _ => Finding::Working,
            };
            thread::sleep(BETWEEN_SAMPLES);
        }
        let is_suspended = self.is_suspended(wire) == Some(true);
        Ok(if is_suspended { Finding::Stuck(SUSPENDED.to_owned()) } else { activity })
    }

    /// PostgreSQL shows a process that was suspended at work as still working. Only Linux knows
    /// better, and tells a role that may read the server's files.
    fn is_suspended(&self, wire: &mut Wire) -> Option<bool> {
        let mut value = |sql: &str| wire.query(sql).ok()?.pop()?.pop()?;
        let may_read = "SELECT pg_has_role('pg_read_server_files', 'USAGE')
            AND has_function_privilege('pg_read_file(text, bigint, bigint, boolean)', 'EXECUTE')";
        value(may_read).filter(|may| may == "t")?;
        let path = literal(&format!("/proc/{}/stat", self.pid));
        let stat = value(&format!("SELECT pg_read_file({path}, 0, 100, true)"))?;
        Some(stat.rsplit_once(") ")?.1.starts_with(['T', 't']))
    }
}

impl Session for Backend {
    fn look(&self) -> Finding {
        let finding = self.visit().and_then(|mut wire| self.observe(&mut wire));
        finding.unwrap_or_else(|error| Finding::Unknown(error.to_string()))
    }

    fn try_to_end(&self) -> bool {
        !self.end().is_err_and(|error| error.is_transient())
    }
}

fn locked_behind(pids: &str) -> Finding {
    Finding::Locked(format!(
        "it waits for a lock behind the server's process {pids}; let that transaction finish, or \
         end it (0 stands for a prepared transaction)"
    ))
}
