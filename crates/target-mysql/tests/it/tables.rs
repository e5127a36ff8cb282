//! Names, keys and columns, and who may write them when.

use tjnl_apply::target::Access;
use tjnl_model::Value::{Int, Null, Text};
use tjnl_model::{Column, ColumnType, FaultKind, Operation, Table};
use tjnl_testkit::mysql::{Kind, Server};

use crate::rig::{Rig, on_both, table, typed_table};

#[test]
fn the_copy_follows_many_changes_in_one_batch_and_keeps_the_indexes_of_the_user() {
    on_both(|mut rig| {
        rig.send(&table("t", "id* integer, a bigint, b text, c bigint"), "c 1 10 x 7");
        rig.apply();
        rig.execute("CREATE INDEX mine ON t (a)");
        rig.send(&table("t", "id* bigint, a bigint, c bigint"), "c 5000000000 20 8");
        rig.send(&table("t", "id* bigint, a bigint, b bigint, C text"), "c 3 30 3 y");
        rig.send(&table("t", "id bigint, a* integer, b bigint, C text"), "c 3 40 4 z; d 1 10 ? ?");
        for columns in ["id* bigint", "id* bigint, a text", "id bigint, a text"] {
            let row =
                if columns.contains(',') { format!("c {} x", columns.len()) } else { "c 1".into() };
            rig.send(&table("new", columns), &row);
        }
        rig.apply();
        assert_eq!(rig.rows("t"), "3 30 3 y; 3 40 4 z; 5000000000 20 - -");
        assert_eq!(
            rig.definition("t"),
            "id bigint; a int; b bigint; C longtext; mine a; PRIMARY a"
        );
        assert_eq!(
            [rig.rows("new"), rig.definition("new")],
            ["1 -; 17 x; 18 x", "id bigint; a longtext"]
        );

        // A type or a key that does not suit the rows waits for the table anew.
        let numbers = table("t", "id bigint, a* integer, b bigint, C bigint");
        rig.send(&numbers, "c 4 50 5 5");
        rig.stops("some values of column C are not of the type bigint");
        rig.send(&numbers, "t; r 3 30 3 1; r 3 50 5 5");
        rig.apply();
        rig.send(&table("t", "id* bigint, a integer, b bigint, C bigint"), "c 9 9 9 9");
        rig.stops("some rows have the same key");
        assert_eq!(rig.rows("t"), "3 30 3 1; 3 50 5 5");
    });
}

#[test]
fn keys_that_differ_at_all_are_different_rows() {
    on_both(|mut rig| {
        let (t, long) = (table("t", "k* text, n bigint"), "x".repeat(5000));
        let longer = format!("{long}y");
        let keys = ["a", "A", "á", "a ", "", " ", "a\0", &long, &longer];
        let rows = |n| keys.map(|key| [Text(key), Int(n)]);
        let (first, second) = (rows(1), rows(2));
        rig.put(&t, Operation::Insert, &first.each_ref().map(|row| &row[..])[..7]);
        rig.apply();
        assert_eq!(rig.definition("t"), "k varchar; n bigint; PRIMARY k");
        rig.put(&t, Operation::Insert, &[&first[7], &first[8]]);
        rig.mend("it is text of length 5000");
        rig.apply();
        rig.put(&t, Operation::Update, &[&second[1], &second[3], &second[8]]);
        rig.put(&t, Operation::Delete, &[&first[0], &first[4], &first[7]]);
        rig.apply();
        rig.holds(&t, &[&second[1], &first[2], &second[3], &first[5], &first[6], &second[8]]);
        rig.put(&t, Operation::Insert, &[&first[8]]);
        rig.stops("an insert finds a row");

        let mut rig = rig.fresh();
        rig.adopt("CREATE TABLE t (k varchar(9) COLLATE utf8mb4_general_ci PRIMARY KEY, n int)");
        rig.send(&t, "c a 1; c A 2");
        rig.mend("collation takes it for the key of another row");
        rig.apply();
        assert_eq!(rig.rows("t"), "A 2; a 1");
        rig.execute("DELETE FROM t WHERE n = 2; ALTER TABLE t MODIFY k varchar(9) COLLATE utf8mb4_general_ci");
        rig.send(&t, "d A ?");
        rig.stops("a delete finds no row with k = 'A'");
    });
}

