//! Results, which go to standard output, for people or as JSON.

use std::io::{ErrorKind, Write};
use std::path::Path;

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result};
use clap::builder::styling::AnsiColor;
use serde::Serialize;
use tjnl_model::time::Timestamp;

/// Whoever was reading has gone, as `head` does. That is no failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub(crate) struct PipeClosed;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Output {
    pub(crate) json: bool,
}

impl Output {
    /// Prints one result: `text` for people, or `value` as a line of JSON.
    pub(crate) fn result(self, text: &str, value: &impl Serialize) -> Result<()> {
        let line = match self.json {
            true => tjnl_model::printable_json(&serde_json::to_string(value)?).into_owned(),
            false => printable(text),
        };
        write(format!("{line}\n").as_bytes())
    }
}

/// Writes to standard output.
pub(crate) fn write(bytes: &[u8]) -> Result<()> {
    let written = crate::progress::aside(|| {
        let mut out = std::io::stdout().lock();
        out.write_all(bytes).and_then(|()| out.flush())
    });
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(PipeClosed.into()),
        written => written.context("cannot write to standard output"),
    }
}

/// For a command whose work or exit status must not depend on whether its reader stays.
pub(crate) fn unless_closed(printed: Result<()>) -> Result<()> {
    printed.or_else(|error| if error.is::<PipeClosed>() { Ok(()) } else { Err(error) })
}

#[derive(Clone, Copy)]
pub(crate) enum Colour {
    None,
    Good,
    Doubtful,
    Bad,
}

impl Colour {
    /// Colours a word if `stream` is a terminal, and `NO_COLOR` is not set.
    pub(crate) fn paint(self, word: &str, stream: &impl RawStream) -> String {
        let style = match self {
            _ if AutoStream::choice(stream) == ColorChoice::Never => return word.to_owned(),
            Self::None => return word.to_owned(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Doubtful => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        };
        format!("{style}{word}{style:#}")
    }
}

/// `2026-01-31T23:59:00Z`, with any fraction of a second.
pub(crate) fn utc(time: Timestamp) -> String {
    format!("{time}Z")
}

/// Escapes each line, so that a name from a database cannot drive a terminal.
pub(crate) fn printable(text: &str) -> String {
    text.split('\n').map(tjnl_model::printable).collect::<Vec<_>>().join("\n")
}

/// A path, escaped so that it stays on its line.
pub(crate) fn shown(path: &Path) -> String {
    tjnl_model::printable(&path.to_string_lossy())
}
