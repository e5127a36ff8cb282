//! `tjnl migrate`.

use std::any::Any;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, bail};
use clap::Args;
use rustix::io::{FdFlags, fcntl_setfd};
use serde_json::json;
use tjnl_model::Fault;
use tjnl_source_sqlite::{Migrated, SqliteDatabase};

use crate::exit::{Done, usage};
use crate::global::Global;
use crate::host;
use crate::signals;
use tjnl_model::count;

const MAX_SCRIPT_BYTES: u64 = 256 << 20;

#[derive(Args)]
pub(crate) struct Migrate {
    /// SQL statements in UTF-8, or - for standard input
    #[arg(required_unless_present = "command", conflicts_with = "command")]
    file: Option<PathBuf>,
    /// A migration tool to run, after --, such as: -- python manage.py migrate
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl Migrate {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let system = host::open(global)?;
        let Some(database) = (system.source()? as &dyn Any).downcast_ref::<SqliteDatabase>() else {
            return Err(
                usage("only SQLite needs `migrate`; change this source's tables as usual").into()
            );
        };
        let mut admin = database.sqlite_admin(system.started_owner()?);
        let (migrated, ran, status) = match &self.file {
            Some(file) => {
                let migrated = admin.migrate(&read(file)?);
                let migrated = migrated.map_err(|fault| system.store_if_gap(fault, &mut admin))?;
                let ran = count(migrated.statements as u64, "statement");
                (migrated, ran, None)
            }
            None => {
                let lock = admin.begin_migration();
                let lock = lock.map_err(|fault| system.store_if_gap(fault, &mut admin))?;
                let status = self.run_tool(&lock, global.json);
                let migrated = (admin.end_migration(lock))
                    .map_err(|fault| system.store_if_gap(fault, &mut admin))
                    .context("the command has ended, but capture cannot go on yet")?;
                let program = format!("{:?}", self.command[0]);
                let status = status.map_err(|e| usage(format!("cannot run {program}: {e}")))?;
                (migrated, program, Some(status))
            }
        };

        let Migrated { statements, altered, reloaded, dropped, .. } = migrated;
        let failure = status.filter(|status| !status.success());
        let mut text = match failure {
            None => format!("ran {ran}, with no gap"),
            Some(_) => format!("{ran} failed, and capture has no gap"),
        };
        for (tables, what) in [
            (
                &altered,
                "has changed its columns, and is sent anew unless `on_table_change` says not to",
            ),
            (&reloaded, "is sent anew, as a truncate and its rows"),
            (&dropped, "is gone"),
        ] {
            text.extend(tables.iter().map(|table| format!("\ntable {table:?} {what}")));
        }
        let result = json!({
            "statements": statements,
            "altered": altered,
            "reloaded": reloaded,
            "dropped": dropped,
        });
        global.output().result(&text, &result)?;
        if let Some(status) = failure {
            bail!("{ran} failed ({status}); what it did change is captured");
        }
        Ok(Done::Ok)
    }

    /// The tool inherits the lock, so that capture waits for it even if this process is killed.
    fn run_tool(&self, lock: &File, keep_stdout: bool) -> io::Result<ExitStatus> {
        fcntl_setfd(lock, FdFlags::empty())?;
        // Ctrl-C reaches the tool too, and leaves a few seconds to put the triggers back.
        signals::handle();
        let mut command = Command::new(&self.command[0]);
        if keep_stdout {
            command.stdout(io::stderr());
        }
        command.args(&self.command[1..]).status()
    }
}

fn read(path: &Path) -> Result<String, Fault> {
    let mut bytes = Vec::new();
    let mut fill = |input: &mut dyn Read| input.take(MAX_SCRIPT_BYTES + 1).read_to_end(&mut bytes);
    let filled = match path.to_str() {
        Some("-") => fill(&mut io::stdin()),
        _ => File::open(path).and_then(|mut file| fill(&mut file)),
    };
    filled.map_err(|error| usage(format!("cannot read the migration {path:?}: {error}")))?;
    let problem = if bytes.len() as u64 > MAX_SCRIPT_BYTES {
        "is over 256 MiB; load that much data with another program, which is captured too"
    } else if bytes.starts_with(b"SQLite format 3\0") {
        "is a database; give a file of SQL statements"
    } else {
        let script = tjnl_text::decode(&bytes).map(str::to_owned);
        return script.map_err(|error| usage(format!("the migration {path:?}: {error}")));
    };
    Err(usage(format!("the migration {path:?} {problem}")))
}
