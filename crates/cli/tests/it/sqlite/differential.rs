//! Random schemas and statements: replaying the files must give the tables after every commit.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use rustix::process::Signal;
use serde_json::Value;
use tjnl_testkit::sqlite::{Shell, Workload};

use super::{extract, shop, wait_for_capture};

const SEEDS: u64 = 6;
const STEPS: usize = 150;

/// Each value as its storage class and its text.
type Row = BTreeMap<String, (String, String)>;
/// Each table's rows, sorted.
type Tables = BTreeMap<String, Vec<Row>>;

#[test]
fn in_wal_mode_the_transactions_in_the_files_are_exactly_the_writers_commits() {
    for seed in 1000..1000 + SEEDS {
        let mut workload = Workload::new(seed);
        let (site, mut app) = shop(&format!("PRAGMA journal_mode = WAL;\n{}", workload.schema()));
        let db = Connection::open(site.path("shop.db")).unwrap();
        let run = site.spawn("tjnl run");
        app.run("INSERT INTO _tjnl_trm001_checkpoint (name) VALUES ('UP');");
        wait_for_capture(&mut app);
        let commits = write(&mut app, &db, &mut workload, || ());
        wait_for_capture(&mut app);
        run.signal(Signal::TERM).exits(0);

        let lines = extract(&site);
        assert!(lines.iter().all(|line| line["transaction"]["merged"].is_null()), "seed {seed}");
        assert!(replay(&db, &lines) == commits, "seed {seed}");
    }
}

#[test]
fn in_either_mode_kills_split_no_commit_and_lose_or_repeat_none() {
    for seed in 2000..2000 + SEEDS {
        let mut workload = Workload::new(seed);
        let mode = if seed % 2 == 0 { "WAL" } else { "DELETE" };
        let (site, mut app) =
            shop(&format!("PRAGMA journal_mode = {mode};\n{}", workload.schema()));
        let db = Connection::open(site.path("shop.db")).unwrap();
        db.busy_timeout(std::time::Duration::from_secs(60)).unwrap();
        let (mut run, mut rng) = (None, fastrand::Rng::with_seed(seed));
        let commits = write(&mut app, &db, &mut workload, || {
            if rng.u32(..20) == 0 {
                drop(run.take());
                run = Some(site.spawn("tjnl run"));
            }
        });
        drop(run);

        let replayed = replay(&db, &extract(&site));
        let mut later = commits.iter();
        assert!(replayed.iter().all(|tables| later.any(|commit| commit == tables)), "seed {seed}");
        assert!(replayed.last() == commits.last(), "seed {seed}");
    }
}

/// Runs the workload, and returns the tables at the start and after each commit that changed them.
fn write(
    app: &mut Shell,
    db: &Connection,
    workload: &mut Workload,
    mut between: impl FnMut(),
) -> Vec<Tables> {
    app.run("PRAGMA foreign_keys = ON; PRAGMA cache_size = 2; PRAGMA wal_autocheckpoint = 50;");
    let mut commits = vec![read(db)];
    for _ in 0..STEPS {
        for line in workload.step() {
            let printed = app.try_run(&line);
            assert!(printed.is_empty() || Workload::may_fail_with(&printed), "{line}: {printed}");
        }
        commits.push(read(db));
        between();
    }
    commits.dedup();
    assert!(commits.len() > STEPS / 4);
    commits
}

