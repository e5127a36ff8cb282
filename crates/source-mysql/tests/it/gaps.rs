//! What capture does when the log is not the one that it read: it goes on exactly, or it stops.

use tjnl_model::{Fault, FaultKind};
use tjnl_testkit::mysql::{Kind, Server};

use crate::support::{System, assert_has, eventually, on_both};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY)";

pub(crate) fn started(server: &Server) -> System {
    let mut system = System::on(server, TABLE);
    system.install(|_| {}).unwrap();
    system
}

pub(crate) fn insert(system: &System, ids: std::ops::Range<u32>) {
    system.sql(&ids.map(|id| format!("INSERT INTO t VALUES ({id});")).collect::<String>());
}

#[track_caller]
pub(crate) fn assert_gap(system: &mut System, words: &str) -> Fault {
    let fault = system.try_run().unwrap_err();
    assert_eq!(fault.kind(), FaultKind::Gap, "{fault}");
    assert_has(&fault, words);
    fault
}

/// Goes on from the tables as they are, and gives what that sends.
fn restart(system: &mut System) -> Vec<String> {
    system.restart();
    system.run()
}

/// MariaDB keeps a file until its transactions are durable, and either server while a dump reads it.
fn purge(system: &System) {
    system.sql("FLUSH BINARY LOGS");
    let newest = system.sql("SHOW BINARY LOGS");
    eventually(|| {
        system
            .sql(&format!("FLUSH NO_WRITE_TO_BINLOG ENGINE LOGS; PURGE BINARY LOGS TO '{newest}'"));
        system.db.connect().query("SHOW BINARY LOGS").unwrap().len() == 1
    });
}

fn reset(system: &System) {
    let is_renamed =
        system.db.kind() == Kind::MySql && system.db.connect().server().version >= (8, 2, 0);
    system.sql(if is_renamed { "RESET BINARY LOGS AND GTIDS" } else { "RESET MASTER" });
}

#[test]
fn purged_reset_and_restored_logs_are_gaps_unless_nothing_is_lost() {
    on_both(|kind| {
        let server = Server::start(kind, &[]);
        let mut system = started(&server);
        insert(&system, 1..2);
        assert_eq!(system.run(), ["c t(1)"]);
        purge(&system);
        insert(&system, 2..3);
        assert_eq!(system.run(), ["c t(2)"]);

        insert(&system, 3..4);
        purge(&system);
        assert_has(system.status(), "purged");
        assert_gap(&mut system, "purged");
        assert_eq!(restart(&mut system), ["t t; r t(1); r t(2); r t(3)"]);

        // The second reset leaves the same file, and its numbering passes ours.
        for first in [100, 200] {
            reset(&system);
            insert(&system, first..first + 60);
            assert_gap(&mut system, "It was reset");
            system.sql("DELETE FROM t; CREATE TABLE IF NOT EXISTS gone (id int)");
            reset(&system);
            assert_eq!(restart(&mut system), ["t gone; t t"]);
        }

        let backup = server.backup();
        insert(&system, 4..6);
        assert_eq!(system.run(), ["c t(4)", "c t(5)"]);
        server.restore(&backup);
        insert(&system, 300..360);
        assert_has(system.status(), "restored");
        assert_gap(&mut system, "restored");
        system.sql("DELETE FROM t; DROP TABLE gone");
        assert_eq!(restart(&mut system), ["t t; t gone"]);
    });
}

#[test]
fn a_reset_under_a_running_capture_stops_it() {
    on_both(|kind| {
        let server = Server::start(kind, &[]);
        let mut system = started(&server);
        let mut source = system.open().unwrap();
        system.journal.catch_up(&mut *source).unwrap();
        reset(&system);
        insert(&system, 1..80);
        system.sql("FLUSH BINARY LOGS");
        insert(&system, 80..81);
        system.journal.read_until(&mut *source, |seen, _| !seen.entries.is_empty()).unwrap_err();
        drop(source);
        assert_gap(&mut system, "It was reset");
        assert_eq!(system.take_lines(), [""; 0]);
    });
}

#[test]
fn without_gtids_a_restart_of_the_server_goes_on_and_another_server_is_a_gap() {
    let options = [
        "--gtid-mode=OFF",
        "--enforce-gtid-consistency=OFF",
        "--sync-binlog=1",
        "--innodb-flush-log-at-trx-commit=1",
    ];
    let server = Server::start(Kind::MySql, &options);
    let mut system = started(&server);
    insert(&system, 1..2);
    assert_eq!(system.run(), ["c t(1)"]);
    insert(&system, 2..3);
    server.kill();
    server.restart();
    insert(&system, 3..4);
    assert_eq!(system.run(), ["c t(2)", "c t(3)"]);
    let other = Server::start(Kind::MySql, &options);
    system.move_to(&other.database_named(system.db.name()).url());
    assert_gap(&mut system, "without GTIDs");
    system.move_to(&system.db.url());
    purge(&system);
    assert_gap(&mut system, "purged");
}

