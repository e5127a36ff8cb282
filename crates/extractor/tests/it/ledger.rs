//! A directory's ledger against a state that comes back from a backup, and both stored forms.

use std::path::Path;

use tjnl_extractor::{Manifest, Resolve, Target};
use tjnl_fs::{Access, Failure, Fs};

use crate::rig::Rig;

fn out() -> Target {
    Target::Dir("/out".into())
}

fn send(rig: &mut Rig, records: usize) {
    rig.send(records, 1, 128, true);
    rig.commit();
}

/// The number of the next batch, or why there is none.
fn extract(rig: &Rig, target: &Target) -> Result<u64, String> {
    let batch = rig.extractor().unwrap().extract(target).map_err(|fault| fault.to_string())?;
    Ok(batch.unwrap().batch)
}

fn ledger(rig: &Rig) -> String {
    format!("/out/.staging/Q.{:032x}.published", rig.queues.status("Q").unwrap().queue.id.0)
}

#[test]
fn a_batch_that_has_appeared_is_remembered_wherever_the_power_fails() {
    let (path, mut appeared) = (Path::new("/out/Q-0000000001.jnl"), 0);
    for seed in 0..800 {
        let mut rig = Rig::in_memory();
        send(&mut rig, 1);
        rig.fs.reseed(seed);
        rig.fs.fail_after(seed / 10, Failure::Stop);
        let _ = extract(&rig, &out());
        rig.fs.power_loss();
        if rig.fs.kind(path).unwrap().is_some() {
            appeared += 1;
            rig.take(path);
            rig.restore(b"");
            send(&mut rig, 1);
            assert!(extract(&rig, &out()).unwrap_err().contains("older copy"), "seed {seed}");
        }
    }
    assert!(appeared > 10);
}

#[test]
fn a_backup_from_between_two_attempts_at_a_batch_does_not_publish_it_again() {
    let died = |at| {
        let mut rig = Rig::in_memory();
        send(&mut rig, 1);
        rig.fs.fail_after(at, Failure::Stop);
        extract(&rig, &out()).unwrap_err();
        rig.fs.heal();
        rig
    };
    let mut rig = (0..).map(died).find(|rig| rig.names(&ledger(rig)) == ["1.1.1.1"]).unwrap();
    let backup = rig.state();
    assert_eq!(extract(&rig, &out()), Ok(1));
    rig.take("/out/Q-0000000001.jnl".as_ref());

    rig.restore(&backup);
    send(&mut rig, 1);
    let fault = rig.extractor().unwrap().resolve(Resolve::Redo).extract(&out()).unwrap_err();
    assert!(fault.to_string().contains("older copy"), "{fault}");
}

#[test]
fn a_restored_queue_that_has_caught_up_in_batches_elsewhere_gives_no_seq_again() {
    let mut rig = Rig::in_memory();
    send(&mut rig, 5);
    extract(&rig, &out()).unwrap();
    rig.restore(b"");
    send(&mut rig, 1);
    extract(&rig, &Target::Dir("/other".into())).unwrap();
    send(&mut rig, 1);
    assert!(extract(&rig, &out()).unwrap_err().contains("publish batch 2 from seq 2"));
}

#[test]
fn the_stored_forms_are_these_and_a_newer_entry_is_refused() {
    let mut rig = Rig::in_memory();
    let state = |batches, records| {
        format!(
            r#"{{"version":2,"batches":{batches},"records":{records},"attempts":0,"places":[{{"first":3,"last":{batches},"path":"/out","extension":"jnl"}}],"before_ledgers":2,"continues":false,"pending":null,"passed":[],"forgotten":{{"ranges":[["1","5"]],"any":false}},"last_path":"/out/Q-000000000{batches}.jnl","batch_time":null,"checkpoint_time":null}}"#
        )
    };
    let entry = |name: &str| Path::new(&ledger(&rig)).join(name);
    let (old, newer) = (entry("1.7.40.1"), entry("2.9.50.1"));
    rig.fs.create_dirs(&old, Access::Umask).unwrap();
    rig.restore(state(7, 40).as_bytes());
    send(&mut rig, 2);
    assert_eq!(extract(&rig, &out()), Ok(8));
    assert_eq!(rig.names(&ledger(&rig)), ["1.8.42.1"]);
    let batch = Manifest::of(&rig.fs, "/out/Q-0000000008.jnl".as_ref()).unwrap().unwrap();
    let added = format!(
        r#""last_sha256":"{}","next_message":3,"running":{{"totals":[],"totals_from_batch":0,"stretches":[[8,41,[2,0,0,0,0],"all",[[null,"t",[2,0,0,0,0],41,42,{{}}]]]]}},"batch_time""#,
        batch.sha256
    );
    let expected = state(8, 42).replace(r#""batch_time""#, &added);
    assert_eq!(String::from_utf8(rig.state()).unwrap(), expected);

    rig.fs.create_dirs(&newer, Access::Umask).unwrap();
    send(&mut rig, 1);
    assert!(extract(&rig, &out()).unwrap_err().contains("upgrade"));
}

#[test]
fn a_directory_from_before_ledgers_gets_one_and_is_missed_if_it_is_gone() {
    let mut rig = Rig::in_memory();
    rig.restore(
        br#"{"version":1,"batches":7,"records":40,"extension":"jnl","continues":false,"pending":null,"passed":[],"last_path":"/out/Q-0000000007.jnl","batch_time":null,"checkpoint_time":null}"#,
    );
    send(&mut rig, 1);
    assert!(extract(&rig, &out()).unwrap_err().contains("is gone"));
    rig.fs.create_dirs("/out/.staging".as_ref(), Access::Umask).unwrap();
    assert_eq!(extract(&rig, &out()), Ok(8));
    assert_eq!(rig.names(&ledger(&rig)), ["1.8.41.1"]);
}

#[test]
fn the_stored_ledger_of_files_with_names_of_their_own_is_read() {
    let mut rig = Rig::in_memory();
    let ledger = format!("/out/.Q.{:032x}.published", rig.queues.queue("Q").unwrap().id.0);
    rig.fs.create_dirs(&Path::new(&ledger).join("1.7.40.1"), Access::Umask).unwrap();
    send(&mut rig, 2);
    let file = Target::File("/out/day.jnl".into());
    assert!(extract(&rig, &file).unwrap_err().contains("older copy"));

    rig.restore(br#"{"version":2,"batches":7,"records":40,"continues":false,"passed":[]}"#);
    assert_eq!(extract(&rig, &file), Ok(8));
    assert_eq!(rig.names(&ledger), ["1.8.42.1"]);
}
