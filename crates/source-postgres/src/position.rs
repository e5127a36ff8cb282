//! What the journal keeps for us.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tjnl_model::position::{Envelope, Unreadable};
use tjnl_model::scope::table_matches;
use tjnl_model::{Fault, FaultKind};

use crate::catalog::Heading;
use crate::form::Name;
use crate::ledger::Ledger;
use crate::lsn::Lsn;
use crate::xid::Xid;

const ENVELOPE: Envelope = Envelope::new(b"", 2);
const MAX_WITHDRAWN: usize = 16;

/// Stored as a version byte, the ledger's lines, and then the rest as JSON. Version 1 has no ledger,
/// and none of the fields that have a default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PostgresPosition {
    pub(crate) system_id: u64,
    pub(crate) timeline: u32,
    pub(crate) publication: u64,
    /// Every transaction whose commit record starts before this is dealt with.
    pub(crate) lsn: Lsn,
    /// The last that the server sent. It sent none between that and `lsn`, and must not now.
    pub(crate) last_commit: Option<CommitId>,
    /// No change may be delivered until every table has had its snapshot.
    pub(crate) first_snapshot: bool,
    pub(crate) requests: Vec<Request>,
    /// Why the last marker was refused, until a good checkpoint follows it.
    pub(crate) refused: Option<String>,
    /// The tables that version 1 owed a snapshot. The upgrade moves them to the ledger.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) new_tables: BTreeSet<u32>,
    #[serde(default)]
    pub(crate) last_xid: Option<Xid>,
    /// The ledger was opened with the tables as they were here. It is 0 until the upgrade.
    #[serde(default)]
    pub(crate) accounted_from: Lsn,
    /// Before this the log is as version 1 had it: its markers are not signed, and a partition's
    /// changes bear its table's name.
    #[serde(default)]
    pub(crate) upgraded_at: Lsn,
    /// These three are as of the last look at the catalog: see [`Heading`].
    #[serde(default)]
    pub(crate) horizon: u64,
    #[serde(default)]
    pub(crate) triggers: Option<u64>,
    #[serde(default)]
    pub(crate) messages_are_closed: bool,
    /// The name and id of each checkpoint that waits for tables to be sent.
    #[serde(default)]
    pub(crate) waiting_checkpoints: Vec<(String, Option<String>)>,
    /// The patterns of `exclude_columns` that have matched a column at some time.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) matched_exclusions: BTreeSet<String>,
    /// The places of the last requests that were withdrawn, for those who wait for them.
    #[serde(default)]
    pub(crate) withdrawn: Vec<Lsn>,
    /// What capture keeps failing to do, for `status`.
    #[serde(default)]
    pub(crate) troubles: Vec<String>,
    #[serde(skip)]
    pub(crate) ledger: Ledger,
}

/// Tells a commit from another that a restored server wrote at the same place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CommitId {
    pub(crate) lsn: Lsn,
    pub(crate) time_micros: i64,
}

/// A snapshot that someone asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) tables: Vec<String>,
    pub(crate) only_queue: Option<String>,
    /// Where it lies in the log.
    #[serde(default)]
    pub(crate) lsn: Lsn,
    /// The tables that are still to be sent, once a snapshot has sent the others.
    #[serde(default)]
    pub(crate) left: Option<BTreeSet<u32>>,
    /// Capture has done what it can for it, and only tries again now and then.
    #[serde(default)]
    pub(crate) is_stuck: bool,
}

impl PostgresPosition {
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Fault> {
        let mut position = Self::decode_without_ledger(bytes)?;
        let mut lines = body(bytes)?.split(|&byte| byte == b'\n');
        lines.next_back();
        position.ledger = Ledger::decode(lines).ok_or_else(foreign)?;
        Ok(position)
    }

    /// Takes no longer for many tables than for one.
    pub(crate) fn decode_without_ledger(bytes: &[u8]) -> Result<Self, Fault> {
        let last = body(bytes)?.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        serde_json::from_slice(last).map_err(|_| foreign())
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = ENVELOPE.begin();
        self.ledger.encode(&mut bytes);
        serde_json::to_writer(&mut bytes, self).expect("numbers and strings are JSON");
        bytes
    }

    pub(crate) fn note_look(&mut self, heading: &Heading) {
        self.horizon = heading.snapshot.horizon;
        self.triggers = heading.triggers;
        self.messages_are_closed = heading.messages_closed_by.is_some();
    }