/// The tables at the start and after each transaction that changed them.
fn replay(db: &Connection, lines: &[Value]) -> Vec<Tables> {
    let mut tables: Tables = read(db).into_keys().map(|name| (name, Vec::new())).collect();
    let mut history = vec![tables.clone()];
    for transaction in lines.chunk_by(|a, b| a["transaction"]["id"] == b["transaction"]["id"]) {
        for line in transaction {
            let name = line["source"]["table"].as_str().unwrap();
            let (rows, columns) = (tables.get_mut(name).unwrap(), columns(db, name));
            let row = |side: &str| decode(&line[side], &line["types"], &columns);
            let mut remove = |is_it: &dyn Fn(&Row) -> bool| {
                rows.remove(
                    rows.iter().position(is_it).unwrap_or_else(|| panic!("no row for {line}")),
                );
            };
            match line["op"].as_str().unwrap() {
                "d" => {
                    let old = row("before");
                    remove(&|stored| *stored == old);
                }
                "u" => {
                    let (new, key) = (row("after"), columns.iter().filter(|column| column.is_key));
                    remove(&|stored| key.clone().all(|c| stored[&c.name] == new[&c.name]));
                    rows.push(new);
                }
                "c" | "r" => rows.push(row("after")),
                _ => rows.clear(),
            }
        }
        tables.values_mut().for_each(|rows| rows.sort());
        history.push(tables.clone());
    }
    history.dedup();
    history
}

struct Column {
    name: String,
    declared: String,
    is_key: bool,
}

fn columns(db: &Connection, table: &str) -> Vec<Column> {
    let mut query = db.prepare_cached("SELECT name, type, pk FROM pragma_table_xinfo(?)").unwrap();
    let column = |row: &rusqlite::Row<'_>| {
        Ok(Column { name: row.get(0)?, declared: row.get(1)?, is_key: row.get(2)? })
    };
    query.query_map([table], column).unwrap().map(Result::unwrap).collect()
}

/// Reads a row of a line as the manual says: a string is of its column's kind, unless `types` differs.
fn decode(row: &Value, types: &Value, columns: &[Column]) -> Row {
    assert_eq!(row.as_object().unwrap().len(), columns.len());
    let cell = |Column { name, declared, .. }: &Column| {
        let own = match declared.as_str() {
            "BLOB" => "binary",
            "REAL" => "double",
            _ => "text",
        };
        let (class, text) = match (&row[name], types[name].as_str().unwrap_or(own)) {
            (Value::Null, _) => ("null", String::new()),
            (Value::Number(n), _) if n.is_i64() => ("integer", n.to_string()),
            (Value::Number(n), _) => ("double", n.as_f64().unwrap().to_string()),
            (Value::String(text), "double") => ("double", text.parse::<f64>().unwrap().to_string()),
            (Value::String(text), kind) => (kind, text.clone()),
            (other, _) => panic!("{other} is no SQLite value"),
        };
        (name.clone(), (class.to_owned(), text))
    };
    columns.iter().map(cell).collect()
}

fn read(db: &Connection) -> Tables {
    let names = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB '_tjnl_*'";
    let mut names = db.prepare_cached(names).unwrap();
    let table = |name: String| {
        let query = format!("SELECT * FROM \"{}\"", name.replace('"', "\"\""));
        let columns = columns(db, &name);
        let row = |row: &rusqlite::Row<'_>| {
            let cells = (0..).zip(&columns);
            Ok(cells
                .map(|(at, column)| (column.name.clone(), cell(row.get_ref_unwrap(at))))
                .collect())
        };
        let mut query = db.prepare_cached(&query).unwrap();
        let mut rows: Vec<Row> = query.query_map([], row).unwrap().map(Result::unwrap).collect();
        rows.sort();
        (name, rows)
    };
    names.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).map(table).collect()
}

fn cell(value: ValueRef<'_>) -> (String, String) {
    let (class, text) = match value {
        ValueRef::Null => ("null", String::new()),
        ValueRef::Integer(number) => ("integer", number.to_string()),
        ValueRef::Real(number) => ("double", number.to_string()),
        ValueRef::Blob(bytes) => ("binary", BASE64_STANDARD.encode(bytes)),
        ValueRef::Text(bytes) => match str::from_utf8(bytes) {
            Ok(text) => ("text", text.to_owned()),
            Err(_) => ("invalid-text", BASE64_STANDARD.encode(bytes)),
        },
    };
    (class.to_owned(), text)
}
