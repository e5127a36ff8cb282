//! `tjnl init`.

pub(super) mod resend;
mod restart;
mod template;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::json;
use tjnl_fs::{Access, Fs, RealFs, parent_dir};
use tjnl_model::FaultKind;
use tjnl_model::admin::{Admin, Install, Severity};
use tjnl_model::journal::JournalWrite;
use tjnl_model::stage::{Clock, SystemClock};

use self::restart::Crossing;
use crate::args::Global;
use crate::config::{self, Config, Text};
use crate::exit::{self, Done, usage};
use crate::findings::Remark;
use crate::formats::Format;
use crate::output::{count, shown};
use crate::signals;
use crate::sources::SourceUrl;
use crate::system::{System, started};

#[derive(Args, Default)]
pub(crate) struct Init {
    /// sqlite:FILE, postgres://USER@HOST/DATABASE, mssql://USER@HOST/DATABASE or feed:
    /// [default: the configuration's]
    pub(crate) source: Option<String>,
    /// Capture only this table, or those that match a pattern with *. May be repeated
    #[arg(long = "table", value_name = "TABLE", requires = "source")]
    pub(crate) tables: Vec<String>,
    /// Start with the rows that exist now
    #[arg(long)]
    pub(crate) snapshot: bool,
    /// Have `tjnl run` extract into this directory
    #[arg(long, requires = "source", value_parser = config::local_path_parser())]
    pub(crate) dir: Option<PathBuf>,
    /// The format for --dir [default: jsonl]
    #[arg(long, requires = "dir", ignore_case = true)]
    pub(crate) format: Option<Format>,
    /// Run the statements that mend the tables, where it would otherwise print them and stop
    #[arg(long)]
    pub(crate) mend: bool,
    /// Accept a gap, and start capture afresh. The journal and the queues are kept
    #[arg(long)]
    pub(crate) restart: bool,
    /// Close a gap that came of naming the wrong database, if the right one shows that nothing was
    /// missed
    #[arg(long, conflicts_with_all = ["source", "snapshot", "mend", "restart", "print_sql"])]
    pub(crate) recheck: bool,
    /// Change nothing, and print the T-SQL for a DBA to run before `init` (SQL Server only)
    #[arg(long, conflicts_with_all = ["snapshot", "mend", "restart"])]
    pub(crate) print_sql: bool,
    /// The gap that `tjnl run` closes by this restart, and that the queues are told of.
    #[arg(skip)]
    pub(crate) reported_gap: Option<String>,
}

/// What starting capture came to.
#[derive(Default)]
pub(crate) struct Started {
    pub(crate) tables: Vec<String>,
    findings: Vec<Remark>,
}

