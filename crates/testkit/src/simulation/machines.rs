//! The two machines: what outlives their processes, and the `System` that each process makes of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use parking_lot::Mutex;
use tjnl_fs::SimFs;
use tjnl_model::Fault;
use tjnl_model::stage::Clock;
use tjnl_model::time::Timestamp;
use tjnl_system::{Config, Distribution, Host, StoreLocation, System, UpdateMode};

use super::again::Requester;
use super::counts::{Count, Counts};
use super::database::Scripted;
use super::oracle::Oracle;
use super::queues::{QUEUES_DIR, Queues, source_queue};
use super::scenario::{AMPLE, Scenario, Tuning};
use super::watcher::Watcher;

// The journal and the queues have different parents, so that a sync in one cannot make up for the other's.
pub(super) const STATE_DIR: &str = "/state/system";
pub(super) const JOURNAL_DIR: &str = "/state/system/journal";
pub(super) const SYSTEM: &str = "SIM";
pub(super) const INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Machines {
    pub(super) scenario: Scenario,
    /// As the oracle sees them, with no faults.
    pub(super) disks: [SimFs; 2],
    pub(super) queues: Queues,
    pub(super) database: Scripted,
    pub(super) clock: Arc<SimClock>,
    /// For each route.
    pub(super) requesters: Vec<Requester>,
    /// Whether a disk has been full, which ends retention.
    pub(super) was_full: AtomicBool,
    /// For each route, the reader of each queue that has had its name. The last is the present one.
    watchers: Vec<Mutex<Vec<Arc<Mutex<Watcher>>>>>,
    supervised: [SimFs; 2],
}

/// Time stands still while there is work. Otherwise an interval passes between any two readings.
#[derive(Default)]
pub(super) struct SimClock {
    micros: AtomicI64,
    running: AtomicBool,
}

impl SimClock {
    pub(super) fn running() -> Self {
        Self { running: true.into(), ..Self::default() }
    }

    pub(super) fn let_time_pass(&self, running: bool) {
        self.running.store(running, SeqCst);
    }

    pub(super) fn skip_an_interval(&self) {
        self.micros.fetch_add(INTERVAL.as_micros() as i64, SeqCst);
    }
}

impl Clock for SimClock {
    fn now(&self) -> Timestamp {
        if self.running.load(SeqCst) {
            self.skip_an_interval();
        }
        Timestamp::from_micros(self.micros.load(SeqCst))
    }
}

impl Machines {
    pub(super) fn new(scenario: &Scenario, disks: [SimFs; 2], supervised: [SimFs; 2]) -> Self {
        let first_upheaval = scenario.upheavals.first().map(|it| it.after_events);
        let horizon = first_upheaval.unwrap_or(scenario.script.events.len());
        let clock = Arc::<SimClock>::default();
        let shared = clock.clone();
        // A queue's look at the clock lets no time pass.
        let now = move || UNIX_EPOCH + Duration::from_micros(shared.micros.load(SeqCst) as u64);
        let routes = scenario.routes.iter().enumerate();
        let machines = Self {
            scenario: scenario.clone(),
            queues: Queues::new(&supervised, scenario, now),
            database: Scripted::new(&scenario.script, horizon),
            clock,
            requesters: routes
                .map(|(at, route)| Requester::new(&disks[route.machine()], at))
                .collect(),
            was_full: false.into(),
            watchers: scenario.routes.iter().map(|_| Mutex::default()).collect(),
            disks,
            supervised,
        };
        (0..scenario.routes.len()).for_each(|route| machines.start_watcher(route));
        machines
    }

    pub(super) fn watcher(&self, route: usize) -> Arc<Mutex<Watcher>> {
        self.watchers[route].lock().last().expect("each route starts with one").clone()
    }

