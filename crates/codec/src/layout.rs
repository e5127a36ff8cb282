//! Layouts: all that it takes to read a table's records, named by their content.
//!
//! The stored form is `"TJLY" | version u8 | encoding u8 | origin | table`. Encoding 0 is the variable
//! layout, which has no options.

use std::fmt;

use bytes::{BufMut, Bytes};
use nom::Parser;
use nom::bytes::complete::take;
use nom::number::complete::u8 as byte;
use sha2::{Digest, Sha256};
use tjnl_model::Table;

use crate::error::within_limit;
use crate::item::at;
use crate::parse::{entirely, fail, short_text, write_short_text};
use crate::table::{table, write_table};
use crate::{Error, Result};

const MAGIC: &[u8; 4] = b"TJLY";
const VERSION: u8 = 1;
const VARIABLE: u8 = 0;
pub(crate) const MAX_ORIGIN_BYTES: usize = 8;

/// The first eight bytes of the SHA-256 of a layout's stored form. It prints as 16 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LayoutId(pub [u8; 8]);

impl LayoutId {
    /// The name under which a queue keeps the layout.
    pub fn attachment_name(self) -> String {
        format!("layout-{self}")
    }
}

impl fmt::Display for LayoutId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", u64::from_be_bytes(self.0))
    }
}

/// A table as one system's records hold it. Immutable, and cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    id: LayoutId,
    origin: String,
    table: Table,
    stored: Bytes,
}

impl Layout {
    /// The variable layout of `table`, as captured by the system named `origin`.
    pub fn new(origin: &str, table: Table) -> Result<Self> {
        within_limit("system name", origin.len(), MAX_ORIGIN_BYTES)?;
        let mut stored = MAGIC.to_vec();
        stored.put_slice(&[VERSION, VARIABLE]);
        write_short_text(&mut stored, origin);
        write_table(&mut stored, &table);
        Ok(Self::from_parts(origin, table, stored.into()))
    }

    /// Reads the stored form.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        match bytes.strip_prefix(MAGIC) {
            Some(&[version, ..]) if version > VERSION => {
                return Err(Error::Newer { what: "layout", version });
            }
            Some([VERSION, ..]) => {}
            _ => return Err(Error::damaged(0, "it is not a layout")),
        }
        let (origin, table) = entirely(bytes, |input| match (take(5u8), byte).parse(input)? {
            (rest, (_, VARIABLE)) => (short_text, table).parse(rest),
            _ => fail(input, "the layout has an unknown encoding"),
        })?;
        within_limit("system name", origin.len(), MAX_ORIGIN_BYTES)?;
        Ok(Self::from_parts(origin, table, Bytes::copy_from_slice(bytes)))
    }

    /// What records call it.
    pub fn id(&self) -> LayoutId {
        self.id
    }

    /// The system that captured its records.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The table's name and columns.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The stored form.
    pub fn as_bytes(&self) -> &[u8] {
        &self.stored
    }

    fn from_parts(origin: &str, table: Table, stored: Bytes) -> Self {
        let id = LayoutId(at(&Sha256::digest(&stored), 0));
        Self { id, origin: origin.to_owned(), table, stored }
    }
}
