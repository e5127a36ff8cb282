//! A place between two groups of the log, with all that it takes to find it again.

use std::cmp::Ordering;
use std::fmt;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use tjnl_model::printable;
use tjnl_mysql_binlog::{Gtid, Gtids};

/// A byte of one server's log. Spots are in the order of the log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Spot {
    pub(crate) file: String,
    pub(crate) offset: u64,
}

/// A place in the log of one server, which GTIDs can carry to another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Place {
    /// The [identity](super::server::identity) of the server whose files are named here.
    pub(crate) server: String,
    /// `None` after a failover, for as long as groups that we have read may lie ahead in the new log.
    pub(crate) spot: Option<Spot>,
    pub(crate) anchor: Option<Anchor>,
    /// The groups before the last.
    #[serde(with = "as_text")]
    pub(crate) earlier: Gtids,
    /// The last group, if it had a GTID.
    pub(crate) last: Option<LastGroup>,
}

/// An event shortly before a place, in the same file. A log that has it still is the one that we read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Anchor {
    pub(crate) offset: u32,
    pub(crate) fingerprint: u64,
}

/// What a replica's log says of a group too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LastGroup {
    #[serde(with = "as_text")]
    pub(crate) gtid: Gtid,
    /// When it committed on the server where it began, in microseconds since 1970.
    pub(crate) micros: i64,
}

impl Spot {
    /// Where a file's events begin.
    pub(crate) const FIRST_OFFSET: u32 = 4;

    /// Whether `later` is in this file, and at most this many bytes on.
    pub(crate) fn is_within(&self, bytes: u64, later: &Self) -> bool {
        self.file == later.file && later.offset.saturating_sub(self.offset) <= bytes
    }
}

/// The number that a file of the log ends in. It can outgrow its six digits.
pub(crate) fn ordinal(file: &str) -> u64 {
    file.rsplit('.').next().and_then(|number| number.parse().ok()).unwrap_or(0)
}

impl Ord for Spot {
    fn cmp(&self, other: &Self) -> Ordering {
        match self.file == other.file {
            true => self.offset.cmp(&other.offset),
            false => (ordinal(&self.file), &self.file).cmp(&(ordinal(&other.file), &other.file)),
        }
    }
}

impl PartialOrd for Spot {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Spot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", printable(&self.file), self.offset)
    }
}

impl Place {
    /// Every group before it that had a GTID.
    pub(crate) fn gtids(&self) -> Gtids {
        let mut all = self.earlier.clone();
        self.last.iter().for_each(|last| all.add(&last.gtid));
        all
    }
}

/// Tells an event from any other that a log could have in its place.
pub(crate) fn fingerprint(event: &[u8]) -> u64 {
    let digest = digest(&SHA256, event);
    u64::from_be_bytes(std::array::from_fn(|at| digest.as_ref()[at]))
}

/// Stores a value as the text that it prints as.
pub(crate) mod as_text {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(crate) fn serialize<S: Serializer>(value: &impl Display, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(value)
    }

    pub(crate) fn deserialize<'de, D, T>(from: D) -> Result<T, D::Error>
    where
        D: Deserializer<'de>,
        T: FromStr<Err: Display>,
    {
        String::deserialize(from)?.parse().map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spots_are_in_the_order_of_the_log_past_six_digits() {
        let spots =
            [("log.000009", 900), ("log.999999", 4), ("log.999999", 90), ("log.1000000", 4)];
        assert!(spots.map(|(file, offset)| Spot { file: file.into(), offset }).is_sorted());
    }
}
