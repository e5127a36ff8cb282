//! The commands of docs/containers.md, run as they are printed.

use std::process::Command;

use rustix::process::Signal;

use super::{Container, Shop, await_words};
use crate::harness::{Running, Site, eventually};

const PAGE: &str = include_str!("../../../../../docs/containers.md");

fn blocks<const COUNT: usize>(language: &str) -> [&'static str; COUNT] {
    crate::pages::blocks(PAGE, language).try_into().unwrap()
}

/// The script's last command takes the shell's place, so that it gets the signals.
fn shell(container: &Container, script: &str) -> Running {
    let (before, last) = script.trim_end().rsplit_once('\n').unwrap_or(("", script));
    let path = format!("{}:{}", container.site.path("bin").display(), env!("PATH"));
    let script = format!("{before}\nexec {last}");
    container.start(Command::new("sh").args(["-ec", &script]).env("PATH", path))
}

#[test]
fn the_guide_runs_a_system_closes_a_day_and_goes_on_from_a_lost_volume() {
    let ([start, day, restart], [file]) = (blocks("sh"), blocks("toml"));
    let shop = Shop::postgres();
    let container = Container { site: Site::new(), variables: vec![("SHOP", shop.url())] };
    std::fs::create_dir(container.site.path("bin")).unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_tjnl"), container.site.path("bin/tjnl"))
        .unwrap();
    let exports = start.lines().next().unwrap();
    let inside = |script: &str| shell(&container, &format!("{exports}\n{script}")).wait();

    // The page's port may be taken on this machine.
    let run = shell(&container, &start.replace("9187", "0"));
    await_words(&run, "is running");
    eventually("it is healthy", || inside("tjnl status --check").status == Some(0));
    inside(day).exits(0);
    eventually("the day is delivered", || container.changes("out") == ["t", "r1"]);
    run.signal(Signal::TERM).exits(0);

    std::fs::remove_dir_all(container.site.path("state")).unwrap();
    std::fs::remove_dir_all(container.site.path("out")).unwrap();
    inside("tjnl run --init").exits(1);
    inside(restart).exits(0);
    inside("tjnl run --init --once").exits(0);

    container.site.write("tjnl.toml", file);
    shop.sql("INSERT INTO t VALUES (2)");
    assert!(!inside("tjnl run --init --once").exits(0).stderr.contains("no effect"));
    assert_eq!(container.changes("out"), ["t", "r1", "c2"]);
}
