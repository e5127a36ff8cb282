//! Copies in MySQL and MariaDB, and copies of them.

use std::fmt::Write;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;
use tjnl_testkit::mysql::{Connection, Database, Kind, Server};

use super::guide::blocks;
use super::types::SAMPLES;
use super::{Pair, remedy, rows, sections};
use crate::harness::{Site, eventually};

const DAYS: i64 = 12;
const ACCOUNTS: i64 = 20;
/// Each day moves its number from one account to another, and has a row in the log.
const BOOKS: &str = "SELECT COUNT(*), SUM(balance), SUM(ABS(balance)) / 2,
    (SELECT COUNT(*) FROM log), (SELECT SUM(day) FROM log) FROM accounts";

/// A column's type, a usual value, and one that another database may not hold.
const TYPES: &[(&str, &str, &str)] = &[
    ("bigint unsigned", "1", "18446744073709551615"),
    ("decimal(30,4)", "9.5", "12345678901234567890123456.7891"),
    ("float", "0.1", "16777215"),
    ("bit(64)", "1", "~0"),
    ("bit(1)", "0", "1"),
    ("year", "2026", "0"),
    ("date", "'2026-01-31'", "'2020-00-00'"),
    ("datetime(3)", "'2026-01-31 12:00:00.5'", "'0000-00-00'"),
    ("timestamp NULL", "'2026-01-31 12:00:00'", "0"),
    ("time(2)", "'09:00'", "'-838:59:58.9'"),
    ("varchar(9) CHARACTER SET latin1", "'é '", r"'a\0'"),
    ("text CHARACTER SET sjis", "'表'", "x'955c5c'"),
    ("binary(3)", "'a'", "x'ff'"),
    ("enum('a', 'b')", "'b'", "'none'"),
    ("set('a', 'b')", "'b,a'", "''"),
    ("json", r#"'{"b": 1,  "a": [true]}'"#, "JSON_OBJECT('price', 1.50)"),
    ("point", "POINT(1, 2)", "NULL"),
];

/// The cells of a query, end to end.
#[track_caller]
fn cells(session: &mut Connection, sql: &str) -> Vec<String> {
    let rows = session.query(sql).expect(sql);
    let cells =
        rows.iter().flat_map(|row| (0..row.width()).map(|at| row.bytes(at).unwrap_or(b"-")));
    cells.map(|cell| cell.escape_ascii().to_string()).collect()
}

/// Runs until it works, and has each statement that a stop asks for run. It counts those.
#[track_caller]
fn run_and_mend(site: &Site, mut execute: impl FnMut(&str)) -> usize {
    for stops in 0..20 {
        let ran = site.run("tjnl run --once");
        if ran.status == Some(0) {
            return stops;
        }
        execute(remedy(&ran.stderr).expect(&ran.stderr));
    }
    panic!("the remedies do not help");
}

/// Each day is one transaction that retypes a column, drops one, adds one, and sends the table anew.
fn days() -> String {
    let mut lines = String::new();
    for day in 1..=DAYS {
        let (kind, own) =
            (["bigint", "text", "decimal(9,0)"][day as usize % 3], format!("day{day}"));
        let columns = json!([
            {"name": "id", "type": "bigint", "key": true},
            {"name": "balance", "type": kind},
            {"name": own, "type": "bigint", "key": day % 2 == 0},
        ]);
        let mut line = |line: serde_json::Value| writeln!(lines, "{line}").unwrap();
        line(json!({"tx": "A", "op": "insert", "table": "log", "row": {"day": day}}));
        line(json!({"op": "table", "table": "accounts", "columns": columns}));
        line(json!({"tx": "A", "op": "truncate", "table": "accounts"}));
        for id in 0..ACCOUNTS {
            let balance = day * (day + 1) / 2 * [1, -1, 0][id.min(2) as usize];
            let balance =
                if kind == "bigint" { json!(balance) } else { json!(balance.to_string()) };
            let row = json!({"id": id, "balance": balance, &own: day});
            line(json!({"tx": "A", "op": "insert", "table": "accounts", "row": row}));
        }
        line(json!({"tx": "A", "op": "commit"}));
        line(json!({"op": "checkpoint", "name": "DAYEND", "id": day.to_string()}));
    }
    lines
}

/// The last day that a reader finds, whose books must balance. `None` if it has to read again.
#[track_caller]
fn last_day(reader: &mut Connection) -> Option<i64> {
    let row = reader.one(BOOKS).ok()?;
    let [accounts, sum, moved, days, logged] = [0, 1, 2, 3, 4]
        .map(|at| row.optional(at).unwrap().map_or(0, |it| it.parse::<f64>().unwrap() as i64));
    let total = days * (days + 1) / 2;
    assert_eq!(
        [accounts, sum, moved, logged],
        [ACCOUNTS * days.min(1), 0, total, total],
        "day {days}"
    );
    Some(days)
}

#[test]
fn an_applier_that_is_killed_amid_table_changes_applies_each_day_once() {
    for kind in Kind::ALL {
        // On a busy machine an applier may pass many days unseen.
        let mut kills = 0;
        while kills < 3 {
            kills += apply_the_days_under_kills(kind);
        }
    }
}

/// Says how many appliers were killed, which is at least one.
fn apply_the_days_under_kills(kind: Kind) -> u32 {
    let (site, database) = (Site::new(), Server::shared(kind).database());
    site.ok(&format!("tjnl init feed: --to {}", database.root_url()));
    site.feed(&days()).exits(0);
    site.ok("tjnl run --once --only distribute");
    let mut reader = database.connect();
    let busy = "SELECT info FROM information_schema.processlist WHERE db = DATABASE()";
    let mut kills = 0;
    // Each is killed as soon as it is seen at one of these, which lie before and behind its commit.
    for moment in ["ALTER TABLE `accounts`", "tjnl_trial", "`accounts`"].iter().cycle() {
        let start = last_day(&mut reader).unwrap_or_default();
        if start == DAYS {
            break;
        }
        let applier = site.spawn("tjnl run --only apply");
        let deadline = Instant::now() + Duration::from_secs(60);
        while last_day(&mut reader).is_none_or(|day| {
            let mut is_at_moment = || cells(&mut reader, busy).iter().any(|it| it.contains(moment));
            day < DAYS && (day == start || !is_at_moment())
        }) {
            assert!(Instant::now() < deadline, "{}", applier.stderr());
        }
        applier.signal(Signal::KILL);
        kills += 1;
    }
    site.ok("tjnl run --once");
    eventually("the books can be read", || last_day(&mut reader) == Some(DAYS));
    assert_eq!(cells(&mut reader, "SELECT * FROM accounts WHERE id = 1"), ["1", "-78", "12"]);
    let key = "SELECT column_name FROM information_schema.statistics
                   WHERE table_schema = DATABASE() AND table_name = 'accounts' ORDER BY 1";
    assert_eq!(cells(&mut reader, key), ["day12", "id"]);
    kills
}

#[test]
fn the_guide_and_each_type_of_postgres_work_with_a_copy_in_mysql() {
    let ([make, compare, mend, job], [_, _]) = blocks("sh");
    let ([position], [_, _]) = blocks("sql");
    let columns = SAMPLES.iter().enumerate().map(|(n, (name, _))| format!(", c{n} {name}"));
    let values = SAMPLES.iter().map(|(_, value)| format!(", $v${value}$v$"));
    let schema = format!(
        "CREATE TABLE t (id int PRIMARY KEY, n int {}); INSERT INTO t VALUES (1, 1 {})",
        columns.collect::<String>(),
        values.collect::<String>()
    );
    for kind in Kind::ALL {
        let (mut pair, copy) = (Pair::new(&schema, ""), Server::shared(kind).database());
        pair.urls[1] = copy.root_url();
        pair.shell(make).exits(1).says("cannot hold the value");
        // They are 44 BC, an infinite decimal, the year 12000, and on MariaDB minus zero.
        assert_eq!(run_and_mend(&pair.site, |sql| copy.execute(sql)), kind.pick(3, 4));
        pair.shell(compare).exits(0);
        copy.execute("UPDATE t SET n = 7");
        assert!(pair.shell(compare).exits(1).stdout.contains("id = 1: n"));
        pair.shell(mend).exits(0);
        pair.source.batch_execute("UPDATE t SET n = 2").unwrap();
        pair.shell(job).exits(0);
        let found = cells(&mut copy.connect(), &format!("SELECT n FROM t; {position}"));
        assert_eq!(found, ["2", "DAYEND", "2026-01-31", "1"]);
    }
}

/// Has a queue for each target beside the first.
fn capture(site: &Site, source: &Database, options: &str, targets: &[(&str, &str)]) {
    site.ok(&format!("tjnl init {} --snapshot {options}", source.url()));
    let more: String = targets.iter().map(|(queue, url)| sections(queue, url)).collect();
    site.write("tjnl.toml", site.read("tjnl.toml") + &more);
}

#[test]
fn each_type_of_mysql_reaches_each_kind_of_copy() {
    let list =
        |item: &dyn Fn(usize) -> String| (0..TYPES.len()).map(item).collect::<Vec<_>>().join(", ");
    let (columns, usual) =
        (list(&|n| format!("c{n} {}", TYPES[n].0)), list(&|n| TYPES[n].1.into()));
    let unusual = list(&|n| TYPES[n].2.into());
    for kind in Kind::ALL {
        let Pair { site, urls: [_, postgres], mut target, .. } = Pair::new("", "");
        let other = kind.pick(Kind::MariaDb, Kind::MySql);
        let [source, same, other] = [kind, kind, other].map(|it| Server::shared(it).database());
        source.execute(&format!(
            "CREATE TABLE t (id varchar(9) PRIMARY KEY, {columns}); INSERT INTO t VALUES ('a', {usual})"
        ));
        let urls = [other.root_url(), postgres];
        let targets = [("OTHER", &*urls[0]), ("PG", &*urls[1]), ("FILE", "sqlite:copy.db")];
        capture(&site, &source, &format!("--to {}", same.root_url()), &targets);
        site.ok("tjnl run --once");
        source.execute(&format!(
            "SET sql_mode = ''; INSERT INTO t VALUES ('b', {unusual}); UPDATE t SET id = 'A' WHERE id = 'a';
             ALTER TABLE t MODIFY c2 double, DROP c3, ADD late int DEFAULT 7"
        ));
        // Only PostgreSQL stops: at three dates that are none, at NUL, and at a byte that is no character.
        assert_eq!(run_and_mend(&site, |sql| target.batch_execute(sql).unwrap()), 5);
        for queue in ["QUE01", "OTHER", "PG", "FILE"] {
            site.ok(&format!("tjnl compare {queue}"));
        }
        let everything = "SELECT * FROM t ORDER BY BINARY id;
            SELECT column_name, column_type, character_set_name FROM information_schema.columns
            WHERE table_schema = DATABASE() AND table_name = 't' ORDER BY ordinal_position";
        assert_eq!(
            cells(&mut same.connect(), everything),
            cells(&mut source.connect(), everything)
        );
        let found = rows(&mut target, "SELECT c0, c1, c9 FROM t WHERE id = 'b'");
        assert_eq!(found, ["(18446744073709551615,12345678901234567890123456.7891,-838:59:58.90)"]);
    }
}

#[test]
fn a_copy_with_the_same_foreign_keys_cascades_where_the_source_does_not_log_that() {
    let schema = "CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE c (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES p (id) ON DELETE CASCADE)";
    for kind in Kind::ALL {
        let (site, [source, copy]) =
            (Site::new(), [kind; 2].map(|it| Server::shared(it).database()));
        source.execute(&format!(
            "{schema}; INSERT INTO p VALUES (1), (2), (3); INSERT INTO c VALUES (10, 1), (20, 2), (30, 3)"
        ));
        copy.execute(schema);
        capture(&site, &source, "--cascades ignore", &[]);
        let apply = |url: &str| {
            site.ok("tjnl run --once --only capture,distribute");
            site.run(&format!("tjnl apply QUE01 --adopt --to {url}"))
        };
        let (name, socket) = (source.name(), Server::shared(kind).socket());
        let by_socket =
            format!("mysql://root@localhost/{name}?no-defaults=true&socket={}", socket.display());
        for url in [source.root_url(), by_socket] {
            apply(&url).exits(2).says("feed back");
        }
        apply(&copy.root_url()).exits(0);
        source.execute("REPLACE INTO p VALUES (1); DELETE FROM p WHERE id = 2");
        apply(&copy.root_url()).exits(0);
        assert_eq!(cells(&mut copy.connect(), "SELECT * FROM c"), ["30", "3"]);
        site.ok(&format!("tjnl compare QUE01 --to {}", copy.root_url()));
    }
}

#[test]
fn a_copy_that_lacks_a_cascading_key_of_the_source_stops_before_it_keeps_a_lost_row() {
    let key = "FOREIGN KEY (up) REFERENCES vendors (id) ON DELETE CASCADE";
    let parent = "CREATE TABLE vendors (id bigint PRIMARY KEY)";
    let child =
        |key: &str| format!("CREATE TABLE c (id bigint PRIMARY KEY, up bigint, n bigint, {key})");
    let wrong_keys = [
        "UNIQUE (n)",
        "FOREIGN KEY (up) REFERENCES vendors (id) ON DELETE SET NULL",
        "FOREIGN KEY (n) REFERENCES vendors (id) ON DELETE CASCADE",
    ];
    for kind in Kind::ALL {
        let Pair { site, urls: [_, postgres], mut target, .. } = Pair::new("", "");
        let [source, copy] = [kind; 2].map(|it| Server::shared(it).database());
        let file = rusqlite::Connection::open(site.path("copy.db")).unwrap();
        let mut in_targets = |sql: &str| {
            copy.execute(sql);
            target.batch_execute(sql).unwrap();
            file.execute_batch(sql).unwrap();
        };
        source.execute(&format!(
            "{parent}; {}; INSERT INTO vendors VALUES (1), (2), (3); INSERT INTO c VALUES (10, 1, 1), (20, 2, 2)",
            child(key)
        ));
        capture(&site, &source, "--cascades ignore", &[]);
        let more =
            ["PG", "FILE"].map(|it| format!("[[distribute]]\nqueue = '{it}'\ncapture = 'main'\n"));
        site.write("tjnl.toml", site.read("tjnl.toml") + &more.concat());
        let targets =
            [("QUE01", copy.root_url()), ("PG", postgres), ("FILE", "sqlite:copy.db".into())];
        let each = |command: &str, status: i32| {
            site.ok("tjnl run --once --only capture,distribute");
            for (queue, url) in &targets {
                let ran = site.run(&format!("tjnl {command} {queue} --to {url}")).exits(status);
                assert_eq!(
                    ran.stderr.contains(&format!("lacks its {key}")),
                    status != 0,
                    "{}",
                    ran.stderr
                );
            }
        };
        in_targets(parent);
        each("apply --adopt", 1);
        for wrong in wrong_keys {
            in_targets(&child(wrong));
            each("apply --adopt", 1);
            in_targets("DROP TABLE c");
        }
        in_targets(&child(key));
        each("apply --adopt", 0);
        source.execute("DELETE FROM vendors WHERE id = 1");
        each("apply --adopt", 0);
        each("compare", 0);

        // A key that the target loses is missed when only the parent is written.
        in_targets(&format!(
            "DROP TABLE c; {}; INSERT INTO c VALUES (20, 2, 2)",
            child(wrong_keys[0])
        ));
        source.execute("DELETE FROM vendors WHERE id = 3");
        each("apply --adopt", 1);
        // The copy goes on once the source has dropped the key too, and stops when it has it again.
        source.execute("ALTER TABLE c DROP FOREIGN KEY c_ibfk_1");
        each("apply --adopt", 0);
        source.execute(&format!("INSERT INTO c VALUES (30, NULL, 3); ALTER TABLE c ADD {key}"));
        source.execute("DELETE FROM vendors WHERE id = 2");
        each("apply --adopt", 1);
    }
}
