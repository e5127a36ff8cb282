//! Reads each contender's output, and hands its changes to a checker.

pub(crate) mod binlog;
pub(crate) mod csv;
pub(crate) mod json;
pub(crate) mod parquet;
pub(crate) mod pgoutput;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, bail};
use tjnl_model::time::Timestamp;

use crate::workload::{Change, Order};

fn each_line(path: &Path, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let (mut input, mut line) =
        (BufReader::with_capacity(1 << 20, File::open(path)?), String::new());
    while input.read_line(&mut line)? > 0 {
        let text = line.strip_suffix('\n').context("its last line is cut short")?;
        visit(text).with_context(|| format!("in the line {text}"))?;
        line.clear();
    }
    Ok(())
}

/// From the text of each column.
fn order(columns: &[&str]) -> Result<Order> {
    let [id, customer, status, amount, placed_at, note] = *columns else {
        bail!("a row has {} columns", columns.len());
    };
    Ok(Order {
        id: id.parse()?,
        customer: customer.parse()?,
        status: status.to_owned(),
        cents: cents(amount)?,
        placed_micros: micros(placed_at)?,
        note: note.to_owned(),
    })
}

/// From one of the operations of Debezium's envelope.
fn change(op: &str, key: Option<i64>, row: impl FnOnce() -> Result<Order>) -> Result<Change> {
    Ok(match op {
        "c" => Change::Insert(row()?),
        "u" => Change::Update(row()?),
        "d" => Change::Delete(key.context("a delete has no key")?),
        "t" => Change::Truncate,
        "r" => Change::Snapshot(row()?),
        _ => bail!("{op:?} is no operation"),
    })
}

fn cents(amount: &str) -> Result<i64> {
    let parts = amount.split_once('.').filter(|(_, cents)| cents.len() == 2);
    let (units, cents) = parts.context("an amount lacks its two decimal places")?;
    Ok(units.parse::<i64>()? * 100 + cents.parse::<i64>()?)
}

/// From the digits of a positive decimal, as a big-endian number.
fn unscaled(bytes: &[u8]) -> i64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | i64::from(byte))
}

fn micros(instant: &str) -> Result<i64> {
    let utc = instant.strip_suffix('Z').or(instant.strip_suffix("+00"));
    Ok(utc.context("a time is not in UTC")?.parse::<Timestamp>()?.micros())
}
