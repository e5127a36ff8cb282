//! Several senders on one queue.

use tjnl_queue::{Attributes, ErrorKind, Kind, Manager, Message};

use super::{Always, Fresh, cases, create_shared, far_queue, local, put, refused, take};

cases![
    units_take_their_place_when_complete,
    senders_on_threads_never_interleave,
    a_message_over_the_fixed_length_is_refused,
    a_shared_send_queue_is_a_name_for_the_far_one,
    a_forgotten_sender_leaves_a_gap,
];

fn shared(fresh: Fresh<'_>) -> Manager {
    let queues = fresh();
    create_shared(&queues, "q");
    queues
}

fn units_take_their_place_when_complete(fresh: Fresh<'_>) {
    let queues = shared(fresh);
    let (mut a, mut b) = (queues.producer("q", "a").unwrap(), queues.producer("q", "b").unwrap());
    refused(queues.producer("q", "A"), ErrorKind::Busy, "as sender A");
    put(&mut *a, "a1 a2+");
    put(&mut *b, "b1+");
    put(&mut *a, "a3+");
    a.put(Message::new(b"never committed")).unwrap();
    drop(a);
    put(&mut *b, "b2");
    assert_eq!(queues.status("q").unwrap().bytes, 7);
    assert_eq!(take(&queues, "q").unwrap(), "a1 b1+ b2");
    let mut a = queues.producer("q", "a").unwrap();
    assert_eq!(a.position(), Some(&b"a3+"[..]));
    put(&mut *a, "a4");
    assert_eq!(take(&queues, "q").unwrap(), "a2+ a3+ a4");
    assert_eq!(queues.status("q").unwrap().bytes, 0);
}

fn senders_on_threads_never_interleave(fresh: Fresh<'_>) {
    let (queues, senders) = (shared(fresh), ["a", "b", "c"]);
    std::thread::scope(|scope| {
        for sender in senders {
            let queues = &queues;
            scope.spawn(move || {
                let mut producer = queues.producer("q", sender).unwrap();
                for unit in 0..15 {
                    producer.attach(&format!("n{unit}"), b"").unwrap();
                    put(&mut *producer, &format!("{sender}{unit}+"));
                    put(&mut *producer, &format!("{sender}{unit}"));
                }
            });
        }
    });
    let all = take(&queues, "q").unwrap();
    let words: Vec<_> = all.split(' ').collect();
    assert!(words.chunks(2).all(|unit| unit[0] == format!("{}+", unit[1])), "{all}");
    for sender in senders {
        let own = words.iter().skip(1).step_by(2).filter_map(|word| word.strip_prefix(sender));
        assert!(own.map(|unit| unit.parse::<u32>().unwrap()).eq(0..15), "{all}");
    }
    assert_eq!(queues.attachments("q").unwrap().len(), 15);
}

fn a_message_over_the_fixed_length_is_refused(fresh: Fresh<'_>) {
    let queues = fresh();
    queues.create("q", Kind::SharedReceive { message_bytes: 4 }, Attributes::default()).unwrap();
    let mut producer = queues.producer("q", "s").unwrap();
    assert_eq!(producer.max_message_bytes(), 4);
    put(&mut *producer, "four");
    refused(
        producer.put(Message::new(b"five!")),
        ErrorKind::Invalid,
        "5 bytes is longer than the 4",
    );
    assert_eq!(take(&queues, "q").unwrap(), "four");
}

fn a_shared_send_queue_is_a_name_for_the_far_one(fresh: Fresh<'_>) {
    let far = local(fresh);
    let near = fresh().dialer(Always(far.clone()));
    near.create("s", Kind::SharedSend { to: far_queue(&near) }, Attributes::default()).unwrap();
    refused(near.producer("s", "shop"), ErrorKind::Invalid, "is a local queue");
    far.delete("q", false).unwrap();
    refused(near.producer("s", "shop"), ErrorKind::NotFound, "at address FAR");
    create_shared(&far, "q");
    let mut producer = near.producer("s", "shop").unwrap();
    put(&mut *producer, "a");
    for (side, queue) in [(&near, "s"), (&far, "q")] {
        side.alter(queue, |attributes| attributes.put_paused = true).unwrap();
        assert!(!producer.has_room().unwrap());
        side.alter(queue, |attributes| attributes.put_paused = false).unwrap();
        assert!(producer.has_room().unwrap());
    }
    assert_eq!(near.target_status("s").unwrap().senders[0].name, "SHOP");
    assert_eq!(take(&far, "q").unwrap(), "a");
}

fn a_forgotten_sender_leaves_a_gap(fresh: Fresh<'_>) {
    let queues = shared(fresh);
    put(&mut *queues.producer("q", "a").unwrap(), "a1+");
    put(&mut *queues.producer("q", "b").unwrap(), "b1");
    assert_eq!(take(&queues, "q").unwrap(), "b1");
    refused(queues.delete("q", false), ErrorKind::Invalid, "part of a unit");
    assert_eq!([queues.forget("q", "b").unwrap(), queues.forget("q", "a").unwrap()], [false, true]);
    assert_eq!(queues.status("q").unwrap().senders, []);
    refused(take(&queues, "q"), ErrorKind::Gap, "sender A was forgotten");
    queues.accept_gap("q").unwrap().unwrap();
    put(&mut *queues.producer("q", "a").unwrap(), "again");
    assert_eq!(take(&queues, "q").unwrap(), "again");
}
