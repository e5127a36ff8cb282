//! A database, a system that captures it, and what has arrived, as short lines of text.

use std::hash::{BuildHasher, RandomState};

use tjnl_model::admin::{Admin, Install, Installed, Owner, SnapshotRequest};
use tjnl_model::scope::Scope;
use tjnl_model::source::Source;
use tjnl_model::{Fault, TableChange};
use tjnl_pg_connect::postgres::{Client, NoTls, SimpleQueryMessage};
use tjnl_source_postgres::PostgresAdmin;
use tjnl_testkit::Recorder;
use tjnl_testkit::postgres::Cluster;
pub(crate) use tjnl_testkit::source_contract::runs::{assert_has, eventually, lines_of};

pub(crate) struct System<'a> {
    pub(crate) cluster: &'a Cluster,
    /// Also the name of the role that owns it.
    pub(crate) database: String,
    pub(crate) admin: PostgresAdmin,
    pub(crate) journal: Recorder,
    /// The tables that the last run could not bring up to date.
    pub(crate) stale: Vec<TableChange>,
    id: u128,
}

impl System<'static> {
    pub(crate) fn new(schema: &str) -> Self {
        Self::on(Cluster::shared(), schema)
    }

    pub(crate) fn started(schema: &str) -> Self {
        let mut system = Self::new(schema);
        system.install(|_| {}).unwrap();
        system
    }
}

impl<'a> System<'a> {
    pub(crate) fn on(cluster: &'a Cluster, schema: &str) -> Self {
        let name = cluster.create_database();
        let sql =
            format!("CREATE ROLE {name} LOGIN REPLICATION; ALTER DATABASE {name} OWNER TO {name}");
        cluster.client("postgres").batch_execute(&sql).unwrap();
        let system = Self::of(cluster, name);
        system.sql(schema);
        system
    }

    /// A started system whose role may create event triggers.
    pub(crate) fn of_superuser(cluster: &'a Cluster, schema: &str) -> Self {
        let mut system = Self::on(cluster, schema);
        system.as_superuser(&format!("ALTER ROLE {} SUPERUSER", system.database));
        system.install(|_| {}).unwrap();
        system
    }

    /// Another system of the same name, in a database that exists.
    pub(crate) fn of(cluster: &'a Cluster, database: String) -> Self {
        let id = RandomState::new().hash_one(0).into();
        let owner = Owner::new("TRM001", id, Scope::everything());
        let admin = PostgresAdmin::new(&cluster.url_as(&database, &database), owner).unwrap();
        Self { cluster, database, admin, journal: Recorder::default(), stale: Vec::new(), id }
    }

    pub(crate) fn set_scope(&mut self, scope: Scope) {
        let url = self.cluster.url_as(&self.database, &self.database);
        self.admin = PostgresAdmin::new(&url, Owner::new("TRM001", self.id, scope)).unwrap();
    }

    pub(crate) fn set_backlog_step(&mut self, bytes: u64) {
        let url = self.cluster.url_as(&self.database, &self.database);
        let owner = Owner::new("TRM001", self.id, Scope::everything());
        self.admin = PostgresAdmin::new(&url, owner).unwrap().backlog_step_bytes(bytes);
    }

    pub(crate) fn move_to(&mut self, cluster: &'a Cluster) {
        self.cluster = cluster;
        self.set_scope(Scope::everything());
    }

    pub(crate) fn slot(&self) -> String {
        format!("tjnl_trm001_{:032x}", self.id)
    }

    pub(crate) fn client(&self) -> Client {
        Client::connect(&self.cluster.url_as(&self.database, &self.database), NoTls).unwrap()
    }

    /// Runs statements as one transaction, and returns the first value of the last row.
    pub(crate) fn sql(&self, sql: &str) -> String {
        last_value(&mut self.client(), sql)
    }

    pub(crate) fn as_superuser(&self, sql: &str) -> String {
        last_value(&mut self.cluster.client(&self.database), sql)
    }

    /// A column of our row of `pg_replication_slots`.
    pub(crate) fn of_slot(&self, column: &str) -> String {
        self.sql(&format!(
            "SELECT {column} FROM pg_replication_slots WHERE slot_name = '{}'",
            self.slot()
        ))
    }

    pub(crate) fn install(&mut self, set: impl FnOnce(&mut Install)) -> Result<Installed, Fault> {
        self.journal.install(&mut self.admin, set)
    }

    pub(crate) fn request(&mut self, tables: &[&str], queue: Option<&str>) -> Result<(), Fault> {
        let mut request = SnapshotRequest::default();
        request.tables = tables.iter().map(|&table| table.to_owned()).collect();
        request.only_queue = queue.map(str::to_owned);
        self.admin.snapshot(&request)
    }

    pub(crate) fn open(&mut self) -> Result<Box<dyn Source>, Fault> {
        self.journal.reopen(&mut self.admin)
    }

    /// One run of capture. Each transaction or checkpoint that it brought is a line.
    pub(crate) fn try_run(&mut self) -> Result<Vec<String>, Fault> {
        self.stale = self.journal.run_once(&mut self.admin)?;
        Ok(self.take_lines())
    }

    #[track_caller]
    pub(crate) fn run(&mut self) -> Vec<String> {
        self.try_run().unwrap()
    }

    pub(crate) fn take_lines(&mut self) -> Vec<String> {
        self.journal.take_lines()
    }

    pub(crate) fn status(&mut self) -> String {
        let lag = self.admin.lag(self.journal.position.as_ref().unwrap()).unwrap();
        lines_of(&lag.findings)
    }
}

impl Drop for System<'_> {
    fn drop(&mut self) {
        let _ = self.admin.detach();
    }
}

fn last_value(client: &mut Client, sql: &str) -> String {
    let messages = client.simple_query(sql).unwrap();
    let value = messages.iter().rev().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0),
        _ => None,
    });
    value.unwrap_or_default().to_owned()
}
