//! `tjnl demo`: the whole job on a small shop, through the same code as the other commands.

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use anyhow::{Context, Result, ensure};
use clap::Args;
use rusqlite::Connection;
use tjnl_extractor::Listed;
use tjnl_fs::{Access, Fs, RealFs};
use tjnl_model::Checkpoint;
use tjnl_system::{Application, ApplyOptions, CompareOptions, Extent, ExtractOptions, System};

use super::compare;
use super::init::Init;
use crate::exit::{Done, usage};
use crate::formats::Format;
use crate::global::Global;
use crate::{batches, config, output};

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
        system.checkpoint(&Checkpoint::new("DAYEND", Some("monday"))?)?;
        work("Tuesday", &TUESDAY)?;

        say("\n$ tjnl run --once".to_owned())?;
        system.run_once()?;
        say("$ tjnl extract QUE01 --dir out --format jsonl".to_owned())?;
        let jsonl = Format::Jsonl.with(&Default::default())?;
        let options = ExtractOptions::new(Extent::Drain(dir.join("out")), jsonl);
        let (sender, extracted) = mpsc::channel();
        system.extract(&"QUE01".parse()?, &options, move |listed| {
            sender.send(listed).expect("the receiver outlives the job");
            Ok(())
        })?;
        for listed in extracted.try_iter() {
            let Listed::Batch(batch) = listed else { continue };
            say(String::new())?;
            batches::print(global.output(), &batch)?;
            say(std::fs::read_to_string(&batch.path)?.trim_end().to_owned())?;
        }
        say("\nThe order that was rolled back is in no file, and Monday's file ends at the checkpoint.".to_owned())?;
        copy_and_compare(&system, &dir, &say)?;
        say(format!("\nThe system is yours to try: cd {} && tjnl status", output::shown(&dir)))?;
        Ok(Done::Ok)
    }

    fn directory(self) -> Result<PathBuf> {
        let is_free = |dir: &Path| dir.read_dir().map_or(!dir.exists(), |mut d| d.next().is_none());
        let dir = match self.dir {
            Some(dir) if is_free(&dir) => dir,
            Some(dir) => {
                return Err(usage(format!(
                    "{dir:?} is not an empty directory; name a new directory"
                ))
                .into());
            }
            None => std::iter::once("tjnl-demo".to_owned())
                .chain((2..u32::MAX).map(|number| format!("tjnl-demo-{number}")))
                .map(PathBuf::from)
                .find(|dir| is_free(dir))
                .context("every name for the demo's directory is in use; name a new directory")?,
        };
        RealFs.create_dirs(&dir, Access::Group)?;
        Ok(dir)
    }
}

fn copy_and_compare(system: &System, dir: &Path, say: &dyn Fn(String) -> Result<()>) -> Result<()> {
    say("\nThe same queue can keep a copy in step instead, and tjnl can prove that it is."
        .to_owned())?;
    say("\n$ tjnl apply QUE01 --to sqlite:copy.db --restart".to_owned())?;
    let copy = Application::new("QUE01".parse()?, config::locate_target("sqlite:copy.db", dir)?);
    let mut options = ApplyOptions::default();
    options.restart = true;
    system.apply(&copy, &options, |_| ())?;
    say("$ tjnl compare QUE01 --to sqlite:copy.db".to_owned())?;
    let compared = system.compare(&copy, &CompareOptions::default())?;
    say(compare::text(&copy, &compared))?;
    ensure!(compared.is_equal(), "the demo's copy differs from its source");
    Ok(())
}
