//! Each page of docs/guide, followed from top to bottom in an empty directory.
//!
//! A `console` block is run, and must print exactly what it shows. A command must succeed, unless its
//! comment says `# exits with 1`. Any other block is a file, which the sentence before it names.

use std::fs;

use crate::harness::Site;
use crate::pages::{Terminal, fenced, transcript};

const GUIDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/guide");

fn page(name: &str) -> String {
    fs::read_to_string(format!("{GUIDE}/{name}")).unwrap()
}

/// Gives what the commands that failed have logged, since the pages do not show that.
fn follow(page: &str, terminal: &Terminal) -> String {
    let site = Site::new();
    let (mut exports, mut errors, mut commands) = (String::new(), String::new(), 0);
    for block in fenced(page) {
        if block.language != "console" {
            let named = block.lead.trim_end().strip_suffix("`:").expect("a file has a name");
            site.write(named.rsplit_once('`').unwrap().1, block.text);
            continue;
        }
        for (line, shown) in transcript(block.text) {
            let fails = line.ends_with("# exits with 1");
            let ran = terminal.run(&site, &format!("{exports}{line}"));
            let outcome = (ran.status, ran.stdout.as_str());
            assert_eq!(outcome, (Some(fails.into()), shown.as_str()), "{line}\n{}", ran.stderr);
            if fails {
                errors.push_str(&ran.stderr);
            }
            // Each command has a shell of its own.
            if line.starts_with("export ") {
                exports.extend([line, "\n"]);
            }
            commands += 1;
        }
    }
    assert!(commands > 0, "the page has no commands");
    errors
}

#[test]
fn every_page_has_a_test() {
    for entry in fs::read_dir(GUIDE).unwrap() {
        let name = entry.unwrap().file_name();
        assert!(include_str!("guide.rs").contains(&format!("page({name:?})")), "{name:?} has none");
    }
}

#[test]
fn files_from_a_database() {
    follow(&page("files.md"), &Terminal::new());
}

#[test]
fn an_end_of_day_job_with_a_lost_file() {
    let errors = follow(&page("end-of-day.md"), &Terminal::new());
    assert!(errors.contains("tjnl extract --again"), "{errors}");
}

#[test]
fn a_copy_with_proof() {
    follow(&page("copy.md"), &Terminal::new());
}

#[test]
fn a_migration_with_and_without_tjnl() {
    let errors = follow(&page("migrations.md"), &Terminal::new());
    assert!(errors.contains(r#"changes may have been missed: table "orders""#), "{errors}");
}

#[test]
fn hiding_data() {
    follow(&page("hiding-data.md"), &Terminal::new());
}

#[test]
fn records_for_cobol() {
    follow(&page("cobol.md"), &Terminal::new());
}

/// The quick run of the tests leaves out modules of this name.
#[cfg(all(feature = "parquet", feature = "postgres", feature = "s3"))]
mod s3 {
    use tjnl_testkit::postgres::Cluster;
    use tjnl_testkit::s3::{Store, variables};

    use super::*;

    #[test]
    fn to_a_bucket_with_one_command_for_every_start() {
        let (cluster, bucket) = (Cluster::shared(), Store::shared_bucket());
        let mut terminal = Terminal::new();
        terminal.set("SHOP", &cluster.url(&cluster.create_database()));
        for (name, value) in variables(bucket.port) {
            terminal.set(&name, &value);
        }
        let errors = follow(&page("s3-container.md").replace("ledgers", &bucket.name), &terminal);
        assert!(errors.contains("tjnl init --restart --snapshot"), "{errors}");
    }
}
