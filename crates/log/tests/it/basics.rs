use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use tjnl_fs::{Fs, RealFs, SimFs};
use tjnl_log::{Error, Log};

use crate::{frames, groups_up_to, write_groups};

fn small_log(fs: &SimFs) -> Log {
    Log::create(Arc::new(fs.clone()), "/log".as_ref()).unwrap().segment_bytes(100)
}

#[test]
fn a_reader_sees_nothing_before_the_commit_however_much_was_written() {
    let log = small_log(&SimFs::new(1));
    let (mut writer, mut reader) = (log.writer().unwrap(), log.reader().unwrap());
    let large = vec![7; 700_000];
    writer.append(&[b"a", &large, b"z"]).unwrap();
    writer.append(&[b"next"]).unwrap();
    reader.refresh().unwrap();
    assert_eq!(reader.next_frame().unwrap(), None);
    assert!(frames(&log).unwrap().is_empty());

    writer.commit(b"state").unwrap();
    reader.refresh().unwrap();
    assert_eq!(reader.next_frame().unwrap().unwrap(), [b"a", &large[..], b"z"].concat());
    assert_eq!(reader.next_frame().unwrap().unwrap(), b"next");
    assert_eq!(reader.state().unwrap(), b"state");
}

#[test]
fn a_second_writer_is_refused_until_the_first_is_gone() {
    let dir = tempfile::tempdir().unwrap();
    let log = Log::create(Arc::new(RealFs), &dir.path().join("a/log")).unwrap();
    let first = log.writer().unwrap();
    assert!(matches!(log.writer(), Err(Error::Locked(_))));
    assert!(log.has_writer().unwrap());
    drop(first);
    assert!(!log.has_writer().unwrap());
    log.writer().unwrap();
    for path in ["a", "a/log", "a/log/mark"] {
        assert_eq!(dir.path().join(path).metadata().unwrap().permissions().mode() & 0o77, 0);
    }
}

#[test]
fn release_deletes_only_what_lies_before_the_position() {
    let fs = SimFs::new(1);
    let log = small_log(&fs);
    write_groups(&log, 30, |_| ()).unwrap();
    let mut reader = log.reader().unwrap();
    let start = reader.position();
    for _ in 0..20 {
        reader.next_frame().unwrap();
    }
    let before = log.stored_bytes().unwrap();
    log.release(reader.position()).unwrap();
    assert!(log.stored_bytes().unwrap() < before);
    let kept = frames(&log).unwrap();
    assert!(kept.ends_with(&groups_up_to(30)[20..]));

    let mut late = log.reader().unwrap();
    late.seek(start).unwrap();
    assert!(matches!(late.next_frame(), Err(Error::Released { .. })));

    log.release(reader.end()).unwrap();
    let names = fs.list("/log".as_ref()).unwrap();
    assert_eq!(names.iter().filter(|n| n.to_string_lossy().ends_with(".seg")).count(), 1);
    assert_eq!(log.writer().unwrap().state(), [30]);
}

#[test]
fn a_position_from_another_history_is_refused() {
    // One seed gives one id, so these are a log and its restored copy.
    let (log, copy) = (small_log(&SimFs::new(1)), small_log(&SimFs::new(1)));
    let commit = |log: &Log, frame: &[u8]| {
        let mut writer = log.writer().unwrap();
        writer.append(&[frame]).unwrap();
        writer.commit(b"").unwrap();
        writer.position()
    };
    let position = commit(&log, b"one");
    assert!(matches!(copy.reader().unwrap().seek(position), Err(Error::Diverged { .. })));
    commit(&copy, b"two");
    assert!(matches!(copy.reader().unwrap().seek(position), Err(Error::Diverged { .. })));
    commit(&copy, b"more");
    let mut reader = copy.reader().unwrap();
    assert!(matches!(reader.seek_checked(position), Err(Error::Diverged { .. })));
    reader.seek(position).unwrap();
    assert!(reader.next_frame().is_err());
}

#[test]
fn a_reader_on_another_thread_follows_the_writer_and_releases_behind_it() {
    let dir = tempfile::tempdir().unwrap();
    let log = Log::create(Arc::new(RealFs), dir.path()).unwrap().segment_bytes(300);
    let (mut reader, mut seen) = (log.reader().unwrap(), Vec::new());
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| write_groups(&log, 100, |_| ()).unwrap());
        loop {
            let finished = writer.is_finished();
            reader.refresh().unwrap();
            while let Some(frame) = reader.next_frame().unwrap() {
                seen.push(frame.to_vec());
            }
            log.release(reader.position()).unwrap();
            if finished {
                break;
            }
        }
    });
    assert_eq!(seen, groups_up_to(100));
}
