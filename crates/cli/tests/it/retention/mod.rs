//! What a queue retains.

#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod restores;

use crate::harness::{Site, eventually};

#[test]
fn the_configuration_sets_it_and_a_queue_may_differ() {
    let site = Site::with_config("");
    let shown = |line: &str| site.ok(&format!("tjnl queue {line}")).stdout;
    assert!(shown("create A").contains("retention  7 days, up to 1.00 GiB"));
    assert!(shown("create B --retain 36h").contains("36 hours, up to 1.00 GiB"));
    site.write("tjnl.toml", "retain = '30d'\nretain_size = '2GiB'");
    assert!(shown("show B").contains("36 hours, up to 2.00 GiB"));
    assert!(
        shown("alter B --retain default --retain-size 1MiB").contains("30 days, up to 1.00 MiB")
    );

    site.ok("tjnl queue put A one two");
    site.ok("tjnl queue get A --all");
    assert!(shown("show A").contains("retained   2 delivered messages"));
    site.write("tjnl.toml", "retain = 0");
    assert!(shown("show A").contains("retention  none"));
    assert!(!shown("show A").contains("retained"));

    site.run("tjnl queue create M --memory --retain 1d").exits(2).says("only a persistent");
    site.write("tjnl.toml", "retain = 'a week'");
    site.run("tjnl queue list").exits(2).says("expected a time");
}

#[test]
fn a_run_ends_it_by_time_on_an_idle_queue() {
    let site = Site::with_config("sweep_every = '20ms'");
    site.write("long", vec![b'x'; 33 << 20]);
    site.ok("tjnl queue create Q");
    site.ok("tjnl queue put Q --file long");
    site.ok("tjnl queue put Q short");
    site.ok("tjnl queue get Q --all");
    let segments = || site.files(".tjnl/queues/Q/messages", ".seg").len();
    site.ok("tjnl queue sweep");
    assert_eq!(segments(), 2);
    let _run = site.spawn("tjnl run --only sweep");
    site.ok("tjnl queue alter Q --retain 1s");
    eventually("the delivered segment goes", || segments() == 1);
}
