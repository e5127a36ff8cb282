//! A failure at every file operation of an extraction, with the queue on the same disk.

use std::path::Path;
use std::sync::Arc;

use tjnl_extractor::{Extractor, Manifest, Target};
use tjnl_fs::{Action, Failure, Fs, SimFs, Supervisor, Verdict};
use tjnl_model::Fault;
use tjnl_queue::Manager;
use tjnl_queue_file::FileStore;

use crate::rig::Rig;

fn filled(seed: u64) -> Rig {
    let fs = SimFs::new(seed);
    let mut rig = Rig::new(fs.clone(), Manager::new(FileStore::new(Arc::new(fs), "/queues")));
    for name in ["A", "B"] {
        rig.send(2, 2, 128, true);
        rig.checkpoint(name, None);
    }
    rig.commit();
    rig
}

fn drain(rig: &Rig) -> Result<(), Fault> {
    let mut extractor = rig.extractor()?;
    while extractor.extract(&Target::Dir("/out".into()))?.is_some() {}
    Ok(())
}

/// Takes the batches that have appeared, each of which must have its manifest by then.
fn watch(rig: &Rig, taken: &mut Vec<u8>) {
    for name in rig.names("/out").iter().filter(|name| name.ends_with(".jnl")) {
        let path = Path::new("/out").join(name);
        assert!(Manifest::of(&rig.fs, &path).unwrap().is_some(), "{name} has no manifest");
        taken.extend(rig.take(&path));
    }
}

#[test]
fn a_watcher_gets_every_record_once_wherever_two_failures_fall() {
    let clean = filled(0);
    let before = clean.fs.operations();
    drain(&clean).unwrap();
    for at in 0..clean.fs.operations() - before {
        for seed in at * 8..(at + 1) * 8 {
            let (rig, mut rng, mut taken) =
                (filled(seed), fastrand::Rng::with_seed(seed), Vec::new());
            for after in [at, rng.u64(..90)] {
                let failure = [Failure::Once, Failure::Stop, Failure::Full][rng.usize(..3)];
                rig.fs.fail_after(after, failure);
                let _ = drain(&rig);
                rig.fs.heal();
                if rng.bool() {
                    rig.fs.power_loss();
                }
                if rng.bool() {
                    watch(&rig, &mut taken);
                }
            }
            drain(&rig).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
            rig.fs.power_loss();
            drain(&rig).unwrap();
            watch(&rig, &mut taken);
            assert!(taken == rig.sent, "seed {seed}: {} of {} bytes", taken.len(), rig.sent.len());
        }
    }
}

#[test]
fn a_watcher_may_move_an_interrupted_batch_while_it_is_being_settled() {
    let batch = Path::new("/out/Q-0000000001.jnl");
    for at in 0..12 {
        let mut rig = Rig::in_memory();
        rig.send(1, 1, 128, true);
        rig.commit();
        let open = |supervisor: Arc<dyn Supervisor>| {
            let fs = Arc::new(rig.fs.supervised(supervisor));
            Extractor::new("SYS", "Q", rig.queues.consumer("Q").unwrap(), fs).unwrap()
        };
        let disk = rig.fs.clone();
        let dies_after_rename = move |_: Action, _: &Path| {
            disk.kind(batch).unwrap().map_or(Verdict::Proceed, |_| Verdict::Refuse)
        };
        open(Arc::new(dies_after_rename)).extract(&Target::Dir("/out".into())).unwrap_err();
        let (disk, moment) = (rig.fs.clone(), rig.fs.operations() + at);
        let watcher = move |_: Action, _: &Path| {
            if disk.operations() == moment {
                disk.rename(batch, "/taken".as_ref()).unwrap();
            }
            Verdict::Proceed
        };
        let settled = open(Arc::new(watcher)).settle();
        assert!(matches!(settled, Ok(Some(_))), "operation {at}: {settled:?}");
    }
}
