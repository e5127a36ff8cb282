//! Output directories: who may read them, and what they remember of a queue.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::{ids, is_unhealthy, rows};
use crate::harness::{Ran, Running, Site};

const EXTRACT: &str = "tjnl extract QUE01 --dir out --format jsonl";

fn feed_site() -> Site {
    let site = Site::new();
    site.ok("tjnl init feed:");
    site
}

fn queue(site: &Site, id: u64) {
    site.feed(&rows([id], 1)).exits(0);
    site.ok("tjnl run --once");
}

/// Runs a script in which `tjnl` is ours.
fn shell(site: &Site, script: &str) -> Ran {
    let mut sh = Command::new("sh");
    sh.arg("-ec").arg(format!("tjnl() {{ \"$TJNL\" \"$@\"; }}; {script}"));
    sh.env("TJNL", env!("CARGO_BIN_EXE_tjnl")).env_remove("TJNL_CONFIG");
    Running::start(sh.current_dir(site.path(""))).wait()
}

/// The path in the last quotes of a message.
fn last_path(ran: &Ran) -> &str {
    ran.stderr.rsplit('"').nth(1).unwrap()
}

#[test]
fn a_restored_state_gives_no_number_again_even_to_an_emptied_directory() {
    let named = "tjnl extract QUE01 -f out/day.jsonl";
    for (first, again) in [(EXTRACT, EXTRACT), (named, named), (EXTRACT, named), (named, EXTRACT)] {
        let site = feed_site();
        fs::create_dir(site.path("out")).unwrap();
        site.copy(".tjnl", "backup");
        queue(&site, 1);
        site.ok(first);
        shell(&site, "find out -type f -delete").exits(0);
        site.copy("backup", ".tjnl");
        queue(&site, 2);
        for _ in 0..2 {
            site.run(again).exits(1).says("up to batch 1 and seq 1").says("older copy");
            is_unhealthy(&site, "--allow-stopped", "older copy");
        }
        assert!(ids(&site, "out").is_empty());
        site.ok("tjnl extract QUE01 --dir rest --format jsonl");
        assert_eq!(ids(&site, "rest"), [2]);
    }
}

#[test]
fn a_queue_that_replaces_another_does_not_count_from_1_in_its_directory_unasked() {
    let site = feed_site();
    queue(&site, 1);
    site.ok(EXTRACT);
    shell(&site, "rm out/*").exits(0);
    site.ok("tjnl queue delete QUE01");
    queue(&site, 2);
    let refused = site.run(EXTRACT).exits(1).says("another queue named QUE01");
    fs::remove_dir_all(last_path(&refused)).unwrap();
    site.ok(EXTRACT);
    assert_eq!(ids(&site, "out"), [2]);
}

#[test]
fn a_state_directory_that_was_moved_goes_on_and_so_does_a_whole_system() {
    let site = feed_site();
    queue(&site, 1);
    site.ok(EXTRACT);
    shell(&site, "cp -r .tjnl state; rm -r .tjnl; sed -i '1i state_dir = \"state\"' tjnl.toml")
        .exits(0);
    queue(&site, 2);
    site.ok(EXTRACT);
    let moved = Site::new();
    shell(&site, &format!("mv * {:?}", moved.path(""))).exits(0);
    queue(&moved, 3);
    moved.ok(EXTRACT);
    assert_eq!(ids(&moved, "out"), [1, 2, 3]);
    moved.ok("tjnl verify out");
}

#[test]
fn a_directory_that_has_had_batches_is_not_made_anew() {
    // The last two are a mount point with nothing mounted, and a dated directory on such a volume.
    for (mishap, dir) in [
        ("rm -r vol/out", "vol/out"),
        ("rm -r vol/out/.staging/*", "vol/out"),
        ("rm -r vol/out; mkdir vol/out", "vol/out"),
        ("rm -r vol", "vol/next"),
    ] {
        let site = feed_site();
        queue(&site, 1);
        site.ok("tjnl extract QUE01 --dir vol/out");
        let before = shell(&site, &format!("{mishap}; find . -path './vol*'")).exits(0).stdout;
        queue(&site, 2);
        let line = format!("tjnl extract QUE01 --dir {dir} --format jsonl");
        let refused = site.run(&line).exits(1).says("is gone");
        assert_eq!(shell(&site, "find . -path './vol*'").stdout, before);
        fs::create_dir_all(last_path(&refused)).unwrap();
        site.ok(&line);
        assert_eq!(ids(&site, dir), [2]);
    }
}

