//! A database, a system that captures it, and the copies that its queues give.

use std::collections::BTreeMap;
use std::thread;

use rustix::process::Signal;
use serde_json::Value;
use tjnl_testkit::postgres::{Client, Cluster, NoTls};

use super::copy::{Replica, Tables, name_of, read_tables, strings};
use crate::harness::{Ran, Running, Site, eventually, json_lines};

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

pub(super) struct System<'a> {
    pub(super) site: Site,
    pub(super) database: String,
    pub(super) user: String,
    /// The application's session.
    pub(super) client: Client,
    cluster: &'a Cluster,
    run: Option<Running>,
    /// For each queue, how many batches have been replayed, and the result.
    replicas: BTreeMap<String, (usize, Replica)>,
    /// The tables at each checkpoint, whose id is its index.
    recorded: Vec<Tables>,
}

/// Some batches in a row.
#[derive(Default)]
pub(super) struct Period {
    pub(super) manifests: Vec<Value>,
    pub(super) lines: Vec<Value>,
    /// Where the copy was wrong, at a checkpoint or at the end.
    pub(super) differences: Vec<String>,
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
        Self {
            site: Site::new(),
            client: connect(&cluster.url_as(&user, &database)),
            database,
            user,
            cluster,
            run: None,
            replicas: BTreeMap::new(),
            recorded: Vec::new(),
        }
    }

    pub(super) fn configure(&self, settings: &str) {
        let url = self.cluster.url_as(&self.user, &self.database);
        let config = format!(
            "source = '{url}'\n[[distribute]]\nqueue = 'Q'\ncapture = 'main'\n\
             [capture.main]\ncheckpoints = ['*']\n{settings}\n"
        );
        self.site.write("tjnl.toml", config);
    }

    pub(super) fn init(&self, settings: &str) -> Ran {
        self.configure(settings);
        self.site.ok("tjnl init --snapshot --mend")
    }

    /// Another session of the application.
    pub(super) fn session(&self) -> Client {
        connect(&self.cluster.url_as(&self.user, &self.database))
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

    /// Starts `tjnl run`, and waits until it has the capture role.
    pub(super) fn start(&mut self) {
        let mut run = self.site.spawn("tjnl run");
        eventually("capture runs", || {
            assert!(run.child.try_wait().unwrap().is_none(), "{}", run.stderr());
            self.status()["capture"]["running"] == true
        });
        self.run = Some(run);
    }

    /// Ends `tjnl run`, if it is up.
    pub(super) fn kill(&mut self) -> Option<Ran> {
        let mut run = self.run.take()?;
        let has_ended = run.child.try_wait().unwrap().is_some();
        Some(if has_ended { run.wait() } else { run.signal(Signal::KILL) })
    }

    pub(super) fn is_running(&self) -> bool {
        self.run.is_some()
    }

    pub(super) fn status(&self) -> Value {
        self.site.run("tjnl status --json --check --allow-stopped").json().remove(0)
    }

    /// Whether the system is unhealthy, with a problem that holds `words`.
    pub(super) fn complains_of(&self, words: &str) -> bool {
        let status = self.status();
        status["healthy"] == false && status["problems"].to_string().contains(words)
    }

    #[track_caller]
    pub(super) fn assert_healthy(&self) {
        let status = self.status();
        assert_eq!(status["healthy"], true, "{}", status["problems"]);
    }

    /// The id for the next checkpoint.
    pub(super) fn next_id(&self) -> usize {
        self.recorded.len()
    }

    /// Notes the tables as what the checkpoint with the next id must give, and returns that id.
    pub(super) fn record(&mut self) -> usize {
        self.recorded.push(read_tables(&mut self.client));
        self.recorded.len() - 1
    }

    /// Commits `sql` together with the application's checkpoint `APP`, and returns its id.
    #[track_caller]
    pub(super) fn sql_checkpoint(&mut self, sql: &str) -> usize {
        self.sql(&format!("SELECT tjnl.checkpoint('APP', '{}'); {sql}", self.next_id()));
        self.record()
    }

    /// Issues the checkpoint `DAY` by the command, and replays up to it.
    #[track_caller]
    pub(super) fn checkpoint(&mut self) -> Period {
        let id = self.record();
        self.site.ok(&format!("tjnl checkpoint DAY --id {id}"));
        if !self.is_running() {
            self.site.ok("tjnl run --once --only distribute");
        }
        let mut period = Period::default();
        eventually("the checkpoint arrives", || {
            period.append(self.extract("Q"));
            let has_arrived = period.at_checkpoint(id).is_some();
            assert!(has_arrived || self.is_running(), "the checkpoint was not journaled");
            has_arrived
        });
        period
    }

    /// Runs `tjnl run --once`, replays, and compares with the tables as they are now.
    #[track_caller]
    pub(super) fn run_once(&mut self) -> Period {
        self.site.ok("tjnl run --once");
        let mut period = self.extract("Q");
        period.differences.extend(self.differences());
        period
    }

    /// Reaches a point at which the copy must be right, whether or not `tjnl run` is up.
    #[track_caller]
    pub(super) fn settle(&mut self) -> Period {
        if self.is_running() { self.checkpoint() } else { self.run_once() }
    }

    /// Waits, with no checkpoint, until the copy of a table is right.
    #[track_caller]
    pub(super) fn await_copy(&mut self, table: &str) -> Period {
        let mut period = Period::default();
        eventually(&format!("the copy of {table} is right"), || {
            period.append(self.extract("Q"));
            !self.differences().iter().any(|text| text.starts_with(&format!("{table}:")))
        });
        period
    }

    /// How the copy differs from the tables as they are now.
    pub(super) fn differences(&mut self) -> Vec<String> {
        self.replicas["Q"].1.differences(&read_tables(&mut self.client), &[])
    }

    /// Runs `tjnl extract --until`. The next `extract` replays what it has published.
    pub(super) fn until(&self, name: &str, id: usize, timeout: &str) -> Ran {
        self.site.run(&format!(
            "tjnl extract Q --dir Q --format jsonl --json --until {name} --id {id} \
             --timeout {timeout}"
        ))
    }

    /// Drains a queue and replays its new batches. Only `APP` is excused its stale tables.
    pub(super) fn extract(&mut self, queue: &str) -> Period {
        let ran = self.site.run(&format!("tjnl extract {queue} --dir {queue} --format jsonl"));
        assert!(matches!(ran.status, Some(0 | 3)), "{ran:?}");
        let (replayed, replica) = self.replicas.entry(queue.to_owned()).or_default();
        let mut period = Period::default();
        for file in self.site.files(queue, ".jsonl").split_off(*replayed) {
            let manifest = self.site.read(file.with_added_extension("manifest.json"));
            let manifest: Value = serde_json::from_str(&manifest).unwrap();
            let lines = json_lines(&self.site.read(file));
            lines.iter().for_each(|line| replica.apply(&manifest, line));
            if let Some(id) = manifest["checkpoint_id"].as_str() {
                let stale = strings(&manifest["stale_tables"]);
                assert!(manifest["checkpoint"] == "APP" || stale.is_empty(), "{id}: {stale:?}");
                let found =
                    replica.differences(&self.recorded[id.parse::<usize>().unwrap()], &stale);
                period.differences.extend(found.iter().map(|d| format!("{d}, at checkpoint {id}")));
            }
            *replayed += 1;
            period.manifests.push(manifest);
            period.lines.extend(lines);
        }
        period
    }
}

