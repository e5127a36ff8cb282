//! Queues in PostgreSQL.

use serde_json::Value;
use tjnl_testkit::postgres::Cluster;

use super::{fed, rows, show, transactions};
use crate::harness::{Running, Site, eventually};

#[test]
fn two_systems_feed_one_shared_queue_and_a_third_process_extracts() {
    let cluster = Cluster::start();
    let url = cluster.url(&cluster.create_database());
    let (hq, at_hq) = (Site::new(), format!("--queue-store {url} -s HQ"));
    hq.ok(&format!("tjnl store create {at_hq}"));
    hq.ok(&format!("tjnl queue create all --kind shared-receive {at_hq}"));
    let shops = ["EAST", "WEST"].map(|name| {
        let shop = fed(name, "", &["ALL"]);
        shop.ok(&format!("tjnl address add hq {url} --remote-system HQ"));
        shop.ok("tjnl queue create all --kind shared-send --address hq");
        shop
    });

    // The same table has other columns in each, and both number their transactions from 1.
    let mut runs = shops.each_ref().map(|shop| shop.spawn("tjnl run"));
    for round in 0..4 {
        for (shop, column) in shops.iter().zip(["EAST", "WEST"]) {
            shop.feed(&transactions(round * 10..round * 10 + 10, 30, column)).exits(0);
        }
        match round {
            0 | 1 => {
                runs[round as usize].child.kill().unwrap();
                runs[round as usize].child.wait().unwrap();
                runs[round as usize] = shops[round as usize].spawn("tjnl run");
            }
            2 => {
                cluster.crash();
                cluster.resume();
            }
            _ => {}
        }
    }
    for (shop, name) in shops.iter().zip(["EAST", "WEST"]) {
        shop.ok("tjnl checkpoint DAYEND");
        let ran = hq.ok(&format!(
            "tjnl extract ALL --dir out --format jsonl --until DAYEND --json {at_hq}"
        ));
        assert_eq!(ran.json().last().unwrap()["checkpoint_system"], name);
    }

    assert_eq!(shops[0].ok("tjnl status --json").json()[0]["queues"][0]["undistributed_bytes"], 0);
    drop(runs);
    let namesake = fed("EAST", "", &["ALL"]);
    namesake.ok(&format!("tjnl address add hq {url} --remote-system HQ"));
    namesake.ok("tjnl queue create all --kind shared-send --address hq");
    namesake.run("tjnl run --once").exits(1).says("give each its own name");
    namesake.run("tjnl init --restart").exits(1).says("tjnl queue forget");

    let all = rows(&hq, "out");
    for transaction in all.chunks(30) {
        let identity =
            |row: &Value| (row["source"]["system"].clone(), row["transaction"]["id"].clone());
        assert!(transaction.iter().all(|row| identity(row) == identity(&transaction[0])));
    }
    for name in ["EAST", "WEST"] {
        let own = all.iter().filter(|row| row["source"]["system"] == name).map(|row| &row["after"]);
        assert!(own.clone().all(|after| after[name].is_string()));
        let keys =
            own.map(|after| after["id"].as_u64().unwrap() * 30 + after["n"].as_u64().unwrap());
        assert!(keys.eq(0..1200), "{name}");
    }
}

