//! Each type's edges, and random values of it.

use fastrand::Rng;
use tjnl_model::Value::{self, Binary, Bool, Decimal, Double, Int, InvalidText, Real, Text};
use tjnl_model::time::Timestamp;
use tjnl_mysql_rows::Dialect;

use crate::cases::{Case, check};
use crate::texts::{labels, strings};
use crate::trial::{Trial, on_both, show};

const RANDOM_VALUES: usize = 24;

#[test]
fn the_log_and_a_query_give_what_was_written() {
    on_both(|trial, rng| {
        let cases = all(trial, rng);
        check(trial, rng, cases);
    });
}

pub(crate) fn all(trial: &Trial, rng: &mut Rng) -> Vec<Case> {
    let numbers = [integers(rng), decimals(rng), floats(rng)].concat();
    [numbers, times(rng), days(rng), strings(), labels(), special(trial)].concat()
}

fn integers(rng: &mut Rng) -> Vec<Case> {
    let mut between = |case: Case, low: i128, high: i128| {
        let random = (0..RANDOM_VALUES).map(|_| rng.i128(low..=high));
        [low, high, 0, 1].into_iter().chain(random).fold(case, |case, number| {
            let text = number.to_string();
            case.gives(
                &text,
                if high > i64::MAX.into() { Decimal(&text) } else { Int(number as i64) },
            )
        })
    };
    let mut cases = Vec::new();
    for (name, bits, signed, unsigned) in [
        ("tinyint", 8, "smallint", "smallint"),
        ("smallint", 16, "smallint", "integer"),
        ("mediumint", 24, "integer", "integer"),
        ("int", 32, "integer", "bigint"),
        ("bigint", 64, "bigint", "decimal(20,0)"),
    ] {
        let half = 1 << (bits - 1);
        cases.push(between(Case::new(name).is(signed, name), -half, half - 1));
        for suffix in [" unsigned", "(22) zerofill"] {
            let case =
                Case::new(format!("{name}{suffix}")).is(unsigned, &format!("{name} unsigned"));
            cases.push(between(case, 0, 2 * half - 1));
        }
    }
    for (bits, holder) in [
        (2, "smallint"),
        (8, "smallint"),
        (15, "smallint"),
        (16, "integer"),
        (33, "bigint"),
        (63, "bigint"),
        (64, "decimal(20,0)"),
    ] {
        let name = format!("bit({bits})");
        cases.push(between(Case::new(&name).is(holder, &name), 0, (1 << bits) - 1));
    }
    cases.push(
        Case::new("bit").is("boolean", "bit(1)").gives("1", Bool(true)).gives("0", Bool(false)),
    );
    cases.push(Case::new("bool").is("smallint", "tinyint").gives("7", Int(7)));
    // There are several, so that some come before unsigned columns.
    let year = Case::new("year").is("smallint", "year").gives("0", Int(0)).gives("'0'", Int(2000));
    cases.extend(vec![year.gives("1901", Int(1901)).gives("2155", Int(2155)); 8]);
    cases
}

fn decimals(rng: &mut Rng) -> Vec<Case> {
    let mut sizes = vec![(1, 0), (1, 1), (9, 9), (18, 9), (65, 0), (65, 30), (30, 30)];
    sizes
        .extend((1..=65).step_by(2).map(|precision| (precision, rng.usize(0..=precision.min(30)))));
    let case = |(precision, scale): (usize, usize)| {
        let name = format!("decimal({precision},{scale})");
        (0..RANDOM_VALUES).fold(Case::new(&name).is(&name, &name), |case, turn| {
            let zeros = if turn == 0 { precision } else { rng.usize(0..precision) };
            let digit = |at| match turn {
                1 | 2 => '9',
                _ if at < zeros => '0',
                _ => rng.digit(10),
            };
            let digits: String = (0..precision).map(digit).collect();
            let (whole, fraction) = digits.split_at(precision - scale);
            let sign = if turn % 2 == 1 && digits.contains(|c| c != '0') { "-" } else { "" };
            let point = if scale == 0 { "" } else { "." };
            let text = format!("{sign}{:0>1}{point}{fraction}", whole.trim_start_matches('0'));
            case.gives(&format!("'{text}'"), Decimal(&text))
        })
    };
    let mut cases: Vec<_> = sizes.into_iter().map(case).collect();
    cases.push(
        Case::new("decimal(8,2) zerofill")
            .gives("1.5", Decimal("1.50"))
            .gives("0", Decimal("0.00")),
    );
    cases.push(
        Case::new("decimal(4,1)").gives("-0.01", Decimal("0.0")).gives("'-0.0'", Decimal("0.0")),
    );
    cases
}

