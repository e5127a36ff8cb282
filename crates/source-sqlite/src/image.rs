//! A table's row, gathered from one or more rows of a query.

use std::ops::Range;

use rusqlite::Row;
use rusqlite::types::ValueRef;
use tjnl_model::{ColumnType, Table, Value};

use crate::error::Result;

/// What a batch may hold, counting its values' bytes and a little for each.
pub(crate) const BATCH_BYTES: usize = 1 << 20;
const BYTES_PER_VALUE: usize = 16;

#[derive(Debug)]
enum Cell {
    Plain(Value<'static>),
    Text(Range<usize>),
    Blob(Range<usize>),
}

#[derive(Debug, Default)]
pub(crate) struct Image {
    cells: Vec<Cell>,
    bytes: Vec<u8>,
}

impl Image {
    pub(crate) fn clear(&mut self) {
        self.cells.clear();
        self.bytes.clear();
        self.bytes.shrink_to(BATCH_BYTES);
    }

    /// Adds the next values of `table` from these columns of `row`, and returns their weight.
    pub(crate) fn extend(
        &mut self,
        table: &Table,
        row: &Row<'_>,
        from: Range<usize>,
    ) -> Result<usize> {
        let before = self.weight();
        for (at, column) in from.zip(table.columns().iter().skip(self.cells.len())) {
            let mut keep = |bytes: &[u8]| {
                self.bytes.extend_from_slice(bytes);
                self.bytes.len() - bytes.len()..self.bytes.len()
            };
            self.cells.push(match row.get_ref(at)? {
                ValueRef::Null => Cell::Plain(Value::Null),
                // SQLite packs a whole number in a REAL column as an integer, and some versions
                // hand it to a trigger in that form.
                ValueRef::Integer(n) if column.column_type == ColumnType::Double => {
                    Cell::Plain(Value::Double(n as f64))
                }
                ValueRef::Integer(n) => Cell::Plain(Value::Int(n)),
                ValueRef::Real(n) => Cell::Plain(Value::Double(n)),
                ValueRef::Text(bytes) => Cell::Text(keep(bytes)),
                ValueRef::Blob(bytes) => Cell::Blob(keep(bytes)),
            });
        }
        Ok(self.weight() - before)
    }

    pub(crate) fn fills(&self, table: &Table) -> bool {
        self.cells.len() == table.columns().len()
    }

    pub(crate) fn values(&self) -> Vec<Value<'_>> {
        let value = |cell: &Cell| match cell {
            Cell::Plain(value) => *value,
            Cell::Text(at) => Value::from_text_bytes(&self.bytes[at.clone()]),
            Cell::Blob(at) => Value::Binary(&self.bytes[at.clone()]),
        };
        self.cells.iter().map(value).collect()
    }

    fn weight(&self) -> usize {
        self.bytes.len() + self.cells.len() * BYTES_PER_VALUE
    }
}
