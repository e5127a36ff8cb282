//! Table changes that leave little or no trace in the catalog by the time that capture looks.

use tjnl_model::admin::{Admin, Install};

use crate::fixture::{System, assert_has};

const TABLES: &str = "
    CREATE TYPE st AS ENUM ('open');
    CREATE TYPE pair AS (a int);
    CREATE TABLE t (id int PRIMARY KEY, n int, states st[], p pair); INSERT INTO t VALUES (1, 1);
    CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY LIST (id);
    CREATE TABLE full1 PARTITION OF parted FOR VALUES IN (1, 2); INSERT INTO parted VALUES (1);
    CREATE TABLE empty PARTITION OF parted FOR VALUES IN (3)";

const SWAP: &str = "ALTER TABLE parted RENAME a TO c; ALTER TABLE parted RENAME b TO a;
                    ALTER TABLE parted RENAME c TO b";

/// The steps, each a transaction, and words of the report. None where nothing is sent anew.
const CASES: &[(&[&str], Option<&str>)] = &[
    (&["ALTER TABLE t ALTER n TYPE int USING n * 2"], Some("rewritten")),
    (
        &[
            "ALTER TABLE t ADD a int DEFAULT 1",
            "ALTER TABLE t ALTER a DROP DEFAULT",
            "VACUUM FULL t",
        ],
        Some("rewritten"),
    ),
    (&["ALTER TABLE t ADD b int", "VACUUM FULL t"], None),
    (
        &["ALTER TABLE t ADD c int; UPDATE t SET c = 1; ALTER TABLE t DROP c, ADD c int"],
        Some("\"c\" was added"),
    ),
    (
        &["ALTER TABLE t ADD d int; UPDATE t SET d = 1; ALTER TABLE t RENAME d TO e"],
        Some("\"d\" was added"),
    ),
    (&["ALTER TYPE st ADD VALUE 'x y'", "UPDATE t SET states = '{open,\"x y\"}'"], None),
    (
        &[
            "ALTER TYPE st ADD VALUE 'new'",
            "UPDATE t SET states = '{new}'",
            "ALTER TYPE st RENAME VALUE 'new' TO 'newer'",
        ],
        Some("label \"new\""),
    ),
    (
        &[
            "ALTER TYPE pair ADD ATTRIBUTE b int; UPDATE t SET p = '(1,2)'; ALTER TYPE pair DROP ATTRIBUTE b",
        ],
        Some("composite"),
    ),
    (
        &[
            "ALTER TYPE st ADD VALUE 'z'",
            "UPDATE t SET states = '{z}'",
            "ALTER TYPE st RENAME VALUE 'z' TO 'zz'",
            "ALTER TYPE st ADD VALUE 'z'",
        ],
        Some("label \"z\""),
    ),
    (&["ALTER TYPE pair RENAME ATTRIBUTE a TO z"], None),
    (
        &[
            "BEGIN; ALTER TABLE t ALTER n TYPE text; ALTER TABLE parted DETACH PARTITION full1; ROLLBACK",
        ],
        None,
    ),
    (&["VACUUM FULL parted"], None),
    (
        &[
            "CREATE TABLE more (LIKE parted); ALTER TABLE parted ATTACH PARTITION more FOR VALUES IN (4)",
        ],
        None,
    ),
    (&["DROP TABLE more"], None),
    (
        &[
            "ALTER TABLE empty SET UNLOGGED; INSERT INTO empty VALUES (3); ALTER TABLE empty SET LOGGED",
        ],
        Some("rewritten"),
    ),
    (
        &["ALTER TABLE parted DETACH PARTITION full1; DELETE FROM full1;
           ALTER TABLE parted ATTACH PARTITION full1 FOR VALUES IN (1, 2)"],
        Some("detached for a time"),
    ),
    (
        &[
            "CREATE TABLE brief PARTITION OF parted FOR VALUES IN (5); INSERT INTO parted VALUES (5); DROP TABLE brief",
        ],
        Some("may have been a partition"),
    ),
    (&["TRUNCATE parted; INSERT INTO parted VALUES (1)", "INSERT INTO parted VALUES (3)"], None),
    (
        &[
            "TRUNCATE parted; ALTER TABLE full1 SET UNLOGGED; INSERT INTO full1 VALUES (1);
             ALTER TABLE full1 SET LOGGED",
            "INSERT INTO parted VALUES (2)",
        ],
        Some("rewritten"),
    ),
    (&["ALTER TABLE parted ADD a int, ADD b int"], None),
    (&[SWAP, "UPDATE parted SET a = 1", SWAP], Some("other columns")),
];

#[test]
fn each_is_found_or_known_to_be_harmless() {
    let mut system = System::started(TABLES);
    for (steps, words) in CASES {
        steps.iter().for_each(|step| drop(system.sql(step)));
        let is_resent = system.run().last().is_some_and(|line| line.contains("; r "));
        let reports: Vec<_> = system.journal.table_changes.drain(..).map(|c| c.what).collect();
        assert_eq!(is_resent, words.is_some(), "{steps:?}: {reports:?}");
        assert_has(reports.concat(), words.unwrap_or_default());
    }
}

#[test]
fn a_table_that_went_during_a_gap_is_truncated_by_the_restart() {
    let mut system = System::started(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (LIKE t INCLUDING ALL)",
    );
    system.sql(&format!("SELECT pg_drop_replication_slot('{}'); DROP TABLE u", system.slot()));
    let mut options = Install::default();
    (options.restart, options.snapshot) = (true, true);
    options.previous_position = system.journal.position.take();
    system.journal.position = Some(system.admin.install(&options).unwrap().position);
    assert_eq!(system.run(), ["t t; t u"]);
}

#[test]
fn a_key_that_an_older_transaction_adds_later_is_not_applied_early() {
    let mut system = System::started(
        "CREATE TABLE t (id int, a text); ALTER TABLE t REPLICA IDENTITY FULL;
         INSERT INTO t VALUES (1, 'a'), (1, 'b')",
    );
    let mut older = system.client();
    older.batch_execute("BEGIN; SELECT pg_current_xact_id()").unwrap();
    system.sql("UPDATE t SET a = 'c' WHERE a = 'b'");
    older
        .batch_execute("DELETE FROM t WHERE a = 'c'; ALTER TABLE t ADD PRIMARY KEY (id); COMMIT")
        .unwrap();
    let mut source = system.open().unwrap();
    system.journal.catch_up(&mut *source).unwrap();
    assert_eq!(system.journal.changes().filter(|(table, _)| !table.has_key()).count(), 2);
}

#[test]
fn a_domain_that_has_been_dropped_is_still_read_as_its_base_type() {
    let mut system =
        System::started("CREATE DOMAIN d AS bool; CREATE TABLE t (id int PRIMARY KEY, v d)");
    system.sql("INSERT INTO t VALUES (1, true)");
    system.sql("ALTER TABLE t ALTER v TYPE bool; DROP DOMAIN d");
    assert_eq!(system.run()[0], "c t(1,Bool(true))");
}
