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
use tjnl_model::Fault;
use tjnl_model::encode::{Parts, Row};

use super::column::{ParquetTypes, Storage, push_note};
use super::spill::Spill;
use crate::error::Error;
use crate::flat::{self, Fidelity, Notes, Sheet};

/// How many cells go to a column's writer at a time.
const CELLS_AT_ONCE: usize = 1024;

pub(super) struct TableFile {
    sheet: Sheet,
    storage: Vec<Storage>,
    /// The cells of the newest waiting rows, a column at a time.
    columns: Vec<Vec<u8>>,
    /// The length of all those.
    pub(super) held_bytes: usize,
    /// Where the older ones are. Each range has, for each column, a `length u64` and its cells.
    aside: Vec<Range<u64>>,
    aside_bytes: usize,
    writer: Option<Box<SerializedFileWriter<Vec<u8>>>>,
}

impl TableFile {
    pub(super) fn new(sheet: Sheet, types: ParquetTypes) -> Self {
        let storage = sheet.columns.iter().map(|column| Storage::of(column.1, types)).collect();
        let (columns, held_bytes, aside, aside_bytes, writer) = Default::default();
        Self { sheet, storage, columns, held_bytes, aside, aside_bytes, writer }
    }

    pub(super) fn push(&mut self, row: &Row<'_>, notes: &mut Notes) {
        self.columns.resize_with(self.storage.len(), Vec::new);
        let mut cells = self.storage.iter().zip(&mut self.columns);
        for (value, (storage, out)) in flat::leading(row).iter().zip(&mut cells) {
            storage.push(out, value);
        }
        notes.start();
        for (cell, (storage, out)) in self.sheet.cells(row).zip(&mut cells) {
            let (value, fidelity) = flat::fit(*cell.value, cell.column_type);
            let stored = storage.push(out, &value);
            notes.add(&cell, if stored == Fidelity::Exact { fidelity } else { stored });
        }
        notes.columns().into_iter().zip(cells).for_each(|(json, (_, out))| push_note(out, json));
        self.held_bytes = self.columns.iter().map(Vec::len).sum();
    }

    /// The size of all its waiting rows.
    pub(super) fn group_bytes(&self) -> usize {
        self.aside_bytes + self.held_bytes
    }

    pub(super) fn set_aside(&mut self, spill: &mut Spill) -> Result<(), Error> {
        if self.held_bytes > 0 {
            let mut all = Vec::with_capacity(self.held_bytes + 8 * self.columns.len());
            for cells in std::mem::take(&mut self.columns) {
                all.extend((cells.len() as u64).to_le_bytes());
                all.extend_from_slice(&cells);
            }
            self.aside_bytes += std::mem::take(&mut self.held_bytes);
            self.aside.push(spill.put(&all).map_err(Error::Spill)?);
        }
        Ok(())
    }

    pub(super) fn write_group(
        &mut self,
        spill: &mut Spill,
        parts: &mut dyn Parts,
    ) -> Result<(), Fault> {
        let columns = self.take_columns(spill).map_err(Error::Spill)?;
        let writer = self.writer.take().map_or_else(|| open(&self.sheet, &self.storage), Ok);
        let writer = self.writer.insert(writer.map_err(Error::from)?);
        write_columns(writer, columns).map_err(Error::from)?;
        parts.write(&file_name(&self.sheet), &std::mem::take(writer.inner_mut()))
    }

    /// The cells of all its waiting rows, which then wait no more.
    fn take_columns(&mut self, spill: &mut Spill) -> std::io::Result<Vec<Vec<u8>>> {
        let newest = std::mem::take(&mut self.columns);
        (self.held_bytes, self.aside_bytes) = (0, 0);
        if self.aside.is_empty() {
            return Ok(newest);
        }
        let mut columns = vec![Vec::new(); self.storage.len()];
        for range in self.aside.drain(..) {
            let (mut stored, mut at) = (Vec::new(), 0);
            spill.get(range, &mut stored)?;
            for cells in &mut columns {
                let length = u64::from_le_bytes(take(&stored, &mut at)) as usize;
                cells.extend_from_slice(&stored[at..at + length]);
                at += length;
            }
        }
        columns.iter_mut().zip(newest).for_each(|(cells, newest)| cells.extend(newest));
        Ok(columns)
    }

