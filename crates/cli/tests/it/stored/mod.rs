//! What earlier releases have stored, which this one must open, and what later ones have, which it
//! must leave alone.
//!
//! Each directory of `tests/fixtures` was written once by [`make`], and never changes.
//! `TJNL_NEW_FIXTURES=v2 cargo test -p tjnl --test it stored::today` adds one, and
//! `TJNL_NEW_FIXTURES=v2/KIND` one that has only that kind.

mod check;
mod make;
mod newer;
mod receipts;
mod rules;
mod table_changes;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::harness::Site;

/// Has a line for each set: its name, and the digest of its files.
const DIGESTS: &str = "digests.txt";

/// A directory of a set: its name, what writes it, and what reads all of it.
type Kind = (&'static str, fn(&Site), fn(&Site));

const KINDS: &[Kind] = &[
    ("directory", make::directory, check::directory),
    #[cfg(feature = "postgres")]
    ("postgres", make::postgres, check::postgres),
    #[cfg(feature = "sqlite")]
    ("sqlite", make::sqlite, check::sqlite),
    ("receipts", receipts::make, receipts::check),
    ("rules", rules::make, rules::check),
    ("table-changes", table_changes::make, table_changes::check),
];

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// The files below `dir`, but for locks and the stages' notes for `status`, which nothing relies on.
pub(crate) fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        let name = Path::new(path.file_name().unwrap());
        if name == "stages" {
            continue;
        } else if path.is_dir() {
            found.extend(files(&path).into_iter().map(|(inner, bytes)| (name.join(inner), bytes)));
        } else if path.extension().is_none_or(|it| it != "lock") {
            found.insert(name.into(), fs::read(&path).unwrap());
        }
    }
    found
}

fn copy(from: &Path, to: &Path) {
    for (name, bytes) in files(from) {
        fs::create_dir_all(to.join(&name).parent().unwrap()).unwrap();
        fs::write(to.join(name), bytes).unwrap();
    }
}

fn site_with(dir: &Path) -> Site {
    let site = Site::new();
    copy(dir, &site.path(""));
    site
}

fn digest(dir: &Path) -> String {
    let line = |(name, bytes): (PathBuf, Vec<u8>)| {
        format!("{}  {}\n", hex::encode(Sha256::digest(bytes)), name.display())
    };
    hex::encode(Sha256::digest(files(dir).into_iter().map(line).collect::<String>()))
}

/// The name and the digest of each set, oldest first.
fn sets() -> Vec<(String, String)> {
    let split = |line: &str| line.split_once(' ').map(|(name, sum)| (name.into(), sum.into()));
    let text = fs::read_to_string(root().join(DIGESTS)).unwrap();
    text.lines().map(|line| split(line).unwrap()).collect()
}

#[test]
fn no_set_has_been_changed_removed_or_left_out() {
    let sets = sets();
    assert_eq!(sets[0].0, "v1");
    assert_eq!(fs::read_dir(root()).unwrap().count(), sets.len() + 1);
    for (name, sum) in sets {
        assert_eq!(
            digest(&root().join(&name)),
            sum,
            "put {name} back as it was, and add a new set"
        );
    }
}

#[test]
fn every_set_opens_and_holds_what_was_put_in() {
    for (set, _) in sets() {
        for (kind, _, check) in KINDS.iter().filter(|it| root().join(&set).join(it.0).exists()) {
            check(&site_with(&root().join(&set).join(kind)));
        }
    }
}

#[test]
fn todays_formats_hold_the_same() {
    let set = tempfile::tempdir().unwrap();
    for (kind, make, check) in KINDS {
        let site = Site::new();
        make(&site);
        copy(&site.path(""), &set.path().join(kind));
        check(&site_with(&set.path().join(kind)));
    }
    if let Ok(wanted) = std::env::var("TJNL_NEW_FIXTURES") {
        let (name, kind) = wanted.split_once('/').unwrap_or((&wanted, ""));
        fs::create_dir_all(root()).unwrap();
        fs::create_dir(root().join(name)).expect("a set is never written twice");
        copy(&set.path().join(kind), &root().join(name).join(kind));
        let mut digests = fs::File::options().create(true).append(true).open(root().join(DIGESTS));
        writeln!(digests.as_mut().unwrap(), "{name} {}", digest(&root().join(name))).unwrap();
    }
}
