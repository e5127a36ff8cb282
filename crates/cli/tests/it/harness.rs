//! A system in a temporary directory, and the commands run in it.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

/// Long enough for a loaded machine. It only ever ends a test that has failed.
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct Site(TempDir);

/// A command that has ended.
#[derive(Debug)]
pub(crate) struct Ran {
    /// `None` if a signal ended it.
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// A command in the background. It is killed when this is dropped.
pub(crate) struct Running {
    pub(crate) child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Site {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A site with this `tjnl.toml`.
    pub(crate) fn with_config(config: &str) -> Self {
        let site = Self::new();
        site.write("tjnl.toml", config);
        site
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// Puts a copy of one directory in the place of another.
    pub(crate) fn copy(&self, from: &str, to: &str) {
        let _ = fs::remove_dir_all(self.path(to));
        let copied =
            Command::new("cp").arg("-a").args([from, to].map(|dir| self.path(dir))).status();
        assert!(copied.unwrap().success());
    }

    pub(crate) fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The files in `dir` whose names end in `suffix`, in order. None if there is no such directory.
    pub(crate) fn files(&self, dir: &str, suffix: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path(dir)).into_iter().flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| path.to_string_lossy().ends_with(suffix));
        paths.sort();
        paths
    }

    /// `line` starts with one of our three programs, and is split at spaces.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(match words.next() {
            Some("tjnl") => env!("CARGO_BIN_EXE_tjnl"),
            Some("tjnlgetmsg") => env!("CARGO_BIN_EXE_tjnlgetmsg"),
            Some("tjnlckpt") => env!("CARGO_BIN_EXE_tjnlckpt"),
            other => panic!("{other:?} is not one of our programs"),
        });
        command.args(words).current_dir(self.0.path()).env_remove("TJNL_CONFIG");
        // Whatever a test does, the client of an object store must not look beyond this machine.
        command.envs(tjnl_testkit::s3::variables(1));
        command
    }

    pub(crate) fn spawn(&self, line: &str) -> Running {
        Running::start(&mut self.command(line))
    }

    pub(crate) fn run(&self, line: &str) -> Ran {
        self.spawn(line).wait()
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> Ran {
        self.run(line).exits(0)
    }

    /// Feeds lines through standard input.
    pub(crate) fn feed(&self, lines: &str) -> Ran {
        let mut feed = self.spawn("tjnl feed -");
        let _ = feed.child.stdin.as_mut().unwrap().write_all(lines.as_bytes());
        feed.wait()
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard error holds `words`.
    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "{words:?} is not in: {}", self.stderr);
        self
    }

    /// Standard output as JSON Lines.
    pub(crate) fn json(&self) -> Vec<Value> {
        json_lines(&self.stdout)
    }
}

impl Running {
    /// Starts `command` with a pipe as its standard input.
    pub(crate) fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let copy = |file: &NamedTempFile| File::try_clone(file.as_file()).unwrap();
        command.stdin(Stdio::piped()).stdout(copy(&stdout)).stderr(copy(&stderr));
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    /// What it has logged so far.
    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// Sends a signal, and waits for the end.
    pub(crate) fn signal(self, signal: Signal) -> Ran {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.end()
    }

    /// Closes its input, and waits for the end.
    pub(crate) fn wait(mut self) -> Ran {
        self.child.stdin.take();
        self.end()
    }

    fn end(mut self) -> Ran {
        eventually("the command ends", || self.child.try_wait().unwrap().is_some());
        let stdout = String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned();
        Ran { status: self.child.wait().unwrap().code(), stdout, stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// Waits for a condition, which `what` describes.
#[track_caller]
pub(crate) fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never happened that {what}");
        std::thread::sleep((start.elapsed() / 10).min(Duration::from_millis(50)));
    }
}

pub(crate) fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}
