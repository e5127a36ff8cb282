//! What every queue store must do, and the helpers that tests of queues share.

mod admin;
mod ends;
mod model;
mod retention;
mod shared;
mod transfer;

use std::ops::ControlFlow;

use tjnl_queue::transfer::{Dialer, Step, Transmitter};
use tjnl_queue::{
    Address, Attributes, Consumer, Destination, ErrorKind, Kind, Manager, Message, Name, Producer,
    Result,
};

pub use model::check_model;
pub use retention::{check_receipt_bound, receipts, retained};

/// Makes a manager on a new, empty store.
pub type Fresh<'a> = &'a dyn Fn() -> Manager;

type Case = (&'static str, fn(Fresh<'_>));

macro_rules! cases {
    ($($case:ident),* $(,)?) => {
        pub(super) const CASES: &[super::Case] = &[$((stringify!($case), $case)),*];
    };
}
use cases;

/// Runs every case of the contract. The output of a failure ends with the case's name.
pub fn check_contract(fresh: Fresh<'_>) {
    let cases = [ends::CASES, admin::CASES, retention::CASES, shared::CASES, transfer::CASES];
    for (name, case) in cases.concat() {
        println!("contract: {name}");
        case(fresh);
    }
}

/// Puts words as messages, and commits with the script as the position. A word that ends in `+`
/// does not end its unit.
pub fn put(producer: &mut dyn Producer, script: &str) {
    for word in script.split_whitespace() {
        producer.put(Message::new(word.as_bytes()).last(!word.ends_with('+'))).unwrap();
    }
    producer.commit(script.as_bytes()).unwrap();
}

/// The payloads that a scan from the cursor shows.
pub fn payloads(consumer: &mut dyn Consumer) -> Result<Vec<Vec<u8>>> {
    let (from, mut headers, mut payloads) = (consumer.cursor(), Vec::new(), Vec::new());
    consumer.scan(from, &mut |header| {
        headers.push(header);
        ControlFlow::Continue(())
    })?;
    consumer.read(from..from + headers.len() as u64, &mut |header, payload| {
        assert_eq!(header, headers[payloads.len()]);
        assert_eq!(header.number, from + payloads.len() as u64);
        assert_eq!(header.payload_bytes as usize, payload.len());
        payloads.push(payload.to_vec());
        ControlFlow::Continue(())
    })?;
    assert_eq!(payloads.len(), headers.len());
    Ok(payloads)
}

/// Consumes all that a scan shows, and gives it as a script for [`put`].
pub fn take(manager: &Manager, queue: &str) -> Result<String> {
    let mut consumer = manager.consumer(queue)?;
    let payloads = payloads(&mut *consumer)?;
    consumer.acknowledge(consumer.cursor() + payloads.len() as u64, b"")?;
    Ok(String::from_utf8(payloads.join(&b' ')).unwrap())
}

/// Asserts a failure of this kind whose text holds `words`.
#[track_caller]
pub fn refused<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let Err(error) = result else { panic!("expected {kind:?} with {words:?}, and it worked") };
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

/// Creates a shared-receive queue that takes messages of up to 4 MiB.
pub fn create_shared(manager: &Manager, name: &str) {
    let kind = Kind::SharedReceive { message_bytes: 4 << 20 };
    manager.create(name, kind, Attributes::default()).unwrap();
}

/// Gives `near` an address `FAR`, and returns the queue `Q` there.
pub fn far_queue(near: &Manager) -> Destination {
    let address = Name::new("far").unwrap();
    near.set_address(&Address::new(address.clone(), "elsewhere")).unwrap();
    Destination { address, queue: Name::new("q").unwrap() }
}

/// Creates a transmit queue `OUT` to [`far_queue`].
pub fn create_transmit(near: &Manager) {
    let kind = Kind::Transmit { persistent: true, to: far_queue(near) };
    near.create("out", kind, Attributes::default()).unwrap();
}

/// Opens a transmitter on `OUT`, and steps it until it makes no progress.
pub fn transmit(near: &Manager) -> Result<Step> {
    let mut transmitter = Transmitter::open(near, "out")?;
    loop {
        match transmitter.step()? {
            Step::Progress => {}
            step => return Ok(step),
        }
    }
}

/// Finds this manager at every address.
pub struct Always(pub Manager);

impl Dialer for Always {
    fn manager(&self, _: &Address) -> Result<Manager> {
        Ok(self.0.clone())
    }
}

/// A manager with the local queue `Q`.
fn local(fresh: Fresh<'_>) -> Manager {
    let manager = fresh();
    manager.ensure_local("q").unwrap();
    manager
}