    pub(super) fn finish(mut self, spill: &mut Spill, parts: &mut dyn Parts) -> Result<(), Fault> {
        if self.group_bytes() > 0 {
            self.write_group(spill, parts)?;
        }
        let rest = self.writer.map(|writer| writer.into_inner()).transpose();
        parts.write(&file_name(&self.sheet), &rest.map_err(Error::from)?.unwrap_or_default())
    }
}

fn file_name(sheet: &Sheet) -> String {
    format!("{}.parquet", sheet.stem)
}

fn open(sheet: &Sheet, storage: &[Storage]) -> ParquetResult<Box<SerializedFileWriter<Vec<u8>>>> {
    let columns = sheet.columns.iter().zip(storage);
    let fields = columns.map(|((name, _), storage)| storage.field(name).map(Arc::new));
    let fields = fields.collect::<ParquetResult<_>>()?;
    let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_dictionary_page_size_limit(64 << 10)
        .build();
    Ok(Box::new(SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties))?))
}

fn write_columns(
    writer: &mut SerializedFileWriter<Vec<u8>>,
    columns: Vec<Vec<u8>>,
) -> ParquetResult<()> {
    let (mut group, mut columns) = (writer.next_row_group()?, columns.into_iter());
    while let Some((mut column, cells)) = group.next_column()?.zip(columns.next()) {
        let cells = &Bytes::from(cells);
        let bytes = |at: &mut usize, length: usize| {
            *at += length;
            ByteArray::from(cells.slice(*at - length..*at))
        };
        match column.untyped() {
            ColumnWriter::BoolColumnWriter(to) => write(cells, to, |at| take(cells, at) == [1]),
            ColumnWriter::Int32ColumnWriter(to) => {
                write(cells, to, |at| i32::from_le_bytes(take(cells, at)))
            }
            ColumnWriter::Int64ColumnWriter(to) => {
                write(cells, to, |at| i64::from_le_bytes(take(cells, at)))
            }
            ColumnWriter::FloatColumnWriter(to) => {
                write(cells, to, |at| f32::from_le_bytes(take(cells, at)))
            }
            ColumnWriter::DoubleColumnWriter(to) => {
                write(cells, to, |at| f64::from_le_bytes(take(cells, at)))
            }
            ColumnWriter::FixedLenByteArrayColumnWriter(to) => {
                write(cells, to, |at| bytes(at, 16).into())
            }
            ColumnWriter::ByteArrayColumnWriter(to) => write(cells, to, |at| {
                let length = u32::from_le_bytes(take(cells, at));
                bytes(at, length as usize)
            }),
            ColumnWriter::Int96ColumnWriter(_) => unreachable!("no column is given that type"),
        }?;
        column.close()?;
    }
    group.close().map(drop)
}

fn write<T: DataType>(
    cells: &[u8],
    to: &mut ColumnWriterImpl<'_, T>,
    read: impl Fn(&mut usize) -> T::T,
) -> ParquetResult<()> {
    let (mut values, mut present, mut at) = (Vec::new(), Vec::new(), 0);
    while at < cells.len() {
        while at < cells.len() && present.len() < CELLS_AT_ONCE {
            let [level] = take(cells, &mut at);
            present.push(level.into());
            if level == 1 {
                values.push(read(&mut at));
            }
        }
        to.write_batch(&values, Some(&present), None)?;
        values.clear();
        present.clear();
    }
    Ok(())
}

#[inline]
fn take<const N: usize>(cells: &[u8], at: &mut usize) -> [u8; N] {
    *at += N;
    *cells[*at - N..].first_chunk().expect("a waiting cell is whole")
}
