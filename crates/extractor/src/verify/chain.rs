//! Whether each batch of a queue follows the one before.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Problem, Sequence, Verification};
use crate::manifest::Manifest;

/// The batches that have been seen, by their queue's name and id.
#[derive(Default)]
pub(super) struct Chains(BTreeMap<(String, String), Vec<Link>>);

struct Link {
    path: PathBuf,
    batch: u64,
    first_seq: u64,
    records: u64,
    /// The checksum that it was first published with, which the next batch names in every format.
    sha256: String,
    previous_sha256: Option<String>,
}

impl Chains {
    pub(super) fn add(&mut self, path: &Path, manifest: &Manifest) {
        let queue = self.0.entry((manifest.queue.clone(), manifest.queue_id.clone()));
        queue.or_default().push(Link {
            path: path.to_owned(),
            batch: manifest.summary.batch,
            first_seq: manifest.summary.first_seq,
            records: manifest.summary.records,
            sha256: manifest.original_sha256.as_ref().unwrap_or(&manifest.sha256).clone(),
            previous_sha256: manifest.previous_sha256.clone(),
        });
    }

    pub(super) fn check(self, found: &mut Verification) {
        for ((queue, _), mut links) in self.0 {
            links.sort_by_key(|link| link.batch);
            found.problems.extend(links.windows(2).filter_map(|pair| {
                let problem = discontinuity(&queue, &pair[0], &pair[1])?;
                Some(Problem { path: pair[1].path.clone(), problem })
            }));
            if found.sequences.last().is_some_and(|other| other.queue == queue) {
                let problem = format!(
                    "is not of the same queue {} as the others: it was rebuilt, and its batches and \
                     seq started again",
                    queue.escape_debug()
                );
                found.problems.push(Problem { path: links[0].path.clone(), problem });
            }
            let (first, last) = (links[0].batch, links[links.len() - 1].batch);
            found.sequences.push(Sequence { queue, first, last });
        }
    }
}

/// Says that these batches of a queue are missing.
pub(super) fn missing(queue: &str, (first, last): (u64, u64)) -> String {
    let queue = queue.escape_debug();
    match first == last {
        true => format!("batch {first} of {queue} is missing"),
        false => format!("batches {first} to {last} of {queue} are missing"),
    }
}

fn discontinuity(queue: &str, earlier: &Link, later: &Link) -> Option<String> {
    let expected = earlier.first_seq.saturating_add(earlier.records);
    let names_another = later.previous_sha256.as_ref().is_some_and(|it| *it != earlier.sha256);
    Some(match later.batch - earlier.batch {
        0 => {
            format!(
                "is batch {} of {}, and so is {:?}; remove one",
                later.batch,
                queue.escape_debug(),
                earlier.path
            )
        }
        1 if later.first_seq != expected => {
            format!("starts at seq {}, and should at {expected}", later.first_seq)
        }
        1 if names_another => format!(
            "does not follow {:?}: the batch before it had another SHA-256 when it was published",
            earlier.path
        ),
        1 => return None,
        _ => format!("follows a gap: {}", missing(queue, (earlier.batch + 1, later.batch - 1))),
    })
}
