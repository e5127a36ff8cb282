//! Two machines, their stages, and a scheduler that steps them in a seeded order.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use fastrand::Rng;
use tjnl_assembler::Capture;
use tjnl_distributor::{Distributor, Options, UpdateMode};
use tjnl_extractor::cut::Limits;
use tjnl_extractor::{Extractor, Schedule};
use tjnl_fs::{Failure, SimFs};
use tjnl_journal::Journal;
use tjnl_model::stage::{Stage, Step};
use tjnl_model::time::Timestamp;
use tjnl_queue::transfer::{self, Dialer, Transmitter};
use tjnl_queue::{Address, Attributes, Destination, ErrorKind, Kind, Manager, Name};
use tjnl_queue_file::FileStore;

use super::oracle::Watcher;
use super::script::{Player, Script};

type Outcome<T> = Result<T, Box<dyn Error>>;
/// An open stage. A step says whether it made progress.
type Running = Box<dyn FnMut() -> Outcome<bool>>;

const SEGMENT_BYTES: u64 = 700;
const TARGETS: [&str; 3] = ["PACKED", "LOOSE", "OUT"];
/// The machine, the queue, and how many records it makes of an update.
const EXTRACTED: [(usize, &str, u64); 3] = [(0, "PACKED", 1), (0, "LOOSE", 2), (1, "IN", 1)];
const STAGES: usize = 8;

pub(super) struct World {
    pub(super) label: String,
    script: Script,
    disks: [SimFs; 2],
    order: Rng,
    acknowledged: Arc<AtomicUsize>,
    /// The distributors' shared handle, which knows what each has acknowledged.
    journal: Option<Journal>,
    stages: [Option<Running>; STAGES],
    watchers: [Watcher; 3],
}

struct Remote(SimFs);

impl Dialer for Remote {
    fn manager(&self, _: &Address) -> tjnl_queue::Result<Manager> {
        Ok(manager(&self.0))
    }
}

fn manager(disk: &SimFs) -> Manager {
    Manager::new(FileStore::new(Arc::new(disk.clone()), "/queues").segment_bytes(SEGMENT_BYTES))
}

fn running(mut stage: impl Stage + 'static) -> Running {
    Box::new(move || Ok(stage.step()? == Step::Progress))
}

impl World {
    pub(super) fn new(script: &Script, seed: u64) -> Self {
        Self {
            label: format!("seed {seed}"),
            script: script.clone(),
            disks: [SimFs::new(seed * 2), SimFs::new(seed * 2 + 1)],
            order: Rng::with_seed(seed),
            acknowledged: Arc::default(),
            journal: None,
            stages: Default::default(),
            watchers: Default::default(),
        }
    }

    pub(super) fn operations(&self) -> [u64; 2] {
        [0, 1].map(|machine| self.disks[machine].operations())
    }

    /// Runs with no fault until no stage has work.
    pub(super) fn run(&mut self) {
        for _ in 0..10_000 {
            let steps = self.round().into_iter().map(|step| step.unwrap());
            if steps.filter(|progressed| *progressed).count() == 0 {
                return;
            }
        }
        panic!("the stages never came to rest");
    }

    /// Runs until a disk fails, and a little longer. Then the power may go, and a watcher may call.
    pub(super) fn run_into(&mut self, machine: usize, after: u64, failure: Failure, rng: &mut Rng) {
        let disk = self.disks[machine].clone();
        disk.fail_after(after, failure);
        while self
            .round()
            .into_iter()
            .try_fold(false, |any, step| step.map(|p| any | p))
            .unwrap_or(false)
        {}
        if rng.bool() {
            self.round();
        }
        let power_loss = rng.bool();
        if power_loss || failure == Failure::Stop {
            self.kill(machine);
        }
        if power_loss {
            disk.power_loss()
        } else {
            disk.heal()
        }
        if rng.bool() {
            self.watch();
        }
    }

    /// With the faults over, everything must arrive, and must survive one more power loss.
    pub(super) fn finish(mut self) {
        // A stage may still hold a connection to a disk that has since restarted.
        self.round();
        for _ in 0..2 {
            self.run();
            for machine in 0..2 {
                self.kill(machine);
                self.disks[machine].power_loss();
            }
            self.watch();
            self.watchers.iter().for_each(|watcher| watcher.judge(&self.script));
        }
    }

