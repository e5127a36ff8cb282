//! The place at which a snapshot shows its tables, and what it holds up.

use tjnl_model::scope::{Definition, Scope};

use crate::migrations::{TABLE, checkpoint};
use crate::support::{System, on_both};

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
fn a_truncate_serves_for_the_snapshot_of_a_table_that_joins_or_is_asked_for() {
    on_both(|kind| {
        let mut system = System::new(kind, &format!("{TABLE}; CREATE TABLE u (n int)"));
        system.set_scope(Scope::new([Definition::new(["u"])]));
        system.install(|_| {}).unwrap();
        system.set_scope(Scope::everything());
        system.request(&["t"], None).unwrap();
        system.sql("INSERT INTO t VALUES (2, 2); TRUNCATE t; INSERT INTO t VALUES (3, 3)");
        let lines = system.run();
        assert_eq!(lines, ["t t", "c t(3,3)"]);
        let report = &system.journal.table_changes[0];
        assert!(report.resent && report.changes_missed && !report.by_policy);
    });
}
