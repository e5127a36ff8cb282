//! Every target passes its seeds, among which is each input that has ever found a fault.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tjnl_fuzz as _;

#[test]
fn every_target_passes_its_seeds() {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let programs = Path::new(env!("CARGO_BIN_EXE_wal")).parent().unwrap();
    std::thread::scope(|scope| {
        for source in files(&package.join("fuzz_targets")) {
            scope.spawn(move || {
                let target = source.file_stem().unwrap();
                let seeds = files(&package.join("seeds").join(target));
                let output = Command::new(programs.join(target)).args(&seeds).output().unwrap();
                let passed = String::from_utf8_lossy(&output.stdout).lines().count();
                let problem = String::from_utf8_lossy(&output.stderr);
                assert_eq!(seeds.get(passed), None, "{problem}");
                assert!(output.status.success() && passed > 0, "{target:?}: {problem}");
            });
        }
    });
}

#[test]
fn an_allocation_by_a_forged_length_would_fail() {
    let mut buffer = Vec::<u8>::new();
    assert!(std::hint::black_box(&mut buffer).try_reserve(300 << 20).is_err());
}

fn files(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap_or_else(|error| panic!("{dir:?}: {error}"));
    entries.map(|entry| entry.unwrap().path()).collect()
}
