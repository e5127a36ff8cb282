//! What surrounds the data of a record: its length and count, and each item's tag or validity.

use super::ItemType;

/// The order of the bytes in a record's integers and floats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ByteOrder {
    /// The least significant first.
    #[default]
    Little,
    /// The most significant first.
    Big,
}

impl ByteOrder {
    /// Turns little-endian bytes into this order, or back.
    #[inline]
    pub fn arrange<const N: usize>(self, mut bytes: [u8; N]) -> [u8; N] {
        if self == Self::Big {
            bytes.reverse();
        }
        bytes
    }
}

/// How a record is framed. The default, little-endian with tags, is the variable layout's only one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Framing {
    /// Whether an item starts with its type, length and validity, and not with a validity alone.
    pub tags: bool,
    /// The order of bytes.
    pub byte_order: ByteOrder,
}

impl Default for Framing {
    fn default() -> Self {
        Self { tags: true, byte_order: ByteOrder::Little }
    }
}

impl Framing {
    /// How many bytes come before an item's data.
    pub fn prefix_bytes(self) -> usize {
        if self.tags { 4 } else { 2 }
    }

    /// The length of an item with its prefix.
    pub fn item_bytes(self, item: ItemType) -> usize {
        self.prefix_bytes() + item.data_bytes()
    }

    /// Appends what comes before an item's data.
    #[inline]
    pub(crate) fn write_prefix(self, out: &mut Vec<u8>, item: ItemType, validity: u8) {
        out.extend_from_slice(&self.prefix(item, validity)[..self.prefix_bytes()]);
    }

    /// Splits off the item that `input` starts with, to its validity and data, if it is of this type.
    #[inline]
    pub(crate) fn take_item<'a>(
        self,
        input: &mut &'a [u8],
        item: ItemType,
    ) -> Option<(u8, &'a [u8])> {
        let (prefix, data) =
            input.split_off(..self.item_bytes(item))?.split_at(self.prefix_bytes());
        let first = !self.tags && self.byte_order == ByteOrder::Little;
        let validity = prefix[if first { 0 } else { prefix.len() - 1 }];
        self.prefix(item, validity).starts_with(prefix).then_some((validity, data))
    }

    /// The length that a record gives for itself.
    pub(crate) fn length(self, record: &[u8]) -> Option<usize> {
        Some(u32::from_le_bytes(self.byte_order.arrange(*record.first_chunk()?)) as usize)
    }

    /// Makes the length that a record gives for itself true.
    pub(crate) fn set_length(self, record: &mut [u8]) {
        let length = self.byte_order.arrange((record.len() as u32).to_le_bytes());
        if let Some(field) = record.first_chunk_mut() {
            *field = length;
        }
    }

    #[inline]
    fn prefix(self, item: ItemType, validity: u8) -> [u8; 4] {
        if self.tags {
            let [code, a, b] = item.tag(self.byte_order);
            [code, a, b, validity]
        } else {
            let [a, b] = self.byte_order.arrange([validity, 0]);
            [a, b, 0, 0]
        }
    }
}
