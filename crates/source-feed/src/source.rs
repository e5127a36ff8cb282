//! Opens an input, reads it in batches, and keeps the position.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use tjnl_model::source::{Batch, Sink, Source};
use tjnl_model::stage::Wait;
use tjnl_model::{Checkpoint, Fault, printable};

use crate::FeedError;
use crate::error::Refusal;
use crate::fed::{Fed, Identity};
use crate::input::{Input, Lines, MAX_LINE_BYTES, Rewindable};
use crate::interpreter::Interpreter;
use crate::line::Parser;
use crate::position::Position;
use crate::recognise::{Verdict, recognise};

const BATCH_BYTES: usize = 4 << 20;

/// One input of JSON Lines. It has caught up when it reaches the end of that input.
///
/// Each constructor takes the journal's last position, whichever input gave it, or `None` for a
/// new journal. Faults hold a [`FeedError`], unless they are the sink's.
pub struct FeedSource {
    name: String,
    input: Input,
    lines: Lines,
    parser: Parser,
    interpreter: Interpreter,
    position: Position,
    /// Set if the input is remembered.
    identity: Option<Identity>,
    /// The input's place among the position's files.
    slot: Option<usize>,
    checkpoint: Option<Checkpoint>,
    /// Where the last batch stopped.
    stop: Stop,
    caught_up: bool,
}

#[derive(Clone, PartialEq)]
enum Stop {
    Full,
    Quiet,
    End,
    BadLine(u64, String),
}

impl FeedSource {
    /// Feeds what is new in a file. This reads the file once to recognise it.
    ///
    /// A FIFO or a device is read as [`stdin`](Self::stdin) is.
    pub fn file(path: impl AsRef<Path>, position: Option<&[u8]>) -> Result<Self, Fault> {
        let (path, position) = (path.as_ref(), Position::decode(position)?);
        let name = printable(&path.to_string_lossy());
        // Without NONBLOCK, opening a FIFO would wait for its writer, deaf to a request to stop.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let opened = rustix::fs::open(path, flags, Mode::empty());
        let file = File::from(opened.map_err(|error| io_fault(&name, error.into()))?);
        let metadata = file.metadata().map_err(|error| io_fault(&name, error))?;
        if !metadata.is_file() {
            return Ok(Self::new(name, Input::Pipe(file), position, None));
        }
        let (identity, earliest) = Identity::of(path, &metadata);
        let is_old = position.horizon > 0 && earliest.is_none_or(|time| time <= position.horizon);
        let source = Self::stored(name, Box::new(file), position, identity)?;
        if is_old && !source.interpreter.is_repeating() {
            return Err(FeedError::TooOld { input: source.name }.into());
        }
        Ok(source)
    }

    /// Feeds standard input, all of which is taken to be new.
    pub fn stdin(position: Option<&[u8]>) -> Result<Self, Fault> {
        let name = "standard input".to_owned();
        let pipe = io::stdin().as_fd().try_clone_to_owned().map_err(|e| io_fault(&name, e))?;
        Ok(Self::new(name, Input::Pipe(pipe.into()), Position::decode(position)?, None))
    }

    /// Feeds a reader, all of which is taken to be new. `name` stands for it in messages.
    ///
    /// A reader that has nothing just now may block, or fail with [`ErrorKind::WouldBlock`].
    pub fn reader(
        name: &str,
        reader: impl Read + Send + 'static,
        position: Option<&[u8]>,
    ) -> Result<Self, Fault> {
        let input = Input::Reader(Box::new(reader));
        Ok(Self::new(printable(name), input, Position::decode(position)?, None))
    }

    /// Feeds what is new in a reader, from its start, as if it were a file called `name`.
    ///
    /// A reader has no age, so one that the journal has forgotten is fed again.
    pub fn seekable(
        name: &str,
        reader: impl Read + Seek + Send + 'static,
        position: Option<&[u8]>,
    ) -> Result<Self, Fault> {
        let identity = Identity::named(name.as_bytes());
        Self::stored(printable(name), Box::new(reader), Position::decode(position)?, identity)
    }

    /// Feeds one checkpoint.
    pub fn checkpoint(checkpoint: Checkpoint, position: Option<&[u8]>) -> Result<Self, Fault> {
        Ok(Self { checkpoint: Some(checkpoint), ..Self::reader("", io::empty(), position)? })
    }

