//! `tjnl compare`, between real databases.

mod live;
mod postgres;
mod senders;
mod sqlite;
mod stopped;

use serde_json::Value;
use tjnl_testkit::sqlite::Shell;

use crate::harness::Site;

/// A system that keeps `copy.db` in step with `shop.db`, with a shell on each.
struct Pair {
    site: Site,
    source: Shell,
    copy: Shell,
}

impl Pair {
    fn start(schema: &str) -> Self {
        Self::with_capture(schema, "")
    }

    /// `capture` has the keys of its capture definition.
    fn with_capture(schema: &str, capture: &str) -> Self {
        let site = Site::with_config(&config("sqlite:shop.db", "sqlite:copy.db", capture));
        let mut source = Shell::open(&site.path("shop.db"));
        source.run(schema);
        site.ok("tjnl init --snapshot");
        site.ok("tjnl run --once");
        Self { copy: Shell::open(&site.path("copy.db")), source, site }
    }
}

fn config(source: &str, target: &str, capture: &str) -> String {
    format!(
        "source = '{source}'\n[capture.main]\n{capture}\n[[distribute]]\nqueue = 'Q'\ncapture = 'main'\n\
         [[apply]]\nqueue = 'Q'\ntarget = '{target}'\n"
    )
}

/// Runs a comparison that must exit with `status`, and gives its result.
#[track_caller]
fn compare(site: &Site, options: &str, status: i32) -> Value {
    let ran = site.run(&format!("tjnl compare Q --json {options}")).exits(status);
    ran.json().pop().unwrap_or_else(|| panic!("{}", ran.stderr))
}

/// For each table that differs: its name, then its missing, extra and altered rows.
fn differing(tables: &Value) -> Vec<String> {
    let tables = tables.as_array().unwrap().iter().filter(|table| table["equal"] == false);
    let line = |t: &Value| {
        format!("{} {} {} {}", t["table"].as_str().unwrap(), t["missing"], t["extra"], t["altered"])
    };
    tables.map(line).collect()
}
