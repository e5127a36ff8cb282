//! The production stages on simulated disks that fail, and lose what was not synced.
//!
//! One machine captures, distributes to two local queues and a transmit queue, and extracts. A second
//! receives and extracts. A seed fixes the workload, the order of steps and the faults.
//! `TJNL_SIM_SEEDS=FIRST..END` sets the seeds of the random test, and `TJNL_SIM_STRIDE=1` has the sweep
//! visit every operation.

mod oracle;
mod script;
mod world;

use fastrand::Rng;
use tjnl_fs::Failure;

use script::Script;
use world::World;

const FAILURES: [Failure; 3] = [Failure::Once, Failure::Stop, Failure::Full];

#[test]
fn a_sweep_of_failures_over_the_file_operations_each_with_another_in_recovery() {
    let stride = std::env::var("TJNL_SIM_STRIDE").map_or(17, |stride| stride.parse().unwrap());
    let script = Script::small();
    let mut clean = World::new(&script, 0);
    clean.run();
    for (machine, operations) in clean.operations().into_iter().enumerate() {
        assert!(operations > 100);
        for at in (0..operations).step_by(stride) {
            let mut rng = Rng::with_seed(at);
            // One seed for the order of steps, so that `at` names the same operation each time.
            let mut world = World::new(&script, 0);
            world.label = format!("machine {machine}, operation {at}");
            world.run_into(machine, at, FAILURES[at as usize % 3], &mut rng);
            world.run_into(machine, rng.u64(..150), FAILURES[rng.usize(..3)], &mut rng);
            world.finish();
        }
    }
}

#[test]
fn random_workloads_under_random_failures() {
    let seeds = std::env::var("TJNL_SIM_SEEDS").unwrap_or("0..50".to_owned());
    let (first, end) = seeds.split_once("..").expect("TJNL_SIM_SEEDS is FIRST..END");
    for seed in first.parse().unwrap()..end.parse::<u64>().unwrap() {
        let mut rng = Rng::with_seed(seed);
        let script = Script::random(&mut rng);
        let mut world = World::new(&script, seed);
        for _ in 0..20 {
            let machine = usize::from(rng.u8(..4) == 0);
            let after = rng.u64(..[600, 100][machine]);
            world.run_into(machine, after, FAILURES[rng.usize(..3)], &mut rng);
        }
        world.finish();
    }
}
