//! Programs that are told of batches.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::again::{feed, site};
use crate::harness::{Site, eventually, json_lines};

const BOTH: &str = "format = 'jsonl'\non_batch = ['./hook', 'batch {batch}', '{path}']\n\
                    on_checkpoint = ['./hook', '{checkpoint} {checkpoint_id}']";

/// A system whose program `hook` runs `script`, and then notes its first argument in `log`.
fn hooked(lines: &str, script: &str) -> Site {
    let site = site(lines);
    site.write("hook", format!("#!/bin/sh\n{script}\nprintf '%s\\n' \"$1\" >> log\n"));
    fs::set_permissions(site.path("hook"), fs::Permissions::from_mode(0o755)).unwrap();
    site
}

fn log(site: &Site) -> Vec<String> {
    let text = fs::read_to_string(site.path("log")).unwrap_or_default();
    text.lines().map(str::to_owned).collect()
}

fn status(site: &Site) -> String {
    site.run("tjnl status --check --allow-stopped").stdout
}

#[test]
fn each_runs_in_order_with_the_summary_and_its_arguments_as_text() {
    let site = hooked(BOTH, "cat >> input; echo noise; [ -z \"$2\" ] || [ -s \"$2\" ] || exit 9");
    feed(&site, 1, Some(("DAY", "$(touch x); {path}")));
    feed(&site, 2, None);
    fs::create_dir(site.path("elsewhere")).unwrap();
    let mut run = site.command("tjnl run --once --json --config ../tjnl.toml");
    let ran = crate::harness::Running::start(run.current_dir(site.path("elsewhere"))).wait();
    assert_eq!(ran.exits(0).says("noise").json().len(), 2);
    assert_eq!(log(&site), ["batch 1", "DAY $(touch x); {path}", "batch 2"]);
    let input = json_lines(&site.read("input"));
    assert_eq!(input[0], input[1]);
    assert_eq!((&input[2]["queue"], &input[2]["records"]), (&"Q".into(), &2.into()));
    site.ok("tjnl run --once");
    site.ok("tjnl extract Q --again --batch 1 --dir again");
    assert_eq!(log(&site).len(), 3);
}

#[test]
fn a_failure_is_retried_shows_in_status_and_holds_back_the_next_batch() {
    let site = hooked(BOTH, "[ -e mended ] || exit 7");
    feed(&site, 1, Some(("DAY", "mon")));
    feed(&site, 2, Some(("DAY", "tue")));
    let run = site.spawn("tjnl run");
    eventually("status shows it", || status(&site).contains("on_batch of batch 1"));
    assert!(site.run("tjnl status --check").exits(1).stdout.contains("exit status: 7"));
    assert_eq!(site.files("out", ".jsonl").len(), 1);
    site.write("mended", "");
    eventually("it is healthy", || site.run("tjnl status --check").status == Some(0));
    eventually("all have run", || log(&site).len() == 4);
    assert_eq!(log(&site), ["batch 1", "DAY mon", "batch 2", "DAY tue"]);
    run.signal(Signal::TERM).exits(0);
}

#[test]
fn a_program_that_takes_too_long_is_ended_with_its_children_and_run_again() {
    let script = "if mkdir once; then sleep 600 & echo $! > child; wait; fi";
    let site = hooked(&format!("{BOTH}\nhook_timeout = '2s'"), script);
    feed(&site, 1, None);
    site.ok("tjnl run --once").says("time limit of 2s");
    assert_eq!(log(&site), ["batch 1"]);
    let stat = format!("/proc/{}/stat", site.read("child").trim());
    eventually("it is gone", || fs::read_to_string(&stat).ok().is_none_or(|it| it.contains(") Z")));
}

#[test]
fn after_a_kill_it_runs_again_but_not_beside_the_one_that_was_left() {
    let script = "mkdir busy || echo overlap >> log\n\
                  for i in $(seq 6000); do [ -e go ] && break; sleep 0.02; done; rmdir busy";
    let site = hooked(BOTH, script);
    feed(&site, 1, Some(("DAY", "mon")));
    let run = site.spawn("tjnl run");
    eventually("it runs", || site.path("busy").exists());
    run.signal(Signal::KILL);
    site.write("tjnl.toml", site.read("tjnl.toml") + "hook_timeout = '200ms'\n");
    site.run("tjnl extract Q --dir out").exits(1).says("of an earlier run has not ended");
    site.write("tjnl.toml", site.read("tjnl.toml").replace("200ms", "5m"));
    let run = site.spawn("tjnl run --once");
    site.write("go", "");
    run.wait().exits(0);
    assert_eq!(log(&site), ["batch 1", "batch 1", "DAY mon"]);
}

#[test]
fn a_job_runs_them_too_and_those_that_fail_stay_owed() {
    let site = hooked(BOTH, "[ -e mended ] || exit 1");
    feed(&site, 1, Some(("DAY", "mon")));
    feed(&site, 2, None);
    site.ok("tjnl run --once --only distribute");
    site.run("tjnl extract Q --dir out").exits(1).says("The batch is published");
    assert!(status(&site).contains("on_batch of batch 1"));
    let owed = || site.run("tjnl status").stdout;
    assert!(owed().contains("the hooks of queue Q have yet to run for 2 batches"));
    site.write("mended", "");
    site.run("tjnl extract Q --dir out").exits(3);
    assert!(!owed().contains("yet to run"));
    assert_eq!(log(&site), ["batch 1", "DAY mon", "batch 2"]);
}

#[test]
fn a_new_hook_starts_with_the_next_batch() {
    let site = hooked("format = 'jsonl'", "");
    let plain = site.read("tjnl.toml");
    for id in 1..=4 {
        let hook = if id % 2 == 0 { "on_batch = ['./hook', '{batch}']" } else { "" };
        site.write("tjnl.toml", format!("{plain}{hook}"));
        feed(&site, id, None);
        site.ok("tjnl run --once");
    }
    assert_eq!(log(&site), ["2", "4"]);
}

#[test]
fn a_wrong_hook_is_refused_with_its_line() {
    for (line, words) in [
        ("on_batch = './load {path}'", "no shell reads it"),
        ("on_batch = []", "must name a program"),
        ("on_checkpoint = ['./load', '{pth}']", "did you mean {path}?"),
        ("hook_timeout = '0'", "more than 0"),
    ] {
        site(line).run("tjnl run --once").exits(2).says("line 7").says(words);
    }
}

#[test]
fn a_job_that_publishes_and_then_fails_runs_them_and_has_the_format_of_its_directory() {
    let site = hooked(BOTH, "");
    feed(&site, 1, Some(("DAY", "mon")));
    site.ok("tjnl run --once --only distribute");
    site.run("tjnl extract Q --dir ./out --until DAY --id tue --timeout 0").exits(1);
    assert_eq!(log(&site), ["batch 1", "DAY mon"]);
    assert_eq!(site.files("out", ".jsonl").len(), 1);
}
