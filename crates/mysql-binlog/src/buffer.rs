//! Buffers that grow with the bytes that really come, and not with a length that is only claimed.

use std::io::{self, BufRead};

use crate::Error;

/// A buffer of up to this size is kept for the next event.
pub(crate) const KEPT_BYTES: usize = 1 << 20;
const FIRST_BYTES: usize = 64 << 10;

/// Makes room for some more of `wanted` bytes in all: at most as many again as it holds.
pub(crate) fn grow(buffer: &mut Vec<u8>, wanted: usize) -> Result<(), Error> {
    let capacity = wanted.min(buffer.len().saturating_mul(2)).max(FIRST_BYTES);
    let more = capacity.saturating_sub(buffer.len());
    buffer.try_reserve_exact(more).map_err(|_| Error::NoMemory { bytes: wanted })
}

/// Empties a buffer, and gives its memory back if a huge event grew it.
pub(crate) fn reset(buffer: &mut Vec<u8>) {
    if buffer.capacity() > KEPT_BYTES {
        *buffer = Vec::new();
    }
    buffer.clear();
}

/// Whether the input has more. It waits until that is known.
pub(crate) fn has_more(input: &mut impl BufRead) -> io::Result<bool> {
    loop {
        match input.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result.map(|bytes| !bytes.is_empty()),
        }
    }
}

/// What the input has buffered, which is at least one byte.
pub(crate) fn available(input: &mut impl BufRead) -> io::Result<&[u8]> {
    if !has_more(input)? {
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the binary log ended early"));
    }
    input.fill_buf()
}

/// Copies from the input until the buffer holds `length` bytes.
pub(crate) fn fill(
    buffer: &mut Vec<u8>,
    input: &mut impl BufRead,
    length: usize,
) -> Result<(), Error> {
    while buffer.len() < length {
        if buffer.len() == buffer.capacity() {
            grow(buffer, length)?;
        }
        let bytes = available(input)?;
        let count = bytes.len().min(length.min(buffer.capacity()) - buffer.len());
        buffer.extend_from_slice(&bytes[..count]);
        input.consume(count);
    }
    Ok(())
}
