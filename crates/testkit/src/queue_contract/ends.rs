//! A producer and a consumer on a local queue.

use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

use tjnl_queue::{ErrorKind, Message, Remedy};

use super::{Fresh, cases, local, payloads, put, refused, take};

cases![
    a_commit_is_whole_and_carries_its_position,
    an_acknowledgement_is_kept_and_can_be_repeated,
    a_role_has_one_holder,
    a_unit_outlives_its_producer_and_admits_no_other,
    any_payload_comes_back,
    attachments_are_kept_for_good,
    a_cap_refuses_a_new_unit_and_never_the_rest_of_one,
    pauses_reach_ends_that_are_open,
    both_ends_work_at_once,
];

fn a_commit_is_whole_and_carries_its_position(fresh: Fresh<'_>) {
    let queues = local(fresh);
    let mut producer = queues.producer("Q", "shop").unwrap();
    assert_eq!(producer.position(), None);
    put(&mut *producer, "a+ b");
    // More than any store buffers.
    (0..3).for_each(|_| producer.put(Message::new(&vec![7; 1 << 20])).unwrap());
    assert_eq!(queues.status("q").unwrap().messages, 2);
    drop(producer);
    assert_eq!(queues.producer("q", "other").unwrap().position(), None);
    let mut producer = queues.producer("q", "SHOP").unwrap();
    assert_eq!(producer.position(), Some(&b"a+ b"[..]));
    put(&mut *producer, "c");
    assert_eq!(take(&queues, "q").unwrap(), "a+ b c");
}

fn an_acknowledgement_is_kept_and_can_be_repeated(fresh: Fresh<'_>) {
    let (queues, before) = (local(fresh), SystemTime::now() - Duration::from_secs(1));
    put(&mut *queues.producer("q", "s").unwrap(), "one two three");
    let mut consumer = queues.consumer("q").unwrap();
    assert_eq!((consumer.cursor(), consumer.state()), (1, &b""[..]));
    consumer.acknowledge(2, b"first").unwrap();
    consumer.acknowledge(2, b"\0again'").unwrap();
    refused(consumer.acknowledge(1, b""), ErrorKind::Invalid, "from 2");
    refused(consumer.acknowledge(5, b""), ErrorKind::Invalid, "before 4");
    drop(consumer);
    while queues.sweep().unwrap() {}
    let status = queues.status("q").unwrap();
    assert_eq!((status.messages, status.bytes, status.cursor), (2, 8, 2));
    assert_eq!(status.consumer_state, b"\0again'");
    assert!((before..=SystemTime::now()).contains(&status.oldest.unwrap()));
    assert_eq!(queues.consumer("q").unwrap().state(), b"\0again'");
    assert_eq!(take(&queues, "q").unwrap(), "two three");
    let status = queues.status("q").unwrap();
    assert_eq!((status.messages, status.bytes, status.oldest), (0, 0, None));
}

fn a_role_has_one_holder(fresh: Fresh<'_>) {
    let queues = local(fresh);
    let held = || queues.status("q").map(|s| (s.has_producer, s.has_consumer)).unwrap();
    assert_eq!(held(), (false, false));
    let producer = queues.producer("q", "a").unwrap();
    assert_eq!(held(), (true, false));
    let consumer = queues.consumer("q").unwrap();
    refused(queues.producer("q", "b"), ErrorKind::Busy, "putting into queue Q");
    refused(queues.consumer("q"), ErrorKind::Busy, "taking messages from queue Q");
    drop(producer);
    assert_eq!(held(), (false, true));
    refused(queues.delete("q", true), ErrorKind::Busy, "queue Q");
    drop(consumer);
    assert_eq!(held(), (false, false));
}

fn a_unit_outlives_its_producer_and_admits_no_other(fresh: Fresh<'_>) {
    let queues = local(fresh);
    put(&mut *queues.producer("q", "a").unwrap(), "a1+");
    let forget = Remedy::ForgetSender { queue: "Q".into(), sender: "A".into() };
    refused(queues.producer("q", "b"), ErrorKind::Busy, &forget.to_string());
    put(&mut *queues.producer("q", "a").unwrap(), "a2 a3+");
    assert!(queues.forget("q", "a").unwrap());
    put(&mut *queues.producer("q", "b").unwrap(), "b1");
    refused(take(&queues, "q"), ErrorKind::Gap, "sender A was forgotten");
    let gap = queues.accept_gap("q").unwrap().unwrap();
    assert_eq!((gap.numbers, gap.remnants), (3..5, 1));
    assert_eq!(take(&queues, "q").unwrap(), "a1+ a2");
    assert_eq!(take(&queues, "q").unwrap(), "b1");
    assert_eq!(queues.accept_gap("q").unwrap(), None);
    assert_eq!(queues.producer("q", "a").unwrap().position(), None);
}

