use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Site, eventually, json_lines};

pub(crate) fn insert(id: u32) -> String {
    format!("{}\n", json!({"op": "insert", "table": "t", "row": {"id": id}}))
}

pub(crate) fn ids(lines: &[Value]) -> Vec<u64> {
    lines.iter().map(|line| line["after"]["id"].as_u64().unwrap()).collect()
}

pub(crate) fn fed(ids: impl IntoIterator<Item = u32>) -> Site {
    let site = Site::new();
    site.ok("tjnl init feed:");
    site.feed(&ids.into_iter().map(insert).collect::<String>()).exits(0);
    site
}

#[test]
fn the_demo_makes_a_file_for_each_day_without_the_rolled_back_order() {
    let site = Site::new();
    let shown = site.ok("tjnl demo").stdout;
    let days: Vec<_> = site.files("tjnl-demo/out", ".jsonl").iter().map(|f| site.read(f)).collect();
    assert!(days.iter().all(|day| shown.contains(day.trim_end()) && !day.contains("900}")));
    let summary = |day: &String| {
        let line = |l: &Value| format!("{}{}", l["op"], l["transaction"]["id"]).replace('"', "");
        json_lines(day).iter().map(line).collect::<Vec<_>>()
    };
    assert_eq!(
        days.iter().map(summary).collect::<Vec<_>>(),
        [&["c1", "u1", "c2", "u3"][..], &["d4"]]
    );
    assert!(shown.contains("copy.db is in step with the source, in 2 tables"), "{shown}");
    site.ok("tjnl compare QUE01 --config tjnl-demo/tjnl.toml --to sqlite:tjnl-demo/copy.db");
    site.ok("tjnl status --config tjnl-demo/tjnl.toml");
    site.ok("tjnl demo");
    site.run("tjnl demo tjnl-demo").exits(2).says("not an empty directory");
}

#[test]
fn an_extraction_reports_its_batch_and_never_replaces_a_file() {
    let site = fed(1..=2);
    site.run("tjnl extract QUE01 -f a.jsonl").exits(3).says("tjnl run --once");
    site.ok("tjnl run --once");
    site.write("taken.jsonl", "mine");
    site.run("tjnl extract QUE01 -f taken.jsonl").exits(1).says("never replaced");
    assert_eq!(site.read("taken.jsonl"), "mine");
    site.run("tjnl extract QUE02 -f a.jsonl").exits(2).says("did you mean `QUE01`");
    site.run("tjnl extract QUE01 -f no/such/dir").exits(2).says("does not exist");
    site.run("tjnl extract QUE01 -f a.manifest.json").exits(2).says("another name");
    site.run("tjnl extract QUE01 -f -").exits(2).says("standard output");

    let batch = &site.ok("tjnl extract que01 -f a.jsonl --json").json()[0];
    for (key, value) in [
        ("path", json!("a.jsonl")),
        ("transactions", json!(2)),
        ("records", json!(2)),
        ("messages", json!(2)),
        ("stop", json!("drained")),
        ("checkpoint", json!(null)),
        ("continues", json!(false)),
    ] {
        assert_eq!(batch[key], value, "{key}");
    }
    assert_eq!(ids(&json_lines(&site.read("a.jsonl"))), [1, 2]);
    site.run("tjnl extract QUE01 -f b.jsonl").exits(3);
    assert!(site.files("", "b.jsonl").is_empty() && site.files("", "MQDMQD").is_empty());
    assert_eq!(site.path(".tjnl").metadata().unwrap().permissions().mode() & 0o77, 0);
}

#[test]
fn the_original_commands_cut_at_a_checkpoint_and_cat_needs_no_manifest() {
    let site = fed([1]);
    site.ok("tjnlckpt -s trm001 -k DAYEND");
    site.ok("tjnlckpt -k MONTHEND");
    site.feed(&insert(2)).exits(0);
    site.ok("tjnl run --once");
    for (file, expected) in [("day", &[1][..]), ("month", &[]), ("rest", &[2])] {
        site.ok(&format!("tjnlgetmsg -s TRM001 -f {file} QUE01"));
        assert_eq!(ids(&site.ok(&format!("tjnl cat {file}")).json()), expected);
    }
    assert!(site.files("", ".manifest.json").is_empty());
    site.run("tjnlgetmsg -f none QUE01").exits(3);
    site.run("tjnlgetmsg -s OTHER -f x QUE01").exits(2).says("not of OTHER");
    site.run("tjnlckpt -k no-good").exits(2).says("not a checkpoint name");
}

