//! The journal header.
//!
//! `body length i32 | header length i32 | identifier i16 | capturing system i16 | transaction count
//! i16 | record count i16 | version u8 | flags u8 | place u48 | set of layouts u64`.
//! It is little-endian whatever its records are.
//!
//! Only two kinds of message have version 2: a piece of a transaction's table changes, whose record
//! count is 0, and a checkpoint with stale tables, whose last field names their list.

use bytes::BufMut;
use nom::Parser;
use nom::bytes::complete::take;
use nom::number::complete::{le_u16, le_u32, le_u64};

use crate::fixed::{ByteOrder, Framing};
use crate::item::at;
use crate::parse::located;
use crate::{Error, LayoutId, Result};

/// The length of the journal header.
pub const HEADER_BYTES: usize = 32;
/// The least that a queue's `max_message` may be.
pub const MIN_BYTES: usize = 256;
/// The most that a queue's `max_message` may be.
pub const MAX_BYTES: usize = 2_088_960;
/// The most records in one message.
pub const MAX_RECORDS: u16 = 32_767;

const IDENTIFIER: u16 = 1;
const LINUX: u16 = 0x0301;
const PLAIN_VERSION: u8 = 1;
const VERSION: u8 = 2;

const CHECKPOINT: u8 = 1;
/// The record began in an earlier message.
const CONTINUED: u8 = 1 << 1;
/// The record goes on in the next message.
const CONTINUES: u8 = 1 << 2;
const ENDS_TRANSACTION: u8 = 1 << 3;
const MERGED: u8 = 1 << 4;
const CHECKPOINT_ITEM: u8 = 1 << 5;
const NO_TAGS: u8 = 1 << 6;
const BIG_ENDIAN: u8 = 1 << 7;

/// What a message's body is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// This many whole records, up to [`MAX_RECORDS`]. With none it is
    /// [`TABLE_CHANGES`](Self::TABLE_CHANGES).
    Records(u16),
    /// The first piece of a record.
    FirstPiece,
    /// A piece that is neither first nor last.
    MiddlePiece,
    /// The last piece of a record.
    LastPiece,
    /// A checkpoint.
    Checkpoint,
}

impl Content {
    /// A piece of the [list](crate::write_table_changes) of table changes that a transaction reports.
    /// The pieces come before its records, and it may have none of those.
    pub const TABLE_CHANGES: Self = Self::Records(0);
}

/// What the cut rule must know of a message, in the one byte that a queue shows without its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Tag {
    /// It ends with a record's end.
    EndsRecord = 1,
    /// It ends inside a record, or among the table changes that stay with the record after them.
    InsideRecord = 2,
    /// It is a checkpoint.
    Checkpoint = 3,
}

impl Tag {
    /// The tag with this number. Messages that are not a distributor's have none.
    pub fn from_byte(byte: u8) -> Option<Self> {
        [Self::EndsRecord, Self::InsideRecord, Self::Checkpoint]
            .into_iter()
            .find(|tag| *tag as u8 == byte)
    }
}

/// A journal header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// What the body is.
    pub content: Content,
    /// The place in its transaction of the body's first record, from 1 to 2⁴⁸ − 1.
    pub place: u64,
    /// Whether it is its transaction's last message.
    pub ends_transaction: bool,
    /// Whether its transaction may be several commits.
    pub merged: bool,
    /// Whether each record ends with an invalid checkpoint item, which extraction removes.
    pub checkpoint_item: bool,
    /// For fixed records, the id of the set of layouts that they are read under, and their framing.
    pub fixed: Option<(LayoutId, Framing)>,
    /// For a checkpoint, the id of the list of its stale tables, if it has any. The queue keeps the
    /// list as an [attachment](super::CheckpointRecord::attachment_name).
    pub stale_tables: Option<LayoutId>,
}

impl Header {
    /// The header of a transaction's only message. Set the other fields as needed.
    pub fn new(content: Content) -> Self {
        Self {
            content,
            place: 1,
            ends_transaction: true,
            merged: false,
            checkpoint_item: false,
            fixed: None,
            stale_tables: None,
        }
    }

    /// How its records are framed.
    pub fn framing(&self) -> Framing {
        self.fixed.map(|(_, framing)| framing).unwrap_or_default()
    }

