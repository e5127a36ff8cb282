//! Reads a write-ahead log, as section 4 of SQLite's file format describes it.
//!
//! This module needs nothing else of the crate, so that a fuzz target can include it.

use std::io::{self, ErrorKind, Read, Seek, SeekFrom};

const HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;
/// With its low bit set, checksums read big-endian words.
const MAGIC: u32 = 0x377f_0682;
const VERSION: u32 = 3_007_000;
const TABLE_LEAF: u8 = 0x0d;

/// A place between two frames of one generation of the log. A restart begins another generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WalPosition {
    header: [u8; HEADER_BYTES],
    offset: u64,
    /// What the next frame's checksum builds on. Unknown after an unsigned frame.
    checksum: Option<[u32; 2]>,
}

impl WalPosition {
    /// What names its generation.
    pub(crate) fn salt(&self) -> &[u8] {
        &self.header[16..24]
    }

    /// How many frames lie before it.
    pub(crate) fn frames(&self) -> u64 {
        let frame_bytes = FRAME_HEADER_BYTES as u64 + u64::from(word(&self.header, 8));
        (self.offset - HEADER_BYTES as u64) / frame_bytes
    }
}

/// A frame, which counts only if a commit frame follows, or it is one.
#[derive(Debug)]
pub(crate) struct Frame<'a> {
    pub(crate) page: &'a [u8],
    pub(crate) commits: bool,
    /// It has zeros for salt and checksum, so nothing vouches for it. After a rollback to a
    /// savepoint, SQLite before 3.50.2 can leave such frames in a commit, and reads them itself.
    pub(crate) unsigned: bool,
}

/// The valid frames of a log, in order.
#[derive(Debug)]
pub(crate) struct Frames<R> {
    file: R,
    place: WalPosition,
    buffer: Vec<u8>,
}

impl<R: Read + Seek> Frames<R> {
    /// Starts at `resume` if the log is still of that generation, else at its first frame.
    /// Gives `None` if the log has no valid header.
    pub(crate) fn open(mut file: R, resume: Option<WalPosition>) -> io::Result<Option<Self>> {
        let mut header = [0; HEADER_BYTES];
        file.rewind()?;
        if !fill(&mut file, &mut header)? {
            return Ok(None);
        }
        let (page_bytes, stored) = (word(&header, 8), [word(&header, 24), word(&header, 28)]);
        let valid = word(&header, 0) & !1 == MAGIC
            && word(&header, 4) == VERSION
            && page_bytes.is_power_of_two()
            && (512..=65_536).contains(&page_bytes)
            && checksum(&header, [0, 0], &header[..24]) == stored;
        if !valid {
            return Ok(None);
        }
        let first = WalPosition { header, offset: HEADER_BYTES as u64, checksum: Some(stored) };
        Self::at(file, resume.filter(|place| place.header == header).unwrap_or(first)).map(Some)
    }

    /// Starts at `place`, even after a restart: frames stay until a later generation overwrites them.
    pub(crate) fn at(mut file: R, place: WalPosition) -> io::Result<Self> {
        file.seek(SeekFrom::Start(place.offset))?;
        let buffer = vec![0; FRAME_HEADER_BYTES + word(&place.header, 8) as usize];
        Ok(Self { file, place, buffer })
    }

    /// The next frame, or `None` at the first that is missing, stale or torn.
    pub(crate) fn next_frame(&mut self) -> io::Result<Option<Frame<'_>>> {
        if !fill(&mut self.file, &mut self.buffer)? {
            return Ok(None);
        }
        let (head, page) = self.buffer.split_at(FRAME_HEADER_BYTES);
        let header = &self.place.header;
        let (unsigned, stored) = (head[8..] == [0; 16], [word(head, 16), word(head, 20)]);
        let follows = |last| checksum(header, checksum(header, last, &head[..8]), page) == stored;
        let is_valid = || head[8..16] == header[16..24] && self.place.checksum.is_none_or(follows);
        if word(head, 0) == 0 || !unsigned && !is_valid() {
            return Ok(None);
        }
        self.place.checksum = (!unsigned).then_some(stored);
        self.place.offset += self.buffer.len() as u64;
        Ok(Some(Frame { page, commits: word(head, 4) != 0, unsigned }))
    }

    /// Just after the last frame that was returned.
    pub(crate) fn place(&self) -> WalPosition {
        self.place
    }
}

/// If `page` is a leaf of a table whose first column is its rowid and whose second is an integer,
/// those two of its last row. Any other page gives `None` or numbers that mean nothing.
pub(crate) fn last_row(page: &[u8]) -> Option<(i64, i64)> {
    let half = |at: usize| Some(usize::from(u16::from_be_bytes(*page.get(at..)?.first_chunk()?)));
    if *page.first()? != TABLE_LEAF {
        return None;
    }
    let cell = page.get(half(8 + 2 * half(3)?.checked_sub(1)?)?..)?;
    let (_payload_bytes, cell) = varint(cell)?;
    let (rowid, record) = varint(cell)?;
    let (header_bytes, types) = varint(record)?;
    let width = match *types.first_chunk()? {
        [0, serial_type @ 1..=4] => usize::from(serial_type),
        [0, 5] => 6,
        [0, 6] => 8,
        _ => return None,
    };
    let (first, rest) =
        record.get(usize::try_from(header_bytes).ok()?..)?.get(..width)?.split_first()?;
    Some((rowid, rest.iter().fold(i64::from(*first as i8), |n, &byte| n << 8 | i64::from(byte))))
}

fn varint(bytes: &[u8]) -> Option<(i64, &[u8])> {
    let mut value = 0;
    for (at, &byte) in bytes.iter().enumerate() {
        if at == 8 {
            return Some((value << 8 | i64::from(byte), &bytes[9..]));
        }
        value = value << 7 | i64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some((value, &bytes[at + 1..]));
        }
    }
    None
}

fn checksum(header: &[u8; HEADER_BYTES], [mut a, mut b]: [u32; 2], bytes: &[u8]) -> [u32; 2] {
    let big_endian = header[3] & 1 == 1;
    for &pair in bytes.as_chunks().0 {
        let (first, second) = if big_endian {
            let both = u64::from_be_bytes(pair);
            ((both >> 32) as u32, both as u32)
        } else {
            let both = u64::from_le_bytes(pair);
            (both as u32, (both >> 32) as u32)
        };
        a = a.wrapping_add(first).wrapping_add(b);
        b = b.wrapping_add(second).wrapping_add(a);
    }
    [a, b]
}

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

fn fill(file: &mut impl Read, buffer: &mut [u8]) -> io::Result<bool> {
    match file.read_exact(buffer) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(false),
        other => other.map(|()| true),
    }
}