    fn stored(
        name: String,
        reader: Box<dyn Rewindable>,
        position: Position,
        identity: Identity,
    ) -> Result<Self, Fault> {
        // The length is fixed first, so that nothing is fed that the search has not seen.
        let mut input = Input::stored(reader).map_err(|error| io_fault(&name, error))?;
        let finding = recognise(&mut input, identity, &position.files)
            .and_then(|finding| input.rewind().map(|()| finding))
            .map_err(|error| io_fault(&name, error))?;
        let (fed, slot) = match finding.verdict {
            Verdict::Edited => return Err(FeedError::Edited { input: name }.into()),
            Verdict::CutShort => return Err(FeedError::CutShort { input: name }.into()),
            Verdict::New => (Fed::default(), None),
            Verdict::Similar => {
                tracing::warn!(
                    "{name} is not the file that was last fed under this name, so it is fed from \
                     its start, with the lines that the two have in common"
                );
                (Fed::default(), None)
            }
            Verdict::Continues(index) => {
                let (fed, later) = (position.files[index].clone(), &position.files[index + 1..]);
                let is_same_file = fed.identity.is_same_file(&identity);
                if !is_same_file || later.iter().any(|other| other.identity.name == identity.name) {
                    tracing::warn!(
                        "{name} starts with all that was fed of an earlier file, so it is taken for \
                         a copy of that one, and only what commits after that part is fed"
                    );
                }
                // The original of a copy may be fed again too, so it keeps its own place.
                (fed, is_same_file.then_some(index))
            }
        };
        if finding.is_part_of_another {
            tracing::warn!(
                "{name} looks like the start of a file that was fed under another name; it is fed \
                 all the same, with the lines that the two have in common"
            );
        }
        Ok(Self { identity: Some(identity), slot, ..Self::new(name, input, position, Some(fed)) })
    }

    fn new(name: String, input: Input, position: Position, fed: Option<Fed>) -> Self {
        Self {
            interpreter: Interpreter::new(&name, &position, fed),
            name,
            input,
            lines: Lines::default(),
            parser: Parser::default(),
            position,
            identity: None,
            slot: None,
            checkpoint: None,
            stop: Stop::Full,
            caught_up: false,
        }
    }

