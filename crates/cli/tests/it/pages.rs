//! Reads the pages of the manual, and runs their commands as they are printed.

use std::process::Command;

use crate::harness::{Ran, Running, Site};

/// A fenced block of a page.
pub(crate) struct Block<'a> {
    /// The prose since the block before.
    pub(crate) lead: &'a str,
    pub(crate) language: &'a str,
    pub(crate) text: &'a str,
}

pub(crate) fn fenced(page: &str) -> Vec<Block<'_>> {
    let parts: Vec<_> = page.split("```").collect();
    let pairs = parts.chunks_exact(2).map(|pair| (pair[0], pair[1].split_once('\n').unwrap()));
    pairs.map(|(lead, (language, text))| Block { lead, language, text }).collect()
}

/// The text of each block in this language.
pub(crate) fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let chosen = fenced(page).into_iter().filter(|block| block.language == language);
    chosen.map(|block| block.text).collect()
}

/// Each command of a `console` block, with the output that is shown below it.
pub(crate) fn transcript(block: &str) -> Vec<(&str, String)> {
    let mut steps: Vec<(&str, String)> = Vec::new();
    for line in block.split_inclusive('\n') {
        match line.strip_prefix("$ ") {
            Some(command) => steps.push((command.trim_end(), String::new())),
            None => steps.last_mut().expect("a block starts with a command").1.push_str(line),
        }
    }
    steps
}

/// A reader's shell, which finds `tjnl` by its name.
pub(crate) struct Terminal {
    variables: Vec<(String, String)>,
    programs: Site,
}

impl Terminal {
    pub(crate) fn new() -> Self {
        // Not the build's own directory, whose other programs would hide those of the system.
        let programs = Site::new();
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_tjnl"), programs.path("tjnl")).unwrap();
        // Whatever a page does, the client of an object store must not look beyond this machine.
        Self { variables: tjnl_testkit::s3::variables(1), programs }
    }

    /// Sets a variable for every later command.
    pub(crate) fn set(&mut self, name: &str, value: &str) {
        self.variables.push((name.to_owned(), value.to_owned()));
    }

    pub(crate) fn spawn(&self, site: &Site, script: &str) -> Running {
        let mut folders = vec![self.programs.path("")];
        #[cfg(feature = "postgres")]
        folders.push(tjnl_testkit::postgres::programs());
        folders.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
        let mut sh = Command::new("sh");
        sh.args(["-ec", script]).current_dir(site.path("")).env_remove("TJNL_CONFIG");
        sh.env("PATH", std::env::join_paths(folders).unwrap()).envs(self.variables.clone());
        Running::start(&mut sh)
    }

    pub(crate) fn run(&self, site: &Site, script: &str) -> Ran {
        self.spawn(site, script).wait()
    }
}
