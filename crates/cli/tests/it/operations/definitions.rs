//! What a capture definition lets through, and a run that began with an older one.

use crate::harness::Site;

#[test]
fn a_definition_takes_every_checkpoint_unless_it_lists_some() {
    let site = Site::with_config(
        "source = 'feed:'\n[capture.main]\n[capture.none]\ncheckpoints = []\n\
         [[distribute]]\nqueue = 'ALL'\ncapture = 'main'\n\
         [[distribute]]\nqueue = 'NONE'\ncapture = 'none'\n",
    );
    site.ok("tjnl checkpoint DAYEND");
    site.ok("tjnl run --once");
    assert_eq!(site.ok("tjnl extract ALL -f a --json").json()[0]["checkpoint"], "DAYEND");
    site.run("tjnl extract NONE -f b").exits(3);
}

#[cfg(feature = "sqlite")]
#[test]
fn a_snapshot_that_would_not_reach_its_queue_is_refused() {
    let config = |tables| {
        format!(
            "source = 'sqlite:a.db'\n[capture.all]\n[capture.some]\ntables = [{tables}]\n\
             [[distribute]]\nqueue = 'Q1'\ncapture = 'all'\n\
             [[distribute]]\nqueue = 'Q2'\ncapture = 'some'\n"
        )
    };
    let site = Site::with_config(&config("'t'"));
    let app = rusqlite::Connection::open(site.path("a.db")).unwrap();
    app.execute_batch("CREATE TABLE t (id); CREATE TABLE u (id); INSERT INTO u VALUES (7)")
        .unwrap();
    site.ok("tjnl init");
    site.run("tjnl snapshot u --queue Q2").exits(2).says("would reach no queue");

    let run = site.spawn("tjnl run");
    crate::harness::eventually("every stage is up", || {
        let stages = super::status(&site)["stages"].take();
        stages.as_array().unwrap().iter().filter(|stage| !stage["since"].is_null()).count() >= 3
            && site.run("tjnl status --check").status == Some(0)
    });
    site.write("tjnl.toml", config("'t', 'u'"));
    for line in ["tjnl snapshot u --queue Q2", "tjnl snapshot"] {
        site.run(line).exits(1).says("distribution to Q2 is running with other `tables`");
    }
    assert!(site.ok("tjnl status").stdout.contains("start `tjnl run` again"));
    run.signal(rustix::process::Signal::TERM).exits(0);

    site.ok("tjnl snapshot u --queue Q2");
    site.ok("tjnl run --once");
    assert_eq!(site.ok("tjnl extract Q2 -f u.jsonl --json").json()[0]["records"], 2);
}
