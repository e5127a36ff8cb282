//! An HTTP server whose every reply a test decides. It can pass a request on, and so be a proxy that
//! loses replies or makes up failures.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

/// Serves a port on 127.0.0.1 until it is dropped.
pub struct Mock {
    port: u16,
    is_closed: Arc<AtomicBool>,
}

/// A whole request.
#[derive(Clone, Debug)]
pub struct Request {
    /// Such as `PUT`.
    pub method: String,
    /// Its path and query.
    pub target: String,
    /// Their names are in lower case.
    pub headers: Vec<(String, String)>,
    /// Its content.
    pub body: Vec<u8>,
}

impl Mock {
    /// `answer` gives the bytes of a reply. With none, the connection is just closed.
    pub fn start(answer: impl Fn(Request) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        let mock = Self { port: listener.local_addr().unwrap().port(), is_closed: Arc::default() };
        let (is_closed, answer) = (mock.is_closed.clone(), Arc::new(answer));
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !is_closed.load(SeqCst)) {
                let answer = answer.clone();
                thread::spawn(move || (&client).write_all(&answer(Request::read(&client)?)));
            }
        });
        mock
    }

    /// Its port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Its URL, with no slash at the end.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.is_closed.store(true, SeqCst);
        // This wakes the thread that accepts.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

impl Request {
    /// The value of a header, or an empty string.
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(found, _)| found == name).map_or("", |(_, value)| value)
    }

    /// Whether it completes a multipart upload of a key that ends so.
    pub fn completes(&self, ending: &str) -> bool {
        self.method == "POST" && self.target.contains(&format!("{ending}?uploadId="))
    }

    /// Sends it to a port on 127.0.0.1, and gives the reply as it came.
    pub fn forward(&self, port: u16) -> Vec<u8> {
        let mut reply = Vec::new();
        let _ = self.send(port).read_to_end(&mut reply);
        reply
    }

    /// Sends it, and gives the connection to read the reply from.
    pub(super) fn send(&self, port: u16) -> TcpStream {
        // The reply to this version of HTTP is not in chunks, and ends with its connection.
        let mut head = format!("{} {} HTTP/1.0\r\n", self.method, self.target);
        for (name, value) in &self.headers {
            head += &format!("{name}: {value}\r\n");
        }
        let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).expect("the store runs");
        server.set_nodelay(true).unwrap();
        // A store may refuse a request, and hang up, before it has all of it.
        let _ = server.write_all(&[head.as_bytes(), b"\r\n", &self.body].concat());
        server
    }

    fn read(client: &TcpStream) -> io::Result<Self> {
        let mut input = BufReader::new(client);
        let mut lines = (&mut input).lines();
        let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
        let mut words = first.split(' ').map(str::to_owned);
        let (method, target) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
        let mut request = Self { method, target, headers: Vec::new(), body: Vec::new() };
        while let Some((name, value)) =
            lines.next().ok_or(io::ErrorKind::UnexpectedEof)??.split_once(':')
        {
            request.headers.push((name.to_ascii_lowercase(), value.trim().to_owned()));
        }
        request.body = vec![0; request.header("content-length").parse().unwrap_or(0)];
        input.read_exact(&mut request.body).map(|()| request)
    }
}

/// A reply with this status and content.
pub fn reply(status: u16, body: &str) -> Vec<u8> {
    format!("HTTP/1.0 {status} Mock\r\ncontent-length: {}\r\n\r\n{body}", body.len()).into()
}

/// A reply as S3 words its errors.
pub fn refusal(status: u16, code: &str) -> Vec<u8> {
    reply(status, &format!("<Error><Code>{code}</Code><Message>Made up.</Message></Error>"))
}
