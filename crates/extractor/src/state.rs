//! What an extractor stores in its queue with each acknowledgement, as JSON.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use tjnl_model::time::Timestamp;
use tjnl_model::{Checkpoint, Fault};
use tjnl_queue::QueueId;

use crate::cut::Cut;
use crate::destination::{Intent, Progress};
use crate::error::{Error, Result};
use crate::forgotten::Forgotten;
use crate::places::{Places, extension_of};
use crate::table_changes::StaleTables;
use crate::tally::{Counted, Running};

/// It has no table changes or stale tables, and of places only the last.
const FIRST_VERSION: u32 = 1;
const VERSION: u32 = 2;
/// How many of the last checkpoints with stale tables keep some of their names.
const NAMING_CHECKPOINTS: usize = 16;
/// Over two years of daily checkpoints, in under 100 KiB.
const REMEMBERED_CHECKPOINTS: usize = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct State {
    version: u32,
    /// Batches and records that have been delivered.
    pub(crate) batches: u64,
    pub(crate) records: u64,
    /// How many intents have been stored for the next batch.
    #[serde(default)]
    pub(crate) attempts: u64,
    #[serde(default)]
    pub(crate) places: Places,
    /// The last batch that was published before ledgers were kept.
    #[serde(default)]
    pub(crate) before_ledgers: u64,
    /// The last batch ended inside a transaction.
    pub(crate) continues: bool,
    pub(crate) pending: Option<Pending>,
    /// The first message that has not been delivered, while delivered ones are left in the queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) delivered_to: Option<u64>,
    /// The last checkpoints, oldest first. Of those without an id, only the last of each name.
    #[serde(serialize_with = "write_passed")]
    passed: Vec<Passed>,
    #[serde(default)]
    pub(crate) forgotten: Forgotten,
    last_path: Option<PathBuf>,
    /// The checksum of the last batch, if that was one of files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) last_sha256: Option<String>,
    /// The message after the last batch's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    next_message: Option<u64>,
    /// The control totals of the periods that are under way.
    #[serde(default, skip_serializing_if = "Running::is_empty")]
    pub(crate) running: Running,
    /// While programs are to be told of batches, the last batch that they have dealt with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) announced: Option<u64>,
    /// The kind of the last batch's destination, unless it was one of files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last_kind: Option<String>,
    /// When the last batch, and the last that ended at a checkpoint, were delivered: seconds from 1970.
    batch_time: Option<i64>,
    checkpoint_time: Option<i64>,
}

/// A checkpoint, and the batches since the one of its name before it.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Passed {
    name: String,
    id: Option<String>,
    first: u64,
    last: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stale: Option<StaleTables>,
    /// The rest as JSON, once it has been stored. All are stored again twice for each batch.
    #[serde(skip)]
    json: OnceLock<Box<RawValue>>,
}

fn write_passed<S: Serializer>(all: &[Passed], to: S) -> std::result::Result<S::Ok, S::Error> {
    let encode = |passed: &Passed| to_raw_value(passed).expect("it is plain data");
    to.collect_seq(all.iter().map(|passed| passed.json.get_or_init(|| encode(passed))))
}

/// A batch whose extent is fixed, and that is not yet consumed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pending {
    /// The message that it starts at.
    pub(crate) start: u64,
    pub(crate) cut: Cut,
    pub(crate) intent: Intent,
    /// The intent's file is known not to have been delivered, and its traces may be removed.
    pub(crate) withdrawn: bool,
    /// Its control totals, if it is a batch of files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) counted: Option<Counted>,
}

/// What a queue's extractions have come to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct History {
    /// How many batches have been delivered.
    pub batches: u64,
    /// How many records they held.
    pub records: u64,
    /// Where the last batch was published.
    pub last_batch: Option<PathBuf>,
    /// The [kind](crate::Destination::kind) of its destination, unless it was a batch of files.
    pub last_destination: Option<String>,
    /// When that was, if its extractor had a [clock](crate::Extractor::clock).
    pub last_batch_time: Option<Timestamp>,
    /// The last checkpoint that was passed.
    pub last_checkpoint: Option<Checkpoint>,
    /// When that was, if its extractor had a clock.
    pub last_checkpoint_time: Option<Timestamp>,
    /// A batch that an extraction is publishing, or was when it was interrupted.
    pub unsettled: Option<PathBuf>,
    /// How many of the last batches have yet to be [announced](crate::Announcer).
    pub unannounced: u64,
}

