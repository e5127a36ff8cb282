use tjnl_model::admin::Admin;
use tjnl_model::scope::{Definition, Scope};
use tjnl_model::{Checkpoint, Remedy};
use tjnl_testkit::postgres::Cluster;

use crate::fixture::{System, assert_has, lines_of};

const T: &str = "CREATE TABLE t (id int PRIMARY KEY)";
const LEFT_BEHIND: &str = "SELECT (SELECT count(*) FROM pg_publication)
    + (SELECT count(*) FROM pg_namespace WHERE starts_with(nspname, 'tjnl'))
    + (SELECT count(*) FROM pg_replication_slots WHERE database = current_database())";

fn only(tables: &[&str]) -> Scope {
    Scope::new([Definition::new(tables.iter().copied())])
}

#[test]
fn a_table_without_a_key_is_refused_or_mended_and_never_broken() {
    let mut system = System::new(r#"CREATE TABLE "a ""b" (n int); INSERT INTO "a ""b" VALUES (1)"#);
    assert_has(
        system.install(|_| {}).unwrap_err(),
        r#"ALTER TABLE "public"."a ""b" REPLICA IDENTITY FULL;"#,
    );
    assert_eq!(system.sql(LEFT_BEHIND), "0");
    system.sql(r#"UPDATE "a ""b" SET n = 2"#);
    system.install(|options| options.mend = true).unwrap();
    system.sql(r#"UPDATE "a ""b" SET n = 3"#);
    assert_eq!(system.run(), [r#"u a "b(2)(3)"#]);
}

#[test]
fn every_lack_is_found_at_once_and_its_remedy_works() {
    let cluster = Cluster::start_with(&["wal_level = replica", "max_replication_slots = 0"]);
    let mut system = System::on(&cluster, "");
    system.as_superuser(&format!(
        "{T}; ALTER ROLE {0} NOREPLICATION; ALTER DATABASE {0} OWNER TO postgres",
        system.database
    ));
    system.set_scope(Scope::new([Definition::everything().old_rows(true)]));
    let findings = system.admin.check().unwrap();
    for words in
        ["wal_level", "may not replicate", "may not create", "slots is 0", "owner", "delete-insert"]
    {
        assert_has(lines_of(&findings), words);
    }
    assert!(system.install(|options| options.mend = true).is_err());
    for remedy in findings.iter().filter_map(|finding| finding.remedy.as_ref()) {
        system.as_superuser(remedy);
    }
    cluster.stop();
    cluster.resume();
    system.install(|options| options.snapshot = true).unwrap();
    assert_eq!(system.run(), ["t t"]);
}

#[test]
fn a_failure_after_the_publication_leaves_nothing() {
    let mut system = System::new(T);
    system.as_superuser(
        "DO $$ BEGIN EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC',
         'pg_create_logical_replication_slot'::regproc::regprocedure); END $$",
    );
    assert_has(system.install(|_| {}).unwrap_err(), "permission denied");
    assert_eq!(system.sql(LEFT_BEHIND), "0");
}

#[test]
fn what_cannot_be_captured_is_passed_over_unless_named() {
    let mut system =
        System::new(&format!("{T}; CREATE VIEW v AS SELECT 1; CREATE UNLOGGED TABLE u (n int)"));
    for (name, why) in [("v", "a view"), ("u", "unlogged"), ("typo", "there is no table")] {
        system.set_scope(only(&[name]));
        assert_has(system.install(|_| {}).unwrap_err(), why);
    }
    system.set_scope(Scope::everything());
    assert_has(lines_of(&system.admin.check().unwrap()), "Note: public.u is passed over");
    assert_eq!(system.install(|_| {}).unwrap().tables, ["public.t"]);
}

#[test]
fn two_systems_of_one_name_keep_apart() {
    let mut one = System::started(T);
    let mut two = System::of(one.cluster, one.database.clone());
    assert_eq!(two.admin.detach().unwrap(), [""; 0]);
    two.install(|_| {}).unwrap();
    one.sql("INSERT INTO t VALUES (1)");
    // Installing again does not move the start.
    two.install(|_| {}).unwrap();
    one.sql("SELECT tjnl.checkpoint('BOTH')");
    one.admin.checkpoint(&Checkpoint::new("MINE", None).unwrap()).unwrap();
    one.request(&[], None).unwrap();
    assert_eq!(two.run(), ["c t(1)", "checkpoint BOTH"]);
    assert_eq!(two.admin.detach().unwrap().len(), 3);
    one.sql("SELECT tjnl.checkpoint('LEFT')");
    let checkpoints = ["checkpoint BOTH", "checkpoint MINE", "checkpoint LEFT"];
    assert_eq!(one.run(), [&["c t(1)"], &checkpoints[..], &["t t; r t(1)"]].concat());
    one.admin.detach().unwrap();
    assert_eq!(one.sql(LEFT_BEHIND), "0");
    let fault = one.admin.checkpoint(&Checkpoint::new("LOST", None).unwrap()).unwrap_err();
    assert_eq!(fault.remedies(), [Remedy::Init, Remedy::Restart]);
}

#[test]
fn tables_join_and_leave_the_definition() {
    let mut system = System::new(&format!("{T}; CREATE TABLE u (LIKE t INCLUDING ALL)"));
    system.as_superuser("CREATE TABLE bad (n int)");
    system.set_scope(only(&["t"]));
    system.install(|_| {}).unwrap();
    system.sql("INSERT INTO t VALUES (1); INSERT INTO u VALUES (1)");
    system.set_scope(only(&["t", "bad"]));
    assert_eq!(system.run(), ["c t(1)"]);
    assert_has(&system.stale[0], "public.bad is not captured");
    system.set_scope(only(&["u"]));
    assert_eq!(system.run(), ["t u; r u(1)"]);
    system.sql("INSERT INTO t VALUES (2); INSERT INTO u VALUES (2)");
    assert_eq!(system.sql("SELECT string_agg(tablename, ',') FROM pg_publication_tables"), "u");
    system.set_scope(only(&["t", "u"]));
    assert_eq!(system.run(), ["c u(2)", "t t; r t(1); r t(2)"]);
}

#[test]
fn a_table_made_while_capture_runs_is_captured_whole_or_reported() {
    let mut system = System::started("");
    let mut source = system.open().unwrap();
    system.journal.catch_up(&mut *source).unwrap();
    system.as_superuser("CREATE TABLE bad AS SELECT 1 n");
    system.sql(&format!("{T}; INSERT INTO t VALUES (1); CREATE TABLE keyless AS SELECT 1 n"));
    system.journal.read_until(&mut *source, |seen, _| !seen.entries.is_empty()).unwrap();
    drop(source);
    system.sql("INSERT INTO t VALUES (2); DELETE FROM keyless");
    assert_eq!(system.run(), ["t keyless; r keyless(1); t t; r t(1)", "c t(2); d keyless(1)"]);
    assert_has(system.status(), "Lack: public.bad is not captured");
}

#[test]
fn a_table_that_was_briefly_out_of_scope_gets_a_snapshot() {
    let mut system = System::new(T);
    system.set_scope(only(&["t"]));
    system.install(|_| {}).unwrap();
    system.sql("ALTER TABLE t RENAME TO x; INSERT INTO x VALUES (1); ALTER TABLE x RENAME TO t");
    assert_eq!(system.run(), ["t t; r t(1)"]);
}

#[test]
fn a_new_table_waits_for_a_free_slot_while_the_others_go_on() {
    let cluster = Cluster::start_with(&["max_replication_slots = 2"]);
    let mut system = System::on(&cluster, T);
    system.install(|_| {}).unwrap();
    system.sql("SELECT pg_create_physical_replication_slot('other')");
    system.sql("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    assert_eq!(system.run(), ["c t(1)"]);
    assert_has(system.status(), "max_replication_slots");
    system.sql("SELECT pg_drop_replication_slot('other')");
    assert_eq!(system.run(), ["t u"]);
}
