//! Every command of the README, run as it is printed.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};
use tjnl_testkit::postgres::Cluster;

use crate::harness::{Ran, Running, Site, eventually, json_lines};
use crate::pages::{self, Terminal};

const README: &str = include_str!("../../../../README.md");

/// Keeps count of the commands, in blocks or in the text, that have not been run.
struct Reader {
    left: BTreeSet<&'static str>,
    terminal: Terminal,
}

/// The lines of each block in this language, without their comments.
fn blocks(language: &str) -> Vec<Vec<&'static str>> {
    let command = |line: &'static str| line.split(" # ").next().unwrap().trim_end();
    let blocks = pages::blocks(README, language).into_iter();
    blocks.map(|block| block.lines().map(command).collect()).collect()
}

impl Reader {
    fn new() -> Self {
        let fences = README.matches("```").count();
        assert_eq!(fences, 2 * (blocks("sh").len() + blocks("json").len()), "a block is not read");
        let prose = README.split("```").step_by(2);
        let spans = prose.flat_map(|text| text.split('`').skip(1).step_by(2));
        let is_command = |span: &&str| ["tjnl ", "cargo "].iter().any(|s| span.starts_with(s));
        let left = spans.filter(is_command).chain(blocks("sh").concat()).collect();

        let mut terminal = Terminal::new();
        terminal.set("PGHOSTADDR", "127.0.0.1");
        terminal.set("PGPORT", &Cluster::shared().port().to_string());
        Self { left, terminal }
    }

    #[track_caller]
    fn tick(&mut self, line: &str) {
        assert!(README.contains(line), "the README no longer shows `{line}`");
        self.left.remove(line);
    }

    fn spawn(&mut self, site: &Site, line: &str) -> Running {
        self.tick(line);
        self.terminal.spawn(site, &format!("exec {line}"))
    }

    fn run(&mut self, site: &Site, line: &str) -> Ran {
        self.spawn(site, line).wait().exits(0)
    }
}

#[test]
fn every_command_does_what_the_readme_says() {
    let mut reader = Reader::new();
    let [install, first, end_of_day, postgres] = <[_; 4]>::try_from(blocks("sh")).unwrap();
    installing(&mut reader, &install);
    let site = first_use(&mut reader, &first);
    ending_the_day(&mut reader, &site, &end_of_day);
    on_postgres(&mut reader, &postgres);
    assert!(reader.left.is_empty(), "no test runs {:?}", reader.left);
}

/// A test cannot run the three cargo commands: two make a release build, and one runs this test. It
/// checks instead that cargo resolves them to the programs that it does run.
fn installing(reader: &mut Reader, block: &[&str]) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--format-version=1", "--no-deps"]).current_dir(&root);
    let workspace = Running::start(&mut cargo).wait().exits(0).json().remove(0);
    let packages = workspace["packages"].as_array().unwrap();
    let ours = packages.iter().find(|package| package["name"] == "tjnl").unwrap();

    let path = block[0].strip_prefix("cargo install --locked --path ").unwrap();
    assert_eq!(ours["manifest_path"], json!(root.join(path).join("Cargo.toml")));
    let targets = ours["targets"].as_array().unwrap().iter();
    let commands: Vec<_> = targets.filter(|t| t["kind"][0] == "bin").map(|t| &t["name"]).collect();
    assert_eq!(json!(commands), json!(["tjnl", "tjnlckpt", "tjnlgetmsg"]));
    assert!(README.contains(concat!("Rust ", env!("CARGO_PKG_RUST_VERSION"), " ")));
    reader.tick(block[0]);

    let members = workspace["workspace_default_members"].as_array().unwrap();
    let defaults = packages.iter().filter(|package| members.contains(&package["id"]));
    let run: Vec<_> = defaults.filter_map(|package| package["default_run"].as_str()).collect();
    assert_eq!(run, ["tjnl"]);
    reader.tick(&block[1].replace("tjnl", "cargo run --release --"));
    assert!(reader.run(&Site::new(), block[1]).stdout.contains(r#""status":"paid""#));

    assert!(std::fs::read_to_string(root.join(".ci/run")).unwrap().contains("cargo xtask test"));
    reader.tick("cargo xtask test");
}

fn first_use(reader: &mut Reader, block: &[&str]) -> Site {
    let site = Site::new();
    for line in block {
        reader.run(&site, line);
    }
    let mut shown = json_lines(&blocks("json").concat().join("\n"));
    let written = json_lines(&site.read("day1.jsonl"));
    shown[0]["source"]["ts_ms"] = written[0]["source"]["ts_ms"].clone();
    assert_eq!(written, shown);
    site
}

fn ending_the_day(reader: &mut Reader, site: &Site, block: &[&str]) {
    let shop = rusqlite::Connection::open(site.path("shop.db")).unwrap();
    let run = reader.spawn(site, "tjnl run");
    for id in [2, 3] {
        shop.execute("INSERT INTO orders VALUES (?1, 'new')", [id]).unwrap();
        for line in block {
            reader.run(site, line);
        }
        assert_eq!(changes(site), json!([["c", {"id": 2, "status": "new"}]]));
    }
    assert!(reader.run(site, "tjnl status").stdout.contains("DAYEND (2026-01-31)"));
    run.signal(Signal::TERM).exits(0);
    reader.run(site, "tjnl detach");
    let names = "SELECT group_concat(name) FROM sqlite_schema";
    assert_eq!(shop.query_row(names, [], |row| row.get::<_, String>(0)).unwrap(), "orders");
}

fn on_postgres(reader: &mut Reader, block: &[&str]) {
    let (site, mut server) = (Site::new(), Cluster::shared().client("postgres"));
    server.batch_execute("CREATE ROLE app LOGIN REPLICATION").unwrap();
    server.batch_execute("CREATE DATABASE shop OWNER app").unwrap();
    let mut app = Cluster::shared().client("shop");
    let schema = "SET ROLE app; CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";
    app.batch_execute(schema).unwrap();

    let [init, run] = block else { panic!("{block:?} is not `init` and `run`") };
    reader.run(&site, init);
    let run = reader.spawn(&site, run);
    // A checkpoint ends a batch, which spares the wait of a minute.
    let checkpoint = "SELECT pg_logical_emit_message(true, 'tjnl.checkpoint', 'NOW')";
    let mut publish = |sql: &str, batches: usize| {
        app.batch_execute(&format!("{sql}; {checkpoint}")).unwrap();
        eventually("a batch appears", || site.files("out", ".jsonl").len() >= batches);
    };
    publish("", 1);
    publish("INSERT INTO t VALUES (2)", 2);
    assert_eq!(changes(&site), json!([["t", null], ["r", {"id": 1}], ["c", {"id": 2}]]));
    run.signal(Signal::TERM).exits(0);
    reader.run(&site, "tjnl detach");
}

/// Each line in `out`, as its operation and its row.
fn changes(site: &Site) -> Value {
    let lines = site.files("out", ".jsonl").into_iter().flat_map(|f| json_lines(&site.read(f)));
    lines.map(|line| json!([line["op"], line["after"]])).collect()
}
