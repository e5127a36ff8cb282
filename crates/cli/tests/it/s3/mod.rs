//! Batches in an object store: a real MinIO on loopback.

#[cfg(all(feature = "parquet", feature = "sqlite"))]
mod guide;
mod kills;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use rustix::process::Signal;
use serde_json::{Value, json};
use tjnl_testkit::Proxy;
use tjnl_testkit::s3::{KEY_ID, SECRET, Store, TestBucket, variables};

use crate::harness::{Ran, Running, Site, eventually};

/// A system whose queue `Q` has no `[[extract]]`, and a bucket. `$OUT` in a command is a URL in that.
struct Cloud {
    site: Site,
    bucket: TestBucket,
}

const QUEUE: &str = "source = 'feed:'\n[[distribute]]\nqueue = 'Q'\n";

impl Cloud {
    fn new() -> Self {
        Self { site: Site::with_config(QUEUE), bucket: Store::shared_bucket() }
    }

    /// Has `tjnl run` publish in this format.
    fn extract_as(&self, format: &str) {
        let dir = self.bucket.url("out");
        let section = format!("[[extract]]\nqueue = 'Q'\ndir = '{dir}'\nevery = '10ms'");
        self.site.write("tjnl.toml", format!("{QUEUE}{section}\nformat = '{format}'\n"));
    }

    /// Starts a command that reaches the store through this port.
    fn spawn(&self, line: &str, port: u16) -> Running {
        let line = line.replace("$OUT", &self.bucket.url("out"));
        Running::start(self.site.command(&line).envs(variables(port)))
    }

    fn run(&self, line: &str) -> Ran {
        self.spawn(line, self.bucket.port).wait()
    }

    /// Feeds a row to each of two tables, and then any checkpoint `DAY`.
    fn feed(&self, id: u64, day: Option<&str>) {
        let row = |table| json!({"op": "insert", "table": table, "row": {"id": id}});
        let end = day.map(|id| json!({"op": "checkpoint", "name": "DAY", "id": id}));
        let lines = [row("t"), row("ü %+?")].into_iter().chain(end);
        self.site.feed(&lines.map(|line| format!("{line}\n")).collect::<String>()).exits(0);
    }

    /// The objects of the batches, by their names under the prefix.
    fn objects(&self) -> BTreeMap<String, Vec<u8>> {
        let read = |key: String| (key["out/".len()..].to_owned(), self.bucket.get(&key).unwrap());
        self.bucket.keys("out/Q-").into_iter().map(read).collect()
    }
}

/// Every file under `dir`, by its path from there.
fn files(dir: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        let (name, path) = (entry.file_name().into_string().unwrap(), entry.path());
        if path.is_dir() {
            found.extend(files(&path).into_iter().map(|(at, it)| (format!("{name}/{at}"), it)));
        } else {
            found.insert(name, fs::read(path).unwrap());
        }
    }
    found
}

fn paths(batches: &[Value]) -> Vec<&str> {
    batches.iter().map(|batch| batch["path"].as_str().unwrap()).collect()
}

#[test]
fn every_format_has_the_names_and_the_bytes_that_it_has_in_a_directory() {
    let cloud = Cloud::new();
    let mut formats = vec!["journal", "jsonl", "jsonl.gz", "jsonl.zst", "csv", "csv.gz", "csv.zst"];
    formats.extend(cfg!(feature = "parquet").then_some("parquet"));
    for (id, format) in (1..).zip(&formats) {
        cloud.extract_as(format);
        cloud.feed(id, None);
        cloud.run("tjnl run --once").exits(0);
    }
    let again = format!("tjnl extract Q --again --batch 1-{} --dir", formats.len());
    cloud.run(&format!("{again} local")).exits(0);
    let (published, local) = (cloud.objects(), files(&cloud.site.path("local")));
    assert_eq!(Vec::from_iter(published.keys()), Vec::from_iter(local.keys()));
    assert!(published == local);
    let verified = cloud.run("tjnl verify $OUT --rows").exits(0).stdout;
    assert!(verified.starts_with(&format!("{} batches intact", formats.len())), "{verified}");

    let ledger = cloud.bucket.keys("out/.staging/");
    published.keys().step_by(2).for_each(|name| cloud.bucket.delete(&format!("out/{name}")));
    cloud.run("tjnl verify $OUT").exits(1);
    cloud.run(&format!("{again} $OUT/")).exits(0);
    assert!(cloud.objects() == published);
    assert_eq!((cloud.bucket.keys("out/.staging/"), cloud.bucket.uploads()), (ledger, vec![]));
    for content in files(&cloud.site.path("")).values().chain(published.values()) {
        let text = String::from_utf8_lossy(content);
        assert!(!text.contains(KEY_ID) && !text.contains(SECRET));
    }
}

