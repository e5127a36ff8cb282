//! From MySQL and MariaDB to files.

mod blanks;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod differential;
mod forms;
mod random_ddl;
mod setup;
mod swaps;
mod types;

use serde_json::{Map, Value};
use tjnl_testkit::mysql::{Connection, Database, Kind, Server};

use crate::replay::{Replayed, Source, Tables};

/// The tables that `*` takes. Those of gh-ost and pt-online-schema-change are not among them.
const TABLES: &str = "
    SELECT table_name FROM information_schema.tables
    WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE'
    AND table_name NOT REGEXP '^_.*_(gho|ghc|del|new|old)$'";

type System = Replayed<Mysql>;

struct Mysql {
    db: Database,
    /// The application's session, as root.
    session: Connection,
}

/// Runs a test on MySQL and then on MariaDB. The output of one that fails says where it was.
fn on_both(mut test: impl FnMut(Kind)) {
    for kind in Kind::ALL {
        eprintln!("on {kind:?}");
        test(kind);
    }
}

impl System {
    /// Captures a new database of the shared server, whose first snapshot has been replayed.
    fn new(kind: Kind, schema: &str) -> Self {
        Self::on(Server::shared(kind), schema, "")
    }

    /// The same on any server. `settings` go on from the end of `[capture.main]`.
    fn on(server: &Server, schema: &str, settings: &str) -> Self {
        let mut system = Self::empty(server);
        system.sql(schema);
        system.init(settings);
        system.run_once().is_true();
        system
    }

    /// A new database, which nothing captures yet.
    fn empty(server: &Server) -> Self {
        let db = server.database();
        Self::of(Mysql { session: db.connect(), db })
    }

    /// The database that holds tjnl's objects.
    fn home(&self) -> String {
        format!("tjnl_{}", self.db.name())
    }

    /// Runs statements in the application's session. Each commits, unless one says `BEGIN`.
    #[track_caller]
    fn sql(&mut self, sql: &str) {
        if let Err(error) = self.session.execute(sql) {
            panic!("{sql}: {error}");
        }
    }

    /// Commits `sql` together with the application's checkpoint `APP`, and returns its id.
    #[track_caller]
    fn sql_checkpoint(&mut self, sql: &str) -> usize {
        let call = format!("CALL {}.checkpoint('APP', '{}')", self.home(), self.next_id());
        for sql in ["BEGIN", &call, sql, "COMMIT"].into_iter().filter(|sql| !sql.is_empty()) {
            self.sql(sql);
        }
        self.record()
    }
}

impl Source for Mysql {
    fn url(&self) -> String {
        self.db.url()
    }

    fn tables(&mut self) -> Tables {
        let names = column(&mut self.session, TABLES);
        names.into_iter().map(|name| (name.clone(), rows(&mut self.session, &name))).collect()
    }
}

/// The first column of a query's rows, without its NULLs.
#[track_caller]
fn column(session: &mut Connection, query: &str) -> Vec<String> {
    let rows = session.query(query).expect(query);
    rows.iter().filter_map(|row| row.optional(0).unwrap().map(str::to_owned)).collect()
}

/// A table's rows without their NULLs. Integers are numbers, and all else is the server's text.
fn rows(session: &mut Connection, table: &str) -> Vec<Map<String, Value>> {
    let quote_name = |name: &str| format!("`{}`", name.replace('`', "``"));
    let table = quote_name(table);
    // `SELECT *` would leave the invisible columns out.
    let columns = session.query(&format!("SHOW COLUMNS FROM {table}")).unwrap();
    let columns: Vec<_> = columns.iter().map(|c| [0, 1].map(|at| c.text(at).unwrap())).collect();
    let list: Vec<_> = columns.iter().map(|[name, _]| quote_name(name)).collect();
    let rows = session.query(&format!("SELECT {} FROM {table}", list.join(", "))).unwrap();
    let value = |kind: &str, text: &str| match kind.split(['(', ' ']).next() {
        Some("tinyint" | "smallint" | "mediumint" | "int" | "bigint") => text.parse().unwrap(),
        _ => Value::from(text),
    };
    let objects = rows.iter().map(|row| {
        let cell = |(at, &[name, kind]): (usize, &[&str; 2])| {
            Some((name.to_owned(), value(kind, row.optional(at).unwrap()?)))
        };
        columns.iter().enumerate().filter_map(cell).collect()
    });
    objects.collect()
}

/// The options of a server with or without GTIDs. MariaDB always has them.
fn gtid_options(kind: Kind, has_gtids: bool) -> &'static [&'static str] {
    match (kind, has_gtids) {
        (Kind::MySql, false) => &["--gtid-mode=OFF", "--enforce-gtid-consistency=OFF"],
        _ => &[],
    }
}
