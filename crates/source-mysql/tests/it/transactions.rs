//! Transactions that the log does not give as one run of rows and a commit.

use tjnl_testkit::mysql::{Kind, Server};

use crate::support::{System, eventually, on_both};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY)";

fn prepare(system: &System, id: u32) -> String {
    let xid = format!("'{}-{id}'", system.db.name());
    system.sql(&format!(
        "XA START {xid}; INSERT INTO t VALUES ({id}); XA END {xid}; XA PREPARE {xid}"
    ));
    xid
}

/// The session that prepared it may not have gone yet.
fn end(system: &System, how: &str, xid: &str) {
    eventually(|| system.db.connect().execute(&format!("XA {how} {xid}")).is_ok());
}

#[test]
fn an_xa_transaction_comes_at_its_commit_across_openings_and_never_after_a_rollback() {
    on_both(|kind| {
        let mut system = System::started(kind, TABLE);
        let [committed, rolled_back] = [1, 2].map(|id| prepare(&system, id));
        system.sql("INSERT INTO t VALUES (3)");
        assert_eq!(system.run(), ["c t(3)"]);
        end(&system, "ROLLBACK", &rolled_back);
        system.request(&[], None).unwrap();
        assert_eq!(system.run(), ["t t; r t(3)"]);
        end(&system, "COMMIT", &committed);
        system.sql(
            "XA START 'one'; INSERT INTO t VALUES (4); XA END 'one'; XA COMMIT 'one' ONE PHASE",
        );
        assert_eq!(system.run(), ["c t(1)", "c t(4)"]);
        assert_eq!(system.run(), [""; 0]);
    });
}

#[test]
fn an_xa_transaction_from_before_capture_or_its_first_snapshot_is_not_lost() {
    on_both(|kind| {
        let server = Server::start(kind, &[]);
        let mut system = System::on(&server, TABLE);
        let long_before = prepare(&system, 3);
        system.sql(&"FLUSH BINARY LOGS;".repeat(4));
        let before_capture = prepare(&system, 1);
        system.sql("FLUSH BINARY LOGS");
        system.install(|options| options.snapshot = true).unwrap();
        let before_snapshot = prepare(&system, 2);
        let mut source = system.open().unwrap();
        system.journal.catch_up(&mut *source).unwrap();
        end(&system, "COMMIT", &before_snapshot);
        system.journal.read_until(&mut *source, |seen, _| seen.entries.len() == 2).unwrap();
        drop(source);
        assert_eq!(system.take_lines(), ["t t", "c t(2)"]);
        end(&system, "COMMIT", &before_capture);
        assert_eq!(system.run(), ["c t(1)"]);
        end(&system, "COMMIT", &long_before);
        assert_eq!(system.run(), ["t t; r t(1); r t(2); r t(3)"]);
        assert!(system.journal.table_changes[0].changes_missed);
    });
}

#[test]
fn rows_that_a_savepoint_has_undone_are_dropped_though_the_log_has_them() {
    on_both(|kind| {
        let mut system = System::started(kind, TABLE);
        let work = |first: u32| {
            let insert = |n: u32| format!("INSERT INTO t VALUES ({})", first + n);
            let [a, b, c, d, e, f] = [0, 1, 2, 3, 4, 5].map(insert);
            format!(
                "{a}; SAVEPOINT p; {b}; CREATE TEMPORARY TABLE scratch{first} (n int); SAVEPOINT q; {c};
                 ROLLBACK TO q; {d}; ROLLBACK TO P; {e}; SAVEPOINT r; {f}; ROLLBACK TO r"
            )
        };
        let xid = format!("'{}'", system.db.name());
        system.sql(&format!("BEGIN; {}; COMMIT; BEGIN; {}; ROLLBACK", work(10), work(20)));
        assert_eq!(system.run(), ["c t(10); c t(14)"]);
        // MySQL allows no temporary table in XA.
        if kind == Kind::MariaDb {
            system.sql(&format!("XA START {xid}; {}; XA END {xid}; XA PREPARE {xid}", work(30)));
            assert_eq!(system.run(), [""; 0]);
            end(&system, "COMMIT", &xid);
            assert_eq!(system.run(), ["c t(30); c t(34)"]);
        }
    });
}

#[test]
fn a_savepoint_that_may_be_a_triggers_own_has_the_table_sent_anew() {
    on_both(|kind| {
        let mut system = System::new(kind, &format!("{TABLE}; CREATE TABLE g (n int)"));
        system.sql("CREATE TRIGGER keep AFTER INSERT ON g FOR EACH ROW SAVEPOINT a");
        system.install(|_| {}).unwrap();
        system.sql(
            "BEGIN; INSERT INTO t VALUES (1); CREATE TEMPORARY TABLE scratch (n int); SAVEPOINT a;
             INSERT INTO t VALUES (2); INSERT INTO g VALUES (1); INSERT INTO t VALUES (3);
             CREATE TEMPORARY TABLE more (n int); ROLLBACK TO a; COMMIT",
        );
        let lines = system.run();
        assert!(lines == ["c t(1)"] || lines.last().unwrap().ends_with("t t; r t(1)"), "{lines:?}");
    });
}

#[test]
fn a_prepared_transaction_that_ends_with_no_trace_leaves_no_old_value_in_a_snapshot() {
    let mut system = System::started(Kind::MariaDb, "CREATE TABLE t (id int PRIMARY KEY, n int)");
    let xid = format!("'{}'", system.db.name());
    system.sql("INSERT INTO t VALUES (1, 1)");
    system.sql(&format!("XA START {xid}; UPDATE t SET n = 2; XA END {xid}; XA PREPARE {xid}"));
    // So it is where the server dies after it has logged the prepare.
    let unlogged = format!("SET sql_log_bin = 0; XA ROLLBACK {xid}");
    eventually(|| system.db.connect().execute(&unlogged).is_ok());
    system.sql("UPDATE t SET n = 3");
    system.request(&[], None).unwrap();
    assert_eq!(system.run(), ["c t(1,1)", "u t(1,1)(1,3)", "t t; r t(1,3)"]);
}

#[test]
fn a_second_outcome_of_one_transaction_doubles_nothing_and_has_the_tables_sent_anew() {
    let server = Server::start(Kind::MariaDb, &[]);
    let mut system = System::on(&server, TABLE);
    system.install(|_| {}).unwrap();
    let xid = prepare(&system, 1);
    system.sql("FLUSH BINARY LOGS");
    end(&system, "COMMIT", &xid);
    system.sql("FLUSH BINARY LOGS");
    assert_eq!(system.run(), ["c t(1)"]);
    // So it is where the server dies after it has logged the commit, and comes back with it prepared.
    for (how, rows) in [("COMMIT", "t t; r t(1)"), ("ROLLBACK", "t t")] {
        system.sql(&format!(
            "SET sql_log_bin = 0; DELETE FROM t; XA START {xid}; INSERT INTO t VALUES (1); XA END {xid}; XA PREPARE {xid}"
        ));
        end(&system, how, &xid);
        assert_eq!(system.run(), [rows]);
    }
}
