//! Credentials and TLS.

use std::process::Command;

use tjnl_queue::ErrorKind;
use tjnl_queue_nats::Broker;
use tjnl_testkit::nats::NatsServer;
use tjnl_testkit::queue_contract::{refused, take};

use crate::{open, receive, receiver, send, sender};

fn passes(url: &str, password: Option<&str>) {
    let (broker, far) = (Broker::parse(url, password.map(str::to_owned)).unwrap(), receiver());
    send(&sender(&broker), "a").unwrap();
    receive(&broker, &far);
    assert_eq!(take(&far, "in").unwrap(), "a");
}

fn refusal(url: &str, password: Option<&str>) -> String {
    let broker = Broker::parse(url, password.map(str::to_owned));
    let error = broker.and_then(|broker| open(&broker, &receiver())).err().expect("it was let in");
    format!("{error} {error:?}")
}

#[test]
fn a_user_or_a_token_is_let_in_and_never_shown() {
    let server = NatsServer::start(r#"authorization { user: ann, password: "p@ss word" }"#);
    let url = format!("nats://ann@{}", server.host());
    let wrong = refusal(&url, Some("hunter2"));
    assert!(wrong.contains("check the credentials") && !wrong.contains("hunter2"), "{wrong}");
    passes(&url, Some("p@ss word"));

    let server = NatsServer::start("authorization { token: sesame }");
    assert!(!refusal(&format!("nats://sesame@{}", server.host()), None).contains("sesame"));
    passes(&server.url(), Some("sesame"));
}

#[test]
fn tls_checks_both_ends() {
    let dir = tempfile::tempdir().unwrap();
    let openssl = |words: &str| {
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2";
        let mut command = Command::new("openssl");
        let output =
            command.args(new.split(' ').chain(words.split(' '))).current_dir(&dir).output();
        assert!(output.as_ref().is_ok_and(|output| output.status.success()), "{output:?}");
    };
    openssl("-subj /CN=ca -keyout ca.key -out ca.pem");
    openssl("-subj /CN=other -keyout other.key -out other.pem");
    openssl(
        "-subj /CN=leaf -keyout leaf.key -out leaf.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    let at = dir.path().display();
    let server = NatsServer::start(&format!(
        r#"tls {{ cert_file: "{at}/leaf.pem", key_file: "{at}/leaf.key", ca_file: "{at}/ca.pem", verify: true }}"#
    ));
    let (url, own) = (server.url(), format!("cert={at}/leaf.pem&key={at}/leaf.key"));
    assert!(refusal(&format!("{url}?ca={at}/other.pem&{own}"), None).contains("certificate"));
    assert!(refusal(&format!("{url}?ca={at}/ca.pem"), None).contains("cannot connect"));
    passes(&format!("{url}?ca={at}/ca.pem&{own}"), None);

    let plain = NatsServer::start("");
    assert!(refusal(&format!("tls://{}", plain.host()), None).contains("cannot connect"));
}

#[test]
fn a_wrong_url_names_its_fault() {
    for (url, fault) in [
        ("http://broker", "nats://"),
        ("nats://", "HOST"),
        ("nats://broker:port", "HOST"),
        ("nats://broker/stream", "HOST"),
        ("nats://broker?tsl=true", "only the options"),
        ("nats://broker?cert=a", "both cert and key"),
    ] {
        refused(Broker::parse(url, None), ErrorKind::Invalid, fault);
    }
}
