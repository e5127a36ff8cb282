//! What can happen around a system, beside crashes and errors of the disk.

use std::path::{Path, PathBuf};

use fastrand::Rng;
use tjnl_fs::{Access, Fs, Kind, SimFs, parent_dir};
use tjnl_model::Fault;

use super::violation;

/// Something that happens while every process is stopped.
#[derive(Clone, Copy, Debug)]
pub(super) struct Upheaval {
    pub(super) what: What,
    /// It comes when capture has read this many events.
    pub(super) after_events: usize,
    /// Whether it waits until the stages have passed those on.
    pub(super) at_rest: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum What {
    /// The database loses changes that have not been captured.
    LoseLog,
    /// The operator deletes this route's queue if it is drained, and a new one takes its name.
    ReplaceQueue(usize),
    /// The same, without the system's knowledge.
    LoseQueue(usize),
    BackUp,
    /// The journal comes back from the backup. The queues do not.
    RestoreJournal,
    /// The whole state directory does, with the queues.
    RestoreState,
}

impl Upheaval {
    pub(super) fn random(rng: &mut Rng, events: usize, routes: usize) -> Vec<Self> {
        let route = rng.usize(..routes);
        let mut whats = Vec::new();
        for _ in 0..rng.usize(1..=2) {
            whats.extend_from_slice(&match rng.u8(..6) {
                0 => vec![What::LoseLog],
                1 => vec![What::ReplaceQueue(route)],
                2 => vec![What::LoseQueue(route)],
                3 => vec![What::ReplaceQueue(route), What::LoseQueue(route)],
                4 => vec![What::BackUp, What::RestoreJournal],
                _ => vec![What::BackUp, What::RestoreState],
            });
        }
        let mut moments: Vec<_> = whats.iter().map(|_| rng.usize(..=events)).collect();
        moments.sort_unstable();
        // A queue that is restored with messages in it would publish them again, which a directory
        // refuses. The extractor's own tests have that.
        let restores_queues = whats.contains(&What::RestoreState);
        let upheaval = |(what, after_events)| {
            let must_rest = restores_queues && matches!(what, What::BackUp | What::RestoreState);
            Self { what, after_events, at_rest: must_rest || rng.bool() }
        };
        whats.into_iter().zip(moments).map(upheaval).collect()
    }
}

/// A copy of a directory: each path below it, with a file's content. Parents come first.
#[derive(Default)]
pub(super) struct Backup(Vec<(PathBuf, Option<Vec<u8>>)>);

impl Backup {
    pub(super) fn of(disk: &SimFs, dir: &Path) -> Result<Self, Fault> {
        let (mut copy, mut rest) = (Vec::new(), vec![dir.to_owned()]);
        while let Some(path) = rest.pop() {
            if disk.kind(&path).map_err(violation)? == Some(Kind::Directory) {
                rest.extend(
                    disk.list(&path).map_err(violation)?.iter().map(|name| path.join(name)),
                );
                copy.push((path, None));
            } else {
                copy.push((path.clone(), Some(disk.read(&path).map_err(violation)?)));
            }
        }
        Ok(Self(copy))
    }

    /// Puts back the part of it that is `dir`, for good.
    pub(super) fn restore(&self, disk: &SimFs, dir: &Path) -> tjnl_fs::Result<()> {
        disk.remove_all(dir)?;
        for (path, content) in self.0.iter().filter(|(path, _)| path.starts_with(dir)) {
            match content {
                Some(content) => disk.write(path, content, Access::Private)?,
                None => disk.create_dir(path, Access::Private)?,
            }
            disk.sync_dir(parent_dir(path))?;
        }
        Ok(())
    }
}
