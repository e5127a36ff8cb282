//! One table's file: its waiting rows, and turning them into row groups.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, ZstdLevel};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use tjnl_model::encode::{Parts, Row};
use tjnl_model::{Fault, Table};

use super::column::{Storage, push_note};
use super::spill::Spill;
use crate::error::Error;
use crate::flat::{self, Held, LEADING, Notes};

/// How many cells go to a column's writer at a time.
const CELLS_AT_ONCE: usize = 1024;

pub(super) struct TableFile {
    table: Table,
    storage: Vec<Storage>,
    /// The newest waiting rows, each a `length u64` and its cells.
    pub(super) rows: Vec<u8>,
    /// Where the older ones are.
    aside: Vec<Range<u64>>,
    aside_bytes: usize,
    writer: Option<Box<SerializedFileWriter<Vec<u8>>>>,
}

impl TableFile {
    pub(super) fn new(table: &Table) -> Self {
        let storage = flat::columns(table).iter().map(|column| Storage::of(column.1)).collect();
        let (rows, aside, aside_bytes, writer) = Default::default();
        Self { table: table.clone(), storage, rows, aside, aside_bytes, writer }
    }

    pub(super) fn push(&mut self, row: &Row<'_>, notes: &mut Notes) {
        let (out, (leading, own)) = (&mut self.rows, self.storage.split_at(LEADING.len()));
        let start = out.len();
        out.extend([0; 8]);
        for (storage, value) in leading.iter().zip(flat::leading(row)) {
            storage.push(out, &value);
        }
        notes.start(row);
        for (column, ((column_type, value), storage)) in flat::values(row).zip(own).enumerate() {
            let (cell, held) = flat::fit(value, column_type);
            let stored = storage.push(out, &cell);
            notes.add(row, column, if stored == Held::Wholly { held } else { stored });
        }
        notes.columns().into_iter().for_each(|json| push_note(out, json));
        let length = (out.len() - start) as u64;
        out[start..start + 8].copy_from_slice(&length.to_le_bytes());
    }

    /// The size of all its waiting rows.
    pub(super) fn group_bytes(&self) -> usize {
        self.aside_bytes + self.rows.len()
    }

    pub(super) fn set_aside(&mut self, spill: &mut Spill) -> Result<(), Error> {
        if !self.rows.is_empty() {
            self.aside_bytes += self.rows.len();
            self.aside.push(spill.put(&std::mem::take(&mut self.rows)).map_err(Error::Spill)?);
        }
        Ok(())
    }

    pub(super) fn write_group(
        &mut self,
        spill: &mut Spill,
        parts: &mut dyn Parts,
    ) -> Result<(), Fault> {
        let mut rows = std::mem::take(&mut self.rows);
        if !self.aside.is_empty() {
            let mut all = Vec::with_capacity(std::mem::take(&mut self.aside_bytes) + rows.len());
            for range in self.aside.drain(..) {
                spill.get(range, &mut all).map_err(Error::Spill)?;
            }
            all.extend_from_slice(&rows);
            rows = all;
        }
        let writer = self.writer.take().map_or_else(|| open(&self.table), Ok);
        let writer = self.writer.insert(writer.map_err(Error::from)?);
        write_rows(writer, rows.into()).map_err(Error::from)?;
        parts.write(&file_name(&self.table), &std::mem::take(writer.inner_mut()))
    }

    pub(super) fn finish(mut self, spill: &mut Spill, parts: &mut dyn Parts) -> Result<(), Fault> {
        if self.group_bytes() > 0 {
            self.write_group(spill, parts)?;
        }
        let rest = self.writer.map(|writer| writer.into_inner()).transpose();
        parts.write(&file_name(&self.table), &rest.map_err(Error::from)?.unwrap_or_default())
    }
}

fn file_name(table: &Table) -> String {
    format!("{}.parquet", flat::file_stem(table))
}

fn open(table: &Table) -> ParquetResult<Box<SerializedFileWriter<Vec<u8>>>> {
    let field = |(name, column): (String, _)| Storage::of(column).field(&name).map(Arc::new);
    let fields = flat::columns(table).into_iter().map(field).collect::<ParquetResult<_>>()?;
    let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_dictionary_page_size_limit(64 << 10)
        .build();
    Ok(Box::new(SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties))?))
}

fn write_rows(writer: &mut SerializedFileWriter<Vec<u8>>, rows: Bytes) -> ParquetResult<()> {
    // Where each row's next cell is.
    let (mut cursors, mut start) = (Vec::new(), 0);
    while start < rows.len() {
        cursors.push(start + 8);
        start += u64::from_le_bytes(take(&rows, &mut { start })) as usize;
    }
    let bytes = |at: &mut usize, length: usize| {
        *at += length;
        ByteArray::from(rows.slice(*at - length..*at))
    };
    let mut group = writer.next_row_group()?;
    while let Some(mut column) = group.next_column()? {
        let cells = Cells { rows: &rows, cursors: &mut cursors };
        match column.untyped() {
            ColumnWriter::BoolColumnWriter(to) => cells.write(to, |at| take(&rows, at) == [1]),
            ColumnWriter::Int32ColumnWriter(to) => {
                cells.write(to, |at| i32::from_le_bytes(take(&rows, at)))
            }
            ColumnWriter::Int64ColumnWriter(to) => {
                cells.write(to, |at| i64::from_le_bytes(take(&rows, at)))
            }
            ColumnWriter::FloatColumnWriter(to) => {
                cells.write(to, |at| f32::from_le_bytes(take(&rows, at)))
            }
            ColumnWriter::DoubleColumnWriter(to) => {
                cells.write(to, |at| f64::from_le_bytes(take(&rows, at)))
            }
            ColumnWriter::FixedLenByteArrayColumnWriter(to) => {
                cells.write(to, |at| bytes(at, 16).into())
            }
            ColumnWriter::ByteArrayColumnWriter(to) => cells.write(to, |at| {
                let length = u32::from_le_bytes(take(&rows, at));
                bytes(at, length as usize)
            }),
            ColumnWriter::Int96ColumnWriter(_) => unreachable!("no column is given that type"),
        }?;
        column.close()?;
    }
    group.close().map(drop)
}

/// The next cell of each row.
struct Cells<'a> {
    rows: &'a [u8],
    cursors: &'a mut [usize],
}

impl Cells<'_> {
    fn write<T: DataType>(
        self,
        to: &mut ColumnWriterImpl<'_, T>,
        read: impl Fn(&mut usize) -> T::T,
    ) -> ParquetResult<()> {
        let (mut values, mut present) = (Vec::new(), Vec::new());
        for cursors in self.cursors.chunks_mut(CELLS_AT_ONCE) {
            for at in cursors {
                let [level] = take(self.rows, at);
                present.push(level.into());
                values.extend((level == 1).then(|| read(at)));
            }
            to.write_batch(&values, Some(&present), None)?;
            values.clear();
            present.clear();
        }
        Ok(())
    }
}

#[inline]
fn take<const N: usize>(rows: &[u8], at: &mut usize) -> [u8; N] {
    *at += N;
    *rows[*at - N..].first_chunk().expect("a waiting row holds all its cells")
}
