//! Every format gives the same totals, and its rows bear them out.

use serde_json::json;
use tjnl_model::Operation::{Delete, Insert, Snapshot, Truncate, Update};
use tjnl_model::Value::{self, *};

use crate::rig::{Rig, layout};

/// Those that hold any value.
const FORMATS: &[&str] = &[
    "journal",
    "jsonl",
    "jsonl.gz",
    "jsonl.zst",
    "csv",
    "csv.gz",
    "csv.zst",
    "csv for excel",
    "csv with 0 for null",
    "csv in shift_jis",
    "csv in euc-jp",
    #[cfg(feature = "parquet")]
    "parquet",
    #[cfg(feature = "parquet")]
    "parquet portable",
];

/// What SQLite or the feed may put in a column of any type.
const VALUES: &[Value<'_>] = &[
    Null,
    Unchanged,
    NotSupplied,
    Bool(true),
    Int(0),
    Int(-7),
    Int(1 << 40),
    Double(0.1),
    Double(0.30000000000000004),
    Double(-1e21),
    Double(5e-324),
    Double(f64::NAN),
    Decimal("9.50"),
    Decimal("-0.005"),
    Decimal("123456789012345678901234567890123456789012345678901234567890.5"),
    Decimal("NaN"),
    Decimal("-Infinity"),
    Text(""),
    Text("0"),
    Text("-12.5  "),
    Text("'3"),
    Text("表\"4\r\n,;\0"),
    Text("-$1,234.50"),
    Text("1.234,50 €"),
    Text("￥-1,235"),
    Text("1e1001"),
    InvalidText(b"\xd7\x6d\xf8"),
    // Its base64 is 1234.
    Binary(b"\xd7\x6d\xf8"),
];

#[test]
fn any_values_give_the_same_totals_in_every_format() {
    let types = ["smallint", "bigint", "double", "decimal(9,2)", "decimal(30,4)", "decimal(5,-2)"];
    let types =
        [&types[..], &["decimal(60,1)", "numeric", "text", "money", "any", "real"]].concat();
    let long = "x".repeat(70);
    let names = ["a", "b", "表", "_tjnl_op", "é\"", "f", "g", "h", "i", "j", &long, "l"];
    let columns: Vec<_> = names.into_iter().zip(types).collect();
    let layouts = [
        layout("ONE", "t", &columns),
        layout("TWO", "t", &columns),
        layout("ONE", "t", &columns).with_old_rows().unwrap(),
        layout("ONE", "t", &columns[3..]),
        layout("ONE", "a-b", &columns[..2]),
    ];
    let mut first = None;
    for format in FORMATS {
        let (mut rig, mut random) = (Rig::in_memory(), fastrand::Rng::with_seed(19));
        for _ in 0..600 {
            let layout = random.choice(&layouts).unwrap();
            let operation =
                random.choice([Insert, Update, Update, Delete, Snapshot, Truncate]).unwrap();
            let values =
                (0..layout.valid_columns(operation)).map(|_| *random.choice(VALUES).unwrap());
            rig.send(layout, operation, &values.collect::<Vec<_>>());
        }
        let tables = rig.extract(format, &["*"])["tables"].take();
        assert_eq!(rig.problems(), [""; 0], "{format}");
        assert_eq!(*first.get_or_insert(tables.clone()), tables, "{format}");
    }
}

#[test]
fn each_kind_of_value_is_summed_or_counted() {
    let any = layout("SYS", "t", &[("v", "any")]);
    let mut rig = Rig::in_memory();
    for value in
        VALUES.iter().filter(|it| **it != Double(5e-324)).chain(&[Real(0.1), Json("25e-1")])
    {
        rig.send(&any, Insert, &[*value]);
    }
    let manifest = rig.extract("journal", &["v"]);
    // Python's decimal module gives this sum.
    let expected = json!({
        "sum": "123456789012345678901234567890123456788012345680000746195659.49500000000000004",
        "values": 13,
        "nulls": 1,
        "left_out": 15,
        "reasons": {"not_supplied": 1, "unchanged": 1, "not_finite": 3, "not_a_number": 9, "too_long": 1},
    });
    assert_eq!(manifest["tables"][0]["sums"]["v"]["inserts"], expected);
    assert_eq!(rig.problems(), [""; 0]);
}

