//! One system's place in one database: its names, its connections, and the faults they share.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use tjnl_model::admin::Owner;
use tjnl_model::scope::Scope;
use tjnl_model::{Fault, FaultKind, Remedy};
use tjnl_pg_connect::{Error, Target, Wire};

use crate::backlog::DEFAULT_STEP_BYTES;

/// The text of a value follows the reader's settings, so they are ours, not the role's.
/// `lc_monetary` stays: it says what a stored amount means, and another would rescale it.
const SETTINGS: &[(&str, &str)] = &[
    ("DateStyle", "ISO,YMD"),
    ("IntervalStyle", "iso_8601"),
    ("TimeZone", "UTC"),
    ("bytea_output", "hex"),
    ("extra_float_digits", "3"),
    ("search_path", "pg_catalog"),
    // Compiling a catalog query takes far longer than running it.
    ("jit", "off"),
    // It would run the functions of CHECK constraints.
    ("constraint_exclusion", "off"),
    ("quote_all_identifiers", "off"),
    // A policy then fails a snapshot instead of hiding rows from it.
    ("row_security", "off"),
    // Our markers must be on disk, where the stream reads, by the time they have committed.
    ("synchronous_commit", "local"),
    ("default_transaction_isolation", "read committed"),
    ("default_transaction_read_only", "off"),
    ("statement_timeout", "0"),
    ("lock_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
    // Long enough for any slow disk. A reader that is blocked for longer is let go, so that it
    // cannot hold up a shutdown, and later reconnects at its position.
    ("wal_sender_timeout", "5min"),
    // These free the slot within a minute of our machine vanishing.
    ("tcp_keepalives_idle", "30"),
    ("tcp_keepalives_interval", "10"),
    ("tcp_keepalives_count", "3"),
];

#[derive(Clone, Debug)]
pub(crate) struct Installation {
    pub(crate) target: Target,
    /// Of both slot and publication. It needs no quoting.
    pub(crate) name: String,
    pub(crate) scope: Scope,
    pub(crate) backlog_step_bytes: u64,
    pub(crate) scratch_dir: PathBuf,
}

impl Installation {
    pub(crate) fn new(url: &str, owner: Owner) -> Result<Self, Fault> {
        let target = Target::parse(url).map_err(fault)?.primary_only();
        let target = SETTINGS.iter().fold(target, |t, (name, value)| t.setting(name, value));
        let letters = owner.system.chars().filter(char::is_ascii_alphanumeric).take(8);
        let system = letters.collect::<String>().to_ascii_lowercase();
        let name = format!("tjnl_{system}_{:032x}", owner.journal_id);
        let Owner { scope, scratch_dir, .. } = owner;
        Ok(Self { target, name, scope, backlog_step_bytes: DEFAULT_STEP_BYTES, scratch_dir })
    }

    /// An ordinary session.
    pub(crate) fn client(&self) -> Result<Wire, Fault> {
        self.greet(self.target.connect_for_queries().map_err(fault)?)
    }

    /// A session for replication.
    pub(crate) fn wire(&self) -> Result<Wire, Fault> {
        self.greet(self.target.connect_for_replication().map_err(fault)?)
    }

    /// Checks the version, and lifts the timeouts that only some versions have.
    fn greet(&self, mut sql: Wire) -> Result<Wire, Fault> {
        let row = sql.row(
            "SELECT current_setting('server_version_num')::int / 10000,
                    current_setting('server_encoding'), count(set_config(name, '0', false))
             FROM pg_settings WHERE name IN ('idle_session_timeout', 'transaction_timeout')",
        )?;
        if let version @ ..14 = row.parse::<u32>(0)? {
            let message =
                format!("{} is PostgreSQL {version}; upgrade it to 14 or later", self.target);
            return Err(Fault::new(FaultKind::Failed, message));
        }
        // Such a database holds any bytes, and would fail on those that are not UTF-8.
        if row.text(1) == "SQL_ASCII" {
            sql.rows("SET client_encoding = SQL_ASCII")?;
        }
        Ok(sql)
    }
}

/// Has the server give up what it does for this session soon after we die. One on Windows cannot,
/// and goes on until it has an answer to send.
pub(crate) fn stop_when_we_die(sql: &mut dyn Sql) -> Result<(), Fault> {
    const INVALID_PARAMETER_VALUE: &str = "22023";
    match sql.rows("SET client_connection_check_interval = '200ms'") {
        Err(fault) if code(&fault) != Some(INVALID_PARAMETER_VALUE) => Err(fault),
        _ => Ok(()),
    }
}

/// A connection, as far as statements go.
pub(crate) trait Sql {
    /// Runs statements, as one transaction unless they say otherwise.
    fn rows(&mut self, sql: &str) -> Result<Vec<Row>, Fault>;

    fn row(&mut self, sql: &str) -> Result<Row, Fault> {
        self.rows(sql)?.pop().ok_or_else(|| unexpected("no row"))
    }
}

impl Sql for Wire {
    fn rows(&mut self, sql: &str) -> Result<Vec<Row>, Fault> {
        Ok(self.query(sql).map_err(fault)?.into_iter().map(Row).collect())
    }
}

pub(crate) struct Row(Vec<Option<String>>);

impl Row {
    /// Empty for NULL.
    pub(crate) fn text(&self, index: usize) -> &str {
        self.0.get(index).and_then(Option::as_deref).unwrap_or("")
    }

    pub(crate) fn flag(&self, index: usize) -> bool {
        self.text(index) == "t"
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = Option<&str>> {
        self.0.iter().map(Option::as_deref)
    }

    pub(crate) fn parse<T: FromStr>(&self, index: usize) -> Result<T, Fault> {
        let text = self.text(index);
        text.parse().map_err(|_| unexpected(format_args!("the value {text:?}")))
    }
}

pub(crate) fn fault(error: Error) -> Fault {
    let kind = match &error {
        error if error.is_transient() => FaultKind::Transient,
        error if error.is_config() => FaultKind::Config,
        _ => FaultKind::Failed,
    };
    Fault::new(kind, error)
}

/// The SQLSTATE behind a fault.
pub(crate) fn code(fault: &Fault) -> Option<&str> {
    fault.downcast_ref::<Error>()?.code()
}

/// Whether the server refused a statement, and the session goes on.
pub(crate) fn is_refusal(fault: &Fault) -> bool {
    code(fault).is_some_and(|code| !code.starts_with("08") && !code.starts_with("57P"))
}

/// A gap that only a restart closes, unless the caller offers more.
pub(crate) fn gap(what: impl Display) -> Fault {
    advise_restart(Fault::new(FaultKind::Gap, format!("{what}, so changes may have been missed")))
}

pub(crate) fn advise_restart(gap: Fault) -> Fault {
    gap.advise(Remedy::Restart, |restart| {
        format!("; to go on from the tables as they are now, run {restart}")
    })
}

pub(crate) fn unexpected(what: impl Display) -> Fault {
    let message = format!(
        "PostgreSQL sent {what}, which does not fit its protocol; connect to the server itself, \
         not to a pooler or proxy"
    );
    Fault::new(FaultKind::Failed, message)
}
