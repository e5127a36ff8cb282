//! Sets capture up, and asks things of it through the database.

use std::time::Duration;

use serde_json::json;
use tjnl_model::admin::{
    Admin, Finding, Install, Installed, Lag, Owner, Severity, SnapshotRequest,
};
use tjnl_model::source::Source;
use tjnl_model::view::{Barrier, View};
use tjnl_model::{Checkpoint, Fault, FaultKind, Remedy};
use tjnl_pg_connect::Wire;

use crate::catalog::{Catalog, CatalogTable, Heading};
use crate::installation::Installation;
use crate::lsn::Lsn;
use crate::marker::{self, MAX_REQUEST_BYTES};
use crate::namesakes::NameLock;
use crate::objects::{self, Notice};
use crate::position::{PostgresPosition, Request};
use crate::source::PostgresSource;
use crate::view::{PostgresBarrier, PostgresView};
use crate::{check, continuity, install, publication, snapshot_job, status};

/// A monitor wants its answer sooner than capture gives up.
const STATUS_PATIENCE: Duration = Duration::from_secs(10);

/// Administers one system's capture in one PostgreSQL database.
///
/// Its slot, its publication and its schema are all named `tjnl_SYSTEM_JOURNALID`, so no other system's are
/// ever touched. It holds no connection between calls, but for the one that `namesakes` leaves.
#[derive(Debug)]
pub struct PostgresAdmin {
    installation: Installation,
    /// Where our last request for a snapshot lies in the log.
    requested: Option<Lsn>,
    /// A place after the commit of our last request. Others may commit between a request and its commit.
    request_end: Lsn,
    /// A place just after our last checkpoint, and its name and id.
    issued: Option<(Lsn, (String, Option<String>))>,
    name_lock: Option<NameLock>,
}

impl PostgresAdmin {
    /// Reads a `postgres://` URL as libpq would, and does not connect yet.
    pub fn new(url: &str, owner: Owner) -> Result<Self, Fault> {
        let installation = Installation::new(url, owner)?;
        Ok(Self {
            installation,
            requested: None,
            request_end: Lsn(0),
            issued: None,
            name_lock: None,
        })
    }

    /// Sets how much WAL one step through a backlog takes in, and so about how much room the server
    /// needs for its temporary file. The default is 1 GiB. With 0 a backlog is streamed, which is slower.
    #[must_use]
    pub fn backlog_step_bytes(mut self, bytes: u64) -> Self {
        self.installation.backlog_step_bytes = bytes;
        self
    }

    /// Connects to write a marker, unless there is no slot that would bring it to us.
    fn for_markers(&self) -> Result<Wire, Fault> {
        let mut sql = self.installation.client()?;
        if continuity::slot(&mut sql, &self.installation)?.is_none_or(|slot| slot.loss.is_some()) {
            let message = format!(
                "{} has no working replication slot for this system; run {}, with {} if it had \
                 one before",
                self.installation.target,
                Remedy::Init,
                Remedy::RestartOptions
            );
            let fault = Fault::new(FaultKind::Failed, message);
            return Err(fault.with_remedies([Remedy::Init, Remedy::Restart]));
        }
        objects::ensure(&mut sql, &self.installation)?;
        Ok(sql)
    }

    fn findings(&self, previous: Option<&PostgresPosition>) -> Result<Vec<Finding>, Fault> {
        let survey =
            install::survey(&mut self.installation.client()?, &self.installation, previous)?;
        let limits = survey.for_snapshots.into_iter().map(|f| check::at_most(Severity::Warning, f));
        Ok(survey.findings.into_iter().chain(limits).collect())
    }
}

impl Admin for PostgresAdmin {
    fn check(&mut self) -> Result<Vec<Finding>, Fault> {
        self.findings(None)
    }

    fn check_restart(&mut self, previous_position: &[u8]) -> Result<Vec<Finding>, Fault> {
        self.findings(PostgresPosition::decode(previous_position).ok().as_ref())
    }

    fn namesakes(&mut self) -> Result<Vec<Finding>, Fault> {
        let lock = self.name_lock.take().map_or_else(|| NameLock::take(&self.installation), Ok)?;
        self.name_lock.insert(lock).others(&self.installation)
    }

    fn install(&mut self, options: &Install) -> Result<Installed, Fault> {
        install::install(&self.installation, options)
    }

    fn open(&mut self, position: &[u8]) -> Result<Box<dyn Source>, Fault> {
        Ok(Box::new(PostgresSource::open(
            self.installation.clone(),
            PostgresPosition::decode(position)?,
        )?))
    }

    fn detach(&mut self) -> Result<Vec<String>, Fault> {
        install::remove(&mut self.installation.client()?, &self.installation)
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        let (name, id) = (checkpoint.name(), checkpoint.id());
        let issued = json!({"name": name, "id": id, "may_wait": true});
        let lsn =
            marker::issue(&mut self.for_markers()?, &self.installation, "checkpoint", &issued)?;
        self.issued = Some((lsn, (name.to_owned(), id.map(str::to_owned))));
        Ok(())
    }

    fn checkpoint_is_pending(&mut self, position: &[u8]) -> Result<bool, Fault> {
        let position = PostgresPosition::decode_without_ledger(position)?;
        self.issued.as_ref().map_or(Ok(()), |(lsn, _)| check_understood(&position, *lsn))?;
        Ok(self.issued.as_ref().is_some_and(|(lsn, checkpoint)| {
            !position.has_read(*lsn) || position.waiting_checkpoints.contains(checkpoint)
        }))
    }

