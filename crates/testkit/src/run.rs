//! What the processes of one run of the tests share, and watchdogs that clear up after them.
//!
//! Nextest starts a process for each test, and a run lasts as long as nextest does. Under any other
//! runner, a run is one process.

#![cfg_attr(
    not(any(feature = "mysql", feature = "postgres", feature = "s3")),
    expect(dead_code, reason = "NATS needs only a watchdog")
)]

use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

/// What a watchdog waits for.
#[derive(Clone, Copy)]
pub(crate) enum Until {
    /// Its input is closed, as it is however this process ends, even where no destructor runs.
    Dropped,
    /// The run is over too.
    RunEnds,
}

/// Has `shell`, which must be a bare `sh`, wait and then run `script` with these arguments. The
/// script finds the last line of the watchdog's input in `$last`.
pub(crate) fn watchdog(mut shell: Command, until: Until, script: &str, words: &[&Path]) -> Child {
    let wait = match (until, nextest()) {
        (Until::RunEnds, Some((_, pid))) => format!("tail --pid={pid} -s 0.2 -f /dev/null"),
        _ => ":".to_owned(),
    };
    let script = format!("last=; while read -r line; do last=$line; done; {wait}; {script}");
    shell.args(["-c", &script, "sh"]).args(words);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    // In a group of its own, it is spared by Ctrl-C and by a runner that ends a test.
    shell.process_group(0).spawn().expect("a shell")
}

/// The path of something that the run makes once. The first to ask calls `make`, which must put
/// it there in one step, while the others wait.
pub(crate) fn once(name: &str, make: impl FnOnce(&Path)) -> PathBuf {
    let path = dir().join(name);
    let turn = File::create(dir().join(format!("{name}.lock"))).unwrap();
    turn.lock().unwrap();
    if !path.exists() {
        make(&path);
    }
    path
}

fn dir() -> &'static Path {
    static DIR: OnceLock<(PathBuf, Option<Child>)> = OnceLock::new();
    let make = || {
        let dir = match nextest() {
            Some((id, _)) => {
                let dir = std::env::temp_dir().join(format!("tjnl-run-{id}"));
                match fs::create_dir(&dir) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => return (dir, None),
                    made => made.map(|()| dir).unwrap(),
                }
            }
            None => tempfile::Builder::new().prefix("tjnl-run-").tempdir().unwrap().keep(),
        };
        // Root's servers run as another user, who must be able to pass through.
        fs::set_permissions(&dir, Permissions::from_mode(0o711)).unwrap();
        let watchdog = watchdog(Command::new("sh"), Until::RunEnds, r#"rm -rf "$1""#, &[&dir]);
        (dir, Some(watchdog))
    };
    &DIR.get_or_init(make).0
}

/// The id of nextest's run, and its process. A wrapper or a debugger may stand between it and us.
fn nextest() -> Option<(String, u32)> {
    let id = std::env::var("NEXTEST_RUN_ID").ok()?;
    let mut pid = parent_id();
    loop {
        let (name, parent) = name_and_parent(pid)?;
        if name == "cargo-nextest" {
            return Some((id, pid));
        }
        pid = parent;
    }
}

/// A process's name and its parent, if it is still there.
pub(crate) fn name_and_parent(pid: u32) -> Option<(String, u32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    Some((name.to_owned(), rest.split(' ').nth(1)?.parse().ok()?))
}
