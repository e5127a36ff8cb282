//! Pipes, and inputs too large to hold.

use std::fs::File;
use std::io::{self, Cursor, Read, Write};
use std::time::Duration;

use rustix::fs::{CWD, Mode};
use tjnl_model::source::Source;
use tjnl_model::stage::Wait;
use tjnl_source_feed::FeedSource;
use tjnl_testkit::Counter;

use crate::{Journal, assert_refused, script};

#[test]
fn a_quiet_fifo_delivers_what_has_committed_and_wakes_for_more() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("fifo");
    rustix::fs::mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR).unwrap();
    let mut source = FeedSource::file(&path, None).unwrap();
    let mut journal = Journal::default();
    let mut read = |source: &mut FeedSource| {
        let batch = journal.0.read(source).unwrap();
        assert!(batch.idle);
        (journal.summary(), batch.caught_up)
    };
    assert_eq!(read(&mut source), (String::new(), false));

    let mut writer = File::options().write(true).open(&path).unwrap();
    let text = script("1 A2 A+");
    let (start, end) = text.as_bytes().split_at(text.len() - 5);
    writer.write_all(start).unwrap();
    assert_eq!(read(&mut source), ("1".to_owned(), false));
    assert_eq!(source.wait(Duration::from_millis(1)).unwrap(), Wait::Done);

    std::thread::scope(|scope| {
        scope.spawn(move || writer.write_all(end).unwrap());
        assert_eq!(source.wait(Duration::from_secs(600)).unwrap(), Wait::Done);
    });
    assert_eq!(read(&mut source), ("1 2".to_owned(), true));
}

#[test]
fn a_stream_without_an_id_has_no_memory_and_a_cut_one_is_an_error() {
    let (mut journal, text) = (Journal::default(), script("1 2"));
    journal.stream(&text).unwrap();
    assert_refused(journal.stream(&text[..text.len() - 2]), "line 2: the line ends inside");
    assert_eq!(journal.summary(), "1 2 1");
}

#[test]
fn an_endless_line_is_refused() {
    let endless = Cursor::new(script("1")).chain(io::repeat(b'{'));
    let mut journal = Journal::default();
    let outcome = journal.run(|position| FeedSource::reader("input", endless, position));
    assert_refused(outcome, "line 2: the line is over 64 MiB");
    assert_eq!(journal.summary(), "1");
}

#[test]
fn open_transactions_are_limited() {
    let begins: String =
        (0..=100_000).map(|tx| format!("{{\"op\":\"begin\",\"tx\":{tx}}}\n")).collect();
    assert_refused(Journal::default().stream(begins), "line 100001: 100000 transactions are open");
}

#[test]
fn more_rows_take_no_more_allocations() {
    let table = r#"{"op":"table","table":"t","columns":[{"name":"a","type":"decimal(9,2)"},{"name":"b","type":"blob"},{"name":"c","type":"double"},{"name":"d"}]}"#;
    let rows = r#"
{"tx":1,"op":"update","table":"t","old":{"a":1},"row":{"a":1.5,"b":"AAE=","c":0.30000000000000004,"d":"a\nb"}}
{"tx":1,"op":"insert","table":"u","row":{"x":[1,{"y":2}],"z":1.10}}"#;
    let allocations = |count: usize| {
        let reader = Cursor::new(table.to_owned() + &rows.repeat(count));
        let mut source = FeedSource::seekable("a", reader, None).unwrap();
        let mut sink = Counter::default();
        let used =
            allocation_counter::measure(|| while !source.read(&mut sink).unwrap().caught_up {});
        assert_eq!(sink.changes, 2 * count as u64);
        assert!(used.bytes_max < 2 << 20);
        used.count_total
    };
    assert!(allocations(30_000) <= allocations(3000) + 5);
}
