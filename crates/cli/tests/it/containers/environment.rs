//! A system that has no file.

use std::fs;
use std::process::Command;

use super::{Container, Shop};

const START: &str = "tjnl run --init --once";

#[test]
fn files_and_a_copy_have_a_queue_each_and_every_command_finds_the_system() {
    let shop = Shop::sqlite().after("CREATE TABLE other (id); INSERT INTO other VALUES (9)");
    let container = Container::extracting(&shop).with("TJNL_TO", "sqlite:copy.db\n");
    let container = container.with("TJNL_TABLES", "t, ").with("TJNL_FORMAT", "");
    container.ok(START);
    container.ok("tjnlckpt -k DAYEND");
    container.ok(START);
    assert_eq!(container.changes("out"), ["t", "r1"]);
    container.ok("tjnl compare QUE02");
    container.ok("tjnl verify");
    container.ok("tjnl status --check --allow-stopped");
    assert!(!container.names().contains("tjnl.toml"));
}

#[test]
fn a_format_alone_makes_files_on_the_volume_that_has_the_state() {
    let shop = Shop::sqlite();
    let container = Container::of(&shop.url()).with("TJNL_FORMAT", "JSONL");
    container.ok(START);
    assert_eq!(container.changes("out"), ["t", "r1"]);
    container.ok("tjnl detach");

    let container = container.with("TJNL_STATE_DIR", "a ${b} \"c\"");
    fs::create_dir_all(container.site.path("a ${b} \"c\"/lost+found")).unwrap();
    container.ok(START);
    container.ok("tjnl verify");
    assert_eq!(container.changes("a ${b} \"c\"/out"), ["t", "r1"]);
}

#[test]
fn a_variable_that_goes_missing_diverts_no_batch() {
    let shop = Shop::sqlite();
    let container = Container::of(&shop.url()).with("TJNL_DIR", "files").with("TJNL_FORMAT", "csv");
    container.ok(START);
    shop.sql("INSERT INTO t VALUES (2)");
    let container = container.with("TJNL_DIR", "");
    container.run(START).exits(2).says("TJNL_DIR is not set");
    let container = container.with("TJNL_DIR", "files").with("TJNL_FORMAT", "");
    container.run(START).exits(2).says("TJNL_FORMAT is not set");

    let container = container.with("TJNL_FORMAT", "jsonl");
    container.ok(START);
    assert_eq!(container.changes("files"), ["c2"]);
    container.with("TJNL_FORMAT", "").ok(START);
}

#[cfg(feature = "postgres")]
#[test]
fn with_both_variables_capture_starts_while_the_queue_store_is_down() {
    let shop = Shop::sqlite();
    let container = Container::extracting(&shop);
    container.ok(START);
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let container =
        container.with("TJNL_QUEUE_STORE", &format!("postgres://nobody@{closed}/queues"));
    container.run(START).exits(1).says("unless TJNL_DIR and TJNL_FORMAT are both set");
    container.with("TJNL_FORMAT", "jsonl").ok("tjnl run --once --only capture");
}

#[test]
fn a_plain_init_gives_a_copy_the_rows_that_exist() {
    let shop = Shop::sqlite();
    let container = Container::of(&shop.url()).with("TJNL_TO", "sqlite:copy.db");
    assert!(container.ok("tjnl init").stdout.contains("as the environment says"));
    container.ok("tjnl run --once");
    container.ok("tjnl compare QUE01");
}

#[test]
fn variables_that_would_give_the_copys_queue_to_another_reader_are_refused() {
    let shop = Shop::sqlite();
    // Until capture has started, they may still be corrected.
    let container = Container::extracting(&shop).with("TJNL_TO", "sqlite:no/such/copy.db");
    assert_ne!(container.run(START).status, Some(0));
    let container = container.with("TJNL_DIR", "").with("TJNL_TO", "sqlite:copy.db");
    container.ok(START);
    assert_eq!(container.site.read(".tjnl/environment"), "1 QUE01\n");
    shop.sql("INSERT INTO t VALUES (2)");

    let container = container.with("TJNL_DIR", "out");
    container.run(START).exits(2).says("with TJNL_TO, and without TJNL_DIR");
    let container = container.with("TJNL_DIR", "");
    container.ok(START);
    container.ok("tjnl compare QUE01");
    container.site.write(".tjnl/environment", "2 QUE01\n");
    container.run(START).exits(2).says("newer version");
}

