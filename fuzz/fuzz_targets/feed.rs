//! Any bytes as a feed: no panic, sound values, and nothing doubled or lost by feeding the file
//! again or as it grows, or as a stream with an id. The same bytes also damage a position.
#![cfg_attr(fuzzing, no_main)]

use std::io::Cursor;

use tjnl_model::scope::{Definition, Scope};
use tjnl_model::{Fault, Value};
use tjnl_source_feed::{FeedOptions, FeedSource};
use tjnl_testkit::{Recorded, Recorder};

tjnl_fuzz::target!(run);

fn run(data: &[u8]) {
    let mut at_once = Recorder::default();
    let is_good = feed(&mut at_once, data).is_ok();
    for (_, change) in at_once.changes() {
        for value in change.new_row().into_iter().chain(change.old_row()).flatten() {
            check(value.value());
        }
    }

    // A declaration that was kept can make an earlier line good or bad, so outcomes may differ.
    let expected = outline(&at_once);
    let _ = feed(&mut at_once, data);
    assert!(!is_good || outline(&at_once) == expected);
    let mut growing = Recorder::default();
    let _ = feed(&mut growing, &data[..data.len() / 2]);
    if feed(&mut growing, data).is_ok() && is_good {
        assert_eq!(outline(&growing), expected);
    }

    let mut piped = Recorder::default();
    if pipe(&mut piped, data).is_ok() {
        let expected = outline(&piped);
        let _ = pipe(&mut piped, data);
        assert_eq!(outline(&piped), expected);
    }

    if let Some(position) = &mut at_once.position {
        *position = tjnl_fuzz::edited(position, &data[data.len().saturating_sub(4)..]);
        let _ = feed(&mut at_once, data);
    }
}

fn feed(journal: &mut Recorder, data: &[u8]) -> Result<(), Fault> {
    let (file, position) = (Cursor::new(data.to_vec()), journal.position.as_deref());
    let mut source = FeedSource::seekable("file", file, position)?;
    journal.forget_uncommitted();
    journal.catch_up(&mut source)
}

/// A column is excluded, so that renames are looked for.
fn pipe(journal: &mut Recorder, data: &[u8]) -> Result<(), Fault> {
    let scope = Scope::new([Definition::everything().exclude_columns(["*s.t*"])]);
    let options = FeedOptions::default().id("id").scope(scope);
    let mut source =
        options.reader("pipe", Cursor::new(data.to_vec()), journal.position.as_deref())?;
    journal.forget_uncommitted();
    journal.catch_up(&mut source)
}

/// Each entry's number of changes, and its order key.
fn outline(journal: &Recorder) -> Vec<(usize, Option<u64>)> {
    let outline = |entry: &Recorded| match entry {
        Recorded::Transaction(changes, commit) => (changes.len(), commit.order_key),
        Recorded::Checkpoint(_) => (0, None),
    };
    journal.entries.iter().map(outline).collect()
}

fn check(value: Value<'_>) {
    match value {
        Value::Json(json) => {
            serde_json::from_str::<&serde_json::value::RawValue>(json).unwrap();
            assert!(json != "null" && !json.contains(['\r', '\n']));
        }
        Value::Decimal("NaN" | "Infinity" | "-Infinity") => {}
        Value::Decimal(text) => {
            let is_digits =
                |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
            assert!(text.strip_prefix('-').unwrap_or(text).splitn(2, '.').all(is_digits));
        }
        _ => {}
    }
}
