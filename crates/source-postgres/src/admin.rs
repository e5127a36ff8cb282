//! Sets capture up, and asks things of it through the database.

use std::time::Duration;

use serde_json::json;
use tjnl_model::admin::{
    Admin, Finding, Install, Installed, Lag, Owner, Severity, SnapshotRequest,
};
use tjnl_model::scope::table_matches;
use tjnl_model::source::Source;
use tjnl_model::{Checkpoint, Fault, FaultKind};
use tjnl_pg_connect::Wire;

use crate::catalog::{Catalog, Entry, Heading};
use crate::lsn::Lsn;
use crate::marker::{self, MAX_REQUEST_BYTES};
use crate::objects::{self, Notice};
use crate::position::{Position, Request};
use crate::site::Site;
use crate::source::PostgresSource;
use crate::{check, continuity, install, job, publication, status};

/// A monitor wants its answer sooner than capture gives up.
const STATUS_PATIENCE: Duration = Duration::from_secs(10);

/// Administers one system's capture in one PostgreSQL database.
///
/// Its slot, its publication and its schema are all named `tjnl_SYSTEM_JOURNALID`, so no other system's are
/// ever touched. It holds no connection between calls.
#[derive(Debug)]
pub struct PostgresAdmin {
    site: Site,
    /// Where our last request for a snapshot lies in the log.
    requested: Option<Lsn>,
    /// A place just after our last checkpoint, and its name and id.
    issued: Option<(Lsn, (String, Option<String>))>,
}

impl PostgresAdmin {
    /// Reads a `postgres://` URL as libpq would, and does not connect yet.
    pub fn new(url: &str, owner: Owner) -> Result<Self, Fault> {
        Ok(Self { site: Site::new(url, owner)?, requested: None, issued: None })
    }

    /// Sets how much WAL one step through a backlog takes in, and so about how much room the server
    /// needs for its temporary file. The default is 1 GiB. With 0 a backlog is streamed, which is slower.
    #[must_use]
    pub fn backlog_step_bytes(mut self, bytes: u64) -> Self {
        self.site.backlog_step_bytes = bytes;
        self
    }

    /// Connects to write a marker, unless there is no slot that would bring it to us.
    fn for_markers(&self) -> Result<Wire, Fault> {
        let mut sql = self.site.client()?;
        if continuity::slot(&mut sql, &self.site)?.is_none_or(|slot| slot.loss.is_some()) {
            let message = format!(
                "{} has no working replication slot for this system; run `tjnl init`, with \
                 `--restart --snapshot` if it had one before",
                self.site.target
            );
            return Err(Fault::new(FaultKind::Failed, message));
        }
        objects::ensure(&mut sql, &self.site)?;
        Ok(sql)
    }
}

impl Admin for PostgresAdmin {
    fn check(&mut self) -> Result<Vec<Finding>, Fault> {
        let survey = install::survey(&mut self.site.client()?, &self.site)?;
        let limits = survey.for_snapshots.into_iter().map(|f| check::at_most(Severity::Warning, f));
        Ok(survey.findings.into_iter().chain(limits).collect())
    }

    fn install(&mut self, options: &Install) -> Result<Installed, Fault> {
        install::install(&self.site, options)
    }

    fn open(&mut self, position: &[u8]) -> Result<Box<dyn Source>, Fault> {
        Ok(Box::new(PostgresSource::open(self.site.clone(), Position::decode(position)?)?))
    }

    fn detach(&mut self) -> Result<Vec<String>, Fault> {
        install::remove(&mut self.site.client()?, &self.site)
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        let (name, id) = (checkpoint.name(), checkpoint.id());
        let issued = json!({"name": name, "id": id, "may_wait": true});
        let lsn = marker::issue(&mut self.for_markers()?, &self.site, "checkpoint", &issued)?;
        self.issued = Some((lsn, (name.to_owned(), id.map(str::to_owned))));
        Ok(())
    }

    fn checkpoint_is_pending(&mut self, position: &[u8]) -> Result<bool, Fault> {
        let position = Position::decode_without_ledger(position)?;
        self.issued.as_ref().map_or(Ok(()), |(lsn, _)| check_understood(&position, *lsn))?;
        Ok(self.issued.as_ref().is_some_and(|(lsn, checkpoint)| {
            !position.has_read(*lsn) || position.waiting_checkpoints.contains(checkpoint)
        }))
    }

