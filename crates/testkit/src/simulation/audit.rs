//! Reading every log from end to end, as a new reader would.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tjnl_fs::{Fs, Kind, SimFs, parent_dir};
use tjnl_log::Log;
use tjnl_model::Fault;

use super::machines::JOURNAL_DIR;
use super::queues::QUEUES_DIR;
use super::violation;

/// Fails if a crash has left a hole or a bad frame in what any log still holds.
pub(super) fn logs(disk: &SimFs) -> Result<(), Fault> {
    let files = [files(disk, JOURNAL_DIR.as_ref())?, files(disk, QUEUES_DIR.as_ref())?].concat();
    let read = |mark: &PathBuf| {
        let mut reader = Log::open(Arc::new(disk.clone()), parent_dir(mark))?.reader()?;
        while reader.next_frame()?.is_some() {}
        Ok(())
    };
    let read = files.iter().filter(|file| file.ends_with("mark")).try_for_each(read);
    read.map_err(|error: tjnl_log::Error| violation(format!("a log cannot be read: {error}")))
}

/// The files at or under `path`.
pub(super) fn files(disk: &SimFs, path: &Path) -> Result<Vec<PathBuf>, Fault> {
    match disk.kind(path).map_err(violation)? {
        None => Ok(Vec::new()),
        Some(Kind::File) => Ok(vec![path.to_owned()]),
        Some(Kind::Directory) => {
            let names = disk.list(path).map_err(violation)?;
            let found = names.iter().map(|name| files(disk, &path.join(name)));
            Ok(found.collect::<Result<Vec<_>, _>>()?.concat())
        }
    }
}