#[test]
fn rows_without_a_key_go_one_for_each_delete() {
    on_both(|mut rig| {
        let (t, nullable) = (table("t", "a text, b bigint"), table("u", "k* bigint, v text"));
        rig.send(&t, "c a 1; c a 1; c a 1; c A 1; c - -; c - -; c b -");
        rig.send(&nullable, "c - x; c - y; c - y; c 1 z");
        rig.mend("it is NULL");
        rig.apply();
        rig.send(&t, "d a 1; d a 1; d - -; d b -");
        rig.send(&nullable, "d - y; u 1 w");
        rig.apply();
        assert_eq!([rig.rows("t"), rig.rows("u")], ["- -; A 1; a 1", "- x; - y; 1 w"]);
        rig.send(&t, "d á 1");
        rig.stops("a delete finds no row");
    });
}

#[test]
fn the_first_bad_row_of_many_is_named() {
    on_both(|mut rig| {
        let t = table("t", "id* bigint, n bigint");
        let each = |letter: &str, ids: std::ops::Range<i32>| {
            ids.map(|id| format!("{letter} {id} {}", id + 1)).collect::<Vec<_>>().join(";")
        };
        rig.send(&t, &each("c", 0..2500));
        rig.apply();
        rig.execute("DELETE FROM t WHERE id IN (1613, 1900); INSERT INTO t VALUES (3321, 0); UPDATE t SET n = 0");
        rig.send(&t, &each("u", 0..2500));
        rig.send(&t, &each("c", 2500..4000));
        rig.stops("an update finds no row with id = 1613");
        rig.execute("INSERT INTO t VALUES (1613, 0), (1900, 0)");
        rig.stops("an insert finds a row with id = 3321");
        rig.execute(
            "DELETE FROM t WHERE id = 3321; ALTER TABLE t ADD CONSTRAINT odd CHECK (n <> 778)",
        );
        rig.stops("refuses the row with id = 777");
        rig.execute("ALTER TABLE t DROP CONSTRAINT odd");
        rig.apply();
        rig.send(&t, &each("d", 1..4000));
        rig.apply();
        assert_eq!(rig.rows("t"), "0 1");
    });
}

#[test]
fn names_stay_names_and_wide_tables_fit_or_are_refused() {
    on_both(|mut rig| {
        let long = "表".repeat(20) + &"x".repeat(50);
        let odd = table("a`b'c\\;--", &format!("`?'* bigint, {long}a text, {long}b text, 🙂 text"));
        let tables = [format!("{long}a"), format!("{long}b"), "Orders".into(), "orders".into()];
        for (n, name) in tables.iter().enumerate() {
            rig.send(&table(name, "id* bigint, n bigint"), &format!("c 1 {n}"));
        }
        rig.send(&odd, "c 1 a b c");
        rig.apply();
        rig.send(&odd, "u 1 d = e");
        rig.apply();
        rig.holds(&odd, &[&[Int(1), Text("d"), Text("b"), Text("e")]]);
        rig.holds(&table(&tables[1], "id* bigint, n bigint"), &[&[Int(1), Int(1)]]);
        assert_eq!([rig.rows("Orders"), rig.rows("public_orders")], ["1 2", "1 3"]);

        // It fits the source only because its columns refuse NULL there.
        let full = typed_table(
            "full",
            Kind::MySql,
            &[("varchar(65529)", "varchar(65529) character set latin1")],
        );
        rig.send(&full, "c 1 x");
        rig.apply();
        assert_eq!(rig.definition("full"), "id int; c0 text; PRIMARY id");

        let columns = (0..500).map(|n| Column::new(format!("c{n}"), ColumnType::Text)).collect();
        rig.put(&Table::new(None, "wide", columns).unwrap(), Operation::Insert, &[&[Null; 500]]);
        rig.stops("leave some out of the capture");
        let mut rig = rig.fresh();
        rig.send(&table("t", "a text, A text"), "c x y");
        rig.stops("Letter case does not count");
    });
}

