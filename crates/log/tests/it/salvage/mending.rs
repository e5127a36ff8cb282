use tjnl_fs::Failure;
use tjnl_log::salvage::{exclude, finish_replacement, replace, set_aside};

use super::*;

const LEAP: u64 = 1 << 40;

/// Closes the log with its commit's offset as the state, and returns that as a writer finds it.
fn close(sample: &Sample, leap: bool) -> u64 {
    sample.salvage().close(leap, |offset| offset.to_le_bytes().to_vec()).unwrap();
    sample.fs.power_loss();
    let log = Log::open(Arc::new(sample.fs.clone()), DIR.as_ref()).unwrap();
    assert_eq!(log.id(), sample.log.id());
    u64::from_le_bytes(log.writer().unwrap().state().try_into().unwrap())
}

#[test]
fn closing_drops_a_torn_tail_and_goes_on_from_the_last_commit() {
    let mut sample = Sample::new();
    drop(sample.add_torn_tail());
    assert_eq!(close(&sample, false), 253);
    assert_eq!(sample.segments(), [0, 106, 215, 253]);
    assert_eq!(sample.fs.read(&segment(215)).unwrap().len() as u64, SEGMENT_HEADER_BYTES + 38);
    sample.pieces.push(Found::Commit(253, 253u64.to_le_bytes().to_vec()));
    assert_eq!(walk(&sample.salvage()), (sample.pieces.clone(), vec![]));
}

#[test]
fn closing_leaps_if_asked_or_if_the_last_commit_is_lost() {
    assert_eq!(close(&Sample::new(), true), 253 + LEAP);
    let sample = Sample::new();
    sample.edit(segment(215), |content| content.truncate(content.len() - 1));
    assert_eq!(close(&sample, false), 253 + LEAP);
}

#[test]
fn closing_removes_a_segment_that_starts_at_the_last_commits_end() {
    let sample = Sample::new();
    sample.fs.write(&segment(253), b"torn", Access::Private).unwrap();
    assert_eq!(walk(&sample.salvage()), (sample.pieces.clone(), vec![]));
    close(&sample, true);
    assert_eq!(sample.segments(), [0, 106, 215, 253 + LEAP]);
}

#[test]
fn no_crash_in_closing_lets_an_earlier_commit_stand_in_for_a_lost_one() {
    for operations in 0.. {
        let sample = Sample::new();
        sample.fs.remove(MARK.as_ref()).unwrap();
        sample.edit(segment(215), |content| content.truncate(content.len() - 1));
        let salvage = sample.salvage();
        sample.fs.fail_after(operations, Failure::Stop);
        let closed = salvage.close(false, |_| b"lost".to_vec()).is_ok();
        sample.fs.heal();
        match sample.salvage().state() {
            Some(state) => assert_eq!(state, b"lost", "after {operations}"),
            None => assert!(!closed),
        }
        if closed {
            assert_eq!(sample.segments(), [0, 106, 204 + LEAP]);
            break;
        }
    }
}

#[test]
fn a_log_can_be_made_to_start_at_any_piece() {
    for index in 0..Sample::new().pieces.len() {
        let (sample, mut starts) = (Sample::new(), Vec::new());
        let collected = sample.salvage().walk::<Error>(&mut |piece| {
            if let Piece::Frame(at, _) | Piece::Commit(at, _) = piece {
                starts.push(at);
            }
            Ok(())
        });
        collected.unwrap();
        sample.salvage().drop_before(starts[index]).unwrap();
        sample.fs.power_loss();
        assert_eq!(walk(&sample.salvage()), (sample.pieces[index..].to_vec(), vec![]));
    }
}

#[test]
fn what_is_put_aside_takes_the_first_free_name() {
    let (sample, dir) = (Sample::new(), Path::new(DIR));
    let mark = sample.fs.read(MARK.as_ref()).unwrap();
    for name in ["/log.damaged-1", "/log.damaged-2"] {
        assert_eq!(sample.salvage().copy_aside().unwrap(), Path::new(name));
    }
    assert_eq!(set_aside(&sample.fs, dir).unwrap(), Some("/log.damaged-3".into()));
    assert_eq!(set_aside(&sample.fs, dir).unwrap(), None);
    sample.fs.power_loss();
    assert_eq!(sample.fs.read("/log.damaged-1/mark".as_ref()).unwrap(), mark);
}

#[test]
fn excluding_keeps_writers_out_and_yields_to_one() {
    let (sample, dir) = (Sample::new(), Path::new(DIR));
    assert!(exclude(&sample.fs, "/other".as_ref()).unwrap().is_none());
    let lock = exclude(&sample.fs, dir).unwrap();
    assert!(matches!(sample.log.writer(), Err(Error::Locked(_))));
    drop(lock);
    let _writer = sample.log.writer().unwrap();
    assert!(matches!(exclude(&sample.fs, dir), Err(Error::Locked(_))));
}

#[test]
fn a_replacement_takes_the_place_only_when_that_is_free() {
    let (sample, dir) = (Sample::new(), Path::new(DIR));
    let fs = &sample.fs;
    let build = |at: &Path, name: &str| {
        fs.create_dirs(at, Access::Private)?;
        Ok::<_, Error>(fs.write(&at.join(name), b"", Access::Private)?)
    };
    build("/log.new".as_ref(), "stale").unwrap();
    finish_replacement(fs, dir).unwrap();
    assert_eq!(sample.segments().len(), 3);

    assert_eq!(replace(fs, dir, |at| build(at, "fresh")).unwrap(), Some("/log.damaged-1".into()));
    assert_eq!(fs.list(dir).unwrap(), ["fresh"]);

    fs.rename(dir, "/log.new".as_ref()).unwrap();
    finish_replacement(fs, dir).unwrap();
    assert_eq!(fs.list(dir).unwrap(), ["fresh"]);
}
