//! What the logs hold. A commit's state is a version byte and JSON; a new log's is empty.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use tjnl_log::Position;
use tjnl_queue::store::{Bookmark, Boundary, Deliveries, Depth, Entry, Stamp};
use tjnl_queue::{Address, Name, Queue};

use crate::dir::{Failure, Result};
use crate::long_state::Chain;

const VERSION: u8 = 1;
/// Of a consumer's commit that names a [`Chain`], and of no other.
pub(crate) const CHAIN_VERSION: u8 = 2;
/// No queue comes near this many messages or bytes, and adding to more could wrap round.
pub(crate) const MAX_COUNT: u64 = 1 << 62;
const OUT_OF_RANGE: &str = "a count is out of range";

pub(crate) fn encode(state: &impl Serialize) -> Result<Vec<u8>> {
    encode_as(VERSION, state)
}

pub(crate) fn encode_as(version: u8, state: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = vec![version];
    serde_json::to_writer(&mut bytes, state).map_err(|error| Failure::Format(error.to_string()))?;
    Ok(bytes)
}

pub(crate) fn decode<T: DeserializeOwned + Default>(bytes: &[u8]) -> Result<T> {
    match bytes {
        [] => Ok(T::default()),
        [VERSION | CHAIN_VERSION, json @ ..] => {
            serde_json::from_slice(json).map_err(|error| error.to_string())
        }
        [version, ..] => {
            Err(format!("version {version} is newer than this program; upgrade the program"))
        }
    }
    .map_err(Failure::Format)
}

fn count<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<u64, D::Error> {
    let count = u64::deserialize(from)?;
    if count <= MAX_COUNT { Ok(count) } else { Err(serde::de::Error::custom(OUT_OF_RANGE)) }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Catalog {
    pub(crate) queues: BTreeMap<Name, Queue>,
    pub(crate) addresses: BTreeMap<Name, Address>,
    /// What deleted queues left for the next of their names.
    pub(crate) notes: BTreeMap<Name, String>,
    /// Deleted queues whose directories may still be there.
    #[serde(default)]
    pub(crate) deleted: BTreeSet<Name>,
}

/// The state of a queue's messages.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Head {
    /// How many messages there have ever been, and the length of their payloads.
    #[serde(deserialize_with = "count")]
    pub(crate) messages: u64,
    #[serde(deserialize_with = "count")]
    pub(crate) bytes: u64,
    /// The positions of direct senders.
    pub(crate) positions: BTreeMap<String, Hex>,
    pub(crate) open_unit: Option<String>,
    /// For each staged sender, the id of its log and the offset up to which that has been copied.
    pub(crate) promoted: BTreeMap<String, (u128, u64)>,
}

impl Head {
    /// Counts a message in, and gives the start of its frame:
    /// `number u64 | bytes of payload before it u64 | stamp`.
    pub(crate) fn admit(&mut self, stamp: Stamp, payload: &[u8]) -> [u8; PREFIX_BYTES] {
        self.messages += 1;
        let mut prefix = [0; PREFIX_BYTES];
        prefix[..8].copy_from_slice(&self.messages.to_le_bytes());
        prefix[8..16].copy_from_slice(&self.bytes.to_le_bytes());
        prefix[16..].copy_from_slice(&encode_stamp(stamp));
        self.bytes += payload.len() as u64;
        prefix
    }

    pub(crate) fn depth(&self, consumed: &Consumed) -> Depth {
        Depth {
            messages: self.messages.saturating_sub(consumed.messages),
            bytes: self.bytes.saturating_sub(consumed.bytes),
        }
    }
}

/// The state of a queue's consumer.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Consumed {
    /// How many messages are consumed, and the length of their payloads.
    #[serde(deserialize_with = "count")]
    pub(crate) messages: u64,
    #[serde(deserialize_with = "count")]
    pub(crate) bytes: u64,
    /// Where the rest begin.
    pub(crate) at: Option<Place>,
    pub(crate) skip: Range<u64>,
    pub(crate) taken_from: Option<u64>,
    /// Empty while there is a `chain`, which [`crate::long_state`] resolves.
    pub(crate) state: Hex,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) chain: Option<Chain>,
    /// Its offsets are those of the log of messages.
    #[serde(default)]
    pub(crate) deliveries: Deliveries,
}

impl Consumed {
    pub(crate) fn cursor(&self) -> Boundary {
        let offset = self.at.map_or(0, |place| place.position().offset());
        Boundary { number: self.messages + 1, offset }
    }

