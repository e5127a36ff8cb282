//! `tjnl status`.

pub(super) mod metrics;
mod text;

use anyhow::Result;
use clap::Args;
use tjnl_system::status::HealthLimits;

use crate::config::{Interval, Size};
use crate::exit::{Done, usage};
use crate::global::Global;
use crate::host;
use crate::output::{self, unless_closed};

#[derive(Args)]
pub(crate) struct Status {
    /// Print only the verdict and the problems, and exit with 1 if there are any
    #[arg(long)]
    check: bool,
    /// Print metrics in Prometheus's text format
    #[arg(long)]
    prometheus: bool,
    #[command(flatten)]
    limits: Limits,
}

#[derive(Args)]
#[command(next_help_heading = "What is healthy")]
pub(super) struct Limits {
    /// A stage that is stopped is no problem, as where cron starts it
    #[arg(long)]
    allow_stopped: bool,
    /// The longest that anything may wait in the journal, or in a queue
    #[arg(long, value_name = "TIME")]
    max_age: Option<Interval>,
    /// The most changes that may wait in SQLite or SQL Server
    #[arg(long, value_name = "COUNT")]
    max_pending_changes: Option<u64>,
    /// The most log that capture may have yet to read in PostgreSQL, MySQL or MariaDB
    #[arg(long, value_name = "SIZE")]
    max_pending_bytes: Option<Size>,
    /// The most that the database may keep for capture
    #[arg(long, value_name = "SIZE")]
    max_retained_bytes: Option<Size>,
    /// The most of the journal that may wait for a queue
    #[arg(long, value_name = "SIZE")]
    max_undistributed_bytes: Option<Size>,
    /// The most messages that a queue may hold
    #[arg(long, value_name = "COUNT")]
    max_messages: Option<u64>,
    /// The least that must be free on each disk that the system writes to
    #[arg(long, value_name = "SIZE", default_value = "16MiB")]
    min_free_bytes: Size,
}

impl Status {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        if self.prometheus && global.json {
            return Err(usage("give --prometheus or --json, and not both").into());
        }
        let report = host::open(global)?.status(&self.limits.into())?;
        unless_closed(match global.json {
            true => global.output().result("", &report),
            false if self.prometheus => output::write(metrics::render(&report).as_bytes()),
            false => output::write(text::render(&report, !self.check).as_bytes()),
        })?;
        Ok(if self.check && !report.healthy { Done::Unhealthy } else { Done::Ok })
    }
}

impl From<Limits> for HealthLimits {
    fn from(given: Limits) -> Self {
        let bytes = |size: Option<Size>| size.map(|size| size.0);
        let mut limits = Self::default();
        limits.allow_stopped = given.allow_stopped;
        limits.max_age = given.max_age.map(|age| age.0);
        limits.max_pending_changes = given.max_pending_changes;
        limits.max_pending_bytes = bytes(given.max_pending_bytes);
        limits.max_retained_bytes = bytes(given.max_retained_bytes);
        limits.max_undistributed_bytes = bytes(given.max_undistributed_bytes);
        limits.max_messages = given.max_messages;
        limits.min_free_bytes = given.min_free_bytes.0;
        limits
    }
}
