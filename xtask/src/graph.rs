//! Holds the crates to the edges that the architecture allows.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell::metadata;

enum May {
    Use(&'static [&'static str]),
    UseAllBut(&'static [&'static str]),
}

/// Each package, without its `tjnl-`, and those of ours that it may depend on outside its tests.
const ALLOWED: &[(&str, May)] = &[
    ("remedy", May::Use(&[])),
    ("model", May::Use(&["remedy"])),
    ("text", May::Use(&[])),
    ("endpoint", May::Use(&[])),
    ("codec", May::Use(&["model"])),
    ("mask", May::Use(&["model"])),
    ("fs", May::Use(&[])),
    ("log", May::Use(&["remedy", "fs"])),
    ("assembler", May::Use(&["model", "codec", "fs", "mask"])),
    ("journal", May::Use(&["model", "codec", "fs", "log"])),
    ("net", May::Use(&[])),
    ("pg-connect", May::Use(&["endpoint", "net", "text"])),
    ("mysql-connect", May::Use(&["endpoint", "model", "net", "text"])),
    ("mysql-binlog", May::Use(&[])),
    ("mysql-rows", May::Use(&["model", "mysql-binlog"])),
    ("queue", May::Use(&["endpoint", "remedy", "model", "text"])),
    ("queue-file", May::Use(&["queue", "fs", "log"])),
    ("queue-postgres", May::Use(&["queue", "pg-connect"])),
    ("queue-nats", May::Use(&["endpoint", "queue"])),
    ("distributor", May::Use(&["model", "codec", "mask", "queue"])),
    ("extractor", May::Use(&["model", "codec", "fs", "queue", "text"])),
    ("compare", May::Use(&["model", "fs"])),
    ("apply", May::Use(&["model", "codec", "extractor"])),
    ("formats", May::Use(&["model", "codec"])),
    ("recount", May::Use(&["model", "codec", "fs", "extractor", "formats"])),
    ("s3", May::Use(&["endpoint", "model", "fs", "extractor", "text"])),
    ("hook", May::Use(&["model"])),
    ("listen", May::Use(&[])),
    ("target-sqlite", May::Use(&["model", "codec", "apply"])),
    ("source-feed", May::Use(&["model", "text"])),
    ("source-sqlite", May::Use(&["model"])),
    ("source-postgres", May::Use(&["endpoint", "model", "pg-connect"])),
    ("source-mssql", May::Use(&["endpoint", "model", "net"])),
    (
        "source-mysql",
        May::Use(&["endpoint", "model", "mysql-binlog", "mysql-connect", "mysql-rows"]),
    ),
    ("target-mysql", May::Use(&["endpoint", "model", "apply", "mysql-connect", "mysql-rows"])),
    ("target-postgres", May::Use(&["endpoint", "model", "apply", "pg-connect"])),
    (
        "pipeline",
        May::Use(&["model", "fs", "queue", "journal", "assembler", "distributor", "extractor"]),
    ),
    ("repair", May::Use(&["model", "fs", "log", "journal", "queue", "queue-file", "distributor"])),
    (
        "system",
        May::Use(&[
            "endpoint",
            "model",
            "codec",
            "fs",
            "journal",
            "queue",
            "queue-file",
            "queue-postgres",
            "queue-nats",
            "assembler",
            "distributor",
            "extractor",
            "compare",
            "hook",
            "mask",
            "apply",
            "pipeline",
            "repair",
        ]),
    ),
    (
        "tjnl",
        May::UseAllBut(&[
            "assembler",
            "journal",
            "distributor",
            "pipeline",
            "testkit",
            "benches",
            "xtask",
        ]),
    ),
    ("testkit", May::UseAllBut(&["benches", "xtask"])),
    ("benches", May::UseAllBut(&["xtask"])),
    ("examples", May::Use(&[])),
    ("fuzz", May::UseAllBut(&["benches", "xtask"])),
    ("xtask", May::UseAllBut(&["benches"])),
];

pub(crate) fn check() -> Result<()> {
    let breaches = breaches(&metadata("--no-deps")?).context("cargo's metadata is odd")?;
    ensure!(
        breaches.is_empty(),
        "against the table in xtask/src/graph.rs:\n{}",
        breaches.join("\n")
    );
    eprintln!("The crate graph keeps to its table.");
    Ok(())
}

fn breaches(metadata: &Value) -> Option<Vec<String>> {
    let packages = metadata["packages"].as_array()?;
    let ours: Vec<_> = packages.iter().map(|package| &package["name"]).collect();
    let mut found = Vec::new();
    for package in packages {
        let from = short_name(package)?;
        let Some((_, may)) = ALLOWED.iter().find(|(name, _)| *name == from) else {
            found.push(format!("{from} is not listed"));
            continue;
        };
        for dependency in package["dependencies"].as_array()? {
            let to = short_name(dependency)?;
            let allowed = match may {
                May::Use(these) => these.contains(&to),
                May::UseAllBut(these) => !these.contains(&to),
            };
            if !allowed && dependency["kind"] != "dev" && ours.contains(&&dependency["name"]) {
                found.push(format!("{from} may not use {to}"));
            }
        }
    }
    Some(found)
}

fn short_name(package: &Value) -> Option<&str> {
    package["name"].as_str().map(|name| name.strip_prefix("tjnl-").unwrap_or(name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn forbidden_edges_and_unlisted_crates_are_found() {
        let metadata = json!({"packages": [
            {"name": "tjnl-model", "dependencies": [{"name": "log"}, {"name": "tjnl-codec", "kind": "build"}]},
            {"name": "tjnl-codec", "dependencies": [{"name": "tjnl-model"}, {"name": "tjnl-testkit", "kind": "dev"}]},
            {"name": "tjnl", "dependencies": [{"name": "tjnl-codec"}, {"name": "tjnl-testkit"}]},
            {"name": "tjnl-testkit", "dependencies": [{"name": "tjnl-model"}]},
            {"name": "tjnl-new", "dependencies": []},
        ]});
        let expected = ["model may not use codec", "tjnl may not use testkit", "new is not listed"];
        assert_eq!(breaches(&metadata).unwrap(), expected);
    }
}
