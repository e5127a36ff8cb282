//! The foreign keys whose actions a write to a table would set off.

use tjnl_apply::target::TableName;
use tjnl_pg_connect::Error;

use crate::client::{Answer, Row};

/// One row for each key with an action, without its copies for partitions. Its columns come as SQL, in
/// which `t` is referred to and `r` refers.
pub(crate) const KEYS: &str = "
    WITH family (id) AS (SELECT $1::oid UNION SELECT relid FROM pg_partition_tree($1::oid))
    SELECT nspname, relname,
           format('%s%I.%I', CASE relkind WHEN 'r' THEN 'ONLY ' END, nspname, relname),
           confdeltype IN ('c', 'n', 'd'), confupdtype IN ('c', 'n', 'd'), conrelid = $1::oid, parts.*
    FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace n ON n.oid = relnamespace,
        LATERAL (SELECT bool_or(t.attgenerated <> ''), string_agg(t.attname::text, chr(1)),
                        string_agg(format('t.%I = r.%I', t.attname, r.attname), ' AND '),
                        string_agg(format('t.%1$I IS DISTINCT FROM r.%1$I', t.attname), ' OR ')
                 FROM unnest(confkey, conkey) AS pair (theirs, ours)
                 JOIN pg_attribute t ON (t.attrelid, t.attnum) = (confrelid, theirs)
                 JOIN pg_attribute r ON (r.attrelid, r.attnum) = (conrelid, ours)) parts
    WHERE contype = 'f' AND confrelid IN (TABLE family)
      AND (confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd'))
      AND NOT EXISTS (SELECT FROM pg_constraint p
                      WHERE p.oid = k.conparentid AND p.confrelid IN (TABLE family))
    ORDER BY k.oid";

/// A foreign key with an action that refers to a table.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Referrer {
    /// The table that has the key, and its name for SQL.
    table: TableName,
    own_rows: String,
    pub(crate) acts_on_delete: bool,
    pub(crate) acts_on_update: bool,
    /// Whether it refers to its own table.
    pub(crate) is_own: bool,
    /// Whether it refers to a generated column, which any update may change.
    pub(crate) is_on_generated: bool,
    /// The columns that it refers to.
    columns: Vec<String>,
    /// The condition that row `r` refers to row `t`.
    link: String,
    /// The condition that `r` is another row than `t`, where the key is the table's own.
    pub(crate) is_other_row: String,
}

/// A look for the rows that one key's action would change.
pub(crate) struct Probe<'a> {
    pub(crate) key: &'a Referrer,
    /// What follows FROM, with the table as `t`.
    pub(crate) from: String,
    /// The condition that the write deletes row `t`, or changes what the key refers to.
    pub(crate) is_written: String,
    /// The condition that row `r` counts.
    pub(crate) counts: String,
}

impl Referrer {
    /// From a row of [`KEYS`].
    pub(crate) fn of(row: &Row) -> Self {
        let text = |at| row.text(at).to_owned();
        Self {
            table: TableName { schema: Some(text(0)), name: text(1) },
            own_rows: text(2),
            acts_on_delete: row.flag(3),
            acts_on_update: row.flag(4),
            is_own: row.flag(5),
            is_on_generated: row.flag(6),
            columns: row.text(7).split('\u{1}').map(str::to_owned).collect(),
            link: text(8),
            is_other_row: text(9),
        }
    }

    pub(crate) fn refers_to(&self, column: &str) -> bool {
        self.columns.iter().any(|name| name == column)
    }
}

/// The first table in which a probe finds a row. The rows to be written are locked by a statement of
/// their own, so that the look sees every row that has come to refer to them, and no other can follow.
pub(crate) fn first_in_the_way(
    probes: Vec<Probe<'_>>,
    mut run: impl FnMut(&str) -> Result<Answer, Error>,
) -> Result<Option<TableName>, Error> {
    for Probe { key, from, is_written, counts } in probes {
        let (Referrer { own_rows, link, .. }, written) =
            (key, format!("{from} WHERE {is_written}"));
        let lock = format!("SELECT count(*) FROM (SELECT FROM {written} FOR UPDATE OF t) locked");
        let look = format!(
            "SELECT FROM {written} AND EXISTS (SELECT FROM {own_rows} r WHERE {link} AND ({counts})) LIMIT 1"
        );
        if run(&lock)?.value() != "0" && run(&look)?.count > 0 {
            return Ok(Some(key.table.clone()));
        }
    }
    Ok(None)
}
