//! What capture remembers about the tables between two looks, as JSON in row 0 of `layouts`.
//!
//! It is written in the transaction that renews the triggers, so the two always agree. Being a row,
//! it needs no more rights than reading does.

use serde::{Deserialize, Serialize};

use crate::discrepancies::Discrepancy;
use crate::exclusions::Exclusions;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ledger {
    /// Counts its writes, so that no process acts on what another has outdated. It must come first:
    /// the server compares the start of the text. It is 0 while there is no row.
    pub(crate) revision: i64,
    /// The scope that the triggers were made for, in a form that is only compared.
    pub(crate) scope: String,
    /// Whether `note_statement` is that of format 2. Only a member of `db_owner` can renew it.
    pub(crate) has_new_procedure: bool,
    /// `None` until the columns of an installation of format 1 have been looked at.
    #[serde(rename = "secrets")]
    pub(crate) exclusions: Option<Exclusions>,
    #[serde(rename = "debts")]
    pub(crate) discrepancies: Vec<Discrepancy>,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every release must read this text, so it never changes.
    #[test]
    fn a_ledger_of_format_2_is_read() {
        let stored = include_str!("../tests/fixtures/ledger-2.json").trim_end();
        let ledger: Ledger = serde_json::from_str(stored).unwrap();
        assert_eq!((ledger.revision, ledger.discrepancies[0].table.as_str()), (7, "users"));
        assert_eq!(serde_json::to_string(&ledger).unwrap(), stored);
    }
}
