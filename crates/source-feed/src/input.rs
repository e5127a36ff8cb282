//! Bytes from a file, a pipe or a reader, and the lines in them.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tjnl_model::stage::Wait;

pub(crate) const MAX_LINE_BYTES: usize = 64 << 20;
const READ_BYTES: usize = 256 << 10;

pub(crate) trait Rewindable: Read + Seek + Send {}
impl<T: Read + Seek + Send> Rewindable for T {}

/// Where the bytes come from.
pub(crate) enum Input {
    /// Read up to the `length` that it had, so that a busy writer cannot put off the end.
    Stored {
        reader: Box<dyn Rewindable>,
        offset: u64,
        length: u64,
    },
    /// Never read unless that will not block.
    Pipe(File),
    Reader(Box<dyn Read + Send>),
}

#[derive(PartialEq)]
pub(crate) enum Scan {
    More,
    Enough,
}

impl Input {
    pub(crate) fn stored(mut reader: Box<dyn Rewindable>) -> io::Result<Self> {
        let length = reader.seek(SeekFrom::End(0))?;
        reader.rewind()?;
        Ok(Self::Stored { reader, offset: 0, length })
    }

    pub(crate) fn is_stored(&self) -> bool {
        matches!(self, Self::Stored { .. })
    }

    /// Reads a stored input from its start until `take` has had enough, and takes it back there.
    /// `take` is given each line, and whether a newline ends it.
    pub(crate) fn scan(&mut self, mut take: impl FnMut(&[u8], bool) -> Scan) -> io::Result<()> {
        let mut lines = Lines::default();
        'reading: while self.is_stored() && !lines.rest_is_too_long() {
            if lines.fill(self)? == 0 {
                take(lines.rest().1, false);
                break;
            }
            while let Some((_, line)) = lines.next() {
                if take(line, true) == Scan::Enough {
                    break 'reading;
                }
            }
        }
        self.rewind()
    }

    /// Takes a stored input back to its start.
    fn rewind(&mut self) -> io::Result<()> {
        let Self::Stored { reader, offset, .. } = self else { return Ok(()) };
        *offset = 0;
        reader.rewind()
    }

    /// Takes in what a stored input has gained. Returns false if it has shrunk instead.
    pub(crate) fn extend(&mut self) -> io::Result<bool> {
        let Self::Stored { reader, offset, length } = self else { return Ok(true) };
        *length = reader.seek(SeekFrom::End(0))?;
        reader.seek(SeekFrom::Start(*offset))?;
        Ok(length >= offset)
    }

    pub(crate) fn wait(&self, at_most: Duration) -> io::Result<Wait> {
        match self {
            Self::Pipe(pipe) => readable(pipe, at_most).map(|_| Wait::Done),
            Self::Stored { .. } | Self::Reader(_) => Ok(Wait::PollAfter(at_most)),
        }
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Stored { reader, offset, length } => {
                let count = reader.take(*length - *offset).read(buffer)?;
                *offset += count as u64;
                Ok(count)
            }
            Self::Pipe(pipe) if readable(pipe, Duration::ZERO)? => pipe.read(buffer),
            Self::Pipe(_) => Err(ErrorKind::WouldBlock.into()),
            Self::Reader(reader) => reader.read(buffer),
        }
    }
}

fn readable(pipe: &File, at_most: Duration) -> io::Result<bool> {
    let timeout = Timespec::try_from(at_most).ok();
    match poll(&mut [PollFd::new(pipe, PollFlags::IN)], timeout.as_ref()) {
        Ok(ready) => Ok(ready > 0),
        // A signal may be the request to stop, which the caller must get to see.
        Err(rustix::io::Errno::INTR) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Splits bytes into lines, which come without a byte order mark or the white space around them.
#[derive(Default)]
pub(crate) struct Lines {
    buffer: Vec<u8>,
    /// `start..end` has been read and not taken; `start..searched` holds no newline.
    start: usize,
    searched: usize,
    end: usize,
    newlines: u64,
}

impl Lines {
    /// The next line that is whole and not blank, and its number.
    pub(crate) fn next(&mut self) -> Option<(u64, &[u8])> {
        loop {
            let Some(found) = memchr::memchr(b'\n', &self.buffer[self.searched..self.end]) else {
                self.searched = self.end;
                return None;
            };
            let line = self.start..self.searched + found;
            (self.start, self.searched) = (line.end + 1, line.end + 1);
            self.newlines += 1;
            if !trim(&self.buffer[line.clone()]).is_empty() {
                return Some((self.newlines, trim(&self.buffer[line])));
            }
        }
    }

    /// Once there is no [`next`](Self::next): what follows the last newline, and its number.
    pub(crate) fn rest(&self) -> (u64, &[u8]) {
        (self.newlines + 1, trim(&self.buffer[self.start..self.end]))
    }

    pub(crate) fn take_rest(&mut self) {
        (self.start, self.searched) = (self.end, self.end);
    }

    pub(crate) fn rest_is_too_long(&self) -> bool {
        self.end - self.start > MAX_LINE_BYTES
    }

    /// Reads once, and returns how many bytes came. The rest must not be too long.
    pub(crate) fn fill(&mut self, input: &mut dyn Read) -> io::Result<usize> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.searched, self.end) = (self.searched - self.start, self.end - self.start);
            self.start = 0;
        }
        let room = (self.end + READ_BYTES).min(MAX_LINE_BYTES + 1);
        if self.buffer.is_empty() {
            self.buffer = vec![0; room];
        } else if self.buffer.len() < room {
            self.buffer.reserve_exact(
                room.next_power_of_two().min(MAX_LINE_BYTES + 1) - self.buffer.len(),
            );
            self.buffer.resize(room, 0);
        }
        loop {
            match input.read(&mut self.buffer[self.end..room]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => return result.inspect(|count| self.end += count),
            }
        }
    }
}

/// A byte order mark may open any line, since files that each have one get joined.
fn trim(line: &[u8]) -> &[u8] {
    tjnl_text::without_bom(line).trim_ascii()
}
