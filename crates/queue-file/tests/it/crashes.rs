//! A failure at every file operation of a transfer, with and without a power loss after it.

use std::path::Path;
use std::sync::Arc;

use tjnl_fs::{Action, Failure, SimFs, Verdict};
use tjnl_queue::{Attributes, ErrorKind, Kind, Manager, Message, Result};
use tjnl_testkit::queue_contract::{
    Always, create_shared, far_queue, payloads, put, refused, take, transmit,
};

use crate::manager;

const BATCHES: [&[&str]; 3] = [&["a", "b+"], &["c+"], &["d", "e"]];

/// Goes on from wherever the last attempt stopped. The consumer's state is all that it has got.
fn flow(near: &Manager, far: &Manager) -> Result<Vec<u8>> {
    far.ensure_local("q")?;
    let mut producer = near.producer("out", "s")?;
    let mut consumer = far.consumer("q")?;
    let mut next = producer.position().map_or(0, |position| position[0]);
    loop {
        transmit(near)?;
        let new = payloads(&mut *consumer)?;
        assert!(new.is_empty() || consumer.attachment("layout")?.is_some());
        let got = [consumer.state(), &new.concat()].concat();
        consumer.acknowledge(consumer.cursor() + new.len() as u64, &got)?;
        let Some(batch) = BATCHES.get(usize::from(next)) else { return Ok(got) };
        producer.attach("layout", b"columns")?;
        for word in *batch {
            producer.put(Message::new(word.as_bytes()).last(!word.ends_with('+')))?;
        }
        next += 1;
        producer.commit(&[next])?;
    }
}

#[test]
fn no_failure_loses_or_doubles_a_message() {
    for operations in 0.. {
        let fs = SimFs::new(operations);
        let far = manager(fs.clone(), "/far", 100);
        let near = manager(fs.clone(), "/near", 100).dialer(Always(far.clone()));
        let kind = Kind::Transmit { persistent: true, to: far_queue(&near) };
        near.create("out", kind, Attributes::default()).unwrap();

        let (start, power_fails) = (fs.operations(), operations % 2 == 0);
        fs.fail_after(operations, if power_fails { Failure::Stop } else { Failure::Once });
        if let Err(error) = flow(&near, &far) {
            assert_eq!(error.kind(), ErrorKind::Transient, "after {operations}: {error}");
        }
        let reached = fs.operations() - start > operations;
        if power_fails {
            fs.power_loss()
        } else {
            fs.heal()
        }
        let got = flow(&near, &far).unwrap_or_else(|error| panic!("after {operations}: {error}"));
        assert_eq!(got, b"ab+c+de", "after {operations}");
        if !reached {
            assert!(operations > 500);
            break;
        }
    }
}

#[test]
fn an_open_consumer_gets_a_unit_whose_mark_has_left_the_cache_though_its_sender_is_gone() {
    for seed in 0..20 {
        let fs = SimFs::new(seed);
        let queues = manager(fs.clone(), "/queues", 4096);
        create_shared(&queues, "q");
        let mut consumer = queues.consumer("q").unwrap();
        let supervisor = |action: Action, path: &Path| match action {
            Action::Sync(_) if path.ends_with("messages/mark") => Verdict::Fail,
            _ => Verdict::Proceed,
        };
        let sending = manager(fs.supervised(Arc::new(supervisor)), "/queues", 4096);
        put(&mut *sending.producer("q", "s").unwrap(), "a");
        fs.evict();
        assert_eq!(payloads(&mut *consumer).unwrap(), [b"a"], "seed {seed}");
    }
}

#[test]
fn an_interrupted_deletion_keeps_the_messages_or_leaves_their_gap() {
    for operations in 0.. {
        let fs = SimFs::new(operations);
        let queues = manager(fs.clone(), "/queues", 100);
        queues.ensure_local("q").unwrap();
        put(&mut *queues.producer("q", "s").unwrap(), "a");
        fs.fail_after(operations, Failure::Stop);
        let done = queues.delete("q", true).and_then(|()| queues.ensure_local("q")).is_ok();
        fs.power_loss();
        queues.ensure_local("q").unwrap_or_else(|error| panic!("after {operations}: {error}"));
        match take(&queues, "q") {
            Ok(words) => assert!(words == "a" && !done, "after {operations}"),
            gap => refused(gap, ErrorKind::Gap, "deleted while it held 1 message"),
        }
        if done {
            break;
        }
    }
}

#[test]
fn a_queue_can_be_made_after_two_interrupted_attempts() {
    let create = |fs: &SimFs| manager(fs.clone(), "/queues", 4096).ensure_local("q");
    let clean = SimFs::new(0);
    create(&clean).unwrap();
    for at in 0..clean.operations() {
        let fs = SimFs::new(at);
        for after in [clean.operations() * 2 / 3, at] {
            fs.fail_after(after, Failure::Stop);
            let _ = create(&fs);
            fs.heal();
        }
        if at % 2 == 0 {
            fs.power_loss();
        }
        create(&fs).unwrap_or_else(|error| panic!("operation {at}: {error}"));
    }
}

#[test]
fn what_an_attempt_left_is_not_emptied_before_its_removal_is_synced() {
    for seed in 0..100 {
        let fs = SimFs::new(seed);
        let create_until = |stop: fn(Action, &Path) -> bool, verdict| {
            let supervisor = move |action: Action, path: &Path| match stop(action, path) {
                true => verdict,
                false => Verdict::Proceed,
            };
            let queues = manager(fs.supervised(Arc::new(supervisor)), "/queues", 4096);
            queues.ensure_local("q").unwrap_err();
        };
        create_until(|_, path| path.ends_with("definition/mark.new"), Verdict::Fail);
        create_until(
            |action, path| action == Action::Rename && path.ends_with("Q.removed"),
            Verdict::FailAfterwards,
        );
        create_until(|_, path| path.ends_with("Q.removed/consumer/open.lock"), Verdict::Fail);
        fs.power_loss();
        let made = manager(fs.clone(), "/queues", 4096).ensure_local("q");
        made.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    }
}

#[test]
fn an_interrupted_creation_of_several_queues_keeps_the_messages_and_the_gaps_of_each() {
    let names = ["new", "kept", "deleted", "NEW"];
    for operations in 0.. {
        let fs = SimFs::new(operations);
        let queues = manager(fs.clone(), "/queues", 100);
        for name in ["kept", "deleted"] {
            queues.ensure_local(name).unwrap();
            put(&mut *queues.producer(name, "s").unwrap(), "a");
        }
        queues.delete("deleted", true).unwrap();
        fs.fail_after(operations, Failure::Stop);
        let done = queues.create_missing(names).is_ok();
        fs.power_loss();
        if !done {
            queues.create_missing(names).unwrap_or_else(|error| panic!("{operations}: {error}"));
        }
        assert_eq!(take(&queues, "new").unwrap(), "");
        assert_eq!(take(&queues, "kept").unwrap(), "a");
        refused(take(&queues, "deleted"), ErrorKind::Gap, "deleted while it held 1 message");
        if done {
            break;
        }
    }
}
