//! A throwaway NATS server with JetStream, on a free loopback port.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::run::{self, Until};

/// A running `nats-server`, which is killed when this is dropped or the process dies.
pub struct NatsServer {
    dir: TempDir,
    port: Option<u16>,
    child: Option<Child>,
    watchdog: Child,
}

impl NatsServer {
    /// Starts one, with these further lines of configuration.
    pub fn start(configuration: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let store = dir.path().join("store");
        let text = format!("jetstream {{ store_dir: {store:?} }}\n{configuration}\n");
        fs::write(dir.path().join("nats.conf"), text).unwrap();
        let script = r#"[ -z "$last" ] || kill -s KILL "$last"; rm -rf "$1""#;
        let watchdog = run::watchdog(Command::new("sh"), Until::Dropped, script, &[dir.path()]);
        let mut server = Self { dir, port: None, child: None, watchdog };
        server.restart();
        server
    }

    /// `127.0.0.1` and its port.
    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port.unwrap())
    }

    /// Its URL.
    pub fn url(&self) -> String {
        format!("nats://{}", self.host())
    }

    /// Kills it, as `kill -9` does.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            self.tell_watchdog();
            let _ = child.wait();
        }
    }

    /// Kills it if it runs, and starts it on the same port and store.
    pub fn restart(&mut self) {
        let (log, deadline) =
            (self.dir.path().join("log"), Instant::now() + Duration::from_secs(60));
        self.kill();
        loop {
            // It exits if another socket has its port for a moment.
            if self.child.as_mut().is_none_or(|child| child.try_wait().unwrap().is_some()) {
                self.child = Some(self.spawn(&log));
                self.tell_watchdog();
            }
            std::thread::sleep(Duration::from_millis(20));
            let text = fs::read_to_string(&log).unwrap();
            if let Some((_, rest)) = text.split_once("client connections on 127.0.0.1:")
                && rest.contains("Server is ready")
            {
                self.port = rest.lines().next().unwrap().parse().ok();
                return;
            }
            assert!(Instant::now() < deadline, "nats-server did not start:\n{text}");
        }
    }

    /// Runs `writes`, and then restarts the server without what they stored, as a power failure can.
    pub fn lose(&mut self, writes: impl FnOnce(&Self)) {
        let (store, copy) = (self.dir.path().join("store"), self.dir.path().join("copy"));
        self.kill();
        assert!(Command::new("cp").arg("-a").args([&store, &copy]).status().unwrap().success());
        self.restart();
        writes(self);
        self.kill();
        fs::remove_dir_all(&store).unwrap();
        fs::rename(copy, store).unwrap();
        self.restart();
    }

    /// Makes a request as an operator would, on a server that asks for no credentials.
    pub fn request(&self, subject: &str, body: &str) -> Value {
        let mut socket = TcpStream::connect(self.host()).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        let publish = format!("PUB {subject} answer {}\r\n{body}\r\n", body.len());
        write!(socket, "CONNECT {{\"verbose\":false}}\r\nSUB answer 1\r\n{publish}").unwrap();
        let mut lines = BufReader::new(socket).lines().map(Result::unwrap);
        lines.find(|line| line.starts_with("MSG ")).unwrap();
        let answer: Value = serde_json::from_str(&lines.next().unwrap()).unwrap();
        assert!(answer["error"].is_null(), "{subject}: {answer}");
        answer
    }

    /// Gives it the process that it must kill, or an empty line if there is none.
    fn tell_watchdog(&self) {
        let pid = self.child.as_ref().map(|child| child.id().to_string()).unwrap_or_default();
        writeln!(self.watchdog.stdin.as_ref().unwrap(), "{pid}").unwrap();
    }

    fn spawn(&self, log: &Path) -> Child {
        // Debian puts it where only root's PATH looks.
        let path = std::env::var("PATH").unwrap_or_default() + ":/usr/sbin";
        let port = self.port.map_or(-1, i32::from);
        Command::new("nats-server")
            .env("PATH", path)
            .args(["--addr", "127.0.0.1", &format!("--port={port}"), "--config"])
            .arg(self.dir.path().join("nats.conf"))
            .stdout(Stdio::null())
            .stderr(fs::File::create(log).unwrap())
            .spawn()
            .expect("these tests need nats-server; on Debian: sudo apt-get install nats-server")
    }
}

impl Drop for NatsServer {
    fn drop(&mut self) {
        self.kill();
        // Waiting closes its input first.
        let _ = self.watchdog.wait();
    }
}
