//! The file store against the contract and the model, and what only files can suffer.

mod costs;
mod crashes;
mod files;
mod long_states;
mod retention;

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;

use tjnl_fs::{Fs, RealFs, SimFs};
use tjnl_queue::Manager;
use tjnl_queue_file::FileStore;
use tjnl_testkit::queue_contract::{check_contract, check_model};

fn manager(fs: impl Fs + 'static, dir: impl AsRef<Path>, segment_bytes: u64) -> Manager {
    Manager::new(FileStore::new(Arc::new(fs), dir.as_ref()).segment_bytes(segment_bytes))
}

#[test]
fn keeps_the_contract() {
    let (dir, count) = (tempfile::tempdir().unwrap(), Cell::new(0));
    check_contract(&|| {
        manager(RealFs, dir.path().join(count.replace(count.get() + 1).to_string()), 4096)
    });
}

#[test]
fn follows_the_model() {
    check_model(&manager(SimFs::new(1), "/queues", 200), 64);
}
