//! Where the journal stands in the log.

use rusqlite::Connection;
use tjnl_model::position::{Envelope, Standing};

use crate::error::{Error, Result};
use crate::log::{self, RowId};
use crate::objects::{Names, State};

const ENVELOPE: Envelope = Envelope::new(b"", 1);

/// Stored as the version byte and four little-endian 64-bit integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SqlitePosition {
    pub(crate) install_id: i64,
    /// The last row that was delivered.
    pub(crate) row: RowId,
    /// The last request for a snapshot that was served.
    pub(crate) served: i64,
}

impl SqlitePosition {
    /// Just before all that the database still keeps.
    pub(crate) fn start(state: &State) -> Self {
        Self { install_id: state.install_id, row: state.drained, served: 0 }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let fields = [self.install_id, self.row.seq, self.row.stamp, self.served];
        ENVELOPE.begin().into_iter().chain(fields.into_iter().flat_map(i64::to_le_bytes)).collect()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        if let Ok((_, fields)) = ENVELOPE.open(bytes)
            && let (&[install_id, seq, stamp, served], []) = fields.as_chunks()
        {
            let [install_id, seq, stamp, served] =
                [install_id, seq, stamp, served].map(i64::from_le_bytes);
            return Ok(Self { install_id, row: RowId { seq, stamp }, served });
        }
        Err(Error::Config(
            "the journal's position comes from another kind of source or a newer tjnl; check \
             `source`, or upgrade tjnl"
                .into(),
        ))
    }

    pub(crate) fn standing(&self, state: &State) -> Standing {
        Standing::of((self.install_id, self.row.seq), (state.install_id, state.drained.seq))
    }

    /// Checks that the log goes on from exactly here.
    pub(crate) fn check(&self, db: &Connection, names: &Names, state: &State) -> Result<()> {
        let standing = self.standing(state);
        Err(if standing == Standing::OtherInstallation {
            Error::other_database("capture was started afresh in it, or it is another database")
        } else if standing == Standing::Behind {
            Error::gap(
                "it has already handed over changes that the journal lacks, so the state directory \
                 was restored from a backup",
            )
        } else if !log::holds(db, names, state.anchor)? {
            Error::gap("its log table was edited")
        } else if self.row == state.drained || log::holds(db, names, self.row)? {
            return Ok(());
        } else {
            Error::other_database(
                "it lacks the last change that the journal holds, so it was restored from a backup, \
                 lost commits in a power failure, or had its log table edited",
            )
        })
    }
}