#[test]
fn a_file_wins_and_the_variables_never_stand_in_for_one_that_has_gone() {
    const FILE: &str = "source = '${TJNL_SOURCE}'
        [capture.main]\nexclude_columns = ['t.secret']\n[[distribute]]\nqueue = 'QUE01'
        [[extract]]\nqueue = 'QUE01'\ndir = 'filed'\nformat = 'jsonl'";
    for began_without in [false, true] {
        let shop = Shop::sqlite().after("ALTER TABLE t ADD secret");
        let container = Container::extracting(&shop);
        if began_without {
            container.ok(START);
        }
        container.site.write("tjnl.toml", FILE);
        shop.sql("INSERT INTO t (id) VALUES (2)");
        let ran = container.ok(START).says("TJNL_DIR is set and has no effect");
        assert!(!ran.stderr.contains("TJNL_SOURCE"), "{}", ran.stderr);
        assert!(!container.changes("filed").is_empty());
        fs::remove_file(container.site.path("tjnl.toml")).unwrap();
        container.run(START).exits(2).says("is configured by a file");
    }
}

#[test]
fn a_feed_needs_no_start() {
    let container = Container::of("feed:").with("TJNL_DIR", "out");
    container.site.write("in.jsonl", crate::basics::insert(1));
    container.ok("tjnl feed in.jsonl");
    container.ok(START);
    assert_eq!(container.changes("out"), ["c1"]);
}

#[test]
fn an_error_names_its_variable_and_no_password() {
    for (name, value, words) in [
        ("TJNL_SOURCE", " ", "set TJNL_SOURCE"),
        ("TJNL_SOURCE", "postgress://app:hunter2@db/shop", "TJNL_SOURCE: "),
        ("TJNL_TO", "app:hunter2@db/shop", "TJNL_TO: "),
        ("TJNL_DIR", "ftp://app:hunter2@db/out", "TJNL_DIR: "),
        ("TJNL_FORMAT", "jsonll", "TJNL_FORMAT: unknown value"),
        ("TJNL_SYSTEM", "no good", "TJNL_SYSTEM: "),
        ("TJNL_TABLES", ",", "TJNL_TABLES: "),
    ] {
        let container = Container::of("sqlite:shop.db").with(name, value);
        let ran = container.run(START).exits(2).says(words);
        assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
        assert!(container.names().is_empty());
    }
}

#[test]
fn no_password_reaches_a_file_or_a_message() {
    let with_password = |shop: &Shop| shop.url().replace('@', ":hunter2@");
    let copy = Shop::postgres().after("DROP TABLE t");
    let container = Container::of(&with_password(&Shop::postgres())).with("TJNL_DIR", "out");
    let container = container.with("TJNL_TO", &with_password(&copy));
    for line in [START, "tjnl status --json", "tjnl status --prometheus", "tjnl compare QUE02"] {
        let ran = container.ok(&format!("{line} --log-level debug"));
        assert!(!(ran.stdout + &ran.stderr).contains("hunter2"), "{line}");
    }
    container.start(Command::new("grep").args(["-r", "hunter2", "."])).wait().exits(1);
}

#[test]
fn a_format_that_shows_old_rows_is_sent_them() {
    let shop = Shop::sqlite().after("ALTER TABLE t ADD n integer DEFAULT 1");
    let container = Container::extracting(&shop).with("TJNL_FORMAT", "debezium");
    container.ok(START);
    shop.sql("UPDATE t SET n = 2");
    let batches = container.ok(&format!("{START} --json")).json();
    let batch = container.site.read(batches[0]["path"].as_str().unwrap());
    assert!(batch.contains(r#""before":{"id":1,"n":1}"#), "{batch}");
}

#[cfg(feature = "s3")]
#[test]
fn the_directory_may_be_in_an_object_store() {
    use tjnl_testkit::s3::{Store, variables};

    let (shop, bucket) = (Shop::sqlite(), Store::shared_bucket());
    let container = Container::of(&shop.url()).with("TJNL_DIR", &bucket.url("out"));
    container.start(container.site.command(START).envs(variables(bucket.port))).wait().exits(0);
    let batch = String::from_utf8(bucket.get("out/QUE01-0000000001.jsonl").unwrap()).unwrap();
    assert!(batch.contains(r#""after":{"id":1}"#), "{batch}");
    assert_eq!(Vec::from_iter(container.names()), [".tjnl"]);
}
