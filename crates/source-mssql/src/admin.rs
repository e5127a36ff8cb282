//! Setting capture up in a database, asking things of it, and taking it down.

use std::fmt;

use tjnl_model::admin::{
    Admin, Finding, Install, Installed, Lag, Owner, Severity, SnapshotRequest,
};
use tjnl_model::scope::table_matches;
use tjnl_model::source::Source;
use tjnl_model::{Checkpoint, Fault, FaultKind};

use crate::database::{Control, Database};
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::position::Position;
use crate::source::MssqlSource;
use crate::sql::{Script, capture, catalog, install};
use crate::url::Url;
use crate::{Settings, findings, plan};

/// How many times a script may wait for the application's locks, for two seconds each time.
const ATTEMPTS: u32 = 30;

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
            return Err(Error::Refused(format!("{schema} is installed already")).into());
        }
        let (server, tables) = (database.server()?, database.survey()?);
        let mut found = findings::of_server(&server);
        found.extend(findings::of_tables(&tables, &self.owner.scope));
        refuse_lacks(&found)?;
        let plan = plan::afresh(&database.schema, &tables, &[]);
        let mut script = Script(install::create(&database.schema, self.settings));
        script.0.extend(plan.script.0);
        if !server.is_db_owner {
            let layouts = plan.current.iter().map(|(_, layout)| layout);
            script.0.push(install::grant(&database.schema, &server.user, layouts));
        }
        let warnings = found.into_iter().chain(findings::of_triggers());
        let mut text: String =
            warnings.map(|w| format!("-- Warning: {}\n", one_line(&w))).collect();
        text += &format!(
            "-- Run this as a member of db_owner, in the database {:?}. It takes effect whole or not \
             at all.\n-- If it times out on a lock, run it again. Then run `tjnl init`.\n\n",
            self.url.database
        );
        Ok(text + &script.batch())
    }

    fn connect(&self) -> Result<Database> {
        Database::connect(&self.url, &self.owner)
    }

    /// The script that brings the database to a new start, and the position of that start.
    fn beginning(&self, database: &mut Database, options: &Install) -> Result<(Script, Installed)> {
        let (schema, control) = (database.schema.clone(), database.control()?);
        let previous = options.previous_position.as_deref().map(Position::parse);
        let previous = match previous {
            Some(Err(error @ Error::Newer(_))) => return Err(error),
            other => other.and_then(Result::ok),
        };
        let kept = match &control {
            Some(control) => resume(database, control, previous.as_ref(), options.restart)?,
            None => None,
        };
        let mut tables = database.survey()?;
        refuse_lacks(&findings::of_tables(&tables, &self.owner.scope))?;
        let mut script = Script::default();
        let plan = match (&kept, control) {
            (Some(_), Some(control)) if !options.restart || control.journal_id.is_none() => {
                plan::follow(&schema, &tables, &database.layouts()?)?
            }
            (Some(_), _) => plan::afresh(&schema, &tables, &database.layouts()?),
            (None, control) => {
                if control.is_some() {
                    script.0 = database.removal()?.0;
                    tables
                        .iter_mut()
                        .for_each(|t| t.triggers.retain(|t| !schema.owns_trigger(&t.name)));
                }
                script.0.extend(install::create(&schema, self.settings));
                plan::afresh(&schema, &tables, &[])
            }
        };
        let position = match kept {
            Some(position) => position,
            None => first_position(previous.as_ref())?,
        };
        script.0.extend(plan.script.0);
        script.0.push(install::claim(&schema, self.owner.journal_id, position.epoch));
        script.0.push(install::configure(&schema, self.settings));
        if options.snapshot {
            let snapshot =
                |(id, layout): &(i64, Layout)| capture::snapshot(&schema, *id, layout, None);
            script.0.extend(plan.current.iter().map(snapshot));
        }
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
    previous: Option<&Position>,
    restart: bool,
) -> Result<Option<Position>> {
    match previous {
        _ if control.journal_id.is_none() => first_position(previous).map(Some),
        Some(previous) => match database.verify(control, previous) {
            Err(Error::Gap(_)) if restart => Ok(None),
            verdict => verdict.map(|()| Some(previous.clone())),
        },
        None if restart => Ok(None),
        None => {
            let (epoch, number) = (control.epoch, control.acknowledged);
            Ok(Some(Position { epoch, number, ..Position::default() }))
        }
    }
}

fn first_position(previous: Option<&Position>) -> Result<Position> {
    let random = getrandom::u64().map_err(|e| Error::Refused(format!("no random numbers: {e}")))?;
    let key_base = previous.map_or(0, |previous| previous.highest_key);
    let epoch = (random >> 1) as i64;
    Ok(Position { epoch, key_base, highest_key: key_base, ..Position::default() })
}

fn refuse_lacks(findings: &[Finding]) -> Result<()> {
    let lack = findings.iter().find(|finding| finding.severity == Severity::Lack);
    lack.map_or(Ok(()), |lack| Err(Error::Refused(one_line(lack))))
}

