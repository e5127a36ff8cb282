//! A throwaway PostgreSQL server that syncs, with the workload's table.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tjnl_testkit::postgres::{Client, Cluster, programs};

/// The database, and the publication that every contender but tjnl reads.
pub(crate) const DATABASE: &str = "postgres";
pub(crate) const PUBLICATION: &str = "peers";

const SETTINGS: &[&str] = &[
    "fsync = on",
    "shared_buffers = 128MB",
    "max_wal_size = 8GB",
    "timezone = 'UTC'",
    // Background work would fall on whichever contender runs at the time.
    "autovacuum = off",
    "checkpoint_timeout = 1h",
    // A subscription starts as soon as it is enabled.
    "wal_retrieve_retry_interval = 10ms",
    // Every scan starts at the first row.
    "synchronize_seqscans = off",
];

pub(crate) struct Server {
    pub(crate) sql: Client,
    cluster: Cluster,
}

impl Server {
    pub(crate) fn start() -> Result<Self> {
        let cluster = Cluster::start_with(SETTINGS);
        let mut sql = cluster.client(DATABASE);
        sql.batch_execute(include_str!("../../workloads/orders.sql"))?;
        sql.batch_execute(&format!("CREATE PUBLICATION {PUBLICATION} FOR TABLE orders"))?;
        Ok(Self { sql, cluster })
    }

    pub(crate) fn url(&self) -> String {
        self.cluster.url(DATABASE)
    }

    pub(crate) fn port(&self) -> u16 {
        self.cluster.port()
    }

    pub(crate) fn connect(&self) -> Client {
        self.cluster.client(DATABASE)
    }

    pub(crate) fn create_slot(&mut self, name: &str, plugin: &str) -> Result<()> {
        let create = format!("SELECT pg_create_logical_replication_slot('{name}', '{plugin}')");
        Ok(self.sql.batch_execute(&create)?)
    }

    /// Runs a statement, and puts all that it wrote on the disk. Returns where its WAL ends.
    pub(crate) fn load(&mut self, statement: &str) -> Result<String> {
        let mut loader = self.connect();
        // By the index, one statement changes its rows in the order of their keys.
        loader.batch_execute(
            "SET synchronous_commit = off; SET enable_seqscan = off; SET enable_bitmapscan = off",
        )?;
        loader.batch_execute(statement)?;
        let end = loader.query_one("SELECT pg_current_wal_insert_lsn()::text", &[])?.get(0);
        loader.batch_execute("CHECKPOINT")?;
        Ok(end)
    }

    /// Runs one command of psql, whose output goes to a file.
    pub(crate) fn psql(&self, command: &str, output: &Path) -> Command {
        let mut psql = self.client_program("psql");
        psql.args(["--no-psqlrc", "--quiet", "--command", command, "--output"]).arg(output);
        psql
    }

    /// Streams a slot to a file, with these options for its plugin.
    pub(crate) fn recvlogical(&self, slot: &str, options: &[&str], output: &Path) -> Command {
        let mut command = self.client_program("pg_recvlogical");
        command.args(["--start", "--no-loop", "--slot", slot, "--file"]).arg(output);
        command.args(options.iter().map(|option| format!("--option={option}")));
        command
    }

    /// Streams a slot to a file as `pgoutput` sends it.
    pub(crate) fn recvlogical_raw(&self, slot: &str, output: &Path) -> Command {
        let publication = format!("publication_names={PUBLICATION}");
        self.recvlogical(slot, &["proto_version=1", &publication], output)
    }

    fn client_program(&self, name: &str) -> Command {
        let mut command = Command::new(programs().join(name));
        command.args(["--dbname", &self.url()]);
        command
    }
}
