//! The journal: order, positions, checkpoints, retention, and crashes.

mod gaps;
mod long_positions;

use std::sync::Arc;

use tjnl_fs::{Failure, SimFs};
use tjnl_journal::{Journal, JournalReader, JournalWriter};
use tjnl_model::journal::{Entry, JournalRead, JournalWrite};
use tjnl_model::source::Commit;
use tjnl_model::time::Timestamp;
use tjnl_model::{Checkpoint, Column, ColumnType, Fault, FaultKind, Table};

fn open(fs: &SimFs) -> Result<Journal, Fault> {
    Ok(Journal::create(Arc::new(fs.clone()), "/journal".as_ref())?.segment_bytes(200))
}

/// A transaction whose chunks are the letters of `name`.
fn write(writer: &mut JournalWriter, name: &str, order_key: Option<u64>) {
    let mut commit = Commit::default();
    commit.order_key = order_key;
    writer.begin(&commit).unwrap();
    for (index, letter) in name.bytes().enumerate() {
        writer.chunk(&[letter], index + 1 == name.len()).unwrap();
    }
    writer.commit(name.as_bytes()).unwrap();
}

fn checkpoint(writer: &mut JournalWriter, id: Option<&str>) -> Result<bool, Fault> {
    let added = writer.checkpoint(&Checkpoint::new("END", id)?, Timestamp::default())?;
    writer.commit(b"checkpoint").map(|()| added)
}

fn next(reader: &mut JournalReader) -> Option<String> {
    if let Entry::Checkpoint(checkpoint, _) = reader.next_entry().unwrap()? {
        return Some(checkpoint.to_string());
    }
    let (mut name, mut chunk) = (String::new(), Vec::new());
    while reader.next_chunk(&mut chunk).unwrap() {
        name += str::from_utf8(&chunk).unwrap();
    }
    Some(name)
}

fn rest(reader: &mut JournalReader) -> Vec<String> {
    std::iter::from_fn(|| next(reader)).collect()
}

#[test]
fn a_backlog_comes_in_key_order_and_a_running_reader_in_commit_order() {
    let journal = open(&SimFs::new(1)).unwrap();
    let (mut writer, mut running) = (journal.writer().unwrap(), journal.reader("R").unwrap());
    write(&mut writer, "aaa", Some(2));
    assert_eq!(rest(&mut running), ["aaa"]);
    write(&mut writer, "bb", Some(1));
    assert_eq!(rest(&mut running), ["bb"]);
    assert_eq!(rest(&mut journal.reader("LATE").unwrap()), ["bb", "aaa"]);
}

#[test]
fn nothing_is_sorted_across_a_checkpoint_or_past_the_bound() {
    let journal = open(&SimFs::new(1)).unwrap();
    let mut writer = journal.writer().unwrap();
    write(&mut writer, "i", Some(9));
    write(&mut writer, "h", Some(8));
    checkpoint(&mut writer, None).unwrap();
    for (name, key) in [("c", 3), ("b", 2), ("a", 1)] {
        write(&mut writer, name, Some(key));
    }
    write(&mut writer, "z", None);
    assert_eq!(rest(&mut journal.reader("Q").unwrap()), ["h", "i", "END", "a", "b", "c", "z"]);
    let bounded = journal.range_transactions(2);
    assert_eq!(rest(&mut bounded.reader("Q").unwrap()), ["h", "i", "END", "b", "c", "a", "z"]);
}

#[test]
fn a_reader_resumes_its_range_whatever_has_been_added() {
    for done in 0..4 {
        let journal = open(&SimFs::new(1)).unwrap();
        let mut writer = journal.writer().unwrap();
        for (name, key) in [("ddd", 40), ("bb", 20), ("ccc", 30), ("a", 10)] {
            write(&mut writer, name, Some(key));
        }
        let mut first = journal.reader("Q").unwrap();
        let mut seen: Vec<_> = (0..done).flat_map(|_| next(&mut first)).collect();
        first.next_entry().unwrap();
        first.next_chunk(&mut Vec::new()).unwrap();
        write(&mut writer, "late", Some(5));

        let mut second = journal.reader("Q").unwrap();
        second.seek(&first.position()).unwrap();
        seen.extend(rest(&mut second));
        assert_eq!(seen, ["a", "bb", "ccc", "ddd", "late"]);
        assert_eq!(journal.backlog_bytes(Some(&second.position())).unwrap(), 0);
    }
}

