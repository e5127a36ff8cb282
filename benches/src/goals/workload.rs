//! The changes that each workload commits, worked out here so that no contender is the judge.

use std::fmt::Display;

use anyhow::{Result, bail, ensure};
use md5::{Digest, Md5};
use ring::hmac;

/// 2026-01-01, in seconds since 1970.
const FIRST_DAY: i64 = 1_767_225_600;

pub(crate) const SMALL_ROWS: u64 = 100;

/// What the notes of the masked backlog are hashed under.
pub(crate) const MASK_KEY: &str = "the-key-of-the-benchmark";

/// A change to `orders`, in the form to which every output is brought.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    Insert(Order),
    Update(Order),
    /// The server sends only the key.
    Delete(i64),
    Truncate,
    Snapshot(Order),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Order {
    pub(crate) id: i64,
    pub(crate) customer: i64,
    pub(crate) status: String,
    pub(crate) cents: i64,
    pub(crate) placed_micros: i64,
    pub(crate) note: String,
}

impl Order {
    /// As `workloads/orders.sql` makes it.
    fn new(id: i64, status: &str) -> Self {
        let md5 = |number: i64| Md5::digest(number.to_string());
        let mut note = [0; 64];
        hex::encode_to_slice([&md5(id)[..], &md5(-id)].concat(), &mut note).expect("32 bytes");
        Self {
            id,
            customer: id % 9973,
            status: status.to_owned(),
            cents: id % 100_000,
            placed_micros: (FIRST_DAY + id) * 1_000_000,
            note: String::from_utf8_lossy(&note).into_owned(),
        }
    }
}

/// The statement that inserts the orders with these keys.
pub(crate) fn insert_orders(first: impl Display, last: impl Display) -> String {
    format!(
        "INSERT INTO orders
         SELECT id, id % 9973, 'new', (id % 100000) / 100.0,
                timestamptz '2026-01-01 00:00Z' + id * interval '1 second',
                md5(id::text) || md5((-id)::text)
         FROM generate_series({first}::bigint, {last}) AS id"
    )
}

#[derive(Clone, Copy)]
pub(crate) enum Workload {
    /// Of ten changes each.
    Backlog { transactions: u64 },
    /// The same, with each note hashed.
    MaskedBacklog { transactions: u64 },
    /// Of inserts.
    OneTransaction { rows: u64 },
    /// The same inserts, in transactions of [`SMALL_ROWS`].
    SmallTransactions { rows: u64 },
    /// A truncate, then the rows.
    Snapshot { rows: u64 },
}

impl Workload {
    /// The statement that commits its changes, or for a snapshot its rows.
    pub(crate) fn statement(self) -> String {
        match self {
            Self::Backlog { transactions } | Self::MaskedBacklog { transactions } => {
                format!("CALL load_orders({transactions})")
            }
            Self::OneTransaction { rows } | Self::Snapshot { rows } => insert_orders(1, rows),
            Self::SmallTransactions { rows } => format!(
                "DO $$ BEGIN FOR low IN 1 .. {rows} BY {SMALL_ROWS} LOOP {}; COMMIT; END LOOP; END $$",
                insert_orders("low", format!("least(low + {SMALL_ROWS} - 1, {rows})"))
            ),
        }
    }

    pub(crate) fn changes(self) -> u64 {
        match self {
            Self::Backlog { transactions } | Self::MaskedBacklog { transactions } => {
                transactions * 10
            }
            Self::OneTransaction { rows } | Self::SmallTransactions { rows } => rows,
            Self::Snapshot { rows } => rows + 1,
        }
    }

    /// Checks that `read` finds exactly its changes, in order, and in the same transactions.
    pub(crate) fn check(self, read: impl FnOnce(&mut Checker) -> Result<()>) -> Result<()> {
        let mut checker = Checker { workload: self, seen: 0, transaction: None };
        read(&mut checker)?;
        let (seen, all) = (checker.seen, self.changes());
        ensure!(seen == all, "it ends after {seen} of {all} changes");
        Ok(())
    }

    /// The change at this place, and whether it begins a transaction.
    fn change(self, index: u64) -> (Change, bool) {
        let index = index as i64;
        match self {
            Self::Backlog { .. } => {
                let (base, place) = (index / 10 * 7, index % 10 + 1);
                let change = match place {
                    ..=7 => Change::Insert(Order::new(base + place, "new")),
                    8 | 9 => Change::Update(Order::new(base + place - 7, "paid")),
                    _ => Change::Delete(base + 7),
                };
                (change, place == 1)
            }
            Self::MaskedBacklog { transactions } => {
                let (mut change, begins) = Self::Backlog { transactions }.change(index as u64);
                if let Change::Insert(order) | Change::Update(order) = &mut change {
                    let key = hmac::Key::new(hmac::HMAC_SHA256, MASK_KEY.as_bytes());
                    order.note = hex::encode(hmac::sign(&key, order.note.as_bytes()));
                }
                (change, begins)
            }
            Self::OneTransaction { .. } => {
                (Change::Insert(Order::new(index + 1, "new")), index == 0)
            }
            Self::SmallTransactions { .. } => {
                (Change::Insert(Order::new(index + 1, "new")), index % SMALL_ROWS as i64 == 0)
            }
            Self::Snapshot { .. } if index == 0 => (Change::Truncate, true),
            Self::Snapshot { .. } => (Change::Snapshot(Order::new(index, "new")), false),
        }
    }
}

pub(crate) struct Checker {
    workload: Workload,
    seen: u64,
    transaction: Option<u64>,
}

impl Checker {
    /// Takes an output's next change, with that output's own id for its transaction.
    pub(crate) fn next(&mut self, transaction: u64, change: Change) -> Result<()> {
        let (expected, should_begin) = self.workload.change(self.seen);
        let begins = self.transaction.replace(transaction) != Some(transaction);
        self.seen += 1;
        let number = self.seen;
        ensure!(number <= self.workload.changes(), "change {number} is one too many: {change:?}");
        ensure!(change == expected, "change {number} is\n{change:?}, and should be\n{expected:?}");
        match (begins, should_begin) {
            (true, false) => bail!("change {number} begins a transaction, and should not"),
            (false, true) => bail!("change {number} should begin a transaction"),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Output = Vec<(u64, Change)>;

    fn check(spoil: fn(&mut Output)) -> Result<()> {
        let workload = Workload::Backlog { transactions: 2 };
        let mut output: Output =
            (0..20).map(|index| (index / 10, workload.change(index).0)).collect();
        spoil(&mut output);
        workload.check(|checker| output.into_iter().try_for_each(|(tx, c)| checker.next(tx, c)))
    }

    #[test]
    fn each_way_of_being_wrong_is_named() {
        check(|_| ()).unwrap();
        let refuses = |expected: &str, spoil: fn(&mut Output)| {
            let error = check(spoil).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        };
        refuses("it ends after 19 of 20", |output| output.truncate(19));
        refuses("change 21 is one too many", |output| output.push(output[19].clone()));
        refuses("change 8 is\n", |output| output.swap(7, 8));
        refuses("change 1 is\n", |output| output[0].1 = Change::Insert(Order::new(1, "old")));
        refuses("change 4 begins a transaction", |output| output[3].0 = 9);
        refuses("change 11 should begin", |output| output[10].0 = 0);
    }
}
