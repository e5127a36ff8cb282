//! Taking readings on one thread, at a pace that clients cannot raise.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};
use std::{io, thread};

use tokio::sync::watch;

/// What one look at the system found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    /// Whether `/healthz` answers 200, and not 503.
    pub healthy: bool,
    /// The page of `/metrics`, in Prometheus's text format. Without one, that answers 503.
    pub metrics: Option<String>,
}

/// The times that govern readings.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    /// The least time between the end of one look and the start of the next.
    least_rest: Duration,
    /// The most. Readings are taken unasked, so that a rare client finds a recent one however slow they are.
    most_rest: Duration,
    /// A system is unhealthy until its stages are open. So until a reading is healthy, and for at most
    /// this many, the rest is short and each request waits for a new reading.
    starting_looks: u32,
    /// How long a request waits for a new reading.
    patience: Duration,
    /// A reading of this age says nothing any more.
    expiry: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            least_rest: Duration::from_secs(2),
            most_rest: Duration::from_secs(10),
            starting_looks: 50,
            // An orchestrator's probe commonly gives up after a second.
            patience: Duration::from_millis(500),
            expiry: Duration::from_secs(40),
        }
    }
}

/// Between those bounds, the rest after a look is this many times as long as the look.
const REST_PER_LOOK: u32 = 4;
/// The least rest while the system is starting.
const STARTING_REST: Duration = Duration::from_millis(100);

struct Taken {
    reading: Reading,
    at: Instant,
    /// From then on, a request brings the next look forward.
    rested_at: Instant,
}

/// The last reading. The thread that takes them ends once every clone is dropped.
#[derive(Clone)]
pub(crate) struct Readings {
    last: watch::Receiver<Option<Taken>>,
    ask: SyncSender<()>,
    pace: Pace,
}

impl Readings {
    pub(crate) fn start(
        pace: Pace,
        look: impl FnMut() -> Reading + Send + 'static,
    ) -> io::Result<Self> {
        let ((tell, last), (ask, asked)) = (watch::channel(None), mpsc::sync_channel(1));
        let thread = thread::Builder::new().name("readings".to_owned());
        thread.spawn(move || take_readings(pace, look, &tell, &asked))?;
        Ok(Self { last, ask, pace })
    }

    /// What `read` makes of the latest reading, if there is one that has not expired.
    pub(crate) async fn latest<T>(mut self, read: impl FnOnce(&Reading) -> T) -> Option<T> {
        let rested_at = self.last.borrow_and_update().as_ref().map(|taken| taken.rested_at);
        if rested_at.is_none_or(|at| at <= Instant::now()) {
            let _ = self.ask.try_send(());
            let _ = tokio::time::timeout(self.pace.patience, self.last.changed()).await;
        }
        let last = self.last.borrow();
        let taken = last.as_ref().filter(|taken| taken.at.elapsed() < self.pace.expiry)?;
        Some(read(&taken.reading))
    }
}

fn take_readings(
    pace: Pace,
    mut look: impl FnMut() -> Reading,
    tell: &watch::Sender<Option<Taken>>,
    asked: &Receiver<()>,
) {
    let mut starting_looks = pace.starting_looks;
    loop {
        let start = Instant::now();
        let (reading, at) = (look(), Instant::now());
        let is_starting = starting_looks > 0 && !reading.healthy;
        starting_looks = if is_starting { starting_looks - 1 } else { 0 };
        let least_rest = if is_starting { STARTING_REST } else { pace.least_rest };
        let rest = ((at - start) * REST_PER_LOOK).max(least_rest).min(pace.most_rest);
        let rested_at = if is_starting { at } else { at + rest };
        // Whoever asked during the look has its answer in this reading.
        let _ = asked.try_recv();
        tell.send_replace(Some(Taken { reading, at, rested_at }));
        thread::sleep(rest);
        if asked.recv_timeout(pace.most_rest - rest) == Err(RecvTimeoutError::Disconnected) {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);
    const SLOW: Pace =
        Pace { least_rest: HOUR, most_rest: HOUR, starting_looks: 3, patience: HOUR, expiry: HOUR };

    fn latest(readings: &Readings) -> Option<String> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(readings.clone().latest(|reading| reading.metrics.clone().unwrap()))
    }

    /// Its first looks give their numbers, and any later one lasts until the sender is dropped.
    fn counting(pace: Pace, looks: u32) -> (Readings, mpsc::Sender<()>) {
        let (mut count, (release, released)) = (0, mpsc::channel());
        let look = move || {
            count += 1;
            if count > looks {
                let _ = released.recv();
            }
            Reading { healthy: true, metrics: Some(count.to_string()) }
        };
        (Readings::start(pace, look).unwrap(), release)
    }

    #[test]
    fn requests_during_the_rest_share_one_look() {
        let (readings, _release) = counting(SLOW, u32::MAX);
        (0..100).for_each(|_| assert_eq!(latest(&readings).unwrap(), "1"));
    }

    #[test]
    fn at_the_start_each_request_gets_a_new_reading_until_one_is_healthy_or_too_many_are_not() {
        for (healthy_from, last) in [(3, 3), (u32::MAX, SLOW.starting_looks + 1)] {
            let mut count = 0;
            let look = move || {
                count += 1;
                Reading { healthy: count >= healthy_from, metrics: Some(count.to_string()) }
            };
            let readings = Readings::start(SLOW, look).unwrap();
            while readings.last.borrow().is_none() {
                thread::yield_now();
            }
            for request in 2..10 {
                assert_eq!(latest(&readings).unwrap(), request.min(last).to_string());
            }
        }
    }

    #[test]
    fn a_request_after_the_rest_gets_a_new_reading() {
        let least_rest = Duration::from_millis(1);
        let pace = Pace { least_rest, ..SLOW };
        let (readings, _release) = counting(pace, u32::MAX);
        let first = latest(&readings);
        let rested_at = readings.last.borrow().as_ref().unwrap().rested_at;
        thread::sleep(rested_at.saturating_duration_since(Instant::now()));
        assert_ne!(latest(&readings), first);
    }

    #[test]
    fn while_a_look_hangs_requests_are_answered_until_the_last_reading_expires() {
        let short = Duration::from_millis(1);
        let pace = Pace { least_rest: short, most_rest: short, patience: short, ..SLOW };
        let (mut readings, _release) = counting(pace, 1);
        while latest(&readings).is_none() {}
        (0..10).for_each(|_| assert_eq!(latest(&readings).unwrap(), "1"));
        readings.pace.expiry = Duration::ZERO;
        assert_eq!(latest(&readings), None);
    }
}
