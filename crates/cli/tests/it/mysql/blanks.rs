//! What may fill the blanks of the random statements.

use tjnl_testkit::mysql::Connection;

use super::column;
use super::forms::{CHANGES, WRITES};
use crate::replay::{Catalog, Grammar};

pub(super) static GRAMMAR: Grammar = Grammar { blanks: BLANKS, writes: WRITES, changes: CHANGES };

/// The session's `@allowed` lists the tables that a statement may touch. `@elsewhere` names a
/// database that is not captured.
const BLANKS: &[(&str, &str)] = &[
    ("elsewhere", "SELECT @elsewhere"),
    ("here", "SELECT DATABASE()"),
    (
        "tables",
        r#"SELECT "SELECT table_name FROM information_schema.tables
           WHERE table_schema = DATABASE() AND FIND_IN_SET(CAST(table_name AS BINARY), @allowed)""#,
    ),
    (
        "constrained",
        r#"SELECT "SELECT table_name FROM information_schema.table_constraints
           WHERE table_schema = DATABASE()
           AND FIND_IN_SET(CAST(table_name AS BINARY), @allowed) AND constraint_type""#,
    ),
    ("table", "{tables}"),
    ("other", "{tables} AND table_name <> '{table}'"),
    ("made", "{tables} AND table_name REGEXP '^made[0-9]'"),
    ("plain", "{tables} AND create_options NOT LIKE '%partitioned%'"),
    ("keyed", "{constrained} = 'PRIMARY KEY'"),
    ("keyless", "{tables} AND table_name NOT IN ({constrained} = 'PRIMARY KEY')"),
    ("child", "{constrained} = 'FOREIGN KEY'"),
    (
        "parent",
        "SELECT referenced_table_name FROM information_schema.referential_constraints
         WHERE constraint_schema = DATABASE() AND table_name = '{child}'
         AND constraint_name = '{foreign_key}'",
    ),
    (
        "foreign_key",
        "SELECT constraint_name FROM information_schema.referential_constraints
         WHERE constraint_schema = DATABASE() AND table_name = '{child}'",
    ),
    (
        "reference",
        "SELECT column_name FROM information_schema.key_column_usage
         WHERE table_schema = DATABASE() AND table_name = '{child}'
         AND constraint_name = '{foreign_key}'",
    ),
    ("parent_id", "SELECT id FROM {parent}"),
    ("action", "SELECT 'CASCADE' UNION SELECT 'SET NULL'"),
    (
        "index",
        "SELECT index_name FROM information_schema.statistics
         WHERE table_schema = DATABASE() AND table_name = '{table}' AND index_name <> 'PRIMARY'",
    ),
    (
        "columns",
        r#"SELECT "information_schema.columns WHERE table_schema = DATABASE()
           AND table_name = '{table}' AND column_name <> 'id' AND column_name NOT LIKE 'ref%'
           AND COALESCE(generation_expression, '') = ''""#,
    ),
    ("column", "SELECT column_name FROM {columns}"),
    ("column2", "SELECT column_name FROM {columns} AND column_name <> '{column}'"),
    ("column_type", "SELECT column_type FROM {columns} AND column_name = '{column}'"),
    (
        // From a column's row of the catalog, an expression for some value of it.
        "sample",
        r#"SELECT "CASE
               WHEN is_nullable = 'YES' AND ({n} + ordinal_position) % 7 = 0 THEN 'NULL'
               WHEN data_type = 'date' THEN 'FROM_DAYS(740000 + {n})'
               WHEN data_type = 'enum' THEN '1 + {n} % 2'
               WHEN data_type LIKE '%text' THEN 'REPEAT(''é{n} '', 1 + {n} % 200)'
               ELSE '1 + {n} % 90' END""#,
    ),
    ("value", "SELECT {sample} FROM {columns} AND column_name = '{column}'"),
    ("id", "SELECT id FROM {table}"),
    (
        "new_id",
        "SELECT 1000000 + {n} * 10 UNION SELECT 2000000 + {n} * 10 UNION SELECT 3000000 + {n} * 10",
    ),
    (
        "rows",
        "SELECT CONCAT('(id',
             COALESCE(GROUP_CONCAT(', ', column_name ORDER BY ordinal_position SEPARATOR ''), ''),
             ') SELECT {new_id} + i',
             COALESCE(GROUP_CONCAT(', ', {sample} ORDER BY ordinal_position SEPARATOR ''), ''),
             ' FROM (SELECT 1 i UNION SELECT 2 UNION SELECT 3) three')
         FROM {columns}",
    ),
    (
        "type",
        r#"SELECT 'int' UNION SELECT 'bigint' UNION SELECT 'smallint unsigned' UNION SELECT 'text'
           UNION SELECT 'decimal(9,3)' UNION SELECT 'char(4)' UNION SELECT 'varchar(300)'
           UNION SELECT 'varchar(9) CHARACTER SET latin1' UNION SELECT 'date'
           UNION SELECT "enum('low', 'high')""#,
    ),
    (
        "partitions",
        r#"SELECT "information_schema.partitions WHERE table_schema = DATABASE()
           AND FIND_IN_SET(CAST(table_name AS BINARY), @allowed)""#,
    ),
    ("ranged", "SELECT table_name FROM {partitions} AND partition_method = 'RANGE'"),
    ("hashed", "SELECT table_name FROM {partitions} AND partition_method = 'HASH'"),
    ("part", "SELECT partition_name FROM {partitions} AND table_name = '{ranged}'"),
    (
        "low_part",
        "SELECT partition_name FROM {partitions} AND table_name = '{ranged}'
         AND partition_name <> 'rest'",
    ),
];

impl Catalog for Connection {
    fn choices(&mut self, query: &str) -> Vec<String> {
        let mut choices = column(self, query);
        choices.sort();
        choices
    }
}