#[test]
fn a_directory_that_is_made_is_closed_to_others_and_one_that_exists_stays_as_it_is() {
    let site = feed_site();
    let mode = |path: &str| fs::metadata(site.path(path)).unwrap().permissions().mode() & 0o777;
    queue(&site, 1);
    shell(&site, "umask 002; tjnl extract QUE01 --dir new/out --format csv").exits(0);
    let made = ["new", "new/out", "new/out/.staging", "new/out/QUE01-0000000001.csv"];
    assert_eq!(made.map(mode), [0o770; 4]);
    queue(&site, 2);
    shell(&site, &format!("umask 022; mkdir out; {EXTRACT}")).exits(0);
    assert_eq!(["out", "out/QUE01-0000000002.jsonl"].map(mode), [0o755, 0o644]);
}

#[test]
fn a_url_of_an_unknown_kind_is_no_directory() {
    let site = feed_site();
    queue(&site, 1);
    for line in [
        "tjnl extract QUE01 --dir gs://bucket/cdc",
        "tjnl extract QUE01 --dir sftp://me:secret@host/cdc",
        "tjnl extract QUE01 --dir host:/cdc",
        "tjnl extract QUE01 -f gs://bucket/day.jsonl",
        "tjnlgetmsg -f s3://bucket/day QUE01",
        "tjnl init feed: --config new.toml --dir az://bucket/cdc",
    ] {
        assert!(!site.run(line).exits(2).says("local").stderr.contains("secret"));
    }
    let config = site.read("tjnl.toml");
    for (dir, words) in [("gs://bucket/cdc", "cannot go to `gs:`"), ("~/out", "${HOME}")] {
        site.write("tjnl.toml", format!("{config}[[extract]]\nqueue = 'QUE01'\ndir = '{dir}'\n"));
        site.run("tjnl run --once").exits(2).says(words);
    }
    assert_eq!(site.files("", ""), [".tjnl", "tjnl.toml"].map(|name| site.path(name)));
    site.write("tjnl.toml", config);
    site.ok("tjnl extract QUE01 --dir ./s3:/meant");
}

#[test]
fn a_period_that_went_to_another_directory_is_listed_where_it_is_and_fails() {
    let site = feed_site();
    let until =
        |dir| format!("tjnl extract QUE01 --dir {dir} --format jsonl --until X --id 1 --json");
    site.ok("tjnl checkpoint X --id 1");
    queue(&site, 1);
    site.ok(&until("out"));
    let path = site.path("out/QUE01-0000000001.jsonl").canonicalize().unwrap();
    for is_moved in [false, true] {
        let listed = site.run(&until("other")).exits(1).says("another directory").json();
        assert_eq!((listed.len(), listed[0]["path"].as_str()), (1, path.to_str()));
        assert_eq!(listed[0]["moved"].as_bool().unwrap_or(false), is_moved);
        let _ = fs::remove_file(&path);
    }
    fs::rename(site.path("out"), site.path("renamed")).unwrap();
    assert_eq!(site.ok(&until("renamed")).json()[0]["path"], "renamed/QUE01-0000000001.jsonl");
}

#[test]
fn sixty_queues_have_their_output_under_1024_open_files_and_too_low_a_limit_is_refused() {
    let section = |n| {
        format!(
            "[[distribute]]\nqueue = 'Q{n}'\n[[extract]]\nqueue = 'Q{n}'\ndir = 'out'\nformat = 'jsonl'\n"
        )
    };
    let site = Site::with_config(&format!(
        "source = 'feed:'\n{}",
        String::from_iter((0..60).map(section))
    ));
    site.feed(&rows([1], 1)).exits(0);
    shell(&site, "ulimit -n 512; tjnl run --once").exits(2).says("the hard limit is 512");
    shell(&site, "ulimit -n 1024; ulimit -Sn 64; tjnl run --once").exits(0);
    assert_eq!(ids(&site, "out"), [1; 60]);
}
