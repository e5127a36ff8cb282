//! What tjnl puts in the database: it serves capture, and is in nobody's way.

use std::process::Command;

use tjnl_testkit::postgres::{Cluster, programs};

use super::system::{ROLES, Role, System, T_AND_OTHER};

const PARTITIONED: &str = "CREATE TABLE t (id int) PARTITION BY LIST (id)";

/// A migration that meets each kind of event.
const MIGRATION: &str = "
    CREATE TABLE made (id int PRIMARY KEY); INSERT INTO made VALUES (1), (2);
    ALTER TABLE made DROP CONSTRAINT made_pkey; DELETE FROM made WHERE id = 1;
    ALTER TABLE made ALTER id TYPE bigint;
    CREATE TABLE parted (id int) PARTITION BY LIST (id);
    CREATE TABLE part PARTITION OF parted DEFAULT; INSERT INTO parted VALUES (1);
    UPDATE parted SET id = 2;
    CREATE TEMPORARY TABLE scratch (id int); CREATE UNLOGGED TABLE cache (id int);
    CREATE VIEW seen AS TABLE made; CREATE TABLE gone AS TABLE made; DROP TABLE gone";

#[test]
fn a_new_table_or_partition_is_captured_from_its_first_row_while_stopped() {
    let mut system = System::new(Role::Superuser, PARTITIONED);
    let id = system.sql_checkpoint(
        "CREATE TABLE keyed (id int PRIMARY KEY); INSERT INTO keyed VALUES (1);
         CREATE TABLE keyless (id int); INSERT INTO keyless VALUES (2); DELETE FROM keyless;
         CREATE TABLE part PARTITION OF t DEFAULT; INSERT INTO t VALUES (3); DELETE FROM t",
    );
    system.site.ok("tjnl run --once");
    system.until("APP", id, "1s").exits(0);
    let period = system.run_once();
    let expected = ["c keyed 1", "c keyless 2", "d keyless 2", "c t 3", "d t 3"];
    assert_eq!(period.is_true().outline(), expected);
    assert_eq!(period.manifests[0]["transactions"], 1);
}

#[test]
fn init_tells_a_plain_owner_that_it_has_no_event_triggers() {
    let mut system = System::empty(Cluster::shared(), Role::Owner);
    system.sql(T_AND_OTHER);
    let init = system.init("");
    assert!(format!("{}{}", init.stdout, init.stderr).contains("event trigger"), "{init:?}");
    system.assert_healthy();
}

#[test]
fn a_role_with_few_rights_can_migrate_its_tables_and_gains_no_more() {
    let mut system = System::new(Role::Superuser, T_AND_OTHER);
    let (name, mut guest) = system.guest();
    system.sql(&format!("CREATE SCHEMA AUTHORIZATION {name}"));
    guest.batch_execute(MIGRATION).unwrap();
    system.run_once().is_true();
    assert!(system.finds("SELECT FROM pg_event_trigger"));
    let rights = "
        WITH ours AS (SELECT oid FROM pg_namespace WHERE nspname ~ '^tjnl')
        SELECT 'creates in ' || oid::regnamespace FROM ours WHERE has_schema_privilege(oid, 'CREATE')
        UNION SELECT 'uses ' || relname FROM pg_class
        WHERE (relnamespace IN (TABLE ours) OR relname = 't') AND relkind IN ('r', 'p', 'v')
        AND has_table_privilege(oid, 'INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')
        UNION SELECT 'calls ' || proname FROM pg_proc WHERE pronamespace IN (TABLE ours) AND prosecdef
        AND prorettype <> 'event_trigger'::regtype AND has_function_privilege(oid, 'EXECUTE')
        UNION SELECT 'sets the search path of ' || proname FROM pg_proc
        WHERE pronamespace IN (TABLE ours) AND prosecdef AND concat(proconfig) !~ 'search_path='
        UNION SELECT 'owns ' || pubname FROM pg_publication WHERE pg_has_role(pubowner, 'MEMBER')";
    let rights: Vec<String> = guest.query(rights, &[]).unwrap().iter().map(|r| r.get(0)).collect();
    assert_eq!(rights, [""; 0]);
}

#[test]
fn a_database_that_was_restored_from_a_dump_can_be_migrated() {
    let cluster = Cluster::shared();
    let mut system = System::new(Role::Superuser, T_AND_OTHER);
    assert!(system.finds("SELECT FROM pg_event_trigger"));
    let dump = system.site.path("dump");
    let run = |program: &str, options: &[&str], database: &str| {
        let mut command = Command::new(programs().join(program));
        let output = command.arg("-d").arg(cluster.url(database)).args(options).arg(&dump).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    };
    run("pg_dump", &["--format=custom", "--file"], &system.database);
    for options in [&[][..], &["--no-publications", "--no-owner", "--no-acl"]] {
        let restored = cluster.create_database();
        run("pg_restore", options, &restored);
        let mut client = cluster.client(&restored);
        client.batch_execute(MIGRATION).unwrap();
        client
            .batch_execute("ALTER TABLE t ADD n int DEFAULT 1; DELETE FROM t; DROP TABLE other")
            .unwrap();
    }
    assert_eq!(system.run_once().is_true().outline(), [""; 0]);
}

#[test]
fn detach_leaves_nothing_behind() {
    let objects = "
        SELECT nspname::text FROM pg_namespace WHERE nspname ~ '^tjnl'
        UNION SELECT proname FROM pg_proc WHERE oid >= 16384
        UNION SELECT evtname FROM pg_event_trigger UNION SELECT tgname FROM pg_trigger
        UNION SELECT pubname FROM pg_publication
        UNION SELECT slot_name FROM pg_replication_slots WHERE database = current_database()";
    for role in ROLES {
        let mut system = System::new(role, T_AND_OTHER);
        system.sql(MIGRATION);
        system.site.ok("tjnl detach");
        let left = system.client.query(objects, &[]).unwrap();
        assert_eq!(left.iter().map(|row| row.get(0)).collect::<Vec<String>>(), [""; 0]);
        system.sql("DROP TABLE made CASCADE; CREATE TABLE made (id int); DELETE FROM made");
    }
}
