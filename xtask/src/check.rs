//! `cargo xtask test`: the quick checks first, then the tests.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::shell::{cargo, command, root, run};
use crate::steps::Steps;
use crate::suite::{Extent, run_tests};
use crate::{circles, commands, dist, graph, links, programs, sim, trees};

const UNPUBLISHED: [&str; 5] =
    ["tjnl-benches", "tjnl-examples", "tjnl-fuzz", "tjnl-testkit", "xtask"];

pub(crate) fn everything(steps: &mut Steps) -> Result<()> {
    steps.take("programs for the tests", provide_programs)?;
    without_tests(steps)?;
    run_tests(steps, Extent::Whole)?;
    steps.take("the archive", dist::rehearse)?;
    steps.take("the simulation, with its build", || sim::run(&[]))
}

/// It needs no build but that of the tests.
pub(crate) fn quickly(steps: &mut Steps) -> Result<()> {
    steps.take("programs for the tests", provide_programs)?;
    without_a_build(steps)?;
    run_tests(steps, Extent::Quick)
}

pub(crate) fn without_tests(steps: &mut Steps) -> Result<()> {
    without_a_build(steps)?;
    let clippy = |build: &str| run(&mut cargo(&format!("clippy {build} -- -D warnings")));
    steps.take("clippy", || clippy("--workspace --all-targets --all-features"))?;
    steps.take("clippy, with SQLite alone", || clippy(trees::SQLITE_ONLY))?;
    steps.take("rustdoc", || {
        run(cargo("doc --no-deps --workspace --all-features").env("RUSTDOCFLAGS", "-D warnings"))
    })?;
    steps.take("packages", pack)?;
    steps.take("mypy", check_python)
}

fn without_a_build(steps: &mut Steps) -> Result<()> {
    steps.take("rustfmt", || run(&mut cargo("fmt --all --check")))?;
    steps.take("the crate graph", graph::check)?;
    steps.take("circles of imports", circles::check)?;
    steps.take("commands in libraries", commands::check)?;
    steps.take("small builds", trees::check)?;
    steps.take("links", links::check)
}

fn provide_programs() -> Result<()> {
    programs::provide(programs::FOR_TESTS)?;
    programs::provide_parquet_readers()?;
    programs::provide_object_stores()?;
    programs::provide_mysql()?;
    programs::provide_sql_parser()
}

fn pack() -> Result<()> {
    // Building each package again would take minutes, and its lock file would need the network.
    let mut package = cargo("package --quiet --workspace --allow-dirty --no-verify");
    run(package.arg("--exclude-lockfile").args(UNPUBLISHED.map(|name| format!("--exclude={name}"))))
}

fn check_python() -> Result<()> {
    programs::provide(&[programs::MYPY])?;
    let options = "--strict --ignore-missing-imports --cache-dir target/mypy";
    run(command("mypy", options).args(python_files(root())?))
}

fn python_files(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in directory.read_dir()? {
        let entry = entry?;
        let (name, path) = (entry.file_name(), entry.path());
        let is_ours = name != "target"
            && !name.as_encoded_bytes().starts_with(b".")
            && !path.join("pyvenv.cfg").exists();
        if is_ours && entry.file_type()?.is_dir() {
            found.extend(python_files(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "py") {
            found.push(path);
        }
    }
    Ok(found)
}
