//! What a system remembers of changes to its masks, column lists and filters, beside the journal.
//!
//! It is one JSON file in the state directory, which most systems never have. It holds only names.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tjnl_assembler::{Exceptions, QueueTable};
use tjnl_fs::Access;
use tjnl_model::Fault;

use crate::faults::{failed, of_fs};
use crate::system::System;

const VERSION: u32 = 1;

/// [`Exceptions`] says what `awaited`, `missed` and `barred` are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RuleNotes {
    version: u32,
    pub(crate) awaited: BTreeSet<QueueTable>,
    /// The awaited tables whose snapshots a change of rules has asked for, and not an operator.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) owed: BTreeSet<QueueTable>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) missed: BTreeSet<QueueTable>,
    pub(crate) barred: BTreeSet<(QueueTable, Option<String>)>,
    /// The operator has accepted the table changes, and capture has yet to act on that.
    pub(crate) is_accepted: bool,
}

impl RuleNotes {
    pub(crate) fn into_exceptions(self) -> Exceptions {
        let mut exceptions = Exceptions::default();
        (exceptions.awaited, exceptions.barred) = (self.awaited, self.barred);
        exceptions.missed = self.missed;
        exceptions
    }

    /// The tables that stay wrong without their snapshots, so that those cannot be withdrawn.
    pub(crate) fn needed(&self) -> BTreeSet<QueueTable> {
        self.missed.intersection(&self.awaited).chain(&self.owed).cloned().collect()
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok().filter(|notes: &Self| notes.version == VERSION)
    }
}

impl System {
    pub(crate) fn rule_notes(&self) -> Result<RuleNotes, Fault> {
        let (fs, path) = (&self.host.fs, self.rule_notes_file("json"));
        if fs.kind(&path).map_err(of_fs)?.is_none() {
            return Ok(RuleNotes { version: VERSION, ..RuleNotes::default() });
        }
        RuleNotes::parse(&fs.read(&path).map_err(of_fs)?).ok_or_else(|| {
            failed(format!(
                "{path:?} is newer than this program, or damaged; upgrade this program, or remove \
                 the file once the source holds no change from before the last edit of a mask or a \
                 filter"
            ))
        })
    }

    /// Stores an edit durably, unless it changes nothing.
    pub(crate) fn edit_rule_notes(&self, edit: impl Fn(&mut RuleNotes)) -> Result<(), Fault> {
        let edited = || {
            let before = self.rule_notes()?;
            let mut after = before.clone();
            edit(&mut after);
            Ok::<_, Fault>((after != before).then_some(after))
        };
        if edited()?.is_none() {
            return Ok(());
        }
        let (fs, draft) = (&self.host.fs, self.rule_notes_file("new"));
        let _lock = fs.lock(&self.rule_notes_file("lock")).map_err(of_fs)?;
        let Some(notes) = edited()? else { return Ok(()) };
        let bytes = serde_json::to_vec(&notes).expect("it is plain data");
        (fs.write(&draft, &bytes, Access::Private))
            .and_then(|()| fs.rename(&draft, &self.rule_notes_file("json")))
            .and_then(|()| fs.sync_dir(&self.config.state_dir))
            .map_err(of_fs)
    }

    fn rule_notes_file(&self, extension: &str) -> PathBuf {
        self.config.state_dir.join("rules").with_extension(extension)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_is_read_and_a_later_one_is_not() {
        let stored = r#"{"version":1,"awaited":[["Q",null,"t"]],"barred":[[["Q","s","u"],"email"]],"is_accepted":true}"#;
        let notes = RuleNotes::parse(stored.as_bytes()).unwrap();
        assert_eq!(serde_json::to_string(&notes).unwrap(), stored);
        assert_eq!(RuleNotes::parse(stored.replace(":1,", ":2,").as_bytes()), None);
    }

    #[test]
    fn the_owed_and_the_missed_tables_of_version_1_are_read() {
        let stored = r#"{"version":1,"awaited":[["Q",null,"t"],["Q","s","u"]],"owed":[["Q",null,"t"]],"missed":[["Q","s","u"]],"barred":[],"is_accepted":false}"#;
        let notes = RuleNotes::parse(stored.as_bytes()).unwrap();
        assert_eq!(notes.needed(), notes.awaited);
        assert_eq!(serde_json::to_string(&notes).unwrap(), stored);
    }
}
