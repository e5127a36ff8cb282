//! A whole flow through NATS, with every party killed in turn.

use std::time::Duration;

use tjnl_testkit::nats::NatsServer;

use super::{fed, rows, show, transactions};
use crate::harness::{Running, Site, eventually};

const RECEIVER: &str = r#"
system = "HQ"

[[receive]]
queue = "IN"
address = "broker"
remote_queue = "ORDERS"

[[extract]]
queue = "IN"
dir = "out"
format = "jsonl"
every = "20ms"
"#;

fn set_up(broker: &NatsServer) -> (Site, Site) {
    let (shop, hq) = (fed("SHOP", "", &["ORDERS", "COPY"]), Site::with_config(RECEIVER));
    for site in [&shop, &hq] {
        site.ok(&format!("tjnl address add broker {}", broker.url()));
    }
    shop.ok("tjnl queue create orders --kind transmit --address broker");
    (shop, hq)
}

#[test]
fn the_far_extraction_equals_a_local_one_while_each_party_is_killed() {
    // Small parcels, so that a transfer takes many steps and a kill can fall between them.
    let mut broker = NatsServer::start("max_payload: 1024");
    let (shop, hq) = set_up(&broker);
    let parties = [
        (&shop, "tjnl run --only distribute"),
        (&shop, "tjnl run --only transmit"),
        (&hq, "tjnl run --only transmit"),
        (&hq, "tjnl run --only extract"),
    ];
    let mut running: Vec<Option<Running>> = parties.iter().map(|p| Some(p.0.spawn(p.1))).collect();
    let (mut random, mut fed) = (fastrand::Rng::with_seed(6), String::new());
    for round in 0..24 {
        // A new column now and then is a new layout, which must arrive ahead of its rows.
        fed += &transactions(round * 5..round * 5 + 5, 40, &format!("c{}", round / 5));
        shop.write("changes.jsonl", &fed);
        let victim = round as usize % 6;
        if victim == 5 {
            let _source = shop.spawn("tjnl feed changes.jsonl");
            std::thread::sleep(Duration::from_millis(random.u64(..40)));
        }
        shop.ok("tjnl feed changes.jsonl");
        std::thread::sleep(Duration::from_millis(random.u64(20..200)));
        if let Some((site, line)) = parties.get(victim) {
            running[victim] = None;
            running[victim] = Some(site.spawn(line));
        } else if victim == 4 {
            broker.restart();
        }
    }
    shop.ok("tjnl checkpoint DAYEND");
    shop.ok("tjnl extract COPY --dir out --format jsonl --until DAYEND");
    eventually("the checkpoint has come through", || {
        for party in running.iter_mut().flatten() {
            assert!(party.child.try_wait().unwrap().is_none(), "{}", party.stderr());
        }
        hq.ok("tjnl status --json").json()[0]["queues"][0]["last_checkpoint"] == "DAYEND"
    });
    let local = rows(&shop, "out");
    assert_eq!(local.len(), 24 * 5 * 40);
    assert!(rows(&hq, "out") == local);
}

#[test]
fn a_last_unit_that_the_broker_loses_makes_the_receiver_unhealthy() {
    let mut broker = NatsServer::start("");
    let (shop, hq) = set_up(&broker);
    shop.feed(&transactions(0..1, 2, "a")).exits(0);
    broker.lose(|_| _ = shop.ok("tjnl run --once"));
    shop.ok("tjnl run --once");
    hq.run("tjnl run --once").exits(1).says("were lost on the way").says("accept-gap IN");
    hq.run("tjnl status --check --allow-stopped").exits(1);
}

#[test]
fn what_the_stream_has_lost_stops_extraction_until_it_is_accepted() {
    let broker = NatsServer::start("");
    let (shop, hq) = set_up(&broker);
    let send = |ids| (shop.feed(&transactions(ids, 2, "a")).exits(0), shop.ok("tjnl run --once"));
    send(0..1);
    assert_eq!(show(&shop, "orders")["messages"], 0);
    broker.request("$JS.API.STREAM.PURGE.TJNL_ORDERS", "");
    send(1..2);
    hq.run("tjnl run --once").exits(1).says("TJNL_ORDERS no longer had").says("accept-gap IN");
    hq.ok("tjnl queue accept-gap IN");
    hq.run("tjnl address remove broker").exits(2).says("[[receive]]");
    hq.ok("tjnl run --once");
    assert!(rows(&hq, "out").iter().map(|row| &row["after"]["id"]).eq([1, 1].iter()));
}
