//! Any bytes as a message of PostgreSQL's `pgoutput`, and as one value in a row: no panic, and no
//! allocation by a forged length.
#![cfg_attr(fuzzing, no_main)]

use tjnl_source_postgres::unstable::fuzz_message;

tjnl_fuzz::target!(run);

fn run(data: &[u8]) {
    fuzz_message(data);
    let length = (data.len() as u32).to_be_bytes();
    fuzz_message(&[b"I\0\0\0\x01N\0\x01t".as_slice(), &length, data].concat());
}
