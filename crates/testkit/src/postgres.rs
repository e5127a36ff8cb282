//! Throwaway PostgreSQL clusters.
//!
//! The server's programs are those in `TJNL_TEST_PG_BIN`, or else the newest that are installed.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{Seek, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

pub use postgres::{Client, NoTls};

use crate::run::{self, Until};

/// The server refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65_534;

const SETTINGS: &str = "
listen_addresses = '127.0.0.1'
wal_level = logical
max_replication_slots = 64
max_wal_senders = 32
max_connections = 100
shared_buffers = 32MB
fsync = off
dynamic_shared_memory_type = mmap
";

/// A server in a temporary directory, on a loopback port and a Unix socket. Its superuser is
/// `postgres`, and it trusts every connection. It goes when it is dropped or the process dies.
pub struct Cluster {
    dir: PathBuf,
    port: u16,
    is_root: bool,
    /// A shared cluster has none in the processes that did not start it.
    watchdog: Option<Child>,
}

impl Cluster {
    /// Starts a cluster that allows logical replication.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Starts one with these further lines in `postgresql.conf`.
    pub fn start_with(settings: &[&str]) -> Self {
        Self::from_template(settings, Until::Dropped)
    }

    /// One cluster for all the tests of this binary, even if each has a process of its own. Use a
    /// database of your own, and never stop it.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Cluster> = OnceLock::new();
        SHARED.get_or_init(|| {
            let binary = std::env::current_exe().unwrap();
            let name = format!("postgres-{}", binary.file_name().unwrap().display());
            let mut started = None;
            let link = run::once(&name, |link| {
                let cluster = started.insert(Self::from_template(&[], Until::RunEnds));
                symlink(&cluster.dir, link).unwrap();
            });
            started.unwrap_or_else(|| Self::running_in(link.read_link().unwrap()))
        })
    }

    /// Starts a standby of this cluster, made from a base backup.
    pub fn standby(&self) -> Self {
        let mut standby = Self::empty(Until::Dropped);
        let options = "--no-sync --write-recovery-conf --checkpoint=fast -D data -d";
        run(standby.command("pg_basebackup").args(options.split(' ')).arg(self.url("postgres")));
        standby.start_on_free_port();
        standby
    }

    /// Its TCP port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The directory of its Unix socket, which also holds `data` and `log`.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The superuser's URL for a database.
    pub fn url(&self, database: &str) -> String {
        self.url_as("postgres", database)
    }

    /// A role's URL for a database.
    pub fn url_as(&self, role: &str, database: &str) -> String {
        format!("postgres://{role}@127.0.0.1:{}/{database}", self.port)
    }

    /// Connects as the superuser.
    pub fn client(&self, database: &str) -> Client {
        Client::connect(&self.url(database), NoTls).expect("a connection to the test server")
    }

    /// Makes an empty database, and returns its name.
    pub fn create_database(&self) -> String {
        // Each append ends at an offset of its own, whichever process makes it.
        let tally = OpenOptions::new().append(true).create(true).open(self.dir.join("databases"));
        let mut tally = tally.unwrap();
        tally.write_all(b".").unwrap();
        let name = format!("test{}", tally.stream_position().unwrap() - 1);
        // Since 15, the default is to copy through the log, which every slot then has to read.
        let version = fs::read_to_string(self.dir.join("data/PG_VERSION")).unwrap();
        let strategy = if version.trim() >= "15" { "STRATEGY file_copy" } else { "" };
        let sql = format!("CREATE DATABASE {name} TEMPLATE template0 {strategy}");
        self.client("postgres").batch_execute(&sql).expect("a new database");
        name
    }

    /// Adds lines to `postgresql.conf`, for the next start.
    pub fn configure(&self, settings: &[&str]) {
        let file = OpenOptions::new().append(true).open(self.dir.join("data/postgresql.conf"));
        writeln!(file.unwrap(), "{}", settings.join("\n")).unwrap();
    }

    /// Writes a file of the data directory, such as `pg_hba.conf`, private to the server.
    pub fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.dir.join("data").join(name);
        fs::write(&path, contents).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        if self.is_root {
            chown(&path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    /// Shuts the server down in good order.
    pub fn stop(&self) {
        run(self.pg_ctl("stop").args(["-m", "fast"]));
    }

    /// Ends the server at once, so that its next start is a recovery.
    pub fn crash(&self) {
        run(self.pg_ctl("stop").args(["-m", "immediate"]));
    }

    /// Starts the server again, on the same port, and waits until it takes connections.
    pub fn resume(&self) {
        let deadline = Instant::now() + Duration::from_secs(60);
        // The processes of a crashed server may hold its shared memory for a moment.
        while !self.try_start() {
            assert!(Instant::now() < deadline, "PostgreSQL does not start:\n{}", self.log());
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Suspends one process of the server, until the result is dropped.
    pub fn suspend_process(&self, pid: u32) -> Suspension<'_> {
        assert!(self.processes().contains(&pid), "{pid} is no process of this server");
        Suspension::of(self, vec![pid])
    }

    /// Suspends the whole server, until the result is dropped.
    pub fn suspend(&self) -> Suspension<'_> {
        // The postmaster goes first, so that it starts no process that would be missed.
        let mut suspension = Suspension::of(self, self.processes()[..1].to_vec());
        suspension.pids = self.processes();
        suspension.signal("STOP");
        suspension
    }

    /// The postmaster, and then its children.
    fn processes(&self) -> Vec<u32> {
        let file = fs::read_to_string(self.dir.join("data/postmaster.pid")).unwrap();
        let postmaster = file.lines().next().unwrap().parse().unwrap();
        let child = |entry: fs::DirEntry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            (run::name_and_parent(pid)?.1 == postmaster).then_some(pid)
        };
        let children = fs::read_dir("/proc").unwrap().flatten().filter_map(child);
        std::iter::once(postmaster).chain(children).collect()
    }

    /// All that the server has logged.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.join("log")).unwrap_or_default()).into_owned()
    }

    fn empty(until: Until) -> Self {
        let pg_ctl = programs().join("pg_ctl");
        let dir = tempfile::Builder::new().prefix("tjnl-pg-").tempdir().unwrap().keep();
        let is_root = is_root();
        if is_root {
            chown(&dir, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        // A test that is killed may leave the server suspended.
        let script = r#"kill -s CONT "$(head -n 1 data/postmaster.pid)"
            "$1" stop -m immediate -D data; rm -rf "$2""#;
        let shell = command_in(&dir, is_root, "sh");
        let watchdog = Some(run::watchdog(shell, until, script, &[&pg_ctl, &dir]));
        Self { dir, port: 0, is_root, watchdog }
    }

    /// Copies a data directory that the run makes once, which is much quicker than `initdb`.
    fn from_template(settings: &[&str], until: Until) -> Self {
        let mut cluster = Self::empty(until);
        let template = run::once("postgres-template", |template| {
            let options = "--no-sync -U postgres -A trust -E UTF8 --locale=C -D template";
            run(cluster.command("initdb").args(options.split(' ')));
            fs::rename(cluster.dir.join("template"), template).unwrap();
        });
        run(command_in(&cluster.dir, cluster.is_root, "cp").arg("-a").arg(template).arg("data"));
        cluster.take_own_identity();
        cluster.configure(&[SETTINGS]);
        cluster.configure(settings);
        cluster.start_on_free_port();
        cluster
    }

    /// tjnl tells servers apart by the system identifier, with which the control file begins.
    /// `pg_resetwal` keeps the altered value, and makes the checksum and the log agree with it.
    fn take_own_identity(&self) {
        let identifier = RandomState::new().hash_one(&self.dir) >> 1;
        let control = OpenOptions::new().write(true).open(self.dir.join("data/global/pg_control"));
        control.unwrap().write_all(&identifier.to_ne_bytes()).unwrap();
        run(self.command("pg_resetwal").args(["--force", "data"]));
    }

    /// The cluster that another process has started.
    fn running_in(dir: PathBuf) -> Self {
        let file = fs::read_to_string(dir.join("data/postmaster.pid")).unwrap();
        let port = file.lines().nth(3).and_then(|line| line.parse().ok()).unwrap();
        Self { dir, port, is_root: is_root(), watchdog: None }
    }

    fn start_on_free_port(&mut self) {
        for _ in 0..10 {
            // Below the ports that clients are given, so that none takes it during a restart.
            self.port = 15_000 + (RandomState::new().hash_one(0) % 15_000) as u16;
            let sockets = format!("unix_socket_directories = '{}'", self.dir.display());
            self.configure(&[&format!("port = {}", self.port), &sockets]);
            if self.try_start() {
                return;
            }
        }
        panic!("PostgreSQL does not start:\n{}", self.log());
    }

    fn try_start(&self) -> bool {
        self.pg_ctl("start").args(["-l", "log"]).output().unwrap().status.success()
    }

    fn pg_ctl(&self, verb: &str) -> Command {
        let mut command = self.command("pg_ctl");
        command.args([verb, "-w", "-D", "data"]);
        command
    }

    fn command(&self, program: &str) -> Command {
        command_in(&self.dir, self.is_root, programs().join(program))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.watchdog.as_mut().map(Child::wait);
    }
}

/// Processes of a [`Cluster`] that have had SIGSTOP. They continue when it is dropped.
#[must_use]
pub struct Suspension<'a> {
    cluster: &'a Cluster,
    pids: Vec<u32>,
}

