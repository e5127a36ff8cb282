//! A system on a simulated disk: a feed, a local queue, and a transmit queue with its receiver.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use tjnl_assembler::Capture;
use tjnl_distributor::{Distributor, Options};
use tjnl_extractor::{Extractor, History, Target};
use tjnl_formats::JsonLines;
use tjnl_fs::{Access, Failure, Fs, Kind as Entry, SimFs, parent_dir};
use tjnl_journal::Journal;
use tjnl_model::journal::JournalWrite;
use tjnl_model::stage::{Stage, Step};
use tjnl_model::time::Timestamp;
use tjnl_queue::transfer::{self, Dialer, Transmitter};
use tjnl_queue::{Address, Attributes, Destination, Kind, Manager, Name};
use tjnl_queue_file::FileStore;
use tjnl_repair::Stores;
use tjnl_source_feed::FeedSource;

pub(crate) type Outcome<T = ()> = Result<T, Box<dyn Error>>;
pub(crate) type Files = BTreeMap<PathBuf, Vec<u8>>;

const SEGMENT_BYTES: u64 = 600;
const TARGETS: [&str; 2] = ["LOCAL", "OUT"];
pub(crate) const EXTRACTED: [&str; 2] = ["LOCAL", "IN"];
/// The number of rows in each transaction. Row `r` of transaction `t` has the id `10 t + r`.
pub(crate) const ROWS: [u64; 7] = [1, 1, 2, 1, 3, 1, 1];
/// The last of them is fed only after the damage.
pub(crate) const STORED: u64 = 6;

/// The store that is damaged. Transaction 1 is delivered; 2 is published under an open intent; 3 and 4
/// wait in the queues; 5 is part-sent, and partly staged at the receiver; 6 is only in the journal.
pub(crate) static STORE: LazyLock<Files> = LazyLock::new(|| build().unwrap());

pub(crate) struct System(pub(crate) SimFs);

impl Dialer for System {
    fn manager(&self, _: &Address) -> tjnl_queue::Result<Manager> {
        Ok(self.queues())
    }
}

/// A store whose journal holds every stored transaction, and has never been read.
pub(crate) static UNDISTRIBUTED: LazyLock<Files> = LazyLock::new(|| {
    let system = set_up().unwrap();
    (1..=STORED).for_each(|last| system.feed(1..=last).unwrap());
    system.files()
});

fn set_up() -> Outcome<System> {
    let system = System(SimFs::new(1));
    let to = Destination { address: Name::new("FAR")?, queue: Name::new("IN")? };
    system.add_address()?;
    system.queues().create(
        "OUT",
        Kind::Transmit { persistent: true, to },
        Attributes::default(),
    )?;
    system.queues().ensure_local("IN")?;
    Ok(system)
}

fn build() -> Outcome<Files> {
    let system = set_up()?;
    system.feed(1..=1)?;
    assert_eq!(system.run(), [""; 0]);
    system.feed(1..=2)?;
    system.distribute_all()?;

    let before = system.files();
    let published = Path::new("/out/LOCAL/LOCAL-0000000002.jsonl");
    let interrupted = (0..).map(|operations| {
        let system = System::with(&before);
        system.0.fail_after(operations, Failure::Stop);
        let _ = system.extract("LOCAL");
        system.0.heal();
        system
    });
    let system = { interrupted }.find(|it| it.0.kind(published).unwrap().is_some()).unwrap();
    assert!(History::parse(&system.queues().status("LOCAL")?.consumer_state)?.unsettled.is_some());

    system.feed(1..=4)?;
    system.distribute_all()?;
    system.feed(1..=STORED)?;
    for queue in TARGETS {
        let mut stage = system.distributor(&system.journal()?, queue)?.step_bytes(1);
        while !system.queues().status(queue)?.senders[0].mid_unit {
            assert_eq!(stage.step()?, Step::Progress);
        }
    }
    system.transmit()?;
    assert!(system.queues().status("IN")?.senders[0].mid_unit);
    Ok(system.files())
}

impl System {
    pub(crate) fn with(files: &Files) -> Self {
        Self::seeded(files, 2)
    }

    pub(crate) fn seeded(files: &Files, seed: u64) -> Self {
        let fs = SimFs::new(seed);
        let mut dir = Path::new("/");
        for (path, content) in files {
            if parent_dir(path) != dir {
                fs.sync_dir(dir).unwrap();
                dir = parent_dir(path);
                fs.create_dirs(dir, Access::Private).unwrap();
            }
            fs.write(path, content, Access::Private).unwrap();
        }
        fs.sync_dir(dir).unwrap();
        Self(fs)
    }

    /// Every file but the locks, which are empty and are made when they are needed.
    pub(crate) fn files(&self) -> Files {
        let mut files = self.files_in("/".as_ref());
        files.retain(|path, _| path.extension().is_none_or(|it| it != "lock"));
        files
    }

    pub(crate) fn files_in(&self, dir: &Path) -> Files {
        let mut files = Files::new();
        for path in self.0.list(dir).unwrap_or_default().iter().map(|name| dir.join(name)) {
            match self.0.kind(&path).unwrap() {
                Some(Entry::Directory) => files.extend(self.files_in(&path)),
                _ => drop(files.insert(path.clone(), self.0.read(&path).unwrap())),
            }
        }
        files
    }

    pub(crate) fn queues(&self) -> Manager {
        Manager::new(self.store()).dialer(Self(self.0.clone()))
    }

    pub(crate) fn stores(&self) -> Stores {
        let stores = Stores::new("SIM", self.fs(), "/journal", self.queues()).files(self.store());
        let stores = stores.journal_segment_bytes(SEGMENT_BYTES);
        let add = |stores: Stores, queue| stores.distribution(Name::new(queue).unwrap(), options());
        TARGETS.into_iter().fold(stores, add)
    }

