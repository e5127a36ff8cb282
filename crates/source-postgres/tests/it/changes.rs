use tjnl_model::Checkpoint;
use tjnl_model::admin::Admin;
use tjnl_model::scope::{Definition, Scope};

use crate::fixture::{System, assert_has, eventually, lines_of};

const T: &str = "CREATE TABLE t (id int PRIMARY KEY, note text)";

#[test]
fn an_untouched_large_value_is_unchanged_and_never_null() {
    let mut system = System::started(
        "CREATE TABLE t (id int PRIMARY KEY, n int, big text);
         ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
         INSERT INTO t VALUES (1, 0, repeat('x', 9000))",
    );
    system.sql("UPDATE t SET n = 1");
    system.sql("ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET n = NULL");
    assert_eq!(system.run(), ["u t(1,1,Unchanged)", "u t(1,1,9000 bytes)(1,Null,Unchanged)"]);
    let keys: Vec<_> =
        system.journal.tables.last().unwrap().columns().iter().map(|c| c.key).collect();
    assert_eq!(keys, [true, false, false]);
}

#[test]
fn a_new_key_gets_its_large_value_from_the_table_or_else_by_a_snapshot() {
    let mut system = System::started(
        "CREATE TABLE t (id text PRIMARY KEY, n int, big text);
         ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
         INSERT INTO t VALUES ('a', 0, repeat('x', 9000))",
    );
    system.sql("UPDATE t SET id = 'b''\\'");
    assert_eq!(system.run(), [r"u t(a,NotSupplied,NotSupplied)(b'\,0,9000 bytes)"]);
    system.sql("UPDATE t SET id = 'c'");
    system.sql("UPDATE t SET big = repeat('y', 8000)");
    let moved = r"u t(b'\,NotSupplied,NotSupplied)(c,0,Unchanged)";
    assert_eq!(system.run(), [moved, "u t(c,0,8000 bytes)", "t t; r t(c,0,8000 bytes)"]);
}

#[test]
fn an_old_row_is_its_key_unless_the_identity_is_full() {
    let mut system = System::started(&format!("{T}; INSERT INTO t VALUES (1, 'a'), (2, NULL)"));
    system.sql("DELETE FROM t WHERE id = 1; ALTER TABLE t REPLICA IDENTITY FULL; DELETE FROM t");
    assert_eq!(system.run(), ["d t(1,NotSupplied); d t(2,Null)"]);
}

#[test]
fn the_first_to_begin_may_be_the_last_to_commit() {
    let mut system = System::started(T);
    let mut a = system.client();
    a.batch_execute("BEGIN; INSERT INTO t VALUES (1, 'a')").unwrap();
    system.sql("INSERT INTO t VALUES (2, 'b')");
    assert_eq!(system.run(), ["c t(2,b)"]);
    a.batch_execute("COMMIT").unwrap();
    assert_eq!(system.run(), ["c t(1,a)"]);
}

#[test]
fn each_row_has_the_layout_it_was_written_under() {
    let mut system = System::started(T);
    system.sql(
        "INSERT INTO t VALUES (1, 'a'); ALTER TABLE t ADD n int, DROP note;
         INSERT INTO t VALUES (2, 3);
         ALTER TABLE t ALTER n TYPE bool USING true; INSERT INTO t VALUES (3, false);
         ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (4, NULL)",
    );
    system.sql("DROP TABLE u");
    assert_eq!(system.run(), ["c t(1,a); c t(2,3); c t(3,Bool(false)); c u(4,Null)", "t t; t u"]);
}

#[test]
fn a_cascading_truncate_is_a_record_per_table_in_place() {
    let mut system =
        System::started(&format!("{T}; CREATE TABLE u (id int PRIMARY KEY REFERENCES t)"));
    system.sql("INSERT INTO t VALUES (1, 'a'); TRUNCATE t CASCADE; INSERT INTO t VALUES (2, 'b')");
    assert_eq!(system.run(), ["c t(1,a); t t; t u; c t(2,b)"]);
}

