//! A table as it was at one time.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use ring::digest::{Context, SHA256};

use crate::{Column, Invalid, printable};

/// Names a [`Table`] by its content: a changed column makes another id. Stable across releases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableId(pub u64);

/// A table's name and columns at one time. Immutable, and cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table(Arc<Inner>);

#[derive(Debug, PartialEq, Eq)]
struct Inner {
    id: TableId,
    schema: Option<String>,
    name: String,
    columns: Vec<Column>,
    has_key: bool,
    tag: Vec<u8>,
}

impl Table {
    /// The most columns that a table may have, which is SQLite's own ceiling.
    pub const MAX_COLUMNS: usize = 32_767;
    /// The most bytes in the name of a schema, table, column or type.
    pub const MAX_NAME_BYTES: usize = 65_535;

    /// Describes a table. Fails on a repeated column name, on a length or a precision of 0, or past the
    /// limits above.
    pub fn new(schema: Option<&str>, name: &str, columns: Vec<Column>) -> Result<Self, Invalid> {
        check(schema, name, &columns)?;
        Ok(Self(Arc::new(Inner {
            id: identify(schema, name, &columns, &[]),
            schema: schema.map(str::to_owned),
            name: name.to_owned(),
            has_key: columns.iter().any(|column| column.key),
            columns,
            tag: Vec::new(),
        })))
    }

    /// The same name and columns with another tag, and so another id. A journal keeps the tag, and no
    /// queue gets it. Capture says there for whom a table's rows were masked and filtered.
    #[must_use]
    pub fn with_tag(&self, tag: Vec<u8>) -> Self {
        let Inner { schema, name, columns, has_key, .. } = &*self.0;
        Self(Arc::new(Inner {
            id: identify(schema.as_deref(), name, columns, &tag),
            schema: schema.clone(),
            name: name.clone(),
            columns: columns.clone(),
            has_key: *has_key,
            tag,
        }))
    }

    /// Its [tag](Self::with_tag). A table of a source has an empty one.
    pub fn tag(&self) -> &[u8] {
        &self.0.tag
    }

    /// The id of this name with these columns.
    #[inline]
    pub fn id(&self) -> TableId {
        self.0.id
    }

    /// Its schema, where the source has schemas.
    pub fn schema(&self) -> Option<&str> {
        self.0.schema.as_deref()
    }

    /// Its name without the schema.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its columns, in the order of a row's values.
    #[inline]
    pub fn columns(&self) -> &[Column] {
        &self.0.columns
    }

    /// Whether any column is part of a key.
    #[inline]
    pub fn has_key(&self) -> bool {
        self.0.has_key
    }
}

/// Prints `schema.name` for people, with control characters escaped.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = self.schema() {
            write!(f, "{}.", printable(schema))?;
        }
        f.write_str(&printable(self.name()))
    }
}

fn check(schema: Option<&str>, name: &str, columns: &[Column]) -> Result<(), Invalid> {
    let column_names = columns.iter().flat_map(|c| [c.name.as_str(), c.source_type.as_str()]);
    let mut names = schema.into_iter().chain([name]).chain(column_names);
    if let Some(long) = names.find(|name| name.len() > Table::MAX_NAME_BYTES) {
        let start: String = long.chars().take(40).collect();
        let limit = Table::MAX_NAME_BYTES;
        return Err(Invalid(format!("the name {start:?}… is over {limit} bytes; shorten it")));
    }
    if columns.len() > Table::MAX_COLUMNS {
        let (count, limit) = (columns.len(), Table::MAX_COLUMNS);
        return Err(Invalid(format!("table {name:?} has {count} columns; the limit is {limit}")));
    }
    // A journal would store such a table, and never read it back.
    if let Some(column) = columns.iter().find(|column| column.column_type.has_no_room()) {
        return Err(Invalid(format!(
            "column {:?} of table {name:?} has the type {}; give it a size of at least 1, or a type \
             with none",
            column.name, column.column_type
        )));
    }
    let mut seen = HashSet::new();
    match columns.iter().find(|column| !seen.insert(&column.name)) {
        Some(twice) => Err(Invalid(format!(
            "table {name:?} has two columns named {:?}; rename one",
            twice.name
        ))),
        None => Ok(()),
    }
}

fn identify(schema: Option<&str>, name: &str, columns: &[Column], tag: &[u8]) -> TableId {
    let mut hash = Context::new(&SHA256);
    let mut field = |flag: bool, text: &str| {
        hash.update(&[u8::from(flag)]);
        hash.update(&(text.len() as u32).to_le_bytes());
        hash.update(text.as_bytes());
    };
    field(schema.is_some(), schema.unwrap_or(""));
    field(false, name);
    for column in columns {
        field(column.key, &column.name);
        field(false, &column.column_type.to_string());
        field(false, &column.source_type);
    }
    if !tag.is_empty() {
        // No column starts with this byte.
        hash.update(&[2]);
        hash.update(tag);
    }
    let digest = hash.finish();
    TableId(u64::from_be_bytes(std::array::from_fn(|i| digest.as_ref()[i])))
}
