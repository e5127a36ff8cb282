//! `tjnl init`.

mod template;

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use serde_json::json;
use tjnl_fs::{Access, Fs, RealFs, parent_dir};
use tjnl_model::connector::{Intake, Upstream};
use tjnl_model::{Fault, FaultKind, count};
use tjnl_system::{InitOptions, Started, System, SystemName};

use self::template::Template;
use crate::config::{self, Cascades, Note, Text};
use crate::exit::{Done, usage};
use crate::formats::Format;
use crate::global::Global;
use crate::host;
use crate::output::shown;

#[derive(Args, Default)]
pub(crate) struct Init {
    /// sqlite:FILE, postgres://USER@HOST/DATABASE, mysql://USER@HOST/DATABASE (for MariaDB too),
    /// mssql://USER@HOST/DATABASE or feed: [default: the configuration's]
    pub(crate) source: Option<String>,
    /// Capture only this table, or those that match a pattern with *. May be repeated
    #[arg(long = "table", value_name = "TABLE", requires = "source")]
    pub(crate) tables: Vec<String>,
    /// Start with the rows that exist now
    #[arg(long)]
    pub(crate) snapshot: bool,
    /// For MySQL and MariaDB: what to do where the server does not log a foreign key's cascades
    #[arg(long, value_name = "CHOICE", requires = "source", ignore_case = true)]
    pub(crate) cascades: Option<Cascades>,
    /// Have `tjnl run` extract into this directory
    #[arg(long, requires = "source", value_parser = config::batch_place_parser())]
    pub(crate) dir: Option<PathBuf>,
    /// The format for --dir [default: jsonl]
    #[arg(long, requires = "dir", ignore_case = true)]
    pub(crate) format: Option<Format>,
    /// Have `tjnl run` keep a copy in sqlite:FILE, postgres://USER@HOST/DATABASE or
    /// mysql://USER@HOST/DATABASE. For a database as the source, this implies --snapshot
    #[arg(long, value_name = "TARGET", requires = "source")]
    pub(crate) to: Option<String>,
    /// The target's schema for all tables [default: each table's own]
    #[arg(long, requires = "to")]
    pub(crate) schema: Option<String>,
    /// Let the copy use tables that the target has already
    #[arg(long, requires = "to")]
    pub(crate) adopt: bool,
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
    /// Change nothing, and print the SQL for a DBA to run before `init` (MySQL, MariaDB and SQL Server)
    #[arg(long, conflicts_with_all = ["snapshot", "mend", "restart"])]
    pub(crate) print_sql: bool,
}

