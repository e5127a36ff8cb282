//! One server's life.

use std::fs::{self, File, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::{Seek, Write};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::{Connection, Database, Kind, copy_directory, expect, root_at, run, url};
use crate::run::{self, Until};

/// A server in a temporary directory, on a loopback port and a socket. It logs whole rows with all
/// their metadata, under GTIDs. Its `root` has no password. It goes when it is dropped or the process
/// dies.
pub struct Server {
    kind: Kind,
    dir: PathBuf,
    port: u16,
    /// A shared server has none in the processes that did not start it.
    keeper: Option<Mutex<Keeper>>,
}

struct Keeper {
    options: Vec<String>,
    process: Option<Child>,
    watchdog: Child,
}

/// A copy of a server's data, with its binary logs and its identity.
pub struct Backup(TempDir);

impl Server {
    /// Starts a server of the test's own. These options come after the usual ones, and so win.
    pub fn start(kind: Kind, options: &[&str]) -> Self {
        Self::from_data(kind, &kind.template(), options, Until::Dropped)
    }

    /// One server for all the tests of a run, even if each has a process of its own. Use a
    /// [database](Self::database) of your own. Never stop it, and change nothing global.
    pub fn shared(kind: Kind) -> &'static Self {
        static SHARED: [OnceLock<Server>; 2] = [const { OnceLock::new() }; 2];
        SHARED[kind as usize].get_or_init(|| {
            let mut started = None;
            let link = run::once(&format!("{kind:?}"), |link| {
                let server = Self::from_data(kind, &kind.template(), &[], Until::RunEnds);
                fs::write(server.dir.join("port"), server.port.to_string()).unwrap();
                symlink(&started.insert(server).dir, link).unwrap();
            });
            started.unwrap_or_else(|| {
                let port = fs::read_to_string(link.join("port")).unwrap().parse().unwrap();
                Self { kind, dir: link.read_link().unwrap(), port, keeper: None }
            })
        })
    }

    /// Starts another server from a backup. On MySQL it has the same UUID as the first.
    pub fn start_from(kind: Kind, backup: &Backup, options: &[&str]) -> Self {
        Self::from_data(kind, &backup.0.path().join("data"), options, Until::Dropped)
    }

    /// Which server it is.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Its TCP port, which is also its `server_id`.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Its socket.
    pub fn socket(&self) -> PathBuf {
        self.dir.join("socket")
    }

    /// Its data directory, which has the binary logs from `binlog.000001` on, and MySQL's certificates.
    pub fn data_dir(&self) -> PathBuf {
        self.dir.join("data")
    }

    /// A user's URL for a database. It has a parameter already, so add others with `&`.
    pub fn url_as(&self, user: &str, database: &str) -> String {
        url(user, self.port, database)
    }

    /// Connects as root, with no default database.
    #[track_caller]
    pub fn connect(&self) -> Connection {
        let target = root_at(&self.socket(), "mysql").without_database();
        expect(target.connect(), "a connection to the test server")
    }

    /// Runs statements as root, in a session of their own.
    #[track_caller]
    pub fn execute(&self, sql: &str) {
        expect(self.connect().execute(sql), sql);
    }

    /// Makes an empty database, and a role that may capture it.
    pub fn database(&self) -> Database {
        // Each append ends at an offset of its own, whichever process makes it. The tally is among
        // the data, so that a copy of the server goes on from it.
        let tally = self.data_dir().join("databases.tally");
        let mut tally = OpenOptions::new().append(true).create(true).open(tally).unwrap();
        tally.write_all(b".").unwrap();
        self.database_named(&format!("test{}", tally.stream_position().unwrap()))
    }

    /// As [`database`](Self::database), under this name. The role has the same name.
    pub fn database_named(&self, name: &str) -> Database {
        Database::create(self, name)
    }

    /// Shuts the server down in good order.
    pub fn stop(&self) {
        self.end("TERM");
    }

    /// Kills the server, so that its next start is a recovery. Nothing that it committed is lost.
    pub fn kill(&self) {
        self.end("KILL");
    }

    /// Stops the server if it runs, starts it on the same port, and waits until it takes connections.
    pub fn restart(&self) {
        self.restart_with(&[]);
    }

    /// As [`restart`](Self::restart), with these further options from now on.
    pub fn restart_with(&self, options: &[&str]) {
        self.stop();
        self.keeper().options.extend(options.iter().map(|option| option.to_string()));
        // Another socket may have the port for a moment.
        assert!((0..5).any(|_| self.try_start()), "the server does not start:\n{}", self.log());
    }

    /// Stops the server if it runs, copies its data, and starts it again.
    pub fn backup(&self) -> Backup {
        let backups = run::once("mysql-backups", |path| fs::create_dir(path).unwrap());
        let backup = Backup(tempfile::tempdir_in(backups).unwrap());
        self.stop();
        copy_directory(&self.data_dir(), &backup.0.path().join("data"));
        self.restart();
        backup
    }

    /// Puts the data of a backup in place of the server's own, and starts it on the same port.
    pub fn restore(&self, backup: &Backup) {
        self.kill();
        fs::remove_dir_all(self.data_dir()).unwrap();
        copy_directory(&backup.0.path().join("data"), &self.data_dir());
        self.restart();
    }

    /// All that the server has written to its error log.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.join("log")).unwrap_or_default()).into_owned()
    }

    pub(super) fn options(&self) -> Vec<String> {
        self.keeper().options.clone()
    }

    fn from_data(kind: Kind, data: &Path, options: &[&str], until: Until) -> Self {
        let dir = tempfile::Builder::new().prefix("tjnl-mysql-").tempdir().unwrap().keep();
        // A server that is dying may still make a file.
        let script = r#"[ -z "$last" ] || kill -s KILL "$last"
            rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;
        let watchdog = run::watchdog(Command::new("sh"), until, script, &[&dir]);
        let options = options.iter().map(|option| option.to_string()).collect();
        let keeper = Some(Mutex::new(Keeper { options, process: None, watchdog }));
        let mut server = Self { kind, dir, port: 0, keeper };
        copy_directory(data, &server.data_dir());
        for _ in 0..5 {
            // Below the ports that clients are given, so that none takes it during a restart.
            server.port = 15_000 + (RandomState::new().hash_one(0) % 15_000) as u16;
            if server.try_start() {
                return server;
            }
        }
        panic!("the server does not start:\n{}", server.log());
    }

    fn try_start(&self) -> bool {
        let mut keeper = self.keeper();
        let log = File::options().append(true).create(true).open(self.dir.join("log")).unwrap();
        let mut command = self.kind.server(&self.dir);
        command.args([format!("--port={}", self.port), format!("--server-id={}", self.port)]);
        command.arg("--bind-address=127.0.0.1");
        command.arg(format!("--socket={}", self.socket().display()));
        command.arg(format!("--pid-file={}", self.dir.join("pid").display()));
        // In a group of its own, a shared server outlives the test that started it.
        command.args(&keeper.options).stdout(log.try_clone().unwrap()).stderr(log).process_group(0);
        keeper.hold(Some(command.spawn().expect("the server's program")));
        let target = root_at(&self.socket(), "mysql");
        let deadline = Instant::now() + Duration::from_secs(120);
        while let Err(error) = target.connect() {
            if keeper.process.as_mut().unwrap().try_wait().unwrap().is_some() {
                keeper.hold(None);
                return false;
            }
            let may_pass = error.is_transient() && Instant::now() < deadline;
            assert!(may_pass, "{error}\n{}", self.log());
            std::thread::sleep(Duration::from_millis(10));
        }
        true
    }

    fn end(&self, signal: &str) {
        let mut keeper = self.keeper();
        let Some(process) = &mut keeper.process else { return };
        let script = r#"kill -s "$0" "$1""#;
        run(Command::new("sh").args(["-c", script, signal, &process.id().to_string()]));
        process.wait().unwrap();
        keeper.hold(None);
    }

    fn keeper(&self) -> std::sync::MutexGuard<'_, Keeper> {
        let keeper = self.keeper.as_ref().expect("a server of the test's own, not the shared one");
        keeper.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

impl Keeper {
    /// The watchdog is given the process that it must kill, or an empty line if there is none.
    fn hold(&mut self, process: Option<Child>) {
        let id = process.as_ref().map(|process| process.id().to_string()).unwrap_or_default();
        writeln!(self.watchdog.stdin.as_ref().unwrap(), "{id}").unwrap();
        self.process = process;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.keeper.is_some() {
            self.kill();
            // Waiting closes its input first.
            let _ = self.keeper().watchdog.wait();
        }
    }
}
