//! MySQL's binary JSON. The query's value is the server's own text, so the log's must equal that.

use fastrand::Rng;
use tjnl_model::Value;
use tjnl_mysql_binlog::RowsKind;
use tjnl_mysql_connect::quote_text;
use tjnl_mysql_rows::Shape;
use tjnl_testkit::mysql::{Kind, Server};

use crate::trial::{Trial, show};

const KEYS: [&str; 9] = ["a", "b", "aa", "", "é", "a b", "q\\\"\\\\", "\\n\\u0001.[", "last"];
const SCALARS: [&str; 29] = [
    "NULL",
    "TRUE",
    "FALSE",
    "0",
    "-32768",
    "32768",
    "-2147483649",
    "18446744073709551615",
    "CAST(7 AS UNSIGNED)",
    "CAST(40000 AS UNSIGNED)",
    "CAST(4000000000 AS UNSIGNED)",
    "1.50",
    "-0.001",
    "CAST(0 AS DECIMAL(65,30))",
    "123456789012345678901234567890.123456789",
    "2e0",
    "-0e0",
    "''",
    "'😀/\\\\\"\\0\\b\\n\\r\\t\\Z\x0c\x7f\u{2028}'",
    "REPEAT('long', 40)",
    "DATE'2026-01-31'",
    "DATE'2020-00-00'",
    "TIME'-838:59:58.9'",
    "TIMESTAMP'9999-12-31 23:59:59.5'",
    "x''",
    "b'101'",
    "CAST(REPEAT('a', 57) AS BINARY)",
    "CAST(REPEAT('a', 115) AS BINARY)",
    "POINT(1, 2)",
];

fn start() -> (Trial, Rng) {
    (Trial::on(Server::shared(Kind::MySql)), Rng::with_seed(crate::trial::seed()))
}

fn key(rng: &mut Rng) -> String {
    format!("\"{}\"", rng.choice(KEYS).unwrap())
}

/// SQL for a random value.
fn value(rng: &mut Rng, depth: usize) -> String {
    let count = rng.usize(0..6);
    let list = |items: Vec<String>| items.join(", ");
    match rng.usize(..=depth.min(1) * 2 + depth / 2) {
        0 => rng.choice(SCALARS).unwrap().to_owned(),
        1 | 3 => {
            format!("JSON_ARRAY({})", list((0..count).map(|_| value(rng, depth - 1)).collect()))
        }
        _ => {
            let member =
                |_| format!("JSON_UNQUOTE({}), {}", quote_text(&key(rng)), value(rng, depth - 1));
            format!("JSON_OBJECT({})", list((0..count).map(member).collect()))
        }
    }
}

fn path(rng: &mut Rng) -> String {
    let count = rng.usize(1..=3);
    let leg = |_| match rng.u8(..6) {
        0 | 1 => format!("[{}]", rng.u8(..3)),
        2 => format!("[last-{}]", rng.u8(..2)),
        _ => format!(".{}", key(rng)),
    };
    quote_text(&format!("${}", (0..count).map(leg).collect::<String>()))
}

fn insert(trial: &mut Trial, documents: &[String]) {
    let row = |(id, document)| format!("({id}, CAST({document} AS JSON))");
    let rows: Vec<_> = documents.iter().enumerate().map(row).collect();
    trial.sql(&format!("INSERT INTO t (id, j) VALUES {}", rows.join(", ")));
}

