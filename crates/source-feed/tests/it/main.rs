//! The feed, on real files and pipes.

mod contract;
mod exclusions;
mod lines;
mod properties;
mod refeeding;
mod spanning;
mod stored;
mod streams;
mod values;

use std::io::{Cursor, Read, Seek};
use std::path::Path;

use tjnl_model::{Fault, Value};
use tjnl_source_feed::{FeedOptions, FeedSource};
use tjnl_testkit::{Recorded, Recorder};

/// A journal, and the inputs that are fed to it.
#[derive(Default)]
struct Journal(Recorder);

impl Journal {
    fn run(&mut self, open: impl FnOnce(Option<&[u8]>) -> Result<FeedSource, Fault>) -> Outcome {
        self.0.forget_uncommitted();
        let before = self.0.entries.len();
        let mut source = open(self.0.position.as_deref()).map_err(|fault| fault.to_string())?;
        self.0.catch_up(&mut source).map_err(|fault| fault.to_string())?;
        Ok(summary(&self.0.entries[before..]))
    }

    fn file(&mut self, path: &Path) -> Outcome {
        self.run(|position| FeedSource::file(path, position))
    }

    fn named(&mut self, name: &str, text: impl AsRef<[u8]>) -> Outcome {
        self.named_with(FeedOptions::default(), name, text)
    }

    fn named_with(&mut self, options: FeedOptions, name: &str, text: impl AsRef<[u8]>) -> Outcome {
        let reader = Cursor::new(text.as_ref().to_vec());
        self.run(|position| options.seekable(name, reader, position))
    }

    fn stream(&mut self, text: impl AsRef<[u8]>) -> Outcome {
        self.stream_with(FeedOptions::default(), text)
    }

    fn stream_with(&mut self, options: FeedOptions, text: impl AsRef<[u8]>) -> Outcome {
        let reader = Cursor::new(text.as_ref().to_vec());
        self.run(|position| options.reader("input", reader, position))
    }

    /// Takes each step, which is a command, a [`script`], and what that adds or `refused: WORDS`.
    /// A command is a file's name or `-` for a stream, then any of `id=ID` and `skip=LINES`.
    #[track_caller]
    fn check(&mut self, steps: &[(&str, &str, &str)]) {
        for &(command, words, expected) in steps {
            let mut parts = command.split(' ');
            let name = parts.next().unwrap();
            let options = parts.fold(FeedOptions::default(), |options, part| {
                match part.split_once('=').unwrap() {
                    ("id", id) => options.id(id),
                    (_, lines) => options.skip(lines.parse().unwrap()),
                }
            });
            let before = self.summary();
            let outcome = match name {
                "-" => self.stream_with(options, script(words)),
                _ => self.named_with(options, name, script(words)),
            };
            match expected.strip_prefix("refused: ") {
                Some(cause) => {
                    assert_refused(outcome, cause);
                    assert_eq!(self.summary(), before, "{command}: {words}");
                }
                None => assert_eq!(outcome.as_deref(), Ok(expected), "{command}: {words}"),
            }
        }
    }

    fn summary(&self) -> String {
        summary(&self.0.entries)
    }

    fn order_keys(&self) -> Vec<u64> {
        let key = |entry: &Recorded| match entry {
            Recorded::Transaction(_, commit) => commit.order_key,
            Recorded::Checkpoint(_) => None,
        };
        self.0.entries.iter().filter_map(key).collect()
    }
}

/// As [`Journal::check`], on a new journal.
#[track_caller]
fn check(steps: &[(&str, &str, &str)]) -> Journal {
    let mut journal = Journal::default();
    journal.check(steps);
    journal
}

/// The [`summary`] of what a run added, or its error.
type Outcome = Result<String, String>;

/// Such as `1,2 DAYEND 3`: transactions by the ids in their rows, and checkpoints.
fn summary(entries: &[Recorded]) -> String {
    let describe = |entry: &Recorded| match entry {
        Recorded::Checkpoint(checkpoint) => checkpoint.to_string(),
        Recorded::Transaction(changes, _) => {
            let ids = changes.iter().map(|(_, change)| {
                match change.new_row().or(change.old_row()).map(|row| row[0].value()) {
                    Some(Value::Int(id)) => id.to_string(),
                    Some(other) => format!("{other:?}"),
                    None => "truncate".to_owned(),
                }
            });
            ids.collect::<Vec<_>>().join(",")
        }
    };
    entries.iter().map(describe).collect::<Vec<_>>().join(" ")
}

/// Lines from words: `7` inserts that id alone, `A7` inserts it in transaction A, `A+` commits,
/// `A-` rolls back, `A<` begins, `!` is a checkpoint, `#` a truncate, and `?` is not JSON.
fn script(words: &str) -> String {
    let line = |word: &str| match word.split_at(1) {
        ("!", _) => r#"{"op":"checkpoint","name":"DAYEND"}"#.to_owned(),
        ("#", _) => r#"{"op":"truncate","table":"t"}"#.to_owned(),
        ("?", _) => "{oops}".to_owned(),
        (tx, "+") => format!(r#"{{"tx":"{tx}","op":"commit"}}"#),
        (tx, "<") => format!(r#"{{"tx":"{tx}","op":"begin"}}"#),
        (tx, "-") => format!(r#"{{"tx":"{tx}","op":"rollback"}}"#),
        (tx, id) if tx >= "A" => {
            format!(r#"{{"tx":"{tx}","op":"insert","table":"t","row":{{"id":{id}}}}}"#)
        }
        _ => format!(r#"{{"op":"insert","table":"t","row":{{"id":{word}}}}}"#),
    };
    words.split_whitespace().map(|word| line(word) + "\n").collect()
}

#[track_caller]
fn assert_refused(outcome: Outcome, wanted: &str) {
    let error = outcome.expect_err(wanted);
    assert!(error.contains(wanted), "{wanted:?} is not in: {error}");
}

fn warnings(run: impl FnOnce()) -> String {
    // With one subscriber alone, `tracing` would let another test's thread switch a warning off.
    let _second = tracing::Dispatch::new(tracing_subscriber::fmt().finish());
    let mut log = tempfile::tempfile().unwrap();
    let subscriber = tracing_subscriber::fmt().with_writer(log.try_clone().unwrap()).finish();
    tracing::subscriber::with_default(subscriber, run);
    let mut text = String::new();
    log.rewind().unwrap();
    log.read_to_string(&mut text).unwrap();
    text
}
