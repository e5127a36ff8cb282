//! Any bytes as a message, and any run of messages: no panic, a header has one spelling, and each
//! record that is joined is as long as it says.
#![no_main]

use tjnl_codec::message::{CheckpointRecord, Content, Header, Joiner};
use tjnl_model::Checkpoint;
use tjnl_model::time::Timestamp;

libfuzzer_sys::fuzz_target!(|bodies: Vec<(u8, &[u8])>| {
    let checkpoint = Checkpoint::new("DAYEND", Some("2026-01-31")).unwrap();
    let valid = CheckpointRecord::new("TRM001", Timestamp::default(), checkpoint);
    let valid = valid.to_message().unwrap();
    for (_, body) in &bodies {
        parse(body);
        parse(&tjnl_fuzz::edited(&valid, body));
    }

    let mut joiner = Joiner::default();
    for (kind, body) in bodies {
        let mut header = Header::new(match kind & 7 {
            0 => Content::FirstPiece,
            1 => Content::MiddlePiece,
            2 => Content::LastPiece,
            3 => Content::Checkpoint,
            count => Content::Records(u16::from(count) - 3),
        });
        header.checkpoint_item = kind & 8 != 0;
        let message = [&header.to_bytes(body.len()), body].concat();
        assert_eq!(Header::parse(&message).unwrap(), (header, body));
        let joined = joiner.push(&header, body, |record| {
            assert_eq!(record[..4], (record.len() as u32).to_le_bytes());
            Ok::<(), tjnl_codec::Error>(())
        });
        if joined.is_err() {
            return;
        }
    }
});

fn parse(message: &[u8]) {
    let Ok((header, body)) = Header::parse(message) else { return };
    assert_eq!([&header.to_bytes(body.len()), body].concat(), message);
    if let Ok(record) = CheckpointRecord::parse(body) {
        let again = record.to_message().unwrap();
        assert_eq!(CheckpointRecord::parse(Header::parse(&again).unwrap().1).unwrap(), record);
    }
}
