//! Rows as aligned tables, for people.

use tjnl_codec::convert::write_text;
use tjnl_model::encode::Row;
use tjnl_model::{Table, Value, printable};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// A page is laid out as a whole, so it is what must be held.
const PAGE_CELLS: usize = 50_000;
/// A longer value is cut, and ends in `…`.
const MAX_CELL_WIDTH: usize = 60;

/// Prints rows a page at a time, each table's together. The column `seq` gives their order.
#[derive(Debug, Default)]
pub struct Grid {
    tables: Vec<(Table, Vec<Vec<String>>)>,
    cells: usize,
}

impl Grid {
    /// An empty grid.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes a row, and appends a page to `out` if that fills one.
    pub fn push(&mut self, row: &Row<'_>, out: &mut Vec<u8>) {
        let known = self.tables.iter().rposition(|(table, _)| table.id() == row.table.id());
        let index = known.unwrap_or_else(|| {
            let own = row.table.columns().iter().map(|column| shown(&column.name));
            let heading = ["seq", "tx", "time", "op"].map(String::from).into_iter().chain(own);
            self.tables.push((row.table.clone(), vec![heading.collect()]));
            self.tables.len() - 1
        });
        let operation = format!("{:?}", row.operation).to_lowercase();
        let before = row.before.map(|values| ("before", values, row.damaged_before));
        for (what, values, damaged) in
            before.into_iter().chain([(&*operation, row.values, row.damaged)])
        {
            let mut line = vec![
                row.seq.to_string(),
                row.transaction_id.to_string(),
                cell(&Value::TimestampTz(row.time, 0)),
                what.to_owned(),
            ];
            line.extend(values.iter().enumerate().map(|(column, value)| {
                match (damaged.contains(&column), value) {
                    (true, Value::NotSupplied) => "(damaged)".to_owned(),
                    (true, _) => cell(value) + " (damaged)",
                    (false, _) => cell(value),
                }
            }));
            self.cells += line.len();
            self.tables[index].1.push(line);
        }
        if self.cells >= PAGE_CELLS {
            self.finish(out);
        }
    }

    /// Appends the rows that it still holds.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        for (table, mut lines) in std::mem::take(self).tables {
            let width =
                |column: usize| lines.iter().filter_map(|l| Some(l.get(column)?.width())).max();
            let widths: Vec<_> = (0..lines[0].len()).filter_map(width).collect();
            lines.insert(1, widths.iter().map(|width| "-".repeat(*width)).collect());
            out.extend_from_slice(format!("{table}\n").as_bytes());
            for line in lines {
                let pad = |(cell, width): (&String, &usize)| {
                    format!("{cell}{}", " ".repeat(width + 2 - cell.width()))
                };
                let text: String = line.iter().zip(&widths).map(pad).collect();
                out.extend_from_slice(text.trim_end().as_bytes());
                out.push(b'\n');
            }
            out.push(b'\n');
        }
    }
}

fn cell(value: &Value<'_>) -> String {
    match *value {
        Value::Null => "(null)".to_owned(),
        Value::Unchanged => "(unchanged)".to_owned(),
        Value::NotSupplied => "(not supplied)".to_owned(),
        Value::Text(text) if text.is_empty() || text.starts_with('(') || text.trim() != text => {
            format!("\"{}\"", shown(text))
        }
        _ => {
            let mut text = Vec::new();
            write_text(&mut text, value);
            shown(&String::from_utf8_lossy(&text))
        }
    }
}

/// Escapes what a terminal would act on, and cuts what is too long.
fn shown(text: &str) -> String {
    let (mut out, mut width) = (String::new(), 0);
    for character in text.chars() {
        if width >= MAX_CELL_WIDTH {
            out.push('…');
            break;
        }
        out.push(character);
        width += character.width().unwrap_or(0).max(1);
    }
    printable(&out)
}