#[test]
fn a_transaction_that_was_begun_comes_next_even_if_a_lower_key_arrives() {
    let journal = open(&SimFs::new(1)).unwrap();
    let (mut writer, mut first) = (journal.writer().unwrap(), journal.reader("Q").unwrap());
    write(&mut writer, "begun", Some(9));
    first.next_entry().unwrap();
    write(&mut writer, "b", Some(2));
    write(&mut writer, "a", Some(1));
    let mut second = journal.reader("Q").unwrap();
    second.seek(&first.position()).unwrap();
    assert_eq!(rest(&mut second), ["begun", "a", "b"]);
}

#[test]
fn the_slowest_reader_decides_what_is_kept_and_a_new_one_starts_at_a_whole_transaction() {
    let journal = open(&SimFs::new(1)).unwrap().kept_for(["FAST", "SLOW"]);
    let mut writer = journal.writer().unwrap();
    let name = "x".repeat(30);
    (0..10).for_each(|_| write(&mut writer, &name, None));
    let [mut fast, mut slow] = ["FAST", "SLOW"].map(|name| journal.reader(name).unwrap());
    let (start, stored) = (slow.position(), journal.status().unwrap().stored_bytes);
    rest(&mut fast);
    fast.acknowledge().unwrap();
    assert_eq!(journal.status().unwrap().stored_bytes, stored);

    (0..6).for_each(|_| drop(next(&mut slow)));
    slow.acknowledge().unwrap();
    assert_eq!(rest(&mut journal.reader("NEW").unwrap()), [&name[..]; 4]);
    assert_eq!(journal.reader("OLD").unwrap().seek(&start).unwrap_err().kind(), FaultKind::Gap);
}

#[test]
fn a_position_of_another_journal_or_a_later_copy_is_a_gap() {
    let [journal, older_copy, other] = [1, 1, 2].map(|seed| open(&SimFs::new(seed)).unwrap());
    for each in [&journal, &older_copy, &other] {
        write(&mut each.writer().unwrap(), "a", None);
    }
    write(&mut journal.writer().unwrap(), "b", None);
    let mut reader = journal.reader("Q").unwrap();
    rest(&mut reader);
    let position = reader.position();
    assert_eq!(reader.position_past_gap(&position).unwrap(), None);

    // What the older copy holds has been sent, and what the other journal holds has not.
    for (stranger, expected) in [(older_copy, &[][..]), (other, &["a"])] {
        let mut reader = stranger.reader("Q").unwrap();
        assert_eq!(reader.seek(&position).unwrap_err().kind(), FaultKind::Gap);
        let next = stranger.reader("Q").unwrap().position_past_gap(&position).unwrap();
        reader.seek(&next.unwrap()).unwrap();
        assert_eq!(rest(&mut reader), expected);
    }
}

#[test]
fn a_checkpoint_with_an_id_is_stored_once_wherever_a_crash_falls() {
    let issue = |fs: &SimFs| {
        let mut writer = open(fs)?.writer()?;
        ["1", "2", "1"].into_iter().try_for_each(|id| checkpoint(&mut writer, Some(id)).map(drop))
    };
    let clean = SimFs::new(0);
    issue(&clean).unwrap();
    for (at, seed) in (0..clean.operations()).flat_map(|at| (0..4).map(move |seed| (at, seed))) {
        let fs = SimFs::new(at * 4 + seed);
        fs.fail_after(at, Failure::Stop);
        let _ = issue(&fs);
        for _ in 0..2 {
            fs.power_loss();
            issue(&fs).unwrap();
        }
        let entries = rest(&mut open(&fs).unwrap().reader("Q").unwrap());
        assert_eq!(entries, ["END (1)", "END (2)"], "at {at}");
    }
}

