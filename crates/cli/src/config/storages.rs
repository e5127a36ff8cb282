//! Where batches may go.

use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use tjnl_system::Storages;

use super::values::local_path;

/// The kinds of storage in this build.
pub(crate) fn storages() -> Storages {
    let storages = Storages::default();
    #[cfg(not(feature = "s3"))]
    let storages = storages.register("s3", |_| Err(crate::exit::not_built("s3")));
    storages
}

/// A place for batches: a local path, which is taken from `base`, or the URL of a known storage.
pub(crate) fn batch_place(path: PathBuf, base: &Path) -> Result<PathBuf, String> {
    let (Some(scheme), Some(text)) = (Storages::scheme_of(&path), path.to_str()) else {
        return Ok(base.join(local_path(path)?));
    };
    let url = PathBuf::from(scheme.to_ascii_lowercase() + &text[scheme.len()..]);
    storages().check(&url).map_err(|fault| fault.to_string())?;
    Ok(url)
}

/// [`batch_place`], for an argument.
pub(crate) fn batch_place_parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| batch_place(path, Path::new("")))
}
