//! The store: opening the ends of its queues, and all that takes no role.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use tjnl_pg_connect::Target;
use tjnl_queue::store::{
    Appender, Bookmark, Change, Claim, Contents, Mode, Reader, Resume, Retained, Role, Store,
    Terms, Verdict, VisitReceipt,
};
use tjnl_queue::{Address, Name, Queue, Result};

use crate::appender::PgAppender;
use crate::client::Client;
use crate::reader::{self, PgReader};
use crate::session::{self, Server, Session};
use crate::tables::{System, Tables, bytes};
use crate::{catalog, create_script, drop_script, retention};

/// One system's queues in a PostgreSQL database. It connects when it is first used.
#[derive(Clone)]
pub struct PostgresStore {
    server: Arc<Server>,
    /// For all that takes no role. It is dropped after a failure, and made again when next needed.
    shared: Arc<Mutex<Option<Client>>>,
}

impl PostgresStore {
    /// The store of `system`, whose name is a letter, then up to 7 letters or digits.
    pub fn new(target: Target, system: &str) -> Result<Self> {
        let server = Arc::new(Server::new(target, System::new(system)?));
        Ok(Self { server, shared: Arc::default() })
    }

    /// Runs [`create_script`]. Returns false if the tables were there already.
    pub fn create_tables(&self) -> Result<bool> {
        self.script(&create_script(&self.server.system.0)?, false)
    }

    /// Runs [`drop_script`], whatever the queues hold. Returns false if the tables were not there.
    pub fn drop_tables(&self) -> Result<bool> {
        *self.shared.lock() = None;
        self.script(&drop_script(&self.server.system.0)?, true)
    }

    /// Whether the management tables are there.
    pub fn has_tables(&self) -> Result<bool> {
        let found = self.server.dial().and_then(|mut client| self.server.has_system(&mut client));
        found.map_err(|failure| self.server.explain(failure, None))
    }

    fn script(&self, script: &str, needs_tables: bool) -> Result<bool> {
        let run = || -> session::Result<bool> {
            let mut client = self.server.dial()?;
            // Two systems that are set up at once would both try to make the schema.
            client.batch_execute("SELECT pg_advisory_lock(hashtext('tjnl_queue'), 0)")?;
            let applies = self.server.has_system(&mut client)? == needs_tables;
            if applies {
                client.batch_execute(script)?;
            }
            Ok(applies)
        };
        run().map_err(|failure| self.server.explain(failure, None))
    }

    fn run<T>(
        &self,
        queue: Option<&Name>,
        work: impl FnOnce(&mut Client, &System) -> session::Result<T>,
    ) -> Result<T> {
        let mut shared = self.shared.lock();
        let connected = shared.take().map_or_else(|| self.server.connect(), Ok);
        let mut client = connected.map_err(|failure| self.server.explain(failure, None))?;
        let result = work(&mut client, &self.server.system);
        *shared = result.is_ok().then_some(client);
        result.map_err(|failure| self.server.explain(failure, queue))
    }

    fn in_queue<T>(
        &self,
        queue: &Queue,
        work: impl FnOnce(&mut Client, &Tables) -> session::Result<T>,
    ) -> Result<T> {
        self.run(Some(&queue.name), |client, system| {
            let tables = catalog::tables(client, system, queue)?;
            work(client, &tables)
        })
    }

    /// Locks first, and only then looks for the queue, which cannot be deleted after that.
    fn session(
        &self,
        queue: &Queue,
        lock: impl FnOnce(&mut Session, &Tables) -> Result<()>,
    ) -> Result<(Session, Tables)> {
        let (mut session, system) =
            (Session::open(&self.server, &queue.name)?, &self.server.system);
        lock(&mut session, &Tables::new(system, queue, 0))?;
        let tables = session.run(|client| catalog::tables(client, system, queue))?;
        Ok((session, tables))
    }
}

fn lock_consumer(session: &mut Session, tables: &Tables) -> Result<()> {
    session.lock(&format!("pg_advisory_lock({})", tables.consumer_key()), Role::Consumer)
}

impl Store for PostgresStore {
    fn queues(&self) -> Result<Vec<Queue>> {
        self.run(None, |client, system| catalog::queues(client, system, None))
    }

