//! libpq's password file and service file.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::Error;

/// The password on the first line that matches this host, port, database and user.
pub(crate) fn password(file: &Path, wanted: [&str; 4]) -> Option<String> {
    if fs::metadata(file).ok()?.permissions().mode() & 0o077 != 0 {
        tracing::warn!("{file:?} is ignored, because others may read it; run `chmod 600` on it");
        return None;
    }
    read(file)?.lines().filter(|line| !line.starts_with('#')).find_map(|mut line| {
        for wanted in wanted {
            let is_wildcard = line.starts_with("*:");
            let (field, rest) = next_field(line);
            line = rest.filter(|_| is_wildcard || field == wanted)?;
        }
        Some(next_field(line).0)
    })
}

/// The parameters of the section `[name]` in the first file that has one.
pub(crate) fn service(
    name: &str,
    files: impl Iterator<Item = PathBuf>,
) -> Result<Vec<(String, String)>, Error> {
    let heading = format!("[{name}]");
    for text in files.filter_map(|file| read(&file)) {
        let mut lines = text.lines().map(str::trim).skip_while(|line| *line != heading);
        if lines.next().is_some() {
            let section = lines.take_while(|line| !line.starts_with('['));
            let pairs = section.filter(|l| !l.starts_with('#')).filter_map(|l| l.split_once('='));
            return Ok(pairs.map(|(k, v)| (k.trim().to_owned(), v.trim().to_owned())).collect());
        }
    }
    Err(Error::settings(format!(
        "the PostgreSQL service {name:?} is not defined; add it to ~/.pg_service.conf, or set \
         PGSERVICEFILE"
    )))
}

/// Other programs share these files, and libpq lets their lines be in any encoding.
fn read(file: &Path) -> Option<String> {
    let bytes = fs::read(file).ok()?;
    Some(String::from_utf8_lossy(tjnl_text::without_bom(&bytes)).into_owned())
}

/// The text up to the first colon that no backslash escapes, and what follows that colon.
fn next_field(line: &str) -> (String, Option<&str>) {
    let mut field = String::new();
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match c {
            ':' => return (field, Some(chars.as_str())),
            '\\' => field.push(chars.next().unwrap_or('\\')),
            c => field.push(c),
        }
    }
    (field, None)
}
