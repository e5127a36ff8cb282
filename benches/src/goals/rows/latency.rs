//! From sending a transaction to seeing it in tjnl's queue, or in pg_recvlogical's file.
//!
//! The two take turns, so that neither takes the other's core or disk. The same writers, clock and
//! polling serve both.

use std::fs::File;
use std::io::{Read, Write};
use std::ops::ControlFlow;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use tjnl_benches::{QUEUE, each_record};
use tjnl_model::Value;
use tjnl_queue::Consumer;
use tjnl_testkit::postgres::Client;

use crate::bench::Bench;
use crate::outputs::pgoutput;
use crate::process::{Process, run};
use crate::report::{Line, count, duration};
use crate::server::Server;
use crate::system::System;

const ROUNDS: usize = 3;
const PER_SECOND: u32 = 1000;
/// Enough that a slow sync does not hold the next transaction back.
const WRITERS: usize = 16;
const POLL: Duration = Duration::from_micros(250);
const INSERT: &str = "INSERT INTO orders VALUES ($1, 1, 'new', 9.50, now(), md5('a') || md5('b'))";

/// An output that is being written.
trait Watched {
    /// Adds the keys of the rows that have appeared since the last call.
    fn look(&mut self, keys: &mut Vec<i64>) -> Result<()>;
}

/// What all the rounds of one contender gave.
#[derive(Default)]
struct Sample {
    delays: Vec<Duration>,
    writing: Duration,
}

impl Sample {
    fn percentile(&mut self, percent: usize) -> Duration {
        self.delays.sort();
        self.delays[(self.delays.len() * percent).div_ceil(100) - 1]
    }

    fn per_second(&self) -> f64 {
        self.delays.len() as f64 / self.writing.as_secs_f64()
    }
}

pub(super) fn measure(bench: &Bench) -> Result<Vec<Line>> {
    let transactions = bench.seconds(5).as_secs() as usize * PER_SECOND as usize;
    let (mut server, mut ours, mut theirs) =
        (Server::start()?, Sample::default(), Sample::default());
    let mut syncs = Sample::default();
    for round in 0..ROUNDS {
        server.load("TRUNCATE orders")?;
        let system = System::empty(bench)?;
        run(&mut system.command(&["init", &server.url()]))?;
        run(&mut system.command(&["run", "--once"]))?;
        let queue = Queue { consumer: system.queues().consumer(QUEUE)?, next: 1 };
        let tjnl = Process::start(&mut system.command(&["run"]))?;
        follow(&server, tjnl, queue, transactions, &mut ours)?;

        server.load("TRUNCATE orders")?;
        let (slot, path) = (format!("raw_{round}"), system.path("raw"));
        server.create_slot(&slot, "pgoutput")?;
        let file = RawFile { file: File::create_new(&path)?, unread: Vec::new() };
        let peer = Process::start(&mut server.recvlogical_raw(&slot, &path))?;
        follow(&server, peer, file, transactions, &mut theirs)?;

        server.load("TRUNCATE orders")?;
        sync_beside_writers(
            &server,
            File::create_new(system.path("synced"))?,
            transactions,
            &mut syncs,
        )?;
    }
    let rate = ours.per_second().min(theirs.per_second());
    let (work, name) =
        (format!("p99 at {} a second", count(rate.round() as u64)), "pg_recvlogical");
    let (p99, their_p99) = (ours.percentile(99), theirs.percentile(99));
    let kept_up = rate >= 0.95 * f64::from(PER_SECOND);
    let allowed = Duration::from_millis(2) + syncs.percentile(99);
    let met = kept_up.then(|| p99 <= their_p99 + allowed);
    let above = duration(p99.saturating_sub(their_p99));
    let goal = format!("at most 2 ms and two syncs above, so {} (is {above})", duration(allowed));
    Ok(vec![
        Line::time(&work, p99, name, their_p99).goal(&goal, met),
        Line::time("the median", ours.percentile(50), name, theirs.percentile(50)),
    ])
}

