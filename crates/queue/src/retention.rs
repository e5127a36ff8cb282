//! How long a queue keeps what it has delivered.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Attributes, Kind};

/// The receipts of batches whose messages are gone are kept up to this many, and this many bytes.
/// Receipts beyond those bytes count as retained data.
pub const RECEIPTS_KEPT: u64 = 100_000;
/// See [`RECEIPTS_KEPT`].
pub const RECEIPT_BYTES_KEPT: u64 = 64 << 20;

/// With this many, a message outstays its time by a fifteenth of that at most.
const MAX_DELIVERIES: usize = 32;

/// How much of what it has delivered a queue keeps, so that it can be read again. Whichever limit is
/// reached first ends a message's stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// How long after its delivery a message stays.
    pub time: Duration,
    /// How many bytes of delivered messages stay.
    pub bytes: u64,
}

impl Default for Retention {
    /// Seven days, and 1 GiB.
    fn default() -> Self {
        Self { time: Duration::from_secs(7 * 24 * 60 * 60), bytes: 1 << 30 }
    }
}

impl Retention {
    /// Nothing stays.
    pub const NONE: Self = Self { time: Duration::ZERO, bytes: 0 };

    /// Whether nothing stays.
    pub fn is_none(self) -> bool {
        self.time.is_zero() || self.bytes == 0
    }

    /// What holds for one queue, where `self` holds for those that set nothing.
    pub(crate) fn for_queue(self, kind: &Kind, attributes: &Attributes) -> Self {
        if !kind.can_retain() {
            return Self::NONE;
        }
        Self {
            time: attributes.retain.unwrap_or(self.time),
            bytes: attributes.retain_bytes.unwrap_or(self.bytes),
        }
    }
}

/// All that a store needs to tell what a queue retains at this moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// The queue's retention.
    pub retention: Retention,
    /// The time, in microseconds since 1970.
    pub now_micros: i64,
}

impl Terms {
    /// How many bytes of messages may stay beside this many bytes of receipts.
    pub fn message_bytes(self, receipt_bytes: u64) -> u64 {
        self.retention.bytes.saturating_sub(receipt_bytes.saturating_sub(RECEIPT_BYTES_KEPT))
    }

    fn has_expired(self, delivered_micros: i64) -> bool {
        let age = i128::from(self.now_micros) - i128::from(delivered_micros);
        self.retention.is_none() || age >= self.retention.time.as_micros() as i128
    }
}

/// The place before a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Boundary {
    /// The message's number.
    pub number: u64,
    /// How many bytes lie before it, as the store counts them.
    pub offset: u64,
}

/// What a queue retains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retained {
    /// The first message that stays, or the cursor if none does.
    pub from: u64,
    /// How many bytes lie from there to the cursor.
    pub bytes: u64,
}

impl Retained {
    /// All from `first` to `cursor`.
    pub fn between(first: Boundary, cursor: Boundary) -> Self {
        let from = first.number.min(cursor.number);
        Self { from, bytes: cursor.offset.saturating_sub(first.offset) }
    }
}

/// All messages before a boundary had been delivered by a time: its number, its offset and that time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Delivery(u64, u64, i64);

/// When a queue's messages were delivered, in a bounded space. A store keeps it with the cursor.
///
/// What stays follows from it and the [`Terms`] alone. So whoever removes messages has nothing to
/// write first, and can work on a full disk.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deliveries(Vec<Delivery>);

impl Deliveries {
    /// Notes that the cursor moves now. Messages of whose delivery nothing is known have expired.
    pub fn note(&mut self, from: Boundary, to: Boundary, terms: Terms) {
        if to.number <= from.number {
            return;
        }
        if self.0.last().is_none_or(|last| last.0 != from.number) {
            self.0 = vec![Delivery(from.number, from.offset, 0)];
        }
        // A clock that was set back must not make messages look older than those before them.
        let time = self.0.last().map_or(0, |last| last.2).max(terms.now_micros);
        self.0.push(Delivery(to.number, to.offset, time));
        self.0.drain(..self.last_expired(terms));
        while self.0.len() > MAX_DELIVERIES {
            // The messages of the one that goes are taken to have been delivered with the next.
            let span = |&index: &usize| self.0[index + 1].2.abs_diff(self.0[index - 1].2);
            self.0.remove((1..self.0.len() - 1).min_by_key(span).unwrap_or(1));
        }
    }

    /// Where the messages begin whose time is not over.
    pub fn unexpired(&self, cursor: Boundary, terms: Terms) -> Boundary {
        match self.0.get(self.last_expired(terms)..) {
            Some(&[Delivery(number, offset, _), _, ..]) if number < cursor.number => {
                Boundary { number, offset }
            }
            _ => cursor,
        }
    }

    /// Gives message `number` a new offset. It takes the place of any missing ones from `missing_from` on.
    pub fn relocate(&mut self, missing_from: u64, Boundary { number, offset }: Boundary) {
        for delivery in self.0.iter_mut().filter(|it| (missing_from..=number).contains(&it.0)) {
            (delivery.0, delivery.1) = (number, offset);
        }
    }

    fn last_expired(&self, terms: Terms) -> usize {
        self.0.iter().rposition(|delivery| terms.has_expired(delivery.2)).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn before(number: u64) -> Boundary {
        Boundary { number, offset: 10 * number }
    }

    fn at_second(second: u64, seconds: u64) -> Terms {
        let retention = Retention { time: Duration::from_secs(seconds), bytes: u64::MAX };
        Terms { retention, now_micros: (1_000_000 + second as i64) * 1_000_000 }
    }

    #[test]
    fn a_message_stays_its_time_and_at_most_a_fifteenth_more() {
        let mut deliveries = Deliveries::default();
        // Message n is delivered at second n.
        for second in 1..20_000 {
            let terms = at_second(second, 3000);
            deliveries.note(before(second), before(second + 1), terms);
            let first = deliveries.unexpired(before(second + 1), terms).number;
            let due = second.saturating_sub(2999).max(1);
            assert!((due.saturating_sub(200)..=due).contains(&first), "{first} at {second}");
            assert!(deliveries.0.len() <= MAX_DELIVERIES);
        }
        assert_eq!(deliveries.unexpired(before(20_000), at_second(22_999, 3000)), before(20_000));
    }

    #[test]
    fn a_clock_that_is_set_back_ends_nothing_early() {
        let mut deliveries = Deliveries::default();
        deliveries.note(before(1), before(2), at_second(500, 100));
        deliveries.note(before(2), before(3), at_second(0, 100));
        assert_eq!(deliveries.unexpired(before(3), at_second(599, 100)), before(1));
    }
}
