//! A source that stops answering, or that another server answers for.

use rustix::process::Signal;
use tjnl_testkit::Proxy;
use tjnl_testkit::postgres::Cluster;

use super::system::{Role, System, T_AND_OTHER};
use crate::harness::eventually;

/// Has the system reach its server through these hosts.
fn route(system: &System<'_>, cluster: &Cluster, ports: &[u16]) {
    let hosts: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
    let direct = format!("127.0.0.1:{}", cluster.port());
    system
        .site
        .write("tjnl.toml", system.site.read("tjnl.toml").replace(&direct, &hosts.join(",")));
}

#[test]
fn a_proxy_that_stops_forwarding_is_named_and_capture_reconnects() {
    let mut system = System::new(Role::Owner, T_AND_OTHER);
    let proxy = Proxy::start(Cluster::shared().port());
    route(&system, Cluster::shared(), &[proxy.port()]);
    system.start();
    system.checkpoint();
    proxy.stall_existing();
    system.sql("INSERT INTO t VALUES (2)");
    eventually("it gives up", || {
        system.status()["stages"][0]["last_error"].to_string().contains("no answer in 30s")
    });
    assert_eq!(system.await_copy("public.t").outline(), ["c t 2"]);
    eventually("it is healthy again", || system.status()["healthy"] == true);
}

#[test]
fn a_signal_ends_a_run_whose_server_is_silent() {
    let mut system = System::new(Role::Owner, T_AND_OTHER);
    let proxy = Proxy::start(Cluster::shared().port());
    route(&system, Cluster::shared(), &[proxy.port()]);
    let run = system.site.spawn("tjnl run");
    eventually("it streams", || {
        system.finds(
            "SELECT FROM pg_replication_slots WHERE active AND database = current_database()",
        )
    });
    proxy.stall_all();
    assert!(system.complains_of("no answer in 10s"), "{}", system.status());
    run.signal(Signal::TERM).says("gave up waiting");
    proxy.resume();
    system.sql("INSERT INTO t VALUES (2)");
    assert_eq!(system.run_once().is_true().outline(), ["c t 2"]);
}

#[test]
fn a_standby_that_answers_while_the_primary_restarts_is_no_gap() {
    let primary = Cluster::start();
    let mut system = System::on(&primary, Role::Owner, T_AND_OTHER, "");
    let standby = primary.standby();
    route(&system, &primary, &[primary.port(), standby.port()]);
    primary.stop();
    assert!(system.complains_of("standby"), "{}", system.status());
    system.site.run("tjnl checkpoint DAY").exits(1).says("standby");
    primary.resume();
    system.client = system.session();
    system.sql("INSERT INTO t VALUES (2)");
    assert_eq!(system.run_once().is_true().outline(), ["c t 2"]);
}

#[test]
fn words_in_a_stranger_s_message_are_no_gap() {
    let mut system = System::new(Role::Owner, T_AND_OTHER);
    let forged = "SELECT pg_logical_emit_message(true, 'tjnl.checkpoint', 'X tjnl init --restart')";
    system.guest().1.batch_execute(forged).unwrap();
    system.run_once();
    assert!(system.complains_of("was ignored"), "{}", system.status());
    system.checkpoint().is_true();
    system.assert_healthy();
}
