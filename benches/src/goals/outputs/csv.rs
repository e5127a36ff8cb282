//! Files of CSV. No value of the workloads needs quotes.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};

use super::{change, each_line, order};
use crate::workload::{Change, Checker};

/// psql's, as a snapshot.
pub(crate) fn psql(path: &Path, checker: &mut Checker) -> Result<()> {
    checker.next(0, Change::Truncate)?;
    each_line(path, |line| {
        checker.next(0, Change::Snapshot(order(&line.split(',').collect::<Vec<_>>())?))
    })
}

/// A batch of tjnl's.
pub(crate) fn tjnl(dir: &Path, checker: &mut Checker) -> Result<()> {
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "csv") {
            each_line(&path, |line| match line.split(',').collect::<Vec<_>>()[..] {
                ["_tjnl_op", ..] => Ok(()),
                [op, _, _, transaction, _, _, ref row @ .., _, _, _, _] => {
                    let key = row.first().and_then(|key| key.parse().ok());
                    checker.next(transaction.parse()?, change(op, key, || order(row))?)
                }
                _ => bail!("it has too few fields"),
            })?;
        }
    }
    Ok(())
}
