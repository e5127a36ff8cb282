//! Blocking on requests, for no longer than a stop allows.

use std::pin::pin;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, Result};

/// After a stop, a store that answers gets this long to finish the batch.
const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);

/// One for the process, however many queues it publishes.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(2).thread_name("s3").enable_all().build()
});

#[derive(Clone)]
pub(crate) struct Waiter {
    is_stopping: Arc<dyn Fn() -> bool + Send + Sync>,
    /// When the stop was first seen.
    stopped: Arc<OnceLock<Instant>>,
}

impl Waiter {
    pub(crate) fn new(is_stopping: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { is_stopping: Arc::new(is_stopping), stopped: Arc::default() }
    }

    pub(crate) fn runtime() -> Result<&'static Runtime> {
        RUNTIME.as_ref().map_err(|error| Error::Start(error.to_string()))
    }

    /// To give up on a request is as safe as to crash while it is under way.
    pub(crate) fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        Self::runtime()?.block_on(async {
            let mut work = pin!(work);
            while !self.is_out_of_time() {
                if let Ok(result) = tokio::time::timeout(POLL, &mut work).await {
                    return result;
                }
            }
            Err(Error::Stopped)
        })
    }

    fn is_out_of_time(&self) -> bool {
        (self.is_stopping)() && self.stopped.get_or_init(Instant::now).elapsed() > GRACE
    }
}
