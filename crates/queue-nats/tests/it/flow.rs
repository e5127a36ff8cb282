//! Exactly once, whatever the stream repeats or loses.

use std::time::{Duration, Instant};

use tjnl_queue::store::{Entry, Stamp};
use tjnl_queue::transfer::Step;
use tjnl_queue::{ErrorKind, Manager, Name, QueueId};
use tjnl_queue_nats::Broker;
use tjnl_testkit::nats::NatsServer;
use tjnl_testkit::queue_contract::{put, refused, take, transmit};

use crate::{open, receive, receiver, send, sender};

const STREAM: &str = r#""name": "TJNL_Q", "subjects": ["tjnl.data.Q"]"#;

pub(crate) fn set_up(configuration: &str) -> (NatsServer, Broker, Manager, Manager) {
    let server = NatsServer::start(configuration);
    let broker = Broker::parse(&server.url(), None).unwrap();
    let near = sender(&broker);
    (server, broker, near, receiver())
}

pub(crate) fn stored(server: &NatsServer) -> u64 {
    server.request("$JS.API.STREAM.INFO.TJNL_Q", "")["state"]["messages"].as_u64().unwrap()
}

fn long_word(bytes: usize) -> String {
    (0..).flat_map(|i: u32| i.to_string().into_bytes()).take(bytes).map(char::from).collect()
}

#[test]
fn repeats_are_dropped_across_restarts_of_every_party() {
    let (mut server, broker, near, far) = set_up("");
    send(&near, "a b+").unwrap();
    send(&near, "c+").unwrap();
    assert_eq!(receive(&broker, &far), Step::Idle);
    assert_eq!(stored(&server), 1);
    server.kill();
    refused(send(&near, "d e"), ErrorKind::Transient, "cannot connect to nats://127.0.0.1");
    server.restart();
    transmit(&near).unwrap();
    server.restart();
    receive(&broker, &far);
    assert_eq!(take(&far, "in").unwrap(), "a b+ c+ d e");
}

#[test]
fn long_messages_and_attachments_pass_a_small_payload_limit() {
    let (_server, broker, near, far) = set_up("max_payload: 1024");
    let script = format!("a {}+ {} b", long_word(50_000), long_word(969));
    let mut producer = near.producer("out", "s").unwrap();
    producer.attach("wide", long_word(5000).as_bytes()).unwrap();
    producer.attach("empty", b"").unwrap();
    put(&mut *producer, &script);
    transmit(&near).unwrap();
    // This one dies with part of the long message, which it must not have let the stream forget.
    assert_eq!(open(&broker, &far).unwrap().step().unwrap(), Step::Progress);
    assert_eq!(take(&far, "in").unwrap(), "a");
    receive(&broker, &far);
    assert!(take(&far, "in").unwrap() == script[2..]);
    assert!(far.attachments("in").unwrap() == near.attachments("out").unwrap());
}

#[test]
fn a_message_that_is_started_again_and_two_groups_are_kept_apart() {
    let (_server, broker, near, far) = set_up("max_payload: 1024");
    let (word, queue) = (long_word(4000), Name::new("q").unwrap());
    let entry = Entry { number: 1, payload_bytes: 4000, stamp: Stamp::new(0, true, true) };
    broker.link(&queue, QueueId(7)).unwrap().send(entry, word.as_bytes()).unwrap();
    let mut link = broker.link(&queue, QueueId(7)).unwrap();
    link.send(entry, word.as_bytes()).unwrap();
    send(&near, "other").unwrap();
    link.flush().unwrap();
    receive(&broker, &far);
    assert!(take(&far, "in").unwrap() == format!("other {word}"));
}

