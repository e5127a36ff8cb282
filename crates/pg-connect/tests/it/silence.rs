use std::time::{Duration, Instant};

use tjnl_pg_connect::{Error, Target, Wire};
use tjnl_testkit::Proxy;
use tjnl_testkit::postgres::Cluster;

const PATIENCE: Duration = Duration::from_secs(2);
const LONGER_THAN_PATIENCE: &str = "SELECT pg_sleep(3)";

fn target(url: &str) -> Target {
    Target::parse_with(url, |_| None).unwrap().patience(PATIENCE)
}

fn through(proxy: &Proxy, database: &str) -> Target {
    target(&format!("postgres://postgres@127.0.0.1:{}/{database}", proxy.port()))
}

fn value(wire: &mut Wire, sql: &str) -> String {
    wire.query(sql).unwrap().remove(0).remove(0).unwrap()
}

/// Checks that `work` fails after about the patience, transiently, and with these words.
#[track_caller]
fn gives_up<T>(words: &[&str], work: impl FnOnce() -> Result<T, Error>) {
    let start = Instant::now();
    let error = work().err().expect("a failure");
    let took = start.elapsed();
    assert!(took > PATIENCE * 3 / 4 && took < PATIENCE * 7 / 4, "after {took:?}: {error}");
    assert!(error.is_transient(), "{error}");
    assert!(words.iter().all(|words| error.to_string().contains(words)), "{error}");
}

fn poll_until(wire: &mut Wire, tag: u8) -> Result<(), Error> {
    while wire.next_frame()?.is_none_or(|frame| frame.tag != tag) {
        wire.receive(Duration::from_millis(20))?;
        wire.check_alive("the polled answer")?;
    }
    Ok(())
}

