//! Keys, hidden columns, partial images, and what is refused.

use tjnl_model::Value::{Int, NotSupplied, Null, Text};
use tjnl_mysql_rows::{Dialect, Error, Shape};
use tjnl_testkit::mysql::{Kind, Server};

use crate::trial::{Trial, on_both, show};

/// Makes a table with a row, and checks its columns. A `*` marks those of the key.
#[track_caller]
fn assert_columns(trial: &mut Trial, definition: &str, expected: &str) {
    let table = format!("t{}", trial.texts("SHOW TABLES").len());
    trial.sql(&format!(
        "CREATE TABLE {table} {definition}; INSERT INTO {table} (a) VALUES (1);
         UPDATE {table} SET a = 2; DELETE FROM {table}; INSERT INTO {table} (a) VALUES (3)"
    ));
    assert_eq!(trial.compare(&table).len(), 1);
    let columns = trial.shape(&table).unwrap().columns().into_iter();
    let names: Vec<_> =
        columns.map(|column| column.name + if column.key { "*" } else { "" }).collect();
    assert_eq!(names.join(" "), expected, "{definition}");
}

#[test]
fn the_log_and_the_catalog_have_the_same_columns_and_key() {
    on_both(|trial, _| {
        for (definition, expected) in [
            ("(a INT, b INT, c INT, PRIMARY KEY (c, a))", "a* b c*"),
            ("(a INT, b TEXT NOT NULL, PRIMARY KEY (b(5), a))", "a* b*"),
            ("(a INT UNIQUE, b INT NOT NULL, c INT NOT NULL, UNIQUE (c), UNIQUE (b))", "a b c*"),
            ("(a INT NOT NULL, b INT NOT NULL, UNIQUE (b, a))", "a* b*"),
            ("(a INT NOT NULL, b INT, UNIQUE (a, b))", "a b"),
            ("(a INT, b VARCHAR(9) NOT NULL, UNIQUE (b(3)))", "a b"),
            ("(a INT, b VARCHAR(9) NOT NULL, UNIQUE (b(9)))", "a b*"),
            ("(a INT, b VARCHAR(9) NOT NULL, c INT NOT NULL, UNIQUE (b(3)), UNIQUE (c))", "a b c*"),
            ("(a INT, b TINYBLOB NOT NULL, UNIQUE (b(255)))", "a b*"),
            ("(a INT, `b``é, c` INT INVISIBLE DEFAULT 5)", "a b`é, c"),
            (
                "(a INT, v INT AS (a + 1) VIRTUAL, s INT AS (a * 2) STORED, t TEXT AS (REPEAT('é', a)) VIRTUAL)",
                "a v s t",
            ),
            (
                "(a INT PRIMARY KEY, v INT AS (a + 1) VIRTUAL, t TEXT AS (REPEAT('é', a)) VIRTUAL, KEY (v))",
                "a* v t",
            ),
            ("(a INT, b TEXT, FULLTEXT (b))", "a b"),
            ("(a INT PRIMARY KEY) PARTITION BY HASH (a) PARTITIONS 2", "a*"),
            ("(a INT, DB_ROW_HASH_1 BIGINT UNSIGNED)", "a DB_ROW_HASH_1"),
        ] {
            assert_columns(trial, definition, expected);
        }
        let own: &[_] = match trial.dialect {
            Dialect::MySql => &[
                ("(a INT, b INT UNSIGNED, KEY ((a + 1)), KEY ((CONCAT(a, 'x'))))", "a b"),
                ("(a INT NOT NULL, UNIQUE ((a + 1)))", "a"),
                ("(a INT, v INT AS (a + 1) VIRTUAL NOT NULL, UNIQUE (v))", "a v"),
                ("(a INT, j JSON, KEY ((CAST(j AS UNSIGNED ARRAY))))", "a j"),
            ],
            Dialect::MariaDb => &[
                ("(a INT, b TEXT NOT NULL UNIQUE, c BLOB UNIQUE)", "a b c"),
                ("(a INT NOT NULL, UNIQUE (a) USING HASH)", "a"),
                ("(a INT, b TEXT UNIQUE, DB_ROW_HASH_1 BIGINT UNSIGNED)", "a b DB_ROW_HASH_1"),
                (
                    "(a INT, s DATE DEFAULT '2020-01-01', e DATE DEFAULT '2021-01-01', PERIOD FOR p(s, e), PRIMARY KEY (a, p WITHOUT OVERLAPS))",
                    "a* s* e*",
                ),
            ],
        };
        own.iter().for_each(|(definition, expected)| assert_columns(trial, definition, expected));
        if trial.is_mysql_from((8, 0, 30)) {
            trial.sql("SET sql_generate_invisible_primary_key = ON");
            assert_columns(trial, "(a INT)", "my_row_id* a");
        }
    });
}

