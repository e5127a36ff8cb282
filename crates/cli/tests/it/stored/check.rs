//! All that a set of fixtures holds, as literals.

use serde_json::{Value, json};

use crate::harness::{Site, json_lines};

/// `seq transaction.place table op row`.
const ROWS: [&str; 10] = [
    r#"1 1.1 shop.orders c {"id":1,"total":"9.50","note":"表"}"#,
    r#"2 1.2 shop.orders c {"id":2,"total":null}"#,
    r#"3 1.3 kinds c {"small":-2,"whole":70000,"near":1.5,"nearer":-0.125,"flag":true,"day":"2026-01-31","hour":"23:59:58","local":"2026-01-31T12:00:00","zoned":"2026-01-31T12:00:00+09:00","uuid":"00112233-4455-6677-8899-aabbccddeeff","raw":"AP8=","doc":{"a":1}}"#,
    r#"4 2.1 shop.orders u {"id":1,"total":"-0.01","note":""}"#,
    r#"5 3.1 shop.orders d {"id":2}"#,
    r#"6 4.1 shop.orders c {"id":3,"total":"3.00","note":"c"}"#,
    r#"7 4.2 shop.orders c {"id":4,"total":"4.00","note":"d"}"#,
    r#"8 4.3 shop.orders c {"id":5,"total":"5.00","note":"too long for FIX"}"#,
    r#"9 6.1 kinds t null"#,
    r#"10 5.1 shop.orders d {"id":3}"#,
];

fn rows(system: &str, text: &str) -> Vec<String> {
    let row = |line: &Value| {
        let (source, tx, op) =
            (&line["source"], &line["transaction"], line["op"].as_str().unwrap());
        assert_eq!(source["system"], system);
        assert!(
            (1_700_000_000_000..4_000_000_000_000).contains(&source["ts_ms"].as_u64().unwrap())
        );
        let table = [&source["schema"], &source["table"]].map(Value::as_str);
        let table = table.into_iter().flatten().collect::<Vec<_>>().join(".");
        let (id, row) = (tx["id"].as_str().unwrap(), if op == "d" { "before" } else { "after" });
        format!("{} {id}.{} {table} {op} {}", source["seq"], tx["total_order"], line[row])
    };
    json_lines(text).iter().map(row).collect()
}

/// Extracts all of a queue. Gives each batch's number and checkpoint, and the rows.
fn drain(site: &Site, system: &str, queue: &str) -> (Value, Vec<String>) {
    let ran = site.ok(&format!("tjnl extract {queue} --dir {queue} --format jsonl --json"));
    let batch = |it: &Value| json!([it["batch"], it["checkpoint"], it["checkpoint_id"]]);
    let text: String = site.files(queue, ".jsonl").iter().map(|file| site.read(file)).collect();
    (ran.json().iter().map(batch).collect(), rows(system, &text))
}

pub(super) fn directory(site: &Site) {
    let addresses = site.ok("tjnl address list --json").json().remove(0);
    assert_eq!(addresses["addresses"][0]["name"], "HOME");
    shop(site);
}

#[cfg(feature = "postgres")]
pub(super) fn postgres(site: &Site) {
    let url = load(site).0;
    site.ok("tjnl address list").stdout.find("postgres://localhost/shop").unwrap();
    site.ok(&format!("tjnl address add HOME {url} --remote-system SHOP --replace"));
    shop(site);
}

/// Puts a site's `queues.sql` into a new database, and gives that database's URL and name.
#[cfg(feature = "postgres")]
pub(super) fn load(site: &Site) -> (String, String) {
    let cluster = tjnl_testkit::postgres::Cluster::shared();
    let database = cluster.create_database();
    cluster.client(&database).batch_execute(&site.read("queues.sql")).unwrap();
    // The stored dump leaves out how far its sequence had counted.
    let count_on = "SELECT setval(pg_get_serial_sequence('tjnl_queue.shop_fifoinformation', 'fifo_id'), \
                    max(fifo_id)) FROM tjnl_queue.shop_fifoinformation";
    cluster.client(&database).batch_execute(count_on).unwrap();
    let url = cluster.url(&database);
    site.write("tjnl.toml", format!("queue_store = \"{url}\"\n{}", site.read("tjnl.toml")));
    (url, database)
}

