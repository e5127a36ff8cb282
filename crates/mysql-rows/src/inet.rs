//! Network addresses as MariaDB prints them, which is not quite as RFC 5952 does.

use std::io::Write;
use std::net::Ipv4Addr;

pub(crate) fn write_v4(address: [u8; 4], out: &mut Vec<u8>) {
    // Writing to a vector cannot fail.
    let _ = write!(out, "{}", Ipv4Addr::from(address));
}

pub(crate) fn write_v6(address: [u8; 16], out: &mut Vec<u8>) {
    let groups: [u16; 8] =
        std::array::from_fn(|at| u16::from_be_bytes([address[2 * at], address[2 * at + 1]]));
    let zeros_from = |at: usize| at..at + groups[at..].iter().take_while(|&&n| n == 0).count();
    // The first of the longest runs of zeros is left out, even if it is one group.
    let gap = (0..8).rev().map(zeros_from).max_by_key(ExactSizeIterator::len).unwrap_or_default();
    if gap == (0..6) || (gap == (0..5) && groups[5] == 0xffff) {
        out.extend_from_slice(if gap.end == 6 { b"::" } else { b"::ffff:" });
        return write_v4(std::array::from_fn(|at| address[12 + at]), out);
    }
    if gap.is_empty() {
        return write_groups(&groups, out);
    }
    write_groups(&groups[..gap.start], out);
    out.extend_from_slice(b"::");
    write_groups(&groups[gap.end..], out);
}

fn write_groups(groups: &[u16], out: &mut Vec<u8>) {
    for (at, group) in groups.iter().enumerate() {
        let _ = write!(out, "{}{group:x}", if at == 0 { "" } else { ":" });
    }
}
