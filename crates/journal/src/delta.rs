//! One text of lines, told by what it shares with another.
//!
//! A delta is a series of `first line u32 | line count u32 | length u32 | new lines`: a run of the old
//! text's lines, then lines of its own.

use std::collections::HashMap;

use bytes::{Buf, BufMut};

/// A shorter line costs less to repeat than to refer to.
const STEP_BYTES: usize = 12;

#[derive(Default)]
struct Step {
    first: usize,
    count: usize,
    own: Vec<u8>,
}

/// Each with its line feed.
pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

/// The delta that makes `new` of `old`. It is never empty.
pub(crate) fn between(old: &[u8], new: &[u8]) -> Vec<u8> {
    let old: Vec<_> = lines(old).collect();
    let mut numbers = None::<HashMap<&[u8], usize>>;
    let (mut delta, mut step) = (Vec::new(), Step::default());
    for line in lines(new) {
        let next = step.first + step.count;
        if step.own.is_empty() && old.get(next) == Some(&line) {
            step.count += 1;
            continue;
        }
        // Mostly a line has been added, or one has been replaced or removed.
        let near = (next..next + 2).find(|&number| old.get(number) == Some(&line));
        let found = near.or_else(|| {
            let numbers = numbers.get_or_insert_with(|| old.iter().copied().zip(0..).collect());
            numbers.get(line).copied().filter(|_| line.len() > STEP_BYTES)
        });
        match found {
            Some(first) => {
                step.write(&mut delta);
                step = Step { first, count: 1, own: Vec::new() };
            }
            None => step.own.extend_from_slice(line),
        }
    }
    step.write(&mut delta);
    delta
}

/// The lines that `delta` makes of `old`. `None` if it is not a delta of those.
pub(crate) fn apply<'a>(old: &[&'a [u8]], mut delta: &'a [u8]) -> Option<Vec<&'a [u8]>> {
    let mut new = Vec::with_capacity(old.len());
    while !delta.is_empty() {
        let mut number = || delta.try_get_u32_le().ok().map(|number| number as usize);
        let (first, count, length) = (number()?, number()?, number()?);
        new.extend_from_slice(old.get(first..)?.get(..count)?);
        new.extend(lines(delta.split_off(..length)?));
    }
    Some(new)
}

impl Step {
    fn write(&self, delta: &mut Vec<u8>) {
        for number in [self.first, self.count, self.own.len()] {
            delta.put_u32_le(number as u32);
        }
        delta.put_slice(&self.own);
    }
}
