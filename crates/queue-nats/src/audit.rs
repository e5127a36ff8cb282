//! Compares what the senders have announced with what has come.
//!
//! A broker can lose what it has acknowledged. If those were a sender's last messages, nothing in the
//! stream shows it.

use std::time::{Duration, Instant};

use tjnl_queue::{QueueId, Result};

use crate::jetstream::{JetStream, Time};
use crate::notice::Announcement;

const AUDIT_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Auditor {
    pending: Option<Audit>,
    ended: Option<Instant>,
}

pub(crate) struct Audit {
    /// Each group that has announced itself since the last audit, and its last message.
    pub(crate) sent: Vec<(QueueId, u64)>,
    /// When the latest announcement was stored.
    pub(crate) time: Time,
    /// Those messages lie in the parcels up to this one.
    through: u64,
}

impl Auditor {
    /// Begins an audit, if one is due, of the announcements after `since`. The stream's end must be
    /// read afterwards.
    pub(crate) fn begin(&mut self, jetstream: &JetStream, since: &Time) -> Result<()> {
        if self.pending.is_some() || self.ended.is_some_and(|time| time.elapsed() < AUDIT_EVERY) {
            return Ok(());
        }
        let mut audit = Audit { sent: Vec::new(), time: since.clone(), through: u64::MAX };
        for group in Announcement::groups(jetstream)? {
            if let Some((announcement, time)) = Announcement::of(jetstream, group)?
                && time > *since
            {
                audit.sent.push((group, announcement.sent));
                audit.time = audit.time.max(time);
            }
        }
        self.pending = Some(audit);
        Ok(())
    }

    /// Gives the audit once the receiver, whose `next` parcel this is, has read all that it covers.
    pub(crate) fn end(&mut self, next: u64, last_seq: u64) -> Option<Audit> {
        let audit = self.pending.take_if(|audit| {
            audit.through = audit.through.min(last_seq);
            next > audit.through
        })?;
        self.ended = Some(Instant::now());
        Some(audit)
    }

    pub(crate) fn is_under_way(&self) -> bool {
        self.pending.is_some()
    }

    pub(crate) fn has_ended_one(&self) -> bool {
        self.ended.is_some()
    }
}
