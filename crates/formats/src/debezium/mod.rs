//! JSON Lines as Debezium writes them, without schemas, for programs that were written for it.
//!
//! Such a program has no way to hear that a value is missing or changed. So where a line could not say
//! what a record says, the batch fails.

mod encoding;
mod mysql;
mod opening;
mod postgres;

use std::collections::{BTreeMap, HashMap};

use tjnl_model::encode::{Encoder, Parts, Row, Shape};
use tjnl_model::{Fault, Operation, Table, TableId, Value};

pub use self::encoding::DecimalHandling;
use self::encoding::Encoding;
pub(crate) use self::encoding::Unfit;
use self::opening::Opening;
use crate::error::Error;
use crate::json::{write_integer, write_string};

const BUFFER_BYTES: usize = 256 << 10;

/// Writes each record as one of Debezium's change events. Its queue must send whole old rows.
#[derive(Debug, Default)]
pub struct Debezium {
    decimals: DecimalHandling,
    forms: BTreeMap<TableId, Form>,
    /// A number for each schema and name, which the forms of one table share.
    numbers: HashMap<(Option<String>, String), usize>,
    opening: Opening,
    /// How many lines each table has in this transaction, unless that began in an earlier batch.
    counts: Option<BTreeMap<usize, u64>>,
    buffer: Vec<u8>,
}

/// What the lines of one form of a table share.
#[derive(Debug)]
struct Form {
    number: usize,
    /// Each column's name as JSON, and its encoding.
    columns: Vec<(Vec<u8>, Encoding)>,
    /// The members `schema` and `table`.
    names: Vec<u8>,
}

impl Debezium {
    /// A new encoder.
    pub fn new(decimals: DecimalHandling) -> Self {
        Self { decimals, ..Self::default() }
    }
}

impl Encoder for Debezium {
    fn format(&self) -> &str {
        "debezium"
    }

    fn extension(&self) -> &str {
        "jsonl"
    }

    fn shape(&self) -> Shape {
        Shape::File
    }

    fn begin(&mut self) {
        *self = Self::new(self.decimals);
    }