#[test]
fn every_form_of_a_table_is_kept_and_the_announced_one_is_current() {
    let fs = SimFs::new(1);
    let [old, new] = [1, 2].map(|count| {
        let columns = (0..count).map(|n| Column::new(n.to_string(), ColumnType::Any));
        Table::new(None, "t", columns.collect()).unwrap()
    });
    let journal = open(&fs).unwrap();
    let mut writer = journal.writer().unwrap();
    writer.table(&old).unwrap();
    writer.current_table(&new).unwrap();
    writer.table(&old).unwrap();
    write(&mut writer, "a", None);
    assert_eq!(journal.writer().err().unwrap().kind(), FaultKind::Busy);
    fs.power_loss();

    let reader = journal.reader("Q").unwrap();
    assert_eq!((reader.table(old.id()), reader.tables()), (Some(old), &[new][..]));
    assert_eq!(journal.writer().unwrap().source_position(), Some(&b"a"[..]));
}

#[test]
fn a_commit_that_is_tried_again_never_names_a_table_that_was_not_stored() {
    let fs = SimFs::new(1);
    let mut writer = open(&fs).unwrap().writer().unwrap();
    let table = Table::new(None, "t", vec![Column::new("id", ColumnType::Any)]).unwrap();
    writer.table(&table).unwrap();
    fs.fail_after(0, Failure::Once);
    for _ in 0..2 {
        assert_eq!(writer.commit(b"a").unwrap_err().kind(), FaultKind::Transient);
    }
    drop(writer);
    assert_eq!(open(&fs).unwrap().writer().unwrap().source_position(), None);
}

#[test]
fn a_capped_journal_is_full_only_while_its_readers_can_make_room() {
    // The second journal has one file, which is larger than the cap.
    for (segment_bytes, fills) in [(200, true), (1 << 20, false)] {
        let journal = open(&SimFs::new(1)).unwrap().max_bytes(800).segment_bytes(segment_bytes);
        let journal = journal.kept_for(["Q"]);
        let (mut writer, mut reader) = (journal.writer().unwrap(), journal.reader("Q").unwrap());
        for _ in 0..3 {
            assert!(writer.has_room().unwrap());
            write(&mut writer, &"x".repeat(100), None);
            assert_eq!(writer.has_room().unwrap(), !fills);
            assert_eq!(journal.status().unwrap().full, fills);
            assert_eq!(rest(&mut reader), ["x".repeat(100)]);
            reader.acknowledge().unwrap();
        }
    }
}

#[test]
fn a_journal_whose_making_was_interrupted_keeps_its_id_once_it_has_been_opened() {
    let clean = SimFs::new(0);
    open(&clean).unwrap();
    for seed in 0..clean.operations() * 8 {
        let fs = SimFs::new(seed);
        fs.fail_after(seed / 8, Failure::Stop);
        let _ = open(&fs);
        fs.heal();
        let id = open(&fs).unwrap().id();
        fs.power_loss();
        assert_eq!(open(&fs).map(|journal| journal.id()).ok(), Some(id), "seed {seed}");
    }
}

#[test]
fn a_capped_journal_gets_room_though_its_reader_caught_up_before_its_writer_came_back() {
    for seed in 0..20 {
        let fs = SimFs::new(seed);
        let mut writer = open(&fs).unwrap().writer().unwrap();
        write(&mut writer, &"x".repeat(100), None);
        fs.power_loss();
        let journal = open(&fs).unwrap().max_bytes(800).segment_bytes(200).kept_for(["Q"]);
        let mut reader = journal.reader("Q").unwrap();
        assert_eq!(rest(&mut reader).len(), 1);
        reader.acknowledge().unwrap();
        let mut writer = journal.writer().unwrap();
        assert!(rest(&mut reader).is_empty());
        assert!(writer.has_room().unwrap(), "seed {seed}");
    }
}
