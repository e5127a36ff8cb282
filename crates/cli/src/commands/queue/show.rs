//! Describing queues.

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use indicatif::{HumanBytes, HumanDuration};
use serde_json::{Value, json};
use tjnl_queue::{Kind, Manager, Queue, QueueStatus};
use tjnl_system::status::pauses;

use crate::output::Output;
use tjnl_model::count;

/// A queue that cannot be read is a line of the list, and no failure of the command.
pub(super) fn list(queues: &Manager, output: Output) -> Result<()> {
    let all = queues.queues()?;
    let width = all.iter().map(|queue| queue.name.as_str().len()).max().unwrap_or(0);
    let (mut lines, mut values) = (Vec::new(), Vec::new());
    for queue in &all {
        let (state, value) = match queues.status(queue.name.as_str()) {
            Ok(status) => (contents(&status), describe(&status)),
            Err(error) if error.kind() == tjnl_queue::ErrorKind::Transient => {
                return Err(error.into());
            }
            Err(error) => {
                (format!("error: {error}"), json!({"name": queue.name, "error": error.to_string()}))
            }
        };
        let paused =
            pauses(queue.attributes).map_or(String::new(), |list| format!("; paused: {list}"));
        lines.push(format!("{:width$}  {}: {state}{paused}", queue.name, kind(queue)));
        values.push(value);
    }
    let text = if all.is_empty() { "no queues".to_owned() } else { lines.join("\n") };
    output.result(&text, &json!({"queues": values}))
}

pub(super) fn one(queues: &Manager, name: &str, output: Output) -> Result<()> {
    let status = queues.status(name)?;
    let Queue { name, attributes, .. } = &status.queue;
    let mut text = format!("queue {name}: {}", kind(&status.queue));
    let caps = [
        attributes.max_messages.map(|cap| count(cap, "message")),
        attributes.max_bytes.map(|cap| HumanBytes(cap).to_string()),
    ];
    let roles =
        [status.has_producer.then_some("a sender"), status.has_consumer.then_some("a consumer")];
    let age = status.oldest.map(|time| HumanDuration(time.elapsed().unwrap_or_default()));
    let lines = [
        ("holds", Some(contents(&status))),
        ("oldest", age.map(|age| format!("message {}, put {age} ago", status.cursor))),
        ("maximum", joined(caps)),
        ("retention", retention(&status)),
        ("retained", retained(&status)),
        ("paused", pauses(*attributes)),
        ("in use by", joined(roles.map(|role| role.map(str::to_owned)))),
    ];
    let senders = status.senders.iter().map(|sender| {
        let state = if sender.mid_unit { ", in the middle of a unit" } else { "" };
        ("sender", Some(format!("{}{state}", sender.name)))
    });
    for (label, value) in lines.into_iter().chain(senders) {
        value.iter().try_for_each(|value| write!(text, "\n  {label:<10} {value}"))?;
    }
    output.result(&text, &describe(&status))
}

fn kind(Queue { kind, .. }: &Queue) -> String {
    let mut text = kind.label().to_owned();
    if let Some(to) = kind.destination() {
        text += &format!(" to {} at {}", to.queue, to.address);
    }
    if let Kind::SharedReceive { message_bytes } = kind {
        text += &format!(", for messages of up to {}", HumanBytes(u64::from(*message_bytes)));
    }
    if kind.is_persistent() { text } else { text + ", in memory" }
}

fn contents(status: &QueueStatus) -> String {
    match status.queue.kind.is_stored() {
        true => format!("{}, {}", count(status.messages, "message"), HumanBytes(status.bytes)),
        false => "nothing in this store".to_owned(),
    }
}

fn retention(QueueStatus { queue, retention, .. }: &QueueStatus) -> Option<String> {
    queue.kind.can_retain().then(|| match retention.is_none() {
        true => "none".to_owned(),
        false => format!("{}, up to {}", exactly(retention.time), HumanBytes(retention.bytes)),
    })
}

/// In the largest unit that needs no rounding.
fn exactly(time: Duration) -> String {
    let millis = time.as_millis() as u64;
    let units = [(86_400_000, "day"), (3_600_000, "hour"), (60_000, "minute"), (1000, "second")];
    let unit = units.into_iter().find(|&(length, _)| millis.is_multiple_of(length));
    let (length, name) = unit.unwrap_or((1, "millisecond"));
    count(millis / length, name)
}

fn retained(status: &QueueStatus) -> Option<String> {
    let (messages, bytes) =
        (status.cursor - status.retained_from, HumanBytes(status.retained_bytes));
    (messages > 0).then(|| format!("{}, {bytes}", count(messages, "delivered message")))
}

fn joined(parts: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    parts.into_iter().flatten().reduce(|list, part| format!("{list}, {part}"))
}

fn describe(status: &QueueStatus) -> Value {
    let Queue { name, id, kind, attributes, .. } = &status.queue;
    let senders = status.senders.iter().map(|s| json!({"name": s.name, "mid_unit": s.mid_unit}));
    let message_length = match kind {
        Kind::SharedReceive { message_bytes } => Some(message_bytes),
        _ => None,
    };
    json!({
        "name": name,
        // As a manifest spells it.
        "id": id.to_string().to_ascii_lowercase(),
        "kind": kind.label(),
        "persistent": kind.is_persistent(),
        "address": kind.destination().map(|to| &to.address),
        "remote_queue": kind.destination().map(|to| &to.queue),
        "message_length": message_length,
        "max_messages": attributes.max_messages,
        "max_bytes": attributes.max_bytes,
        "retain_seconds": status.retention.time.as_secs(),
        "retain_bytes": status.retention.bytes,
        "retained_messages": status.cursor - status.retained_from,
        "retained_bytes": status.retained_bytes,
        "put_paused": attributes.put_paused,
        "get_paused": attributes.get_paused,
        "transmit_paused": attributes.transmit_paused,
        "messages": status.messages,
        "bytes": status.bytes,
        "first_number": status.cursor,
        "oldest_age_seconds": status.oldest.map(|time| time.elapsed().unwrap_or_default().as_secs()),
        "has_sender": status.has_producer,
        "has_consumer": status.has_consumer,
        "senders": senders.collect::<Value>(),
    })
}
