//! The receiving side.
//!
//! Its place in the stream is stored in the queue, after the groups' own positions. So a crash can
//! only make it read parcels again, and the groups drop what they have had.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tjnl_queue::transfer::{Inbox, Link, Step};
use tjnl_queue::{Error, ErrorKind, Manager, Name, QueueId, Result};

use crate::Broker;
use crate::audit::{Audit, Auditor};
use crate::group::Group;
use crate::jetstream::{Extent, JetStream, Time};
use crate::notice::Registration;
use crate::parcel::{Parcel, Unreadable};

const STEP_PARCELS: u64 = 16;
/// A wake-up can be lost, so a waiting receiver still looks this often.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Pulls a stream into a queue. After an error, drop it and open it again.
///
/// What the stream has lost becomes a gap in the queue, and the receiver goes on with the rest.
pub struct Receiver {
    jetstream: JetStream,
    manager: Manager,
    queue: String,
    /// Keeps the mark, and notes what the stream has lost.
    inbox: Inbox,
    mark: Mark,
    groups: BTreeMap<u128, Group>,
    /// The group of the last parcel, which alone may have messages that are not committed.
    current: Option<u128>,
    /// The next parcel to read, which is ahead of the mark while a message is in pieces.
    next: u64,
    /// The stream's last parcel when it was opened.
    goal: u64,
    keep: bool,
    system: String,
    is_registered: bool,
    auditor: Auditor,
    abandoned: Vec<QueueId>,
    blocked: bool,
    idle_at: Option<Instant>,
    quiet: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Mark {
    /// The last parcel that is no longer needed.
    seq: u64,
    /// When the broker stored the last parcel that was read. A stream made later is another.
    time: Time,
    /// The last parcel whose loss has been noted.
    last_hole: u64,
    /// When the broker stored the last announcement that was audited.
    #[serde(default)]
    audited: Time,
}

impl Receiver {
    /// Connects, to put what is sent to `remote` at the broker into the persistent queue `queue`.
    pub fn open(broker: &Broker, remote: &Name, manager: &Manager, queue: &str) -> Result<Self> {
        let inbox = Inbox::named(manager, queue, &format!("NATS-{remote}"))?;
        let mark: Mark = load(&inbox)?;
        let mut jetstream = JetStream::open(broker, remote)?;
        jetstream.listen()?;
        let mut this = Self {
            jetstream,
            manager: manager.clone(),
            queue: queue.to_owned(),
            inbox,
            next: mark.seq + 1,
            mark,
            groups: BTreeMap::new(),
            current: None,
            goal: 0,
            keep: false,
            system: "_".to_owned(),
            is_registered: false,
            auditor: Auditor::default(),
            abandoned: Vec::new(),
            blocked: false,
            idle_at: None,
            quiet: false,
        };
        this.goal = this.extent()?.last_seq;
        Ok(this)
    }

    /// Sets whether parcels stay in the stream once they are in the queue, as they must if there is
    /// another receiver. By default all but the last are removed.
    #[must_use]
    pub fn keep(self, keep: bool) -> Self {
        Self { keep, ..self }
    }

    /// Names the system that holds the queue. A queue that takes the place of one of the same name and
    /// system begins with a gap.
    #[must_use]
    pub fn system(self, system: &Name) -> Self {
        Self { system: system.to_string(), ..self }
    }

    /// Sets the groups whose parcels become a gap, as they must once their sender is gone, if their
    /// attachments are lost or their last message is unfinished.
    #[must_use]
    pub fn abandon(self, abandoned: Vec<QueueId>) -> Self {
        Self { abandoned, ..self }
    }

    /// Moves a bounded number of parcels.
    pub fn step(&mut self) -> Result<Step> {
        self.jetstream.wait(Duration::ZERO);
        self.auditor.begin(&self.jetstream, &self.mark.audited)?;
        let extent = self.extent()?;
        (self.idle_at, self.quiet) = ((self.next > extent.last_seq).then(Instant::now), false);
        let step = if self.idle_at.is_some() { Step::Idle } else { self.pull(extent)? };
        if let Some(audit) = self.auditor.end(self.next, extent.last_seq) {
            self.settle(audit)?;
            // A receiver may have died before it made room, for which a sender would wait for ever.
            if step == Step::Idle && !self.keep {
                self.jetstream.remove_through(self.mark.seq, extent.first_seq)?;
            }
        }
        Ok(step)
    }