    fn row(&mut self, row: &Row<'_>, parts: &mut dyn Parts) -> Result<(), Fault> {
        let form = self.forms.entry(row.table.id()).or_insert_with(|| {
            let name = (row.table.schema().map(str::to_owned), row.table.name().to_owned());
            let next = self.numbers.len();
            Form::new(row.table, *self.numbers.entry(name).or_insert(next), self.decimals)
        });
        if row.place == 1 {
            self.counts = Some(BTreeMap::new());
        }
        let order = self.counts.as_mut().map(|counts| {
            let count = counts.entry(form.number).or_default();
            *count += 1;
            *count
        });
        if let Some(out) = self.opening.place_for(row, form.number, &mut self.buffer) {
            form.write_line(row, order, out)?;
        }
        if self.buffer.len() >= BUFFER_BYTES {
            parts.write("", &self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    fn finish(&mut self, parts: &mut dyn Parts) -> Result<(), Fault> {
        self.opening.release(&mut self.buffer);
        parts.write("", &std::mem::take(&mut self.buffer))
    }

    fn options(&self) -> Vec<(&str, Value<'_>)> {
        let name = match self.decimals {
            DecimalHandling::Precise => "precise",
            DecimalHandling::String => "string",
        };
        vec![("decimal_handling", Value::Text(name))]
    }
}

impl Form {
    fn new(table: &Table, number: usize, decimals: DecimalHandling) -> Self {
        let columns = table.columns().iter().map(|column| {
            let mut name = Vec::new();
            write_string(&mut name, &column.name);
            (name, Encoding::of(table, column, decimals))
        });
        let mut names = b",\"schema\":".to_vec();
        match table.schema() {
            Some(schema) => write_string(&mut names, schema),
            None => names.extend_from_slice(b"null"),
        }
        names.extend_from_slice(b",\"table\":");
        write_string(&mut names, table.name());
        Self { number, columns: columns.collect(), names }
    }

    /// `order` is the line's place among those of its table in its transaction.
    fn write_line(
        &self,
        row: &Row<'_>,
        order: Option<u64>,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        self.write_rows(row, out)?;
        out.extend_from_slice(b",\"source\":{\"version\":\"1\",\"connector\":\"tjnl\",\"name\":");
        write_string(out, row.origin);
        write_times(row, out);
        let is_snapshot = row.operation == Operation::Snapshot;
        out.extend_from_slice(b",\"snapshot\":");
        write_string(out, if is_snapshot { "true" } else { "false" });
        out.extend_from_slice(b",\"db\":");
        write_string(out, row.origin);
        out.extend_from_slice(b",\"sequence\":null");
        out.extend_from_slice(&self.names);
        out.extend_from_slice(b",\"txId\":");
        write_integer(out, row.transaction_id);
        out.extend_from_slice(b",\"lsn\":");
        write_integer(out, row.seq);
        out.extend_from_slice(b",\"xmin\":null},\"transaction\":");
        if is_snapshot {
            out.extend_from_slice(b"null");
        } else {
            write_transaction(row, order, out);
        }
        out.extend_from_slice(b",\"op\":");
        write_string(out, row.operation.letter());
        // Debezium gives the time of processing here, which would differ when a batch is made again.
        write_times(row, out);
        out.extend_from_slice(b"}\n");
        Ok(())
    }

    fn write_rows(&self, row: &Row<'_>, out: &mut Vec<u8>) -> Result<(), Error> {
        if let Some(&column) = row.damaged.iter().chain(row.damaged_before).next() {
            return Err(unfit(row, column, Unfit::Damaged));
        }
        let own = row.values.iter().copied();
        out.extend_from_slice(b"{\"before\":");
        match (row.operation, row.before) {
            (Operation::Truncate, _) => out.extend_from_slice(b"null,\"after\":null"),
            (Operation::Delete, _) => {
                self.write_row(row, own, Unfit::NoOldValue, out)?;
                out.extend_from_slice(b",\"after\":null");
            }
            (Operation::Insert | Operation::Snapshot, _) => {
                out.extend_from_slice(b"null,\"after\":");
                let given = |value| if value == Value::NotSupplied { Value::Null } else { value };
                self.write_row(row, own.map(given), Unfit::NoNewValue, out)?;
            }
            (Operation::Update, None) => {
                return Err(Error::NoOldRows { table: row.table.to_string(), seq: row.seq });
            }
            (Operation::Update, Some(before)) => {
                let pairs = || before.iter().copied().zip(row.values.iter().copied());
                let old = pairs().map(|(old, new)| if old == Value::Unchanged { new } else { old });
                self.write_row(row, old, Unfit::NoOldValue, out)?;
                out.extend_from_slice(b",\"after\":");
                let new = pairs().map(|(old, new)| if new.is_known() { new } else { old });
                self.write_row(row, new, Unfit::NoNewValue, out)?;
            }
        }
        Ok(())
    }

    /// `unknown` is what is wrong with a value that the source did not state.
    fn write_row<'a>(
        &self,
        row: &Row<'_>,
        values: impl Iterator<Item = Value<'a>>,
        unknown: Unfit,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        out.push(b'{');
        for (column, ((name, encoding), value)) in self.columns.iter().zip(values).enumerate() {
            out.extend((column > 0).then_some(b','));
            out.extend_from_slice(name);
            out.push(b':');
            let written = if value.is_known() { encoding.write(out, value) } else { Err(unknown) };
            written.map_err(|why| unfit(row, column, why))?;
        }
        out.push(b'}');
        Ok(())
    }
}

fn unfit(row: &Row<'_>, column: usize, why: Unfit) -> Error {
    let (table, column) = (row.table.to_string(), row.table.columns()[column].name.clone());
    Error::Unfit { table, column, seq: row.seq, why }
}

fn write_times(row: &Row<'_>, out: &mut Vec<u8>) {
    let micros = row.time.micros();
    out.extend_from_slice(b",\"ts_ms\":");
    write_integer(out, micros.div_euclid(1000));
    out.extend_from_slice(b",\"ts_us\":");
    write_integer(out, micros);
    out.extend_from_slice(b",\"ts_ns\":");
    write_integer(out, i128::from(micros) * 1000);
}

fn write_transaction(row: &Row<'_>, order: Option<u64>, out: &mut Vec<u8>) {
    out.extend_from_slice(b"{\"id\":\"");
    write_integer(out, row.transaction_id);
    out.extend_from_slice(b"\",\"total_order\":");
    write_integer(out, row.place);
    out.extend_from_slice(b",\"data_collection_order\":");
    match order {
        Some(order) => write_integer(out, order),
        None => out.extend_from_slice(b"null"),
    }
    out.push(b'}');
}
