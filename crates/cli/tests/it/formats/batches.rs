//! Batches on disk: their names, compression, verification, and a watcher that takes them.

use std::collections::BTreeSet;
use std::fs;

use rustix::process::Signal;

use super::*;
use crate::harness::{eventually, json_lines};

const CHECKPOINT: &str = "{\"op\":\"checkpoint\",\"name\":\"END\"}\n";

fn names(site: &Site, dir: &str) -> Vec<String> {
    let name = |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().to_owned();
    site.files(dir, "").iter().map(name).filter(|name| !name.starts_with('.')).collect()
}

#[test]
fn any_table_gets_a_safe_file_name_of_its_own_that_lasts() {
    let long = "長".repeat(200);
    let tables = ["../x", "Orders", "orders", "manifest.json", "_x", &long, &(long.clone() + "2")];
    let lines = inserts(tables.map(|name| (name, json!({"id": 1})))) + CHECKPOINT;
    let site = distributed("", &lines.repeat(3));
    site.ok("tjnl extract Q -f 1.csv");
    site.ok("tjnl extract Q -f 2.csv");
    let files = names(&site, "1.csv");
    assert_eq!(files, names(&site, "2.csv"));
    assert_eq!(BTreeSet::from_iter(files.iter().map(|name| name.to_lowercase())).len(), 8);
    assert!(files[0].starts_with("%2E%2E%2Fx-") && files[1].starts_with("%5Fx-"), "{files:?}");
    if cfg!(feature = "parquet") {
        site.ok("tjnl extract Q -f 3.parquet");
        let parquet = names(&site, "3.parquet").into_iter().map(|n| n.replace(".parquet", ".csv"));
        assert!(parquet.eq(files));
    }
}

