//! The forms of the random statements. The generator fills each `{blank}` from the catalog.
//!
//! The statements of a form run one by one, each whether or not the one before it failed. Some are
//! in the dialect of one server, and the other refuses them.

/// Each table has a column `id`, whose millions choose its partition. A foreign key is named `ref…`.
pub(super) const SCHEMA: &str = "
    CREATE TABLE orders (
        id int PRIMARY KEY, state enum('new', 'open', 'done'), total decimal(8,2), note text,
        code varchar(8) CHARACTER SET latin1);
    CREATE TABLE items (
        id int PRIMARY KEY, body text, hidden int INVISIBLE, twice bigint AS (id * 2) STORED,
        thrice bigint AS (id * 3) VIRTUAL);
    CREATE TABLE trail (id int, note text, day date);
    CREATE TABLE owners (id int PRIMARY KEY, name varchar(20));
    CREATE TABLE pets (id int PRIMARY KEY, ref int, age int,
        FOREIGN KEY (ref) REFERENCES owners (id) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE toys (id int PRIMARY KEY, ref int,
        FOREIGN KEY (ref) REFERENCES pets (id) ON DELETE SET NULL ON UPDATE CASCADE);
    CREATE TABLE events (id int PRIMARY KEY, body text) PARTITION BY RANGE (id) (
        PARTITION one VALUES LESS THAN (2000000), PARTITION two VALUES LESS THAN (3000000),
        PARTITION rest VALUES LESS THAN MAXVALUE);
    CREATE TABLE visits (id int, n int) PARTITION BY HASH (id) PARTITIONS 3";

pub(super) const WRITES: &[&str] = &[
    "INSERT INTO {table} {rows}",
    "INSERT INTO {table} {rows}",
    "INSERT INTO {table} {rows}",
    "INSERT INTO {table} {rows}; INSERT IGNORE INTO {table} {rows}",
    "INSERT INTO {table} {rows}; REPLACE INTO {table} {rows}",
    "INSERT INTO {table} (id) VALUES ({id}) ON DUPLICATE KEY UPDATE {column} = {value}",
    "INSERT INTO {table} (id) VALUES ({new_id}), ({id})",
    "UPDATE {table} SET {column} = {value} WHERE id = {id}",
    "UPDATE {table} SET {column} = {value} WHERE id % 2 = 0",
    "UPDATE {table} SET id = {new_id} WHERE id = {id}",
    "UPDATE {table} SET id = id + 1 ORDER BY id DESC",
    "UPDATE {table} a, {other} b SET a.{column} = {value}, b.id = b.id - 5000 WHERE a.id = {id}",
    "DELETE FROM {table} WHERE id = {id}",
    "DELETE FROM {table} WHERE id % 5 = {n} % 5",
    "INSERT INTO {child} (id, {reference}) VALUES ({new_id}, {parent_id})",
    "UPDATE {child} SET {reference} = {parent_id} WHERE id % 2 = {n} % 2",
    "UPDATE {child} SET {reference} = {parent_id} WHERE id % 2 = 0;
     DELETE FROM {parent} WHERE id = {parent_id}",
    "UPDATE {parent} SET id = {new_id} WHERE id = {parent_id}",
    "REPLACE INTO {parent} (id) VALUES ({parent_id})",
    "SAVEPOINT s{n}; INSERT INTO {table} {rows}; ROLLBACK TO s{n}",
    "SAVEPOINT a; DELETE FROM {table} WHERE id = {id}; SAVEPOINT b; DELETE FROM {table};
     ROLLBACK TO B; RELEASE SAVEPOINT a",
    "SAVEPOINT s; INSERT INTO {table} {rows}; INSERT INTO {elsewhere}.myisam VALUES ({n});
     DELETE FROM {table}; ROLLBACK TO s; DELETE FROM {table} WHERE id = {id}",
    "INSERT INTO {table} {rows}; CREATE TEMPORARY TABLE scratch{n} (id int); SAVEPOINT s;
     DELETE FROM {table}; ROLLBACK TO s",
    "INSERT INTO {elsewhere}.myisam VALUES ({n}); INSERT INTO {table} {rows}",
];

pub(super) const CHANGES: &[&[&str]] = &[COLUMNS, KEYS, TABLES, PARTITIONS, OTHERS];

const COLUMNS: &[&str] = &[
    "ALTER TABLE {table} ADD c{n} {type}",
    "ALTER TABLE {table} ADD COLUMN c{n} {type} FIRST",
    "ALTER TABLE {table} ADD (c{n} {type}, d{n} int DEFAULT 7)",
    "ALTER TABLE {table} ADD c{n} int NOT NULL AFTER id; ALTER TABLE {table} ALTER c{n} SET DEFAULT 1",
    "ALTER TABLE {table} ADD c{n} varchar(9) DEFAULT 'x, y'",
    "ALTER TABLE {table} ADD c{n} int DEFAULT 3 INVISIBLE",
    "ALTER TABLE {table} ADD c{n} bigint AS (id + {n}) STORED",
    "ALTER TABLE {table} ADD c{n} bigint AS (id - {n}) VIRTUAL",
    "ALTER TABLE {table} DROP {column}",
    "ALTER TABLE {table} DROP {column}, ADD {column} {column_type}",
    "ALTER TABLE {table} DROP {column}; ALTER TABLE {table} ADD {column} {column_type}",
    "ALTER TABLE {table} RENAME COLUMN {column} TO c{n}",
    "ALTER TABLE {table} RENAME COLUMN {column} TO {column2}, RENAME COLUMN {column2} TO {column}",
    "ALTER TABLE {table} CHANGE {column} c{n} {column_type}",
    "ALTER TABLE {table} MODIFY {column} {column_type} FIRST",
    "ALTER TABLE {table} MODIFY {column} text",
    "SET sql_mode = ''; ALTER TABLE {table} MODIFY {column} char(1);
     ALTER TABLE {table} MODIFY {column} varchar(300); SET sql_mode = 'STRICT_ALL_TABLES'",
    "ALTER TABLE {table} ALTER {column} SET DEFAULT NULL",
    "ALTER TABLE {table} CONVERT TO CHARACTER SET latin1",
    "/* a note */ alter table `{here}` . `{table}` /*!50000 add c{n} int default 5 */",
    "SET sql_mode = 'ANSI_QUOTES'; ALTER TABLE \"{table}\" ADD \"c{n}\" int DEFAULT 2;
     SET sql_mode = 'STRICT_ALL_TABLES'",
];

const KEYS: &[&str] = &[
    "ALTER TABLE {keyed} DROP PRIMARY KEY",
    "ALTER TABLE {keyless} ADD PRIMARY KEY (id)",
    "ALTER IGNORE TABLE {keyless} ADD PRIMARY KEY (id)",
    "CREATE UNIQUE INDEX i{n} ON {table} (id)",
    "ALTER TABLE {table} ADD INDEX i{n} (id)",
    "DROP INDEX {index} ON {table}",
    "ALTER TABLE {table} ADD CONSTRAINT k{n} CHECK (id > 0)",
    "ALTER TABLE {plain} ADD ref{n} int,
     ADD FOREIGN KEY (ref{n}) REFERENCES {keyed} (id) ON DELETE {action} ON UPDATE {action}",
    "ALTER TABLE {child} DROP FOREIGN KEY {foreign_key}",
    "UPDATE {child} SET {reference} = {parent_id}; DELETE FROM {parent} WHERE id = {parent_id};
     ALTER TABLE {child} DROP FOREIGN KEY {foreign_key}",
];

const TABLES: &[&str] = &[
    "CREATE TABLE made{n} (id int PRIMARY KEY, a {type}); INSERT INTO made{n} (id) VALUES (1000001)",
    "CREATE TABLE made{n} (id int, a {type}); INSERT INTO made{n} (id) VALUES (1000001), (1000001)",
    "CREATE TABLE made{n} LIKE {table}; INSERT INTO made{n} {rows}",
    "CREATE TABLE made{n} SELECT id, {column} FROM {table}",
    "CREATE TABLE IF NOT EXISTS {table} (id int)",
    "CREATE OR REPLACE TABLE {made} (id int PRIMARY KEY)",
    "CREATE OR REPLACE TABLE {made} SELECT 1000001 + {n} AS id",
    "CREATE TABLE made{n} (id int PRIMARY KEY, ref int,
     FOREIGN KEY (ref) REFERENCES {keyed} (id) ON DELETE {action});
     INSERT INTO made{n} SELECT id, id FROM {keyed}; DELETE FROM {keyed} ORDER BY id LIMIT 1",
    "CREATE TABLE made{n} (id int); INSERT INTO made{n} VALUES (1); DROP TABLE made{n}",
    "DROP TABLE {made}",
    "DROP TABLE IF EXISTS absent, {made}; CREATE TABLE {made} (id int PRIMARY KEY, a {type})",
    "TRUNCATE {table}",
    "TRUNCATE TABLE {table}; INSERT INTO {table} {rows}",
    "RENAME TABLE {table} TO t{n}",
    "ALTER TABLE {table} ADD c{n} int, RENAME TO t{n}",
    "RENAME TABLE {table} TO t{n}, {other} TO {table}, t{n} TO {other}",
    "RENAME TABLE {table} TO t{n}; INSERT INTO t{n} {rows}; RENAME TABLE t{n} TO {table}",
    "RENAME TABLE {made} TO {elsewhere}.t{n}; DELETE FROM {elsewhere}.t{n} ORDER BY id LIMIT 1;
     RENAME TABLE {elsewhere}.t{n} TO {made}",
    "CREATE TABLE {elsewhere}.t{n} LIKE {table}; INSERT INTO {elsewhere}.t{n} {rows};
     RENAME TABLE {elsewhere}.t{n} TO made{n}",
    "CREATE TABLE _{made}_gho LIKE {made}; INSERT INTO _{made}_gho (id) SELECT id FROM {made};
     RENAME TABLE {made} TO _{made}_del, _{made}_gho TO {made}; DROP TABLE _{made}_del",
    "CREATE TEMPORARY TABLE {table} (id int); INSERT INTO {table} VALUES (1); TRUNCATE {table};
     DROP TEMPORARY TABLE {table}",
    "USE {elsewhere}; TRUNCATE {here}.{table}; CREATE TABLE {other} (id int); DROP TABLE {other};
     USE {here}",
    "OPTIMIZE TABLE {table}",
    "ANALYZE TABLE {table}",
    "ALTER TABLE {table} ENGINE = InnoDB, COMMENT 'drop column id', ALGORITHM = COPY",
];

