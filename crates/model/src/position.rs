//! What every source does with its position: wrap it so that it knows its own, and compare it with
//! what the database has handed over.

/// The first bytes of a source's positions: a magic text, which may be empty, and a version byte.
///
/// ```
/// use tjnl_model::position::{Envelope, Unreadable};
///
/// const ENVELOPE: Envelope = Envelope::new(b"shop", 2);
/// let mut position = ENVELOPE.begin();
/// position.push(7);
/// assert_eq!(ENVELOPE.open(&position), Ok((2, &[7][..])));
/// assert_eq!(ENVELOPE.open(b"shop\x01"), Ok((1, &[][..])));
/// assert_eq!(ENVELOPE.open(b"shop\x03"), Err(Unreadable::Newer));
/// assert_eq!(ENVELOPE.open(b"shop"), Err(Unreadable::Damaged));
/// assert_eq!(ENVELOPE.open(b"feed\x01"), Err(Unreadable::Foreign));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    magic: &'static [u8],
    version: u8,
}

/// Why a source cannot go on from a position. The set is closed, so that none is overlooked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// It lacks the magic text, so another kind of source wrote it.
    Foreign,
    /// Its version is above the envelope's. With an empty magic text, it may also be foreign.
    Newer,
    /// It has no version. With an empty magic text, it may also be foreign.
    Damaged,
}

impl Envelope {
    /// An envelope that writes `version`, and reads every version from 1 up to that.
    pub const fn new(magic: &'static [u8], version: u8) -> Self {
        Self { magic, version }
    }

    /// The start of a position, to which the source appends the rest.
    pub fn begin(&self) -> Vec<u8> {
        [self.magic, &[self.version]].concat()
    }

    /// The version of a position, and the bytes that follow it.
    pub fn open<'a>(&self, position: &'a [u8]) -> Result<(u8, &'a [u8]), Unreadable> {
        match position.strip_prefix(self.magic).ok_or(Unreadable::Foreign)? {
            [] | [0, ..] => Err(Unreadable::Damaged),
            [version, ..] if *version > self.version => Err(Unreadable::Newer),
            [version, body @ ..] => Ok((*version, body)),
        }
    }
}

/// How a journal stands to the database that it is said to be of. The set is closed, so that none is
/// overlooked.
///
/// A database is told only of positions that a journal has synced. So if it has been told of a later
/// one than the journal holds, that journal is an older copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The journal holds all that the database has handed over.
    HoldsAll,
    /// The database has handed over more, as after the state directory was restored from a backup.
    Behind,
    /// The position is of another installation of capture, so the two places cannot be compared.
    OtherInstallation,
}

impl Standing {
    /// Compares the journal's position with the last that the database has acknowledged. Each is the
    /// id of an installation, and a place in its stream.
    ///
    /// ```
    /// use tjnl_model::position::Standing;
    ///
    /// assert_eq!(Standing::of(("a", 6), ("a", 5)), Standing::HoldsAll);
    /// assert_eq!(Standing::of(("a", 5), ("a", 5)), Standing::HoldsAll);
    /// assert_eq!(Standing::of(("a", 4), ("a", 5)), Standing::Behind);
    /// assert_eq!(Standing::of(("a", 4), ("b", 5)), Standing::OtherInstallation);
    /// ```
    pub fn of<Id: Eq, Place: Ord>(journal: (Id, Place), acknowledged: (Id, Place)) -> Self {
        if journal.0 != acknowledged.0 {
            Self::OtherInstallation
        } else if journal.1 < acknowledged.1 {
            Self::Behind
        } else {
            Self::HoldsAll
        }
    }
}
