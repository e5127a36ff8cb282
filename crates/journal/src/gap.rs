//! The file that holds a gap in the source, until an operator closes it: `version u8 | UTF-8`.
//!
//! It is apart from the logs, since a gap is met in the middle of entries that must not be committed.

use std::path::Path;

use tjnl_fs::{Access, Fs};

use crate::error::{Error, Result};

const FILE: &str = "gap";
const NEW_FILE: &str = "gap.new";
const VERSION: u8 = 1;
const UNREADABLE: &str = "a gap in the source has been stored, and its cause cannot be read; run \
                          `tjnl init --restart --snapshot`";

/// The file alone proves a gap, whatever has become of its content.
pub(crate) fn read(fs: &dyn Fs, dir: &Path) -> Result<Option<String>> {
    if fs.kind(&dir.join(FILE))?.is_none() {
        return Ok(None);
    }
    let content = match fs.read(&dir.join(FILE)) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        content => content.unwrap_or_default(),
    };
    let message = match content.split_first() {
        Some((&VERSION, text)) => str::from_utf8(text).ok(),
        Some((&version, _)) if version > VERSION => return Err(Error::Newer(version)),
        _ => None,
    };
    Ok(Some(message.unwrap_or(UNREADABLE).to_owned()))
}

pub(crate) fn write(fs: &dyn Fs, dir: &Path, message: &str) -> Result<()> {
    fs.write(&dir.join(NEW_FILE), &[&[VERSION], message.as_bytes()].concat(), Access::Private)?;
    fs.rename(&dir.join(NEW_FILE), &dir.join(FILE))?;
    Ok(fs.sync_dir(dir)?)
}

pub(crate) fn remove(fs: &dyn Fs, dir: &Path) -> Result<()> {
    fs.remove_all(&dir.join(FILE))?;
    Ok(fs.sync_dir(dir)?)
}