#[test]
fn a_journal_from_a_backup_is_a_gap_and_a_restart_with_no_gap_loses_nothing() {
    on_both(|kind| {
        let mut system = System::started(kind, TABLE);
        let older = system.journal.position.clone();
        insert(&system, 1..2);
        assert_eq!(system.run(), ["c t(1)"]);
        let newer = std::mem::replace(&mut system.journal.position, older);
        assert_gap(&mut system, "restored from a backup");
        insert(&system, 2..3);
        system
            .install(|options| (options.restart, options.previous_position) = (true, newer))
            .unwrap();
        assert_eq!(system.run(), ["c t(2)"]);

        // So it is where the tables are put back, and the log stays.
        system.sql(&format!(
            "SET sql_log_bin = 0; UPDATE {}.systems SET handed_over = 0",
            system.home()
        ));
        assert_has(system.status(), "older than its binary log");
        assert_gap(&mut system, "older than its binary log");
        insert(&system, 3..4);
        let previous = system.journal.position.clone();
        system
            .install(|options| (options.restart, options.previous_position) = (true, previous))
            .unwrap();
        assert_eq!(system.run(), [""; 0], "a gap that no run has stored still counts");
    });
}

#[test]
fn changes_that_the_log_does_not_hold_whole_are_gaps_after_all_that_came_before() {
    on_both(|kind| {
        // A statement stops every system of a MariaDB server.
        let server = Server::start(kind, &[]);
        let schema = "CREATE TABLE t (id int PRIMARY KEY, a int DEFAULT 7, b int)";
        let mut system = System::on(&server, schema);
        system.install(|_| {}).unwrap();
        system.sql(
            "INSERT INTO t VALUES (1, 1, 1), (2, 2, 2); SET binlog_row_image = MINIMAL;
             UPDATE t SET a = 5 WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (3, 3, 3)",
        );
        let exact = [
            "c t(1,1,1); c t(2,2,2)",
            "u t(1,NotSupplied,NotSupplied)(Unchanged,5,Unchanged)",
            "d t(2,NotSupplied,NotSupplied)",
            "c t(3,3,3)",
        ];
        assert_eq!(system.run(), exact);
        for (session, write, words) in [
            (
                "binlog_row_image = MINIMAL",
                "INSERT INTO t (id) VALUES (4)",
                "part of a changed row",
            ),
            (
                "binlog_row_image = MINIMAL",
                "UPDATE t SET id = 5 WHERE id = 4",
                "part of a changed row",
            ),
            ("binlog_format = STATEMENT", "UPDATE t SET b = 1234567", "as SQL text"),
        ] {
            system.sql(&format!("UPDATE t SET a = a + 1 WHERE id = 3; SET {session}; {write}"));
            let gap = assert_gap(&mut system, words);
            assert!(!gap.to_string().contains("1234567"));
            assert_eq!(system.take_lines().len(), 1);
            assert_gap(&mut system, words);
            assert_eq!(restart(&mut system).len(), 1);
        }
        system.sql(
            "SET binlog_format = STATEMENT; DELETE FROM mysql.servers; DELETE FROM mysql.func",
        );
        assert_eq!(system.run(), [""; 0]);
    });
}

#[test]
fn a_crash_that_may_have_cut_unread_log_sends_the_tables_and_a_missing_file_is_a_gap() {
    on_both(|kind| {
        let server = Server::start(kind, &[]);
        let mut system = started(&server);
        let newest = |system: &System| server.data_dir().join(system.sql("SHOW BINARY LOGS"));
        insert(&system, 1..2);
        server.restart();
        assert_eq!(system.run(), ["c t(1)"]);

        let file = newest(&system);
        let length = file.metadata().unwrap().len();
        insert(&system, 2..3);
        server.kill();
        std::fs::File::options().write(true).open(file).unwrap().set_len(length).unwrap();
        server.restart();
        // Recovery undoes the insert if InnoDB had only prepared it.
        let rows = system.sql("SELECT GROUP_CONCAT('r t(', id, ')' SEPARATOR '; ') FROM t");
        assert_eq!(system.run(), [format!("t t; {rows}")]);
        assert!(system.journal.table_changes[0].changes_missed);

        system.sql("FLUSH BINARY LOGS; INSERT INTO t VALUES (3)");
        let file = newest(&system);
        system.sql("FLUSH BINARY LOGS");
        std::fs::remove_file(file).unwrap();
        let gap = assert_gap(&mut system, "cannot send its binary log");
        assert_eq!(gap.remedies(), [tjnl_model::Remedy::Restart], "only such a gap starts afresh");
    });
}
