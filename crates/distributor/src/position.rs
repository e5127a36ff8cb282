//! What a distributor stores with each commit to its queue:
//! `version u8 | length u16 | the journal's position | JSON, if a transaction is part-way sent`.
//!
//! Version 2 is written only where masks, column lists or filters call for it. Its JSON is [`Extended`].

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tjnl_model::Fault;
use tjnl_model::rules::{Condition, Literal};

use crate::Options;
use crate::error::Error;
use crate::intake::Name;

const VERSION: u8 = 1;
const EXTENDED_VERSION: u8 = 2;

/// How far a distributor has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SenderPosition {
    journal: Vec<u8>,
    pub(crate) part_sent: Option<PartSent>,
    /// The tables that a replay has wrong until they are sent anew, because their rules have changed.
    pub(crate) unsettled: BTreeSet<Name>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Extended {
    part_sent: Option<PartSent>,
    unsettled: BTreeSet<Name>,
}

/// All of a queue's rules that decides which changes become records. The masks and their key do not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Selection {
    /// That of its [`Recipient`](tjnl_mask::Recipient).
    pub(crate) digest: u64,
    /// The table, the column and the values of each condition.
    rows: Vec<(String, String, Vec<StoredLiteral>)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum StoredLiteral {
    Bool(bool),
    Number(String),
    Text(String),
}

impl Selection {
    /// `None` for a queue with no rules.
    pub(crate) fn new(digest: u64, conditions: &[Condition]) -> Option<Self> {
        let literal = |literal: &Literal| match literal.clone() {
            Literal::Bool(flag) => StoredLiteral::Bool(flag),
            Literal::Number(digits) => StoredLiteral::Number(digits),
            Literal::Text(text) => StoredLiteral::Text(text),
        };
        let row = |it: &Condition| {
            (it.table.clone(), it.column.clone(), it.values.iter().map(literal).collect())
        };
        (digest != 0).then(|| Self { digest, rows: conditions.iter().map(row).collect() })
    }

    pub(crate) fn conditions(&self) -> Vec<Condition> {
        let literal = |stored: &StoredLiteral| match stored.clone() {
            StoredLiteral::Bool(flag) => Literal::Bool(flag),
            StoredLiteral::Number(digits) => Literal::Number(digits),
            StoredLiteral::Text(text) => Literal::Text(text),
        };
        let rows = self.rows.iter();
        rows.map(|(table, column, values)| {
            Condition::new(table, column, values.iter().map(literal))
        })
        .collect()
    }
}

/// The start of the transaction at the journal's position is in the queue already.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PartSent {
    pub(crate) transaction_id: u64,
    pub(crate) records: u64,
    pub(crate) options: Options,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) selection: Option<Selection>,
}

impl PartSent {
    /// A record's place has 48 bits.
    fn is_in_range(&self) -> bool {
        self.records < 1 << 48
    }
}

impl SenderPosition {
    /// The position just before the entry that a journal reader's position names.
    pub fn new(journal: Vec<u8>) -> Self {
        Self { journal, part_sent: None, unsettled: BTreeSet::new() }
    }

    /// Reads what a queue holds for a distributor.
    pub fn parse(bytes: &[u8]) -> Result<Self, Fault> {
        if tjnl_queue::store::lost_at(bytes).is_some() {
            return Err(Error::PositionLost.into());
        }
        let parse = || {
            let (length, rest) = bytes.get(1..)?.split_first_chunk()?;
            let (journal, rest) = rest.split_at_checked(u16::from_le_bytes(*length).into())?;
            let mut position = Self::new(journal.to_vec());
            match (bytes[0], rest) {
                (VERSION, []) => {}
                (VERSION, json) => position.part_sent = Some(serde_json::from_slice(json).ok()?),
                (EXTENDED_VERSION, json) => {
                    Extended { part_sent: position.part_sent, unsettled: position.unsettled } =
                        serde_json::from_slice(json).ok()?;
                }
                _ => return None,
            }
            position.part_sent.as_ref().is_none_or(PartSent::is_in_range).then_some(position)
        };
        Ok(parse().ok_or(Error::Position)?)
    }

    /// Whether these bytes start with a version that only a later release can [read](Self::parse).
    pub fn is_newer(bytes: &[u8]) -> bool {
        bytes.first().is_some_and(|&version| version > EXTENDED_VERSION)
    }

    /// The stored form.
    pub fn to_bytes(&self) -> Vec<u8> {
        let length = u16::try_from(self.journal.len()).expect("a journal's position is short");
        let mut bytes = [&[VERSION][..], &length.to_le_bytes(), &self.journal].concat();
        let has_selection = self.part_sent.as_ref().is_some_and(|it| it.selection.is_some());
        if has_selection || !self.unsettled.is_empty() {
            bytes[0] = EXTENDED_VERSION;
            let Self { part_sent, unsettled, .. } = self.clone();
            serde_json::to_writer(&mut bytes, &Extended { part_sent, unsettled })
                .expect("it is plain data");
        } else if let Some(part_sent) = &self.part_sent {
            serde_json::to_writer(&mut bytes, part_sent).expect("options are plain data");
        }
        bytes
    }

    /// The journal reader's position.
    pub fn journal(&self) -> &[u8] {
        &self.journal
    }

    /// Whether the queue holds the start of a transaction without its end.
    pub fn inside_transaction(&self) -> bool {
        self.part_sent.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_2_is_read_and_written_as_it_was() {
        let json = r#"{"part_sent":{"transaction_id":5,"records":9,"options":{"definition":[["*"],[],["*"]],"update":"before-after","omit_invalid":true,"pack":true,"max_message_bytes":32768},"selection":{"digest":77,"rows":[["t","c",[{"number":"7"},{"text":"x"},{"bool":true}]]]}},"unsettled":[[null,"t"]]}"#;
        let stored = [b"\x02\x01\0j", json.as_bytes()].concat();
        let position = SenderPosition::parse(&stored).unwrap();
        assert_eq!((position.journal(), position.to_bytes()), (&b"j"[..], stored));
        let conditions = position.part_sent.unwrap().selection.unwrap().conditions();
        assert_eq!(conditions[0].values[0], Literal::Number("7".into()));
    }

    #[test]
    fn the_policy_of_a_part_sent_transaction_is_read() {
        let json = r#"{"transaction_id":5,"records":9,"options":{"definition":[["*"],[],["*"],"stop"],"update":"update","omit_invalid":true,"pack":true,"max_message_bytes":32768}}"#;
        let stored = [b"\x01\x01\0j", json.as_bytes()].concat();
        let position = SenderPosition::parse(&stored).unwrap();
        assert_eq!(position.to_bytes(), stored);
        let policy = position.part_sent.unwrap().options.definition.on_table_change;
        assert_eq!(policy, tjnl_model::OnTableChange::Stop);
    }

    #[test]
    fn more_records_than_a_transaction_can_have_are_refused() {
        for (records, is_read) in [(1 << 47, true), (u64::MAX, false)] {
            let part_sent = Some(PartSent {
                transaction_id: 1,
                records,
                options: Options::default(),
                selection: None,
            });
            let stored = SenderPosition { part_sent, ..SenderPosition::new(Vec::new()) }.to_bytes();
            assert_eq!(SenderPosition::parse(&stored).is_ok(), is_read);
        }
    }
}