    /// Whether it has read all that the stream held when it was opened.
    pub fn caught_up(&self) -> bool {
        self.next > self.goal && self.auditor.has_ended_one()
    }

    /// Blocks for up to `at_most` until there may be more in the stream.
    pub fn wait(&mut self, at_most: Duration) {
        self.quiet = self.jetstream.wait(at_most);
    }

    /// Whether it was idle a moment ago, and the last wait brought no word of more. A caller that
    /// will wait again can then spare the broker a step.
    pub fn is_quiet(&self) -> bool {
        self.quiet && self.idle_at.is_some_and(|time| time.elapsed() < LOOK_EVERY)
    }

    fn pull(&mut self, Extent { first_seq, last_seq }: Extent) -> Result<Step> {
        self.register()?;
        self.groups.values_mut().for_each(|group| group.is_admitted = false);
        let start = self.next;
        if first_seq > self.next {
            self.lost(self.next..first_seq)?;
        }
        let count = if std::mem::take(&mut self.blocked) { 1 } else { STEP_PARCELS };
        for found in self.jetstream.parcels(self.next..(self.next + count).min(last_seq + 1))? {
            match found {
                None => self.lost(self.next..self.next + 1)?,
                Some((data, time)) if self.take(&data)? => {
                    (self.next, self.mark.time) = (self.next + 1, time);
                }
                Some(_) => {
                    self.blocked = true;
                    break;
                }
            }
        }
        self.commit()?;
        if self.next == start {
            return Ok(Step::Blocked);
        }
        if !self.keep {
            self.jetstream.remove_through(self.mark.seq, first_seq)?;
        }
        Ok(Step::Progress)
    }

    /// Goes back if the stream is not as it was read. The groups drop what they have had, and their
    /// numbers show what is lost.
    fn extent(&mut self) -> Result<Extent> {
        let (extent, created) = self.jetstream.info()?;
        let stream = &self.jetstream.stream;
        let next = if !self.mark.time.is_empty() && created > self.mark.time {
            tracing::warn!("stream {stream} has been made anew, so it is read from its start");
            1
        } else if extent.last_seq + 1 < self.next || self.is_rewritten(extent)? {
            tracing::warn!("stream {stream} has lost its last messages, so it is read again");
            extent.first_seq.clamp(1, self.next)
        } else {
            return Ok(extent);
        };
        self.groups.values_mut().for_each(Group::drop_partial);
        self.mark = Mark { audited: std::mem::take(&mut self.mark.audited), ..Mark::default() };
        self.next = next;
        self.goal = self.goal.min(extent.last_seq);
        self.commit()?;
        Ok(extent)
    }

    /// Whether a later parcel has the number of the last one that was read.
    fn is_rewritten(&self, extent: Extent) -> Result<bool> {
        let matters = self.next <= extent.last_seq || self.auditor.is_under_way();
        if !matters || self.next == 1 || self.mark.time.is_empty() {
            return Ok(false);
        }
        let last = self.jetstream.parcels(self.next - 1..self.next)?.pop().flatten();
        Ok(last.is_some_and(|(_, time)| time > self.mark.time))
    }

    /// Notes a gap if an earlier queue has had the stream, whose messages this one may get again.
    fn register(&mut self) -> Result<()> {
        if self.is_registered {
            return Ok(());
        }
        let queue = self.manager.queue(&self.queue)?;
        let name = format!("{}.{}", self.system, queue.name);
        let earlier = Registration::of(&self.jetstream, &name)?;
        if earlier.is_some_and(|id| id != queue.id) && self.next == 1 {
            self.inbox.note_gap(&format!(
                "an earlier queue of this name has received from stream {}, and what that still \
                 holds comes again",
                self.jetstream.stream
            ))?;
            self.commit()?;
        }
        if earlier != Some(queue.id) {
            Registration::publish(&self.jetstream, &name, queue.id)?;
        }
        self.is_registered = true;
        Ok(())
    }