    fn snapshot_failure(&mut self, position: &[u8]) -> Result<Option<String>, Fault> {
        let position = Position::decode(position)?;
        self.requested.map_or(Ok(()), |lsn| check_understood(&position, lsn))?;
        if self.requested.is_some_and(|lsn| position.withdrawn.contains(&lsn)) {
            return Ok(Some("the snapshot was withdrawn before it reached the journal".to_owned()));
        }
        let request = position.requests.iter().find(|request| Some(request.lsn) == self.requested);
        let left = request.into_iter().flat_map(|request| job::wanted_by(request, &position));
        Ok(left.filter_map(|oid| position.ledger.get(oid)).next().map(|account| {
            format!(
                "{} could not be read, and `tjnl status` says why; the request stands, and `tjnl \
                 run` tries again until `tjnl snapshot --cancel` withdraws it",
                account.form.name
            )
        }))
    }

    fn withdraw_snapshots(&mut self) -> Result<bool, Fault> {
        Notice::Withdrawn.post(&mut self.for_markers()?, &self.site).map(|()| true)
    }

    fn accept_table_changes(&mut self) -> Result<bool, Fault> {
        let sql = &mut self.for_markers()?;
        marker::issue(sql, &self.site, "accept", &json!(null))?;
        Notice::Answered.post(sql, &self.site).map(|()| true)
    }

    fn snapshot(&mut self, request: &SnapshotRequest) -> Result<(), Fault> {
        let refuse = |message: String| Err(Fault::new(FaultKind::Config, message));
        if request.tables.iter().map(|table| table.len() + 3).sum::<usize>() > MAX_REQUEST_BYTES {
            return refuse("the list of tables is over 64 KiB; use patterns".to_owned());
        }
        let (site, sql) = (&self.site, &mut self.for_markers()?);
        let server = check::server(sql, site)?;
        let mut tables = Catalog::read(sql, site)?.tables;
        tables.retain(|table| check::is_candidate(&site.scope, table));
        let matches = |pattern: &str, t: &Entry| table_matches(pattern, Some(&t.schema), &t.name);
        if let Some(pattern) = request.tables.iter().find(|p| !tables.iter().any(|t| matches(p, t)))
        {
            return refuse(format!("no captured table matches {pattern:?}; check `tables`"));
        }
        // Capture cannot pass a snapshot that it cannot take, so that must be known now.
        let mut lacks = server.for_snapshots;
        for table in &tables {
            let is_named = request.tables.iter().any(|pattern| matches(pattern, table));
            if table.is_published() && (is_named || request.tables.is_empty()) {
                lacks.extend(check::unreadable(&server.role, table));
            } else if is_named {
                lacks.extend(publication::obstacles(site, &server.role, table));
            }
        }
        check::refuse(&lacks)?;
        let (tables, only_queue) = (request.tables.clone(), request.only_queue.clone());
        let lsn =
            marker::request(sql, site, &Request { tables, only_queue, ..Request::default() })?;
        Notice::Answered.post(sql, site)?;
        self.requested = Some(lsn);
        Ok(())
    }

    fn lag(&mut self, position: &[u8]) -> Result<Lag, Fault> {
        let target = self.site.target.clone().patience(STATUS_PATIENCE);
        let (site, mut position) =
            (&Site { target, ..self.site.clone() }, Position::decode(position)?);
        let (mut lag, wire) = (Lag::default(), &mut site.wire()?);
        if self.requested.is_none() {
            let withdrawn = Heading::read(wire, site)?.withdrawn;
            position.withdraw_requests(withdrawn);
            position.first_snapshot &= withdrawn == Lsn(0);
        }
        // The request is safe in the position only once its whole transaction has been read.
        lag.snapshot_pending = match self.requested {
            Some(lsn) => {
                let is_served = |request: &Request| request.lsn == lsn && !request.is_stuck;
                !position.has_read(lsn) || position.requests.iter().any(is_served)
            }
            None => position.owes_snapshot(),
        };
        let server = continuity::identify(wire)?;
        match continuity::verify(wire, site, &server, &position) {
            Ok(slot) => {
                lag.is_past_position = slot.confirmed > position.lsn;
                lag.pending_bytes = Some(server.flushed.0.saturating_sub(position.lsn.0));
                lag.retained_bytes = Some(server.flushed.0.saturating_sub(slot.restart.0));
            }
            Err(gap) if gap.kind() == FaultKind::Gap => {
                lag.findings.push(Finding::gap(gap.to_string()));
                return Ok(lag);
            }
            Err(fault) => return Err(fault),
        }
        lag.findings.extend(status::findings(wire, site, &position)?);
        Ok(lag)
    }
}

/// A capture of the release before reads past our markers, and ignores them.
fn check_understood(position: &Position, marker: Lsn) -> Result<(), Fault> {
    if position.needs_upgrade() && position.has_read(marker) {
        let message = "the `tjnl run` that is up is of an older release, and has ignored this \
                       command; start it again, then repeat the command";
        return Err(Fault::new(FaultKind::Failed, message));
    }
    Ok(())
}
