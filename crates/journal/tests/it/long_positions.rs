//! Positions of many lines: whole after any crash, and stored at the cost of what changes.

use std::path::Path;
use std::sync::Arc;

use tjnl_fs::{Failure, Fs, Open, SimFs};
use tjnl_journal::Journal;
use tjnl_journal::repair::Repair;
use tjnl_model::FaultKind;
use tjnl_model::journal::JournalWrite;

use crate::{open, rest, write};

const CATALOG: &str = "/journal/catalog/00000000000000000000.seg";

fn lines(count: usize) -> Vec<String> {
    (0..count).map(|table| format!("table {table:060}\n")).collect()
}

fn position(lines: &[String], commit: usize) -> Vec<u8> {
    format!("\x02{}at {commit}", lines.concat()).into_bytes()
}

/// Each is made from the one before: lines are replaced, added, removed and moved, or none are left.
fn history() -> Vec<Vec<u8>> {
    let mut tables = lines(60);
    let step = |commit: usize| {
        match commit % 8 {
            1 => tables[commit] = format!("{}\n", format!("altered {commit} ").repeat(60)),
            2 => tables.insert(3, format!("new {commit}\n\n")),
            3 => drop(tables.drain(10..13)),
            5 => tables.rotate_left(7),
            6 if commit == 14 => return b"short".to_vec(),
            _ => {}
        }
        position(&tables, commit)
    };
    (0..20).map(step).collect()
}

fn stored(journal: &Journal) -> Option<Vec<u8>> {
    let position = journal.status().unwrap().source_position;
    assert_eq!(journal.writer().unwrap().source_position(), position.as_deref());
    position
}

fn size(fs: &SimFs, log: &str) -> u64 {
    let dir = Path::new("/journal").join(log);
    let size = |name| fs.open(&dir.join(name), Open::Read).unwrap().size().unwrap();
    fs.list(&dir).unwrap().into_iter().map(size).sum()
}

#[test]
fn a_power_loss_at_any_point_leaves_the_position_of_the_entries_that_are_there() {
    let history = history();
    for operations in 0.. {
        let fs = SimFs::new(operations);
        let journal = Journal::create(Arc::new(fs.clone()), "/journal".as_ref()).unwrap();
        let mut writer = journal.writer().unwrap();
        fs.fail_after(operations, Failure::Stop);
        let done = history.iter().take_while(|position| {
            writer.begin(&Default::default()).unwrap();
            writer.chunk(b"x", true).and_then(|()| writer.commit(position)).is_ok()
        });
        let done = done.count();
        fs.power_loss();
        drop(writer);
        fs.heal();

        let journal = open(&fs).unwrap();
        let kept = rest(&mut journal.reader("Q").unwrap()).len();
        assert!(kept == done || kept == done + 1, "{operations}");
        assert_eq!(stored(&journal).as_ref(), history[..kept].last(), "{operations}");
        // Another future than the one that was interrupted, whose base may have been left behind.
        for other in [&history[9], &history[9], &history[17], &history[17]] {
            journal.writer().unwrap().commit(other).unwrap();
            assert_eq!(stored(&open(&fs).unwrap()).as_ref(), Some(other), "{operations}");
        }
        if done == history.len() {
            return assert!(operations > 40);
        }
    }
}

#[test]
fn a_commit_writes_about_what_has_changed() {
    let (fs, mut tables) = (SimFs::new(1), lines(3000));
    let journal = Journal::create(Arc::new(fs.clone()), "/journal".as_ref()).unwrap();
    let mut writer = journal.writer().unwrap();
    let written = || size(&fs, "entries") + size(&fs, "catalog");
    (0..2).for_each(|commit| writer.commit(&position(&tables, commit)).unwrap());

    let before = written();
    (0..50).for_each(|commit| writer.commit(&position(&tables, commit)).unwrap());
    assert!(written() - before < 50 * 150);

    let before = written();
    for commit in 0..50 {
        tables[commit * 41] = format!("altered {commit:060}\n");
        writer.commit(&position(&tables, commit)).unwrap();
    }
    assert!(written() - before < 50 * 700);
    drop(writer);
    assert_eq!(stored(&journal), Some(position(&tables, 49)));
}

#[test]
fn lines_that_change_at_every_commit_and_binary_positions_are_not_kept_for_good() {
    let fs = SimFs::new(1);
    let mut writer = open(&fs).unwrap().writer().unwrap();
    let before = size(&fs, "catalog");
    for commit in 0..20 {
        let lines: Vec<_> = (0..200).map(|line| format!("{line:010} {commit:010}\n")).collect();
        writer.commit(&position(&lines, commit)).unwrap();
    }
    let binary = b"\0 binary \n".repeat(500);
    (0..3).for_each(|_| writer.commit(&binary).unwrap());
    assert_eq!(size(&fs, "catalog"), before);
    drop(writer);
    assert_eq!(stored(&open(&fs).unwrap()), Some(binary));
}

#[test]
fn a_repair_keeps_the_position_unless_the_damage_is_in_its_base() {
    for is_in_base in [false, true] {
        let (fs, long) = (SimFs::new(1), position(&lines(60), 0));
        let mut writer = open(&fs).unwrap().writer().unwrap();
        writer.current_table(&tjnl_model::Table::new(None, "victim", vec![]).unwrap()).unwrap();
        write(&mut writer, "a", None);
        (0..2).for_each(|_| writer.commit(&long).unwrap());
        drop(writer);
        let word: &[u8] = if is_in_base { b"table " } else { b"victim" };
        let at = fs.read(CATALOG.as_ref()).unwrap().windows(6).position(|it| it == word).unwrap();
        fs.open(CATALOG.as_ref(), Open::Write).unwrap().write_at(at as u64, b"?").unwrap();

        let repair =
            Repair::begin(Arc::new(fs.clone()), "/journal".as_ref(), 200).unwrap().unwrap();
        assert_eq!(repair.survey().lost_source_position(), is_in_base);
        repair.finish().unwrap();
        let journal = open(&fs).unwrap();
        if is_in_base {
            assert_eq!(journal.writer().err().unwrap().kind(), FaultKind::Gap);
            (0..2).for_each(|_| journal.restarting_writer().unwrap().commit(&long).unwrap());
        }
        assert_eq!(stored(&open(&fs).unwrap()), Some(long));
    }
}
