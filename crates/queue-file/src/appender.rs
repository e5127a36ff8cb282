//! A direct sender, which is the writer of the queue's messages for as long as it lives.

use tjnl_log::Writer;
use tjnl_queue::store::{Appender, Depth, Resume, Role, Stamp, busy};

use crate::dir::{QueueDir, Result, take};
use crate::format::{Head, Hex, decode, encode};

pub(crate) struct DirectAppender {
    dir: QueueDir,
    sender: String,
    writer: Writer,
    head: Head,
}

impl DirectAppender {
    pub(crate) fn open(dir: &QueueDir, sender: &str) -> Result<(Box<dyn Appender>, Resume)> {
        let taken = || busy(&dir.name, Role::Producer);
        if dir.has_staged_sender()? {
            return Err(taken().into());
        }
        let writer = take(&dir.messages()?, taken)?;
        let head: Head = decode(writer.state())?;
        let resume = Resume {
            position: head.positions.get(sender).map(|position| position.0.clone()),
            mid_unit: head.open_unit.as_deref() == Some(sender),
            open_unit: head.open_unit.clone(),
        };
        Ok((Box::new(Self { dir: dir.clone(), sender: sender.to_owned(), writer, head }), resume))
    }
}

impl Appender for DirectAppender {
    fn put(&mut self, stamp: Stamp, payload: &[u8]) -> tjnl_queue::Result<()> {
        if stamp.is_last() {
            self.head.open_unit = None;
        } else if self.head.open_unit.is_none() {
            self.head.open_unit = Some(self.sender.clone());
        }
        self.dir.run(|| Ok(self.writer.append(&[&self.head.admit(stamp, payload), payload])?))
    }

    fn discard(&mut self) -> tjnl_queue::Result<()> {
        Ok(())
    }

    fn commit(&mut self, position: Option<&[u8]>) -> tjnl_queue::Result<()> {
        match position {
            Some(position) => self.head.positions.insert(self.sender.clone(), Hex(position.into())),
            None => self.head.positions.remove(&self.sender),
        };
        self.dir.run(|| Ok(self.writer.commit(&encode(&self.head)?)?))
    }

    fn depth(&mut self) -> tjnl_queue::Result<Depth> {
        self.dir.run(|| self.dir.depth())
    }
}
