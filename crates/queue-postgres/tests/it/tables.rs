//! The tables, as a DBA sees and treats them.

use tjnl_queue::{Attributes, ErrorKind, Kind, Manager, Remedy, Retention};
use tjnl_queue_postgres::{create_script, drop_script};
use tjnl_testkit::postgres::Cluster;
use tjnl_testkit::queue_contract::{
    Always, create_shared, create_transmit, put, refused, take, transmit,
};

use crate::{count, set_up, store, system};

#[test]
fn tables_and_keys_are_as_documented() {
    let (queues, mut dba) = set_up(Cluster::shared());
    create_shared(&queues, "r");
    queues.create("m", Kind::Local { persistent: false }, Attributes::default()).unwrap();
    let keys = "SELECT relname || ' ' || substr(pg_get_constraintdef(k.oid), 13)
        FROM pg_constraint k JOIN pg_class t ON t.oid = conrelid
        WHERE contype = 'p' AND relnamespace = 'tjnl_queue'::regnamespace ORDER BY relname";
    let keys: Vec<String> = dba.query(keys, &[]).unwrap().iter().map(|row| row.get(0)).collect();
    let expected = [
        "s_address_mapping (logical_address)",
        "s_att_q (ordinal)",
        "s_att_r (ordinal)",
        "s_fifoinformation (fifo_id)",
        "s_msg_q (fifo_id, sequence_no, group_name, group_message_number)",
        "s_queueinformation (queue_name)",
        "s_shr_rmg (\"MSG#\")",
        "s_shr_rrd (fifo_id)",
        "s_shr_rwt (fifo_id)",
        "s_stg_q (group_name, group_message_number)",
        "s_stg_r (group_name, group_message_number)",
        "s_systeminformation (system_name)",
    ];
    assert_eq!(keys, expected);
    ["q", "r", "m"].iter().for_each(|queue| queues.delete(queue, false).unwrap());
    assert_eq!(count(&mut dba, "pg_tables WHERE schemaname = 'tjnl_queue'"), 4);
    assert_eq!(count(&mut dba, "tjnl_queue.S_FIFOINFORMATION"), 0);
}

#[test]
fn the_scripts_serve_a_role_with_one_schema_and_spare_other_systems() {
    let cluster = Cluster::shared();
    let database = cluster.create_database();
    let (mut dba, url) = (cluster.client(&database), cluster.url_as("modest", &database));
    dba.batch_execute("CREATE ROLE modest LOGIN").unwrap();
    let queues = Manager::new(store(&url, "a"));
    refused(queues.list(), ErrorKind::Invalid, &Remedy::CreateStore.to_string());
    refused(store(&url, "a").create_tables(), ErrorKind::Failed, "rights");
    dba.batch_execute("CREATE SCHEMA tjnl_queue AUTHORIZATION modest; SET ROLE modest").unwrap();
    dba.batch_execute(&create_script("a").unwrap()).unwrap();
    assert!(!store(&url, "A").create_tables().unwrap());
    let other = system(&url, "ab");
    for queues in [&queues, &other] {
        create_shared(queues, "q");
        put(&mut *queues.producer("q", "s").unwrap(), "kept");
    }
    dba.batch_execute(&drop_script("a").unwrap()).unwrap();
    assert_eq!(take(&other, "q").unwrap(), "kept");
    assert!(store(&url, "ab").drop_tables().unwrap());
    assert_eq!(count(&mut dba, "pg_tables WHERE schemaname = 'tjnl_queue'"), 0);
    refused(create_script("a;drop"), ErrorKind::Invalid, "cannot name a system");
}

#[test]
fn a_newer_store_is_refused() {
    let cluster = Cluster::shared();
    let database = cluster.create_database();
    system(&cluster.url(&database), "s");
    let upgrade = "UPDATE tjnl_queue.S_SYSTEMINFORMATION SET format_version = 2";
    cluster.client(&database).batch_execute(upgrade).unwrap();
    let store = store(&cluster.url(&database), "s");
    refused(store.drop_tables(), ErrorKind::Failed, "newer");
    refused(Manager::new(store).list(), ErrorKind::Failed, "newer");
}

