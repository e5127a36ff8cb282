//! One run of a hook.
//!
//! The program's standard input is a locked file. The lock belongs to the open file, which the program
//! shares, so a program that outlives a killed caller keeps the next one waiting.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use tjnl_model::{Fault, FaultKind};

use crate::command::{Facts, Hook};

/// How long a program that is being ended may take to clean up.
const GRACE: Duration = Duration::from_secs(2);
const SHORTEST_POLL: Duration = Duration::from_millis(1);

/// A program that is to run, or runs. Dropping it ends the program and its children.
pub struct Invocation {
    program: String,
    command: Command,
    input: Vec<u8>,
    input_path: PathBuf,
    timeout: Duration,
    /// When the wait for the input file began, and then when the program did.
    since: Instant,
    running: Option<Running>,
}

struct Running {
    child: Child,
    input: File,
}

impl Invocation {
    /// Prepares a run that gets `input` through the file at `input_path`. Runs that name one file
    /// never overlap. What the program prints goes to standard error.
    pub fn new(
        hook: &Hook,
        facts: &Facts,
        input: Vec<u8>,
        input_path: PathBuf,
        timeout: Duration,
    ) -> Self {
        let (program, command) = (hook.program().to_owned(), hook.command(facts));
        Self { program, command, input, input_path, timeout, since: Instant::now(), running: None }
    }

    /// Starts the program, or looks after it. Gives true once it has exited with 0. Any other end is a
    /// transient fault.
    pub fn poll(&mut self) -> Result<bool, Fault> {
        let is_late = self.since.elapsed() >= self.timeout;
        let Some(running) = &mut self.running else {
            return match self.start() {
                Ok(false) if is_late => Err(self.fault(format_args!(
                    "cannot start, since the program of an earlier run has not ended; end the process \
                     that has {:?} open",
                    self.input_path
                ))),
                Ok(_) => Ok(false),
                Err(error) => Err(self.fault(format_args!("cannot be started: {error}"))),
            };
        };
        match running.child.try_wait() {
            Ok(Some(status)) if status.success() => Ok(true),
            Ok(Some(status)) => Err(self.fault(format_args!("failed with {status}"))),
            Ok(None) if is_late => {
                self.running = None;
                Err(self.fault(format_args!("was ended at its time limit of {:?}", self.timeout)))
            }
            Ok(None) => Ok(false),
            Err(error) => Err(self.fault(format_args!("cannot be waited for: {error}"))),
        }
    }

    /// How soon to [`poll`](Self::poll) again. A quick program is noticed quickly.
    pub fn poll_after(&self) -> Duration {
        (self.since.elapsed() / 4).max(SHORTEST_POLL)
    }

    /// Gives false if an earlier program still has the input file.
    fn start(&mut self) -> io::Result<bool> {
        let in_file =
            |error: io::Error| io::Error::other(format!("{:?}: {error}", self.input_path));
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).truncate(false).mode(0o600);
        let input = options.open(&self.input_path).map_err(in_file)?;
        match input.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(false),
            locked => locked.map_err(|error| in_file(error.into()))?,
        }
        // Written in place, so that a program which makes room can run on a full disk.
        input.write_all_at(&self.input, 0).map_err(in_file)?;
        input.set_len(self.input.len() as u64).map_err(in_file)?;
        self.command.stdin(input.try_clone()?).stdout(io::stderr()).process_group(0);
        self.running = Some(Running { child: self.command.spawn()?, input });
        self.since = Instant::now();
        Ok(true)
    }

    fn fault(&self, what: std::fmt::Arguments<'_>) -> Fault {
        Fault::new(FaultKind::Transient, format!("{:?} {what}", self.program))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let (group, start) = (Pid::from_child(&self.child), Instant::now());
            let _ = kill_process_group(group, Signal::TERM);
            while start.elapsed() < GRACE && matches!(self.child.try_wait(), Ok(None)) {
                std::thread::sleep(10 * SHORTEST_POLL);
            }
            let _ = kill_process_group(group, Signal::KILL);
            let _ = self.child.wait();
        }
        // A program that has succeeded may have left a daemon behind, which shares the file.
        let _ = self.input.unlock();
    }
}
