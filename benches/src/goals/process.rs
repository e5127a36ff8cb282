//! Runs programs, measures them, and leaves none behind.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

/// Only a program that hangs takes this long.
const PATIENCE: Timespec = Timespec { tv_sec: 30 * 60, tv_nsec: 0 };

/// What a program took from its start to its exit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    pub(crate) time: Duration,
    pub(crate) peak_bytes: u64,
}

impl Usage {
    /// The median time and the highest peak, if there are any rounds.
    pub(crate) fn of_rounds(rounds: &[Self]) -> Option<Self> {
        let peak_bytes = rounds.iter().map(|round| round.peak_bytes).max()?;
        Some(Self { time: median(rounds.iter().map(|round| round.time)), peak_bytes })
    }
}

pub(crate) fn median(times: impl IntoIterator<Item = Duration>) -> Duration {
    let mut times: Vec<_> = times.into_iter().collect();
    times.sort();
    times[times.len() / 2]
}

/// A program that is killed, with its children, when this is dropped or this process dies.
pub(crate) struct Process {
    name: String,
    child: Child,
    started: Instant,
    guard: Guard,
    output: File,
}

/// Leads the program's process group, and kills that group once its own input closes.
struct Guard(Child);

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let mut guard = Command::new("sh");
        guard.args(["-c", "echo; read _; kill -s KILL 0"]).process_group(0);
        let mut guard = Guard(guard.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        // It has finished starting before the clock does.
        guard.0.stdout.take().context("no pipe")?.read_exact(&mut [0])?;
        let (name, output) = (format!("{command:?}"), tempfile::tempfile()?);
        command.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output.try_clone()?);
        let started = Instant::now();
        let child = command.process_group(guard.0.id() as i32).spawn();
        let child = child.with_context(|| format!("cannot run {name}"))?;
        Ok(Self { name, child, started, guard, output })
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn input(&mut self) -> &mut ChildStdin {
        self.child.stdin.as_mut().expect("it is open until the process is finished")
    }

    /// Closes its input, waits for it to succeed, and says how long it ran.
    pub(crate) fn finish(mut self) -> Result<Duration> {
        drop(self.child.stdin.take());
        let exit = pidfd_open(Pid::from_child(&self.child), PidfdFlags::empty())?;
        if poll(&mut [PollFd::new(&exit, PollFlags::IN)], Some(&PATIENCE))? == 0 {
            return self.fail("hangs");
        }
        let elapsed = self.started.elapsed();
        match self.child.wait()? {
            status if status.success() => Ok(elapsed),
            status => self.fail(&format!("failed ({status})")),
        }
    }

    pub(crate) fn check_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            None => Ok(()),
            Some(status) => self.fail(&format!("ended early ({status})")),
        }
    }

    /// Waits until it has brought `what` about.
    pub(crate) fn until(
        &mut self,
        what: &str,
        mut done: impl FnMut() -> Result<bool>,
    ) -> Result<()> {
        let start = Instant::now();
        while !done()? {
            self.check_running()?;
            if start.elapsed() > Duration::from_secs(60) {
                return self.fail(&format!("took over a minute for {what}"));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    fn fail<T>(&mut self, how: &str) -> Result<T> {
        let mut output = Vec::new();
        self.output.rewind().and_then(|()| self.output.read_to_end(&mut output))?;
        let last = String::from_utf8_lossy(&output[output.len().saturating_sub(4000)..]);
        bail!("{} {how}:\n{last}", self.name)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.guard.0.wait();
        let _ = self.child.wait();
    }
}

/// Runs a program to its end.
pub(crate) fn run(command: &mut Command) -> Result<Duration> {
    Process::start(command)?.finish()
}

/// Runs a contender, once what others left unwritten is on the disk.
///
/// Its peak comes from GNU `time`, because a child of this process would inherit our own.
pub(crate) fn measure(name: &str, command: &Command) -> Result<Usage> {
    let has_time = succeeds(Command::new("time").args(["-f", "%M", "true"]));
    ensure!(has_time, "GNU time is missing; on Debian or Ubuntu: sudo apt-get install time");
    let peak = tempfile::NamedTempFile::new()?;
    let mut timed = Command::new("time");
    timed.args(["-f", "%M", "-o"]).arg(peak.path());
    timed.arg(command.get_program()).args(command.get_args());
    timed.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    rustix::fs::syncfs(peak.as_file())?;
    let time = run(&mut timed)?;
    let peak_bytes = fs::read_to_string(peak.path())?.trim().parse::<u64>()? << 10;
    eprintln!("  {name}: {:.2} s, {} MiB", time.as_secs_f64(), peak_bytes >> 20);
    Ok(Usage { time, peak_bytes })
}

pub(crate) fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}
