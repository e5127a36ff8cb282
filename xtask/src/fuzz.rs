//! `cargo xtask fuzz`: builds the fuzz targets, and runs them one after another.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::programs;
use crate::shell::{self, cargo, command, output, root, succeeds};

/// Sanitizers need a nightly compiler, and add little to crates that have no `unsafe`.
const BUILD_OPTIONS: &str = "--sanitizer none --codegen-units 16 --target-dir target";
/// The targets cap their own memory.
const RUN_OPTIONS: &str =
    "-timeout=120 -len_control=5 -verbosity=0 -print_funcs=0 -print_final_stats=1";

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
    let mut build = cargo(&format!("fuzz build {BUILD_OPTIONS}"));
    // No target runs the C of SQLite or of TLS, which is slow to optimise.
    build.current_dir(root().join("fuzz")).env("CFLAGS", "-O0");
    shell::run(build.args(options.target))?;

    let built = root().join("fuzz/target").join(shell::host()?).join("release");
    targets.retain(|target| {
        let result = fuzz(&built, target, options.seconds);
        result.inspect_err(|error| eprintln!("{error:#}")).is_err()
    });
    ensure!(targets.is_empty(), "{} failed; the inputs are in fuzz/artifacts", targets.join(", "));
    Ok(())
}

fn fuzz(built: &Path, target: &str, seconds: u32) -> Result<()> {
    for dir in ["fuzz/corpus", "fuzz/artifacts"] {
        fs::create_dir_all(root().join(dir).join(target))?;
    }
    // libFuzzer writes to the first directory only, so the seeds stay as they are.
    let arguments = format!(
        "fuzz/corpus/{target} fuzz/seeds/{target} -artifact_prefix=fuzz/artifacts/{target}/ \
         -max_total_time={seconds} {RUN_OPTIONS}"
    );
    shell::run(&mut command(built.join(target), &arguments))
}
