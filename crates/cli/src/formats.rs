//! Choosing an output format.

use std::path::Path;

use clap::ValueEnum;
use tjnl_extractor::Extractor;
use tjnl_formats::JsonLines;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// The records end to end, as `tjnlgetmsg` writes them
    #[default]
    Journal,
    /// JSON Lines in Debezium's envelope
    Jsonl,
}

impl Format {
    /// The format that a file's name suggests.
    pub(crate) fn of_file(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("jsonl" | "ndjson" | "json") => Self::Jsonl,
            _ => Self::Journal,
        }
    }

    /// Has `extractor` write this format.
    pub(crate) fn apply(self, extractor: Extractor) -> Extractor {
        match self {
            Self::Journal => extractor,
            Self::Jsonl => extractor.encoder(Box::new(JsonLines::new())),
        }
    }
}