#[test]
fn a_reader_keeps_its_view_through_a_truncate_and_a_writer_waits_for_the_other() {
    on_both(|mut rig| {
        let t = table("t", "id* bigint, n bigint");
        rig.send(&t, "c 1 1");
        rig.apply();
        rig.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT");
        rig.send(&t, "t; r 2 2");
        rig.apply();
        assert_eq!(rig.rows("t"), "1 1");
        rig.execute("COMMIT");

        let mut other = rig.settings.target.connect(Access::Write).unwrap();
        other.begin(None).unwrap();
        rig.send(&t, "u 2 3");
        let mut watcher = rig.database.connect();
        let other = std::thread::spawn(move || {
            let waits = "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND state = 'User lock'";
            while watcher.query(waits).unwrap().is_empty() {}
            let seen = crate::rig::query(&mut watcher, "SELECT n FROM t");
            other.commit().unwrap();
            seen
        });
        rig.apply();
        assert_eq!([other.join().unwrap(), rig.rows("t")], ["2", "2 3"]);
    });
}

#[test]
fn a_deadlock_is_transient() {
    on_both(|mut rig| {
        let [a, b] = ["a", "b"].map(|name| table(name, "id* bigint, n bigint"));
        rig.queue.script(&[(&a, "c 1 0"), (&b, "c 1 0")]);
        rig.apply();
        rig.queue.script(&[(&a, "u 1 1"), (&b, "u 1 1")]);
        // The server undoes the transaction that has written less.
        let mut user = rig.database.connect();
        let many = (2..200).map(|id| format!("({id}, 0)")).collect::<Vec<_>>().join(",");
        user.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED").unwrap();
        user.execute(&format!("BEGIN; UPDATE b SET n = 9; INSERT INTO b VALUES {many}")).unwrap();
        let user = std::thread::spawn(move || {
            while crate::rig::query(&mut user, "SELECT n FROM a") != "1" {}
            user.execute("UPDATE a SET n = 9; ROLLBACK").unwrap();
        });
        assert_eq!(rig.try_apply().unwrap_err().kind(), FaultKind::Transient);
        user.join().unwrap();
        rig.apply();
        assert_eq!([rig.rows("a"), rig.rows("b")], ["1 1", "1 1"]);
    });
}

#[test]
fn the_settings_of_the_server_change_nothing() {
    for kind in Kind::ALL {
        let options = [
            kind.pick(
                "--sql-mode=ANSI,NO_BACKSLASH_ESCAPES,NO_ZERO_DATE",
                "--sql-mode=ORACLE,EMPTY_STRING_IS_NULL",
            ),
            "--default-time-zone=+09:00",
            "--character-set-server=latin1",
            "--collation-server=latin1_swedish_ci",
            "--default-storage-engine=MyISAM",
            "--explicit-defaults-for-timestamp=OFF",
            "--max-allowed-packet=64K",
            "--autocommit=0",
        ];
        let server = Server::start(kind, &options);
        let mut rig = Rig::on(&server);
        let columns = [("timestamptz", "timestamp"), ("text", "longtext character set utf8mb4")];
        let t = typed_table("t", kind, &columns);
        let (noon, long) = (crate::values::instant("2026-01-31 12:00:00"), "表\\'".repeat(20_000));
        let mut rows: Vec<_> = (3..3000).map(|id| [Int(id), noon, Text(&long[..100])]).collect();
        rows.extend([[Int(0), Null, Text("")], [Int(1), Text("0000-00-00 00:00:00"), Text(&long)]]);
        let rows: Vec<_> = rows.iter().map(|row| &row[..]).collect();
        rig.put(&t, Operation::Insert, &rows);
        rig.mend("more than max_allowed_packet");
        rig.apply();
        rig.holds(&t, &rows);
        assert_eq!(rig.query("SELECT UNIX_TIMESTAMP(c0) FROM t WHERE id = 3"), "1769860800");
    }
}
