//! What the workspace's benchmarks and fuzz targets need. None of it is API, and any release may
//! change it.

use tjnl_model::{Column, Fault, Table, Value};

use crate::installation::unexpected;
use crate::layout::{Layout, PLAIN_TYPES, Reading};
use crate::marker::{Envelope, Marker};
use crate::pgoutput::{self, Field, Message};
use crate::position::PostgresPosition;
use crate::row::Scratch;

/// Decodes `pgoutput` messages of a table with no binary column, and visits each new row.
pub fn decode_rows(
    table: &Table,
    messages: &[Vec<u8>],
    mut visit: impl FnMut(&[Value<'_>]),
) -> Result<(), Fault> {
    let reading = |column: &Column| Reading { column_type: column.column_type, key: column.key };
    let columns = table.columns().iter().map(reading).map(Some).collect();
    let layout = Layout { table: table.clone(), columns, has_binary: false };
    let mut scratch = Scratch::default();
    for bytes in messages {
        let message = pgoutput::parse(bytes).ok_or_else(|| unexpected("a malformed message"))?;
        if let Message::Change { new: Some(new), .. } = message {
            scratch.with_row(&layout, new, Value::Null, |row| {
                visit(row);
                Ok(())
            })?;
        }
    }
    Ok(())
}

/// Decodes any bytes as a `pgoutput` message, and its values as every type.
pub fn fuzz_message(bytes: &[u8]) {
    match pgoutput::parse(bytes) {
        Some(Message::Change { old, new, .. }) => {
            for field in old.map(|old| old.tuple).into_iter().chain(new).flatten() {
                if let Field::Text(text) = field {
                    for (_, column_type) in PLAIN_TYPES {
                        let _ = Scratch::default().value(column_type, text);
                    }
                }
            }
        }
        Some(Message::Logical { prefix, content, transactional, .. }) => {
            let _ = Envelope::open("tjnl", prefix, content, transactional);
            let _ = Marker::parse(content);
        }
        _ => {}
    }
}

/// Reads any bytes as a position.
pub fn fuzz_position(bytes: &[u8]) {
    if let Ok(position) = PostgresPosition::decode(bytes) {
        let again = PostgresPosition::decode(&position.encode()).map(|again| again.encode());
        assert_eq!(again.ok(), Some(position.encode()));
    }
}
