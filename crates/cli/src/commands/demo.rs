//! `tjnl demo`: the whole job on a small shop, through the same code as the other commands.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use rusqlite::Connection;
use tjnl_extractor::Target;
use tjnl_fs::{Access, Fs, RealFs};
use tjnl_model::Checkpoint;
use tjnl_pipeline::Pipeline;

use super::init::Init;
use crate::args::Global;
use crate::exit::{Done, completed, usage};
use crate::formats::Format;
use crate::system::System;
use crate::{config, output, signals};

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE stock (item TEXT PRIMARY KEY, on_hand INTEGER NOT NULL);
    CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT, quantity INTEGER, status TEXT);
    INSERT INTO stock VALUES ('tea', 40), ('coffee', 25);";

const MONDAY: [&str; 4] = [
    "BEGIN; INSERT INTO orders VALUES (1, 'tea', 3, 'new'); \
     UPDATE stock SET on_hand = on_hand - 3 WHERE item = 'tea'; COMMIT;",
    "BEGIN; INSERT INTO orders VALUES (2, 'coffee', 900, 'new'); ROLLBACK;",
    "INSERT INTO orders VALUES (3, 'coffee', 1, 'new');",
    "UPDATE orders SET status = 'paid' WHERE id = 1;",
];

const TUESDAY: [&str; 1] = ["DELETE FROM orders WHERE id = 3;"];

#[derive(Args)]
pub(crate) struct Demo {
    /// A new or empty directory [default: tjnl-demo, or the next free name]
    #[arg(value_parser = config::local_path_parser())]
    dir: Option<PathBuf>,
}

impl Demo {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let dir = self.directory()?;
        let say = |text: String| match global.json {
            true => Ok(()),
            false => output::write(output::printable(&format!("{text}\n")).as_bytes()),
        };
        let database = dir.join("shop.db");
        let shop = Connection::open(&database)?;
        shop.execute_batch(SCHEMA)?;
        say(format!("A shop's database, {}, has orders and stock.", output::shown(&database)))?;

        say("\n$ tjnl init sqlite:shop.db".to_owned())?;
        let init =
            Init { source: Some(format!("sqlite:{}", database.display())), ..Init::default() };
        let (system, _) =
            init.start(&Global { config: Some(dir.join(config::FILE_NAME)), ..global.clone() })?;

        let work = |day: &str, statements: &[&str]| {
            say(format!("\nOn {day} the shop's own program, which knows nothing of tjnl, runs:"))?;
            statements.iter().try_for_each(|sql| {
                shop.execute_batch(sql)?;
                say(format!("    {sql}"))
            })
        };
        work("Monday", &MONDAY)?;
        say("\n$ tjnl checkpoint DAYEND --id monday".to_owned())?;
        super::checkpoint::issue(&system, &Checkpoint::new("DAYEND", Some("monday"))?)?;
        work("Tuesday", &TUESDAY)?;

        say("\n$ tjnl run --once".to_owned())?;
        catch_up(&system)?;
        say("$ tjnl extract QUE01 --dir out --format jsonl".to_owned())?;
        let queue = "QUE01".parse().map_err(usage)?;
        let mut extractor =
            Format::Jsonl.with(&Default::default())?.apply(system.extractor(&queue, false)?);
        while let Some(batch) = extractor.extract(&Target::Dir(dir.join("out")))? {
            say(String::new())?;
            super::extract::report(global.output(), &batch)?;
            say(std::fs::read_to_string(&batch.path)?.trim_end().to_owned())?;
        }
        say(format!(
            "\nThe order that was rolled back is in no file, and Monday's file ends at the \
             checkpoint.\nThe system is yours to try: cd {} && tjnl status",
            output::shown(&dir)
        ))?;
        Ok(Done::Ok)
    }

    fn directory(self) -> Result<PathBuf> {
        let is_free = |dir: &Path| dir.read_dir().map_or(!dir.exists(), |mut d| d.next().is_none());
        let dir = match self.dir {
            Some(dir) if is_free(&dir) => dir,
            Some(dir) => {
                return Err(usage(format!("{dir:?} is in use; name a new directory")).into());
            }
            None => std::iter::once("tjnl-demo".to_owned())
                .chain((2..u32::MAX).map(|number| format!("tjnl-demo-{number}")))
                .map(PathBuf::from)
                .find(|dir| is_free(dir))
                .context("every name for the demo is in use")?,
        };
        RealFs.create_dirs(&dir, Access::Group)?;
        Ok(dir)
    }
}

fn catch_up(system: &System) -> Result<()> {
    let totals = Default::default();
    let mut pipeline = Pipeline::new(signals::stop());
    system.add_capture(&mut pipeline, &totals)?;
    system.add_distribution(&mut pipeline)?;
    completed(pipeline.run_once()?)
}
