//! Parquet, of which only the columns that count are read.

use std::io::{BufReader, Read};

use bytes::Bytes;
use num_bigint::BigInt;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::Result as ParquetResult;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};

use crate::error::{Error, Result};
use crate::flat::{Cells, Columns};
use crate::forms::Form;
use crate::input::Input;
use crate::number::Cell;
use crate::sheet::Sheet;

const ROWS_AT_ONCE: usize = 1024;

/// A cell as Parquet stores it.
#[derive(Clone)]
enum Stored {
    Null,
    Integer(i64),
    Real(f32),
    Double(f64),
    Text(ByteArray),
    /// The units of a decimal, most significant byte first.
    Units(ByteArray),
}

/// Some rows of the needed columns, and one of those rows.
struct Rows {
    /// By place. A column that is not needed is empty.
    columns: Vec<Vec<Stored>>,
    scales: Vec<i64>,
    row: usize,
}

pub(crate) fn read(input: Input, form: Option<&Form>, sheet: &mut Sheet<'_>) -> Result<()> {
    let file = SerializedFileReader::new(input)?;
    let schema = file.metadata().file_metadata().schema_descr().columns();
    let first_name = schema.first().map_or("", |column| column.name());
    let columns = Columns::new(form, (schema.len(), first_name), None)?;
    let scales = schema.iter().map(|column| column.type_scale().max(0).into()).collect();
    let mut rows = Rows { columns: vec![Vec::new(); schema.len()], scales, row: 0 };
    for group in 0..file.num_row_groups() {
        let group = file.get_row_group(group)?;
        let open = |place| Ok((place, group.get_column_reader(place)?));
        let mut readers = columns.needed().into_iter().map(open).collect::<Result<Vec<_>>>()?;
        loop {
            for (place, reader) in &mut readers {
                rows.columns[*place] = next_cells(reader)?;
            }
            let count = rows.columns[0].len();
            if readers.iter().any(|(place, _)| rows.columns[*place].len() != count) {
                return Err(Error::Malformed("the file's columns are not equally long"));
            }
            if count == 0 {
                break;
            }
            for row in 0..count {
                rows.row = row;
                columns.enter(&rows, sheet)?;
            }
        }
    }
    Ok(())
}

fn next_cells(reader: &mut ColumnReader) -> Result<Vec<Stored>> {
    match reader {
        ColumnReader::Int32ColumnReader(it) => cells(it, |number| Stored::Integer(number.into())),
        ColumnReader::Int64ColumnReader(it) => cells(it, Stored::Integer),
        ColumnReader::FloatColumnReader(it) => cells(it, Stored::Real),
        ColumnReader::DoubleColumnReader(it) => cells(it, Stored::Double),
        ColumnReader::ByteArrayColumnReader(it) => cells(it, Stored::Text),
        ColumnReader::FixedLenByteArrayColumnReader(it) => {
            cells(it, |bytes| Stored::Units(bytes.into()))
        }
        _ => Err(Error::Malformed("a column is not of the type that its layout gives")),
    }
}

fn cells<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    wrap: impl Fn(T::T) -> Stored,
) -> Result<Vec<Stored>> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    reader.read_records(ROWS_AT_ONCE, Some(&mut levels), None, &mut values)?;
    let mut values = values.into_iter().map(wrap);
    // A column that cannot be NULL has no levels.
    if levels.is_empty() {
        return Ok(values.collect());
    }
    let cell = |level: i16| (level > 0).then(|| values.next()).flatten().unwrap_or(Stored::Null);
    Ok(levels.into_iter().map(cell).collect())
}

impl Cells for Rows {
    fn text(&self, place: usize) -> Result<Option<String>> {
        Ok(match &self.columns[place][self.row] {
            Stored::Integer(number) => Some(number.to_string()),
            Stored::Text(text) => Some(text.as_utf8()?.to_owned()),
            _ => None,
        })
    }

    fn cell(&self, place: usize, is_money: bool) -> Result<Cell> {
        let scale = self.scales[place];
        Ok(match &self.columns[place][self.row] {
            Stored::Null => Cell::Null,
            Stored::Integer(units) => Cell::scaled(*units, scale),
            Stored::Units(units) => Cell::scaled(BigInt::from_signed_bytes_be(units.data()), scale),
            Stored::Real(number) => Cell::of_float(number),
            Stored::Double(number) => Cell::of_float(number),
            Stored::Text(text) => Cell::of_text(text.as_utf8()?, is_money),
        })
    }
}

impl Length for Input {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Input {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(BufReader::new(self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        if length as u64 > self.size.saturating_sub(start) {
            return Err(std::io::Error::from(std::io::ErrorKind::UnexpectedEof).into());
        }
        let mut bytes = vec![0; length];
        self.at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