#[test]
fn retention_leaves_one_gap_and_takes_no_attachment() {
    let (server, broker, near, far) = set_up("");
    server.request("$JS.API.STREAM.CREATE.TJNL_Q", &format!(r#"{{{STREAM}, "max_msgs": 1}}"#));
    let mut producer = near.producer("out", "s").unwrap();
    producer.attach("layout", b"columns").unwrap();
    let mut transmitter = tjnl_queue::transfer::Transmitter::open(&near, "out").unwrap();
    for script in ["a", "b+", "c d"] {
        put(&mut *producer, script);
        assert_eq!(transmitter.step().unwrap(), Step::Progress);
    }
    receive(&broker, &far);
    refused(take(&far, "in"), ErrorKind::Gap, "TJNL_Q no longer had its messages 1 to 2");
    assert_eq!(far.accept_gap("in").unwrap().unwrap().causes.len(), 1);
    assert_eq!(take(&far, "in").unwrap(), "d");
    assert_eq!(far.attachments("in").unwrap().len(), 1);
}

#[test]
fn a_loss_at_the_tail_shows_at_once_and_only_once() {
    let (server, broker, near, far) = set_up("");
    send(&near, "a").unwrap();
    receive(&broker, &far);
    send(&near, "b").unwrap();
    server.request("$JS.API.STREAM.PURGE.TJNL_Q", "");
    receive(&broker, &far);
    refused(take(&far, "in"), ErrorKind::Gap, "messages 2 to 2");
    far.accept_gap("in").unwrap().unwrap();
    assert_eq!(take(&far, "in").unwrap(), "a");
    send(&near, "c").unwrap();
    receive(&broker, &far);
    assert_eq!(take(&far, "in").unwrap(), "c");
}

#[test]
fn a_rebuilt_stream_is_read_from_its_start() {
    let (server, broker, near, far) = set_up("");
    send(&near, "a").unwrap();
    receive(&broker, &far);
    send(&near, "lost").unwrap();
    server.request("$JS.API.STREAM.DELETE.TJNL_Q", "");
    server.request("$JS.API.STREAM.DELETE.TJNLATT_Q", "");
    send(&near, "c").unwrap();
    server.request("tjnl.data.Q", "another program's message");
    send(&near, "d").unwrap();
    receive(&broker, &far);
    refused(take(&far, "in"), ErrorKind::Gap, "messages 2 to 2 of GROUP-");
    far.accept_gap("in").unwrap().unwrap();
    assert_eq!([take(&far, "in").unwrap(), take(&far, "in").unwrap()], ["a", "c d"]);
}

#[test]
fn a_full_queue_and_a_full_stream_lose_nothing() {
    let (server, broker, near, far) = set_up("");
    let config = format!(r#"{{{STREAM}, "max_msgs": 1, "discard": "new"}}"#);
    server.request("$JS.API.STREAM.CREATE.TJNL_Q", &config);
    far.alter("in", |attributes| attributes.max_messages = Some(1)).unwrap();
    send(&near, "a+ b c").unwrap();
    refused(send(&near, "d"), ErrorKind::Transient, "maximum messages");
    assert_eq!(receive(&broker, &far), Step::Blocked);
    assert_eq!(take(&far, "in").unwrap(), "a+ b");
    far.alter("in", |attributes| attributes.max_messages = None).unwrap();
    receive(&broker, &far);
    transmit(&near).unwrap();
    receive(&broker, &far);
    assert_eq!(take(&far, "in").unwrap(), "c d");
}

#[test]
fn a_waiting_receiver_is_woken_and_may_keep_the_stream() {
    let (server, broker, near, far) = set_up("");
    let mut waiting = open(&broker, &far).unwrap().keep(true);
    let mut producer = near.producer("out", "s").unwrap();
    let mut transmitter = tjnl_queue::transfer::Transmitter::open(&near, "out").unwrap();
    put(&mut *producer, "a");
    transmitter.step().unwrap();
    let (start, timeout) = (Instant::now(), Duration::from_secs(120));
    waiting.wait(timeout);
    assert!(start.elapsed() < timeout);
    assert_eq!(waiting.step().unwrap(), Step::Progress);
    let second = receiver();
    open(&broker, &second).unwrap().system(&Name::new("second").unwrap()).step().unwrap();
    assert_eq!([take(&far, "in").unwrap(), take(&second, "in").unwrap()], ["a", "a"]);
    assert_eq!(stored(&server), 1);
}

#[test]
fn a_lost_attachment_is_sent_again_or_its_group_is_abandoned() {
    let (server, broker, near, far) = set_up("");
    let lose_attachment = |near: &Manager| {
        let mut producer = near.producer("out", "s").unwrap();
        producer.attach("layout", b"columns").unwrap();
        put(&mut *producer, "a");
        transmit(near).unwrap();
        server.request("$JS.API.STREAM.PURGE.TJNLATT_Q", "");
        refused(open(&broker, &far).unwrap().step(), ErrorKind::Transient, "abandon = [");
    };
    lose_attachment(&near);
    send(&near, "b").unwrap();
    receive(&broker, &far);
    assert_eq!(take(&far, "in").unwrap(), "a b");

    let gone = sender(&broker);
    lose_attachment(&gone);
    send(&near, "c").unwrap();
    open(&broker, &far).unwrap().abandon(vec![gone.queue("out").unwrap().id]).step().unwrap();
    refused(take(&far, "in"), ErrorKind::Gap, "were abandoned");
    far.accept_gap("in").unwrap().unwrap();
    assert_eq!(take(&far, "in").unwrap(), "c");
}

#[test]
fn a_sender_that_dies_inside_a_message_holds_the_stream_until_it_is_abandoned() {
    let (server, broker, near, far) = set_up("max_payload: 1024");
    let (word, queue, gone) = (long_word(4000), Name::new("q").unwrap(), QueueId(7));
    let entry = Entry { number: 1, payload_bytes: 4000, stamp: Stamp::new(0, true, true) };
    broker.link(&queue, gone).unwrap().send(entry, word.as_bytes()).unwrap();
    send(&near, "a").unwrap();
    let all = stored(&server);
    receive(&broker, &far);
    assert_eq!((take(&far, "in").unwrap().as_str(), stored(&server)), ("a", all));
    let senders = far.status("in").unwrap().senders;
    assert!(senders.iter().any(|sender| sender.name == format!("GROUP-{gone}")));

    send(&near, "b").unwrap();
    open(&broker, &far).unwrap().abandon(vec![gone]).step().unwrap();
    refused(take(&far, "in"), ErrorKind::Gap, "were abandoned");
    far.accept_gap("in").unwrap().unwrap();
    assert_eq!((take(&far, "in").unwrap().as_str(), stored(&server)), ("b", 1));
}
