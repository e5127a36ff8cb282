//! MySQL's compressed transaction: one event that holds the others as a zstd stream.
//!
//! It can be far larger than memory, so it is unpacked as it arrives, one inner event at a time.

use std::io::BufRead;
use std::ops::Range;

use crc_fast::Digest;
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use crate::header::{CHECKSUM_BYTES, HEADER_BYTES, Header, kind, new_digest};
use crate::numbers::packed;
use crate::{Error, buffer};

const MALFORMED: Error = Error::Malformed { kind: kind::PAYLOAD };

/// The fields that come before the stream.
const FIELD_END: u64 = 0;
const FIELD_PACKED_BYTES: u64 = 1;
const FIELD_METHOD: u64 = 2;
const FIELD_PLAIN_BYTES: u64 = 3;
const METHOD_ZSTD: u64 = 0;
const METHOD_NONE: u64 = 255;

/// What is kept from one compressed transaction to the next, so that a small one allocates nothing.
#[derive(Default)]
pub(crate) struct Workspace {
    zstd: Option<Decoder<'static>>,
    plain: Vec<u8>,
    /// How much of `plain` has been given out.
    given: usize,
}

impl Workspace {
    pub(crate) fn bytes(&self, range: Range<usize>) -> &[u8] {
        &self.plain[range]
    }

    /// Gives back the memory that a huge event took, once that event has been given out.
    pub(crate) fn shrink(&mut self) {
        if self.plain.capacity() > buffer::KEPT_BYTES {
            self.plain = self.plain[self.given..].to_vec();
            self.given = 0;
        }
    }

    fn unread(&self) -> &[u8] {
        &self.plain[self.given..]
    }
}

/// A compressed transaction that is being read.
pub(crate) struct Payload {
    pub(crate) header: Header,
    digest: Option<Digest>,
    /// What the input still has of the event, apart from its checksum.
    bytes_left: usize,
    is_compressed: bool,
    is_between_frames: bool,
    plain_bytes: u64,
    claimed_plain_bytes: Option<u64>,
}

/// An event inside a compressed transaction.
pub(crate) struct Inner {
    pub(crate) header: Header,
    /// Where the workspace has it.
    pub(crate) range: Range<usize>,
    pub(crate) is_last: bool,
}

impl Payload {
    /// Reads up to the stream. The input is just past the header.
    pub(crate) fn open(
        header_bytes: &[u8; HEADER_BYTES],
        has_checksum: bool,
        input: &mut impl BufRead,
    ) -> Result<Payload, Error> {
        let header = Header::new(header_bytes);
        let frame_bytes = HEADER_BYTES + if has_checksum { CHECKSUM_BYTES } else { 0 };
        let mut payload = Payload {
            header,
            digest: has_checksum.then(new_digest),
            bytes_left: (header.length as usize).checked_sub(frame_bytes).ok_or(MALFORMED)?,
            is_compressed: true,
            is_between_frames: true,
            plain_bytes: 0,
            claimed_plain_bytes: None,
        };
        payload.sign(header_bytes);
        payload.read_fields(input)?;
        Ok(payload)
    }

    /// Unpacks the next event. If that is the last, the checksum of the whole has been verified.
    pub(crate) fn next(
        &mut self,
        work: &mut Workspace,
        input: &mut impl BufRead,
    ) -> Result<Inner, Error> {
        self.unpack_until(HEADER_BYTES, work, input)?;
        let header = Header::new(work.unread().first_chunk().ok_or(MALFORMED)?);
        let length = header.held_length()?;
        // The byte after the event shows whether another follows.
        self.unpack_until(length + 1, work, input)?;
        let is_last = work.unread().len() <= length;
        if is_last {
            self.close(work, input)?;
        }
        if work.unread().len() < length {
            return Err(MALFORMED);
        }
        let range = work.given..work.given + length;
        work.given = range.end;
        Ok(Inner { header, range, is_last })
    }

