//! `tjnl.toml`: finding it, and what it comes to.

mod apply;
mod distribute;
mod environment;
mod extract;
mod file;
mod fixed;
mod note;
mod queues;
mod rules;
mod sources;
mod storages;
mod targets;
mod text;
mod values;

use std::path::{Path, PathBuf};

use tjnl_model::{Fault, FaultKind};
use tjnl_system::{Config, SystemName};

use crate::exit::usage;
use crate::global::Global;

pub(crate) use environment::{refuse_changed_defaults, warn_of_unused_variables};
pub(crate) use file::parse;
pub(crate) use note::Note;
pub(crate) use sources::{Cascades, is_mysql, locate_source};
pub(crate) use storages::{batch_place_parser, storages};
pub(crate) use targets::locate_target;
pub(crate) use text::Text;
pub(crate) use values::{Interval, Size, local_path, local_path_parser};

pub(crate) const FILE_NAME: &str = "tjnl.toml";

/// Reads the configuration that the arguments lead to.
pub(crate) fn load(global: &Global) -> Result<Config, Fault> {
    let is_wanted = |config: &Config| global.system.as_ref().is_none_or(|s| *s == config.system);
    let wanted = global.system.clone().unwrap_or_default();
    if let Some(store) = &global.queue_store {
        return of_store_alone(wanted, store);
    }
    let candidates = match &global.config {
        Some(path) => vec![path.clone()],
        None => vec![FILE_NAME.into(), Path::new("/etc/tjnl").join(format!("{wanted}.toml"))],
    };
    let mut other = None;
    for path in candidates.iter().filter(|path| global.config.is_some() || path.exists()) {
        match parse(&Text::read(path)?)? {
            config if is_wanted(&config) => return Ok(config),
            config => other = Some((path, config.system)),
        }
    }
    if other.is_none()
        && let Some(config) = environment::load(global.system.as_ref())?
    {
        return Ok(config);
    }
    if global.config.is_none()
        && let Some(store) = environment::variable(environment::QUEUE_STORE)?
    {
        return of_store_alone(wanted, &store);
    }
    Err(usage(match other {
        Some((path, system)) => format!(
            "{path:?} is the configuration of system {system}, not of {wanted}; name the right one \
             with --config"
        ),
        None => format!(
            "there is no ./{FILE_NAME} or /etc/tjnl/{wanted}.toml; run `tjnl init SOURCE` to make \
             one, name one with --config, or set TJNL_SOURCE"
        ),
    }))
}

/// The file that a configuration was read from, or would be.
pub(crate) fn path_of(config: &Config) -> &Path {
    config.file.as_deref().unwrap_or(Path::new(FILE_NAME))
}

/// Where another system keeps its queues, if `dir` has its configuration.
pub(crate) fn store_configured_in(dir: &Path) -> Result<Option<PathBuf>, Fault> {
    let path = dir.join(FILE_NAME);
    if !path.exists() {
        return Ok(None);
    }
    // Its owner may be in the middle of editing it.
    let config = Text::read(&path).and_then(|text| parse(&text));
    let config = config.map_err(|fault| fault.with_kind(FaultKind::Transient))?;
    config.store_dir().map(Some).ok_or_else(|| {
        usage(format!(
            "{path:?} keeps its queues in PostgreSQL; make the address with the URL in its \
             `queue_store`"
        ))
    })
}

/// The configuration of a system of which only the queue store is known.
fn of_store_alone(system: SystemName, store: &str) -> Result<Config, Fault> {
    // It has no source, so its state directory is never made, but it must not be another's.
    let state_dir = format!(".tjnl-{system}");
    let mut config = Config::new(system, state_dir);
    config.queues.store = Some(queues::locate(store, Path::new("")).map_err(usage)?);
    config.has_state = false;
    config.file = Some(FILE_NAME.into());
    Ok(config)
}
