//! Journal files, in the variable layout and the fixed.

use std::io::Read;

use tjnl_extractor::Manifest;
use tjnl_model::Value;
use tjnl_model::encode::Row;

use crate::error::Result;
use crate::forms::{Forms, Summed};
use crate::number::Cell;
use crate::sheet::{Sheet, Side};

pub(crate) fn read(
    input: impl Read,
    manifest: &Manifest,
    forms: &Forms,
    sheet: &mut Sheet<'_>,
) -> Result<()> {
    let mut rows = manifest.rows(input)?;
    let mut enter = |row: &Row<'_>| {
        let form = forms.of_row(row.origin, (row.table.schema(), row.table.name()), row.seq)?;
        sheet.add(form, (row.operation, row.seq), |summed, side| Ok(cell(row, summed, side)))
    };
    while let Some(entered) = rows.next_row(&mut enter)? {
        entered?;
    }
    Ok(())
}

fn cell(row: &Row<'_>, summed: &Summed, side: Side) -> Cell {
    let (values, damaged) = match side {
        Side::Own => (row.values, row.damaged),
        Side::Before => (row.before.unwrap_or_default(), row.damaged_before),
    };
    match values.get(summed.index).filter(|_| !damaged.contains(&summed.index)) {
        Some(Value::Null) => Cell::Null,
        Some(Value::Unchanged) => Cell::Unchanged,
        Some(Value::NotSupplied) => Cell::NotSupplied,
        Some(&Value::Int(number)) => Cell::scaled(number, 0),
        Some(Value::Real(number)) => Cell::of_float(number),
        Some(Value::Double(number)) => Cell::of_float(number),
        Some(Value::Decimal(text) | Value::Text(text) | Value::Json(text)) => {
            Cell::of_text(text, summed.is_money)
        }
        _ => Cell::LeftOut,
    }
}
