//! The rules of the model: times, types, names and patterns.

mod scope;
mod time;

use tjnl_model::{Checkpoint, Column, ColumnType, Table, printable};

#[test]
fn column_types_parse_as_people_write_them_and_as_they_print() {
    use ColumnType::*;
    for (text, expected) in [
        ("NUMERIC( 12 , 2 )", Decimal(12, 2)),
        ("decimal(5)", Decimal(5, 0)),
        ("numeric", Numeric),
        ("Character Varying(40)", VarChar(40)),
        ("nvarchar(max)", Text),
        ("timestamp(3) with time zone", TimestampTz),
        ("double precision", Double),
        ("varbinary(16)", Binary(16)),
    ] {
        assert_eq!(text.parse(), Ok(expected));
        assert_eq!(expected.to_string().parse(), Ok(expected));
    }
    for bad in ["", "money", "char(0)", "decimal(1,2,3)", "varchar(", "int(x)"] {
        assert!(bad.parse::<ColumnType>().is_err(), "{bad}");
    }
}

#[test]
fn a_table_takes_just_the_types_whose_names_can_be_read_back() {
    use ColumnType::*;
    for size in [0, 1] {
        let sized = [Char, VarChar, NChar, NVarChar, Binary].map(|sized| sized(size.into()));
        for column_type in sized.into_iter().chain([Decimal(size, 0), Decimal(size, -2)]) {
            let table = Table::new(None, "t", vec![Column::new("c", column_type)]);
            assert_eq!(table.is_ok(), size > 0, "{column_type}");
            assert_eq!(table.is_ok(), column_type.to_string().parse() == Ok(column_type));
        }
    }
}

#[test]
fn a_table_is_known_by_its_content() {
    let table = |schema, key| {
        Table::new(schema, "t", vec![Column::new("id", ColumnType::BigInt).key(key)]).unwrap().id()
    };
    assert_eq!(table(None, true), table(None, true));
    assert_ne!(table(None, true), table(None, false));
    assert_ne!(table(None, true), table(Some(""), true));
    assert!(Table::new(None, "t", vec![Column::new("a", ColumnType::Any); 2]).is_err());
}

#[test]
fn checkpoint_names_and_ids_are_bounded() {
    assert!(Checkpoint::new("DAY_END@1", Some("2026-01-31 午後")).is_ok());
    for name in ["", "DAY END", "DAY*", "日", &"N".repeat(33)] {
        assert!(Checkpoint::new(name, None).is_err(), "{name}");
    }
    for id in ["", "a\nb", &"i".repeat(129)] {
        assert!(Checkpoint::new("N", Some(id)).is_err(), "{id}");
    }
}

#[test]
fn a_name_is_printed_as_it_is_spelt_but_cannot_drive_a_terminal() {
    for plain in ["o'brien \"x\" a\\b", "น้ำ", "か\u{3099}", "می\u{200c}خواهم"] {
        assert_eq!(printable(plain), plain);
        assert_eq!(Table::new(None, plain, vec![]).unwrap().to_string(), plain);
    }
    let table = Table::new(Some("a\r\n"), "\u{9b}2J\u{202e}b\u{2066}", vec![]).unwrap();
    assert_eq!(table.to_string(), r"a\r\n.\u{9b}2J\u{202e}b\u{2066}");
}
