//! The top level of the file, and its capture definitions.

use std::collections::BTreeMap;
use std::sync::Arc;

use clap::ValueEnum;
use serde::Deserialize;
use tjnl_model::scope::Definition;
use tjnl_model::{Checkpoint, Fault, OnTableChange};
use tjnl_system::{Config, Limits, OnGap, SystemName};
use toml::Spanned;

use super::text::Text;
use super::values::{Interval, Size, Word};
use super::{apply, distribute, extract, queues, rules, sources};

const MIN_JOURNAL_BYTES: u64 = 1_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    system: SystemName,
    source: Option<Spanned<String>>,
    on_gap: Option<Word<GapPolicy>>,
    state_dir: Option<Spanned<String>>,
    queue_store: Option<Spanned<String>>,
    sweep_every: Option<Spanned<Interval>>,
    retain: Option<Interval>,
    retain_size: Option<Size>,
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
    apply: Vec<apply::Section>,
    #[serde(default)]
    receive: Vec<queues::Section>,
    #[serde(default)]
    sqlite: sources::Sqlite,
    #[serde(default)]
    postgres: sources::Postgres,
    #[serde(default)]
    mysql: sources::Mysql,
    #[serde(default)]
    mssql: sources::Mssql,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Capture {
    tables: Option<Spanned<Vec<String>>>,
    #[serde(default)]
    exclude_columns: Vec<String>,
    #[serde(default)]
    columns: rules::Lists,
    #[serde(default)]
    mask: rules::Masks,
    mask_key: Option<Spanned<toml::Value>>,
    #[serde(default)]
    rows: rules::Filters,
    checkpoints: Option<Vec<Spanned<String>>>,
    on_table_change: Option<Word<Policy>>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Policy {
    Resend,
    Stop,
    Notify,
}

#[derive(Clone, Copy, ValueEnum)]
enum GapPolicy {
    Stop,
    Resend,
}

/// Checks a configuration, and takes its paths from its own directory.
pub(crate) fn parse(text: &Text) -> Result<Config, Fault> {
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
        definitions.insert(name, capture.check(text)?);
    }
    if definitions.is_empty() {
        definitions.insert("main".to_owned(), Definition::everything());
    }
    let state_dir = file.state_dir.map_or(Ok(text.dir().join(".tjnl")), |dir| text.path(&dir))?;
    let mut config = Config::new(file.system, state_dir);
    if let Some(Word(GapPolicy::Resend)) = file.on_gap {
        config.on_gap = OnGap::Resend;
    }
    config.max_journal_bytes = file.max_journal_size.map(|size| size.get_ref().0);
    config.limits = limits;
    config.distributions = distribute::check(file.distribute, &definitions, text)?;
    config.definitions = definitions.into_values().collect();
    queues::set_retention(&mut config, file.retain, file.retain_size);
    queues::set(&mut config, file.queue_store, file.sweep_every, file.receive, text)?;
    config.extractions = extract::check(file.extract, &config, text)?;
    config.applications = apply::check(file.apply, &config.extractions, text)?;
    config.copies_cascade = file.mysql.ignores_cascades();
    let mut mysql = file.mysql;
    mysql.has_copy = !config.applications.is_empty();
    let sources = sources::known(&file.sqlite, &file.postgres, &mysql, &file.mssql, text)?;
    if let Some(url) = &file.source {
        let source = text.expand(url).and_then(|expanded| {
            sources.locate(&expanded, text.dir()).map_err(|fault| text.error(url.span(), fault))
        });
        match source {
            // A job that only extracts needs neither the variable nor the password in it.
            Err(fault) if url.get_ref().contains("${") => config.set_unknown_source(&fault),
            source => config.set_source(source?),
        }
    }
    let path = text.path.clone();
    config.file = Some(path.clone());
    config.read_scope_again = Some(Arc::new(move || Ok(parse(&Text::read(&path)?)?.scope())));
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
                    text.error(listed.span(), format!("{error}. A * may stand only at the end"))
                })?;
            }
        }
        let checkpoints = match self.checkpoints {
            Some(names) => names.into_iter().map(Spanned::into_inner).collect(),
            None => vec!["*".to_owned()],
        };
        let Self { columns, mask, mask_key, rows, .. } = self;
        let rules = rules::Written { columns, mask, mask_key, rows }.check(text)?;
        let definition = Definition::new(tables).exclude_columns(self.exclude_columns).rules(rules);
        Ok(definition.checkpoints(checkpoints).on_table_change(match self.on_table_change {
            None | Some(Word(Policy::Resend)) => OnTableChange::Resend,
            Some(Word(Policy::Stop)) => OnTableChange::Stop,
            Some(Word(Policy::Notify)) => OnTableChange::Notify,
        }))
    }
}