fn shop(site: &Site) {
    journal_files(site);
    let report = site.ok("tjnl verify --json").json().remove(0);
    assert_eq!((&report["transactions"], &report["queues"]), (&json!(6), &json!(4)));
    let show = |queue| site.ok(&format!("tjnl queue show {queue} --json")).json().remove(0);
    assert_eq!(show("FIX")["senders"][0]["mid_unit"], true);
    assert_eq!(show("IN")["max_messages"], 99);
    assert_eq!(show("OUT")["transmit_paused"], true);

    // The feed's position knows the file, here as a copy, and the journal's catalog the checkpoint.
    site.run("tjnl feed changes.jsonl").exits(1).says("starts with the 15 lines that were fed");
    assert_eq!(site.ok("tjnl feed changes.jsonl --skip 15 --json").json()[0]["transactions"], 0);
    site.ok("tjnl checkpoint DAYEND --id 2026-01-31");
    site.write("tjnl.toml", site.read("tjnl.toml").replace("note = 8", "note = 20"));
    site.ok("tjnl queue resume OUT");
    site.ok("tjnl run --once");

    // The intent fixes batch 2 as it was cut, though more has arrived since.
    let (open, later) = (json!([[2, null, null], [3, null, null]]), json!([[2, null, null]]));
    assert_eq!(drain(site, "SHOP", "VAR"), (open, strings(&ROWS[4..])));
    assert_eq!(site.files("", "MQDMQD").len(), 0);
    assert_eq!(drain(site, "SHOP", "FIX"), (later, strings(&ROWS[4..])));
    let all = json!([[1, "DAYEND", "2026-01-31"], [2, null, null]]);
    assert_eq!(drain(site, "SHOP", "IN"), (all, strings(&ROWS)));
    let passed = site.ok("tjnl extract VAR --dir VAR --until DAYEND --id 2026-01-31 --json");
    assert_eq!(passed.json().iter().map(|it| &it["batch"]).collect::<Vec<_>>(), [1]);
}

/// Each is read by its manifest alone, away from the store.
fn journal_files(site: &Site) {
    let away = Site::new();
    for (file, queue) in [("variable.jnl", "VAR"), ("fixed.jnl", "FIX")] {
        let manifest = format!("{file}.manifest.json");
        for name in [file, &manifest] {
            std::fs::copy(site.path(name), away.path(name)).unwrap();
        }
        let mut expected = strings(&ROWS[..4]);
        if queue == "FIX" {
            // A fixed item holds JSON as text.
            expected[2] = expected[2].replace(r#"{"a":1}"#, r#""{\"a\":1}""#);
        }
        assert_eq!(rows("SHOP", &away.ok(&format!("tjnl cat {file}")).stdout), expected);
        let found = away.ok(&format!("tjnl verify {file} --json")).json().remove(0);
        assert_eq!(found["records"], 4);
        assert_eq!(found["sequences"], json!([{"queue": queue, "first": 1, "last": 1}]));
    }
    // With no manifest, the queue's attachments serve.
    std::fs::remove_file(site.path("variable.jnl.manifest.json")).unwrap();
    assert_eq!(rows("SHOP", &site.ok("tjnl cat variable.jnl").stdout), ROWS[..4]);
}

#[cfg(feature = "sqlite")]
pub(super) fn sqlite(site: &Site) {
    // The stored triggers fire for a new change.
    let db = rusqlite::Connection::open(site.path("shop.db")).unwrap();
    db.execute_batch("INSERT INTO t VALUES (4, 'four')").unwrap();
    site.ok("tjnl run --once");
    let expected = [
        r#"1 1.1 t c {"id":1,"v":"one"}"#,
        r#"2 2.1 t c {"id":2,"v":2.5}"#,
        r#"3 2.2 t c {"id":3,"v":null}"#,
        r#"4 2.3 t u {"id":1,"v":7}"#,
        r#"5 2.4 t d {"id":2,"v":2.5}"#,
        r#"6 2.5 t c {"id":2,"v":"AP8="}"#,
        r#"7 2.6 t d {"id":3,"v":null}"#,
        r#"8 3.1 t c {"id":4,"v":"four"}"#,
    ];
    let batches = json!([[1, "DAYEND", "2026-01-31"], [2, null, null]]);
    assert_eq!(drain(site, "TRM001", "QUE01"), (batches, strings(&expected)));
}

fn strings(lines: &[&str]) -> Vec<String> {
    lines.iter().map(|line| line.to_string()).collect()
}
