//! Comparisons of tables that are held in memory.

mod cases;
mod random;

use std::sync::Arc;

use tjnl_compare::{Comparison, Rows, TableReport};
use tjnl_model::view::Visit;
use tjnl_model::{Column, ColumnType, Table, Value};

type Row = Vec<Value<'static>>;

/// A column whose name ends in `id` is of the key.
fn table(columns: &[&str]) -> Table {
    let column = |name: &&str| Column::new(*name, ColumnType::Any).key(name.ends_with("id"));
    Table::new(None, "t", columns.iter().map(column).collect()).unwrap()
}

fn comparison() -> Comparison {
    Comparison::new(Arc::new(tjnl_fs::SimFs::new(1)), "/")
}

fn ints(values: &[i64]) -> Row {
    values.iter().copied().map(Value::Int).collect()
}

fn compare(
    comparison: &Comparison,
    source: (&Table, &[Row]),
    copy: (&Table, &[Row]),
) -> TableReport {
    let mut scan_source = |visit: &mut Visit<'_>| source.1.iter().try_for_each(|row| visit(row));
    let mut scan_copy = |visit: &mut Visit<'_>| copy.1.iter().rev().try_for_each(|row| visit(row));
    comparison
        .compare(Rows::new(source.0, &mut scan_source), Rows::new(copy.0, &mut scan_copy))
        .unwrap()
}

/// Missing, extra and altered rows.
fn counts(report: &TableReport) -> [u64; 3] {
    [report.missing, report.extra, report.altered]
}
