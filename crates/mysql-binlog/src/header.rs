//! The header that opens every event, and the checksum that may close it.

use crc_fast::{CrcAlgorithm, Digest};

use crate::Error;

pub(crate) const HEADER_BYTES: usize = 19;
pub(crate) const CHECKSUM_BYTES: usize = 4;
/// No server sends a replica a packet of more than 1 GiB and some room for headers.
const MAX_EVENT_BYTES: usize = (1 << 30) + (1 << 20);

/// The codes of the types of event. Those from 160 on are MariaDB's.
pub(crate) mod kind {
    pub(crate) const QUERY: u8 = 2;
    pub(crate) const STOP: u8 = 3;
    pub(crate) const ROTATE: u8 = 4;
    pub(crate) const INTEGER_VARIABLE: u8 = 5;
    pub(crate) const APPEND_BLOCK: u8 = 9;
    pub(crate) const DELETE_FILE: u8 = 11;
    pub(crate) const RANDOM_SEED: u8 = 13;
    pub(crate) const USER_VARIABLE: u8 = 14;
    pub(crate) const FORMAT: u8 = 15;
    pub(crate) const XID: u8 = 16;
    pub(crate) const BEGIN_LOAD: u8 = 17;
    pub(crate) const EXECUTE_LOAD: u8 = 18;
    pub(crate) const TABLE_MAP: u8 = 19;
    pub(crate) const INSERT_V1: u8 = 23;
    pub(crate) const DELETE_V1: u8 = 25;
    pub(crate) const INCIDENT: u8 = 26;
    pub(crate) const HEARTBEAT: u8 = 27;
    pub(crate) const IGNORABLE: u8 = 28;
    pub(crate) const ROWS_QUERY: u8 = 29;
    pub(crate) const INSERT_V2: u8 = 30;
    pub(crate) const DELETE_V2: u8 = 32;
    pub(crate) const GTID: u8 = 33;
    pub(crate) const ANONYMOUS_GTID: u8 = 34;
    pub(crate) const PREVIOUS_GTIDS: u8 = 35;
    pub(crate) const TRANSACTION_CONTEXT: u8 = 36;
    pub(crate) const VIEW_CHANGE: u8 = 37;
    pub(crate) const XA_PREPARE: u8 = 38;
    pub(crate) const PARTIAL_UPDATE: u8 = 39;
    pub(crate) const PAYLOAD: u8 = 40;
    pub(crate) const HEARTBEAT_V2: u8 = 41;
    pub(crate) const TAGGED_GTID: u8 = 42;
    pub(crate) const ANNOTATE_ROWS: u8 = 160;
    pub(crate) const CHECKPOINT: u8 = 161;
    pub(crate) const MARIADB_GTID: u8 = 162;
    pub(crate) const GTID_LIST: u8 = 163;
    pub(crate) const START_ENCRYPTION: u8 = 164;
    pub(crate) const COMPRESSED_QUERY: u8 = 165;
    pub(crate) const COMPRESSED_INSERT_V1: u8 = 166;
    pub(crate) const COMPRESSED_DELETE_V1: u8 = 168;
    pub(crate) const COMPRESSED_INSERT_V2: u8 = 169;
    pub(crate) const COMPRESSED_DELETE_V2: u8 = 171;
}

/// The bits of a header's flags.
pub(crate) mod flag {
    pub(crate) const FILE_IN_USE: u16 = 0x01;
    pub(crate) const THREAD_SPECIFIC: u16 = 0x04;
    pub(crate) const ARTIFICIAL: u16 = 0x20;
    pub(crate) const IGNORABLE: u16 = 0x80;
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub(crate) seconds: u32,
    pub(crate) kind: u8,
    pub(crate) server: u32,
    pub(crate) length: u32,
    next_offset: u32,
    flags: u16,
}

impl Header {
    pub(crate) fn new(bytes: &[u8; HEADER_BYTES]) -> Header {
        let number = |at: usize| u32::from_le_bytes(std::array::from_fn(|byte| bytes[at + byte]));
        Header {
            seconds: number(0),
            kind: bytes[4],
            server: number(5),
            length: number(9),
            next_offset: number(13),
            flags: u16::from_le_bytes([bytes[17], bytes[18]]),
        }
    }

    pub(crate) fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    /// Whether the server made the event up for this reader. MySQL does not flag its heartbeats.
    pub(crate) fn is_artificial(&self) -> bool {
        self.has(flag::ARTIFICIAL) || matches!(self.kind, kind::HEARTBEAT | kind::HEARTBEAT_V2)
    }

    pub(crate) fn end(&self) -> Option<u32> {
        (self.next_offset != 0 && !self.is_artificial()).then_some(self.next_offset)
    }

    /// The length of an event that is to be held in memory whole.
    pub(crate) fn held_length(&self) -> Result<usize, Error> {
        match self.length as usize {
            ..HEADER_BYTES => Err(self.malformed()),
            bytes => within_limit(bytes),
        }
    }

    pub(crate) fn malformed(&self) -> Error {
        Error::Malformed { kind: self.kind }
    }

    /// The whole event without its checksum, if it ends with the right one.
    pub(crate) fn verified<'a>(&self, event: &'a [u8]) -> Option<&'a [u8]> {
        let (signed, stored) = event.split_last_chunk::<CHECKSUM_BYTES>()?;
        let (header, body) = signed.split_at_checked(HEADER_BYTES)?;
        let computed = if self.kind == kind::FORMAT {
            // The server clears this flag in place when it closes the file, so it is never signed.
            let mut digest = new_digest();
            digest.update(&header[..HEADER_BYTES - 2]);
            digest.update(&(self.flags & !flag::FILE_IN_USE).to_le_bytes());
            digest.update(body);
            digest.finalize() as u32
        } else {
            crc_fast::crc32_iso_hdlc(signed)
        };
        (computed == u32::from_le_bytes(*stored)).then_some(signed)
    }
}

pub(crate) fn new_digest() -> Digest {
    Digest::new(CrcAlgorithm::Crc32IsoHdlc)
}

pub(crate) fn within_limit(bytes: usize) -> Result<usize, Error> {
    if bytes > MAX_EVENT_BYTES { Err(Error::TooLong { bytes }) } else { Ok(bytes) }
}
