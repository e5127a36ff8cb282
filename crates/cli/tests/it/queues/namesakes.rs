//! Two systems of one name that transmit to one queue.

use super::{fed, show, transactions};
use crate::harness::Site;

fn link(site: &Site, queue: &str, to: &Site) {
    site.ok(&format!("tjnl address add far {}", to.path("").display()));
    site.ok(&format!("tjnl queue create {queue} --kind transmit --address far --remote-queue IN"));
}

fn shop(to: &Site) -> Site {
    let shop = fed("TRM001", "", &["OUT"]);
    link(&shop, "OUT", to);
    shop.feed(&transactions(0..1, 1, "a")).exits(0);
    shop
}

#[test]
fn the_second_keeps_its_messages_until_it_is_said_to_replace_the_first() {
    let hq = Site::with_config("system = \"HQ\"");
    hq.ok("tjnl queue create IN");
    let (first, second) = (shop(&hq), shop(&hq));
    first.ok("tjnl run --once");
    second.run("tjnl run --once").exits(1).says("`tjnl queue forget IN SYSTEM-TRM001`");
    assert_eq!([&show(&hq, "IN")["messages"], &show(&second, "OUT")["messages"]], [1, 1]);
    hq.ok("tjnl queue forget IN SYSTEM-TRM001");
    second.ok("tjnl run --once");
    assert_eq!(show(&hq, "IN")["messages"], 2);
}

#[test]
fn a_relay_does_not_hide_one() {
    let hq = Site::with_config("system = \"HQ\"");
    hq.ok("tjnl queue create IN");
    let relay = Site::with_config("system = \"RELAY\"");
    link(&relay, "IN", &hq);
    shop(&hq).ok("tjnl run --once");
    shop(&relay).ok("tjnl run --once");
    relay.run("tjnl run --once").exits(1).says("another system named TRM001");
    assert_eq!(show(&hq, "IN")["messages"], 1);
}
