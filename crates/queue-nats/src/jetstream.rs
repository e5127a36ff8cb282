//! The few requests of JetStream's API that a transfer needs, behind blocking calls.
//!
//! Parcels are fetched by sequence number rather than through a consumer, so the broker keeps no
//! state of ours that could disagree with the position in the queue.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use async_nats::{Client, RequestErrorKind, Subscriber};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::{FutureExt, StreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tjnl_queue::{Error, ErrorKind, Name, Result};
use tokio::runtime::Runtime;

use crate::Broker;

const NO_SUCH_MESSAGE: u32 = 10037;
const NO_SUCH_STREAM: u32 = 10059;
/// Small enough that a round of them fits in little memory.
const PARCEL_BYTES: usize = 256 << 10;
/// Room for our own headers and some data.
const MIN_PARCEL_BYTES: usize = 512;

/// The members of an answer that we use, whichever request it is for.
#[derive(Deserialize)]
struct Answer {
    error: Option<Refusal>,
    #[serde(default)]
    seq: u64,
    message: Option<Stored>,
    #[serde(default)]
    created: String,
    #[serde(default)]
    state: State,
    #[serde(default)]
    config: Limits,
    cluster: Option<Cluster>,
}

#[derive(Default, Deserialize)]
struct State {
    #[serde(flatten)]
    extent: Extent,
    /// Those that were asked for.
    #[serde(default)]
    subjects: BTreeMap<String, u64>,
}

#[derive(Deserialize)]
struct Cluster {
    #[serde(default)]
    leader: String,
}

#[derive(Deserialize)]
struct Refusal {
    #[serde(default)]
    err_code: u32,
    #[serde(default)]
    description: String,
}

#[derive(Deserialize)]
struct Stored {
    #[serde(default)]
    data: String,
    time: String,
}

/// The sequence numbers that a stream holds.
#[derive(Clone, Copy, Default, Deserialize)]
pub(crate) struct Extent {
    pub(crate) first_seq: u64,
    pub(crate) last_seq: u64,
}

#[derive(Default, Deserialize)]
struct Limits {
    #[serde(default)]
    max_msg_size: i64,
    #[serde(default)]
    max_msgs: i64,
    #[serde(default)]
    max_bytes: i64,
}

impl Limits {
    /// Whether one parcel that stays in the stream could keep the next out.
    fn is_tight(&self) -> bool {
        self.max_msgs == 1 || (1..3 * PARCEL_BYTES as i64).contains(&self.max_bytes)
    }
}

/// A time of the broker's, as text that sorts.
pub(crate) type Time = String;

/// A NATS message, and when it was stored.
type Found = (Vec<u8>, Time);

/// A connection, and the two streams of one queue.
pub(crate) struct JetStream {
    client: Client,
    wakes: Option<Subscriber>,
    broker: Broker,
    queue: Name,
    pub(crate) stream: String,
    attachments: String,
    /// The most that one NATS message may hold.
    pub(crate) parcel_bytes: usize,
    /// As [`Limits::is_tight`], when the stream was last looked at.
    is_tight: bool,
    /// It has a thread, which answers the server's pings while the caller is idle.
    runtime: Runtime,
}

