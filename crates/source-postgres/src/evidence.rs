//! Questions that only a table itself can answer. None waits for a lock or reads much, and one that
//! fails has no answer.

use std::collections::BTreeSet;

use tjnl_model::Fault;
use tjnl_pg_connect::{identifier, literal};

use crate::catalog::Entry;
use crate::site::{Row, Sql, is_refusal};
use crate::sql::oid_array;

/// Those of these leaves that have not one page. A locked one is left out.
pub(crate) fn empty_leaves(
    sql: &mut dyn Sql,
    leaves: impl IntoIterator<Item = u32>,
) -> Result<BTreeSet<u32>, Fault> {
    let leaves = oid_array(leaves);
    let rows = ask(
        sql,
        &format!(
            "SELECT id FROM (SELECT unnest({leaves}) EXCEPT SELECT relation FROM pg_locks
                             WHERE mode = 'AccessExclusiveLock' OFFSET 0) unlocked(id)
             WHERE pg_relation_size(id) = 0"
        ),
    )?;
    rows.iter().map(|row| row.parse(0)).collect()
}

/// Whether a leaf has a row that was written before `horizon`, and that is NULL in these columns.
/// VACUUM FULL and CLUSTER keep the age of a row. TRUNCATE and ALTER TABLE's rewrites leave no such row.
pub(crate) fn has_old_row(
    sql: &mut dyn Sql,
    leaf: &Entry,
    horizon: u64,
    null_columns: &[&str],
) -> Result<bool, Fault> {
    let nulls = null_columns.iter().map(|name| format!(" AND num_nulls({}) = 1", identifier(name)));
    let (table, nulls) = (leaf.quoted(), nulls.collect::<String>());
    let query = format!(
        "SELECT is_null FROM (SELECT xmin AS writer, true{nulls} AS is_null
                              FROM ONLY {table} LIMIT 100000) sample
         WHERE age(writer) > age('{}'::xid)
           AND pg_snapshot_xmax(pg_current_snapshot())::text::numeric - {horizon} < 1e9 LIMIT 1",
        horizon as u32
    );
    Ok(ask_table(sql, leaf.oid, &table, &query)?.first().is_some_and(|row| row.flag(0)))
}

/// Runs a query on the table of this quoted name, provided that the name is still that of `oid`.
pub(crate) fn ask_table(
    sql: &mut dyn Sql,
    oid: u32,
    table: &str,
    query: &str,
) -> Result<Vec<Row>, Fault> {
    let same = format!("SELECT 1 / ({}::regclass::oid = {oid})::int", literal(table));
    let mut rows = ask(sql, &format!("LOCK ONLY {table} IN ACCESS SHARE MODE; {same}; {query}"))?;
    rows.drain(..rows.len().min(1));
    Ok(rows)
}

fn ask(sql: &mut dyn Sql, statements: &str) -> Result<Vec<Row>, Fault> {
    let limits = "SET LOCAL lock_timeout = '500ms'; SET LOCAL statement_timeout = '5s'";
    match sql.rows(&format!("{limits}; {statements}")) {
        Err(fault) if is_refusal(&fault) => Ok(Vec::new()),
        answer => answer,
    }
}
