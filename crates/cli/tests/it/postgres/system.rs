//! A PostgreSQL database, and a system that captures it.

use tjnl_testkit::postgres::{Client, Cluster, NoTls};

use super::tables::read_tables;
use crate::replay::{Replayed, Source, Tables};

/// Whom both tjnl and the application log in as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Superuser,
    /// Owns the database and may replicate, but cannot create event triggers.
    Owner,
}

pub(super) const ROLES: [Role; 2] = [Role::Superuser, Role::Owner];

/// Two tables with a row each.
pub(super) const T_AND_OTHER: &str = "
    CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);
    CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1)";

pub(super) type System<'a> = Replayed<Postgres<'a>>;

pub(super) struct Postgres<'a> {
    pub(super) database: String,
    pub(super) user: String,
    /// The application's session.
    pub(super) client: Client,
    cluster: &'a Cluster,
}

impl<'a> System<'a> {
    /// Captures a new database of the shared cluster, whose first snapshot has been replayed.
    pub(super) fn new(role: Role, schema: &str) -> Self {
        Self::on(Cluster::shared(), role, schema, "")
    }

    /// The same on any cluster. `settings` go on from the end of `[capture.main]`.
    pub(super) fn on(cluster: &'a Cluster, role: Role, schema: &str, settings: &str) -> Self {
        let mut system = Self::empty(cluster, role);
        system.sql(schema);
        system.init(settings);
        system.run_once().is_true();
        system
    }

    /// A new database, which nothing captures yet.
    pub(super) fn empty(cluster: &'a Cluster, role: Role) -> Self {
        let database = cluster.create_database();
        let user = format!("user_{database}");
        let rights = if role == Role::Superuser { "SUPERUSER" } else { "REPLICATION" };
        let create =
            format!("CREATE ROLE {user} LOGIN {rights}; ALTER DATABASE {database} OWNER TO {user}");
        cluster.client("postgres").batch_execute(&create).unwrap();
        let client = connect(&cluster.url_as(&user, &database));
        Self::of(Postgres { database, user, client, cluster })
    }

    /// Another session of the application.
    pub(super) fn session(&self) -> Client {
        connect(&self.url())
    }

    /// Makes a role with no rights, and returns its name and a session of it.
    pub(super) fn guest(&self) -> (String, Client) {
        let name = format!("guest_{}", self.database);
        self.as_admin(&format!("CREATE ROLE {name} LOGIN"));
        let client = connect(&self.cluster.url_as(&name, &self.database));
        (name, client)
    }

    /// Runs statements as one transaction of the application.
    #[track_caller]
    pub(super) fn sql(&mut self, sql: &str) {
        if let Err(error) = self.client.batch_execute(sql) {
            panic!("{sql}: {error:?}");
        }
    }

    #[track_caller]
    pub(super) fn as_admin(&self, sql: &str) {
        self.cluster.client(&self.database).batch_execute(sql).unwrap();
    }

    /// Whether a query finds a row.
    pub(super) fn finds(&mut self, query: &str) -> bool {
        !self.client.query(query, &[]).unwrap().is_empty()
    }

    /// The server's major version.
    pub(super) fn version(&mut self) -> i32 {
        let query = "SELECT current_setting('server_version_num')::int / 10000";
        self.client.query_one(query, &[]).unwrap().get(0)
    }

    /// Commits `sql` together with the application's checkpoint `APP`, and returns its id.
    #[track_caller]
    pub(super) fn sql_checkpoint(&mut self, sql: &str) -> usize {
        self.sql(&format!("SELECT tjnl.checkpoint('APP', '{}'); {sql}", self.next_id()));
        self.record()
    }
}

impl Source for Postgres<'_> {
    fn url(&self) -> String {
        self.cluster.url_as(&self.user, &self.database)
    }

    fn tables(&mut self) -> Tables {
        read_tables(&mut self.client)
    }
}

/// Gives the slot back, since the shared cluster has only so many.
impl Drop for Postgres<'_> {
    fn drop(&mut self) {
        if let Ok(mut admin) = Client::connect(&self.cluster.url("postgres"), NoTls) {
            let slots = format!("FROM pg_replication_slots WHERE database = '{}'", self.database);
            let _ = admin.batch_execute(&format!(
                "SELECT pg_terminate_backend(active_pid, 5000) {slots};
                 SELECT pg_drop_replication_slot(slot_name) {slots}"
            ));
        }
    }
}

/// The timeout only ever ends a test that has failed.
fn connect(url: &str) -> Client {
    let mut client = Client::connect(url, NoTls).unwrap();
    client.batch_execute("SET statement_timeout = '120s'").unwrap();
    client
}
