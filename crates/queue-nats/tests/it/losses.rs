//! What shows when the broker or a queue forgets, though nothing more is sent.

use tjnl_queue::transfer::{Origin, Step, Transmitter};
use tjnl_queue::{ErrorKind, Manager};
use tjnl_testkit::queue_contract::{put, refused, take, transmit};

use crate::flow::{set_up, stored};
use crate::{open, receive, receiver, send, sender};

#[test]
fn an_acknowledged_unit_that_the_broker_loses_is_a_gap_once() {
    for earlier in ["", "a"] {
        let (mut server, broker, near, far) = set_up("");
        if !earlier.is_empty() {
            send(&near, earlier).unwrap();
        }
        receive(&broker, &far);
        assert_eq!(take(&far, "in").unwrap(), earlier);
        server.lose(|_| assert_eq!(send(&near, "lost").unwrap(), Step::Idle));
        transmit(&near).unwrap();
        receive(&broker, &far);
        refused(take(&far, "in"), ErrorKind::Gap, "were lost on the way");
        far.accept_gap("in").unwrap().unwrap();
        send(&near, "c").unwrap();
        receive(&broker, &far);
        assert_eq!(take(&far, "in").unwrap(), "c");
    }
}

#[test]
fn a_loss_of_what_was_received_is_no_gap_even_if_its_numbers_are_used_again() {
    for later in [&["d"][..], &["d", "e"], &["d", "e", "f"]] {
        let (mut server, broker, near, far) = set_up("");
        for script in ["0", "a"] {
            send(&near, script).unwrap();
        }
        receive(&broker, &far);
        server.lose(|_| {
            for script in ["b", "c"] {
                send(&near, script).unwrap();
            }
            receive(&broker, &far);
        });
        for script in later {
            send(&near, script).unwrap();
        }
        receive(&broker, &far);
        assert_eq!(take(&far, "in").unwrap(), format!("0 a b c {}", later.join(" ")));
    }
}

#[test]
fn an_earlier_hole_excuses_no_later_loss() {
    let (mut server, broker, near, far) = set_up("");
    send(&near, "a").unwrap();
    server.request("$JS.API.STREAM.PURGE.TJNL_Q", "");
    receive(&broker, &far);
    far.accept_gap("in").unwrap().unwrap();
    server.lose(|_| assert_eq!(send(&near, "lost").unwrap(), Step::Idle));
    send(&near, "c").unwrap();
    receive(&broker, &far);
    refused(take(&far, "in"), ErrorKind::Gap, "messages 2 to 2 of GROUP-");
}

#[test]
fn a_rebuilt_queue_begins_with_a_gap() {
    for keep in [true, false] {
        let (_server, broker, near, far) = set_up("");
        send(&near, "a").unwrap();
        open(&broker, &far).unwrap().keep(keep).step().unwrap();
        assert_eq!(take(&far, "in").unwrap(), "a");
        let rebuilt = receiver();
        open(&broker, &rebuilt).unwrap().keep(keep).step().unwrap();
        refused(take(&rebuilt, "in"), ErrorKind::Gap, "comes again");
        rebuilt.accept_gap("in").unwrap().unwrap();
        send(&near, "b").unwrap();
        receive(&broker, &rebuilt);
        assert_eq!(take(&rebuilt, "in").unwrap(), "a b");
    }
}

/// Before NATS 2.12, a purge to the stream's end can take the next message, and one to 1 takes all.
#[test]
fn no_purge_reaches_the_last_message() {
    let (server, broker, near, far) = set_up("");
    for last in 1..=3 {
        send(&near, "a").unwrap();
        receive(&broker, &far);
        let info = server.request("$JS.API.STREAM.INFO.TJNL_Q", "");
        assert_eq!((info["state"]["first_seq"].as_u64(), stored(&server)), (Some(last), 1));
    }
}

#[test]
fn a_second_system_of_one_name_waits_until_the_first_is_forgotten() {
    let (_server, broker, _, far) = set_up("");
    let send_as = |near: &Manager, system: &str, id, script| {
        put(&mut *near.producer("out", "s").unwrap(), script);
        let origin = Some(Origin { system: system.to_owned(), id });
        Transmitter::open(near, "out").unwrap().origin(origin).step().unwrap();
    };
    send_as(&sender(&broker), "SHOP", 1, "a");
    send_as(&sender(&broker), "SHOP", 1, "b");
    send_as(&sender(&broker), "DEPOT", 2, "c");
    send_as(&sender(&broker), "SHOP", 3, "d");
    for _ in 0..2 {
        let step = open(&broker, &far).unwrap().step();
        refused(step, ErrorKind::Failed, "another system named SHOP");
    }
    assert_eq!(take(&far, "in").unwrap(), "a b c");
    far.forget("in", "SYSTEM-SHOP").unwrap();
    receive(&broker, &far);
    assert_eq!(take(&far, "in").unwrap(), "d");
}