    fn snapshot_failure(&mut self, position: &[u8]) -> Result<Option<String>, Fault> {
        let position = PostgresPosition::decode(position)?;
        self.requested.map_or(Ok(()), |lsn| check_understood(&position, lsn))?;
        if self.requested.is_some_and(|lsn| position.withdrawn.contains(&lsn)) {
            return Ok(Some("the snapshot was withdrawn before it reached the journal".to_owned()));
        }
        let request = position.requests.iter().find(|request| Some(request.lsn) == self.requested);
        let left =
            request.into_iter().flat_map(|request| snapshot_job::wanted_by(request, &position));
        Ok(left.filter_map(|oid| position.ledger.get(oid)).next().map(|account| {
            format!(
                "{} could not be read, and {} says why; the request stands, and {} tries again \
                 until {} withdraws it",
                account.form.name,
                Remedy::Status,
                Remedy::Run,
                Remedy::WithdrawSnapshots
            )
        }))
    }

    fn withdraw_snapshots(&mut self) -> Result<bool, Fault> {
        Notice::Withdrawn.post(&mut self.for_markers()?, &self.installation).map(|()| true)
    }

    fn accept_table_changes(&mut self) -> Result<bool, Fault> {
        let sql = &mut self.for_markers()?;
        marker::issue(sql, &self.installation, "accept", &json!(null))?;
        Notice::Answered.post(sql, &self.installation).map(|()| true)
    }

    fn snapshot(&mut self, request: &SnapshotRequest) -> Result<(), Fault> {
        let refuse = |message: String| Err(Fault::new(FaultKind::Config, message));
        if request.tables.iter().map(|table| table.len() + 3).sum::<usize>() > MAX_REQUEST_BYTES {
            return refuse(
                "the list of tables is over 64 KiB; use patterns with * to shorten it".to_owned(),
            );
        }
        let (installation, sql) = (&self.installation, &mut self.for_markers()?);
        let server = check::server(sql, installation)?;
        let mut tables = Catalog::read(sql, installation)?.tables;
        tables.retain(|table| check::is_candidate(&installation.scope, table));
        if let Some(pattern) = request.unmatched(tables.iter().map(CatalogTable::schema_and_name)) {
            return refuse(format!("no captured table matches {pattern:?}; check `tables`"));
        }
        // Capture cannot pass a snapshot that it cannot take, so that must be known now.
        let mut lacks = server.for_snapshots;
        for table in &tables {
            let is_wanted = request.has_table(Some(&table.schema), &table.name);
            if is_wanted && table.is_published() {
                lacks.extend(check::unreadable(&server.role, table));
            } else if is_wanted && !request.tables.is_empty() {
                lacks.extend(publication::obstacles(installation, &server.role, table));
            }
        }
        check::refuse(&lacks)?;
        let (tables, only_queue) = (request.tables.clone(), request.only_queue.clone());
        let lsn = marker::request(
            sql,
            installation,
            &Request { tables, only_queue, ..Request::default() },
        )?;
        Notice::Answered.post(sql, installation)?;
        self.request_end = marker::flush(sql, installation)?;
        self.requested = Some(lsn);
        Ok(())
    }

    fn view(&mut self, position: &[u8]) -> Result<Box<dyn View>, Fault> {
        Ok(Box::new(PostgresView::open(&self.installation, &PostgresPosition::decode(position)?)?))
    }

    fn barrier(&mut self) -> Result<Box<dyn Barrier>, Fault> {
        Ok(Box::new(PostgresBarrier(marker::flush(&mut self.for_markers()?, &self.installation)?)))
    }

    fn lag(&mut self, position: &[u8]) -> Result<Lag, Fault> {
        let target = self.installation.target.clone().patience(STATUS_PATIENCE);
        let (installation, mut position) = (
            &Installation { target, ..self.installation.clone() },
            PostgresPosition::decode(position)?,
        );
        let (mut lag, wire) = (Lag::default(), &mut installation.wire()?);
        if self.requested.is_none() {
            let withdrawn = Heading::read(wire, installation)?.withdrawn;
            position.withdraw_requests(withdrawn);
            position.first_snapshot &= withdrawn == Lsn(0);
        }
        // The request is safe in the position only once its whole transaction has been read.
        lag.snapshot_pending = match self.requested {
            Some(lsn) => {
                let is_served = |request: &Request| request.lsn == lsn && !request.is_stuck;
                !position.has_read(self.request_end) || position.requests.iter().any(is_served)
            }
            None => position.owes_snapshot(),
        };
        let server = continuity::identify(wire)?;
        match continuity::verify(wire, installation, &server, &position) {
            Ok(slot) => {
                lag.is_past_position = slot.is_past(&position);
                lag.pending_bytes = Some(server.flushed.0.saturating_sub(position.lsn.0));
                lag.retained_bytes = Some(server.flushed.0.saturating_sub(slot.restart.0));
            }
            Err(gap) if gap.kind() == FaultKind::Gap => {
                lag.findings.push(Finding::gap(&gap));
                return Ok(lag);
            }
            Err(fault) => return Err(fault),
        }
        lag.findings.extend(status::findings(wire, installation, &position)?);
        Ok(lag)
    }
}

/// A capture of the release before reads past our markers, and ignores them.
fn check_understood(position: &PostgresPosition, marker: Lsn) -> Result<(), Fault> {
    if position.needs_upgrade() && position.has_read(marker) {
        let message = format!(
            "{} is of an older release, and has ignored this command; start it again, then repeat \
             the command",
            Remedy::RestartProcess
        );
        return Err(Fault::new(FaultKind::Failed, message).remedy(Remedy::RestartProcess));
    }
    Ok(())
}
