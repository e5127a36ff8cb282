//! Parquet, with a logical type for each column, zstd, and statistics for each row group.
//!
//! Rows wait in a compact form until their table has enough for a row group. When many tables wait at
//! once, their rows are set aside in a temporary file: writing small groups instead would make footers,
//! which stay in memory, grow with the batch.

mod column;
mod file;
mod spill;

use std::collections::BTreeMap;

use tjnl_model::encode::{Encoder, Parts, Row, Shape};
use tjnl_model::{Fault, Value};

pub use self::column::ParquetTypes;
use self::file::TableFile;
use self::spill::Spill;
use crate::flat::{Notes, Sheet, SheetId};

/// How much of a table's rows makes a row group.
const GROUP_BYTES: usize = 8 << 20;
/// The least that makes one when memory is short.
const SMALL_GROUP_BYTES: usize = 2 << 20;
/// How much of all tables' rows may be in memory.
const WAITING_BYTES: usize = 12 << 20;

/// Writes a batch as a directory with a Parquet file for each form of each table.
#[derive(Default)]
pub struct Parquet {
    types: ParquetTypes,
    files: BTreeMap<SheetId, TableFile>,
    notes: Notes,
    spill: Spill,
    waiting_bytes: usize,
}

impl Parquet {
    /// A new encoder.
    pub fn new() -> Self {
        Self::default()
    }

    /// A new encoder that gives columns these types.
    pub fn with_types(types: ParquetTypes) -> Self {
        Self { types, ..Self::default() }
    }

    fn make_room(&mut self, parts: &mut dyn Parts) -> Result<(), Fault> {
        for file in self.files.values_mut() {
            if file.held_bytes >= SMALL_GROUP_BYTES {
                self.waiting_bytes -= file.held_bytes;
                file.write_group(&mut self.spill, parts)?;
            }
        }
        if self.waiting_bytes >= WAITING_BYTES / 2 {
            self.files.values_mut().try_for_each(|file| file.set_aside(&mut self.spill))?;
            self.waiting_bytes = 0;
        }
        Ok(())
    }
}

impl Encoder for Parquet {
    fn format(&self) -> &str {
        "parquet"
    }

    fn extension(&self) -> &str {
        "parquet"
    }

    fn shape(&self) -> Shape {
        Shape::Directory
    }

    fn begin(&mut self) {
        *self = Self::with_types(self.types);
    }

    fn row(&mut self, row: &Row<'_>, parts: &mut dyn Parts) -> Result<(), Fault> {
        let open = || TableFile::new(Sheet::new(row.table, row.has_old_rows), self.types);
        let file = self.files.entry((row.table.id(), row.has_old_rows)).or_insert_with(open);
        let before = file.held_bytes;
        file.push(row, &mut self.notes);
        self.waiting_bytes += file.held_bytes - before;
        if file.group_bytes() >= GROUP_BYTES {
            self.waiting_bytes -= file.held_bytes;
            file.write_group(&mut self.spill, parts)
        } else if self.waiting_bytes >= WAITING_BYTES {
            self.make_room(parts)
        } else {
            Ok(())
        }
    }

    fn finish(&mut self, parts: &mut dyn Parts) -> Result<(), Fault> {
        let Self { files, mut spill, .. } = std::mem::replace(self, Self::with_types(self.types));
        files.into_values().try_for_each(|file| file.finish(&mut spill, parts))
    }

    fn options(&self) -> Vec<(&str, Value<'_>)> {
        match self.types {
            ParquetTypes::Native => Vec::new(),
            ParquetTypes::Portable => vec![("parquet_types", Value::Text("portable"))],
        }
    }
}
