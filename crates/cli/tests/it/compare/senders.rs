//! A queue that several systems fill.

use tjnl_testkit::postgres::Cluster;
use tjnl_testkit::sqlite::Shell;

use super::{Pair, compare, differing};
use crate::harness::Site;

const ORDERS: &str = "PRAGMA journal_mode = WAL;
    CREATE TABLE orders (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO orders VALUES (1, 1);";

/// A system that distributes its own `shop.db` to the queue `OUT`, which these commands make.
fn branch(name: &str, commands: &[&str]) -> (Site, Shell) {
    let site = Site::with_config(&format!(
        "system = '{name}'\nsource = 'sqlite:shop.db'\n[[distribute]]\nqueue = 'OUT'\n"
    ));
    let mut source = Shell::open(&site.path("shop.db"));
    source.run(&format!("{ORDERS} INSERT INTO orders VALUES (2, 2);"));
    for command in commands.iter().chain(&["tjnl init --snapshot", "tjnl run --once"]) {
        site.ok(command);
    }
    (site, source)
}

#[test]
fn a_system_that_transmits_has_its_own_tables_compared() {
    let Pair { site, mut copy, .. } = Pair::start(ORDERS);
    let address = format!("tjnl address add HQ {}", site.path("").display());
    let (other, mut source) = branch(
        "EAST",
        &[&address, "tjnl queue create OUT --kind transmit --address HQ --remote-queue Q"],
    );
    site.ok("tjnl run --once");
    let sender = format!("--sender {}", other.path("tjnl.toml").display());
    source.run("UPDATE orders SET n = 7;");
    assert_eq!(compare(&site, &sender, 0)["tables"][0]["waiting_changes"], 2);

    copy.run("INSERT INTO east_orders VALUES (3, 3);");
    assert_eq!(compare(&site, "", 0)["other_systems"][0], "EAST");
    assert_eq!(
        differing(&compare(&site, &format!("{sender} --mend"), 0)["mended"]),
        ["orders 0 1 0"]
    );
    assert_eq!(copy.run("SELECT sum(n) FROM east_orders; SELECT sum(n) FROM orders;"), "14\n1");
}

#[test]
fn systems_that_share_a_queue_are_compared_one_by_one() {
    let store = Cluster::shared().url(&Cluster::shared().create_database());
    let site = Site::with_config(&format!(
        "system = 'HQ'\nqueue_store = '{store}'\n[[apply]]\nqueue = 'Q'\ntarget = 'sqlite:copy.db'\n"
    ));
    site.ok("tjnl store create");
    site.ok("tjnl queue create Q --kind shared-receive");
    let address = format!("tjnl address add HQ {store} --remote-system HQ");
    let commands =
        [&address, "tjnl queue create OUT --kind shared-send --address HQ --remote-queue Q"];
    let mut branches = ["EAST", "WEST"].map(|name| branch(name, &commands));
    site.ok("tjnl apply Q");
    site.run("tjnl compare Q").exits(2).says("--sender");
    Shell::open(&site.path("copy.db")).run("DELETE FROM west_orders WHERE id = 1;");
    for ((branch, source), status) in branches.iter_mut().zip([0, 1]) {
        source.run("DELETE FROM orders WHERE id = 2;");
        compare(&site, &format!("--sender {}", branch.path("tjnl.toml").display()), status);
    }
}
