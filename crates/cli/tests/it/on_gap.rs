//! `on_gap = "resend"`.

use serde_json::Value;

use crate::harness::{Site, json_lines};

const T: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)";

fn set_resend(site: &Site) {
    site.write("tjnl.toml", format!("on_gap = \"Resend\"\n{}", site.read("tjnl.toml")));
}

/// The ids that a replay of `out` gives.
fn replay(site: &Site) -> Vec<i64> {
    let mut ids = Vec::new();
    for line in site.files("out", ".jsonl").iter().flat_map(|file| json_lines(&site.read(file))) {
        match line["after"]["id"].as_i64() {
            Some(id) => ids.push(id),
            None => ids.clear(),
        }
    }
    ids
}

/// The tables of which the manifests say that changes were missed, for this cause.
fn missed(site: &Site, cause: &str) -> Vec<String> {
    let mut tables = Vec::new();
    for file in site.files("out", ".manifest.json") {
        let manifest: Value = serde_json::from_str(&site.read(file)).unwrap();
        for change in manifest["table_changes"].as_array().into_iter().flatten() {
            let what = change["what"].as_str().unwrap();
            if change["changes_missed"] == true && what.contains("after a gap") {
                assert!(what.contains("a snapshot follows") && what.contains(cause), "{what}");
                assert!(!what.contains("`tjnl "), "{what}");
                tables.push(change["table"].as_str().unwrap().to_owned());
            }
        }
    }
    tables
}

#[cfg(feature = "postgres")]
#[test]
fn a_lost_slot_stops_a_run_until_it_is_told_to_resend() {
    let cluster = tjnl_testkit::postgres::Cluster::shared();
    let (site, database) = (Site::new(), cluster.create_database());
    let mut app = cluster.client(&database);
    app.batch_execute(&format!("{T}; CREATE TABLE empty (id int PRIMARY KEY)")).unwrap();
    site.ok(&format!("tjnl init {} --snapshot --dir out", cluster.url(&database)));
    let drop = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots \
                WHERE database = current_database()";
    crate::harness::eventually("the slot is dropped", || app.batch_execute(drop).is_ok());
    app.batch_execute("INSERT INTO t VALUES (2)").unwrap();
    site.run("tjnl run --once").exits(1).says("is gone");
    set_resend(&site);
    site.ok("tjnl run --once").says("every table is sent anew");
    assert_eq!(replay(&site), [1, 2]);
    let mut tables = missed(&site, "is gone");
    tables.sort();
    assert_eq!(tables, ["empty", "t"]);
    site.ok("tjnl status --check --allow-stopped");
    site.ok("tjnl detach");
}

#[cfg(feature = "sqlite")]
mod sqlite {
    use rustix::process::Signal;
    use tjnl_testkit::sqlite::Shell;

    use super::*;
    use crate::harness::eventually;

    fn shop() -> (Site, Shell) {
        let site = Site::new();
        let mut app = Shell::open(&site.path("shop.db"));
        app.run(&format!("{T};"));
        site.ok("tjnl init sqlite:shop.db --snapshot --dir out");
        site.ok("tjnl run --once");
        (site, app)
    }

    /// Inserts two rows, and takes the first out of the log.
    fn miss(app: &mut Shell, id: i64) {
        app.run(&format!(
            "BEGIN IMMEDIATE; INSERT INTO t VALUES ({id}), ({id} + 1);
             DELETE FROM _tjnl_trm001_log WHERE v1 = {id}; COMMIT;"
        ));
    }

    #[test]
    fn a_standing_run_closes_each_gap_and_goes_on() {
        let (site, mut app) = shop();
        set_resend(&site);
        let run = site.spawn("tjnl run");
        for (id, gaps) in [(2, 1), (4, 2)] {
            miss(&mut app, id);
            eventually("the gap is closed", || {
                run.stderr().matches("sent anew, as").count() == gaps
            });
            let requests = "SELECT count(*) FROM _tjnl_trm001_requests;";
            eventually("the snapshot is taken", || app.run(requests) == "0");
        }
        app.run("INSERT INTO t VALUES (6);");
        run.signal(Signal::TERM).exits(0);
        site.ok("tjnl run --once");
        assert_eq!(replay(&site), [1, 2, 3, 4, 5, 6]);
        assert_eq!(missed(&site, "was edited"), ["t", "t"]);
        site.ok("tjnl verify");
    }

    #[test]
    fn a_restored_state_directory_is_not_stepped_over() {
        let (site, mut app) = shop();
        set_resend(&site);
        site.copy(".tjnl", "backup");
        app.run("INSERT INTO t VALUES (2);");
        site.ok("tjnl run --once");
        site.copy("backup", ".tjnl");
        for _ in 0..2 {
            site.run("tjnl run --once").exits(1).says("`tjnl queue delete QUE01`");
        }
        assert_eq!(replay(&site), [1, 2]);
    }

    #[test]
    fn the_wrong_database_is_left_alone_even_after_a_gap_in_the_right_one() {
        for has_gap in [false, true] {
            let (site, mut app) = shop();
            if has_gap {
                miss(&mut app, 2);
                site.run("tjnl run --once").exits(1).says("was edited");
            }
            let mut other = Shell::open(&site.path("other.db"));
            other.run("CREATE TABLE t (id INTEGER PRIMARY KEY);");
            set_resend(&site);
            site.write("tjnl.toml", site.read("tjnl.toml").replace("shop.db", "other.db"));
            site.run("tjnl run --once").exits(1).says("may be the wrong database");
            assert_eq!(other.run("SELECT count(*) FROM sqlite_schema;"), "1");
            assert_eq!(replay(&site), [1]);
        }
    }
}

#[test]
fn the_summary_after_a_restart_says_not_sent_anew_only_if_no_snapshot_follows() {
    for (option, ending) in [
        (" --snapshot", ") (single changes may have been missed)"),
        ("", ") (not sent anew; single changes may have been missed)"),
    ] {
        let site = Site::new();
        let app = rusqlite::Connection::open(site.path("shop.db")).unwrap();
        app.execute_batch(T).unwrap();
        site.ok("tjnl init sqlite:shop.db --snapshot --dir out");
        site.ok("tjnl run --once");
        app.execute_batch("DROP TABLE _tjnl_trm001_log").unwrap();
        site.ok(&format!("tjnl init --restart{option}"));
        let summary = site.ok("tjnl run --once").stdout;
        let line = summary.lines().find(|line| line.contains("after a gap")).expect(&summary);
        assert!(line.ends_with(ending), "{line}");
        assert_eq!(line.contains("a snapshot follows"), !option.is_empty(), "{line}");
    }
}
