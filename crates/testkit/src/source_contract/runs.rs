//! Runs of a source through its [`Admin`], and what they brought as short lines of text.

use tjnl_model::admin::{Admin, Finding, Install, Installed};
use tjnl_model::source::Source;
use tjnl_model::{Fault, Table, TableChange, Value};

use crate::{OwnedChange, OwnedValue, Recorded, Recorder};

impl Recorder {
    /// Starts capture with the options that `set` leaves, and stands at its first position.
    pub fn install(
        &mut self,
        admin: &mut dyn Admin,
        set: impl FnOnce(&mut Install),
    ) -> Result<Installed, Fault> {
        let mut options = Install::default();
        set(&mut options);
        let installed = admin.install(&options)?;
        self.position = Some(installed.position.clone());
        Ok(installed)
    }

    /// Opens the source at the last position, as capture does when it starts.
    pub fn reopen(&mut self, admin: &mut dyn Admin) -> Result<Box<dyn Source>, Fault> {
        self.forget_uncommitted();
        admin.open(self.position.as_ref().expect("capture has been installed"))
    }

    /// Opens the source and catches up. Returns the tables that it could not bring up to date.
    pub fn run_once(&mut self, admin: &mut dyn Admin) -> Result<Vec<TableChange>, Fault> {
        let (mut source, mut stale) = (self.reopen(admin)?, Vec::new());
        self.read_until(&mut *source, |_, batch| {
            stale.clone_from(&batch.stale_tables);
            batch.caught_up
        })?;
        Ok(stale)
    }

    /// Takes the entries away. Each is a line such as `c t(1,a); d t(2)` or `checkpoint DAY`.
    pub fn take_lines(&mut self) -> Vec<String> {
        let line = |entry| match entry {
            Recorded::Checkpoint(checkpoint) => format!("checkpoint {checkpoint}"),
            Recorded::Transaction(changes, commit) => {
                let queue = commit.only_queue.map(|queue| format!(" for {queue}"));
                changes.iter().map(show).collect::<Vec<_>>().join("; ") + &queue.unwrap_or_default()
            }
        };
        self.entries.drain(..).map(line).collect()
    }
}

/// Each finding as a line: its severity, its message and its remedy.
pub fn lines_of(findings: &[Finding]) -> String {
    let line = |f: &Finding| {
        format!("{:?}: {} {}\n", f.severity, f.message, f.remedy.as_deref().unwrap_or(""))
    };
    findings.iter().map(line).collect()
}

/// Asserts that `text` holds `words`.
#[track_caller]
pub fn assert_has(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "{words:?} is not in: {text}");
}

/// Waits for a condition, for two minutes at most.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < 120, "it never happened");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}

fn show((table, change): &(Table, OwnedChange)) -> String {
    let letter = change.operation().letter();
    let cell = |value: &OwnedValue| match value.value() {
        Value::Int(n) => n.to_string(),
        Value::Text(text) if text.len() > 100 => format!("{} bytes", text.len()),
        Value::Text(text) => text.to_owned(),
        other => format!("{other:?}"),
    };
    let row =
        |row: &[OwnedValue]| format!("({})", row.iter().map(cell).collect::<Vec<_>>().join(","));
    let rows: String = change.old_row().into_iter().chain(change.new_row()).map(row).collect();
    format!("{letter} {}{rows}", table.name())
}
