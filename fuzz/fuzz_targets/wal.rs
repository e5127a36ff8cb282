//! Any bytes as a SQLite write-ahead log and as a page: no panic, reading can resume after any
//! frame, and a frame with a changed byte is never taken for a signed one.
#![cfg_attr(fuzzing, no_main)]

#[path = "../../crates/source-sqlite/src/wal.rs"]
mod wal;

use std::io::Cursor;

use wal::{Frames, WalPosition};

const PAGE_BYTES: usize = 512;
const FRAME_BYTES: usize = 24 + PAGE_BYTES;

tjnl_fuzz::target!(run);

fn run(data: &[u8]) {
    wal::last_row(data);
    read(data, None);

    // A fuzzer cannot guess checksums, so the data also becomes the pages of a valid log.
    let Some((&[order, high, low], pages)) = data.split_first_chunk() else { return };
    let mut log = signed(pages, order & 1);
    let frames = read(&log, None);
    assert_eq!(frames.len(), pages.len().div_ceil(PAGE_BYTES));
    for (at, (place, _)) in frames.iter().enumerate() {
        assert_eq!((place.frames(), place.salt()), (at as u64 + 1, &log[16..24]));
        assert_eq!(read(&log, Some(*place)), frames[at + 1..]);
    }
    let at = usize::from(u16::from_be_bytes([high, low])) % log.len();
    log[at] ^= order | 1;
    assert_eq!(read(&log, None), frames[..at.saturating_sub(32) / FRAME_BYTES]);
}

/// Where each frame ends and whether it commits, up to the first that is not signed.
fn read(log: &[u8], resume: Option<WalPosition>) -> Vec<(WalPosition, bool)> {
    let Some(mut frames) = Frames::open(Cursor::new(log), resume).unwrap() else { return vec![] };
    let mut found = Vec::new();
    while let Some(frame) = frames.next_frame().unwrap().filter(|frame| !frame.unsigned) {
        wal::last_row(frame.page);
        let commits = frame.commits;
        found.push((frames.place(), commits));
    }
    found
}

fn signed(pages: &[u8], big_endian: u8) -> Vec<u8> {
    let mut sum = [0_u32; 2];
    let mut sign = |bytes: &[u8]| {
        let word = if big_endian == 1 { u32::from_be_bytes } else { u32::from_le_bytes };
        for (at, &four) in bytes.as_chunks().0.iter().enumerate() {
            sum[at % 2] = sum[at % 2].wrapping_add(word(four)).wrapping_add(sum[1 - at % 2]);
        }
        sum.map(u32::to_be_bytes).concat()
    };
    let header =
        [0x377f_0682 + u32::from(big_endian), 3_007_000, PAGE_BYTES as u32, 0, 0x0101, 0x0202];
    let mut log = header.map(u32::to_be_bytes).concat();
    log.extend(sign(&log));
    for page in pages.chunks(PAGE_BYTES) {
        let mut page = page.to_vec();
        page.resize(PAGE_BYTES, 0);
        let head = [2, u32::from(page[1] & 1)].map(u32::to_be_bytes).concat();
        let checksum = sign(&[&head[..], &page].concat());
        log.extend([&head, &log[16..24], &checksum, &page].concat());
    }
    log
}
