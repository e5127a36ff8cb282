//! `cargo xtask test`: the quick checks first, then the tests.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::shell::{cargo, command, root, run};
use crate::{dist, graph, links, programs, sim, trees};

const UNPUBLISHED: [&str; 5] =
    ["tjnl-benches", "tjnl-examples", "tjnl-fuzz", "tjnl-testkit", "xtask"];

pub(crate) fn everything() -> Result<()> {
    programs::provide(programs::FOR_TESTS)?;
    programs::provide_parquet_readers()?;
    programs::provide_sql_parser()?;
    without_tests()?;
    run(&mut cargo("test --workspace --all-features --no-fail-fast"))?;
    dist::rehearse()?;
    sim::run(&[])
}

pub(crate) fn without_tests() -> Result<()> {
    run(&mut cargo("fmt --all --check"))?;
    graph::check()?;
    trees::check()?;
    links::check()?;
    run(&mut cargo("clippy --workspace --all-targets --all-features -- -D warnings"))?;
    run(&mut cargo(&format!("clippy {} -- -D warnings", trees::SQLITE_ONLY)))?;
    run(cargo("doc --no-deps --workspace --all-features").env("RUSTDOCFLAGS", "-D warnings"))?;
    // Building each package again would take minutes, and its lock file would need the network.
    let mut package = cargo("package --quiet --workspace --allow-dirty --no-verify");
    run(package
        .arg("--exclude-lockfile")
        .args(UNPUBLISHED.map(|name| format!("--exclude={name}"))))?;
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
