//! A gap stays when its evidence has gone, until the operator closes it.

use tjnl_testkit::sqlite::Shell;

use super::{extract, shop, summary};
use crate::harness::Site;

const SCHEMA: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE TABLE u (id);";

/// A system whose trigger on `t` was missing for one insert, while `command` ran.
fn with_hidden_gap(command: &str) -> Site {
    let (site, mut app) = shop(SCHEMA);
    site.ok("tjnl run --once");
    let of_t = "FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = 't'";
    let triggers = app.run(&format!("SELECT sql || ';' {of_t};"));
    let drops = app.run(&format!("SELECT 'DROP TRIGGER \"' || name || '\";' {of_t};"));
    app.run(&format!("{drops} INSERT INTO t VALUES (1);"));
    site.run(command).exits(1);
    app.run(&triggers);
    site
}

#[test]
fn every_command_fails_with_it_whichever_met_it() {
    for first in ["tjnl run --once", "tjnl status --check --allow-stopped"] {
        let site = with_hidden_gap(first);
        for command in ["run --once", "run", "checkpoint END", "snapshot u", "detach", "init"] {
            site.run(&format!("tjnl {command}")).exits(1).says("changes may have been missed");
        }
        site.run("tjnl init --recheck").exits(1).says("no check can disprove");
        let status = site.run("tjnl status --check --allow-stopped").exits(1);
        assert_eq!(status.stdout.matches("may have been missed").count(), 1, "{status:?}");
    }
}

#[test]
fn each_remedy_that_it_names_closes_it() {
    for remedies in ["snapshot", "init --restart --snapshot", "detach --force, init --snapshot"] {
        let site = with_hidden_gap("tjnl run --once");
        remedies.split(", ").for_each(|remedy| _ = site.ok(&format!("tjnl {remedy}")));
        assert!(summary(&extract(&site)).contains(&r#"r {"id":1}"#.to_owned()));
        site.ok("tjnl status --check --allow-stopped");
    }
}

#[test]
fn one_that_came_of_the_wrong_database_is_rechecked_and_the_backlog_is_kept() {
    let (site, mut app) = shop(SCHEMA);
    app.run("INSERT INTO t VALUES (1);");
    Shell::open(&site.path("other.db")).run(SCHEMA);
    let right = site.read("tjnl.toml");
    site.write("tjnl.toml", right.replace("shop.db", "other.db"));
    site.run("tjnl run --once").exits(1).says("tjnl init --recheck");
    site.run("tjnl init --recheck").exits(1).says("is not installed in it");

    site.write("tjnl.toml", right);
    site.run("tjnl run --once").exits(1).says("tjnl init --recheck");
    assert_eq!(site.ok("tjnl init --recheck --json").json()[0]["closed"], true);
    assert_eq!(summary(&extract(&site)), [r#"c {"id":1}"#]);
}
