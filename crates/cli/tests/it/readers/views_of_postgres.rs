//! DuckDB's views of present rows equal the tables of PostgreSQL, whatever happens to those.

use serde_json::{Value, json};
use tjnl_testkit::postgres::Client;

use super::{database, duckdb, run_first_block};
use crate::harness::{Site, json_lines};

const QUEUES: [(&str, &str); 2] = [("P", "parquet"), ("C", "csv.gz")];
const TABLES: [&str; 4] = ["orders", "notes", "visits", "\"Odd \"\"one\"\"\""];

/// A long note is stored out of line, and an update that leaves it alone does not repeat it.
const SCHEMA: &str = r#"
    CREATE TABLE orders (id int PRIMARY KEY, total numeric(8,2), state text);
    CREATE TABLE notes (id int PRIMARY KEY, n int, body text);
    ALTER TABLE notes ALTER body SET STORAGE EXTERNAL;
    CREATE TABLE visits (page int, day date);
    ALTER TABLE visits REPLICA IDENTITY FULL;
    CREATE TABLE "Odd ""one""" ("a b" int, "select" text, PRIMARY KEY ("a b", "select"));
    INSERT INTO orders SELECT i, i * 1.01, 'new' FROM generate_series(1, 40) i;
    INSERT INTO notes VALUES (1, 1, repeat('a', 9000)), (2, 2, ''), (3, 3, NULL);
    INSERT INTO visits SELECT i % 4, NULL FROM generate_series(1, 12) i;
    INSERT INTO "Odd ""one""" VALUES (1, ''), (1, 'x')"#;

const STEPS: [&str; 4] = [
    r#"UPDATE notes SET n = n + 1; UPDATE notes SET id = 4 WHERE id = 1; UPDATE notes SET n = 0;
       UPDATE orders SET state = NULL WHERE id % 3 = 0; DELETE FROM orders WHERE id % 5 = 0;
       INSERT INTO orders VALUES (5, 5, 'again'); UPDATE orders SET id = id + 100 WHERE id % 7 = 0;
       DELETE FROM visits WHERE ctid IN (SELECT min(ctid) FROM visits GROUP BY page);
       UPDATE visits SET day = '2026-01-31' WHERE page = 1;
       UPDATE "Odd ""one""" SET "select" = 'y' WHERE "select" = 'x'"#,
    // None of these sends a table anew, so rows of several layouts and keys make up each.
    "ALTER TABLE orders ADD paid date; ALTER TABLE orders ALTER total TYPE numeric(20,2);
     UPDATE orders SET paid = '2026-02-01', total = total * 1e12 WHERE id < 9;
     ALTER TABLE visits ADD who text; DELETE FROM visits WHERE page = 2;
     INSERT INTO visits VALUES (0, NULL, NULL), (0, NULL, 'me');
     ALTER TABLE notes DROP CONSTRAINT notes_pkey; ALTER TABLE notes REPLICA IDENTITY FULL;
     INSERT INTO notes VALUES (2, 0, ''), (2, 0, ''); DELETE FROM notes WHERE id = 3",
    r#"ALTER TABLE orders ALTER total TYPE numeric(24,4); UPDATE orders SET total = 1.2345 WHERE id = 1;
       ALTER TABLE orders RENAME state TO status; ALTER TABLE notes DROP n;
       DELETE FROM visits WHERE ctid NOT IN (SELECT min(ctid) FROM visits GROUP BY page);
       ALTER TABLE visits ADD PRIMARY KEY (page); ALTER TABLE visits REPLICA IDENTITY DEFAULT;
       UPDATE visits SET who = 'you' WHERE page = 1; DELETE FROM visits WHERE page = 3;
       TRUNCATE "Odd ""one""""#,
    "ALTER TABLE orders ALTER total TYPE text; UPDATE orders SET total = 'free' WHERE id = 2;
     ALTER TABLE orders ALTER id TYPE smallint; ALTER TABLE notes ADD n date",
];

/// The names of a table's columns and its sorted rows, with what a view adds to them.
fn table_in_source(client: &mut Client, table: &str) -> (Value, Vec<String>) {
    let statement = client.prepare(&format!("TABLE {table}")).unwrap();
    let names = statement.columns().iter().map(|column| column.name());
    let names: Vec<_> = names.chain(["_tjnl_exact"]).collect();
    let query =
        format!("SELECT ARRAY(SELECT value FROM json_each_text(to_json(t))) FROM {table} t");
    let text = |values: Vec<Option<String>>| json!([values, vec![None]].concat()).to_string();
    let rows = client.query(&query, &[]).unwrap();
    let mut rows: Vec<_> = rows.iter().map(|row| text(row.get(0))).collect();
    rows.sort();
    (json!(names), rows)
}

fn assert_views_equal_source(site: &Site, client: &mut Client) {
    site.ok("tjnl run --once");
    let mut arguments = Vec::new();
    for (queue, _) in QUEUES {
        site.write(queue, site.ok(&format!("tjnl layout {queue} --as duckdb")).stdout);
        arguments.extend(["-init".to_owned(), queue.to_owned()]);
        arguments
            .extend(TABLES.iter().flat_map(|table| ["-c".to_owned(), format!("FROM {table}")]));
    }
    let answers = duckdb::run(site, &arguments.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(answers.len(), QUEUES.len() * TABLES.len());
    for (answer, table) in answers.iter().zip(TABLES.iter().cycle()) {
        let rows = answer["rows"].as_array().unwrap_or_else(|| panic!("{table}: {answer}"));
        let mut rows: Vec<_> = rows.iter().map(Value::to_string).collect();
        rows.sort();
        assert_eq!((answer["names"].clone(), rows), table_in_source(client, table), "{table}");
    }
}

#[test]
fn the_views_equal_the_source_through_every_kind_of_change() {
    let (mut client, url) = database(SCHEMA);
    let queues = QUEUES.map(|(queue, format)| {
        format!(
            "[[distribute]]\nqueue = \"{queue}\"\n\
             [[extract]]\nqueue = \"{queue}\"\ndir = \"out\"\nformat = \"{format}\"\n"
        )
    });
    let site = Site::with_config(&format!("source = \"{url}\"\n{}", queues.concat()));
    site.ok("tjnl init --snapshot");
    site.ok("tjnl run --once");
    for step in STEPS {
        step.split(';').for_each(|statement| client.batch_execute(statement).unwrap());
        // The files learn of a column that is added without a default from the next row.
        client.batch_execute("UPDATE notes SET id = id WHERE id = 4").unwrap();
        assert_views_equal_source(&site, &mut client);
    }
}

#[test]
fn the_commands_that_open_the_page_give_an_altered_table_unrounded() {
    let (mut client, url) = database(
        "CREATE TABLE orders (id int PRIMARY KEY, total numeric(8,2)); INSERT INTO orders VALUES (1, 1.23)",
    );
    let site = Site::new();
    site.ok(&format!("tjnl init {url} --snapshot"));
    site.ok("tjnl run --once");
    let altered =
        "ALTER TABLE orders ALTER total TYPE numeric(10,4); UPDATE orders SET total = 1.2345";
    client.batch_execute(altered).unwrap();
    site.ok("tjnl run --once");
    let page = include_str!("../../../../../docs/csv-and-parquet.md");
    let printed = run_first_block(&site, page, &url);
    let answers: Vec<_> = printed.lines().filter(|line| line.starts_with('{')).collect();
    assert_eq!(json_lines(&answers.concat())[0]["rows"], json!([["1", "1.2345", null]]));
}
