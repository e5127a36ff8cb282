//! A staged sender. It commits to a log of its own, then copies its whole units into the queue.
//!
//! The queue's commit records how far that log has been copied, so a copy that a crash interrupted
//! is made again, once, when the sender next opens and before it learns its position.

use std::ops::Range;

use tjnl_log::{Log, Position, Writer};
use tjnl_queue::store::{Appender, Depth, Resume, Role, Stamp, busy};

use crate::dir::{QueueDir, Result, state, take};
use crate::format::{Head, Hex, Staged, decode, decode_staged, encode, encode_stamp};

pub(crate) struct StagedAppender {
    dir: QueueDir,
    sender: String,
    log: Log,
    writer: Writer,
    /// The whole units that the queue does not have yet.
    whole: Range<Position>,
    mid_unit: bool,
}

impl StagedAppender {
    pub(crate) fn open(dir: &QueueDir, sender: &str) -> Result<(Box<dyn Appender>, Resume)> {
        let log = dir.stage(sender)?;
        let writer = take(&log, || busy(&dir.name, Role::Sender(sender)))?;
        let Staged { position, mid_unit, whole } = decode(writer.state())?;
        let whole = whole.map_or(writer.position()..writer.position(), |whole| {
            whole.start.position()..whole.end.position()
        });
        let mut this =
            Self { dir: dir.clone(), sender: sender.to_owned(), log, writer, whole, mid_unit };
        let (turn, messages) = (dir.turn()?, dir.messages()?);
        if messages.has_writer()? {
            return Err(busy(&dir.name, Role::Producer).into());
        }
        let Head { open_unit, promoted, .. } = state(&messages)?;
        drop(turn);
        if promoted.get(sender) == Some(&(this.log.id(), this.whole.end.offset())) {
            this.whole.start = this.whole.end;
        }
        if open_unit.is_none() {
            this.promote()?;
        }
        Ok((Box::new(this), Resume { position: position.map(|hex| hex.0), mid_unit, open_unit }))
    }

    fn promote(&mut self) -> Result<()> {
        if self.whole.is_empty() {
            return Ok(());
        }
        let mut reader = self.log.reader()?;
        reader.seek(self.whole.start)?;
        let _turn = self.dir.turn()?;
        let mut writer = self.dir.messages()?.writer()?;
        let mut head: Head = decode(writer.state())?;
        while reader.position() < self.whole.end
            && let Some(frame) = reader.next_frame()?
        {
            let (stamp, payload) = decode_staged(frame)?;
            writer.append(&[&head.admit(stamp, payload), payload])?;
        }
        head.promoted.insert(self.sender.clone(), (self.log.id(), self.whole.end.offset()));
        writer.commit(&encode(&head)?)?;
        self.whole.start = self.whole.end;
        Ok(self.log.release(self.whole.end)?)
    }
}

impl Appender for StagedAppender {
    fn put(&mut self, stamp: Stamp, payload: &[u8]) -> tjnl_queue::Result<()> {
        self.dir.run(|| Ok(self.writer.append(&[&encode_stamp(stamp), payload])?))?;
        self.mid_unit = !stamp.is_last();
        if stamp.is_last() {
            self.whole.end = self.writer.position();
        }
        Ok(())
    }

    fn discard(&mut self) -> tjnl_queue::Result<()> {
        (self.whole, self.mid_unit) = (self.writer.position()..self.writer.position(), false);
        Ok(())
    }

    fn commit(&mut self, position: Option<&[u8]>) -> tjnl_queue::Result<()> {
        let idle = !self.mid_unit && self.whole.is_empty();
        if idle {
            // Commits that move only the position must not pile up.
            self.whole = self.writer.position()..self.writer.position();
        }
        let staged = Staged {
            position: position.map(|position| Hex(position.to_vec())),
            mid_unit: self.mid_unit,
            whole: Some(self.whole.start.into()..self.whole.end.into()),
        };
        self.dir.clone().run(|| {
            self.writer.commit(&encode(&staged)?)?;
            if idle { Ok(self.log.release(self.whole.end)?) } else { self.promote() }
        })
    }

    fn depth(&mut self) -> tjnl_queue::Result<Depth> {
        self.dir.run(|| self.dir.depth())
    }
}
