//! What the manifests of a period say of changes that no batch has.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tjnl_model::{TableChange, printable};

use crate::manifest::Manifest;
use crate::table_changes::ReportedChange;

/// Follows a period's batches in order.
#[derive(Default)]
pub(super) struct Losses {
    pub(super) table_changes: Vec<ReportedChange>,
    after_gaps: Vec<PathBuf>,
    /// The tables that have missed changes and have not been sent anew, with the batch that says so.
    unmended: BTreeMap<(Option<String>, String), (PathBuf, String)>,
}

impl Losses {
    pub(super) fn add(&mut self, path: &Path, manifest: &Manifest) {
        self.after_gaps.extend(manifest.summary.after_gap.then(|| path.to_owned()));
        for change in &manifest.summary.table_changes {
            if change.changes_missed {
                let name = (change.schema.clone(), change.table.clone());
                self.unmended.insert(name, (path.to_owned(), change.what.clone()));
            }
            self.table_changes.push(change.clone());
        }
        for table in manifest.tables.iter().flatten().filter(|it| it.counts.truncates > 0) {
            self.unmended.remove(&(table.schema.clone(), table.table.clone()));
        }
    }

    /// Each loss, in words that follow the path of the batch that tells of it.
    pub(super) fn problems(&self) -> impl Iterator<Item = (&Path, String)> {
        let gap = "follows a gap: messages were lost, or taken out of the queue";
        let gaps = self.after_gaps.iter().map(|path| (&**path, gap.to_owned()));
        gaps.chain(self.unmended.iter().map(|((schema, table), (path, what))| {
            let told = printable(&TableChange::new(schema.as_deref(), table, what).to_string());
            (
                &**path,
                format!(
                    "reports missed changes, and its period does not send that table anew: {told}"
                ),
            )
        }))
    }
}
