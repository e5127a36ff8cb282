//! Where a database is, and how to connect to it.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use tjnl_endpoint::SecretUrl;
use tjnl_net::in_background;

use crate::login::Attempt;
use crate::settings::Origins;
use crate::{Connection, Error, session};

const PATIENCE: Duration = Duration::from_secs(30);

/// A database and how to connect to it. It prints as a URL without its password.
#[derive(Clone)]
pub struct Target {
    origins: Origins,
    attempt: Attempt,
}

impl Target {
    /// Reads a `mysql://` or `mariadb://` URL, whose relative paths start at `base`. What it leaves
    /// out comes from the option files and the process's environment.
    pub fn parse(url: &SecretUrl, base: &Path) -> Result<Self, Error> {
        Self::parse_with(url, base, Path::new("/"), |name| std::env::var(name).ok())
    }

    /// As [`parse`](Self::parse), with this function in place of the environment. The system's option
    /// files and the usual sockets are sought under `root`.
    pub fn parse_with(
        url: &SecretUrl,
        base: &Path,
        root: &Path,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Error> {
        let origins = Origins::new(url, base, root, &variable)?;
        let settings = origins.settings()?;
        let attempt =
            Attempt { settings, selects_database: true, patience: PATIENCE, address: None };
        Ok(Self { origins, attempt })
    }

    /// The database that the URL names.
    pub fn database(&self) -> &str {
        &self.attempt.settings.database
    }

    /// The user who logs in.
    pub fn user(&self) -> &str {
        &self.attempt.settings.user
    }

    /// A target whose connections have no default database, and so work where that is missing or
    /// forbidden.
    #[must_use]
    pub fn without_database(&self) -> Self {
        let mut target = self.clone();
        target.attempt.selects_database = false;
        target
    }

    /// How long to wait with neither an answer nor proof of work. It is 30 s unless set.
    #[must_use]
    pub fn patience(mut self, patience: Duration) -> Self {
        let (least, most) = (Duration::from_millis(100), Duration::from_secs(86_400));
        self.attempt.patience = patience.clamp(least, most);
        self
    }

    /// Logs in. The password and the files for TLS are read anew each time, so that a long run
    /// outlives them.
    pub fn connect(&self) -> Result<Connection, Error> {
        self.try_to_connect().map_err(|error| error.connecting_to(self))
    }

    fn try_to_connect(&self) -> Result<Connection, Error> {
        let Self { origins, mut attempt } = self.clone();
        let limit = attempt.limit();
        // Looking up a name has no timeout, and nor has reading a file.
        let open = move || {
            attempt.settings.password = origins.password(&attempt.settings.user)?;
            session::open(attempt)
        };
        in_background(open).recv_timeout(limit).unwrap_or_else(|_| {
            Err(Error::network(format!("no answer in {limit:?} while waiting for the login")))
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.attempt.settings.fmt(f)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Target({self})")
    }
}
