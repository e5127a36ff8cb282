//! Reads an input in batches, and keeps the position.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::time::Duration;

use tjnl_model::source::{Batch, Sink, Source};
use tjnl_model::stage::Wait;
use tjnl_model::{Checkpoint, Fault};

use crate::FeedError;
use crate::error::Refusal;
use crate::exclusions::Exclusions;
use crate::input::{Input, Lines, MAX_LINE_BYTES};
use crate::interpreter::Interpreter;
use crate::line::Parser;
use crate::position::FeedPosition;
use crate::recognise::Start;

const BATCH_BYTES: usize = 4 << 20;

/// One input of JSON Lines. It has caught up when it reaches the end of that input.
///
/// Each constructor takes the journal's last position, whichever input gave it, or `None` for a
/// new journal. Faults hold a [`FeedError`], unless they are the sink's.
/// [`FeedOptions`](crate::FeedOptions) opens one with an id, or with columns to keep out.
pub struct FeedSource {
    name: String,
    input: Input,
    lines: Lines,
    parser: Parser,
    interpreter: Interpreter,
    position: FeedPosition,
    /// Set if the input is remembered.
    start: Option<Start>,
    /// If it is not, the names that it has added to the strays of the position.
    strays: BTreeSet<String>,
    pub(crate) checkpoint: Option<Checkpoint>,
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
    Held(u64, String),
}

impl FeedSource {
    /// Whether feeding the input again would add only what has committed since.
    pub fn is_remembered(&self) -> bool {
        self.start.is_some()
    }

    pub(crate) fn new(
        name: String,
        input: Input,
        position: FeedPosition,
        start: Option<Start>,
        exclusions: Option<Exclusions>,
    ) -> Self {
        Self {
            interpreter: Interpreter::new(&position, start.as_ref(), exclusions),
            name,
            input,
            lines: Lines::default(),
            parser: Parser::default(),
            position,
            start,
            strays: BTreeSet::new(),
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
                    Err(refusal) => return self.refused(number, refusal),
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
            if bytes_read >= BATCH_BYTES || may_block && self.interpreter.settled.is_some() {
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
                Err(Refusal::Cut) if self.input.is_stored() && self.caught_up => {}
                Err(Refusal::Cut) if self.input.is_stored() => tracing::warn!(
                    "{name}, line {number}: the last line is unfinished, and is left out; feed \
                     the file again when it is whole"
                ),
                Err(refusal) => return self.refused(number, refusal),
            }
        }
        if self.interpreter.is_repeating() {
            return Err(self.mismatch());
        }
        if !self.caught_up && self.interpreter.transactions.oldest().is_some() {
            tracing::warn!(
                "{name} ends with transactions open, which are not journaled: {}",
                self.interpreter.transactions.describe()
            );
        }
        self.caught_up = true;
        Ok(Stop::End)
    }

    fn refused(&self, number: u64, refusal: Refusal) -> Result<Stop, Fault> {
        let cause = match refusal {
            Refusal::Fault(fault) => return Err(*fault),
            Refusal::Mismatch => return Err(self.mismatch()),
            Refusal::Held(cause) => return Ok(Stop::Held(number, cause)),
            Refusal::Quoting(_, bare)
                if self
                    .interpreter
                    .exclusions
                    .as_ref()
                    .is_some_and(Exclusions::forbids_quoting) =>
            {
                bare
            }
            Refusal::Bad(cause) | Refusal::Quoting(cause, _) => cause,
            Refusal::Cut => "the line ends inside its JSON object; put each object whole on one \
                             line, as `jq -c .` does"
                .to_owned(),
        };
        Ok(Stop::BadLine(number, cause))
    }

    /// The fault for an input that turns out not to start with what was fed of it.
    fn mismatch(&self) -> Fault {
        let input = self.name.clone();
        match &self.start {
            Some(start) if start.is_vouched_for => {
                FeedError::Skip { input, lines: start.fed.lines }
            }
            Some(start) if !self.input.is_stored() => {
                FeedError::Different { input, lines: start.fed.lines }
            }
            // A stored one did when it was opened.
            _ => FeedError::Rewritten { input },
        }
        .into()
    }

    /// Brings the position up to date, and says whether it changed.
    fn advance(&mut self) -> bool {
        // Nothing is taken from an input before it has proved to be the one that it was opened as.
        if self.interpreter.is_repeating() {
            return false;
        }
        let mut changed = self.advance_input();
        if let Some(exclusions) = &mut self.interpreter.exclusions {
            changed |= exclusions.store(&mut self.position);
        }
        // After a crash, an open transaction must be read under the declarations that it began with.
        let has_open = self.interpreter.transactions.oldest().is_some();
        let may_be_reread = self.start.is_some() && has_open && self.stop != Stop::End;
        if self.interpreter.declared_anew && !may_be_reread {
            for (_, table) in self.interpreter.declared.drain() {
                changed |= self.position.declare(table);
            }
        }
        changed
    }

    /// Notes how far the input has been fed, and what is open in it.
    fn advance_input(&mut self) -> bool {
        let (position, transactions) = (&mut self.position, &mut self.interpreter.transactions);
        let settled = self.interpreter.settled.take();
        if let Some(progress) = &settled {
            position.clock = self.interpreter.key_base + progress.lines;
            position.abandon(&std::mem::take(&mut transactions.abandoned));
            self.interpreter.declared_anew = true;
        }
        let left_open = transactions.left_open();
        let Some(Start { fed, slot, .. }) = &mut self.start else {
            let Some(left_open) = left_open else { return settled.is_some() };
            position.strays.retain(|name| !self.strays.contains(name));
            let added = left_open.into_keys().filter(|name| position.strays.insert(name.clone()));
            let before = std::mem::replace(&mut self.strays, added.collect());
            return settled.is_some() || before != self.strays;
        };
        if let Some(left_open) = left_open {
            fed.left_open = left_open;
        }
        if let Some(progress) = settled {
            fed.lines = progress.lines;
            fed.digest = progress.chain.digest();
            fed.oldest_open = progress.oldest_open;
        }
        let changed = match *slot {
            Some(index) => position.inputs[index] != *fed,
            None => fed.lines > 0 || !fed.left_open.is_empty(),
        };
        if changed {
            *slot = Some(position.remember(fed.clone(), *slot));
        }
        changed
    }
}

impl Source for FeedSource {
    fn read(&mut self, sink: &mut dyn Sink) -> Result<Batch, Fault> {
        self.stop = match self.stop.clone() {
            Stop::BadLine(line, cause) => {
                let (input, remembered) = (self.name.clone(), self.start.is_some());
                return Err(FeedError::Line { input, line, cause, remembered }.into());
            }
            Stop::Held(line, cause) => {
                let (input, remembered) = (self.name.clone(), self.start.is_some());
                return Err(FeedError::Held { input, line, cause, remembered }.into());
            }
            Stop::End if !self.input.is_stored() => Stop::End,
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
        if self.advance() || checkpoint.is_some() {
            batch.position = Some(self.position.encode()?);
        }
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

pub(crate) fn io_fault(name: &str, error: io::Error) -> Fault {
    FeedError::Io { input: name.to_owned(), error }.into()
}