impl<'a> Suspension<'a> {
    fn of(cluster: &'a Cluster, pids: Vec<u32>) -> Self {
        let suspension = Self { cluster, pids };
        suspension.signal("STOP");
        suspension
    }

    /// A process may have ended meanwhile, so the outcome does not count.
    fn signal(&self, name: &str) {
        let mut kill = command_in(&self.cluster.dir, self.cluster.is_root, "sh");
        kill.args(["-c", r#"kill -s "$0" "$@""#, name]).args(self.pids.iter().map(u32::to_string));
        kill.output().expect("a shell");
    }
}

impl Drop for Suspension<'_> {
    fn drop(&mut self) {
        self.signal("CONT");
    }
}

/// The directory of the server's programs.
pub fn programs() -> PathBuf {
    if let Some(dir) = std::env::var_os("TJNL_TEST_PG_BIN") {
        return dir.into();
    }
    let children = |dir| fs::read_dir(dir).into_iter().flatten().flatten().map(|e| e.path());
    let mut versioned: Vec<_> = children("/usr/lib/postgresql")
        .chain(children("/usr").filter(|dir| dir.to_string_lossy().starts_with("/usr/pgsql-")))
        .map(|dir| dir.join("bin"))
        .collect();
    versioned.sort_by(|a, b| b.cmp(a));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = versioned.into_iter().chain(std::env::split_paths(&path));
    candidates.find(|dir| dir.join("initdb").exists() && dir.join("pg_ctl").exists()).expect(
        "these tests need the PostgreSQL server: install it (on Debian, `apt-get install \
         postgresql`), or set TJNL_TEST_PG_BIN to the directory that holds initdb",
    )
}

fn is_root() -> bool {
    fs::metadata("/proc/self").unwrap().uid() == 0
}

fn command_in(dir: &Path, is_root: bool, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(dir).env_clear().env("PATH", "/usr/bin:/bin").stdin(Stdio::null());
    if is_root {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
