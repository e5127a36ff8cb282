//! The logical messages by which checkpoints, requests and new tables take their place in the stream.
//!
//! Any role may write a logical message, and every slot of the database sees it. So ours are written
//! by functions in our schema, which sign them with a key that only their owner can read.

use ring::digest::{SHA256, digest};
use serde::Deserialize;
use tjnl_model::{Checkpoint, Fault};
use tjnl_pg_connect::literal;

use crate::catalog::{CatalogTable, Description};
use crate::installation::{Installation, Sql};
use crate::lsn::Lsn;
use crate::position::Request;
use crate::xid::Xid;

/// Requests wait in the position, which is written at each commit.
pub(crate) const MAX_REQUEST_BYTES: usize = 64 << 10;

/// What a signed message says, as JSON. A description is of the moment of its commit.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Marker {
    Checkpoint(Issued, Option<Description>),
    Snapshot(Request),
    /// The operator accepts the table changes so far.
    Accept((), Option<Description>),
    /// This table or partition was made, or attached, with no row. The oid of its top comes first.
    Born(u32, Box<CatalogTable>),
    /// A partition of this table became unlogged.
    Unlogged(u32),
    /// Version 1 added this table to the publication.
    #[serde(skip)]
    Joined(u32),
    /// Says nothing. Its commit flushes every commit before it.
    #[serde(skip)]
    Flush,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Issued {
    pub(crate) name: String,
    pub(crate) id: Option<String>,
    /// Whoever issued it waits for it, so it may follow the tables that are due.
    #[serde(default)]
    pub(crate) may_wait: bool,
}

/// A logical message that is meant for us.
pub(crate) enum Envelope<'a> {
    Signed {
        signature: &'a [u8; 32],
        body: &'a [u8],
    },
    /// Anybody may have written it.
    Bare(Box<Marker>),
}

impl Marker {
    pub(crate) fn parse(body: &[u8]) -> Option<Self> {
        serde_json::from_str(&String::from_utf8_lossy(body)).ok()
    }
}

impl<'a> Envelope<'a> {
    /// `None` if the message is for somebody else. An error says why it is refused.
    pub(crate) fn open(
        slot: &str,
        prefix: &[u8],
        content: &'a [u8],
        transactional: bool,
    ) -> Option<Result<Self, String>> {
        let prefix = str::from_utf8(prefix).ok()?.to_ascii_lowercase();
        let (addressee, kind) = prefix.split_once('.')?;
        if addressee != slot && addressee != "tjnl" {
            return None;
        }
        let bare = |marker| Ok(Self::Bare(Box::new(marker)));
        let envelope = match (kind, str::from_utf8(content)) {
            _ if !transactional => Err("its first argument must be true".to_owned()),
            ("v2", _) if let Some((signature, body)) = content.split_first_chunk() => {
                Ok(Self::Signed { signature, body })
            }
            (_, Err(_)) => Err("it is not UTF-8".to_owned()),
            ("checkpoint", Ok(text)) => {
                let (name, id) = text.split_once(' ').map_or((text, None), |(n, i)| (n, Some(i)));
                let issued = Issued { name: name.into(), id: id.map(Into::into), may_wait: false };
                let checked = Checkpoint::new(name, id).map_err(|why| why.to_string());
                checked.and_then(|_| bare(Marker::Checkpoint(issued, None)))
            }
            _ if addressee != slot => Err("its prefix must be tjnl.checkpoint".to_owned()),
            ("snapshot", Ok(text))
                if text.len() <= 2 * MAX_REQUEST_BYTES
                    && let Ok(request) = serde_json::from_str(text) =>
            {
                bare(Marker::Snapshot(request))
            }
            ("table", Ok(text)) if let Ok(oid) = text.parse() => bare(Marker::Joined(oid)),
            ("flush", _) => bare(Marker::Flush),
            _ => Err("this version of tjnl does not know it".to_owned()),
        };
        Some(envelope.map_err(|why| ignored(content, &why)))
    }
}

/// Says that a message was ignored, and why.
pub(crate) fn ignored(content: &[u8], why: &str) -> String {
    let excerpt = String::from_utf8_lossy(&content[..content.len().min(80)]);
    format!("the logical message {excerpt:?} was ignored: {why}")
}

/// What signs our messages. It has no `Debug`, and is never stored.
pub(crate) struct Key(String);

impl Key {
    pub(crate) fn read(sql: &mut dyn Sql, installation: &Installation) -> Result<Self, Fault> {
        Ok(Self(sql.row(&format!("TABLE {}.key", installation.name))?.text(0).to_owned()))
    }

