//! What each kind of DDL sends, under each policy.

use tjnl_model::OnTableChange;
use tjnl_model::admin::Admin;
use tjnl_model::scope::{Definition, Scope};
use tjnl_testkit::mysql::{Kind, Server};

use crate::support::{System, assert_has, on_both};

pub(crate) const TABLE: &str =
    "CREATE TABLE t (id int PRIMARY KEY, a int); INSERT INTO t VALUES (1, 1)";

fn with_policy(kind: Kind, policy: OnTableChange) -> System {
    let mut system = System::new(kind, TABLE);
    system.set_scope(Scope::new([Definition::everything().on_table_change(policy)]));
    system.install(|_| {}).unwrap();
    system
}

pub(crate) fn checkpoint(system: &System) -> String {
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
        system.sql("CREATE TABLE t (n int)");
        system.run();
        system.sql("CREATE TABLE x LIKE t; RENAME TABLE t TO _t_old, x TO t; TRUNCATE t; ALTER TABLE t ADD m int");
        assert_eq!(system.run(), ["t t"]);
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
fn names_are_folded_as_the_server_folds_them() {
    let server = Server::start(Kind::MariaDb, &["--lower-case-table-names=1"]);
    let mut system =
        System::on(&server, "CREATE TABLE ΟΔΟΣ (n int); CREATE TABLE `ẞb` AS SELECT 1 n");
    system.install(|options| options.snapshot = true).unwrap();
    assert_eq!(system.run(), ["t ßb; r ßb(1); t οδοσ"]);
    system.sql("TRUNCATE ΟΔΟΣ; INSERT INTO `ẞB` VALUES (2)");
    assert_eq!(system.run(), ["t οδοσ", "c ßb(2)"]);
}