#[test]
fn a_column_added_after_a_hidden_one_keeps_its_place() {
    on_both(|trial, _| {
        let hidden = if trial.dialect == Dialect::MySql { "KEY ((a + 1))" } else { "UNIQUE (b)" };
        trial.sql(&format!(
            "CREATE TABLE t (a INT, b TEXT, {hidden});
             ALTER TABLE t ADD k INT UNSIGNED PRIMARY KEY, ADD c CHAR(2) CHARACTER SET latin1;
             INSERT INTO t VALUES (1, 'b', 4000000000, 'é')"
        ));
        assert_eq!(
            trial.compare("t"),
            [[Int(1), Text("b"), Int(4_000_000_000), Text("é")].map(show)]
        );
    });
}

#[test]
fn the_catalog_gives_each_table_once() {
    on_both(|trial, _| {
        trial.sql("CREATE TABLE t (a INT, b JSON); CREATE TABLE T (c INT, d INT, e INT); CREATE TABLE u (f INT)");
        let width = |(name, shape): (String, Result<Shape, Error>)| {
            format!("{name}{}", shape.unwrap().columns().len())
        };
        assert_eq!(
            trial.shapes(None).into_iter().map(width).collect::<Vec<_>>(),
            ["T3", "t2", "u1"]
        );
        assert!(trial.shapes(Some(&[])).is_empty());
    });
}

#[test]
fn a_column_that_is_absent_is_not_supplied_and_one_that_is_not_kept_is_skipped() {
    on_both(|trial, _| {
        trial.sql(
            "CREATE TABLE t (id INT PRIMARY KEY, a TEXT, b INT, c TEXT);
             INSERT INTO t VALUES (1, 'a', 2, 'c');
             SET binlog_row_image = MINIMAL;
             UPDATE t SET a = 'x', b = NULL, c = 'y'",
        );
        let event = trial.logged("t").pop().unwrap();
        let shape = Shape::from_table_map(trial.dialect, &event.map).unwrap();
        let keep = [true, false, true, true];
        let images = [[Int(1), NotSupplied, NotSupplied], [NotSupplied, Null, Text("y")]];
        assert_eq!(
            event.read(&shape, &keep).unwrap(),
            [images.map(|row| Some(row.map(show).to_vec()))]
        );
        assert_eq!(trial.selected("t", &keep), [[Int(1), Null, Text("y")].map(show)]);
        assert_eq!(trial.selected("t", &[false; 4]), [[""; 0]]);
    });
}

#[test]
fn what_cannot_be_read_exactly_is_refused_by_name() {
    let server = Server::start(Kind::MariaDb, &["--mysql56-temporal-format=OFF"]);
    let mut trial = Trial::on(&server);
    for (table, definition, words) in [
        ("t", "(a INT, b TIME)", "\"b\" is a TIME in the old format"),
        ("d", "(a INT, b DATETIME(2))", "\"b\" is a DATETIME in the old format"),
        ("s", "(a INT, b TIMESTAMP NULL)", "\"b\" is a TIMESTAMP in the old format"),
        ("v", "(a INT PRIMARY KEY) WITH SYSTEM VERSIONING", "system versioning"),
        ("k", "(a INT) WITH SYSTEM VERSIONING", "system versioning"),
        ("l", "(a INT, row_start TIMESTAMP(6), row_end TIMESTAMP(6))", "system versioning"),
    ] {
        trial.sql(&format!(
            "CREATE TABLE {table} {definition}; INSERT INTO {table} (a) VALUES (1);
             SET GLOBAL mysql56_temporal_format = {}",
            u8::from(!matches!(table, "t" | "d"))
        ));
        let mapped = Shape::from_table_map(trial.dialect, &trial.logged(table)[0].map);
        for refusal in [mapped, trial.shape(table)] {
            assert!(
                matches!(&refusal, Err(Error::Unsupported(why)) if why.contains(words)),
                "{refusal:?}"
            );
        }
    }
    for level in ["MINIMAL", "NO_LOG"] {
        trial.sql(&format!("SET GLOBAL binlog_row_metadata = {level}; CREATE TABLE {level} (a INT); INSERT INTO {level} VALUES (1)"));
        let mapped = Shape::from_table_map(trial.dialect, &trial.logged(level)[0].map);
        assert_eq!(mapped.unwrap_err(), Error::NoMetadata);
    }
}
