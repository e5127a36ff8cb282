//! What can publish batches as files.

use std::sync::Arc;

use tjnl_fs::Fs;

use crate::destination::Destination;
use crate::directory::Directory;
use crate::publish::Target;
use crate::shelf::{Disk, Shelf};
use crate::writer::BatchWriter;

/// A place that takes batches as files, and lets them be read.
pub trait Storage: Shelf {
    /// A publisher of journal files with manifests, which has yet to be [aimed](Publisher::aim).
    fn publisher(&self) -> Box<dyn Publisher>;
}

/// A destination whose batches are files.
///
/// Where [`Progress::is_again`](crate::Progress::is_again) is set, no intent is stored and no ledger
/// is looked at or changed. Its commit then makes those of the batch's files that are missing, and
/// fails if one is there with other bytes.
pub trait Publisher: Destination {
    /// Says where the batches that follow go.
    fn aim(&mut self, target: Target);

    /// What makes its files, to be set up between batches.
    fn writer(&mut self) -> &mut BatchWriter;
}

impl Storage for Disk<Arc<dyn Fs>> {
    fn publisher(&self) -> Box<dyn Publisher> {
        Box::new(Directory::new(self.0.clone(), Target::Dir(".".into())))
    }
}