#[test]
fn cat_names_the_offset_of_a_cut_or_a_changed_byte() {
    let site = fed(1..=3);
    site.ok("tjnl run --once");
    site.ok("tjnl extract QUE01 -f batch");
    std::fs::remove_dir_all(site.path(".tjnl")).unwrap();
    assert_eq!(ids(&site.ok("tjnl cat batch").json()), [1, 2, 3]);

    let bytes = std::fs::read(site.path("batch")).unwrap();
    let third = bytes.len() / 3 * 2;
    let mut changed = bytes.clone();
    *changed.last_mut().unwrap() ^= 1;
    for damaged in [&bytes[..third + 9], &bytes[..third], &changed] {
        site.write("batch", damaged);
        let ran = site.run("tjnl cat batch").exits(1).says(&format!("offset {third}"));
        assert_eq!(ids(&ran.json()), [1, 2]);
    }
}

#[test]
fn an_end_of_day_job_waits_for_its_checkpoint_and_is_safe_to_run_twice() {
    let site = fed([1]);
    let _run = site.spawn("tjnl run");
    let job = "tjnl extract QUE01 --dir out --format jsonl --until DAYEND --id d1 --json";
    site.run(&format!("{job} --timeout 100ms")).exits(1).says("did not reach");
    assert!(site.files("out", ".jsonl").is_empty());

    let waiting = site.spawn(job);
    site.ok("tjnl checkpoint NOON");
    site.feed(&insert(2)).exits(0);
    site.ok("tjnl checkpoint DAYEND --id d1");
    let first = waiting.wait().exits(0).json();
    assert_eq!(first.iter().map(|b| &b["checkpoint"]).collect::<Vec<_>>(), ["NOON", "DAYEND"]);

    site.feed(&insert(3)).exits(0);
    site.ok("tjnl checkpoint DAYEND --id d1");
    site.ok("tjnl checkpoint DAYEND --id d2");
    assert_eq!(site.ok(job).json(), first);
    std::fs::remove_file(site.path("out/QUE01-0000000001.jsonl")).unwrap();
    assert_eq!(site.ok(job).json()[0]["moved"], true);

    let next = site.ok(&job.replace("d1", "d2")).json();
    assert_eq!((next.len(), &next[0]["path"]), (1, &json!("out/QUE01-0000000003.jsonl")));
    let lines = json_lines(&site.read("out/QUE01-0000000003.jsonl"));
    assert_eq!((ids(&lines), &lines[0]["source"]["seq"]), (vec![3], &json!(3)));

    site.ok("tjnl checkpoint NOON");
    eventually("a batch", || site.run("tjnl extract QUE01 -f day.2.jnl").stdout.contains("NOON"));
    assert_eq!(site.ok(job).json()[0]["path"], "out/QUE01-0000000001.jsonl");
    let manifest: Value = serde_json::from_str(&site.read("day.2.jnl.manifest.json")).unwrap();
    assert_eq!(site.ok("tjnl queue show QUE01 --json").json()[0]["id"], manifest["queue_id"]);
}

#[test]
fn a_password_in_a_misplaced_or_mistyped_url_is_not_repeated() {
    let site = Site::with_config("source = 'mssql:Server=h;Password=hunter2'");
    let url = "postgres://app:hunter2@db/shop";
    let (swapped, extra) = (format!("tjnl address add {url} HQ"), format!("tjnl run {url}"));
    for (line, kept) in [(&swapped[..], "app@db"), (&extra, "app@db"), ("tjnl status", "mssql:")] {
        let ran = site.run(line);
        let printed = ran.stdout + &ran.stderr;
        assert!(printed.contains(kept) && !printed.contains("hunter2"), "{printed}");
    }
}

