//! Bytes that the servers of the tests do not write: those of other versions, and damaged ones.

use fastrand::Rng;
use tjnl_model::Value;
use tjnl_mysql_binlog::RowsKind;
use tjnl_mysql_rows::{Dialect, Error, RowReader, Shape};

use crate::trial::{Logged, on_both, show};
use crate::{cases, json, values};

/// Reads an insert into a table of one column, `c`.
fn read_one(dialect: Dialect, code: u8, detail: &[u8], stored: &[u8]) -> Result<String, String> {
    let map = [&[1, code, detail.len() as u8], detail, b"\x01\x04\x02\x01c"].concat();
    let shape = Shape::from_table_map(dialect, &map).map_err(|error| error.to_string())?;
    let images = [&[0], stored].concat();
    let event =
        Logged { map, kind: RowsKind::Insert, width: 1, present: [vec![], vec![1]], images };
    let [_, after] = event.read(&shape, &[true]).map_err(|fault| fault.to_string())?.remove(0);
    Ok(after.unwrap().remove(0))
}

#[test]
fn a_timestamp_goes_on_to_2106() {
    let last = Value::TimestampTz("2106-02-07T06:28:15".parse().unwrap(), 0);
    assert_eq!(read_one(Dialect::MariaDb, 17, &[0], &[0xff; 4]), Ok(show(last)));
}

#[test]
fn early_mysql_is_read_only_where_its_signs_are_certain() {
    // The table is `(y YEAR, a INT, b INT)`. The map of 8.0.19 has no bit for the year.
    let read = |signs: u8| {
        let map = [b"\x03\x0d\x03\x03\x00\x07\x01\x01", &[signs][..], b"\x04\x06\x01y\x01a\x01b"];
        let columns = Shape::from_table_map(Dialect::MySql, &map.concat())?.columns();
        Ok::<_, Error>([1, 2].map(|at| columns[at].source_type.ends_with("unsigned")))
    };
    assert_eq!(read(0b0100_0000), Ok([false, true]));
    assert_eq!(read(0b1010_0000), Ok([false, true]));
    assert!(read(0b1000_0000).unwrap_err().to_string().contains("before 8.0.23"));
}

#[test]
fn an_unknown_type_or_character_set_is_refused() {
    let refusal = read_one(Dialect::MySql, 20, &[], &[]).unwrap_err();
    assert_eq!(refusal, "its column \"c\" has the unknown type number 20");
    let own_collation = b"\x01\x0f\x02\x09\x00\x01\x03\x03\xfc\x08\x04\x04\x02\x01c";
    assert!(Shape::from_table_map(Dialect::MariaDb, own_collation).is_ok());
    let refusal = Shape::from_table_map(Dialect::MySql, own_collation).unwrap_err();
    assert!(refusal.to_string().contains("collation number 1032"));
    let row = ["t", "1", "c", "text", "text", "ebcdic", ""].map(|cell| Some(cell.to_owned()));
    let refusal = Shape::from_catalog(Dialect::MySql, &[row.to_vec()]).unwrap_err();
    assert_eq!(refusal.to_string(), "its column \"c\" has the unknown character set ebcdic");
}

#[test]
fn a_document_that_is_too_deep_or_shares_its_values_is_refused() {
    // Each array has `count` entries, which all lead to the next array.
    let nest = |depth: usize, count: u8| {
        let array = (0..depth).fold(vec![0, 0, 4, 0], |inner, _| {
            let start = 4 + 3 * count;
            let size = (usize::from(start) + inner.len()) as u16;
            [&[count, 0][..], &size.to_le_bytes(), &[2, start, 0].repeat(count.into()), &inner]
                .concat()
        });
        let stored = [&(array.len() as u32 + 1).to_le_bytes()[..], &[2], &array].concat();
        read_one(Dialect::MySql, 245, &[4], &stored)
    };
    assert_eq!(nest(2, 1), Ok(show(Value::Text("[[[]]]"))));
    for refusal in [nest(9000, 1), nest(90, 2)] {
        assert_eq!(refusal.unwrap_err(), "a value of the column \"c\" is malformed");
    }
}

#[test]
fn a_document_that_the_server_could_not_print_is_not_taken_for_empty_text() {
    let row = ["t", "1", "j", "json", "json", "", ""].map(|cell| Some(cell.to_owned()));
    let shape = Shape::from_catalog(Dialect::MySql, &[row.to_vec()]).unwrap();
    let read = RowReader::new(&shape, &[true]).selected([Some(&b""[..])].into_iter(), |_| Ok(()));
    assert!(read.unwrap_err().to_string().contains("max_allowed_packet"));
}

fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    for _ in 0..rng.u8(1..4) {
        let at = rng.usize(..bytes.len());
        bytes[at] = [0, 0xff, rng.u8(..), bytes[at] ^ 1 << rng.u8(..8)][rng.usize(..4)];
    }
    if rng.u8(..8) == 0 {
        bytes.truncate(rng.usize(..bytes.len()));
    }
}

#[test]
fn damage_is_an_error_or_another_value_and_never_a_panic() {
    on_both(|trial, rng| {
        let mut all = values::all(trial, rng);
        rng.shuffle(&mut all);
        let mut events = Vec::new();
        for (number, cases) in all.chunks(50).enumerate() {
            cases::fill(trial, &format!("t{number}"), cases);
            events.extend(trial.logged(&format!("t{number}")));
        }
        if trial.dialect == Dialect::MySql {
            json::change_in_part(trial, rng, 5, 30);
            events.extend(trial.logged("t"));
        }
        let mut refused = 0;
        for _ in 0..600 {
            let mut event = rng.choice(&events).unwrap().clone();
            event.images.truncate(3000);
            damage(if rng.bool() { &mut event.map } else { &mut event.images }, rng);
            let read = Shape::from_table_map(trial.dialect, &event.map)
                .map(|shape| event.read(&shape, &vec![true; shape.columns().len()]));
            refused += usize::from(!matches!(read, Ok(Ok(_))));
        }
        assert!((100..600).contains(&refused), "{refused}");
    });
}
