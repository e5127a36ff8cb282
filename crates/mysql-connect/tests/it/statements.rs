use tjnl_model::{Fault, FaultKind};
use tjnl_mysql_connect::{Flavor, quote_name, quote_text};
use tjnl_testkit::mysql::{Kind, Server};

use crate::{connect, fails_with, parse, value};

const FULL_PART: usize = 0xFF_FFFF;

#[test]
fn statements_give_their_counts_rows_and_errors() {
    for kind in Kind::ALL {
        let database = Server::shared(kind).database();
        let mut root = connect(&database.root_url()).unwrap();
        assert_eq!(root.server().flavor, kind.pick(Flavor::MySql, Flavor::MariaDb));
        assert!(root.server().version >= kind.pick((8, 0, 0), (10, 11, 0)));
        assert_eq!(value(&mut root, "SELECT CONNECTION_ID()"), root.id().to_string());

        let sql = "CREATE TABLE t (id int PRIMARY KEY, v blob);
            INSERT INTO t VALUES (1, ''), (2, NULL); INSERT INTO t VALUES (3, x'fbff');";
        assert_eq!(root.execute(sql).unwrap(), 3);
        let rows = root.query("SELECT v, id FROM t ORDER BY id").unwrap();
        let cells: Vec<_> = rows.iter().map(|row| row.bytes(0)).collect();
        assert_eq!(cells, [Some(&b""[..]), None, Some(b"\xfb\xff")]);
        assert_eq!(rows[2].parse::<u8>(1).unwrap(), 3);
        assert_eq!(rows[1].optional(0).unwrap(), None);
        fails_with(rows[1].text(0), "column 1 is NULL");
        fails_with(rows[2].text(0), "column 1 is not UTF-8");
        fails_with(rows[0].parse::<u8>(0), "column 1 is no u8");
        fails_with(rows[0].optional(2), "column 3 is missing");
        fails_with(root.one("SELECT id FROM t"), "has 3 rows");

        let error =
            root.execute("DELETE FROM t WHERE id = 3; nonsense; DELETE FROM t").unwrap_err();
        assert_eq!(error.code(), Some(1064));
        assert_eq!(Fault::from(error).kind(), FaultKind::Failed);
        let fails_in_row_2 = "SELECT (SELECT 1 FROM t AS u WHERE u.id <= t.id) FROM t ORDER BY id";
        assert_eq!(root.query(fails_in_row_2).unwrap_err().code(), Some(1242));
        root.start_rows("SELECT id FROM t").unwrap();
        assert!(root.next_row().unwrap().is_some());
        assert_eq!(value(&mut root, "SELECT COUNT(*) FROM t"), "2");
        assert!(root.next_row().unwrap().is_none());

        root.execute("CREATE PROCEDURE p() BEGIN SELECT 1; SELECT 2, 3; END").unwrap();
        assert_eq!(
            format!("{:?}", root.query("CALL p()").unwrap()[1]),
            r#"[Some("2"), Some("3")]"#
        );
        root.execute("DROP TABLE IF EXISTS missing").unwrap();
        assert_eq!(root.warnings(), 1);

        let text = "'\\'\"`\0\n\x1a%_; -- 😀\\";
        assert_eq!(value(&mut root, &format!("SELECT {}", quote_text(text))), text);
        let error =
            root.query(&format!("SELECT * FROM {}", quote_name("a`b\u{202e}"))).unwrap_err();
        assert!(error.to_string().contains(r"a`b\u{202e}"), "{error}");

        database.execute(&format!("KILL {}", root.id()));
        for _ in 0..2 {
            assert_eq!(Fault::from(root.execute("DO 1").unwrap_err()).kind(), FaultKind::Transient);
        }

        let elsewhere = parse(&Server::shared(kind).url_as(database.name(), "other")).unwrap();
        assert_eq!(elsewhere.connect().unwrap_err().code(), Some(1044));
        let row = elsewhere.without_database().connect().unwrap().one("SELECT DATABASE()").unwrap();
        assert_eq!(row.bytes(0), None);
    }
}

#[test]
fn packets_of_16_mib_and_more_pass_both_ways() {
    for kind in Kind::ALL {
        // MySQL's connection has TLS, and MariaDB's has none.
        let mut connection = connect(&Server::shared(kind).database().url()).unwrap();
        // With its length the first fills one part exactly. The second starts with the byte of an EOF.
        for length in [FULL_PART - 4, 2 * FULL_PART + 9] {
            let sql = format!("SELECT CONCAT(REPEAT('x', {length} - 1), 'y'); SELECT 'end'");
            let rows = connection.query(&sql).unwrap();
            assert!(rows[0].bytes(0).unwrap() == [&vec![b'x'; length - 1][..], b"y"].concat());
            assert_eq!(rows[1].text(0).unwrap(), "end");
        }
        let padded = |length: usize| format!("SELECT /*{}*/ 7 AS a", " ".repeat(length - 18));
        for length in [FULL_PART - 1, FULL_PART] {
            assert_eq!(padded(length).len(), length);
            assert_eq!(value(&mut connection, &padded(length)), "7");
        }
    }
}