impl Init {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        if self.print_sql {
            return self.print_script(global);
        }
        if self.recheck {
            return recheck(global);
        }
        let (system, Started { tables, findings, .. }) = self.start(global)?;
        let (name, path) = (&system.config().system, system.config().file.as_deref());
        let source = system.source()?;
        let (what, first) = match source.intake() {
            Intake::Feed(_) if self.restart => {
                ("takes changes from".to_owned(), "`tjnl feed` only what is new, then ")
            }
            Intake::Feed(_) => ("takes changes from".to_owned(), "`tjnl feed FILE`, then "),
            _ => (format!("captures {} of", count(tables.len() as u64, "table")), ""),
        };
        let then = match system.config().distributions.first() {
            Some(first)
                if system.config().extractions.is_empty()
                    && system.config().applications.is_empty() =>
            {
                let extension = if first.options.fixed.is_some() { "jnl" } else { "jsonl" };
                format!(
                    "`tjnl run --once`, then `tjnl extract {} -f FILE.{extension}`",
                    first.queue
                )
            }
            _ => "`tjnl run`".to_owned(),
        };
        let origin = path.map_or("the environment".to_owned(), |path| shown(path).to_string());
        let text = format!("system {name} {what} {source}, as {origin} says\nnext: {first}{then}");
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
        let system = match self.source.as_ref().filter(|_| !path.exists()) {
            Some(source) => self.new_system(global, &path, source)?,
            None => self.existing_system(global)?,
        };
        let Some(sql) = system.install_script()? else {
            bail!(usage("--print-sql is only for a mysql:// or an mssql:// source"));
        };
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
            let system = self.existing_system(global)?;
            let note = Note::of(system.config());
            let started = system.init_with(&self.options(&system)?, || note.record())?;
            return Ok((system, started));
        };
        if !source.contains("${") {
            config::locate_source(source)?;
            if self.cascades.is_some() && !config::is_mysql(source) {
                bail!(usage("--cascades is only for a mysql:// source"));
            }
        }
        if let Some(target) = self.to.as_ref().filter(|target| !target.contains("${")) {
            config::locate_target(target, Path::new(""))?;
        }
        let text = self.stored_text(&path, global.system.clone().unwrap_or_default(), source)?;
        let system = self.new_system(global, &path, source)?;
        let state_dir = &system.config().state_dir;
        let (had_state, is_written) = (state_dir.exists(), Cell::new(false));
        // It is written before the database is touched, so that `detach` can find it after any crash.
        let started = system.init_with(&self.options(&system)?, || {
            is_written.set(true);
            (RealFs.write(&path, text.as_bytes(), Access::Umask))
                .and_then(|()| RealFs.sync_dir(parent_dir(&path)))
                .map_err(|error| Fault::new(FaultKind::Failed, error))
        });
        let has_started = system.has_started().unwrap_or(is_written.get());
        // If the role was taken, it is all another `init`'s.
        let has_failed = started.as_ref().is_err_and(|fault| fault.kind() != FaultKind::Busy);
        if has_failed && !had_state && !has_started {
            let _ = (RealFs.remove_all(&path), RealFs.remove_all(state_dir));
        }
        if is_written.get() && has_started {
            self.warn_of_passwords(&system, &path)?;
        }
        Ok((system, started?))
    }

    /// A copy that lacked the rows which exist would stop at the first update of one.
    fn options(&self, system: &System) -> Result<InitOptions> {
        let config = system.config();
        let is_in_environment = config.file.is_none() && !config.applications.is_empty();
        let is_copied = (self.to.is_some() || is_in_environment && !self.restart)
            && matches!(system.source()?.intake(), Intake::Database(_));
        let options = InitOptions::default().snapshot(self.snapshot || is_copied);
        Ok(options.mend(self.mend).restart(self.restart))
    }

    fn warn_of_passwords(&self, system: &System, path: &Path) -> Result<()> {
        let target = system.config().applications.first().map(|it| &it.target);
        let urls = [
            ("source", &self.source, system.source()?.password_advice()),
            ("target", &self.to, target.and_then(|target| target.password_advice())),
        ];
        for (key, url, means) in urls {
            if url.as_ref().is_some_and(|url| template::storable(url) != *url) {
                tracing::warn!(
                    "the password is not written to {path:?}; for later commands {}, or put \
                     ${{VARIABLE}} in its place in the {key}",
                    means.unwrap_or("give it by other means")
                );
            }
        }
        Ok(())
    }

    fn template<'a>(&'a self, path: &'a Path, system: SystemName) -> Template<'a> {
        let (tables, dir, schema) = (&self.tables, self.dir.as_deref(), self.schema.as_deref());
        let Self { format, adopt, cascades, .. } = *self;
        Template { path, system, tables, cascades, dir, format, schema, adopt }
    }

    /// The configuration as it is written down, without passwords.
    fn stored_text(&self, path: &Path, system: SystemName, source: &str) -> Result<String> {
        let target = self.to.as_deref().map(template::storable);
        self.template(path, system).text(&template::storable(source), target.as_deref())
    }

    /// The system of a configuration that is yet to be written, with the password that that will lack.
    fn new_system(&self, global: &Global, path: &Path, source: &str) -> Result<System> {
        let text = self
            .template(path, global.system.clone().unwrap_or_default())
            .text(source, self.to.as_deref())?;
        Ok(host::system(config::parse(&Text::new(path, &text))?, global.output())?)
    }

    /// A configuration is never overwritten, so the arguments must agree with it.
    fn existing_system(&self, global: &Global) -> Result<System> {
        let system = host::open(global)?;
        let Some(source) = &self.source else {
            return Ok(system);
        };
        let identity = |source: &dyn Upstream| match source.file() {
            Some(file) => format!("{:?}", file.canonicalize().unwrap_or(file.to_owned())),
            None => source.to_string(),
        };
        let given = config::locate_source(source).ok().map(|source| identity(&*source));
        let is_same = given == Some(identity(system.source()?));
        // The command that wrote it may be repeated, as after an interruption.
        let (path, name) = (config::path_of(system.config()), system.config().system.clone());
        let written = self.stored_text(path, name, source).ok();
        let is_repeat =
            written.is_some_and(|text| fs::read(path).is_ok_and(|t| t == text.as_bytes()));
        let sets_keys = !self.tables.is_empty()
            || self.cascades.is_some()
            || self.dir.is_some()
            || self.to.is_some();
        if !is_same || !is_repeat && sets_keys {
            bail!(usage(format!(
                "{path:?} exists, and is never overwritten; edit it and run `tjnl init` with no \
                 source, or use another directory for a new system"
            )));
        }
        Ok(system)
    }
}

fn recheck(global: &Global) -> Result<Done> {
    let closed = host::open(global)?.recheck_gap()?;
    let text = match closed {
        true => {
            "the source goes on from the journal's position, so the gap is closed\nnext: `tjnl run`"
        }
        false => "capture has not stopped at a gap, so there is nothing to recheck",
    };
    global.output().result(text, &json!({"closed": closed}))?;
    Ok(Done::Ok)
}
