//! The start of a fixed record: its length, its count and the four system items.

use tjnl_model::Operation;
use tjnl_model::time::{Date, Time, Timestamp};

use super::validity::VALID;
use super::{ByteOrder, Encoding, Framing, ItemType};
use crate::item::at;
use crate::record::{PREFIX_BYTES, operation_code, operation_from};
use crate::{Error, RecordHead, Result};

pub(super) const NAME_BYTES: usize = 38;
pub(super) type Name = [u8; NAME_BYTES];

/// The items that every fixed record starts with. The time is `YYYYMMDDhhmmss` and hundredths.
pub const SYSTEM_ITEMS: [(&str, ItemType); 4] = [
    ("table", ItemType::Char(NAME_BYTES as u16)),
    ("operation", ItemType::SmallInt),
    ("time", ItemType::Char(16)),
    ("transaction", ItemType::BigInt),
];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Head {
    pub(crate) framing: Framing,
    pub(crate) name: Name,
    pub(crate) transaction_id: u64,
    pub(super) valid_columns: usize,
    pub(super) operation: Operation,
    local_time: Timestamp,
}

impl Head {
    /// Its length under this framing.
    pub(crate) fn bytes(framing: Framing) -> usize {
        PREFIX_BYTES + SYSTEM_ITEMS.iter().map(|(_, item)| framing.item_bytes(*item)).sum::<usize>()
    }

    /// Reads the head that `input` starts with, if it is one under this framing. No two framings
    /// take the same bytes: the operation tells the byte order, and a tag is no validity.
    pub(crate) fn parse(input: &[u8], framing: Framing) -> Option<Self> {
        let (order, mut rest) = (framing.byte_order, input.get(PREFIX_BYTES..)?);
        let [name, operation, time, transaction] = SYSTEM_ITEMS.map(|(_, item)| {
            framing.take_item(&mut rest, item).filter(|item| item.0 == VALID).map(|item| item.1)
        });
        let count = u16::from_le_bytes(order.arrange(at(input, 4)));
        Some(Self {
            framing,
            name: at(name?, 0),
            valid_columns: usize::from(count).checked_sub(SYSTEM_ITEMS.len())?,
            operation: operation_from(u16::from_le_bytes(order.arrange(at(operation?, 0))))?,
            local_time: parse_time(time?)?,
            transaction_id: u64::from_le_bytes(order.arrange(at(transaction?, 0))),
        })
    }

    /// Reads the head that `input` starts with, under whichever framing it has.
    pub(crate) fn recognise(input: &[u8]) -> Option<Self> {
        let orders = [ByteOrder::Little, ByteOrder::Big].into_iter();
        let mut framings =
            orders.flat_map(|byte_order| [true, false].map(|tags| Framing { tags, byte_order }));
        framings.find_map(|framing| Self::parse(input, framing))
    }

    pub(super) fn time(&self, encoding: Encoding) -> Timestamp {
        Timestamp::from_micros(self.local_time.micros() - zone_micros(encoding))
    }

    /// Appends a head whose length is still to be set.
    pub(super) fn write(
        out: &mut Vec<u8>,
        encoding: Encoding,
        name: &Name,
        head: &RecordHead,
        valid_columns: usize,
    ) -> Result<()> {
        let (framing, order) = (encoding.framing, encoding.framing.byte_order);
        let local = head.time.micros().saturating_add(zone_micros(encoding));
        let time = time_digits(Timestamp::from_micros(local))
            .ok_or(Error::Malformed("its commit time is outside the years 0 to 9999"))?;
        let operation = order.arrange(u16::from(operation_code(head.operation)).to_le_bytes());
        let transaction = order.arrange(head.transaction_id.to_le_bytes());
        let count = (SYSTEM_ITEMS.len() + valid_columns) as u16;
        out.extend_from_slice(&[0; 4]);
        out.extend_from_slice(&order.arrange(count.to_le_bytes()));
        let data: [&[u8]; 4] = [name, &operation, &time, &transaction];
        for ((_, item), data) in SYSTEM_ITEMS.into_iter().zip(data) {
            framing.write_prefix(out, item, VALID);
            out.extend_from_slice(data);
        }
        Ok(())
    }
}

fn zone_micros(encoding: Encoding) -> i64 {
    i64::from(encoding.zone_minutes) * 60_000_000
}

fn time_digits(time: Timestamp) -> Option<[u8; 16]> {
    let (year, month, day) = Date(time.seconds().div_euclid(86_400).try_into().ok()?).civil();
    let year = u16::try_from(year).ok().filter(|year| *year <= 9999)?;
    let second = time.seconds().rem_euclid(86_400);
    let pairs = [
        (year / 100) as u8,
        (year % 100) as u8,
        month,
        day,
        (second / 3600) as u8,
        (second / 60 % 60) as u8,
        (second % 60) as u8,
        (time.nanos() / 10_000_000) as u8,
    ];
    Some(at(pairs.map(|pair| [b'0' + pair / 10, b'0' + pair % 10]).as_flattened(), 0))
}

fn parse_time(digits: &[u8]) -> Option<Timestamp> {
    if !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let [century, year, month, day, hour, minute, second, hundredths] =
        std::array::from_fn(|pair| (digits[2 * pair] - b'0') * 10 + (digits[2 * pair + 1] - b'0'));
    let date = Date::from_civil(i32::from(century) * 100 + i32::from(year), month, day)?;
    let seconds = u64::from(hour) * 3600 + u64::from(minute) * 60 + u64::from(second);
    let time = Time::from_nanos((seconds * 100 + u64::from(hundredths)) * 10_000_000)?;
    (hour < 24 && minute < 60 && second < 60).then(|| Timestamp::from_parts(date, time))
}
