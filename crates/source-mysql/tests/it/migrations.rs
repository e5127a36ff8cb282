//! What each kind of DDL sends, under each policy.

use tjnl_model::admin::Admin;
use tjnl_model::scope::{Definition, Scope};
use tjnl_model::{Checkpoint, OnTableChange};
use tjnl_source_mysql::Cascades;
use tjnl_testkit::mysql::Kind;

use crate::support::{System, assert_has, on_both};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, a int); INSERT INTO t VALUES (1, 1)";

fn with_policy(kind: Kind, policy: OnTableChange) -> System {
    let mut system = System::new(kind, TABLE);
    system.set_scope(Scope::new([Definition::everything().on_table_change(policy)]));
    system.install(|_| {}).unwrap();
    system
}

fn checkpoint(system: &System) -> String {
    format!("CALL {}.checkpoint('DAY', NULL)", system.home())
}

#[test]
fn each_statement_sends_what_the_manual_says() {
    on_both(|kind| {
        let mut system = System::started(kind, TABLE);
        let cases: &[(&str, &[&str])] = &[
            ("CREATE INDEX i ON t (a); ALTER TABLE t ADD b int, FORCE; OPTIMIZE TABLE t", &[]),
            ("INSERT INTO t VALUES (2, 2, 2); TRUNCATE t", &["c t(2,2,2)", "t t"]),
            (
                "INSERT INTO t VALUES (3, 3, 3); ALTER TABLE t DROP b",
                &["c t(3,3,3)", "t t; r t(3,3)"],
            ),
            (
                "CREATE TABLE u AS SELECT id FROM t; CREATE TABLE IF NOT EXISTS u (x int)",
                &["c u(3)"],
            ),
            (
                "DROP TABLE u; CREATE TABLE u LIKE t; INSERT INTO u VALUES (4, 4)",
                &["t u", "c u(4,4)"],
            ),
            ("RENAME TABLE t TO x, u TO t, x TO u", &["t t; r t(4,4); t u; r u(3,3)"]),
            ("ALTER TABLE u RENAME v", &["t v; r v(3,3); t u"]),
            ("CREATE VIEW w AS SELECT 1; RENAME TABLE w TO w2; DROP VIEW w2", &[]),
            ("CREATE TEMPORARY TABLE v (n int); TRUNCATE v; DROP TABLE v", &[]),
            ("SET sql_log_bin = 0; ALTER TABLE v ADD c int DEFAULT 9", &["t v; r v(3,3,9)"]),
            (
                "SET sql_log_bin = 0; DROP TABLE v; CREATE TABLE y AS SELECT 5 n",
                &["t y; r y(5)", "t v"],
            ),
        ];
        for (statements, expected) in cases {
            system.sql(statements);
            assert_eq!(system.run().join("; "), expected.join("; "), "after {statements}");
            assert_eq!(system.stale, []);
        }
        if kind == Kind::MariaDb {
            system.sql(
                "CREATE SEQUENCE s NOCACHE; SELECT NEXTVAL(s); RENAME TABLE IF EXISTS no TO y",
            );
            assert_eq!(system.run(), ["t y; r y(5)"]);
            system.sql("CREATE TEMPORARY TABLE y (n int); RENAME TABLE y TO z");
            assert_eq!(system.run(), ["t y; r y(5)"]);
        }
        system.sql(&format!("DROP DATABASE {}", system.db.name()));
        assert_eq!(system.run(), ["t t; t y"]);
    });
}

#[test]
fn a_table_that_cannot_be_captured_is_stale_until_it_can() {
    on_both(|kind| {
        let mut system = System::started(kind, TABLE);
        system.sql(&format!(
            "ALTER TABLE t ENGINE = MyISAM; INSERT INTO t VALUES (2, 2); {}",
            checkpoint(&system)
        ));
        assert_eq!(system.run(), ["checkpoint DAY"]);
        assert_has(&system.stale[0], "MyISAM");
        assert_eq!(system.journal.stale.len(), 1);
        system.sql("ALTER TABLE t ENGINE = InnoDB");
        assert_eq!(system.run(), ["t t; r t(1,1); r t(2,2)"]);
        assert_eq!(system.stale, []);
    });
}

#[test]
fn a_checkpoint_in_a_backlog_gets_the_table_as_it_was_there_or_is_stale() {
    on_both(|kind| {
        let keyless = "CREATE TABLE k (n int); INSERT INTO k VALUES (1), (1), (2)";
        let mut system = System::started(kind, &format!("{TABLE}, (2, 2), (3, 3); {keyless}"));
        let day = checkpoint(&system);
        system.sql(&format!(
            "ALTER TABLE t MODIFY a bigint; ALTER TABLE k MODIFY n bigint; {day};
             BEGIN; UPDATE t SET a = 9 WHERE id = 1; UPDATE t SET id = 4 WHERE id = 2;
             UPDATE t SET a = 8 WHERE id = 1; DELETE FROM k WHERE n = 1 LIMIT 1; INSERT INTO k VALUES (2); COMMIT"
        ));
        let lines = system.run();
        assert_eq!(
            lines[..2],
            ["t k; r k(1); r k(1); r k(2); t t; r t(1,1); r t(2,2); r t(3,3)", "checkpoint DAY"]
        );
        assert_eq!((lines.len(), system.journal.stale.len()), (3, 0));

        system.sql(&format!("ALTER TABLE k ADD m int DEFAULT 1; {day}; ALTER TABLE k DROP n"));
        assert_eq!(system.run(), ["checkpoint DAY", "t k; r k(1); r k(1); r k(1)"]);
        assert_eq!(system.journal.stale[0].1.table, "k");
    });
}

