//! One system's installation in a database.

use tjnl_model::admin::Owner;
use tjnl_model::printable;

use crate::catalog;
use crate::connection::{Connection, Row};
use crate::error::{Error, Result};
use crate::exclusions::Exclusions;
use crate::ledger::Ledger;
use crate::plan::RecordedLayout;
use crate::sql::install::FORMAT_VERSION;
use crate::sql::{self, Schema};
use crate::url::Url;
use crate::values::TextForm;

/// Two numbers that change when a table or a trigger does.
pub(crate) type Fingerprint = (i64, Option<i64>);

pub(crate) struct Database {
    pub(crate) connection: Connection,
    pub(crate) schema: Schema,
    pub(crate) owner: Owner,
    pub(crate) text_form: TextForm,
}

pub(crate) struct Server {
    pub(crate) version: String,
    pub(crate) shows_tempdb: bool,
    pub(crate) nests_triggers: bool,
    pub(crate) is_db_owner: bool,
    pub(crate) user: String,
}

pub(crate) struct Control {
    /// `None` from when a DBA has run the script until `init` takes it over.
    pub(crate) journal_id: Option<u128>,
    pub(crate) epoch: i64,
    pub(crate) acknowledged: i64,
}

/// How often capture has failed the application's statements on one table.
#[derive(PartialEq, Eq)]
pub(crate) struct Failure {
    layout: i64,
    times: i64,
    last_at: String,
    cause: String,
}

impl Database {
    pub(crate) fn connect(url: &Url, owner: &Owner) -> Result<Self> {
        let mut connection = Connection::open(url)?;
        connection.execute(sql::SESSION)?;
        let is_utf16 = connection.row(sql::catalog::TEXT_BYTES)?.int(0)? == 2;
        let text_form = if is_utf16 { TextForm::Bytes } else { TextForm::Text };
        Ok(Self {
            connection,
            schema: Schema::of_system(&owner.system),
            owner: owner.clone(),
            text_form,
        })
    }

    pub(crate) fn server(&mut self) -> Result<Server> {
        let row = self.connection.row(sql::catalog::SERVER)?;
        Ok(Server {
            version: row.text(0)?.to_owned(),
            shows_tempdb: row.flag(1)?,
            nests_triggers: self.nests_triggers()?,
            is_db_owner: row.flag(2)?,
            user: row.text(3)?.to_owned(),
        })
    }

    fn nests_triggers(&mut self) -> Result<bool> {
        self.connection.row(sql::catalog::NESTS_TRIGGERS)?.flag(0)
    }

    /// Fails if the application's triggers can write without firing ours.
    pub(crate) fn require_nesting(&mut self) -> Result<()> {
        let what = "the option `nested triggers` is off, and must be turned on: what the \
            application's own triggers write is not being captured";
        if self.nests_triggers()? { Ok(()) } else { Err(Error::gap(what)) }
    }

    pub(crate) fn fingerprint(&mut self) -> Result<Fingerprint> {
        let row = self.connection.row(sql::catalog::FINGERPRINT)?;
        Ok((row.int(0)?, row.optional_int(1)?))
    }

    /// What is installed under this system's name, if anything. Fails if another journal owns it.
    pub(crate) fn control(&mut self) -> Result<Option<Control>> {
        let control = self.any_control()?;
        match control.as_ref().and_then(|control| control.journal_id) {
            Some(other) if other != self.owner.journal_id => Err(Error::Refused(self.taken())),
            _ => Ok(control),
        }
    }

    pub(crate) fn any_control(&mut self) -> Result<Option<Control>> {
        if !self.connection.row(&sql::catalog::is_installed(&self.schema))?.flag(0)? {
            return Ok(None);
        }
        let row = self.connection.row(&sql::catalog::control(&self.schema))?;
        if row.int(0)? > FORMAT_VERSION {
            return Err(Error::Newer("capture's schema in the database"));
        }
        let journal_id = row.optional_text(1)?.map(|id| u128::from_str_radix(id, 16)).transpose();
        Ok(Some(Control {
            journal_id: journal_id.map_err(|_| Error::Damaged("the journal's id".into()))?,
            epoch: row.int(2)?,
            acknowledged: row.int(3)?,
        }))
    }

    /// As [`control`](Self::control), for a system whose capture has been started.
    pub(crate) fn started(&mut self) -> Result<Control> {
        self.control()?.ok_or_else(|| {
            let schema = self.schema.as_str();
            Error::other_database(format!("the database no longer has capture's schema {schema}"))
        })
    }

    pub(crate) fn taken(&self) -> String {
        format!(
            "another system named {} captures from this database; give this one another name",
            self.owner.system
        )
    }

    pub(crate) fn layouts(&mut self) -> Result<Vec<RecordedLayout>> {
        let recorded = |row: &Row| {
            Ok(RecordedLayout {
                id: row.int(0)?,
                is_current: row.flag(1)?,
                trigger_date: row.optional_text(2)?.map(str::to_owned),
                layout: serde_json::from_str(row.text(3)?)
                    .map_err(|error| Error::Damaged(format!("a layout: {error}")))?,
            })
        };
        self.connection.query(&sql::catalog::layouts(&self.schema))?.iter().map(recorded).collect()
    }

    pub(crate) fn ledger(&mut self) -> Result<Ledger> {
        let Some(row) = self.connection.query(&sql::catalog::ledger(&self.schema))?.pop() else {
            return Ok(Ledger::default());
        };
        serde_json::from_str(row.text(0)?)
            .map_err(|e| Error::Damaged(format!("the record of table changes: {e}")))
    }

    pub(crate) fn failures(&mut self) -> Result<Vec<Failure>> {
        let failure = |row: &Row| {
            let (last_at, cause) = (row.text(2)?.to_owned(), printable(row.text(3)?));
            Ok(Failure { layout: row.int(0)?, times: row.int(1)?, last_at, cause })
        };
        self.connection.query(&sql::catalog::failures(&self.schema))?.iter().map(failure).collect()
    }

    /// The statements that remove all that is installed, and the names of what they remove.
    pub(crate) fn removal(&mut self) -> Result<(Vec<String>, Vec<String>)> {
        let (mut script, mut names) = (Vec::new(), Vec::new());
        for table in
            catalog::survey(&mut self.connection, &self.owner.scope, &Exclusions::default())?
        {
            for trigger in table.triggers.iter().filter(|t| self.schema.owns_trigger(&t.name)) {
                script.push(sql::install::drop_trigger(&table.layout.schema, &trigger.name));
                let (name, title) = (printable(&trigger.name), table.layout.title());
                names.push(format!("trigger {name} on {title}"));
            }
        }
        let layouts = self.layouts()?;
        script.extend(sql::install::remove(&self.schema, layouts.iter().map(|layout| layout.id)));
        names.push(format!("schema {}", self.schema.as_str()));
        Ok((script, names))
    }
}

impl Failure {
    pub(crate) fn describe(&self, layouts: &[RecordedLayout]) -> String {
        let Self { layout, times, last_at, cause } = self;
        let table = layouts.iter().find(|recorded| recorded.id == *layout);
        let table = table.map_or("a table".to_owned(), |recorded| recorded.layout.title());
        format!(
            "capture made the application's statement on {table} fail at {last_at} UTC ({times} \
             in all): {cause}"
        )
    }
}