    /// Ends the processes that use a disk, without their last words reaching it.
    fn kill(&mut self, machine: usize) {
        self.disks[machine].fail_after(0, Failure::Stop);
        let users = [&[0, 1, 2, 3, 4, 5, 6][..], &[4, 7]][machine];
        users.iter().for_each(|&stage| self.stages[stage] = None);
        self.journal.take_if(|_| machine == 0);
    }

    fn watch(&mut self) {
        for (watcher, (machine, queue, copies)) in self.watchers.iter_mut().zip(EXTRACTED) {
            watcher.take(
                &self.disks[machine],
                &Path::new("/out").join(queue),
                &self.script,
                copies,
            );
        }
    }

    /// Steps each stage once. One that fails is dropped, and opened anew in the next round.
    fn round(&mut self) -> Vec<Outcome<bool>> {
        let mut order: [usize; STAGES] = std::array::from_fn(|stage| stage);
        self.order.shuffle(&mut order);
        let step = |index: usize| {
            let mut stage = self.stages[index].take().map_or_else(|| self.open(index), Ok)?;
            let progressed = stage()?;
            self.stages[index] = Some(stage);
            Ok(progressed)
        };
        order.map(step).into()
    }

    fn open(&mut self, stage: usize) -> Outcome<Running> {
        let (fs, clock) = (Arc::new(self.disks[0].clone()), Arc::new(Timestamp::default()));
        Ok(match stage {
            0 => {
                let writer = self.journal()?.writer()?;
                let source =
                    Player::open(&self.script, writer.source_position(), &self.acknowledged);
                let capture =
                    Capture::new(Box::new(source), Box::new(writer), fs, "/".as_ref(), clock);
                running(capture.memory_bytes(400))
            }
            1..=3 => running(self.distributor(TARGETS[stage - 1])?),
            4 => {
                let mut transmitter = Transmitter::open(&self.queues()?, "OUT")?;
                Box::new(move || Ok(transmitter.step()? == transfer::Step::Progress))
            }
            _ => {
                let (machine, queue, _) = EXTRACTED[stage - 5];
                let (disk, dir) = (&self.disks[machine], Path::new("/out").join(queue));
                let queues = manager(disk);
                queues.ensure_local(queue)?;
                let extractor =
                    Extractor::new("SIM", queue, queues.consumer(queue)?, Arc::new(disk.clone()))?;
                let extractor = extractor.limits(Limits::default().max_messages(200)?);
                running(Schedule::new(extractor, dir, Duration::ZERO, clock))
            }
        })
    }

    fn distributor(&mut self, queue: &str) -> Outcome<Distributor> {
        let mut options = Options::default();
        options.max_message_bytes = 300;
        if queue == "LOOSE" {
            (options.pack, options.omit_invalid, options.update) =
                (false, false, UpdateMode::DeleteInsert);
        }
        let queues = self.queues()?;
        queues.ensure_local(queue)?;
        let (reader, producer) = (self.journal()?.reader(queue)?, queues.producer(queue, "SIM")?);
        Ok(Distributor::new("SIM", queue, options, Box::new(reader), producer)?.step_bytes(900))
    }

    fn journal(&mut self) -> Outcome<Journal> {
        if let Some(journal) = &self.journal {
            return Ok(journal.clone());
        }
        let journal = Journal::create(Arc::new(self.disks[0].clone()), "/journal".as_ref())?;
        let journal = journal.segment_bytes(SEGMENT_BYTES).range_transactions(4).kept_for(TARGETS);
        Ok(self.journal.insert(journal).clone())
    }

    /// The first machine's queues, with the route to the second's.
    fn queues(&self) -> Outcome<Manager> {
        let queues = manager(&self.disks[0]).dialer(Remote(self.disks[1].clone()));
        match queues.queue("OUT") {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                manager(&self.disks[1]).ensure_local("IN")?;
                let to = Destination { address: Name::new("FAR")?, queue: Name::new("IN")? };
                queues.set_address(&Address::new(to.address.clone(), "/queues"))?;
                queues.create(
                    "OUT",
                    Kind::Transmit { persistent: true, to },
                    Attributes::default(),
                )?
            }
            found => found?,
        };
        Ok(queues)
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in the simulation of {}", self.label);
        }
    }
}
