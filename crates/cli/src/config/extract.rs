//! `[[extract]]`: extraction as a part of `tjnl run`.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use tjnl_model::Fault;
use toml::Spanned;

use super::values::Word;
use super::{Interval, QueueName, Text};
use crate::formats::{Dialect, Encoding, Format};

const DEFAULT_EVERY: Duration = Duration::from_secs(60);

pub(crate) struct Extraction {
    pub(crate) queue: QueueName,
    pub(crate) dir: PathBuf,
    pub(crate) format: Encoding,
    pub(crate) whole: bool,
    pub(crate) every: Duration,
}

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
    delimiter: Option<String>,
    null: Option<String>,
    #[serde(default)]
    bom: bool,
    #[serde(alias = "encoding")]
    code_set: Option<String>,
    #[serde(default)]
    spreadsheet: bool,
}

pub(super) fn check(sections: Vec<Section>, text: &Text) -> Result<Vec<Extraction>, Fault> {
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
        let format =
            section.format.0.with(&Dialect { delimiter, null, bom, code_set, spreadsheet });
        extractions.push(Extraction {
            queue,
            dir: text.path(&section.dir)?,
            format: format.map_err(|error| text.error(section.queue.span(), error))?,
            whole: section.whole,
            every: section.every.map_or(DEFAULT_EVERY, |every| every.0),
        });
    }
    Ok(extractions)
}