    /// Notes a gap for each group that has sent more than has come.
    fn settle(&mut self, audit: Audit) -> Result<()> {
        for (id, sent) in audit.sent {
            if sent > 0 && !self.abandoned.contains(&id) {
                open_group(&mut self.groups, &self.manager, &self.queue, id)?
                    .expect(sent, self.mark.last_hole)?;
            }
        }
        self.mark.audited = audit.time;
        self.commit()
    }

    fn take(&mut self, data: &[u8]) -> Result<bool> {
        let parcel = match Parcel::parse(data) {
            Ok(parcel) => parcel,
            Err(Unreadable::Newer) => {
                let cause = "a newer release has sent to it; upgrade this one";
                return Err(self.jetstream.failed(ErrorKind::Failed, cause));
            }
            Err(Unreadable::Foreign) => {
                // If it was ours after all, the numbers will show the gap.
                let (seq, stream) = (self.next, &self.jetstream.stream);
                tracing::warn!(
                    "message {seq} of stream {stream} is not tjnl's, and is passed over"
                );
                return Ok(true);
            }
        };
        if self.abandoned.contains(&parcel.group) {
            self.commit()?;
            self.inbox
                .note_gap(&format!("the messages of GROUP-{} were abandoned", parcel.group))?;
            return self.inbox.flush().map(|()| true);
        }
        // Units keep the stream's order, so a rebuilt sender's follow its predecessor's.
        if let Some(other) = self.current.replace(parcel.group.0).filter(|&id| id != parcel.group.0)
        {
            self.groups.get_mut(&other).map(Group::flush).transpose()?;
        }
        let group = open_group(&mut self.groups, &self.manager, &self.queue, parcel.group)?;
        group.take(&self.jetstream, &parcel, self.next, self.mark.last_hole)
    }

    fn lost(&mut self, numbers: Range<u64>) -> Result<()> {
        // The note must come after all that was read, and before all that will be.
        self.groups.values_mut().for_each(Group::drop_partial);
        self.commit()?;
        self.inbox.note_gap(&format!(
            "stream {} no longer had its messages {} to {} when they were to be received: its \
             retention removed them, or an earlier receiver took them",
            self.jetstream.stream,
            numbers.start,
            numbers.end - 1
        ))?;
        (self.next, self.mark.last_hole) = (numbers.end, numbers.end - 1);
        self.commit()
    }

    fn commit(&mut self) -> Result<()> {
        self.groups.values_mut().try_for_each(Group::flush)?;
        self.mark.seq = self.groups.values().filter_map(Group::needs).fold(self.next, u64::min) - 1;
        store(&mut self.inbox, &self.mark)
    }
}

fn open_group<'a>(
    groups: &'a mut BTreeMap<u128, Group>,
    manager: &Manager,
    queue: &str,
    id: QueueId,
) -> Result<&'a mut Group> {
    Ok(match groups.entry(id.0) {
        Entry::Occupied(group) => group.into_mut(),
        Entry::Vacant(place) => place.insert(Group::open(manager, queue, id)?),
    })
}

/// A mark is JSON. The inbox's position, which holds it, has the version.
pub(crate) fn load<T: DeserializeOwned + Default>(inbox: &Inbox) -> Result<T> {
    match inbox.mark() {
        [] => Ok(T::default()),
        mark => serde_json::from_slice(mark).map_err(|error| {
            Error::new(ErrorKind::Failed, format!("cannot read the receiver's position: {error}"))
        }),
    }
}

pub(crate) fn store(inbox: &mut Inbox, mark: &impl Serialize) -> Result<()> {
    inbox.set_mark(serde_json::to_vec(mark).map_err(|error| Error::new(ErrorKind::Failed, error))?);
    inbox.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_mark_is_read_whole() {
        let stored = r#"{"seq":7,"time":"2026-01-31T23:59:00.250000000","last_hole":3,"audited":"2026-01-31T23:58:00.000000000"}"#;
        let mark: Mark = serde_json::from_str(stored).unwrap();
        assert_eq!(
            (mark.seq, mark.last_hole, &*mark.audited),
            (7, 3, "2026-01-31T23:58:00.000000000")
        );
        assert_eq!(serde_json::to_string(&mark).unwrap(), stored);
    }
}
