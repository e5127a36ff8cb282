//! A journal or a queue that takes the place of another.

use crate::basics::{fed, ids, insert};
use crate::harness::{Site, json_lines};

#[test]
fn a_lost_journal_is_a_gap_whose_remedy_works_and_reuses_no_transaction_id() {
    let site = fed([1]);
    site.ok("tjnl run --once");
    std::fs::remove_dir_all(site.path(".tjnl/journal")).unwrap();
    site.feed(&insert(9)).exits(1).says("tjnl init --restart");
    site.run("tjnl run --once").exits(1).says("tjnl init --restart");
    assert!(site.ok("tjnl init --restart").stdout.contains("only what is new"));
    site.feed(&insert(2)).exits(0);
    site.ok("tjnl run --once");
    site.ok("tjnl extract QUE01 -f all.jsonl");
    let lines = json_lines(&site.read("all.jsonl"));
    assert_eq!(ids(&lines), [1, 2]);
    assert_ne!(lines[0]["transaction"]["id"], lines[1]["transaction"]["id"]);
}

#[test]
fn a_rebuilt_queue_repeats_nothing_and_starts_with_a_gap_unless_it_was_deleted_drained() {
    let site = fed([1]);
    let extracted = |file: &str| {
        site.ok(&format!("tjnl extract QUE01 -f {file}.jsonl"));
        ids(&json_lines(&site.read(format!("{file}.jsonl"))))
    };
    site.ok("tjnl run --once");
    assert_eq!(extracted("a"), [1]);
    site.ok("tjnl queue delete QUE01");
    site.feed(&insert(2)).exits(0);
    site.ok("tjnl run --once");
    assert_eq!(extracted("b"), [2]);

    std::fs::remove_dir_all(site.path(".tjnl/queues")).unwrap();
    site.feed(&insert(3)).exits(0);
    site.ok("tjnl run --once").says("starts with a gap");
    site.run("tjnl extract QUE01 -f c.jsonl").exits(1).says("has been replaced");
    site.ok("tjnl queue accept-gap QUE01");
    assert_eq!(extracted("c"), [3]);
}

#[test]
fn a_removed_position_is_kept_exactly_though_a_crash_left_the_journals_copy_behind() {
    for removal in ["delete QUE01", "forget QUE01 TRM001"] {
        let site = fed([1]);
        site.ok("tjnl run --once");
        let copy = ".tjnl/journal/QUE01.reader";
        let behind = std::fs::read(site.path(copy)).unwrap();
        site.feed(&insert(2)).exits(0);
        site.ok("tjnl run --once");
        site.write(copy, behind);
        site.ok("tjnl extract QUE01 -f a.jsonl");
        site.ok(&format!("tjnl queue {removal}"));
        site.feed(&insert(3)).exits(0);
        site.ok("tjnl run --once");
        site.ok("tjnl extract QUE01 -f b.jsonl");
        assert_eq!(ids(&json_lines(&site.read("b.jsonl"))), [3], "{removal}");
    }
}

#[test]
fn a_removed_position_of_a_newer_version_is_refused_and_a_torn_one_is_a_gap() {
    for torn in [&b""[..], b"\x01", b"\0\0\0\0"] {
        let site = fed([1]);
        site.ok("tjnl run --once");
        site.ok("tjnl extract QUE01 -f a.jsonl");
        site.ok("tjnl queue delete QUE01");
        let note = ".tjnl/removed/QUE01";
        site.write(note, "\x03later");
        site.feed(&insert(2)).exits(1).says("upgrade this program");
        site.run("tjnl run --once").exits(1).says("upgrade this program");
        assert_eq!(site.read(note), "\x03later");

        site.write(note, torn);
        site.ok("tjnl run --once").says("starts with a gap");
    }
}

#[test]
fn a_restored_journal_takes_no_feed_though_the_queue_that_knew_has_been_deleted() {
    let site = fed([1]);
    site.copy(".tjnl/journal", "backup");
    site.feed(&insert(2)).exits(0);
    site.ok("tjnl run --once");
    site.ok("tjnl extract QUE01 -f a.jsonl");
    site.copy("backup", ".tjnl/journal");
    site.ok("tjnl queue delete QUE01");
    site.feed(&insert(3)).exits(1).says("tjnl init --restart");
    site.ok("tjnl init --restart");
    site.feed(&insert(3)).exits(0);
    site.ok("tjnl run --once");
    site.ok("tjnl extract QUE01 -f b.jsonl");
    assert_eq!(ids(&json_lines(&site.read("b.jsonl"))), [3]);
}

#[test]
fn the_remedy_for_a_lost_journal_works_for_a_shared_queue_of_the_systems_own() {
    let site = Site::with_config("source = 'feed:'\n[[distribute]]\nqueue = 'Q'");
    site.ok("tjnl queue create Q --kind shared-receive --message-length 32KiB");
    site.feed(&insert(1)).exits(0);
    site.ok("tjnl run --once");
    std::fs::remove_dir_all(site.path(".tjnl/journal")).unwrap();
    site.run("tjnl init --restart").exits(1).says("tjnl queue forget");
    site.ok("tjnl queue forget Q TRM001");
    site.ok("tjnl init --restart");
    site.feed(&insert(2)).exits(0);
    site.ok("tjnl run --once");
    site.ok("tjnl extract Q -f all.jsonl");
    assert_eq!(ids(&json_lines(&site.read("all.jsonl"))), [1, 2]);
}

#[test]
fn deleting_a_stand_in_does_not_account_for_the_queue_that_was_lost() {
    let site = fed([1]);
    site.ok("tjnl run --once");
    std::fs::remove_dir_all(site.path(".tjnl/queues")).unwrap();
    site.run("tjnl extract QUE01 -f a.jsonl").exits(3);
    site.ok("tjnl queue delete QUE01");
    site.ok("tjnl run --once").says("starts with a gap");
}
