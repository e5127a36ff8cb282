//! MinIO, which heeds `If-None-Match`, and rclone's server, which does not.

use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::{KEY_ID, SECRET, TestBucket};
use crate::run::{self, Until};

const MEMORY: &str = "/dev/shm";

/// A running server with a bucket named `first`. It is killed when this is dropped or the process dies.
pub struct Store {
    port: u16,
    child: Child,
    watchdog: Child,
}

/// The environment that `cargo xtask test` installs the servers and DuckDB in.
pub fn tools() -> PathBuf {
    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/s3-tools");
    assert!(tools.exists(), "these tests need MinIO and rclone, which `cargo xtask test` installs");
    tools
}

impl Store {
    /// A MinIO of the caller's own. It speaks HTTPS if it is given a directory with `public.crt` and
    /// `private.key`.
    pub fn minio(certificates: Option<&Path>) -> Self {
        Self::start_minio(certificates, Until::Dropped)
    }

    /// `rclone serve s3`.
    pub fn rclone() -> Self {
        Self::start("rclone", "Starting s3 server", Until::Dropped, |command, address| {
            command.args(["serve", "s3", "--config", "/dev/null", "--addr", address, "--auth-key"]);
            command.args([&format!("{KEY_ID},{SECRET}"), "data"]);
        })
    }

    /// A new bucket in the MinIO that the tests of this run share.
    pub fn shared_bucket() -> TestBucket {
        static BUCKETS: AtomicU32 = AtomicU32::new(0);
        let file = run::once("minio", |file| {
            let store = Self::start_minio(None, Until::RunEnds);
            fs::write(file, store.port.to_string()).unwrap();
            std::mem::forget(store);
        });
        let port = fs::read_to_string(file).unwrap().parse().unwrap();
        TestBucket::create(
            port,
            &format!("b{}-{}", std::process::id(), BUCKETS.fetch_add(1, SeqCst)),
        )
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    fn start_minio(certificates: Option<&Path>, until: Until) -> Self {
        Self::start("minio", "API: http", until, |command, address| {
            command.args(["server", "--address", address, "data", "--certs-dir"]);
            command.arg(certificates.unwrap_or("certificates".as_ref()));
            command.env("MINIO_ROOT_USER", KEY_ID).env("MINIO_ROOT_PASSWORD", SECRET);
            for switch in ["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"] {
                command.env(switch, "off");
            }
        })
    }

    /// Starts a program in a new directory, and waits until its log has the words `ready`.
    #[allow(clippy::zombie_processes, reason = "only a panic leaves them, to the watchdog")]
    fn start(name: &str, ready: &str, until: Until, set_up: impl Fn(&mut Command, &str)) -> Self {
        // The tests make thousands of requests of the shared store, and it syncs a disk for each.
        let memory = rustix::fs::statvfs(MEMORY).map_or(0, |it| it.f_bavail * it.f_frsize);
        let is_in_memory = matches!(until, Until::RunEnds) && memory > 4 << 30;
        let parent = if is_in_memory { MEMORY.into() } else { std::env::temp_dir() };
        let dir = tempfile::tempdir_in(parent).unwrap().keep();
        fs::create_dir_all(dir.join("data/first")).unwrap();
        let script = r#"[ -z "$last" ] || kill -s KILL "$last"; rm -rf "$1" || rm -rf "$1""#;
        let watchdog = run::watchdog(Command::new("sh"), until, script, &[&dir]);
        let (log, deadline) = (dir.join("log"), Instant::now() + Duration::from_secs(60));
        let spawn = || {
            let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap();
            let mut command = Command::new(tools().join("bin").join(name));
            set_up(command.env_clear().env("HOME", &dir).current_dir(&dir), &free.to_string());
            let output = File::create(&log).unwrap();
            command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output);
            let child = command.process_group(0).spawn().expect(name);
            writeln!(watchdog.stdin.as_ref().unwrap(), "{}", child.id()).unwrap();
            (free.port(), child)
        };
        let (mut port, mut child) = spawn();
        loop {
            std::thread::sleep(Duration::from_millis(20));
            let text = fs::read_to_string(&log).unwrap();
            if text.contains(ready) {
                return Self { port, child, watchdog };
            }
            assert!(Instant::now() < deadline, "{name} did not start:\n{text}");
            // It exits if another socket has taken its port meanwhile.
            if child.try_wait().unwrap().is_some() {
                (port, child) = spawn();
            }
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = writeln!(self.watchdog.stdin.as_ref().unwrap());
        // Waiting closes its input first.
        let _ = (self.child.wait(), self.watchdog.wait());
    }
}
