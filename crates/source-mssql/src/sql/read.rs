//! Reading and deleting what has been captured.
//!
//! [`scan`] and [`next_checkpoint`] see only what has committed, and pass over the rest, whether or
//! not the database keeps row versions. The other reads ask about transactions that are known to
//! have committed, whose rows no longer change, and so need no locks. Deletes seek, so that they
//! never meet a writer's row.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::{Schema, list};
use crate::layout::{Field, Layout, Storage};
use crate::select::Tx;
use crate::values::TextForm;

const COMMITTED: &str = "WITH (READCOMMITTEDLOCK, READPAST, ROWLOCK)";
/// Without locks, a scan in the order of allocation could miss a row that a page split moves. A seek
/// follows the index, and cannot.
const SETTLED: &str = "WITH (NOLOCK, FORCESEEK)";
/// Keeps statements that differ only in their numbers out of the server's plan cache.
const ONCE: &str = "OPTION (RECOMPILE, MAXDOP 1)";

/// The kind of a statement that has been journaled, and is left for the next write to count on from.
const SPENT: u8 = 5;

pub(crate) fn highest(schema: &Schema) -> String {
    format!("SELECT MAX(id) FROM {schema}.statements WITH (NOLOCK) WHERE kind <> {SPENT};")
}

pub(crate) fn scan(schema: &Schema, after: i64, through: i64, limit: usize) -> String {
    format!(
        "SELECT TOP ({limit}) s.boot, s.tx, s.id,
    (SELECT p.stamped_by FROM {schema}.stamps AS p WITH (NOLOCK) WHERE p.id = s.id)
FROM {schema}.statements AS s {COMMITTED}
WHERE s.id > {after} AND s.id <= {through} AND s.kind <> {SPENT} ORDER BY s.id {ONCE};"
    )
}

pub(crate) fn next_checkpoint(schema: &Schema, after: i64) -> String {
    format!(
        "SELECT TOP (1) boot, tx FROM {schema}.checkpoints {COMMITTED}
WHERE id > {after} ORDER BY id {ONCE};"
    )
}

pub(crate) fn extents(schema: &Schema, txs: &[Tx]) -> String {
    format!(
        "SELECT boot, tx, MAX(id), COUNT_BIG(*) FROM {schema}.statements {SETTLED}
WHERE {} GROUP BY boot, tx {ONCE};",
        any_of(txs)
    )
}

pub(crate) fn statements(
    schema: &Schema,
    txs: &[Tx],
    after: i64,
    limit: usize,
    text: TextForm,
) -> String {
    format!(
        "SELECT TOP ({limit}) {}
FROM {schema}.statements {SETTLED} WHERE ({}) AND id > {after} ORDER BY id {ONCE};",
        statement_columns(text),
        any_of(txs)
    )
}

/// The reports of table changes that have committed.
pub(crate) fn reports(schema: &Schema, text: TextForm) -> String {
    let columns = statement_columns(text);
    format!(
        "SELECT {columns} FROM {schema}.statements {COMMITTED} WHERE kind = 3 ORDER BY id {ONCE};"
    )
}

fn statement_columns(text: TextForm) -> String {
    format!("boot, tx, id, kind, layout, changes, bytes, made_at, label, {}", text.select("detail"))
}

/// The size of each of a statement's next changes.
pub(crate) fn sizes(schema: &Schema, layout: i64, id: i64, after: i64, through: i64) -> String {
    format!(
        "SELECT ordinal, CONVERT(bigint, SUM(bytes)) FROM {} {SETTLED}
WHERE {} GROUP BY ordinal ORDER BY ordinal {ONCE};",
        schema.rows(layout),
        part_of(id, after, through)
    )
}

/// The rows that a condition from [`all_of`] or [`part_of`] picks. Decimals come as text, which the
/// driver cannot spoil.
pub(crate) fn rows(
    schema: &Schema,
    id: i64,
    layout: &Layout,
    condition: &str,
    text: TextForm,
) -> String {
    let column = |(index, field): (usize, &Field)| match field.storage {
        Storage::Decimal { .. } => format!("CONVERT(nvarchar(50), c{index})"),
        Storage::Text => text.select(&format!("c{index}")),
        _ => format!("c{index}"),
    };
    format!(
        "SELECT statement_id, ordinal, is_new, {} FROM {} {SETTLED}
WHERE {condition} ORDER BY statement_id, ordinal, is_new {ONCE};",
        list(layout.fields.iter().enumerate().map(column), ", "),
        schema.rows(id)
    )
}

pub(crate) fn all_of(statements: &[i64]) -> String {
    format!("statement_id IN ({})", list(statements, ", "))
}

pub(crate) fn part_of(statement: i64, after: i64, through: i64) -> String {
    format!("statement_id = {statement} AND ordinal > {after} AND ordinal <= {through}")
}

/// Gives 1 if the database stood within `from`, and else 0.
pub(crate) fn acknowledge(
    schema: &Schema,
    epoch: i64,
    from: RangeInclusive<i64>,
    to: i64,
) -> String {
    let (least, most) = from.into_inner();
    format!(
        "UPDATE {schema}.control SET acknowledged = {to}
WHERE epoch = {epoch} AND acknowledged BETWEEN {least} AND {most} {ONCE};
SELECT @@ROWCOUNT;"
    )
}

pub(crate) fn delete_rows(schema: &Schema, layout: i64, condition: &str) -> String {
    format!(
        "DELETE r FROM {} AS r WITH (FORCESEEK, ROWLOCK) WHERE {condition} {ONCE};",
        schema.rows(layout)
    )
}

/// Statements go last, since they lead to all the rest if this is interrupted.
///
/// The newest stays, as a spent one of no transaction. A write looks for the newest statement that
/// has committed, and would otherwise pass over all that are open, however many, each time.
pub(crate) fn delete_statements(schema: &Schema, ids: &[i64], checkpoints: &[i64]) -> String {
    let Some((newest, older)) = ids.split_last() else { return String::new() };
    let seek = |table: &str| format!("FROM {schema}.{table} AS r WITH (FORCESEEK, ROWLOCK)");
    let delete = |table: &str, ids: &[i64]| match ids {
        [] => String::new(),
        _ => format!("DELETE r {} WHERE id IN ({}) {ONCE};\n", seek(table), list(ids, ", ")),
    };
    format!(
        "{}{}UPDATE r SET boot = 0, tx = 0, kind = {SPENT}, layout = 0, changes = 0
{statements} WHERE id = {newest} {ONCE};
DECLARE @old bigint, @kept bigint;
SELECT @old = MIN(id), @kept = MAX(id) FROM {schema}.statements {SETTLED} WHERE boot = 0 AND tx = 0;
IF @old < @kept
BEGIN
    DELETE r {statements} WHERE id = @old {ONCE};
END;",
        delete("checkpoints", checkpoints),
        delete("statements", older),
        statements = seek("statements"),
    )
}

/// Deletes the stamps of checkpoints that have been passed.
pub(crate) fn delete_stamps(schema: &Schema, through: i64) -> String {
    format!("DELETE r FROM {schema}.stamps AS r {COMMITTED} WHERE stamped_by <= {through} {ONCE};")
}

fn any_of(txs: &[Tx]) -> String {
    let mut by_boot = BTreeMap::<_, Vec<_>>::new();
    txs.iter().for_each(|tx| by_boot.entry(tx.boot).or_default().push(tx.id));
    let one = |(boot, ids)| format!("(boot = {boot} AND tx IN ({}))", list::<i64>(ids, ", "));
    list(by_boot.into_iter().map(one), " OR ")
}
