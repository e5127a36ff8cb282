//! What a queue in memory keeps of its deliveries.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::store::{Boundary, Deliveries, Retained, Stamp, Terms};
use crate::{RECEIPT_BYTES_KEPT, RECEIPTS_KEPT};

pub(super) type Stored = (Stamp, Arc<[u8]>);

#[derive(Default)]
pub(super) struct Past {
    /// The last of them lies just before the cursor.
    messages: VecDeque<Stored>,
    message_bytes: u64,
    deliveries: Deliveries,
    receipts: VecDeque<Receipt>,
    receipt_bytes: u64,
}

struct Receipt {
    number: u64,
    cursor: u64,
    bytes: Arc<[u8]>,
}

/// Offsets are of no use where every message is at hand.
fn before(number: u64) -> Boundary {
    Boundary { number, offset: 0 }
}

impl Past {
    /// Takes the messages from number `from` on, and returns the length of their payloads.
    pub(super) fn deliver(
        &mut self,
        from: u64,
        messages: impl Iterator<Item = Stored>,
        terms: Terms,
    ) -> u64 {
        let (mut cursor, mut bytes) = (from, 0);
        for message in messages {
            cursor += 1;
            bytes += message.1.len() as u64;
            self.messages.push_back(message);
        }
        self.message_bytes += bytes;
        self.deliveries.note(before(from), before(cursor), terms);
        self.trim(cursor, terms);
        bytes
    }

    /// Drops what need not stay, and says what is left.
    pub(super) fn trim(&mut self, cursor: u64, terms: Terms) -> Retained {
        let unexpired = cursor - self.deliveries.unexpired(before(cursor), terms).number;
        while (self.messages.len() as u64 > unexpired
            || self.message_bytes > terms.message_bytes(self.receipt_bytes))
            && let Some((_, payload)) = self.messages.pop_front()
        {
            self.message_bytes -= payload.len() as u64;
        }
        let from = cursor - self.messages.len() as u64;
        while let Some(oldest) = self.receipts.front()
            && let rest = self.receipt_bytes - oldest.bytes.len() as u64
            && (self.receipts.len() as u64 > RECEIPTS_KEPT || rest >= RECEIPT_BYTES_KEPT)
            && oldest.cursor < from
        {
            self.receipt_bytes = rest;
            self.receipts.pop_front();
        }
        Retained { from, bytes: self.message_bytes }
    }

    /// The message that lies this far before the cursor.
    pub(super) fn before_cursor(&self, distance: u64) -> Option<Stored> {
        self.messages.get(self.messages.len().checked_sub(distance as usize)?).cloned()
    }

    pub(super) fn keep_receipt(&mut self, number: u64, cursor: u64, bytes: &[u8]) {
        let replaced = self.receipts.drain(self.first_from(number)..);
        self.receipt_bytes -= replaced.map(|receipt| receipt.bytes.len() as u64).sum::<u64>();
        self.receipt_bytes += bytes.len() as u64;
        self.receipts.push_back(Receipt { number, cursor, bytes: bytes.into() });
    }

    pub(super) fn first_receipt(&self, numbers: &Range<u64>) -> Option<(u64, Arc<[u8]>)> {
        let receipt = self.receipts.get(self.first_from(numbers.start))?;
        (receipt.number < numbers.end).then(|| (receipt.number, receipt.bytes.clone()))
    }

    fn first_from(&self, number: u64) -> usize {
        self.receipts.partition_point(|receipt| receipt.number < number)
    }
}
