//! Retained messages on a disk that runs short.

use super::mounts::{Disk, in_namespace};
use super::{feed_site, ids_in, inserts};
use crate::harness::{Site, eventually};

/// Delivers more than a segment's worth, from a state directory on a disk with plenty of room.
fn deliver_a_segment(site: &Site, disk: &Disk) {
    disk.leave_pages(1 << 18);
    site.write("long", vec![b'x'; 33 << 20]);
    site.ok("tjnl queue create OLD");
    site.ok("tjnl queue put OLD --file long");
    site.ok("tjnl queue put OLD short");
    site.ok("tjnl queue get OLD --all");
    assert_eq!(retained_messages(site), 2);
}

fn retained_messages(site: &Site) -> u64 {
    site.ok("tjnl queue show OLD --json").json()[0]["retained_messages"].as_u64().unwrap()
}

#[test]
fn any_writer_gets_the_retained_space_on_its_own_disk() {
    in_namespace(|namespace| {
        let site = feed_site("");
        let store = Disk::mount(namespace, site.path(".tjnl"));
        let other = Disk::mount(namespace, site.path("other"));
        deliver_a_segment(&site, &store);
        site.feed(&inserts(0..500)).exits(0);
        site.ok("tjnl run --once");

        other.leave_pages(0);
        site.run("tjnl extract Q --dir other --format jsonl").exits(1).says("make room");
        assert_eq!(retained_messages(&site), 2, "that would free nothing on another disk");

        store.leave_pages(0);
        site.ok("tjnl extract Q --dir .tjnl/out --format jsonl");
        assert_eq!(ids_in(&site, &site.files(".tjnl/out", ".jsonl")), Vec::from_iter(0..500));
        assert_eq!(retained_messages(&site), 1);
    });
}

#[test]
fn an_idle_run_makes_room_for_other_programs_on_its_own_disk() {
    in_namespace(|namespace| {
        let site = feed_site("");
        let store = Disk::mount(namespace, site.path(".tjnl"));
        deliver_a_segment(&site, &store);
        site.feed(&inserts(0..5)).exits(0);
        let _run = site.spawn("tjnl run");
        let waiting =
            || site.run("tjnl queue show Q --json").json().iter().any(|q| q["messages"] != 0);
        eventually("the run is up", waiting);
        store.leave_pages(10_000);
        eventually("the retained segment goes", || retained_messages(&site) == 1);
    });
}
