//! Exact numbers in the server's binary form: groups of four digits, around the decimal point.

use crate::kind::Digits;

const NEGATIVE: u16 = 0x4000;
const NAN: u16 = 0xC000;
const INFINITY: u16 = 0xD000;
const NEG_INFINITY: u16 = 0xF000;
const MOST_WHOLE_DIGITS: usize = 131_072;
const MOST_FRACTION_DIGITS: usize = 16_383;

/// Appends `[-]digits[.digits]`, `NaN` or an infinity. `None` if it would be rounded or refused.
pub(crate) fn write(text: &str, limit: Option<Digits>, out: &mut Vec<u8>) -> Option<()> {
    let (sign, unsigned) = match text {
        "NaN" => (NAN, ""),
        "Infinity" if limit.is_none() => (INFINITY, ""),
        "-Infinity" if limit.is_none() => (NEG_INFINITY, ""),
        _ => text.strip_prefix('-').map_or((0, text), |rest| (NEGATIVE, rest)),
    };
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let whole = whole.trim_start_matches('0');
    let is_number = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    if !is_number
        || whole.len() > MOST_WHOLE_DIGITS
        || fraction.len() > MOST_FRACTION_DIGITS
        || limit.is_some_and(|limit| !fits(whole, fraction, limit))
    {
        return None;
    }
    let whole_groups = whole.len().div_ceil(4);
    let groups = whole_groups + fraction.len().div_ceil(4);
    let weight = (whole_groups as u16).wrapping_sub(1);
    let header = [groups as u16, weight, sign, fraction.len() as u16];
    out.extend_from_slice(header.map(u16::to_be_bytes).as_flattened());
    let number = |digits: &[u8]| digits.iter().fold(0, |n, digit| n * 10 + u16::from(digit - b'0'));
    for group in whole.as_bytes().rchunks(4).rev() {
        out.extend_from_slice(&number(group).to_be_bytes());
    }
    for group in fraction.as_bytes().chunks(4) {
        out.extend_from_slice(&(number(group) * 10_u16.pow(4 - group.len() as u32)).to_be_bytes());
    }
    Some(())
}

/// `whole` has no leading zero. A scale may be negative, or more than the precision.
fn fits(whole: &str, fraction: &str, Digits { precision, scale }: Digits) -> bool {
    let fraction = fraction.trim_end_matches('0');
    let zeros = |all: &str, rest: &str| (all.len() - rest.len()) as i32;
    let before_point = match whole {
        "" if fraction.is_empty() => return true,
        "" => -zeros(fraction, fraction.trim_start_matches('0')),
        _ => whole.len() as i32,
    };
    let after_point = match fraction {
        "" => -zeros(whole, whole.trim_end_matches('0')),
        _ => fraction.len() as i32,
    };
    after_point <= scale && before_point <= precision - scale
}