    /// Gives a route a new directory, as a new queue needs, since its batches count from 1.
    pub(super) fn start_watcher(&self, index: usize) {
        let (route, mut watchers) = (&self.scenario.routes[index], self.watchers[index].lock());
        let name = format!("{index}-{}", watchers.len());
        let watcher = Watcher::new(&self.disks[route.machine()], &name, route);
        watchers.push(Arc::new(Mutex::new(watcher)));
    }

    /// Judges the files of every route. With `trace` it prints what they hold.
    pub(super) fn judge(&self, trace: bool) -> Result<Counts, Fault> {
        let mut oracle = Oracle::new(&self.scenario.script);
        for (index, route) in self.scenario.routes.iter().enumerate() {
            let mut deliveries = Vec::new();
            for watcher in self.watchers[index].lock().iter() {
                let mut watcher = watcher.lock();
                deliveries.push(watcher.gather()?);
                oracle.counts.add(Count::Resolutions, watcher.resolutions);
            }
            if trace {
                deliveries.iter().for_each(|delivery| println!("{delivery}"));
            }
            oracle.judge(route, &deliveries)?;
            self.requesters[index].judge(&deliveries[0].batches)?;
        }
        Ok(oracle.counts)
    }

    /// Whether every batch must be retained, or none may be, if that follows from the scenario.
    pub(super) fn must_retain(&self) -> Option<bool> {
        match self.scenario.retention {
            retention if retention.is_none() => Some(false),
            retention => (retention == AMPLE && !self.was_full.load(SeqCst)).then_some(true),
        }
    }

    pub(super) fn tuning(&self, route: usize, rng: &mut Rng) -> Tuning {
        if self.scenario.fickle { Tuning::random(rng) } else { self.scenario.routes[route].tuning }
    }

    /// The configuration of a system that only has queues.
    pub(super) fn bare_config(&self) -> Result<Config, Fault> {
        let mut config = Config::new(SYSTEM.parse()?, STATE_DIR);
        config.queues.store = Some(StoreLocation::Directory(QUEUES_DIR.into()));
        // What a job says of itself is never synced, and would only take the faults' turns.
        config.has_state = false;
        Ok(config)
    }

    /// The configuration of the first machine's system.
    pub(super) fn config(&self, rng: &mut Rng) -> Result<Config, Fault> {
        let (scenario, mut config) = (&self.scenario, self.bare_config()?);
        config.set_source(Arc::new(self.database.clone()));
        config.max_journal_bytes = scenario.max_journal_bytes;
        config.tuning.journal_segment_bytes = Some(scenario.segment_bytes);
        config.tuning.range_transactions = Some(scenario.range_transactions);
        config.tuning.capture_memory_bytes = Some(scenario.memory_bytes);
        for (index, route) in scenario.routes.iter().enumerate() {
            let tuning = self.tuning(index, rng);
            let mut distribution = Distribution::new(source_queue(index).parse()?);
            let options = &mut distribution.options;
            options.pack = tuning.pack;
            options.omit_invalid = tuning.omit_invalid;
            options.max_message_bytes = tuning.max_message_bytes;
            if route.split_updates {
                options.update = UpdateMode::DeleteInsert;
            }
            config.tuning.distribution_step_bytes = Some(tuning.step_bytes);
            config.distributions.push(distribution);
        }
        Ok(config)
    }

    pub(super) fn system(&self, machine: usize, config: Config) -> Result<System, Fault> {
        self.system_with_clock(machine, config, self.clock.clone())
    }

    /// The first machine's system, on a disk that has no faults.
    pub(super) fn faultless_system(&self, config: Config) -> Result<System, Fault> {
        let host = Host::new(Arc::new(self.disks[0].clone()), self.clock.clone());
        let queues = self.queues.on(&self.disks);
        System::with_queues(config, host, queues.manager(0))
    }

    pub(super) fn system_with_clock(
        &self,
        machine: usize,
        config: Config,
        clock: Arc<SimClock>,
    ) -> Result<System, Fault> {
        let host = Host::new(Arc::new(self.supervised[machine].clone()), clock);
        System::with_queues(config, host, self.queues.manager(machine))
    }
}
