//! Any bytes as a message, and any run of messages: no panic, a header has one spelling, and each
//! record that is joined is as long as it says.
#![cfg_attr(fuzzing, no_main)]

use tjnl_codec::fixed::{ByteOrder, Framing};
use tjnl_codec::message::{CheckpointRecord, Content, Header, Joiner};
use tjnl_codec::{LayoutId, parse_table_changes, write_table_changes};
use tjnl_model::time::Timestamp;
use tjnl_model::{Checkpoint, TableChange};

tjnl_fuzz::target!(run);

fn run(data: &[u8]) {
    let (mut input, mut bodies) = (tjnl_fuzz::Input(data), Vec::new());
    while !input.is_empty() {
        bodies.push((input.byte(), input.chunk()));
    }
    let checkpoint = Checkpoint::new("DAYEND", Some("2026-01-31")).unwrap();
    let valid = CheckpointRecord::new("TRM001", Timestamp::default(), checkpoint);
    let valid = valid.to_message().unwrap();
    let mut valid_list = Vec::new();
    write_table_changes(&mut valid_list, &[TableChange::new(Some("s"), "t", "it was rewritten")]);
    for (_, body) in &bodies {
        parse(body);
        parse(&tjnl_fuzz::edited(&valid, body));
        parse_list(body);
        parse_list(&tjnl_fuzz::edited(&valid_list, body));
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
        let byte_order = if kind & 16 == 0 { ByteOrder::Little } else { ByteOrder::Big };
        let framing = Framing { tags: kind & 32 == 0, byte_order };
        header.fixed = (kind & 48 != 0).then_some((LayoutId([1; 8]), framing));
        let message = [&header.to_bytes(body.len()), body].concat();
        assert_eq!(Header::parse(&message).unwrap(), (header, body));
        let joined = joiner.push(&header, body, |record| {
            assert_eq!(record[..4], byte_order.arrange((record.len() as u32).to_le_bytes()));
            Ok::<(), tjnl_codec::Error>(())
        });
        if joined.is_err() {
            return;
        }
    }
}

fn parse(message: &[u8]) {
    let Ok((header, body)) = Header::parse(message) else { return };
    assert_eq!([&header.to_bytes(body.len()), body].concat(), message);
    if let Ok(record) = CheckpointRecord::parse(body) {
        let again = record.to_message().unwrap();
        assert_eq!(CheckpointRecord::parse(Header::parse(&again).unwrap().1).unwrap(), record);
    }
}

fn parse_list(list: &[u8]) {
    let Ok(changes) = parse_table_changes(list) else { return };
    let mut again = Vec::new();
    write_table_changes(&mut again, &changes);
    assert_eq!(parse_table_changes(&again).unwrap(), changes);
}
