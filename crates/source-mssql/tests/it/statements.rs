//! What statements and values become.

use tjnl_model::Value;
use tjnl_model::time::Timestamp;

use crate::needs;
use crate::rig::{ITEMS, Rig};

tjnl_testkit::mssql_cases![
    a_statement_gives_a_record_for_each_row_and_none_for_none,
    shifted_keys_are_deleted_before_they_are_inserted,
    keys_may_be_shifted_onto_each_other => needs::KEYS_CHECKED_LAST,
    a_table_without_a_key_gives_deletes_and_inserts,
    merge_gives_a_record_for_each_row_and_may_not_reuse_a_key => needs::MERGE,
    work_undone_to_a_savepoint_is_left_out,
    a_checkpoint_follows_its_transaction_and_all_that_committed_before,
    a_bad_checkpoint_is_refused,
    one_huge_statement_comes_in_pieces,
    every_type_arrives_exactly,
];

fn with_rows() -> Rig {
    let mut rig = Rig::new(ITEMS);
    rig.sql("INSERT INTO items VALUES (1, 'a'), (2, 'b'), (3, 'c')");
    rig.install(|_| {});
    rig
}

fn a_statement_gives_a_record_for_each_row_and_none_for_none() {
    let mut rig = with_rows();
    rig.sql("UPDATE items SET note = 'x' WHERE id > 9");
    rig.sql("UPDATE items SET id = id, note = note + '!' WHERE id < 3");
    rig.sql("DELETE FROM items WHERE id > 1");
    assert_eq!(rig.capture(), ["1,a>1,a! 2,b>2,b!", "-2,b! -3,c"]);
    rig.sql("DELETE FROM items");
    assert_eq!(rig.capture(), ["-1,a!"]);
    // One spent statement stays, for the next write to count on from.
    let left = "SELECT COUNT(*) FROM tjnl_T.statements SELECT COUNT(*) FROM tjnl_T.rows_1";
    assert_eq!(rig.sql(left), [1, 0]);
}

fn shifted_keys_are_deleted_before_they_are_inserted() {
    let mut rig = with_rows();
    // Downwards, because not every server lets keys collide in the course of a statement.
    rig.sql("UPDATE items SET id = id - 1");
    assert_eq!(rig.capture(), ["-1,a -2,b -3,c +0,a +1,b +2,c"]);
}

fn keys_may_be_shifted_onto_each_other() {
    let mut rig = with_rows();
    rig.sql("UPDATE items SET id = id + 1");
    rig.sql("UPDATE items SET id = 5 - id WHERE id < 4");
    assert_eq!(rig.capture(), ["-1,a -2,b -3,c +2,a +3,b +4,c", "2,a>2,b 3,b>3,a"]);
}

fn a_table_without_a_key_gives_deletes_and_inserts() {
    let mut rig = Rig::started("CREATE TABLE lines (n int)");
    rig.sql("INSERT INTO lines VALUES (1), (1)");
    rig.sql("UPDATE lines SET n = 2");
    assert_eq!(rig.capture(), ["+1 +1", "-1 -1 +2 +2"]);
}

fn merge_gives_a_record_for_each_row_and_may_not_reuse_a_key() {
    let merge = |on: &str| {
        format!(
            "MERGE items AS t USING (VALUES (1, 'x'), (4, 'd')) AS s (id, note) ON {on}
             WHEN MATCHED THEN UPDATE SET note = s.note
             WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.note)
             WHEN NOT MATCHED BY SOURCE THEN DELETE;"
        )
    };
    let mut rig = with_rows();
    let error = rig.sessions[0].run(&merge("t.note = s.note")).unwrap_err();
    assert!(error.to_string().contains("use two statements"), "{error}");
    rig.sql(&merge("t.id = s.id"));
    let captured = rig.capture();
    let mut changes: Vec<_> = captured[0].split(' ').collect();
    changes.sort_unstable();
    assert_eq!((captured.len(), changes), (1, vec!["+4,d", "-2,b", "-3,c", "1,a>1,x"]));
}

fn work_undone_to_a_savepoint_is_left_out() {
    let mut rig = Rig::started(ITEMS);
    rig.sql(
        "BEGIN TRANSACTION; INSERT INTO items VALUES (1, 'a'); SAVE TRANSACTION here;
         INSERT INTO items VALUES (2, 'b'); ROLLBACK TRANSACTION here;
         INSERT INTO items VALUES (3, 'c'); COMMIT",
    );
    assert_eq!(rig.capture(), ["+1,a +3,c"]);
}

fn a_checkpoint_follows_its_transaction_and_all_that_committed_before() {
    let mut rig = Rig::started(ITEMS);
    rig.sql("BEGIN TRANSACTION; EXEC tjnl_T.issue_checkpoint 'UNDONE'; ROLLBACK");
    rig.sql("BEGIN TRANSACTION; EXEC tjnl_T.issue_checkpoint 'DAYEND', '2026-01-31'");
    rig.other("INSERT INTO items VALUES (1, 'a')");
    rig.other("BEGIN TRANSACTION; INSERT INTO items VALUES (2, 'b')");
    rig.sql("UPDATE items SET note = 'z' WHERE id = 1; COMMIT");
    rig.other("COMMIT");
    assert_eq!(rig.capture(), ["+1,a", "1,a>1,z", "DAYEND (2026-01-31)", "+2,b"]);
    let left = "SELECT COUNT(*) FROM tjnl_T.stamps SELECT COUNT(*) FROM tjnl_T.checkpoints";
    assert_eq!(rig.sql(left), [0, 0]);
}

