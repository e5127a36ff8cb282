//! The PostgreSQL store against the contract and the model, and what only a server can suffer.

mod faults;
mod retention;
mod silence;
mod tables;

use std::cell::Cell;

use tjnl_pg_connect::postgres::Client;
use tjnl_queue::Manager;
use tjnl_queue_postgres::{PostgresStore, Target};
use tjnl_testkit::postgres::Cluster;
use tjnl_testkit::queue_contract::{check_contract, check_model};

fn store(url: &str, system: &str) -> PostgresStore {
    PostgresStore::new(Target::parse(url).unwrap(), system).unwrap()
}

fn system(url: &str, name: &str) -> Manager {
    let store = store(url, name);
    assert!(store.create_tables().unwrap());
    Manager::new(store)
}

/// System `S` with the local queue `Q` in a database of its own, and a DBA's connection to that.
fn set_up(cluster: &Cluster) -> (Manager, Client) {
    let database = cluster.create_database();
    let queues = system(&cluster.url(&database), "s");
    queues.ensure_local("q").unwrap();
    (queues, cluster.client(&database))
}

fn count(client: &mut Client, from: &str) -> i64 {
    client.query_one(&format!("SELECT count(*) FROM {from}"), &[]).unwrap().get(0)
}

#[test]
fn keeps_the_contract() {
    let cluster = Cluster::shared();
    let (url, count) = (cluster.url(&cluster.create_database()), Cell::new(0));
    // Names of the greatest length, so that a table's name would show it if it were cut.
    check_contract(&|| system(&url, &format!("S{:07}", count.replace(count.get() + 1))));
}

#[test]
fn follows_the_model() {
    check_model(&set_up(Cluster::shared()).0, 24);
}
