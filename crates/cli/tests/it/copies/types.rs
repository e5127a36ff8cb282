//! Each of PostgreSQL's types, and each of SQLite's storage classes, in a PostgreSQL copy.

use tjnl_testkit::sqlite::Shell;

use super::{Pair, remedy, rows};

/// A value of each built-in type, and of some with modifiers.
pub(super) const SAMPLES: &[(&str, &str)] = &[
    ("\"char\"", "x"),
    ("bit(3)", "101"),
    ("bit varying(9)", "10"),
    ("boolean", "t"),
    ("box", "(0.1,2),(3,4)"),
    ("bpchar", "a  "),
    ("bytea", "\\x00ff"),
    ("char(4)", "表 "),
    ("cid", "7"),
    ("cidr", "10.0.0.0/8"),
    ("circle", "<(1,2),3>"),
    ("date", "0044-03-15 BC"),
    ("datemultirange", "{[2026-01-31,infinity)}"),
    ("daterange", "empty"),
    ("float4", "0.1"),
    ("float8", "-0"),
    ("inet", "::1"),
    ("int2", "-32768"),
    ("int2vector", "1 2"),
    ("int4", "7"),
    ("int4multirange", "{[1,2),[5,)}"),
    ("int4range", "[1,2]"),
    ("int8", "9223372036854775807"),
    ("int8multirange", "{}"),
    ("int8range", "(,)"),
    ("interval", "-1 mon 2 days -3.5 s"),
    ("interval day to second(2)", "400 days 25:00:00.25"),
    ("json", "{\"b\": 1,  \"b\": \"\\u0000\"}"),
    ("jsonb", "null"),
    ("jsonpath", "$.a[*] ? (@ > 1)"),
    ("line", "{1,2,3}"),
    ("lseg", "(1,2),(3,4)"),
    ("macaddr", "08:00:2b:01:02:03"),
    ("macaddr8", "08:00:2b:01:02:03:04:05"),
    ("money", "-1234.56"),
    ("name", "NULL"),
    ("numeric", "-Infinity"),
    ("numeric(12,2)", "9.5"),
    ("nummultirange", "{[1.50,2)}"),
    ("numrange", "[1.0,1.00]"),
    ("oid", "4294967295"),
    ("oidvector", "1 2"),
    ("path", "[(1,2),(3,4)]"),
    ("pg_lsn", "16/B374D848"),
    ("pg_snapshot", "10:20:14"),
    ("point", "(1e-300,NaN)"),
    ("polygon", "((1,2),(3,4),(0,0))"),
    ("refcursor", "c"),
    ("text", "\\N\t\"{,}\n\\.\n"),
    ("tid", "(1,2)"),
    ("time(1)", "24:00"),
    ("timestamp", "12000-01-01 00:00:00.000001"),
    ("timestamptz(0)", "2026-01-31 12:00+09"),
    ("timetz", "12:00-03:30"),
    ("tsmultirange", "{[0001-01-01 BC,2026-01-31)}"),
    ("tsquery", "a:* & !b"),
    ("tsrange", "[2026-01-31,)"),
    ("tstzmultirange", "{[2026-01-31 12:00+09,)}"),
    ("tstzrange", "(-infinity,2026-01-31]"),
    ("tsvector", "a:1A b:2"),
    ("txid_snapshot", "10:20:"),
    ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("varchar", ""),
    ("varchar(2)", "表表"),
    ("xid", "7"),
    ("xid8", "7"),
    ("xml", "a <b/>"),
];

/// Those that name objects of their own database, and those that no statement can give a value.
const NOT_KEPT: &str =
    "^(reg|aclitem|gtsvector|pg_(node_tree|ndistinct|dependencies|mcv_list|brin))";

#[test]
fn postgres_to_postgres_keeps_each_built_in_type_and_its_array() {
    let list = |item: &dyn Fn(usize, &str, &str) -> String| {
        let items = SAMPLES.iter().enumerate().map(|(n, (name, value))| item(n, name, value));
        items.collect::<Vec<_>>().join(", ")
    };
    let columns = list(&|n, name, _| format!("c{n} {name}, a{n} {name}[]"));
    let values =
        list(&|_, name, value| format!("$v${value}$v$, ARRAY[$v${value}$v$::{name}, NULL]"));
    let mut pair = Pair::new(
        &format!(
            "CREATE TABLE keyed (id int PRIMARY KEY, {columns}); CREATE TABLE keyless (LIKE keyed);
             INSERT INTO keyed VALUES (1, {values}); INSERT INTO keyed (id) VALUES (2);
             INSERT INTO keyless TABLE keyed UNION ALL TABLE keyed"
        ),
        "",
    );
    let untried = format!(
        "SELECT typname FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace
         AND typtype IN ('b', 'r', 'm') AND typname !~ '^_' AND typname !~ '{NOT_KEPT}'
         AND oid NOT IN (SELECT atttypid FROM pg_attribute WHERE attrelid = 'keyed'::regclass)"
    );
    assert_eq!(rows(&mut pair.source, &untried), [""; 0]);
    pair.init();
    for change in [
        format!("INSERT INTO keyed VALUES (3, {values})"),
        "UPDATE keyed SET id = id; UPDATE keyless SET id = id + 10".to_owned(),
        "DELETE FROM keyless WHERE ctid = (SELECT min(ctid) FROM keyless WHERE id = 11)".to_owned(),
    ] {
        pair.change(&change);
        pair.agree_on("TABLE keyed");
        pair.agree_on("TABLE keyless");
    }
    pair.site.ok("tjnl compare QUE01");
    pair.agree_on(
        "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
         WHERE attrelid = 'keyed'::regclass",
    );
}

#[test]
fn the_copy_follows_new_dropped_and_retyped_columns_and_a_new_key() {
    let mut pair = Pair::new(
        "CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN age AS int;
         CREATE TABLE t (id int PRIMARY KEY, a varchar(3), b text, m mood, g age);
         INSERT INTO t VALUES (1, 'abc', '007', 'sad', 5)",
        "",
    );
    pair.init();
    for change in [
        "ALTER TABLE t ALTER a TYPE varchar(9); INSERT INTO t VALUES (2, 'abcdefghi')",
        "ALTER TABLE t ALTER b TYPE int USING b::int, ADD c date[] DEFAULT '{2026-01-31}'",
        "ALTER TABLE t RENAME b TO n; ALTER TABLE t DROP m; UPDATE t SET n = id",
        "ALTER TABLE t DROP id, ADD PRIMARY KEY (a); UPDATE t SET n = 9",
        "TRUNCATE t; INSERT INTO t (a) VALUES ('z')",
    ] {
        pair.change(change);
        pair.agree_on("SELECT to_jsonb(t) FROM t");
    }
    pair.agree_on(
        "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 't'::regclass AND contype = 'p'",
    );
}

#[test]
fn text_in_an_integer_column_of_sqlite_stops_the_first_snapshot_and_the_remedy_works() {
    let Pair { site, urls: [_, url], mut target, .. } = Pair::new("", "");
    Shell::open(&site.path("shop.db")).run(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO t VALUES (1, 5), (2, 'n/a');",
    );
    site.ok(&format!("tjnl init sqlite:shop.db --snapshot --to {url}"));
    let stop =
        site.run("tjnl run --once").exits(1).says("column n of table public.t").says("id = 2");
    target.batch_execute(remedy(&stop.stderr).unwrap()).unwrap();
    site.ok("tjnl run --once");
    assert_eq!(
        rows(&mut target, "SELECT id, jsonb_typeof(n) FROM t"),
        ["(1,number)", "(2,string)"]
    );
}