#[test]
fn a_batch_that_comes_again_replaces_nothing_and_adds_nothing_beside_other_bytes() {
    let cloud = Cloud::new();
    cloud.extract_as("csv");
    cloud.feed(1, None);
    cloud.run("tjnl run --once").exits(0);
    let names: Vec<_> = cloud.bucket.keys("out/Q-");
    let [one, other] =
        [0, 1].map(|n| names.iter().filter(|it| it.ends_with(".csv")).nth(n).unwrap());
    let mut altered = cloud.bucket.get(one).unwrap();
    altered[0] ^= 1;
    cloud.bucket.put(one, &altered);
    cloud.bucket.delete(other);
    let before = cloud.objects();
    cloud.run("tjnl verify $OUT").exits(1);
    cloud.run("tjnl extract Q --again --batch 1 --dir $OUT").exits(1).says("never replaced");
    assert!(cloud.objects() == before && cloud.bucket.uploads().is_empty());

    cloud.bucket.delete(one);
    cloud.run("tjnl extract Q --again --batch 1 --dir $OUT").exits(0);
    cloud.run("tjnl verify $OUT").exits(0);
}

#[test]
fn a_period_is_extracted_listed_again_and_proved() {
    let cloud = Cloud::new();
    cloud.feed(1, Some("mon"));
    cloud.feed(2, Some("tue"));
    cloud.feed(3, None);
    cloud.run("tjnl run --once").exits(0);
    let until = |day: &str| {
        let line =
            format!("tjnl extract Q --dir $OUT --format jsonl --until DAY --id {day} --json");
        cloud.run(&line).exits(0).json()
    };
    let [first, second] = [1, 2].map(|n| cloud.bucket.url(&format!("out/Q-000000000{n}.jsonl")));
    assert_eq!(paths(&until("mon")), [&first]);
    assert_eq!(paths(&until("tue")), [&second]);
    assert_eq!(paths(&until("mon")), [&first]);
    assert_eq!(cloud.objects().len(), 4);
    cloud.run("tjnl verify $OUT --until DAY --id tue --rows").exits(0);
    cloud.run(&format!("tjnl verify {second}")).exits(0);

    cloud.bucket.keys("out/Q-0000000001").iter().for_each(|key| cloud.bucket.delete(key));
    assert_eq!(paths(&until("mon")), [&first]);
    cloud.run("tjnl verify $OUT --until DAY --id mon").exits(1);
    cloud.run("tjnl extract Q --again --until DAY --id mon --dir $OUT").exits(0);
    cloud.run("tjnl verify $OUT --until DAY --id mon").exits(0);
}

#[test]
fn a_state_directory_that_was_restored_is_refused() {
    let cloud = Cloud::new();
    cloud.extract_as("jsonl");
    for id in [1, 2] {
        cloud.feed(id, None);
        cloud.site.copy(".tjnl", "backup");
        cloud.run("tjnl run --once").exits(0);
    }
    cloud.bucket.keys("out/Q-").iter().for_each(|key| cloud.bucket.delete(key));
    cloud.site.copy("backup", ".tjnl");
    cloud.run("tjnl run --once").exits(1).says("restored from an older copy");
    assert!(cloud.objects().is_empty());
}

#[test]
fn a_url_with_a_key_is_refused_and_neither_repeated_nor_stored() {
    for url in ["s3://hush:hu/sh+hush@bucket/out", "s3://bucket/out?secret_key=hush"] {
        let (new, configured) = (Site::new(), Site::new());
        configured.write("tjnl.toml", format!("{QUEUE}[[extract]]\nqueue = 'Q'\ndir = '{url}'"));
        for ran in [
            new.run(&format!("tjnl init feed: --dir {url}")),
            new.run(&format!("tjnl extract Q --dir {url}")),
            new.run(&format!("tjnl verify {url}")),
            configured.run("tjnl run --once").says("line 6"),
        ] {
            let said = ran.exits(2).says("an s3:// URL").stderr;
            assert!(!said.contains("hush"), "{said}");
        }
        assert!(files(&new.path("")).is_empty());
    }
}

#[test]
fn a_silent_store_does_not_keep_a_run_from_stopping() {
    let cloud = Cloud::new();
    let silent = Proxy::start(cloud.bucket.port);
    silent.stall_all();
    cloud.extract_as("jsonl");
    cloud.feed(1, None);
    let run = cloud.spawn("tjnl run", silent.port());
    eventually("it asks the store", || silent.connections() > 0);
    run.signal(Signal::TERM).exits(0);
    cloud.run("tjnl run --once").exits(0);
    assert_eq!(cloud.objects().len(), 2);
}

#[test]
fn a_missing_bucket_makes_a_run_unhealthy_and_costs_nothing() {
    let mut cloud = Cloud::new();
    cloud.bucket.name += "-later";
    cloud.extract_as("jsonl");
    cloud.feed(1, None);
    cloud.run("tjnl run --once").exits(1).says("NoSuchBucket").says("create the bucket");
    let run = cloud.spawn("tjnl run", cloud.bucket.port);
    eventually("it is unhealthy", || {
        let status = cloud.run("tjnl status").stdout;
        status.contains("unhealthy") && status.contains("NoSuchBucket")
    });
    run.signal(Signal::TERM).exits(0);
    TestBucket::create(cloud.bucket.port, &cloud.bucket.name);
    cloud.run("tjnl run --once").exits(0);
    assert_eq!(cloud.objects().len(), 2);
}
