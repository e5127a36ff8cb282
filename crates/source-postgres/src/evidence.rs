//! Questions that only a table itself can answer. None waits for a lock or reads much, and one that
//! fails has no answer.

use std::collections::BTreeSet;

use tjnl_model::Fault;
use tjnl_pg_connect::{identifier, literal};

use crate::catalog::CatalogTable;
use crate::installation::{Row, Sql, is_refusal};
use crate::sql::oid_array;
use crate::xid::Xid;

/// Those of these leaves, each given with its file, that still have that and not one page in it. A
/// locked one is left out.
pub(crate) fn empty_leaves(
    sql: &mut dyn Sql,
    leaves: impl IntoIterator<Item = (u32, u32)>,
) -> Result<BTreeSet<u32>, Fault> {
    let (oids, files): (Vec<_>, Vec<_>) = leaves.into_iter().unzip();
    let (oids, files) = (oid_array(oids), oid_array(files));
    let rows = ask(
        sql,
        &format!(
            "SELECT id FROM (SELECT * FROM unnest({oids}, {files}) leaf(id, file) WHERE id NOT IN
                 (SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation > 0)
                 OFFSET 0) unlocked
             WHERE pg_relation_size(id) = 0 AND pg_relation_filenode(id) = file"
        ),
    )?;
    rows.iter().map(|row| row.parse(0)).collect()
}

/// Whether a leaf has a row that was written before `horizon`, and that is NULL in these columns.
/// VACUUM FULL and CLUSTER keep the age of a row. TRUNCATE and ALTER TABLE's rewrites leave no such row.
pub(crate) fn has_old_row(
    sql: &mut dyn Sql,
    leaf: &CatalogTable,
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
    Ok(ask_table(sql, leaf, &query)?.first().is_some_and(|row| row.flag(0)))
}

/// Whether a leaf's file is still the one that a TRUNCATE gave it. A rewrite later in that transaction
/// leaves rows that are older than the leaf's row of `pg_class`.
pub(crate) fn is_as_truncated(
    sql: &mut dyn Sql,
    leaf: &CatalogTable,
    by: Xid,
) -> Result<bool, Fault> {
    let query = format!(
        "SELECT NOT EXISTS (SELECT FROM ONLY {} leaf WHERE leaf.xmin = c.xmin
                            AND leaf.cmin::text::int8 <= c.cmin::text::int8)
         FROM pg_class c WHERE oid = {} AND xmin = '{}'",
        leaf.quoted(),
        leaf.oid,
        by.0
    );
    Ok(ask_table(sql, leaf, &query)?.first().is_some_and(|row| row.flag(0)))
}

/// Runs a query on a table, provided that it still has this name.
pub(crate) fn ask_table(
    sql: &mut dyn Sql,
    leaf: &CatalogTable,
    query: &str,
) -> Result<Vec<Row>, Fault> {
    if leaf.has_owners_code {
        return Ok(Vec::new());
    }
    let (oid, table) = (leaf.oid, &leaf.quoted());
    let same = format!("SELECT 1 / ({}::regclass::oid = {oid})::int", literal(table));
    let mut rows = ask(sql, &format!("LOCK ONLY {table} IN ACCESS SHARE MODE; {same}; {query}"))?;
    rows.drain(..rows.len().min(1));
    Ok(rows)
}

fn ask(sql: &mut dyn Sql, statements: &str) -> Result<Vec<Row>, Fault> {
    let limits = "SET TRANSACTION READ ONLY; SET LOCAL lock_timeout = '500ms'; SET LOCAL statement_timeout = '5s'";
    match sql.rows(&format!("{limits}; {statements}")) {
        Err(fault) if is_refusal(&fault) => Ok(Vec::new()),
        answer => answer,
    }
}
