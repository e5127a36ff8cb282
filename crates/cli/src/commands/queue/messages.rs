//! Putting, getting and browsing by hand.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufWriter, IsTerminal, Read, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use serde_json::{Value, json};
use tjnl_queue::store::Entry;
use tjnl_queue::{Error, ErrorKind, Header, Message, Producer};

use crate::exit::{Done, usage};
use crate::output::{Output, printable};
use tjnl_model::count;
use tjnl_system::QueueName;
use tjnl_system::System;

/// No system can have this name.
const SENDER: &str = "TJNL-PUT";
const PREVIEW_BYTES: usize = 60;

#[derive(Args)]
#[command(after_help = "With no MESSAGE and no --file, each line of standard input is a message.")]
pub(crate) struct Put {
    /// The queue
    queue: QueueName,
    /// Messages, as text
    #[arg(value_name = "MESSAGE")]
    messages: Vec<OsString>,
    /// A file whose bytes are one message, or - for standard input. It may be repeated
    #[arg(short, long, conflicts_with = "messages")]
    file: Vec<PathBuf>,
    /// Make all the messages one unit, rather than a unit each
    #[arg(long)]
    unit: bool,
}

impl Put {
    pub(super) fn run(self, system: &System, output: Output) -> Result<()> {
        let name = persistent(system, &self.queue)?;
        if system.config().distribution(&self.queue).is_some() {
            tracing::warn!(
                "queue {name} is filled by a [[distribute]], and its extraction stops at any \
                 message that is put by hand"
            );
        }
        let mut producer = system.queues().producer(&name, SENDER)?;
        // One byte over the limit is enough for the queue to refuse a message.
        let limit = producer.max_message_bytes() as u64 + 1;
        let payloads: Box<dyn Iterator<Item = Result<Vec<u8>>>> = if !self.file.is_empty() {
            Box::new(self.file.iter().map(|path| read_file(path, limit)))
        } else if !self.messages.is_empty() {
            Box::new(self.messages.iter().map(|text| Ok(text.as_encoded_bytes().to_vec())))
        } else {
            Box::new(std::iter::from_fn(|| read_line(limit).transpose()))
        };
        let messages = put(&mut *producer, payloads, self.unit).context("nothing was put")?;
        producer.commit(b"")?;
        let text = format!("put {} into queue {name}", count(messages, "message"));
        output.result(&text, &json!({"queue": name, "messages": messages}))
    }
}

fn put(
    producer: &mut dyn Producer,
    payloads: impl Iterator<Item = Result<Vec<u8>>>,
    unit: bool,
) -> Result<u64> {
    let (mut payloads, mut messages) = (payloads.peekable(), 0);
    while let Some(payload) = payloads.next().transpose()? {
        producer.put(Message::new(&payload).last(!unit || payloads.peek().is_none()))?;
        messages += 1;
    }
    Ok(messages)
}

fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match path == Path::new("-") {
        true => io::stdin().take(limit).read_to_end(&mut bytes),
        false => File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
    }
    .with_context(|| format!("cannot read {path:?}"))?;
    Ok(bytes)
}

fn read_line(limit: u64) -> Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    let read = io::stdin().lock().take(limit + 1).read_until(b'\n', &mut line);
    let any = read.context("cannot read standard input")? > 0;
    if line.pop_if(|byte| *byte == b'\n').is_some() {
        line.pop_if(|byte| *byte == b'\r');
    }
    Ok(any.then_some(line))
}

#[derive(Args)]
#[command(after_help = "Exit status 3 means that the queue was empty. Getting a distribution's \
messages leaves a gap for its extraction.")]
pub(crate) struct Get {
    /// The queue
    queue: QueueName,
    /// How many at most
    #[arg(short = 'n', long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
    /// All that it holds
    #[arg(long, conflicts_with = "count")]
    all: bool,
    /// Write the bytes alone, with no line ending after each message
    #[arg(long)]
    raw: bool,
}

