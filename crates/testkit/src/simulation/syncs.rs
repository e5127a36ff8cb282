//! The test of the test: leaving out any one sync of the product must make the simulation fail.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::io;
use std::panic::Location;
use std::path::Path;
use std::str::FromStr;

use super::campaign::run_all;
use super::{Case, Counts, Failure, Options, run};

/// The seeds within which the lack of a sync must show.
const MAX_SEEDS: u64 = 20_000;

/// Sources whose syncs the simulation cannot reach, or cannot miss.
const NOT_SIMULATED: &[&str] = &[
    // The system calls, and what stands in for them.
    "crates/fs/src/real/",
    "crates/fs/src/sim/",
    "crates/testkit/",
    // Of the application's database, which SQLite itself writes.
    "crates/source-sqlite/",
    // Of the configuration, on the real disk.
    "crates/cli/",
    // Of the name of the state directory's system, which only guards against a mistake.
    "crates/system/src/system.rs",
    // The scripted source never forgets a gap. The assembler's tests cut the power under this file.
    "crates/journal/src/gap.rs",
    // To be missed, these need a restore, a restart, a power loss and a lost queue in a row.
    "crates/journal/src/journal/registration.rs",
    // No scenario has masks or filters.
    "crates/system/src/rule_notes.rs",
    // Repair starts from damage, which no scenario has. Its own tests sweep it with crashes.
    "crates/log/src/salvage",
    "crates/journal/src/repair",
    "crates/queue-file/src/repair",
    "crates/repair/",
];

/// A line of the source that syncs, as `FILE:LINE`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    line: u32,
    file: Cow<'static, str>,
}

impl Site {
    pub(super) fn is(&self, location: &Location<'_>) -> bool {
        self.line == location.line() && self.file == location.file()
    }
}

impl From<&'static Location<'static>> for Site {
    fn from(location: &'static Location<'static>) -> Self {
        Self { line: location.line(), file: location.file().into() }
    }
}

impl FromStr for Site {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let site = text.rsplit_once(':').and_then(|(file, line)| {
            Some(Self { line: line.parse().ok()?, file: file.to_owned().into() })
        });
        site.ok_or_else(|| format!("{text:?} is not FILE:LINE"))
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}:{}", self.file, self.line))
    }
}

/// Leaves out each sync in turn, and tells `found` how the simulation then fails. `reached` are the
/// counts of runs that passed. Fails if those have not reached every sync in the source, or if the lack
/// of one does no harm.
pub fn leave_out_each_sync(
    reached: &Counts,
    mut found: impl FnMut(&Site, &Failure),
) -> Result<(), String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut sites = BTreeSet::new();
    scan(&root, "crates", &mut sites)
        .map_err(|error| format!("cannot read the source: {error}"))?;
    let mut problems = Vec::new();
    let mut reached = reached.syncs.clone();
    reached.retain(|site| !NOT_SIMULATED.iter().any(|start| site.file.starts_with(start)));
    for site in sites.difference(&reached) {
        problems.push(format!("no scenario reaches the sync at {site}; add one that does"));
    }
    for site in reached.difference(&sites) {
        problems.push(format!("the search of the source misses the sync at {site}"));
    }
    let mut reached: Vec<_> = reached.iter().collect();
    reached.sort_by_key(|site| (&site.file, site.line));
    for site in reached {
        let options = Options { without: Some(site.clone()), ..Options::default() };
        match run_all(&options, |seed, _| (seed < MAX_SEEDS).then(|| Case::seed(seed))) {
            Err(failure) => {
                let control = run(&failure.case, &Options { control: true, ..options });
                control.map_err(|failure| format!("with the sync at {site} too: {failure}"))?;
                found(site, &failure);
            }
            Ok(_) => problems.push(format!(
                "{MAX_SEEDS} seeds pass without the sync at {site}; remove it, or add what needs it"
            )),
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(problems.join("\n")) }
}

fn scan(root: &Path, relative: &str, sites: &mut BTreeSet<Site>) -> io::Result<()> {
    let path = root.join(relative);
    let in_src = relative.split('/').nth(2).is_none_or(|name| name == "src");
    if !in_src || NOT_SIMULATED.iter().any(|start| relative.starts_with(start)) {
        return Ok(());
    }
    if path.is_dir() {
        for entry in path.read_dir()? {
            scan(root, &format!("{relative}/{}", entry?.file_name().to_string_lossy()), sites)?;
        }
    } else if relative.ends_with(".rs") {
        let lines = lines_that_sync(&std::fs::read_to_string(path)?);
        sites.extend(lines.into_iter().map(|line| Site { line, file: relative.to_owned().into() }));
    }
    Ok(())
}

/// `Fs::write` syncs too, and counts as its caller's.
fn lines_that_sync(source: &str) -> Vec<u32> {
    let code = source.split("#[cfg(test)]\nmod ").next().unwrap_or_default();
    let (mut found, mut rest, mut passes_on) = (Vec::new(), code, false);
    for (line, number) in code.split_inclusive('\n').zip(1..) {
        let statement = rest.split(';').next().unwrap_or_default();
        rest = &rest[line.len()..];
        let calls =
            [".sync()", "::sync)", ".sync_dir(", "sync_all", "sync_data", "fsync", "fdatasync"];
        let syncs = calls.iter().any(|call| line.contains(call))
            || line.contains(".write(") && statement.contains("Access::");
        passes_on = line.trim() == "#[track_caller]" || passes_on && !line.trim().is_empty();
        if syncs && !passes_on && !line.trim_start().starts_with("//") {
            found.push(number);
        }
    }
    found
}
