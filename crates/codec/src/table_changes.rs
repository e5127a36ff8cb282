//! The stored form of a list of table changes: `version u8 | count u32 | changes`, where a change is
//! `flags u8 | schema | table | what`, and each text is `length u32 | UTF-8`.

use bytes::BufMut;
use nom::Parser;
use nom::multi::{length_count, length_data};
use nom::number::complete::u8 as byte;
use tjnl_model::TableChange;

use crate::parse::{Parsed, entirely, fail, le_u32};
use crate::{Error, Result};

const VERSION: u8 = 1;

const HAS_SCHEMA: u8 = 1;
const RESENT: u8 = 1 << 1;
const CHANGES_MISSED: u8 = 1 << 2;
const BY_POLICY: u8 = 1 << 3;

/// Appends a list of table changes.
pub fn write_table_changes(out: &mut Vec<u8>, changes: &[TableChange]) {
    out.put_u8(VERSION);
    out.put_u32_le(changes.len() as u32);
    for change in changes {
        let flag = |set: bool, bit: u8| if set { bit } else { 0 };
        out.put_u8(
            flag(change.schema.is_some(), HAS_SCHEMA)
                | flag(change.resent, RESENT)
                | flag(change.changes_missed, CHANGES_MISSED)
                | flag(change.by_policy, BY_POLICY),
        );
        for text in [change.schema.as_deref().unwrap_or(""), &change.table, &change.what] {
            out.put_u32_le(text.len() as u32);
            out.put_slice(text.as_bytes());
        }
    }
}

/// Reads what [`write_table_changes`] wrote.
pub fn parse_table_changes(bytes: &[u8]) -> Result<Vec<TableChange>> {
    match bytes.first() {
        Some(&VERSION) => entirely(bytes, |input| length_count(le_u32, change).parse(&input[1..])),
        Some(&version) if version > VERSION => {
            Err(Error::Newer { what: "list of table changes", version })
        }
        _ => Err(Error::damaged(0, "a list of table changes has no version")),
    }
}

fn change(input: &[u8]) -> Parsed<'_, TableChange> {
    let (rest, (flags, schema, table, what)) = (byte, text, text, text).parse(input)?;
    if flags & !(HAS_SCHEMA | RESENT | CHANGES_MISSED | BY_POLICY) != 0 {
        return fail(input, "a table change has an unknown flag");
    }
    let mut change = TableChange::new((flags & HAS_SCHEMA != 0).then_some(schema), table, what);
    change.resent = flags & RESENT != 0;
    change.changes_missed = flags & CHANGES_MISSED != 0;
    change.by_policy = flags & BY_POLICY != 0;
    Ok((rest, change))
}

fn text(input: &[u8]) -> Parsed<'_, &str> {
    let (rest, bytes) = length_data(le_u32).parse(input)?;
    match str::from_utf8(bytes) {
        Ok(text) => Ok((rest, text)),
        Err(_) => fail(input, "a table change is not UTF-8"),
    }
}
