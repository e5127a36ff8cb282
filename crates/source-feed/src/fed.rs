//! What is remembered of an input that has been fed.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use ring::digest::{Context, SHA256, digest};

/// The part of an input that has been fed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fed {
    pub(crate) identity: Identity,
    /// How many counted lines it has, and their digest.
    pub(crate) lines: u64,
    pub(crate) digest: [u8; 16],
    /// The counted line from which transactions that were still open must be delivered again.
    pub(crate) oldest_open: u64,
    pub(crate) left_open: LeftOpen,
}

/// Transactions that have changes and no end: each one's name, and a hash of its first line.
pub(crate) type LeftOpen = BTreeMap<String, u64>;

/// What an input is known by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Identity {
    /// A hash of its id, or else of its real path.
    pub(crate) name: u64,
    /// A hash that survives renaming, or 0 with an id.
    pub(crate) inode: u64,
    /// Nanoseconds since 1970, or 0 if that is not known.
    pub(crate) created: u64,
}

impl Identity {
    /// No path holds a NUL, so no id is taken for one.
    pub(crate) fn of_id(id: &str) -> Self {
        Self { name: hash(&[b"id\0", id.as_bytes()].concat()), inode: 0, created: 0 }
    }

    pub(crate) fn named(name: &[u8]) -> Self {
        Self { name: hash(name), inode: hash(name), created: 0 }
    }

    /// Also returns the file's earliest time: a copy may keep the original's modification time.
    pub(crate) fn of(path: &Path, metadata: &Metadata) -> (Self, Option<u64>) {
        let nanos = |time: io::Result<SystemTime>| {
            u64::try_from(time.ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos()).ok()
        };
        let (created, modified) = (nanos(metadata.created()), nanos(metadata.modified()));
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let created_or_modified = created.or(modified).unwrap_or(0);
        // Inode numbers are used again, so the number alone would take a new file for a deleted one.
        let inode = [metadata.ino(), created_or_modified].map(u64::to_le_bytes);
        let identity = Self {
            name: hash(path.as_os_str().as_bytes()),
            inode: hash(inode.as_flattened()),
            created: created_or_modified,
        };
        (identity, created.into_iter().chain(modified).min())
    }

    pub(crate) fn is_id(&self) -> bool {
        self.inode == 0
    }
}

fn hash(bytes: &[u8]) -> u64 {
    let digest = digest(&SHA256, bytes);
    u64::from_le_bytes(std::array::from_fn(|index| digest.as_ref()[index]))
}

/// A running digest of counted lines.
#[derive(Clone)]
pub(crate) struct Chain(Context);

impl Default for Chain {
    fn default() -> Self {
        Self(Context::new(&SHA256))
    }
}

impl Chain {
    pub(crate) fn add(&mut self, line: &[u8]) {
        self.0.update(line);
        self.0.update(b"\n");
    }

    pub(crate) fn digest(&self) -> [u8; 16] {
        let digest = self.0.clone().finish();
        std::array::from_fn(|index| digest.as_ref()[index])
    }
}
