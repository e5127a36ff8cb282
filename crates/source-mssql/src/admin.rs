//! Setting capture up in a database, asking things of it, and taking it down.

use std::fmt;

use tjnl_model::admin::{
    Admin, Finding, Install, Installed, Lag, Owner, Severity, SnapshotRequest,
};
use tjnl_model::position::Standing;
use tjnl_model::source::Source;
use tjnl_model::view::{Barrier, View};
use tjnl_model::{Checkpoint, Fault, Remedy};

use crate::database::{Control, Database};
use crate::discrepancies::OperatorAnswer;
use crate::error::{Error, Result};
use crate::findings::one_line;
use crate::ledger::Ledger;
use crate::plan::Plan;
use crate::position::MssqlPosition;
use crate::requests::{self, run_patiently};
use crate::review::Review;
use crate::source::MssqlSource;
use crate::sql::{Script, catalog, install};
use crate::url::Url;
use crate::view::{MssqlBarrier, MssqlView};
use crate::{Settings, findings, plan};

/// Administers capture from one database for one system. Each call connects anew.
pub struct MssqlAdmin {
    url: Url,
    owner: Owner,
    settings: Settings,
}

impl MssqlAdmin {
    /// Takes `mssql://USER[:PASSWORD]@HOST[:PORT]/DATABASE`, and does not yet connect.
    ///
    /// Without a password it reads `SQLCMDPASSWORD`. The connection is encrypted and the server's
    /// certificate checked, unless `?ca_file=FILE`, `?trust_server_certificate=true` or
    /// `?encrypt=false` follows.
    pub fn new(url: &str, owner: Owner) -> Result<Self, Fault> {
        Ok(Self { url: Url::parse(url)?, owner, settings: Settings::default() })
    }

    /// Sets what [`install`](Admin::install) and [`open`](Admin::open) put into effect.
    #[must_use]
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// The T-SQL that installs capture and lets this login use it, for a DBA to run. Afterwards
    /// [`install`](Admin::install) takes the installation over. This changes nothing.
    pub fn install_script(&mut self) -> Result<String, Fault> {
        let mut database = self.connect()?;
        if database.any_control()?.is_some() {
            let schema = database.schema.as_str();
            return Err(Error::Refused(format!(
                "capture's schema {schema} is installed already, so no script is needed"
            ))
            .into());
        }
        let (server, review) = (database.server()?, database.review()?);
        let mut found = findings::of_server(&server);
        found.extend(self.findings(&database, &review, Severity::Warning));
        refuse_lacks(&found)?;
        let plan = plan::afresh(&database.schema, &self.owner.scope, &review);
        let mut script = self.creation(&database, &review, &plan);
        if !server.is_db_owner {
            let layouts = plan.current.iter().map(|(_, layout)| layout);
            script.0.push(install::grant(&database.schema, &server.user, layouts));
        }
        let warnings = found.into_iter().chain(findings::of_triggers());
        let mut text: String =
            warnings.map(|w| format!("-- Warning: {}\n", one_line(&w))).collect();
        text += &format!(
            "-- Run this as a member of db_owner, in the database {:?}. It takes effect whole or not \
             at all.\n-- If it times out on a lock, run it again. Then run {}.\n\n",
            self.url.database,
            Remedy::Init
        );
        Ok(text + &script.batch())
    }

    fn connect(&self) -> Result<Database> {
        Database::connect(&self.url, &self.owner)
    }

    fn findings(&self, database: &Database, review: &Review, unnamed: Severity) -> Vec<Finding> {
        findings::of_tables(&database.schema, review, &self.owner.scope, unnamed)
    }

    /// The script that makes our schema and carries a plan out in it.
    fn creation(&self, database: &Database, review: &Review, plan: &Plan) -> Script {
        let ledger = Ledger { has_new_procedure: true, ..database.ledger_after(review, plan) };
        let mut script = Script(install::create(&database.schema, self.settings));
        script.0.push(install::write_ledger(&database.schema, &ledger));
        script.0.extend(plan.script.0.iter().cloned());
        script
    }

