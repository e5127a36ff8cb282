//! A restart on a PostgreSQL server that looks sound, though a gap is stored.

use tjnl_model::journal::JournalWrite;
use tjnl_model::{Fault, FaultKind, Gap, Remedy};
use tjnl_testkit::postgres::Cluster;

use crate::harness::Site;
use crate::table_changes::Writer;

#[test]
fn a_restart_keeps_the_slot_only_if_the_gap_can_be_disproved() {
    let (site, cluster) = (Site::new(), Cluster::shared());
    let database = cluster.create_database();
    let mut app = cluster.client(&database);
    app.batch_execute("CREATE TABLE t (id int PRIMARY KEY)").unwrap();
    site.ok(&format!("tjnl init {}", cluster.url(&database)));
    for (remedy, records) in [(Remedy::Recheck, 1), (Remedy::Restart, 0)] {
        let gap = Fault::new(FaultKind::Gap, "the server was restored").remedy(remedy);
        app.batch_execute(&format!("INSERT INTO t VALUES ({records})")).unwrap();
        Writer::of(&site).0.note_gap(&Gap::from(&gap)).unwrap();
        site.run("tjnl run --once").exits(1).says(&gap.cause());
        site.ok("tjnl init --restart");
        site.ok("tjnl run --once");
        assert_eq!(site.ok("tjnl extract QUE01 --dir out --json").json()[0]["records"], records);
    }
    site.ok("tjnl detach");
}
