//! The CPU time and the writes that the kernel has counted for a process.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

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
        Self::read(process, 11, "write_bytes: ")
    }

    /// Of all our children that have ended, with the bytes that they, and we, have passed to `write`.
    pub(crate) fn of_children() -> Result<Self> {
        Self::read(std::process::id(), 13, "wchar: ")
    }

    fn read(process: u32, times_at: usize, written: &str) -> Result<Self> {
        let read = |name| fs::read_to_string(format!("/proc/{process}/{name}"));
        let (stat, io) = (read("stat")?, read("io")?);
        let after_name = stat.rsplit_once(") ").context("no process name in /proc")?.1;
        let user_and_system = after_name.split(' ').skip(times_at).take(2).map(str::parse::<u32>);
        let written = io.lines().find_map(|line| line.strip_prefix(written));
        Ok(Self {
            at: Instant::now(),
            cpu: TICK * user_and_system.sum::<Result<u32, _>>()?,
            written_bytes: written.context("no count of writes in /proc")?.parse()?,
        })
    }
}
