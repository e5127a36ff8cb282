//! A queue in memory, and a database to apply it to.

use std::sync::Arc;

use tjnl_apply::target::{Access, Connector, CopiedTable, TableName, Target};
use tjnl_apply::{Applier, CopyId, Settings};
use tjnl_model::{Column, Fault, Operation, Table, Value};
use tjnl_mysql_connect::Connection;
use tjnl_target_mysql::MysqlConnector;
use tjnl_testkit::destination_contract::TestQueue;
pub(crate) use tjnl_testkit::destination_contract::table;
use tjnl_testkit::mysql::{Database, Kind, Server};

pub(crate) struct Rig {
    pub(crate) queue: TestQueue,
    pub(crate) settings: Settings,
    pub(crate) database: Database,
    connection: Connection,
}

/// Runs a test with an empty database on each server.
pub(crate) fn on_both(test: impl Fn(Rig)) {
    for kind in Kind::ALL {
        println!("on {kind:?}");
        test(Rig::on(Server::shared(kind)));
    }
}

pub(crate) fn target(url: &str) -> Arc<dyn Target> {
    MysqlConnector.locate(url.split_once(':').unwrap().1, ".".as_ref()).unwrap()
}

/// The rows of a query, with semicolons between them and `-` for NULL.
pub(crate) fn query(connection: &mut Connection, sql: &str) -> String {
    let rows = connection.query(sql).expect(sql);
    let rows = rows.iter().map(|row| {
        let cells =
            (0..row.width()).map(|at| String::from_utf8_lossy(row.bytes(at).unwrap_or(b"-")));
        cells.collect::<Vec<_>>().join(" ")
    });
    rows.collect::<Vec<_>>().join("; ")
}

/// A table of MySQL or MariaDB, with the key `id`. Each column is its model's type and its own.
pub(crate) fn typed_table(name: &str, kind: Kind, columns: &[(&str, &str)]) -> Table {
    let dialect = kind.pick("mysql", "mariadb");
    let column = |name: String, (model, own): (&str, &str)| {
        Column::new(name, model.parse().unwrap()).source_type(format!("{dialect} {own}"))
    };
    let others = columns.iter().enumerate().map(|(at, &types)| column(format!("c{at}"), types));
    let key = column("id".to_owned(), ("integer", "int")).key(true);
    Table::new(None, name, [key].into_iter().chain(others).collect()).unwrap()
}

/// As for a comparison, the zeros that a decimal ends in do not count.
fn shown(row: &[Value<'_>]) -> String {
    let trimmed = row.iter().map(|&value| match value {
        Value::Decimal(text) if text.contains('.') => {
            Value::Decimal(text.trim_end_matches('0').trim_end_matches('.'))
        }
        _ => value,
    });
    format!("{:?}", trimmed.collect::<Vec<_>>())
}

impl Rig {
    /// Its role has the rights that the guide lists.
    pub(crate) fn on(server: &Server) -> Self {
        let database = server.database();
        let name = database.name();
        database.execute(&format!(
            "GRANT INSERT, UPDATE, DELETE, CREATE, ALTER, CREATE TEMPORARY TABLES, TRIGGER, REFERENCES
             ON {name}.* TO {name}"
        ));
        let id = CopyId { system: "SYS".into(), queue: "Q".into(), schema: None };
        let settings = Settings::new(target(&format!("{}&ssl-mode=DISABLED", database.url())), id);
        Self { queue: TestQueue::default(), settings, connection: database.connect(), database }
    }

    /// Another on the same server.
    pub(crate) fn fresh(&self) -> Self {
        Self::on(Server::shared(self.database.kind()))
    }

    /// Lets it adopt the tables that `sql` makes.
    pub(crate) fn adopt(&mut self, sql: &str) {
        self.execute(sql);
        self.settings.adopt = true;
    }

    pub(crate) fn send(&mut self, table: &Table, changes: &str) {
        self.queue.script(&[(table, changes)]);
    }

    pub(crate) fn put(&mut self, table: &Table, operation: Operation, rows: &[&[Value<'_>]]) {
        self.queue.commit(&rows.iter().map(|&row| (table, operation, row)).collect::<Vec<_>>());
    }

    pub(crate) fn try_apply(&self) -> Result<(), Fault> {
        let mut applier = Applier::open(self.queue.deliverer(), self.settings.clone())?;
        std::iter::from_fn(|| applier.apply_batch().transpose()).try_for_each(|it| it.map(drop))
    }

    #[track_caller]
    pub(crate) fn apply(&self) {
        assert_eq!(self.try_apply().map_err(|fault| fault.to_string()), Ok(()));
    }

    /// Asserts that applying fails with these words, and gives all of them.
    #[track_caller]
    pub(crate) fn stops(&self, words: &str) -> String {
        let text = self.try_apply().expect_err(words).to_string();
        assert!(text.contains(words) && self.queue.depth() > 0, "{words:?} is not in: {text}");
        text
    }

    /// As [`stops`](Self::stops), and then runs the statement that the message gives.
    #[track_caller]
    pub(crate) fn mend(&mut self, words: &str) {
        let text = self.stops(words);
        let statement = text.split_once("Run `").and_then(|it| it.1.split_once("` in the target"));
        self.execute(statement.expect(&text).0);
    }

    #[track_caller]
    pub(crate) fn execute(&mut self, sql: &str) {
        self.connection.execute(sql).expect(sql);
    }

    pub(crate) fn query(&mut self, sql: &str) -> String {
        query(&mut self.connection, sql)
    }

    pub(crate) fn rows(&mut self, table: &str) -> String {
        self.query(&format!("SELECT * FROM {table} ORDER BY 1, 2"))
    }

    /// Each column's name and type, and then each index's name and column.
    pub(crate) fn definition(&mut self, table: &str) -> String {
        let it = format!("WHERE table_schema = DATABASE() AND table_name = '{table}'");
        self.query(&format!(
            "SELECT column_name, data_type FROM information_schema.columns {it} ORDER BY ordinal_position;
             SELECT index_name, column_name FROM information_schema.statistics {it}
             ORDER BY UPPER(index_name), seq_in_index"
        ))
    }

    /// Asserts that a comparison would read just these rows.
    #[track_caller]
    pub(crate) fn holds(&self, table: &Table, rows: &[&[Value<'_>]]) {
        let mut session = self.settings.target.connect(Access::Read).unwrap();
        session.begin(None).unwrap();
        let name = TableName { schema: None, name: table.name().to_owned() };
        let mut found = Vec::new();
        let mut visit = |row: &[Value<'_>]| {
            found.push(shown(row));
            Ok(())
        };
        session.scan(&CopiedTable { name, source: table.clone() }, &mut visit).unwrap();
        let mut expected: Vec<_> = rows.iter().map(|row| shown(row)).collect();
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "{table}");
    }
}
