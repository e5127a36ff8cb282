//! The login, against peers that speak no more of the protocol than that.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::*;
use crate::pinned::{
    ENCRYPT_NOT_SUPPORTED, ENCRYPT_REQUIRED, REPLY, packet, prelogin, read_packet, shake_hands,
};

const DONE: [u8; 13] = [0xFD, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];

/// Serves connections on the loopback for as long as the tests run, and returns its port.
fn serve(answer: impl Fn(TcpStream) -> io::Result<()> + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || listener.incoming().flatten().for_each(|s| drop(answer(s))));
    port
}

/// Answers each login with the tokens that `tokens` gives for its own port.
fn plain(tokens: impl Fn(u16) -> Vec<u8> + Send + 'static) -> u16 {
    serve(move |mut socket| {
        read_packet(&mut socket)?;
        socket.write_all(&packet(REPLY, &prelogin(ENCRYPT_NOT_SUPPORTED)))?;
        read_packet(&mut socket)?;
        let tokens = tokens(socket.local_addr()?.port());
        socket.write_all(&packet(REPLY, &[&tokens[..], &DONE].concat()))
    })
}

fn redirect(port: u16) -> Vec<u8> {
    let counted = |bytes: &[u8]| [&(bytes.len() as u16).to_le_bytes(), bytes].concat();
    let host = "127.0.0.1\\INSTANCE";
    let numbers = [port, host.len() as u16].into_iter().chain(host.encode_utf16());
    let route: Vec<_> = [0].into_iter().chain(numbers.flat_map(u16::to_le_bytes)).collect();
    [vec![0xE3], counted(&[vec![20], counted(&route), vec![0, 0]].concat())].concat()
}

fn open(port: u16, option: &str) -> Result<Connection> {
    Connection::open(&Url::parse(&format!("mssql://app:secret@127.0.0.1:{port}/shop?{option}"))?)
}

#[test]
fn a_redirect_is_followed_but_not_for_ever() {
    let server = plain(|_| Vec::new());
    let gateway = plain(move |_| redirect(server));
    assert_eq!(open(gateway, "encrypt=false").unwrap().address, format!("127.0.0.1:{server}"));
    let error = open(plain(redirect), "encrypt=false").err().unwrap();
    assert!(error.to_string().contains("redirected too often"), "{error}");
}

#[test]
fn ca_file_may_hold_a_self_signed_certificate_with_no_alternative_name() {
    let [(own, key), (other, _)] = [(); 2].map(|()| {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::CommonName, "mssql.example.com");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        (params.self_signed(&key).unwrap(), key)
    });
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, and so does TLS 1.2")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(Arc::new(provider))
        .with_protocol_versions(&[&rustls::version::TLS12])
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![own.der().clone()], key.into());
    let (config, (logins, seen)) = (Arc::new(config.unwrap()), std::sync::mpsc::channel());
    let port = serve(move |mut socket| {
        read_packet(&mut socket)?;
        socket.write_all(&packet(REPLY, &prelogin(ENCRYPT_REQUIRED)))?;
        let mut tls = ServerConnection::new(config.clone()).unwrap();
        shake_hands(&mut tls, &mut socket)?;
        let mut stream = StreamOwned::new(tls, socket);
        logins.send(read_packet(&mut stream)?).unwrap();
        stream.write_all(&packet(REPLY, &DONE))
    });
    let directory = tempfile::tempdir().unwrap();
    let trusting = |name: &str, bytes: &[u8]| {
        let file = directory.path().join(name);
        std::fs::write(&file, bytes).unwrap();
        open(port, &format!("ca_file={}", file.display())).map(drop)
    };
    let error = trusting("other.pem", other.pem().as_bytes()).unwrap_err();
    assert!(
        matches!(error, Error::Tls(..)) && error.to_string().contains("not the one"),
        "{error}"
    );
    trusting("own.pem", own.pem().replace('\n', "\r\n").as_bytes()).unwrap();
    trusting("own.der", own.der()).unwrap();
    assert_eq!(seen.try_iter().count(), 2);
}
