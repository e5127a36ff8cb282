//! Every kind of statement that we generate, put through SQLFluff's T-SQL parser.

use std::path::Path;
use std::process::Command;

use tjnl_model::{Checkpoint, TableChange};

use super::*;
use crate::Settings;
use crate::layout::Layout;
use crate::layout::tests::layout;
use crate::ledger::Ledger;
use crate::select::Tx;
use crate::values::TextForm;

const TYPES: &str = "int bit tinyint real float decimal money char nvarchar sysname xml varbinary \
    timestamp geography date time smalldatetime datetime2 datetimeoffset uniqueidentifier";
const AWKWARD: &str = "it's ]; DROP TABLE x -- /* $schema 表";

/// Valid T-SQL that SQLFluff does not know, and what it is shown in its place.
const UNKNOWN_TO_THE_PARSER: [(&str, &str); 3] = [
    ("]]", "_"),
    ("LOCK_ESCALATION = DISABLE", "SYSTEM_VERSIONING = OFF"),
    ("EXECUTE AS USER = 'dbo';\nREVERT;", "SELECT 1;"),
];

/// Whether SQLFluff parses all of these batches, and what it says.
fn parse(batches: &[String]) -> (bool, String) {
    let installed =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/sqlfluff/bin/sqlfluff");
    let program = if installed.exists() { installed.as_path() } else { Path::new("sqlfluff") };
    let directory = tempfile::tempdir().unwrap();
    for (index, batch) in batches.iter().enumerate() {
        let mask = |sql: String, (unknown, known): &(&str, &str)| sql.replace(unknown, known);
        let batch = UNKNOWN_TO_THE_PARSER.iter().fold(batch.clone(), mask);
        std::fs::write(directory.path().join(format!("{index}.sql")), format!("{batch}\n"))
            .unwrap();
    }
    // Linting reports what does not parse. It needs one rule, and this one is about table aliases.
    let options = "lint --dialect tsql --templater raw --rules AL04 --ignore-local-config";
    let output = Command::new(program).args(options.split(' ')).arg(directory.path()).output();
    let output = output.expect("sqlfluff is missing; `cargo xtask test` installs it");
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    // A file that is skipped for its size leaves the exit status at 0.
    (output.status.success() && !said.contains("kipp"), said)
}

#[track_caller]
fn assert_parses(batches: &[String]) {
    let (parses, said) = parse(batches);
    assert!(parses, "{said}");
}

fn schema() -> Schema {
    Schema::of_system("TRM001")
}

fn every_type() -> Layout {
    layout("orders", &TYPES.split(' ').map(|name| (name, name, 2)).collect::<Vec<_>>())
}

#[test]
fn the_parser_rejects_bad_sql() {
    let trigger = capture::start(&schema(), 1, &layout("t", &[("id", "int", 0)]), false).remove(2);
    assert_parses(std::slice::from_ref(&trigger));
    for (right, wrong) in
        [("SET @offset = 0", "SET @offset 0"), ("OVER (ORDER", "OVER ORDER"), ("EXCEPT", "MINUS ,")]
    {
        assert!(trigger.contains(right));
        assert!(!parse(&[trigger.replace(right, wrong)]).0, "it took {wrong:?} for {right:?}");
    }
}

/// Such a read can fail with error 601, which would roll the application's transaction back.
#[test]
fn a_write_reads_nothing_without_locks_that_the_reader_deletes() {
    let mut batches = install::create(&schema(), Settings::default());
    batches.extend(capture::start(&schema(), 1, &every_type(), true));
    let sql = batches.concat();
    let unlocked: Vec<_> = sql.lines().filter(|line| line.contains("(NOLOCK")).collect();
    assert!(unlocked.iter().all(|line| line.contains(".settings WITH")), "{unlocked:?}");
}

#[test]
fn the_schema_parses() {
    let (schema, settings) = (schema(), Settings::default());
    let mut batches = install::create(&schema, settings);
    batches.extend(install::remove(&schema, 1..2));
    batches.push(install::renew_procedure(&schema));
    for revision in [0, 1] {
        let ledger = Ledger { revision, scope: AWKWARD.into(), ..Ledger::default() };
        batches.push(install::write_ledger(&schema, &ledger));
    }
    batches.push(install::claim(&schema, 1, 2));
    batches.push(install::configure(&schema, settings));
    batches.push(install::grant(&schema, AWKWARD, [every_type()].iter()));
    batches.push(install::drop_trigger(AWKWARD, &schema.trigger(1)));
    assert_parses(&batches);
}

#[test]
fn triggers_and_snapshots_parse_whatever_the_names() {
    let schema = schema();
    let mut awkward = layout(AWKWARD, &[(AWKWARD, "varchar", 0), ("select", "int", 0)]);
    (awkward.schema, awkward.as_dbo, awkward.fields[1].key) = (AWKWARD.into(), true, true);
    let mut keyless = layout("log", &[("line", "xml", 0)]);
    keyless.fields[0].key = false;
    let mut batches = vec![
        Script(capture::start(&schema, 1, &awkward, true)).batch(),
        capture::require_drained(&schema, 1),
        capture::retire(&schema, 1),
        capture::has_values(&awkward, &[&awkward.fields[0]]),
        capture::require_no_values(&schema, 1, &awkward, &[&awkward.fields[0]]),
        capture::restate(&schema, 1, &awkward),
        capture::blank(&schema, 1, 0),
        capture::truncate(&schema, 1),
        capture::report(&schema, 1, &TableChange::new(None, "t", AWKWARD)),
        capture::vouch(&schema),
        capture::sweep(&schema, 1),
        capture::checkpoint(&schema, &Checkpoint::new("DAYEND", Some(AWKWARD)).unwrap()),
    ];
    for layout in [every_type(), awkward, keyless] {
        batches.extend(capture::start(&schema, 1, &layout, true));
        batches.push(capture::snapshot(&schema, 1, &layout, Some("QUE01")));
    }
    assert_parses(&batches);
}

#[test]
fn the_readers_statements_parse() {
    use catalog::*;
    let s = &schema();
    let txs = [Tx { boot: 1, id: 2 }, Tx { boot: 1, id: 3 }, Tx { boot: 4, id: 2 }];
    let mut batches = vec![
        is_installed(s),
        control(s),
        layouts(s),
        ledger(s),
        read::reports(s, TextForm::Bytes),
        failures(s),
        lag(s),
        read::highest(s),
        read::scan(s, 1, 2, 3),
        read::next_checkpoint(s, 1),
        read::extents(s, &txs),
        read::statements(s, &txs, 1, 2, TextForm::Bytes),
        read::sizes(s, 1, 2, 3, 4),
        read::rows(s, 1, &every_type(), &read::all_of(&[1, 2]), TextForm::Bytes),
        read::acknowledge(s, 1, 2..=2, 3),
        read::delete_rows(s, 1, &read::part_of(1, 2, 3)),
        read::delete_statements(s, &[1, 2], &[2]),
        read::delete_stamps(s, 1),
        view::rows(&every_type(), &every_type().fields.iter().collect::<Vec<_>>(), TextForm::Bytes),
        view::require_whole_view(&every_type()),
        view::waiting_transactions(s, 1, 2),
    ];
    let fixed = [SESSION, SERVER, TEXT_BYTES, TABLES, COLUMNS, KEYS, TRIGGERS, FINGERPRINT];
    batches.extend(fixed.map(str::to_owned));
    batches.push(NESTS_TRIGGERS.into());
    assert_parses(&batches);
}
