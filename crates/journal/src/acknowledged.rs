//! The file that holds what a reader last acknowledged: `position | CRC-32C u32`.

use std::path::{Path, PathBuf};

use tjnl_fs::{Access, File, Fs, Open, parent_dir};

use crate::error::Result;

const DAMAGED: &str = "the reader's position there fails its checksum";

pub(crate) fn path(dir: &Path, reader: &str) -> PathBuf {
    let safe = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
    dir.join(format!("{}.reader", reader.chars().map(safe).collect::<String>()))
}

/// Opens the file, and syncs its name. A crash may lose a position, but never that there is such a
/// reader: a queue that took the place of its queue would start from the beginning, with no gap.
pub(crate) fn open(fs: &dyn Fs, path: &Path) -> tjnl_fs::Result<Box<dyn File>> {
    let file =
        fs.open(path, fs.kind(path)?.map_or(Open::Create(Access::Private), |_| Open::Write))?;
    fs.sync_dir(parent_dir(path))?;
    Ok(file)
}

pub(crate) fn write(file: &dyn File, position: &[u8]) -> tjnl_fs::Result<()> {
    file.write_at(0, &[position, &crc_fast::crc32_iscsi(position).to_le_bytes()].concat())
}

/// `None` if there is no such file.
pub(crate) fn read(fs: &dyn Fs, path: &Path) -> Result<Option<Vec<u8>>> {
    if fs.kind(path)?.is_none() {
        return Ok(None);
    }
    match fs.read(path)?.split_last_chunk::<4>() {
        Some((position @ [_, ..], sum))
            if crc_fast::crc32_iscsi(position).to_le_bytes() == *sum =>
        {
            Ok(Some(position.to_vec()))
        }
        _ => {
            Err(tjnl_log::Error::Damaged { file: path.into(), offset: 0, problem: DAMAGED }.into())
        }
    }
}