    fn read_fields(&mut self, input: &mut impl BufRead) -> Result<(), Error> {
        let (mut packed_bytes, mut method) = (None, None);
        loop {
            let field = self.read_number(input)?;
            if field == FIELD_END {
                break;
            }
            let length = self.read_number(input)?;
            match field {
                FIELD_PACKED_BYTES => packed_bytes = Some(self.read_number(input)?),
                FIELD_METHOD => method = Some(self.read_number(input)?),
                FIELD_PLAIN_BYTES => self.claimed_plain_bytes = Some(self.read_number(input)?),
                _ => (0..length).try_for_each(|_| self.read_byte(input).map(drop))?,
            }
        }
        self.is_compressed = match method.ok_or(MALFORMED)? {
            METHOD_ZSTD => true,
            METHOD_NONE => false,
            _ => return Err(Error::Unsupported("a method of compression")),
        };
        if packed_bytes == Some(self.bytes_left as u64) { Ok(()) } else { Err(MALFORMED) }
    }

    fn read_number(&mut self, input: &mut impl BufRead) -> Result<u64, Error> {
        let mut bytes = [0; 9];
        for at in 0..bytes.len() {
            bytes[at] = self.read_byte(input)?;
            if let Ok((_, number)) = packed(&bytes[..=at]) {
                return Ok(number);
            }
        }
        Err(MALFORMED)
    }

    fn read_byte(&mut self, input: &mut impl BufRead) -> Result<u8, Error> {
        self.bytes_left = self.bytes_left.checked_sub(1).ok_or(MALFORMED)?;
        let byte = buffer::available(input)?[0];
        input.consume(1);
        self.sign(&[byte]);
        Ok(byte)
    }

    fn sign(&mut self, bytes: &[u8]) {
        if let Some(digest) = &mut self.digest {
            digest.update(bytes);
        }
    }

    /// Unpacks until `wanted` bytes are unread, or the stream ends.
    fn unpack_until(
        &mut self,
        wanted: usize,
        work: &mut Workspace,
        input: &mut impl BufRead,
    ) -> Result<(), Error> {
        if work.unread().len() >= wanted {
            return Ok(());
        }
        work.plain.drain(..std::mem::take(&mut work.given));
        while work.plain.len() < wanted {
            if work.plain.len() == work.plain.capacity() {
                buffer::grow(&mut work.plain, wanted)?;
            }
            let before = work.plain.len();
            let packed = if self.bytes_left == 0 { &[] } else { buffer::available(input)? };
            let packed = &packed[..packed.len().min(self.bytes_left)];
            let used = self.unpack(packed, work)?;
            self.sign(&packed[..used]);
            input.consume(used);
            self.bytes_left -= used;
            self.plain_bytes += (work.plain.len() - before) as u64;
            if used == 0 && work.plain.len() == before {
                break;
            }
        }
        Ok(())
    }

    /// Unpacks into the spare room of the workspace, and says how many bytes it took.
    fn unpack(&mut self, packed: &[u8], work: &mut Workspace) -> Result<usize, Error> {
        let filled = work.plain.len();
        if !self.is_compressed {
            let count = packed.len().min(work.plain.capacity() - filled);
            work.plain.extend_from_slice(&packed[..count]);
            return Ok(count);
        }
        if packed.is_empty() && self.is_between_frames {
            return Ok(0);
        }
        let zstd = match &mut work.zstd {
            Some(zstd) => zstd,
            none => none.insert(Decoder::new()?),
        };
        let mut packed = InBuffer::around(packed);
        let mut plain = OutBuffer::around_pos(&mut work.plain, filled);
        self.is_between_frames = zstd.run(&mut packed, &mut plain).map_err(|_| MALFORMED)? == 0;
        Ok(packed.pos())
    }

    fn close(&mut self, work: &mut Workspace, input: &mut impl BufRead) -> Result<(), Error> {
        let is_whole = self.is_between_frames || self.claimed_plain_bytes == Some(self.plain_bytes);
        if self.bytes_left > 0 || !is_whole {
            return Err(MALFORMED);
        }
        if let Some(digest) = &self.digest {
            let mut stored = [0; CHECKSUM_BYTES];
            input.read_exact(&mut stored)?;
            if digest.finalize() != u64::from(u32::from_le_bytes(stored)) {
                return Err(Error::Checksum { kind: kind::PAYLOAD });
            }
        }
        // A long stream fills the decoder's window, which is large at a high level of compression.
        if !self.is_between_frames || self.plain_bytes > buffer::KEPT_BYTES as u64 {
            work.zstd = None;
        }
        Ok(())
    }
}