fn a_bad_checkpoint_is_refused() {
    let mut rig = Rig::started(ITEMS);
    let (long_name, long_id) =
        (format!("'{}'", "A".repeat(33)), format!("'A', N'{}'", "表".repeat(43)));
    for arguments in ["NULL", "''", "'A '", "N'é'", "'A', ''", "'A', 'a\tb'", &long_name, &long_id]
    {
        let error = rig.sessions[0].run(&format!("EXEC tjnl_T.issue_checkpoint {arguments}"));
        assert!(error.unwrap_err().to_string().contains("1 to 32 letters"), "{arguments}");
    }
    assert!(rig.capture().is_empty());
}

fn one_huge_statement_comes_in_pieces() {
    let mut rig = Rig::new(ITEMS);
    rig.sql("INSERT INTO items VALUES (0, 'a')");
    for power in 0..15 {
        rig.sql(&format!("INSERT INTO items SELECT id + {}, note FROM items", 1 << power));
    }
    rig.install(|_| {});
    rig.sql("UPDATE items SET note = 'b'");
    let mut source =
        tjnl_model::admin::Admin::open(&mut rig.admin, &rig.journal.position.clone().unwrap())
            .unwrap();
    rig.journal.read(&mut *source).unwrap();
    assert!((1..=8192).contains(&rig.journal.uncommitted().count()));
    rig.journal.catch_up(&mut *source).unwrap();
    let expected: Vec<_> = (0..1 << 15).map(|id| format!("{id},a>{id},b")).collect();
    assert!(crate::rig::describe(&rig.journal.entries[0]) == expected.join(" "));
    assert_eq!(rig.sql("SELECT COUNT(*) FROM tjnl_T.rows_1"), [0]);
}

fn every_type_arrives_exactly() {
    let at = |text: &str| Value::Timestamp(text.parse().unwrap());
    let (instant, offset) = Timestamp::parse_zoned("2026-01-31T23:59:59.123456-09:30").unwrap();
    let uuid = 0x0011_2233_4455_6677_8899_AABB_CCDD_EEFF_u128.to_be_bytes();
    let (digits, long) = ("-1234567890123456789012345678.0123456789", "x".repeat(100_000));
    let cases = [
        ("bit", "1", Value::Bool(true)),
        ("tinyint", "255", Value::Int(255)),
        ("smallint", "-32768", Value::Int(-32_768)),
        ("bigint", "9223372036854775807", Value::Int(i64::MAX)),
        ("real", "0.1", Value::Real(0.1)),
        ("float", "'0.30000000000000004'", Value::Double(0.1 + 0.2)),
        ("decimal(38,10)", digits, Value::Decimal(digits)),
        ("decimal(5,2)", "0.5", Value::Decimal("0.50")),
        ("money", "922337203685477.5807", Value::Decimal("922337203685477.5807")),
        ("smallmoney", "-214748.3648", Value::Decimal("-214748.3648")),
        ("char(4)", "'ab'", Value::Text("ab  ")),
        ("varchar(9)", "'é '", Value::Text("é ")),
        ("nvarchar(9)", "N'表😀'", Value::Text("表😀")),
        ("varchar(max)", "REPLICATE(CONVERT(varchar(max), 'x'), 100000)", Value::Text(&long)),
        ("xml", "'<a>b</a>'", Value::Text("<a>b</a>")),
        ("binary(3)", "0x01", Value::Binary(&[1, 0, 0])),
        ("varbinary(max)", "0x00FF00", Value::Binary(&[0, 255, 0])),
        ("date", "'0001-01-01'", Value::Date("0001-01-01".parse().unwrap())),
        ("time(6)", "'23:59:59.999999'", Value::Time("23:59:59.999999".parse().unwrap())),
        ("datetime", "'2026-01-31T23:59:59.997'", at("2026-01-31T23:59:59.997")),
        ("smalldatetime", "'2026-01-31T23:59:00'", at("2026-01-31T23:59:00")),
        ("datetime2", "'9999-12-31T23:59:59.123456'", at("9999-12-31T23:59:59.123456")),
        (
            "datetimeoffset",
            "'2026-01-31 23:59:59.123456 -09:30'",
            Value::TimestampTz(instant, offset),
        ),
        ("uniqueidentifier", "'00112233-4455-6677-8899-AABBCCDDEEFF'", Value::Uuid(uuid)),
    ];
    let columns = cases.iter().enumerate().map(|(i, case)| format!("c{i} {} NULL", case.0));
    let mut rig =
        Rig::started(&format!("CREATE TABLE t ({})", columns.collect::<Vec<_>>().join(",")));
    rig.sql(&format!("INSERT INTO t VALUES ({})", cases.map(|case| case.1).join(",")));
    rig.sql("INSERT INTO t (c0) VALUES (NULL)");
    rig.capture();
    let rows: Vec<_> = rig.journal.changes().map(|(_, change)| change.new_row().unwrap()).collect();
    for (index, (declared, _, expected)) in cases.iter().enumerate() {
        assert_eq!(
            (rows[0][index].value(), rows[1][index].value()),
            (*expected, Value::Null),
            "{declared}"
        );
    }
}