fn floats(rng: &mut Rng) -> Vec<Case> {
    let reals = (0..200).map(|_| f32::from_bits(rng.u32(..))).filter(|number| number.is_finite());
    let real = [f32::MAX, f32::MIN, 1e-45, 16_777_215.0, 0.1, 0.0].into_iter().chain(reals).fold(
        Case::new("float").is("real", "float").gives("-1e-60", Real(-0.0)),
        |case, number| case.gives(&format!("{:e}", f64::from(number)), Real(number)),
    );
    let doubles = (0..200).map(|_| f64::from_bits(rng.u64(..))).filter(|number| number.is_finite());
    let edges = [f64::MAX, f64::MIN, 5e-324, 0.1 + 0.2, -1.234_567_890_123_456_7e-15, 0.0];
    let double = edges
        .into_iter()
        .chain(doubles)
        .fold(Case::new("double").is("double", "double"), |case, number| {
            case.gives(&format!("{number:e}"), Double(number))
        });
    vec![
        real,
        double,
        Case::new("float(12,2)")
            .is("real", "float")
            .gives("1234567.1", Real(1_234_567.1))
            .gives("0.1", Real(0.1))
            .gives("-0.01", Real(-0.01)),
        Case::new("float(7,2) zerofill").gives("1.1", Real(1.1)),
        Case::new("double(30,3) zerofill").is("double", "double").gives("0.125", Double(0.125)),
        Case::new("float(40)").is("double", "double").gives("0.1", Double(0.1)),
    ]
}

/// A point and this many digits, or nothing.
fn fraction(digits: usize, digit: impl FnMut() -> char) -> String {
    ".".chars().take(digits).chain(std::iter::repeat_with(digit).take(digits)).collect()
}

fn with_digits(name: &str, digits: usize) -> String {
    if digits == 0 { name.to_owned() } else { format!("{name}({digits})") }
}

fn times(rng: &mut Rng) -> Vec<Case> {
    let case = |digits: usize| {
        let [zeros, nines] = ['0', '9'].map(|digit| fraction(digits, || digit));
        let name = with_digits("time", digits);
        let mut case = Case::new(&name).is(&format!("varchar({})", 10 + zeros.len()), &name);
        for whole in ["838:59:59", "-838:59:59", "00:00:00", "24:00:00", "-00:00:01"] {
            case = case.keeps(&format!("{whole}{zeros}"));
        }
        case = case.keeps(&format!("-838:59:58{nines}"));
        if digits > 0 {
            case = case
                .keeps(&format!("-00:00:00{}1", &zeros[..digits]))
                .keeps(&format!("-00:00:00{nines}"));
        }
        (0..RANDOM_VALUES).fold(case, |case, turn| {
            let whole = format!("{:02}:{:02}:{:02}", rng.u16(..838), rng.u8(1..60), rng.u8(..60));
            case.keeps(&format!(
                "{}{whole}{}",
                ["", "-"][turn % 2],
                fraction(digits, || rng.digit(10))
            ))
        })
    };
    (0..=6).map(case).collect()
}

fn days(rng: &mut Rng) -> Vec<Case> {
    const NO_DAYS: [&str; 5] =
        ["0000-00-00", "2020-00-00", "2020-03-00", "2020-00-31", "2021-02-31"];
    const DAYS: [&str; 5] = ["0000-01-01", "0001-01-01", "1582-10-10", "2024-02-29", "9999-12-31"];
    let date = NO_DAYS.into_iter().fold(Case::new("date").is("date", "date"), Case::keeps);
    let gives_date =
        |case: Case, day: &str| case.gives(&format!("'{day}'"), Value::Date(day.parse().unwrap()));
    let mut cases = vec![DAYS.into_iter().fold(date, gives_date)];
    for digits in 0..=6 {
        let [zeros, nines] = ['0', '9'].map(|digit| fraction(digits, || digit));
        let [name, zoned] = ["datetime", "timestamp"].map(|name| with_digits(name, digits));
        let mut random = |low: i64, high: i64| {
            let whole = Timestamp::new(rng.i64(low..=high), 0).unwrap().to_string();
            whole.replace('T', " ") + &fraction(digits, || rng.digit(10))
        };

        let zero = format!("0000-00-00 00:00:00{zeros}");
        let mut case = Case::new(&name).is("timestamp", &name).keeps(&zero);
        case = NO_DAYS[1..]
            .iter()
            .fold(case, |case, day| case.keeps(&format!("{day} 23:59:59{nines}")));
        let edges = DAYS.iter().map(|day| format!("{day} 23:59:59{nines}"));
        let others = (0..RANDOM_VALUES).map(|_| random(-62_000_000_000, 253_000_000_000));
        cases.push(edges.chain(others).fold(case, |case, text| {
            case.gives(&format!("'{text}'"), Value::Timestamp(text.parse().unwrap()))
        }));

        let case = Case::new(&zoned).is("timestamptz", &zoned).gives("0", Text(&zero));
        let edges = ["1970-01-01 00:00:01".to_owned(), format!("2038-01-19 03:14:07{nines}")];
        let others = (0..RANDOM_VALUES).map(|_| random(1, i32::MAX.into()));
        cases.push(edges.into_iter().chain(others).fold(case, |case, text| {
            case.gives(&format!("'{text}'"), Value::TimestampTz(text.parse().unwrap(), 0))
        }));
    }
    cases
}

