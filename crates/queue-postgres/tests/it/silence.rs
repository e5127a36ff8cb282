//! A server that does not answer, and one that must not be used.

use std::time::{Duration, Instant};

use tjnl_queue::{ErrorKind, Manager, Message, Result};
use tjnl_queue_postgres::{PostgresStore, Target};
use tjnl_testkit::Proxy;
use tjnl_testkit::postgres::Cluster;
use tjnl_testkit::queue_contract::{payloads, put, refused, take};

use crate::{store, system};

const PATIENCE: Duration = Duration::from_secs(2);

/// The system `S`, with the local queue `Q`, on this loopback port.
fn impatient(port: u16, database: &str) -> Manager {
    let url = format!("postgres://postgres@127.0.0.1:{port}/{database}");
    let store = PostgresStore::new(Target::parse(&url).unwrap().patience(PATIENCE), "s").unwrap();
    store.create_tables().unwrap();
    let queues = Manager::new(store);
    queues.ensure_local("q").unwrap();
    queues
}

fn retry<T>(mut work: impl FnMut() -> Result<T>) -> T {
    let start = Instant::now();
    loop {
        match work() {
            Ok(done) => return done,
            Err(error)
                if error.kind() == ErrorKind::Transient && start.elapsed() < 10 * PATIENCE => {}
            Err(error) => panic!("{error}"),
        }
    }
}

#[test]
fn roles_are_taken_again_while_a_proxy_holds_their_old_connections_open() {
    let cluster = Cluster::shared();
    let proxy = Proxy::start(cluster.port());
    let queues = impatient(proxy.port(), &cluster.create_database());
    let (mut producer, consumer) =
        (queues.producer("q", "s").unwrap(), queues.consumer("q").unwrap());
    put(&mut *producer, "a");
    proxy.stall_existing();
    let lost = producer.put(Message::new(b"lost")).and_then(|_| producer.commit(b"lost"));
    refused(lost, ErrorKind::Transient, "no answer in 2s while waiting for the statement");
    drop((producer, consumer));
    put(&mut *retry(|| queues.producer("q", "s")), "b");
    assert_eq!(payloads(&mut *retry(|| queues.consumer("q"))).unwrap().len(), 2);
    proxy.resume();
    assert_eq!(take(&queues, "q").unwrap(), "a b");
}

#[test]
fn a_commit_that_waits_for_a_standby_says_so_and_stays_unseen() {
    let cluster = Cluster::start_with(&[
        "synchronous_standby_names = 'absent'",
        "synchronous_commit = local",
    ]);
    let queues = impatient(cluster.port(), "postgres");
    let sql = "ALTER DATABASE postgres SET synchronous_commit = on";
    cluster.client("postgres").batch_execute(sql).unwrap();
    let mut producer = queues.producer("q", "s").unwrap();
    producer.put(Message::new(b"a")).unwrap();
    refused(producer.commit(b"after a"), ErrorKind::Transient, "synchronous standby");
    drop(producer);
    refused(queues.producer("q", "s").map(drop), ErrorKind::Transient, "in use");
    assert_eq!(queues.status("q").unwrap().messages, 0);
}

#[test]
fn a_standby_is_not_taken_for_the_store() {
    let primary = Cluster::start();
    let standby = primary.standby();
    let hosts = format!("127.0.0.1:{},127.0.0.1:{}", standby.port(), primary.port());
    let url = format!("postgres://postgres@{hosts}/postgres");
    system(&url, "s").ensure_local("q").unwrap();
    primary.stop();
    refused(store(&url, "s").has_tables(), ErrorKind::Transient, "is a standby");
}