#[test]
fn an_end_of_day_job_follows_a_run_that_extracts_the_queue_itself() {
    let site = Site::new();
    site.ok("tjnl init feed: --dir out");
    let _run = site.spawn("tjnl run");
    let extracting = || site.ok("tjnl status --json").json()[0]["queues"][0]["extracting"] == true;
    eventually("the run holds the queue", extracting);
    site.run("tjnl extract QUE01 --dir out --until DAYEND").exits(1).says("--id");
    let job = site.spawn("tjnl extract QUE01 --dir out --until DAYEND --id d1 --json");
    site.feed(&insert(1)).exits(0);
    site.ok("tjnl checkpoint DAYEND --id d1");
    let period = job.wait().exits(0).json();
    let day: String =
        period.iter().map(|batch| site.read(batch["path"].as_str().unwrap())).collect();
    assert_eq!(ids(&json_lines(&day)), [1]);
    assert_eq!(period.last().unwrap()["checkpoint_id"], "d1");
}

#[test]
fn a_period_is_listed_whole_whoever_extracted_it() {
    let site = fed([1]);
    for checkpoint in ["DAYEND --id d1", "HOUR", "DAYEND --id d2", "HOUR"] {
        site.ok(&format!("tjnl checkpoint {checkpoint}"));
    }
    site.ok("tjnl run --once");
    let all = site.ok("tjnl extract QUE01 --dir out --format jsonl --json").json();
    let period = site.ok("tjnl extract QUE01 --dir out --until DAYEND --id d2 --json").json();
    assert_eq!(period, all[1..3]);
}

#[test]
fn a_full_queue_holds_up_no_other_and_loses_nothing() {
    let site = Site::with_config(
        "source = 'feed:'\n[[distribute]]\nqueue = 'FULL'\n[[distribute]]\nqueue = 'FREE'",
    );
    site.ok("tjnl queue create FULL --max-messages 2");
    site.feed(&(1..=3).map(insert).collect::<String>()).exits(0);
    site.run("tjnl run --once").exits(1).says("FULL: the queue is full");
    for (queue, file, expected) in
        [("FULL", "a", &[1, 2][..]), ("FREE", "b", &[1, 2, 3]), ("FULL", "c", &[3])]
    {
        site.ok(&format!("tjnl extract {queue} -f {file}.jsonl"));
        assert_eq!(ids(&json_lines(&site.read(format!("{file}.jsonl")))), expected);
        site.ok("tjnl run --once");
    }
}

#[test]
fn a_second_process_in_a_role_is_refused_and_a_dead_one_leaves_no_lock() {
    let site = Site::new();
    site.ok("tjnl init feed: --dir out");
    let (run, mut feed) = (site.spawn("tjnl run"), site.spawn("tjnl feed -"));
    let lines = insert(1) + "{\"op\":\"checkpoint\",\"name\":\"A\"}\n";
    feed.child.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
    eventually("a batch appears", || !site.files("out", ".jsonl").is_empty());

    site.feed(&insert(9)).exits(1).says("another process");
    site.run("tjnl run --once --only distribute").exits(1).says("another process");
    site.run("tjnl extract QUE01 -f x").exits(1).says("another process");
    let status = &site.ok("tjnl status --json").json()[0];
    assert_eq!([&status["capture"]["running"], &status["queues"][0]["extracting"]], [true, true]);

    run.signal(Signal::KILL);
    feed.signal(Signal::KILL);
    site.feed(&insert(2)).exits(0);
    site.ok("tjnl run --once");
    let all: String = site.files("out", ".jsonl").iter().map(|file| site.read(file)).collect();
    assert_eq!(ids(&json_lines(&all)), [1, 2]);
}

#[test]
fn sigint_and_sigterm_stop_a_run_cleanly() {
    let site = fed([1]);
    for signal in [Signal::INT, Signal::TERM] {
        let run = site.spawn("tjnl run");
        eventually("it is running", || run.stderr().contains("is running"));
        run.signal(signal).exits(0).says("has stopped");
    }
}

#[test]
fn a_stream_that_is_stopped_is_not_to_be_fed_again() {
    let site = fed([1]);
    let mut feed = site.spawn("tjnl feed -");
    let _open = feed.child.stdin.take();
    eventually("it feeds", || {
        site.ok("tjnl status --json").json()[0]["capture"]["running"] == true
    });
    feed.signal(Signal::TERM).exits(1).says("send only the transactions that follow");
}