    pub(crate) fn needs_upgrade(&self) -> bool {
        self.accounted_from == Lsn(0)
    }

    /// Whether the transaction that wrote at `lsn` has been read to its end.
    pub(crate) fn has_read(&self, lsn: Lsn) -> bool {
        self.last_commit.is_some_and(|commit| commit.lsn >= lsn)
    }

    /// Drops the requests that lie before `lsn`, and says whether there were any.
    pub(crate) fn withdraw_requests(&mut self, lsn: Lsn) -> bool {
        let known = self.withdrawn.len();
        self.withdrawn.extend(self.requests.extract_if(.., |r| r.lsn < lsn).map(|r| r.lsn));
        let has_news = self.withdrawn.len() > known;
        self.withdrawn.drain(..self.withdrawn.len().saturating_sub(MAX_WITHDRAWN));
        has_news
    }

    pub(crate) fn owes_snapshot(&self) -> bool {
        self.first_snapshot || !self.requests.is_empty() || self.ledger.owes_anything()
    }
}

impl Request {
    pub(crate) fn names(&self, Name { schema, table }: &Name) -> bool {
        self.tables.is_empty() || self.tables.iter().any(|p| table_matches(p, Some(schema), table))
    }

    pub(crate) fn wants(&self, oid: u32, name: &Name) -> bool {
        self.left.as_ref().map_or_else(|| self.names(name), |left| left.contains(&oid))
    }
}

/// The lines of a position.
fn body(position: &[u8]) -> Result<&[u8], Fault> {
    match ENVELOPE.open(position) {
        Ok((_, lines)) => Ok(lines),
        Err(Unreadable::Newer) if position.get(1) == Some(&b'{') => Err(Fault::new(
            FaultKind::Failed,
            "the journal's PostgreSQL position was written by a newer tjnl; upgrade this one",
        )),
        Err(_) => Err(foreign()),
    }
}

fn foreign() -> Fault {
    let message = "the journal's position is not one of PostgreSQL, or is damaged; check `source` \
         and `state_dir`";
    Fault::new(FaultKind::Failed, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As version 1 stored it. Every release must read these bytes, so they never change.
    const STORED_1: &str = concat!(
        "\x01",
        r#"{"system_id":7000000000000000001,"timeline":2,"publication":3,"lsn":4294967300,"#,
        r#""last_commit":{"lsn":5,"time_micros":6},"first_snapshot":true,"new_tables":[7,8],"#,
        r#""requests":[{"tables":["a*"],"only_queue":"Q"}],"refused":"why"}"#,
    );

    /// As version 2 stored it. Every release must read these bytes, so they never change.
    const STORED_2: &[u8] = include_bytes!("position_2.fixture");

    #[test]
    fn a_position_of_version_2_is_read_whole() {
        let position = PostgresPosition::decode(STORED_2).unwrap();
        assert_eq!(position.encode(), STORED_2);
        assert_eq!(position.ledger.top_of(16_401), Some(16_400));
        let (_, account, discrepancy) = position.ledger.discrepancies().next().unwrap();
        assert_eq!((&*account.form.name.table, discrepancy.changes_missed), ("t", true));
        assert_eq!((account.sightings.len(), position.ledger.vacated().len()), (2, 1));
        assert_eq!(position.waiting_checkpoints, [("DAYEND".into(), Some("1".into()))]);
    }

    #[test]
    fn a_position_of_version_1_is_read_and_a_newer_one_refused() {
        let expected = PostgresPosition {
            system_id: 7_000_000_000_000_000_001,
            timeline: 2,
            publication: 3,
            lsn: "1/4".parse().unwrap(),
            last_commit: Some(CommitId { lsn: Lsn(5), time_micros: 6 }),
            first_snapshot: true,
            new_tables: [7, 8].into(),
            requests: vec![Request {
                tables: vec!["a*".into()],
                only_queue: Some("Q".into()),
                ..Request::default()
            }],
            refused: Some("why".into()),
            ..PostgresPosition::default()
        };
        assert_eq!(PostgresPosition::decode(STORED_1.as_bytes()).unwrap(), expected);
        let mut newer = expected.encode();
        newer[0] += 1;
        assert!(PostgresPosition::decode(&newer).unwrap_err().to_string().contains("upgrade"));
    }
}