    /// The tag to put the message with.
    pub fn tag(&self) -> Tag {
        match self.content {
            Content::TABLE_CHANGES if !self.ends_transaction => Tag::InsideRecord,
            Content::Records(_) | Content::LastPiece => Tag::EndsRecord,
            Content::FirstPiece | Content::MiddlePiece => Tag::InsideRecord,
            Content::Checkpoint => Tag::Checkpoint,
        }
    }

    /// Its bytes, for a body of this length.
    pub fn to_bytes(&self, body_bytes: usize) -> [u8; HEADER_BYTES] {
        let (transactions, records, kind) = match self.content {
            Content::Records(count) => (1, count, 0),
            Content::FirstPiece => (1, 1, CONTINUES),
            Content::MiddlePiece => (1, 1, CONTINUED | CONTINUES),
            Content::LastPiece => (1, 1, CONTINUED),
            Content::Checkpoint => (0, 1, CHECKPOINT),
        };
        let flag = |set: bool, bit: u8| if set { bit } else { 0 };
        let flags = kind
            | flag(self.ends_transaction, ENDS_TRANSACTION)
            | flag(self.merged, MERGED)
            | flag(self.checkpoint_item, CHECKPOINT_ITEM)
            | flag(!self.framing().tags, NO_TAGS)
            | flag(self.framing().byte_order == ByteOrder::Big, BIG_ENDIAN);
        let mut bytes = [0; HEADER_BYTES];
        let mut out = &mut bytes[..];
        out.put_u32_le(body_bytes as u32);
        out.put_u32_le(HEADER_BYTES as u32);
        for field in [IDENTIFIER, LINUX, transactions, records] {
            out.put_u16_le(field);
        }
        let is_plain = self.content != Content::TABLE_CHANGES && self.stale_tables.is_none();
        let version = if is_plain { PLAIN_VERSION } else { VERSION };
        out.put_u64_le(self.place << 16 | u64::from(flags) << 8 | u64::from(version));
        let attachment = self.stale_tables.or(self.fixed.map(|(set, _)| set));
        out.put_slice(&attachment.map_or([0; 8], |id| id.0));
        bytes
    }

    /// Reads a whole message, to its header and its body.
    pub fn parse(message: &[u8]) -> Result<(Self, &[u8])> {
        let mut fields = (le_u32, le_u32, le_u16, le_u16, le_u16, le_u16, le_u64, take(8u8));
        let (body, (_, header_bytes, identifier, _, _, records, ours, set)) =
            located(message, fields.parse(message))?;
        if (header_bytes, identifier) != (HEADER_BYTES as u32, IDENTIFIER) {
            return Err(Error::damaged(4, "the message has no journal header"));
        }
        let (version, flags, place) = (ours as u8, (ours >> 8) as u8, ours >> 16);
        if version > VERSION {
            return Err(Error::Newer { what: "message", version });
        }
        let content = match flags & (CHECKPOINT | CONTINUED | CONTINUES) {
            0 if version == VERSION => Content::TABLE_CHANGES,
            0 => Content::Records(records.clamp(1, MAX_RECORDS)),
            CONTINUES => Content::FirstPiece,
            CONTINUED => Content::LastPiece,
            CHECKPOINT => Content::Checkpoint,
            _ => Content::MiddlePiece,
        };
        let byte_order = if flags & BIG_ENDIAN == 0 { ByteOrder::Little } else { ByteOrder::Big };
        let framing = Framing { tags: flags & NO_TAGS == 0, byte_order };
        let attachment = (set != [0; 8]).then(|| LayoutId(at(set, 0)));
        let is_stale = content == Content::Checkpoint && version == VERSION;
        let header = Self {
            content,
            place,
            ends_transaction: flags & ENDS_TRANSACTION != 0,
            merged: flags & MERGED != 0,
            checkpoint_item: flags & CHECKPOINT_ITEM != 0,
            fixed: attachment.filter(|_| !is_stale).map(|set| (set, framing)),
            stale_tables: attachment.filter(|_| is_stale),
        };
        // There is one way to write a header, so writing it again checks every other field.
        match header.to_bytes(body.len()).iter().zip(message).position(|(a, b)| a != b) {
            Some(offset) => Err(Error::damaged(offset, "the journal header does not add up")),
            None => Ok((header, body)),
        }
    }
}
