//! Where a batch's patterns come from, and what becomes of a wrong one.

use serde_json::json;

use super::{day_end, last_manifest, order, pass, system};

#[test]
fn a_job_takes_its_own_patterns_or_the_sections_or_the_last() {
    let site = system("");
    let totals = |options: &str| {
        pass(&site, &order(1, "1"));
        site.ok(&format!("tjnl extract Q --dir out {options}"));
        last_manifest(&site, "out")["totals"].take()
    };
    assert_eq!(totals(""), json!([]));
    assert_eq!(totals("--totals orders.total"), json!(["orders.total"]));
    assert_eq!(totals(""), json!(["orders.total"]));
    assert_eq!(totals("--no-totals"), json!([]));
    assert_eq!(totals(""), json!([]));
    let section = "[[extract]]\nqueue = \"Q\"\ndir = \"out\"\ntotals = [\"TOTAL\"]\n";
    site.write("tjnl.toml", site.read("tjnl.toml") + section);
    assert_eq!(totals("--totals id"), json!(["id"]));
    assert_eq!(totals(""), json!(["TOTAL"]));
    assert_eq!(last_manifest(&site, "out")["tables"][0]["sums"]["total"]["inserts"]["sum"], "1.00");
}

#[test]
fn a_wrong_pattern_consumes_nothing_and_an_idle_one_is_listed() {
    let site = system("");
    pass(&site, &order(1, "1"));
    let extract = |options: &str| site.run(&format!("tjnl extract Q --dir out {options}"));
    extract("--totals orders.totl").exits(2).says("\"orders.totl\" in totals matches no column");
    extract("--totals orders.*")
        .exits(2)
        .says("\"day\" of orders, whose type date cannot be summed");
    assert_eq!(site.files("out", ".jnl").len(), 0);

    extract("--totals refunds.total --totals orders.total")
        .exits(0)
        .says("\"refunds.total\" in totals");
    let manifest = last_manifest(&site, "out");
    assert_eq!(
        (&manifest["records"], &manifest["unmatched_totals"]),
        (&json!(1), &json!(["refunds.total"]))
    );

    pass(&site, &order(2, "1").replace("total", "amount"));
    extract("").exits(0).says("\"orders.total\" in totals matches no column now");
    assert_eq!(
        last_manifest(&site, "out")["unmatched_totals"],
        json!(["orders.total", "refunds.total"])
    );

    pass(&site, &day_end("1"));
    extract("").exits(0);
    let said = site.ok("tjnl verify out --until DAYEND").stdout;
    assert!(said.contains("\"orders.total\" in totals found no column in some batches"), "{said}");
    assert!(said.contains("total: inserts 1.00 with 1 row left out"), "{said}");
}