/// Gives the slot back, since the shared cluster has only so many.
impl Drop for System<'_> {
    fn drop(&mut self) {
        let run = self.kill();
        if thread::panicking() {
            eprintln!("tjnl run logged:\n{}", run.map(|run| run.stderr).unwrap_or_default());
        }
        if let Ok(mut admin) = Client::connect(&self.cluster.url("postgres"), NoTls) {
            let slots = format!("FROM pg_replication_slots WHERE database = '{}'", self.database);
            let _ = admin.batch_execute(&format!(
                "SELECT pg_terminate_backend(active_pid, 5000) {slots};
                 SELECT pg_drop_replication_slot(slot_name) {slots}"
            ));
        }
    }
}

impl Period {
    /// Asserts that the copy was right wherever it was compared.
    #[track_caller]
    pub(super) fn is_true(&self) -> &Self {
        let first: Vec<_> = self.differences.iter().take(8).map(String::as_str).collect();
        assert!(first.is_empty(), "{}", first.join("\n"));
        self
    }

    /// The table of each truncate, sorted.
    pub(super) fn truncated(&self) -> Vec<String> {
        let truncates = self.lines.iter().filter(|line| line["op"] == "t");
        let mut names: Vec<_> = truncates.map(|line| name_of(&line["source"])).collect();
        names.sort();
        names
    }

    /// Each line, as `c t 1`: its operation, its table and any `id`.
    pub(super) fn outline(&self) -> Vec<String> {
        let outline = |line: &Value| {
            let [op, table] = [&line["op"], &line["source"]["table"]].map(|v| v.as_str().unwrap());
            match &line[if op == "d" { "before" } else { "after" }]["id"] {
                Value::Null => format!("{op} {table}"),
                id => format!("{op} {table} {id}"),
            }
        };
        self.lines.iter().map(outline).collect()
    }

    pub(super) fn table_changes(&self) -> Vec<&Value> {
        self.manifests.iter().filter_map(|m| m["table_changes"].as_array()).flatten().collect()
    }

    /// The tables with a change whose member `flag` has this value, sorted, once each.
    pub(super) fn reported(&self, flag: &str, value: bool) -> Vec<String> {
        let changes = self.table_changes().into_iter().filter(|change| change[flag] == value);
        let mut names: Vec<_> = changes.map(name_of).collect();
        names.sort();
        names.dedup();
        names
    }

    /// The manifest of the batch that ends at a checkpoint.
    pub(super) fn at_checkpoint(&self, id: usize) -> Option<&Value> {
        let id = id.to_string();
        self.manifests.iter().find(|manifest| manifest["checkpoint_id"] == id)
    }

    fn append(&mut self, next: Self) {
        self.manifests.extend(next.manifests);
        self.lines.extend(next.lines);
        self.differences.extend(next.differences);
    }
}

/// The timeout only ever ends a test that has failed.
fn connect(url: &str) -> Client {
    let mut client = Client::connect(url, NoTls).unwrap();
    client.batch_execute("SET statement_timeout = '120s'").unwrap();
    client
}
