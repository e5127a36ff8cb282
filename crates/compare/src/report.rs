//! What a comparison finds.

/// How one table and its copy stand, once the copy has all the changes that were given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableReport {
    /// The table's schema in the source, where that has schemas.
    pub schema: Option<String>,
    /// Its name in the source.
    pub table: String,
    /// The rows in the source.
    pub source_rows: u64,
    /// The rows in the copy.
    pub copy_rows: u64,
    /// The rows that the copy lacks.
    pub missing: u64,
    /// The rows that only the copy has.
    pub extra: u64,
    /// The rows whose key is in both, with other values. A table with no key has none.
    pub altered: u64,
    /// The changes that had yet to reach the copy, and were counted as applied.
    pub waiting_changes: u64,
    /// In a table with no key, how many rows had equal ones written beside them during the comparison.
    /// Their number is checked only to within those writes.
    pub repeated_rows_in_flux: u64,
    /// What is wrong with the table as a whole, as a clause: `the target has no such table`.
    pub problem: Option<String>,
    /// The first few rows that differ.
    pub differences: Vec<Difference>,
}

/// A row that differs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// In what way.
    pub mismatch: Mismatch,
    /// The names and values of the key's columns, or of all columns if there is no key.
    pub key: Vec<(String, KeyValue)>,
    /// The columns of an altered row whose values differ.
    pub columns: Vec<String>,
}

/// The ways in which a row can differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// The copy lacks it, or a change that is on its way would find no row.
    Missing,
    /// The source lacks it, or an insert that is on its way would find it there.
    Extra,
    /// Both have its key.
    Altered,
}

/// A value that tells people which row is meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyValue {
    /// SQL NULL.
    Null,
    /// True or false.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// The text of any other value. A long one is cut, and ends in `…`. Nothing is escaped.
    Text(String),
}

impl TableReport {
    /// The most differences that are listed for a table.
    pub const MAX_DIFFERENCES: usize = 10;

    /// A report of this table that has no rows.
    pub fn new(schema: Option<&str>, table: &str) -> Self {
        Self { schema: schema.map(str::to_owned), table: table.to_owned(), ..Self::default() }
    }

    /// Whether the copy is in step.
    pub fn is_equal(&self) -> bool {
        self.missing + self.extra + self.altered == 0 && self.problem.is_none()
    }

    /// `schema.table`, or the table's name alone where there are no schemas. Nothing is escaped.
    pub fn qualified_name(&self) -> String {
        match &self.schema {
            Some(schema) => format!("{schema}.{}", self.table),
            None => self.table.clone(),
        }
    }
}
