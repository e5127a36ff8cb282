//! What each value of `on_table_change` does.

use tjnl_testkit::postgres::Cluster;

use super::system::{ROLES, Role, System};
use crate::harness::eventually;
use crate::replay::strings;

const SCHEMA: &str = "
    CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id);
    CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
    CREATE TABLE rest PARTITION OF t DEFAULT;
    INSERT INTO t VALUES (1), (2)";

/// A system with these settings, which has yet to learn that a partition was dropped.
fn after_a_drop(role: Role, settings: &str) -> System<'static> {
    let mut system = System::on(Cluster::shared(), role, SCHEMA, settings);
    system.sql("DROP TABLE t1");
    system
}

#[test]
fn stop_holds_capture_until_a_snapshot() {
    let mut system = after_a_drop(Role::Owner, "on_table_change = 'stop'");
    system.site.run("tjnl run --once").exits(1).says("public.t");
    assert!(system.complains_of("public.t"), "{}", system.status());
    assert_eq!(system.extract("Q").outline(), [""; 0]);
    system.site.ok("tjnl snapshot t");
    let period = system.run_once();
    assert_eq!(period.is_true().outline(), ["t t", "r t 2"]);
    assert_eq!(period.reported("resent", true), ["public.t"]);
    system.assert_healthy();
}

#[test]
fn stop_outlasts_a_restart_and_accepting_ends_it_for_that_change_alone() {
    let mut system = after_a_drop(Role::Superuser, "on_table_change = 'stop'");
    system.start();
    eventually("capture is held", || system.complains_of("public.t"));
    system.kill();
    assert!(system.complains_of("public.t"), "{}", system.status());
    system.sql("INSERT INTO t VALUES (3)");
    system.site.ok("tjnl accept");
    let period = system.run_once();
    assert_eq!(period.outline(), ["c t 3"]);
    assert_eq!(period.reported("resent", false), ["public.t"]);
    system.assert_healthy();

    system.sql("ALTER TABLE t ADD paid boolean DEFAULT false");
    system.start();
    eventually("capture is held again", || system.complains_of("public.t"));
    system.site.ok("tjnl snapshot");
    assert_eq!(system.checkpoint().is_true().outline(), ["t t", "r t 2", "r t 3"]);
}

#[test]
fn notify_reports_a_change_once_and_keeps_the_history() {
    for role in ROLES {
        let mut system = after_a_drop(role, "on_table_change = 'notify'");
        let id = system.sql_checkpoint("INSERT INTO t VALUES (3)");
        system.site.ok("tjnl run --once");
        let summaries = system.until("APP", id, "1s").exits(0).json();
        let period = system.extract("Q");
        assert_eq!(period.outline(), ["c t 3"]);
        assert_eq!(period.reported("resent", false), ["public.t"]);
        let manifest = period.at_checkpoint(id).unwrap();
        assert_eq!(summaries.last().unwrap()["table_changes"], manifest["table_changes"]);
        assert_eq!(system.run_once().table_changes().len(), 0);
        system.assert_healthy();
    }
}

#[test]
fn each_definition_follows_its_own_policy() {
    let history = "[capture.history]\ncheckpoints = ['*']\non_table_change = 'notify'\n\
                   [[distribute]]\nqueue = 'H'\ncapture = 'history'";
    let mut system = after_a_drop(Role::Owner, history);
    system.extract("H");
    let id = system.sql_checkpoint("INSERT INTO t VALUES (3)");
    let (mirror, history) = (system.run_once(), system.extract("H"));
    assert_eq!(mirror.is_true().truncated(), ["public.t"]);
    assert_eq!(mirror.reported("resent", true), ["public.t"]);
    assert_eq!(strings(&mirror.at_checkpoint(id).unwrap()["stale_tables"]), ["public.t"]);
    assert_eq!(history.outline(), ["c t 3"]);
    assert_eq!(history.reported("resent", false), ["public.t"]);
    assert_eq!(history.reported("resent", true), [""; 0]);
    assert_eq!(strings(&history.at_checkpoint(id).unwrap()["stale_tables"]), [""; 0]);
}

#[test]
fn an_unknown_policy_is_refused_with_the_known_ones() {
    let system = System::empty(Cluster::shared(), Role::Owner);
    system.configure("on_table_change = 'ignore'");
    system.site.run("tjnl init").exits(2).says("notify");
}