#[test]
fn partitions_come_under_their_parents_name_with_no_false_nulls() {
    let mut system = System::new(&format!(
        "{T} PARTITION BY LIST (id); ALTER TABLE t REPLICA IDENTITY FULL;
         CREATE TABLE t1 (note text, id int NOT NULL);
         ALTER TABLE t ATTACH PARTITION t1 FOR VALUES IN (1);
         INSERT INTO t VALUES (1, 'a')"
    ));
    let findings = lines_of(&system.admin.check().unwrap());
    assert_has(&findings, r#"ALTER TABLE "public"."t1" REPLICA IDENTITY FULL;"#);
    system.install(|options| (options.mend, options.snapshot) = (true, true)).unwrap();
    assert_eq!(system.run(), ["t t; r t(1,a)"]);

    system.sql("CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2)");
    assert_eq!(system.run(), [""; 0]);
    system.sql("UPDATE t SET id = 2; DELETE FROM t");
    system.sql("TRUNCATE t");
    assert_eq!(system.run(), ["d t(1,a); c t(2,a); d t(2,a)", "t t"]);
    assert_eq!(system.status(), "");
}

#[test]
fn a_generated_column_is_in_both_stream_and_snapshot_or_in_neither() {
    let mut system = System::started(
        "CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED);
         ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1)",
    );
    system.sql("UPDATE t SET id = 2");
    system.request(&[], None).unwrap();
    match system.sql("SHOW server_version_num").as_str() >= "180000" {
        true => assert_eq!(system.run(), ["u t(1,2)(2,4)", "t t; r t(2,4)"]),
        false => assert_eq!(system.run(), ["u t(1)(2)", "t t; r t(2)"]),
    }
}

#[test]
fn keys_that_shift_onto_each_other_have_their_deletes_first() {
    let mut system = System::new(
        "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, big text);
         ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
         INSERT INTO t VALUES (1, repeat('x', 9000)), (2, 'b')",
    );
    assert_has(system.install(|_| {}).unwrap_err(), "REPLICA IDENTITY FULL");
    system.install(|options| options.mend = true).unwrap();
    system.sql("UPDATE t SET id = id + 1; UPDATE t SET id = id + 1");
    system.sql(
        "INSERT INTO t VALUES (4, 'c'); UPDATE t SET big = 'a' WHERE id = 3;
         DELETE FROM t WHERE big = 'b'",
    );
    assert_eq!(
        system.run(),
        [
            "d t(1,9000 bytes); d t(2,b); c t(3,9000 bytes); c t(4,b)",
            "u t(3,9000 bytes)(3,a); d t(4,b); c t(4,c)",
        ]
    );
    assert!(system.journal.tables.iter().all(|table| table.has_key()));

    // Past what is held, the order is in doubt, so a snapshot follows.
    system.sql(
        "TRUNCATE t; INSERT INTO t SELECT n, repeat(n::text, 5000000) FROM generate_series(1, 3) n",
    );
    assert_eq!(system.run().len(), 1);
    system.sql("UPDATE t SET id = id + 1");
    assert!(system.run()[1].starts_with("t t; r t(2,"));
}

#[test]
fn excluded_columns_and_the_queue_store_never_leave_the_source() {
    let mut system =
        System::new(&format!("{T}; CREATE SCHEMA tjnl_queue; CREATE TABLE tjnl_queue.q (n int)"));
    let excluding = |column| Scope::new([Definition::everything().exclude_columns([column])]);
    system.set_scope(excluding("id"));
    assert_has(system.install(|_| {}).unwrap_err(), "part of the key");
    system.set_scope(excluding("t.ntoe"));
    assert_has(system.install(|_| {}).unwrap_err(), "matches no column");
    system.set_scope(excluding("t.note"));
    assert_eq!(system.install(|_| {}).unwrap().tables, ["public.t"]);
    system.sql("INSERT INTO t VALUES (1, 'secret'); INSERT INTO tjnl_queue.q VALUES (1)");
    system.request(&[], None).unwrap();
    assert_eq!(system.run(), ["c t(1)", "t t; r t(1)"]);
    assert_eq!(system.status(), "");
}

#[test]
fn an_applications_checkpoint_follows_its_transaction_unless_undone() {
    let mut system = System::started(T);
    system.sql(
        "BEGIN; SELECT tjnl.checkpoint('DAYEND', '31 Jan');
         SAVEPOINT s; SELECT tjnl.checkpoint('UNDONE'); ROLLBACK TO s;
         SELECT pg_logical_emit_message(true, 'other', 'X'); INSERT INTO t VALUES (1, 'a'); COMMIT",
    );
    system.sql("BEGIN; SELECT tjnl.checkpoint('UNDONE'); ROLLBACK");
    assert_eq!(system.run(), ["c t(1,a)", "checkpoint DAYEND (31 Jan)"]);
}

