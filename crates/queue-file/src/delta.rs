//! Some bytes, told by what they share with others.
//!
//! A delta is a series of `start u32 | length u32 | own length u32 | own bytes`: a run of the old bytes,
//! and then bytes of its own.

use std::collections::HashMap;

/// A shorter run may go unnoticed.
const BLOCK_BYTES: usize = 32;

/// The delta that makes `new` of `old`. Both are shorter than 4 GiB.
pub(crate) fn between(old: &[u8], new: &[u8]) -> Vec<u8> {
    let starts = (0..old.len() / BLOCK_BYTES).rev().map(|block| block * BLOCK_BYTES);
    let blocks: HashMap<_, _> = starts.map(|at| (&old[at..at + BLOCK_BYTES], at)).collect();
    let (mut delta, mut run) = (Vec::new(), 0..0);
    let mut write = |run: std::ops::Range<usize>, own: &[u8]| {
        let numbers = [run.start, run.len(), own.len()];
        delta.extend(numbers.into_iter().flat_map(|number| (number as u32).to_le_bytes()));
        delta.extend_from_slice(own);
    };
    // `new[own..at]` is in no run.
    let (mut own, mut at) = (0, 0);
    while let Some(block) = new.get(at..at + BLOCK_BYTES) {
        let Some(&found) = blocks.get(block) else {
            at += 1;
            continue;
        };
        let is_same = |(a, b): &(&u8, &u8)| a == b;
        let before = old[..found].iter().rev().zip(new[own..at].iter().rev());
        let behind = before.take_while(is_same).count();
        let ahead = old[found..].iter().zip(&new[at..]).take_while(is_same).count();
        write(std::mem::replace(&mut run, found - behind..found + ahead), &new[own..at - behind]);
        at += ahead;
        own = at;
    }
    write(run, &new[own..]);
    delta
}

/// What `delta` makes of `old`. `None` if it is not a delta of that, or makes more than `max_bytes`.
pub(crate) fn apply(old: &[u8], mut delta: &[u8], max_bytes: usize) -> Option<Vec<u8>> {
    let mut new = Vec::with_capacity(old.len() + delta.len());
    while !delta.is_empty() {
        let mut number =
            || Some(u32::from_le_bytes(delta.split_off(..4)?.try_into().ok()?) as usize);
        let (start, length, own) = (number()?, number()?, number()?);
        new.extend_from_slice(old.get(start..)?.get(..length)?);
        new.extend_from_slice(delta.split_off(..own)?);
        if new.len() > max_bytes {
            return None;
        }
    }
    Some(new)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delta_gives_the_new_bytes_at_the_cost_of_the_edits() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            // Few letters make runs that repeat.
            let letters = [1, 2, 200][seed as usize % 3];
            let old: Vec<_> = (0..rng.usize(..2000)).map(|_| rng.u8(..letters)).collect();
            let (mut new, edits) = (old.clone(), rng.usize(..5));
            for _ in 0..edits {
                let start = rng.usize(..=new.len());
                let end = rng.usize(start..=new.len().min(start + 100));
                new.splice(start..end, vec![255; rng.usize(..10)]);
            }
            let delta = between(&old, &new);
            assert_eq!(apply(&old, &delta, new.len()).as_ref(), Some(&new), "seed {seed}");
            assert!(letters < 200 || delta.len() < 90 * (edits + 1), "seed {seed}");
            assert_eq!(apply(&old, &delta[..delta.len() - 1], usize::MAX), None, "seed {seed}");
        }
    }
}
