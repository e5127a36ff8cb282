//! A database, an application that writes to it, and a journal.

use tjnl_model::admin::{Admin, Install, Owner, Severity};
use tjnl_model::scope::{Definition, Scope};
use tjnl_model::{Fault, FaultKind, Remedy, Value};
use tjnl_source_mssql::MssqlAdmin;
use tjnl_testkit::mssql::{Client, Database};
use tjnl_testkit::{OwnedChange, OwnedValue, Recorded, Recorder};

pub(crate) const ITEMS: &str = "CREATE TABLE items (id bigint PRIMARY KEY, note nvarchar(max))";

pub(crate) struct Rig {
    pub(crate) sessions: [Client; 2],
    pub(crate) admin: MssqlAdmin,
    pub(crate) journal: Recorder,
    pub(crate) database: Database,
}

pub(crate) fn admin(url: &str, system: &str, journal_id: u128) -> MssqlAdmin {
    MssqlAdmin::new(url, Owner::new(system, journal_id, Scope::everything())).unwrap()
}

/// The catalog's dates move in steps of 3 ms.
pub(crate) fn let_the_catalogs_clock_tick() {
    std::thread::sleep(std::time::Duration::from_millis(50));
}

impl Rig {
    /// Runs `schema`, and does not start capture.
    pub(crate) fn new(schema: &str) -> Self {
        let database = Database::create();
        let (sessions, admin) =
            ([(); 2].map(|()| database.connect()), admin(database.url(), "T", 1));
        let mut rig = Self { sessions, admin, journal: Recorder::default(), database };
        rig.sql(schema);
        rig
    }

    pub(crate) fn started(schema: &str) -> Self {
        let mut rig = Self::new(schema);
        rig.install(|_| {});
        rig
    }

    /// As if tjnl were started again with these capture definitions.
    pub(crate) fn configure(&mut self, definitions: impl IntoIterator<Item = Definition>) {
        let owner = Owner::new("T", 1, Scope::new(definitions));
        self.admin = MssqlAdmin::new(self.database.url(), owner).unwrap();
    }

    pub(crate) fn install(&mut self, choose: impl FnOnce(&mut Install)) -> Vec<u8> {
        let mut options = Install::default();
        options.previous_position.clone_from(&self.journal.position);
        choose(&mut options);
        self.journal.position.insert(self.admin.install(&options).unwrap().position).clone()
    }

    #[track_caller]
    pub(crate) fn sql(&mut self, sql: &str) -> Vec<i64> {
        self.sessions[0].run(sql).unwrap()
    }

    #[track_caller]
    pub(crate) fn other(&mut self, sql: &str) -> Vec<i64> {
        self.sessions[1].run(sql).unwrap()
    }

    pub(crate) fn position(&self) -> Vec<u8> {
        self.journal.position.clone().unwrap()
    }

    /// Captures until idle, and returns what is new, an entry a line.
    pub(crate) fn try_capture(&mut self) -> Result<Vec<String>, Fault> {
        let before = self.journal.entries.len();
        let mut source = self.admin.open(&self.position())?;
        self.journal.read_until(&mut *source, |_, batch| batch.idle)?;
        Ok(self.journal.entries[before..].iter().map(describe).collect())
    }

    #[track_caller]
    pub(crate) fn capture(&mut self) -> Vec<String> {
        self.try_capture().unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_gap(&mut self, words: &str) {
        let fault = self.try_capture().unwrap_err();
        let message = fault.to_string();
        assert_eq!(fault.kind(), FaultKind::Gap, "{message}");
        assert!(
            message.contains(words) && fault.remedies().contains(&Remedy::Restart),
            "{message}"
        );
    }

    #[track_caller]
    pub(crate) fn assert_held(&mut self, words: &str) {
        let fault = self.try_capture().unwrap_err();
        let message = fault.to_string();
        assert_eq!(fault.kind(), FaultKind::Transient, "{message}");
        assert!(message.contains(words) && message.contains("capture is held"), "{message}");
        self.assert_unhealthy(words);
    }

    #[track_caller]
    pub(crate) fn assert_unhealthy(&mut self, words: &str) {
        let findings = self.admin.lag(&self.position()).unwrap().findings;
        let mut lacks = findings.iter().filter(|finding| finding.severity == Severity::Lack);
        assert!(lacks.any(|lack| lack.message.contains(words)), "{findings:?}");
    }

    /// What `status` would say.
    pub(crate) fn status(&mut self) -> String {
        format!("{:?}", self.admin.lag(&self.position()).unwrap().findings)
    }
}

/// Such as `-1,a +2,a 3,b>3,c`. A snapshot is `clear` and then rows after `=`.
pub(crate) fn describe(entry: &Recorded) -> String {
    let change = |change: &OwnedChange| match change {
        OwnedChange::Insert { new } => format!("+{}", row(new)),
        OwnedChange::Delete { old } => format!("-{}", row(old)),
        OwnedChange::Update { old, new } => format!("{}>{}", row(old.as_ref().unwrap()), row(new)),
        OwnedChange::Snapshot { row: values } => format!("={}", row(values)),
        OwnedChange::Truncate => "clear".to_owned(),
    };
    match entry {
        Recorded::Checkpoint(checkpoint) => checkpoint.to_string(),
        Recorded::Transaction(changes, _) => {
            changes.iter().map(|(_, c)| change(c)).collect::<Vec<_>>().join(" ")
        }
    }
}

fn row(values: &[OwnedValue]) -> String {
    let text = |value: &OwnedValue| match value.value() {
        Value::Int(number) => number.to_string(),
        Value::Text(text) | Value::Decimal(text) => text.to_owned(),
        other => format!("{other:?}"),
    };
    values.iter().map(text).collect::<Vec<_>>().join(",")
}
