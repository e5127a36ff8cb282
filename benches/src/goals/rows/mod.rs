//! The goals.

mod backlog;
mod bucket;
mod copies;
mod growth;
mod idle;
mod in_process;
mod large;
mod latency;
mod masks;
mod mysql;
mod opening;
mod snapshot;

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use tjnl_testkit::mysql::Kind;

use crate::bench::Bench;
use crate::process::median;
use crate::report::Line;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Row {
    /// A PostgreSQL backlog of 1,000,000 changes, to JSON Lines and to Parquet
    Backlog,
    /// One transaction of 2,000,000 rows and one of 10,000,000, beside transactions of 100
    Large,
    /// Ten times that backlog
    Tenfold,
    /// The same backlog in MySQL, beside mysqlbinlog and Debezium
    Mysql,
    /// Peak memory for one transaction of 5,000,000 rows there, compressed and not
    MysqlMemory,
    /// The same backlog in MariaDB, beside mysqlbinlog
    Mariadb,
    /// Peak memory for one transaction of 5,000,000 rows there, compressed and not
    MariadbMemory,
    /// The backlog to MinIO on loopback, beside a directory
    S3,
    /// Peak memory for one batch of 5 GB to MinIO
    Huge,
    /// The backlog with a hashed column and a row filter, beside none
    Masks,
    /// A snapshot, beside psql's \copy
    Snapshot,
    /// The backlog into a second PostgreSQL server, beside a subscription
    Apply,
    /// The same, beside a subscription that syncs each commit
    Synchronous,
    /// The same for one transaction of 5,000,000 rows
    Bulk,
    /// Comparing a copy of 1,000,000 rows with its source, beside psql's \copy of both
    Compare,
    /// Appending to a queue, beside plain writes
    Append,
    /// Extraction to a journal file, beside a copy
    Extraction,
    /// Decoding records, beside serde_json
    Decoding,
    /// From a commit to the queue, beside pg_recvlogical
    Latency,
    /// What `tjnl run` uses while nothing changes
    Idle,
    /// Ten times the tables, schema changes, checkpoints or queues; idle with 100 queues
    Growth,
    /// Opening a store of 10 GB, beside one of 1 GB
    Opening,
}

impl Row {
    /// Those chosen, or all if none is.
    pub(crate) fn in_order(chosen: &[Self]) -> impl Iterator<Item = Self> {
        let all = Self::value_variants().iter().copied();
        all.filter(|row| chosen.is_empty() || chosen.contains(row))
    }

    pub(crate) fn measure(self, bench: &mut Bench) -> Result<Vec<Line>> {
        match self {
            Self::Backlog => backlog::speed(bench),
            Self::Large => large::measure(bench),
            Self::Tenfold => backlog::tenfold(bench),
            Self::Mysql => mysql::backlog(bench, Kind::MySql),
            Self::MysqlMemory => mysql::one_transaction(bench, Kind::MySql),
            Self::Mariadb => mysql::backlog(bench, Kind::MariaDb),
            Self::MariadbMemory => mysql::one_transaction(bench, Kind::MariaDb),
            Self::S3 => bucket::speed(bench),
            Self::Huge => bucket::memory(bench),
            Self::Masks => masks::measure(bench),
            Self::Snapshot => snapshot::measure(bench),
            Self::Apply => copies::backlog(bench, false),
            Self::Synchronous => copies::backlog(bench, true),
            Self::Bulk => copies::one_transaction(bench),
            Self::Compare => copies::comparison(bench),
            Self::Append => in_process::append(bench),
            Self::Extraction => in_process::extraction(bench),
            Self::Decoding => in_process::decoding(bench),
            Self::Latency => latency::measure(bench),
            Self::Idle => idle::measure(bench),
            Self::Growth => growth::measure(bench),
            Self::Opening => opening::measure(bench),
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// Each contender's median, where a round gives each of them one turn.
fn medians<const N: usize>(
    rounds: usize,
    mut round: impl FnMut() -> Result<[Duration; N]>,
) -> Result<[Duration; N]> {
    let rounds = (0..rounds).map(|_| round()).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|contender| median(rounds.iter().map(|round| round[contender]))))
}
