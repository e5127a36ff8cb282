//! Connections, the locks that they hold, and what their failures mean.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tjnl_pg_connect::Target;
use tjnl_queue::store::{Role, busy};
use tjnl_queue::{Error, ErrorKind, Name, Remedy};

use crate::client::{Client, value};
use crate::retention;
use crate::tables::System;

const FORMAT_VERSION: i32 = 1;
const DISK_FULL: &str = "53100";
/// Longer than the server takes to notice a vanished client, with the settings below.
const LINGER: Duration = Duration::from_secs(60);
/// How long a role that ends waits to hear that its locks are free.
const UNLOCK_WAIT: Duration = Duration::from_secs(1);

/// A commit must be durable whatever the server's default. No timeout may end a role that is only
/// idle, and the server must soon notice a client that has vanished, since that frees its locks. A
/// queue's statistics are always stale, so the planner is held to the keys.
const SETTINGS: &str = "
    SELECT set_config(name, value, false) FROM (VALUES
        ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on')),
        ('default_transaction_isolation', 'read committed'), ('search_path', 'pg_catalog'),
        ('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'),
        ('idle_session_timeout', '0'), ('idle_in_transaction_session_timeout', '0'),
        ('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '5'),
        ('tcp_keepalives_count', '3'), ('tcp_user_timeout', '30000'),
        ('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'), ('jit', 'off')
    ) AS wanted (name, value) WHERE current_setting(name, true) IS NOT NULL";

pub(crate) type Result<T> = std::result::Result<T, Failure>;

/// An error that does not yet say where it happened.
pub(crate) enum Failure {
    Database(tjnl_pg_connect::Error),
    /// A table's only row is gone.
    NoRow,
    /// This column is missing, or holds what we would not write.
    Column(String),
    Queue(Error),
}

impl From<tjnl_pg_connect::Error> for Failure {
    fn from(error: tjnl_pg_connect::Error) -> Self {
        Self::Database(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Queue(error)
    }
}

/// The database, and the system in it.
pub(crate) struct Server {
    pub(crate) target: Target,
    pub(crate) system: System,
    /// When a connection that held a role last broke.
    last_loss: Mutex<Option<Instant>>,
}

impl Server {
    pub(crate) fn new(target: Target, system: System) -> Self {
        Self { target: target.primary_only(), system, last_loss: Mutex::new(None) }
    }

    /// Connects, whether or not the system is there.
    pub(crate) fn dial(&self) -> Result<Client> {
        let wire = self.target.connect_for_queries();
        let mut client = Client::new(wire.map_err(|error| Error::new(kind(&error), error))?);
        client.batch_execute(SETTINGS)?;
        Ok(client)
    }

    pub(crate) fn has_system(&self, client: &mut Client) -> Result<bool> {
        let table = self.system.table("SYSTEMINFORMATION");
        if !client
            .query_one("SELECT to_regclass($1) IS NOT NULL", &[value(&table)])?
            .get::<bool>(0)?
        {
            return Ok(false);
        }
        let row = client.query_one(&format!("SELECT max(format_version) FROM {table}"), &[])?;
        match row.get::<Option<i32>>(0)? {
            Some(version) if version > FORMAT_VERSION => {
                let text = format!(
                    "the queue store {} has format version {version}, which is newer than this \
                     program; upgrade the program",
                    self.target
                );
                Err(Error::new(ErrorKind::Failed, text).into())
            }
            _ => Ok(true),
        }
    }

    pub(crate) fn connect(&self) -> Result<Client> {
        let mut client = self.dial()?;
        if !self.has_system(&mut client)? {
            let text = format!(
                "the queue store {} has no system {}; check the name, or make its tables with {}",
                self.target,
                self.system.0,
                Remedy::CreateStore
            );
            return Err(Error::new(ErrorKind::Invalid, text)
                .with_remedies([Remedy::CreateStore])
                .into());
        }
        Ok(client)
    }

    /// If the server's disk is full, the queues also give up what they retain.
    pub(crate) fn explain(&self, failure: Failure, queue: Option<&Name>) -> Error {
        let place = format!("the queue store {}", self.target);
        let (kind, cause) = match failure {
            Failure::Queue(error) => return error,
            Failure::NoRow => (ErrorKind::Gap, "the row of a cursor is missing".to_owned()),
            Failure::Column(name) => (
                ErrorKind::Failed,
                format!("its column {name} is not as tjnl made it; undo the change to the table"),
            ),
            Failure::Database(error) => match error.code() {
                Some("42P01") if queue.is_some() => (ErrorKind::Gap, error.to_string()),
                Some("42501") => (
                    ErrorKind::Failed,
                    format!("{error}; docs/queues.md lists the rights that the role needs"),
                ),
                Some(DISK_FULL) => {
                    // Whoever tries again reports it if this has not helped.
                    let _ = self
                        .dial()
                        .and_then(|mut client| retention::give_up(&mut client, &self.system));
                    (kind(&error), error.to_string())
                }
                _ => (kind(&error), error.to_string()),
            },
        };
        match queue {
            Some(name) if kind == ErrorKind::Gap => {
                let delete = Remedy::ForceDeleteQueue { queue: name.to_string() };
                let text = format!(
                    "queue {name} has a gap: in {place}, {cause}. To give up all that it holds, \
                     run {delete}"
                );
                Error::new(kind, text).with_remedies([delete])
            }
            _ => Error::new(kind, format!("{place} failed: {cause}")),
        }
    }
}

fn kind(error: &tjnl_pg_connect::Error) -> ErrorKind {
    match error {
        error if error.is_transient() => ErrorKind::Transient,
        error if error.is_config() => ErrorKind::Invalid,
        _ => ErrorKind::Failed,
    }
}

/// A connection for one queue. After a failure it does no more work.
pub(crate) struct Session {
    server: Arc<Server>,
    queue: Name,
    client: Client,
    failed: bool,
}

impl Session {
    pub(crate) fn open(server: &Arc<Server>, queue: &Name) -> tjnl_queue::Result<Self> {
        let client = server.connect().map_err(|failure| server.explain(failure, None))?;
        Ok(Self { server: server.clone(), queue: queue.clone(), client, failed: false })
    }

    pub(crate) fn run<T>(
        &mut self,
        work: impl FnOnce(&mut Client) -> Result<T>,
    ) -> tjnl_queue::Result<T> {
        if self.failed {
            let text = format!("an earlier use of queue {} failed; open it again", self.queue);
            return Err(Error::new(ErrorKind::Transient, text));
        }
        let result = work(&mut self.client);
        let result = result.map_err(|failure| self.server.explain(failure, Some(&self.queue)));
        self.failed = result.is_err();
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Transient) {
            *self.server.last_loss.lock() = Some(Instant::now());
        }
        result
    }

    /// Runs a call of a locking function. It waits a moment, for a server process whose client has
    /// just died, which may even be finishing a commit.
    pub(crate) fn lock(&mut self, call: &str, role: Role<'_>) -> tjnl_queue::Result<()> {
        let sql = format!("SELECT set_config('lock_timeout', '1s', true); SELECT {call}");
        let locked = self.run(|client| match client.batch_execute(&sql) {
            Err(Failure::Database(error)) if error.code() == Some("55P03") => Ok(false),
            result => result.map(|()| true),
        })?;
        if locked {
            return Ok(());
        }
        Err(match *self.server.last_loss.lock() {
            Some(loss) if loss.elapsed() < LINGER => Error::new(
                ErrorKind::Transient,
                format!(
                    "queue {} is in use, perhaps still by the connection that broke",
                    self.queue
                ),
            ),
            _ => busy(&self.queue, role),
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Closing frees the locks too, but a moment after it returns.
        if !self.failed {
            let sql = "BEGIN; ROLLBACK; SELECT pg_advisory_unlock_all()";
            let _ = self.client.farewell(sql, UNLOCK_WAIT);
        }
    }
}
