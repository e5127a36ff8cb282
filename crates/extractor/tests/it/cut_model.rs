//! The cut rule against a model that follows the wording of the rules, with whole transactions and
//! records in hand, where the rule itself sees one message at a time.

use std::collections::VecDeque;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use tjnl_extractor::cut::{Boundary, Limits, Message, Stop, cut_after};

const MIB: u64 = 1 << 20;
const A: u64 = 12 * MIB;
const B: u64 = 16 * MIB;

/// A record is the sizes of its messages.
type Record = Vec<u32>;

#[derive(Clone, Debug)]
enum Item {
    Checkpoint,
    Whole(Vec<Record>),
    /// Only ever last: whole records, then the start of another.
    Unfinished(Vec<Record>, Record),
}

/// Messages and bytes.
#[derive(Clone, Copy, Default)]
struct Measure(u64, u64);

impl Measure {
    fn plus(self, records: &[Record]) -> Self {
        records.iter().flatten().fold(self, |sum, &bytes| Self(sum.0 + 1, sum.1 + u64::from(bytes)))
    }

    fn reaches_soft(self) -> bool {
        self.0 >= 8000 || self.1 >= A
    }

    fn fits(self) -> bool {
        self.0 <= 8192 && self.1 <= B
    }
}

/// Removes one extraction from the queue, and says how many messages that was, and why.
fn model(queue: &mut VecDeque<Item>, whole: bool) -> (u64, Stop) {
    let mut taken = Measure::default();
    let stop = loop {
        let first = taken.0 == 0;
        let (records, finished, with_it) = match queue.front_mut() {
            None => break Stop::Drained,
            Some(Item::Checkpoint) => break Stop::Checkpoint,
            Some(Item::Whole(records)) => {
                let with_it = taken.plus(records);
                (records, true, with_it)
            }
            Some(Item::Unfinished(records, piece)) => {
                let with_it = taken.plus(records).plus(std::slice::from_ref(piece));
                (records, false, with_it)
            }
        };
        if finished && (with_it.fits() || first && (whole || records.len() == 1)) {
            queue.pop_front();
            taken = with_it;
            match taken.reaches_soft() {
                true => break Stop::Limit,
                false => continue,
            }
        }
        let known_not_to_fit = finished || with_it.0 >= 8192 || with_it.1 >= B;
        if known_not_to_fit && !first {
            break Stop::Limit;
        }
        if !known_not_to_fit || whole || records.is_empty() {
            break Stop::Incomplete;
        }
        let sums = records.iter().scan(taken, |sum, record| {
            *sum = sum.plus(std::slice::from_ref(record));
            Some(*sum)
        });
        let fitting = sums.take_while(|sum| sum.fits()).count().max(1);
        return (taken.plus(&records.drain(..fitting).collect::<Vec<_>>()).0, Stop::Oversized);
    };
    if matches!(queue.front(), Some(Item::Checkpoint)) {
        queue.pop_front();
        return (taken.0, Stop::Checkpoint);
    }
    (taken.0, stop)
}

fn flatten(queue: &VecDeque<Item>) -> Vec<Message> {
    let mut messages = Vec::new();
    let add = |messages: &mut Vec<Message>, record: &Record, last: Boundary| {
        for (index, &bytes) in record.iter().enumerate() {
            let ends = if index + 1 == record.len() { last } else { Boundary::Piece };
            messages.push(Message::Data { bytes, ends });
        }
    };
    for item in queue {
        match item {
            Item::Checkpoint => messages.push(Message::Checkpoint),
            Item::Whole(records) => {
                let (last, others) = records.split_last().unwrap();
                others.iter().for_each(|record| add(&mut messages, record, Boundary::Record));
                add(&mut messages, last, Boundary::Transaction);
            }
            Item::Unfinished(records, piece) => {
                records.iter().for_each(|record| add(&mut messages, record, Boundary::Record));
                add(&mut messages, piece, Boundary::Piece);
            }
        }
    }
    messages
}

/// Transactions that land on, just under and just over each limit, alone or after one another.
fn records() -> impl Strategy<Value = Vec<Record>> {
    let count =
        (select(vec![3, 192, 4000, 4096, 8000, 8192]), -2..=2i64, select(vec![1, 1, 2, 3, 9000]));
    let by_count = count.prop_map(|(count, off, per_record)| {
        vec![40; (count + off) as usize].chunks(per_record).map(<[u32]>::to_vec).collect()
    });
    let size = (select(vec![2, 4, 6, 8, 12, 16]), select(vec![-80, -40, -1, 0, 1, 40]), 1..20usize);
    let by_size = size.prop_map(|(mib, off, per_record)| {
        let mut sizes = vec![MIB as u32; mib];
        sizes[mib - 1] = sizes[mib - 1].wrapping_add_signed(off);
        sizes.chunks(per_record).map(<[u32]>::to_vec).collect()
    });
    prop_oneof![by_count, by_size, Just(vec![vec![40]])]
}

fn queues() -> impl Strategy<Value = VecDeque<Item>> {
    let item = prop_oneof![5 => records().prop_map(Item::Whole), 1 => Just(Item::Checkpoint)];
    let tail = proptest::option::of((records(), any::<bool>()));
    (vec(item, 0..6), tail).prop_map(|(items, tail)| {
        let tail = tail.map(|(mut records, in_record)| {
            let piece = if in_record { records.pop().unwrap() } else { Vec::new() };
            Item::Unfinished(records, piece)
        });
        items.into_iter().chain(tail).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(8192),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn successive_cuts_match_the_model_and_join_up_to_the_input(mut queue in queues(), whole: bool) {
        let limits = Limits::default().max_bytes(B).unwrap().whole(whole);
        let messages = flatten(&queue);
        let (mut rest, mut last) = (&messages[..], Stop::Drained);
        loop {
            let found = cut_after(last, limits, rest.iter().copied());
            last = found.stop;
            prop_assert_eq!((found.messages, found.stop), model(&mut queue, whole));
            let taken;
            (taken, rest) = rest.split_at(found.consumed() as usize);
            let bytes = taken.iter().map(|message| match message {
                Message::Data { bytes, .. } => u64::from(*bytes),
                Message::Checkpoint => 0,
            });
            prop_assert_eq!(found.bytes, bytes.sum::<u64>());
            if taken.is_empty() {
                break;
            }
        }
        prop_assert!(queue.iter().all(|item| matches!(item, Item::Unfinished(..))));
        prop_assert_eq!(rest, flatten(&queue));
    }
}
