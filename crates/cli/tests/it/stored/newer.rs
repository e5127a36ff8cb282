//! A fixture with one version raised is refused, and keeps every byte.

use std::sync::Arc;

use tjnl_fs::RealFs;
use tjnl_log::Log;

use super::{files, root, sets, site_with};
use crate::harness::Site;

fn fixture(kind: &str) -> Site {
    let dirs = sets().into_iter().map(|(set, _)| root().join(set).join(kind));
    site_with(&dirs.rev().find(|dir| dir.exists()).unwrap())
}

#[track_caller]
fn refused(site: &Site, commands: &[&str]) {
    let before = files(&site.path(""));
    for command in commands {
        let ran = site.run(&format!("tjnl {command}"));
        let said = ran.stdout + &ran.stderr;
        assert!(ran.status != Some(0) && said.contains("upgrade"), "{command}: {said}");
        let after = files(&site.path(""));
        let changed = after.iter().filter(|(name, bytes)| before.get(*name) != Some(bytes));
        let changed: Vec<_> = changed.map(|file| file.0).collect();
        assert!(changed.is_empty() && after.len() == before.len(), "{command} changed {changed:?}");
    }
}

fn edit(site: &Site, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = std::fs::read(site.path(name)).unwrap();
    change(&mut bytes);
    site.write(name, bytes);
}

/// Raises the byte at `at` of a block that ends in its checksum.
fn raise_sealed(block: &mut [u8], at: usize) {
    let (content, checksum) = block.split_last_chunk_mut::<4>().unwrap();
    content[at] += 1;
    *checksum = crc_fast::crc32_iscsi(content).to_le_bytes();
}

/// Commits a log's state again, with the byte that ends the first `ending` in it raised from 1 to 3.
fn raise_state(site: &Site, log: &str, ending: &[u8]) {
    let mut writer = Log::open(Arc::new(RealFs), &site.path(log)).unwrap().writer().unwrap();
    let mut state = writer.state().to_vec();
    let at = state.windows(ending.len()).position(|window| window == ending).unwrap();
    state[at + ending.len() - 1] += 2;
    writer.commit(&state).unwrap();
}

const FEED: &str = "feed changes.jsonl";
const EXTRACT: &str = "extract VAR -f new.jsonl";

#[test]
fn a_newer_state_directory_is_refused_by_every_command() {
    let site = fixture("directory");
    edit(&site, ".tjnl/system", |bytes| bytes[0] += 1);
    refused(&site, &["run --once", FEED, EXTRACT, "checkpoint X", "status", "verify", "repair"]);
    refused(&site, &["init --restart", "queue delete VAR --force", "queue put VAR x", "detach"]);
}

#[test]
fn so_is_a_newer_log_or_a_newer_state_in_one() {
    for (log, command) in [
        ("journal/entries", FEED),
        ("journal/catalog", FEED),
        ("queues/catalog", "queue create NEW"),
        ("queues/VAR/consumer", EXTRACT),
        ("queues/VAR/messages", EXTRACT),
        ("queues/VAR/attachments", "verify"),
        ("queues/VAR/definition", "repair"),
    ] {
        let log = format!(".tjnl/{log}");
        let raises: [&dyn Fn(&Site); 3] = [
            &|site| edit(site, &format!("{log}/mark"), |it| raise_sealed(&mut it[..64], 8)),
            &|site| {
                edit(site, &format!("{log}/{:020}.seg", 0), |it| raise_sealed(&mut it[..44], 8))
            },
            &|site| raise_state(site, &log, &[1]),
        ];
        // The journal's catalog has no state: the version of the entries stands for it.
        for raise in &raises[..if log.ends_with("journal/catalog") { 2 } else { 3 }] {
            let site = fixture("directory");
            raise(&site);
            refused(&site, &[command, "verify", "repair"]);
        }
    }
}

#[test]
fn so_is_a_newer_position_or_consumer_state() {
    let site = fixture("directory");
    raise_state(&site, ".tjnl/journal/entries", b"feed\x01");
    refused(&site, &[FEED, "checkpoint X"]);

    let site = fixture("directory");
    raise_state(&site, ".tjnl/queues/VAR/consumer", hex::encode(r#"{"version":1"#).as_bytes());
    refused(&site, &[EXTRACT]);

    let site = fixture("directory");
    raise_state(&site, ".tjnl/queues/VAR/messages", br#""SHOP":"01"#);
    refused(&site, &[FEED, "verify", "repair"]);

    let site = fixture("directory");
    edit(&site, ".tjnl/journal/VAR.reader", |bytes| raise_sealed(bytes, 0));
    refused(&site, &["verify", "repair"]);
}

#[test]
fn so_is_a_newer_manifest_or_layout() {
    let raised = |magic: &str| [1, 3].map(|version| format!("{}0{version}", hex::encode(magic)));
    let format = [1, 2].map(|version| format!("\"format_version\": {version}"));
    for [old, new] in [format, raised("TJLY"), raised("TJLS")] {
        let site = fixture("directory");
        site.write(
            "fixed.jnl.manifest.json",
            site.read("fixed.jnl.manifest.json").replace(&old, &new),
        );
        refused(&site, &["cat fixed.jnl"]);
    }
}

#[cfg(feature = "sqlite")]
#[test]
fn so_are_newer_capture_tables_and_positions_of_sqlite() {
    let site = fixture("sqlite");
    let db = rusqlite::Connection::open(site.path("shop.db")).unwrap();
    db.execute_batch("UPDATE _tjnl_trm001_state SET format = 3").unwrap();
    drop(db);
    let capture = "run --once --only capture";
    refused(&site, &[capture, "checkpoint X", "snapshot", "init --restart", "detach --force"]);

    let site = fixture("sqlite");
    let entries = Log::open(Arc::new(RealFs), &site.path(".tjnl/journal/entries")).unwrap();
    let mut writer = entries.writer().unwrap();
    let mut state = writer.state().to_vec();
    let position = state.len() - 33;
    state[position] += 1;
    writer.commit(&state).unwrap();
    drop(writer);
    refused(&site, &[capture]);
}

#[cfg(feature = "postgres")]
#[test]
fn so_is_a_newer_store_in_postgres() {
    let site = fixture("postgres");
    let mut client = tjnl_testkit::postgres::Cluster::shared().client(&super::check::load(&site).1);
    client
        .batch_execute("UPDATE tjnl_queue.shop_systeminformation SET format_version = 2")
        .unwrap();
    let all = "SELECT schema_to_xml('tjnl_queue', true, false, '')::text";
    let before: String = client.query_one(all, &[]).unwrap().get(0);
    refused(&site, &["run --once", EXTRACT, "verify", "repair", "queue sweep", "queue put VAR x"]);
    refused(&site, &["store create", "store drop --force", "queue delete VAR --force"]);
    assert_eq!(client.query_one(all, &[]).unwrap().get::<_, String>(0), before);
}

#[test]
fn so_is_a_newer_gap() {
    let site = fixture("table-changes");
    edit(&site, ".tjnl/journal/gap", |bytes| bytes[0] = 3);
    refused(&site, &["checkpoint X", "init --recheck"]);
}