impl Init {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        if self.print_sql {
            return self.print_script(global);
        }
        if self.recheck {
            return recheck(global);
        }
        let (system, Started { tables, mut findings }) = self.start(global)?;
        let (name, path, source) = (&system.config.system, &system.config.path, system.source()?);
        if self.snapshot {
            let is_taken = || {
                let journal = system.started_journal()?;
                let admin = system.admin(&journal)?;
                admin.map_or(Ok(true), |mut admin| super::snapshot::is_taken(&journal, &mut *admin))
            };
            let totals = system.capture_at_least(is_taken).context(
                "capture has started, but its snapshot did not finish; `tjnl run` takes it anew",
            )?;
            tracing::info!("snapshot: {}", totals.describe());
            totals.refuse_stale().context("capture has started")?;
        }
        let overflows = system.overflows_at_start().context("capture has started")?;
        overflows.iter().for_each(Remark::log);
        findings.extend(overflows);
        let (what, first) = match source {
            SourceUrl::Feed if self.restart => {
                ("takes changes from".to_owned(), "`tjnl feed` only what is new, then ")
            }
            SourceUrl::Feed => ("takes changes from".to_owned(), "`tjnl feed FILE`, then "),
            _ => (format!("captures {} of", count(tables.len() as u64, "table")), ""),
        };
        let then = match system.config.distributions.first() {
            Some(first) if system.config.extractions.is_empty() => {
                format!("`tjnl run --once`, then `tjnl extract {} -f FILE.jsonl`", first.queue)
            }
            _ => "`tjnl run`".to_owned(),
        };
        let text =
            format!("system {name} {what} {source}, as {} says\nnext: {first}{then}", shown(path));
        let result = json!({
            "system": name.as_str(),
            "config": path,
            "source": source.to_string(),
            "tables": tables,
            "findings": findings,
        });
        global.output().result(&text, &result)?;
        Ok(Done::Ok)
    }

    fn print_script(&self, global: &Global) -> Result<Done> {
        let path = global.config.clone().unwrap_or(config::FILE_NAME.into());
        let config = match self.source.as_ref().filter(|_| !path.exists()) {
            Some(source) => {
                let name = global.system.clone().unwrap_or_default();
                Config::parse(Text::new(&path, &self.template(&path, &name, source)?))?
            }
            None => {
                let system = System::open(global)?;
                self.check_same(&system)?;
                system.config
            }
        };
        let Some(SourceUrl::Mssql(url)) = config.source()? else {
            bail!(usage("--print-sql is only for an mssql:// source"));
        };
        let sql = crate::sources::mssql::install_script(&url, &config)?;
        global.output().result(sql.trim_end(), &json!({"sql": sql}))?;
        Ok(Done::Ok)
    }

    /// Starts capture. If that fails, what it made here for a new system is removed again.
    pub(crate) fn start(&self, global: &Global) -> Result<(System, Started)> {
        if global.queue_store.is_some() {
            bail!(usage(
                "--queue-store is for queues without a configuration; write a tjnl.toml with \
                 `source` and `queue_store`, then run `tjnl init` with no source"
            ));
        }
        let path = global.config.clone().unwrap_or(config::FILE_NAME.into());
        let Some(source) = self.source.as_ref().filter(|_| !path.exists()) else {
            let system = System::open(global)?;
            self.check_same(&system)?;
            let started = self.install(&system, || Ok(()))?;
            return Ok((system, started));
        };
        if !source.contains("${") {
            SourceUrl::parse(source, Path::new("")).map_err(usage)?;
        }
        let (name, stored) =
            (global.system.clone().unwrap_or_default(), template::storable(source));
        let text = self.template(&path, &name, &stored)?;
        let system =
            System::new(Config::parse(Text::new(&path, &self.template(&path, &name, source)?))?)?;
        let had_state = system.config.state_dir.exists();
        // Written before the database is touched, so that `detach` can find it after any crash.
        let write = || {
            RealFs.write(&path, text.as_bytes(), Access::Umask)?;
            Ok(RealFs.sync_dir(parent_dir(&path))?)
        };
        let started = self.install(&system, write).inspect_err(|error| {
            // Then it is all another `init`'s.
            if exit::kind(error) == FaultKind::Busy {
                return;
            }
            let status = system.journal().ok().flatten().and_then(|journal| journal.status().ok());
            if !had_state && status.is_none_or(|status| status.source_position.is_none()) {
                let _ = (RealFs.remove_all(&path), RealFs.remove_all(&system.config.state_dir));
            }
        })?;
        if stored != *source {
            let means = match system.source()? {
                SourceUrl::Mssql(_) => "set SQLCMDPASSWORD",
                _ => "set PGPASSWORD, use a password file",
            };
            tracing::warn!(
                "the password is not written to {path:?}; for later commands {means}, or put \
                 ${{VARIABLE}} in its place in the source"
            );
        }
        Ok((system, started))
    }

    /// A configuration is never overwritten, so the arguments must agree with it.
    fn check_same(&self, system: &System) -> Result<()> {
        let Some(source) = &self.source else {
            return Ok(());
        };
        let shown = |source: SourceUrl| match source {
            SourceUrl::Sqlite(file) => format!("{:?}", file.canonicalize().unwrap_or(file)),
            other => other.to_string(),
        };
        let same = SourceUrl::parse(source, Path::new("")).ok().map(shown)
            == Some(shown(system.source()?));
        // The command that wrote it may be repeated, as after an interruption.
        let (path, name) = (&system.config.path, &system.config.system);
        let written = self.template(path, name, &template::storable(source)).ok();
        let is_repeat =
            written.is_some_and(|text| fs::read(path).is_ok_and(|t| t == text.as_bytes()));
        if !same || !is_repeat && (!self.tables.is_empty() || self.dir.is_some()) {
            bail!(usage(format!(
                "{:?} exists, and is never overwritten; edit it and run `tjnl init` with no source, \
                 or use another directory for a new system",
                system.config.path
            )));
        }
        Ok(())
    }

    fn install(
        &self,
        system: &System,
        write_config: impl FnOnce() -> Result<()>,
    ) -> Result<Started> {
        if self.snapshot && system.source()? == SourceUrl::Feed {
            bail!(super::snapshot::no_snapshots());
        }
        let journal = system.create_journal()?;
        if self.restart {
            restart::check_not_restored(system, &journal)?;
        }
        if self.restart && self.snapshot {
            restart::capture_the_rest(system, &journal)?;
        }
        let mut writer =
            if self.restart { journal.restarting_writer()? } else { journal.writer()? };
        let previous = started(writer.source_position()).ok().map(<[u8]>::to_vec);
        let is_again = self.restart || writer.source_position().is_some();
        let mut result = Started::default();
        let mut database = system.admin(&journal)?;
        if let Some(database) = &mut database {
            if previous.is_some() && !self.restart {
                bail!(usage(
                    "capture has been started for this system already, and nothing was changed; \
                     `tjnl run` goes on with it, `tjnl snapshot` sends the existing rows, and `tjnl \
                     init --restart` starts afresh after a gap"
                ));
            }
            result.findings = self.check(&mut **database)?;
        }
        let mut crossings = Vec::new();
        for distribution in &system.config.distributions {
            system.queues.ensure_local(distribution.queue.as_str())?;
            if self.restart {
                crossings.extend(Crossing::plan(system, &journal, distribution.queue.as_str())?);
            }
        }
        // From here a signal waits a few seconds for the journal. An `init` that is killed can be repeated.
        signals::stop();
        write_config()?;
        let mut position = previous.clone().unwrap_or_default();
        if let Some(database) = &mut database {
            let mut options = Install::default();
            (options.snapshot, options.mend) = (self.snapshot, self.mend);
            (options.restart, options.previous_position) = (self.restart, previous);
            options.has_gap = journal.gap()?.is_some_and(|gap| !system.can_disprove(&gap));
            let installed = database.install(&options)?;
            (position, result.tables) = (installed.position, installed.tables);
        }
        if self.restart {
            writer.skip_transaction_ids(SystemClock.now());
        }
        if let Some(gap) = &self.reported_gap {
            resend::report(system, &journal, &mut writer, gap, &result.tables)?;
        }
        if let Err(fault) = writer.commit(&position) {
            let _ = database.filter(|_| !self.restart).map(|mut database| database.detach());
            return Err(fault.into());
        }
        if self.restart {
            writer.close_gap()?;
        }
        // Last, so that a restart that fails leaves each queue's gap in sight.
        crossings.into_iter().try_for_each(|crossing| crossing.make(self.snapshot))?;
        if is_again && !self.snapshot && database.is_some() {
            tracing::warn!("if changes were missed, copies stay wrong until `tjnl snapshot`");
        }
        Ok(result)
    }

    /// Tells what the source finds, and fails if that stands in the way.
    fn check(&self, database: &mut dyn Admin) -> Result<Vec<Remark>> {
        let mut findings = database.check()?;
        for finding in findings.iter_mut().filter(|f| self.mend && f.severity == Severity::Mendable)
        {
            finding.severity = Severity::Note;
            finding.message += "; --mend runs:";
        }
        let remarks: Vec<_> = findings.iter().map(Remark::from).collect();
        remarks.iter().for_each(Remark::log);
        match findings.iter().map(|finding| finding.severity).max() {
            Some(Severity::Mendable) => bail!(
                "capture was not started, and nothing was changed; run the statements above, or \
                 add --mend to have them run"
            ),
            Some(Severity::Lack) => {
                bail!("capture was not started, and nothing was changed; mend the errors above")
            }
            _ => Ok(remarks),
        }
    }
}

fn recheck(global: &Global) -> Result<Done> {
    let closed = System::open(global)?.recheck_gap()?;
    let text = match closed {
        true => {
            "the source goes on from the journal's position, so the gap is closed\nnext: `tjnl run`"
        }
        false => "no gap in the source is stored",
    };
    global.output().result(text, &json!({"closed": closed}))?;
    Ok(Done::Ok)
}
