//! The file that holds a gap in the source, until an operator closes it.
//!
//! It is apart from the logs, since a gap is met in the middle of entries that must not be committed.
//!
//! ```text
//! version 2: version u8 | remedies u8 | bytes of cause u32 | cause | advice | CRC-32C u32
//! version 1: version u8 | cause
//! ```
//!
//! Integers are little-endian, and text is UTF-8.

use std::path::Path;

use tjnl_fs::{Access, Fs};
use tjnl_model::{Fault, FaultKind, Gap, Remedy};

use crate::error::{Error, Result};

const FILE: &str = "gap";
const NEW_FILE: &str = "gap.new";
const VERSION: u8 = 2;
/// The remedies that decide how a gap may be closed, each with its bit.
const REMEDIES: [(Remedy, u8); 4] =
    [(Remedy::Restart, 1), (Remedy::Recheck, 2), (Remedy::Snapshot, 4), (Remedy::Detach, 8)];

/// The file alone proves a gap, whatever has become of its content.
pub(crate) fn read(fs: &dyn Fs, dir: &Path) -> Result<Option<Gap>> {
    if fs.kind(&dir.join(FILE))?.is_none() {
        return Ok(None);
    }
    let content = match fs.read(&dir.join(FILE)) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        content => content.unwrap_or_default(),
    };
    match content.first() {
        Some(&version) if version > VERSION => Err(Error::Newer(version)),
        _ => Ok(Some(decode(&content).unwrap_or_else(unreadable))),
    }
}

pub(crate) fn write(fs: &dyn Fs, dir: &Path, gap: &Gap) -> Result<()> {
    fs.write(&dir.join(NEW_FILE), &encode(gap), Access::Private)?;
    fs.rename(&dir.join(NEW_FILE), &dir.join(FILE))?;
    Ok(fs.sync_dir(dir)?)
}

pub(crate) fn remove(fs: &dyn Fs, dir: &Path) -> Result<()> {
    fs.remove_all(&dir.join(FILE))?;
    Ok(fs.sync_dir(dir)?)
}

fn encode(gap: &Gap) -> Vec<u8> {
    let bits = REMEDIES.iter().filter(|(remedy, _)| gap.allows(remedy)).map(|(_, bit)| bit).sum();
    let mut bytes = vec![VERSION, bits];
    bytes.extend((gap.cause.len() as u32).to_le_bytes());
    bytes.extend(gap.to_string().as_bytes());
    bytes.extend(crc_fast::crc32_iscsi(&bytes).to_le_bytes());
    bytes
}

fn decode(content: &[u8]) -> Option<Gap> {
    let mut gap = Gap::default();
    if let [1, cause @ ..] = content {
        gap.cause = str::from_utf8(cause).ok()?.to_owned();
        gap.remedies.push(Remedy::Restart);
        return Some(gap);
    }
    // A changed bit must not offer a remedy that would step over the gap.
    let (body, checksum) = content.split_last_chunk()?;
    let [VERSION, bits, rest @ ..] = body else { return None };
    if crc_fast::crc32_iscsi(body) != u32::from_le_bytes(*checksum) {
        return None;
    }
    let (cause_bytes, text) = rest.split_first_chunk()?;
    let text = str::from_utf8(text).ok()?;
    let (cause, advice) = text.split_at_checked(u32::from_le_bytes(*cause_bytes) as usize)?;
    gap.cause = cause.to_owned();
    gap.advice = advice.to_owned();
    let stored = REMEDIES.into_iter().filter(|(_, bit)| bits & bit != 0);
    gap.remedies = stored.map(|(remedy, _)| remedy).collect();
    Some(gap)
}

fn unreadable() -> Gap {
    let cause = "a gap in the source has been stored, and its cause cannot be read";
    let fault = Fault::new(FaultKind::Gap, cause);
    Gap::from(&fault.advise_restart())
}
