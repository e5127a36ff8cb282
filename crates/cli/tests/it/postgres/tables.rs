//! The rows of the tables, in the form that the files give them.

use tjnl_testkit::postgres::Client;

use crate::replay::Tables;

/// For each table that `*` takes, a query that gives its rows as the files should: integers and
/// booleans as such, and all else as PostgreSQL's text. `coalesce` strips a type of its domains.
const QUERIES: &str = "
    SELECT nspname || '.' || relname,
           format('SELECT jsonb_strip_nulls(%s)::text FROM %s %s',
               (SELECT concat_ws(' || ', 'jsonb_build_object()', string_agg(format($$
                    jsonb_build_object(%1$L, CASE
                        WHEN pg_typeof(coalesce(%1$I, NULL))::text
                             IN ('smallint', 'integer', 'bigint', 'boolean') THEN to_jsonb(%1$I)
                        WHEN num_nulls(%1$I) = 0 THEN to_jsonb(concat(%1$I)) END)$$, attname), '||'))
                FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
                AND (attgenerated = '' OR attgenerated = 's'
                     AND current_setting('server_version_num')::int >= 180000)),
               CASE relkind WHEN 'r' THEN 'ONLY' END, c.oid::regclass)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND NOT relispartition AND relpersistence = 'p'
    AND nspname !~ '^(pg_|information_schema$|tjnl$|tjnl_)'";

/// The tables as they are now.
pub(super) fn read_tables(client: &mut Client) -> Tables {
    let mut tables = Tables::new();
    for table in client.query(QUERIES, &[]).unwrap() {
        let rows = client.query(table.get::<_, &str>(1), &[]).unwrap();
        let rows = rows.iter().map(|row| serde_json::from_str(row.get(0)).unwrap());
        tables.insert(table.get(0), rows.collect());
    }
    tables
}