    /// The script that brings the database to a new start, and the position of that start.
    fn beginning(&self, database: &mut Database, options: &Install) -> Result<(Script, Installed)> {
        let (schema, control) = (database.schema.clone(), database.control()?);
        let previous = options.previous_position.as_deref().map(MssqlPosition::parse);
        let previous = match previous {
            Some(Err(error @ Error::Newer(_))) => return Err(error),
            other => other.and_then(Result::ok),
        };
        let kept = match &control {
            Some(control) => resume(database, control, previous.as_ref(), options.restart)?,
            None => None,
        };
        let (scope, everything) = (&self.owner.scope, SnapshotRequest::default());
        let mut review = database.review()?;
        refuse_lacks(&self.findings(database, &review, Severity::Warning))?;
        let mut script = Script::default();
        let mut plan = match (&kept, control) {
            (Some(_), Some(control)) if !options.restart || control.journal_id.is_none() => {
                let plan;
                (review, plan) = database.follow(true)?;
                refuse_lacks(&self.findings(database, &review, Severity::Warning))?;
                plan
            }
            (Some(_), _) => plan::afresh(&schema, scope, &review),
            (None, control) => {
                if control.is_some() {
                    script.0 = database.removal()?.0;
                    review.forget_installation(&schema);
                }
                plan::afresh(&schema, scope, &review)
            }
        };
        let answer = if options.snapshot {
            OperatorAnswer::Snapshot(&everything)
        } else {
            OperatorAnswer::None
        };
        plan.settle(&schema, scope, answer);
        script.0.extend(match kept {
            Some(_) => database.script(&review, &plan)?.0,
            None => self.creation(database, &review, &plan).0,
        });
        let position = match kept {
            Some(position) => position,
            None => first_position(previous.as_ref())?,
        };
        script.0.push(install::claim(&schema, self.owner.journal_id, position.epoch));
        script.0.push(install::configure(&schema, self.settings));
        let mut installed = Installed::default();
        installed.position = position.to_bytes();
        installed.tables = plan.current.iter().map(|(_, layout)| layout.title()).collect();
        Ok((script, installed))
    }
}

/// Where to go on in an installation that exists, if what waits in it follows on from the journal.
fn resume(
    database: &mut Database,
    control: &Control,
    previous: Option<&MssqlPosition>,
    restart: bool,
) -> Result<Option<MssqlPosition>> {
    match previous {
        _ if control.journal_id.is_none() => first_position(previous).map(Some),
        Some(previous) => match database.verify(control, previous) {
            Err(Error::Gap(_)) if restart => Ok(None),
            verdict => verdict.map(|()| Some(previous.clone())),
        },
        None if restart => Ok(None),
        None => {
            let (epoch, number) = (control.epoch, control.acknowledged);
            Ok(Some(MssqlPosition { epoch, number, ..MssqlPosition::default() }))
        }
    }
}

fn first_position(previous: Option<&MssqlPosition>) -> Result<MssqlPosition> {
    let random = getrandom::u64().map_err(|e| {
        Error::Refused(format!("the operating system gives no random numbers: {e}"))
    })?;
    let key_base = previous.map_or(0, |previous| previous.highest_key);
    let epoch = (random >> 1) as i64;
    Ok(MssqlPosition { epoch, key_base, highest_key: key_base, ..MssqlPosition::default() })
}

fn refuse_lacks(findings: &[Finding]) -> Result<()> {
    let lack = findings.iter().find(|finding| finding.severity == Severity::Lack);
    lack.map_or(Ok(()), |lack| Err(Error::Refused(one_line(lack))))
}

impl Admin for MssqlAdmin {
    fn check(&mut self) -> Result<Vec<Finding>, Fault> {
        let mut database = self.connect()?;
        let server = database.server()?;
        let mut found = findings::of_server(&server);
        if refuse_lacks(&found).is_err() {
            return Ok(found);
        }
        match database.any_control()? {
            Some(Control { journal_id: Some(other), .. }) if other != self.owner.journal_id => {
                let message = format!(
                    "{}, or if the other system is gone for good, remove it",
                    database.taken()
                );
                let removal = database.removal()?.0.join("\n");
                found.push(Finding::new(Severity::Lack, message).remedy(removal));
            }
            None if !server.is_db_owner => {
                let message =
                    "this login is not a member of db_owner; have a DBA run the script of";
                found.push(
                    Finding::new(Severity::Lack, message).operation(Remedy::PrintInstallScript),
                );
            }
            _ => {}
        }
        let review = database.review()?;
        found.extend(self.findings(&database, &review, Severity::Warning));
        found.extend(findings::of_trigger_order(&database.schema, &review.tables));
        found.extend(findings::of_triggers());
        Ok(found)
    }

