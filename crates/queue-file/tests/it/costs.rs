//! How much the store reads and writes, as the kernel counts it.

use std::ops::ControlFlow;

use tjnl_fs::RealFs;
use tjnl_queue::{ErrorKind, Manager, Message};
use tjnl_testkit::queue_contract::refused;

use crate::files::segments;
use crate::long_states::state;
use crate::manager;

const LONG_MESSAGE_BYTES: usize = 32 << 10;

/// The bytes that this thread reads and writes during `work`.
fn traffic(work: impl FnOnce()) -> [u64; 2] {
    let counts = || {
        let text = std::fs::read_to_string("/proc/thread-self/io").unwrap();
        let count = |name| text.lines().find_map(|line| line.strip_prefix(name)?.parse().ok());
        ["rchar: ", "wchar: "].map(|name| -> u64 { count(name).unwrap() })
    };
    let before = counts();
    work();
    let after = counts();
    [after[0] - before[0], after[1] - before[1]]
}

fn queue() -> (tempfile::TempDir, Manager) {
    let dir = tempfile::tempdir().unwrap();
    let queues = manager(RealFs, dir.path(), 32 << 20);
    queues.ensure_local("q").unwrap();
    (dir, queues)
}

#[test]
fn one_more_attachment_costs_the_same_however_many_there_are() {
    let (_dir, queues) = queue();
    let (mut producer, mut consumer) =
        (queues.producer("q", "s").unwrap(), queues.consumer("q").unwrap());
    let mut attach = |numbers: std::ops::Range<u32>| {
        traffic(|| {
            let names: Vec<_> = numbers.map(|number| format!("layout-{number}")).collect();
            names.iter().for_each(|name| producer.attach(name, name.as_bytes()).unwrap());
            producer.commit(b"").unwrap();
            for name in names {
                assert_eq!(consumer.attachment(&name).unwrap(), Some(name.into_bytes()));
            }
        })
    };
    attach(0..10);
    let early = attach(10..11);
    let [_, written] = attach(11..2000);
    let late = attach(2000..2001);
    assert!(written < 40 * 2000, "{written}");
    assert!(late[0] < early[0] + 200 && late[1] < early[1] + 200, "{early:?} {late:?}");
}

#[test]
fn attachments_that_were_restored_from_a_copy_are_read_anew() {
    let (dir, queues) = queue();
    let attach = |queues: &Manager, names: &str| {
        let mut producer = queues.producer("q", "s").unwrap();
        names.split(' ').for_each(|name| producer.attach(name, b"").unwrap());
        producer.commit(b"").unwrap();
        Vec::from_iter(queues.attachments("q").unwrap().into_iter().map(|it| it.0)).join(" ")
    };
    attach(&queues, "a");
    let files = crate::files::files(&dir.path().join("Q/attachments"));
    let copy: Vec<_> = files.iter().map(|(path, _)| (path, std::fs::read(path).unwrap())).collect();
    for others in ["a", "x", "x y"] {
        assert!(attach(&queues, "b").ends_with('b'));
        copy.iter().for_each(|(path, bytes)| std::fs::write(path, bytes).unwrap());
        let restored = attach(&manager(RealFs, dir.path(), 32 << 20), others);
        assert_eq!(attach(&queues, "a b"), restored + " b");
        copy.iter().for_each(|(path, bytes)| std::fs::write(path, bytes).unwrap());
    }
}

#[test]
fn a_long_state_costs_what_changes_in_it() {
    let (dir, queues) = queue();
    let mut consumer = queues.consumer("q").unwrap();
    let [short, long] = [200, 2000].map(|entries| {
        let turns = (0..200).map(|turn| state(turn, entries));
        traffic(|| turns.for_each(|state| consumer.acknowledge(1, &state).unwrap()))[1]
    });
    assert!(long < 2 * short && long < 200 * 1000, "{short} {long}");
    assert!(segments(&dir.path().join("Q/consumer")).len() <= 3);
}

fn filled_with_long_messages(count: usize) -> (tempfile::TempDir, Manager) {
    let (dir, queues) = queue();
    let mut producer = queues.producer("q", "s").unwrap();
    (0..count).for_each(|_| producer.put(Message::new(&[7; LONG_MESSAGE_BYTES])).unwrap());
    producer.commit(b"").unwrap();
    (dir, queues)
}

#[test]
fn a_scan_reads_little_of_long_messages() {
    let (_dir, queues) = filled_with_long_messages(50);
    let (mut consumer, mut found) = (queues.consumer("q").unwrap(), Vec::new());
    let mut note = |header: tjnl_queue::Header| {
        found.push((header.number, header.payload_bytes as usize));
        ControlFlow::Continue(())
    };
    let [read, _] = traffic(|| consumer.scan(1, &mut note).unwrap());
    assert!(found.into_iter().eq((1..=50).map(|number| (number, LONG_MESSAGE_BYTES))));
    assert!(read < 50 * LONG_MESSAGE_BYTES as u64 / 5, "{read}");
}

#[test]
fn damage_that_a_scan_passes_over_shows_in_the_read_and_at_the_same_place() {
    let (dir, queues) = filled_with_long_messages(3);
    let path = segments(&dir.path().join("Q/messages")).remove(0);
    let sound = std::fs::read(&path).unwrap();
    // A frame's header and a message's prefix come before each payload.
    let first = sound.windows(64).position(|it| it == [7; 64]).unwrap() - 34;
    for message in 0..3 {
        let start = first + message * (34 + LONG_MESSAGE_BYTES);
        for (at, bit) in (start..start + 36).flat_map(|at| [(at, 1), (at, 2), (at, 128)]) {
            let mut bytes = sound.clone();
            bytes[at] ^= bit;
            std::fs::write(&path, bytes).unwrap();
            let checked = queues.gap("q").unwrap_err().to_string();
            let mut consumer = queues.consumer("q").unwrap();
            let scanned = consumer.scan(1, &mut |_| ControlFlow::Continue(()));
            assert!(scanned.is_err() || message < 2);
            let read =
                scanned.and_then(|()| consumer.read(1..4, &mut |_, _| ControlFlow::Continue(())));
            refused(read, ErrorKind::Gap, &checked);
        }
    }
}

#[test]
fn queues_that_are_made_together_cost_the_same_each_however_many_they_are() {
    let [few, many] = [4, 40].map(|count| {
        let (_dir, queues) = queue();
        let names: Vec<_> = (0..count).map(|number| format!("Q{number:02}")).collect();
        let create = || queues.create_missing(names.iter().map(String::as_str)).unwrap();
        let [_, written] = traffic(create);
        assert_eq!(queues.list().unwrap()[1..], names);
        assert_eq!(traffic(create)[1], 0);
        written
    });
    assert!(many < 11 * few, "{few} {many}");
}