#[test]
fn an_update_has_its_old_value_summed_and_keeps_it_if_it_gives_none() {
    let table = layout("SYS", "t", &[("v", "numeric")]).with_old_rows().unwrap();
    let mut rig = Rig::in_memory();
    rig.send(&table, Update, &[Decimal("1.5"), Decimal("2.25")]);
    rig.send(&table, Update, &[Decimal("10"), Unchanged]);
    rig.send(&table, Update, &[NotSupplied, Decimal("100")]);
    let sums = rig.extract("jsonl", &["t.v"])["tables"][0]["sums"]["v"].take();
    assert_eq!(sums["updates"], json!({"sum": "112.25", "values": 3, "nulls": 0, "left_out": 0}));
    assert_eq!(
        sums["updates_before"],
        json!({"sum": "11.5", "values": 2, "nulls": 0, "left_out": 1, "reasons": {"not_supplied": 1}})
    );
}

#[test]
fn debezium_is_recounted_at_the_scale_of_each_row() {
    let form = |scale| {
        let columns = [("d", scale), ("n", "numeric"), ("m", "money"), ("f", "real")];
        layout("SYS", "t", &columns).with_old_rows().unwrap()
    };
    let (cents, mills) = (form("decimal(9,2)"), form("decimal(9,3)"));
    let row = |d| [Decimal(d), Decimal("-0.0010"), Text("-$1,000.25"), Real(0.1)];
    for format in ["debezium", "debezium.gz", "debezium.zst", "debezium with strings"] {
        let mut rig = Rig::in_memory();
        rig.send(&cents, Truncate, &[]);
        rig.send(&cents, Snapshot, &row("7.00"));
        rig.send(&mills, Insert, &row("0.125"));
        rig.send(&cents, Insert, &[Decimal("1.50"), NotSupplied, Text("2,50 €"), Null]);
        rig.send(&mills, Update, &[row("0.125"), [Unchanged; 4]].concat());
        rig.send(&cents, Delete, &row("-7.00"));
        rig.send(&cents, Truncate, &[]);
        let sums = rig.extract(format, &["*"])["tables"][0]["sums"].take();
        assert_eq!(
            [&sums["d"]["inserts"]["sum"], &sums["m"]["inserts"]["sum"]],
            ["1.625", "-997.75"]
        );
        assert_eq!(rig.problems(), [""; 0], "{format}");
    }
}

#[test]
fn each_file_says_which_rows_it_has() {
    let (old, new) = (layout("SYS", "t", &[("v", "numeric")]), layout("SYS", "t", &[("w", "any")]));
    let other = layout("SYS", "u", &[("v", "numeric")]);
    let files = |format| {
        let mut rig = Rig::in_memory();
        [&old, &other, &old, &new].into_iter().for_each(|layout| rig.insert(layout, "1"));
        let manifest = rig.extract(format, &[]);
        let members = ["schema", "table", "layout", "rows", "first_seq", "last_seq"];
        let mut files: Vec<_> = manifest["files"]
            .as_array()
            .unwrap()
            .iter()
            .map(|file| json!(members.map(|it| &file[it])))
            .collect();
        files.sort_by_key(|file| file[4].as_u64());
        json!(files)
    };
    let [old_id, new_id, other_id] = [&old, &new, &other].map(|it| it.id().to_string());
    assert_eq!(
        files("csv.gz"),
        json!([
            ["s", "t", old_id, 2, 1, 3],
            ["s", "u", other_id, 1, 2, 2],
            ["s", "t", new_id, 1, 4, 4]
        ])
    );
    assert_eq!(files("jsonl"), json!([[null, null, null, 4, 1, 4]]));
}

#[test]
fn an_empty_batch_and_one_of_many_row_groups_are_recounted() {
    let wide = layout("SYS", "t", &[("v", "decimal(20,2)"), ("note", "text")]);
    let note = "n".repeat(4000);
    for format in FORMATS.iter().filter(|it| !it.contains(' ')) {
        let mut rig = Rig::in_memory();
        rig.checkpoint("DAY", "1");
        assert_eq!(rig.extract(format, &[])["tables"], json!([]));
        if *format == "parquet" {
            (0..2500).for_each(|n| rig.send(&wide, Insert, &[Int(n), Text(&note)]));
            assert_eq!(
                rig.extract(format, &["v"])["tables"][0]["sums"]["v"]["inserts"]["sum"],
                "3123750"
            );
        }
        assert_eq!(rig.problems(), [""; 0], "{format}");
    }
}
