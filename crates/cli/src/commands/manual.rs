//! `tjnl completions` and `tjnl man`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, Command, CommandFactory};
use clap_complete::Shell;
use serde_json::json;

use crate::config::local_path_parser;
use crate::exit::Done;
use crate::global::Global;
use crate::original::{Ckpt, GetMsg};
use crate::output;
use crate::output::shown;
use tjnl_model::count;

#[derive(Args)]
pub(crate) struct Completions {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub(crate) fn run(self, global: &Global, mut tjnl: Command) -> Result<Done> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut tjnl, "tjnl", &mut script);
        match global.json {
            true => global.output().result("", &json!({"text": str::from_utf8(&script)?}))?,
            false => output::write(&script)?,
        }
        Ok(Done::Ok)
    }
}

#[derive(Args)]
pub(crate) struct Man {
    /// Where to write them. It is made if it is missing, and older pages in it are replaced
    #[arg(value_parser = local_path_parser())]
    dir: PathBuf,
}

impl Man {
    pub(crate) fn run(self, global: &Global, tjnl: Command) -> Result<Done> {
        let (dir, mut pages) = (&self.dir, Vec::new());
        std::fs::create_dir_all(dir).with_context(|| format!("cannot create {dir:?}"))?;
        for program in [tjnl, GetMsg::command(), Ckpt::command()] {
            let mut program = program.disable_help_subcommand(true);
            program.build();
            write_pages(&program, dir, &mut pages)?;
        }
        let text = format!("wrote {} into {}", count(pages.len() as u64, "page"), shown(dir));
        global.output().result(&text, &json!({"pages": pages}))?;
        Ok(Done::Ok)
    }
}

fn write_pages(command: &Command, dir: &Path, pages: &mut Vec<String>) -> Result<()> {
    let source = concat!("tjnl ", env!("CARGO_PKG_VERSION"));
    let (page, mut text) = (clap_mangen::Man::new(command.clone()).source(source), Vec::new());
    page.render(&mut text)?;
    // Examples come last, under a heading that would not be found, and must keep their lines.
    let text = String::from_utf8(text)?.replace(".SH EXTRA\n", ".SH USAGE\n.nf\n");
    let path = dir.join(page.get_filename());
    std::fs::write(&path, text).with_context(|| format!("cannot write {path:?}"))?;
    pages.push(page.get_filename());
    command.get_subcommands().try_for_each(|command| write_pages(command, dir, pages))
}
