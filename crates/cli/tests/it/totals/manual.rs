//! The commands and the job of `docs/totals.md`, run as they are printed.

use std::process::Command;

use tjnl_testkit::sqlite::Shell;

use crate::harness::{Running, Site};

const PAGE: &str = include_str!("../../../../../docs/totals.md");

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    let fenced = PAGE.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn the_day_reconciles_with_the_database() {
    let site = Site::new();
    let mut app = Shell::open(&site.path("shop.db"));
    app.run("CREATE TABLE orders (id INTEGER PRIMARY KEY, total NUMERIC(12,2));");
    let queue = "source = \"sqlite:shop.db\"\n[[distribute]]\nqueue = \"QUE01\"\nupdate = \"before-after\"\n";
    site.write("tjnl.toml", format!("{queue}{}", blocks("toml").collect::<String>()));
    site.write("reconcile.py", blocks("python").collect::<String>());
    site.ok("tjnl init");
    app.run("INSERT INTO orders VALUES (1, 9.5), (2, 10.25), (3, 100);");
    site.ok("tjnl run --once");
    app.run("UPDATE orders SET total = 10 WHERE id = 1; DELETE FROM orders WHERE id = 3;");

    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_tjnl"), site.path("tjnl")).unwrap();
    let path = format!("{}:{}", site.path("").display(), std::env::var("PATH").unwrap());
    let mut last = String::new();
    for step in blocks("console").flat_map(|block| block.split("$ ").skip(1)) {
        let (line, shown) = step.split_once('\n').unwrap();
        let mut sh = Command::new("sh");
        sh.args(["-c", line])
            .current_dir(site.path(""))
            .env("PATH", &path)
            .env_remove("TJNL_CONFIG");
        last = Running::start(&mut sh).wait().exits(0).stdout;
        assert!(shown.is_empty() || last == shown, "`{line}` printed:\n{last}");
    }
    assert_eq!(last.trim(), app.run("SELECT sum(total) FROM orders;"));
}
