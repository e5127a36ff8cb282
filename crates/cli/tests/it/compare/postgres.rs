use tjnl_testkit::postgres::Cluster;
use tjnl_testkit::sqlite::Shell;

use super::live::{SPOIL, TABLES, check_under_writers, transaction};
use super::{compare, config, differing};
use crate::harness::Site;

fn sql(database: &str, sql: &str) {
    Cluster::shared().client(database).batch_execute(sql).unwrap();
}

/// A new database with this schema.
fn database(schema: &str) -> String {
    let database = Cluster::shared().create_database();
    sql(&database, schema);
    database
}

fn start(site: &Site, source: &str, target: &str) {
    site.write("tjnl.toml", config(source, target, ""));
    site.ok("tjnl init --snapshot --mend");
    site.ok("tjnl run --once");
}

#[test]
fn writers_and_an_open_transaction_raise_no_false_alarm() {
    let (cluster, site, source, target) =
        (Cluster::shared(), Site::new(), database(TABLES), database(""));
    start(&site, &cluster.url(&source), &cluster.url(&target));
    let mut open = cluster.client(&source);
    open.batch_execute("BEGIN; UPDATE accounts SET balance = 7 WHERE id = 2000").unwrap();
    let writer = |first: u32| {
        let (mut client, mut random) =
            (cluster.client(&source), fastrand::Rng::with_seed(first.into()));
        move || client.batch_execute(&transaction(&mut random, first)).unwrap()
    };
    check_under_writers(&site, vec![writer(0), writer(100)], || {
        // The snapshot that mends would wait for it.
        open.batch_execute("COMMIT").unwrap();
        sql(&target, SPOIL);
    });
}

#[test]
fn every_kind_of_value_and_of_table_is_in_step_in_both_targets() {
    let schema = "
        CREATE TYPE mood AS ENUM ('glad');
        CREATE TABLE kinds (id uuid PRIMARY KEY, b bool, r real, d float8, n numeric, m numeric(9,2),
            c char(4), y bytea, day date, t time, ts timestamp, tz timestamptz, j json, jb jsonb,
            a int[], i interval, e mood, big text);
        ALTER TABLE kinds ALTER big SET STORAGE EXTERNAL;
        INSERT INTO kinds VALUES (gen_random_uuid(), true, 0.1, 'NaN', 1.500, 9.5, 'a', '\\x00ff',
            '0044-03-15 BC', '24:00', 'infinity', now(), '{\"a\": 1}', 'null', '{1,NULL}', '1 day', 'glad',
            repeat('x', 9000));
        INSERT INTO kinds (id) VALUES (gen_random_uuid());
        CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY HASH (id);
        CREATE TABLE part0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE part1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO parts SELECT generate_series(1, 9)";
    let cluster = Cluster::shared();
    for target in [cluster.url(&database("")), "sqlite:copy.db".to_owned()] {
        let (site, source) = (Site::new(), database(schema));
        start(&site, &cluster.url(&source), &target);
        sql(&source, "UPDATE kinds SET b = false; ALTER TABLE parts ADD note text");
        let found = compare(&site, "", 0);
        assert_eq!([0, 1].map(|at| found["tables"][at]["copy_rows"].clone()), [2, 9]);
        sql(&source, "ALTER TABLE parts ADD paid int DEFAULT 1; ALTER TABLE kinds RENAME TO sorts");
        compare(&site, "", 0);
        site.ok("tjnl run --once");
        compare(&site, "", 0);
    }
}

#[test]
fn mixed_storage_classes_of_sqlite_are_compared_in_postgres() {
    let (site, target) = (Site::new(), database(""));
    Shell::open(&site.path("shop.db")).run(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v, n NUMERIC, r REAL);
         INSERT INTO t VALUES (1, 5, 1, 1), (2, '5', 1.5, 0.1), (3, x'35', NULL, NULL), (4, 5.0, 2, 2);",
    );
    start(&site, "sqlite:shop.db", &Cluster::shared().url(&target));
    compare(&site, "", 0);
    sql(&target, "UPDATE t SET v = (SELECT v FROM t WHERE id = 2)");
    assert_eq!(differing(&compare(&site, "", 1)["tables"]), ["t 0 0 3"]);
}

#[test]
fn a_column_that_the_target_had_before_the_source_is_compared() {
    let source = database("CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1), (2)");
    let (cluster, site, target) = (Cluster::shared(), Site::new(), database(""));
    start(&site, &cluster.url(&source), &cluster.url(&target));
    sql(&target, "ALTER TABLE a ADD note text; UPDATE a SET note = 'mine' WHERE id = 1");
    sql(&source, "ALTER TABLE a ADD note text");
    assert_eq!(differing(&compare(&site, "--mend", 0)["mended"]), ["a 0 0 1"]);
}
