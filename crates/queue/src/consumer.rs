//! The rules of getting: dense numbers, pauses and acknowledgement.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::time::Duration;

use crate::gap::{self, Gap};
use crate::handle::Handle;
use crate::store::{Bookmark, Claim, Mode, Want};
use crate::{
    Attributes, Consumer, Error, ErrorKind, Header, MAX_MESSAGE_BYTES, QueueId, Remedy, Result,
};

pub(crate) struct QueueConsumer {
    handle: Handle,
    claim: Box<dyn Claim>,
    bookmark: Bookmark,
    /// The queue's end when it was last asked for.
    end: u64,
    attachments: HashMap<String, Vec<u8>>,
    /// As they were at the last scan.
    attributes: Attributes,
}

impl QueueConsumer {
    pub(crate) fn open(handle: Handle) -> Result<Self> {
        let (claim, bookmark) = handle.keeper.claim(&handle.kept)?;
        let (end, attributes) = (bookmark.cursor, handle.kept.attributes);
        Ok(Self { handle, claim, end, bookmark, attachments: HashMap::new(), attributes })
    }

    pub(crate) fn accept_gap(&mut self) -> Result<Option<Gap>> {
        let Some(gap) = self.first_gap()? else { return Ok(None) };
        // Where the tail itself is gone, only the senders' records tell whether its unit has ended.
        if !gap.closed && self.tail_may_go_on(gap.numbers.end)? {
            let queue = &self.handle.kept.name;
            let show = Remedy::ShowQueue { queue: queue.to_string() };
            let text = format!(
                "the gap in queue {queue} reaches into a unit that is still being put; let its \
                 sender finish ({show} names it), then try again"
            );
            return Err(Error::new(ErrorKind::Busy, text).with_remedies([show]));
        }
        (self.bookmark.skip, self.bookmark.taken_from) = (gap.numbers.clone(), None);
        self.acknowledge(self.bookmark.cursor, &self.bookmark.state.clone())?;
        Ok(Some(gap))
    }

    /// Consumes up to `count` messages, once `visit` has had them all. Returns how many.
    pub(crate) fn take(
        &mut self,
        count: u64,
        visit: &mut dyn FnMut(Header, &[u8]) -> Result<()>,
    ) -> Result<u64> {
        self.check_unpaused()?;
        self.end = self.claim.end()?;
        let cursor = self.bookmark.cursor;
        let (end, mut tagged, mut visited) =
            (self.limit().min(cursor.saturating_add(count)), None, Ok(()));
        self.walk(cursor..end, Want::Payloads, &mut |header, payload| {
            tagged = tagged.or(Some(header.number).filter(|_| header.tag != 0));
            visited = visit(header, payload);
            if visited.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        visited?;
        if end > cursor {
            self.bookmark.taken_from = self.bookmark.taken_from.or(tagged);
            self.acknowledge(end, &self.bookmark.state.clone())?;
        }
        Ok(end.saturating_sub(cursor))
    }

    fn first_gap(&mut self) -> Result<Option<Gap>> {
        gap::find(&mut *self.claim, self.bookmark.taken_from, self.bookmark.cursor)
    }

    fn check_unpaused(&mut self) -> Result<()> {
        self.attributes = self.handle.attributes()?;
        if !self.attributes.get_paused {
            return Ok(());
        }
        let queue = &self.handle.kept.name;
        let text = format!("get is paused on queue {queue}; {} ends a pause", Remedy::ResumeQueue);
        Err(Error::new(ErrorKind::Transient, text).with_remedies([Remedy::ResumeQueue]))
    }

    fn tail_may_go_on(&mut self, end: u64) -> Result<bool> {
        let senders = self.handle.keeper.contents(&self.handle.kept)?.senders;
        let open = senders.iter().any(|sender| sender.mode == Mode::Direct && sender.mid_unit);
        Ok(open || self.claim.end()? != end)
    }

    /// Where reading must stop: at the end, or at an accepted gap, to keep the numbers dense.
    fn limit(&self) -> u64 {
        match self.bookmark.cursor < self.bookmark.skip.start {
            true => self.bookmark.skip.start,
            false => self.end,
        }
    }

    fn check(&mut self, numbers: &Range<u64>) -> Result<()> {
        if numbers.end > self.end {
            self.end = self.claim.end()?;
        }
        let (cursor, limit) = (self.bookmark.cursor, self.limit());
        if cursor <= numbers.start && numbers.start <= numbers.end && numbers.end <= limit {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "queue {} has the messages from {cursor} to before {limit}, and was asked for those \
             from {} to before {}",
            self.handle.kept.name, numbers.start, numbers.end
        )))
    }

