//! The rules of putting: units, caps, pauses and message lengths.

use std::collections::HashSet;

use crate::definition::check_label;
use crate::handle::Handle;
use crate::store::{Appender, Depth, Mode, Stamp};
use crate::{
    Attributes, Error, ErrorKind, Kind, MAX_MESSAGE_BYTES, Message, Producer, Remedy, Result,
};

pub(crate) struct QueueProducer {
    handle: Handle,
    /// The shared-send queue through which it was opened, which can be paused too.
    pub(crate) alias: Option<Handle>,
    appender: Box<dyn Appender>,
    mode: Mode,
    position: Option<Vec<u8>>,
    mid_unit: bool,
    /// The attributes and the depth when they were last read.
    seen: (Attributes, Depth),
    uncommitted: Depth,
    /// The next unit has been promised room, which a pause since then does not take back.
    promised: bool,
    attached: HashSet<String>,
    attaching: Vec<(String, Vec<u8>)>,
    /// Set by a failure, after which a commit could store a position without all of its messages.
    failed: bool,
}

impl QueueProducer {
    /// `sender` is checked, and in upper case.
    pub(crate) fn open(handle: Handle, sender: &str, mode: Mode) -> Result<Self> {
        let (appender, resume) = handle.keeper.appender(&handle.kept, sender, mode)?;
        if let Some(other) = resume.open_unit.filter(|other| other != sender) {
            let queue = &handle.kept.name;
            let forget =
                Remedy::ForgetSender { queue: queue.to_string(), sender: other.to_string() };
            let text = format!(
                "sender {other} has put part of a unit into queue {queue}; let it finish or, if it \
                 is gone for good, run {forget}"
            );
            return Err(Error::new(ErrorKind::Busy, text).with_remedies([forget]));
        }
        Ok(Self {
            handle,
            alias: None,
            appender,
            mode,
            position: resume.position,
            mid_unit: resume.mid_unit,
            seen: Default::default(),
            uncommitted: Depth::default(),
            promised: false,
            attached: HashSet::new(),
            attaching: Vec::new(),
            failed: false,
        })
    }

    pub(crate) fn mid_unit(&self) -> bool {
        self.mid_unit
    }

    /// Adds a message whether or not there is room.
    pub(crate) fn append(&mut self, stamp: Stamp, payload: &[u8]) -> Result<()> {
        self.guarded(|this| {
            if payload.len() > this.max_message_bytes() && !stamp.is_gap() {
                return Err(this.too_long(payload.len()));
            }
            this.appender.put(stamp, payload)?;
            this.uncommitted.messages += 1;
            this.uncommitted.bytes += payload.len() as u64;
            (this.mid_unit, this.promised) = (!stamp.is_last(), false);
            Ok(())
        })
    }

    /// Gives up the unit that has begun. Nothing may have been put since the last commit.
    pub(crate) fn discard(&mut self) -> Result<()> {
        if self.mode == Mode::Staged && self.mid_unit {
            self.guarded(|this| this.appender.discard())?;
            self.mid_unit = false;
        }
        Ok(())
    }

    pub(crate) fn commit_or_forget(&mut self, position: Option<&[u8]>) -> Result<()> {
        self.guarded(|this| {
            // First, so that no crash leaves a message without them. Alone they do no harm.
            if !this.attaching.is_empty() {
                this.handle
                    .keeper
                    .attach(&this.handle.kept, &std::mem::take(&mut this.attaching))?;
            }
            this.appender.commit(position)?;
            this.position = position.map(<[u8]>::to_vec);
            this.uncommitted = Depth::default();
            Ok(())
        })
    }

    fn guarded(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if std::mem::replace(&mut self.failed, true) {
            let queue = &self.handle.kept.name;
            let text = format!("an earlier put into queue {queue} failed; open the producer again");
            return Err(Error::new(ErrorKind::Transient, text));
        }
        work(self)?;
        self.failed = false;
        Ok(())
    }

    fn look(&mut self) -> Result<()> {
        let mut attributes = self.handle.attributes()?;
        if let Some(alias) = &self.alias {
            attributes.put_paused |= alias.attributes()?.put_paused;
        }
        let capped = attributes.max_messages.or(attributes.max_bytes).is_some();
        self.seen = (attributes, if capped { self.appender.depth()? } else { Depth::default() });
        Ok(())
    }

    fn seemed_open(&self) -> bool {
        let (attributes, depth) = self.seen;
        let below = |cap: Option<u64>, amount| cap.is_none_or(|cap| amount < cap);
        !attributes.put_paused
            && below(attributes.max_messages, depth.messages + self.uncommitted.messages)
            && below(attributes.max_bytes, depth.bytes + self.uncommitted.bytes)
    }

    fn no_room(&self) -> Error {
        let queue = &self.alias.as_ref().unwrap_or(&self.handle).kept.name;
        let is_paused = self.seen.0.put_paused;
        let remedy = if is_paused { Remedy::ResumeQueue } else { Remedy::AlterQueue };
        let text = match is_paused {
            true => format!("put is paused on queue {queue}; {remedy} ends a pause"),
            false => format!(
                "queue {queue} is full; consume from it, or raise its maximum with {remedy}"
            ),
        };
        Error::new(ErrorKind::Transient, text).with_remedies([remedy])
    }

    fn too_long(&self, bytes: usize) -> Error {
        let (queue, limit) = (&self.handle.kept.name, self.max_message_bytes());
        let remedy = match self.handle.kept.kind {
            Kind::SharedReceive { .. } => {
                ", or create the queue anew with a greater message length"
            }
            _ => "",
        };
        Error::invalid(format!(
            "a message of {bytes} bytes is longer than the {limit} that queue {queue} takes; send \
             shorter messages{remedy}"
        ))
    }
}

impl Producer for QueueProducer {
    fn position(&self) -> Option<&[u8]> {
        self.position.as_deref()
    }

    fn has_room(&mut self) -> Result<bool> {
        // The store is asked once a batch, and before any refusal.
        if self.uncommitted.messages == 0 || !self.seemed_open() {
            self.look()?;
        }
        self.promised = self.seemed_open();
        Ok(self.promised)
    }

    fn attach(&mut self, name: &str, content: &[u8]) -> Result<()> {
        self.guarded(|this| {
            check_label("an attachment", name)?;
            if content.len() > MAX_MESSAGE_BYTES {
                return Err(Error::invalid(format!("attachment {name} is longer than 256 MiB")));
            }
            if !this.attached.contains(name) {
                this.attached.insert(name.to_owned());
                this.attaching.push((name.to_owned(), content.to_vec()));
            }
            Ok(())
        })
    }

    fn max_message_bytes(&self) -> usize {
        match self.handle.kept.kind {
            Kind::SharedReceive { message_bytes } => message_bytes as usize,
            _ => MAX_MESSAGE_BYTES,
        }
    }

    fn put(&mut self, message: Message<'_>) -> Result<()> {
        if !self.mid_unit && !self.promised {
            self.guarded(|this| if this.has_room()? { Ok(()) } else { Err(this.no_room()) })?;
        }
        self.append(Stamp::new(message.tag, !self.mid_unit, message.last), message.payload)
    }

    fn note_gap(&mut self, note: &str) -> Result<()> {
        self.append(Stamp::gap(), note.as_bytes())
    }

    fn commit(&mut self, position: &[u8]) -> Result<()> {
        self.commit_or_forget(Some(position))
    }
}
