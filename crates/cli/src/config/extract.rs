//! `[[extract]]`: extraction as a part of `tjnl run`.

use serde::Deserialize;
use tjnl_model::Fault;
use tjnl_system::{Config, Extraction, Hook, QueueName};
use toml::Spanned;

use super::storages::batch_place;
use super::text::Text;
use super::values::{Interval, Word};
use crate::formats::{Decimals, Dialect, Format, ParquetTypes};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Section {
    queue: Spanned<QueueName>,
    dir: Spanned<String>,
    #[serde(default)]
    format: Word<Format>,
    #[serde(default)]
    whole: bool,
    every: Option<Interval>,
    #[serde(default)]
    totals: Vec<String>,
    on_batch: Option<Spanned<toml::Value>>,
    on_checkpoint: Option<Spanned<toml::Value>>,
    hook_timeout: Option<Spanned<Interval>>,
    delimiter: Option<String>,
    null: Option<String>,
    #[serde(default)]
    bom: bool,
    #[serde(alias = "encoding")]
    code_set: Option<String>,
    #[serde(default)]
    spreadsheet: bool,
    parquet_types: Option<Word<ParquetTypes>>,
    decimal_handling: Option<Word<Decimals>>,
}

pub(super) fn check(
    sections: Vec<Section>,
    config: &Config,
    text: &Text,
) -> Result<Vec<Extraction>, Fault> {
    let mut extractions: Vec<Extraction> = Vec::new();
    for section in sections {
        let queue = section.queue.get_ref().clone();
        if extractions.iter().any(|earlier| earlier.queue == queue) {
            let problem = format!(
                "queue {queue} has an [[extract]] already, and each message is taken once; for a \
                 second copy, distribute to a second queue"
            );
            return Err(text.error(section.queue.span(), problem));
        }
        let Section { delimiter, null, bom, code_set, spreadsheet, .. } = section;
        let parquet_types = section.parquet_types.map(|word| word.0);
        let decimal_handling = section.decimal_handling.map(|word| word.0);
        let dialect = Dialect {
            delimiter,
            null,
            bom,
            code_set,
            spreadsheet,
            parquet_types,
            decimal_handling,
        };
        let Word(format) = section.format;
        let format = format.check_queue(config, &queue).and_then(|()| format.with(&dialect));
        let format = format.map_err(|error| text.error(section.queue.span(), error))?;
        let dir = batch_place(text.expand(&section.dir)?.into(), text.dir());
        let dir = dir.map_err(|problem| text.error(section.dir.span(), problem))?;
        let mut extraction = Extraction::new(queue, dir, format);
        extraction.whole = section.whole;
        extraction.every = section.every.map_or(extraction.every, |every| every.0);
        extraction.totals = section.totals;
        let hooks = &mut extraction.hooks;
        hooks.on_batch = section.on_batch.map(|words| hook(words, text)).transpose()?;
        hooks.on_checkpoint = section.on_checkpoint.map(|words| hook(words, text)).transpose()?;
        if let Some(timeout) = section.hook_timeout {
            if timeout.get_ref().0.is_zero() {
                return Err(text.error(timeout.span(), "hook_timeout must be more than 0"));
            }
            hooks.timeout = timeout.get_ref().0;
        }
        extractions.push(extraction);
    }
    Ok(extractions)
}

fn hook(words: Spanned<toml::Value>, text: &Text) -> Result<Hook, Fault> {
    let span = words.span();
    let Ok(words) = words.into_inner().try_into::<Vec<String>>() else {
        let form = r#"a hook is a list of a program and its arguments, as in ["./load", "{path}"]"#;
        return Err(text.error(span, format!("{form}; no shell reads it")));
    };
    Hook::new(words, text.dir()).map_err(|fault| text.error(span, fault))
}
