//! The logical messages by which checkpoints and snapshots take their place in the stream.
//!
//! Every slot of a database sees every message. The prefix `tjnl.checkpoint` is for all systems,
//! and one that starts with a slot's name is for that system alone.

use tjnl_model::Checkpoint;
use tjnl_pg_connect::literal;

use crate::position::Request;

/// Requests wait in the position, whose size is limited.
pub(crate) const MAX_REQUEST_BYTES: usize = 64 << 10;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Marker {
    Checkpoint(Checkpoint),
    Snapshot(Request),
    /// This table joined the publication in the same transaction.
    NewTable(u32),
    /// Says nothing. Its commit flushes every commit before it.
    Flush,
}

impl Marker {
    /// A statement that writes it, and returns its place in the log.
    pub(crate) fn sql(&self, slot: &str) -> String {
        let (kind, content) = match self {
            Self::Checkpoint(checkpoint) => match checkpoint.id() {
                Some(id) => ("checkpoint", format!("{} {id}", checkpoint.name())),
                None => ("checkpoint", checkpoint.name().to_owned()),
            },
            Self::Snapshot(request) => ("snapshot", serde_json::json!(request).to_string()),
            Self::NewTable(oid) => ("table", oid.to_string()),
            Self::Flush => ("flush", String::new()),
        };
        let content = literal(&content);
        format!(
            "SELECT pg_logical_emit_message(true, '{slot}.{kind}', convert_to({content}, 'UTF8'))"
        )
    }

    /// `None` if the message is for somebody else. An error says why it is refused.
    pub(crate) fn read(
        slot: &str,
        prefix: &[u8],
        content: &[u8],
        transactional: bool,
    ) -> Option<Result<Self, String>> {
        let prefix = str::from_utf8(prefix).ok()?.to_ascii_lowercase();
        let (addressee, kind) = prefix.split_once('.')?;
        if addressee != slot && addressee != "tjnl" {
            return None;
        }
        let marker = match (kind, str::from_utf8(content)) {
            _ if !transactional => Err("its first argument must be true".to_owned()),
            (_, Err(_)) => Err("it is not UTF-8".to_owned()),
            ("checkpoint", Ok(text)) => {
                let (name, id) = text.split_once(' ').map_or((text, None), |(n, i)| (n, Some(i)));
                Checkpoint::new(name, id).map(Self::Checkpoint).map_err(|why| why.to_string())
            }
            _ if addressee != slot => Err("its prefix must be tjnl.checkpoint".to_owned()),
            ("snapshot", Ok(text))
                if text.len() <= 2 * MAX_REQUEST_BYTES
                    && let Ok(request) = serde_json::from_str(text) =>
            {
                Ok(Self::Snapshot(request))
            }
            ("table", Ok(text)) if let Ok(oid) = text.parse() => Ok(Self::NewTable(oid)),
            ("flush", _) => Ok(Self::Flush),
            _ => Err("this version of tjnl does not know it".to_owned()),
        };
        let excerpt = String::from_utf8_lossy(&content[..content.len().min(80)]);
        Some(marker.map_err(|why| format!("the logical message {excerpt:?} was ignored: {why}")))
    }
}
