use tjnl_codec::message::Content::{self, *};
use tjnl_codec::message::{Header, MAX_BYTES};
use tjnl_distributor::Options;

use crate::rig::{Rig, options};

/// A record of `Rig::insert` with an empty text.
const BARE: usize = 73 + 12 + 8;

/// Each message's content, length, and whether it ends its transaction.
fn shapes(rig: &Rig, queue: &str, options: &Options) -> Vec<(Content, usize, bool)> {
    rig.distribute(queue, options);
    let shape = |message: &Vec<u8>| {
        let header = Header::parse(message).unwrap().0;
        (header.content, message.len(), header.ends_transaction)
    };
    rig.messages(queue).iter().map(shape).collect()
}

#[test]
fn a_message_takes_the_records_that_fit_and_never_another_transactions() {
    let mut rig = Rig::new();
    rig.insert(&[19, 19, 19, 20, 0]);
    rig.insert(&[0]);
    let packed = shapes(&rig, "PACKED", &options(|o| o.max_message_bytes = 256));
    assert_eq!(
        packed,
        [
            (Records(2), 256, false),
            (Records(1), 32 + BARE + 19, false),
            (Records(2), 32 + 2 * BARE + 20, true),
            (Records(1), 32 + BARE, true),
        ]
    );
    let single = shapes(&rig, "SINGLE", &options(|o| o.pack = false));
    assert!(single.len() == 6 && single.iter().all(|shape| shape.0 == Records(1)));
    assert_eq!(rig.records("SINGLE"), rig.records("PACKED"));
}

#[test]
fn a_long_record_is_split_over_messages_that_hold_nothing_else() {
    let mut rig = Rig::new();
    rig.insert(&[0, 224 - BARE, 225 - BARE, 0, 3 * 224 - BARE]);
    assert_eq!(
        shapes(&rig, "SPLIT", &options(|o| o.max_message_bytes = 256)),
        [
            (Records(1), 32 + BARE, false),
            (Records(1), 256, false),
            (FirstPiece, 256, false),
            (LastPiece, 33, false),
            (Records(1), 32 + BARE, false),
            (FirstPiece, 256, false),
            (MiddlePiece, 256, false),
            (LastPiece, 256, true),
        ]
    );
    rig.distribute("WHOLE", &options(|o| o.max_message_bytes = MAX_BYTES));
    assert_eq!(rig.records("SPLIT"), rig.records("WHOLE"));
}

#[test]
fn a_message_size_out_of_range_is_refused() {
    for (bytes, valid) in [(255, false), (256, true), (MAX_BYTES, true), (MAX_BYTES + 1, false)] {
        assert_eq!(options(|o| o.max_message_bytes = bytes).check().is_ok(), valid);
    }
}
