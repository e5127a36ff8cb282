//! `tjnl migrate`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tjnl_model::Fault;
use tjnl_source_sqlite::Migrated;

use crate::args::Global;
use crate::exit::{Done, usage};
use crate::output::count;
use crate::sources::{SourceUrl, sqlite};
use crate::system::System;

const MAX_SCRIPT_BYTES: u64 = 256 << 20;

#[derive(Args)]
pub(crate) struct Migrate {
    /// SQL statements in UTF-8, or - for standard input
    file: PathBuf,
}

impl Migrate {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let system = System::open(global)?;
        let SourceUrl::Sqlite(database) = system.source()? else {
            return Err(
                usage("only SQLite needs `migrate`; change this source's tables as usual").into()
            );
        };
        let journal = system.started_journal()?;
        system.refuse_gap(&journal)?;
        let owner = system.owner(&journal);
        let Migrated { statements, altered, reloaded, dropped, .. } =
            sqlite::configured(&database, &system.config, owner).migrate(&read(&self.file)?)?;

        let mut text = format!("ran {}, with no gap", count(statements as u64, "statement"));
        for (tables, what) in [
            (&altered, "has new columns; `tjnl snapshot` sends its existing rows with them"),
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
        Ok(Done::Ok)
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
    } else if bytes.iter().take(4).any(|&byte| byte == 0) {
        "is UTF-16; save it as UTF-8"
    } else {
        match String::from_utf8(bytes) {
            Ok(script) => return Ok(script),
            Err(_) => "is not UTF-8; save it as UTF-8",
        }
    };
    Err(usage(format!("the migration {path:?} {problem}")))
}