fn wait_until_gone(cluster: &Cluster, pid: &str) {
    let (mut client, start) = (cluster.client("postgres"), Instant::now());
    let sql = format!("SELECT FROM pg_stat_activity WHERE pid = {pid}");
    while !client.query(&sql, &[]).unwrap().is_empty() {
        assert!(start.elapsed() < 5 * PATIENCE, "process {pid} lingers");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_connection_is_usable_after_an_error_unless_that_ends_the_session() {
    let mut wire = target(&Cluster::shared().url("postgres")).connect_for_queries().unwrap();
    wire.query("BEGIN; SAVEPOINT a").unwrap();
    assert_eq!(wire.query("SELECT 1; SELECT 1/0").unwrap_err().code(), Some("22012"));
    assert_eq!(value(&mut wire, "ROLLBACK TO a; SELECT 2"), "2");
    wire.send_query("nonsense").unwrap();
    assert_eq!(poll_until(&mut wire, b'Z').unwrap_err().code(), Some("42601"));
    wire.finish_query().unwrap();
    wire.finish_query().unwrap();
    assert_eq!(value(&mut wire, "ROLLBACK; SELECT 3"), "3");
    for sql in ["SELECT pg_terminate_backend(pg_backend_pid())", "SELECT 4"] {
        assert_eq!(wire.query(sql).unwrap_err().code(), Some("57P01"));
    }
}

#[test]
fn a_long_query_of_a_plain_role_survives_with_no_connection_to_spare() {
    let cluster = Cluster::start_with(&["max_connections = 4"]);
    let mut admin = cluster.client("postgres");
    admin.batch_execute("CREATE ROLE ann LOGIN REPLICATION").unwrap();
    let ann = target(&cluster.url_as("ann", "postgres"));
    admin.close().unwrap();
    let connect = || ann.connect_for_queries().ok();
    let mut wire = std::iter::repeat_with(connect).take(1000).flatten().next().unwrap();
    assert_eq!(ann.connect_for_queries().err().unwrap().code(), Some("53300"));
    wire.query(LONGER_THAN_PATIENCE).unwrap();
}

#[test]
fn a_lock_fails_a_query_and_not_a_caller_that_polls() {
    let cluster = Cluster::shared();
    let there = target(&cluster.url(&cluster.create_database()));
    let [mut holder, mut asker, mut poller] =
        [(); 3].map(|()| there.connect_for_queries().unwrap());
    let holder_pid = value(&mut holder, "SELECT pg_backend_pid(), pg_advisory_lock(1)");
    let asker_pid = value(&mut asker, "SELECT pg_backend_pid()");
    poller.send_query("SELECT pg_advisory_lock_shared(1)").unwrap();
    let polling = std::thread::spawn(move || poll_until(&mut poller, b'Z'));
    let words = ["SELECT pg_advisory_lock_shared", &format!("process {holder_pid};")];
    gives_up(&words, || asker.query("SELECT pg_advisory_lock_shared(1)"));
    wait_until_gone(cluster, &asker_pid);
    std::thread::sleep(PATIENCE / 2);
    drop(holder);
    polling.join().unwrap().unwrap();
}

#[test]
fn a_proxy_that_stops_forwarding_is_noticed_and_the_session_behind_it_ended() {
    let cluster = Cluster::shared();
    let proxy = Proxy::start(cluster.port());
    let there = through(&proxy, "postgres");
    let [mut asker, mut writer] = [(); 2].map(|()| there.connect_for_queries().unwrap());
    let pid = value(&mut asker, "SELECT pg_backend_pid()");
    proxy.stall_all();
    std::thread::scope(|scope| {
        scope.spawn(|| gives_up(&["to log in"], || there.connect_for_queries()));
        scope.spawn(|| gives_up(&["to take"], || writer.send_copy_data(&vec![0; 32 << 20])));
        gives_up(&["`SELECT", "could not ask"], || asker.query("SELECT 'secret'"));
    });
    assert!(!asker.query("SELECT 1").unwrap_err().to_string().contains("secret"));
    proxy.stall_existing();
    wait_until_gone(cluster, &pid);
}

#[test]
fn the_session_of_a_connection_that_is_dropped_unheard_is_ended() {
    let cluster = Cluster::shared();
    let proxy = Proxy::start(cluster.port());
    drop(through(&proxy, "postgres").connect_for_queries().unwrap());
    std::thread::sleep(PATIENCE / 4);
    let mut wire = through(&proxy, "postgres").connect_for_queries().unwrap();
    let pid = value(&mut wire, "SELECT pg_backend_pid()");
    proxy.stall_existing();
    drop(wire);
    wait_until_gone(cluster, &pid);
    assert_eq!(proxy.connections(), 3, "a farewell that is heard needs no second connection");
}

#[test]
fn a_stream_that_only_sends_is_not_taken_for_alive() {
    let cluster = Cluster::shared();
    let proxy = Proxy::start(cluster.port());
    let mut wire = through(&proxy, &cluster.create_database()).connect_for_replication().unwrap();
    let pid = value(&mut wire, "SELECT pg_backend_pid()");
    wire.query("CREATE_REPLICATION_SLOT silent TEMPORARY LOGICAL pgoutput").unwrap();
    let options = "(proto_version '1', publication_names 'none')";
    wire.send_query(&format!("START_REPLICATION SLOT silent LOGICAL 0/0 {options}")).unwrap();
    poll_until(&mut wire, b'W').unwrap();
    let mut asking_for_reply = [0; 34];
    (asking_for_reply[0], asking_for_reply[33]) = (b'r', 1);
    proxy.stall_existing();
    gives_up::<()>(&["the stream", "not working on it"], || {
        loop {
            wire.send_copy_data(&asking_for_reply)?;
            wire.receive(Duration::from_millis(50))?;
            while wire.next_frame()?.is_some() {}
            wire.check_alive("the stream")?;
        }
    });
    assert!(wire.silence() >= PATIENCE);
    wait_until_gone(cluster, &pid);
}

#[test]
fn a_suspended_process_or_server_is_noticed() {
    let cluster = Cluster::start();
    let there = target(&cluster.url("postgres"));
    let [mut idle, mut busy, mut last] = [(); 3].map(|()| there.connect_for_queries().unwrap());
    let pids = [&mut idle, &mut busy].map(|wire| value(wire, "SELECT pg_backend_pid()"));
    busy.send_query("SELECT pg_sleep(60)").unwrap();
    let is_asleep = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    while value(&mut last, is_asleep) == "0" {}
    let _two = pids.map(|pid| cluster.suspend_process(pid.parse().unwrap()));
    std::thread::scope(|scope| {
        scope.spawn(|| gives_up(&["not working on it"], || idle.query("SELECT 1")));
        gives_up(&["the polled answer", "suspended"], || poll_until(&mut busy, b'Z'));
    });
    let _all = cluster.suspend();
    gives_up(&["could not ask"], || last.query("SELECT 1"));
}

#[test]
fn a_standby_is_passed_over_for_the_primary() {
    let primary = Cluster::start();
    let standby = primary.standby();
    let ports = [standby.port(), primary.port()];
    let either =
        target(&format!("postgres://postgres@127.0.0.1:{},127.0.0.1:{}", ports[0], ports[1]));
    let in_recovery = "SELECT pg_is_in_recovery()";
    assert_eq!(value(&mut either.connect_for_queries().unwrap(), in_recovery), "t");
    let only = either.primary_only();
    assert_eq!(value(&mut only.connect_for_queries().unwrap(), in_recovery), "f");
    assert_eq!(value(&mut only.connect_for_replication().unwrap(), in_recovery), "f");
    assert!(!only.connect().unwrap().query_one(in_recovery, &[]).unwrap().get::<_, bool>(0));
    primary.stop();
    for error in [only.connect_for_replication().err().unwrap(), only.connect().err().unwrap()] {
        let text = error.to_string();
        assert!(error.is_transient(), "{text}");
        assert!(text.contains("is a standby") && text.contains("name the primary"), "{text}");
    }
}
