//! A database, a system that captures it, and what has arrived, as short lines of text.

use tjnl_model::admin::{Admin, Install, Installed, Owner, SnapshotRequest};
use tjnl_model::scope::Scope;
use tjnl_model::source::Source;
use tjnl_model::{Fault, TableChange};
use tjnl_source_mysql::{Cascades, MysqlAdmin, Settings};
use tjnl_testkit::Recorder;
use tjnl_testkit::mysql::{Database, Kind, Server};
pub(crate) use tjnl_testkit::source_contract::runs::{assert_has, eventually, lines_of};

pub(crate) struct System {
    pub(crate) db: Database,
    pub(crate) admin: MysqlAdmin,
    pub(crate) journal: Recorder,
    /// The tables that the last run could not bring up to date.
    pub(crate) stale: Vec<TableChange>,
    url: String,
    owner: Owner,
    settings: Settings,
}

/// Runs a test on MySQL and then on MariaDB. The output of one that fails says where it was.
pub(crate) fn on_both(mut test: impl FnMut(Kind)) {
    for kind in Kind::ALL {
        eprintln!("on {kind:?}");
        test(kind);
    }
}

impl System {
    /// A new database of the shared server, in which nothing is installed.
    pub(crate) fn new(kind: Kind, schema: &str) -> Self {
        Self::on(Server::shared(kind), schema)
    }

    /// The same, captured from now on with no snapshot.
    pub(crate) fn started(kind: Kind, schema: &str) -> Self {
        let mut system = Self::new(kind, schema);
        system.install(|_| {}).unwrap();
        system
    }

    pub(crate) fn on(server: &Server, schema: &str) -> Self {
        let db = server.database();
        db.execute(schema);
        let (url, owner) =
            (db.url(), Owner::new("TRM001", fastrand::u128(..), Scope::everything()));
        let admin = MysqlAdmin::new(&url, owner.clone()).unwrap();
        let (journal, stale, settings) = Default::default();
        Self { db, admin, journal, stale, url, owner, settings }
    }

    /// The database that holds tjnl's objects.
    pub(crate) fn home(&self) -> String {
        format!("tjnl_{}", self.db.name())
    }

    pub(crate) fn set_scope(&mut self, scope: Scope) {
        self.owner.scope = scope;
        self.renew_admin();
    }

    pub(crate) fn set_cascades(&mut self, cascades: Cascades) {
        self.settings.cascades = Some(cascades);
        self.renew_admin();
    }

    /// Has tjnl connect to another address. `db` stays where it was.
    pub(crate) fn move_to(&mut self, url: &str) {
        url.clone_into(&mut self.url);
        self.renew_admin();
    }

    fn renew_admin(&mut self) {
        let admin = MysqlAdmin::new(&self.url, self.owner.clone()).unwrap();
        self.admin = admin.settings(self.settings);
    }

    /// Runs statements as root in a new session, and returns the first value of the last row.
    #[track_caller]
    pub(crate) fn sql(&self, sql: &str) -> String {
        let rows = self.db.connect().query(sql).expect(sql);
        rows.last().and_then(|row| row.optional(0).unwrap()).unwrap_or_default().to_owned()
    }

    pub(crate) fn install(&mut self, set: impl FnOnce(&mut Install)) -> Result<Installed, Fault> {
        self.journal.install(&mut self.admin, set)
    }

    /// Starts capture again after a gap, with a snapshot.
    pub(crate) fn restart(&mut self) {
        let previous = self.journal.position.clone();
        let installed = self.install(|options| {
            (options.restart, options.snapshot, options.has_gap) = (true, true, true);
            options.previous_position = previous;
        });
        installed.unwrap();
    }

    pub(crate) fn request(&mut self, tables: &[&str], queue: Option<&str>) -> Result<(), Fault> {
        let mut request = SnapshotRequest::default();
        request.tables = tables.iter().map(ToString::to_string).collect();
        request.only_queue = queue.map(String::from);
        self.admin.snapshot(&request)
    }

    pub(crate) fn open(&mut self) -> Result<Box<dyn Source>, Fault> {
        self.journal.reopen(&mut self.admin)
    }

    /// One run of capture. Each transaction or checkpoint that it brought is a line.
    pub(crate) fn try_run(&mut self) -> Result<Vec<String>, Fault> {
        self.stale = self.journal.run_once(&mut self.admin)?;
        Ok(self.take_lines())
    }

    #[track_caller]
    pub(crate) fn run(&mut self) -> Vec<String> {
        self.try_run().unwrap()
    }

    pub(crate) fn take_lines(&mut self) -> Vec<String> {
        self.journal.take_lines()
    }

    /// What `status` would say.
    pub(crate) fn status(&mut self) -> String {
        lines_of(&self.admin.lag(self.journal.position.as_ref().unwrap()).unwrap().findings)
    }
}
