//! Holds the reading of names in each character set against the servers' own.

use std::collections::HashMap;

use tjnl_mysql_binlog::{Body, Query, Statement};
use tjnl_testkit::mysql::{Connection, Kind, Server};

use crate::live::Session;
use crate::statements::Logged;
use crate::summary;

/// The bytes from 0 to 255.
const BYTES: &str =
    "WITH RECURSIVE b (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM b WHERE n < 255)";

/// A client cannot use these.
const WIDE: &str = "'ucs2', 'utf16', 'utf16le', 'utf32'";

#[test]
fn a_name_is_read_as_the_server_reads_it_or_not_at_all() {
    for kind in Kind::ALL {
        let mut connection = Server::shared(kind).connect();
        let catalog = kind.pick("collations", "collation_character_set_applicability");
        let collations = connection.query(&format!(
            "SELECT character_set_name, id FROM information_schema.{catalog}
             WHERE character_set_name NOT IN ({WIDE}, 'binary') ORDER BY 1, 2"
        ));
        for same in collations.unwrap().chunk_by(|a, b| a.bytes(0) == b.bytes(0)) {
            // The servers have the same tables, so a few rows of MariaDB's are enough.
            let leads = kind.pick("> 128", "IN (149, 176, 195)");
            let characters = characters(&mut connection, same[0].text(0).unwrap(), leads);
            for (at, collation) in same.iter().enumerate() {
                let step = if at == 0 { 1 } else { characters.len() / 5 };
                let tried: Vec<_> = characters.iter().step_by(step).collect();
                check(collation.parse(1).unwrap(), &tried);
            }
        }
    }
}

fn check(collation: u16, characters: &[&(Vec<u8>, String)]) {
    let logged = Logged { collation, ..Logged::MYSQL };
    let texts = characters.iter().map(|(bytes, _)| [b"TRUNCATE `_", &bytes[..], b"`"].concat());
    let statements = logged.each(texts, |query| query.statement());
    for (at, ((bytes, expected), statement)) in characters.iter().zip(statements).enumerate() {
        match statement {
            Statement::Truncate(name) => assert_eq!(name.table[1..], *expected, "{collation}"),
            other => {
                assert_eq!(other, Statement::Unclear { names: vec![], may_rename_columns: false })
            }
        }
        // Even if a character cannot be named here, a string must end after it.
        if bytes.ends_with(b"\\") || at + 1 == characters.len() {
            let altered =
                logged.statement(&[b"ALTER TABLE t COMMENT '", &bytes[..], b"'"].concat());
            assert!(matches!(altered, Statement::Alter(..)), "{collation} {bytes:02x?}");
        }
    }
}

/// The characters of one and two bytes in a set, with what the server makes of each.
fn characters(connection: &mut Connection, charset: &str, leads: &str) -> Vec<(Vec<u8>, String)> {
    let longest = format!("SHOW CHARACTER SET LIKE '{charset}'");
    let has_pairs = connection.one(&longest).unwrap().parse::<u8>(3).unwrap() > 1;
    let sql = format!(
        "{BYTES} SELECT * FROM (
           SELECT bytes, CONVERT(CONVERT(bytes USING {charset}) USING utf8mb4) AS text FROM (
             SELECT CHAR(lead_byte.n * 256 + b.n) AS bytes FROM b AS lead_byte, b
             WHERE b.n >= 64 AND (lead_byte.n {leads} AND {has_pairs} OR lead_byte.n = 0 AND b.n NOT IN (92, 96))
           ) AS every
         ) AS converted WHERE CHAR_LENGTH(text) = 1 AND HEX(text) <> '3F'"
    );
    let rows = connection.query(&sql).unwrap();
    assert!(rows.len() > 50, "{charset}");
    rows.iter().map(|row| (row.bytes(0).unwrap().to_vec(), row.text(1).unwrap().into())).collect()
}

