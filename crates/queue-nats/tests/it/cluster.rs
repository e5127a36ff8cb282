//! A stream with replicas.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use tjnl_queue::ErrorKind;
use tjnl_queue_nats::Broker;
use tjnl_testkit::nats::NatsServer;
use tjnl_testkit::queue_contract::{take, transmit};

use crate::{open, receiver, send, sender};

#[track_caller]
fn eventually(mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_done() {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn a_replica_with_no_leader_is_not_believed() {
    let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let hosts = listeners.map(|listener| listener.local_addr().unwrap());
    let routes = hosts.map(|host| format!("nats://{host}"));
    let mut servers = hosts.map(|host| {
        let cluster = format!("cluster {{ name: c, listen: \"{host}\", routes: {routes:?} }}");
        NatsServer::start(&format!("server_name: s{}\n{cluster}", host.port()))
    });
    let broker = Broker::parse(&servers[0].url(), None).unwrap();
    let (near, far) = (sender(&broker), receiver());
    eventually(|| open(&broker, &far).is_ok());
    for stream in ["TJNL_Q", "TJNLATT_Q"] {
        let info = servers[0].request(&format!("$JS.API.STREAM.INFO.{stream}"), "");
        let mut config = info["config"].clone();
        config["num_replicas"] = 3.into();
        servers[0].request(&format!("$JS.API.STREAM.UPDATE.{stream}"), &config.to_string());
    }
    let _ = send(&near, "a");
    eventually(|| transmit(&near).is_ok());
    eventually(|| open(&broker, &far).and_then(|mut receiver| receiver.step()).is_ok());

    servers[1..].iter_mut().for_each(NatsServer::kill);
    eventually(|| {
        open(&broker, &far).is_err_and(|error| {
            assert_eq!(error.kind(), ErrorKind::Transient);
            error.to_string().contains("has no leader")
        })
    });
    assert_eq!(take(&far, "in").unwrap(), "a");
}
