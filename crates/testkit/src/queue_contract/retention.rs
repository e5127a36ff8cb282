//! What a queue keeps of its deliveries: messages and receipts.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, UNIX_EPOCH};

use tjnl_queue::store::Want;
use tjnl_queue::{ErrorKind, Manager, Result, Retention};

use super::{Fresh, cases, create_shared, create_transmit, local, put, refused, take};

cases![
    a_message_stays_for_its_time_from_its_delivery,
    the_newest_stay_within_the_size_and_count_towards_no_maximum,
    a_queue_has_its_own_retention_or_its_managers,
    a_receipt_replaces_those_from_its_number_on,
    all_that_is_retained_goes_with_its_queue,
];

/// The messages that a queue says it retains, read again, as a script for [`put`].
pub fn retained(queues: &Manager, queue: &str) -> Result<String> {
    let (status, mut words) = (queues.status(queue)?, Vec::new());
    let numbers = status.retained_from..status.cursor;
    queues.reader(queue)?.1.read(numbers.clone(), Want::Payloads, &mut |entry, payload| {
        assert_eq!(entry.number, numbers.start + words.len() as u64);
        words.push(String::from_utf8_lossy(payload).into_owned());
        ControlFlow::Continue(())
    })?;
    assert_eq!(words.len(), numbers.count());
    Ok(words.join(" "))
}

/// These receipts of the queue `Q`, each as its number, a colon and its text.
pub fn receipts(queues: &Manager, numbers: Range<u64>) -> Result<String> {
    let mut found = Vec::new();
    queues.receipts("q", numbers, &mut |number, bytes| {
        found.push(format!("{number}:{}", String::from_utf8_lossy(bytes).trim_end()));
        ControlFlow::Continue(())
    })?;
    Ok(found.join(" "))
}

fn sweep(queues: &Manager) {
    while queues.sweep().unwrap() {}
}

fn a_message_stays_for_its_time_from_its_delivery(fresh: Fresh<'_>) {
    let hour = Arc::new(AtomicU64::new(500_000));
    let clock = hour.clone();
    let now = move || UNIX_EPOCH + Duration::from_secs(clock.load(SeqCst) * 3600);
    let queues = fresh().retention(Retention::default()).clock(now);
    queues.ensure_local("q").unwrap();
    create_shared(&queues, "r");
    for queue in ["q", "r"] {
        let after_hours = |hours| {
            hour.fetch_add(hours, SeqCst);
            sweep(&queues);
            retained(&queues, queue).unwrap()
        };
        put(&mut *queues.producer(queue, "s").unwrap(), "a+ b c d");
        assert_eq!(after_hours(1000), "");
        queues.consumer(queue).unwrap().acknowledge(3, b"").unwrap();
        assert_eq!(after_hours(100), "a+ b");
        queues.consumer(queue).unwrap().acknowledge(4, b"").unwrap();
        assert_eq!(after_hours(67), "a+ b c");
        // Storing a state delivers nothing.
        queues.consumer(queue).unwrap().acknowledge(4, b"state").unwrap();
        assert_eq!(after_hours(1), "c");
        assert_eq!(after_hours(99), "c");
        assert_eq!(after_hours(1), "");
        assert_eq!(queues.status(queue).unwrap().retained_bytes, 0);
        assert_eq!(take(&queues, queue).unwrap(), "d");
    }
}

fn the_newest_stay_within_the_size_and_count_towards_no_maximum(fresh: Fresh<'_>) {
    let queues = local(fresh).retention(Retention { bytes: 10_000, ..Retention::default() });
    queues.alter("q", |attributes| attributes.max_bytes = Some(3500)).unwrap();
    let mut producer = queues.producer("q", "s").unwrap();
    for round in 0..10 {
        let words = (1..=3).map(|n| format!("{:01000}", 3 * round + n));
        for word in words {
            producer.put(tjnl_queue::Message::new(word.as_bytes())).unwrap();
        }
        producer.commit(b"").unwrap();
        take(&queues, "q").unwrap();
        sweep(&queues);
        let (status, again) = (queues.status("q").unwrap(), retained(&queues, "q").unwrap());
        let numbers: Vec<u64> = again.split(' ').map(|word| word.parse().unwrap()).collect();
        assert_eq!(numbers, Vec::from_iter(status.retained_from..3 * round + 4));
        // A store may count its own bytes too.
        assert!(numbers.len() as u64 >= (3 * round + 3).min(8), "{numbers:?}");
        assert!((1000 * numbers.len() as u64..=10_000).contains(&status.retained_bytes));
        assert_eq!((status.messages, status.bytes), (0, 0));
    }
}