    pub(crate) fn add_address(&self) -> Outcome {
        Ok(self.queues().set_address(&Address::new(Name::new("FAR")?, "/queues"))?)
    }

    /// Feeds one file that holds these transactions, with a checkpoint after the third.
    pub(crate) fn feed(&self, transactions: std::ops::RangeInclusive<u64>) -> Outcome {
        let mut text = String::new();
        for tx in transactions {
            for id in (0..ROWS[tx as usize - 1]).map(|row| tx * 10 + row) {
                text += &format!(r#"{{"tx":"A","op":"insert","table":"t","row":{{"id":{id}}}}}"#);
                text += "\n";
            }
            text += "{\"tx\":\"A\",\"op\":\"commit\"}\n";
            if tx == 3 {
                text += "{\"op\":\"checkpoint\",\"name\":\"DAY\",\"id\":\"1\"}\n";
            }
        }
        let writer = self.journal()?.writer()?;
        let source = FeedSource::seekable("feed", Cursor::new(text), writer.source_position())?;
        let clock = Arc::new(Timestamp::default());
        let mut capture =
            Capture::new(Box::new(source), Box::new(writer), self.fs(), "/".as_ref(), clock);
        while capture.step()? == Step::Progress {}
        Ok(())
    }

    /// What `init --restart` does for a feed.
    pub(crate) fn restart_capture(&self) -> Outcome {
        let mut writer = self.journal()?.restarting_writer()?;
        writer.skip_transaction_ids(Timestamp::from_micros(1000));
        Ok(writer.commit(b"")?)
    }

    /// Runs each stage after capture until it has no more to do, and returns their errors.
    pub(crate) fn run(&self) -> Vec<String> {
        let mut results = match self.journal() {
            Ok(journal) => TARGETS.map(|queue| self.distribute(&journal, queue)).into(),
            Err(error) => vec![Err(error)],
        };
        results.push(self.transmit());
        results.extend(EXTRACTED.map(|queue| self.extract(queue)));
        results.into_iter().filter_map(Result::err).map(|error| error.to_string()).collect()
    }

    /// Takes the published batches of a queue away, as a watcher does, and returns their lines.
    pub(crate) fn take(&self, queue: &str) -> Vec<String> {
        let dir = Path::new("/out").join(queue);
        self.0.create_dirs(&dir, Access::Private).unwrap();
        let mut names = self.0.list(&dir).unwrap();
        names.retain(|name| Path::new(name).extension().is_some_and(|it| it == "jsonl"));
        names.sort();
        let mut lines = Vec::new();
        for path in names.iter().map(|name| dir.join(name)) {
            let text = String::from_utf8(self.0.read(&path).unwrap()).unwrap();
            lines.extend(text.lines().map(str::to_owned));
            self.0.remove(&path).unwrap();
        }
        self.0.sync_dir(&dir).unwrap();
        lines
    }

    fn fs(&self) -> Arc<dyn Fs> {
        Arc::new(self.0.clone())
    }

    fn store(&self) -> FileStore {
        FileStore::new(self.fs(), "/queues").segment_bytes(SEGMENT_BYTES)
    }

    fn journal(&self) -> Outcome<Journal> {
        let journal = Journal::create(self.fs(), "/journal".as_ref())?;
        Ok(journal.segment_bytes(SEGMENT_BYTES).kept_for(TARGETS))
    }

    fn distributor(&self, journal: &Journal, queue: &str) -> Outcome<Distributor> {
        self.queues().ensure_local(queue)?;
        let (reader, producer) = (journal.reader(queue)?, self.queues().producer(queue, "SIM")?);
        Ok(Distributor::new("SIM", queue, options(), Box::new(reader), producer)?)
    }

    fn distribute(&self, journal: &Journal, queue: &str) -> Outcome {
        let mut stage = self.distributor(journal, queue)?;
        while stage.step()? == Step::Progress {}
        Ok(())
    }

    fn distribute_all(&self) -> Outcome {
        let journal = self.journal()?;
        TARGETS.into_iter().try_for_each(|queue| self.distribute(&journal, queue))
    }

    fn transmit(&self) -> Outcome {
        let mut transmitter = Transmitter::open(&self.queues(), "OUT")?;
        while transmitter.step()? == transfer::Step::Progress {}
        Ok(())
    }

    fn extract(&self, queue: &str) -> Outcome {
        let consumer = self.queues().consumer(queue)?;
        self.keep_only_ledger(queue, consumer.queue_id().0)?;
        let extractor = Extractor::new("SIM", queue, consumer, self.fs())?;
        let mut extractor = extractor.encoder(Box::new(JsonLines::new()));
        while extractor.extract(&Target::Dir(Path::new("/out").join(queue)))?.is_some() {}
        Ok(())
    }

    /// What an operator does for a queue that a repair has replaced. It also makes up for a copy of the
    /// files, which lacks the empty directories.
    fn keep_only_ledger(&self, queue: &str, id: u128) -> Outcome {
        let staging = Path::new("/out").join(queue).join(".staging");
        let own = staging.join(format!("{queue}.{id:032x}.published"));
        self.0.create_dirs(&own, Access::Private)?;
        for path in self.0.list(&staging)?.iter().map(|name| staging.join(name)) {
            if path != own && path.extension() == own.extension() {
                self.0.remove_all(&path)?;
            }
        }
        Ok(())
    }
}

fn options() -> Options {
    let mut options = Options::default();
    options.pack = false;
    options
}
