//! Retained messages and receipts as rows.

use std::time::{Duration, UNIX_EPOCH};

use tjnl_queue::{ErrorKind, Manager, Message};
use tjnl_testkit::postgres::Cluster;
use tjnl_testkit::queue_contract::{
    check_receipt_bound, create_shared, put, receipts, refused, retained, take,
};

use crate::{count, set_up, store, system};

#[test]
fn receipts_stay_within_their_bound() {
    check_receipt_bound(set_up(Cluster::shared()).0);
}

#[test]
fn only_the_last_hundred_thousand_receipts_outlive_their_messages() {
    let (queues, mut dba) = set_up(Cluster::shared());
    put(&mut *queues.producer("q", "s").unwrap(), "a");
    let mut consumer = queues.consumer("q").unwrap();
    for number in [1, 2, 100_001] {
        consumer.keep_receipt(number, b"").unwrap();
    }
    consumer.acknowledge(2, b"").unwrap();
    let mut after_sweep = || {
        while queues.sweep().unwrap() {}
        count(&mut dba, "tjnl_queue.S_STG_Q WHERE group_name = '#receipts'")
    };
    assert_eq!(after_sweep(), 3);
    queues.alter("q", |attributes| attributes.retain_bytes = Some(0)).unwrap();
    assert_eq!(after_sweep(), 2);
}

#[test]
fn the_first_version_of_the_rows_is_read_and_a_damaged_one_stops_no_consumer() {
    let (queues, mut dba) = set_up(Cluster::shared());
    put(&mut *queues.producer("q", "s").unwrap(), "a b c");
    dba.batch_execute(include_str!("../fixtures/retained-1.sql")).unwrap();
    let on_day =
        |day: u64| queues.clone().clock(move || UNIX_EPOCH + Duration::from_secs(day * 86_400));
    assert_eq!(retained(&on_day(20_006), "q").unwrap(), "a b");
    assert_eq!(retained(&on_day(20_007), "q").unwrap(), "b");
    assert_eq!(receipts(&queues, 0..9).unwrap(), "1:one");

    dba.batch_execute("UPDATE tjnl_queue.S_STG_Q SET payload = set_byte(payload, 9, 255)").unwrap();
    refused(receipts(&queues, 0..9), ErrorKind::Failed, "fails its checksum");
    assert_eq!(take(&queues, "q").unwrap(), "c");
    assert_eq!(retained(&queues, "q").unwrap(), "c");
}

#[test]
fn the_first_version_of_a_queues_retention_is_read() {
    let (queues, mut dba) = set_up(Cluster::shared());
    dba.batch_execute(include_str!("../fixtures/retention-1.sql")).unwrap();
    let attributes = queues.queue("q").unwrap().attributes;
    assert_eq!(attributes.retain, Some(Duration::from_secs(90)));
    assert_eq!(attributes.retain_bytes, Some(4096));
}

#[test]
fn a_store_without_the_columns_for_retention_serves_a_role_that_may_not_add_them() {
    let cluster = Cluster::shared();
    let database = cluster.create_database();
    let (owner, mut dba) = (system(&cluster.url(&database), "s"), cluster.client(&database));
    let older = "ALTER TABLE tjnl_queue.S_QUEUEINFORMATION DROP retain_micros, DROP retain_bytes";
    dba.batch_execute(older).unwrap();
    create_shared(&owner, "q");
    dba.batch_execute(
        "CREATE ROLE extracting LOGIN; GRANT USAGE ON SCHEMA tjnl_queue TO extracting;
         GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA tjnl_queue TO extracting",
    )
    .unwrap();
    let queues = Manager::new(store(&cluster.url_as("extracting", &database), "s"));
    queues.consumer("q").unwrap().keep_receipt(1, b"one").unwrap();
    put(&mut *queues.producer("q", "s").unwrap(), "a");
    take(&queues, "q").unwrap();
    while queues.sweep().unwrap() {}
    assert_eq!([retained(&queues, "q").unwrap(), receipts(&queues, 0..9).unwrap()], ["a", "1:one"]);

    let none = |attributes: &mut tjnl_queue::Attributes| attributes.retain = Some(Duration::ZERO);
    refused(queues.alter("q", none), ErrorKind::Failed, "rights");
    owner.alter("q", none).unwrap();
    assert_eq!(retained(&queues, "q").unwrap(), "");
}

#[test]
fn a_server_that_reports_a_full_disk_gets_the_retained_rows_back() {
    let (queues, mut dba) = set_up(Cluster::shared());
    put(&mut *queues.producer("q", "s").unwrap(), "a b c");
    queues.consumer("q").unwrap().acknowledge(3, b"").unwrap();
    dba.batch_execute(
        "CREATE FUNCTION public.is_full() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             IF (SELECT count(*) FROM tjnl_queue.S_MSG_Q) >= 3 THEN RAISE disk_full; END IF;
             RETURN NEW;
         END $$;
         CREATE TRIGGER is_full BEFORE INSERT ON tjnl_queue.S_MSG_Q
             FOR EACH ROW EXECUTE FUNCTION public.is_full()",
    )
    .unwrap();
    let send = || {
        let mut producer = queues.producer("q", "s")?;
        producer.put(Message::new(b"d"))?;
        producer.commit(b"")
    };
    refused(send(), ErrorKind::Transient, "disk_full");
    send().unwrap();
    assert_eq!([retained(&queues, "q").unwrap(), take(&queues, "q").unwrap()], ["", "c d"]);
}