#[test]
fn a_malformed_checkpoint_is_reported_until_a_good_one_and_jams_nothing() {
    let mut system = System::started(T);
    for (id, arguments, why) in [
        (1, "true, 'tjnl.checkpoint', 'DAY-END'", "is not a checkpoint name"),
        (2, "false, 'tjnl.checkpoint', 'DAYEND'", "must be true"),
        (3, "true, 'tjnl.checkpoint', '\\xff'::bytea", "not UTF-8"),
        (4, "true, 'tjnl.chekpoint', 'DAYEND'", "must be tjnl.checkpoint"),
        (5, "true, 'tjnl.checkpoint', 'DAYEND'", "any role may write"),
        (6, "true, 'tjnl.v2', repeat('x', 32) || '{\"unlogged\":1}'", "signature"),
    ] {
        system.sql(&format!(
            "SELECT pg_logical_emit_message({arguments}); INSERT INTO t VALUES ({id})"
        ));
        assert_eq!(system.run(), [format!("c t({id},Null)")]);
        assert_has(system.status(), why);
    }
    system.admin.checkpoint(&Checkpoint::new("DAYEND", Some(r"it's \")).unwrap()).unwrap();
    assert_eq!(system.run(), [r"checkpoint DAYEND (it's \)"]);
    assert_eq!(system.status(), "");
}

#[test]
fn the_slot_moves_on_while_only_other_tables_change() {
    let mut system = System::new(&format!("{T}; CREATE TABLE busy (n int)"));
    system.set_scope(Scope::new([Definition::new(["t"])]));
    system.install(|_| {}).unwrap();
    let mut source = system.open().unwrap();
    system.journal.catch_up(&mut *source).unwrap();
    system.sql("INSERT INTO busy SELECT generate_series(1, 1000)");
    let passed =
        format!("confirmed_flush_lsn >= '{}'", system.sql("SELECT pg_current_wal_flush_lsn()"));
    eventually(|| {
        system.journal.read_until(&mut *source, |_, batch| batch.idle).unwrap();
        system.of_slot(&passed) == "t"
    });
    assert_eq!(system.take_lines(), [""; 0]);
}

#[test]
fn the_slot_stays_until_a_position_is_acknowledged() {
    let mut system = System::started(T);
    let before = system.of_slot("confirmed_flush_lsn");
    system.sql("INSERT INTO t VALUES (1, 'a')");
    let mut source = system.open().unwrap();
    eventually(|| system.journal.read(&mut *source).unwrap().caught_up);
    drop(source);
    eventually(|| system.of_slot("active") == "f");
    assert_eq!(system.of_slot("confirmed_flush_lsn"), before);
}

#[test]
fn changes_from_before_a_key_was_added_have_none() {
    let mut system =
        System::started("CREATE TABLE t (id int); ALTER TABLE t REPLICA IDENTITY FULL");
    system.sql("INSERT INTO t VALUES (1), (1)");
    system.sql("DELETE FROM t WHERE ctid = '(0,2)'; ALTER TABLE t ADD PRIMARY KEY (id)");
    let mut source = system.open().unwrap();
    system.journal.catch_up(&mut *source).unwrap();
    system.sql("INSERT INTO t VALUES (2)");
    system.journal.read_until(&mut *source, |seen, _| seen.changes().count() == 4).unwrap();
    let keyed: Vec<_> = system.journal.changes().map(|(table, _)| table.has_key()).collect();
    assert_eq!(keyed, [false, false, false, true]);
}

#[test]
fn tables_truncated_together_are_not_taken_for_partitions() {
    let mut system = System::started(&format!(
        "{T}; ALTER TABLE t REPLICA IDENTITY FULL; CREATE TABLE u (id int PRIMARY KEY)"
    ));
    system.sql("TRUNCATE t, u; INSERT INTO t VALUES (1, NULL); DELETE FROM t");
    assert_eq!(system.run(), ["t t; t u; c t(1,Null); d t(1,Null)"]);
}
