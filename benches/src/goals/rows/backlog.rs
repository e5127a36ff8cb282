//! Draining what PostgreSQL has committed: speed, memory, and how both grow.

use anyhow::{Context, Result};

use crate::bench::Bench;
use crate::peers::{Entry, Peer};
use crate::process::Usage;
use crate::report::{Line, count, mebibytes};
use crate::server::Server;
use crate::system::{Format, System};
use crate::workload::Workload;

pub(super) const TRANSACTIONS: u64 = 100_000;
pub(super) const ROUNDS: usize = 3;
/// With how many rounds each has: the slow ones have one.
const PEERS: [(Peer, usize); 4] =
    [(Peer::Raw, ROUNDS), (Peer::Peek, ROUNDS), (Peer::Wal2json, 1), (Peer::Debezium, 1)];

pub(super) fn speed(bench: &mut Bench) -> Result<Vec<Line>> {
    let peers = race(bench, &PEERS)?;
    let [jsonl, parquet] = tjnl_on_backlog(bench)?;
    let usage = |peer: Peer| {
        let rounds = peers.iter().filter(|(of, _)| *of == peer).map(|&(_, usage)| usage);
        Usage::of_rounds(&rounds.collect::<Vec<_>>())
    };
    let work = format!("{} changes to JSON Lines", count(backlog(bench, 1).changes()));
    let beside = |work: &str, peer: Peer| {
        Line::speed(work, jsonl.time, peer.name(), usage(peer).map(|usage| usage.time))
    };
    let mut lines = vec![
        beside(&work, Peer::Raw).at_least(2.5),
        beside("", Peer::Debezium).at_least(10.0),
        beside("", Peer::Wal2json),
        beside("", Peer::Peek).at_least(1.0),
        Line::time("the same to Parquet", parquet.time, "JSON Lines", jsonl.time).at_most(1.25),
        capped(Line::new("peak memory, to JSON Lines", mebibytes(jsonl.peak_bytes)), jsonl),
        capped(Line::new("to Parquet", mebibytes(parquet.peak_bytes)), parquet),
    ];
    lines.extend(
        usage(Peer::Debezium).map(|debezium| {
            peak_beside("beside Debezium's", jsonl, Peer::Debezium.name(), debezium)
        }),
    );
    Ok(lines)
}

pub(super) fn tenfold(bench: &mut Bench) -> Result<Vec<Line>> {
    let [once, _] = tjnl_on_backlog(bench)?;
    let workload = backlog(bench, 10);
    let tenfold = tjnl_alone(bench, workload)?;
    let work = format!("{} changes to JSON Lines", count(workload.changes()));
    Ok(vec![
        Line::time(&work, tenfold.time, "the backlog", once.time).at_most(11.0),
        capped(peak_beside("peak memory", tenfold, "the backlog", once), tenfold),
    ])
}

fn backlog(bench: &Bench, times: u64) -> Workload {
    Workload::Backlog { transactions: bench.scaled(TRANSACTIONS) * times }
}

pub(super) fn peak_beside(work: &str, ours: Usage, name: &str, theirs: Usage) -> Line {
    let line =
        Line::new(work, mebibytes(ours.peak_bytes)).beside(name, mebibytes(theirs.peak_bytes));
    line.ratio(ours.peak_bytes as f64 / theirs.peak_bytes as f64, "memory")
}

pub(super) fn capped(line: Line, usage: Usage) -> Line {
    line.goal("at most 64 MiB", Some(usage.peak_bytes <= 64 << 20))
}

/// To JSON Lines and to Parquet. It is measured once in a run.
fn tjnl_on_backlog(bench: &mut Bench) -> Result<[Usage; 2]> {
    if bench.backlog.is_none() {
        race(bench, &[])?;
    }
    bench.backlog.context("tjnl had no round")
}

/// Has tjnl and these peers take turns at the backlog. Leaves tjnl's usage in `bench`, and returns
/// that of each of the peers' rounds.
fn race(bench: &mut Bench, peers: &[(Peer, usize)]) -> Result<Vec<(Peer, Usage)>> {
    bench.needs_gigabytes(3)?;
    let (mut server, workload, mut rounds) = (Server::start()?, backlog(bench, 1), Vec::new());
    // Every slot is made before the load, so that all drain the same WAL.
    for round in 0..ROUNDS {
        let system = |format| System::capturing(bench, &server.url(), format);
        let systems = (system(Format::JsonLines)?, system(Format::Parquet)?);
        let mut entries = Vec::new();
        for &(peer, _) in peers.iter().filter(|&&(_, rounds)| round < rounds) {
            entries.extend(Entry::new(bench, &mut server, peer, round)?);
        }
        rounds.push((systems, entries));
    }
    let end = server.load(&workload.statement())?;
    let (mut jsonl, mut parquet, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for ((to_jsonl, to_parquet), entries) in rounds {
        jsonl.push(to_jsonl.drain(Format::JsonLines, workload)?);
        parquet.push(to_parquet.drain(Format::Parquet, workload)?);
        for entry in entries {
            others.push((entry.peer, entry.drain(bench, &server, workload, &end)?));
        }
    }
    bench.backlog = Usage::of_rounds(&jsonl).zip(Usage::of_rounds(&parquet)).map(Into::into);
    Ok(others)
}

/// One round, to JSON Lines.
fn tjnl_alone(bench: &Bench, workload: Workload) -> Result<Usage> {
    bench.needs_gigabytes(18)?;
    let mut server = Server::start()?;
    let system = System::capturing(bench, &server.url(), Format::JsonLines)?;
    server.load(&workload.statement())?;
    system.drain(Format::JsonLines, workload)
}