fn a_queue_has_its_own_retention_or_its_managers(fresh: Fresh<'_>) {
    let queues = local(fresh).retention(Retention::NONE);
    let mut producer = queues.producer("q", "s").unwrap();
    let mut deliver = |script| {
        put(&mut *producer, script);
        take(&queues, "q").unwrap();
        retained(&queues, "q").unwrap()
    };
    assert_eq!(deliver("a"), "");
    let own = Retention { time: Duration::from_millis(3_600_500), bytes: 1 << 40 };
    let set = |a: &mut tjnl_queue::Attributes| {
        a.retain = Some(own.time);
        a.retain_bytes = Some(own.bytes);
    };
    queues.alter("q", set).unwrap();
    assert_eq!(queues.status("q").unwrap().retention, own);
    assert_eq!(deliver("b"), "b");
    queues.alter("q", |attributes| attributes.retain = None).unwrap();
    assert_eq!(retained(&queues, "q").unwrap(), "");

    create_transmit(&queues);
    refused(queues.alter("out", set), ErrorKind::Invalid, "retains");
    assert!(queues.retention(own).status("out").unwrap().retention.is_none());
}

fn a_receipt_replaces_those_from_its_number_on(fresh: Fresh<'_>) {
    let (queues, mut expected) = (local(fresh), Vec::new());
    assert_eq!(queues.consumer("q").unwrap().receipt(1).unwrap(), None);
    for (turn, number) in [5, 6, 6, 7, 8, 9, 7, 8, 8, 9, 10, 9, 6, 7, 12].into_iter().enumerate() {
        // Some are long, so that they lie in several files or pages.
        let text = turn.to_string() + &" ".repeat(if turn % 3 == 0 { 1 << 20 } else { 0 });
        let mut consumer = queues.consumer("q").unwrap();
        consumer.keep_receipt(number, text.as_bytes()).unwrap();
        assert!(consumer.receipt(number).unwrap() == Some(text.into_bytes()));
        assert_eq!(consumer.receipt(number + 1).unwrap(), None);
        expected.retain(|&(kept, _)| kept < number);
        expected.push((number, turn));
        for numbers in [0..u64::MAX, 6..7, 7..9] {
            let within = expected.iter().filter(|(number, _)| numbers.contains(number));
            let texts: Vec<_> = within.map(|(number, turn)| format!("{number}:{turn}")).collect();
            assert_eq!(receipts(&queues, numbers).unwrap(), texts.join(" "), "turn {turn}");
        }
    }
    let mut visits = 0;
    let mut first_only = |_, _: &[u8]| {
        visits += 1;
        ControlFlow::Break(())
    };
    queues.receipts("q", 0..99, &mut first_only).unwrap();
    assert_eq!(visits, 1);
}

fn all_that_is_retained_goes_with_its_queue(fresh: Fresh<'_>) {
    let queues = local(fresh).retention(Retention::default());
    put(&mut *queues.producer("q", "s").unwrap(), "a");
    queues.consumer("q").unwrap().keep_receipt(1, b"of a").unwrap();
    take(&queues, "q").unwrap();
    sweep(&queues.clone().retention(Retention::NONE));
    assert_eq!(receipts(&queues, 0..9).unwrap(), "1:of a", "it outlives its messages");
    queues.delete("q", false).unwrap();
    queues.ensure_local("q").unwrap();
    assert_eq!([receipts(&queues, 0..9).unwrap(), retained(&queues, "q").unwrap()], ["", ""]);
}

/// Checks the bound on the bytes of receipts, on a new store. It writes 100 MiB.
pub fn check_receipt_bound(queues: Manager) {
    let queues = queues.retention(Retention { bytes: 16 << 20, ..Retention::default() });
    queues.ensure_local("q").unwrap();
    put(&mut *queues.producer("q", "s").unwrap(), &"m ".repeat(50));
    let mut consumer = queues.consumer("q").unwrap();
    let mut oldest_after = |numbers: Range<u64>| {
        for number in numbers {
            consumer.keep_receipt(number, &vec![b' '; 2 << 20]).unwrap();
            consumer.acknowledge(number + 1, b"").unwrap();
        }
        sweep(&queues);
        let mut oldest = 0;
        let mut first = |number, _: &[u8]| {
            oldest = number;
            ControlFlow::Break(())
        };
        queues.receipts("q", 0..99, &mut first).unwrap();
        oldest
    };
    assert_eq!(oldest_after(1..39), 1, "76 MiB stay while their messages do");
    let oldest = oldest_after(39..51);
    assert!((11..=19).contains(&oldest), "from 64 to 80 MiB stay, but the oldest is {oldest}");
}