impl Get {
    pub(super) fn run(self, system: &System, output: Output) -> Result<Done> {
        let name = persistent(system, &self.queue)?;
        let (mut out, terminal) = (BufWriter::new(io::stdout().lock()), io::stdout().is_terminal());
        let mut print = |header: Header, payload: &[u8]| {
            if output.json {
                writeln!(out, "{}", describe(header.number, header.tag, header.last, payload))?;
            } else if terminal {
                writeln!(out, "{}", printable(&String::from_utf8_lossy(payload)))?;
            } else {
                out.write_all(payload)?;
                out.write_all(if self.raw { b"" } else { b"\n" })?;
            }
            out.flush()
        };
        let count = if self.all { u64::MAX } else { self.count };
        let taken = system.queues().take(&name, count, &mut |header, payload| {
            print(header, payload).map_err(|error| {
                let text =
                    format!("cannot write to standard output, so nothing is consumed: {error}");
                Error::new(ErrorKind::Failed, text)
            })
        })?;
        if taken == 0 {
            tracing::info!("queue {name} is empty");
            return Ok(Done::NothingToExtract);
        }
        Ok(Done::Ok)
    }
}

#[derive(Args)]
pub(crate) struct Browse {
    /// The queue
    queue: QueueName,
    /// Start at this message [default: the oldest]
    #[arg(long, value_name = "NUMBER")]
    from: Option<u64>,
    /// How many at most
    #[arg(short = 'n', long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
    /// All that it holds
    #[arg(long, conflicts_with = "count")]
    all: bool,
}

impl Browse {
    pub(super) fn run(self, system: &System, output: Output) -> Result<()> {
        let name = persistent(system, &self.queue)?;
        let (mut shown, mut result) = (0, Ok(()));
        system.queues().browse(&name, self.from.unwrap_or(0), &mut |entry, payload| {
            if shown == self.count && !self.all {
                tracing::info!("there are more: go on with --from {}, or use --all", entry.number);
                return ControlFlow::Break(());
            }
            (shown, result) = (shown + 1, show(entry, payload, output));
            if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        if shown == 0 {
            tracing::info!("queue {name} has no message to show");
        }
        result
    }
}

fn show(
    Entry { number, payload_bytes, stamp }: Entry,
    payload: &[u8],
    output: Output,
) -> Result<()> {
    if stamp.is_gap() {
        let cause = String::from_utf8_lossy(payload);
        return output.result(
            &format!("{number:>8}  gap: {cause}"),
            &json!({"number": number, "gap": cause}),
        );
    }
    let preview = match str::from_utf8(payload) {
        Ok(text) => text[..text.floor_char_boundary(PREVIEW_BYTES)].escape_debug().to_string(),
        Err(_) => payload[..payload.len().min(PREVIEW_BYTES)].escape_ascii().to_string(),
    };
    let more = if payload.len() > PREVIEW_BYTES { "…" } else { "" };
    let unit = if stamp.is_last() { ' ' } else { '+' };
    let value = output.json.then(|| describe(number, stamp.tag, stamp.is_last(), payload));
    output.result(&format!("{number:>8}{unit} {payload_bytes:>8} B  {preview}{more}"), &value)
}

fn describe(number: u64, tag: u8, last: bool, payload: &[u8]) -> Value {
    let mut value = json!({"number": number, "bytes": payload.len(), "tag": tag, "last": last});
    match str::from_utf8(payload) {
        Ok(text) => value["text"] = text.into(),
        Err(_) => value["hex"] = hex::encode(payload).into(),
    }
    value
}

/// The name of a queue whose messages a command can reach.
fn persistent(system: &System, queue: &QueueName) -> Result<String> {
    let name = system.find_queue(queue)?;
    match system.queues().queue(&name)?.kind.is_persistent() {
        true => Ok(name),
        false => Err(usage(format!(
            "queue {name} is in memory: its messages live inside one program that embeds the \
             queue, and no command can reach them"
        ))
        .into()),
    }
}