    fn namesakes(&mut self) -> Result<Vec<Finding>, Fault> {
        let mut database = self.connect()?;
        let owner = database.any_control()?.and_then(|control| control.journal_id);
        if owner.is_none_or(|owner| owner == self.owner.journal_id) {
            return Ok(Vec::new());
        }
        let schema = database.schema.as_str();
        let what =
            format!("the database has capture's schema {schema}; to start afresh, first run");
        Ok(vec![Finding::new(Severity::Lack, what).remedy(database.removal()?.0.join("\n"))])
    }

    fn install(&mut self, options: &Install) -> Result<Installed, Fault> {
        let mut database = self.connect()?;
        let (script, installed) = self.beginning(&mut database, options)?;
        run_patiently(&mut database, &script)?;
        Ok(installed)
    }

    fn open(&mut self, position: &[u8]) -> Result<Box<dyn Source>, Fault> {
        let (position, mut database) = (MssqlPosition::parse(position)?, self.connect()?);
        database.started()?;
        database.connection.execute(&install::configure(&database.schema, self.settings))?;
        Ok(Box::new(MssqlSource::open(database, position)?))
    }

    fn detach(&mut self) -> Result<Vec<String>, Fault> {
        let mut database = self.connect()?;
        if database.control()?.is_none() {
            return Ok(Vec::new());
        }
        let (script, names) = database.removal()?;
        run_patiently(&mut database, &Script(script))?;
        Ok(names)
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        let mut database = self.connect()?;
        database.started()?;
        Ok(requests::checkpoint(&mut database, checkpoint)?)
    }

    fn snapshot(&mut self, request: &SnapshotRequest) -> Result<(), Fault> {
        let mut database = self.connect()?;
        database.started()?;
        Ok(requests::snapshot(&mut database, request)?)
    }

    fn accept_table_changes(&mut self) -> Result<bool, Fault> {
        let mut database = self.connect()?;
        database.started()?;
        requests::accept(&mut database)?;
        Ok(true)
    }

    fn view(&mut self, _position: &[u8]) -> Result<Box<dyn View>, Fault> {
        let mut database = self.connect()?;
        database.started()?;
        Ok(Box::new(MssqlView::open(database)?))
    }

    fn barrier(&mut self) -> Result<Box<dyn Barrier>, Fault> {
        let mut database = self.connect()?;
        database.started()?;
        Ok(Box::new(MssqlBarrier::set(database)?))
    }

    fn lag(&mut self, position: &[u8]) -> Result<Lag, Fault> {
        let (position, mut database) = (MssqlPosition::parse(position)?, self.connect()?);
        let mut lag = Lag::default();
        let mut fill = || -> Result<()> {
            let control = database.started()?;
            let row = database.connection.row(&catalog::lag(&database.schema))?;
            lag.pending_changes = Some(row.int(0)? as u64);
            lag.snapshot_pending = row.flag(1)?;
            lag.is_past_position = position.standing(&control) == Standing::Behind;
            let (review, schema) = (database.review()?, database.schema.clone());
            let failures = database.failures()?.into_iter().map(|f| f.describe(&review.layouts));
            lag.findings.extend(failures.map(|failure| Finding::new(Severity::Warning, failure)));
            lag.findings.extend(self.findings(&database, &review, Severity::Lack));
            lag.findings.extend(findings::of_installation(&schema, &review, &self.owner.scope));
            lag.findings.extend(findings::of_trigger_order(&schema, &review.tables));
            // A running capture may have moved on since the caller read the position.
            if control.epoch != position.epoch || control.acknowledged < position.number {
                let verdict = database.verify(&control, &position);
                if database.started()?.acknowledged == control.acknowledged {
                    verdict?;
                }
            }
            database.require_nesting()?;
            let (_, plan) = database.follow(false)?;
            let hold = database.table_hold(&plan.discrepancies);
            lag.findings.extend(hold.map(|hold| Finding::new(Severity::Lack, hold.to_string())));
            Ok(())
        };
        match fill() {
            Err(Error::Gap(gap)) => lag.findings.push(Finding::gap(&gap)),
            Err(error @ Error::Refused(_)) => {
                lag.findings.push(Finding::new(Severity::Lack, error.to_string()));
            }
            outcome => outcome?,
        }
        Ok(lag)
    }
}

impl fmt::Debug for MssqlAdmin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MssqlAdmin")
            .field("address", &self.url.address())
            .field("database", &self.url.database)
            .finish_non_exhaustive()
    }
}
