//! An application's checkpoint names each table that changed before its commit, and no other.

use tjnl_testkit::postgres::Cluster;

use crate::fixture::System;

const TABLES: &str = "
    CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1);
    CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id);
    CREATE PROCEDURE early() LANGUAGE plpgsql AS $$ BEGIN
        PERFORM tjnl.checkpoint('C'); SET CONSTRAINTS ALL IMMEDIATE;
        ALTER TABLE t ADD d int DEFAULT 5;
    END $$";
const ATTACH: &str = "CREATE TABLE p1 (id int PRIMARY KEY); INSERT INTO p1 VALUES (1);
                      ALTER TABLE p ATTACH PARTITION p1 DEFAULT";
const CHECKPOINT: &str = "SELECT tjnl.checkpoint('C')";

#[test]
fn a_change_counts_by_its_commit_whatever_becomes_of_it() {
    let cluster = Cluster::start_with(&["max_prepared_transactions = 2"]);
    let prepare = "BEGIN; SELECT tjnl.checkpoint('C'); PREPARE TRANSACTION 'x'";
    let repeatable = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT tjnl.checkpoint('C'); COMMIT";
    let cases: [(&[&str], &[&str]); 6] = [
        (&[CHECKPOINT, "ALTER TABLE t ADD a int DEFAULT 5"], &[]),
        (&["ALTER TABLE t RENAME n TO m", CHECKPOINT, "ALTER TABLE t RENAME m TO n"], &["t"]),
        (&[prepare, "ALTER TABLE t ADD b int DEFAULT 5", "COMMIT PREPARED 'x'"], &["t"]),
        (&["CALL early()"], &["t"]),
        (&[ATTACH, repeatable, "DROP TABLE p1"], &["p"]),
        (&[ATTACH, CHECKPOINT, "DELETE FROM p", "VACUUM p1"], &["p"]),
    ];
    let mut system = System::on(&cluster, TABLES);
    system.install(|_| {}).unwrap();
    for (steps, expected) in cases {
        steps.iter().for_each(|step| drop(system.sql(step)));
        assert_eq!(system.run()[0], "checkpoint C", "{steps:?}");
        let stale: Vec<_> =
            system.journal.stale.drain(..).map(|(_, change)| change.table).collect();
        assert_eq!(stale, expected, "{steps:?}");
    }
}

#[test]
fn serializable_transactions_issue_checkpoints_side_by_side() {
    let mut system = System::started(TABLES);
    system.sql("VACUUM ANALYZE");
    let mut clients = [system.client(), system.client()];
    for step in ["BEGIN ISOLATION LEVEL SERIALIZABLE", CHECKPOINT, "COMMIT"] {
        clients.iter_mut().for_each(|client| client.batch_execute(step).unwrap());
    }
    assert_eq!(system.run(), ["checkpoint C"; 2]);
}

#[test]
fn a_name_that_is_not_utf8_does_not_fail_the_commit() {
    let create = "CREATE DATABASE ascii OWNER ascii TEMPLATE template0 ENCODING SQL_ASCII";
    for sql in ["CREATE ROLE ascii LOGIN REPLICATION", create] {
        Cluster::shared().client("postgres").batch_execute(sql).unwrap();
    }
    let mut system = System::of(Cluster::shared(), "ascii".to_owned());
    system.sql(r"DO $$ BEGIN EXECUTE format('CREATE VIEW v AS SELECT 1 AS %I', E'\xe9'); END $$");
    system.install(|_| {}).unwrap();
    system.sql(CHECKPOINT);
    assert_eq!(system.run(), ["checkpoint C"]);
}
