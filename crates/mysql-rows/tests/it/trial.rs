//! A database whose tables are read both from the log and by a query.

use std::collections::BTreeMap;

use fastrand::Rng;
use tjnl_model::{Fault, Value};
use tjnl_mysql_binlog::{Body, EventReader, Rows, RowsKind};
use tjnl_mysql_connect::{Connection, DumpFrom, Flavor, SecretUrl, Target, quote_name, quote_text};
use tjnl_mysql_rows::{Dialect, Error, RowReader, Shape};
use tjnl_testkit::mysql::{Database, Kind, Server};

/// A row's values, as [`show`] gives them.
pub(crate) type Shown = Vec<String>;

/// It tells every value from every other, minus zero too.
pub(crate) fn show(value: Value<'_>) -> String {
    format!("{value:?}")
}

fn show_all(values: &[Value<'_>]) -> Shown {
    values.iter().copied().map(show).collect()
}

/// `TJNL_SEED` gives other random values.
pub(crate) fn seed() -> u64 {
    std::env::var("TJNL_SEED").map_or(21, |seed| seed.parse().unwrap())
}

/// Runs a test on each server.
pub(crate) fn on_both(test: impl Fn(&mut Trial, &mut Rng)) {
    for kind in Kind::ALL {
        eprintln!("on {kind:?}");
        test(&mut Trial::on(Server::shared(kind)), &mut Rng::with_seed(seed()));
    }
}

pub(crate) struct Trial {
    pub(crate) dialect: Dialect,
    db: Database,
    /// It writes, as root, and takes values that a strict session would refuse.
    pub(crate) session: Connection,
    /// It has only the rights that capture has.
    reader: Connection,
    start: (String, u32),
}

/// An event of rows, with its table map.
#[derive(Clone)]
pub(crate) struct Logged {
    pub(crate) map: Vec<u8>,
    pub(crate) kind: RowsKind,
    pub(crate) width: usize,
    pub(crate) present: [Vec<u8>; 2],
    pub(crate) images: Vec<u8>,
}

impl Logged {
    /// Each row before and after.
    pub(crate) fn read(
        &self,
        shape: &Shape,
        keep: &[bool],
    ) -> Result<Vec<[Option<Shown>; 2]>, Fault> {
        let rows = Rows {
            table_id: 0,
            kind: self.kind,
            ends_statement: true,
            width: self.width,
            present_before: &self.present[0],
            present_after: &self.present[1],
            images: &self.images,
        };
        let mut read = Vec::new();
        RowReader::new(shape, keep).each(&rows, &mut |before, after| {
            read.push([before.map(show_all), after.map(show_all)]);
            Ok(())
        })?;
        Ok(read)
    }
}

impl Trial {
    pub(crate) fn on(server: &Server) -> Self {
        let db = server.database();
        let mut session = db.connect();
        session.execute("SET sql_mode = 'ALLOW_INVALID_DATES'").unwrap();
        let is_mysql = session.server().flavor == Flavor::MySql;
        let status = session
            .one("SHOW BINARY LOG STATUS")
            .or_else(|_| session.one("SHOW MASTER STATUS"))
            .unwrap();
        Self {
            dialect: if is_mysql { Dialect::MySql } else { Dialect::MariaDb },
            start: (status.text(0).unwrap().to_owned(), status.parse(1).unwrap()),
            reader: connect(&db),
            session,
            db,
        }
    }

    /// Whether the server is MySQL of this version or later.
    pub(crate) fn is_mysql_from(&self, version: (u16, u16, u16)) -> bool {
        self.dialect == Dialect::MySql && self.session.server().version >= version
    }

    #[track_caller]
    pub(crate) fn sql(&mut self, sql: &str) {
        if let Err(error) = self.session.execute(sql) {
            panic!("{sql:.3000}: {error}");
        }
    }

    /// The first column of a query's rows.
    pub(crate) fn texts(&mut self, query: &str) -> Vec<String> {
        let rows = self.session.query(query).unwrap();
        rows.iter().map(|row| row.text(0).unwrap().to_owned()).collect()
    }

    /// Each table that the catalog's query gives, in its order.
    pub(crate) fn shapes(
        &mut self,
        tables: Option<&[String]>,
    ) -> Vec<(String, Result<Shape, Error>)> {
        let query = Shape::catalog_query(self.dialect, &quote_text(self.db.name()), tables);
        let cells = |row: &tjnl_mysql_connect::Row| -> Vec<_> {
            (0..row.width()).map(|at| row.optional(at).unwrap().map(str::to_owned)).collect()
        };
        let rows: Vec<_> = self.reader.query(&query).unwrap().iter().map(cells).collect();
        let shape = |rows: &[Vec<Option<String>>]| {
            (rows[0][0].clone().unwrap(), Shape::from_catalog(self.dialect, rows))
        };
        rows.chunk_by(|a, b| a[0] == b[0]).map(shape).collect()
    }

    pub(crate) fn shape(&mut self, table: &str) -> Result<Shape, Error> {
        self.shapes(Some(&[quote_text(table)])).remove(0).1
    }

    pub(crate) fn selected(&mut self, table: &str, keep: &[bool]) -> Vec<Shown> {
        let mut reader = RowReader::new(&self.shape(table).unwrap(), keep);
        self.reader.execute("SET character_set_results = binary").unwrap();
        let query = format!("SELECT {} FROM {}", reader.select_list(), quote_name(table));
        self.reader.start_rows(&query).unwrap();
        let mut rows = Vec::new();
        while let Some(cells) = self.reader.next_row().unwrap() {
            rows.push(reader.selected(cells, |values| Ok(show_all(values))).unwrap());
        }
        self.reader.execute("SET character_set_results = utf8mb4").unwrap();
        rows
    }

    /// All that was logged of a table.
    pub(crate) fn logged(&self, table: &str) -> Vec<Logged> {
        let from = DumpFrom::Offset { file: &self.start.0, offset: self.start.1 };
        let mut events = EventReader::new(connect(&self.db).dump_to_end(from).unwrap());
        let (mut logged, mut map) = (Vec::new(), None);
        while !events.has_ended().unwrap() {
            match (events.next_event().unwrap().body, &map) {
                (Body::TableMap(new), _)
                    if (new.database, new.table) == (self.db.name(), table) =>
                {
                    map = Some((new.id, new.columns.to_vec()));
                }
                (Body::Rows(rows), Some((id, map))) if rows.table_id == *id => {
                    logged.push(Logged {
                        map: map.clone(),
                        kind: rows.kind,
                        width: rows.width,
                        present: [rows.present_before.to_vec(), rows.present_after.to_vec()],
                        images: rows.images.to_vec(),
                    })
                }
                _ => {}
            }
        }
        assert!(!logged.is_empty(), "nothing of {table} is in the log");
        logged
    }

    /// Checks that the log and the catalog give one set of columns, that each old image is a row which the
    /// log gave, and that replaying the log gives what a query does. Returns the query's rows.
    pub(crate) fn compare(&mut self, table: &str) -> Vec<Shown> {
        let listed = self.shape(table).unwrap();
        let columns = listed.columns();
        let keep = vec![true; columns.len()];
        let mut replayed = BTreeMap::new();
        let take = |replayed: &mut BTreeMap<String, Shown>, row: &Shown, what: &str| {
            let known = replayed.remove(&row[0]).expect("a first column that is unique");
            for ((column, known), value) in columns.iter().zip(known).zip(row) {
                let (name, declared) = (&column.name, &column.source_type);
                assert!(
                    known == *value,
                    "{table}.{name} {declared:.80}, row {}:\n log: {known:.2000}\n{what}: {value:.2000}",
                    row[0]
                );
            }
        };
        for event in self.logged(table) {
            let shape = Shape::from_table_map(self.dialect, &event.map).unwrap();
            let shape = shape.with_hints(&listed.hints());
            for (mapped, listed) in shape.columns().iter().zip(&columns) {
                assert_eq!(mapped, listed, "in {table}");
            }
            for [before, after] in event.read(&shape, &keep).unwrap() {
                before.inspect(|row| take(&mut replayed, row, "before"));
                replayed.extend(after.map(|row| (row[0].clone(), row)));
            }
        }
        let selected = self.selected(table, &keep);
        selected.iter().for_each(|row| take(&mut replayed, row, "query"));
        assert!(replayed.is_empty(), "the log gives more rows of {table}");
        selected
    }
}

fn connect(db: &Database) -> Connection {
    let url = SecretUrl::new(db.url());
    Target::parse_with(&url, "/".as_ref(), "/".as_ref(), |_| None).unwrap().connect().unwrap()
}
