//! The words by which a table change says that a later transaction sends the table anew.

/// Journals, queues and manifests hold these words, so they must stay as they are.
pub(crate) const SNAPSHOT_FOLLOWS: &str = "a snapshot follows";

/// Whether the text of a table change says that a snapshot follows. Such a change is not marked as
/// `resent`, which speaks only of the transaction that reports it.
pub fn announces_snapshot(what: &str) -> bool {
    what.contains(&format!(", and {SNAPSHOT_FOLLOWS}"))
}
