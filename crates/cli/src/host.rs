//! A system in this process: on the real machine, with signals, progress bars and printed batches.

use std::path::Path;
use std::sync::Arc;

use tjnl_extractor::{Disk, Storage, Summary};
use tjnl_fs::{Fs, RealFs};
use tjnl_model::Fault;
use tjnl_model::source::SnapshotProgress;
use tjnl_queue::QueueStatus;
use tjnl_system::{BacklogProbe, Config, Host, Observer, State, System};

use crate::global::Global;
use crate::output::Output;
use crate::progress::{self, Bar, Gauge};
use crate::{batches, config, signals};

/// The system that the arguments name.
pub(crate) fn open(global: &Global) -> Result<System, Fault> {
    system(config::load(global)?, global.output())
}

pub(crate) fn system(config: Config, output: Output) -> Result<System, Fault> {
    let mut host = Host::real();
    host.storages = config::storages();
    host.stop = signals::stop();
    host.observer = Arc::new(Terminal(output));
    host.store_configured_in = config::store_configured_in;
    System::new(config, host)
}

/// The storage that holds `path`, for a command that needs no system.
pub(crate) fn storage(path: &Path) -> Result<Arc<dyn Storage>, Fault> {
    Ok(config::storages()
        .locate(path)?
        .unwrap_or_else(|| Arc::new(Disk::<Arc<dyn Fs>>(Arc::new(RealFs)))))
}

struct Terminal(Output);

impl Observer for Terminal {
    fn heeds_stop(&self) {
        signals::handle();
    }

    fn running(&self, system: &str) {
        tracing::info!("system {system} is running; SIGINT or SIGTERM stops it");
    }

    fn published(&self, batch: &Summary) {
        // The files are the result, and they go on coming whether or not anybody reads this.
        let _ = batches::print(self.0, batch);
    }

    fn stage(&self, title: &str, backlog: BacklogProbe) -> Box<dyn FnMut(State<'_>) + Send> {
        let mut gauge = Gauge::new(title, backlog);
        Box::new(move |state| gauge.observe(state))
    }

    fn snapshots(&self) -> Box<dyn FnMut(Option<SnapshotProgress>) + Send> {
        let mut bar = Bar::new("snapshot");
        Box::new(move |progress| bar.show_snapshot(progress))
    }

    fn comparison(&self) -> Box<dyn FnMut(u64, u64) + Send> {
        let mut bar = Bar::new("comparison");
        Box::new(move |rows, expected| bar.show_rows(rows, Some(expected).filter(|&it| it > 0)))
    }

    fn messages(&self, queue: &dyn Fn() -> Option<QueueStatus>) -> Box<dyn FnMut(u64) + Send> {
        Box::new(progress::extraction(queue))
    }
}
