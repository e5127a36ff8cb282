//! Scripted servers that break the protocol, or ask for what they must not get.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener};
use std::thread;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::{connect, fails_with};

const OK: &[u8] = &[0, 0, 0, 2, 0, 0, 0];
const EOF: &[u8] = &[0xFE, 0, 0, 2, 0];

fn packet(sequence: u8, body: &[u8]) -> Vec<u8> {
    [&body.len().to_le_bytes()[..3], &[sequence], body].concat()
}

/// It offers everything but TLS.
fn greeting() -> Vec<u8> {
    let (low, high) = (b"\0\xff\xf7\x2d\x02\0", b"\xff\x00\x15");
    let nonce = b"901234567890\0caching_sha2_password\0";
    packet(0, &[&b"\x0a8.4.0\0\x01\0\0\0abcdefgh"[..], low, high, &[0; 10], nonce].concat())
}

/// Checks how a login fails against a server that sends these bytes, and gives what the server got.
#[track_caller]
fn refused(script: &[Vec<u8>], options: &str, words: &str) -> Vec<u8> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, script) = (listener.local_addr().unwrap().port(), script.concat());
    let server = thread::spawn(move || {
        let (mut client, mut received) = (listener.accept().unwrap().0, Vec::new());
        client.write_all(&script).unwrap();
        let _ = client.shutdown(Shutdown::Write);
        let _ = client.read_to_end(&mut received);
        received
    });
    fails_with(connect(&format!("mysql://ann:SECRET@127.0.0.1:{port}/shop?{options}")), words);
    let received = server.join().unwrap();
    assert!(!received.windows(6).any(|bytes| bytes == b"SECRET"));
    received
}

#[test]
fn no_server_gets_a_file_or_the_password_in_the_clear() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "SECRET").unwrap();
    let request = [b"\xfb", file.path().to_str().unwrap().as_bytes()].concat();
    let received = refused(&[greeting(), packet(2, OK), packet(1, &request)], "", "a local file");
    assert_eq!(received[4] & 0x80, 0, "the login offers local files");

    for plugin in ["mysql_clear_password", "dialog", "parsec"] {
        let switch = [b"\xfe", plugin.as_bytes(), b"\0"].concat();
        refused(
            &[greeting(), packet(2, &switch)],
            "",
            &format!("`{plugin}`, which is not supported"),
        );
    }
    refused(&[greeting(), packet(2, b"\xfe")], "", "`mysql_old_password`");
    refused(&[greeting(), packet(2, b"\x02authentication_fido\0")], "", "a second factor");
    refused(&[greeting(), packet(2, b"\x01\x04")], "", "has no TLS");
    assert!(refused(&[greeting()], "ssl-mode=REQUIRED", "does not offer TLS").is_empty());
}

#[test]
fn garbage_is_refused_without_a_panic() {
    refused(&[b"SSH-2.0-OpenSSH\r\n".to_vec()], "", "does not speak MySQL's protocol");
    refused(&[packet(0, b"\xff\x10\x04Too many\x1b")], "", r"Too many\u{1b} (error 1040)");
    let whole = greeting().split_off(4);
    for length in 0..whole.len() {
        refused(&[packet(0, &whole[..length])], "", "cannot connect");
    }
    for nonce_length in [0, 127, 128, 135, 255] {
        let mut altered = whole.clone();
        altered[27] = nonce_length;
        let words = if nonce_length == 0 { "closed" } else { "no greeting" };
        refused(&[packet(0, &altered)], "", words);
    }
    for der in [&b""[..], b"\x30\x82\xff", b"\x30\x06\x02\x01\x00\x02\x01\x03"] {
        let der = STANDARD.encode(der);
        let key = format!("\x01-----BEGIN RSA PUBLIC KEY-----{der}-----END RSA PUBLIC KEY-----");
        let script = [greeting(), packet(2, b"\x01\x04"), packet(4, key.as_bytes())];
        refused(&script, "get-server-public-key=1", "the server's public key is");
    }
    let after_login = |packets: &[&[u8]]| {
        let answer = (1..).zip(packets).map(|(sequence, body)| packet(sequence, body));
        [greeting(), packet(2, OK)].into_iter().chain(answer).collect::<Vec<_>>()
    };
    for (packets, words) in [
        (&[&b""[..]][..], "no count of columns"),
        (&[b"\0\xfc"], "an incomplete OK packet"),
        (&[b"\xff"], "an incomplete error packet"),
        (&[b"\x01", b"a", b"b"], "too many columns"),
        (&[b"\x01", b"a", EOF, b"\x05abc"], "does not fit its columns"),
        (&[b"\x01", b"a", EOF, b"\x01a\xfb"], "does not fit its columns"),
        (
            &[b"\x01", b"a", EOF, b"\xfe\xff\xff\xff\xff\xff\xff\xff\xff"],
            "does not fit its columns",
        ),
        (&[b"\x01", b"a", EOF, b"\x01a"], "closed the connection"),
    ] {
        refused(&after_login(packets), "", words);
    }
}