#[test]
fn stop_holds_capture_until_the_operator_answers_and_notify_only_reports() {
    on_both(|kind| {
        let mut system = with_policy(kind, OnTableChange::Stop);
        system.sql("INSERT INTO t VALUES (2, 2); ALTER TABLE t DROP a; INSERT INTO t VALUES (3)");
        for _ in 0..2 {
            assert_has(system.try_run().unwrap_err().why_held().unwrap(), "\"a\" was dropped");
        }
        assert_eq!(system.take_lines(), ["c t(2,2)"]);
        assert_has(system.status(), "capture is held");
        system.request(&["t"], None).unwrap();
        assert_eq!(system.run(), ["c t(3)", "t t; r t(1); r t(2); r t(3)"]);
        assert!(!system.journal.table_changes[0].by_policy && !system.status().contains("held"));

        system.sql("ALTER TABLE t ADD b int DEFAULT 1");
        system.admin.accept_table_changes().unwrap();
        system.sql("DELETE FROM t WHERE id = 1; RENAME TABLE t TO u");
        system.try_run().unwrap_err().why_held().unwrap();
        assert_eq!(system.take_lines(), ["d t(1,1)"]);
        system.request(&["u"], None).unwrap();
        assert_eq!(system.run(), ["t u; r u(2,1); r u(3,1); t t"]);

        let mut system = with_policy(kind, OnTableChange::Notify);
        system.sql(&format!("ALTER TABLE t DROP a; {}; DROP TABLE t", checkpoint(&system)));
        assert_eq!(system.run(), ["checkpoint DAY"]);
        let reports: Vec<_> = system.journal.table_changes.iter().map(|it| it.resent).collect();
        assert_eq!((reports, system.journal.stale.len()), (vec![false, false], 0));
    });
}

#[test]
fn a_child_is_sent_anew_by_the_checkpoint_after_a_cascade_and_not_after_other_changes() {
    on_both(|kind| {
        let mut system = System::new(
            kind,
            "CREATE TABLE p (id int PRIMARY KEY, a int);
             CREATE TABLE c (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES p (id) ON UPDATE CASCADE ON DELETE CASCADE);
             INSERT INTO p VALUES (1, 1), (2, 2); INSERT INTO c VALUES (1, 1), (2, 2)",
        );
        system.set_scope(Scope::new([Definition::new(["c", "g*"]).checkpoints(["*"])]));
        system.set_cascades(Cascades::Resend);
        system.install(|_| {}).unwrap();
        system.sql(
            "CREATE TABLE g (c int, FOREIGN KEY (c) REFERENCES c (id) ON DELETE SET NULL);
             INSERT INTO g VALUES (1); UPDATE p SET a = 5",
        );
        assert_eq!(system.run(), ["c g(1)"]);
        system.sql("DELETE FROM p WHERE id = 1; ALTER TABLE p RENAME q");
        system.admin.checkpoint(&Checkpoint::new("DAY", None).unwrap()).unwrap();
        let logs_cascades =
            kind == Kind::MySql && system.db.connect().server().version >= (9, 6, 0);
        let expected = match logs_cascades {
            true => ["u g(1)(Null); d c(1,1)", "checkpoint DAY"],
            false => ["t c; r c(2,2); t g; r g(Null)", "checkpoint DAY"],
        };
        assert_eq!(system.run(), expected);
        system.sql("UPDATE q SET id = 7");
        assert_has(&system.run()[0], "(2,7)");
        assert_eq!(system.journal.stale, []);
    });
}

#[test]
fn ddl_on_a_table_that_a_snapshot_has_read_does_not_wait_for_a_large_one_after_it() {
    on_both(|kind| {
        let digits = "(SELECT 0 n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4
            UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)";
        let large = format!(
            "CREATE TABLE u (n int, filler char(200)) SELECT a.n, REPEAT('x', 200) filler
             FROM {digits} a, {digits} b, {digits} c, {digits} d, {digits} e, (SELECT 1 UNION SELECT 2) f"
        );
        let mut system = System::new(kind, &format!("{TABLE}; {large}; ANALYZE TABLE u"));
        system.install(|options| options.snapshot = true).unwrap();
        let mut source = system.open().unwrap();
        system.journal.read_until(&mut *source, |seen, _| seen.uncommitted().count() > 9).unwrap();
        assert_eq!(system.journal.entries, []);
        system.sql("SET lock_wait_timeout = 5; ALTER TABLE t ADD b int");
    });
}

