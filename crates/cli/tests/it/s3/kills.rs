//! `kill -9` at a random request, while a watcher takes the batches away and the format changes.
//!
//! `TJNL_TEST_SEED` picks the moments, and `TJNL_TEST_KILL_SECONDS` makes the test go on for that long.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, thread};

use fastrand::Rng;
use rustix::process::Signal;
use serde_json::Value;
use tjnl_testkit::s3::{Mock, Request};

use super::Cloud;
use crate::harness::json_lines;

const MIN_ROUNDS: u64 = 16;

/// What a watcher has taken.
#[derive(Default)]
struct Taken {
    /// The `seq` of each row.
    seqs: Vec<u64>,
    batches: Vec<u64>,
}

impl Taken {
    /// Takes every object that is there, and does not wait for a manifest.
    fn take_all(&mut self, cloud: &Cloud) {
        for (name, content) in cloud.objects() {
            let text = String::from_utf8(content).unwrap();
            if name.ends_with("manifest.json") {
                let manifest: Value = serde_json::from_str(&text).unwrap();
                self.batches.push(manifest["batch"].as_u64().unwrap());
            } else if name.ends_with(".jsonl") {
                let seq = |line: &Value| line["source"]["seq"].as_u64().unwrap();
                self.seqs.extend(json_lines(&text).iter().map(seq));
            } else {
                let seq = |line: &str| line.split(',').nth(1).unwrap().parse::<u64>().unwrap();
                self.seqs.extend(text.lines().skip(1).map(seq));
            }
            cloud.bucket.delete(&format!("out/{name}"));
        }
    }
}

/// Runs until a chosen request, kills the process, and gives that request, which the store has not had.
fn kill_at_a_request(cloud: &Cloud, rng: &mut Rng) -> Request {
    // Every batch makes at least so many of each kind.
    let (counts, place): (fn(&Request) -> bool, _) = match rng.u8(..3) {
        0 => (|_| true, rng.i64(0..16)),
        1 => (|request| request.completes("") && request.target.contains("/Q-"), rng.i64(0..2)),
        _ => (|request| request.completes("manifest.json"), 0),
    };
    let (left, port, (sender, held)) = (AtomicI64::new(place), cloud.bucket.port, mpsc::channel());
    let proxy = Mock::start(move |request| {
        if !counts(&request) || left.fetch_sub(1, SeqCst) != 0 {
            return request.forward(port);
        }
        let (hold, killed) = mpsc::channel::<()>();
        let _ = (sender.send((request, hold)), killed.recv());
        Vec::new()
    });
    let run = cloud.spawn("tjnl run", proxy.port());
    let (request, _hold) = held.recv_timeout(Duration::from_secs(120)).expect("the request comes");
    let ran = run.signal(Signal::KILL);
    assert!(ran.status.is_none() && !ran.stderr.contains("error: "), "{}", ran.stderr);
    request
}

#[test]
fn each_row_arrives_once_and_each_batch_in_order() {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let seed = setting("TJNL_TEST_SEED", 1);
    let end = Instant::now() + Duration::from_secs(setting("TJNL_TEST_KILL_SECONDS", 0));
    let (cloud, mut rng, mut taken) = (Cloud::new(), Rng::with_seed(seed), Taken::default());
    let mut rounds = 0;
    thread::scope(|scope| {
        while rounds < MIN_ROUNDS || Instant::now() < end {
            rounds += 1;
            cloud.extract_as(if rng.bool() { "jsonl" } else { "csv" });
            cloud.feed(rounds, Some(&rounds.to_string()));
            let (request, port) = (kill_at_a_request(&cloud, &mut rng), cloud.bucket.port);
            // The last request is lost, or is carried out now, or arrives under the next process.
            match (rng.u8(..3), Duration::from_millis(rng.u64(..400))) {
                (0, _) => {}
                (1, _) => _ = request.forward(port),
                (_, delay) => {
                    _ = scope.spawn(move || (thread::sleep(delay), request.forward(port)))
                }
            }
            if rng.u8(..4) > 0 {
                taken.take_all(&cloud);
            }
        }
    });
    cloud.run("tjnl run --once").exits(0);
    taken.take_all(&cloud);
    taken.seqs.sort_unstable();
    assert_eq!(taken.seqs, Vec::from_iter(1..=2 * rounds), "with seed {seed}");
    // A checkpoint may come too late for its rows' batch, and be one of its own.
    let batches = rounds.max(taken.batches.len() as u64);
    assert_eq!(taken.batches, Vec::from_iter(1..=batches), "with seed {seed}");
}
