//! Where batches may go.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, Command, Error};
use tjnl_extractor::Storage;
use tjnl_model::Fault;
use tjnl_system::Storages;

use super::values::local_path;

/// The kinds of storage in this build.
pub(crate) fn storages() -> Storages {
    Storages::default().register("s3", open_s3)
}

#[cfg(feature = "s3")]
fn open_s3(url: &Path) -> Result<Arc<dyn Storage>, Fault> {
    tjnl_s3::check_url(url)?;
    let stop = crate::signals::stop();
    Ok(Arc::new(tjnl_s3::S3::from_environment().stopping_when(move || stop.is_requested())))
}

#[cfg(not(feature = "s3"))]
fn open_s3(_: &Path) -> Result<Arc<dyn Storage>, Fault> {
    Err(crate::exit::not_built("s3"))
}

/// A place for batches: a local path, which is taken from `base`, or the URL of a known storage.
pub(crate) fn batch_place(path: PathBuf, base: &Path) -> Result<PathBuf, String> {
    let (Some(scheme), Some(text)) = (Storages::scheme_of(&path), path.to_str()) else {
        return Ok(base.join(local_path(path)?));
    };
    let url = PathBuf::from(scheme.to_ascii_lowercase() + &text[scheme.len()..]);
    storages().locate(&url).map_err(|fault| fault.to_string())?;
    Ok(url)
}

/// [`batch_place`], for an argument.
pub(crate) fn batch_place_parser() -> impl TypedValueParser<Value = PathBuf> {
    BatchPlaceParser
}

#[derive(Clone)]
struct BatchPlaceParser;

impl TypedValueParser for BatchPlaceParser {
    type Value = PathBuf;

    /// Clap's own error would repeat the argument, and a URL that is refused may hold a key.
    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        value: &OsStr,
    ) -> Result<PathBuf, Error> {
        let path = PathBufValueParser::new().parse_ref(command, arg, value)?;
        batch_place(path, Path::new("")).map_err(|problem| {
            let name = arg.map(ToString::to_string).unwrap_or_default();
            let message = format!("invalid value for '{name}': {problem}\n");
            Error::raw(ErrorKind::ValueValidation, message).with_cmd(command)
        })
    }
}
