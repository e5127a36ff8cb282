//! Holds small builds to what they promise to leave out of their dependency trees.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::shell::{cargo, output};

pub(crate) const SQLITE_ONLY: &str = "--package tjnl --no-default-features --features sqlite";
const MYSQL_ONLY: &str = "--package tjnl --no-default-features --features mysql";

/// Words in the names of async runtimes, Arrow and Parquet.
const HEAVY: &[&str] = &["arrow", "async", "futures", "mio", "parquet", "smol", "tokio"];
/// Words in the names of drivers.
const DRIVERS: &[&str] = &["libsqlite3", "mysql", "nats", "postgres", "rusqlite", "tiberius"];

pub(crate) fn check() -> Result<()> {
    let neither = [HEAVY, DRIVERS].concat();
    let not_mysql: Vec<_> = neither.iter().copied().filter(|word| *word != "mysql").collect();
    let builds = [
        (SQLITE_ONLY, HEAVY),
        (MYSQL_ONLY, &not_mysql),
        ("--package tjnl-codec --package tjnl-queue --package tjnl-queue-file", &neither),
        ("--package tjnl --no-default-features", &neither),
    ];
    for (build, words) in builds {
        let found = holding(build, words)?;
        ensure!(found.is_empty(), "a build with `{build}` must not have {}", found.join(", "));
    }
    eprintln!("The small builds have no async runtime, no Arrow, and no driver but their own.");
    Ok(())
}

/// The name and version of each package that a build with these arguments links.
pub(crate) fn packages(build: &str) -> Result<BTreeSet<(String, String)>> {
    let tree = output(&mut cargo(&format!("tree --edges normal --prefix none {build}")))?;
    let package = |line: &str| {
        let (name, rest) = line.split_once(" v")?;
        Some((name.to_owned(), rest.split(' ').next()?.to_owned()))
    };
    Ok(tree.lines().filter_map(package).collect())
}

fn holding(build: &str, words: &[&str]) -> Result<Vec<String>> {
    let names = packages(build)?.into_iter().map(|(name, _)| name);
    Ok(names.filter(|name| name.split(['-', '_']).any(|word| words.contains(&word))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_full_build_has_what_the_small_ones_must_not() {
        let found = holding("--package tjnl", &[HEAVY, DRIVERS].concat()).unwrap();
        for name in [
            "async-nats",
            "libsqlite3-sys",
            "mysql_common",
            "parquet",
            "postgres",
            "tiberius",
            "tokio",
        ] {
            assert!(found.iter().any(|found| found == name), "{name} is not in {found:?}");
        }
    }
}