#[test]
fn a_failed_init_leaves_nothing_and_a_second_overwrites_nothing() {
    let site = Site::new();
    assert_ne!(site.run("tjnl init sqlite:missing.db").says("missing.db").status, Some(0));
    site.run("tjnl init shop.db").exits(2).says("sqlite:FILE");
    site.run("tjnl init feed: --snapshot").exits(2);
    site.run("tjnl init feed: --queue-store elsewhere").exits(2).says("`queue_store`");
    site.run("tjnl status").exits(2).says("tjnl init");
    assert_eq!(site.files("", ""), Vec::<std::path::PathBuf>::new());

    site.ok("tjnl init feed: --table a\"b");
    let config = site.read("tjnl.toml");
    site.run("tjnl init sqlite:other.db").exits(2).says("never overwritten");
    assert_eq!(site.read("tjnl.toml"), config);
}

#[test]
fn a_wrong_key_or_value_names_its_line_and_the_nearest_right_one() {
    for (config, expected) in [
        ("\nsorce = \"postgres://u:secret@h/d\"", "line 2: unknown field `sorce`, expected one of"),
        (
            "source = \"postgress://u:secret@h/d\"",
            "line 1: unknown kind of source `postgress`; did you mean `postgres`",
        ),
        ("source = \"postgres://u:secret@h/d", "line 1"),
        (
            "[[distribute]]\nqueue = \"Q\"\nomit_invaild = true",
            "line 3: unknown field `omit_invaild`, expected one of",
        ),
        (
            "[[distribute]]\nqueue = \"Q\"\nupdate = \"delete_insert\"",
            "line 3: unknown value \"delete_insert\"; did you mean `delete-insert`",
        ),
        (
            "[[distribute]]\nqueue = \"Q\"\ncapture = \"mian\"",
            "line 3: there is no [capture.mian]; did you mean `main`",
        ),
        (
            "[[distribute]]\nqueue = \"Q\"\nmax_message = 255",
            "line 3: max_message is 255 bytes; it must be from 256",
        ),
        (
            "[[distribute]]\nqueue = \"Q\"\n[[distribute]]\nqueue = \"q\"",
            "line 4: queue q has a [[distribute]] already",
        ),
        ("[[distribute]]\nqueue = \"1Q\"", "line 2: a queue's name"),
        ("\n\nmax_batch_size = \"4MiB\"", "line 3: a batch size of 4194304 bytes is too small"),
        ("max_batch_size = \"64MiBs\"", "line 1: expected a size such as 64MiB"),
        ("[capture.a]\ncheckpoints = [\"*END\"]", "line 2: \"*END\" is not a checkpoint name"),
        (
            "source = \"sqlite:${TJNL_TEST_UNSET}\"",
            "line 1: the environment variable TJNL_TEST_UNSET is not set",
        ),
        ("\u{0}s\u{0}o", "save the file as UTF-8"),
    ] {
        let ran = Site::with_config(config).run("tjnl status").exits(2).says(expected);
        assert!(!ran.stderr.contains("secret"), "{}", ran.stderr);
    }
}

#[test]
fn a_hand_written_configuration_works_as_windows_saves_it_and_from_elsewhere() {
    let site = Site::new();
    std::fs::create_dir(site.path("etc")).unwrap();
    let lines = [
        "\u{FEFF}source = \"FEED:\"",
        "",
        "[[distribute]]",
        "queue = \"Ledger\"",
        "max_message = \"1 kib\"",
        "[[extract]]",
        "queue = \"LEDGER\"",
        "dir = \"out\"",
        "format = \"JSONL\"",
    ];
    site.write("etc/shop.toml", lines.join("\r\n"));
    site.write("changes", insert(5));
    site.ok("tjnl feed changes --config etc/shop.toml");
    site.ok("tjnl --config etc/shop.toml run --once");
    assert_eq!(ids(&json_lines(&site.read("etc/out/Ledger-0000000001.jsonl"))), [5]);

    site.write("etc/other.toml", "system = \"OTHER\"\nsource = \"feed:\"");
    site.run("tjnl feed changes --config etc/other.toml").exits(2).says("its own state_dir");
}
