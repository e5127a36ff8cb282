//! The CPU time and the writes that the kernel has counted for a process.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::process::{Usage, measure};

/// The unit of the times in `/proc`.
const TICK: Duration = Duration::from_millis(10);

pub(crate) struct Counters {
    pub(crate) at: Instant,
    pub(crate) cpu: Duration,
    pub(crate) written_bytes: u64,
}

impl Counters {
    /// Of a running process, with the bytes that it has sent to a disk.
    pub(crate) fn of(process: u32) -> Result<Self> {
        let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
        let after_name = stat.rsplit_once(") ").context("no process name in /proc")?.1;
        let user_and_system = after_name.split(' ').skip(11).take(2).map(str::parse::<u32>);
        Ok(Self {
            at: Instant::now(),
            cpu: TICK * user_and_system.sum::<Result<u32, _>>()?,
            written_bytes: io_count(process, "write_bytes: ")?,
        })
    }
}

/// What programs took from their start to their exit.
#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub(crate) cpu: Duration,
    /// What they passed to `write`.
    pub(crate) written_bytes: u64,
    pub(crate) usage: Usage,
}

impl Cost {
    /// Runs a program. Its CPU time comes from bash, which prints that of `getrusage` in milliseconds,
    /// where `/proc` and GNU `time` have only ticks.
    pub(crate) fn of(name: &str, command: &Command) -> Result<Self> {
        let times = tempfile::NamedTempFile::new()?;
        let mut timed = Command::new("bash");
        timed.args(["-c", r#""$@" && LC_ALL=C && times > "$0""#]).arg(times.path());
        timed.arg(command.get_program()).args(command.get_args());
        // A process's count takes in those of its children once they have ended.
        let written = || io_count(std::process::id(), "wchar: ");
        let before = written()?;
        let usage = measure(name, &timed)?;
        let written_bytes = written()? - before;
        let times = fs::read_to_string(times.path())?;
        let cpu = cpu_of_children(&times).with_context(|| format!("bash's times are {times:?}"))?;
        Ok(Self { cpu, written_bytes, usage })
    }

    /// The cost of this program and then another.
    pub(crate) fn then(self, next: Self) -> Self {
        Self {
            cpu: self.cpu + next.cpu,
            written_bytes: self.written_bytes + next.written_bytes,
            usage: Usage {
                time: self.usage.time + next.usage.time,
                peak_bytes: self.usage.peak_bytes.max(next.usage.peak_bytes),
            },
        }
    }
}

/// The second line of `times` has the children's user and system time, as in `1m2.345s 0m0.067s`.
fn cpu_of_children(times: &str) -> Option<Duration> {
    let parse = |time: &str| {
        let (minutes, seconds) = time.strip_suffix('s')?.split_once('m')?;
        let seconds = Duration::try_from_secs_f64(seconds.parse().ok()?).ok()?;
        Some(Duration::from_mins(minutes.parse().ok()?) + seconds)
    };
    times.lines().nth(1)?.split(' ').map(parse).sum()
}

fn io_count(process: u32, label: &str) -> Result<u64> {
    let io = fs::read_to_string(format!("/proc/{process}/io"))?;
    let count = io.lines().find_map(|line| line.strip_prefix(label));
    Ok(count.context("no count of writes in /proc")?.parse()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cpu_of_children_is_the_sum_of_the_second_line() {
        let cpu = cpu_of_children("0m0.001s 0m0.002s\n1m2.500s 0m0.125s\n");
        assert_eq!(cpu, Some(Duration::from_millis(62_625)));
        assert_eq!(cpu_of_children("0m0.001s 0m0.002s\n"), None);
    }
}