impl JetStream {
    pub(crate) fn open(broker: &Broker, queue: &Name) -> Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| Error::new(ErrorKind::Transient, error))?;
        let client = runtime.block_on(broker.connect())?;
        let mut this = Self {
            parcel_bytes: client.server_info().max_payload.min(PARCEL_BYTES),
            is_tight: false,
            client,
            wakes: None,
            broker: broker.clone(),
            queue: queue.clone(),
            stream: format!("TJNL_{queue}"),
            attachments: format!("TJNLATT_{queue}"),
            runtime,
        };
        let data =
            json!({"name": this.stream, "subjects": [this.subject("data")], "discard": "new"});
        let subjects = [this.subject("attachments") + ".>"];
        let kept =
            json!({"name": this.attachments, "subjects": subjects, "max_msgs_per_subject": 1});
        for (name, config) in [(this.stream.clone(), data), (this.attachments.clone(), kept)] {
            if let Ok(limit) = usize::try_from(this.ensure(&name, config)?.max_msg_size)
                && limit > 0
            {
                // A stream's limit counts the subject too.
                this.parcel_bytes = this.parcel_bytes.min(limit.saturating_sub(128));
            }
        }
        if this.parcel_bytes < MIN_PARCEL_BYTES {
            return Err(
                this.failed(ErrorKind::Failed, "its limit on a message is under 1 KiB; raise it")
            );
        }
        Ok(this)
    }

    /// The stream's extent, and when it was made.
    pub(crate) fn info(&mut self) -> Result<(Extent, Time)> {
        let answer = self.leaders_info(&self.stream, json!({}))?;
        self.is_tight = answer.config.is_tight();
        Ok((answer.state.extent, sortable(&answer.created)))
    }

    /// Returns once the stream has the parcel.
    pub(crate) fn publish(&self, parcel: Bytes) -> Result<()> {
        self.store(self.subject("data"), parcel)
    }

    /// Stores a message beside the stream, in the place of any that had this key.
    pub(crate) fn keep(&self, key: &str, data: Bytes) -> Result<()> {
        self.store(self.kept_at(key), data)
    }

    /// The parcels of these sequence numbers, asked for all at once. `None` is one that is gone.
    pub(crate) fn parcels(&self, numbers: Range<u64>) -> Result<Vec<Option<Found>>> {
        let requests = numbers.map(|seq| self.get(&self.stream, json!({"seq": seq})));
        self.runtime.block_on(try_join_all(requests))
    }

    /// What is [kept](Self::keep) under this key.
    pub(crate) fn kept(&self, key: &str) -> Result<Option<Found>> {
        let which = json!({"last_by_subj": self.kept_at(key)});
        self.runtime.block_on(self.get(&self.attachments, which))
    }

    /// The last word of each key that is `prefix` and one word more.
    pub(crate) fn kept_under(&self, prefix: &str) -> Result<Vec<String>> {
        let filter = json!({"subjects_filter": self.kept_at(prefix) + ".*"});
        let subjects = self.leaders_info(&self.attachments, filter)?.state.subjects.into_keys();
        Ok(subjects.filter_map(|subject| Some(subject.rsplit_once('.')?.1.to_owned())).collect())
    }

    /// The subject of a key.
    pub(crate) fn kept_at(&self, key: &str) -> String {
        format!("{}.{key}", self.subject("attachments"))
    }

    /// Removes the parcels up to `last`, which the stream has had, but mostly not that one.
    ///
    /// Before NATS 2.12, a purge up to the stream's end can take a message that arrives meanwhile,
    /// and a purge up to 1 takes all.
    pub(crate) fn remove_through(&self, last: u64, first_seq: u64) -> Result<()> {
        if last > first_seq.max(1) {
            let purge = self.api("PURGE", &self.stream, json!({"seq": last}));
            self.accepted(self.runtime.block_on(purge)?)?;
        }
        if self.is_tight && last >= first_seq.max(1) {
            let delete =
                self.api("MSG.DELETE", &self.stream, json!({"seq": last, "no_erase": true}));
            self.accepted(self.runtime.block_on(delete)?)?;
        }
        Ok(())
    }

    /// Tells receivers that there is more. Nothing depends on its arrival.
    pub(crate) fn wake(&self) {
        let _ = self.runtime.block_on(self.client.publish(self.subject("wake"), Bytes::new()));
    }

    pub(crate) fn listen(&mut self) -> Result<()> {
        let wakes = self.runtime.block_on(self.client.subscribe(self.subject("wake")));
        self.wakes = Some(wakes.map_err(|error| self.failed(ErrorKind::Transient, error))?);
        Ok(())
    }

    /// Waits for a wake-up, takes all that have come, and says whether the time ran out instead.
    pub(crate) fn wait(&mut self, at_most: Duration) -> bool {
        let Some(wakes) = &mut self.wakes else { return false };
        self.runtime.block_on(async {
            let ran_out =
                !at_most.is_zero() && tokio::time::timeout(at_most, wakes.next()).await.is_err();
            let more = std::iter::from_fn(|| wakes.next().now_or_never().flatten()).count();
            ran_out && more == 0
        })
    }

    pub(crate) fn failed(&self, kind: ErrorKind, cause: impl std::fmt::Display) -> Error {
        let cause = cause.to_string().replace(char::is_control, " ");
        Error::new(kind, format!("stream {} at {}: {cause}", self.stream, self.broker))
    }

    fn subject(&self, purpose: &str) -> String {
        format!("tjnl.{purpose}.{}", self.queue)
    }

    /// A stream that exists is left as it is, so an operator can make it with limits or replicas.
    fn ensure(&self, stream: &str, mut config: Value) -> Result<Limits> {
        let mut answer = self.runtime.block_on(self.api("INFO", stream, json!({})))?;
        if answer.error.as_ref().is_some_and(|refusal| refusal.err_code == NO_SUCH_STREAM) {
            config["storage"] = "file".into();
            answer = self.runtime.block_on(self.api("CREATE", stream, config))?;
        }
        Ok(self.accepted(answer)?.config)
    }

    /// While a cluster has no leader for a stream, any replica answers, however far behind it is.
    fn leaders_info(&self, stream: &str, request: Value) -> Result<Answer> {
        let answer = self.accepted(self.runtime.block_on(self.api("INFO", stream, request))?)?;
        if answer.cluster.as_ref().is_some_and(|cluster| cluster.leader.is_empty()) {
            let cause = format!("{stream} has no leader; check that most of its replicas are up");
            return Err(self.failed(ErrorKind::Transient, cause));
        }
        Ok(answer)
    }

    fn store(&self, subject: String, data: Bytes) -> Result<()> {
        match self.accepted(self.runtime.block_on(self.request(subject, data))?)?.seq {
            0 => Err(self.failed(ErrorKind::Transient, "something other than a stream answered")),
            _ => Ok(()),
        }
    }

    async fn get(&self, stream: &str, which: Value) -> Result<Option<Found>> {
        let answer = self.api("MSG.GET", stream, which).await?;
        if answer.error.as_ref().is_some_and(|refusal| refusal.err_code == NO_SUCH_MESSAGE) {
            return Ok(None);
        }
        let stored = self.accepted(answer)?.message;
        let found =
            stored.and_then(|m| Some((BASE64_STANDARD.decode(m.data).ok()?, sortable(&m.time))));
        found
            .map(Some)
            .ok_or_else(|| self.failed(ErrorKind::Transient, "its answer holds no message"))
    }

    async fn api(&self, verb: &str, stream: &str, body: Value) -> Result<Answer> {
        self.request(format!("$JS.API.STREAM.{verb}.{stream}"), body.to_string().into()).await
    }

    async fn request(&self, subject: String, body: Bytes) -> Result<Answer> {
        let mut request = std::pin::pin!(self.client.request(subject.clone(), body));
        // The client would sit out its timeout for an answer that a broken connection has lost.
        let reply = loop {
            match tokio::time::timeout(Duration::from_millis(200), &mut request).await {
                Ok(reply) => break reply,
                Err(_)
                    if self.client.connection_state()
                        == async_nats::connection::State::Connected => {}
                Err(_) => return Err(self.failed(ErrorKind::Transient, "the connection broke")),
            }
        };
        let reply = reply.map_err(|error| {
            let cause = match error.kind() {
                RequestErrorKind::NoResponders => format!(
                    "nothing listens on {subject}; check that JetStream is enabled, and the \
                     stream's subjects"
                ),
                RequestErrorKind::TimedOut => {
                    format!("no answer on {subject}; check the server, and this user's permissions")
                }
                _ => error.to_string(),
            };
            self.failed(ErrorKind::Transient, cause)
        })?;
        serde_json::from_slice(&reply.payload).map_err(|error| {
            self.failed(
                ErrorKind::Transient,
                format!("cannot read the answer on {subject}: {error}"),
            )
        })
    }

    fn accepted(&self, answer: Answer) -> Result<Answer> {
        match &answer.error {
            Some(refusal) => Err(self.failed(ErrorKind::Transient, &refusal.description)),
            None => Ok(answer),
        }
    }
}

/// The server writes RFC 3339 in UTC, and leaves out the zeros that end a fraction.
fn sortable(time: &str) -> Time {
    let time = time.trim_end_matches('Z');
    let (seconds, fraction) = time.split_once('.').unwrap_or((time, ""));
    format!("{seconds}.{fraction:0<9}")
}
