//! The grammar of lines, and tables.

use tjnl_model::source::Change;
use tjnl_model::{ColumnType, Value};

use crate::{Journal, assert_refused, script, warnings};

const KEYED: &str = r#"{"op":"table","table":"k","columns":[{"name":"id","type":"bigint","key":true},{"name":"v"}]}"#;

#[test]
fn files_work_as_people_save_them() {
    let text = "\u{feff}\r\n { \"OP\" : \"Insert\", \"tx\":7, \"table\":\"t\",\"old\":null, \
                \"row\":{\"\\u0069d\":1} }\t\r\n\n\u{feff}{\"tx\":\"7\",\"op\":\"COMMIT\"}\n\
                {\"op\":\"commit\",\"tx\":\"empty\"}\n{\"op\":\"checkpoint\",\"name\":\"D\",\"id\":20260131}";
    assert_eq!(Journal::default().stream(text).unwrap(), "1 D (20260131)");
}

#[test]
fn a_bad_line_names_its_number_and_cause_and_keeps_what_committed() {
    let cases = r#"
        id,total => is not a JSON object
        [{"op":"commit"}] => JSON array
        { => ends inside its JSON object
        {"op":'commit'} => expected a value at `'commit'}`
        {"op":"commit","tx":1,} => expected a name in double quotes
        {"op":"commit","tx":01} => expected ',' or '}'
        {"op":"commit","tx":"\ud800"} => surrogates in pairs
        {"op":"commit","tx":1}, => `,` follows the object
        {"op":"insert","table":"t","row":{"n":NaN}} => NaN and Infinity go in quotes
        {"op":"insert","table":"t","row":{"n":-Infinity}} => NaN and Infinity go in quotes
        {"tx":1} => has no "op"
        {"id":1,"name":2,"total":3} => wrap a bare row
        {"op":"upsert\u001b"} => "upsert\u{1b}" is unknown
        {"txn":1,"op":"commit"} => the key "txn" is unknown
        {"op":"commit","tx":1,"tx":2} => "tx" comes twice
        {"op":"commit"} => commit needs "tx"
        {"op":"commit","tx":[]} => make it a string or a number
        {"op":"begin","tx":"A"} => open since line 4
        {"op":"checkpoint","name":"D","tx":1} => checkpoint takes no "tx"
        {"op":"checkpoint","name":"day end"} => not a checkpoint name
        {"op":"delete","table":"k","row":{"id":1}} => delete needs "old"
        {"op":"delete","table":"t","old":{}} => "old" is empty
        {"op":"delete","table":"k","old":{"v":1}} => key column "id" of k is missing
        {"op":"insert","table":"k","row":{"id":null}} => missing or null
        {"op":"insert","table":"k","row":{"ID":1}} => spell it "id"
        {"op":"insert","table":"k","row":{"id":1,"w":1}} => k has no column "w"
        {"op":"insert","table":"t","row":{"n":1,"n":1}} => column "n" twice
        {"op":"insert","table":"t","row":[1]} => make it an object
        {"op":"insert","table":"","row":{"id":1}} => "table" is empty
        {"op":"update","table":"t","row":{"id":1}} => t has no key
        {"op":"table","table":"t","columns":[]} => "columns" is empty
        {"op":"table","table":"t","columns":["id"]} => column 1: it is not an object
        {"op":"table","table":"t","columns":[{"name":"a","pk":true}]} => "pk":true is wrong
        {"op":"table","table":"t","columns":[{"name":"a","type":"money"}]} => not a column type
        {"op":"table","table":"t","columns":[{"name":"a"},{"name":"a"}]} => two columns named"#;
    for (line, cause) in cases.lines().filter_map(|case| case.split_once(" => ")) {
        let mut journal = Journal::default();
        let outcome =
            journal.stream(format!("{KEYED}\n\n{}{line}\n{}", script("1 A2"), script("A+")));
        assert_refused(outcome.clone(), "input, line 5: ");
        assert_refused(outcome, cause);
        assert_eq!(journal.summary(), "1", "{line}");
    }
}

#[test]
fn other_encodings_are_refused() {
    let text = format!("\u{feff}{}", script("1"));
    for encode in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<u8> = text.encode_utf16().flat_map(encode).collect();
        assert_refused(Journal::default().named("a", &bytes), "save the file as UTF-8");
        assert_refused(Journal::default().named("a", &bytes[2..]), "save the file as UTF-8");
    }
    assert_refused(Journal::default().stream(b"{\"op\":\"caf\xe9\"}"), "byte 11 is not UTF-8");
}

