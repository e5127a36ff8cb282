//! A bucket as a reader, a watcher or an operator sees it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use ring::{digest, hmac};
use tjnl_model::stage::{Clock, SystemClock};

use super::{KEY_ID, Request, SECRET};

/// A bucket in a store on loopback.
#[derive(Clone, Debug)]
pub struct TestBucket {
    /// The store's port.
    pub port: u16,
    /// The bucket's name.
    pub name: String,
}

impl TestBucket {
    /// Makes a bucket, once the store is ready to.
    pub fn create(port: u16, name: &str) -> Self {
        let (bucket, start) = (Self { port, name: name.to_owned() }, Instant::now());
        while let (status @ 300.., text) = bucket.send("PUT", "", &[], b"") {
            assert!(start.elapsed().as_secs() < 60, "{status} {}", String::from_utf8_lossy(&text));
            std::thread::sleep(Duration::from_millis(20));
        }
        bucket
    }

    /// The `s3://` URL of a key.
    pub fn url(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    /// The keys that start so, in order.
    pub fn keys(&self, prefix: &str) -> Vec<String> {
        let mut keys = Vec::<String>::new();
        loop {
            let after = keys.last().cloned().unwrap_or_default();
            let query = [("list-type", "2"), ("prefix", prefix), ("start-after", &after)];
            let page = self.text("GET", "", &query);
            keys.extend(elements(&page, "Key"));
            if elements(&page, "IsTruncated") != ["true"] {
                return keys;
            }
        }
    }

    /// An object's content, if there is one.
    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let (status, content) = self.send("GET", key, &[], b"");
        assert!([200, 404].contains(&status), "{key}: {status}");
        (status == 200).then_some(content)
    }

    /// Copies an object of any size into a file.
    pub fn download(&self, key: &str, file: &Path) {
        let (status, mut body) = self.reply(&self.sign("s3", "GET", &self.path(key), "", b""));
        assert_eq!(status, 200, "{key}");
        std::io::copy(&mut body, &mut File::create(file).unwrap()).unwrap();
    }

    /// Writes an object, in place of any other.
    pub fn put(&self, key: &str, content: &[u8]) {
        assert_eq!(self.send("PUT", key, &[], content).0, 200, "{key}");
    }

    /// Removes an object.
    pub fn delete(&self, key: &str) {
        self.text("DELETE", key, &[]);
    }

    /// The keys and the ids of the open multipart uploads.
    pub fn uploads(&self) -> Vec<(String, String)> {
        let page = self.text("GET", "", &[("uploads", "")]);
        let all = elements(&page, "Key").into_iter().zip(elements(&page, "UploadId"));
        // Without a key MinIO answers from a cache that all its buckets share, and that may be stale.
        let is_open =
            |(key, id): &(String, String)| self.send("GET", key, &[("uploadId", id)], b"").0 == 200;
        all.filter(is_open).collect()
    }

    /// Aborts the open uploads whose keys are chosen, as a clean-up would.
    pub fn abort_uploads(&self, is_chosen: impl Fn(&str) -> bool) {
        for (key, id) in self.uploads().iter().filter(|(key, _)| is_chosen(key)) {
            self.text("DELETE", key, &[("uploadId", id)]);
        }
    }

    /// The variables of a session that may do only what this policy allows.
    pub fn session(&self, policy: &str) -> Vec<(String, String)> {
        let form = format!("Action=AssumeRole&Version=2011-06-15&Policy={}", escape(policy));
        let (status, reply) = self.whole_reply(&self.sign("sts", "POST", "/", "", form.as_bytes()));
        let reply = String::from_utf8(reply).unwrap();
        assert_eq!(status, 200, "{reply}");
        let names = [
            ("AWS_ACCESS_KEY_ID", "AccessKeyId"),
            ("AWS_SECRET_ACCESS_KEY", "SecretAccessKey"),
            ("AWS_SESSION_TOKEN", "SessionToken"),
        ];
        names.map(|(name, tag)| (name.to_owned(), elements(&reply, tag).remove(0))).into()
    }

    fn text(&self, method: &str, key: &str, query: &[(&str, &str)]) -> String {
        let (status, reply) = self.send(method, key, query, b"");
        let reply = String::from_utf8(reply).unwrap();
        assert!(status < 300, "{method} {key}: {reply}");
        reply
    }

    /// `query` is in the order of its names.
    fn send(&self, method: &str, key: &str, query: &[(&str, &str)], body: &[u8]) -> (u16, Vec<u8>) {
        let pairs = query.iter().map(|(name, value)| format!("{name}={}", escape(value)));
        let query = pairs.collect::<Vec<_>>().join("&");
        self.whole_reply(&self.sign("s3", method, &self.path(key), &query, body))
    }

    fn path(&self, key: &str) -> String {
        format!("/{}/{}", self.name, escape(key).replace("%2F", "/"))
    }

    fn whole_reply(&self, request: &Request) -> (u16, Vec<u8>) {
        let ((status, mut body), mut content) = (self.reply(request), Vec::new());
        body.read_to_end(&mut content).unwrap();
        (status, content)
    }

    fn reply(&self, request: &Request) -> (u16, impl Read + use<>) {
        let mut input = BufReader::new(request.send(self.port));
        let mut lines = (&mut input).lines().map(Result::unwrap);
        let status = lines.next().expect("a reply")[9..12].parse().unwrap();
        lines.find(String::is_empty);
        (status, input)
    }

    /// A request under version 4 of AWS's signature.
    fn sign(&self, service: &str, method: &str, path: &str, query: &str, body: &[u8]) -> Request {
        let sha256 = |bytes: &[u8]| hex::encode(digest::digest(&digest::SHA256, bytes));
        let now: String =
            SystemClock.now().to_string().chars().filter(char::is_ascii_digit).collect();
        let (day, host, hash) = (&now[..8], format!("127.0.0.1:{}", self.port), sha256(body));
        let (time, names) =
            (format!("{day}T{}Z", &now[8..14]), "host;x-amz-content-sha256;x-amz-date");
        let signed = format!("host:{host}\nx-amz-content-sha256:{hash}\nx-amz-date:{time}\n");
        let canonical = format!("{method}\n{path}\n{query}\n{signed}\n{names}\n{hash}");
        let scope = format!("{day}/us-east-1/{service}/aws4_request");
        let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", sha256(canonical.as_bytes()));
        let sign = |key: Vec<u8>, text: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        };
        let signature = scope.split('/').chain([&*text]).fold(format!("AWS4{SECRET}").into(), sign);
        let authorization = format!(
            "AWS4-HMAC-SHA256 Credential={KEY_ID}/{scope}, SignedHeaders={names}, Signature={}",
            hex::encode(signature)
        );
        let kind =
            if service == "sts" { "application/x-www-form-urlencoded" } else { "text/plain" };
        let headers = [
            ("host", host),
            ("x-amz-content-sha256", hash),
            ("x-amz-date", time),
            ("authorization", authorization),
            ("content-length", body.len().to_string()),
            ("content-type", kind.to_owned()),
        ];
        Request {
            method: method.to_owned(),
            target: if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") },
            headers: headers.map(|(name, value)| (name.to_owned(), value)).into(),
            body: body.to_vec(),
        }
    }
}

fn escape(text: &str) -> String {
    let one = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(one).collect()
}

/// The text of each element of this name.
fn elements(xml: &str, name: &str) -> Vec<String> {
    let start = format!("<{name}>");
    let texts = xml.split(&start).skip(1).filter_map(|rest| rest.split('<').next());
    texts.map(|text| text.replace("&amp;", "&")).collect()
}
