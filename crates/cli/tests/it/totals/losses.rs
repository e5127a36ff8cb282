//! A period whose files are intact, and that still lacks changes.

use super::{day_end, order, pass, system};

const EXTRACT: &str = "tjnl extract Q --dir out --format jsonl";

#[test]
fn a_period_with_a_gap_in_the_queue_is_not_all_there() {
    let site = system("");
    pass(&site, &(order(1, "10") + &day_end("1")));
    site.ok(EXTRACT);
    pass(&site, &order(2, "20"));
    site.ok("tjnl queue get Q --all");
    pass(&site, &(order(3, "30") + &day_end("2") + &order(4, "40") + &day_end("3")));
    site.ok("tjnl queue accept-gap Q");
    assert!(site.ok(EXTRACT).stdout.contains("follows a gap"));
    site.ok("tjnl extract Q --again --batch 1-3 --dir again");
    for dir in ["out", "again"] {
        let verify = |id| site.run(&format!("tjnl verify {dir} --until DAYEND --id {id}"));
        let shown = verify(2).exits(1).stdout;
        assert!(shown.contains("follows a gap") && !shown.contains("all there"), "{shown}");
        [1, 3].into_iter().for_each(|id| _ = verify(id).exits(0));
    }
}

#[cfg(feature = "sqlite")]
#[test]
fn a_period_with_a_gap_in_capture_says_so_and_passes_only_if_the_table_is_sent_anew() {
    for (is_met_by_a_run, has_snapshot) in [(true, false), (false, false), (true, true)] {
        let site = crate::harness::Site::new();
        let mut app = tjnl_testkit::sqlite::Shell::open(&site.path("shop.db"));
        app.run("CREATE TABLE t (id INTEGER PRIMARY KEY);");
        site.ok("tjnl init sqlite:shop.db --dir out");
        site.ok("tjnl run --once");
        drop(app);
        std::fs::remove_file(site.path("shop.db")).unwrap();
        let mut app = tjnl_testkit::sqlite::Shell::open(&site.path("shop.db"));
        app.run("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1);");
        if is_met_by_a_run {
            site.run("tjnl run --once").exits(1);
        }
        site.ok(&format!("tjnl init --restart {}", if has_snapshot { "--snapshot" } else { "" }));
        site.ok("tjnl checkpoint DAYEND --id 1");
        site.ok("tjnl run --once");
        let verified = site.run("tjnl verify out --until DAYEND --id 1 --json");
        let found = verified.exits(if has_snapshot { 0 } else { 1 }).json().remove(0);
        assert_eq!(found["periods"][0]["table_changes"][0]["changes_missed"], true);
    }
}

#[test]
fn a_damaged_manifest_does_not_make_yesterday_the_last_day() {
    let site = system("");
    pass(&site, &(order(1, "10") + &day_end("1") + &order(2, "20") + &day_end("2")));
    site.ok(EXTRACT);
    site.write("out/Q-0000000002.jsonl.manifest.json", "{");
    let shown = site.run("tjnl verify out --until DAYEND").exits(1).stdout;
    assert!(shown.contains("may end a later period"), "{shown}");
    site.ok("tjnl verify out --until DAYEND --id 1");
}
