//! Reads a PostgreSQL copy of a SQLite database, as the manual says that it holds the values.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tjnl_testkit::postgres::Client;

use super::tables::{Cell, Row, Tables};

/// Every copied table, as of one moment.
pub(super) fn read_postgres(client: &mut Client) -> Tables {
    client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ").unwrap();
    let listed = "SELECT relname::text, array_agg(attname::text), array_agg(atttypid::regtype::text),
            format('SELECT ARRAY[%s] FROM %I', string_agg(format('%I::text', attname), ', '), relname)
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
        WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND relname !~ '^tjnl_'
        GROUP BY relname";
    let mut tables = Tables::new();
    for table in client.query(listed, &[]).unwrap() {
        let (names, types): (Vec<String>, Vec<String>) = (table.get(1), table.get(2));
        let mut rows = Vec::<Row>::new();
        for row in client.query(table.get::<_, &str>(3), &[]).unwrap() {
            let texts = row.get::<_, Vec<Option<&str>>>(0);
            let cells = types.iter().zip(texts).map(|(column_type, text)| cell(column_type, text));
            rows.push(names.iter().cloned().zip(cells).collect());
        }
        rows.sort();
        tables.insert(table.get(0), rows);
    }
    client.batch_execute("COMMIT").unwrap();
    tables
}

fn cell(column_type: &str, text: Option<&str>) -> Cell {
    let Some(text) = text else { return ("null".to_owned(), String::new()) };
    let float = |text: &str| ("double", text.parse::<f64>().unwrap().to_string());
    let bytes = |digits: &str| {
        let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
        (0..digits.len()).step_by(2).map(byte).collect::<Vec<_>>()
    };
    let (class, text) = match column_type {
        "text" => ("text", text.to_owned()),
        "bytea" => ("binary", BASE64_STANDARD.encode(bytes(&text[2..]))),
        "double precision" => float(text),
        "jsonb" if text.starts_with('"') => ("text", serde_json::from_str(text).unwrap()),
        "jsonb" if text.starts_with('{') => {
            let object: serde_json::Map<String, Value> = serde_json::from_str(text).unwrap();
            let (tag, text) = object.iter().next().unwrap();
            match (tag.as_str(), text.as_str().unwrap()) {
                ("$float", text) => float(text),
                ("$bytes", digits) => ("binary", BASE64_STANDARD.encode(bytes(digits))),
                ("$text", digits) => match String::from_utf8(bytes(digits)) {
                    Ok(text) => ("text", text),
                    Err(error) => ("invalid-text", BASE64_STANDARD.encode(error.as_bytes())),
                },
                _ => panic!("{object:?} is no SQLite value"),
            }
        }
        _ if text.contains('.') => float(text),
        _ => ("integer", text.to_owned()),
    };
    (class.to_owned(), text)
}
