//! One queue's directory, and what its failures mean.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tjnl_fs::{Fs, Lock, parent_dir};
use tjnl_log::{Log, Writer};
use tjnl_queue::store::{Depth, Stamp};
use tjnl_queue::{Error, ErrorKind, Name, Queue, Remedy};

use crate::format::{Consumed, Head, decode, encode};

/// Of the logs that hold a state and no frames.
pub(crate) const STATE_SEGMENT_BYTES: u64 = 64 << 10;

pub(crate) type Result<T> = std::result::Result<T, Failure>;

/// An error that does not yet say where it happened.
pub(crate) enum Failure {
    Log(tjnl_log::Error),
    Format(String),
    Queue(Error),
}

impl From<tjnl_log::Error> for Failure {
    fn from(error: tjnl_log::Error) -> Self {
        Self::Log(error)
    }
}

impl From<tjnl_fs::Error> for Failure {
    fn from(error: tjnl_fs::Error) -> Self {
        Self::Log(error.into())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Queue(error)
    }
}

impl Failure {
    pub(crate) fn is_missing_segment(&self) -> bool {
        matches!(self, Self::Log(error) if error.is_missing_segment())
    }

    /// Whether what was to be read is gone or damaged, so that reading it again will not help.
    pub(crate) fn is_loss(&self) -> bool {
        self.is_missing_segment() || matches!(self, Self::Log(tjnl_log::Error::Damaged { .. }))
    }

    pub(crate) fn at(self, path: &Path) -> Error {
        match self {
            Self::Log(error) if error.is_transient() => Error::new(ErrorKind::Transient, error),
            Self::Log(error @ tjnl_log::Error::Locked(_)) => Error::new(ErrorKind::Busy, error),
            Self::Log(error @ tjnl_log::Error::Released { .. }) => {
                let text = format!("{error}; run {}", Remedy::Repair);
                Error::new(ErrorKind::Failed, text).with_remedies([Remedy::Repair])
            }
            Self::Log(error) => {
                let remedies = error.remedies();
                Error::new(ErrorKind::Failed, error).with_remedies(remedies)
            }
            Self::Format(text) => {
                Error::new(ErrorKind::Failed, format!("{path:?} cannot be read: {text}"))
            }
            Self::Queue(error) => error,
        }
    }
}

#[derive(Clone)]
pub(crate) struct QueueDir {
    pub(crate) fs: Arc<dyn Fs>,
    pub(crate) path: PathBuf,
    pub(crate) name: Name,
    pub(crate) segment_bytes: u64,
}

impl QueueDir {
    /// Makes the queue's logs, over whatever an interrupted creation or deletion left.
    pub(crate) fn create(&self, queue: &Queue, note: Option<&str>) -> Result<()> {
        self.clear()?;
        for log in ["messages", "consumer", "attachments"] {
            Log::create(self.fs.clone(), &self.path.join(log))?;
        }
        let definition = Log::create(self.fs.clone(), &self.path.join("definition"))?;
        definition.writer()?.commit(&encode(queue)?)?;
        if let Some(note) = note {
            let (mut writer, mut head) = (self.messages()?.writer()?, Head::default());
            writer.append(&[&head.admit(Stamp::gap(), note.as_bytes()), note.as_bytes()])?;
            writer.commit(&encode(&head)?)?;
        }
        Ok(())
    }

    /// Removes the directory at one stroke. Half of it would be taken for a damaged queue.
    pub(crate) fn clear(&self) -> Result<()> {
        let removed = self.path.with_extension("removed");
        // The rename may be an earlier attempt's, which did not get to sync it.
        let discard = || {
            self.fs.sync_dir(parent_dir(&self.path))?;
            self.fs.remove_all(&removed)
        };
        if self.fs.kind(&removed)?.is_some() {
            discard()?;
        }
        if self.fs.kind(&self.path)?.is_some() {
            self.fs.rename(&self.path, &removed)?;
            discard()?;
        }
        Ok(())
    }

    /// The queue that has used this directory, if one has. An interrupted creation has not.
    pub(crate) fn owner(&self) -> Result<Option<Queue>> {
        let has_commits = |name| match self.log(name, self.segment_bytes) {
            Err(Failure::Log(tjnl_log::Error::NotFound(_))) => Ok::<_, Failure>(false),
            log => Ok(!log?.reader_at_end()?.state()?.is_empty()),
        };
        if !has_commits("messages")? && !has_commits("consumer")? && self.stages()?.is_empty() {
            return Ok(None);
        }
        let owner = self.log("definition", self.segment_bytes).and_then(|log| state(&log));
        match owner {
            Ok(Some(queue)) => Ok(Some(queue)),
            Err(Failure::Log(error)) if error.is_transient() => Err(error.into()),
            _ => {
                let text = format!(
                    "{:?} holds a queue that the store's catalog has lost; run {}",
                    self.path,
                    Remedy::Repair
                );
                Err(Error::new(ErrorKind::Gap, text).with_remedies([Remedy::Repair]).into())
            }
        }
    }