    fn queue(&self, name: &Name) -> Result<Option<Queue>> {
        self.run(None, |client, system| Ok(catalog::queues(client, system, Some(name))?.pop()))
    }

    fn create(&self, queue: &Queue) -> Result<bool> {
        self.run(None, |client, system| catalog::create(client, system, queue))
    }

    fn alter(&self, queue: &Queue, change: &Change<'_>) -> Result<()> {
        self.run(None, |client, system| catalog::alter(client, system, queue, change))
    }

    fn delete(&self, queue: &Queue, verdict: &Verdict<'_>) -> Result<()> {
        let system = &self.server.system;
        let mut session = Session::open(&self.server, &queue.name)?;
        let (mut note, mut drop) = (None, String::new());
        if queue.kind.is_stored() {
            let tables = Tables::new(system, queue, 0);
            PgAppender::lock(&mut session, &tables, "", Mode::Direct)?;
            lock_consumer(&mut session, &tables)?;
            (note, drop) = (verdict(self.contents(queue))?, tables.drop());
        }
        session.run(|client| catalog::delete(client, system, queue, note, &drop))
    }

    fn addresses(&self) -> Result<Vec<Address>> {
        self.run(None, catalog::addresses)
    }

    fn set_address(&self, name: &Name, address: Option<&Address>) -> Result<()> {
        self.run(None, |client, system| catalog::set_address(client, system, name, address))
    }

    fn attach(&self, queue: &Queue, new: &[(String, Vec<u8>)]) -> Result<()> {
        self.in_queue(queue, |client, Tables { attachments, write, own, .. }| {
            new.iter().try_for_each(|(name, content)| {
                client.batch_execute(&format!(
                    "SELECT FROM {write} WHERE {own} FOR UPDATE;
                     INSERT INTO {attachments} SELECT coalesce(max(ordinal), 0) + 1, '{name}', {}
                     FROM {attachments} ON CONFLICT (name) DO NOTHING",
                    bytes(content)
                ))
            })
        })
    }

    fn attachments(&self, queue: &Queue, skip: usize) -> Result<Vec<(String, Vec<u8>)>> {
        self.in_queue(queue, |client, Tables { attachments, .. }| {
            let sql =
                format!("SELECT name, content FROM {attachments} ORDER BY ordinal OFFSET {skip}");
            client.query(&sql, &[])?.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect()
        })
    }

    fn appender(
        &self,
        queue: &Queue,
        sender: &str,
        mode: Mode,
    ) -> Result<(Box<dyn Appender>, Resume)> {
        let (session, tables) =
            self.session(queue, |session, tables| PgAppender::lock(session, tables, sender, mode))?;
        PgAppender::open(session, tables, sender, mode)
    }

    fn claim(&self, queue: &Queue) -> Result<(Box<dyn Claim>, Bookmark)> {
        let (session, tables) = self.session(queue, lock_consumer)?;
        let mut reader = PgReader::open(session, tables)?;
        let bookmark = reader.listen()?;
        Ok((Box::new(reader), bookmark))
    }

    fn reader(&self, queue: &Queue) -> Result<Box<dyn Reader>> {
        let (session, tables) = self.session(queue, |_, _| Ok(()))?;
        Ok(Box::new(PgReader::open(session, tables)?))
    }

    fn contents(&self, queue: &Queue) -> Result<Contents> {
        self.in_queue(queue, reader::contents)
    }

    fn retained(&self, queue: &Queue, terms: Terms) -> Result<Retained> {
        self.in_queue(queue, |client, tables| retention::retained(client, tables, terms))
    }

    fn receipts(
        &self,
        queue: &Queue,
        mut numbers: Range<u64>,
        visit: &mut VisitReceipt<'_>,
    ) -> Result<()> {
        // The connection is not held during a visit, which may use the store.
        while !numbers.is_empty() {
            let page = self
                .in_queue(queue, |client, tables| retention::receipts(client, tables, &numbers))?;
            numbers.start = page.last().map_or(numbers.end, |(number, _)| number + 1);
            if page.iter().any(|(number, bytes)| visit(*number, bytes).is_break()) {
                break;
            }
        }
        Ok(())
    }

    fn sweep(&self, queue: &Queue, terms: Terms) -> Result<bool> {
        self.in_queue(queue, |client, tables| retention::sweep(client, tables, terms))
    }
}
