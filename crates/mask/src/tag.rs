//! What a journal keeps with each table of a family, as JSON: all its members, and which one this is.
//!
//! So any one change tells a queue whether it is the queue's own, or another of the same change is.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tjnl_model::rules::Mask;
use tjnl_model::{Fault, FaultKind, Table};

const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Tag {
    version: u32,
    /// `None` for the head, which has the source's columns and no rows.
    pub(crate) place: Option<usize>,
    pub(crate) members: Vec<Description>,
}

/// For whom a member's rows are, and what was done to them. The numbers are [digests](crate::digests).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Description {
    /// In upper case.
    pub(crate) queues: BTreeSet<String>,
    pub(crate) definitions: BTreeSet<u64>,
    /// 0 for the member whose rows are as the source gave them.
    pub(crate) rules: u64,
    pub(crate) filter: u64,
    /// Each masked column's mask, by the column's name.
    pub(crate) masks: BTreeMap<String, String>,
}

impl Tag {
    pub(crate) fn new(members: Vec<Description>) -> Self {
        Self { version: VERSION, place: None, members }
    }

    /// A table that has no family has no members.
    pub(crate) fn of(table: &Table) -> Result<Self, Fault> {
        if table.tag().is_empty() {
            return Ok(Self::new(Vec::new()));
        }
        let is_sound = |tag: &Self| {
            tag.version == VERSION
                && tag.place.unwrap_or(0) < tag.members.len()
                && tag
                    .members
                    .iter()
                    .flat_map(|it| it.masks.values())
                    .all(|it| it.parse::<Mask>().is_ok())
        };
        serde_json::from_slice(table.tag()).ok().filter(is_sound).ok_or_else(|| {
            let text = format!(
                "the journal says how {table} was masked in a form that is newer than this program; \
                 upgrade the program"
            );
            Fault::new(FaultKind::Failed, text)
        })
    }

    /// `table` as the member at this place, or as the head.
    pub(crate) fn put_on(&mut self, table: &Table, place: Option<usize>) -> Table {
        self.place = place;
        table.with_tag(serde_json::to_vec(self).expect("it is plain data"))
    }

    pub(crate) fn own(&self) -> Option<&Description> {
        self.members.get(self.place?)
    }
}

impl Description {
    pub(crate) fn mask_of(&self, column: &str) -> Option<Mask> {
        self.masks.get(column)?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use tjnl_model::rules::{ColumnList, Condition, Literal, MaskKey, MaskRule};
    use tjnl_model::scope::{Definition, Scope};
    use tjnl_model::{Column, ColumnType};

    use super::*;
    use crate::Audience;

    /// Were a digest in it to change, every table with rules would be sent anew after an upgrade.
    const VERSION_1: &str = include_str!("tag_1.fixture");

    #[test]
    fn version_1_is_made_as_it_was_and_a_later_one_is_refused() {
        let columns = ["id", "email", "pin"].map(|name| Column::new(name, ColumnType::Text));
        let table = Table::new(None, "t", columns.to_vec()).unwrap();
        let mut definition = Definition::everything();
        definition.rules.key = Some(MaskKey::new("0123456789abcdef").unwrap());
        definition.rules.masks.push(MaskRule::new("email", Mask::Hash));
        definition.rules.columns.push(ColumnList::new("t", ["id", "email"]));
        definition.rules.rows.push(Condition::new("t", "pin", [Literal::Number("7".into())]));
        let audience = Audience::new(&Scope::everything(), [("q", &definition)]).unwrap();
        let family = audience.family(&table, &table, |_| false).unwrap().unwrap();
        assert_eq!(str::from_utf8(family.members[1].table.tag()), Ok(VERSION_1.trim_end()));

        let read = |tag: &str| Tag::of(&table.with_tag(tag.into()));
        assert_eq!(read(VERSION_1).unwrap().own().unwrap().mask_of("email"), Some(Mask::Hash));
        let newer = read(&VERSION_1.replace("\"version\":1", "\"version\":2")).unwrap_err();
        assert!(newer.to_string().contains("newer"));
    }
}
