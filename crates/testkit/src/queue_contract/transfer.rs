//! A transmit queue, forwarded from one store to another.

use tjnl_queue::store::{Entry, Stamp};
use tjnl_queue::transfer::{Inbox, Link, Step};
use tjnl_queue::{ErrorKind, Manager, QueueId};

use super::{Always, Fresh, cases, create_transmit, local, put, refused, take, transmit};

cases![
    each_message_arrives_once_with_its_attachments,
    pressure_runs_backwards,
    a_rebuilt_sender_is_a_new_group,
    a_rebuilt_receiver_gets_whole_units_and_a_gap,
    a_hole_takes_the_units_that_it_breaks,
    a_restored_sender_is_not_taken_for_a_repeat,
    a_relay_gives_messages_its_own_time,
];

fn pair(fresh: Fresh<'_>) -> (Manager, Manager) {
    let far = local(fresh);
    let near = fresh().dialer(Always(far.clone()));
    create_transmit(&near);
    (near, far)
}

fn send(near: &Manager, script: &str) -> Step {
    put(&mut *near.producer("out", "s").unwrap(), script);
    transmit(near).unwrap()
}

fn each_message_arrives_once_with_its_attachments(fresh: Fresh<'_>) {
    let (near, far) = pair(fresh);
    let mut producer = near.producer("out", "s").unwrap();
    producer.attach("layout", b"columns").unwrap();
    put(&mut *producer, "a b+");
    drop(producer);
    // Each transmitter sends the unfinished unit again.
    assert_eq!([transmit(&near).unwrap(), send(&near, "c+")], [Step::Idle; 2]);
    assert_eq!(take(&far, "q").unwrap(), "a");
    assert_eq!(near.status("out").unwrap().messages, 2);
    send(&near, "d e");
    assert_eq!(take(&far, "q").unwrap(), "b+ c+ d e");
    assert_eq!(far.attachments("q").unwrap(), near.attachments("out").unwrap());
    assert_eq!(near.status("out").unwrap().messages, 0);
}

fn pressure_runs_backwards(fresh: Fresh<'_>) {
    let (near, far) = pair(fresh);
    near.alter("out", |attributes| attributes.transmit_paused = true).unwrap();
    assert_eq!(send(&near, "a+ b+ c d"), Step::Blocked);
    assert_eq!(take(&far, "q").unwrap(), "");
    near.alter("out", |attributes| attributes.transmit_paused = false).unwrap();
    far.alter("q", |attributes| attributes.max_messages = Some(1)).unwrap();
    assert_eq!(transmit(&near).unwrap(), Step::Blocked);
    assert_eq!(take(&far, "q").unwrap(), "a+ b+ c");
    assert_eq!(transmit(&near).unwrap(), Step::Idle);
    assert_eq!(take(&far, "q").unwrap(), "d");
}

fn a_rebuilt_sender_is_a_new_group(fresh: Fresh<'_>) {
    let (near, far) = pair(fresh);
    send(&near, "a b+");
    let rebuilt = fresh().dialer(Always(far.clone()));
    create_transmit(&rebuilt);
    send(&rebuilt, "c");
    assert_eq!(take(&far, "q").unwrap(), "a c");
}

fn a_rebuilt_receiver_gets_whole_units_and_a_gap(fresh: Fresh<'_>) {
    let (near, _) = pair(fresh);
    send(&near, "a b c+");
    let far = fresh();
    let near = near.dialer(Always(far.clone()));
    refused(transmit(&near), ErrorKind::Transient, "at address FAR: there is no queue Q");
    far.ensure_local("q").unwrap();
    send(&near, "d");
    refused(take(&far, "q"), ErrorKind::Gap, "messages 1 to 2 of GROUP-");
    far.accept_gap("q").unwrap().unwrap();
    assert_eq!(take(&far, "q").unwrap(), "c+ d");
}

/// Gives an inbox messages as (number, word, whether it begins a unit), all put at one time.
fn deliver(far: &Manager, put_micros: i64, messages: &[(u64, &str, bool)]) {
    let mut inbox = Inbox::open(far, "q", QueueId(9)).unwrap();
    for &(number, word, first) in messages {
        let mut stamp = Stamp::new(0, first, !word.ends_with('+'));
        stamp.put_micros = put_micros;
        let entry = Entry { number, payload_bytes: word.len() as u32, stamp };
        inbox.send(entry, word.as_bytes()).unwrap();
    }
    inbox.flush().unwrap();
}

fn a_hole_takes_the_units_that_it_breaks(fresh: Fresh<'_>) {
    let far = local(fresh);
    deliver(&far, 1, &[(1, "a", true), (2, "b+", true), (5, "c+", false)]);
    deliver(&far, 1, &[(2, "b+", true), (6, "c", false), (7, "d", true)]);
    refused(take(&far, "q"), ErrorKind::Gap, "messages 3 to 4 of GROUP-");
    far.accept_gap("q").unwrap().unwrap();
    assert_eq!([take(&far, "q").unwrap(), take(&far, "q").unwrap()], ["a", "d"]);
}

fn a_restored_sender_is_not_taken_for_a_repeat(fresh: Fresh<'_>) {
    let far = local(fresh);
    deliver(&far, 1, &[(1, "a", true), (2, "b", true), (3, "c", true)]);
    assert_eq!(take(&far, "q").unwrap(), "a b c");
    deliver(&far, 2, &[(2, "x", true), (3, "y", true)]);
    refused(take(&far, "q"), ErrorKind::Gap, "restored from a backup");
    far.accept_gap("q").unwrap().unwrap();
    assert_eq!(take(&far, "q").unwrap(), "x y");
}

/// Or what a restored relay passed on under numbers that it had used would look like repeats.
fn a_relay_gives_messages_its_own_time(fresh: Fresh<'_>) {
    let (relay, before) = (local(fresh), Stamp::new(0, true, true).put_at());
    deliver(&relay, 1, &[(1, "held since 1970", true)]);
    assert!(relay.status("q").unwrap().oldest.unwrap() >= before);
}
