//! The reader of one output directory. It looks at any time, and may move batches away as `mv` does,
//! with no sync, so it makes up for none that the extractor leaves out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use tjnl_extractor::Resolve;
use tjnl_fs::{Access, Fs, SimFs};
use tjnl_model::Fault;

use super::batch::Batch;
use super::oracle::Delivery;
use super::scenario::Route;
use super::violation;

pub(super) struct Watcher {
    pub(super) dir: PathBuf,
    pub(super) resolutions: u64,
    disk: SimFs,
    taken_dir: Option<PathBuf>,
    /// Every batch that has ever been visible.
    seen: BTreeMap<u64, Batch>,
    seen_at: BTreeSet<PathBuf>,
    /// The batches that were thrown away, to be asked for again.
    discarded: Vec<PathBuf>,
    names: u64,
    /// The batches before which the operator has accepted a gap.
    gaps_before: Vec<u64>,
}

impl Watcher {
    pub(super) fn new(disk: &SimFs, name: &str, route: &Route) -> Self {
        let dir = PathBuf::from(format!("/out{name}/daily/batches"));
        let taken_dir = route.moved.then(|| PathBuf::from(format!("/taken{name}")));
        let made = [route.named.then_some(&dir), taken_dir.as_ref()].into_iter().flatten();
        for path in made.flat_map(|dir| Vec::from_iter(dir.ancestors()).into_iter().rev().skip(1)) {
            let synced = |()| disk.sync_dir(tjnl_fs::parent_dir(path));
            disk.create_dir(path, Access::Umask).and_then(synced).expect("the disk is new");
        }
        let (seen, seen_at, discarded) = Default::default();
        Self {
            dir,
            resolutions: 0,
            disk: disk.clone(),
            taken_dir,
            seen,
            seen_at,
            discarded,
            names: 0,
            gaps_before: Vec::new(),
        }
    }

    /// A name for `-f` that has not been used.
    pub(super) fn next_name(&mut self) -> PathBuf {
        self.names += 1;
        self.dir.join(format!("{:06}.out", self.names))
    }

    pub(super) fn visit(&mut self) -> Result<(), Fault> {
        for path in self.batches_in(&self.dir) {
            if self.seen_at.insert(path.clone()) {
                self.read(&path)?;
            }
            if let Some(dir) = &self.taken_dir {
                let moved =
                    self.disk.rename_new(&path, &dir.join(path.file_name().unwrap_or_default()));
                moved.map_err(|_| violation(format!("{path:?} is published a second time")))?;
            }
        }
        Ok(())
    }

    /// Answers an extraction that asks for `--resolve`, which it may do only if its batch was moved.
    pub(super) fn resolve(&mut self, question: &str, rng: &mut Rng) -> Result<Resolve, Fault> {
        let is_meant = |path: &PathBuf| {
            path.file_name().is_some_and(|name| question.contains(&*name.to_string_lossy()))
        };
        self.resolutions += 1;
        if self.discarded.iter().any(is_meant) {
            return Ok(Resolve::Redo);
        }
        let Some(path) = self.taken().into_iter().find(is_meant) else {
            return Err(violation(format!("nobody has moved the batch, and yet {question}")));
        };
        if rng.bool() {
            return Ok(Resolve::Delivered);
        }
        self.disk.remove_all(&path).map_err(violation)?;
        self.disk.sync_dir(tjnl_fs::parent_dir(&path)).map_err(violation)?;
        self.discarded.push(path);
        Ok(Resolve::Redo)
    }

    /// Syncs what is there, since a queue that is deleted cannot publish a batch again.
    pub(super) fn keep_for_good(&self) {
        for dir in self.taken_dir.iter().chain([&self.dir]) {
            // The directory of batches may not have been made yet.
            let _ = self.disk.sync_dir(dir);
        }
    }

    /// Notes that changes may be missing or repeated from the next batch on, until a snapshot.
    pub(super) fn excuse_gap(&mut self) {
        let published = self.batches_in(&self.dir).len() + self.taken().len();
        self.gaps_before.push(published as u64 + 1);
    }

    /// The batches that are on the disk now, by number. They include all that were ever visible.
    pub(super) fn gather(&mut self) -> Result<Delivery, Fault> {
        let paths = [self.batches_in(&self.dir), self.taken()].concat();
        let mut batches =
            paths.iter().map(|path| self.read(path)).collect::<Result<Vec<_>, _>>()?;
        batches.sort_by_key(|batch| batch.number);
        if let Some(last) = batches.last().filter(|last| last.number > self.last_in_ledger()) {
            return Err(violation(format!(
                "{:?} does not remember batch {}",
                self.dir, last.number
            )));
        }
        match self.seen.keys().find(|&&number| batches.iter().all(|batch| batch.number != number)) {
            Some(number) => Err(violation(format!("batch {number} of {:?} is gone", self.dir))),
            None => Ok(Delivery { batches, gaps_before: self.gaps_before.clone() }),
        }
    }

    /// A power loss may take back a batch that has only just appeared. It must then return unchanged.
    fn read(&mut self, path: &Path) -> Result<Batch, Fault> {
        let batch = Batch::read(&self.disk, path, &self.dir)?;
        if batch.number > self.seen.len() as u64 + 1 {
            return Err(violation(format!("{path:?} is there, and an earlier batch is not")));
        }
        if *self.seen.entry(batch.number).or_insert_with(|| batch.clone()) != batch {
            return Err(violation(format!("{path:?} differs from an earlier batch of its number")));
        }
        Ok(batch)
    }

    /// The highest batch that a restored queue would be kept from publishing again.
    fn last_in_ledger(&self) -> u64 {
        let inside = |dir: &PathBuf| {
            Vec::from_iter(self.disk.list(dir).unwrap_or_default().iter().map(|it| dir.join(it)))
        };
        let paths = [inside(&self.dir), inside(&self.dir.join(".staging"))].concat();
        let ledgers = paths.iter().filter(|path| path.extension() == Some("published".as_ref()));
        let batch = |entry: PathBuf| entry.file_name()?.to_str()?.split('.').nth(1)?.parse().ok();
        ledgers.flat_map(inside).filter_map(batch).max().unwrap_or(0)
    }

    fn taken(&self) -> Vec<PathBuf> {
        self.taken_dir.iter().flat_map(|dir| self.batches_in(dir)).collect()
    }

    fn batches_in(&self, dir: &Path) -> Vec<PathBuf> {
        let is_batch = |path: &PathBuf| {
            path.extension().is_some_and(|ext| ["jnl", "parts", "out"].iter().any(|e| *e == ext))
        };
        let names = self.disk.list(dir).unwrap_or_default();
        names.into_iter().map(|name| dir.join(name)).filter(is_batch).collect()
    }
}