fn one_line(finding: &Finding) -> String {
    let add = |text, remedy| format!("{text} ({remedy})");
    finding.remedy.iter().fold(finding.message.clone(), add)
}

/// Runs a script that locks the application's tables. A transaction that has written to one of them
/// is waited for, and is let by if it then wants one that the script holds.
fn run_patiently(database: &mut Database, script: &Script) -> Result<(), Fault> {
    let batch = script.batch();
    for attempt in 0..ATTEMPTS {
        match database.connection.execute(&batch) {
            Err(error) if error.is_contention() && attempt == 0 => {
                tracing::info!("waiting for open transactions on the captured tables to end");
            }
            Err(error) if error.is_contention() => {}
            outcome => return Ok(outcome?),
        }
    }
    let message = "transactions on the captured tables stayed open, and nothing was changed; try \
        again when they have ended";
    Err(Fault::new(FaultKind::Transient, message))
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
                let message = format!("{}, or if it is gone for good, remove it", database.taken());
                let removal = database.removal()?.0.join("\n");
                found.push(Finding::new(Severity::Lack, message).remedy(removal));
            }
            None if !server.is_db_owner => {
                let message =
                    "this login is not a member of db_owner; have a DBA run the script of";
                found.push(
                    Finding::new(Severity::Lack, message).remedy("tjnl init SOURCE --print-sql"),
                );
            }
            _ => {}
        }
        let tables = database.survey()?;
        found.extend(findings::of_tables(&tables, &self.owner.scope));
        found.extend(findings::of_trigger_order(&database.schema, &tables));
        found.extend(findings::of_triggers());
        Ok(found)
    }

    fn install(&mut self, options: &Install) -> Result<Installed, Fault> {
        let mut database = self.connect()?;
        let (script, installed) = self.beginning(&mut database, options)?;
        run_patiently(&mut database, &script)?;
        Ok(installed)
    }

    fn open(&mut self, position: &[u8]) -> Result<Box<dyn Source>, Fault> {
        let (position, mut database) = (Position::parse(position)?, self.connect()?);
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
        Ok(database.connection.execute(&capture::checkpoint(&database.schema, checkpoint))?)
    }

    fn snapshot(&mut self, request: &SnapshotRequest) -> Result<(), Fault> {
        let mut database = self.connect()?;
        database.started()?;
        let (schema, tables) = (database.schema.clone(), database.survey()?);
        let plan = plan::follow(&schema, &tables, &database.layouts()?)?;
        if !plan.script.0.is_empty() {
            let message = "tables have changed since capture last looked; let `tjnl run --once` or \
                a running capture follow them, then ask again";
            return Err(Error::Refused(message.into()).into());
        }
        let matches = |pattern: &str, l: &Layout| table_matches(pattern, Some(&l.schema), &l.name);
        let is_idle = |p: &&String| !plan.current.iter().any(|(_, layout)| matches(p, layout));
        if let Some(pattern) = request.tables.iter().find(is_idle) {
            return Err(Error::Config(format!("no captured table matches {pattern:?}")).into());
        }
        let queue = request.only_queue.as_deref();
        let is_name = |name: &str| name.len() < 256 && name.bytes().all(|b| b.is_ascii_graphic());
        if let Some(queue) = queue.filter(|queue| queue.is_empty() || !is_name(queue)) {
            return Err(Error::Config(format!("{queue:?} is not the name of a queue")).into());
        }
        let wanted =
            plan.current.iter().filter(|(_, l)| request.has_table(Some(&l.schema), &l.name));
        let script = wanted.map(|(id, layout)| capture::snapshot(&schema, *id, layout, queue));
        run_patiently(&mut database, &Script(script.collect()))
    }

    fn lag(&mut self, position: &[u8]) -> Result<Lag, Fault> {
        let (position, mut database) = (Position::parse(position)?, self.connect()?);
        let mut lag = Lag::default();
        let mut fill = || -> Result<()> {
            let control = database.started()?;
            let row = database.connection.row(&catalog::lag(&database.schema))?;
            lag.pending_changes = Some(row.int(0)? as u64);
            lag.snapshot_pending = row.flag(1)?;
            lag.is_past_position =
                control.epoch == position.epoch && control.acknowledged > position.number;
            let (layouts, tables) = (database.layouts()?, database.survey()?);
            let failures = database.failures()?.into_iter();
            lag.findings
                .extend(failures.map(|f| Finding::new(Severity::Warning, f.describe(&layouts))));
            lag.findings.extend(findings::of_tables(&tables, &self.owner.scope));
            lag.findings.extend(findings::of_trigger_order(&database.schema, &tables));
            // A running capture may have moved on since the caller read the position.
            if control.epoch != position.epoch || control.acknowledged < position.number {
                let verdict = database.verify(&control, &position);
                if database.started()?.acknowledged == control.acknowledged {
                    verdict?;
                }
            }
            database.require_nesting()?;
            plan::follow(&database.schema, &tables, &layouts).map(drop)
        };
        match fill() {
            Err(gap @ Error::Gap(_)) => lag.findings.push(Finding::gap(gap.to_string())),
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
