//! Another process, or a failure, between two of the log's operations.

use std::path::Path;
use std::sync::Arc;

use tjnl_fs::{Access, Failure, Fs, Open, SimFs};
use tjnl_log::{Error, Log, MAX_FRAME_BYTES, Result};

use crate::watched::{Op, Watched};
use crate::{frames, groups_up_to, write_groups};

const MARK: &str = "/log/mark";
const FIRST_SEGMENT: &str = "/log/00000000000000000000.seg";

fn write_at(fs: &SimFs, path: &str, offset: u64, bytes: &[u8]) {
    fs.open(path.as_ref(), Open::Write).unwrap().write_at(offset, bytes).unwrap();
}

/// Commits three groups and dies before the mark is written. Gives the mark as it should be.
fn leave_the_mark_behind(fs: &SimFs, log: &Log) -> Vec<u8> {
    let before = fs.read(MARK.as_ref()).unwrap();
    write_groups(log, 3, |_| ()).unwrap();
    let after = fs.read(MARK.as_ref()).unwrap();
    write_at(fs, MARK, 0, &before);
    after
}

/// Changes the mark's first slot, and makes its checksum right again.
fn forge_slot(fs: &SimFs, at: usize, bytes: &[u8]) {
    let mut slot = fs.read(MARK.as_ref()).unwrap()[..60].to_vec();
    slot[at..at + bytes.len()].copy_from_slice(bytes);
    slot.extend(crc_fast::crc32_iscsi(&slot).to_le_bytes());
    write_at(fs, MARK, 0, &slot);
}

fn removing(file: &'static Path) -> impl FnMut(&SimFs, Op, &Path) + Send {
    move |fs, _, path| {
        if path == file {
            fs.remove(path).unwrap();
        }
    }
}

#[test]
fn a_segment_that_another_has_just_removed_is_no_error() {
    let (fs, log) = Watched::with_log();
    let log = log.segment_bytes(100);
    write_groups(&log, 9, |_| ()).unwrap();
    let (end, before) = (log.reader().unwrap().end(), log.stored_bytes().unwrap());
    fs.race(|fs, op, path| {
        if op == Op::Remove {
            fs.remove(path).unwrap();
        }
    });
    log.release(end).unwrap();
    assert!(log.stored_bytes().unwrap() < before / 2);

    // A writer's recovery removes one that holds no commit, as a reader opens it.
    let unfinished = Path::new("/log/00000000000000999999.seg");
    fs.inner.write(unfinished, b"", Access::Private).unwrap();
    fs.race(removing(unfinished));
    assert_eq!(log.reader().unwrap().end(), end);

    let (fs, log) = Watched::with_log();
    fs.race(removing(FIRST_SEGMENT.as_ref()));
    assert_eq!(Log::open(Arc::new(fs), "/log".as_ref()).unwrap().id(), log.id());
}

#[test]
fn a_slot_of_the_mark_that_was_read_in_mid_write_is_read_again() {
    for slot in [0, 512] {
        let (fs, log) = Watched::with_log();
        let mut reader = log.reader().unwrap();
        let written = leave_the_mark_behind(&fs.inner, &log)[slot..slot + 64].to_vec();
        // As the writer would, which keeps the reader from recovering the log instead.
        let _writing = fs.inner.lock("/log/writer.lock".as_ref()).unwrap();
        let mut lengths = [50].into_iter();
        fs.race(move |fs, _, _| {
            write_at(fs, MARK, slot as u64, &written[..lengths.next().unwrap_or(64)]);
        });
        reader.refresh().unwrap();
        assert_eq!(reader.state().unwrap(), [3]);
    }
}

#[test]
fn the_only_good_slot_of_the_mark_is_not_written_until_the_other_is_synced() {
    for (torn, good) in [(0, 512), (512, 0)] {
        let (fs, log) = Watched::with_log();
        write_at(&fs.inner, MARK, torn, b"torn");
        let mut ops = fs.during("mark", || drop(log.writer().unwrap()));
        ops.retain(|op| matches!(op, Op::Write { .. } | Op::Sync));
        let write = |offset| Op::Write { offset, bytes: 64 };
        assert_eq!(ops, [write(torn), Op::Sync, write(good)]);
    }
}

