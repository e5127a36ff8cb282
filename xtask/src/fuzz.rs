//! `cargo xtask fuzz`: builds the fuzz targets, and runs them one after another.

use std::fs;

use anyhow::{Result, ensure};

use crate::programs;
use crate::shell::{self, cargo, output, root, succeeds};

/// Sanitizers need a nightly compiler, and add little to crates that have no `unsafe`.
const BUILD_OPTIONS: &str = "--sanitizer none";

pub(crate) struct Options<'a> {
    target: Option<&'a str>,
    seconds: u32,
}

impl<'a> Options<'a> {
    pub(crate) fn parse(arguments: &[&'a str]) -> Option<Self> {
        let mut options = Self { target: None, seconds: 60 };
        let mut arguments = arguments.iter();
        while let Some(&argument) = arguments.next() {
            match argument {
                "--seconds" => {
                    options.seconds = arguments.next()?.parse().ok().filter(|&n| n > 0)?
                }
                _ if argument.starts_with('-') || options.target.is_some() => return None,
                _ => options.target = Some(argument),
            }
        }
        Some(options)
    }
}

pub(crate) fn run(options: &Options<'_>) -> Result<()> {
    let installed = succeeds(&mut cargo("fuzz --version"));
    ensure!(installed, "cargo-fuzz is missing; run `cargo install cargo-fuzz`");
    programs::provide(&[programs::CXX])?;
    let list = output(&mut cargo("fuzz list"))?;
    let mut targets: Vec<_> = list.lines().collect();
    if let Some(target) = options.target {
        ensure!(targets.contains(&target), "no target {target:?}; use {}", targets.join(", "));
        targets = vec![target];
    }
    for target in targets {
        let mut fuzz = cargo(&format!("fuzz run {BUILD_OPTIONS} {target} fuzz/corpus/{target}"));
        fs::create_dir_all(root().join("fuzz/corpus").join(target))?;
        // libFuzzer writes to the first directory only, so the seeds stay as they are.
        fuzz.args(Some(format!("fuzz/seeds/{target}")).filter(|seeds| root().join(seeds).exists()));
        let time = format!("-max_total_time={}", options.seconds);
        shell::run(fuzz.args([
            "--",
            &time,
            "-timeout=20",
            "-malloc_limit_mb=256",
            "-verbosity=0",
            "-print_final_stats=1",
        ]))?;
    }
    Ok(())
}
