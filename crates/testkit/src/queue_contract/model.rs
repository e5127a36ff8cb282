//! Random operations on a store, beside a model of a queue that is a few vectors.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tjnl_queue::{Consumer, Manager, Message, Producer};

use super::{create_shared, payloads};

#[derive(Clone, Debug)]
enum Operation {
    Put { sender: usize, bytes: usize, last: bool },
    Commit { sender: usize },
    RestartProducer { sender: usize },
    Acknowledge { count: usize },
    RestartConsumer,
    Cap(Option<u64>),
    Sweep,
}

fn operation() -> impl Strategy<Value = Operation> {
    let bytes = prop_oneof![4 => 0..40usize, 1 => 2000..9000usize];
    prop_oneof![
        10 => (0..2usize, bytes, any::<bool>())
            .prop_map(|(sender, bytes, last)| Operation::Put { sender, bytes, last }),
        5 => (0..2usize).prop_map(|sender| Operation::Commit { sender }),
        1 => (0..2usize).prop_map(|sender| Operation::RestartProducer { sender }),
        3 => (0..4usize).prop_map(|count| Operation::Acknowledge { count }),
        1 => Just(Operation::RestartConsumer),
        1 => proptest::option::of(1..8u64).prop_map(Operation::Cap),
        1 => Just(Operation::Sweep),
    ]
}

/// Compares `cases` seeded runs with the model, on local and shared queues that it makes.
pub fn check_model(queues: &Manager, cases: u32) {
    let rng_seed = RngSeed::Fixed(6);
    let config = Config { cases, rng_seed, failure_persistence: None, ..Config::default() };
    let (runs, count) = ((any::<bool>(), prop::collection::vec(operation(), 1..70)), Cell::new(0));
    let result = TestRunner::new(config).run(&runs, |(shared, operations)| {
        let mut run = Run::new(queues, format!("M{}", count.replace(count.get() + 1)), shared);
        for (step, operation) in operations.iter().enumerate() {
            run.apply(step as u8, operation);
            run.compare();
        }
        let name = run.name.clone();
        drop(run);
        queues.delete(&name, true).unwrap();
        Ok(())
    });
    result.unwrap();
}

#[derive(Default)]
struct Sender {
    producer: Option<Box<dyn Producer>>,
    position: Option<Vec<u8>>,
    staged: Vec<Vec<u8>>,
    uncommitted: Vec<(Vec<u8>, bool)>,
    committed_mid_unit: bool,
}

struct Run<'a> {
    queues: &'a Manager,
    name: String,
    shared: bool,
    senders: Vec<Sender>,
    consumer: Option<Box<dyn Consumer>>,
    waiting: Vec<Vec<u8>>,
    cursor: u64,
    state: Vec<u8>,
    cap: Option<u64>,
}

impl<'a> Run<'a> {
    fn new(queues: &'a Manager, name: String, shared: bool) -> Self {
        if shared {
            create_shared(queues, &name)
        } else {
            queues.ensure_local(&name).unwrap()
        }
        let senders = (0..=usize::from(shared)).map(|_| Sender::default()).collect();
        let (waiting, state) = (Vec::new(), Vec::new());
        Self { queues, name, shared, senders, consumer: None, waiting, cursor: 1, state, cap: None }
    }

    fn sender(&mut self, index: usize) -> &mut Sender {
        let index = index % self.senders.len();
        let sender = &mut self.senders[index];
        let open = || self.queues.producer(&self.name, &format!("s{index}")).unwrap();
        assert_eq!(sender.producer.get_or_insert_with(open).position(), sender.position.as_deref());
        sender
    }

    fn apply(&mut self, step: u8, operation: &Operation) {
        match *operation {
            Operation::Put { sender, bytes, last } => self.put(sender, vec![step; bytes], last),
            Operation::Commit { sender } => self.commit(sender, step),
            Operation::RestartProducer { sender } => {
                let sender = self.sender(sender);
                (sender.producer, sender.uncommitted) = (None, Vec::new());
            }
            Operation::Acknowledge { count } => {
                self.cursor += self.waiting.drain(..count.min(self.waiting.len())).count() as u64;
                self.state = vec![step];
                let open = || self.queues.consumer(&self.name).unwrap();
                self.consumer.get_or_insert_with(open).acknowledge(self.cursor, &[step]).unwrap();
            }
            Operation::RestartConsumer => self.consumer = None,
            Operation::Cap(cap) => {
                self.queues.alter(&self.name, |attributes| attributes.max_messages = cap).unwrap();
                self.cap = cap;
            }
            Operation::Sweep => while self.queues.sweep().unwrap() {},
        }
    }

    fn put(&mut self, sender: usize, payload: Vec<u8>, last: bool) {
        let (waiting, cap) = (self.waiting.len(), self.cap);
        let sender = self.sender(sender);
        let producer = sender.producer.as_mut().unwrap();
        if !sender.uncommitted.last().map_or(sender.committed_mid_unit, |message| !message.1) {
            let room = cap.is_none_or(|cap| ((waiting + sender.uncommitted.len()) as u64) < cap);
            let answer = producer.has_room().unwrap();
            // Within a batch, a producer may not yet have seen a new cap or another's messages.
            assert!(answer == room || (answer && !sender.uncommitted.is_empty()));
            if !answer {
                return;
            }
        }
        producer.put(Message::new(&payload).last(last)).unwrap();
        sender.uncommitted.push((payload, last));
    }

    fn commit(&mut self, sender: usize, step: u8) {
        let (shared, mut shown) = (self.shared, Vec::new());
        let sender = self.sender(sender);
        sender.producer.as_mut().unwrap().commit(&[step]).unwrap();
        sender.position = Some(vec![step]);
        for (payload, last) in sender.uncommitted.drain(..) {
            sender.staged.push(payload);
            sender.committed_mid_unit = !last;
            if last || !shared {
                shown.append(&mut sender.staged);
            }
        }
        self.waiting.append(&mut shown);
    }

    fn compare(&mut self) {
        let open = || self.queues.consumer(&self.name).unwrap();
        let consumer = self.consumer.get_or_insert_with(open);
        assert_eq!((consumer.cursor(), consumer.state()), (self.cursor, &self.state[..]));
        assert_eq!(payloads(&mut **consumer).unwrap(), self.waiting);
        let status = self.queues.status(&self.name).unwrap();
        let bytes = self.waiting.iter().map(|payload| payload.len() as u64).sum();
        assert_eq!((status.messages, status.bytes), (self.waiting.len() as u64, bytes));
    }
}
