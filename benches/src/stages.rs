//! Each stage alone, on the same rows. Throughput is in rows, unless a group says otherwise.
//!
//! Compare figures from one run only. Files go under `target/`, since `/tmp` may be in memory,
//! where a sync is free.

mod codec;
mod extraction;
mod feed;
mod orders;
mod queue;
mod stores;

use std::time::Duration;

use criterion::Criterion;

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    feed::bench(&mut criterion);
    codec::bench(&mut criterion);
    queue::bench(&mut criterion);
    stores::bench(&mut criterion);
    extraction::bench(&mut criterion);
    criterion.final_summary();
}
