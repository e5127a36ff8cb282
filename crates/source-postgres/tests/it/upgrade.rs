//! Systems as earlier releases left them, and as later ones may.

use tjnl_model::admin::Admin;
use tjnl_model::{Checkpoint, FaultKind};

use crate::fixture::{System, assert_has};

const TABLES: &str = "
    CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);
    CREATE TABLE keyed (id int PRIMARY KEY) PARTITION BY LIST (id);
    CREATE TABLE keyed1 PARTITION OF keyed FOR VALUES IN (1, 2);
    CREATE TABLE keyed2 PARTITION OF keyed DEFAULT;
    CREATE TABLE keyless (id int) PARTITION BY LIST (id);
    CREATE TABLE keyless1 PARTITION OF keyless DEFAULT;
    ALTER TABLE keyless REPLICA IDENTITY FULL; ALTER TABLE keyless1 REPLICA IDENTITY FULL";

/// Makes the publication, its comment, the slot and the position as that version did.
fn released(new_tables: &str) -> System<'static> {
    let mut system = System::new(TABLES);
    let name = system.slot();
    let options = match system.sql("SHOW server_version_num").as_str() >= "180000" {
        true => ", publish_generated_columns = stored",
        false => "",
    };
    system.sql(&format!(
        "CREATE PUBLICATION {name} FOR TABLE ONLY t, keyed, keyless
         WITH (publish_via_partition_root = true{options});
         DO $$ BEGIN EXECUTE format('COMMENT ON PUBLICATION {name} IS %L', concat(
             'tjnl keeps this publication, and stops if it is altered. ',
             (SELECT string_agg(prrelid || ':' || oid, ' ') FROM pg_publication_rel))); END $$"
    ));
    system.sql(&format!("SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')"));
    let json = system.as_superuser(&format!(
        "SELECT jsonb_build_object('system_id', system_identifier, 'timeline', 1,
                    'publication', p.oid::int8 << 32 | p.xmin::text::int8,
                    'lsn', confirmed_flush_lsn - '0/0', 'last_commit', NULL, 'first_snapshot', false,
                    'new_tables', '{{{new_tables}}}'::regclass[]::oid[]::int8[],
                    'requests', '[]'::json, 'refused', NULL)
         FROM pg_control_system(), pg_publication p, pg_replication_slots WHERE slot_name = '{name}'"
    ));
    system.journal.position = Some([&[1], json.as_bytes()].concat());
    system
}

#[test]
fn a_backlog_goes_on_with_nothing_lost_doubled_or_sent_anew() {
    let mut system = released("");
    system.sql("INSERT INTO keyed VALUES (1), (3); INSERT INTO keyless VALUES (1)");
    system.sql("UPDATE t SET id = 2; ALTER TABLE t ADD note text; INSERT INTO t VALUES (3)");
    system.sql("SELECT pg_logical_emit_message(true, 'tjnl.checkpoint', 'OLD')");
    system.admin.checkpoint(&Checkpoint::new("NEW", None).unwrap()).unwrap();
    assert_eq!(system.status(), "");
    // The first upgrade never reaches the journal.
    drop(system.open().unwrap());
    system.sql("DELETE FROM keyless; UPDATE keyed SET id = 2 WHERE id = 1");
    assert_eq!(
        system.run(),
        [
            "c keyed(1); c keyed(3); c keyless(1)",
            "u t(1)(2); c t(3,Null)",
            "checkpoint OLD",
            "checkpoint NEW",
            "d keyless(1); u keyed(1)(2)",
        ]
    );
    assert_eq!((system.journal.table_changes.len(), system.journal.stale.len()), (0, 0));

    system
        .sql("CREATE TABLE keyless2 PARTITION OF keyless FOR VALUES IN (2); DELETE FROM keyless2");
    system.sql("TRUNCATE keyed2; SELECT pg_logical_emit_message(true, 'tjnl.checkpoint', 'BARE')");
    assert_eq!(system.run(), ["t keyed; r keyed(2)"]);
}

#[test]
fn a_table_that_was_owed_its_snapshot_still_gets_it() {
    let mut system = released("t");
    system.sql("INSERT INTO t VALUES (2)");
    assert_eq!(system.run(), ["t t; r t(1); r t(2)"]);
}

#[test]
fn a_table_that_was_out_of_the_publication_before_the_upgrade_is_a_gap() {
    let mut system = released("");
    let name = system.slot();
    system.sql(&format!(
        "ALTER PUBLICATION {name} DROP TABLE t; ALTER PUBLICATION {name} ADD TABLE t"
    ));
    let fault = system.try_run().unwrap_err();
    assert_eq!(fault.kind(), FaultKind::Gap);
    assert_has(fault, "dropped or altered");
}

#[test]
fn a_change_that_the_backlog_shows_has_its_table_sent_anew() {
    for (change, expected) in [
        ("ALTER TABLE t RENAME TO u", "t u; r u(1); r u(2); t t"),
        ("ALTER TABLE t ADD n int DEFAULT 5", "t t; r t(1,5); r t(2,5)"),
    ] {
        let mut system = released("");
        system.sql(&format!("INSERT INTO t VALUES (2); {change}"));
        assert_eq!(system.run(), ["c t(2)", expected]);
    }
}

#[test]
fn a_checkpoint_that_the_schema_of_version_2_wrote_is_delivered() {
    let mut system = System::started("CREATE TABLE t (id int PRIMARY KEY)");
    system.run();
    let name = system.slot();
    system.sql(&include_str!("../fixtures/objects-2.sql").replace("@name@", &name));
    system.sql(&format!("COMMENT ON SCHEMA {name} IS 'tjnl keeps this schema. Version 2, 00.'"));
    system.sql("INSERT INTO t VALUES (1)");
    system.sql(&format!("SELECT {name}.checkpoint('OLD')"));
    assert_eq!(system.run(), ["c t(1)", "checkpoint OLD"]);
    system.sql("SELECT tjnl.checkpoint('RENEWED')");
    assert_eq!(system.run(), ["checkpoint RENEWED"]);
}

#[test]
fn a_newer_schema_is_refused_and_nothing_is_dropped_or_rewritten() {
    let mut system = System::started("CREATE TABLE t (id int PRIMARY KEY)");
    system.run();
    system.sql("INSERT INTO t VALUES (1)");
    let (name, newer) = (system.slot(), "tjnl keeps this schema. Version 3, 00.");
    system.sql(&format!("COMMENT ON SCHEMA {name} IS '{newer}'"));
    for fault in [
        system.try_run().unwrap_err(),
        system.admin.checkpoint(&Checkpoint::new("NEW", None).unwrap()).unwrap_err(),
        system.admin.detach().unwrap_err(),
    ] {
        assert_has(fault, "has version 3, which is newer than this program; upgrade the program");
    }
    let comment = format!("SELECT obj_description('{name}'::regnamespace, 'pg_namespace')");
    assert_eq!(system.sql(&comment), newer);

    system.sql(&format!("COMMENT ON SCHEMA {name} IS NULL"));
    assert_eq!(system.run(), ["c t(1)"]);
}