impl History {
    /// Reads a queue's consumer state.
    pub fn parse(consumer_state: &[u8]) -> std::result::Result<Self, Fault> {
        let state = State::parse(consumer_state)?;
        Ok(Self {
            batches: state.batches,
            records: state.records,
            unannounced: state.announced.map_or(0, |last| state.batches.saturating_sub(last)),
            last_batch: state.last_path,
            last_destination: state.last_kind,
            last_batch_time: state.batch_time.and_then(|seconds| Timestamp::new(seconds, 0)),
            last_checkpoint_time: (state.checkpoint_time)
                .and_then(|seconds| Timestamp::new(seconds, 0)),
            last_checkpoint: (state.passed.last())
                .and_then(|last| Checkpoint::new(&last.name, last.id.as_deref()).ok()),
            unsettled: state.pending.map(|pending| pending.intent.summary.path),
        })
    }
}

impl State {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let state = serde_json::from_slice::<Self>(bytes).ok();
        let is_known = |state: &Self| (FIRST_VERSION..=VERSION).contains(&state.version);
        let state = state.filter(|state| is_known(state) && state.can_count_on());
        let state = state.ok_or(Error::State)?;
        Ok(if state.version == FIRST_VERSION { state.upgraded() } else { state })
    }

    fn upgraded(mut self) -> Self {
        self.before_ledgers = self.batches;
        // An open intent has made no entry either.
        self.before_ledgers += u64::from(self.pending.as_ref().is_some_and(|it| !it.withdrawn));
        if let Some(path) = &self.last_path {
            self.places.add(self.batches, path, extension_of(path, self.batches).is_some());
        }
        if self.passed.len() >= REMEMBERED_CHECKPOINTS {
            self.forgotten = Forgotten::any();
        }
        self
    }

    /// No queue comes near 2⁶³ of anything, and adding to such a count could wrap round.
    fn can_count_on(&self) -> bool {
        let pending = self.pending.iter().flat_map(|Pending { start, cut, intent, .. }| {
            [*start, cut.messages, intent.summary.batch, intent.summary.records]
        });
        let passed = self.passed.iter().map(|passed| passed.last);
        let own = [self.batches, self.records, self.attempts];
        own.into_iter().chain(pending).chain(passed).all(|n| n < 1 << 63)
    }

    pub(crate) fn encode(&mut self) -> Vec<u8> {
        self.version = VERSION;
        serde_json::to_vec(self).expect("paths were checked to be UTF-8")
    }

    /// What a destination is told of it.
    pub(crate) fn progress<'a>(
        &'a self,
        system: &'a str,
        queue: &'a str,
        queue_id: QueueId,
        cursor: u64,
    ) -> Progress<'a> {
        Progress {
            system,
            queue,
            queue_id,
            cursor,
            batches: self.batches,
            records: self.records,
            attempts: self.attempts,
            is_again: false,
            places: &self.places,
            before_ledgers: self.before_ledgers,
        }
    }

    /// Whether a batch that starts at this message leaves some out. The first release kept no note of that.
    pub(crate) fn skips_to(&self, message: u64) -> bool {
        let expected = if self.batches == 0 { Some(1) } else { self.next_message };
        expected.is_some_and(|expected| message > expected)
    }

    /// Counts a batch as delivered.
    pub(crate) fn deliver(&mut self, pending: &Pending, time: Option<Timestamp>) {
        let (intent, summary) = (&pending.intent, &pending.intent.summary);
        match &pending.counted {
            Some(counted) => self.running.add(counted, &self.period_starts()),
            None => self.running.interrupt(),
        }
        self.next_message = Some(pending.start + pending.cut.consumed());
        self.pending = None;
        self.attempts = 0;
        if let Some((path, is_watched)) = intent.place() {
            self.places.add(summary.batch, path, is_watched);
        } else {
            self.announced = None;
        }
        self.last_path = Some(summary.path.clone());
        self.last_sha256 = intent.sha256().map(str::to_owned);
        self.last_kind = intent.place().is_none().then(|| intent.kind().to_owned());
        self.batch_time = time.map(Timestamp::seconds);
        self.batches = summary.batch;
        self.continues = summary.continues;
        self.records += summary.records;
        let Some(name) = summary.checkpoint.clone() else {
            return;
        };
        self.checkpoint_time = self.batch_time;
        let (first, id) = (self.period_start(&name), summary.checkpoint_id.clone());
        self.passed.retain(|passed| passed.id.is_some() || passed.name != name);
        let stale = StaleTables::of(&summary.stale_tables);
        self.passed.push(Passed {
            name,
            id,
            first,
            last: summary.batch,
            stale,
            json: OnceLock::new(),
        });
        let newest_first = self.passed.iter_mut().rev().filter(|passed| passed.stale.is_some());
        for Passed { stale, json, .. } in newest_first.skip(NAMING_CHECKPOINTS) {
            if let Some(stale) = stale.as_mut().filter(|stale| !stale.names.is_empty()) {
                stale.names.clear();
                json.take();
            }
        }
        if self.passed.len() > REMEMBERED_CHECKPOINTS {
            // Hourly checkpoints must not push out the only monthly one.
            let has_successor =
                |at: &usize| self.passed[at + 1..].iter().any(|p| p.name == self.passed[*at].name);
            let oldest =
                self.passed.remove((0..self.passed.len()).find(has_successor).unwrap_or(0));
            oldest.id.into_iter().for_each(|id| self.forgotten.add(id));
        }
    }

    /// The batches of the period that a checkpoint with an id ended, if it has been passed.
    pub(crate) fn period(&self, name: &str, id: &str) -> Option<Range<u64>> {
        let is_it = |passed: &&Passed| passed.name == name && passed.id.as_deref() == Some(id);
        self.passed.iter().rfind(is_it).map(|passed| passed.first..passed.last + 1)
    }

    /// The stale tables of the last checkpoint that was passed with the name of `goal`, and with its
    /// id if it has one.
    pub(crate) fn stale_at(&self, goal: &Checkpoint) -> Option<&StaleTables> {
        let is_it = |passed: &&Passed| {
            passed.name == goal.name()
                && goal.id().is_none_or(|id| passed.id.as_deref() == Some(id))
        };
        self.passed.iter().rfind(is_it)?.stale.as_ref()
    }

    /// The patterns of the columns that were last summed.
    pub(crate) fn last_totals(&self) -> &[String] {
        let pending = self.pending.as_ref().and_then(|pending| pending.counted.as_ref());
        pending.map_or(&self.running.totals, |counted| &counted.totals)
    }

    /// The [start](Self::period_start) for each name that has been passed.
    fn period_starts(&self) -> BTreeSet<u64> {
        // Neighbours mostly have one name, and of those only the last counts.
        let runs = self.passed.chunk_by(|a, b| a.name == b.name).filter_map(<[_]>::last);
        let by_name: HashMap<_, _> = runs.map(|passed| (&passed.name, passed.last + 1)).collect();
        by_name.into_values().collect()
    }

    /// The first batch after the last checkpoint of this name.
    pub(crate) fn period_start(&self, name: &str) -> u64 {
        self.passed.iter().rfind(|passed| passed.name == name).map_or(1, |passed| passed.last + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_that_would_wrap_round_is_refused() {
        let stored = |batches| State { batches, ..State::default() }.encode();
        assert!(State::parse(&stored(1 << 62)).is_ok());
        assert!(matches!(State::parse(&stored(u64::MAX)), Err(Error::State)));
    }

    #[test]
    fn the_members_that_version_2_may_leave_out_are_read() {
        let stored = include_str!("state_2.fixture").trim_end();
        let mut state = State::parse(stored.as_bytes()).unwrap();
        assert_eq!((state.delivered_to, state.last_kind.as_deref()), (Some(2), Some("database")));
        assert_eq!(state.last_totals(), ["t.amount"]);
        assert_eq!(String::from_utf8(state.encode()).unwrap(), stored);
    }
}
