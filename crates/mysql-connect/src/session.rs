//! The server's side of a connection: its settings, and what a second connection sees of it.

use std::thread;
use std::time::{Duration, Instant};

use tjnl_model::printable;
use tjnl_net::{Finding, Session, Watch};

use crate::login::Attempt;
use crate::{Connection, Error, Server, quote_text};

/// A session that only now and then finds work looks busy in one sample, and seldom in all.
const SAMPLES: u32 = 5;
const BETWEEN_SAMPLES: Duration = Duration::from_millis(10);

/// Tells apart the servers that may be behind one address.
const SERVER_IDENTITY: &str = "HEX(CONCAT_WS(' ', @@server_id, @@hostname, @@port))";

/// Pins all that could change what a statement means, or cut its answer short. A reader that is held
/// back may leave the server unable to write for a long time. Only MySQL runs the first of the two
/// comments, and only MariaDB the second.
const SETTINGS: &str = "SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1,
    sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', completion_type = 'NO_CHAIN',
    sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_safe_updates = 0,
    sql_auto_is_null = 0, sql_quote_show_create = 1, group_concat_max_len = 16777216,
    net_write_timeout = 604800, wait_timeout = 28800
    /*!80000 , max_execution_time = 0 */ /*M! , max_statement_time = 0 */";

/// A session in the process list of one run of one server.
struct Listed {
    attempt: Attempt,
    id: u64,
    server_identity: String,
    since: Instant,
}

/// What a session's row in the process list shows.
enum Activity {
    Working,
    Idle,
    /// With its state.
    Waiting(String),
    AwaitsReplica,
    Gone,
}

/// Logs in, pins the session's settings, and puts it under a watch.
pub(crate) fn open(mut attempt: Attempt) -> Result<Connection, Error> {
    let mut connection = attempt.log_in()?;
    let since = Instant::now();
    // A wait for a row looks like work, so the server must end it. Its error also spares the session.
    let lock_seconds = (attempt.patience * 5 / 6).as_secs().max(1);
    let row = connection.one(&format!(
        "{SETTINGS}, lock_wait_timeout = {lock_seconds}, innodb_lock_wait_timeout = {lock_seconds};
         SELECT VERSION(), CONNECTION_ID(), @@max_allowed_packet, {SERVER_IDENTITY}"
    ))?;
    // A proxy makes up the version and the id in its greeting.
    let server = Server::from_version(row.text(0)?);
    connection.facts.server = server.ok_or_else(|| Error::garbled("no version"))?;
    connection.facts.id = row.parse(1)?;
    // A packet must be shorter than the limit, and it starts with the command's byte.
    connection.facts.max_statement_bytes = row.parse::<usize>(2)?.saturating_sub(2);

    let peer = connection.wire().transport().socket().peer_addr();
    attempt.address = peer.ok().and_then(|peer| peer.as_socket());
    attempt.selects_database = false;
    let (patience, server_identity) = (attempt.patience, row.text(3)?.to_owned());
    let listed = Listed { attempt, id: connection.id(), server_identity, since };
    connection.wire().set_watch(Watch::new(patience, listed));
    Ok(connection)
}

impl Session for Listed {
    fn look(&self) -> Finding {
        match self.visit().and_then(|mut visitor| self.observe(&mut visitor)) {
            Ok(Activity::Working) => Finding::Working,
            Ok(Activity::Idle) => Finding::Idle,
            Ok(Activity::Gone) => Finding::Gone,
            Ok(Activity::Waiting(state)) => Finding::Stuck(format!(
                "session {} is in the state \"{}\"; find what holds it up with SHOW PROCESSLIST, \
                 and let that finish or end it",
                self.id,
                printable(&state)
            )),
            Ok(Activity::AwaitsReplica) => Finding::Stuck(
                "its commit waits for a semi-synchronous replica; start the replica, or turn \
                 semi-synchronous replication off"
                    .to_owned(),
            ),
            Err(error) => Finding::Unknown(error.to_string()),
        }
    }

    fn try_to_end(&self) -> bool {
        !self.end().is_err_and(|error| error.is_transient())
    }
}

impl Listed {
    fn visit(&self) -> Result<Connection, Error> {
        let mut visitor = self.attempt.log_in()?;
        visitor.execute(SETTINGS)?;
        Ok(visitor)
    }

    /// A session that waits for a replica is spared, since its commit would show without being safe.
    fn end(&self) -> Result<(), Error> {
        let mut visitor = self.visit()?;
        if !matches!(self.observe(&mut visitor)?, Activity::Gone | Activity::AwaitsReplica) {
            visitor.execute(&format!("KILL CONNECTION {}", self.id))?;
        }
        Ok(())
    }

    fn observe(&self, visitor: &mut Connection) -> Result<Activity, Error> {
        if self.server_has_restarted(visitor)? {
            return Ok(Activity::Gone);
        }
        let sql = format!(
            "SELECT COMMAND, STATE FROM information_schema.PROCESSLIST
             WHERE ID = {} AND HEX(USER) = HEX({}) AND {SERVER_IDENTITY} = {}",
            self.id,
            quote_text(&self.attempt.settings.user),
            quote_text(&self.server_identity)
        );
        for _ in 0..SAMPLES {
            let Some(row) = visitor.query(&sql)?.pop() else { return Ok(Activity::Gone) };
            match activity(row.text(0)?, row.optional(1)?.unwrap_or_default()) {
                Activity::Working => thread::sleep(BETWEEN_SAMPLES),
                activity => return Ok(activity),
            }
        }
        Ok(Activity::Working)
    }

    /// After a restart the id is another session's. The margin is for whole seconds and for drift.
    fn server_has_restarted(&self, visitor: &mut Connection) -> Result<bool, Error> {
        let age = self.since.elapsed().as_secs_f64();
        let uptime: f64 = visitor.one("SHOW GLOBAL STATUS LIKE 'Uptime'")?.parse(1)?;
        Ok(uptime + 1.0 < age * 0.9999)
    }
}

fn activity(command: &str, state: &str) -> Activity {
    const ON_THE_CLIENT: [&str; 3] = [" client", " net", "has sent all binlog"];
    let words = state.to_ascii_lowercase();
    // MySQL shows the writing of a long commit as a wait.
    let waits = words.starts_with("waiting") && words != "waiting for handler commit";
    if command == "Sleep" || ON_THE_CLIENT.iter().any(|part| words.contains(part)) {
        Activity::Idle
    } else if words.contains("semi-sync") {
        Activity::AwaitsReplica
    } else if waits || words == "user lock" {
        Activity::Waiting(state.to_owned())
    } else {
        Activity::Working
    }
}