#[test]
fn compressed_batches_hold_what_plain_ones_do() {
    let names: Vec<_> = (0..9).map(|n| format!("t{n}")).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = || String::from_iter((0..20_000).map(|_| random.alphanumeric()));
    let lines = inserts((0..90).map(|id| (&names[id % 9][..], json!({"s": text()}))));
    let queues = ["A", "B", "C", "D", "E"].map(|q| format!("[[distribute]]\nqueue = {q:?}\n"));
    let site = distributed(&queues.concat(), &(lines + CHECKPOINT + CHECKPOINT));
    let formats = ["jsonl", "jsonl.gz", "jsonl.zst", "csv", "csv.gz", "csv.zst"];
    for (queue, format) in ["Q", "A", "B", "C", "D", "E"].into_iter().zip(formats) {
        site.ok(&format!("tjnl extract {queue} --dir out --format {format}"));
    }
    shell(
        &site,
        "cd out; test -s Q-0000000001.jsonl
         gzip -dc A-0000000001.jsonl.gz | cmp - Q-0000000001.jsonl
         zstd -dc B-0000000001.jsonl.zst | cmp - Q-0000000001.jsonl
         gzip -t A-0000000002.jsonl.gz; zstd -t B-0000000002.jsonl.zst
         cat C-0000000001.csv/*.csv > all; test $(wc -l < all) = 99
         gzip -t D-0000000001.csv.gz/*.csv.gz; zstd -t E-0000000001.csv.zst/*.csv.zst
         gzip -dc D-0000000001.csv.gz/*.csv.gz | cmp - all
         zstd -dc E-0000000001.csv.zst/*.csv.zst | cmp - all",
    );
    assert_eq!(site.ok("tjnl verify out --json").json()[0]["batches"], 12);
}

#[test]
fn verify_names_what_is_altered_added_or_missing() {
    let lines = inserts([("t", json!({"id": 1}))]) + CHECKPOINT;
    let site = distributed("", &lines.repeat(5));
    site.ok("tjnl extract Q --dir good --format csv --until END");
    site.ok("tjnl extract Q --dir good --format jsonl");
    assert!(site.ok("tjnl verify good").stdout.contains("5 batches intact, with 5 records"));
    site.ok("tjnl verify good/Q-0000000001.csv");
    site.ok("tjnl verify good/Q-0000000002.jsonl");
    let part = only_file(&site, "good/Q-0000000001.csv", ".csv");
    site.ok(&format!("tjnl verify {}", part.display()));
    site.run(&format!("tjnl cat {}", part.display())).exits(2).says("not a journal file");
    site.run("tjnl verify nothing").exits(1).says("does not exist");
    for (harm, words) in [
        ("rm Q-0000000003.*", "batch 3 of Q is missing"),
        ("rm Q-000000000[34].*", "batches 3 to 4 of Q are missing"),
        ("rm Q-0000000005.jsonl", "is missing, though its manifest is there"),
        ("rm Q-0000000005.jsonl.manifest.json", "has no manifest"),
        ("echo { > Q-0000000005.jsonl.manifest.json", "is not a manifest"),
        ("sed -i s/id/ID/ Q-0000000002.jsonl", "SHA-256"),
        ("echo >> Q-0000000002.jsonl", "bytes, and its manifest says"),
        ("sed -i s/id/ID/ Q-0000000001.csv/*.csv", "SHA-256"),
        ("rm Q-0000000001.csv/*.csv", "lacks its file"),
        ("touch Q-0000000001.csv/more.csv", "is not in its batch's manifest"),
        (r#"sed -i 's/"queue_id": "/&0/' Q-0000000005.*.json"#, "it was rebuilt"),
        ("cp -r Q-0000000001.csv again.csv", "is batch 1 of Q, and so is"),
    ] {
        shell(&site, &format!("rm -rf bad; cp -r good bad; cd bad; {harm}"));
        let report = site.run("tjnl verify bad").exits(1).says("1 problem").stdout;
        assert!(report.contains(words), "{harm}: {report}");
    }
}

#[test]
fn cat_prints_tables_that_are_safe_on_a_terminal() {
    let rows = [json!({"id": 1, "s": "日本\u{1b}[2J"}), json!({"id": 22, "s": null})];
    let site = distributed("", &inserts(rows.map(|row| ("t", row))));
    site.ok("tjnl extract Q -f b.jnl");
    let printed = site.ok("tjnl cat b.jnl --table").stdout;
    let lines: Vec<_> = printed.lines().collect();
    assert_eq!(lines[0], "t");
    assert!(
        lines[1].starts_with("seq  tx  time") && lines[1].ends_with("op      id  s"),
        "{printed}"
    );
    assert!(lines[3].ends_with("insert  1   日本\\u{1b}[2J"), "{printed}");
    assert!(lines[4].ends_with("insert  22  (null)"), "{printed}");
}

#[test]
fn a_watcher_that_takes_batches_at_once_sees_each_whole_and_once() {
    const TRANSACTIONS: usize = 30;
    let schedule = |queue: &str, keys: &str| {
        format!("[[extract]]\nqueue = {queue:?}\ndir = \"out\"\nevery = \"10ms\"\n{keys}\n")
    };
    let sections = "[[distribute]]\nqueue = \"C\"\n".to_owned()
        + &schedule("Q", "format = \"jsonl\"")
        + &schedule("C", "format = \"csv\"\ndelimiter = \";\"");
    let site = Site::with_config(&config(&sections));
    fs::create_dir(site.path("taken")).unwrap();
    let mut records = 0;
    let mut take = || {
        for name in names(&site, "out").iter().filter(|name| !name.ends_with(".manifest.json")) {
            let mut moved = vec![name.clone()];
            moved.extend(name.ends_with(".jsonl").then(|| format!("{name}.manifest.json")));
            for name in moved {
                fs::rename(site.path("out").join(&name), site.path("taken").join(&name)).unwrap();
            }
            let verified = site.ok(&format!("tjnl verify taken/{name} --json")).json();
            records += verified[0]["records"].as_u64().unwrap();
        }
        records
    };
    let transaction = |n: usize| inserts((0..50).map(|i| ("t", json!({"id": n * 50 + i}))));
    site.feed(&transaction(0)).exits(0);
    let mut running = site.spawn("tjnl run");
    std::thread::scope(|scope| {
        let feeder = scope.spawn(|| {
            for n in 1..TRANSACTIONS {
                site.feed(&(transaction(n) + if n % 7 == 0 { CHECKPOINT } else { "" })).exits(0);
                if n % 10 == 0 {
                    running.signal(Signal::KILL);
                    running = site.spawn("tjnl run");
                }
            }
            running
        });
        eventually("all is taken", || take() >= 2 * 50 * TRANSACTIONS as u64);
        feeder.join().unwrap().signal(Signal::TERM).exits(0);
    });
    assert_eq!(take(), 2 * 50 * TRANSACTIONS as u64);
    site.ok("tjnl verify taken");

    let lines: String = site.files("taken", ".jsonl").iter().map(|path| site.read(path)).collect();
    let ids = json_lines(&lines).into_iter().map(|line| line["after"]["id"].as_u64().unwrap());
    assert!(ids.eq(0..50 * TRANSACTIONS as u64));
    let ids = shell(&site, "grep -h '^c;' taken/*.csv/*.csv | cut -d';' -f7");
    assert!(ids.lines().map(|id| id.parse::<usize>().unwrap()).eq(0..50 * TRANSACTIONS));
}