/// The types that differ between the servers.
fn special(trial: &Trial) -> Vec<Case> {
    let point = |srid: u32, x: f64, y: f64| {
        [&srid.to_le_bytes()[..], &[1, 1, 0, 0, 0], &x.to_le_bytes(), &y.to_le_bytes()].concat()
    };
    let shapes = "linestring polygon multipoint multilinestring multipolygon geometrycollection";
    let mut cases: Vec<_> =
        shapes.split(' ').map(|name| Case::new(name).is("blob", name)).collect();
    // In this system MySQL reads text as latitude and longitude, and stores the longitude first.
    let earth =
        if trial.dialect == Dialect::MySql { point(4326, 2.0, 1.0) } else { point(4326, 1.0, 2.0) };
    cases.extend([
        Case::new("point").is("blob", "point").gives("POINT(1, 2)", Binary(&point(0, 1.0, 2.0))),
        Case::new("geometry")
            .is("blob", "geometry")
            .gives("ST_GeomFromText('POINT(1 2)', 4326)", Binary(&earth)),
        Case::new("json").is("json", "json").keeps(r#"{"a": [1, null]}"#).keeps("null"),
    ]);
    if trial.dialect == Dialect::MySql {
        cases.push(Case::new("double").gives("-0e0", Double(-0.0)));
    }
    if trial.is_mysql_from((9, 0, 0)) {
        let floats = [1.5f32, -2.0].map(f32::to_le_bytes).concat();
        cases.push(
            Case::new("vector(3)")
                .is("binary(12)", "vector(3)")
                .gives("TO_VECTOR('[1.5,-2]')", Binary(&floats)),
        );
    }
    if trial.dialect == Dialect::MariaDb {
        let uuid = |case: Case, number: u128| {
            case.gives(&format!("'{number:032x}'"), Value::Uuid(number.to_be_bytes()))
        };
        let uuids = [
            0,
            0x1122_3344_5566_1788_99aa_bbcc_ddee_ff00,
            0x1122_3344_5566_7788_99aa_bbcc_ddee_ff01,
        ];
        cases.extend([
            Case::new("varchar(9) charset utf8mb3")
                .gives("x'eda080'", InvalidText(b"\xed\xa0\x80")),
            uuids.into_iter().fold(Case::new("uuid").is("uuid", "uuid"), uuid),
            Case::new("inet4").is("varchar(15)", "inet4").keeps("10.200.0.0").keeps("0.0.0.0"),
            Case::new("inet6").is("varchar(45)", "inet6").keeps("::1").keeps("::ffff:1.2.3.4"),
            Case::new("year(2)")
                .is("smallint", "year")
                .gives("1999", Int(1999))
                .gives("2000", Int(2000))
                .gives("2069", Int(2069)),
            Case::new("timestamp(1)").gives(
                "FROM_UNIXTIME(0.5)",
                Value::TimestampTz(Timestamp::from_micros(500_000), 0),
            ),
            Case::new("varchar(255) compressed charset latin1")
                .is("varchar(255)", "varchar(255) character set latin1")
                .keeps(&"é".repeat(255))
                .keeps("é")
                .keeps(""),
            Case::new("varbinary(254) compressed").gives("REPEAT('a', 254)", Binary(&[b'a'; 254])),
            Case::new("mediumtext compressed").keeps(&"ab😀".repeat(20_000)),
        ]);
    }
    cases
}

#[test]
fn a_session_does_not_change_what_the_log_means() {
    on_both(|trial, rng| {
        trial.sql("SET sql_mode = 'PAD_CHAR_TO_FULL_LENGTH', time_zone = '+09:00' /*M! , column_compression_zlib_wrap = ON */");
        let noon = Value::TimestampTz("2026-01-31T03:00:00".parse().unwrap(), 0);
        let cases = vec![
            Case::new("char(5)").keeps("a"),
            Case::new("char(5) charset utf16").keeps("a"),
            Case::new("binary(2)").gives("'a'", Binary(b"a\0")),
            Case::new("timestamp").gives("'2026-01-31 12:00:00'", noon),
            Case::new("text /*M! compressed */").keeps(&"a".repeat(300)),
        ];
        check(trial, rng, cases);
    });
}

#[test]
fn an_address_is_printed_as_mariadb_prints_it() {
    let mut trial =
        Trial::on(tjnl_testkit::mysql::Server::shared(tjnl_testkit::mysql::Kind::MariaDb));
    let address = |zeros: usize| {
        let group = |at: usize| if zeros >> at & 1 == 1 { "0" } else { ["ffff", "a0"][zeros >> 8] };
        format!("({zeros}, '{}')", (0..8).map(group).collect::<Vec<_>>().join(":"))
    };
    let rows = (0..512).map(address).collect::<Vec<_>>().join(", ");
    trial
        .sql(&format!("CREATE TABLE t (id INT PRIMARY KEY, a INET6); INSERT INTO t VALUES {rows}"));
    let printed = trial.texts("SELECT a FROM t ORDER BY id");
    assert_eq!(printed.len(), 512);
    for (row, printed) in trial.compare("t").iter().zip(printed) {
        assert_eq!(row[1], show(Text(&printed)));
    }
}
