//! A configuration that is given by environment variables, where there is no file.
//!
//! They are put into the text of the file that `tjnl init` would write, and that is read as any other.
//! So each has the meaning and the checks of its key. The text is never stored.

use std::env::{self, VarError};
use std::io;
use std::path::{self, Path, PathBuf};

use tjnl_extractor::History;
use tjnl_model::Fault;
use tjnl_system::{Config, System, SystemName};

use super::file::parse;
use super::note::Note;
use super::text::Text;
use super::values::Word;
use crate::exit::usage;
use crate::formats::Format;

const SOURCE: &str = "TJNL_SOURCE";
const DIR: &str = "TJNL_DIR";
const FORMAT: &str = "TJNL_FORMAT";
const TO: &str = "TJNL_TO";
const TABLES: &str = "TJNL_TABLES";
const CASCADES: &str = "TJNL_CASCADES";
const STATE_DIR: &str = "TJNL_STATE_DIR";
const SYSTEM: &str = "TJNL_SYSTEM";
pub(super) const QUEUE_STORE: &str = "TJNL_QUEUE_STORE";

/// Lines of TOML, each with the variable that an error in it is put down to.
#[derive(Default)]
struct Lines(Vec<(&'static str, String)>);

/// The system that the environment describes, if it names a source. `name` is the one that was asked for.
pub(super) fn load(name: Option<&SystemName>) -> Result<Option<Config>, Fault> {
    let Some(source) = variable(SOURCE)? else { return Ok(None) };
    let mut config = parse(&Text::of_variables(lines(&source, name)?.0))?;
    (config.file, config.read_scope_again) = (None, None);
    Note::of(&config).check(&config)?;
    Ok(Some(config))
}

/// A variable without the white space around it, such as the line end of a secret's file. One that is
/// empty counts as not set, which is how templates and orchestrators leave one out.
pub(super) fn variable(name: &str) -> Result<Option<String>, Fault> {
    match env::var(name) {
        Ok(value) => Ok(Some(value.trim().to_owned()).filter(|value| !value.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(usage(format!("{name} is not UTF-8; set it anew"))),
    }
}

/// A file alone says what its system is, so a variable that it does not refer to has no effect.
pub(crate) fn warn_of_unused_variables(file: &Path) {
    let Ok(text) = std::fs::read_to_string(file) else { return };
    for name in [SOURCE, DIR, FORMAT, TO, TABLES, CASCADES, STATE_DIR, SYSTEM] {
        if !matches!(variable(name), Ok(None)) && !text.contains(&format!("${{{name}}}")) {
            tracing::warn!("{name} is set and has no effect, since {file:?} is the configuration");
        }
    }
}

/// A variable that has gone missing must not send batches, by its default, where their reader does not look.
pub(crate) fn refuse_changed_defaults(system: &System) -> Result<(), Fault> {
    let Some(extraction) = system.config().extractions.first() else { return Ok(()) };
    if variable(DIR)?.is_some() && variable(FORMAT)?.is_some() || !system.has_started()? {
        return Ok(());
    }
    let queue = extraction.queue.as_str();
    let queues = system.queues().list().map_err(|error| {
        Fault::from(error).context(format!(
            "unless {DIR} and {FORMAT} are both set, a run needs the queue store to start"
        ))
    })?;
    if !queues.iter().any(|name| name == queue) {
        return Ok(());
    }
    let history = History::parse(&system.queues().status(queue)?.consumer_state)?;
    let Some(last) = history.last_batch else { return Ok(()) };
    let numbered = format!("{queue}-{:010}.", history.batches);
    let name = last.file_name().and_then(|name| name.to_str());
    let Some(extension) = name.and_then(|name| name.strip_prefix(&numbered)) else { return Ok(()) };
    let is_in_dir = |dir: io::Result<PathBuf>| dir.is_ok_and(|dir| last.parent() == Some(&dir));
    let is_in_default_dir =
        is_in_dir(path::absolute(&extraction.dir)) || is_in_dir(extraction.dir.canonicalize());
    for (name, is_as_before) in [(DIR, is_in_default_dir), (FORMAT, extension == "jsonl")] {
        if !is_as_before && variable(name)?.is_none() {
            return Err(usage(format!(
                "{name} is not set, and its default would not follow on from the last batch, {last:?}; \
                 set {name} as it was, or to the new value that you want"
            )));
        }
    }
    Ok(())
}

fn lines(source: &str, name: Option<&SystemName>) -> Result<Lines, Fault> {
    let (mut lines, state_dir) = (Lines::default(), variable(STATE_DIR)?);
    let name = name.map_or_else(|| variable(SYSTEM), |name| Ok(Some(name.to_string())))?;
    lines.set(SOURCE, "source", Some(source));
    lines.set(SYSTEM, "system", name.as_deref());
    lines.set(STATE_DIR, "state_dir", state_dir.as_deref());
    lines.set(QUEUE_STORE, "queue_store", variable(QUEUE_STORE)?.as_deref());
    let tables = variable(TABLES)?.unwrap_or("*".to_owned());
    let tables = tables.split(',').map(str::trim).filter(|table| !table.is_empty());
    let tables: Vec<_> = tables.map(quoted).collect();
    lines.add(TABLES, &format!("[capture.main]\ntables = [{}]", tables.join(", ")));
    lines.add(CASCADES, "[mysql]");
    lines.set(CASCADES, "cascades", variable(CASCADES)?.as_deref());
    lines.add(SOURCE, "[[distribute]]\nqueue = 'QUE01'\ncapture = 'main'");

    let format = variable(FORMAT)?;
    let known = format.as_ref().and_then(|format| format.parse::<Word<Format>>().ok());
    if known.is_some_and(|Word(format)| format.needs_old_rows()) {
        lines.set(FORMAT, "update", Some("before-after"));
    }
    // Batches are delivered only once, so by default they lie on the volume that has the state.
    let beside_state = || state_dir.map_or("out".to_owned(), |dir| format!("{dir}/out"));
    let dir = variable(DIR)?.or_else(|| format.is_some().then(beside_state));
    if dir.is_some() {
        lines.add(DIR, "[[extract]]\nqueue = 'QUE01'\nwhole = true\nevery = '5s'");
        lines.set(DIR, "dir", dir.as_deref());
        lines.set(FORMAT, "format", format.as_deref().or(Some("jsonl")));
    }
    if let Some(target) = variable(TO)? {
        // Each message of a queue is taken once, so files and a copy need a queue each.
        lines.add(
            TO,
            match dir {
                Some(_) => {
                    "[[distribute]]\nqueue = 'QUE02'\ncapture = 'main'\n[[apply]]\nqueue = 'QUE02'"
                }
                None => "[[apply]]\nqueue = 'QUE01'",
            },
        );
        lines.set(TO, "target", Some(&target));
    }
    Ok(lines)
}

impl Lines {
    fn add(&mut self, variable: &'static str, text: &str) {
        self.0.extend(text.split('\n').map(|line| (variable, line.to_owned())));
    }

    /// The value stays as it is: a `${` in a password is not expanded.
    fn set(&mut self, variable: &'static str, key: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.add(variable, &format!("{key} = {}", quoted(&value.replace("${", "$${"))));
        }
    }
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}
