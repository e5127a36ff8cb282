//! Where a queue's batches were published.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tjnl_fs::parent_dir;

/// They are stored with every acknowledgement.
const REMEMBERED_PLACES: usize = 64;

/// Whose batches these are.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub(crate) system: String,
    pub(crate) queue: String,
    pub(crate) queue_id: String,
}

impl Identity {
    pub(crate) fn new(system: &str, queue: &str, id: tjnl_queue::QueueId) -> Self {
        Self {
            system: system.to_owned(),
            queue: queue.to_owned(),
            queue_id: format!("{:032x}", id.0),
        }
    }
}

/// The last places, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Places(Vec<Place>);

/// One file, or a run of batches in a watched directory.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Place {
    first: u64,
    last: u64,
    path: PathBuf,
    /// For a directory, what the names of the batches end in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    extension: Option<String>,
}

impl Places {
    /// Notes the path of the newest batch.
    pub(crate) fn add(&mut self, batch: u64, path: &Path, is_watched: bool) {
        let extension = extension_of(path, batch).filter(|_| is_watched);
        let path = if extension.is_some() { parent_dir(path) } else { path };
        match self.0.last_mut() {
            Some(run) if run.is_dir(path) && run.extension == extension => run.last = batch,
            _ => self.0.push(Place { first: batch, last: batch, path: path.into(), extension }),
        }
        if self.0.len() > REMEMBERED_PLACES {
            // Hourly files must not push out the only word of a monthly directory.
            let is_spare = |at: &usize| {
                let Place { path, extension, .. } = &self.0[*at];
                extension.is_none() || self.0[at + 1..].iter().any(|later| later.is_dir(path))
            };
            self.0.remove((0..REMEMBERED_PLACES).find(is_spare).unwrap_or(0));
        }
    }

    /// The path that a batch was published under, if that is remembered.
    pub(crate) fn path_of(&self, batch: u64, identity: &Identity) -> Option<PathBuf> {
        let place = self.0.iter().rfind(|place| (place.first..=place.last).contains(&batch))?;
        Some(match &place.extension {
            Some(extension) => batch_path(&place.path, identity, batch, extension),
            None => place.path.clone(),
        })
    }

    /// The last batch that went into this watched directory.
    pub(crate) fn last_in(&self, dir: &Path) -> Option<u64> {
        self.0.iter().rfind(|place| place.is_dir(dir)).map(|place| place.last)
    }

    /// The watched directories among them.
    pub(crate) fn dirs(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter(|place| place.extension.is_some()).map(|place| place.path.as_path())
    }
}

impl Place {
    fn is_dir(&self, dir: &Path) -> bool {
        self.extension.is_some() && self.path == dir
    }
}

/// The name of batch number `batch` in a watched directory.
pub(crate) fn batch_path(dir: &Path, identity: &Identity, batch: u64, extension: &str) -> PathBuf {
    dir.join(format!("{}-{batch:010}.{extension}", identity.queue))
}

/// What follows the number, if `path` is named as that batch is in a watched directory.
pub(crate) fn extension_of(path: &Path, batch: u64) -> Option<String> {
    Some(path.file_name()?.to_str()?.split_once(&format!("-{batch:010}."))?.1.to_owned())
}

/// The queue and the number in a name like `QUE01-0000000001.jsonl`.
pub(crate) fn numbered(path: &Path) -> Option<(&str, u64)> {
    let (queue, digits) = path.file_name()?.to_str()?.split_once('.')?.0.split_once('-')?;
    let is_number = digits.len() == 10 && digits.bytes().all(|byte| byte.is_ascii_digit());
    Some((queue, digits.parse().ok().filter(|_| is_number)?))
}
