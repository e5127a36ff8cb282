//! Publishing into MinIO, which shares the cores and the disk.

use std::fs;

use anyhow::{Context, Result, ensure};
use tjnl_testkit::s3::{Store, TestBucket, variables};

use super::backlog::{ROUNDS, TRANSACTIONS, capped};
use crate::bench::Bench;
use crate::outputs;
use crate::process::{Usage, measure, run};
use crate::report::{Line, count, mebibytes};
use crate::server::Server;
use crate::system::{Format, System};
use crate::workload::Workload;

/// As JSON Lines, so many are over 5 GB.
const HUGE_ROWS: u64 = 15_000_000;

/// A system that publishes JSON Lines into a bucket of its own.
struct Uploading {
    system: System,
    bucket: TestBucket,
}

pub(super) fn speed(bench: &Bench) -> Result<Vec<Line>> {
    bench.needs_gigabytes(5)?;
    let (mut server, minio) = (Server::start()?, Store::minio(None));
    let workload = Workload::Backlog { transactions: bench.scaled(TRANSACTIONS) };
    let mut pairs = Vec::new();
    for round in 0..ROUNDS {
        let local = System::capturing(bench, &server.url(), Format::JsonLines)?;
        pairs.push((Uploading::new(bench, &server, &minio, round)?, local));
    }
    server.load(&workload.statement())?;
    let (mut uploads, mut writes) = (Vec::new(), Vec::new());
    for (uploading, local) in pairs {
        uploads.push(uploading.drain()?);
        uploading.check(workload)?;
        writes.push(local.drain(Format::JsonLines, workload)?);
    }
    let usages = Usage::of_rounds(&uploads).zip(Usage::of_rounds(&writes));
    let (upload, write) = usages.context("tjnl had no round")?;
    let work = format!("{} changes to JSON Lines in MinIO", count(workload.changes()));
    Ok(vec![
        Line::time(&work, upload.time, "to a directory", write.time).at_most(1.5),
        capped(Line::new("peak memory", mebibytes(upload.peak_bytes)), upload),
    ])
}

pub(super) fn memory(bench: &Bench) -> Result<Vec<Line>> {
    bench.needs_gigabytes(28)?;
    let (mut server, minio) = (Server::start()?, Store::minio(None));
    let workload = Workload::OneTransaction { rows: bench.scaled(HUGE_ROWS) };
    let uploading = Uploading::new(bench, &server, &minio, 0)?;
    server.load(&workload.statement())?;
    let usage = uploading.drain()?;
    // Its disk is needed for the copy that is checked.
    drop(server);
    let sizes = uploading.check(workload)?;
    ensure!(sizes.len() == 1, "the transaction came as {} batches", sizes.len());
    let work = format!("one batch of {:.2} GB to MinIO", sizes[0] as f64 / 1e9);
    Ok(vec![capped(Line::new(&work, mebibytes(usage.peak_bytes)), usage)])
}

impl Uploading {
    fn new(bench: &Bench, server: &Server, minio: &Store, round: usize) -> Result<Self> {
        let bucket = TestBucket::create(minio.port(), &format!("round-{round}"));
        let (system, url) = (System::empty(bench)?, bucket.url("out"));
        let mut init = system.command(&["init", &server.url(), "--format", "jsonl", "--dir", &url]);
        run(init.envs(variables(bucket.port)))?;
        Ok(Self { system, bucket })
    }

    fn drain(&self) -> Result<Usage> {
        let mut command = self.system.command(&["run", "--once"]);
        measure("tjnl to MinIO", command.envs(variables(self.bucket.port)))
    }

    /// Checks that the bucket holds the workload, and gives the size of each batch.
    fn check(self, workload: Workload) -> Result<Vec<u64>> {
        let (copy, mut sizes) = (self.system.path("copy"), Vec::new());
        let checked = workload.check(|checker| {
            for key in self.bucket.keys("out/").iter().filter(|key| key.ends_with(".jsonl")) {
                self.bucket.download(key, &copy);
                sizes.push(fs::metadata(&copy)?.len());
                outputs::json::tjnl(&copy, checker)?;
            }
            Ok(())
        });
        checked.context("what tjnl published in MinIO is wrong").map(|()| sizes)
    }
}
