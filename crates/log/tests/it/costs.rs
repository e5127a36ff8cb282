//! How much the log reads, writes and syncs.

use crate::watched::{Op, Watched};
use crate::write_groups;

const KIB: usize = 1 << 10;

fn syncs(ops: Vec<Op>) -> usize {
    ops.into_iter().filter(|op| *op == Op::Sync).count()
}

#[test]
fn a_commit_costs_one_sync_and_the_first_in_a_segment_syncs_the_mark_too() {
    let (fs, log) = Watched::with_log();
    let mut writer = log.segment_bytes(32).writer().unwrap();
    let costs = [(); 9].map(|()| syncs(fs.during("", || writer.commit(b"").unwrap())));
    // A new segment costs a sync of the old one, of itself and of the mark.
    assert_eq!(costs, [1, 1, 1, 4, 1, 1, 1, 4, 1]);
    assert_eq!(syncs(fs.during("mark", || drop(writer))), 1);
}

#[test]
fn opening_a_log_that_was_closed_writes_nothing_that_it_need_not() {
    let (fs, log) = Watched::with_log();
    write_groups(&log, 3, |_| ()).unwrap();
    let only_reads = |ops: Vec<Op>| {
        ops.iter().all(|op| matches!(op, Op::Open | Op::List | Op::Read { .. } | Op::WillSync))
    };
    assert!(only_reads(fs.during("", || drop(log.reader().unwrap()))));
    assert!(only_reads(fs.during("", || drop(log.writer().unwrap()))));
    let end = log.reader().unwrap().end();
    assert_eq!(fs.during("", || log.release(end).unwrap()), [Op::List]);
}

#[test]
fn a_look_at_an_idle_log_reads_only_the_mark() {
    let (fs, log) = Watched::with_log();
    let mut reader = log.reader().unwrap();
    for last in [0, 1, 9] {
        write_groups(&log.clone().segment_bytes(100), last, |_| ()).unwrap();
        let end = reader.refresh().unwrap();
        let ops = fs.during("", || assert_eq!(reader.refresh().unwrap(), end));
        assert_eq!(ops, [Op::Read { bytes: 576 }]);
    }
}

#[test]
fn small_frames_are_written_together_and_a_large_one_as_it_is() {
    let (fs, log) = Watched::with_log();
    let mut writer = log.writer().unwrap();
    let mut written = |payload_bytes: usize, count| {
        let payload = vec![1; payload_bytes];
        let ops =
            fs.during(".seg", || (0..count).for_each(|_| writer.append(&[&payload]).unwrap()));
        let sizes = ops.into_iter().map(|op| match op {
            Op::Write { bytes, .. } => bytes,
            other => panic!("{other:?}"),
        });
        sizes.collect::<Vec<_>>()
    };
    assert!(written(KIB - 8, 256).is_empty());
    assert_eq!(written(KIB - 8, 1), [256 * KIB + 8]);
    assert_eq!(written(256 * KIB, 1), [KIB, 256 * KIB]);
}

#[test]
fn reads_grow_in_sequence_start_small_after_a_jump_and_are_spared_by_a_short_one() {
    let (fs, log) = Watched::with_log();
    let mut writer = log.writer().unwrap();
    let mut positions = Vec::new();
    for number in 0..1000_u16 {
        positions.push(writer.position());
        writer.append(&[&number.to_le_bytes(), &[0; KIB - 10]]).unwrap();
    }
    writer.commit(b"").unwrap();
    let mut reader = log.reader().unwrap();
    let mut reads_kib = |numbers: &mut dyn Iterator<Item = u16>| {
        let ops = fs.during(".seg", || {
            for number in numbers {
                reader.seek(positions[usize::from(number)]).unwrap();
                assert_eq!(reader.next_frame().unwrap().unwrap()[..2], number.to_le_bytes());
                assert_eq!(reader.frame_start(), positions[usize::from(number)]);
            }
        });
        let size = |op| if let Op::Read { bytes } = op { bytes / KIB } else { panic!("{op:?}") };
        ops.into_iter().skip_while(|op| *op == Op::Open).map(size).collect::<Vec<_>>()
    };
    // The first is of the segment's header.
    assert_eq!(reads_kib(&mut (0..700)), [0, 4, 8, 16, 32, 64, 128, 256, 256]);
    assert!(reads_kib(&mut [600, 750, 508].into_iter()).is_empty());
    assert_eq!(reads_kib(&mut [5, 900].into_iter()), [4, 4]);
}

#[test]
fn the_disk_is_told_that_each_segment_will_be_synced() {
    let (fs, log) = Watched::with_log();
    let ops = fs.during(".seg", || {
        let mut writer = log.segment_bytes(100).writer().unwrap();
        (0..3).for_each(|_| writer.append(&[&[1; 100]]).unwrap());
    });
    assert_eq!(ops.into_iter().filter(|op| *op == Op::WillSync).count(), 3);
}

#[test]
fn a_long_log_is_listed_neither_for_each_segment_read_nor_for_each_released() {
    let (fs, log) = Watched::with_log();
    let mut writer = log.clone().segment_bytes(1).writer().unwrap();
    let ends = [(); 200].map(|()| writer.commit(b"").map(|()| writer.position()).unwrap());
    let listings = |ops: Vec<Op>| ops.into_iter().filter(|op| *op == Op::List).count();
    let mut reader = log.reader().unwrap();
    assert_eq!(listings(fs.during("", || assert_eq!(reader.next_frame().unwrap(), None))), 1);

    // Each segment is one commit of 8 bytes. A 64th of the log is three of them, then one, then none.
    let kept_after = |index: usize| {
        log.release(ends[index]).unwrap();
        log.stored_bytes().unwrap() / 8
    };
    assert_eq!([0, 3, 4].map(kept_after), [199, 199, 195]);
    assert_eq!([134, 135, 136, 137].map(kept_after), [65, 65, 63, 62]);
}

#[test]
fn a_segment_holds_32_mib_unless_set() {
    let (_, log) = Watched::with_log();
    let mut writer = log.writer().unwrap();
    writer.append(&[&vec![0; (32 << 20) - 24]]).unwrap();
    writer.commit(b"").unwrap();
    assert!(!log.has_segment_before(u64::MAX).unwrap());
    writer.commit(b"").unwrap();
    assert!(log.has_segment_before(32 << 20).unwrap());
    assert!(!log.has_segment_before((32 << 20) - 1).unwrap());
}
