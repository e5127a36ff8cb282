//! A database, a system that captures it, and what has arrived, as short lines of text.

use std::hash::{BuildHasher, RandomState};

use tjnl_model::admin::{Admin, Finding, Install, Installed, Owner, SnapshotRequest};
use tjnl_model::scope::Scope;
use tjnl_model::source::Source;
use tjnl_model::{Fault, Table, TableChange, Value};
use tjnl_pg_connect::postgres::{Client, NoTls, SimpleQueryMessage};
use tjnl_source_postgres::PostgresAdmin;
use tjnl_testkit::postgres::Cluster;
use tjnl_testkit::{OwnedChange, OwnedValue, Recorded, Recorder};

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
        let mut options = Install::default();
        set(&mut options);
        let installed = self.admin.install(&options)?;
        self.journal.position = Some(installed.position.clone());
        Ok(installed)
    }

    pub(crate) fn request(&mut self, tables: &[&str], queue: Option<&str>) -> Result<(), Fault> {
        let mut request = SnapshotRequest::default();
        request.tables = tables.iter().map(|&table| table.to_owned()).collect();
        request.only_queue = queue.map(str::to_owned);
        self.admin.snapshot(&request)
    }

    pub(crate) fn open(&mut self) -> Result<Box<dyn Source>, Fault> {
        self.journal.forget_uncommitted();
        self.admin.open(self.journal.position.as_ref().unwrap())
    }

    /// One run of capture. Each transaction or checkpoint that it brought is a line.
    pub(crate) fn try_run(&mut self) -> Result<Vec<String>, Fault> {
        let mut source = self.open()?;
        self.journal.read_until(&mut *source, |_, batch| {
            self.stale.clone_from(&batch.stale_tables);
            batch.caught_up
        })?;
        Ok(self.take_lines())
    }

    #[track_caller]
    pub(crate) fn run(&mut self) -> Vec<String> {
        self.try_run().unwrap()
    }

    pub(crate) fn take_lines(&mut self) -> Vec<String> {
        let line = |entry| match entry {
            Recorded::Checkpoint(checkpoint) => format!("checkpoint {checkpoint}"),
            Recorded::Transaction(changes, commit) => {
                let queue = commit.only_queue.map(|queue| format!(" for {queue}"));
                changes.iter().map(show).collect::<Vec<_>>().join("; ") + &queue.unwrap_or_default()
            }
        };
        self.journal.entries.drain(..).map(line).collect()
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

pub(crate) fn lines_of(findings: &[Finding]) -> String {
    let line = |f: &Finding| {
        format!("{:?}: {} {}\n", f.severity, f.message, f.remedy.as_deref().unwrap_or(""))
    };
    findings.iter().map(line).collect()
}

#[track_caller]
pub(crate) fn assert_has(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "{words:?} is not in: {text}");
}

#[track_caller]
pub(crate) fn eventually(mut condition: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < 120, "it never happened");
        std::thread::sleep(std::time::Duration::from_millis(20));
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

fn show((table, change): &(Table, OwnedChange)) -> String {
    let letter = change.operation().letter();
    let cell = |value: &OwnedValue| match value.value() {
        Value::Int(n) => n.to_string(),
        Value::Text(text) if text.len() > 100 => format!("{} bytes", text.len()),
        Value::Text(text) => text.to_owned(),
        other => format!("{other:?}"),
    };
    let row =
        |row: &[OwnedValue]| format!("({})", row.iter().map(cell).collect::<Vec<_>>().join(","));
    let rows: String = change.old_row().into_iter().chain(change.new_row()).map(row).collect();
    format!("{letter} {}{rows}", table.name())
}
