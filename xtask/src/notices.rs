//! The licences of the crates that are linked into the commands, which an archive must pass on.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::shell::{host, metadata};
use crate::trees;

const NAMES: [&str; 6] = ["COPYING", "COPYRIGHT", "LICENCE", "LICENSE", "NOTICE", "UNLICENSE"];

/// A list of the crates, and then each distinct text once.
pub(crate) fn third_party() -> Result<String> {
    let linked = trees::packages("--package tjnl")?;
    let metadata = metadata(&format!("--filter-platform {}", host()?))?;
    let mut notices = String::from("The commands are built with these crates.\n\n");
    let mut texts = BTreeMap::<String, Vec<&str>>::new();
    for package in metadata["packages"].as_array().context("cargo lists no packages")? {
        let field = |key: &str| package[key].as_str().unwrap_or_default();
        let (name, version) = (field("name"), field("version"));
        if package["source"].is_null() || !linked.contains(&(name.into(), version.into())) {
            continue;
        }
        writeln!(notices, "{name} {version}: {} {}", field("license"), field("repository"))?;
        for entry in Path::new(field("manifest_path")).with_file_name("").read_dir()? {
            let entry = entry?;
            let file = entry.file_name().to_string_lossy().to_uppercase();
            if NAMES.iter().any(|start| file.starts_with(start)) && entry.path().is_file() {
                let text = String::from_utf8_lossy(&fs::read(entry.path())?).trim().to_owned();
                texts.entry(text).or_default().push(name);
            }
        }
    }
    for (text, names) in texts {
        writeln!(notices, "\n==== {} ====\n\n{text}", names.join(", "))?;
    }
    Ok(notices)
}