#[test]
fn nesting_and_learnt_columns_are_limited() {
    let insert = |members: String| {
        Journal::default()
            .stream(format!(r#"{{"op":"insert","table":"t","row":{{"id":1{members}}}}}"#))
    };
    let nested = |depth| format!(r#","v":{}{}"#, "[".repeat(depth), "]".repeat(depth));
    assert_eq!(insert(nested(256)).unwrap(), "1");
    assert_refused(insert(nested(257)), "nests over 256 levels");
    let wide = |columns| (1..columns).map(|n| format!(r#","c{n}":0"#)).collect();
    assert_eq!(insert(wide(2000)).unwrap(), "1");
    assert_refused(insert(wide(2001)), "past 2000 columns");
    assert_refused(insert(wide(40_000)), "over 32767 columns");
}

#[test]
fn an_undeclared_table_grows_and_missing_columns_are_not_supplied() {
    let mut journal = Journal::default();
    let text = r#"{"op":"insert","table":"t","row":{"a":1}}
                  {"op":"update","table":"t","old":{"a":1},"row":{"b":null}}
                  {"op":"truncate","table":"t","schema":"s"}"#;
    journal.stream(text).unwrap();
    let changes: Vec<_> = journal.0.changes().collect();
    assert_eq!(changes[0].1, Change::Insert { new: &[Value::Int(1)] });
    let (old, new) = ([Value::Int(1), Value::NotSupplied], [Value::NotSupplied, Value::Null]);
    assert_eq!(changes[1].1, Change::Update { old: Some(&old), new: &new });
    assert_eq!(changes[1].0.columns()[1].column_type, ColumnType::Any);
    assert_eq!((changes[2].0.schema(), changes[2].0.columns().len()), (Some("s"), 0));
    assert_eq!(journal.0.tables.len(), 3);
}

#[test]
fn a_slip_in_the_name_of_a_declared_table_gets_a_warning() {
    let log = |table: &str| {
        let line = format!(r#"{{"op":"insert","table":"{table}","row":{{"id":1}}}}"#);
        warnings(|| assert_eq!(Journal::default().stream(format!("{KEYED}\n{line}")).unwrap(), "1"))
    };
    assert!(log("K ").contains(r#""K " is not the declared "k""#));
    assert_eq!(log("k") + &log("other"), "");
}

#[test]
fn an_update_needs_its_key_in_one_row_only() {
    let mut journal = Journal::default();
    let text = r#"{"op":"update","table":"k","old":{"id":7},"row":{"v":2}}
                  {"op":"update","table":"k","old":{"v":2},"row":{"id":7}}"#;
    journal.stream(format!("{KEYED}\n{text}")).unwrap();
    let changes: Vec<_> = journal.0.changes().map(|(_, change)| change).collect();
    let (key, all) = ([Value::Int(7), Value::NotSupplied], [Value::Int(7), Value::Int(2)]);
    assert_eq!(*changes[0], Change::Update { old: Some(&key), new: &all });
    assert_eq!(*changes[1], Change::Update { old: Some(&all), new: &key });
}

#[test]
fn a_declaration_holds_for_later_inputs_until_the_next() {
    let declare = |kind| {
        format!(r#"{{"op":"table","table":"t","columns":[{{"name":"id","type":"{kind}"}}]}}"#)
            + "\n"
    };
    let mut journal = Journal::default();
    let first = declare("numeric") + &script("1");
    journal.named("first", &first).unwrap();
    let altered = journal.stream(script("A2") + &declare("double") + &script("A3 A+"));
    assert_eq!(altered.unwrap(), r#"Decimal("2"),Double(3.0)"#);
    journal.named("schema", declare("real")).unwrap();
    journal.named("first", &first).unwrap();
    assert_eq!(journal.stream(script("4")).unwrap(), "Real(4.0)");
}