#[test]
fn consumed_messages_stay_until_they_are_swept() {
    let (queues, mut dba) = set_up(Cluster::shared());
    let queues = queues.retention(Retention::NONE);
    put(&mut *queues.producer("q", "s").unwrap(), &"m ".repeat(5000));
    queues.consumer("q").unwrap().acknowledge(4999, b"").unwrap();
    assert_eq!(count(&mut dba, "tjnl_queue.S_MSG_Q"), 5000);
    assert!(queues.sweep().unwrap());
    assert!(count(&mut dba, "tjnl_queue.S_MSG_Q") > 2, "one sweep is bounded");
    while queues.sweep().unwrap() {}
    assert_eq!(count(&mut dba, "tjnl_queue.S_MSG_Q"), 2);
    assert_eq!(take(&queues, "q").unwrap(), "m m");
}

#[test]
fn deleted_rows_are_a_gap_wherever_they_were() {
    for (which, cause, before, after) in [
        ("= 1", "message 1 was removed", "b+ c+ d e", "f"),
        ("= 3", "message 3 was removed", "a", "e f"),
        ("> 2", "messages 3 to 5 were removed", "a", "f"),
        ("> 0", "messages 1 to 5 were removed", "", "f"),
    ] {
        let (queues, mut dba) = set_up(Cluster::shared());
        let mut producer = queues.producer("q", "s").unwrap();
        put(&mut *producer, "a b+ c+ d e");
        dba.batch_execute(&format!("DELETE FROM tjnl_queue.S_MSG_Q WHERE sequence_no {which}"))
            .unwrap();
        refused(take(&queues, "q"), ErrorKind::Gap, cause);
        assert_eq!(queues.accept_gap("q").unwrap().unwrap().causes, [cause]);
        assert_eq!(take(&queues, "q").unwrap(), before);
        put(&mut *producer, "f");
        assert_eq!(take(&queues, "q").unwrap(), after);
        assert_eq!(queues.status("q").unwrap().bytes, 0);
    }
}

#[test]
fn a_gap_in_an_open_unit_is_accepted_once_the_unit_has_ended() {
    let (queues, mut dba) = set_up(Cluster::shared());
    let mut producer = queues.producer("q", "s").unwrap();
    put(&mut *producer, "a+ b+");
    dba.batch_execute("DELETE FROM tjnl_queue.S_MSG_Q").unwrap();
    refused(queues.accept_gap("q"), ErrorKind::Busy, "still being put");
    put(&mut *producer, "c d");
    assert_eq!(queues.accept_gap("q").unwrap().unwrap().numbers, 1..4);
    assert_eq!(take(&queues, "q").unwrap(), "d");

    dba.batch_execute("DROP TABLE tjnl_queue.S_MSG_Q").unwrap();
    drop(producer);
    let delete = Remedy::ForceDeleteQueue { queue: "Q".into() };
    assert_eq!(take(&queues, "q").unwrap_err().remedies(), std::slice::from_ref(&delete));
    refused(take(&queues, "q"), ErrorKind::Gap, &delete.to_string());
    queues.delete("q", true).unwrap();
}

#[test]
fn rows_deleted_from_a_transmit_queue_are_a_gap_at_the_far_end() {
    let ((near, mut dba), (far, _)) = (set_up(Cluster::shared()), set_up(Cluster::shared()));
    let near = near.dialer(Always(far.clone()));
    create_transmit(&near);
    let mut producer = near.producer("out", "s").unwrap();
    put(&mut *producer, "a b+ c+ d+");
    dba.batch_execute("DELETE FROM tjnl_queue.S_MSG_OUT WHERE sequence_no > 2").unwrap();
    transmit(&near).unwrap();
    refused(
        take(&far, "q"),
        ErrorKind::Gap,
        "messages 3 to 4 were removed from transmit queue OUT",
    );
    put(&mut *producer, "e f");
    transmit(&near).unwrap();
    assert_eq!(far.accept_gap("q").unwrap().unwrap().causes.len(), 1);
    assert_eq!([take(&far, "q").unwrap(), take(&far, "q").unwrap()], ["a", "f"]);
}

#[test]
fn a_lost_definition_costs_no_message() {
    let (queues, mut dba) = set_up(Cluster::shared());
    put(&mut *queues.producer("q", "s").unwrap(), "a");
    let table = "tjnl_queue.S_QUEUEINFORMATION";
    dba.batch_execute(&format!("CREATE TABLE kept AS TABLE {table}; DELETE FROM {table}")).unwrap();
    refused(queues.ensure_local("q"), ErrorKind::Gap, "restore the row");
    dba.batch_execute(&format!("INSERT INTO {table} TABLE kept")).unwrap();
    assert_eq!(take(&queues, "q").unwrap(), "a");
}
