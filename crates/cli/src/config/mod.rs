//! `tjnl.toml`: finding it, and what it comes to.

mod distribute;
mod extract;
mod file;
mod fixed;
mod mssql;
mod queues;
mod text;
mod values;

use std::path::{Path, PathBuf};

use tjnl_extractor::cut::Limits;
use tjnl_model::Fault;
use tjnl_model::scope::Scope;
use toml::Spanned;

use crate::args::Global;
use crate::exit::usage;
use crate::sources::SourceUrl;

pub(crate) use distribute::Distribution;
pub(crate) use extract::Extraction;
pub(crate) use queues::{Queues, Reception};
pub(crate) use text::{Text, did_you_mean};
pub(crate) use values::{Interval, QueueName, Size, SystemName, local_path, local_path_parser};

pub(crate) const FILE_NAME: &str = "tjnl.toml";

/// What `tjnl run` does about a gap in the source.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum OnGap {
    Stop,
    Resend,
}

/// A checked configuration, with its paths taken from its own directory.
pub(crate) struct Config {
    pub(crate) path: PathBuf,
    pub(crate) system: SystemName,
    pub(crate) state_dir: PathBuf,
    /// False where only a queue store was named, and nothing may be made in `state_dir`.
    pub(crate) has_state: bool,
    pub(crate) on_gap: OnGap,
    pub(crate) max_journal_bytes: Option<u64>,
    pub(crate) limits: Limits,
    pub(crate) scope: Scope,
    pub(crate) distributions: Vec<Distribution>,
    pub(crate) extractions: Vec<Extraction>,
    pub(crate) queues: Queues,
    #[cfg_attr(not(feature = "sqlite"), expect(dead_code))]
    pub(crate) sqlite: crate::sources::sqlite::Settings,
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    pub(crate) postgres: crate::sources::postgres::Settings,
    #[cfg_attr(not(feature = "mssql"), expect(dead_code))]
    pub(crate) mssql: mssql::Settings,
    /// Expanded when it is needed, so that a job that only extracts needs no password.
    source: Option<Spanned<String>>,
    text: Text,
}

impl Config {
    /// Reads the configuration that the arguments lead to.
    pub(crate) fn load(global: &Global) -> Result<Self, Fault> {
        let is_wanted = |config: &Self| global.system.as_ref().is_none_or(|s| *s == config.system);
        let wanted = global.system.clone().unwrap_or_default();
        if let Some(store) = &global.queue_store {
            return queues::alone(&wanted, store);
        }
        let candidates = match &global.config {
            Some(path) => vec![path.clone()],
            None => vec![FILE_NAME.into(), Path::new("/etc/tjnl").join(format!("{wanted}.toml"))],
        };
        let mut other = None;
        for path in candidates.iter().filter(|path| global.config.is_some() || path.exists()) {
            match Self::parse(Text::read(path)?)? {
                config if is_wanted(&config) => return Ok(config),
                config => other = Some(config),
            }
        }
        if let (None, Ok(store)) = (&global.config, std::env::var("TJNL_QUEUE_STORE")) {
            return queues::alone(&wanted, &store);
        }
        Err(usage(match other {
            Some(Self { path, system, .. }) => format!(
                "{path:?} is the configuration of system {system}, not of {wanted}; name the right \
                 one with --config"
            ),
            None => format!(
                "there is no ./{FILE_NAME} or /etc/tjnl/{wanted}.toml; run `tjnl init SOURCE` to \
                 make one, or name one with --config"
            ),
        }))
    }

    pub(crate) fn parse(text: Text) -> Result<Self, Fault> {
        file::check(text)
    }

    /// The source. A system that only extracts has none.
    pub(crate) fn source(&self) -> Result<Option<SourceUrl>, Fault> {
        let Some(source) = &self.source else {
            return Ok(None);
        };
        let url = SourceUrl::parse(&self.text.expand(source)?, self.text.dir());
        url.map(Some).map_err(|problem| self.text.error(source.span(), problem))
    }

    pub(crate) fn extraction(&self, queue: &QueueName) -> Option<&Extraction> {
        self.extractions.iter().find(|extraction| extraction.queue == *queue)
    }

    pub(crate) fn distribution(&self, queue: &QueueName) -> Option<&Distribution> {
        self.distributions.iter().find(|distribution| distribution.queue == *queue)
    }
}
