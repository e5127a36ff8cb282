//! Connections that break, and a server that crashes.

use std::time::{Duration, Instant};

use tjnl_pg_connect::postgres::Client;
use tjnl_queue::{ErrorKind, Message};
use tjnl_testkit::postgres::Cluster;
use tjnl_testkit::queue_contract::{create_shared, payloads, put, refused, take};

use crate::{count, set_up};

const HERE: &str = "datname = current_database() AND pid <> pg_backend_pid()";

fn wait_for_one(dba: &mut Client, from: &str) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while count(dba, from) == 0 {
        assert!(Instant::now() < deadline, "nothing came from {from}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn end_roles(dba: &mut Client) {
    let sql = format!(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
         WHERE {HERE} AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory')"
    );
    dba.batch_execute(&sql).unwrap();
}

#[test]
fn ends_that_have_lost_their_locks_cannot_write() {
    let (queues, mut dba) = set_up(Cluster::shared());
    let (mut producer, mut consumer) =
        (queues.producer("q", "s").unwrap(), queues.consumer("q").unwrap());
    put(&mut *producer, "a");
    assert_eq!(payloads(&mut *consumer).unwrap().len(), 1);
    producer.put(Message::new(b"stale")).unwrap();
    end_roles(&mut dba);
    let _successors = (queues.producer("q", "s").unwrap(), queues.consumer("q").unwrap());
    for _ in 0..2 {
        refused(consumer.acknowledge(2, b"stale"), ErrorKind::Transient, "queue");
        refused(producer.commit(b"stale"), ErrorKind::Transient, "queue");
    }
    let status = queues.status("q").unwrap();
    assert_eq!((status.cursor, status.messages), (1, 1));
}

#[test]
fn a_commit_with_no_answer_shows_in_the_next_position() {
    // The server commits, then waits for a standby that there is not, and is ended while it waits.
    let cluster = Cluster::start_with(&[
        "synchronous_standby_names = 'absent'",
        "synchronous_commit = local",
    ]);
    let (queues, mut dba) = set_up(&cluster);
    let database: String = dba.query_one("SELECT current_database()", &[]).unwrap().get(0);
    dba.batch_execute(&format!("ALTER DATABASE {database} SET synchronous_commit = on")).unwrap();
    let mut producer = queues.producer("q", "s").unwrap();
    producer.put(Message::new(b"a")).unwrap();
    std::thread::scope(|scope| {
        let commit = scope.spawn(|| producer.commit(b"after a"));
        wait_for_one(&mut dba, "pg_stat_activity WHERE wait_event = 'SyncRep'");
        end_roles(&mut dba);
        refused(commit.join().unwrap(), ErrorKind::Transient, "the queue store postgres://");
    });
    assert_eq!(queues.producer("q", "s").unwrap().position(), Some(&b"after a"[..]));
    assert_eq!(queues.status("q").unwrap().messages, 1);
}

#[test]
fn a_commit_outlives_a_crash_though_the_server_would_not_wait_for_it() {
    let cluster = Cluster::start_with(&["synchronous_commit = off", "wal_writer_delay = 10s"]);
    let (queues, _) = set_up(&cluster);
    let mut producer = queues.producer("q", "s").unwrap();
    put(&mut *producer, "a");
    cluster.crash();
    refused(queues.list(), ErrorKind::Transient, "postgres://");
    refused(queues.list(), ErrorKind::Transient, "cannot connect");
    cluster.resume();
    assert_eq!(take(&queues, "q").unwrap(), "a");
}

#[test]
fn a_sender_that_stalls_with_rows_on_the_server_blocks_nobody() {
    let (queues, _) = set_up(Cluster::shared());
    create_shared(&queues, "r");
    let mut stalled = queues.producer("r", "a").unwrap();
    stalled.put(Message::new(&vec![b'x'; 2 << 20])).unwrap();
    put(&mut *queues.producer("r", "b").unwrap(), "b");
    assert_eq!(take(&queues, "r").unwrap(), "b");
}

#[test]
fn a_commit_wakes_a_waiting_consumer() {
    let (queues, _) = set_up(Cluster::shared());
    let mut consumer = queues.consumer("q").unwrap();
    assert!(payloads(&mut *consumer).unwrap().is_empty());
    put(&mut *queues.producer("q", "s").unwrap(), "a");
    let (start, timeout) = (Instant::now(), Duration::from_secs(120));
    assert!(consumer.wait(timeout).unwrap());
    assert!(start.elapsed() < timeout && !consumer.is_quiet());
}
