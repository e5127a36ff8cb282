//! A system on either kind of database, for tests that say the same of both.

use serde_json::Value;
use tjnl_testkit::Replayer;
use tjnl_testkit::postgres::Cluster;
use tjnl_testkit::sqlite::Shell;

use super::output;
use crate::harness::Site;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Postgres,
    Sqlite,
}

pub(super) struct Shop {
    pub(super) site: Site,
    database: Database,
}

enum Database {
    Postgres(String),
    Sqlite(Shell),
}

impl Shop {
    /// A database with this schema, and a configuration with these sections.
    pub(super) fn new(kind: Kind, schema: &str, sections: &str) -> Self {
        let site = Site::new();
        let database = match kind {
            Kind::Postgres => Database::Postgres(Cluster::shared().create_database()),
            Kind::Sqlite => {
                let mut shell = Shell::open(&site.path("shop.db"));
                shell.run("PRAGMA journal_mode = WAL;");
                Database::Sqlite(shell)
            }
        };
        let mut shop = Self { site, database };
        shop.sql(schema);
        shop.configure(sections);
        shop
    }

    /// The same, once its first snapshot has been passed on.
    pub(super) fn start(kind: Kind, schema: &str, sections: &str) -> Self {
        let shop = Self::new(kind, schema, sections);
        shop.site.ok("tjnl init --snapshot --mend");
        shop.site.ok("tjnl run --once");
        shop
    }

    pub(super) fn configure(&self, sections: &str) {
        let source = match &self.database {
            Database::Postgres(name) => Cluster::shared().url(name),
            Database::Sqlite(_) => "sqlite:shop.db".to_owned(),
        };
        self.site.write("tjnl.toml", format!("source = '{source}'\n{sections}"));
    }

    pub(super) fn sql(&mut self, sql: &str) {
        match &mut self.database {
            Database::Postgres(name) => Cluster::shared().client(name).batch_execute(sql).unwrap(),
            Database::Sqlite(shell) => _ = shell.run(&format!("{sql};")),
        }
    }

    /// These columns of each row of a table, as JSON objects.
    pub(super) fn rows(&mut self, table: &str, columns: &[&str]) -> Vec<Value> {
        let pairs: Vec<_> = columns.iter().map(|column| format!("'{column}', {column}")).collect();
        let pairs = pairs.join(", ");
        let lines: Vec<String> = match &mut self.database {
            Database::Postgres(name) => {
                let query = format!("SELECT json_build_object({pairs})::text FROM {table}");
                let rows = Cluster::shared().client(name).query(&query, &[]).unwrap();
                rows.iter().map(|row| row.get(0)).collect()
            }
            Database::Sqlite(shell) => {
                let query = format!("SELECT json_object({pairs}) FROM {table};");
                shell.run(&query).lines().map(str::to_owned).collect()
            }
        };
        lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// What a strict replay of a queue's files gives of the first of these tables, each with its key.
    pub(super) fn replayed(&self, queue: &str, tables: &[(&str, &[&str])]) -> Vec<String> {
        let declare = |replayer: Replayer, (name, key): &(&str, &[&str])| replayer.table(name, key);
        let mut replayer = tables.iter().fold(Replayer::default(), declare);
        replayer.apply(&output(&self.site, queue)).unwrap();
        sorted(replayer.rows(tables[0].0).iter().map(|row| serde_json::json!(row)))
    }
}

/// Rows as texts, in an order that depends on their content alone.
pub(super) fn sorted(rows: impl IntoIterator<Item = Value>) -> Vec<String> {
    let text = |mut row: Value| {
        row.sort_all_objects();
        row.to_string()
    };
    let mut rows: Vec<_> = rows.into_iter().map(text).collect();
    rows.sort();
    rows
}