const PARTITIONS: &[&str] = &[
    "ALTER TABLE {plain} PARTITION BY RANGE (id) (PARTITION one VALUES LESS THAN (2000000),
     PARTITION two VALUES LESS THAN (3000000), PARTITION rest VALUES LESS THAN MAXVALUE)",
    "ALTER TABLE {ranged} TRUNCATE PARTITION {part}",
    "ALTER TABLE {ranged} DROP PARTITION {low_part}",
    "ALTER TABLE {ranged} REORGANIZE PARTITION rest INTO
     (PARTITION p{n} VALUES LESS THAN (3000000 + {n} * 5), PARTITION rest VALUES LESS THAN MAXVALUE)",
    "CREATE TABLE made{n} LIKE {ranged}; ALTER TABLE made{n} REMOVE PARTITIONING;
     ALTER TABLE {ranged} EXCHANGE PARTITION {part} WITH TABLE made{n}",
    "ALTER TABLE {ranged} CONVERT PARTITION {low_part} TO TABLE made{n}",
    "ALTER TABLE {hashed} ADD PARTITION PARTITIONS 2",
    "ALTER TABLE {hashed} COALESCE PARTITION 1",
];

const OTHERS: &[&str] = &[
    "FLUSH BINARY LOGS",
    "FLUSH BINARY LOGS; FLUSH BINARY LOGS",
    "FLUSH TABLES {table}",
    "CREATE OR REPLACE VIEW seen AS SELECT id FROM {table}",
    "CREATE TRIGGER g{n} BEFORE INSERT ON {table} FOR EACH ROW SET NEW.id = NEW.id + 5;
     INSERT INTO {table} {rows}; DROP TRIGGER g{n}",
    "CREATE PROCEDURE p{n}() DELETE FROM {table} WHERE id = {id}; CALL p{n}(); DROP PROCEDURE p{n}",
    "LOCK TABLES {table} WRITE; INSERT INTO {table} {rows}; UNLOCK TABLES",
    "CREATE USER u{n}; GRANT SELECT ON {table} TO u{n}",
];
