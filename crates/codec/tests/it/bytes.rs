use tjnl_codec::message::{self, CheckpointRecord, Content, Header, Joiner};
use tjnl_codec::{Error, FileReader, Layout, RecordHead, write_record};
use tjnl_model::time::Timestamp;
use tjnl_model::{Checkpoint, Column, ColumnType, Operation, Table, Value};

fn layout() -> Layout {
    let columns = vec![
        Column::new("id", ColumnType::Integer).key(true),
        Column::new("name", ColumnType::Text),
        Column::new("note", ColumnType::Text),
    ];
    Layout::new("TRM001", Table::new(None, "t", columns).unwrap()).unwrap()
}

fn record() -> Vec<u8> {
    let (layout, mut out) = (layout(), Vec::new());
    let mut head = RecordHead::new(layout.id(), Operation::Update);
    (head.time, head.transaction_id, head.place) = (Timestamp::from_micros(5), 6, 7);
    let values = [Value::Int(258), Value::Text("ab"), Value::Null];
    write_record(&mut out, &head, layout.table(), &values).unwrap();
    out
}

#[test]
fn a_record_has_the_published_frame() {
    let record = record();
    assert_eq!(record[..6], [95, 0, 0, 0, 10, 0]);
    assert_eq!(record.len(), 95);
    assert_eq!(record[6..10], [0x22, 8, 0, 0]);
    assert_eq!(record[10..18], layout().id().0);
    assert_eq!(record[18..24], [0x11, 2, 0, 0, 2, 0]);
    let columns = [
        &[0x12, 4, 0, 0, 2, 1, 0, 0][..],
        &[0x90, 0, 0, 0, 2, 0, 0, 0, b'a', b'b'],
        &[0x90, 0, 0, 0xFF],
    ];
    assert_eq!(record[73..], columns.concat());
}

#[test]
fn a_journal_header_starts_with_the_published_fields() {
    let bytes = Header::new(Content::Records(3)).to_bytes(300);
    assert_eq!(bytes[..16], [44, 1, 0, 0, 32, 0, 0, 0, 1, 0, 1, 3, 1, 0, 3, 0]);
}

#[test]
fn every_cut_and_flipped_byte_of_a_file_names_an_offset_in_its_record() {
    let file = [record(), record(), record()].concat();
    let read = |bytes: &[u8]| {
        let mut reader = FileReader::new(bytes);
        while reader.next_record()?.is_some() {}
        Ok(reader.offset())
    };
    assert_eq!(read(&file).unwrap(), 285);
    for at in 0..file.len() {
        let mut flipped = file.clone();
        flipped[at] ^= 0x10;
        for bytes in [&flipped[..], &file[..at]] {
            match read(bytes) {
                Ok(length) => assert!(length == at as u64 && at % 95 == 0),
                Err(Error::Damaged { offset, .. }) => assert_eq!(offset / 95, at as u64 / 95),
                Err(other) => panic!("at {at}: {other}"),
            }
        }
    }
}

#[test]
fn the_longest_checkpoint_fits_the_smallest_message() {
    let checkpoint = Checkpoint::new(&"N".repeat(32), Some(&"é".repeat(64))).unwrap();
    let record = CheckpointRecord::new("SYSTEM78", Timestamp::from_micros(-1), checkpoint);
    let bytes = record.to_message().unwrap();
    assert!(bytes.len() <= message::MIN_BYTES);
    let (header, body) = Header::parse(&bytes).unwrap();
    assert_eq!(header.content, Content::Checkpoint);
    assert_eq!(CheckpointRecord::parse(body).unwrap(), record);
}

#[test]
fn pieces_out_of_order_and_wrong_counts_are_refused() {
    let record = record();
    let push = |messages: &[(Content, &[u8])]| {
        let mut joiner = Joiner::default();
        messages.iter().try_for_each(|(content, body)| {
            joiner.push(&Header::new(*content), body, |_| Ok::<_, Error>(()))
        })
    };
    let (first, last) = record.split_at(50);
    assert!(push(&[(Content::FirstPiece, first), (Content::LastPiece, last)]).is_ok());
    assert!(push(&[(Content::LastPiece, &record)]).is_err());
    assert!(push(&[(Content::FirstPiece, first), (Content::Records(1), &record)]).is_err());
    assert!(push(&[(Content::FirstPiece, first), (Content::LastPiece, &last[1..])]).is_err());
    assert!(push(&[(Content::Records(2), &record)]).is_err());
    assert!(push(&[(Content::Records(1), &record.repeat(2))]).is_err());
}

#[test]
fn newer_versions_are_refused_as_newer() {
    let mut stored = layout().as_bytes().to_vec();
    stored[4] = 3;
    assert!(matches!(Layout::parse(&stored), Err(Error::Newer { version: 3, .. })));
    let mut header = Header::new(Content::Records(1)).to_bytes(0);
    header[16] = 3;
    assert!(matches!(Header::parse(&header), Err(Error::Newer { version: 3, .. })));
}

#[test]
fn a_value_that_output_would_embed_unescaped_must_have_its_shape() {
    let layout = layout();
    let head = RecordHead::new(layout.id(), Operation::Insert);
    for bad in [Value::Decimal("1\""), Value::Decimal("1."), Value::Decimal(""), Value::Json("1\n")]
    {
        let values = [Value::Null, Value::Null, bad];
        let written = write_record(&mut Vec::new(), &head, layout.table(), &values);
        assert!(matches!(written, Err(Error::Malformed(_))), "{bad:?}");
    }
}

#[test]
fn a_layout_with_too_long_a_system_name_is_refused() {
    let layout = Layout::new("SYSTEM08", layout().table().clone()).unwrap();
    let mut stored = layout.as_bytes().to_vec();
    stored[6] += 1;
    stored.insert(8, b'X');
    assert!(matches!(Layout::parse(&stored), Err(Error::TooLong { bytes: 9, .. })));
}
