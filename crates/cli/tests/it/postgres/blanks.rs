//! What may fill the blanks of the random statements.

use tjnl_testkit::postgres::Client;

use super::forms::{CHANGES, WRITES};
use crate::replay::{Catalog, Grammar};

const BLANKS: &[(&str, &str)] = &[
    ("colleague", "SELECT 'colleague_' || current_database()"),
    ("outsider", "SELECT 'outsider_' || current_database()"),
    ("tablespace", "SELECT 'space_' || current_database()"),
    ("schema", "SELECT nspname FROM own_schemas"),
    ("own_schema", "SELECT nspname FROM own_schemas WHERE nspname <> 'public'"),
    (
        "schema_table",
        "SELECT relname FROM own_tables JOIN pg_class ON oid = name
         WHERE relnamespace = '{own_schema}'::regnamespace",
    ),
    ("table", "SELECT name FROM own_tables WHERE NOT relispartition"),
    ("table_name", "SELECT relname FROM pg_class WHERE oid = '{table}'::regclass"),
    (
        "table_schema",
        "SELECT relnamespace::regnamespace FROM pg_class WHERE oid = '{table}'::regclass",
    ),
    (
        "neighbour",
        "SELECT relname FROM own_tables JOIN pg_class ON oid = name
         WHERE relnamespace = '{table_schema}'::regnamespace AND relname <> '{table_name}'",
    ),
    ("plain", "SELECT name FROM own_tables WHERE relkind = 'r' AND NOT relispartition"),
    ("stored", "SELECT name FROM own_tables WHERE relkind = 'r'"),
    ("typed", "SELECT name FROM own_tables JOIN pg_class ON oid = name WHERE reloftype <> 0"),
    (
        "keyed",
        "SELECT name FROM own_tables JOIN pg_index ON indrelid = name
         WHERE indisprimary AND NOT relispartition",
    ),
    (
        "keyless",
        "SELECT name FROM own_tables WHERE relkind = 'r' AND NOT relispartition
         EXCEPT SELECT indrelid FROM pg_index WHERE indisprimary",
    ),
    (
        "key",
        "SELECT conname FROM pg_constraint WHERE conrelid = '{keyed}'::regclass AND contype = 'p'",
    ),
    ("constraint", "SELECT conname FROM pg_constraint WHERE conrelid = '{table}'::regclass"),
    (
        "index",
        "SELECT indexrelid::regclass FROM pg_index JOIN own_tables ON indrelid = name
         EXCEPT SELECT conindid FROM pg_constraint",
    ),
    (
        "disinherit",
        "SELECT name || ' NO INHERIT ' || inhparent::regclass
         FROM own_tables JOIN pg_inherits ON inhrelid = name WHERE NOT relispartition",
    ),
    (
        "column",
        "SELECT attname FROM own_columns
         WHERE attrelid = '{table}'::regclass AND attidentity = '' AND attgenerated = ''",
    ),
    (
        "column2",
        "SELECT attname FROM own_columns
         WHERE attrelid = '{table}'::regclass AND attname <> '{column}'",
    ),
    (
        "column_type",
        "SELECT type FROM own_columns WHERE attrelid = '{table}'::regclass AND attname = '{column}'",
    ),
    ("altered", "SELECT $$SELECT name || ' ALTER ' || attname FROM own_tables, own_columns
                          WHERE attrelid = name AND NOT relispartition$$"),
    ("generated", "{altered} AND attgenerated <> ''"),
    ("identity", "{altered} AND attidentity <> ''"),
    ("text", "{altered} AND type = 'text'::regtype"),
    ("value", "SELECT $$sample('{column_type}', {n})::{column_type}$$"),
    ("id", "SELECT id FROM {table}"),
    ("new_id", "SELECT million * 1000000 + {n} * 10 FROM generate_series(1, 3) million"),
    (
        "rows",
        "SELECT format('(id%s) SELECT {new_id} + i%s FROM generate_series(1, 3) i',
             string_agg(', ' || attname, '' ORDER BY attnum),
             string_agg(format(', sample(%1$L, %2$s + i)::%1$s', type, {n} + attnum), ''
                        ORDER BY attnum))
         FROM own_columns
         WHERE attrelid = '{table}'::regclass AND attidentity = '' AND attgenerated = ''",
    ),
    ("parent", "SELECT name FROM own_tables WHERE relkind = 'p' AND NOT relispartition"),
    (
        "free_million",
        "SELECT million FROM generate_series(1, 9) million WHERE NOT EXISTS (
             SELECT FROM pg_inherits JOIN pg_class ON oid = inhrelid
             WHERE inhparent = '{parent}'::regclass
             AND pg_get_expr(relpartbound, oid) ~ ('(FROM|IN) [(]' || million))
         ORDER BY million LIMIT 1",
    ),
    ("free_id", "SELECT {free_million} * 1000000 + {n} * 10"),
    (
        "bound",
        "SELECT CASE partstrat WHEN 'l' THEN 'FOR VALUES IN ({free_million})'
                ELSE format('FOR VALUES FROM ({free_million}000000) TO (%s000000)',
                            {free_million} + 1) END
         FROM pg_partitioned_table WHERE partrelid = '{parent}'::regclass AND partstrat <> 'h'",
    ),
    (
        "reversed_columns",
        "SELECT string_agg(concat(attname, ' ', format_type(atttypid, atttypmod),
                                  CASE WHEN attnotnull THEN ' NOT NULL' END), ', '
                           ORDER BY attnum DESC)
         FROM pg_attribute WHERE attrelid = '{parent}'::regclass AND attnum > 0 AND NOT attisdropped",
    ),
    ("part", "SELECT name FROM own_tables WHERE relispartition"),
    (
        "part_parent",
        "SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = '{part}'::regclass",
    ),
    (
        "part_bound",
        "SELECT pg_get_expr(relpartbound, oid) FROM pg_class WHERE oid = '{part}'::regclass",
    ),
    (
        "type",
        "SELECT name::text FROM own_types UNION SELECT name || '[]' FROM own_types WHERE typtype = 'e'
         UNION SELECT unnest(ARRAY['int', 'text', 'boolean', 'date', 'numeric(9,3)', 'char(4)'])",
    ),
    ("own_type", "SELECT name FROM own_types WHERE typtype <> 'd'"),
    ("enum", "SELECT name FROM own_types WHERE typtype = 'e'"),
    ("label", "SELECT enumlabel FROM pg_enum WHERE enumtypid = '{enum}'::regtype"),
    (
        "enum_user",
        "SELECT name FROM own_tables JOIN own_columns ON attrelid = name
         WHERE type = '{enum}'::regtype",
    ),
    ("composite", "SELECT name FROM own_types WHERE typtype = 'c'"),
    (
        "attribute",
        "SELECT attname FROM own_types JOIN own_columns ON attrelid = typrelid
         WHERE name = '{composite}'::regtype",
    ),
    ("domain", "SELECT name FROM own_types WHERE typtype = 'd'"),
    ("domain_base", "SELECT typbasetype::regtype FROM pg_type WHERE oid = '{domain}'::regtype"),
];

pub(super) static GRAMMAR: Grammar = Grammar { blanks: BLANKS, writes: WRITES, changes: CHANGES };

impl Catalog for Client {
    fn choices(&mut self, query: &str) -> Vec<String> {
        let query = format!("SELECT c::text FROM ({query}) q (c) WHERE c IS NOT NULL ORDER BY 1");
        self.query(&query, &[]).expect(&query).iter().map(|row| row.get(0)).collect()
    }
}