    /// As the function `emit` reckons it.
    pub(crate) fn has_signed(&self, signature: &[u8; 32], xid: Xid, body: &[u8]) -> bool {
        let key = self.0.as_bytes();
        let inner = digest(&SHA256, &[key, format!("{} ", xid.0).as_bytes(), body].concat());
        digest(&SHA256, &[key, inner.as_ref()].concat()).as_ref() == signature
    }
}

/// Writes a message that says nothing, and returns its place in the log.
pub(crate) fn flush(sql: &mut dyn Sql, installation: &Installation) -> Result<Lsn, Fault> {
    sql.row(&format!("SELECT pg_logical_emit_message(true, '{}.flush', '')", installation.name))?
        .parse(0)
}

/// Writes a marker that is to have a description, and returns a place after its commit.
pub(crate) fn issue(
    sql: &mut dyn Sql,
    installation: &Installation,
    kind: &str,
    marker: &serde_json::Value,
) -> Result<Lsn, Fault> {
    sql.rows(&format!(
        "SELECT {}.issue('{kind}', {})",
        installation.name,
        literal(&marker.to_string())
    ))?;
    flush(sql, installation)
}

/// Writes a request for a snapshot, and returns its place in the log.
pub(crate) fn request(
    sql: &mut dyn Sql,
    installation: &Installation,
    request: &Request,
) -> Result<Lsn, Fault> {
    let marker = literal(&serde_json::json!({ "snapshot": request }).to_string());
    sql.row(&format!("SELECT {}.emit({marker})", installation.name))?.parse(0)
}

#[cfg(test)]
mod tests {
    use tjnl_model::scope::Scope;

    use super::*;
    use crate::catalog::Catalog;

    /// As a server wrote them. They wait in the WAL across an upgrade, so these lines never change.
    const STORED_2: &str = include_str!("markers_2.fixture");

    #[test]
    fn each_marker_of_version_2_is_read() {
        let parse = |line: &str| Marker::parse(line.as_bytes()).expect(line);
        let markers: Vec<_> = STORED_2.lines().map(parse).collect();
        let Ok(
            [
                Marker::Checkpoint(ours, Some(description)),
                Marker::Checkpoint(theirs, Some(_)),
                Marker::Born(16398, born),
                Marker::Accept((), Some(_)),
                Marker::Unlogged(16398),
                Marker::Snapshot(request),
            ],
        ) = <[_; 6]>::try_from(markers)
        else {
            panic!("a marker was read as another");
        };
        assert_eq!(
            (&*ours.name, ours.id.as_deref(), ours.may_wait),
            ("DAYEND", Some("monday"), true)
        );
        assert_eq!((&*theirs.name, theirs.id, theirs.may_wait), ("APP", None, false));
        assert_eq!(request.tables, ["t"]);
        assert_eq!(request.only_queue.as_deref(), Some("QUE01"));
        assert_eq!(
            (&*born.name, born.attached_by, born.key_made_by),
            ("p2", Xid(737), Some(Xid(737)))
        );

        let catalog = Catalog::new(description, &Scope::everything());
        assert_eq!(catalog.heading.publication, Some(70_622_147_248_859));
        assert_eq!(catalog.heading.triggers, Some(2190));
        let [p, t] = &catalog.tables[..] else { panic!("{catalog:?}") };
        assert_eq!((&*p.name, &*p.partitions[0].name), ("p", "p1"));
        let columns: Vec<_> =
            t.columns.iter().map(|it| (it.number, &*it.name, it.is_streamed)).collect();
        assert_eq!(columns, [(1, "id", true), (2, "m", true)]);
        assert_eq!(t.types[0].labels["ok"], (Xid(727), 16392));
    }

    #[test]
    fn a_signature_of_version_2_holds_for_its_own_transaction() {
        let key =
            Key("71d8eb81-01bd-4436-939c-a5b0d57df42c6209aec6-e8b7-4903-a23a-a8ebe9dd5c34".into());
        let signature =
            hex::decode("a6397638049adcbd6871e4dcd2215947602e52a7a23f7c76eeeae3aad0d37fb6");
        let content = [&signature.unwrap()[..], br#"{"unlogged" : 16398}"#].concat();
        let opened = Envelope::open("slot", b"slot.v2", &content, true);
        let Some(Ok(Envelope::Signed { signature, body })) = opened else {
            panic!("it is not signed")
        };
        assert_eq!([740, 741].map(|xid| key.has_signed(signature, Xid(xid), body)), [true, false]);
    }
}
