//! Lists of table changes, and the messages that carry them.

use tjnl_codec::message::{CheckpointRecord, Content, Header, Joiner, Tag};
use tjnl_codec::{Error, LayoutId, parse_table_changes, write_table_changes};
use tjnl_model::{Checkpoint, TableChange};

const STORED: &[u8] = b"\x01\x02\0\0\0\
    \x0b\x01\0\0\0s\x01\0\0\0t\x02\0\0\0ab\
    \x04\0\0\0\0\x01\0\0\0u\0\0\0\0";

#[test]
fn a_list_has_these_bytes() {
    let mut changes = [TableChange::new(Some("s"), "t", "ab"), TableChange::new(None, "u", "")];
    changes[0].resent = true;
    (changes[1].changes_missed, changes[1].by_policy) = (true, false);
    let mut written = Vec::new();
    write_table_changes(&mut written, &changes);
    assert_eq!(written, STORED);
    assert_eq!(parse_table_changes(STORED).unwrap(), changes);
}

#[test]
fn a_list_that_is_cut_short_newer_or_miscounted_is_refused() {
    assert!((0..STORED.len()).all(|length| parse_table_changes(&STORED[..length]).is_err()));
    let newer = [&[2], &STORED[1..]].concat();
    assert!(matches!(parse_table_changes(&newer), Err(Error::Newer { version: 2, .. })));
    assert!(parse_table_changes(b"\x01\xff\xff\xff\xff").is_err());
}

#[test]
fn a_piece_of_a_list_has_version_2_holds_no_record_and_ends_none() {
    for (ends_transaction, tag) in [(false, Tag::InsideRecord), (true, Tag::EndsRecord)] {
        let mut header = Header::new(Content::TABLE_CHANGES);
        header.ends_transaction = ends_transaction;
        let message = [&header.to_bytes(STORED.len()), STORED].concat();
        assert_eq!((message[16], header.tag()), (2, tag));
        assert_eq!(Header::parse(&message).unwrap(), (header, STORED));
        Joiner::default().push::<Error>(&header, STORED, |_| panic!("a record")).unwrap();
    }
}

#[test]
fn only_a_checkpoint_with_stale_tables_has_version_2() {
    let checkpoint = Checkpoint::new("END", None).unwrap();
    let record = CheckpointRecord::new("SYS", Default::default(), checkpoint);
    for (stale_tables, version) in [(None, 1), (Some(LayoutId::of(STORED)), 2)] {
        let message = record.to_message_with(stale_tables).unwrap();
        let (header, body) = Header::parse(&message).unwrap();
        assert_eq!((message[16], header.stale_tables, header.fixed), (version, stale_tables, None));
        assert_eq!(CheckpointRecord::parse(body).unwrap(), record);
    }
}
