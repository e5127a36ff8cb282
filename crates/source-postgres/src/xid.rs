//! Transaction ids, and which of them a snapshot sees.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The low 32 bits of a transaction's id, which is what rows and the stream bear.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Xid(pub(crate) u32);

/// What `pg_current_snapshot()` says.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Visibility {
    /// Every transaction before this one had ended. It has all 64 bits.
    pub(crate) horizon: u64,
    /// This one and all after it had not.
    next: Xid,
    running: Vec<Xid>,
}

impl Xid {
    /// Ids wrap round, and the server keeps those in use within half the circle.
    pub(crate) fn precedes(self, other: Self) -> bool {
        (self.0.wrapping_sub(other.0) as i32) < 0
    }
}

impl Visibility {
    /// Whether a recent transaction had ended.
    pub(crate) fn sees(&self, xid: Xid) -> bool {
        xid.precedes(self.next) && !self.running.contains(&xid)
    }
}

impl FromStr for Visibility {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let low = |digits: &str| digits.parse().map(|xid: u64| Xid(xid as u32));
        let mut parts = text.split(':');
        let mut part = || parts.next().unwrap_or_default();
        Ok(Self {
            horizon: part().parse()?,
            next: low(part())?,
            running: part().split_terminator(',').map(low).collect::<Result<_, _>>()?,
        })
    }
}

impl TryFrom<String> for Visibility {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_sees_across_the_point_where_ids_wrap() {
        let snapshot: Visibility = "4294967290:4294967301:4294967290,4294967299".parse().unwrap();
        let seen = [u32::MAX - 6, u32::MAX - 5, u32::MAX, 3, 4, 5].map(|x| snapshot.sees(Xid(x)));
        assert_eq!(seen, [true, false, true, false, true, false]);
    }
}
