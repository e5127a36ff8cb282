//! `cargo xtask dist`: an archive of the commands and their manual, laid out as `/usr/local` is.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::shell::{self, cargo, command, host, metadata, output, root};
use crate::{links, notices};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const COMMANDS: [&str; 3] = ["tjnl", "tjnlgetmsg", "tjnlckpt"];
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/tjnl"),
    ("fish", "share/fish/vendor_completions.d/tjnl.fish"),
    ("zsh", "share/zsh/site-functions/_tjnl"),
];
const DOC: &str = "share/doc/tjnl";
/// The archive takes all that the README's links lead to. These files must be among that.
const NEEDED_DOCS: [&str; 7] = [
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "LICENSE-APACHE",
    "LICENSE-MIT",
    "docs/concepts.md",
    "docs/guide/files.md",
    "docs/samples/tjnl@.service",
];

/// Takes the commands from `bin_dir`, or else makes a release build.
pub(crate) fn run(bin_dir: Option<&str>) -> Result<()> {
    let target = target_dir()?;
    let bin_dir = match bin_dir {
        Some(dir) => PathBuf::from(dir),
        None => {
            shell::run(&mut cargo("build --release --locked --package tjnl"))?;
            target.join("release")
        }
    };
    println!("{}", make(&bin_dir, &target.join("dist"), "tar.gz")?.display());
    Ok(())
}

/// Does the same with the commands that the tests have built, uncompressed, and keeps nothing.
pub(crate) fn rehearse() -> Result<()> {
    make(&target_dir()?.join("debug"), tempfile::tempdir()?.path(), "tar").map(drop)
}

fn target_dir() -> Result<PathBuf> {
    let metadata = metadata("--no-deps")?;
    Ok(metadata["target_directory"].as_str().context("cargo names no target directory")?.into())
}

fn make(bin_dir: &Path, out: &Path, extension: &str) -> Result<PathBuf> {
    let name = format!("tjnl-{VERSION}-{}", host()?);
    let file = format!("{name}.{extension}");
    let staging = tempfile::tempdir()?;
    lay_out(bin_dir, &staging.path().join(&name))?;

    let options = "--sort=name --owner=0 --group=0 --numeric-owner --mode=u+w,go=u-w";
    let mut tar = command("tar", &format!("{options} --auto-compress -cf {file} {name}"));
    shell::run(tar.current_dir(&staging))?;
    let archive = staging.path().join(&file);
    try_out(&archive, &name)?;

    let checksum = output(command("sha256sum", &file).current_dir(&staging))?;
    copy(&archive, &out.join(&file))?;
    write(&out.join(format!("{file}.sha256")), &checksum)?;
    Ok(out.join(file))
}

fn lay_out(bin_dir: &Path, top: &Path) -> Result<()> {
    for name in COMMANDS {
        copy(&bin_dir.join(name), &top.join("bin").join(name))?;
    }
    let tjnl = top.join("bin/tjnl");
    output(command(&tjnl, "man").arg(top.join("share/man/man1")))?;
    for (shell, path) in COMPLETIONS {
        write(&top.join(path), &output(command(&tjnl, "completions").arg(shell))?)?;
    }
    for file in links::manual()? {
        copy(&root().join(&file), &top.join(DOC).join(&file))?;
    }
    write(&top.join(DOC).join("LICENSE-THIRD-PARTY"), &notices::third_party()?)
}

/// Unpacks the archive away from the repository, and uses it as a newcomer would.
fn try_out(archive: &Path, name: &str) -> Result<()> {
    let dir = tempfile::tempdir()?;
    output(command("tar", "-xf").arg(archive).current_dir(&dir))?;
    let top = dir.path().join(name);
    let run = |program: &str, words: &str| {
        let mut command = command(top.join("bin").join(program), words);
        output(command.current_dir(&dir).env("TJNL_CONFIG", "shop/tjnl.toml"))
    };
    for program in COMMANDS {
        let shown = run(program, "--version")?;
        ensure!(shown.trim() == format!("{program} {VERSION}"), "{program} says it is {shown:?}");
        ensure!(top.join(format!("share/man/man1/{program}.1")).is_file(), "{program} has no page");
    }
    for file in NEEDED_DOCS {
        ensure!(top.join(DOC).join(file).is_file(), "no link leads to {file}, so it is left out");
    }
    let shown = run("tjnl", "demo shop")?;
    ensure!(shown.contains(r#""status":"paid""#), "the demo shows no change:\n{shown}");
    run("tjnlckpt", "-k DAYEND")?;
    run("tjnl", "run --once")?;
    run("tjnlgetmsg", "-f day.jnl QUE01")?;
    ensure!(dir.path().join("day.jnl").is_file(), "tjnlgetmsg has made no file");
    eprintln!("The archive's three commands work, and so does the demo.");
    Ok(())
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    write(to, "")?;
    fs::copy(from, to).map(drop).with_context(|| format!("cannot copy {from:?} to {to:?}"))
}

fn write(path: &Path, text: &str) -> Result<()> {
    let made = fs::create_dir_all(path.with_file_name(""));
    made.and_then(|()| fs::write(path, text)).with_context(|| format!("cannot write {path:?}"))
}