/// Commits the keys from 0 at a steady rate, and adds the delay of each to `sample`.
fn follow(
    server: &Server,
    mut reader: Process,
    mut output: impl Watched,
    transactions: usize,
    sample: &mut Sample,
) -> Result<()> {
    let (mut clients, mut keys) = ([(); WRITERS].map(|()| server.connect()), Vec::new());
    clients[0].execute(INSERT, &[&-1_i64])?;
    reader.until("its first row", || output.look(&mut keys).map(|()| keys == [-1]))?;
    let start = Instant::now() + Duration::from_millis(100);
    let (sent, seen) = scope(|scope| {
        let writers: Vec<_> = (clients.iter_mut().enumerate())
            .map(|(first, client)| scope.spawn(move || write(client, first, transactions, start)))
            .collect();
        let seen = watch(&mut reader, &mut output, transactions);
        let sent = writers.into_iter().map(|writer| writer.join().expect("a writer panicked"));
        anyhow::Ok((sent.collect::<Result<Vec<_>>>()?, seen?))
    })?;
    let sent = |key: usize| sent[key % WRITERS][key / WRITERS];
    sample.delays.extend(seen.iter().enumerate().map(|(key, &seen)| seen - sent(key)));
    sample.writing += (0..transactions).map(sent).max().context("nothing was sent")? - start;
    Ok(())
}

/// Adds to `sample` the time of two appends in a row, each synced, while the same writers commit.
fn sync_beside_writers(
    server: &Server,
    mut file: File,
    transactions: usize,
    sample: &mut Sample,
) -> Result<()> {
    let (mut clients, start) = ([(); WRITERS].map(|()| server.connect()), Instant::now());
    scope(|scope| {
        let writers: Vec<_> = (clients.iter_mut().enumerate())
            .map(|(first, client)| scope.spawn(move || write(client, first, transactions, start)))
            .collect();
        while !writers.iter().all(|writer| writer.is_finished()) {
            let began = Instant::now();
            (0..2).try_for_each(|_| file.write_all(&[1; 256]).and_then(|()| file.sync_data()))?;
            sample.delays.push(began.elapsed());
            sleep(POLL);
        }
        writers
            .into_iter()
            .try_for_each(|writer| writer.join().expect("a writer panicked").map(drop))
    })
}

/// Commits this writer's share of the keys, each when it is due, and says when each was sent. A
/// reader can see a transaction before its writer hears of the commit, so that is no start.
fn write(client: &mut Client, first: usize, end: usize, start: Instant) -> Result<Vec<Instant>> {
    let insert = client.prepare(INSERT)?;
    let commit = |key: usize| {
        let due = start + Duration::from_secs(key as u64) / PER_SECOND;
        sleep(due.saturating_duration_since(Instant::now()));
        let sent = Instant::now();
        client.execute(&insert, &[&(key as i64)])?;
        Ok(sent)
    };
    (first..end).step_by(WRITERS).map(commit).collect()
}

/// When each key appeared. Each must do so exactly once.
fn watch(reader: &mut Process, output: &mut impl Watched, count: usize) -> Result<Vec<Instant>> {
    let (mut seen, mut keys, mut missing) = (vec![None; count], Vec::new(), count);
    let mut last_arrival = Instant::now();
    while missing > 0 {
        sleep(POLL);
        output.look(&mut keys)?;
        let now = Instant::now();
        for key in keys.drain(..) {
            let place = seen.get_mut(key as usize).filter(|place| place.is_none());
            *place.ok_or_else(|| anyhow!("row {key} came twice, or was never sent"))? = Some(now);
            (missing, last_arrival) = (missing - 1, now);
        }
        reader.check_running()?;
        ensure!(now - last_arrival < Duration::from_secs(30), "{missing} rows never came");
    }
    Ok(seen.into_iter().flatten().collect())
}

struct Queue {
    consumer: Box<dyn Consumer>,
    next: u64,
}

impl Watched for Queue {
    fn look(&mut self, keys: &mut Vec<i64>) -> Result<()> {
        let first = self.next;
        self.consumer.scan(first, &mut |header| {
            self.next = header.number + 1;
            ControlFlow::Continue(())
        })?;
        if self.next == first {
            return Ok(());
        }
        Ok(self.consumer.read(first..self.next, &mut |_, message| {
            each_record(&[message], |record| {
                if let Some(Value::Int(key)) = record.values().next().transpose()? {
                    keys.push(key);
                }
                Ok(())
            });
            ControlFlow::Continue(())
        })?)
    }
}

struct RawFile {
    file: File,
    unread: Vec<u8>,
}

impl Watched for RawFile {
    fn look(&mut self, keys: &mut Vec<i64>) -> Result<()> {
        self.file.read_to_end(&mut self.unread)?;
        let mut rest = &self.unread[..];
        while let Some(message) = pgoutput::next_line(&mut rest) {
            if let (b'I', [key, ..]) = (message.tag, &message.values[..]) {
                keys.push(key.parse()?);
            }
        }
        self.unread.drain(..self.unread.len() - rest.len());
        Ok(())
    }
}