#[test]
fn a_name_that_returns_to_the_scope_is_truncated_though_its_table_is_another() {
    on_both(|kind| {
        let mut system = System::started(kind, &format!("{TABLE}; CREATE TABLE u (n int)"));
        system.set_scope(Scope::new([Definition::new(["u"])]));
        system.sql("DROP TABLE t");
        assert_eq!(system.run(), [""; 0]);
        system.set_scope(Scope::everything());
        system.sql("CREATE TABLE t AS SELECT 5 n");
        assert!(system.run().iter().any(|line| line.starts_with("t t")));
    });
}

#[test]
fn cascades_that_cannot_be_followed_and_rebuilds_that_may_alter_values_send_the_table() {
    on_both(|kind| {
        let mut system = System::new(
            kind,
            "CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1), (2), (3), (4);
             CREATE TABLE c (p int, CONSTRAINT f FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE);
             INSERT INTO c SELECT id FROM p",
        );
        system.set_scope(Scope::new([Definition::new(["c"])]));
        system.set_cascades(Cascades::Resend);
        system.install(|_| {}).unwrap();
        let other = format!("{}_other", system.db.name());
        let mut cases = vec![
            format!(
                "CREATE DATABASE {other}; RENAME TABLE p TO {other}.p; DELETE FROM {other}.p WHERE id = 4;
                 RENAME TABLE {other}.p TO p"
            ),
            format!(
                "CREATE TABLE {other}.q (id int PRIMARY KEY) SELECT id FROM p;
                 ALTER TABLE c ADD CONSTRAINT g FOREIGN KEY (p) REFERENCES {other}.q (id) ON DELETE CASCADE;
                 DELETE FROM {other}.q WHERE id = 3; ALTER TABLE c DROP FOREIGN KEY g"
            ),
        ];
        if kind == Kind::MariaDb {
            cases
                .push("ALTER TABLE p ADD SYSTEM VERSIONING; DELETE FROM p WHERE id = 2".to_owned());
        }
        for (statements, gone) in cases.iter().zip([4, 3, 2]) {
            system.sql(statements);
            let lines = system.run().join("; ");
            assert!(lines.contains(&format!("d c({gone})")) || lines.starts_with("t c"), "{lines}");
            assert!(!lines.contains(&format!("r c({gone})")) && system.stale.is_empty(), "{lines}");
        }
        system.sql("DROP TABLE c; CREATE TABLE c (t timestamp NULL, d int AS (DAY(t)) STORED); INSERT INTO c (t) VALUES ('2020-01-01 23:00')");
        system.run();
        system.sql("SET time_zone = '+05:00'; ALTER TABLE c FORCE, ALGORITHM = COPY");
        assert_has(&system.run()[0], ",2)");
    });
}

#[test]
fn ddl_that_fails_or_leaves_a_table_unreadable_is_no_gap_and_spares_the_other_tables() {
    on_both(|kind| {
        let mut system = System::started(
            kind,
            &format!("{TABLE}; CREATE TABLE u (n int); CREATE TABLE x (n int)"),
        );
        system.sql("CREATE VIEW v AS SELECT n FROM x; DROP TABLE x; RENAME TABLE v TO w");
        system.sql("ALTER TABLE u DISCARD TABLESPACE; INSERT INTO t VALUES (2, 2)");
        assert_eq!(system.run(), ["t x", "c t(2,2)"]);
        assert_has(&system.stale[0], "u: it cannot be read");
        if kind == Kind::MariaDb {
            system.db.connect().execute("CREATE OR REPLACE TABLE t (a int, a int)").unwrap_err();
            assert_eq!(system.run(), ["t t"]);
        }
        system.sql("DROP TABLE u");
    });
}

#[test]
fn a_checkpoint_before_the_first_snapshot_keeps_its_place() {
    on_both(|kind| {
        for (later, expected, stale) in [
            ("INSERT INTO t VALUES (2, 2)", ["t t; r t(1,1)", "checkpoint DAY"], 0),
            ("TRUNCATE t", ["checkpoint DAY", "t t"], 1),
        ] {
            let mut system = System::new(kind, TABLE);
            system.install(|options| options.snapshot = true).unwrap();
            system.sql(&format!("{}; {later}", checkpoint(&system)));
            assert_eq!(system.run()[..2], expected);
            assert_eq!(system.journal.stale.len(), stale);
        }
    });
}

#[test]
fn cascades_that_were_ignored_and_rows_that_an_engine_never_kept_are_made_good() {
    on_both(|kind| {
        let mut system = System::new(
            kind,
            "CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1);
             CREATE TABLE c (p int, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE); INSERT INTO c VALUES (1)",
        );
        system.set_cascades(Cascades::Ignore);
        system.install(|_| {}).unwrap();
        system.sql("DELETE FROM p");
        let was_logged = system.run() != ["d p(1)"];
        system.set_cascades(Cascades::Resend);
        assert_eq!(system.run(), if was_logged { &[][..] } else { &["t c"] });
        system.sql(
            "SET default_storage_engine = MEMORY; CREATE TABLE m (n int); INSERT INTO m VALUES (1);
             ALTER TABLE m ENGINE = InnoDB",
        );
        assert_eq!(system.run(), ["c m(1)", "t m; r m(1)"]);
    });
}
