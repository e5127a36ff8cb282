//! The commands and the job of `docs/totals.md`, run as they are printed.

use tjnl_testkit::sqlite::Shell;

use crate::harness::Site;
use crate::pages::{Terminal, blocks, transcript};

const PAGE: &str = include_str!("../../../../../docs/totals.md");

#[test]
fn the_day_reconciles_with_the_database() {
    let site = Site::new();
    let mut app = Shell::open(&site.path("shop.db"));
    app.run("CREATE TABLE orders (id INTEGER PRIMARY KEY, total NUMERIC(12,2));");
    let queue = "source = \"sqlite:shop.db\"\n[[distribute]]\nqueue = \"QUE01\"\nupdate = \"before-after\"\n";
    site.write("tjnl.toml", format!("{queue}{}", blocks(PAGE, "toml").concat()));
    site.write("reconcile.py", blocks(PAGE, "python").concat());
    site.ok("tjnl init");
    app.run("INSERT INTO orders VALUES (1, 9.5), (2, 10.25), (3, 100);");
    site.ok("tjnl run --once");
    app.run("UPDATE orders SET total = 10 WHERE id = 1; DELETE FROM orders WHERE id = 3;");

    let (terminal, mut last) = (Terminal::new(), String::new());
    for (line, shown) in blocks(PAGE, "console").into_iter().flat_map(transcript) {
        last = terminal.run(&site, line).exits(0).stdout;
        assert!(shown.is_empty() || last == shown, "`{line}` printed:\n{last}");
    }
    assert_eq!(last.trim(), app.run("SELECT sum(total) FROM orders;"));
}