    fn walk(
        &mut self,
        numbers: Range<u64>,
        want: Want,
        visit: &mut dyn FnMut(Header, &[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        if numbers.is_empty() {
            return Ok(());
        }
        let (mut next, mut stopped) = (numbers.start, false);
        self.claim.read(numbers.clone(), want, &mut |entry, payload| {
            if entry.number != next || entry.stamp.is_gap() {
                return ControlFlow::Break(());
            }
            next += 1;
            let flow = visit(entry.header(), payload);
            stopped = flow.is_break();
            flow
        })?;
        if stopped || next == numbers.end {
            return Ok(());
        }
        Err(gap::error(&self.handle.kept.name, gap::find(&mut *self.claim, None, next)?))
    }
}

impl Consumer for QueueConsumer {
    fn queue_id(&self) -> QueueId {
        self.handle.kept.id
    }

    fn cursor(&self) -> u64 {
        self.bookmark.cursor
    }

    fn state(&self) -> &[u8] {
        &self.bookmark.state
    }

    fn scan(&mut self, from: u64, visit: &mut dyn FnMut(Header) -> ControlFlow<()>) -> Result<()> {
        self.check_unpaused()?;
        if self.bookmark.taken_from.is_some() {
            let gap = self.first_gap()?;
            return Err(gap::error(&self.handle.kept.name, gap));
        }
        self.end = self.claim.end()?;
        self.check(&(from..from))?;
        self.walk(from..self.limit(), Want::Headers, &mut |header, _| visit(header))
    }

    fn read(
        &mut self,
        numbers: Range<u64>,
        visit: &mut dyn FnMut(Header, &[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        self.check(&numbers)?;
        self.walk(numbers, Want::Payloads, visit)
    }

    fn attachment(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        if !self.attachments.contains_key(name) {
            let Handle { keeper, kept, .. } = &self.handle;
            self.attachments.extend(keeper.attachments(kept, self.attachments.len())?);
        }
        Ok(self.attachments.get(name).cloned())
    }

    fn acknowledge(&mut self, mut cursor: u64, state: &[u8]) -> Result<()> {
        let skip = self.bookmark.skip.clone();
        if cursor >= skip.start && self.bookmark.cursor <= skip.end && cursor <= skip.end {
            cursor = skip.end;
        } else if !(self.bookmark.cursor..=self.claim.end()?).contains(&cursor) {
            self.check(&(cursor..cursor))?;
        }
        let bookmark =
            Bookmark { cursor, skip, taken_from: self.bookmark.taken_from, state: state.to_vec() };
        self.claim.save(&bookmark, self.handle.terms(&self.attributes))?;
        self.bookmark = bookmark;
        Ok(())
    }

    fn keep_receipt(&mut self, number: u64, bytes: &[u8]) -> Result<()> {
        if number >= i64::MAX as u64 || bytes.len() > MAX_MESSAGE_BYTES {
            return Err(Error::invalid("a receipt has a number below 2^63 - 1, and up to 256 MiB"));
        }
        self.claim.keep_receipt(number, self.bookmark.cursor, bytes)
    }

    fn receipt(&mut self, number: u64) -> Result<Option<Vec<u8>>> {
        let (Handle { keeper, kept, .. }, mut found) = (&self.handle, None);
        keeper.receipts(kept, number..number.saturating_add(1), &mut |_, bytes| {
            found = Some(bytes.to_vec());
            ControlFlow::Break(())
        })?;
        Ok(found)
    }

    fn wait(&mut self, at_most: Duration) -> Result<bool> {
        self.claim.wait(at_most)
    }

    fn is_quiet(&self) -> bool {
        self.claim.is_quiet()
    }
}
