//! The server, as clients on loopback meet it.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::mpsc;

use tjnl_listen::{Listener, Reading, Serving};

fn serve(look: impl FnMut() -> Reading + Send + 'static) -> (SocketAddr, Serving) {
    let listener = Listener::bind(&"0".parse().unwrap()).unwrap();
    (listener.address(), listener.serve(look).unwrap())
}

/// A server that has taken its first reading.
fn serving(healthy: bool) -> (SocketAddr, Serving) {
    let (address, serving) = serve(move || Reading { healthy, metrics: Some("up 1\n".into()) });
    while !ask(address, "GET /metrics").starts_with("HTTP/1.1 200") {}
    (address, serving)
}

/// What has come by the time that the server ends the connection.
fn send(address: SocketAddr, bytes: &[u8]) -> String {
    let (mut client, mut reply) = (TcpStream::connect(address).unwrap(), Vec::new());
    let _ = (client.write_all(bytes), client.shutdown(Shutdown::Write));
    let _ = client.read_to_end(&mut reply);
    String::from_utf8(reply).unwrap()
}

fn ask(address: SocketAddr, request: &str) -> String {
    send(address, format!("{request} HTTP/1.1\r\nHost: here\r\n\r\n").as_bytes())
}

#[track_caller]
fn assert_reply(reply: &str, status: u16, end: &str) {
    assert!(reply.starts_with(&format!("HTTP/1.1 {status} ")) && reply.ends_with(end), "{reply}");
}

#[test]
fn each_path_and_method_has_its_answer() {
    let (address, _serving) = serving(true);
    assert!(address.ip().is_loopback() && address.port() != 0);
    assert_reply(&ask(address, "GET /healthz?verbose"), 200, "\r\n\r\nhealthy\n");
    assert_reply(&ask(address, "HEAD /healthz"), 200, "\r\n\r\n");
    assert_reply(&ask(address, "GET /metrics"), 200, "\r\n\r\nup 1\n");
    assert!(ask(address, "GET /metrics").contains("content-type: text/plain; version=0.0.4"));
    assert_reply(&ask(address, "POST /metrics"), 405, "use GET or HEAD\n");
    assert_reply(&ask(address, "GET /"), 404, "/healthz and /metrics\n");
}

#[test]
fn an_unhealthy_system_still_has_its_metrics() {
    let (address, _serving) = serving(false);
    assert_reply(&ask(address, "GET /healthz"), 503, "\r\n\r\nunhealthy\n");
    assert_reply(&ask(address, "GET /metrics"), 200, "up 1\n");
}

#[test]
fn a_first_look_that_hangs_is_unhealthy_and_holds_no_request() {
    let (_release, released) = mpsc::channel();
    let (address, _serving) =
        serve(move || Reading { healthy: released.recv().unwrap_or(true), metrics: None });
    assert_reply(&ask(address, "GET /healthz"), 503, "no recent status\n");
}

#[test]
fn stalled_clients_make_way_for_a_new_one() {
    let (address, _serving) = serving(true);
    let stall = |_| {
        let mut client = TcpStream::connect(address).unwrap();
        client.write_all(b"GET /hea").unwrap();
        client
    };
    let stalled: Vec<_> = (0..100).map(stall).collect();
    assert_reply(&ask(address, "GET /healthz"), 200, "healthy\n");
    let is_open = |mut client: &TcpStream| {
        client.set_nonblocking(true).unwrap();
        client.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    };
    assert!(stalled.iter().filter(|client| is_open(client)).count() < 64);
}

#[test]
fn what_is_no_request_or_too_long_is_refused_and_the_next_is_answered() {
    let (address, _serving) = serving(true);
    assert_reply(&send(address, b"\x16\x03\x01\x02\x00\r\n\r\n"), 400, "");
    let long = format!("GET /healthz HTTP/1.1\r\nCookie: {}\r\n\r\n", "x".repeat(1 << 20));
    // The refusal may be lost in the reset that the unread rest brings about.
    let reply = send(address, long.as_bytes());
    assert!(reply.is_empty() || reply.starts_with("HTTP/1.1 431"), "{reply}");
    assert_reply(&ask(address, "GET /healthz"), 200, "healthy\n");
}

#[test]
fn a_port_that_is_taken_is_refused() {
    let (address, _serving) = serving(true);
    let second = Listener::bind(&address.port().to_string().parse().unwrap());
    assert_eq!(second.unwrap_err().kind(), ErrorKind::AddrInUse);
}