#[test]
fn statements_of_clients_with_other_character_sets_are_read() {
    let clients: [(&str, &[u8], &str); 5] = [
        ("latin1", b"caf\xe9\x80", "café€"),
        ("sjis", b"\x95\x5c\x81\x45\x83\x60", "表・チ"),
        ("gbk", b"\xb1\xed\xd5\x5c", "表誠"),
        ("big5", b"\xa5\x5c\xa5\x60", "功匝"),
        // These bytes would be UTF-8 too.
        ("cp1251", b"\xd0\xb8", "Рё"),
    ];
    for kind in Kind::ALL {
        let database = Server::shared(kind).database();
        let mut session = Session::new(&database);
        let script = "CREATE TABLE `@` SELECT 1 AS a;
            ALTER TABLE `@` COMMENT '@', ADD `@` INT COMMENT '@';
            BEGIN; DELETE FROM `@`; SAVEPOINT `@`; COMMIT; DROP TABLE `@`";
        for (charset, name, _) in clients {
            session.connection.execute(&format!("SET NAMES {charset}")).unwrap();
            session.step(&script.split('@').map(str::as_bytes).collect::<Vec<_>>().join(name));
        }
        let logged = session.read(|event| match event.body {
            Body::Query(query) if query.text != b"BEGIN" => Some(query.statement()),
            _ => None,
        });
        for ((_, _, name), statements) in clients.iter().zip(logged) {
            let words = |statement| summary::statement(statement, database.name());
            let expected = [
                format!("create {name}(a){}", kind.pick(", open", "")),
                format!("alter {name}, null {name}"),
                format!("savepoint {}", folded(name)),
                format!("drop {name}"),
            ];
            assert_eq!(statements.iter().map(words).collect::<Vec<_>>(), expected);
        }
    }
}

#[test]
fn a_definition_is_read_in_the_character_set_of_its_writer() {
    for kind in Kind::ALL {
        let database = Server::shared(kind).database();
        let mut session = Session::new(&database);
        session.step(b"SET NAMES latin1; CREATE TABLE `\xc3\xa9` (\n  `a` int\n)");
        session.step(b"CREATE TEMPORARY TABLE t (a INT); CREATE TABLE `\xe9` LIKE t");
        let mut expected = vec!["create Ã©(a)", "create é(a)"];
        if kind == Kind::MySql && session.connection.server().version >= (8, 0, 30) {
            session
                .step(b"SET sql_generate_invisible_primary_key = ON; CREATE TABLE `\xfc` (a INT)");
            expected.push("create ü(my_row_id a)");
        }
        let logged = session.read(|event| match event.body {
            Body::Query(query) => Some(summary::statement(&query.statement(), database.name())),
            _ => None,
        });
        assert_eq!(logged.concat(), expected);
    }
}

#[test]
fn savepoints_are_equal_when_the_server_holds_them_so() {
    // These are the characters that the server folds, and all others in the blocks that have them.
    let sql = format!(
        "{BYTES} SELECT n, weight FROM (
           SELECT n, WEIGHT_STRING(CONVERT(CHAR(n USING ucs2) USING utf8mb3) COLLATE utf8mb3_general_ci) AS weight
           FROM (SELECT high.n * 256 + b.n AS n FROM b AS high, b WHERE high.n NOT BETWEEN 216 AND 223) AS every
         ) AS weighed
         WHERE CONV(HEX(weight), 16, 10) <> n OR n >> 8 IN (0, 1, 2, 3, 4, 5, 30, 31, 33, 36, 255)"
    );
    for kind in Kind::ALL {
        let (mut by_weight, mut by_fold) = (HashMap::new(), HashMap::new());
        for row in Server::shared(kind).connect().query(&sql).unwrap() {
            let character = char::from_u32(row.parse(0).unwrap()).unwrap();
            let (weight, fold) = (row.bytes(1).unwrap().to_vec(), folded(&character.to_string()));
            assert_eq!(*by_weight.entry(weight.clone()).or_insert(fold.clone()), fold);
            assert_eq!(*by_fold.entry(fold).or_insert(weight.clone()), weight, "{character}");
        }
        assert!(by_fold.len() > 1500);
    }
}

fn folded(name: &str) -> String {
    let text = format!("SAVEPOINT `{}`", name.replace('`', "``"));
    match Query::new("", text.as_bytes()).statement() {
        Statement::Savepoint(folded) => folded,
        other => panic!("{name}: {other:?}"),
    }
}