#[test]
fn a_segment_that_shrinks_during_recovery_is_damage() {
    let (fs, log) = Watched::with_log();
    leave_the_mark_behind(&fs.inner, &log);
    let unproven = fs.inner.read(FIRST_SEGMENT.as_ref()).unwrap().len() - 52;
    let mut reads = 0;
    fs.race(move |fs, op, path| {
        // It is read once to find the last commit, and once to be written again.
        reads += usize::from(op == Op::Read { bytes: unproven });
        if reads == 2 && path.ends_with(FIRST_SEGMENT) {
            fs.open(path, Open::Write).unwrap().set_size(60).unwrap();
        }
    });
    assert!(
        matches!(log.writer(), Err(Error::Damaged { problem, .. }) if problem.contains("shrank"))
    );
}

#[test]
fn no_failed_operation_goes_unreported() {
    let work = |fs: &SimFs| -> Result<()> {
        let log = Log::open(Arc::new(fs.clone()), "/log".as_ref())?.segment_bytes(100);
        assert_eq!(frames(&log)?, groups_up_to(3));
        let mut writer = log.writer()?;
        (0..3).try_for_each(|_| writer.commit(&[0; 100]))?;
        log.release(writer.position())
    };
    let mut unreported = Vec::new();
    for at in 0.. {
        let fs = SimFs::new(1);
        leave_the_mark_behind(&fs, &Log::create(Arc::new(fs.clone()), "/log".as_ref()).unwrap());
        let start = fs.operations();
        fs.fail_after(at, Failure::Once);
        match work(&fs) {
            Err(error) => assert!(error.is_transient(), "operation {at}: {error}"),
            Ok(()) if fs.operations() - start == at => break,
            Ok(()) => unreported.push(at),
        }
    }
    // Each search for the last commit measures a file only to say where its frames end.
    assert_eq!(unreported.len(), 3, "{unreported:?}");
}

#[test]
fn a_writer_that_has_failed_does_nothing_more() {
    let (fs, log) = Watched::with_log();
    let mut writer = log.writer().unwrap();
    writer.commit(b"one").unwrap();
    assert!(log.writer().is_err_and(|error| !error.is_transient()));
    fs.inner.fail_after(0, Failure::Once);
    assert!(matches!(writer.commit(b"two"), Err(Error::Fs(_))));
    let ops = fs.during("", || {
        assert!(matches!(writer.commit(b"two"), Err(e @ Error::Poisoned(_)) if e.is_transient()));
        drop(writer);
    });
    assert_eq!(ops, []);
}

#[test]
fn a_frame_is_refused_from_two_gibibytes_on() {
    let (fs, log) = Watched::with_log();
    let mebibyte = vec![0; 1 << 20];
    let mut parts = vec![&mebibyte[..]; 2048];
    let append = |parts: &[&[u8]]| {
        fs.inner.heal();
        let mut writer = log.clone().segment_bytes(1).writer().unwrap();
        // One that is accepted gets no further than the start of its segment.
        fs.inner.fail_after(0, Failure::Stop);
        writer.append(parts)
    };
    assert!(matches!(append(&parts), Err(Error::TooLong(bytes)) if bytes == MAX_FRAME_BYTES + 1));
    parts[0] = &mebibyte[1..];
    assert!(matches!(append(&parts), Err(Error::Fs(_))));
}

#[test]
fn a_slot_of_the_mark_with_a_number_that_would_wrap_round_counts_as_torn() {
    for field in [28, 36, 48] {
        let (fs, log) = Watched::with_log();
        write_groups(&log, 3, |_| ()).unwrap();
        forge_slot(&fs.inner, field, &[0xFF; 8]);
        assert_eq!(log.writer().unwrap().state(), [3]);
        assert_eq!(frames(&log).unwrap(), groups_up_to(3));
    }
}

#[test]
fn a_mark_that_names_no_commit_is_damage_and_changes_no_segment() {
    for ends_far_away in [true, false] {
        let (fs, log) = Watched::with_log();
        let mut writer = log.writer().unwrap();
        let start = writer.position();
        writer.append(&[b"data"]).unwrap();
        let data_frame = [start, writer.position()].map(|at| at.to_bytes()).concat();
        writer.commit(b"").unwrap();
        drop(writer);
        let (at, bytes) = if ends_far_away { (50, &[1][..]) } else { (36, &data_frame[..]) };
        forge_slot(&fs.inner, at, bytes);
        write_at(&fs.inner, MARK, 512, b"torn");
        let before = fs.inner.read(FIRST_SEGMENT.as_ref()).unwrap();
        assert!(matches!(log.writer(), Err(Error::Damaged { file, .. }) if file.ends_with(MARK)));
        assert_eq!(fs.inner.read(FIRST_SEGMENT.as_ref()).unwrap(), before);
    }
}
