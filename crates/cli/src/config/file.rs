//! The top level of the file, and its capture definitions.

use std::collections::BTreeMap;

use clap::ValueEnum;
use serde::Deserialize;
use tjnl_extractor::cut::Limits;
use tjnl_model::scope::{Definition, Scope};
use tjnl_model::{Checkpoint, Fault, OnTableChange};
use toml::Spanned;

use super::values::{Size, Word};
use super::{Config, Interval, OnGap, SystemName, Text, distribute, extract, queues};

const MIN_JOURNAL_BYTES: u64 = 1_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    system: SystemName,
    source: Option<Spanned<String>>,
    on_gap: Option<Word<OnGap>>,
    state_dir: Option<Spanned<String>>,
    queue_store: Option<Spanned<String>>,
    sweep_every: Option<Spanned<Interval>>,
    max_journal_size: Option<Spanned<Size>>,
    max_batch_size: Option<Spanned<Size>>,
    max_batch_messages: Option<Spanned<u64>>,
    #[serde(default)]
    capture: BTreeMap<String, Capture>,
    #[serde(default)]
    distribute: Vec<distribute::Section>,
    #[serde(default)]
    extract: Vec<extract::Section>,
    #[serde(default)]
    receive: Vec<queues::Section>,
    #[serde(default)]
    sqlite: crate::sources::sqlite::Settings,
    #[serde(default)]
    postgres: crate::sources::postgres::Settings,
    #[serde(default)]
    mssql: super::mssql::Section,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Capture {
    tables: Option<Spanned<Vec<String>>>,
    #[serde(default)]
    exclude_columns: Vec<String>,
    checkpoints: Option<Vec<Spanned<String>>>,
    on_table_change: Option<Word<Policy>>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Policy {
    Resend,
    Stop,
    Notify,
}

pub(super) fn check(text: Text) -> Result<Config, Fault> {
    let file: File = text.parse()?;
    let mut limits = Limits::default();
    if let Some(size) = &file.max_batch_size {
        limits = limits.max_bytes(size.get_ref().0).map_err(|e| text.error(size.span(), e))?;
    }
    if let Some(count) = &file.max_batch_messages {
        limits = limits.max_messages(*count.get_ref()).map_err(|e| text.error(count.span(), e))?;
    }
    if let Some(size) = &file.max_journal_size
        && size.get_ref().0 < MIN_JOURNAL_BYTES
    {
        return Err(text.error(size.span(), "the journal's cap must be 1MB or more"));
    }
    let mut definitions = BTreeMap::new();
    for (name, capture) in file.capture {
        definitions.insert(name, capture.check(&text)?);
    }
    if definitions.is_empty() {
        definitions.insert("main".to_owned(), Definition::everything());
    }
    let distributions = distribute::check(file.distribute, &mut definitions, &text)?;
    let config = Config {
        path: text.path.clone(),
        system: file.system,
        state_dir: file.state_dir.map_or(Ok(text.dir().join(".tjnl")), |dir| text.path(&dir))?,
        has_state: true,
        on_gap: file.on_gap.map_or(OnGap::Stop, |word| word.0),
        max_journal_bytes: file.max_journal_size.map(|size| size.get_ref().0),
        limits,
        scope: Scope::new(definitions.into_values()),
        queues: queues::check(
            file.queue_store,
            file.sweep_every,
            file.receive,
            &distributions,
            &text,
        )?,
        distributions,
        extractions: extract::check(file.extract, &text)?,
        sqlite: file.sqlite,
        postgres: file.postgres,
        mssql: file.mssql.check(&text)?,
        source: file.source,
        text,
    };
    if config.source.as_ref().is_some_and(|source| !source.get_ref().contains("${")) {
        config.source()?;
    }
    Ok(config)
}

impl Capture {
    fn check(self, text: &Text) -> Result<Definition, Fault> {
        let lists_checkpoints = self.checkpoints.as_ref().is_some_and(|names| !names.is_empty());
        let tables = match self.tables {
            Some(tables) if tables.get_ref().is_empty() && !lists_checkpoints => {
                return Err(text.error(tables.span(), "`tables` is empty; use [\"*\"] for all"));
            }
            Some(tables) => tables.into_inner(),
            None => vec!["*".to_owned()],
        };
        for listed in self.checkpoints.iter().flatten() {
            let name = listed.get_ref();
            if name != "*" {
                Checkpoint::new(name.strip_suffix('*').unwrap_or(name), None).map_err(|error| {
                    text.error(listed.span(), format!("{error}, and a * only at the end"))
                })?;
            }
        }
        let checkpoints = match self.checkpoints {
            Some(names) => names.into_iter().map(Spanned::into_inner).collect(),
            None => vec!["*".to_owned()],
        };
        let definition = Definition::new(tables).exclude_columns(self.exclude_columns);
        Ok(definition.checkpoints(checkpoints).on_table_change(match self.on_table_change {
            None | Some(Word(Policy::Resend)) => OnTableChange::Resend,
            Some(Word(Policy::Stop)) => OnTableChange::Stop,
            Some(Word(Policy::Notify)) => OnTableChange::Notify,
        }))
    }
}
