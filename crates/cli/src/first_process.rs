//! Being process 1, as a container's command is.
//!
//! The kernel drops each signal for which that process has no handler, and makes it the parent of every
//! orphan, such as what a hook leaves behind. Collecting those would take the exit statuses of our own
//! children too. So process 1 only supervises, and the command runs in an ordinary process below it.

use std::io::{self, IsTerminal};
use std::process::{Command, ExitCode};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

/// In process 1, runs this command line in a child, and gives the status to exit with.
pub(crate) fn supervise() -> Option<ExitCode> {
    if std::process::id() != 1 {
        return None;
    }
    Some(run_child().unwrap_or_else(|error| {
        tracing::error!(
            "tjnl is process 1, and cannot run its command in a child: {error}; mount /proc, or give \
             the container an init process"
        );
        ExitCode::FAILURE
    }))
}

fn run_child() -> io::Result<ExitCode> {
    let mut signals = Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    let mut arguments = std::env::args_os();
    let called_as = arguments.next().unwrap_or_default();
    let program = std::env::current_exe().unwrap_or_else(|_| called_as.into());
    let child = Pid::from_child(&Command::new(program).args(arguments).spawn()?);
    // A terminal interrupts the child itself, and a second signal would cut its orderly stop short.
    let has_terminal = io::stdin().is_terminal();
    loop {
        let passed_on = |&signal: &i32| signal != SIGCHLD && !(signal == SIGINT && has_terminal);
        for signal in signals.wait().filter(passed_on).filter_map(Signal::from_named_raw) {
            kill_process(child, signal)?;
        }
        while let Some((ended, status)) = wait(WaitOptions::NOHANG)? {
            if ended == child {
                let as_a_shell = status.terminating_signal().map(|signal| 128 + signal);
                return Ok(ExitCode::from(status.exit_status().or(as_a_shell).unwrap_or(1) as u8));
            }
        }
    }
}