    pub(crate) fn bookmark(&self) -> Bookmark {
        Bookmark {
            cursor: self.messages + 1,
            skip: self.skip.clone(),
            taken_from: self.taken_from,
            state: self.state.0.clone(),
        }
    }
}

/// The state of a staged sender.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Staged {
    pub(crate) position: Option<Hex>,
    pub(crate) mid_unit: bool,
    /// The whole units of the last commit, which may not have been copied yet. A unit that has
    /// begun starts at their end.
    pub(crate) whole: Option<Range<Place>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Hex(#[serde(with = "hex")] pub(crate) Vec<u8>);

/// A position in a log.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Place(#[serde(with = "hex")] [u8; Position::BYTES]);

impl From<Position> for Place {
    fn from(position: Position) -> Self {
        Self(position.to_bytes())
    }
}

impl Place {
    pub(crate) fn position(self) -> Position {
        Position::from_bytes(self.0)
    }
}

const STAMP_BYTES: usize = 10;
/// What comes before the payload in a message's frame.
pub(crate) const PREFIX_BYTES: usize = 16 + STAMP_BYTES;

/// `tag u8 | flags u8 | time i64`, which is how a staged message's frame starts.
pub(crate) fn encode_stamp(stamp: Stamp) -> [u8; STAMP_BYTES] {
    let mut bytes = [0; STAMP_BYTES];
    bytes[..2].copy_from_slice(&[stamp.tag, stamp.flags]);
    bytes[2..].copy_from_slice(&stamp.put_micros.to_le_bytes());
    bytes
}

pub(crate) fn decode_staged(frame: &[u8]) -> Result<(Stamp, &[u8])> {
    let (&[tag, flags, time @ ..], payload) = split::<STAMP_BYTES>(frame)?;
    Ok((Stamp { tag, flags, put_micros: i64::from_le_bytes(time) }, payload))
}

/// A message, the bytes of payload before it, and its own.
pub(crate) fn decode_message(frame: &[u8]) -> Result<(Entry, u64, &[u8])> {
    let (number, rest) = split(frame)?;
    let (bytes_before, rest) = split(rest)?;
    let (stamp, payload) = decode_staged(rest)?;
    let (number, bytes_before) = (u64::from_le_bytes(*number), u64::from_le_bytes(*bytes_before));
    if number.max(bytes_before) > MAX_COUNT {
        return Err(Failure::Format(OUT_OF_RANGE.to_owned()));
    }
    Ok((Entry { number, payload_bytes: payload.len() as u32, stamp }, bytes_before, payload))
}

/// `length of the name u8 | name | content`.
pub(crate) fn decode_attachment(frame: &[u8]) -> Result<(String, &[u8])> {
    let (&[length], rest) = split(frame)?;
    let (name, content) = rest.split_at_checked(length.into()).ok_or_else(too_short)?;
    Ok((String::from_utf8_lossy(name).into_owned(), content))
}

pub(crate) fn split<const N: usize>(bytes: &[u8]) -> Result<(&[u8; N], &[u8])> {
    bytes.split_first_chunk().ok_or_else(too_short)
}

fn too_short() -> Failure {
    Failure::Format("an entry is too short".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_that_would_wrap_round_is_refused() {
        for (count, is_read) in [(MAX_COUNT - 1, true), (u64::MAX - 1, false)] {
            let mut head = Head { messages: count, ..Head::default() };
            let frame = head.admit(Stamp::new(0, true, true), b"");
            assert_eq!(decode_message(&frame).is_ok(), is_read);
            assert_eq!(encode(&head).and_then(|bytes| decode::<Head>(&bytes)).is_ok(), is_read);
        }
    }

    #[test]
    fn the_retention_in_a_stored_definition_is_read() {
        let json = r#"{"queues":{"Q":{"name":"Q","id":7,"kind":{"local":{"persistent":true}},"attributes":{"max_messages":null,"max_bytes":null,"put_paused":false,"get_paused":false,"transmit_paused":false,"retain":{"secs":90,"nanos":0},"retain_bytes":4096}}},"addresses":{},"notes":{},"deleted":[]}"#;
        let Ok(catalog) = decode::<Catalog>(&[b"\x01", json.as_bytes()].concat()) else {
            panic!("it is not read")
        };
        let attributes = catalog.queues.values().next().unwrap().attributes;
        assert_eq!(attributes.retain, Some(std::time::Duration::from_secs(90)));
        assert_eq!(attributes.retain_bytes, Some(4096));
    }
}
