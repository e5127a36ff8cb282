//! What `mysqlbinlog -v` prints: each row as comments, with a line for each column.

use std::path::Path;

use anyhow::{Context, Result, bail};
use tjnl_model::time::Timestamp;

use super::{change, each_line, order};
use crate::workload::Checker;

/// The columns of `orders`.
const WIDTH: usize = 6;
/// It prints this column as seconds since 1970.
const PLACED_AT: usize = 4;

pub(crate) fn verbose(path: &Path, checker: &mut Checker) -> Result<()> {
    let (mut transaction, mut op, mut values) = (0, "", Vec::new());
    each_line(path, |line| {
        transaction += u64::from(line.starts_with("COMMIT"));
        let Some(comment) = line.strip_prefix("### ") else { return Ok(()) };
        match comment.split(' ').next() {
            Some("INSERT") => op = "c",
            Some("UPDATE") => op = "u",
            Some("DELETE") => op = "d",
            Some("WHERE" | "SET") => {}
            Some("") => values.push(value(comment, values.len() % WIDTH)?),
            _ => bail!("it is no part of a row"),
        }
        // An update has the old row first.
        if values.len() == if op == "u" { 2 * WIDTH } else { WIDTH } {
            let row: Vec<_> = values[values.len() - WIDTH..].iter().map(String::as_str).collect();
            checker.next(transaction, change(op, row[0].parse().ok(), || order(&row))?)?;
            values.clear();
        }
        Ok(())
    })
}

fn value(comment: &str, column: usize) -> Result<String> {
    let (_, text) = comment.split_once('=').context("a column has no value")?;
    Ok(match column {
        PLACED_AT => format!("{}Z", Timestamp::from_micros(text.parse::<i64>()? * 1_000_000)),
        _ => text.trim_matches('\'').to_owned(),
    })
}
