//! What a container needs: `run --init`, a configuration in the environment, and `--listen`.

mod environment;
mod first_process;
mod guide;
#[cfg(feature = "listen")]
mod listen;
mod starts;

use std::collections::BTreeSet;
use std::process::Command;

use tjnl_testkit::postgres::Cluster;

use crate::harness::{Ran, Running, Site, eventually, json_lines};

const T: &str = "CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t VALUES (1)";

/// A working directory and variables, which each command gets.
struct Container {
    site: Site,
    variables: Vec<(&'static str, String)>,
}

/// A source that has the table `t`.
enum Shop {
    Sqlite(Site),
    Postgres(String),
}

impl Shop {
    fn sqlite() -> Self {
        Self::Sqlite(Site::new()).after(T)
    }

    fn postgres() -> Self {
        Self::Postgres(Cluster::shared().create_database()).after(T)
    }

    fn after(self, sql: &str) -> Self {
        self.sql(sql);
        self
    }

    fn sql(&self, sql: &str) {
        match self {
            Self::Sqlite(site) => {
                let db = rusqlite::Connection::open(site.path("shop.db")).unwrap();
                db.execute_batch(sql).unwrap();
            }
            Self::Postgres(name) => Cluster::shared().client(name).batch_execute(sql).unwrap(),
        }
    }

    fn url(&self) -> String {
        match self {
            Self::Sqlite(site) => format!("sqlite:{}", site.path("shop.db").display()),
            Self::Postgres(name) => Cluster::shared().url(name),
        }
    }

    /// How many journals have capture installed in it.
    fn installations(&self) -> i64 {
        match self {
            Self::Sqlite(site) => {
                let db = rusqlite::Connection::open(site.path("shop.db")).unwrap();
                let logs = "SELECT count(*) FROM sqlite_schema WHERE name GLOB '_tjnl_*_log'";
                db.query_row(logs, [], |row| row.get(0)).unwrap()
            }
            Self::Postgres(name) => {
                let slots = "SELECT count(*) FROM pg_replication_slots WHERE database = $1";
                Cluster::shared().client(name).query_one(slots, &[name]).unwrap().get(0)
            }
        }
    }
}

impl Container {
    fn of(source: &str) -> Self {
        Self { site: Site::new(), variables: vec![("TJNL_SOURCE", source.to_owned())] }
    }

    /// One that makes files in `out`.
    fn extracting(shop: &Shop) -> Self {
        Self::of(&shop.url()).with("TJNL_DIR", "out")
    }

    fn with(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.to_owned()));
        self
    }

    fn start(&self, command: &mut Command) -> Running {
        command.current_dir(self.site.path("")).env_remove("TJNL_CONFIG");
        Running::start(command.envs(self.variables.iter().cloned()))
    }

    fn spawn(&self, line: &str) -> Running {
        self.start(&mut self.site.command(line))
    }

    fn run(&self, line: &str) -> Ran {
        self.spawn(line).wait()
    }

    #[track_caller]
    fn ok(&self, line: &str) -> Ran {
        self.run(line).exits(0)
    }

    /// Each line in `dir`, as its operation and its id: `t`, `r1`, `c2`.
    fn changes(&self, dir: &str) -> Vec<String> {
        let files = self.site.files(dir, ".jsonl");
        let lines = files.iter().flat_map(|file| json_lines(&self.site.read(file)));
        let id = |line: &serde_json::Value| line["after"]["id"].as_i64().map(|id| id.to_string());
        lines.map(|l| l["op"].as_str().unwrap().to_owned() + &id(&l).unwrap_or_default()).collect()
    }

    /// The names in its working directory.
    fn names(&self) -> BTreeSet<String> {
        let paths = self.site.files("", "");
        paths.iter().map(|path| path.file_name().unwrap().to_str().unwrap().to_owned()).collect()
    }
}

#[track_caller]
fn await_words(running: &Running, words: &str) {
    eventually(&format!("it says {words:?}"), || running.stderr().contains(words));
}
