//! The goals of the libraries. They measure the code that was built into this program.

use anyhow::Result;
use tjnl_benches::{Append, Decoding, Extraction};

use super::medians;
use crate::bench::Bench;
use crate::report::{Line, count, mebibytes};

const ROUNDS: usize = 9;

pub(super) fn append(bench: &Bench) -> Result<Vec<Line>> {
    let append = Append::new(bench.dir(), bench.scaled(64));
    let [ours, plain] = medians(ROUNDS, || Ok([append.queue(), append.plain_file()]))?;
    let work = format!("{} in messages of 32 KiB", mebibytes(append.bytes()));
    Ok(vec![Line::speed(&work, ours, "plain writes", Some(plain)).at_least(0.8)])
}

pub(super) fn extraction(bench: &Bench) -> Result<Vec<Line>> {
    // At the full size they almost fill a batch.
    let extraction = Extraction::new(bench.dir(), bench.scaled(3000).min(3000) * 100);
    let round = || Ok([extraction.journal(), extraction.copy(), extraction.hash()]);
    let [ours, copy, hash] = medians(ROUNDS, round)?;
    let work = format!("a journal file of {}", mebibytes(extraction.bytes()));
    let beside_copy = Line::speed(&work, ours, "copy and sync", Some(copy));
    let beside_hash = Line::speed("", ours, "SHA-256 alone", Some(hash));
    let cpu = std::fs::read_to_string("/proc/cpuinfo")?;
    let has_sha = cpu.split_whitespace().any(|flag| ["sha_ni", "sha2"].contains(&flag));
    Ok(match has_sha || hash < copy {
        true => vec![beside_copy.at_least(0.85), beside_hash],
        false => vec![beside_copy, beside_hash.at_least(0.85)],
    })
}

pub(super) fn decoding(bench: &Bench) -> Result<Vec<Line>> {
    let rows = bench.scaled(3000) * 100;
    let decoding = Decoding::new(rows);
    let round = || Ok([decoding.records(), decoding.json_values(), decoding.json_structs()]);
    let [ours, values, structs] = medians(ROUNDS, round)?;
    let work = format!("{} records, with checksums", count(rows));
    Ok(vec![
        Line::speed(&work, ours, "serde_json to values", Some(values)).at_least(5.0),
        Line::speed("", ours, "serde_json to a struct", Some(structs)),
    ])
}
