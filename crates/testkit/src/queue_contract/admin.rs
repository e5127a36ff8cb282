//! Creating, altering and deleting queues and addresses.

use std::ops::ControlFlow;

use tjnl_queue::{Address, Attributes, ErrorKind, Kind, Message, Name, Remedy, Secret};

use super::{Fresh, cases, far_queue, local, put, refused, take};

cases![
    every_kind_is_kept_as_defined,
    names_ignore_case_and_never_collide,
    deleting_messages_takes_force_and_leaves_a_gap,
    a_queue_in_memory_works_but_is_no_target,
    an_address_holds_no_password,
    browsing_consumes_nothing,
    no_kind_of_successor_hides_a_gap,
    taking_a_tagged_message_by_hand_leaves_a_gap,
];

fn every_kind_is_kept_as_defined(fresh: Fresh<'_>) {
    let queues = fresh();
    let to = far_queue(&queues);
    let mut capped = Attributes::default();
    (capped.max_messages, capped.max_bytes, capped.put_paused) = (Some(3), Some(1 << 40), true);
    let made = [
        ("a", Kind::Local { persistent: false }, capped),
        ("b", Kind::Transmit { persistent: true, to: to.clone() }, capped),
        ("c", Kind::SharedReceive { message_bytes: 99 }, capped),
        ("d", Kind::SharedSend { to }, Attributes::default()),
    ]
    .map(|(name, kind, attributes)| queues.create(name, kind, attributes).unwrap());
    assert_eq!(queues.queues().unwrap(), made);
    refused(queues.create("A", made[2].kind.clone(), capped), ErrorKind::Invalid, "already");
    refused(queues.alter("c", |a| a.transmit_paused = true), ErrorKind::Invalid, "transmits");
    refused(queues.alter("c", |a| a.max_bytes = Some(0)), ErrorKind::Invalid, "pause put");
    refused(queues.consumer("b"), ErrorKind::Invalid, "queue Q at address FAR");
    refused(queues.remove_address("far"), ErrorKind::Invalid, "queue B sends to");
    for queue in &made {
        assert_eq!(queues.status(queue.name.as_str()).unwrap().queue, *queue);
        queues.delete(queue.name.as_str(), false).unwrap();
    }
    assert!(queues.list().unwrap().is_empty());
    queues.remove_address("far").unwrap();
    refused(queues.create("b", made[1].kind.clone(), capped), ErrorKind::Invalid, "no address FAR");
}

fn names_ignore_case_and_never_collide(fresh: Fresh<'_>) {
    let (queues, long) = (fresh(), "L".repeat(31));
    refused(queues.consumer("nothing"), ErrorKind::NotFound, "no queue NOTHING");
    let names =
        ["catalog", &format!("{long}1"), &format!("{long}2"), "q", "q_key", "q_pkey", "select"];
    for name in names {
        queues.ensure_local(name).unwrap();
        queues.ensure_local(&name.to_uppercase()).unwrap();
        put(&mut *queues.producer(name, "s").unwrap(), name);
    }
    assert_eq!(queues.list().unwrap(), names.map(str::to_uppercase));
    names.iter().for_each(|name| assert_eq!(take(&queues, name).unwrap(), *name));
    for bad in ["", "1a", "a-b", "../a", "a'", "é", &format!("{long}12")] {
        refused(queues.ensure_local(bad), ErrorKind::Invalid, "not a valid name");
    }
    refused(queues.producer("q", "a'b"), ErrorKind::Invalid, "cannot name a sender");
}

fn deleting_messages_takes_force_and_leaves_a_gap(fresh: Fresh<'_>) {
    let queues = local(fresh);
    let id = queues.consumer("q").unwrap().queue_id();
    put(&mut *queues.producer("q", "s").unwrap(), "a b");
    refused(queues.delete("q", false), ErrorKind::Invalid, "holds 2 messages");
    queues.delete("q", true).unwrap();
    refused(queues.status("q"), ErrorKind::NotFound, "no queue Q");
    queues.ensure_local("q").unwrap();
    assert_ne!(queues.consumer("q").unwrap().queue_id(), id);
    let mut producer = queues.producer("q", "s").unwrap();
    assert_eq!(producer.position(), None);
    producer.put(Message::new(b"c")).unwrap();
    producer.commit(b"").unwrap();
    refused(take(&queues, "q"), ErrorKind::Gap, "deleted while it held 2 messages");
    queues.accept_gap("q").unwrap().unwrap();
    assert_eq!(queues.status("q").unwrap().bytes, 1);

    // Messages that were put by hand are no stream that a later queue would continue.
    drop(producer);
    queues.delete("q", true).unwrap();
    queues.ensure_local("q").unwrap();
    assert_eq!(take(&queues, "q").unwrap(), "");
}

