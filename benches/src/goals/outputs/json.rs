//! The JSON Lines of tjnl, Debezium and wal2json.

use std::path::Path;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{cents, change, each_line, micros, order, unscaled};
use crate::workload::{Change, Checker, Order};

#[derive(Deserialize)]
struct Envelope<'a> {
    op: &'a str,
    before: Option<Key>,
    after: Option<Row<'a>>,
    source: Source<'a>,
    transaction: Option<Transaction<'a>>,
}

#[derive(Deserialize)]
struct Key {
    id: i64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row<'a> {
    id: i64,
    customer: i64,
    status: &'a str,
    amount: &'a str,
    placed_at: &'a str,
    note: &'a str,
}

#[derive(Deserialize)]
struct Source<'a> {
    table: &'a str,
    #[serde(rename = "txId")]
    transaction: Option<u64>,
    gtid: Option<&'a str>,
}

#[derive(Deserialize)]
struct Transaction<'a> {
    id: &'a str,
}

impl Envelope<'_> {
    fn change(&self, cents: impl Fn(&str) -> Result<i64>) -> Result<Change> {
        if self.source.table != "orders" {
            bail!("it is of another table");
        }
        change(self.op, self.before.as_ref().map(|key| key.id), || {
            let row = self.after.as_ref().context("it has no new row")?;
            Ok(Order {
                id: row.id,
                customer: row.customer,
                status: row.status.to_owned(),
                cents: cents(row.amount)?,
                placed_micros: micros(row.placed_at)?,
                note: row.note.to_owned(),
            })
        })
    }
}

pub(crate) fn tjnl(path: &Path, checker: &mut Checker) -> Result<()> {
    each_line(path, |line| {
        let line: Envelope<'_> = serde_json::from_str(line)?;
        let transaction = line.transaction.as_ref().context("it has no transaction")?;
        checker.next(transaction.id.parse()?, line.change(cents)?)
    })
}

pub(crate) fn debezium(path: &Path, checker: &mut Checker) -> Result<()> {
    each_line(path, |line| {
        let line: Envelope<'_> = serde_json::from_str(line)?;
        let change = line.change(|amount| Ok(unscaled(&BASE64_STANDARD.decode(amount)?)))?;
        let of_gtid = || line.source.gtid?.rsplit_once(':')?.1.parse().ok();
        let transaction = line.source.transaction.or_else(of_gtid);
        checker.next(transaction.context("it has no transaction")?, change)
    })
}

/// A line of wal2json's second format.
#[derive(Deserialize)]
struct Action<'a> {
    action: &'a str,
    #[serde(default)]
    columns: Vec<Column<'a>>,
    #[serde(default)]
    identity: Vec<Column<'a>>,
}

#[derive(Deserialize)]
struct Column<'a> {
    #[serde(borrow)]
    value: &'a RawValue,
}

pub(crate) fn wal2json(path: &Path, checker: &mut Checker) -> Result<()> {
    let mut transaction = 0;
    each_line(path, |line| {
        let Action { action, columns, identity } = serde_json::from_str(line)?;
        let columns = if action == "D" { identity } else { columns };
        let values: Vec<_> = columns.iter().map(|c| c.value.get().trim_matches('"')).collect();
        let change = match (action, &values[..]) {
            ("I", row) => Change::Insert(order(row)?),
            ("D", [key]) => Change::Delete(key.parse()?),
            ("U", row) => Change::Update(order(row)?),
            ("B" | "C", []) => {
                transaction += 1;
                return Ok(());
            }
            _ => bail!("it is no change of the workload"),
        };
        checker.next(transaction, change)
    })
}