    /// Runs `work`, and says which queue failed and how to go on.
    pub(crate) fn run<T>(&self, work: impl FnOnce() -> Result<T>) -> tjnl_queue::Result<T> {
        use tjnl_log::Error::{Damaged, Diverged, NotFound, Released};
        work().map_err(|failure| match failure {
            Failure::Log(error @ Damaged { .. }) => {
                let text = format!("queue {} has a gap: {error}", self.name);
Error::new(ErrorKind::Gap, text).with_remedies(error.remedies())
            }
            Failure::Log(error @ (Diverged { .. } | NotFound(_) | Released { .. })) => {
                let text = format!(
                    "queue {} has a gap: {error}. {} says what that costs, and {} goes on without it",
self.name, Remedy::Verify, Remedy::Repair);
Error::new(ErrorKind::Gap, text).with_remedies([Remedy::Verify, Remedy::Repair])
            }
            failure => failure.at(&self.path),
        })
    }

    pub(crate) fn messages(&self) -> Result<Log> {
        self.log("messages", self.segment_bytes)
    }

    pub(crate) fn consumer(&self) -> Result<Log> {
        self.log("consumer", STATE_SEGMENT_BYTES.min(self.segment_bytes))
    }

    /// Held briefly by whoever writes to a log that several may want: the messages, when senders
    /// are staged, and the attachments.
    pub(crate) fn turn(&self) -> Result<Lock> {
        Ok(self.fs.lock(&self.path.join("turn.lock"))?)
    }

    pub(crate) fn stage(&self, sender: &str) -> Result<Log> {
        let log = Log::create(self.fs.clone(), &self.path.join("staged").join(sender))?;
        Ok(log.segment_bytes(self.segment_bytes))
    }

    pub(crate) fn stages(&self) -> Result<Vec<(String, Log)>> {
        let (dir, mut stages) = (self.path.join("staged"), Vec::new());
        if self.fs.kind(&dir)?.is_some() {
            let mut senders = self.fs.list(&dir)?;
            senders.sort();
            for sender in senders {
                match Log::open(self.fs.clone(), &dir.join(&sender)) {
                    Err(tjnl_log::Error::NotFound(_)) => {}
                    log => stages.push((sender.to_string_lossy().into_owned(), log?)),
                }
            }
        }
        Ok(stages)
    }

    pub(crate) fn has_staged_sender(&self) -> Result<bool> {
        self.stages()?.iter().try_fold(false, |held, (_, log)| Ok(held || log.has_writer()?))
    }

    pub(crate) fn depth(&self) -> Result<Depth> {
        let consumed: Consumed = state(&self.consumer()?)?;
        Ok(state::<Head>(&self.messages()?)?.depth(&consumed))
    }

    pub(crate) fn attachments(&self) -> Result<Log> {
        self.log("attachments", self.segment_bytes)
    }

    fn log(&self, name: &str, segment_bytes: u64) -> Result<Log> {
        Ok(Log::open(self.fs.clone(), &self.path.join(name))?.segment_bytes(segment_bytes))
    }
}

/// The state of a log's last commit.
pub(crate) fn state<T: DeserializeOwned + Default>(log: &Log) -> Result<T> {
    decode(&encoded_state(log)?)
}

pub(crate) fn encoded_state(log: &Log) -> Result<Vec<u8>> {
    let mut reader = log.reader_at_end()?;
    loop {
        let end = reader.end();
        match reader.state() {
            // Its writer may have moved on, and deleted that commit.
            Err(_) if reader.refresh()? != end => {}
            state => return Ok(state?),
        }
    }
}

/// Commits to a log that has no frames, and deletes what that leaves behind.
pub(crate) fn save(log: &Log, writer: &mut Writer, state: &impl Serialize) -> Result<()> {
    writer.commit(&encode(state)?)?;
    Ok(log.release(writer.position())?)
}

/// Takes a log's writer, or fails with `busy`.
pub(crate) fn take(log: &Log, busy: impl FnOnce() -> Error) -> Result<Writer> {
    match log.writer() {
        Err(tjnl_log::Error::Locked(_)) => Err(busy().into()),
        writer => Ok(writer?),
    }
}