#[test]
fn a_document_is_printed_as_the_server_prints_it() {
    let (mut trial, mut rng) = start();
    trial.sql("CREATE TABLE t (id INT PRIMARY KEY, j JSON, never JSON NOT NULL)");
    let all = SCALARS.join(", ");
    let mut documents = vec![
        format!("JSON_ARRAY({all})"),
        format!(
            "JSON_ARRAY({all}, 70000, -70000, JSON_OBJECT('a', 70000, 'b', REPEAT('x', 70000)))"
        ),
        format!("'{}{}'", "[".repeat(100), "]".repeat(100)),
    ];
    documents.extend(SCALARS.map(|scalar| format!("JSON_EXTRACT(JSON_ARRAY({scalar}), '$[0]')")));
    documents.extend((0..100).map(|_| format!("JSON_ARRAY({})", value(&mut rng, 3))));

    let mut doubles: Vec<_> = (0..2047).map(|exponent| f64::from_bits(exponent << 52)).collect();
    doubles.extend((0..3000).map(|_| f64::from_bits(rng.u64(..))));
    doubles.extend([5e-324, 1e23, f64::MAX]);
    for exponent in -40..40 {
        for digits in 1..=17 {
            let number: String = (0..digits).map(|_| rng.digit(10)).collect();
            doubles.push(format!("-0.{number}e{exponent}").parse().unwrap());
        }
    }
    let doubles: Vec<_> =
        doubles.iter().filter(|n| n.is_finite()).map(|n| format!("{n:e}")).collect();
    documents.extend(doubles.chunks(20).map(|some| format!("JSON_ARRAY({})", some.join(", "))));
    insert(&mut trial, &documents);
    trial.sql("CREATE TABLE s (at TIMESTAMP(2), y YEAR); INSERT INTO s VALUES ('2026-01-31', 2026), (0, 0);
        INSERT INTO t (id, j) SELECT 10000 + y, JSON_ARRAY(at, y) FROM s");
    assert_eq!(trial.compare("t").len(), documents.len() + 2);
}

/// Makes random changes to the documents of the table `t`.
pub(crate) fn change_in_part(trial: &mut Trial, rng: &mut Rng, rows: usize, changes: usize) {
    trial.sql("CREATE TABLE t (id INT PRIMARY KEY, other JSON, j JSON, n INT DEFAULT 1)");
    // The server logs differences only where they are shorter than the document.
    let padding = "REPEAT('x', 900)";
    let document = |id| {
        let [a, b] = [(); 2].map(|()| value(rng, 2));
        match id % 2 {
            0 => format!("JSON_OBJECT('a', {a}, 'a b', {b}, 'padding', {padding})"),
            _ => format!("JSON_ARRAY({a}, {b}, JSON_OBJECT('padding', {padding}))"),
        }
    };
    insert(trial, &(0..rows).map(document).collect::<Vec<_>>());
    trial.sql("SET binlog_row_value_options = PARTIAL_JSON; BEGIN");
    for turn in 0..changes {
        let changed = (0..rng.u8(1..=3)).fold("j".to_owned(), |inner, _| match rng.u8(..5) {
            0 => format!("JSON_REMOVE({inner}, {})", path(rng)),
            1 => format!("JSON_REPLACE({inner}, {}, {})", path(rng), value(rng, 1)),
            _ => format!("JSON_SET({inner}, {}, {})", path(rng), value(rng, 1)),
        });
        let other = ["", ", other = JSON_ARRAY(n)", ", n = n + 1"][turn % 3];
        trial.sql(&format!("UPDATE t SET j = {changed}{other} WHERE id % 5 = {}", rng.u8(..5)));
    }
    trial.sql("COMMIT");
}

#[test]
fn differences_are_applied_to_the_document_before() {
    let (mut trial, mut rng) = start();
    change_in_part(&mut trial, &mut rng, 30, 200);
    trial.compare("t");
    let partial =
        trial.logged("t").into_iter().filter(|event| event.kind == RowsKind::PartialUpdate);
    assert!(partial.count() > 50);
}

#[test]
fn differences_with_no_document_before_are_not_supplied() {
    let (mut trial, _) = start();
    trial.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, absent JSON, j JSON, whole JSON);
         INSERT INTO t VALUES (1, '1', JSON_ARRAY(1, REPEAT('x', 99)), '2');
         SET binlog_row_value_options = PARTIAL_JSON, binlog_row_image = MINIMAL;
         UPDATE t SET j = JSON_SET(j, '$[0]', 2), whole = '3'",
    );
    let event = trial.logged("t").pop().unwrap();
    let shape = Shape::from_table_map(trial.dialect, &event.map).unwrap();
    let [_, after] = event.read(&shape, &[false, true, true, true]).unwrap().remove(0);
    assert_eq!(
        after.unwrap(),
        [Value::NotSupplied, Value::NotSupplied, Value::Text("3")].map(show)
    );
}