fn a_queue_in_memory_works_but_is_no_target(fresh: Fresh<'_>) {
    let queues = fresh();
    queues.create("m", Kind::Local { persistent: false }, Attributes::default()).unwrap();
    let mut producer = queues.producer("m", "s").unwrap();
    put(&mut *producer, "a b");
    queues.alter("m", |attributes| attributes.max_messages = Some(2)).unwrap();
    assert!(!producer.has_room().unwrap());
    assert_eq!(take(&queues.clone(), "m").unwrap(), "a b");
    refused(queues.ensure_local("m"), ErrorKind::Invalid, "only a persistent queue");
}

fn an_address_holds_no_password(fresh: Fresh<'_>) {
    let (queues, name) = (fresh(), Name::new("hq").unwrap());
    for location in [
        "postgres://ann:hunter2@db/q",
        "postgres://ann:hun/ter2@db/q",
        "postgres://db/q?sslmode=require&password=hunter2",
        "postgres://db/q?%70assword=hunter2",
        "host=db password = hunter2",
    ] {
        let error = queues.set_address(&Address::new(name.clone(), location)).unwrap_err();
        assert!(error.to_string().contains("holds no password"), "{error}");
        assert!(!format!("{error:?}").contains("ter2"));
    }
    let mut address = Address::new(name, "postgres://ann@db:5432/o'q?passfile=/p");
    address.system = Some("HQ".to_owned());
    for secret in [Secret::Env("PASSWORD".to_owned()), Secret::File("/etc/pass word".into())] {
        address.secret = Some(secret);
        queues.set_address(&address).unwrap();
        assert_eq!(queues.addresses().unwrap(), [address.clone()]);
    }
}

fn browsing_consumes_nothing(fresh: Fresh<'_>) {
    let queues = local(fresh);
    put(&mut *queues.producer("q", "s").unwrap(), "a b c");
    let mut consumer = queues.consumer("q").unwrap();
    consumer.acknowledge(2, b"").unwrap();
    for (from, expected) in [(0, "bc"), (3, "c"), (9, "")] {
        let mut seen = Vec::new();
        let mut visit = |_, payload: &[u8]| {
            seen.extend_from_slice(payload);
            ControlFlow::Continue(())
        };
        queues.browse("q", from, &mut visit).unwrap();
        assert_eq!(seen, expected.as_bytes());
    }
    assert_eq!(queues.status("q").unwrap().messages, 2);
}

fn taking_a_tagged_message_by_hand_leaves_a_gap(fresh: Fresh<'_>) {
    let queues = local(fresh);
    let mut producer = queues.producer("q", "s").unwrap();
    producer.put(Message::new(b"plain")).unwrap();
    producer.put(Message::new(b"a+").tag(1).last(false)).unwrap();
    put(&mut *producer, "b c");
    let mut unread = |_, _: &[u8]| Err(tjnl_queue::Error::new(ErrorKind::Failed, "pipe closed"));
    refused(queues.take("q", 9, &mut unread), ErrorKind::Failed, "pipe closed");
    assert_eq!(queues.take("q", 1, &mut |_, _| Ok(())).unwrap(), 1);
    assert_eq!(queues.accept_gap("q").unwrap(), None);
    assert_eq!(queues.take("q", 1, &mut |_, _| Ok(())).unwrap(), 1);
    refused(take(&queues, "q"), ErrorKind::Gap, "message 2 was removed");
    assert_eq!(queues.accept_gap("q").unwrap().unwrap().remnants, 1);
    assert_eq!(take(&queues, "q").unwrap(), "c");
}

fn no_kind_of_successor_hides_a_gap(fresh: Fresh<'_>) {
    let queues = local(fresh);
    let alias = Kind::SharedSend { to: far_queue(&queues) };
    put(&mut *queues.producer("q", "s").unwrap(), "a");
    for _ in 0..2 {
        queues.delete("q", true).unwrap();
        for kind in [alias.clone(), Kind::Local { persistent: false }] {
            refused(
                queues.create("q", kind, Attributes::default()),
                ErrorKind::Gap,
                &Remedy::AcceptQueueGap { queue: "Q".into() }.to_string(),
            );
        }
        queues.ensure_local("q").unwrap();
    }
    queues.accept_gap("q").unwrap().unwrap();
    queues.delete("q", false).unwrap();
    queues.create("q", alias, Attributes::default()).unwrap();
}
