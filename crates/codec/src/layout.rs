//! Layouts: all that it takes to read a table's records, named by their content.
//!
//! The stored form is `"TJLY" | version u8 | encoding u8 | origin | table`. Encoding 0 is the variable
//! layout, which has no options. Encoding 1 is the fixed layout, and its form follows the table.
//! Version 2 has the same fields, and says that updates hold their old rows too.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use nom::Parser;
use nom::bytes::complete::take;
use nom::number::complete::u8 as byte;
use ring::digest::{SHA256, digest};
use tjnl_model::{Operation, Table};

use crate::error::within_limit;
use crate::fixed::Form;
use crate::item::at;
use crate::parse::{entirely, fail, short_text, write_short_text};
use crate::table::{table, write_table};
use crate::{Error, Result};

const MAGIC: &[u8; 4] = b"TJLY";
const VERSION: u8 = 1;
/// A program that knows nothing of old rows refuses this as newer, and so never misreads a record.
const VERSION_WITH_OLD_ROWS: u8 = 2;
const VARIABLE: u8 = 0;
const FIXED: u8 = 1;
pub(crate) const MAX_ORIGIN_BYTES: usize = 8;
/// A record counts its items in 16 bits.
pub(crate) const MAX_COLUMNS_WITH_OLD_ROWS: usize = 32_000;

/// The first eight bytes of the SHA-256 of a layout's stored form. It prints as 16 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LayoutId(pub [u8; 8]);

/// The order of its bytes, without a call to compare them: a map is searched for every record.
impl Ord for LayoutId {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        u64::from_be_bytes(self.0).cmp(&u64::from_be_bytes(other.0))
    }
}

impl PartialOrd for LayoutId {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl LayoutId {
    /// The name under which a queue keeps the layout.
    pub fn attachment_name(self) -> String {
        format!("layout-{self}")
    }

    /// The id of a layout, or of a set of layouts, with this stored form.
    pub fn of(stored: &[u8]) -> Self {
        Self(at(digest(&SHA256, stored).as_ref(), 0))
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
    form: Option<Arc<Form>>,
    stored: Bytes,
}

impl Layout {
    /// The variable layout of `table`, as captured by the system named `origin`.
    pub fn new(origin: &str, table: Table) -> Result<Self> {
        Self::build(origin, table, None)
    }

    /// The fixed layout of `table` in this form.
    pub fn fixed(origin: &str, table: Table, form: Form) -> Result<Self> {
        form.check(&table)?;
        Self::build(origin, table, Some(form))
    }

    /// The same layout, for a queue whose updates hold the old row after the new one.
    pub fn with_old_rows(self) -> Result<Self> {
        let mut stored = self.stored.to_vec();
        stored[MAGIC.len()] = VERSION_WITH_OLD_ROWS;
        Self::parse(&stored)
    }

    /// Reads the stored form.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        match bytes.strip_prefix(MAGIC) {
            Some(&[version, ..]) if version > VERSION_WITH_OLD_ROWS => {
                return Err(Error::Newer { what: "layout", version });
            }
            Some([VERSION | VERSION_WITH_OLD_ROWS, ..]) => {}
            _ => return Err(Error::damaged(0, "it is not a layout")),
        }
        let ((origin, table), form) = entirely(bytes, |input| {
            let (rest, (_, encoding)) = (take(5u8), byte).parse(input)?;
            match encoding {
                VARIABLE => (short_text, table).map(|table| (table, None)).parse(rest),
                FIXED => ((short_text, table), Form::parse.map(Some)).parse(rest),
                _ => fail(input, "the layout has an unknown encoding"),
            }
        })?;
        within_limit("system name", origin.len(), MAX_ORIGIN_BYTES)?;
        if form.as_ref().is_some_and(|form| form.check(&table).is_err()) {
            return Err(Error::damaged(0, "the layout's items do not suit its table"));
        }
        let layout = Self::from_parts(origin, table, form, Bytes::copy_from_slice(bytes));
        if layout.has_old_rows() && layout.table.columns().len() > MAX_COLUMNS_WITH_OLD_ROWS {
            return Err(Error::Setting(format!(
                "table {} has too many columns for updates that hold both rows; the limit is \
                 {MAX_COLUMNS_WITH_OLD_ROWS}, so leave some out",
                layout.table
            )));
        }
        Ok(layout)
    }

    /// What records call it.
    #[inline]
    pub fn id(&self) -> LayoutId {
        self.id
    }

    /// The system that captured its records.
    #[inline]
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The table's name and columns.
    #[inline]
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// What a fixed layout adds to the table. A variable one has none.
    #[inline]
    pub fn form(&self) -> Option<&Form> {
        self.form.as_deref()
    }

    /// Whether an update holds the old row after the new one.
    #[inline]
    pub fn has_old_rows(&self) -> bool {
        self.stored[MAGIC.len()] == VERSION_WITH_OLD_ROWS
    }

    /// The length of a fixed layout's items together, with those of the old row. 0 for a variable one.
    pub fn items_bytes(&self) -> usize {
        self.form().map_or(0, Form::items_bytes) * (1 + usize::from(self.has_old_rows()))
    }

    /// How many valid columns a record of this operation has.
    #[inline]
    pub fn valid_columns(&self, operation: Operation) -> usize {
        let columns = self.table.columns().len();
        match operation {
            Operation::Truncate => 0,
            Operation::Update if self.has_old_rows() => 2 * columns,
            _ => columns,
        }
    }

    /// The stored form.
    pub fn as_bytes(&self) -> &[u8] {
        &self.stored
    }

    fn build(origin: &str, table: Table, form: Option<Form>) -> Result<Self> {
        within_limit("system name", origin.len(), MAX_ORIGIN_BYTES)?;
        let mut stored = MAGIC.to_vec();
        stored.put_slice(&[VERSION, if form.is_some() { FIXED } else { VARIABLE }]);
        write_short_text(&mut stored, origin);
        write_table(&mut stored, &table);
        form.iter().for_each(|form| form.write(&mut stored));
        Ok(Self::from_parts(origin, table, form, stored.into()))
    }

    fn from_parts(origin: &str, table: Table, form: Option<Form>, stored: Bytes) -> Self {
        let (id, form) = (LayoutId::of(&stored), form.map(Arc::new));
        Self { id, origin: origin.to_owned(), table, form, stored }
    }
}
