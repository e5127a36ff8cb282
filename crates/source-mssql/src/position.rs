//! Where capture stands: the transactions that are in the journal and may still be in the database.
//!
//! Transactions commit out of the order of their statements, so no single number says what has been
//! read. What is in the capture tables is unread, except what the position lists.
//!
//! Layout: the version as a byte, then little-endian 64-bit integers: the four fields of
//! [`MssqlPosition`], and the four of each [`JournaledTx`].

use tjnl_model::position::{Envelope, Standing, Unreadable};

use crate::database::Control;
use crate::error::{Error, Result};
use crate::select::Tx;

const ENVELOPE: Envelope = Envelope::new(b"", 1);
const RECORD_BYTES: usize = 32;
/// This many entries make a position of just under 1 MiB.
pub(crate) const MAX_ENTRIES: usize = (1 << 20) / RECORD_BYTES - 2;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct MssqlPosition {
    /// The random id of the installation.
    pub(crate) epoch: i64,
    /// Counts positions. The database holds the number of the last that was acknowledged.
    pub(crate) number: i64,
    /// Added to a statement's id to give an order key, since a new installation counts from 1.
    pub(crate) key_base: i64,
    pub(crate) highest_key: i64,
    pub(crate) entries: Vec<JournaledTx>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct JournaledTx {
    pub(crate) tx: Tx,
    /// The id of its last statement.
    pub(crate) last: i64,
    /// The number of the first position that listed it.
    pub(crate) number: i64,
}

impl MssqlPosition {
    pub(crate) fn standing(&self, control: &Control) -> Standing {
        Standing::of((self.epoch, self.number), (control.epoch, control.acknowledged))
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let head = [self.epoch, self.number, self.key_base, self.highest_key];
        let entries = self.entries.iter().flat_map(|e| [e.tx.boot, e.tx.id, e.last, e.number]);
        let numbers = head.into_iter().chain(entries).flat_map(i64::to_le_bytes);
        ENVELOPE.begin().into_iter().chain(numbers).collect()
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let foreign = || Error::gap("the journal's position is not one of SQL Server's");
        let (_, rest) = ENVELOPE.open(bytes).map_err(|unreadable| match unreadable {
            Unreadable::Newer => Error::Newer("the journal's position"),
            Unreadable::Foreign | Unreadable::Damaged => foreign(),
        })?;
        let numbers: Vec<_> = rest.as_chunks().0.iter().map(|n| i64::from_le_bytes(*n)).collect();
        let is_whole = rest.len().is_multiple_of(RECORD_BYTES);
        let (&[epoch, number, key_base, highest_key], entries) =
            numbers.as_chunks().0.split_first().filter(|_| is_whole).ok_or_else(foreign)?;
        let entry = |&[boot, id, last, number]: &[i64; 4]| JournaledTx {
            tx: Tx { boot, id },
            last,
            number,
        };
        let entries = entries.iter().map(entry).collect();
        Ok(Self { epoch, number, key_base, highest_key, entries })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn full() -> MssqlPosition {
        let entry =
            |n: i64| JournaledTx { tx: Tx { boot: -n, id: n + 1 }, last: n + 2, number: n + 3 };
        let entries = (0..MAX_ENTRIES as i64).map(entry).collect();
        MssqlPosition { epoch: i64::MIN, number: 2, key_base: 3, highest_key: 4, entries }
    }

    #[test]
    fn the_fullest_position_fits_and_reads_back() {
        let bytes = full().to_bytes();
        assert!(bytes.len() <= 1 << 20);
        assert_eq!(MssqlPosition::parse(&bytes).unwrap(), full());
    }

    /// Every release must read these bytes, so they never change.
    #[test]
    fn a_position_of_version_1_is_read() {
        let stored = b"\x01\
            \xFE\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x02\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0\x04\x01\0\0\0\0\0\0\
            \x05\0\0\0\0\0\0\0\x06\0\0\0\0\0\0\0\x07\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0";
        let entries = vec![JournaledTx { tx: Tx { boot: 5, id: 6 }, last: 7, number: 1 }];
        let expected =
            MssqlPosition { epoch: -2, number: 2, key_base: 3, highest_key: 260, entries };
        assert_eq!(MssqlPosition::parse(stored).unwrap(), expected);
    }

    #[test]
    fn a_cut_or_newer_position_is_refused() {
        let mut bytes = full().to_bytes();
        for length in [0, 1, 9, 32, 34, 41] {
            assert!(matches!(MssqlPosition::parse(&bytes[..length]), Err(Error::Gap(_))));
        }
        bytes[0] += 1;
        assert!(matches!(MssqlPosition::parse(&bytes), Err(Error::Newer(_))));
    }
}
