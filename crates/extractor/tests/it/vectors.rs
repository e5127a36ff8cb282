//! The worked cases of `cuts.json`, through the pure rule and through a real extractor.

use serde::Deserialize;
use tjnl_extractor::Target;
use tjnl_extractor::cut::{Boundary, Limits, Message, Stop, cut_after};

use crate::rig::Rig;

#[derive(Deserialize)]
struct Vectors {
    point_b: u64,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    queue: Vec<Run>,
    extractions: Vec<Extraction>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Run {
    Checkpoint {
        checkpoint: String,
    },
    Transactions {
        transactions: usize,
        records: usize,
        messages_per_record: usize,
        message_bytes: u32,
        #[serde(default)]
        open: bool,
    },
}

#[derive(Debug, Deserialize, PartialEq)]
struct Extraction {
    messages: u64,
    stop: Stop,
    checkpoint: Option<String>,
}

fn vectors() -> (Limits, Vec<Case>) {
    let Vectors { point_b, cases } = serde_json::from_str(include_str!("../cuts.json")).unwrap();
    assert_eq!(cases.len(), 26);
    (Limits::default().max_bytes(point_b).unwrap(), cases)
}

fn messages(run: &Run) -> Vec<Message> {
    let &Run::Transactions { transactions, records, messages_per_record, message_bytes, open } =
        run
    else {
        return vec![Message::Checkpoint];
    };
    let length = records * messages_per_record;
    let ends = |n: usize| match n {
        _ if n.is_multiple_of(length) && !open => Boundary::Transaction,
        _ if n.is_multiple_of(messages_per_record) => Boundary::Record,
        _ => Boundary::Piece,
    };
    let message = |n| Message::Data { bytes: message_bytes, ends: ends(n) };
    (1..=transactions * length).map(message).collect()
}

#[test]
fn the_rule_gives_every_worked_case() {
    let (limits, cases) = vectors();
    for case in cases {
        let mut queue: Vec<_> = case.queue.iter().flat_map(messages).collect();
        let mut last = Stop::Drained;
        for expected in &case.extractions {
            let found = cut_after(last, limits, queue.iter().copied());
            last = found.stop;
            assert_eq!(
                (found.messages, found.stop),
                (expected.messages, expected.stop),
                "{}",
                case.name
            );
            queue.drain(..found.consumed() as usize);
        }
    }
}

#[test]
fn an_extractor_gives_every_worked_case_and_its_files_join_up() {
    let (limits, cases) = vectors();
    for case in cases {
        let mut rig = Rig::in_memory();
        for run in &case.queue {
            match *run {
                Run::Checkpoint { ref checkpoint } => rig.checkpoint(checkpoint, None),
                Run::Transactions {
                    transactions,
                    records,
                    messages_per_record,
                    message_bytes,
                    open,
                } => {
                    // No real message is as short as the cases' shortest, whose size decides nothing.
                    let bytes = (message_bytes as usize).max(128);
                    for _ in 0..transactions {
                        rig.send(records, messages_per_record, bytes, !open);
                    }
                }
            }
        }
        rig.commit();
        let (mut extractor, mut joined) = (rig.extractor().unwrap().limits(limits), Vec::new());
        let mut cut_before = false;
        for expected in &case.extractions {
            let found = match extractor.extract(&Target::Dir("/out".into())).unwrap() {
                Some(batch) => {
                    assert_eq!(batch.continues, batch.stop == Stop::Oversized);
                    assert_eq!(
                        batch.continued,
                        std::mem::replace(&mut cut_before, batch.continues)
                    );
                    joined.extend(rig.take(&batch.path));
                    Extraction {
                        messages: batch.messages,
                        stop: batch.stop,
                        checkpoint: batch.checkpoint,
                    }
                }
                None => Extraction {
                    messages: 0,
                    stop: extractor.plan().unwrap().stop,
                    checkpoint: None,
                },
            };
            assert_eq!(&found, expected, "{}", case.name);
        }
        assert!(rig.sent.starts_with(&joined), "{}", case.name);
        let left = rig.queues.status("Q").unwrap().messages;
        assert_eq!(joined.len() == rig.sent.len(), left == 0, "{}", case.name);
    }
}
