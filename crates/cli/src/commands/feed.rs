//! `tjnl feed`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use tjnl_model::Fault;
use tjnl_model::scope::Scope;
use tjnl_source_feed::FeedOptions;
use tjnl_system::FeedInput;

use crate::exit::Done;
use crate::global::Global;
use crate::host;

#[derive(Args)]
pub(crate) struct Feed {
    /// A file of JSON Lines, or - for standard input. A file that is fed again adds only what has
    /// committed since
    file: PathBuf,
    /// Know the input by this id, such as a date, instead of its path. With one, a pipe is safe to
    /// feed again too
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// After a refusal that advises it: take this many lines to be those that were fed before
    #[arg(long, value_name = "LINES")]
    skip: Option<u64>,
}

impl Feed {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let system = host::open(global)?;
        let captured = system.feed(|position| self.open(system.config().scope(), position))?;
        global.output().result(&captured.to_string(), &captured)?;
        Ok(Done::Ok)
    }

    fn open(&self, scope: Scope, position: Option<&[u8]>) -> Result<FeedInput, Fault> {
        let mut options = FeedOptions::default().scope(scope);
        if let Some(id) = &self.id {
            options = options.id(id);
        }
        if let Some(lines) = self.skip {
            options = options.skip(lines);
        }
        let is_stdin = self.file == Path::new("-");
        let source =
            if is_stdin { options.stdin(position) } else { options.file(&self.file, position) }?;
        let is_remembered = source.is_remembered();
        let mut input = FeedInput::new(source);
        input.is_remembered = is_remembered;
        input.is_stream = is_stdin || !self.file.is_file();
        Ok(input)
    }
}
