//! What the fuzz targets share: their entry point, a cap on memory, and valid inputs to damage.
//!
//! Built by cargo-fuzz, a target is a fuzzer. Built by cargo alone, it replays the files that it is
//! given: `cargo run -p tjnl-fuzz --bin wal fuzz/seeds/wal/*`.

mod input;
mod samples;
mod system;

use std::alloc::System;

pub use input::{Input, edited};
pub use samples::{fixed_set, layout, record, row};
pub use system::{QUEUE, SYSTEM, distributor, extractor, files_under, populated, restore};

/// Makes an allocation by a forged length a crash. libFuzzer's `-malloc_limit_mb` would not: it
/// works through a sanitizer, and those need a nightly compiler.
#[global_allocator]
static MEMORY: cap::Cap<System> = cap::Cap::new(System, 256 << 20);

/// Makes a function of `&[u8]` the program.
#[macro_export]
macro_rules! target {
    ($run:ident) => {
        #[cfg(fuzzing)]
        libfuzzer_sys::fuzz_target!(|data: &[u8]| $run(data));

        #[cfg(not(fuzzing))]
        fn main() {
            $crate::replay($run);
        }
    };
}

/// Runs a target on each file that the command line names, and prints the name once it has passed.
pub fn replay(run: fn(&[u8])) {
    for path in std::env::args().skip(1) {
        run(&std::fs::read(&path).unwrap_or_else(|error| panic!("cannot read {path}: {error}")));
        println!("{path}");
    }
}
