//! A log that a crash left, then damaged. While its checksums are as the damage left them, it gives
//! whole commits in order, with none missing below its mark, or an error. With its checksums mended
//! it may give anything, but it ends, and a writer that opens it can commit.
#![cfg_attr(fuzzing, no_main)]

use std::path::PathBuf;
use std::sync::Arc;

use tjnl_fs::{Fs, SimFs};
use tjnl_fuzz::{Input, files_under, restore};
use tjnl_log::{Error, Log, Position, Result};

const SEGMENT_HEADER_BYTES: usize = 44;
const SLOT_BYTES: usize = 64;
const SLOTS: [usize; 2] = [0, 512];
/// Where a segment's header has its first position, and where a slot has its two.
const START_AT: usize = 28;
const MARKS_AT: [usize; 2] = [36, 48];

/// The segments in order, then the mark.
type Files = Vec<(PathBuf, Vec<u8>)>;
/// The last commit's state, and the frames up to it.
type Content = (Vec<u8>, Vec<Vec<u8>>);

tjnl_fuzz::target!(run);

fn run(data: &[u8]) {
    let mut input = Input(data);
    let (original, allowed) = crashed(&mut input);
    let (mut files, forges, reader_first) = (original.clone(), input.flag(), input.flag());
    mend(&mut files);
    assert_eq!(files, original, "this target's picture of the format is out of date");

    let position = Position::from_bytes([input.byte(), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    while !input.is_empty() {
        let at = input.below(files.len());
        match input.below(16) {
            // Without its first segment, a log is one that has been released.
            0 if at > 0 => _ = files.remove(at),
            _ if forges => input.edit(&mut files[at].1),
            _ => input.damage(&mut files[at].1),
        }
    }
    if forges {
        mend(&mut files);
    }
    let found = recover(&restore(&files), reader_first, position);
    let segments_are_whole = files.starts_with(&original[..original.len() - 1]);
    match found {
        Ok(_) if forges => {}
        Ok(found) if segments_are_whole => assert_eq!(Some(&found), allowed.last()),
        // With a slot of the mark gone as well, an earlier commit may pass for the last.
        Ok(found) if files.last() != original.last() => {
            assert!(allowed.last().unwrap().1.starts_with(&found.1));
        }
        Ok(found) => assert!(allowed.contains(&found), "{found:?}"),
        Err(Error::Damaged { .. } | Error::NotFound(_)) => assert_ne!(files, original),
        Err(error) => assert!(forges, "{error}"),
    }
}

/// A log whose mark may be some commits behind, and its content at each commit from the mark on.
fn crashed(input: &mut Input<'_>) -> (Files, Vec<Content>) {
    let (fs, mark_path) = (SimFs::new(1), PathBuf::from("/log/mark"));
    let log = Log::create(Arc::new(fs.clone()), "/log".as_ref()).unwrap();
    let mut writer = log.segment_bytes(input.pick(&[1, 40, 100, 4000])).writer().unwrap();
    let (mut mark, mut allowed) = (fs.read(&mark_path).unwrap(), vec![Content::default()]);
    let mut frames = Vec::new();
    for number in 1..=input.below(8) as u8 {
        let kind = input.below(8);
        if kind < 5 {
            frames.push(vec![number; kind * 9]);
            writer.append(&[&frames[frames.len() - 1]]).unwrap();
            continue;
        }
        writer.commit(&[number]).unwrap();
        if kind > 5 {
            mark = fs.read(&mark_path).unwrap();
            allowed.clear();
        }
        allowed.push((vec![number], frames.clone()));
    }
    let mut files = files_under(&fs, "/log".as_ref());
    files.retain(|(path, _)| path.extension().is_some_and(|extension| extension == "seg"));
    files.push((mark_path, mark));
    (files, allowed)
}

/// What the log holds once it is recovered. A commit that is then added must follow exactly that.
fn recover(fs: &SimFs, reader_first: bool, position: Position) -> Result<Content> {
    let log = Log::open(Arc::new(fs.clone()), "/log".as_ref())?;
    if reader_first {
        let mut reader = log.reader()?;
        let _ = reader.seek_checked(position).and_then(|()| reader.next_frame().map(drop));
    }
    log.stored_bytes()?;
    let mut writer = log.writer()?;
    let before = read(&log)?;
    assert_eq!(writer.state(), before.0);
    writer.append(&[b"new"])?;
    writer.commit(b"state")?;
    let frames = [&before.1[..], &[b"new".to_vec()]].concat();
    assert_eq!(read(&log)?, (b"state".to_vec(), frames));
    log.release(writer.position())?;
    Ok(before)
}

fn read(log: &Log) -> Result<Content> {
    let (mut reader, mut frames) = (log.reader()?, Vec::new());
    while let Some(frame) = reader.next_frame()? {
        frames.push(frame.to_vec());
    }
    Ok((reader.state()?, frames))
}

/// Makes every checksum right for the bytes as they are, since a fuzzer cannot guess one.
fn mend(files: &mut Files) {
    let mut positions: Vec<[u8; Position::BYTES]> = Vec::new();
    let rechain = |positions: &[[u8; Position::BYTES]], stored: &mut [u8]| {
        if let Some(known) = positions.iter().rfind(|known| known[..8] == stored[..8]) {
            stored[..Position::BYTES].copy_from_slice(known);
        }
    };
    for (path, content) in files {
        if path.ends_with("mark") {
            for start in SLOTS {
                let Some(slot) = content.get_mut(start..start + SLOT_BYTES) else { continue };
                MARKS_AT.iter().for_each(|&at| rechain(&positions, &mut slot[at..]));
                seal(slot);
            }
        } else if let Some((header, frames)) = content.split_at_mut_checked(SEGMENT_HEADER_BYTES) {
            rechain(&positions, &mut header[START_AT..]);
            seal(header);
            mend_frames(*header[START_AT..].first_chunk().unwrap(), frames, &mut positions);
        }
    }
}

fn mend_frames(
    mut position: [u8; Position::BYTES],
    mut rest: &mut [u8],
    positions: &mut Vec<[u8; Position::BYTES]>,
) {
    loop {
        positions.push(position);
        let Some(&word) = rest.first_chunk() else { return };
        let length = 8 + (u32::from_le_bytes(word) & 0x7FFF_FFFF) as usize;
        let Some(frame) = rest.split_off_mut(..length) else { return };
        let sum =
            crc_fast::crc32_iscsi(&[&position[..], &word, &frame[8..]].concat()).to_le_bytes();
        frame[4..8].copy_from_slice(&sum);
        let offset = Position::from_bytes(position).offset().wrapping_add(length as u64);
        position[..8].copy_from_slice(&offset.to_le_bytes());
        position[8..].copy_from_slice(&sum);
    }
}

fn seal(block: &mut [u8]) {
    let (content, sum) = block.split_last_chunk_mut().unwrap();
    *sum = crc_fast::crc32_iscsi(content).to_le_bytes();
}
