//! Queues that crowd the limits, drained a cut at a time. Each cut must keep the rules.
#![cfg_attr(fuzzing, no_main)]

use tjnl_extractor::cut::{Boundary, Limits, Message, Stop, cut};

const SOFT: (usize, u64) = (8000, 60 << 20);
const HARD: (usize, u64) = (8192, 64 << 20);
const RUNS: [usize; 8] = [1, 1, 2, 30, 191, 3999, 7999, 8190];
const SIZES: [u32; 8] = [32, 33, 7864, 8192, (1 << 20) - 1, 1 << 20, (1 << 20) + 1, 2_088_960];

tjnl_fuzz::target!(run);

fn run(data: &[u8]) {
    let Some((whole, runs)) = data.split_first() else { return };
    let (whole, queue) = (whole & 1 == 1, queue(runs));
    let mut rest = &queue[..];
    for _ in 0..8 {
        let cut = cut(Limits::default().whole(whole), rest.iter().copied());
        check(rest, cut.messages as usize, cut.stop, whole);
        assert_eq!(cut.bytes, size(&rest[..cut.messages as usize]).1);
        if cut.consumed() == 0 {
            break;
        }
        rest = &rest[cut.consumed() as usize..];
    }
}

/// Each byte is a run of like messages, or a checkpoint where one may stand.
fn queue(runs: &[u8]) -> Vec<Message> {
    let mut queue = Vec::new();
    for run in runs.iter().take(12).map(|&run| usize::from(run)) {
        match [Boundary::Piece, Boundary::Record, Boundary::Transaction].get(run >> 6) {
            Some(&ends) => {
                let message = Message::Data { bytes: SIZES[run & 7], ends };
                queue.resize(queue.len() + RUNS[run >> 3 & 7], message);
            }
            None if queue.last().is_none_or(ends_unit) => queue.push(Message::Checkpoint),
            None => {}
        }
    }
    queue
}

fn check(queue: &[Message], count: usize, stop: Stop, whole: bool) {
    let (taken, left) = queue.split_at(count);
    let reaches = |count, limit: (usize, u64)| {
        let size = size(&queue[..count]);
        size.0 >= limit.0 || size.1 >= limit.1
    };
    let fits = |count| count <= HARD.0 && size(&queue[..count]).1 <= HARD.1;
    let next = |from: usize, ends: fn(&Message) -> bool| {
        queue[from..].iter().position(ends).map(|index| from + index + 1)
    };
    let cannot_fit = |from| next(from, ends_unit).map_or(reaches(queue.len(), HARD), |n| !fits(n));

    assert!(!taken.contains(&Message::Checkpoint));
    assert_eq!(stop == Stop::Checkpoint, left.first() == Some(&Message::Checkpoint));
    assert_eq!(stop == Stop::Oversized, !taken.last().is_none_or(ends_unit));
    let alone = next(0, if whole { ends_unit } else { ends_record }) == Some(count);
    assert!(fits(count) || alone);
    let earlier = taken.iter().rev().skip(1).position(ends_unit).map(|back| count - 1 - back);
    assert!(earlier.is_none_or(|earlier| !reaches(earlier, SOFT)));
    match stop {
        Stop::Drained => assert!(left.is_empty() && !reaches(count, SOFT)),
        Stop::Incomplete => {
            assert!(!left.is_empty() && next(count, ends_unit).is_none() && !reaches(count, SOFT));
            let must_wait = count == 0 && (whole || next(0, ends_record).is_none());
            assert!(must_wait || !cannot_fit(count));
        }
        Stop::Limit => assert!(count > 0 && (reaches(count, SOFT) || cannot_fit(count))),
        Stop::Oversized => {
            assert!(!whole && earlier.is_none() && cannot_fit(0) && ends_record(&taken[count - 1]));
            assert!(next(count, ends_record).is_none_or(|longer| !fits(longer)));
        }
        _ => {}
    }
}

fn size(messages: &[Message]) -> (usize, u64) {
    let bytes = |message: &Message| match message {
        Message::Data { bytes, .. } => u64::from(*bytes),
        Message::Checkpoint => 0,
    };
    (messages.len(), messages.iter().map(bytes).sum())
}

fn ends_unit(message: &Message) -> bool {
    !matches!(message, Message::Data { ends: Boundary::Piece | Boundary::Record, .. })
}

fn ends_record(message: &Message) -> bool {
    !matches!(message, Message::Data { ends: Boundary::Piece, .. })
}