fn any_payload_comes_back(fresh: Fresh<'_>) {
    let queues = local(fresh);
    let sizes = [0, 1, 3 << 20, 2, 3 << 20].into_iter().chain((0..700).map(|i| i % 300));
    let sent: Vec<Vec<u8>> = sizes.map(|size| (0..=255).cycle().take(size).collect()).collect();
    let mut producer = queues.producer("q", "s").unwrap();
    for (i, payload) in sent.iter().enumerate() {
        producer.put(Message::new(payload).tag(i as u8).last(i % 3 == 2)).unwrap();
    }
    producer.commit(b"").unwrap();
    let mut consumer = queues.consumer("q").unwrap();
    assert!(payloads(&mut *consumer).unwrap() == sent);
    let mut seen = Vec::new();
    let mut two = |header: tjnl_queue::Header| {
        seen.push((header.number, header.tag, header.last));
        if seen.len() < 2 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    consumer.scan(255, &mut two).unwrap();
    assert_eq!(seen, [(255, 254, true), (256, 255, false)]);
}

fn attachments_are_kept_for_good(fresh: Fresh<'_>) {
    let queues = local(fresh);
    let mut consumer = queues.consumer("q").unwrap();
    assert_eq!(consumer.attachment("z").unwrap(), None);
    for (name, content) in [("z", &b"\0first"[..]), ("a-1", b""), ("z", b"ignored")] {
        let mut producer = queues.producer("q", "s").unwrap();
        producer.attach(name, content).unwrap();
        put(&mut *producer, "m");
    }
    consumer.acknowledge(4, b"").unwrap();
    while queues.sweep().unwrap() {}
    assert_eq!(consumer.attachment("z").unwrap().unwrap(), b"\0first");
    let expected = [("z".to_owned(), b"\0first".to_vec()), ("a-1".to_owned(), Vec::new())];
    assert_eq!(queues.attachments("q").unwrap(), expected);
    refused(queues.producer("q", "s").unwrap().attach("../x", b""), ErrorKind::Invalid, "letters");
}

fn a_cap_refuses_a_new_unit_and_never_the_rest_of_one(fresh: Fresh<'_>) {
    let queues = local(fresh);
    let mut producer = queues.producer("q", "s").unwrap();
    queues.alter("q", |attributes| attributes.max_messages = Some(2)).unwrap();
    put(&mut *producer, "a+ b+ c+");
    drop(producer);
    let mut producer = queues.producer("q", "s").unwrap();
    put(&mut *producer, "d");
    assert!(!producer.has_room().unwrap());
    take(&queues, "q").unwrap();
    assert!(producer.has_room().unwrap());

    queues.alter("q", |a| (a.max_messages, a.max_bytes) = (None, Some(5))).unwrap();
    assert!(producer.has_room().unwrap());
    producer.put(Message::new(b"12345")).unwrap();
    assert!(!producer.has_room().unwrap(), "what is not committed counts");
    refused(producer.put(Message::new(b"")), ErrorKind::Transient, "queue Q is full");
    refused(producer.commit(b"past both"), ErrorKind::Transient, "open the producer again");
}

fn pauses_reach_ends_that_are_open(fresh: Fresh<'_>) {
    let queues = local(fresh);
    let mut producer = queues.producer("q", "s").unwrap();
    let mut consumer = queues.consumer("q").unwrap();
    assert!(producer.has_room().unwrap());
    queues.alter("q", |attributes| attributes.put_paused = true).unwrap();
    put(&mut *producer, "promised+");
    put(&mut *producer, "rest");
    assert!(!producer.has_room().unwrap());
    assert_eq!(payloads(&mut *consumer).unwrap().len(), 2);

    queues.alter("q", |a| (a.put_paused, a.get_paused) = (false, true)).unwrap();
    assert!(producer.has_room().unwrap());
    refused(payloads(&mut *consumer), ErrorKind::Transient, "get is paused on queue Q");
    consumer.acknowledge(2, b"what was scanned").unwrap();
}

fn both_ends_work_at_once(fresh: Fresh<'_>) {
    let queues = local(fresh);
    let (mut producer, mut consumer) =
        (queues.producer("q", "s").unwrap(), queues.consumer("q").unwrap());
    let sent: Vec<_> = (0..100).map(|i| format!("{i:0500}")).collect();
    std::thread::scope(|scope| {
        let sender = scope.spawn(|| sent.iter().for_each(|word| put(&mut *producer, word)));
        let mut got = Vec::new();
        loop {
            let done = sender.is_finished();
            got.extend(payloads(&mut *consumer).unwrap());
            consumer.acknowledge(got.len() as u64 + 1, b"").unwrap();
            queues.sweep().unwrap();
            queues.status("q").unwrap();
            if done {
                break;
            }
            consumer.wait(Duration::from_millis(10)).unwrap();
        }
        assert!(got.iter().eq(sent.iter().map(String::as_bytes)));
    });
}
