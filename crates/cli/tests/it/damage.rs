//! `tjnl verify` on a store, and the way back with `tjnl repair`.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Site, eventually, json_lines};
use crate::stored::files;

const FIRST_SEGMENT: &str = "00000000000000000000.seg";

fn fed() -> Site {
    Site::with_config("source = \"feed:\"\n[[distribute]]\nqueue = \"Q\"\n")
}

fn feed(site: &Site, ids: std::ops::RangeInclusive<u32>) {
    let line = |id| format!(r#"{{"op":"insert","table":"t","row":{{"v":"row {id}."}}}}"#) + "\n";
    site.feed(&ids.map(line).collect::<String>()).exits(0);
}

/// Changes a byte of `text` in a log, and gives the file's name.
fn spoil(site: &Site, log: &str, text: &str) -> String {
    let name = format!(".tjnl/{log}/{FIRST_SEGMENT}");
    let mut bytes = fs::read(site.path(&name)).unwrap();
    let at = bytes.windows(text.len()).position(|window| window == text.as_bytes()).unwrap();
    bytes[at] ^= 1;
    site.write(&name, bytes);
    name
}

fn cut_last_byte(site: &Site, log: &str) {
    let path = site.path(format!(".tjnl/{log}/{FIRST_SEGMENT}"));
    let file = fs::File::options().write(true).open(path).unwrap();
    file.set_len(file.metadata().unwrap().len() - 1).unwrap();
}

/// Extracts into `out`, and gives a column of every row there.
fn extracted(site: &Site, queue: &str, column: &str) -> Value {
    site.run(&format!("tjnl extract {queue} --dir out --format jsonl"));
    let files = site.files("out", ".jsonl");
    let lines = files.iter().flat_map(|file| json_lines(&site.read(file)));
    lines.map(|line| line["after"][column].clone()).collect()
}

#[test]
fn a_damaged_message_is_named_given_up_and_stops_extraction_until_that_is_accepted() {
    let site = fed();
    feed(&site, 1..=1);
    site.ok("tjnl run --once");
    extracted(&site, "Q", "v");
    feed(&site, 2..=4);
    site.ok("tjnl run --once");
    assert!(site.ok("tjnl verify").stdout.contains("4 transactions in the journal, 3 messages"));
    let file = spoil(&site, "queues/Q/messages", "row 3.");
    site.run("tjnl extract Q -f x").exits(1).says(&file).says("`tjnl repair`");

    let before = files(&site.path(".tjnl"));
    let report = site.run("tjnl verify --json").exits(1).says("`tjnl repair`").json().remove(0);
    assert!(report["problems"][0]["file"].as_str().unwrap().ends_with(&file));
    assert_eq!(report["losses"][0]["messages"], json!([3, 3]));
    assert_eq!(files(&site.path(".tjnl")), before);

    let steps = site.ok("tjnl repair --json").says("`tjnl queue accept-gap Q`").json();
    assert_eq!((steps.len(), &steps[0]["losses"]), (1, &report["losses"]));
    let kept = fs::read(site.path(file.replace("/Q/", "/Q.damaged-1/"))).unwrap();
    assert_eq!(kept, before[std::path::Path::new(&file[".tjnl/".len()..])]);
    site.run("tjnl extract Q -f x").exits(1).says("message 3 was removed");
    site.run("tjnl verify").exits(1).says("`tjnl queue accept-gap Q`");
    site.ok("tjnl queue accept-gap Q");
    assert_eq!(extracted(&site, "Q", "v"), json!(["row 1.", "row 2.", "row 4."]));
    site.ok("tjnl verify");
    site.ok("tjnl verify out");
    site.ok("tjnl repair").says("nothing needed repair");
}

#[test]
fn damage_in_the_journal_costs_only_the_transaction_that_it_is_in() {
    let site = fed();
    feed(&site, 1..=3);
    spoil(&site, "journal/entries", "row 2.");
    site.run("tjnl run --once").exits(1).says("`tjnl repair`");
    let said = site.ok("tjnl repair").stdout;
    assert!(said.contains("lost: for queue Q, transaction 2\n"), "{said}");
    site.ok("tjnl run --once");
    site.ok("tjnl queue accept-gap Q").stdout.find("transaction 2").unwrap();
    assert_eq!(extracted(&site, "Q", "v"), json!(["row 1.", "row 3."]));
}

#[test]
fn the_batch_after_a_gap_does_not_claim_to_continue_a_transaction_whose_rest_was_lost() {
    let site = Site::with_config(
        "source = \"feed:\"\nmax_batch_messages = 193\n[[distribute]]\nqueue = \"Q\"\npack = false",
    );
    let line = |n| format!(r#"{{"tx":1,"op":"insert","table":"t","row":{{"v":"part {n}."}}}}"#);
    let lines: Vec<_> = (1..=200).map(line).collect();
    site.feed(&(lines.join("\n") + "\n{\"tx\":1,\"op\":\"commit\"}")).exits(0);
    feed(&site, 1..=1);
    site.ok("tjnl run --once");
    assert_eq!(site.ok("tjnl extract Q -f first --json").json()[0]["continues"], true);
    spoil(&site, "queues/Q/messages", "part 197.");
    site.ok("tjnl repair");
    site.ok("tjnl queue accept-gap Q");
    let next = site.ok("tjnl extract Q -f next --json").json().remove(0);
    assert_eq!((&next["records"], &next["continued"]), (&json!(1), &json!(false)));
}

#[test]
fn a_replaced_queue_never_starts_from_a_damaged_record_of_its_position() {
    let site = fed();
    feed(&site, 1..=2);
    site.ok("tjnl run --once");
    extracted(&site, "Q", "v");
    fs::remove_dir_all(site.path(".tjnl/queues")).unwrap();
    let mut bytes = fs::read(site.path(".tjnl/journal/Q.reader")).unwrap();
    bytes[5] ^= 1;
    site.write(".tjnl/journal/Q.reader", bytes);
    site.run("tjnl run --once").exits(1).says("Q.reader\" is damaged").says("`tjnl repair`");
    site.ok("tjnl repair");
    feed(&site, 3..=3);
    site.ok("tjnl run --once");
    site.ok("tjnl queue accept-gap Q").stdout.find("could not send").unwrap();
    fs::remove_dir_all(site.path("out")).unwrap();
    assert_eq!(extracted(&site, "Q", "v"), json!(["row 3."]));
}

#[test]
fn verify_finds_nothing_beside_a_run_and_repair_refuses_to_start() {
    // A small cap makes small files, so that they come and go meanwhile.
    let config = "source = \"feed:\"\nmax_journal_size = \"1MiB\"\n[[distribute]]\nqueue = \"Q\"\n";
    let site = Site::with_config(&format!(
        "{config}[[extract]]\nqueue = \"Q\"\ndir = \"out\"\nevery = \"1ms\""
    ));
    feed(&site, 0..=0);
    let _run = site.spawn("tjnl run");
    eventually("it has extracted", || !site.files("out", ".jnl").is_empty());
    std::thread::scope(|scope| {
        let row =
            format!(r#"{{"op":"insert","table":"t","row":{{"v":"{}"}}}}"#, "x".repeat(1 << 19));
        let site = &site;
        let feeder = scope.spawn(move || (0..20).for_each(|_| drop(site.feed(&row).exits(0))));
        while !feeder.is_finished() {
            site.ok("tjnl verify");
        }
    });
    site.run("tjnl repair").exits(1).says("another process");
}

#[cfg(feature = "sqlite")]
#[test]
fn a_full_file_of_a_capped_journal_does_not_pass_for_its_last_once_the_mark_is_lost() {
    let site = fed();
    let row = json!({"op": "insert", "table": "t", "row": {"v": "x".repeat(300_000)}});
    site.feed(&format!("{row}\n")).exits(0);
    // Under this cap the first file, less its header, is full with the commit that ends it.
    let entries = site.path(".tjnl/journal/entries");
    let full_bytes = fs::metadata(entries.join(FIRST_SEGMENT)).unwrap().len() - 44;
    let config = site.read("tjnl.toml");
    site.write("tjnl.toml", format!("max_journal_size = \"{}\"\n{config}", 4 * full_bytes));
    feed(&site, 1..=1);
    for lost in ["mark".to_owned(), format!("{full_bytes:020}.seg")] {
        fs::remove_file(entries.join(lost)).unwrap();
    }
    site.ok("tjnl repair").says("`tjnl init --restart`, then `tjnl queue accept-gap Q`");
}

#[test]
fn a_lost_position_in_the_source_needs_a_restart_whose_snapshot_follows_the_gap() {
    let site = Site::new();
    let db = rusqlite::Connection::open(site.path("shop.db")).unwrap();
    db.execute_batch("CREATE TABLE t (id INTEGER PRIMARY KEY)").unwrap();
    site.ok("tjnl init sqlite:shop.db");
    db.execute_batch("INSERT INTO t VALUES (1)").unwrap();
    site.ok("tjnl run --once --only capture");
    cut_last_byte(&site, "journal/entries");
    db.execute_batch("INSERT INTO t VALUES (2)").unwrap();
    site.run("tjnl run --once").exits(1).says("`tjnl repair`");
    site.ok("tjnl repair").says("`tjnl init --restart --snapshot`, then `tjnl queue accept-gap");
    for command in ["tjnl init", "tjnl run --once"] {
        site.run(command).exits(1).says("tjnl init --restart");
    }
    site.ok("tjnl init --restart --snapshot");
    site.ok("tjnl run --once");
    site.run("tjnl extract QUE01 -f x").exits(1).says("accept-gap");
    site.ok("tjnl queue accept-gap QUE01");
    assert_eq!(extracted(&site, "QUE01", "id"), json!([1, null, 1, 2]));
}

#[cfg(feature = "sqlite")]
#[test]
fn a_system_whose_position_is_lost_detaches_only_by_force() {
    let site = Site::new();
    let db = rusqlite::Connection::open(site.path("shop.db")).unwrap();
    db.execute_batch("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)").unwrap();
    site.ok("tjnl init sqlite:shop.db --snapshot");
    cut_last_byte(&site, "journal/entries");
    site.ok("tjnl repair");
    site.run("tjnl detach").exits(1);
    site.ok("tjnl detach --force");
    let objects = db.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0));
    assert_eq!(objects, Ok(1));
    site.run("tjnl run --once").exits(2).says("has been detached");
    site.ok("tjnl init").says("`tjnl snapshot`");
    let last = &site.ok("tjnl status --json").json()[0]["capture"]["last_transaction_id"];
    assert!(last.as_u64().unwrap() > 1, "the lost transaction's id is not free again");
}

#[cfg(feature = "postgres")]
#[test]
fn in_postgres_a_repair_keeps_the_slot_its_own_and_verify_finds_removed_messages() {
    let cluster = tjnl_testkit::postgres::Cluster::shared();
    let database = cluster.create_database();
    let (url, mut client) = (cluster.url(&database), cluster.client(&database));
    let site = Site::with_config(&format!(
        "source = \"{url}\"\nqueue_store = \"{url}\"\n[[distribute]]\nqueue = \"Q\"\n"
    ));
    client.batch_execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)").unwrap();
    site.ok("tjnl store create");
    site.ok("tjnl init --snapshot");
    site.ok("tjnl run --once");
    site.ok("tjnl verify");
    client.batch_execute("DELETE FROM tjnl_queue.trm001_msg_q").unwrap();
    site.run("tjnl verify").exits(1).stdout.find("message 1 was removed").unwrap();

    cut_last_byte(&site, "journal/entries");
    site.ok("tjnl repair");
    site.ok("tjnl init --restart --snapshot");
    site.ok("tjnl run --once");
    site.ok("tjnl queue accept-gap Q");
    assert_eq!(extracted(&site, "Q", "id"), json!([null, 1]));
    let slots = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()";
    assert_eq!(client.query_one(slots, &[]).unwrap().get::<_, i64>(0), 1);
    site.ok("tjnl detach");
}
