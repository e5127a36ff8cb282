//! DECIMAL as text, with all its decimal places.
//!
//! The server stores the digits on each side of the point in big-endian groups of nine, and those that
//! are left over in a shorter group at the outer end. It flips the first bit, and all the bits of a
//! negative number, so that the bytes sort as the numbers do.

use crate::parse::big;

/// The bytes of a group, by its digits.
const GROUP_BYTES: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];
/// The digits of the server's arithmetic, which a number inside JSON can have.
const MAX_DIGITS: usize = 81;

pub(crate) fn stored_bytes(precision: u8, scale: u8) -> usize {
    let side = |digits: u8| usize::from(digits / 9) * 4 + GROUP_BYTES[usize::from(digits % 9)];
    side(precision.saturating_sub(scale)) + side(scale)
}

/// Appends a stored number.
pub(crate) fn write(stored: &[u8], precision: u8, scale: u8, out: &mut Vec<u8>) -> Option<()> {
    let (whole, scale) = (usize::from(precision.checked_sub(scale)?), usize::from(scale));
    let mut buffer = [0; MAX_DIGITS];
    let (whole, fraction) = buffer.get_mut(..whole + scale)?.split_at_mut(whole);
    let is_negative = *stored.first()? < 0x80;
    let (mut rest, mut first_bit) = (stored, 0x80);
    for group in whole.rchunks_mut(9).rev().chain(fraction.chunks_mut(9)) {
        let bytes;
        (bytes, rest) = rest.split_at_checked(GROUP_BYTES[group.len()])?;
        let bits = 8 * bytes.len();
        let flipped = if is_negative { (1 << bits) - 1 } else { 0 };
        let mut number = (big(bytes) ^ flipped ^ (first_bit << (bits - 8))) as u32;
        first_bit = 0;
        for digit in group.iter_mut().rev() {
            *digit = b'0' + (number % 10) as u8;
            number /= 10;
        }
        if number != 0 {
            return None;
        }
    }
    write_digits(is_negative, whole, fraction, out);
    Some(())
}

/// Appends a number that the server printed, without the zeros that ZEROFILL put before it.
pub(crate) fn write_printed(printed: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let unsigned = printed.strip_prefix(b"-").unwrap_or(printed);
    let mut sides = unsigned.splitn(2, |&byte| byte == b'.');
    let (whole, fraction) = (sides.next()?, sides.next().unwrap_or_default());
    let is_number = !whole.is_empty() && whole.iter().chain(fraction).all(u8::is_ascii_digit);
    is_number.then(|| write_digits(unsigned.len() < printed.len(), whole, fraction, out))
}

fn write_digits(is_negative: bool, whole: &[u8], fraction: &[u8], out: &mut Vec<u8>) {
    let whole = &whole[whole.iter().take_while(|&&digit| digit == b'0').count()..];
    if is_negative && !(whole.is_empty() && fraction.iter().all(|&digit| digit == b'0')) {
        out.push(b'-');
    }
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if !fraction.is_empty() {
        out.push(b'.');
        out.extend_from_slice(fraction);
    }
}
