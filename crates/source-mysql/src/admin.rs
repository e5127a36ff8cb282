//! Sets capture up, and asks things of it through the database.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use tjnl_endpoint::SecretUrl;
use tjnl_model::admin::{
    Admin, Finding, Install, Installed, Lag, Owner, Severity, SnapshotRequest,
};
use tjnl_model::source::Source;
use tjnl_model::view::{Barrier, View};
use tjnl_model::{Checkpoint, Fault, FaultKind};
use tjnl_mysql_connect::Connection;

use crate::home::{self, Home};
use crate::position::Position;
use crate::requests::{self, Request};
use crate::settings::Settings;
use crate::site::Site;
use crate::table_checks::Exclusions;
use crate::view::{MysqlBarrier, MysqlView};
use crate::{catalog, check, install, lag, objects, rights, stream, table_checks};

/// A monitor wants its answer sooner than capture gives up.
const STATUS_PATIENCE: Duration = Duration::from_secs(10);

/// Administers one system's capture of one MySQL or MariaDB database.
///
/// It holds no connection between calls, but for the one that `namesakes` leaves.
pub struct MysqlAdmin {
    site: Site,
    /// The numbers of our last requests.
    last_snapshot: Option<u64>,
    last_checkpoint: Option<u64>,
    /// A session that holds the lock on the system's name.
    name_lock: Option<Connection>,
    /// The last check, if it found no lack and no `install` has followed it. That need not repeat it.
    passed: Option<Exclusions>,
}

impl MysqlAdmin {
    /// Reads a `mysql://` or `mariadb://` URL and the option files, and does not connect yet.
    pub fn new(url: &str, owner: Owner) -> Result<Self, Fault> {
        Site::new(&SecretUrl::new(url), Path::new(""), owner, Settings::default()).map(Self::at)
    }

    /// Sets the choices.
    #[must_use]
    pub fn settings(mut self, settings: Settings) -> Self {
        self.site.settings = settings;
        self.passed = None;
        self
    }

    pub(crate) fn at(site: Site) -> Self {
        Self { site, last_snapshot: None, last_checkpoint: None, name_lock: None, passed: None }
    }

    fn check_all(&mut self, exclusions: Exclusions) -> Result<Vec<Finding>, Fault> {
        self.passed = None;
        let findings =
            check::all(&mut self.site.connect_without_rights()?, &self.site, exclusions)?;
        self.passed = findings.iter().all(|it| it.severity != Severity::Lack).then_some(exclusions);
        Ok(findings)
    }

    /// Connects to write a request, unless the log would not bring it to capture as it was written.
    fn for_requests(&self) -> Result<Connection, Fault> {
        let mut sql = self.site.connect()?;
        check::losses(&mut sql)?;
        check::refuse(&check::server(&mut sql, &self.site)?)?;
        check::refuse(&rights::on_home(&mut sql, &self.site, true)?)?;
        objects::registration(&mut sql, &self.site)?
            .ok_or_else(|| objects::not_installed(&self.site))?;
        let home = Home::read(&mut sql, &self.site)?;
        check::refuse(&home.damage(&self.site).filter(|_| !home.has_table("requests")))?;
        Ok(sql)
    }

    fn issue(&self, request: &Request) -> Result<u64, Fault> {
        requests::issue(&mut self.for_requests()?, &self.site, request)
    }
}

impl Admin for MysqlAdmin {
    fn check(&mut self) -> Result<Vec<Finding>, Fault> {
        self.check_all(Exclusions::MustMatch)
    }

    fn check_restart(&mut self, _: &[u8]) -> Result<Vec<Finding>, Fault> {
        self.check_all(Exclusions::MayBeRemembered)
    }

    fn namesakes(&mut self) -> Result<Vec<Finding>, Fault> {
        let site = &self.site;
        let mut sql = self.name_lock.take().map_or_else(|| site.connect_without_rights(), Ok)?;
        let busy = "another process is starting capture for a system of this name";
        home::take_lock(&mut sql, &format!("{} {}", site.owner.system, site.home()), 0, busy)?;
        let sql = self.name_lock.insert(sql);
        // The check that follows refuses a home that cannot be used, and names every other lack too.
        if rights::to_see_home(sql, site)?.is_some()
            || Home::read(sql, site)?.obstacle(site).is_some()
        {
            return Ok(Vec::new());
        }
        objects::namesakes(sql, site)
    }

    fn install(&mut self, options: &Install) -> Result<Installed, Fault> {
        install::install(&self.site, options, self.passed.take())
    }

    fn open(&mut self, position: &[u8]) -> Result<Box<dyn Source>, Fault> {
        let mut sql = self.site.connect()?;
        check::losses(&mut sql)?;
        check::refuse(&check::lasting_rights(&mut sql, &self.site)?)?;
        drop(sql);
        stream::open(self.site.clone(), position)
    }

    fn detach(&mut self) -> Result<Vec<String>, Fault> {
        install::detach(&self.site)
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.last_checkpoint = Some(self.issue(&Request::Checkpoint(checkpoint.clone()))?);
        Ok(())
    }

    fn snapshot(&mut self, request: &SnapshotRequest) -> Result<(), Fault> {
        let (site, sql) = (&self.site, &mut self.for_requests()?);
        check::refuse(&rights::on_database(sql, site)?)?;
        // A request for all tables sends those that can be sent.
        if !request.tables.is_empty() {
            let mut tables = catalog::read(sql, site, None)?;
            tables.retain(|table| site.takes(&table.name) && request.has_table(None, &table.name));
            if let Some(pattern) = request.unmatched(tables.iter().map(|it| (None, &*it.name))) {
                let message = format!("no captured table matches {pattern:?}; check `tables`");
                return Err(Fault::new(FaultKind::Config, message));
            }
            check::refuse(&table_checks::problems(&tables))?;
        }
        self.last_snapshot = Some(requests::issue(sql, site, &Request::Snapshot(request.clone()))?);
        Ok(())
    }

    fn checkpoint_is_pending(&mut self, position: &[u8]) -> Result<bool, Fault> {
        let Some(number) = self.last_checkpoint else { return Ok(false) };
        Ok(!Position::decode(position)?.has_answered(number))
    }

    fn snapshot_failure(&mut self, position: &[u8]) -> Result<Option<String>, Fault> {
        let Some(number) = self.last_snapshot else { return Ok(None) };
        Ok(Position::decode(position)?.snapshot_failure(number))
    }

    fn withdraw_snapshots(&mut self) -> Result<bool, Fault> {
        self.issue(&Request::Withdraw).map(|_| true)
    }

    fn accept_table_changes(&mut self) -> Result<bool, Fault> {
        self.issue(&Request::Accept).map(|_| true)
    }

    fn lag(&mut self, position: &[u8]) -> Result<Lag, Fault> {
        let mut site = self.site.clone();
        site.target = site.target.patience(STATUS_PATIENCE);
        lag::measure(&site, &Position::decode(position)?, self.last_snapshot)
    }

    fn view(&mut self, position: &[u8]) -> Result<Box<dyn View>, Fault> {
        Ok(Box::new(MysqlView::open(&self.site, &Position::decode(position)?)?))
    }

    fn barrier(&mut self) -> Result<Box<dyn Barrier>, Fault> {
        Ok(Box::new(MysqlBarrier(self.issue(&Request::Barrier)?)))
    }
}

impl fmt::Debug for MysqlAdmin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MysqlAdmin").field("site", &self.site).finish_non_exhaustive()
    }
}
