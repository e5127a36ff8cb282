//! Which server answers.

use std::fmt;

/// The two families of servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// MySQL, and servers that are built from it.
    MySql,
    /// MariaDB.
    MariaDb,
}

/// A server's family and version. It prints as `MySQL 8.4.2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Server {
    /// Its family.
    pub flavor: Flavor,
    /// The three numbers of its version.
    pub version: (u16, u16, u16),
}

impl Server {
    /// Reads what `VERSION()` gives, such as `10.11.6-MariaDB-log`.
    pub(crate) fn from_version(text: &str) -> Option<Self> {
        let mut numbers = text.split(|c: char| !c.is_ascii_digit()).map(|part| part.parse().ok());
        let version = (numbers.next()??, numbers.next()??, numbers.next()??);
        let flavor = if text.contains("MariaDB") { Flavor::MariaDb } else { Flavor::MySql };
        Some(Self { flavor, version })
    }
}

impl fmt::Display for Flavor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MySql => "MySQL",
            Self::MariaDb => "MariaDB",
        })
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (major, minor, patch) = self.version;
        write!(f, "{} {major}.{minor}.{patch}", self.flavor)
    }
}
