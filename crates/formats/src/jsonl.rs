//! JSON Lines, one change a line, in an envelope that is modelled on Debezium's.

use std::collections::BTreeMap;

use tjnl_model::encode::{Encoder, Parts, Row, Shape};
use tjnl_model::time::Timestamp;
use tjnl_model::{Fault, Operation, Table, TableId, Value};

use crate::json::{foreign_kind, write_integer, write_string, write_value};

const BUFFER_BYTES: usize = 256 << 10;

/// Writes each record as a line of JSON.
#[derive(Debug, Default)]
pub struct JsonLines {
    tables: BTreeMap<TableId, Names>,
    transaction: TransactionText,
    buffer: Vec<u8>,
}

/// What all the lines of one transaction have before their `seq`, and between that and their place.
#[derive(Debug, Default)]
struct TransactionText {
    id_and_time: Option<(u64, Timestamp)>,
    origin: String,
    before_seq: Vec<u8>,
    after_seq: Vec<u8>,
}

/// A table's names, escaped once.
#[derive(Debug)]
struct Names {
    columns: Vec<Vec<u8>>,
    source: Vec<u8>,
}

impl JsonLines {
    /// A new encoder.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends `row` as one line, with its newline.
    pub fn write_line(&mut self, row: &Row<'_>, out: &mut Vec<u8>) {
        let names = self.tables.entry(row.table.id()).or_insert_with(|| Names::of(row.table));
        out.extend_from_slice(b"{\"op\":\"");
        out.extend_from_slice(row.operation.letter().as_bytes());
        let mut plain = true;
        match row.operation {
            Operation::Truncate => out.extend_from_slice(b"\",\"before\":null,\"after\":null"),
            Operation::Delete => {
                out.extend_from_slice(b"\",\"before\":");
                plain = names.write_values(row.table, row.values, out);
                out.extend_from_slice(b",\"after\":null");
            }
            Operation::Insert | Operation::Update | Operation::Snapshot => {
                if let Some(before) = row.before {
                    out.extend_from_slice(b"\",\"before\":");
                    plain = names.write_values(row.table, before, out);
                    out.extend_from_slice(b",\"after\":");
                } else {
                    out.extend_from_slice(b"\",\"before\":null,\"after\":");
                }
                plain &= names.write_values(row.table, row.values, out);
            }
        }
        if !plain || !row.damaged.is_empty() || !row.damaged_before.is_empty() {
            names.write_exceptions("", row.table, row.values, row.damaged, out);
            let before = row.before.unwrap_or_default();
            names.write_exceptions("before_", row.table, before, row.damaged_before, out);
        }
        out.extend_from_slice(&names.source);
        self.transaction.turn_to(row);
        out.extend_from_slice(&self.transaction.before_seq);
        write_integer(out, row.seq);
        out.extend_from_slice(&self.transaction.after_seq);
        write_integer(out, row.place);
        out.extend_from_slice(if row.merged { b",\"merged\":true}}\n" } else { b"}}\n" });
    }

    fn flush(&mut self, parts: &mut dyn Parts) -> Result<(), Fault> {
        parts.write("", &self.buffer)?;
        self.buffer.clear();
        Ok(())
    }
}

impl Encoder for JsonLines {
    fn format(&self) -> &str {
        "jsonl"
    }

    fn extension(&self) -> &str {
        "jsonl"
    }

    fn shape(&self) -> Shape {
        Shape::File
    }

    fn begin(&mut self) {
        self.buffer.clear();
    }

    fn row(&mut self, row: &Row<'_>, parts: &mut dyn Parts) -> Result<(), Fault> {
        let mut buffer = std::mem::take(&mut self.buffer);
        self.write_line(row, &mut buffer);
        self.buffer = buffer;
        if self.buffer.len() >= BUFFER_BYTES { self.flush(parts) } else { Ok(()) }
    }

    fn finish(&mut self, parts: &mut dyn Parts) -> Result<(), Fault> {
        self.flush(parts)
    }
}

impl TransactionText {
    #[inline]
    fn turn_to(&mut self, row: &Row<'_>) {
        let Self { id_and_time, origin, before_seq, after_seq } = self;
        let own = (row.transaction_id, row.time);
        if id_and_time.replace(own) == Some(own) && origin == row.origin {
            return;
        }
        row.origin.clone_into(origin);
        before_seq.clear();
        write_integer(before_seq, row.time.micros().div_euclid(1000));
        before_seq.extend_from_slice(b",\"seq\":");
        after_seq.clear();
        after_seq.extend_from_slice(b",\"system\":");
        write_string(after_seq, row.origin);
        after_seq.extend_from_slice(b"},\"transaction\":{\"id\":\"");
        write_integer(after_seq, row.transaction_id);
        after_seq.extend_from_slice(b"\",\"total_order\":");
    }
}

impl Names {
    fn of(table: &Table) -> Self {
        let escaped = |name: &str| {
            let mut text = Vec::new();
            write_string(&mut text, name);
            text
        };
        let source = [
            b",\"source\":{\"schema\":".to_vec(),
            table.schema().map_or(b"null".to_vec(), escaped),
            b",\"table\":".to_vec(),
            escaped(table.name()),
            b",\"ts_ms\":".to_vec(),
        ];
        let columns = table.columns().iter().map(|column| escaped(&column.name)).collect();
        Self { columns, source: source.concat() }
    }

    /// Writes the known values as an object. Returns whether that says all there is to say.
    fn write_values(&self, table: &Table, values: &[Value<'_>], out: &mut Vec<u8>) -> bool {
        let (mut separator, mut plain) = (b'{', true);
        for ((name, column), value) in self.columns.iter().zip(table.columns()).zip(values) {
            if value.is_known() {
                out.push(std::mem::replace(&mut separator, b','));
                out.extend_from_slice(name);
                out.push(b':');
                write_value(out, value);
                plain &= foreign_kind(value, column.column_type).is_none();
            } else {
                plain &= matches!(value, Value::NotSupplied);
            }
        }
        out.extend_from_slice(if separator == b'{' { b"{}" } else { b"}" });
        plain
    }

    /// Writes the lists that say what the values of one row do not, with `prefix` before their names.
    fn write_exceptions(
        &self,
        prefix: &str,
        table: &Table,
        values: &[Value<'_>],
        damaged: &[usize],
        out: &mut Vec<u8>,
    ) {
        let (mut unchanged, mut types) = (Vec::new(), Vec::new());
        for ((name, column), value) in self.columns.iter().zip(table.columns()).zip(values) {
            if *value == Value::Unchanged {
                unchanged.push(name.clone());
            } else if let Some(kind) = foreign_kind(value, column.column_type) {
                types.push([name, &b":\""[..], kind.as_bytes(), b"\""].concat());
            }
        }
        let damaged = damaged.iter().map(|&column| self.columns[column].clone()).collect();
        let lists = [
            (&b"unchanged\":["[..], unchanged, b']'),
            (b"damaged\":[", damaged, b']'),
            (b"types\":{", types, b'}'),
        ];
        for (open, members, close) in lists.into_iter().filter(|list| !list.1.is_empty()) {
            out.extend_from_slice(&[b",\"", prefix.as_bytes(), open].concat());
            out.extend_from_slice(&members.join(&b','));
            out.push(close);
        }
    }
}
