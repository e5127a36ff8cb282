//! What a system that may create event triggers does with new tables, and with other roles' tables.

use tjnl_testkit::postgres::Cluster;

use crate::fixture::System;

const P: &str = "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id)";
const ATTACH: &str =
    "CREATE TABLE p2 (LIKE p INCLUDING ALL); ALTER TABLE p ATTACH PARTITION p2 DEFAULT";

#[test]
fn a_table_that_is_attached_empty_has_its_first_row_under_the_parent() {
    let mut system = System::of_superuser(Cluster::shared(), P);
    system.sql(&format!("{ATTACH}; INSERT INTO p VALUES (1)"));
    assert_eq!(system.run(), ["c p(1)"]);
}

#[test]
fn a_table_that_is_attached_and_detached_again_joins_with_its_rows() {
    let mut system = System::of_superuser(Cluster::shared(), P);
    for step in [ATTACH, "INSERT INTO p VALUES (1)", "ALTER TABLE p DETACH PARTITION p2"] {
        system.sql(step);
    }
    assert_eq!(system.run(), ["c p(1)", "t p; t p2; r p2(1)"]);
}

#[test]
fn a_table_is_full_only_until_its_session_gives_it_a_key() {
    let mut system = System::of_superuser(Cluster::shared(), "");
    let (mut client, identity) =
        (system.client(), "SELECT relreplident FROM pg_class WHERE relname = 't'");
    for (step, expected) in [
        ("CREATE TABLE t (id int); INSERT INTO t VALUES (1)", "f"),
        ("ALTER TABLE t ADD PRIMARY KEY (id)", "d"),
        ("ALTER TABLE t REPLICA IDENTITY FULL; ALTER TABLE t ADD n int", "f"),
    ] {
        client.batch_execute(step).unwrap();
        assert_eq!(system.sql(identity), expected, "{step}");
    }
    assert_eq!(system.run(), ["c t(1)"]);
}

#[test]
fn only_the_table_that_becomes_unlogged_leaves() {
    let mut system = System::of_superuser(
        Cluster::shared(),
        r#"CREATE TABLE t (id int PRIMARY KEY); CREATE SCHEMA "a b"; CREATE TABLE "a b".t (LIKE t INCLUDING ALL)"#,
    );
    system.sql(r#"alter table ONLY "a b".T ADD n int, SET  UNLOGGED; INSERT INTO t VALUES (1)"#);
    assert_eq!(system.run(), ["c t(1)", "t t"]);
    assert_eq!(system.journal.table_changes[0].to_string(), "a b.t: it has become unlogged");
}

#[test]
fn a_dump_adds_its_own_tables_to_the_publication() {
    let mut system = System::of_superuser(Cluster::shared(), "");
    system.sql(&format!(
        "SET check_function_bodies = false; SET row_security = off;
         CREATE TABLE t (id int); INSERT INTO t VALUES (1); ALTER TABLE t ADD PRIMARY KEY (id);
         ALTER PUBLICATION {} ADD TABLE ONLY t",
        system.slot()
    ));
    assert_eq!(system.run(), ["t t; r t(1)"]);
}

#[test]
fn a_snapshot_runs_no_function_of_a_lesser_role() {
    let mut system = System::of_superuser(Cluster::shared(), "");
    let guest = format!("guest_{}", system.database);
    system.sql(&format!(
        r"CREATE ROLE {guest}; CREATE SCHEMA g AUTHORIZATION {guest}; SET ROLE {guest};
          CREATE FUNCTION g.f() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
              ASSERT current_user = '{guest}'; RETURN 1; END $$;
          CREATE TABLE g.t AS VALUES (1, E'a\tb\\N\n', NULL, '');
          ALTER TABLE g.t ADD PRIMARY KEY (column1); CREATE INDEX ON g.t ((column1 + g.f()))"
    ));
    assert_eq!(system.run(), ["t t; r t(1,a\tb\\N\n,Null,)"]);
}
