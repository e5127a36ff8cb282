//! The sums are those that PostgreSQL makes.

use serde_json::json;
use tjnl_testkit::postgres::Cluster;

use crate::harness::Site;

#[test]
fn unbounded_numerics_integers_and_money_sum_as_in_the_database() {
    let (site, database) = (Site::new(), Cluster::shared().create_database());
    let mut client = Cluster::shared().client(&database);
    client
        .batch_execute(
            "CREATE TABLE t (id int PRIMARY KEY, n numeric, b bigint, m money);
             CREATE TABLE idle (id int PRIMARY KEY, fee numeric)",
        )
        .unwrap();
    site.ok(&format!("tjnl init {}", Cluster::shared().url(&database)));
    client
        .batch_execute(
            "INSERT INTO t SELECT i, (-1) ^ i::numeric * 7 ^ (i * 40)::numeric / 3 ^ i::numeric,
                 9223372036854775807 - i, (i * 1234.56 - 70000)::money FROM generate_series(1, 100) i;
             INSERT INTO t VALUES (0, ('1' || repeat('0', 131000) || '.' || repeat('3', 16383))::numeric)",
        )
        .unwrap();
    let sums = "SELECT sum(n)::text, sum(b)::text, sum(m)::numeric::text FROM t";
    let expected = client.query_one(sums, &[]).unwrap();
    client.batch_execute("DELETE FROM t WHERE id = 1").unwrap();
    site.ok("tjnl checkpoint DAYEND");
    site.ok("tjnl run --once");

    let extract = "tjnl extract QUE01 --dir out --format csv --totals t.* --totals idle.fee";
    site.run(&format!("{extract} --totals ordrs.total"))
        .exits(2)
        .says("\"ordrs.total\" in totals matches no column");
    assert!(!site.ok(extract).stderr.contains("totals"));
    let found = site.ok("tjnl verify out --until DAYEND --rows --json").json().remove(0);
    let sums = &found["periods"][0]["totals"]["tables"][0]["sums"];
    for (index, column) in ["n", "b", "m"].into_iter().enumerate() {
        assert!(sums[column]["inserts"]["sum"] == expected.get::<_, &str>(index), "{column}");
        assert_eq!(sums[column]["deletes"]["reasons"], json!({"not_supplied": 1}));
    }
}