    fn read_lines(&mut self, sink: &mut dyn Sink) -> Result<Stop, Fault> {
        let (mut bytes_read, mut bytes_delivered) = (0, 0);
        loop {
            while let Some((number, bytes)) = self.lines.next() {
                let line = self.parser.parse(bytes);
                match line.and_then(|line| self.interpreter.interpret(&line, number, sink)) {
                    Ok(bytes) => bytes_delivered += bytes,
                    Err(refusal) => return bad_line(number, refusal),
                }
                if bytes_delivered >= BATCH_BYTES {
                    return Ok(Stop::Full);
                }
            }
            if self.lines.rest_is_too_long() {
                let cause = format!(
                    "the line is over {} MiB; end each object with a newline (LF or CRLF)",
                    MAX_LINE_BYTES >> 20
                );
                return Ok(Stop::BadLine(self.lines.rest().0, cause));
            }
            // What has committed must not wait for a reader that blocks.
            let may_block = matches!(self.input, Input::Reader(_));
            if bytes_read >= BATCH_BYTES || may_block && self.interpreter.committed.is_some() {
                return Ok(Stop::Full);
            }
            match self.lines.fill(&mut self.input) {
                Ok(0) => return self.read_last_line(sink),
                Ok(count) => bytes_read += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Stop::Quiet),
                Err(error) => return Err(io_fault(&self.name, error)),
            }
        }
    }

    fn read_last_line(&mut self, sink: &mut dyn Sink) -> Result<Stop, Fault> {
        let (name, (number, bytes)) = (&self.name, self.lines.rest());
        if !bytes.is_empty() {
            let line = self.parser.parse(bytes);
            match line.and_then(|line| self.interpreter.interpret(&line, number, sink)) {
                Ok(_) => self.lines.take_rest(),
                Err(Refusal::Cut) if self.identity.is_some() && self.caught_up => {}
                Err(Refusal::Cut) if self.identity.is_some() => tracing::warn!(
                    "{name}, line {number}: the last line is unfinished, and is left out; feed \
                     the file again when it is whole"
                ),
                Err(refusal) => return bad_line(number, refusal),
            }
        }
        if self.interpreter.is_repeating() {
            return Err(FeedError::Rewritten { input: name.clone() }.into());
        }
        if !self.caught_up && self.interpreter.has_open() {
            tracing::warn!(
                "{name} ends with transactions open, which are not journaled: {}",
                self.interpreter.describe_open()
            );
        }
        self.caught_up = true;
        Ok(Stop::End)
    }

    /// Brings the position up to date, and says whether it changed.
    fn advance(&mut self) -> bool {
        let finished = self.stop == Stop::End;
        let mut changed = false;
        if let Some(progress) = self.interpreter.committed.take() {
            self.position.clock = self.interpreter.key_base + progress.lines;
            if let Some(identity) = self.identity {
                let (lines, oldest_open, sample) =
                    (progress.lines, progress.oldest_open, progress.sample);
                let (digest, marks) = (progress.chain.digest(), self.interpreter.marks(lines));
                let fed = Fed { identity, lines, digest, oldest_open, sample, marks, finished };
                self.slot = Some(self.position.remember(fed, self.slot));
            }
            (changed, self.interpreter.declared_anew) = (true, true);
        } else if let Some(slot) = self.slot
            && matches!(self.stop, Stop::End | Stop::BadLine(..))
        {
            changed =
                std::mem::replace(&mut self.position.files[slot].finished, finished) != finished;
        }
        // After a crash, an open transaction must be read under the declarations that it began with.
        let may_be_reread = self.identity.is_some() && self.interpreter.has_open() && !finished;
        if self.interpreter.declared_anew && !may_be_reread {
            let mut tables: Vec<_> = self.interpreter.declared.drain().collect();
            tables.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            for (_, table) in tables {
                changed |= self.position.declare(table);
            }
        }
        changed
    }
}

impl Source for FeedSource {
    fn read(&mut self, sink: &mut dyn Sink) -> Result<Batch, Fault> {
        self.stop = match self.stop.clone() {
            Stop::BadLine(line, cause) => {
                let (input, remembered) = (self.name.clone(), self.identity.is_some());
                return Err(FeedError::Line { input, line, cause, remembered }.into());
            }
            Stop::End if self.identity.is_none() => Stop::End,
            Stop::End if !self.input.extend().map_err(|error| io_fault(&self.name, error))? => {
                return Err(FeedError::Rewritten { input: self.name.clone() }.into());
            }
            Stop::End | Stop::Full | Stop::Quiet => self.read_lines(sink)?,
        };
        let checkpoint = self.checkpoint.take();
        if let Some(checkpoint) = &checkpoint {
            sink.checkpoint(checkpoint)?;
        }
        let mut batch = Batch::default();
        batch.position = (self.advance() || checkpoint.is_some()).then(|| self.position.encode());
        batch.idle = matches!(self.stop, Stop::Quiet | Stop::End);
        batch.caught_up = self.caught_up;
        Ok(batch)
    }

    fn acknowledge(&mut self, _position: &[u8]) -> Result<(), Fault> {
        Ok(())
    }

    fn wait(&mut self, at_most: Duration) -> Result<Wait, Fault> {
        if self.stop == Stop::End {
            return Ok(Wait::PollAfter(at_most));
        }
        self.input.wait(at_most).map_err(|error| io_fault(&self.name, error))
    }
}

impl std::fmt::Debug for FeedSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FeedSource").field("name", &self.name).finish_non_exhaustive()
    }
}

fn bad_line(number: u64, refusal: Refusal) -> Result<Stop, Fault> {
    let cause = match refusal {
        Refusal::Fault(fault) => return Err(*fault),
        Refusal::Bad(cause) => cause,
        Refusal::Cut => "the line ends inside its JSON object; put each object whole on one line, \
                         as `jq -c .` does"
            .to_owned(),
    };
    Ok(Stop::BadLine(number, cause))
}

fn io_fault(name: &str, error: io::Error) -> Fault {
    FeedError::Io { input: name.to_owned(), error }.into()
}
