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
];

#[test]
fn each_is_found_or_known_to_be_harmless() {
    let mut system = System::started(TABLES);
    for (steps, words) in CASES {
        steps.iter().for_each(|step| drop(system.sql(step)));
        let is_resent = system.run().last().is_some_and(|line| line.starts_with("t "));
        let reports: Vec<_> = system.journal.table_changes.drain(..).map(|c| c.what).collect();
        assert_eq!(is_resent, words.is_some(), "{steps:?}: {reports:?}");
        assert_has(reports.concat(), words.unwrap_or_default());
    }
}

#[test]
fn a_checkpoint_knows_of_a_change_that_was_undone_after_it() {
    let mut system = System::started(TABLES);
    system.sql("ALTER TABLE t RENAME n TO m; SELECT tjnl.checkpoint('DAYEND')");
    system.sql("ALTER TABLE t RENAME m TO n");
    assert_eq!(system.run(), ["checkpoint DAYEND"]);
    assert_has(&system.journal.stale[0].1, "public.t: the column \"n\" was renamed");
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
