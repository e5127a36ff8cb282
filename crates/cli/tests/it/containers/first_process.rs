//! In namespaces of its own, as a container's command is.

use std::fs;
use std::process::Command;

use rustix::process::{Pid, Signal, geteuid, kill_process};

use super::{Container, Shop, await_words};
use crate::harness::{Running, eventually};

impl Container {
    /// Runs a script as process 1, with mounts of its own. `$TJNL` is our program.
    fn isolated(&self, script: &str) -> Running {
        let mut unshare = Command::new("unshare");
        if !geteuid().is_root() {
            unshare.arg("--map-root-user");
        }
        unshare.args(["--mount", "--pid", "--kill-child", "sh", "-ec", script]);
        self.start(unshare.env("TJNL", env!("CARGO_BIN_EXE_tjnl")))
    }
}

/// The children of a process, those that have ended and are not yet collected included.
fn children(parent: Pid) -> Vec<Pid> {
    let child = |entry: fs::DirEntry| {
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        let its_parent = stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?;
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        pid.filter(|_| Pid::from_raw(its_parent) == Some(parent))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(child).collect()
}

fn first_process(unshare: &Running) -> Pid {
    children(Pid::from_child(&unshare.child))[0]
}

#[test]
fn process_1_collects_orphans_and_stops_in_order() {
    let shop = Shop::sqlite();
    let container = Container::extracting(&shop);
    let orphan = "(until [ -e end ]; do sleep 0.05; done &)";
    let run = container.isolated(&format!("{orphan}; exec $TJNL run --init"));
    await_words(&run, "is running");
    let first = first_process(&run);
    assert_eq!(children(first).len(), 2);
    container.site.write("end", "");
    eventually("the orphan is collected", || children(first).len() == 1);
    kill_process(first, Signal::TERM).unwrap();
    run.wait().exits(0).says("has stopped");
}

#[test]
fn process_1_passes_on_the_status_and_a_signal_that_the_command_does_not_handle() {
    let container = Container::of("feed:");
    container.isolated("exec $TJNL extract QUE01 -f none.jsonl").wait().exits(3);

    // It blocks on reading its configuration.
    let blocked = container.isolated("mkfifo pipe; echo made >&2; exec $TJNL status --config pipe");
    await_words(&blocked, "made");
    let first = first_process(&blocked);
    eventually("the command runs", || children(first).len() == 1);
    kill_process(first, Signal::TERM).unwrap();
    blocked.wait().exits(128 + 15);
}

#[test]
fn with_a_read_only_working_directory_the_state_needs_a_volume() {
    let shop = Shop::sqlite();
    let container = Container::of(&shop.url()).with("TJNL_DIR", "../out");
    let script = "mkdir -p app; mount --no-mtab -t tmpfs -o ro tmpfs app; cd app
                  exec $TJNL run --init --once";
    container.isolated(script).wait().exits(1).says("TJNL_STATE_DIR");
    assert_eq!(shop.installations(), 0);
    let container = container.with("TJNL_STATE_DIR", "../state");
    container.isolated(script).wait().exits(0);
    assert_eq!(container.changes("out"), ["t", "r1"]);
}
