//! Room for the files that a run keeps open.

use tjnl_fs::RealFs;
use tjnl_model::Fault;

use crate::exit::usage;

/// For capture, connections and the files that are open for a moment.
const BASE: u64 = 48;
const PER_DISTRIBUTION: u64 = 10;
const PER_EXTRACTION: u64 = 6;

/// Fails unless so many stages can run together. Some would otherwise wait for ever for the others.
pub(crate) fn check(distributions: usize, extractions: usize) -> Result<(), Fault> {
    let needed =
        BASE + PER_DISTRIBUTION * distributions as u64 + PER_EXTRACTION * extractions as u64;
    match RealFs.raise_open_file_limit() {
        limit if limit >= needed => Ok(()),
        limit => Err(usage(format!(
            "these queues need {needed} open files, and the hard limit is {limit}; raise it \
             (`ulimit -Hn`, or systemd's LimitNOFILE), or run the stages apart with --only"
        ))),
    }
}
