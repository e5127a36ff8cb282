//! What a fixed layout adds to its table.
//!
//! The stored form is `tags u8 | big-endian u8 | code set u8 | minutes east of UTC i16 | name | count
//! u16 | item types`, where each text is `length u16 | UTF-8`.

use bytes::BufMut;
use nom::Parser;
use nom::multi::length_count;
use nom::number::complete::{le_i16, le_u16, u8 as byte};
use tjnl_model::Table;

use super::head::{NAME_BYTES, Name};
use super::{ByteOrder, Framing, ItemType};
use crate::parse::{Parsed, fail, short_text, write_short_text};
use crate::table::flag;
use crate::{CodeSet, Error, Result};

const CODE_SETS: [CodeSet; 3] = [CodeSet::Utf8, CodeSet::ShiftJis, CodeSet::EucJp];

/// A queue's choices for all its fixed records. Start from the default and set the fields that differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Encoding {
    /// Tags and byte order.
    pub framing: Framing,
    /// The code set of text.
    pub code_set: CodeSet,
    /// The zone of the time item, in minutes east of UTC.
    pub zone_minutes: i16,
}

/// How one table's records are written in the fixed layout.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Form {
    /// The queue's choices.
    pub encoding: Encoding,
    /// What the table item holds.
    pub name: String,
    /// An item for each column.
    pub items: Vec<ItemType>,
}

impl Form {
    /// Describes a form. [`Layout::fixed`](crate::Layout::fixed) checks it.
    pub fn new(encoding: Encoding, name: &str, items: Vec<ItemType>) -> Self {
        Self { encoding, name: name.to_owned(), items }
    }

    /// The length of its items together.
    pub fn items_bytes(&self) -> usize {
        self.items.iter().map(|item| self.encoding.framing.item_bytes(*item)).sum()
    }

    /// Why its name cannot be a table item, if it cannot.
    pub fn name_problem(&self) -> Option<String> {
        let code_set = self.encoding.code_set;
        match code_set.encode(&self.name, NAME_BYTES, &mut Vec::new()) {
            loss if loss.cut => Some(format!("is over {NAME_BYTES} bytes")),
            loss => loss.lacking.map(|c| format!("has {c:?}, which {code_set} lacks")),
        }
    }

    pub(crate) fn name_item(&self) -> Name {
        let mut bytes = Vec::new();
        self.encoding.code_set.encode(&self.name, NAME_BYTES, &mut bytes);
        std::array::from_fn(|index| *bytes.get(index).unwrap_or(&b' '))
    }

    pub(crate) fn check(&self, table: &Table) -> Result<()> {
        let (values, columns) = (self.items.len(), table.columns().len());
        if values != columns {
            return Err(Error::Arity { values, columns });
        }
        if let Some(problem) = self.name_problem() {
            return Err(Error::Setting(format!("the name {:?} {problem}", self.name)));
        }
        match self.items.iter().find(|item| !item.is_legal()) {
            Some(item) => Err(Error::Setting(format!("{item} in {table} is out of range"))),
            None => Ok(()),
        }
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        let Encoding { framing, code_set, zone_minutes } = self.encoding;
        out.put_u8(framing.tags.into());
        out.put_u8((framing.byte_order == ByteOrder::Big).into());
        out.put_u8(CODE_SETS.iter().take_while(|known| **known != code_set).count() as u8);
        out.put_i16_le(zone_minutes);
        write_short_text(out, &self.name);
        out.put_u16_le(self.items.len() as u16);
        self.items.iter().for_each(|item| write_short_text(out, &item.to_string()));
    }

    pub(crate) fn parse(input: &[u8]) -> Parsed<'_, Self> {
        let (rest, (tags, big, code_set, zone_minutes, name, items)) =
            (flag, flag, byte, le_i16, short_text, length_count(le_u16, short_text))
                .parse(input)?;
        let items = items.iter().map(|item| item.parse().ok()).collect();
        let (Some(&code_set), Some(items)) = (CODE_SETS.get(usize::from(code_set)), items) else {
            return fail(input, "the layout has an unknown code set or item type");
        };
        let byte_order = if big { ByteOrder::Big } else { ByteOrder::Little };
        let encoding = Encoding { framing: Framing { tags, byte_order }, code_set, zone_minutes };
        Ok((rest, Self::new(encoding, name, items)))
    }
}