#[test]
fn a_system_keeps_its_queues_in_the_database_and_sweeps_them() {
    let cluster = Cluster::shared();
    let database = cluster.create_database();
    let (url, mut dba) = (cluster.url(&database), cluster.client(&database));
    let shop = fed(
        "SHOP",
        &format!("queue_store = \"{url}\"\nsweep_every = \"50ms\"\nretain = \"1s\""),
        &["Q"],
    );
    shop.run("tjnl run --once").exits(2).says("tjnl store create");
    dba.batch_execute(&shop.ok("tjnl store create --print-sql").stdout).unwrap();
    assert_eq!(shop.ok("tjnl store create --json").json()[0]["changed"], false);
    shop.feed(&transactions(0..3, 2, "a")).exits(0);
    let run = shop.spawn("tjnl run");
    eventually("all is distributed", || show(&shop, "q")["messages"] != 0);
    shop.run("tjnl store drop --force").exits(1).says("in use");

    let elsewhere = Site::new();
    let mut extract = elsewhere.command("tjnlgetmsg -s shop -f day1 Q");
    Running::start(extract.env("TJNL_QUEUE_STORE", &url)).wait().exits(0);
    let lines = elsewhere.ok(&format!("tjnl cat day1 -s shop --queue-store {url}")).json();
    assert_eq!(lines.len(), 6);
    let mut stored = || dba.query("SELECT FROM tjnl_queue.SHOP_MSG_Q", &[]).unwrap().len();
    eventually("the sweeper has run", || stored() == 0);
    drop(run);

    shop.feed(&transactions(3..4, 2, "a")).exits(0);
    shop.ok("tjnl run --once");
    dba.batch_execute("DELETE FROM tjnl_queue.SHOP_MSG_Q").unwrap();
    shop.run("tjnl extract Q -f day2").exits(1).says("were removed");
    shop.run("tjnl store drop").exits(2).says("--force");
    shop.ok("tjnl store drop --force");
    assert!(
        dba.query("SELECT FROM pg_tables WHERE schemaname = 'tjnl_queue'", &[]).unwrap().is_empty()
    );
}

#[test]
fn an_address_names_where_its_password_is() {
    let cluster = Cluster::start();
    cluster
        .client("postgres")
        .batch_execute("CREATE ROLE ann SUPERUSER LOGIN PASSWORD 'hunter2'")
        .unwrap();
    cluster.stop();
    cluster.write_file(
        "pg_hba.conf",
        "host all ann all scram-sha-256\nhost all all all trust\nlocal all all trust\n",
    );
    cluster.resume();
    let hq = Site::with_config(&format!(
        "system = \"HQ\"\nqueue_store = \"{}\"",
        cluster.url("postgres")
    ));
    hq.ok("tjnl store create");
    hq.ok("tjnl queue create q");

    let (shop, url) = (Site::with_config(""), cluster.url_as("ann", "postgres"));
    let clear =
        format!("tjnl address add hq {} --remote-system hq", url.replace("ann@", "ann:hunter2@"));
    assert!(!shop.run(&clear).exits(2).says("--password-file").stderr.contains("hunter2"));
    shop.write("secret", "\u{feff}hunter2\r\n");
    shop.ok(&format!("tjnl address add hq {url} --remote-system hq --password-file secret"));
    assert!(!shop.ok("tjnl address list --json").stdout.contains("hunter2"));
    shop.ok("tjnl queue create q --kind transmit --address hq");
    shop.ok("tjnl queue put q hello");
    shop.ok("tjnl run --once");
    assert_eq!(hq.ok("tjnl queue get q").stdout, "hello\n");
}

#[test]
fn a_store_inside_the_captured_database_is_not_captured() {
    let cluster = Cluster::shared();
    let database = cluster.create_database();
    let (url, mut application) = (cluster.url(&database), cluster.client(&database));
    application
        .batch_execute("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)")
        .unwrap();
    let shop = Site::with_config(&format!(
        "source = \"{url}\"\nqueue_store = \"{url}\"\n[[distribute]]\nqueue = \"Q\""
    ));
    shop.ok("tjnl store create");
    shop.ok("tjnl init --snapshot");
    let run = shop.spawn("tjnl run");
    shop.ok("tjnl queue create later");
    shop.ok("tjnl queue put later hello");
    application.batch_execute("INSERT INTO orders VALUES (2)").unwrap();
    shop.ok("tjnl checkpoint DAYEND");
    shop.ok("tjnl extract Q --dir out --format jsonl --until DAYEND");
    let seen = |row: &Value| format!("{} {}", row["op"], row["source"]["table"]).replace('"', "");
    assert_eq!(
        rows(&shop, "out").iter().map(seen).collect::<Vec<_>>(),
        ["t orders", "r orders", "c orders"]
    );
    drop(run);
    shop.ok("tjnl detach");
    assert_eq!(shop.ok("tjnl queue get later").stdout, "hello\n");
}
